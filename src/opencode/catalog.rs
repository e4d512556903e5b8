//! Checks a model or an agent before it is used: OpenCode takes any name, and fails later.

use super::server::Api;
use super::{Agent, Model, ModelRef, Server, Session, Settings};
use crate::error::{Error, Result, fail};
use crate::{order, text};

/// Reads `provider/model` or `provider/model#variant`. A model's id may itself hold slashes.
pub fn parse_model(typed: &str) -> Result<ModelRef> {
    let (name, variant) =
        typed.trim().split_once('#').map_or((typed.trim(), None), |(name, it)| (name, Some(it.into())));
    match name.split_once('/') {
        Some((provider, id)) if !provider.is_empty() && !id.is_empty() => {
            Ok(ModelRef { provider: provider.into(), id: id.into(), variant })
        }
        _ => fail!("'{typed}' is not a model; write PROVIDER/MODEL, as `opencode models` lists them"),
    }
}

/// The settings as the server spells them. An agent brings its own model along, unless one is named.
pub fn check(server: &Server, wanted: &Settings) -> Result<Settings> {
    let agent = wanted.agent.as_ref().map(|name| find_agent(&server.agents()?, name)).transpose()?;
    let model = match &wanted.model {
        // With no catalog to check against, the server has the last word.
        Some(model) => Some(server.models().map_or_else(|_| Ok(model.clone()), |models| find_model(&models, model))?),
        None => agent.as_ref().and_then(|it| it.model.clone()),
    };
    Ok(Settings { agent: agent.map(|it| it.name), model })
}

/// The agent and the model that would answer in a session now. It only reads.
pub(super) fn in_effect(server: &dyn Api, session: &Session) -> Result<Settings> {
    let agents = server.agents()?;
    let agent = agents.iter().find(|it| session.settings.agent.as_ref().is_none_or(|name| *name == it.name));
    let model = match session.settings.model.clone().or_else(|| agent?.model.clone()) {
        None => server.default_model()?,
        known => known,
    };
    Ok(Settings { agent: agent.map(|it| it.name.clone()), model }.or(&session.settings))
}

fn find_agent(agents: &[Agent], wanted: &str) -> Result<Agent> {
    let unknown = || {
        Error::failed(format!("there is no agent '{wanted}'; use one of: {}", list(agents.iter().map(|it| &it.name))))
    };
    text::named(agents, wanted, |it| &it.name).first().map(|&it| it.clone()).ok_or_else(unknown)
}

fn find_model(models: &[Model], wanted: &ModelRef) -> Result<ModelRef> {
    let offered = text::named(models, &wanted.provider, |it| &it.provider);
    if offered.is_empty() {
        let connected = list(models.iter().map(|it| &it.provider));
        fail!("the provider '{}' is not connected; use `opencode auth login`, or one of: {connected}", wanted.provider);
    }
    let mut found = text::named(&offered, &wanted.id, |it| &it.id);
    if found.is_empty() {
        found = text::named(&offered, &wanted.id, |it| it.id.split('@').next().unwrap_or_default());
    }
    let model = match found[..] {
        [model] => model,
        [] => fail!("there is no model {wanted}; use one of: {}", list(offered.iter().map(|it| &it.id))),
        _ => fail!("{wanted} fits several models; use one of: {}", list(found.iter().map(|it| &it.id))),
    };
    if let Some(variant) = wanted.variant.as_ref().filter(|it| !model.variants.contains(it)) {
        fail!("{} has no variant '{variant}'; leave it out, or use one of: {}", model.id, list(model.variants.iter()));
    }
    Ok(ModelRef { provider: model.provider.clone(), id: model.id.clone(), variant: wanted.variant.clone() })
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    order::distinct(names.map(String::as_str)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(typed: &str) -> Result<String> {
        let model =
            |id: &str| Model { provider: "p".into(), id: id.into(), variants: vec!["high".into()], ..Model::default() };
        let models = ["a/b", "fast@1", "big@1", "big@2", "exact", "exact@1"].map(model);
        Ok(find_model(&models, &parse_model(typed)?)?.to_string())
    }

    #[test]
    fn a_model_is_found_by_its_id_or_without_its_suffix() {
        for (typed, found) in [("p/a/b", "p/a/b"), ("P/Fast#high", "p/fast@1#high"), ("p/exact", "p/exact")] {
            assert_eq!(find(typed).unwrap(), found);
        }
    }

    #[test]
    fn a_wrong_name_lists_the_right_ones() {
        for (typed, listed) in
            [("p/big", "big@1, big@2"), ("p/x", "a/b"), ("q/x", "of: p"), ("p/exact#x", "high"), ("p/", "PROVIDER")]
        {
            assert!(find(typed).unwrap_err().message.contains(listed), "{typed}");
        }
    }
}
