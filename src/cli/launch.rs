//! `opencode-launch`: puts an agent to work in the background.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use super::agentp::Input;
use super::flags::{Command, Flag, Parsed};
use super::{modes, ocmux, print};
use crate::channel::{self, Receiver};
use crate::error::{Error, Kind, Result, fail};
use crate::launch::prune::{self, Verdict};
use crate::launch::{self, Launched, Plan, Stop, find, worktree};
use crate::opencode::{Settings, catalog};
use crate::project::{self, Target, machines, registry};
use crate::runner::control;
use crate::{config, process, text, web};

const MODEL: Flag = Flag::new("model", "PROVIDER/MODEL", "Use this model").short('m');
const AGENT: Flag = Flag::new("agent", "NAME", "Use this agent");
const MCP: Flag = Flag::new("mcp", "SERVER", "Give the session this MCP server's tools; repeatable");
const WORKTREE: Flag = Flag::new("worktree", "SLUG", "Work in .worktrees/SLUG, on a new branch off the trunk");
const TITLE: Flag = Flag::new("title", "TITLE", "Name the session (default: the start of the prompt)");
const YOLO: Flag = Flag::new("yolo", "", "Have the runner approve each permission that the session asks for");
const JSON: Flag = Flag::new("json", "", "Print JSON");
const NO_ATTACH: Flag = Flag::new("no-attach", "", "Do not open the session in Neovim");
const PRUNE: Flag = Flag::new("prune-merged", "", "Launch nothing; remove the worktrees that are merged and clean");

pub const COMMAND: Command = Command::new(
    "opencode-launch",
    "[DIR] PROMPT",
    "Start an agent on a prompt in a new session, without waiting for its answer; - reads the prompt",
    &[MODEL, AGENT, MCP, WORKTREE, TITLE, YOLO, JSON, NO_ATTACH, PRUNE],
);

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let Some(parsed) = Parsed::read(&COMMAND, arguments)? else { return Ok(()) };
    config::load()?;
    if parsed.has(&PRUNE) {
        return prune(&parsed);
    }
    let plan = plan(&parsed)?;
    // The bot is what tells the phone of the session's end.
    control::start_for_plugin()
        .unwrap_or_else(|error| print::note(&format!("Note: no notice will reach Telegram: {error}")));
    let signal = stop_on_signal(plan.stop.clone())?;
    let launched = launch::start(&plan, &|line| print::note(&line)).map_err(|error| match signal.try_recv() {
        Ok(kind) => Error::new(kind, error.to_string()),
        Err(_) => error,
    })?;
    report(&launched, parsed.has(&JSON))
}

fn plan(parsed: &Parsed) -> Result<Plan> {
    let (directory, words) = match &parsed.operands(usize::MAX)?[..] {
        [] => return Err(parsed.misuse("the prompt is missing")),
        // Sending a directory's name as the task would set an agent to work on nothing, perhaps in another project.
        [word] if parsed.literal.is_empty() && looks_like_a_path(word) && config::expand_tilde(word).is_dir() => {
            return Err(parsed.misuse(&format!("{word} is a directory; the prompt is missing after it")));
        }
        [prompt] => (None, prompt.to_string()),
        words
            if parsed.words.is_empty() && !config::expand_tilde(words[0]).is_dir() && !looks_like_a_path(words[0]) =>
        {
            (None, words.join(" "))
        }
        [directory, words @ ..] => (Some(place(directory)?), words.join(" ")),
    };
    let is_piped = words == "-";
    Ok(Plan {
        target: Target { address: find::named_address()?, directory },
        is_person: print::is_watched(),
        title: parsed.value(&TITLE).map(String::from),
        settings: Settings {
            agent: parsed.value(&AGENT).map(String::from),
            model: parsed.value(&MODEL).map(catalog::parse_model).transpose()?,
        },
        mcp: parsed.values(&MCP).map(String::from).collect(),
        worktree: parsed.value(&WORKTREE).map(String::from),
        wants_tab: !parsed.has(&NO_ATTACH),
        is_watched: control::running()?
            .is_some_and(|it| it.mode.has_token || matches!(web::address::stored(), Ok(Some(_)))),
        before_prompt: parsed.has(&YOLO).then(|| Box::new(modes::make_yolo) as _),
        stop: Stop::default(),
        prompt: Input::new(is_piped).prompt(if is_piped { "" } else { &words }, &[])?,
    })
}

