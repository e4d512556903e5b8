//! What has changed since a browser last looked, and the text of steps that are still being written.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::requests::Site;
use crate::channel::{self, Sender};
use crate::error::Result;
use crate::opencode::{Activity, Change, MessageId, SessionId};
use crate::runner::{Core, JobId, JobNews, Notice};
use crate::text;

/// Below the idle limits of the usual tunnels.
const POLL_PATIENCE: Duration = Duration::from_secs(25);
/// An idle session's trail is forgotten after this.
const MEMORY: Duration = Duration::from_secs(600);

/// A moment on a clock that ticks with each change. It starts at the time, so no two runners share one.
pub type Stamp = u64;

pub struct Live {
    clock: Stamp,
    /// When anything may last have changed anywhere.
    everything: Stamp,
    list: Stamp,
    /// No notice tells that another front end has queued something.
    newest_job: Option<JobId>,
    trails: HashMap<SessionId, Trail>,
    watchers: Vec<Watcher>,
}

#[derive(Clone, Default)]
pub struct Trail {
    pub changed: Stamp,
    /// When its history last had to be read again.
    pub history: Stamp,
    /// Only a step that was seen from its start.
    pub step: Option<MessageId>,
    pub text: String,
    pub reasoning: String,
    /// What it does instead of writing.
    pub detour: Option<String>,
    /// Some failures are told only in an event.
    pub failure: Option<String>,
    touched: Option<Instant>,
}

struct Watcher {
    session: Option<SessionId>,
    seen: Stamp,
    until: Instant,
    /// Dropping it ends the wait.
    _waiting: Sender<()>,
}

impl Live {
    pub fn new() -> Live {
        let clock = text::now_ms() * 1000;
        Live { clock, everything: clock, list: clock, newest_job: None, trails: HashMap::new(), watchers: Vec::new() }
    }

    /// Of a session, or of the list of all.
    pub fn stamp(&self, session: Option<&SessionId>) -> Stamp {
        self.everything.max(session.map_or(self.list, |id| self.trails.get(id).map_or(0, |it| it.changed)))
    }

    pub fn trail(&self, session: &SessionId) -> Trail {
        let trail = self.trails.get(session).cloned().unwrap_or_default();
        Trail { changed: self.stamp(Some(session)), history: trail.history.max(self.everything), ..trail }
    }

    pub fn touch_all(&mut self) {
        self.clock += 1;
        self.everything = self.clock;
    }

    pub fn take(&mut self, core: &Core, notice: &Notice) {
        match notice {
            Notice::Changed(session, change) => self.take_change(session, change, core.now),
            Notice::Job(_, JobNews::Activity(_)) | Notice::TurnEnded(..) => {}
            _ => {
                self.trails.retain(|id, it| it.touched.is_some_and(|at| at + MEMORY > core.now) || core.is_busy(id));
                self.touch_all();
            }
        }
    }

    fn take_change(&mut self, session: &SessionId, change: &Change, now: Instant) {
        self.clock += 1;
        let trail = self.trails.entry(session.clone()).or_default();
        (trail.changed, trail.touched) = (self.clock, Some(now));
        let afresh = Trail { changed: self.clock, touched: Some(now), ..Trail::default() };
        match change {
            Change::Activity(Activity::Text { step, text }) if trail.step.as_ref() == Some(step) => {
                trail.detour = None;
                return trail.text += text;
            }
            Change::Activity(Activity::Reasoning { step, text }) if trail.step.as_ref() == Some(step) => {
                trail.detour = None;
                return trail.reasoning += text;
            }
            Change::Activity(Activity::Text { .. } | Activity::Reasoning { .. }) | Change::Busy => return,
            Change::Activity(Activity::Retry { attempt, reason }) => {
                let detour = Some(format!("Retrying, attempt {attempt}: {reason}"));
                *trail = Trail { step: trail.step.take(), detour, ..afresh };
            }
            Change::Activity(Activity::Compaction) => trail.detour = Some("Compacting the context".into()),
            Change::StepStarted(step) => *trail = Trail { step: Some(step.clone()), ..afresh },
            Change::Stopped => *trail = Trail { failure: trail.failure.take(), ..afresh },
            Change::Failed(reason) => {
                *trail = Trail { failure: trail.failure.take().or(Some(reason.clone())), ..afresh }
            }
            Change::Delivered(_) => trail.failure = None,
            Change::Updated | Change::Deleted => self.list = self.clock,
            _ => {}
        }
        trail.history = self.clock;
    }

    pub fn wake_watchers(&mut self, core: &mut Core) {
        let newest_job = core.jobs().keys().next_back().copied();
        if std::mem::replace(&mut self.newest_job, newest_job) != newest_job {
            self.touch_all();
        }
        let mut watchers = std::mem::take(&mut self.watchers);
        watchers.retain(|it| it.seen == self.stamp(it.session.as_ref()) && !core.is_due(it.until));
        self.watchers = watchers;
    }
}

/// Returns when the session, or the list, is no longer as it was seen, or after a while.
pub fn await_change(site: &Site, session: Option<SessionId>, seen: Stamp) -> Result<()> {
    let (_waiting, woken) = channel::new();
    site.line.post(move |web, core| {
        web.live.watchers.push(Watcher { session, seen, until: core.now + POLL_PATIENCE, _waiting });
    });
    // Nothing is ever sent.
    let _ = woken.recv();
    site.line.remote.check_storage()
}
