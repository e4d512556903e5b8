//! `agentp runner`, and the choice of the front ends that a runner has.

use std::time::Duration;

use super::flags::{Command, Flag, Parsed};
use super::{modes, print};
use crate::bot::{Bot, Settings};
use crate::error::{Context, Error, Result, fail};
use crate::runner::board::Board;
use crate::runner::control::{self, Published};
use crate::runner::delegation::Delegations;
use crate::runner::gateway::{STATUS as STATUS_ROUTE, Status};
use crate::runner::{self, Core, FrontEnds, Health, Mode};
use crate::store::Journal;
use crate::web::Web;
use crate::{config, log, process, text};

const JSON: Flag = Flag::new("json", "", "Print a JSON object");
const START: Command = Command::new("start", "", "Start it in the background, with the bot if there is a token", &[]);
const STOP: Command = Command::new("stop", "", "Stop it, also in the foreground; turns go on in OpenCode", &[]);
const STATUS: Command = Command::new("status", "", "Say how it is doing; fail if it is stopped", &[JSON]);
const LOGS: Command = Command::new("logs", "", "Print its log", &[]);

pub const COMMAND: Command = Command {
    subcommands: &[&START, &STOP, &STATUS, &modes::LIST, &modes::MODE, &LOGS],
    ..Command::new("runner", "COMMAND", "Control the process behind the bot and other background work", &[])
};

const PATIENCE: Duration = Duration::from_secs(5);

pub fn run(parsed: &Parsed) -> Result<()> {
    if parsed.is(&modes::MODE) {
        return modes::mode(parsed);
    }
    parsed.operands(0)?;
    match parsed {
        _ if parsed.is(&modes::LIST) => modes::list(parsed),
        _ if parsed.is(&START) => {
            let runner = control::start()?;
            let is_ready = |it: &Status| !it.parts.iter().any(|(_, health)| *health == Health::Starting);
            process::poll(PATIENCE, || status_of(&runner).ok().filter(is_ready));
            describe(&runner)
        }
        _ if parsed.is(&STOP) => {
            print::aside(if control::stop()? { "Stopped." } else { "The runner was not running." }.into());
            Ok(())
        }
        _ if parsed.is(&STATUS) => {
            let Some(runner) = control::running()? else {
                fail!("the runner is stopped; `agentp runner start` starts it")
            };
            if parsed.has(&JSON) { print::json(&status_of(&runner)?) } else { describe(&runner) }
        }
        _ if parsed.is(&LOGS) => {
            let unreadable = || format!("cannot read {}, which `agentp runner start` makes", log::path().display());
            print::out(&String::from_utf8_lossy(&std::fs::read(log::path()).context(unreadable)?))
        }
        _ => Err(parsed.misuse("say start, stop, status, list, mode or logs")),
    }
}

fn status_of(runner: &Published) -> Result<Status> {
    runner.call(STATUS_ROUTE, &(), PATIENCE)
}

fn describe(runner: &Published) -> Result<()> {
    let Status { parts, jobs, busy, requests, .. } = status_of(runner)?;
    let place = if runner.mode.is_foreground { "foreground" } else { "background" };
    let age = text::age(runner.started, text::now_ms());
    let mut rows = vec![
        ["runner".into(), format!("running in the {place} as process {}, started {age}", runner.pid)],
        ["agents".into(), format!("{busy} busy, {requests} requests open, {jobs} prompts running or queued")],
    ];
    if !runner.mode.has_token {
        rows.push(["bot".into(), format!("off; set {} and run `agentp runner start`", config::BOT_TOKEN)]);
    }
    let mut failure = None;
    for (name, health) in parts {
        let words = match health {
            Health::Starting => "starting".into(),
            Health::Fine(words) | Health::Troubled(words) => words,
            Health::Failed(why) => format!("failed: {}", failure.insert(why)),
        };
        rows.push([name, words]);
    }
    print::out(&text::table(&rows))?;
    failure.map_or(Ok(()), |why| Err(Error::failed(format!("{why}; then run `agentp runner stop` and start it again"))))
}

/// What a process called `process::RUNNER_NAME` does.
pub fn run_in_background() -> Result<()> {
    process::prefer_small_memory();
    config::load()?;
    log::open(false, false)?;
    let run = || {
        let mode = control::background_mode()?;
        serve(mode, mode.has_token.then(Settings::read).transpose()?)
    };
    run().inspect_err(|error| log::error(&error.message))
}

fn front_ends(core: &mut Core, journal: &Journal, bot: Option<Settings>) -> Result<FrontEnds> {
    let mut fronts: FrontEnds = vec![
        Box::new(Delegations::open(core, journal)?),
        Box::new(Web::open(core, journal)?),
        Box::new(Board::default()),
    ];
    if let Some(settings) = bot {
        fronts.push(Box::new(Bot::open(settings, core, journal)?));
    }
    Ok(fronts)
}

pub fn serve(mode: Mode, bot: Option<Settings>) -> Result<()> {
    match runner::run(mode, |core, journal| front_ends(core, journal, bot))? {
        0 => Ok(()),
        status => std::process::exit(status.into()),
    }
}
