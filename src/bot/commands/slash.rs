//! `//name`: OpenCode's own commands, the user's, and the TUI's.

use super::{refuse_words, review, sessions};
use crate::bot::visit::{Ending, Visit, say};
use crate::error::{Kind, Result, fail};
use crate::runner::Task;
use crate::text;

pub fn run(visit: &Visit, name: &str, arguments: &str) -> Result<Ending> {
    let session = visit.session()?;
    let server = visit.server(&session)?;
    let (known, done) = (server.commands()?, format!("✅ /{name} submitted."));
    if let Some(&name) = text::named(&known, name, String::as_str).first() {
        let task = Task::command(name, arguments)?;
        visit.refuse_if_busy(&session)?;
        return review::chore(session, task, done.into());
    }
    let lowercase = name.to_lowercase();
    if matches!(&*lowercase, "compact" | "summarize" | "undo" | "redo") {
        refuse_words(&format!("/{name}"), arguments)?;
    }
    match &*lowercase {
        "new" | "clear" => sessions::new(visit, arguments),
        "fork" => sessions::fork(visit, arguments),
        "compact" | "summarize" => review::compact(visit, arguments),
        "undo" => review::undo(visit, arguments),
        "redo" => review::redo(visit, arguments),
        other => {
            visit.refuse_if_busy(&session)?;
            visit.begin_once()?;
            let others = format!("These need no TUI: new, compact, undo, redo, fork, {}", known.join(", "));
            match server.tui_command(other) {
                Ok(true) if arguments.is_empty() => say(done),
                Ok(true) => say(format!("{done} The TUI takes no words after it, so they were not sent.")),
                Ok(false) => fail!("the server has no command /{name}, and no TUI can be reached. {others}"),
                Err(error) if error.kind == Kind::NotFound => fail!("OpenCode has no command /{name}. {others}"),
                Err(error) => Err(error),
            }
        }
    }
}
