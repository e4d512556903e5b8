//! `/status`.

use std::time::Duration;

use crate::bot::Bot;
use crate::bot::summaries::{self, Glance};
use crate::bot::visit::{Ending, Visit, then};
use crate::error::{Kind, Result};
use crate::project::ProjectSession;
use crate::runner::Core;
use crate::telegram::{Formatted, Place};
use crate::text;

const FRESH: Duration = Duration::from_secs(2);

/// It answers at once from what is known, and corrects the message if the server then says otherwise.
pub fn status(visit: &Visit, _: &str) -> Result<Ending> {
    let session = visit.session()?;
    let asked = session.clone();
    let known = visit.line.call(move |bot, core| bot.summaries.ask(core, asked))?;
    let is_dated = known.as_ref().is_some_and(|it| it.taken.elapsed() > FRESH);
    let glance = known.map_or_else(|| summaries::glance(&visit.line, &session), Ok);
    then(move |scene| {
        let (place, line) = (scene.said.place, scene.bot.line.clone());
        let words = scene.bot.describe(scene.core, place, &session, &glance);
        let post = scene.reply().about(Some(session.clone()));
        let shown = scene.bot.outbox.show(if is_dated { post.kept() } else { post }, words.clone());
        if is_dated {
            scene.core.spawn(move || {
                let glance = summaries::glance(&line, &session);
                line.post(move |bot, core| {
                    if glance.is_err() {
                        bot.summaries.forget(&session.id);
                    }
                    match bot.describe(core, place, &session, &glance) {
                        same if same == words => bot.outbox.let_go(shown),
                        other => bot.outbox.finish(shown, other),
                    }
                });
            });
        }
        Ok(())
    })
}

impl Bot {
    fn describe(&self, core: &Core, place: Place, session: &ProjectSession, glance: &Result<Glance>) -> Formatted {
        let id = &session.id;
        let queued = core.queue_of(id).count();
        let words = Formatted::plain("Project: ").code(&session.project.directory);
        let Glance { summary, address, .. } = match glance {
            Ok(glance) => glance,
            Err(error) if error.kind == Kind::NotFound => {
                return words.text("\n❌ Its session is gone. /sessions lists the others, and /session new makes one.");
            }
            Err(error) => {
                let why = text::one_line(&error.message, 500);
                return words
                    .text(format!("\nStatus: ❌ unreachable ({why})\nQueued: {queued}\n/resurrect restarts it."));
            }
        };
        let waits_for = core.requests().find(|it| it.asker.top.id == *id).map(|it| it.request.summary());
        let state = match waits_for {
            Some(request) => format!("⏳ busy, waiting for {request}"),
            None if core.is_busy(id) => "⏳ busy".into(),
            None => "✅ idle".into(),
        };
        let chosen =
            self.conversations.table.get(&place).filter(|it| it.session.id == *id).and_then(|it| it.agent.as_ref());
        let agent = chosen.or(summary.agent.as_ref()).map_or("default", String::as_str);
        let (model, modes) =
            (summary.model.as_ref().map_or_else(|| "none".into(), ToString::to_string), core.modes(id));
        words
            .text("\nURL: ")
            .code(address)
            .text(format!("\nStatus: {state}\nSession: "))
            .bold(text::one_line(&summary.session.name, 200))
            .text(format!("\nAgent: {agent}\nModel: "))
            .code(model)
            .text(format!(
                "\nContext: {}\nCost: ${:.2}\nModes: {} permissions, {} control\nQueued: {queued}",
                summary.context(),
                summary.session.cost,
                modes.permissions(),
                modes.control()
            ))
    }
}
