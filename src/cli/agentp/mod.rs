//! `agentp`: a prompt on standard input, its answer on standard output.

mod bridge;
mod call;
mod input;
pub mod interview;
pub mod job;
pub mod options;
mod output;
mod screen;

use std::ffi::OsString;

use serde_json::json;

pub use self::input::{Input, check_size};
pub use self::options::{COMMAND, DIRECTORY, SERVER, TIMEOUT, target, timeout};
use self::options::{GET_LAST, JSON, NO_STDIN, Options, SessionChoice};
use super::flags::Parsed;
use super::{acp, delegations, doctor, install, pending, plugin, print, runner, sessions, web, workers};
use crate::error::{Error, Kind, Result, fail};
use crate::opencode::{self, history};
use crate::project::Connection;
use crate::{config, process};

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    process::join_streams_in_vim_filter();
    let is_typed = |flag: &str| arguments.iter().take_while(|it| *it != "--").any(|it| it == flag);
    // Taken from the raw arguments, because they must hold when the command line is wrong.
    let wants_json = is_typed(&format!("--{}", JSON.long));
    let mut input = Input::new(!is_typed("-n") && !is_typed(&format!("--{}", GET_LAST.long)));
    let outcome = match Parsed::read(&COMMAND, arguments) {
        Ok(Some(parsed)) if !parsed.is(&COMMAND) => return subcommand(&parsed, input),
        Ok(Some(parsed)) => {
            input = Input::new(!parsed.has(&NO_STDIN) && !parsed.has(&GET_LAST));
            pipe(&parsed, &mut input)
        }
        other => other.map(drop),
    };
    outcome.or_else(|error| {
        input.give_back();
        if wants_json {
            print::json(&json!({"type": "error", "kind": kind_name(&error), "message": error.message}))?;
        }
        Err(error)
    })
}

fn subcommand(parsed: &Parsed, mut input: Input) -> Result<()> {
    let is_doctor = parsed.is_within(&doctor::COMMAND);
    let run = match parsed {
        _ if parsed.is_within(&plugin::COMMAND) => plugin::run,
        _ if parsed.is_within(&runner::COMMAND) => runner::run,
        _ if parsed.is_within(&delegations::COMMAND) => delegations::run,
        _ if parsed.is(&acp::COMMAND) => acp::run,
        _ if parsed.is(&pending::PENDING) => pending::list,
        _ if parsed.is(&pending::REPLY) => pending::reply,
        _ if is_doctor => doctor::run,
        _ if parsed.is_within(&web::COMMAND) => web::run,
        _ if parsed.is(&install::INSTALL) => install::install,
        _ if parsed.is(&install::UNINSTALL) => install::uninstall,
        _ if parsed.is(&workers::WAIT) => workers::wait,
        _ if parsed.is(&workers::KILL) => workers::kill,
        _ => sessions::run,
    };
    // The doctor must also run when the settings are what is wrong.
    let settings = if is_doctor { Ok(()) } else { config::load() };
    // Stray words suggest an instruction that happens to start with a subcommand, perhaps in a filter.
    settings.and_then(|()| run(parsed)).inspect_err(|_| {
        if parsed.words.iter().any(|word| !word.starts_with("ses_")) {
            input.give_back();
        }
    })
}

fn pipe(parsed: &Parsed, input: &mut Input) -> Result<()> {
    config::load()?;
    let options = Options::from(parsed)?;
    if let Some(count) = options.get_last {
        return get_last(&options, count);
    }
    bridge::check(&options)?;
    let prompt = input.prompt(&options.instruction, &options.files)?;
    call::run(options, prompt)
}

fn get_last(options: &Options, count: usize) -> Result<()> {
    let connection = Connection::open(&options.target, &print::aside, print::is_watched())?;
    let server = &connection.server;
    let session = match &options.session {
        SessionChoice::Named(name) => Some(opencode::sessions::named(server, name)?),
        _ => opencode::sessions::default(server)?,
    };
    let Some(session) = session else { fail!("{} has no session yet; send a prompt first", server.directory()) };
    let exchanges = history::last_exchanges(server, &session.id, count)?;
    if exchanges.is_empty() {
        fail!("the session '{}' has no answer yet; `agentp sessions` lists the others", session.name);
    }
    print::out(&options.format.history(&exchanges))
}

pub fn kind_name(error: &Error) -> &'static str {
    match error.kind {
        Kind::Refused => "refused",
        Kind::TimedOut => "timeout",
        Kind::Cancelled | Kind::Interrupted => "interrupted",
        _ => "failed",
    }
}
