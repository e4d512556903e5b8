//! `/delegation`: the session's background tasks, each with a button that cancels it.

use super::parse::{after_keyword, session_id};
use super::usage;
use crate::bot::visit::{Ending, Visit, say, tell};
use crate::error::{Result, fail};
use crate::runner::delegation::{Status, Summary, calls};
use crate::telegram::Formatted;
use crate::text;

const MOST_ENDED: usize = 15;

pub fn delegation(visit: &Visit, arguments: &str) -> Result<Ending> {
    let session = visit.session()?;
    let tasks = calls::summaries(&visit.line.remote, Some(session.id.clone()))?;
    if tasks.is_empty() {
        return say("ℹ️ This session has no background tasks. The agent can delegate after `agentp plugin install`.");
    }
    match after_keyword(arguments, "cancel") {
        Some(which) if !which.is_empty() => return cancel(visit, tasks, which),
        _ if !arguments.is_empty() => return Err(usage("delegation")),
        _ => {}
    }
    let (mut active, ended): (Vec<_>, Vec<_>) = tasks.iter().partition(|it| it.status.is_active());
    active.reverse();
    let heading = Formatted::default().bold(format!("Background tasks: {}, {} active", tasks.len(), active.len()));
    let numbered = active.iter().enumerate().map(|(at, task)| (format!("{}. ", at + 1), *task));
    let shown = numbered.clone().chain(ended.into_iter().take(MOST_ENDED).map(|task| (String::new(), task)));
    let words = shown.fold(heading, |words, (number, task)| describe(words.text("\n\n"), &number, task));
    let button = |(number, task): (String, &Summary)| {
        (format!("Cancel {number}{}", task.title), format!("/delegation cancel {}", task.id))
    };
    tell(Some(session), words, numbered.map(button).collect())
}

fn cancel(visit: &Visit, mut tasks: Vec<Summary>, which: &str) -> Result<Ending> {
    tasks.retain(|it| which.eq_ignore_ascii_case("all") || it.id == session_id(which));
    let active: Vec<_> = tasks.iter().filter(|it| it.status.is_active()).map(|it| it.id.clone()).collect();
    match (&tasks[..], active.is_empty()) {
        ([], _) => fail!("this session has no task '{which}'; /delegation lists them"),
        (_, true) => say("ℹ️ That has already ended."),
        _ => {
            let stopped = calls::cancel_for_user(&visit.line.remote, active)?;
            say(stopped.iter().fold(Formatted::plain("Stopped:"), |words, it| describe(words.text("\n\n"), "", it)))
        }
    }
}

fn describe(words: Formatted, number: &str, task: &Summary) -> Formatted {
    let mark = match task.status {
        Status::Queued => "🕓",
        Status::Running => "⏳",
        Status::Completed => "✅",
        Status::Error => "❌",
        Status::Cancelled => "🚫",
        Status::Timeout => "⌛",
    };
    let detail = task.detail.as_ref().map(|it| format!("{}\n", text::one_line(it, 200))).unwrap_or_default();
    let facts = format!("\n{} · {} · {}\n{detail}", task.status.name(), task.agent, task.duration());
    words.text(format!("{mark} {number}")).bold(&task.title).text(facts).code(&task.id.0)
}
