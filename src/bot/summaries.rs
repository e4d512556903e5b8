//! What was last read of each session, so that `/status` need not wait for a server that is hard at work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Bot;
use super::visit::Visit;
use crate::error::Result;
use crate::opencode::summary::Summary;
use crate::opencode::{Change, SessionId};
use crate::project::{self, ProjectSession};
use crate::runner::{Core, JobNews, Line, Notice};

const MOST: usize = 200;
/// For this long after a `/status`, its session is read again whenever it has come to rest.
const INTEREST: Duration = Duration::from_secs(600);
const REST: Duration = Duration::from_millis(60);

#[derive(Default)]
pub struct Summaries(HashMap<SessionId, Slot>);

#[derive(Default)]
struct Slot {
    glance: Option<Glance>,
    changes: u64,
    /// How many changes the glance has seen.
    seen: u64,
    asked: Option<(ProjectSession, Instant)>,
    refresh: Option<Instant>,
}

#[derive(Clone)]
pub struct Glance {
    pub summary: Summary,
    pub address: String,
    url: String,
    pub taken: Instant,
}

impl Summaries {
    pub fn take(&mut self, notice: &Notice, now: Instant) {
        let changed = match notice {
            Notice::Changed(session, Change::Updated | Change::Stopped | Change::Deleted) => session,
            Notice::Job(_, JobNews::Ended(job, _)) => &job.session.id,
            _ => return,
        };
        if let Some(slot) = self.0.get_mut(changed) {
            slot.changes += 1;
            slot.refresh = slot.asked.as_ref().filter(|(_, at)| now < *at + INTEREST).map(|_| now + REST);
        }
    }

    pub fn refresh(&mut self, core: &mut Core) {
        for slot in self.0.values_mut() {
            if slot.refresh.take_if(|at| core.is_due(*at)).is_some()
                && let Some((session, _)) =
                    slot.asked.clone().filter(|(it, _)| !core.has_work(&it.id) && !core.is_busy(&it.id))
            {
                let line = core.remote.line();
                // After a failure, the next `/status` reads for itself and says why.
                core.spawn(move || drop(glance(&line, &session)));
            }
        }
    }

    pub fn forget(&mut self, session: &SessionId) {
        self.0.remove(session);
    }

    /// A busy session changes all the time, so what is known of it will do.
    pub fn ask(&mut self, core: &Core, session: ProjectSession) -> Option<Glance> {
        if self.0.len() >= MOST {
            self.0.clear();
        }
        let slot = self.0.entry(session.id.clone()).or_default();
        let will_do = slot.seen == slot.changes || core.is_busy(&session.id);
        slot.asked = Some((session, core.now));
        slot.glance.clone().filter(|it| will_do && core.is_connected(&it.url))
    }
}

pub fn read(visit: &Visit, session: &ProjectSession) -> Result<Summary> {
    Summary::read(&visit.server(session)?, &session.id)
}

/// Reads afresh, and remembers it.
pub fn glance(line: &Line<Bot>, session: &ProjectSession) -> Result<Glance> {
    let id = session.id.clone();
    let seen = line.call(move |bot, _| bot.summaries.0.entry(id).or_default().changes)?;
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
