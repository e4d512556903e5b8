//! `agentp runner list` and `agentp runner mode`.

use std::time::Duration;

use serde_json::json;

use super::agentp::DIRECTORY;
use super::flags::{Command, Flag, Parsed};
use super::print;
use super::workers::session_id;
use crate::error::{Result, fail};
use crate::launch::{find, overview};
use crate::opencode::sessions;
use crate::project::{Connection, ProjectSession, Target};
use crate::runner::gateway::{self, LiveSession, ModeChange};
use crate::runner::{Modes, control};
use crate::text;

const JSON: Flag = Flag::new("json", "", "Print JSON");
pub const LIST: Command = Command::new("list", "", "List live sessions, their modes and what they wait for", &[JSON]);
pub const MODE: Command = Command::new(
    "mode",
    "[ID] [local|remote] [yolo|default]",
    "Switch a session's modes, and print them",
    &[DIRECTORY],
);

const PATIENCE: Duration = Duration::from_secs(10);

pub fn list(parsed: &Parsed) -> Result<()> {
    let Some(runner) = control::running()? else { fail!("the runner is stopped; `agentp runner start` starts it") };
    let live: Vec<LiveSession> = runner.call(gateway::LIST, &(), PATIENCE)?;
    let known = if live.is_empty() { Vec::new() } else { overview::all(&|note| print::note(&note))? };
    let session = |it: &LiveSession| known.iter().map(|known| &known.session).find(|session| session.id == it.id);
    if parsed.has(&JSON) {
        let row = |it: &LiveSession| {
            json!({
                "id": it.id, "title": session(it).map(|it| &it.name), "directory": session(it).map(|it| &it.directory),
                "control": it.modes.control(), "permissions": it.modes.permissions(), "busy": it.is_busy,
                "queued": it.queued, "held": it.held, "waits_for": it.waits_for,
            })
        };
        return print::json(&live.iter().map(row).collect::<Vec<_>>());
    }
    if live.is_empty() {
        print::aside(
            "No session is at work, has prompts waiting, or is in another mode than remote and default.".into(),
        );
    }
    let row = |it: &LiveSession| {
        let title = session(it).map_or_else(String::new, |it| text::one_line(&it.name, 40));
        [it.id.to_string(), it.modes.control().into(), it.modes.permissions().into(), title, state(it)]
    };
    print::out(&text::table(&live.iter().map(row).collect::<Vec<_>>()))
}

fn state(session: &LiveSession) -> String {
    let doing = match &session.waits_for[..] {
        [] => if session.is_busy { "busy" } else { "idle" }.into(),
        things => format!("waits for {}", things.join("; ")),
    };
    let counts = [(session.queued, "queued"), (session.held, "held")].into_iter().filter(|it| it.0 > 0);
    counts.fold(doing, |words, (count, what)| format!("{words}, {count} {what}"))
}

pub fn mode(parsed: &Parsed) -> Result<()> {
    let (mut id, mut is_yolo, mut is_local) = (None, None, None);
    for word in parsed.operands(3)? {
        let is_repeated = match word.trim().to_lowercase().as_str() {
            mode @ ("yolo" | "default") => is_yolo.replace(mode == "yolo").is_some(),
            mode @ ("local" | "remote") => is_local.replace(mode == "local").is_some(),
            other if other.starts_with("ses_") => id.replace(session_id(word)?).is_some(),
            _ => return Err(parsed.misuse(&format!("'{word}' is not a session's id, local, remote, yolo or default"))),
        };
        if is_repeated {
            return Err(parsed.misuse(&format!("'{word}' contradicts or repeats an earlier word")));
        }
    }
    let session = match id {
        Some(id) if parsed.has(&DIRECTORY) => return Err(parsed.misuse(&format!("{id} needs no -C"))),
        Some(id) => ProjectSession { project: find::session(&id, &print::aside)?.project, id },
        None => default_session(parsed)?,
    };
    let id = session.id.clone();
    let modes = change(ModeChange { session, is_yolo, is_local })?;
    print::out(&format!("{id} {} {}\n", modes.control(), modes.permissions()))
}

fn default_session(parsed: &Parsed) -> Result<ProjectSession> {
    let target = Target { address: None, directory: parsed.value(&DIRECTORY).map(Into::into) };
    let server = Connection::lasting(&target, &print::aside, print::is_watched())?.server;
    let Some(session) = sessions::default(&server)? else {
        fail!("{} has no session yet; send a prompt first", server.directory())
    };
    Ok(ProjectSession::of(&session))
}

/// Starts the runner if need be, since it is what gives the modes their effect.
pub fn change(change: ModeChange) -> Result<Modes> {
    control::ensure()?.call(gateway::MODES, &change, PATIENCE)
}

pub fn make_yolo(session: ProjectSession) -> Result<()> {
    change(ModeChange { session, is_yolo: Some(true), is_local: None }).map(drop)
}
