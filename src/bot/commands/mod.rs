//! The chat commands. Dispatch, help and Telegram's menu all come from one table.

mod choices;
mod control;
mod delegation;
mod help;
mod parse;
mod projects;
mod queue;
mod record;
mod requests;
mod review;
mod sessions;
mod slash;
mod status;
mod table;
mod workers;

pub use self::help::menu;
pub use self::parse::{Typed, parse};
pub use self::projects::{import, live_address};
use self::table::GROUPS;
use super::visit::{Ending, Visit, then};
use super::{Settings, prompt};
use crate::error::{Error, Result, fail};

pub struct Command {
    name: &'static str,
    operands: &'static str,
    about: &'static str,
    /// What `/help NAME` adds.
    details: &'static str,
    run: fn(&Visit, &str) -> Result<Ending>,
    /// It need not wait for a slow command before it.
    is_urgent: bool,
    /// It changes where or how later prompts run.
    steers: bool,
    is_offered: fn(&Settings) -> bool,
}

impl Command {
    const fn new(
        name: &'static str,
        operands: &'static str,
        about: &'static str,
        run: fn(&Visit, &str) -> Result<Ending>,
    ) -> Command {
        Command { name, operands, about, details: "", run, is_urgent: false, steers: false, is_offered: |_| true }
    }

    const fn details(self, details: &'static str) -> Command {
        Command { details, ..self }
    }

    const fn urgent(self) -> Command {
        Command { is_urgent: true, ..self }
    }

    const fn steering(self) -> Command {
        Command { steers: true, ..self }
    }

    const fn offered(self, is_offered: fn(&Settings) -> bool) -> Command {
        Command { is_offered, ..self }
    }

    fn usage(&self) -> String {
        format!("/{} {}", self.name, self.operands).trim_end().into()
    }
}

fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| *commands)
}

pub fn find(name: &str) -> Option<&'static Command> {
    all().find(|it| it.name == name)
}

pub fn is_urgent(name: &str) -> bool {
    find(name).is_some_and(|it| it.is_urgent)
}

pub fn steers(typed: &Typed) -> bool {
    match typed {
        Typed::Command { name, arguments } => {
            let only_lists = matches!(&**name, "servers" | "sessions" | "agents") && arguments.is_empty();
            find(name).is_some_and(|it| it.steers && !only_lists)
        }
        Typed::Slash { .. } => true,
        _ => false,
    }
}

fn usage(name: &str) -> Error {
    Error::failed(format!("ℹ️ Usage: {}", find(name).map(Command::usage).unwrap_or_default()))
}

pub fn dispatch(visit: &Visit) -> Result<Ending> {
    match visit.said.typed(&visit.me) {
        Typed::ForAnotherBot => then(|_| Ok(())),
        Typed::Prompt(text) if text.trim() == parse::REPEAT && visit.said.forwarded_from.is_none() => {
            queue::repeat(visit)
        }
        Typed::Prompt(text) => {
            let words = prompt::words(visit, text)?;
            requests::answer_in_words(visit, &words).unwrap_or_else(|| prompt::message(visit, &words))
        }
        Typed::Slash { name, arguments } => slash::run(visit, &name, &text_alone(visit, arguments)?),
        Typed::Command { name, arguments } => {
            let Some(command) = find(&name) else {
                let known: Vec<_> =
                    all().filter(|it| (it.is_offered)(&visit.settings)).map(|it| format!("/{}", it.name)).collect();
                fail!("❓ There is no command /{name}, so nothing was sent. These exist: {}", known.join(" "));
            };
            if command.operands.starts_with(|it: char| it.is_ascii_alphabetic()) && arguments.is_empty() {
                return Err(usage(&name));
            }
            // These read more than their usage shows. So does the command behind a button.
            let reads_words = matches!(command.name, "servers" | "sessions" | "agents" | "start" | "cancel");
            if command.operands.is_empty() && !reads_words && visit.said.id.is_some() {
                refuse_words(&name, arguments)?;
            }
            // These take files, and expand `!!` themselves.
            match command.name {
                "comment" => (command.run)(visit, arguments),
                "queue" | "note" if !arguments.is_empty() => (command.run)(visit, arguments),
                _ => (command.run)(visit, &text_alone(visit, arguments)?),
            }
        }
    }
}

/// They would be lost, and `/flush 2` or `/allow but not rm` would do more than was meant.
fn refuse_words(name: &str, arguments: &str) -> Result<()> {
    if !arguments.is_empty() {
        fail!("⚠️ /{name} takes no words after it, so nothing was done. Send each in a message of its own.");
    }
    Ok(())
}

/// The arguments of a command that has no use for a file.
fn text_alone(visit: &Visit, arguments: &str) -> Result<String> {
    if !visit.said.files.is_empty() || visit.said.unsupported.is_some() {
        fail!("⚠️ This command takes no attachment, so nothing was done. Send each in a message of its own.");
    }
    queue::expanded(visit, arguments)
}

/// The one item that a name means. If it means several or none, the error lists the candidates.
fn the_one<'a, T>(what: &str, typed: &str, found: Vec<&'a T>, name: &dyn Fn(&T) -> String) -> Result<&'a T> {
    match found[..] {
        [one] => Ok(one),
        [] => Err(Error::failed(format!("no {what} matches '{typed}'; /{what}s lists them"))),
        _ => {
            let names: Vec<_> = found.iter().take(30).map(|it| name(it)).collect();
            Err(Error::failed(format!(
                "⚠️ '{typed}' matches {} {what}s. Say which:\n{}",
                found.len(),
                names.join("\n")
            )))
        }
    }
}
