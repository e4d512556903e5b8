//! The servers that are running now. Nothing here starts one.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use super::host::Host;
use super::registry::{self, Hosting};
use super::{Connection, Project, address, connect, machines, plain};
use crate::error::{Error, Kind, Result};
use crate::opencode::plugin::entries;
use crate::opencode::{Server, service, turn};
use crate::{order, store};

#[derive(Clone)]
pub struct Running {
    pub server: Server,
    /// Where it is known to work. It may work elsewhere too.
    pub directories: Vec<String>,
}

impl Running {
    /// The server in the project's directory, if it works there. Its port alone may have passed to another project.
    pub fn serving(&self, project: &Project) -> Option<Server> {
        let is_here = self.directories.iter().any(|it| *it == project.directory || *it == project.root);
        is_here.then(|| self.server.at(&project.directory))
    }
}

/// Each server whose process is there, and those on other machines. It may still not answer.
pub fn all() -> Result<Vec<Running>> {
    let (records, worktrees) = (registry::all()?, address::worktrees()?);
    let hosted = |hosting: Hosting| records.iter().filter(move |it| it.hosting == hosting).map(|it| &it.directory);
    let running = |server: Server, hosting: Option<Hosting>| {
        let mut roots: Vec<_> = hosting.into_iter().flat_map(hosted).cloned().collect();
        roots.extend(Some(server.directory().to_owned()).filter(|it| !it.is_empty() && !roots.contains(it)));
        let linked = worktrees.iter().filter(|it| roots.contains(&it.root)).map(|it| it.directory.clone());
        let directories = linked.chain(roots.clone()).filter(|it| Path::new(it).is_dir()).collect();
        Running { server, directories }
    };
    let own = Host::servers()?.into_iter().map(|it| running(it, None));
    let shared = service::running("").map(|it| running(it, Some(Hosting::Service)));
    let by_hand = connect::hand_started(None)?.map(|it| running(it, Some(Hosting::HandStarted)));
    let announced = plain::servers()?.into_iter().map(|it| running(it, None));
    let mut all: Vec<Running> = own.chain(shared).chain(by_hand.map(with_callers)).collect();
    for found in announced {
        // One that was started by hand may have the plugin too.
        if !all.iter().any(|it| it.server.endpoint().url == found.server.endpoint().url) {
            all.push(found);
        }
    }
    let remote: Vec<_> = machines::projects()?.into_iter().chain(worktrees).collect();
    for server in machines::servers()? {
        let is_there = |it: &&Project| it.machine().is_some_and(|name| server.endpoint().names.contains_key(name));
        let directories = order::distinct(remote.iter().filter(is_there).map(|it| it.directory.clone()));
        all.push(Running { server, directories });
    }
    Ok(all)
}

/// The pipe uses a server that was started by hand for any project, and records none of them.
fn with_callers(mut running: Running) -> Running {
    // A session that this server does not know has no turn on it.
    let sessions = turn::claimed().into_iter().filter_map(|id| running.server.session(&id).ok());
    let directories = order::distinct(sessions.map(|it| it.directory).chain(running.directories));
    running.directories = directories.into_iter().filter(|it| Path::new(it).is_dir()).collect();
    running
}

/// The addresses that provably belong to servers on this machine.
pub(super) fn local_urls() -> Result<Vec<String>> {
    let local = Host::servers()?.into_iter().chain(service::running("")).chain(plain::servers()?);
    Ok(local.map(|it| it.endpoint().url.clone()).collect())
}

/// Changes when a server that leaves a file comes or goes. It costs next to nothing.
pub fn stamp() -> Vec<Option<SystemTime>> {
    let places = [
        store::path("hosts"),
        store::path("projects"),
        store::path(entries::FOLDER),
        machines::path(),
        service::registration(),
    ];
    places.iter().map(|it| it.metadata().and_then(|it| it.modified()).ok()).collect()
}

/// The project's server, in the project's directory. If there is none, the error is `Kind::Unreachable`.
pub fn find(project: &Project) -> Result<Server> {
    let stopped = || Error::new(Kind::Unreachable, format!("the server of {} is not running", project.root));
    Connection::existing(project)?.ok_or_else(stopped)
}

/// Every server that could be at work in the project, in the project's directory. Its own comes first.
pub fn serving(project: &Project) -> Result<Vec<Server>> {
    if project.machine().is_some() {
        return Ok(vec![machines::server(project)?]);
    }
    let directory = &project.directory;
    let own = Host(project.id()).server()?.map(|it| it.at(directory));
    let usual =
        [Connection::existing(project)?, own, service::running(directory), connect::hand_started(Some(directory))?];
    let mut urls = HashSet::new();
    let all = usual.into_iter().flatten().chain(plain::serving(project)?);
    Ok(all.filter(|it| urls.insert(it.endpoint().url.clone())).collect())
}

/// Whether it also works for projects that nobody has registered: on the default port, or on another machine.
pub fn works_anywhere(server: &Server) -> Result<bool> {
    Ok(server.endpoint().machine().is_some() || server.endpoint().local_port() == Some(connect::default_port()?))
}

/// Why the OpenCode that was started by hand on the default port is passed over, if it is.
pub fn refusal_on_default_port() -> Result<Option<Error>> {
    Ok(connect::ask_default_port(None)?.and_then(Result::err))
}

/// As `find`, but a project can have several, and the one at this URL goes first.
pub fn preferring(project: &Project, url: Option<&str>) -> Result<Server> {
    let usual = find(project);
    let Some(url) = url.filter(|url| !usual.as_ref().is_ok_and(|it| it.endpoint().url == *url)) else { return usual };
    all()?.iter().filter(|it| it.server.endpoint().url == url).find_map(|it| it.serving(project)).map_or(usual, Ok)
}
