//! A session's two modes: whether its permission requests are approved unasked, and whether the phone may steer it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Core, Job, Notice, Remote, guarded};
use crate::error::{Kind, Result};
use crate::log;
use crate::opencode::pending::Pending;
use crate::opencode::{Asks, Reply, RequestId, SessionId};
use crate::order::SortedMap;
use crate::project::ProjectSession;
use crate::store::{Journal, Table};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Modes {
    /// Each permission request is answered "once". What the user's rules deny never becomes a request.
    pub is_yolo: bool,
    /// Somebody is at the desk, so jobs from the phone are held.
    pub is_local: bool,
}

pub(super) struct AllModes {
    /// Only the sessions whose modes are not the default.
    pub table: Table<SessionId, Modes>,
    /// The locks of `seats.rs` that are being waited for.
    pub seats: Table<String, SessionId>,
    approvals: HashMap<RequestId, Approval>,
}

#[derive(PartialEq)]
enum Approval {
    Sending,
    /// It is left to a person.
    Failed,
}

impl Modes {
    pub fn permissions(self) -> &'static str {
        if self.is_yolo { "yolo" } else { "default" }
    }

    pub fn control(self) -> &'static str {
        if self.is_local { "local" } else { "remote" }
    }
}

impl Remote {
    /// Leaves a mode that is not given as it is.
    pub fn change_modes(
        &self,
        session: ProjectSession,
        is_yolo: Option<bool>,
        is_local: Option<bool>,
    ) -> Result<Modes> {
        self.call(move |core| {
            let before = core.modes(&session.id);
            let modes =
                Modes { is_yolo: is_yolo.unwrap_or(before.is_yolo), is_local: is_local.unwrap_or(before.is_local) };
            core.set_modes(&session.id, modes);
            modes
        })
    }
}

impl AllModes {
    pub fn open(journal: &Journal) -> Result<AllModes> {
        Ok(AllModes { table: journal.table("modes")?, seats: journal.table("seats")?, approvals: HashMap::new() })
    }

    fn of(&self, session: &SessionId) -> Modes {
        self.table.get(session).copied().unwrap_or_default()
    }

    pub fn holds(&self, job: &Job) -> bool {
        job.is_remote && !job.has_started() && self.of(&job.session.id).is_local
    }

    /// Whether the runner answers it, so that nobody else need see it.
    pub fn approves(&self, Pending { request, asker, .. }: &Pending) -> bool {
        let is_yolo = self.of(&asker.top.id).is_yolo || self.of(&asker.session.id).is_yolo;
        match self.approvals.get(&request.id) {
            Some(approval) => *approval == Approval::Sending,
            None => is_yolo && matches!(request.asks, Asks::Permission(_)),
        }
    }
}

impl Core {
    pub fn modes(&self, session: &SessionId) -> Modes {
        self.modes.of(session)
    }

    /// Of the sessions whose modes are not the default.
    pub fn all_modes(&self) -> &SortedMap<SessionId, Modes> {
        &self.modes.table
    }

    /// Takes effect at once, also on requests that are open and on jobs that are waiting.
    pub fn set_modes(&mut self, id: &SessionId, modes: Modes) {
        if modes == self.modes(id) {
            return;
        }
        if modes == Modes::default() {
            self.modes.table.remove(id);
        } else {
            self.modes.table.insert(id.clone(), modes);
        }
        log::info(format!("{id} is now {} with {} permissions", modes.control(), modes.permissions()));
        self.reconsider_jobs_of(id);
        self.notices.extend([Notice::ModesChanged(id.clone()), Notice::ViewChanged]);
    }

    pub(super) fn start_approvals(&mut self) {
        let Core { modes, links, .. } = self;
        let is_open = |id: &RequestId| links.requests().any(|it| it.request.id == *id);
        modes.approvals.retain(|id, approval| *approval == Approval::Sending || is_open(id));
        let is_new = |it: &&Pending| !modes.approvals.contains_key(&it.request.id) && modes.approves(it);
        for pending in links.requests().filter(is_new).cloned().collect::<Vec<_>>() {
            self.modes.approvals.insert(pending.request.id.clone(), Approval::Sending);
            let remote = self.remote.clone();
            self.spawn(move || {
                let outcome = guarded(|| pending.reply(&Reply::Once));
                remote.post(move |hub| hub.core.take_approval(&pending, outcome));
            });
        }
    }

    fn take_approval(&mut self, Pending { request, .. }: &Pending, outcome: Result<()>) {
        match outcome {
            Ok(()) => log::info(format!("Yolo gave {} {}", request.session, request.summary())),
            // Somebody else was first.
            Err(error) if error.kind == Kind::NotFound => {}
            Err(error) => {
                log::error(format!("yolo could not give {} {}: {error}", request.session, request.summary()));
                self.modes.approvals.insert(request.id.clone(), Approval::Failed);
                return self.notices.push_back(Notice::ViewChanged);
            }
        }
        self.modes.approvals.remove(&request.id);
        self.forget_request(&request.id);
    }
}
