//! Makes a prompt of a message, with what it quotes and what it carries.

use std::time::Duration;

use super::conversations::LastPrompt;
use super::errands::{self, Errand, Purpose};
use super::recorder::{self, Role};
use super::said::Replied;
use super::visit::{Ending, Visit, then};
use super::{directives, summaries};
use crate::error::{Error, Result, fail};
use crate::opencode::Prompt;
use crate::project::ProjectSession;
use crate::runner::Task;
use crate::store::Blob;
use crate::telegram::{DOWNLOAD_LIMIT, Formatted, IncomingFile};
use crate::{process, text};

pub const PREFIX: &str = "[Telegram] ";
const NOTE: &str = "What follows is background only, so do nothing about it. If you are in the middle of a task, \
                    go on with that; otherwise answer just \"Ack\".\n\n";
/// Providers refuse larger ones, and then every later turn of the session.
const LARGEST_IMAGE: u64 = 4 << 20;
const TRANSCRIBE_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Plain,
    Queued,
    /// It joins a turn that is running.
    Note,
}

/// The text, after what was spoken.
pub fn words(visit: &Visit, text: &str) -> Result<String> {
    let Some(voice) = &visit.said.voice else { return Ok(text.into()) };
    Ok(format!("{}\n\n{text}", transcribe(visit, voice)?).trim_end().into())
}

pub fn message(visit: &Visit, words: &str) -> Result<Ending> {
    let deliver = if visit.said.voice.is_some() { enqueue } else { send };
    deliver(visit, visit.said.replied.as_ref(), words, Manner::Plain)
}

fn transcribe(visit: &Visit, voice: &IncomingFile) -> Result<String> {
    let Some(command) = &visit.settings.transcribe else {
        fail!("🎤 A voice message needs TGAGENTP_TRANSCRIBE, a command that turns audio into text; see tgagentp(1).");
    };
    visit.session()?;
    let heard = process::filter(command, visit.settings.api.download(voice)?, TRANSCRIBE_PATIENCE);
    let heard = heard.map_err(|why| Error::failed(format!("TGAGENTP_TRANSCRIBE {why}")))?;
    if heard.trim().is_empty() {
        fail!("TGAGENTP_TRANSCRIBE heard no words; say it again, or type it");
    }
    visit.remark(Formatted::plain("🎤 ").italic(heard.trim()));
    Ok(heard.trim().into())
}

pub fn send(visit: &Visit, replied: Option<&Replied>, text: &str, manner: Manner) -> Result<Ending> {
    if let Some(kind) = &visit.said.unsupported {
        fail!("⚠️ A {kind} is not supported, so nothing was sent. Send text, a photo, or any file as a document.");
    }
    enqueue(visit, replied, text, manner)
}

fn enqueue(visit: &Visit, replied: Option<&Replied>, text: &str, manner: Manner) -> Result<Ending> {
    let (said, session) = (&visit.said, visit.session()?);
    let files: Vec<_> = replied.iter().flat_map(|it| &it.file).chain(&said.files).collect();
    if let Some(large) = files.iter().find(|it| it.size > Some(DOWNLOAD_LIMIT)) {
        fail!(
            "{} is over the {} MB that a Telegram bot can receive; put it on the machine another way",
            large.name,
            DOWNLOAD_LIMIT >> 20
        );
    }
    let origin = said.forwarded_from.as_ref().map(|it| format!("Forwarded from {it}:"));
    let quote = replied.filter(|it| !it.text.is_empty()).map(quote);
    let own = (!text.is_empty()).then(|| if files.is_empty() { text.into() } else { format!("User message: {text}") });
    let parts: Vec<_> = origin.into_iter().chain(files.iter().map(|it| notice(it))).chain(quote).chain(own).collect();
    let body = parts.join("\n\n");
    let preamble = if manner == Manner::Note { NOTE } else { "" };
    let task = Task::prompt(format!("{PREFIX}{preamble}{body}"), images(visit, &session, &files))?;
    let last = (!text.is_empty() && manner == Manner::Plain).then(|| Blob::of_text(text.into()));
    let purpose = if manner == Manner::Queued { Purpose::Queued } else { Purpose::Prompt };
    let errand = Errand::new(said.place, said.id, purpose, if text.is_empty() { &body } else { text });
    let body = recorder::fitting(&body);
    then(move |scene| {
        let (place, mut job) = (scene.said.place, errands::job(&session, task));
        job.is_urgent = manner == Manner::Note && scene.core.is_busy(&session.id);
        if job.is_urgent && !scene.core.modes(&session.id).is_local {
            scene.say("💉 The running turn gets the note.");
        }
        if let Some((conversation, text)) = scene.bot.conversations.table.get_mut(&place).zip(last) {
            conversation.last = Some(LastPrompt { text, id: errand.asked_in, was_queued: false });
        }
        scene.bot.brief(scene.core, place, &session)?;
        scene.bot.enqueue(scene.core, job, errand)?;
        scene.bot.recorder.add(scene.core, place, Role::User, body);
        Ok(())
    })
}

fn quote(replied: &Replied) -> String {
    let (role, fence) = (if replied.is_from_bot { "assistant" } else { "user" }, text::fence(&replied.text, 3));
    format!("In response to {} ({role}):\n\n{fence}\n{}\n{fence}", replied.author, replied.text)
}

fn notice(file: &IncomingFile) -> String {
    let size = file.size.map(|it| format!(" ({})", size(it))).unwrap_or_default();
    let (name, line) = (text::one_line(&file.name, 200), directives::download_line(&file.id));
    format!(
        "📎 The user has sent the file {name}{size}. It is not saved yet. To save it, answer with this line and a path:\n{line}"
    )
}

fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes}B"),
        1024..0x10_0000 => format!("{:.1}KB", bytes as f64 / 1024.0),
        _ => format!("{:.1}MB", bytes as f64 / f64::from(1 << 20)),
    }
}

fn images(visit: &Visit, session: &ProjectSession, files: &[&IncomingFile]) -> Vec<(String, Vec<u8>)> {
    let is_image = |it: &&&IncomingFile| matches!(it.mime.as_deref(), Some("image/jpeg" | "image/png" | "image/webp"));
    let images: Vec<_> = files.iter().filter(is_image).collect();
    // If the server is down, OpenCode itself leaves out later what the model cannot see.
    let is_blind = || summaries::read(visit, session).is_ok_and(|it| it.facts.is_some_and(|it| !it.sees_images));
    if images.is_empty() || is_blind() {
        return Vec::new();
    }
    let mut room = Prompt::LIMIT as u64 * 3 / 4;
    let fetch = |file: &&IncomingFile| {
        let size = file.size.unwrap_or_default();
        let outcome = match room.checked_sub(size).filter(|_| size <= LARGEST_IMAGE) {
            None => Err(Error::failed("it is too large")),
            Some(left) => visit.settings.api.download(file).inspect(|_| room = left).map_err(Error::from),
        };
        let warn =
            |why: &Error| visit.remark(format!("⚠️ The agent is told of {}, but not shown it: {why}", file.name));
        outcome.inspect_err(warn).ok().map(|bytes| (file.name.clone(), bytes))
    };
    images.into_iter().filter_map(fetch).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_count_in_1024s() {
        assert_eq!([512, 2048, 3 << 19].map(super::size), ["512B", "2.0KB", "1.5MB"]);
    }
}
