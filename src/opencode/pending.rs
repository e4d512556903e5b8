//! What is going on in a whole server: who works, and what they have stopped to ask.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use super::{Entry, Reply, Request, Server, Session, SessionId, StepEnd, history};
use crate::error::{Error, Kind, Result, if_found};
use crate::order;

/// A session that is busy.
#[derive(Debug, Clone)]
pub struct Worker {
    pub session: Session,
    /// The top-level session that it works for, which is itself unless it is a sub-agent.
    pub top: Session,
}

#[derive(Clone)]
pub struct Pending {
    pub request: Request,
    pub asker: Worker,
    /// In the asker's directory.
    pub server: Server,
}

/// Looks at one server again and again, asking only for what it cannot know yet.
pub struct Survey {
    server: Server,
    workers: HashMap<SessionId, Worker>,
    directories: HashSet<String>,
}

impl Survey {
    pub fn of(server: &Server) -> Survey {
        Survey { server: server.clone(), workers: HashMap::new(), directories: HashSet::new() }
    }

    /// Makes the next look cover these directories. It always covers those where it last found work.
    pub fn include(&mut self, directories: impl IntoIterator<Item = String>) {
        self.directories.extend(directories);
    }

    /// Makes the next look cover a session that an event named.
    pub fn include_session(&mut self, id: &SessionId) -> Result<()> {
        let directory = self.worker(id)?.map(|it| it.session.directory);
        self.include(directory);
        Ok(())
    }

    pub fn workers(&mut self) -> Result<Vec<Worker>> {
        let mut busy = HashSet::new();
        match self.server.has_state_per_directory() {
            true => self.directories.iter().try_for_each(|it| self.server.at(it).busy().map(|it| busy.extend(it)))?,
            false => busy = self.server.busy()?,
        }
        self.workers.retain(|id, _| busy.contains(id));
        let workers = busy.iter().filter_map(|id| self.worker(id).transpose()).collect::<Result<Vec<_>>>()?;
        self.directories = workers.iter().map(|it| it.session.directory.clone()).collect();
        Ok(workers)
    }

    /// The requests of the workers last found, oldest first.
    pub fn requests(&mut self) -> Result<Vec<Pending>> {
        let mut pending = Vec::new();
        for server in self.directories.clone().iter().map(|it| self.server.at(it)).collect::<Vec<_>>() {
            for request in if_found(server.requests())?.unwrap_or_default() {
                if self.workers.contains_key(&request.session) && is_current(&server, &request)? {
                    // Read afresh, since a session gets its title during its first turn.
                    self.workers.remove(&request.session);
                    let asker = self.worker(&request.session)?;
                    pending.extend(asker.map(|asker| Pending { request, asker, server: server.clone() }));
                }
            }
        }
        order::sort_by(&mut pending, Pending::by_age);
        Ok(pending)
    }

    fn worker(&mut self, id: &SessionId) -> Result<Option<Worker>> {
        if let Some(known) = self.workers.get(id) {
            return Ok(Some(known.clone()));
        }
        let Some(session) = if_found(self.server.session(id))? else { return Ok(None) };
        let mut top = session.clone();
        while let Some(parent) = top.parent.as_ref().map(|it| if_found(self.server.session(it))).transpose()?.flatten()
        {
            top = parent;
        }
        Ok(Some(self.workers.entry(id.clone()).or_insert(Worker { session, top }).clone()))
    }
}

/// OpenCode 1 goes on listing the requests of aborted turns, also when the session is busy again.
fn is_current(server: &Server, request: &Request) -> Result<bool> {
    let Some(asking) = request.step.as_ref().filter(|_| server.has_state_per_directory()) else { return Ok(true) };
    let has_step = |entries: &[Entry]| entries.iter().any(|it| it.step().is_some());
    let entries = history::back_until(server, &request.session, 1, has_step)?;
    let last = entries.iter().rev().find_map(|it| Some((&it.id, it.step()?)));
    Ok(last.is_some_and(|(id, step)| id == asking && step.end == StepEnd::Running))
}

impl Pending {
    /// Oldest first. After its prefix, an id starts with the time.
    pub fn by_age(&self, other: &Pending) -> Ordering {
        self.request.id.0.get(4..).cmp(&other.request.id.0.get(4..))
    }

    /// Fails with `Kind::NotFound` if somebody else was first.
    pub fn reply(&self, reply: &Reply) -> Result<()> {
        let outcome = match reply {
            Reply::Reject(None) => self.server.refuse(&self.request),
            _ => self.server.reply(&self.request, reply),
        };
        if_found(outcome)?.ok_or_else(already_settled)
    }
}

pub fn already_settled() -> Error {
    Error::new(Kind::NotFound, "that request has already been answered, or its turn has ended")
}
