//! Which session a caller means.

use std::time::Duration;

use super::{NewSession, Server, Session, SessionId, StepEnd};
use crate::error::{Result, fail, if_found};
use crate::store::Lock;
use crate::{process, text};

pub(super) const EVERY: usize = 1_000_000;
const WINDING_UP: Duration = Duration::from_secs(10);

/// The directory's top-level sessions, newest first.
pub fn newest(server: &Server, limit: usize) -> Result<Vec<Session>> {
    Ok(server.sessions(limit, None)?.into_iter().filter(|it| !it.is_archived).collect())
}

pub fn all(server: &Server) -> Result<Vec<Session>> {
    newest(server, EVERY)
}

/// The most recent top-level session that is no side job.
pub fn default(server: &Server) -> Result<Option<Session>> {
    let mut limit = 2;
    loop {
        let sessions = server.sessions(limit, None)?;
        let is_all = sessions.len() < limit;
        let found = sessions.into_iter().find(|it| !it.is_side_job && !it.is_archived);
        if found.is_some() || is_all {
            return Ok(found);
        }
        limit *= 16;
    }
}

pub fn default_or_new(server: &Server) -> Result<Session> {
    found_or_new(server, "agentp", || default(server))
}

/// The session with exactly this title, made if need be.
pub fn titled_or_new(server: &Server, title: &str) -> Result<Session> {
    found_or_new(server, title, || only(title, text::named(&candidates(server, title)?, title, |it| &it.name)))
}

/// The session with this id or name, else the only one whose name contains it.
pub fn named(server: &Server, name: &str) -> Result<Session> {
    if name.starts_with("ses_")
        && let Some(session) = if_found(server.session(&SessionId(name.into())))?
    {
        if session.directory != server.directory() {
            fail!("session {name} belongs to {0}; to use it, add -C {0}", text::shell_quote(&session.directory));
        }
        return Ok(session);
    }
    match only(name, text::matching(&candidates(server, name)?, name, |it| &it.name))? {
        Some(session) => Ok(session),
        None => fail!("no session in {} matches '{name}'; add --new to create it", server.directory()),
    }
}

/// A session stays busy for a moment after its answer. This waits that out, and for no turn.
pub fn is_at_work(server: &Server, id: &SessionId) -> Result<bool> {
    let look = || {
        if !server.busy()?.contains(id) {
            return Ok(Some(false));
        }
        let newest = server.history(id, 1, None)?.entries.pop();
        let has_answered = newest.is_some_and(|it| it.step().is_some_and(|step| step.end == StepEnd::Final));
        Ok((!has_answered).then_some(true))
    };
    process::poll(WINDING_UP, || look().transpose()).unwrap_or(Ok(true))
}

fn candidates(server: &Server, name: &str) -> Result<Vec<Session>> {
    // The server's search ignores letter case for ASCII only.
    let mut found = if name.is_ascii() { server.sessions(EVERY, Some(name))? } else { Vec::new() };
    found.retain(|it| !it.is_archived);
    if found.is_empty() { all(server) } else { Ok(found) }
}

fn only(name: &str, found: Vec<&Session>) -> Result<Option<Session>> {
    if found.len() > 1 {
        let rows: String = found.iter().take(20).map(|it| format!("\n  {}  {}", it.id, it.name)).collect();
        fail!("'{name}' matches {} sessions; name one by its id:{rows}", found.len());
    }
    Ok(found.first().map(|&it| it.clone()))
}

fn found_or_new(server: &Server, title: &str, find: impl Fn() -> Result<Option<Session>>) -> Result<Session> {
    if let Some(session) = find()? {
        return Ok(session);
    }
    // Callers that arrive together must end up in one session.
    let _creating = Lock::wait(&format!("create-{}", text::short_id(server.directory())))?;
    find()?.map_or_else(|| server.create_session(&NewSession { title: Some(title), is_side_job: false }), Ok)
}
