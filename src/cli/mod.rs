//! The command lines: one table for each tool, from which parsing, help and completions come.

mod acp;
mod agentp;
mod completions;
mod delegations;
mod doctor;
mod flags;
mod install;
mod launch;
mod machines;
mod missed;
mod modes;
mod nvims;
mod ocmux;
mod open;
mod pending;
mod plugin;
mod print;
mod questions;
mod runner;
mod sessions;
mod status;
mod tgagentp;
mod vim;
mod web;
mod workers;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use self::flags::Command;
use crate::error::{Error, Kind, Result, fail};
use crate::launch::attach;
use crate::opencode::SessionId;
use crate::project::{host, window};
use crate::{config, process};

struct Tool {
    command: &'static Command,
    run: fn(Vec<OsString>) -> Result<()>,
}

/// The first is the binary's own name; the others are links to it.
const TOOLS: [Tool; 5] = [
    Tool { command: &agentp::COMMAND, run: agentp::run },
    Tool { command: &ocmux::COMMAND, run: ocmux::run },
    Tool { command: &tgagentp::COMMAND, run: tgagentp::run },
    Tool { command: &launch::COMMAND, run: launch::run },
    Tool { command: &nvims::COMMAND, run: nvims::run },
];

pub fn main() -> ExitCode {
    process::prepare();
    let Err(error) = dispatch(std::env::args_os().collect()) else { return ExitCode::SUCCESS };
    print::note(&format!("Error: {error}"));
    ExitCode::from(match error.kind {
        Kind::Refused => 3,
        Kind::TimedOut => 124,
        Kind::Cancelled | Kind::Interrupted => {
            if error.kind == Kind::Interrupted {
                // Dying of the signal is what stops a shell's loop. If that fails, the status says the same.
                let _ = signal_hook::low_level::emulate_default_handler(libc::SIGINT);
            }
            130
        }
        _ => 1,
    })
}

fn dispatch(mut arguments: Vec<OsString>) -> Result<()> {
    let tool = |name: &OsStr| TOOLS[1..].iter().find(|tool| name == tool.command.name);
    let called = arguments.first().and_then(|it| Path::new(it).file_name()).and_then(tool);
    if arguments.first().is_some_and(|it| it == process::RUNNER_NAME) {
        return runner::run_in_background();
    }
    arguments.drain(..arguments.len().min(1));
    if arguments.first().is_some_and(|it| it == plugin::COMPANION_SUBCOMMAND) {
        return plugin::accompany();
    }
    let internals = [host::SUBCOMMAND, window::TUI_SUBCOMMAND, attach::SUBCOMMAND, attach::TAB_SUBCOMMAND];
    if arguments.first().is_some_and(|word| internals.iter().any(|it| word == it)) {
        return internal(&arguments);
    }
    match (called, arguments.first().and_then(|it| tool(it))) {
        (Some(tool), _) => (tool.run)(arguments),
        (None, Some(tool)) => (tool.run)(arguments.split_off(1)),
        (None, None) => (TOOLS[0].run)(arguments),
    }
}

/// What our own tmux panes and background processes run.
fn internal(arguments: &[OsString]) -> Result<()> {
    config::load()?;
    let words = arguments
        .iter()
        .map(|it| it.to_str().ok_or_else(|| Error::failed("an argument is not UTF-8; convert it with iconv")));
    match words.collect::<Result<Vec<_>>>()?[..] {
        [host::SUBCOMMAND, name] => host::run(&host::Host(name.into())),
        [window::TUI_SUBCOMMAND, root, directory, ref session @ ..] => {
            window::run_tui(root, directory, session.first().map(|&it| SessionId(it.into())), missed::ask)
        }
        [attach::SUBCOMMAND, session] => attach::run(&SessionId(session.into())),
        [attach::TAB_SUBCOMMAND, session] => open::tab(&SessionId(session.into())),
        _ => fail!("this subcommand is internal; see `agentp --help`"),
    }
}
