//! Starts, revives, lists and stops projects.

use std::path::PathBuf;
use std::process::Stdio;

use super::hint::{self, Hint};
use super::host::{self, Host, Launch};
use super::registry::{self, Hosting, Record};
use super::window::Window;
use super::{Notes, Project, address, canonical, connect, environment, machines, plain};
use crate::error::{Error, Kind, Result, fail};
use crate::opencode::program::{Environment, Program};
use crate::opencode::{Server, service};
use crate::store::Lock;
use crate::tmux::{self, Role};
use crate::{text, threads};

pub struct Served {
    pub server: Server,
    pub address: String,
}

pub struct Listed {
    pub directory: String,
    pub address: String,
    pub is_alive: bool,
}

/// The registered server, if its process is there. It may still not answer.
pub fn running(project: &Project) -> Result<Option<(Record, Server)>> {
    let Some(record) = registry::get(&project.root)? else { return Ok(None) };
    let server = match record.hosting {
        Hosting::Dedicated => Host(project.id()).server()?.map(|it| it.at(&project.directory)),
        Hosting::Service => service::running(&project.directory),
        Hosting::HandStarted => connect::hand_started(Some(&project.directory))?,
    };
    Ok(server.map(|server| (record, server)))
}

/// Whether a served project has no server's process, not even one that is starting or is inside a plain TUI.
pub fn is_dead(project: &Project) -> Result<bool> {
    Ok(running(project)?.is_none() && !Host(project.id()).is_up() && plain::server(project)?.is_none())
}

/// Makes sure that the project has a server that answers and, with tmux, a window with its TUI in front. A plain
/// TUI is both, and stays where it is. Nothing is started for a project on another machine.
pub fn serve(project: &Project, print_logs: bool, notes: Notes) -> Result<Served> {
    if project.machine().is_some() {
        return machines::reach(project);
    }
    // A switch is the common case: it takes no lock, and asks the server and tmux at once.
    if let Some((record, server)) = running(project)? {
        let (version, window) = threads::beside(|| server.version(), || Window::of(&project.root));
        if let (Some(Ok(_)), Some(tui)) = (version, window.live_tui(&record, &server)) {
            tmux::bring_forward(tui)?;
            return served(project, &record, server);
        }
    } else if let Some(server) = plain::server(project)? {
        notes(format!("Using the OpenCode TUI that is open on {}", project.directory));
        return Ok(Served { address: plain_address(project, &server)?, server });
    }
    let _changing = registry::lock(&project.root)?;
    let found = answering(project)?;
    let stored_address = found.as_ref().map(|(record, _)| record.address.clone());
    let (mut record, server) = match found {
        Some(found) => found,
        None => start(&project.root, print_logs, notes)?,
    };
    let root = Project::rooted_at(&project.root);
    record.address = address::of(&root, record.hosting, &server.endpoint().url)?;
    // Without tmux a switch ends up here too, and must work on a full disk.
    if stored_address.as_ref() != Some(&record.address) {
        registry::put(&record)?;
    }
    let window_index = if tmux::is_installed() { present(&mut record, &server.at(&project.root))? } else { None };
    hint::write(&project.root, &Hint { url: &record.address, logfile: &log(&project.root)?, window_index });
    served(project, &record, server.at(&project.directory))
}

/// Like `serve`, but leaves a running project's window alone.
pub fn reach(project: &Project, notes: Notes) -> Result<Served> {
    running(project)?.map_or_else(|| serve(project, false, notes), |(record, server)| served(project, &record, server))
}

fn served(project: &Project, record: &Record, server: Server) -> Result<Served> {
    Ok(Served { address: address::of(project, record.hosting, &server.endpoint().url)?, server })
}

/// What `ocmux` would print for a project that is on this server.
pub fn address_on(project: &Project, server: &Server) -> Result<String> {
    let is_service = || service::running("").is_some_and(|it| it.endpoint() == server.endpoint());
    let hosting = match registry::get(&project.root)? {
        Some(record) => record.hosting,
        None if project.machine().is_some() || is_service() => Hosting::Service,
        None => Hosting::Dedicated,
    };
    address::of(project, hosting, &server.endpoint().url)
}

