//! Gets a caller to the right server, starting one if need be.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::address::{self, Address};
use super::host::{Host, Private};
use super::{Notes, Place, Project, canonical, environment, locate, machines, plain, serve, window};
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::program::{self, Program};
use crate::opencode::turn::Turn;
use crate::opencode::{Server, Session, SessionId, service};
use crate::store::Lock;
use crate::{config, process, tmux};

/// What the user said about where to go.
#[derive(Default)]
pub struct Target {
    pub address: Option<Address>,
    pub directory: Option<PathBuf>,
}

pub struct Connection {
    pub server: Server,
    /// Absent for a server that works outside any project of ours.
    project: Option<Project>,
    _private: Option<Private>,
}

impl Connection {
    /// `is_person` says that someone at a terminal sees the notes.
    pub fn open(target: &Target, notes: Notes, is_person: bool) -> Result<Connection> {
        Connection::route(target, notes, is_person, Connection::to)
    }

    /// Like `open`, for work that must outlive its caller.
    pub fn lasting(target: &Target, notes: Notes, is_person: bool) -> Result<Connection> {
        Connection::route(target, notes, is_person, Connection::lasting_to)
    }

    fn route(
        target: &Target,
        notes: Notes,
        is_person: bool,
        connect: fn(Project, Notes) -> Result<Connection>,
    ) -> Result<Connection> {
        let here =
            || Place::of(&locate(target.directory.as_deref().unwrap_or(Path::new(".")))?, is_person.then_some(notes));
        let Some(address) = &target.address else {
            return match here()? {
                Place::Project(project) => connect(project, notes),
                Place::HandStarted(server) => Ok(Connection::over(server)),
            };
        };
        if let Some(project) = address.project()? {
            if target.directory.is_some() && !matches!(here()?, Place::Project(named) if named == project) {
                fail!("the address is for {}, but -C names another project; leave one of them out", project.directory);
            }
            return connect(project, notes);
        }
        let is_meant = |server: &Server| server.endpoint().url == address.endpoint.url;
        if let Some(shared) = service::running("").filter(is_meant) {
            let Place::Project(project) = here()? else { fail!("name a project on the service with -C DIR") };
            return Ok(Connection::over(shared.at(&project.directory)));
        }
        let directory = target.directory.as_deref().map(|it| directory_on(address, it)).transpose()?;
        Ok(Connection::over(match Host::servers()?.into_iter().chain(plain::servers()?).find(is_meant) {
            Some(ours) => ours.at(directory.as_deref().unwrap_or(ours.directory())),
            None => Server::ask(address.endpoint.clone(), directory.as_deref())?,
        }))
    }

    /// The project's server if one is up, OpenCode's service included. It starts nothing.
    pub fn existing(project: &Project) -> Result<Option<Server>> {
        Ok(Connection::found(project)?.or_else(|| service::running(&project.directory)))
    }

    fn found(project: &Project) -> Result<Option<Server>> {
        if project.machine().is_some() {
            return machines::server(project).map(Some);
        }
        if let Some((_, server)) = serve::running(project)? {
            return Ok(Some(server));
        }
        plain::server(project)?.map_or_else(|| hand_started(Some(&project.directory)), |it| Ok(Some(it)))
    }

    /// The project's server, which is started if need be and then stays.
    pub fn lasting_to(project: Project, notes: Notes) -> Result<Connection> {
        Connection::found_or_started(project, notes, start_lasting)
    }

    /// Without tmux, a server that has to be started for the project alone ends with the connection.
    fn to(project: Project, notes: Notes) -> Result<Connection> {
        Connection::found_or_started(project, notes, |project, notes| {
            if tmux::is_installed() { start_lasting(project, notes) } else { start_without_tmux(project, notes) }
        })
    }

    fn found_or_started(
        project: Project,
        notes: Notes,
        start: fn(&Project, Notes) -> Result<Started>,
    ) -> Result<Connection> {
        if project.machine().is_none() {
            canonical(project.directory.as_ref())?;
        }
        let found = Connection::found(&project)?;
        address::remember_worktree(&project)?;
        let (server, _private) = found.map_or_else(|| start(&project, notes), |server| Ok((server, None)))?;
        Ok(Connection { server, project: Some(project), _private })
    }

    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    pub fn over(server: Server) -> Connection {
        let is_ours = server.endpoint().local_port().is_some() || server.endpoint().machine().is_some();
        let project =
            Project::containing(server.directory()).filter(|it| is_ours && it.directory == server.directory());
        Connection { server, project, _private: None }
    }

