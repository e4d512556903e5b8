//! Opens a launched session in a tab of its project's Neovim. A process of its own does it, after the launch.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::neovim::{self, Tab};
use super::record::{self, Record};
use crate::error::{Error, Result, fail};
use crate::opencode::SessionId;
use crate::project::{self, Project, host, window};
use crate::store::{self, Lock, Log};
use crate::tmux::desk::Desk;
use crate::{config, order, process, text, threads, tmux};

pub const SUBCOMMAND: &str = "__attach";
/// What a tab runs.
pub const TAB_SUBCOMMAND: &str = "__tab";
const START_PATIENCE: Duration = Duration::from_secs(15);

fn log(session: &SessionId, step: &str) {
    // Nothing about a tab may fail a launch, not even its log.
    if let Ok(mut log) = Log::open(&store::path("logs/attach.log")) {
        log.append(format!("{} {session} {}\n", text::now_ms() / 1000, text::printable(step)).as_bytes());
    }
}

/// Starts the process, and does not wait for it.
pub fn spawn(session: &SessionId) {
    match host::spawn_detached(&[SUBCOMMAND.into(), session.0.clone()], Stdio::null()) {
        // A caller that lives on must not collect zombies.
        Ok(mut child) => drop(threads::spawn(move || drop(child.wait()))),
        Err(error) => log(session, &format!("failed: {error}")),
    }
}

/// Whether a session of this project would get a tab.
pub fn is_possible(root: &str) -> bool {
    let desks = Desk::all();
    !editors(&desks, root).is_empty() || (neovim::program().is_some() && desks.iter().any(|it| it.watched.is_some()))
}

/// The process itself.
pub fn run(session: &SessionId) -> Result<()> {
    attach(session).map(|done| log(session, &done)).inspect_err(|error| log(session, &format!("failed: {error}")))
}

/// Says what came of it.
fn attach(session: &SessionId) -> Result<String> {
    let Some(record) = record::get(session)? else { fail!("the session is gone") };
    if !tmux::is_installed() {
        return Ok("skipped: tmux is not installed".into());
    }
    // Launches that come together share one new window.
    let _in_turn = Lock::wait(&format!("attach-{}", text::short_id(&record.root)))?;
    let desks = Desk::all();
    let answers = |socket: &PathBuf| neovim::probe(socket).inspect_err(|error| log(session, &error.message)).is_ok();
    if let Some(socket) = editors(&desks, &record.root).into_iter().find(answers) {
        return open_tab(&record, &socket, false);
    }
    let Some((desk, watched)) = desks.iter().find_map(|desk| Some((desk, desk.watched.as_ref()?))) else {
        return Ok("skipped: the project has no nvims, and tmux has no client".into());
    };
    if neovim::program().is_none() {
        return Ok("skipped: nvim is not on PATH".into());
    }
    let name = project::name_of(&record.root);
    let pane = {
        let _alone = Lock::wait("tmux")?;
        desk.open_window(watched, name, &record.root, &window::own_command(&["nvims".into()])?)?
    };
    log(session, &format!("opened a window for {} in pane {pane}", record.root));
    let socket = desk.editor_socket(&pane);
    let silent = || Error::failed(format!("Neovim in pane {pane} did not answer within 15 seconds"));
    process::poll(START_PATIENCE, || neovim::probe(&socket).ok()).ok_or_else(silent)?;
    open_tab(&record, &socket, true)
}

/// The sockets of the project's Neovims, the one nearest to its root first.
fn editors(desks: &[Desk], root: &str) -> Vec<PathBuf> {
    let panes = desks.iter().flat_map(|desk| desk.panes.iter().map(|(pane, at)| (at, desk.editor_socket(pane))));
    let is_live = |socket: &Path| std::os::unix::net::UnixStream::connect(socket).is_ok();
    let mut found: Vec<_> = panes
        .filter(|(at, socket)| is_live(socket) && Project::containing(at).is_some_and(|it| it.root == root))
        .collect();
    order::sort_by_key(&mut found, |(at, _)| (!at.starts_with(root), at.len()));
    found.into_iter().map(|(_, socket)| socket).collect()
}

fn open_tab(record: &Record, socket: &Path, takes_focus: bool) -> Result<String> {
    let Record { id, directory, title, .. } = record;
    let command = window::own_command(&[TAB_SUBCOMMAND.into(), id.0.clone()])?;
    let title = text::printable(&text::one_line(title, 30)).into_owned();
    // Neovim need not have what led the launcher to the server. These go over the socket, not into any arguments.
    let leading = [config::PASSWORD, config::USERNAME, "OPENCODE_PASSWORD", "OPENCODE_URL", "AGENTP_DEFAULT_PORT"];
    let environment = order::gather(leading.into_iter().filter_map(|name| Some((name, config::get(name)?))));
    let tab = Tab { session: &id.0, title: &title, directory, command: &command, environment, takes_focus };
    neovim::open_tab(socket, &tab)?;
    Ok(format!("opened a tab in {}", socket.display()))
}
