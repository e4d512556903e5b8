//! `agentp plugin`, and the process that the plugin keeps beside each OpenCode.

use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;
use std::{env, io, thread};

use serde::Deserialize;

use super::agentp::DIRECTORY;
use super::flags::{Command, Parsed};
use super::print;
use super::questions::{self, Answerer};
use crate::error::{Context, Result, fail};
use crate::opencode::plugin;
use crate::opencode::plugin::entries::{Announced, Registration};
use crate::opencode::{SessionId, parse_json};
use crate::project::{self, Connection, Project, plain};
use crate::runner::control;
use crate::store::{self, Log};
use crate::{config, process, text, threads};

pub const COMPANION_SUBCOMMAND: &str = "__plugin";

const INSTALL: Command = Command::new("install", "", "Write the plugin into OpenCode's configuration folder", &[]);
const UNINSTALL: Command = Command::new("uninstall", "", "Remove the plugin", &[]);
const TOAST: Command = Command::new("toast", "TEXT...", "Show a passing notice in the project's TUI", &[DIRECTORY]);
const RUN: Command = Command::new("run", "NAME", "Run a slash command of the project's TUI", &[DIRECTORY]);
pub const COMMAND: Command = Command {
    subcommands: &[&INSTALL, &UNINSTALL, &TOAST, &RUN],
    ..Command::new("plugin", "COMMAND", "Install, remove or try the OpenCode plugin", &[])
};

pub fn run(parsed: &Parsed) -> Result<()> {
    if parsed.is(&TOAST) || parsed.is(&RUN) {
        return tell_tui(parsed);
    }
    parsed.operands(0)?;
    let folder = plugin::folder();
    let folder = folder.display();
    if parsed.is(&INSTALL) {
        plugin::install(&lasting_path()?)?;
        print::out(&format!("Installed the plugin in {folder}; restart any OpenCode that is running\n"))
    } else if !parsed.is(&UNINSTALL) {
        Err(parsed.misuse("say install, uninstall, toast or run"))
    } else if plugin::uninstall()? {
        print::out(&format!("Removed the plugin from {folder}; restart any OpenCode that is running\n"))
    } else {
        print::out(&format!("The plugin is not installed in {folder}\n"))
    }
}

fn tell_tui(parsed: &Parsed) -> Result<()> {
    let words = parsed.operands(if parsed.is(&RUN) { 1 } else { usize::MAX })?.join(" ");
    if words.trim().is_empty() {
        return Err(parsed.misuse(&format!("{} is missing", parsed.command.operands.trim_end_matches('.'))));
    }
    let directory = project::locate(parsed.value(&DIRECTORY).unwrap_or(".").as_ref())?;
    let Some(project) = Project::containing(&directory) else {
        fail!("{directory} is not a project; name one with -C")
    };
    let is_told = match Connection::existing(&project)? {
        Some(server) if parsed.is(&RUN) => server.tui_command(words.trim_start_matches('/'))?,
        Some(server) => server.toast(&text::printable(&words))?,
        None => false,
    };
    if !is_told {
        let cure =
            if plugin::is_installed() { "run `ocmux` there" } else { "run `agentp plugin install`, then `ocmux`" };
        fail!("no TUI of {} can be reached; {cure}", project.directory);
    }
    Ok(())
}

/// This program by its name on PATH, if it has one there: a package manager's link outlasts the version behind it.
fn lasting_path() -> Result<PathBuf> {
    let own = process::own_program()?;
    let named = process::find_program("agentp", &env::var_os("PATH").unwrap_or_default());
    Ok(named.filter(|it| it.canonicalize().ok() == own.canonicalize().ok()).unwrap_or(own))
}

/// A line from the shim.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Message {
    /// Replaces the address before it.
    Address(Option<Announced>),
    Prompted(SessionId),
    /// Read later, so that one which does not fit is still answered.
    Asked(u64, serde_json::Value),
}

/// Runs until standard input closes, which is when its OpenCode ends, however that happens.
pub fn accompany() -> Result<()> {
    log_failure(config::load());
    if config::get(config::BOT_TOKEN).is_some() {
        keep_runner_up();
    }
    let (mut registration, mut answerer) = (None, Answerer::default());
    for line in io::stdin().lines().map_while(io::Result::ok) {
        log_failure(take(&line, &mut registration, &mut answerer));
    }
    Ok(())
}

/// From now on. A parent that waits for its tasks makes no call that would bring the runner back.
pub fn keep_runner_up() {
    static BEGUN: Once = Once::new();
    BEGUN.call_once(|| drop(threads::spawn(watch_runner)));
}

/// It keeps looking after the user has stopped the runner, since they may start it again and it may then crash.
fn watch_runner() {
    const USUAL_PAUSE: Duration = Duration::from_secs(2);
    const LONGEST_PAUSE: Duration = Duration::from_secs(300);
    let mut pause = USUAL_PAUSE;
    loop {
        let outcome = control::start_for_plugin();
        pause = if outcome.is_ok() { USUAL_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
        log_failure(outcome);
        thread::sleep(pause);
    }
}

fn take(line: &str, registration: &mut Option<Registration>, answerer: &mut Answerer) -> Result<()> {
    let misfit = || "the plugin does not fit this agentp; run `agentp plugin install`".into();
    // The parser's own message could quote a password.
    match parse_json(line.as_bytes()).map_err(|error| format!("column {}", error.column())).context(misfit)? {
        Message::Address(announced) => {
            *registration = None;
            *registration = announced.map(plain::register).transpose()?.flatten();
            Ok(())
        }
        Message::Prompted(session) => registration.as_ref().map_or(Ok(()), |it| it.entry.visit(&session)),
        Message::Asked(number, question) => {
            let question = serde_json::from_value(question).inspect_err(|_| questions::reply(number, ""));
            let server = registration.as_ref().and_then(|it| it.entry.server()).map(|it| it.endpoint().url.clone());
            question.context(misfit).map(|question| answerer.take(number, question, server))
        }
    }
}

/// The companion has no terminal, and must keep off OpenCode's.
pub fn log_failure(outcome: Result<()>) {
    if let Err(error) = outcome
        && let Ok(mut log) = Log::open(&store::path("logs/plugin.log"))
    {
        log.append(format!("{} {error}\n", text::now_ms()).as_bytes());
    }
}
