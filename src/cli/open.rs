//! `ocmux open`: a session's TUI in this terminal.

use std::io::{self, IsTerminal};

use super::flags::{Command, Flag, Parsed};
use super::workers::session_id;
use super::{missed, modes, ocmux, print};
use crate::error::{Result, fail};
use crate::launch::find::{self, Found};
use crate::launch::mcp;
use crate::opencode::{NewSession, SessionId};
use crate::project::{self, Connection, Project, ProjectSession, Target, guest};
use crate::runner::gateway::ModeChange;
use crate::runner::{control, seats};

const RESUME: Flag = Flag::new("resume", "ID", "Open this session, of any project, instead of a new one");
const YOLO: Flag = Flag::new("yolo", "", "Have the runner approve each permission that the session asks for");
const MODE: Flag =
    Flag::new("mode", "local|remote", "local holds phone messages while the TUI runs; remote runs no TUI");
pub const COMMAND: Command = Command::new(
    "open",
    "[DIR] [-- OPENCODE FLAGS]",
    "Run the TUI in this terminal, and print its session's id",
    &[RESUME, YOLO, MODE],
);

pub fn run(parsed: &Parsed) -> Result<()> {
    let directory = match &parsed.words[..] {
        [] => None,
        [typed] => Some(ocmux::directory(typed)?),
        [_, extra, ..] => return Err(parsed.misuse(&format!("'{extra}' is one argument too many"))),
    };
    let resumed = parsed.value(&RESUME).map(session_id).transpose()?;
    match parsed.value(&MODE).map(|it| it.trim().to_lowercase()).as_deref() {
        None | Some("local") => {}
        Some("remote") => return hand_over(parsed, resumed, directory),
        Some(other) => return Err(parsed.misuse(&format!("there is no mode '{other}'; say local or remote"))),
    }
    if let Some(directory) = &directory {
        Project::rooted_at(directory).require_local("a TUI")?;
    }
    let chooses_session =
        |flag: &&String| matches!(flag.split('=').next(), Some("-s" | "--session" | "-c" | "--continue"));
    if let Some(flag) = parsed.literal.iter().find(chooses_session) {
        return Err(parsed.misuse(&format!("{flag} would open another session than the one printed; use --resume ID")));
    }
    if !io::stdin().is_terminal() {
        fail!(
            "`ocmux open` needs a terminal; to start a session without one, use `--mode remote` or `opencode-launch`"
        );
    }
    let found = match &resumed {
        Some(id) => resume(id, directory.as_deref())?,
        None => create(directory)?,
    };
    print::out(&format!("{}\n", found.session.id))?;
    let made_yolo = if parsed.has(&YOLO) { modes::make_yolo(placed(&found)) } else { Ok(()) };
    let outcome = made_yolo
        .and_then(|()| seats::take(&found.session.id, &|it| print::note(&it)))
        .and_then(|_seat| show(&found, &parsed.literal));
    // An empty session would become the project's default one.
    if outcome.is_err()
        && resumed.is_none()
        && found.server.history(&found.session.id, 1, None).is_ok_and(|it| it.entries.is_empty())
    {
        found.server.delete_session(&found.session.id)?;
    }
    outcome
}

/// Leaves a session to the phone.
fn hand_over(parsed: &Parsed, resumed: Option<SessionId>, directory: Option<String>) -> Result<()> {
    if let Some(flag) = parsed.literal.first() {
        return Err(parsed.misuse(&format!("--mode remote runs no TUI, so {flag} would have no effect")));
    }
    control::ensure()?;
    let found = match &resumed {
        Some(id) => find_in(id, directory.as_deref())?.at_home(&print::aside)?,
        None => create(directory)?,
    };
    let is_yolo = parsed.has(&YOLO).then_some(true);
    modes::change(ModeChange { session: placed(&found), is_yolo, is_local: Some(false) })?;
    print::out(&format!("{}\n", found.session.id))
}

fn placed(found: &Found) -> ProjectSession {
    ProjectSession { project: found.project.clone(), id: found.session.id.clone() }
}

/// What a tab of the user's editor runs.
pub fn tab(id: &SessionId) -> Result<()> {
    show(&resume(id, None)?, &[])
}

fn resume(id: &SessionId, named: Option<&str>) -> Result<Found> {
    let found = find_in(id, named)?;
    found.project.require_local("a TUI")?;
    project::canonical(found.project.directory.as_ref())?;
    found.at_home(&print::aside)
}

fn find_in(id: &SessionId, named: Option<&str>) -> Result<Found> {
    let found = find::session(id, &print::aside)?;
    let Project { directory, root } = &found.project;
    if let Some(named) = named.filter(|it| Project::containing(it).is_none_or(|project| project.root != *root)) {
        fail!("session {id} belongs to {directory}, not to {named}; leave the directory out");
    }
    Ok(found)
}

fn create(directory: Option<String>) -> Result<Found> {
    let target = Target { address: None, directory: directory.map(Into::into) };
    let connection = Connection::lasting(&target, &print::aside, print::is_watched())?;
    let server = connection.server.clone();
    let project = connection.project().cloned().unwrap_or_else(|| Project::rooted_at(server.directory()));
    let session = server.create_session(&NewSession { title: None, is_side_job: false })?;
    Ok(Found { server, session, project, is_home: true })
}

fn show(Found { server, session, project, .. }: &Found, flags: &[String]) -> Result<()> {
    mcp::prepare(server, &session.id)?;
    missed::ask(server, &session.id);
    let status = guest::run(&project.root, server, &session.id, flags)?;
    if !status.success() {
        fail!("OpenCode's TUI ended with {status}");
    }
    Ok(())
}