fn plain_address(project: &Project, server: &Server) -> Result<String> {
    address::of(project, Hosting::Dedicated, &server.endpoint().url)
}

/// A server that is there but silent may be hard at work, so it is reported and never replaced unasked.
fn answering(project: &Project) -> Result<Option<(Record, Server)>> {
    let Some((record, server)) = running(project)? else { return Ok(None) };
    match server.version() {
        Err(error) if error.kind == Kind::Unreachable => Host(project.id()).stop().map(|()| None),
        answer => answer.map(|_| Some((record, server))),
    }
}

fn present(record: &mut Record, server: &Server) -> Result<Option<u32>> {
    let mut window = Window::of(&record.directory);
    if window.live_tui(record, server).is_none() {
        window.start_tui(record, server, None)?;
        window = Window::of(&record.directory);
    }
    window.live_tui(record, server).map_or(Ok(()), tmux::bring_forward)?;
    Ok(window.index())
}

fn start(root: &str, print_logs: bool, notes: Notes) -> Result<(Record, Server)> {
    canonical(root.as_ref())?;
    let environment = environment::of_user(root);
    let program = Program::find(&environment)?;
    let before = registry::get(root)?;
    let mut record = Record {
        directory: root.into(),
        hosting: Hosting::Dedicated,
        address: before.as_ref().map(|it| it.address.clone()).unwrap_or_default(),
        program: program.clone(),
        variables: environment::steering(&environment),
        tui_login: None,
        shown: None,
    };
    if let Some(server) = connect::hand_started(Some(root))? {
        return Ok((Record { hosting: Hosting::HandStarted, ..record }, server));
    }
    if program.uses_service() {
        // A TUI outlives a restart of the service, and so does the draft in it. It may have lost its session, though.
        record.tui_login = before.and_then(|it| it.tui_login);
        return Ok((
            Record { hosting: Hosting::Service, ..record },
            start_service(&program, &environment, root, notes)?,
        ));
    }
    notes(format!("Starting OpenCode in {root}"));
    // Recorded first, so that a start which is interrupted can be listed and stopped.
    registry::put(&record)?;
    let host = Host(Project::rooted_at(root).id());
    let launch = Launch { program, directory: root.into(), environment, print_logs, is_private: false };
    let spawn = |arguments: &[String]| match tmux::is_installed() {
        true => Window::of(root).run(root, Role::Server, arguments),
        false => host::spawn_detached(arguments, Stdio::null()).map(drop),
    };
    match host.start(&launch, spawn) {
        Ok(server) if launch.program.confirm(server.generation)? => Ok((record, server)),
        outcome => {
            host.stop()?;
            before.as_ref().map_or_else(|| registry::forget(root), registry::put)?;
            Window::of(root).vacate()?;
            outcome.and(Err(Error::failed("the installed OpenCode has changed its version; try again")))
        }
    }
}

pub(super) fn start_service(
    program: &Program,
    environment: &Environment,
    directory: &str,
    notes: Notes,
) -> Result<Server> {
    let _alone = Lock::wait("service")?;
    if let Some(server) = service::running(directory).filter(|it| it.version().is_ok()) {
        return Ok(server);
    }
    notes("Starting OpenCode's background service".into());
    let server = program.start_service(environment, directory)?;
    for id in server.busy()? {
        let session = server.session(&id)?;
        let news = format!("OpenCode has resumed the unfinished turn of '{}' in {}", session.name, session.directory);
        tmux::announce(&news);
        notes(news);
    }
    Ok(server)
}

/// Ends the project's turns, processes and window, and forgets it. A shared server goes on for its other users.
pub fn kill(project: &Project) -> Result<()> {
    let or_remove = |error| Error::failed(format!("{error}, or forget it here with `ocmux remove {}`", project.name()));
    project.require_local("stopping a server").map_err(or_remove)?;
    let _changing = registry::lock(&project.root)?;
    kill_locked(project)
}

