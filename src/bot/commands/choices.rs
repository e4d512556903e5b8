//! Listing and choosing agents and models.

use super::parse::{after_keyword, unquoted};
use super::{the_one, usage};
use crate::bot::errands::{self, Errand, Purpose};
use crate::bot::summaries;
use crate::bot::visit::{Ending, Visit, tell, then};
use crate::error::{Result, fail};
use crate::opencode::summary::thousands;
use crate::opencode::{Agent, Model, ModelRef, Settings, catalog};
use crate::runner::Task;
use crate::telegram::Formatted;
use crate::{order, text};

fn mark(is_current: bool) -> &'static str {
    if is_current { "▶" } else { "·" }
}

fn primary_agents(visit: &Visit) -> Result<Vec<Agent>> {
    Ok(visit.server(&visit.session()?)?.agents()?.into_iter().filter(|it| it.is_primary).collect())
}

pub fn agents(visit: &Visit, arguments: &str) -> Result<Ending> {
    if !arguments.is_empty() {
        return agent(visit, after_keyword(arguments, "switch").unwrap_or(arguments));
    }
    let session = visit.session()?;
    let current =
        match visit.conversation.as_ref().filter(|it| it.session.id == session.id).and_then(|it| it.agent.clone()) {
            Some(chosen) => Some(chosen),
            None => summaries::read(visit, &session)?.agent,
        };
    let (mut words, mut choices) = (Formatted::default(), Vec::new());
    for Agent { name, description, model, .. } in primary_agents(visit)? {
        let (mark, model) =
            (mark(current.as_ref() == Some(&name)), model.map(|it| format!(" ({it})")).unwrap_or_default());
        words =
            words.text(format!("{mark} ")).bold(&name).text(format!("{model} {}\n", text::one_line(&description, 160)));
        choices.push((format!("{mark} {name}"), format!("/agent {name}")));
    }
    tell(visit.trace.session.clone(), words, choices)
}

pub fn agent(visit: &Visit, name: &str) -> Result<Ending> {
    let (agents, name) = (primary_agents(visit)?, unquoted(name));
    if name.is_empty() {
        return Err(usage("agent"));
    }
    let Agent { name, model, .. } =
        the_one("agent", name, text::matching(&agents, name, |it| &it.name), &|it| it.name.clone())?;
    configure(
        visit,
        Settings { agent: Some(name.clone()), model: model.clone() },
        Formatted::plain("✅ Agent: ").bold(name),
    )
}

/// It takes its place in the queue, so it holds for what is sent after it and for nothing before.
fn configure(visit: &Visit, settings: Settings, done: Formatted) -> Result<Ending> {
    let session = visit.session()?;
    then(move |scene| {
        if let Ok(conversation) = scene.conversation()
            && conversation.session.id == session.id
            && settings.agent.is_some()
        {
            conversation.agent.clone_from(&settings.agent);
        }
        let must_wait = scene.core.is_busy(&session.id) || scene.core.has_work(&session.id);
        if must_wait {
            scene.say(done.clone().text(", once the work before it is done."));
        }
        let mut job = errands::job(&session, Task::Configure);
        job.settings = settings;
        let purpose = Purpose::Quiet((!must_wait).then_some(done));
        scene.bot.enqueue(scene.core, job, Errand::new(scene.said.place, scene.said.id, purpose, "")).map(drop)
    })
}

/// The models of the provider that is called so, else of those whose id or name holds it.
fn of_provider<'a>(models: &'a [Model], typed: &str) -> Vec<&'a Model> {
    let stages = [
        text::named(models, typed, |it| &it.provider),
        text::named(models, typed, |it| &it.provider_name),
        text::matching(models, typed, |it| &it.provider),
        text::matching(models, typed, |it| &it.provider_name),
    ];
    stages.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
}

pub fn models(visit: &Visit, provider: &str) -> Result<Ending> {
    if let Some(name) = after_keyword(provider, "switch").filter(|it| !it.is_empty()) {
        return model(visit, name);
    }
    let session = &visit.session()?;
    let (models, current) = (visit.server(session)?.models()?, summaries::read(visit, session)?.model);
    let is_current = |it: &Model| current.as_ref().is_some_and(|current| it.is(current));
    let mut chosen =
        if provider.is_empty() { models.iter().collect() } else { of_provider(&models, unquoted(provider)) };
    order::sort_by_key(&mut chosen, |it| (&it.provider, &it.id));
    let providers: Vec<_> = chosen.chunk_by(|a, b| a.provider == b.provider).collect();
    let (mut words, mut choices) = (Formatted::default(), Vec::new());
    match providers[..] {
        [] if provider.is_empty() => fail!("no provider is connected; run `opencode auth login` on the machine"),
        [] => fail!("no connected provider matches '{provider}'; /models lists them"),
        [offered] if !provider.is_empty() => {
            for model in offered {
                let price = model.price.map(|it| format!(", ${}/${}", it.input, it.output)).unwrap_or_default();
                let mark = mark(is_current(model));
                words = words
                    .text(format!("{mark} "))
                    .code(&model.id)
                    .text(format!(" ({} ctx{price})\n", thousands(model.context)));
                choices.push((format!("{mark} {}", model.id), format!("/model {}/{}", model.provider, model.id)));
            }
        }
        _ => {
            for offered in providers {
                let (Model { provider, provider_name, .. }, mark) =
                    (offered[0], mark(offered.iter().any(|it| is_current(it))));
                let count = text::count(offered.len(), "model");
                words = words.text(format!("{mark} {provider_name} (")).code(provider).text(format!("): {count}\n"));
                choices.push((format!("{mark} {provider_name}"), format!("/models {provider}")));
            }
            words = words.text("\n/models PROVIDER lists its models.");
        }
    }
    tell(visit.trace.session.clone(), words, choices)
}

/// Finds a model from a part of its name. A model's id may itself hold slashes.
pub fn loosely(models: &[Model], typed: &str) -> Result<ModelRef> {
    let (name, variant) = typed.split_once('#').map_or((typed, None), |(name, variant)| (name, Some(variant.into())));
    let within = |(provider, id): (&str, &str)| {
        text::matching(&of_provider(models, provider), id, |it| &it.id).into_iter().copied().collect::<Vec<_>>()
    };
    let found = name.split_once('/').map(within).filter(|it| !it.is_empty());
    let found = found.unwrap_or_else(|| text::matching(models, name, |it| &it.id));
    let Model { provider, id, .. } = the_one("model", name, found, &|it| format!("{}/{}", it.provider, it.id))?;
    Ok(ModelRef { provider: provider.clone(), id: id.clone(), variant })
}

pub fn model(visit: &Visit, name: &str) -> Result<Ending> {
    let server = visit.server(&visit.session()?)?;
    let model = Some(loosely(&server.models()?, unquoted(name))?);
    let settings = catalog::check(&server, &Settings { agent: None, model })?;
    let name = settings.model.iter().map(ToString::to_string).collect::<String>();
    configure(visit, settings, Formatted::plain("✅ Model: ").code(name))
}
