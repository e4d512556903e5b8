//! Finds a session, and the server that it is at home on, by its id alone.

use std::path::Path;

use super::record::{self, Record};
use crate::error::{Error, Kind, Result, if_found};
use crate::opencode::{Server, Session, SessionId};
use crate::project::address::Address;
use crate::project::{self, Connection, Notes, Project, ProjectSession, Target, servers};
use crate::{config, process};

pub struct Found {
    /// In the session's directory.
    pub server: Server,
    pub session: Session,
    pub project: Project,
    /// Whether the server is the one that it is busy on, or else its project's. Any other only shares its storage.
    pub is_home: bool,
}

/// The server that the user has named in the environment.
pub fn named_address() -> Result<Option<Address>> {
    let wrong = |error| Error::failed(format!("OPENCODE_URL: {error}"));
    config::get("OPENCODE_URL").map(|it| Address::parse(it.trim()).map_err(wrong)).transpose()
}

/// Any session, launched or not. A server is started only if none that runs could know it.
pub fn session(id: &SessionId, notes: Notes) -> Result<Found> {
    let record = record::get(id)?;
    if let Some(home) = record.as_ref().map(home_of).transpose()?.flatten() {
        match if_found(home.session(id)) {
            Ok(Some(session)) => return settle(session, &home, record.as_ref()),
            Ok(None) => return super::forget(&home, id).and(Err(unknown(id))),
            Err(error) if error.kind == Kind::Unreachable => {}
            Err(error) => return Err(error),
        }
    }
    let named = named_address()?.map(|address| connect(address, None)).transpose();
    let mut trouble = named.as_ref().err().cloned();
    let running: Vec<_> = named.ok().flatten().into_iter().chain(running()?).collect();
    for server in &running {
        match if_found(server.session(id)) {
            Ok(Some(session)) => return settle(session, server, record.as_ref()),
            Ok(None) => {}
            Err(error) => trouble = Some(error),
        }
    }
    let project = match &record {
        Some(record) => Some(Project::rooted_at(&record.root)),
        None if running.iter().all(|it| it.endpoint().machine().is_some()) => {
            Project::containing(&project::canonical(Path::new("."))?)
        }
        None => None,
    };
    let Some(project) = project else { return Err(trouble.unwrap_or_else(|| unknown(id))) };
    let server = Connection::lasting_to(project, notes)?.server;
    settle(if_found(server.session(id))?.ok_or_else(|| unknown(id))?, &server, record.as_ref())
}

impl Found {
    /// On the server that should run its next turn, which is started if need be.
    pub fn at_home(self, notes: Notes) -> Result<Found> {
        if self.is_home {
            return Ok(self);
        }
        Ok(Found { server: Connection::lasting_to(self.project.clone(), notes)?.server, is_home: true, ..self })
    }
}

/// The server that a session was launched on, in the session's directory, if it is running.
pub fn home_of(record: &Record) -> Result<Option<Server>> {
    let Some(url) = &record.url else {
        return match servers::find(&record.project()) {
            Err(error) if error.kind == Kind::Unreachable => Ok(None),
            other => other.map(Some),
        };
    };
    // The variable may hold a password, which the record does not.
    let address = named_address()?.filter(|it| it.endpoint.url == *url).map_or_else(|| Address::parse(url), Ok)?;
    // Since the launch, the port may have become another user's.
    if address.endpoint.local_port().is_some_and(|port| !process::we_listen_on(port)) {
        return Ok(None);
    }
    Ok(Some(connect(address, Some(&record.root))?.at(&record.directory)))
}

/// The records of sessions that their server says are gone. One that does not answer proves nothing.
pub fn deleted() -> Result<Vec<(Record, Server)>> {
    let (mut gone, mut silent) = (Vec::new(), Vec::new());
    for record in record::all()? {
        let Some(home) = home_of(&record).ok().flatten().filter(|it| !silent.contains(&it.endpoint().url)) else {
            continue;
        };
        match home.version().and_then(|_| home.session(&record.id)) {
            Err(error) if error.kind == Kind::NotFound => gone.push((record, home)),
            Err(_) => silent.push(home.endpoint().url.clone()),
            Ok(_) => {}
        }
    }
    Ok(gone)
}

fn running() -> Result<impl Iterator<Item = Server>> {
    Ok(servers::all()?.into_iter().map(|it| it.server))
}

/// The server at an address, without starting the project that the address may name.
fn connect(address: Address, directory: Option<&str>) -> Result<Server> {
    match running()?.find(|it| it.endpoint().url == address.endpoint.url) {
        Some(known) => Ok(known),
        None => {
            let address = Some(Address { project_id: None, ..address });
            Ok(Connection::open(&Target { address, directory: directory.map(Into::into) }, &|_| {}, false)?.server)
        }
    }
}

fn settle(session: Session, knower: &Server, record: Option<&Record>) -> Result<Found> {
    let project = record.map_or_else(|| ProjectSession::of(&session).project, Record::project);
    let launched_on = record.map(home_of).transpose()?.flatten();
    let mut homes: Vec<_> = launched_on.into_iter().chain(servers::serving(&project)?).collect();
    let knower = knower.at(&session.directory);
    let is_named = named_address()?.is_some_and(|it| it.endpoint.url == knower.endpoint().url);
    homes.extend(is_named.then(|| knower.clone()));
    homes.retain(|it| it.generation == knower.generation);
    homes.dedup_by(|one, other| one.endpoint().url == other.endpoint().url);
    let is_busy = |server: &Server| server.busy().is_ok_and(|busy| busy.contains(&session.id));
    let at = if homes.len() > 1 { homes.iter().position(is_busy).unwrap_or(0) } else { 0 };
    let home = homes.into_iter().nth(at);
    Ok(Found { is_home: home.is_some(), server: home.unwrap_or(knower), session, project })
}

fn unknown(id: &SessionId) -> Error {
    Error::new(Kind::NotFound, format!("there is no session {id}; `agentp sessions --all` lists them"))
}
