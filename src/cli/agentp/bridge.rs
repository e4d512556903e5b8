//! What the pipe exchanges with the Telegram bot: its output for the chat, and the chat's recording for its output.

use std::time::Duration;

use super::options::Options;
use crate::bot::gateway::{self, Forward, Line, Role, Source};
use crate::cli::print;
use crate::error::{Error, Result};
use crate::logbook::{AGENT_RULER, USER_RULER};
use crate::opencode::RequestId;
use crate::runner::control::{self, Published};

const PATIENCE: Duration = Duration::from_secs(5);
/// For what the user has not asked for by name.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Bridge {
    runner: Published,
    source: Source,
    recorded: Vec<(u64, Line)>,
}

fn running() -> Result<Published> {
    let found = control::running()?.filter(|it| it.mode.has_token);
    found.ok_or_else(|| Error::failed("it is not running; start tgagentp, or leave the flag out"))
}

/// Only `--tg` makes the bridge's absence an error.
fn needed<T>(options: &Options, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(why) if options.forwarding == Some(true) => {
            Err(Error::failed(format!("--tg needs the Telegram bot: {why}")))
        }
        other => Ok(other.ok()),
    }
}

/// Fails before any server is started for a call that cannot be forwarded.
pub fn check(options: &Options) -> Result<()> {
    if options.forwarding == Some(true) { needed(options, running()).map(drop) } else { Ok(()) }
}

/// Whether a chat has a card for the request, so that an answer may still come.
pub fn shows(request: &RequestId) -> bool {
    running().and_then(|it| it.call(gateway::IS_SHOWN, request, PATIENCE)) == Ok(true)
}

impl Bridge {
    /// `None` if nothing is to be forwarded, or can be.
    pub fn open(options: &Options, source: Source) -> Result<Option<Bridge>> {
        let forwards = options.forwarding.unwrap_or(options.format.logbook);
        if !forwards && !options.flushes {
            return Ok(None);
        }
        let attempt = || {
            let (runner, patience) =
                (running()?, if options.forwarding == Some(true) { PATIENCE } else { SHORT_PATIENCE });
            let mut bridge = Bridge { recorded: runner.call(gateway::RECORDING, &source, patience)?, runner, source };
            if options.flushes {
                bridge.erase()?;
            }
            bridge.recorded.retain(|_| options.format.logbook && !options.flushes);
            Ok(bridge)
        };
        Ok(needed(options, attempt())?.filter(|_| forwards))
    }

    pub fn recording(&self) -> String {
        let entry = |(_, line): &(u64, Line)| {
            format!("{}{}\n", if line.role == Role::User { USER_RULER } else { AGENT_RULER }, line.text)
        };
        self.recorded.iter().map(entry).collect()
    }

    fn erase(&self) -> Result<()> {
        let numbers: Vec<_> = self.recorded.iter().map(|(number, _)| number).collect();
        if numbers.is_empty() { Ok(()) } else { self.runner.call(gateway::ERASE, &numbers, PATIENCE) }
    }

    /// For when the recording and the answer have been printed.
    pub fn finish(self, options: &Options, text: String) {
        // The runner may have been restarted during the turn.
        let outcome = running().and_then(|runner| {
            let bridge = Bridge { runner, ..self };
            bridge.erase()?;
            bridge.runner.call::<()>(gateway::FORWARD, &Forward { text, origin: bridge.source }, PATIENCE)
        });
        if let Err(error) = needed(options, outcome) {
            print::note(&format!("⚠️ The answer was not forwarded. {error}"));
        }
    }
}