pub(super) fn kill_locked(project: &Project) -> Result<()> {
    let window = stop(project)?;
    registry::forget(&project.root)?;
    hint::remove(&project.root)?;
    // Last, since the caller may be running in it.
    window.close()
}

pub fn resurrect(project: &Project, print_logs: bool, notes: Notes) -> Result<Served> {
    project.require_local("restarting a server")?;
    let changing = registry::lock(&project.root)?;
    stop(project)?.vacate()?;
    drop(changing);
    serve(project, print_logs, notes)
}

fn stop(project: &Project) -> Result<Window> {
    let window = Window::of(&project.root);
    if !registry::has(&project.root) && !hint::exists(&project.root) && window.index().is_none() {
        if plain::server(project)?.is_some() {
            fail!("{} is open in an OpenCode TUI that ocmux did not start; quit it there", project.directory);
        }
        fail!("{} is not served; `ocmux list` shows what is, and `ocmux serve` starts it", project.root);
    }
    let worktrees = address::forget(&|it| it.root == project.root)?;
    if let Some((record, server)) = running(project)?
        && record.hosting != Hosting::Dedicated
        && server.version().is_ok()
    {
        worktrees.iter().chain([&project.root]).try_for_each(|directory| server.at(directory).release())?;
    }
    Host(project.id()).stop()?;
    Ok(window)
}

/// The directories of those that `list` gives. It asks no server, so one that hangs holds nobody up.
pub fn roots() -> Result<Vec<String>> {
    let (served, remote) = (registry::all()?.into_iter(), machines::projects()?.into_iter());
    Ok(served.map(|it| it.directory).chain(plain::directories()?).chain(remote.map(|it| it.directory)).collect())
}

/// Every project: this machine's, then those on others.
pub fn list() -> Result<Vec<Listed>> {
    let remote = machines::projects()?;
    let (there, here) = threads::beside(|| threads::map(remote, machines::describe), list_local);
    here?.into_iter().map(Ok).chain(there.unwrap_or_default().into_iter().flatten()).collect()
}

/// Those with a window in its order, then the others, then those of plain TUIs.
pub(super) fn list_local() -> Result<Vec<Listed>> {
    let (panes, mut records) = (tmux::panes(), registry::all()?);
    let place =
        |directory: &str| panes.iter().position(|pane| pane.project == text::short_id(directory)).unwrap_or(usize::MAX);
    records.sort_by_cached_key(|it| (place(&it.directory), it.directory.clone()));
    let mut listed = threads::map(records, describe).into_iter().flatten().collect::<Result<Vec<_>>>()?;
    for directory in plain::directories()?.into_iter().filter(|it| !registry::has(it)) {
        listed.extend(describe_plain(&Project::rooted_at(&directory))?);
    }
    Ok(listed)
}

fn describe_plain(project: &Project) -> Result<Option<Listed>> {
    let Some(server) = plain::server(project)? else { return Ok(None) };
    Ok(Some(Listed { directory: project.directory.clone(), address: plain_address(project, &server)?, is_alive: true }))
}

pub fn describe(record: Record) -> Result<Listed> {
    let project = Project::rooted_at(&record.directory);
    let server = running(&project)?.map(|(_, server)| server);
    if server.is_none()
        && let Some(listed) = describe_plain(&project)?
    {
        return Ok(listed);
    }
    let server = server.filter(|it| it.version().is_ok());
    Ok(Listed {
        is_alive: server.is_some(),
        address: server.map_or(Ok(record.address), |it| address::of(&project, record.hosting, &it.endpoint().url))?,
        directory: record.directory,
    })
}

/// Where the project's server logs.
pub fn log(root: &str) -> Result<PathBuf> {
    Project::rooted_at(root).require_local("a server's log")?;
    let is_shared = registry::get(root)?.is_some_and(|it| it.hosting == Hosting::Service);
    Ok(if is_shared { service::log() } else { host::log_path(root) })
}
