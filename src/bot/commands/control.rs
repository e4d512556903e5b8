//! The commands that switch how the bot or a session behaves.

use super::usage;
use crate::bot::parcels::markdown_name;
use crate::bot::visit::{Ending, Visit, then};
use crate::error::{Result, fail};
use crate::runner::{Modes, control};

/// Reads one of two words. With none, the state is only shown.
fn either(command: &str, typed: &str, yes: &str, no: &str) -> Result<Option<bool>> {
    match typed.to_lowercase().trim_end_matches('.') {
        "" => Ok(None),
        word if word == yes || word == no => Ok(Some(word == yes)),
        _ => Err(usage(command)),
    }
}

pub fn think(visit: &Visit, typed: &str) -> Result<Ending> {
    let project = visit.session()?.project;
    let wanted = either("think", if typed.eq_ignore_ascii_case("switch") { "" } else { typed }, "on", "off")?;
    then(move |scene| {
        let is_on = wanted.unwrap_or(!scene.bot.thinks(&project));
        scene.bot.conversations.choices.get_or_default(()).thinking.insert(project.root, is_on);
        scene.say(if is_on { "🧠 Thinking is on." } else { "🧠 Thinking is off." });
        Ok(())
    })
}

pub fn yolo(visit: &Visit, typed: &str) -> Result<Ending> {
    let wanted = either("yolo", typed, "on", "off")?;
    set_modes(visit, move |modes| {
        modes.is_yolo = wanted.unwrap_or(modes.is_yolo);
        match modes.is_yolo {
            true => "⚡ Yolo is on: this session's permissions are granted unasked. /yolo off ends it.",
            false => "🔐 Yolo is off: you are asked for each permission.",
        }
    })
}

pub fn mode(visit: &Visit, typed: &str) -> Result<Ending> {
    let wanted = either("mode", typed, "local", "remote")?;
    set_modes(visit, move |modes| {
        modes.is_local = wanted.unwrap_or(modes.is_local);
        match modes.is_local {
            true => "🖥 The session is local: messages from here are held until /mode remote.",
            false => "📱 The session is remote: messages from here run.",
        }
    })
}

fn set_modes(visit: &Visit, change: impl FnOnce(&mut Modes) -> &'static str + Send + 'static) -> Result<Ending> {
    let session = visit.session()?;
    then(move |scene| {
        let mut modes = scene.core.modes(&session.id);
        scene.say(change(&mut modes));
        scene.core.set_modes(&session.id, modes);
        Ok(())
    })
}

pub fn markdown(visit: &Visit, _: &str) -> Result<Ending> {
    let answer = visit.trace.answer;
    let is_other_reply = answer.is_none() && visit.said.replied.is_some();
    then(move |scene| {
        let Some(text) = scene.bot.parcels.markdown(scene.said.place, answer).filter(|_| !is_other_reply) else {
            scene.conversation()?;
            fail!("there is no such answer; I keep the last 20 of each conversation");
        };
        let post = scene.reply();
        scene.bot.outbox.send_file(post, &markdown_name(), text, "");
        Ok(())
    })
}

pub fn shutdown(visit: &Visit, arguments: &str) -> Result<Ending> {
    if !visit.settings.is_dev {
        fail!("/shutdown works only when the bot runs as `tgagentp --dev`");
    }
    if visit.said.is_backlog && control::running()?.is_some_and(|it| visit.said.date < it.started / 1000) {
        fail!("💤 This was sent before I started, so it was skipped. Send it again if you still want it.");
    }
    let (mut is_forced, mut clears, mut status) = (false, false, 0);
    for word in arguments.to_lowercase().split_whitespace() {
        match super::parse::flag_name(word).unwrap_or(word) {
            "force" => is_forced = true,
            "clear" => clears = true,
            number => status = number.parse().map_err(|_| usage("shutdown"))?,
        }
    }
    let session = visit.session().ok();
    then(move |scene| {
        if !is_forced && !clears && session.is_some_and(|it| scene.core.is_busy(&it.id)) {
            fail!("⏳ A turn is running. Wait for it, or use /shutdown force.");
        }
        scene.bot.conversations.table.remove_where(|_, _| clears);
        scene.say("👋 Shutting down.");
        scene.core.quit(Ok(status));
        Ok(())
    })
}
