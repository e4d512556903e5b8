//! agentp's flags, and what they mean together.

use std::time::Duration;

use super::output::Format;
use crate::cli::flags::{Command, Flag, Parsed};
use crate::cli::{acp, delegations, doctor, install, pending, plugin, runner, sessions, web, workers};
use crate::config;
use crate::error::{Error, Result, fail};
use crate::opencode::{Settings, catalog};
use crate::project::Target;
use crate::project::address::{self, Address};

pub const DIRECTORY: Flag = Flag::new("directory", "DIR", "Use the project that holds DIR").short('C');
pub const SERVER: Flag = Flag::new("server", "URL", "Use this server, given as a URL or a port");
const SESSION: Flag = Flag::new("session", "NAME", "Use the session with this name or id");
const NEW: Flag = Flag::new("new", "", "Create the named session if there is none");
const FRESH: Flag = Flag::new("fresh", "", "Use a new session, so that calls can run in parallel");
const MODEL: Flag = Flag::new("model", "PROVIDER/MODEL", "Use this model for this turn").short('m');
const AGENT: Flag = Flag::new("agent", "NAME", "Use this agent for this turn");
const FILE: Flag = Flag::new("file", "FILE", "Attach a text file, an image or a PDF; repeatable").short('f');
pub const NO_STDIN: Flag = Flag::new("no-stdin", "", "Do not read standard input").short('n');
const QA: Flag = Flag::new("qa", "", "Print the prompt and the answer as a logbook entry");
const ALL: Flag = Flag::new("all", "", "Print the text of earlier steps too");
const CODE: Flag = Flag::new("code", "", "Print only the contents of fenced code blocks");
pub const JSON: Flag = Flag::new("json", "", "Print events and the result as JSON Lines");
pub const GET_LAST: Flag = Flag::new("getLast", "N", "Print the last N answers and send nothing");
pub const TIMEOUT: Flag = Flag::new("timeout", "SECONDS", "Abort the turn after this long");
const YOLO: Flag = Flag::new("yolo", "", "Approve each permission that this turn asks for");
const NO_ASK: Flag = Flag::new("no-ask", "", "Give up at once when the agent asks for anything");
const TG: Flag = Flag::new("tg", "", "Forward the answer to Telegram");
const NO_TG: Flag = Flag::new("no-tg", "", "Never forward the answer to Telegram");
const FLUSH: Flag = Flag::new("flush", "", "Discard what Telegram has recorded");

const FLAGS: &[Flag] = &[
    DIRECTORY, SERVER, SESSION, NEW, FRESH, MODEL, AGENT, FILE, NO_STDIN, QA, ALL, CODE, JSON, GET_LAST, TIMEOUT, YOLO,
    NO_ASK, TG, NO_TG, FLUSH,
];

pub const COMMAND: Command = Command {
    subcommands: &[
        &sessions::COMMAND,
        &pending::PENDING,
        &pending::REPLY,
        &workers::WAIT,
        &workers::KILL,
        &delegations::COMMAND,
        &acp::COMMAND,
        &plugin::COMMAND,
        &runner::COMMAND,
        &doctor::COMMAND,
        &web::COMMAND,
        &install::INSTALL,
        &install::UNINSTALL,
    ],
    ..Command::new(
        "agentp",
        "[INSTRUCTION...] [URL|PORT]",
        "Send an instruction and standard input to OpenCode, and print the answer",
        FLAGS,
    )
};

#[derive(Default)]
pub struct Options {
    pub target: Target,
    pub session: SessionChoice,
    pub settings: Settings,
    pub instruction: String,
    pub files: Vec<String>,
    pub format: Format,
    pub get_last: Option<usize>,
    pub timeout: Option<Duration>,
    pub approves_all: bool,
    /// How long a request may wait for an answer from elsewhere; `None` with `--no-ask`.
    pub ask_patience: Option<Duration>,
    /// `--tg` or `--no-tg`.
    pub forwarding: Option<bool>,
    pub flushes: bool,
}

#[derive(Default)]
pub enum SessionChoice {
    #[default]
    Default,
    Named(String),
    NamedOrNew(String),
    Fresh,
}