fn looks_like_a_path(word: &str) -> bool {
    matches!(word, "." | ".." | "~") || (word.contains('/') && !word.contains('\n'))
}

/// A directory, which with a named server may be on its machine; else a served project by its base name.
fn place(typed: &str) -> Result<PathBuf> {
    let path = config::expand_tilde(typed);
    if !path.exists() && machines::directory(typed)?.is_some() {
        return Ok(ocmux::directory(typed)?.into());
    }
    if looks_like_a_path(typed) || path.exists() {
        let is_elsewhere = find::named_address()?.is_some_and(|it| it.endpoint.local_port().is_none());
        return if is_elsewhere && path.is_absolute() { Ok(path) } else { Ok(project::canonical(&path)?.into()) };
    }
    if !registry::all()?.iter().any(|it| Path::new(&it.directory).ends_with(typed)) {
        fail!(
            "'{}' is no directory or served project; if it begins the prompt, quote the prompt",
            text::one_line(typed, 40)
        );
    }
    Ok(ocmux::directory(typed)?.into())
}

/// The first signal has the launch undo its work. With nothing to undo, or on a later one, the process ends at once.
fn stop_on_signal(stop: Stop) -> Result<Receiver<Kind>> {
    let (tell, told) = channel::new();
    let mut first: Option<Instant> = None;
    process::on_stop_signal(move |signal| {
        // Nobody listens once the launch has returned.
        let _ = tell.send(if signal == libc::SIGINT { Kind::Interrupted } else { Kind::Cancelled });
        // `timeout` and shells send a signal twice, but at once.
        let is_impatient = first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1);
        if !stop.request() || is_impatient {
            print::note(if is_impatient { "Error: interrupted before all was undone" } else { "Error: interrupted" });
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(told)
}

fn report(Launched { record, server, settings }: &Launched, is_json: bool) -> Result<()> {
    let (attach, kill) = (format!("ocmux open --resume {}", record.id), format!("agentp kill {}", record.id));
    if is_json {
        return print::json(&json!({
            "id": record.id, "title": record.title, "directory": record.directory, "project": record.root,
            "branch": record.branch, "url": server.endpoint().url, "agent": settings.agent,
            "model": settings.model.as_ref().map(ToString::to_string), "attach": attach, "kill": kill,
        }));
    }
    let branch = record.branch.as_ref().map(|it| format!("Branch: {it}\n")).unwrap_or_default();
    let (id, directory) = (&record.id, &record.directory);
    print::out(&format!("Session launched: {id}\nDirectory: {directory}\n{branch}\nAttach: {attach}\nKill:   {kill}\n"))
}

fn prune(parsed: &Parsed) -> Result<()> {
    parsed.refuse_together(&PRUNE, &[MODEL, AGENT, MCP, WORKTREE, TITLE, YOLO])?;
    let directory = match parsed.operands(1)?.pop() {
        Some(typed) => place(typed)?,
        None => ".".into(),
    };
    let repository = worktree::repository(&project::canonical(&directory)?)?;
    let verdicts = prune::merged(repository.as_ref(), &|line| print::note(&line))?;
    let rows: Vec<_> = verdicts
        .iter()
        .map(|(worktree, verdict)| match verdict {
            Verdict::Removed(reason) => ("removed", worktree.path.to_string_lossy(), reason),
            Verdict::Kept(reason) => ("kept", worktree.path.to_string_lossy(), reason),
            Verdict::Failed(reason) => ("failed", worktree.path.to_string_lossy(), reason),
        })
        .collect();
    let count = |outcome: &str| rows.iter().filter(|row| row.0 == outcome).count();
    if parsed.has(&JSON) {
        let row = |(outcome, path, reason): &_| json!({"directory": path, "outcome": outcome, "reason": reason});
        print::json(&rows.iter().map(row).collect::<Vec<_>>())?;
    } else {
        let lines: String =
            rows.iter().map(|(outcome, path, reason)| format!("{outcome} {path}: {reason}\n")).collect();
        print::out(&format!("{lines}{} removed, {} kept\n", count("removed"), rows.len() - count("removed")))?;
    }
    match count("failed") {
        0 => Ok(()),
        failed => fail!("{failed} of the worktrees could not be judged or removed; see the reasons above"),
    }
}
