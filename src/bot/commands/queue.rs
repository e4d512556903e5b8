//! The commands that add to a session's queue, empty it, or stop its turn.

use std::time::Duration;

use super::parse;
use crate::bot::outbox::{Action, Key};
use crate::bot::prompt::{self, Manner};
use crate::bot::visit::{Ending, Scene, Visit, say, then};
use crate::error::{Result, fail};
use crate::runner::{JobId, Stopped};
use crate::{process, text};

const MOST_LISTED: usize = 30;
const ABORT_PATIENCE: Duration = Duration::from_secs(20);

/// The text with each `!!` replaced.
pub fn expanded(visit: &Visit, text: &str) -> Result<String> {
    if !parse::repeats(text) {
        return Ok(text.into());
    }
    let last = visit.conversation.as_ref().and_then(|it| it.last.as_ref());
    match (visit.said.replied.as_ref().filter(|it| !it.text.is_empty()), last) {
        (Some(replied), _) => Ok(parse::with_repeat(text, &replied.text)),
        (_, Some(last)) => Ok(parse::with_repeat(text, &last.text.text()?)),
        _ => fail!("⚠️ !! stands for the message that you reply to, else your last one, and there is none."),
    }
}

/// What `!!` has put in is not quoted as well.
fn send(visit: &Visit, text: &str, manner: Manner) -> Result<Ending> {
    let mut replied = visit.said.replied.clone();
    if let Some(replied) = replied.as_mut().filter(|_| parse::repeats(text)) {
        replied.text.clear();
    }
    prompt::send(visit, replied.as_ref(), &expanded(visit, text)?, manner)
}

pub fn repeat(visit: &Visit) -> Result<Ending> {
    send(visit, parse::REPEAT, Manner::Plain)
}

pub fn note(visit: &Visit, text: &str) -> Result<Ending> {
    send(visit, text, Manner::Note)
}

pub fn comment(_: &Visit, _: &str) -> Result<Ending> {
    then(|_| Ok(()))
}

pub fn queue(visit: &Visit, text: &str) -> Result<Ending> {
    if text.is_empty() {
        return list(visit);
    }
    let (place, replied) = (visit.said.place, visit.said.replied.as_ref().map(|it| it.id));
    let last = visit.conversation.as_ref().and_then(|it| it.last.as_ref());
    let meant = replied.or(last.and_then(|it| it.id)).filter(|_| text == parse::REPEAT);
    let position = visit.line.call(move |bot, core| {
        let same =
            bot.errands.table.iter().find(|(_, it)| it.place == place && meant.is_some() && it.asked_in == meant);
        same.map(|(id, _)| *id)
            .filter(|id| core.jobs().get(id).is_some_and(|it| !it.has_started()))
            .map(|id| core.position(id))
    })?;
    match position {
        Some(position) => say(format!("📥 That message is queued already, at position {position}.")),
        None if last.is_some_and(|it| it.was_queued && meant.is_some() && it.id == meant) => {
            then(|scene| {
                if let Some(last) = &mut scene.conversation()?.last {
                    last.was_queued = false;
                }
                scene.say("📥 That message was queued by itself, and has gone to the agent. Repeat this to send it once more.");
                Ok(())
            })
        }
        None => send(visit, text, Manner::Queued),
    }
}

fn list(visit: &Visit) -> Result<Ending> {
    let session = visit.session()?;
    then(move |scene| {
        let waiting: Vec<_> = scene.core.queue_of(&session.id).collect();
        let mut words = if waiting.is_empty() {
            "📥 The queue is empty.".into()
        } else {
            format!("📥 {} queued:", waiting.len())
        };
        let mut keys = Vec::new();
        for (number, (id, job)) in (1..).zip(waiting).take(MOST_LISTED) {
            let label = match scene.bot.errands.table.get(&id) {
                Some(errand) => errand.label.clone(),
                None => format!("(from the {}) {}", job.owner, text::one_line(&job.label(), 60)),
            };
            words += &format!("\n{number}. {label}");
            keys.push(Key::new(&format!("Unqueue {number}"), Action::Unqueue(id)));
        }
        let post = scene.reply().about(Some(session)).keys(keys.chunks(3).map(<[_]>::to_vec).collect());
        scene.bot.outbox.say(post, words);
        Ok(())
    })
}

/// What the page or a delegation has queued stays: its owner counts on it.
pub fn flush(visit: &Visit, _: &str) -> Result<Ending> {
    let session = visit.session()?;
    then(move |scene| {
        let Scene { bot, core, said } = scene;
        let mut doomed = Vec::new();
        for (id, errand) in bot.errands.table.iter() {
            let Some(job) = core.jobs().get(id).filter(|it| it.is_queued()) else { continue };
            let is_from_here = errand.place == said.place && job.session.project.root == session.project.root;
            if is_from_here || job.session.id == session.id {
                doomed.push(*id);
            }
        }
        for id in &doomed {
            bot.withdraw(core, *id, said.place);
        }
        let held = bot.parcels.drop_held(&session.project.root);
        let mut words = format!("🧹 Dropped {} queued and {held} held.", doomed.len());
        let left = core.queue_of(&session.id).count();
        if left > 0 {
            words += &format!(" Kept {left} that did not come from Telegram; /queue has a button for each.");
        }
        scene.say(words);
        Ok(())
    })
}

pub fn cancel(visit: &Visit, words: &str) -> Result<Ending> {
    // Stopping cannot wait for a second try.
    if !words.is_empty() {
        visit.remark("⚠️ The words after /cancel were not sent. Send them in a message of their own.");
    }
    let (session, place) = (visit.session()?, visit.said.place);
    let ours: Vec<JobId> = visit.line.call(move |bot, _| bot.errands.table.keys_where(|it| it.place == place))?;
    match visit.line.remote.stop(&session)? {
        Stopped::Nothing => say("ℹ️ No turn is running. /queue lists what is waiting."),
        // The prompt's own end confirms it.
        Stopped::Jobs(jobs) if jobs.iter().any(|it| ours.contains(it)) => then(|_| Ok(())),
        Stopped::Jobs(jobs) => {
            let are_over = || {
                let jobs = jobs.clone();
                let are_over = visit.line.remote.call(move |core| !jobs.iter().any(|it| core.jobs().contains_key(it)));
                (are_over == Ok(true)).then_some(())
            };
            if process::poll(ABORT_PATIENCE, are_over).is_none() {
                fail!("OpenCode has not confirmed the abort, so the turn may still be running; try again");
            }
            say("✅ Cancelled.")
        }
        Stopped::Turn => say("✅ Cancelled."),
    }
}
