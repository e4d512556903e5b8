//! `/help`, and the menu beside Telegram's input field.

use super::table::GROUPS;
use super::{all, find, parse};
use crate::bot::Settings;
use crate::bot::visit::{Ending, Visit, say};
use crate::error::{Result, fail};
use crate::telegram::Formatted;

pub const NO_ROOT: &str =
    "/serve and /new are disabled. To enable them, set TGAGENTP_ROOT to a directory and restart the bot.";

pub fn menu(settings: &Settings) -> Vec<(&'static str, &'static str)> {
    all().filter(|it| (it.is_offered)(settings)).map(|it| (it.name, it.about)).collect()
}

pub fn start(visit: &Visit, _pairing_code: &str) -> Result<Ending> {
    help(visit, "")
}

pub fn help(visit: &Visit, topic: &str) -> Result<Ending> {
    let name = parse::first_word(topic).0.trim_start_matches('/').to_lowercase().replace('_', "-");
    if name.is_empty() {
        return say(overview(&visit.settings));
    }
    let Some(command) = find(&name) else { fail!("there is no command /{name}; /help lists them") };
    let disabled = if matches!(command.name, "serve" | "new") && visit.settings.root.is_none() { NO_ROOT } else { "" };
    say(Formatted::default().bold(command.usage()).text(format!("\n{}. {} {disabled}", command.about, command.details)))
}

fn overview(settings: &Settings) -> Formatted {
    let mut words = Formatted::plain(
        "Connect with /servers, then write to the agent. A reply to any message of mine goes to the session behind it. \
         //NAME runs one of OpenCode's own commands.",
    );
    for (title, commands) in GROUPS {
        let offered = commands.iter().filter(|it| (it.is_offered)(settings));
        let lines: String = offered.map(|it| format!("\n{} – {}", it.usage(), it.about)).collect();
        words = words.text("\n\n").bold(title).text(lines);
    }
    if settings.root.is_none() { words.text("\n\n").text(NO_ROOT) } else { words }
}
