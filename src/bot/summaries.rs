//! What was last read of each session, so that `/status` need not wait for a server that is hard at work.

use std::collections::HashMap;
use std::time::Instant;

use super::Bot;
use super::visit::Visit;
use crate::error::Result;
use crate::opencode::summary::Summary;
use crate::opencode::{Change, SessionId};
use crate::project::{self, ProjectSession};
use crate::runner::{Core, JobNews, Line, Notice};

const MOST: usize = 200;

#[derive(Default)]
pub struct Summaries(HashMap<SessionId, Slot>);

#[derive(Default)]
struct Slot {
    glance: Option<Glance>,
    changes: u64,
    /// How many changes the glance has seen.
    seen: u64,
}

#[derive(Clone)]
pub struct Glance {
    pub summary: Summary,
    pub address: String,
    url: String,
    pub taken: Instant,
}

impl Summaries {
    pub fn take(&mut self, notice: &Notice) {
        let changed = match notice {
            Notice::Changed(session, Change::Updated | Change::Stopped | Change::Deleted) => session,
            Notice::Job(_, JobNews::Ended(job, _)) => &job.session.id,
            _ => return,
        };
        if let Some(slot) = self.0.get_mut(changed) {
            slot.changes += 1;
        }
    }

    pub fn forget(&mut self, session: &SessionId) {
        self.0.remove(session);
    }

    /// A busy session changes all the time, so what is known of it will do.
    pub fn known(&self, core: &Core, session: &SessionId) -> Option<&Glance> {
        let slot = self.0.get(session).filter(|it| it.seen == it.changes || core.is_busy(session))?;
        slot.glance.as_ref().filter(|it| core.is_connected(&it.url))
    }
}

pub fn read(visit: &Visit, session: &ProjectSession) -> Result<Summary> {
    Summary::read(&visit.server(session)?, &session.id)
}

/// Reads afresh, and remembers it.
pub fn glance(line: &Line<Bot>, session: &ProjectSession) -> Result<Glance> {
    let id = session.id.clone();
    let seen = line.call(move |bot, _| {
        let known = &mut bot.summaries.0;
        if known.len() >= MOST {
            known.clear();
        }
        known.entry(id).or_default().changes
    })?;
    let server = line.remote.server_of(session)?;
    server.version()?;
    let glance = Glance {
        summary: Summary::read(&server, &session.id)?,
        address: project::address_on(&session.project, &server)?,
        url: server.endpoint().url.clone(),
        taken: Instant::now(),
    };
    let (id, kept) = (session.id.clone(), Some(glance.clone()));
    line.post(move |bot, _| {
        if let Some(slot) = bot.summaries.0.get_mut(&id) {
            (slot.glance, slot.seen) = (kept, seen);
        }
    });
    Ok(glance)
}
