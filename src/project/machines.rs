//! OpenCodes on other machines, which the user has registered. Each name stands for one directory on one server.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::registry::Hosting;
use super::{Listed, Project, Served, address, servers};
use crate::error::{Error, Kind, Result, fail};
use crate::opencode::{Endpoint, Generation, Server, elsewhere};
use crate::store::{self, Lock, stored};
use crate::{order, text};

#[derive(Default, Serialize, Deserialize)]
struct Register {
    /// One for each URL, so that a server with several names is watched once.
    machines: Vec<Machine>,
}

#[derive(Serialize, Deserialize)]
struct Machine {
    endpoint: Endpoint,
    generation: Generation,
}

stored!(Register, 1, "machines.json");

pub(super) fn path() -> PathBuf {
    store::path("machines.json")
}

fn read() -> Result<Vec<Machine>> {
    Ok(store::read::<Register>(&path())?.unwrap_or_default().machines)
}

fn change(edit: &dyn Fn(&mut Vec<Machine>) -> Result<()>) -> Result<()> {
    let _changing = Lock::wait("machines")?;
    let mut machines = read()?;
    edit(&mut machines)?;
    machines.retain(|it| !it.endpoint.names.is_empty());
    store::write(&path(), &Register { machines })
}

/// The registered projects, by name.
pub fn projects() -> Result<Vec<Project>> {
    let names = read()?.into_iter().flat_map(|it| it.endpoint.names);
    let mut projects: Vec<_> = names.map(|(name, path)| Project::rooted_at(&format!("{name}:{path}"))).collect();
    order::sort_by(&mut projects, |one, other| one.root.cmp(&other.root));
    Ok(projects)
}

/// The directory that `NAME` or `NAME:/path` stands for, in any letter case of the name.
pub fn directory(typed: &str) -> Result<Option<String>> {
    let (name, path) = elsewhere::split(typed).unwrap_or((typed.trim_end_matches(':'), ""));
    let spell = |it: &&Project| match path.trim_end_matches('/') {
        "" => it.directory.clone(),
        path => format!("{}:{path}", it.name()),
    };
    Ok(text::named(&projects()?, name, Project::name).first().map(spell))
}

/// With no look at the files there, a directory belongs to the registered one if it lies below it.
pub(super) fn containing(directory: &str) -> Project {
    // Whoever goes on to use the project is told that the file is damaged.
    let root = projects().unwrap_or_default().into_iter().find(|it| Path::new(directory).starts_with(&it.root));
    Project { directory: directory.into(), root: root.map_or_else(|| directory.into(), |it| it.root) }
}

/// Their servers, each in one of its directories. While a tunnel is down, a local server may have taken its port.
pub(super) fn servers() -> Result<Vec<Server>> {
    let machines = read()?;
    let local = if machines.is_empty() { Vec::new() } else { servers::local_urls()? };
    let known = |Machine { endpoint, generation }| {
        let path = endpoint.names.values().next().cloned().unwrap_or_default();
        Server::known(endpoint, generation, &path)
    };
    Ok(machines.into_iter().filter(|it| !local.contains(&it.endpoint.url)).map(known).collect())
}

pub(super) fn at_url(url: &str) -> Result<Option<Server>> {
    Ok(servers()?.into_iter().find(|it| it.endpoint().url == url))
}

/// The server of a project on another machine, in the project's directory. It may not answer.
pub(super) fn server(project: &Project) -> Result<Server> {
    let name = project.name();
    if let Some(server) = servers()?.iter().find(|it| it.endpoint().names.contains_key(name)) {
        return Ok(server.at(&project.directory));
    }
    let why = match directory(name)? {
        Some(_) => format!("a local OpenCode has taken the port of {name}'s tunnel; stop it, or use another port"),
        None => format!("no machine is called {name} any more; `ocmux add {name} URL` registers it"),
    };
    Err(Error::new(Kind::Unreachable, why))
}

/// Fails unless its server answers. OpenCode may have been upgraded there, which this notices and records.
pub fn reach(project: &Project) -> Result<Served> {
    let known = server(project)?;
    let server = Server::ask(known.endpoint().clone(), Some(&project.directory))?;
    if server.generation != known.generation {
        change(&|machines| {
            for machine in machines.iter_mut().filter(|it| it.endpoint == *server.endpoint()) {
                machine.generation = server.generation;
            }
            Ok(())
        })?;
    }
    Ok(Served { address: address::of(project, Hosting::Service, &server.endpoint().url)?, server })
}