impl Options {
    pub fn from(parsed: &Parsed) -> Result<Options> {
        parsed.refuse_together(&FRESH, &[SESSION])?;
        parsed.refuse_together(&JSON, &[QA])?;
        parsed.refuse_together(&GET_LAST, &[FRESH, NEW, MODEL, AGENT, FILE])?;
        let (address, instruction) = split_words(parsed)?;
        if parsed.has(&GET_LAST) && !instruction.is_empty() {
            return Err(parsed.misuse(&format!("--getLast sends nothing, so '{instruction}' has no place")));
        }
        let session = match (parsed.value(&SESSION), parsed.has(&NEW)) {
            (Some(name), true) => SessionChoice::NamedOrNew(name.trim().into()),
            (Some(name), false) => SessionChoice::Named(name.trim().into()),
            (None, true) => return Err(parsed.misuse("--new needs --session NAME; for a nameless session use --fresh")),
            (None, false) if parsed.has(&FRESH) => SessionChoice::Fresh,
            (None, false) => SessionChoice::Default,
        };
        let count = |typed: &str| {
            typed.trim().parse().ok().filter(|&it| it > 0).ok_or_else(|| not_positive(parsed, &GET_LAST, typed))
        };
        let ask_patience = Duration::from_secs(config::number::<u32>("AGENTP_ASK_TIMEOUT", 600)?.into());
        Ok(Options {
            target: target(parsed, address)?,
            session,
            settings: Settings {
                agent: parsed.value(&AGENT).map(String::from),
                model: parsed.value(&MODEL).map(catalog::parse_model).transpose()?,
            },
            instruction,
            files: parsed.values(&FILE).map(String::from).collect(),
            format: Format {
                logbook: parsed.has(&QA),
                all_steps: parsed.has(&ALL),
                code_only: parsed.has(&CODE),
                json: parsed.has(&JSON),
            },
            get_last: parsed.value(&GET_LAST).map(count).transpose()?,
            timeout: timeout(parsed)?,
            approves_all: parsed.has(&YOLO),
            ask_patience: (!parsed.has(&NO_ASK)).then_some(ask_patience),
            forwarding: parsed.last_of(&[TG, NO_TG]).map(|it| *it == TG),
            flushes: parsed.has(&FLUSH),
        })
    }
}

pub fn timeout(parsed: &Parsed) -> Result<Option<Duration>> {
    let Some(typed) = parsed.value(&TIMEOUT) else { return Ok(None) };
    let seconds = typed.trim().parse::<f64>().ok().filter(|&it| it > 0.0 && it.is_finite());
    seconds.map(|it| Some(Duration::from_secs_f64(it.min(1e9)))).ok_or_else(|| not_positive(parsed, &TIMEOUT, typed))
}

fn not_positive(parsed: &Parsed, flag: &Flag, typed: &str) -> Error {
    parsed.misuse(&format!("--{} needs a number above 0, not '{typed}'", flag.long))
}

/// Separates the server from the instruction, in which numbers and links are ordinary words.
fn split_words(parsed: &Parsed) -> Result<(Option<&str>, String)> {
    let words: Vec<_> = parsed.words.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
    let is_sole = words.len() == 1 && parsed.literal.is_empty() && !parsed.has(&SERVER);
    let is_address = |word: &&str| Address::is_printed(word) || (is_sole && Address::could_be(word));
    let (addresses, mut instruction): (Vec<_>, Vec<_>) = words.into_iter().partition(is_address);
    instruction.extend(parsed.literal.iter().map(String::as_str));
    // One of them may be the user's own server, which must neither get the prompt nor drop out of it.
    let named: Vec<_> = addresses.iter().copied().chain(parsed.value(&SERVER)).collect();
    for pair in named.windows(2).filter(|_| !instruction.is_empty()) {
        let (one, other) = (Address::parse(pair[0])?.endpoint.url, Address::parse(pair[1])?.endpoint.url);
        if one != other {
            fail!(
                "{one} and {other} are two servers; if one belongs to the instruction, quote that or put -- before it"
            );
        }
    }
    Ok((addresses.last().copied(), instruction.join(" ")))
}

pub fn target(parsed: &Parsed, address: Option<&str>) -> Result<Target> {
    let mut words = parsed.words.iter().chain(&parsed.literal).map(String::as_str).chain(parsed.value(&SERVER));
    if words.any(|it| it == address::FAILED) {
        fail!("ocmux failed, so nothing was sent; see its own message");
    }
    let address = parsed.value(&SERVER).or(address).map(Address::parse).transpose()?;
    Ok(Target { address, directory: parsed.value(&DIRECTORY).map(Into::into) })
}
