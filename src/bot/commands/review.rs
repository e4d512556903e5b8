//! Looking at what an agent has done, and taking it back or landing it.

use super::parse::{after_keyword, unquoted};
use super::usage;
use crate::bot::errands::{self, Errand, Purpose};
use crate::bot::outbox::{Action, Key};
use crate::bot::said::Said;
use crate::bot::visit::{Ending, Visit, say, tell, then};
use crate::bot::{directives, prompt};
use crate::error::{Result, fail};
use crate::launch::merge::Landing;
use crate::opencode::changes::{self, FileChange};
use crate::opencode::{Todo, TodoStatus, undo};
use crate::project::ProjectSession;
use crate::runner::{Job, Task};
use crate::store::Blob;
use crate::telegram::Formatted;
use crate::text;

const MOST_LISTED: usize = 40;
const LONGEST_INLINE: usize = 3000;
/// Begins the argument of a button's command, which names what the user was shown.
const CONFIRMED: &str = "confirmed";

pub fn chore(session: ProjectSession, task: Task, done: Formatted) -> Result<Ending> {
    run_as_chore(errands::job(&session, task), done)
}

fn run_as_chore(job: Job, done: Formatted) -> Result<Ending> {
    then(move |scene| {
        let errand = Errand::new(scene.said.place, scene.said.id, Purpose::Chore(done), &scene.said.text);
        scene.bot.enqueue(scene.core, job, errand).map(drop)
    })
}

fn confirm(session: ProjectSession, words: Formatted, label: &'static str, command: String) -> Result<Ending> {
    then(move |scene| {
        let said = Said { about: Some(session.clone()), ..Said::command(scene.said.place, command) };
        let post = scene.reply().about(Some(session)).keys(vec![vec![Key::new(label, Action::Run(said.into()))]]);
        scene.bot.outbox.say(post, words);
        Ok(())
    })
}

fn counts(files: &[FileChange]) -> Formatted {
    let line = |words: Formatted, it: &FileChange| {
        words.text("\n").code(&it.path).text(format!(" +{} −{}", it.additions, it.deletions))
    };
    let listed = files.iter().take(MOST_LISTED).fold(Formatted::default(), line);
    if files.len() > MOST_LISTED {
        listed.text(format!("\n… and {} more", files.len() - MOST_LISTED))
    } else {
        listed
    }
}

pub fn diff(visit: &Visit, which: &str) -> Result<Ending> {
    let session = visit.session()?;
    let server = visit.server(&session)?;
    let (files, nothing) = match &*which.to_lowercase() {
        "" => (
            changes::of_last_turn(&server, &server.session(&session.id)?)?,
            "ℹ️ OpenCode knows of no file that the last turn changed. /diff all shows the working tree.",
        ),
        "all" => (server.uncommitted()?, "ℹ️ git knows of no uncommitted change."),
        _ => return Err(usage("diff")),
    };
    if files.is_empty() {
        return say(nothing);
    }
    let (added, removed) =
        files.iter().fold((0, 0), |(added, removed), it| (added + it.additions, removed + it.deletions));
    let words = Formatted::plain(format!("📝 {}, +{added} −{removed}", text::count(files.len(), "file")))
        .append(counts(&files));
    let patch: String = files.iter().map(FileChange::unified).collect();
    if words.text.len() + patch.len() <= LONGEST_INLINE {
        return tell(Some(session), words.text("\n").pre(patch.trim_end(), "diff"), Vec::new());
    }
    let patch = Blob::of_text(patch);
    then(move |scene| {
        let post = scene.reply().about(Some(session));
        scene.bot.outbox.say(post.clone(), words);
        scene.bot.outbox.send_file(post.replying(None).silent(), "changes.diff", patch, "");
        Ok(())
    })
}

pub fn undo(visit: &Visit, arguments: &str) -> Result<Ending> {
    let session = visit.session()?;
    let server = visit.server(&session)?;
    visit.refuse_if_busy(&session)?;
    let preview = undo::preview(&server, &server.session(&session.id)?)?;
    let confirmed = after_keyword(arguments, CONFIRMED);
    preview.require_as_shown(confirmed)?;
    let (shown, undo::Preview { prompt, files, changed_since, .. }) = (preview.fingerprint(), preview);
    let turn = text::one_line(prompt.strip_prefix(prompt::PREFIX).unwrap_or(&prompt), 80);
    if confirmed.is_none() && !changed_since.is_empty() {
        let words = Formatted::plain(format!("⚠️ Undoing “{turn}” would also discard what was changed since, in:\n"));
        let command = format!("/undo {CONFIRMED} {shown}");
        return confirm(session, words.code(changed_since.join("\n")), "Undo anyway", command);
    }
    let no_files = if files.is_empty() { "\nNo file was restored." } else { "" };
    let done = Formatted::plain(format!("↩️ Undone: “{turn}”{no_files}")).append(counts(&files));
    let mut job = errands::job(&session, Task::Undo);
    job.shown = Some(shown);
    run_as_chore(job, done.text("\n/redo brings it back, until the next prompt."))
}

pub fn redo(visit: &Visit, _: &str) -> Result<Ending> {
    let session = visit.session()?;
    visit.refuse_if_busy(&session)?;
    chore(session, Task::Redo, "↪️ What was undone is back.".into())
}

pub fn compact(visit: &Visit, _: &str) -> Result<Ending> {
    chore(visit.session()?, Task::Compact, "✅ The session is compacted.".into())
}

pub fn todo(visit: &Visit, _: &str) -> Result<Ending> {
    let session = visit.session()?;
    let line = |it: &Todo| {
        let mark = match it.status {
            TodoStatus::Completed => "✅",
            TodoStatus::InProgress => "▶",
            TodoStatus::Cancelled => "✖",
            TodoStatus::Pending => "⚪",
        };
        format!("{mark} {}\n", it.content)
    };
    let list: String = visit.server(&session)?.todos(&session.id)?.iter().map(line).collect();
    tell(
        Some(session),
        if list.is_empty() { "ℹ️ The agent keeps no to-do list.".into() } else { list.into() },
        Vec::new(),
    )
}

pub fn get(visit: &Visit, path: &str) -> Result<Ending> {
    let session = visit.session()?;
    let upload = directives::upload(&session.project, unquoted(path), "")?;
    then(move |scene| {
        let post = scene.reply().about(Some(session));
        scene.bot.apply_effects(scene.core, &post, 0, vec![upload]);
        Ok(())
    })
}

pub fn merge(visit: &Visit, arguments: &str) -> Result<Ending> {
    let session = visit.session()?;
    visit.refuse_if_busy(&session)?;
    let landing = Landing::plan(&session.project)?;
    let (branch, trunk) = (&landing.branch, &landing.trunk);
    match after_keyword(arguments, CONFIRMED) {
        None => {
            let words = Formatted::plain("🔀 This would land from ").code(branch).text(" in ").code(trunk).text(":\n");
            let command = format!("/merge {CONFIRMED} {}", landing.fingerprint());
            confirm(session, words.pre(landing.describe()?, ""), "Merge", command)
        }
        Some(confirmed) if confirmed != landing.fingerprint() => {
            fail!("⚠️ Things have changed since I showed them, so nothing was merged. Use /merge again.")
        }
        Some(_) => {
            landing.carry_out()?;
            say(Formatted::plain("✅ Merged ").code(branch).text(" into ").code(trunk).text(". Nothing was pushed."))
        }
    }
}