    /// The other server on which this session is busy, if any. Servers share sessions but not what is running.
    pub fn busy_elsewhere(&self, session: &SessionId) -> Result<Option<Server>> {
        let Some(project) = self.project.as_ref().filter(|it| it.machine().is_none()) else { return Ok(None) };
        let directory = Some(self.server.directory());
        let by_hand =
            if self.server.endpoint().local_port() == Some(default_port()?) { None } else { hand_started(directory)? };
        let own = Host(project.id()).server()?.map(|it| it.at(&project.directory));
        let announced = plain::serving(project)?;
        let mut others = [own, service::running(&project.directory), by_hand].into_iter().flatten().chain(announced);
        let is_other =
            |it: &Server| it.generation == self.server.generation && it.endpoint().url != self.server.endpoint().url;
        Ok(others.find(|it| is_other(it) && it.version().is_ok() && it.busy().is_ok_and(|busy| busy.contains(session))))
    }

    /// Has the project's TUI show the session.
    pub fn show(&self, session: &Session) -> Result<()> {
        self.project.as_ref().map_or(Ok(()), |project| window::follow(project, &self.server, session))
    }

    /// After the server died under a turn, makes sure that the turn is not resumed behind its user's back.
    pub fn after_failure(&self, turn: &Turn, session: &SessionId, error: Error) -> Error {
        match (error.kind == Kind::CutOff).then(|| self.close_cut_turn(turn, session)) {
            Some(Err(why)) => {
                Error::new(error.kind, format!("{error}. OpenCode may resume it when it next starts: {why}"))
            }
            _ => error,
        }
    }

    fn close_cut_turn(&self, turn: &Turn, session: &SessionId) -> Result<()> {
        if !self.server.leaves_turns_to_resume() || self.server.endpoint().local_port().is_none() {
            return Ok(());
        }
        let directory = self.server.directory();
        // One death can cut off dozens of turns, and each would start a server at once.
        let _alone = Lock::wait("close-cut-turn")?;
        if service::running(directory).is_none() {
            // Unlike the service, a plain server resumes nothing when it starts.
            let environment = environment::of_user(directory);
            let (server, _private) = Private::start(Program::find(&environment)?, environment, directory)?;
            // The service may have started meanwhile, and two servers must not work on one session.
            if service::running(directory).is_none() {
                if_found(turn.close(&server, session))?;
            }
        }
        let Some(service) = service::running(directory) else { return Ok(()) };
        if_found(turn.close(&service, session)).map(drop)
    }
}

type Started = (Server, Option<Private>);

fn start_lasting(project: &Project, notes: Notes) -> Result<Started> {
    Ok((serve::serve(project, false, notes)?.server, None))
}

fn start_without_tmux(project: &Project, notes: Notes) -> Result<Started> {
    let directory = canonical(project.directory.as_ref())?;
    let environment = environment::of_user(&directory);
    match Program::find(&environment)? {
        program if program.uses_service() => {
            Ok((serve::start_service(&program, &environment, &directory, notes)?, None))
        }
        program => Private::start(program, environment, &directory),
    }
}

/// `-C` beside an address: a local project, or a path that exists only where the server runs.
fn directory_on(address: &Address, named: &Path) -> Result<String> {
    let is_here = address.endpoint.local_port().is_some() && named.exists();
    match named.to_str().filter(|_| named.is_absolute() && !is_here) {
        Some(elsewhere) => Ok(elsewhere.trim_end_matches('/').into()),
        None => canonical(named).map(|it| Project::containing(&it).map_or(it, |project| project.directory)),
    }
}

pub(super) fn default_port() -> Result<u16> {
    config::number("AGENTP_DEFAULT_PORT", 4096)
}

/// A server that this user started by hand on the default port, in this directory or else in its own.
pub(super) fn hand_started(directory: Option<&str>) -> Result<Option<Server>> {
    // One that refuses the user's password is somebody else's business.
    Ok(ask_default_port(directory)?.and_then(Result::ok))
}

/// `None` unless an OpenCode of this user's listens there, which is known in no other way.
pub(super) fn ask_default_port(directory: Option<&str>) -> Result<Option<Result<Server>>> {
    let port = default_port()?;
    // Usually nothing listens, and finding that out from the kernel's table of sockets takes up to 5 ms.
    let knock = TcpStream::connect_timeout(&([127, 0, 0, 1], port).into(), Duration::from_millis(50));
    if knock.is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused) || !process::we_listen_on(port) {
        return Ok(None);
    }
    let url = format!("http://127.0.0.1:{port}");
    let is_known = Host::servers()?.into_iter().chain(service::running("")).any(|it| it.endpoint().url == url);
    // The port may be a tunnel.
    let is_known = is_known || machines::at_url(&url)?.is_some();
    Ok((!is_known && Server::is_opencode(&url)).then(|| Server::ask(program::users_endpoint(&url), directory)))
}
