//! Each server: whether it answers, takes our password, and refuses a caller without one.

use super::{Finding, Subject};
use crate::error::{Error, Result};
use crate::opencode::Server;
use crate::project::servers::{self, Running};
use crate::project::{self, Project, machines, registry};
use crate::{config, text, threads};

pub const SERVER: Subject = Subject("server");
const MACHINE: Subject = Subject("machine");

pub fn check() -> Result<Vec<Finding>> {
    let mut local = servers::all()?;
    local.retain(|it| it.server.endpoint().machine().is_none());
    let remote = machines::projects()?;
    let (there, here) = threads::beside(
        || threads::map(&remote, |it| machine(it).unwrap_or_else(|error| MACHINE.failed(&error))),
        || threads::map(&local, |it| running(it).unwrap_or_else(|error| SERVER.failed(&error))),
    );
    let mut findings: Vec<_> = here.into_iter().chain(there.unwrap_or_default()).flatten().collect();
    findings.extend(servers::refusal_on_default_port()?.map(|error| SERVER.failed(&error)));
    for record in registry::all()? {
        if project::is_dead(&Project::rooted_at(&record.directory))? {
            let cure =
                format!("run `ocmux {0}` to revive it, or `ocmux kill {0}`", text::shell_quote(&record.directory));
            findings.push(SERVER.fault(&format!("the server of {} is dead", record.directory), &cure));
        }
    }
    if findings.is_empty() {
        findings.push(SERVER.off("none is running", "run `ocmux` in a project"));
    }
    Ok(findings)
}

fn running(Running { server, directories }: &Running) -> Result<Finding> {
    let places = if directories.is_empty() { "no project yet".into() } else { directories.join(", ") };
    let version = server.version().map_err(|error| Error::new(error.kind, format!("{places}: {error}")))?;
    Ok(judge(SERVER, server, &format!("OpenCode {version} at {}, for {places}", server.endpoint().url)))
}

fn machine(project: &Project) -> Result<Finding> {
    let server = machines::reach(project)?.server;
    let (version, url) = (server.version()?, &server.endpoint().url);
    if let Err(error) = server.require_directory() {
        let cure = format!("run `ocmux add {} {url} --dir DIR`", project.name());
        return Ok(MACHINE.fault(&format!("{} cannot be opened: {error}", project.directory), &cure));
    }
    Ok(judge(MACHINE, &server, &format!("OpenCode {version} at {url}, for {}", project.directory)))
}

fn judge(subject: Subject, server: &Server, described: &str) -> Finding {
    if !server.is_open() {
        return subject.fine(&format!("{described}; password accepted"));
    }
    let cure = format!("restart it with {} set", config::PASSWORD);
    match server.endpoint().is_loopback() {
        true => subject.note(&format!("{described}, has no password, so any user of this machine can use it"), &cure),
        false => subject.fault(&format!("{described}, has no password, so anyone who reaches it can use it"), &cure),
    }
}