pub(super) fn describe(project: Project) -> Result<Listed> {
    let machine = read()?.into_iter().find(|it| it.endpoint.names.contains_key(project.name()));
    let url = machine.map(|it| it.endpoint.url).unwrap_or_default();
    let address = address::of(&project, Hosting::Service, &url)?;
    Ok(Listed { is_alive: reach(&project).is_ok(), address, directory: project.directory })
}

/// Registers a server once it has answered. Adding a name again, at its URL, changes its password or directory.
pub fn add(name: &str, login: Endpoint, path: Option<&str>) -> Result<Project> {
    check_free(name, &login.url, &read()?)?;
    if servers::local_urls()?.contains(&login.url) {
        fail!("{} is an OpenCode on this machine, which needs no adding; `ocmux` in a project finds it", login.url);
    }
    let before = read()?.into_iter().find_map(|mut it| it.endpoint.names.remove(name));
    let path = path.map(tidy_path).transpose()?.or(before);
    // With the name, its errors speak of another machine.
    let endpoint = Endpoint { names: [(name.into(), "/".into())].into(), ..login.clone() };
    let server = Server::ask(endpoint, path.as_deref())?;
    let own = elsewhere::path(server.directory());
    if path.is_none() && holds_projects(own) {
        fail!("that OpenCode was started in {own}, which is no project; name one there with --dir DIR");
    }
    let missing = |error| Error::failed(format!("{name} cannot open {own}; check the path in --dir ({error})"));
    server.require_directory().map_err(missing)?;
    change(&|machines| {
        check_free(name, &login.url, machines)?;
        let present = machines.extract_if(.., |it| it.endpoint.url == login.url).next();
        let mut names = present.map(|it| it.endpoint.names).unwrap_or_default();
        if let Some((other, _)) = names.iter().find(|(other, path)| *other != name && *path == own) {
            fail!("{own} on that server is registered already, as {other}; give another with --dir DIR");
        }
        names.insert(name.into(), own.into());
        machines.push(Machine { endpoint: Endpoint { names, ..login.clone() }, generation: server.generation });
        Ok(())
    })?;
    Ok(Project::rooted_at(server.directory()))
}

/// Forgets a name and its password. Nothing changes on the machine.
pub fn remove(typed: &str) -> Result<Project> {
    let Some(project) = directory(typed)?.as_deref().map(Project::rooted_at) else {
        fail!("no machine is called '{typed}'; `ocmux list` shows them, and `ocmux kill` stops a local project")
    };
    change(&|machines| {
        for machine in machines.iter_mut() {
            machine.endpoint.names.remove(project.name());
        }
        Ok(())
    })?;
    address::forget(&|it| it.machine() == project.machine()).map(|_| project)
}

fn check_free(name: &str, url: &str, machines: &[Machine]) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "._-".contains(it));
    if !is_plain || !name.starts_with(char::is_alphabetic) || name.chars().count() > 40 {
        fail!("'{name}' cannot name a machine; start with a letter, and use up to 40 letters, digits and ._-");
    }
    for Machine { endpoint, .. } in machines {
        let taken = endpoint.names.keys().find(|it| it.to_lowercase() == name.to_lowercase());
        if let Some(taken) = taken.filter(|it| *it != name || endpoint.url != url) {
            fail!("{taken} is the name of {}; choose another, or run `ocmux remove {taken}` first", endpoint.url);
        }
    }
    Ok(())
}

/// OpenCode 2 compares directories letter by letter.
fn tidy_path(typed: &str) -> Result<String> {
    let parts: Vec<_> = typed.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
    if !typed.starts_with('/') || parts.contains(&"..") {
        fail!("'{typed}' is not a full path on that machine; write it out from /, as `pwd -P` there prints it");
    }
    Ok(format!("/{}", parts.join("/")))
}

/// `/` and what looks like a home directory, where services start. An agent must not be let loose there by accident.
fn holds_projects(path: &str) -> bool {
    matches!(path.split('/').collect::<Vec<_>>()[..], ["", "" | "root"] | ["", "home" | "Users", _])
}
