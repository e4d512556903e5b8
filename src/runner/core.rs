//! The runner's own state, which is all that a front end sees of it.

use std::collections::VecDeque;
use std::time::Instant;

use super::followed::Followed;
use super::jobs::Jobs;
use super::links::Links;
use super::modes::AllModes;
use super::{JobId, JobNews, Mode, Remote};
use crate::error::{Error, Result};
use crate::opencode::past::PastTurn;
use crate::opencode::{Change, Session, SessionId};
use crate::store::{Batch, Journal, Table};
use crate::{log, threads};

/// Every front end hears every notice, in the same round as the change that it tells of.
pub enum Notice {
    Job(JobId, JobNews),
    /// `Core::workers`, `Core::requests` or `Core::knows` has changed.
    ViewChanged,
    /// A turn that was no job has ended in a followed session, or a background job's has in any.
    TurnEnded(Box<Session>, PastTurn),
    /// A hint from a server's stream, about any session.
    Changed(SessionId, Change),
    ModesChanged(SessionId),
}

type Effect = Box<dyn FnOnce() + Send>;

pub struct Core {
    pub remote: Remote,
    pub mode: Mode,
    pub gateway_port: u16,
    /// When this round began.
    pub now: Instant,
    pub(super) jobs: Jobs,
    pub(super) links: Links,
    pub(super) followed: Followed,
    pub(super) modes: AllModes,
    pub(super) notices: VecDeque<Notice>,
    pub(super) effects: Vec<Effect>,
    pub(super) alarm: Option<Instant>,
    pub(super) quitting: Option<(Result<u8>, Instant)>,
    serial: Table<(), u64>,
}

impl Core {
    pub(super) fn open(remote: Remote, journal: &Journal, mode: Mode, gateway_port: u16) -> Result<Core> {
        Ok(Core {
            jobs: Jobs::open(journal)?,
            links: Links::new(&remote),
            followed: Followed::open(journal)?,
            modes: AllModes::open(journal)?,
            serial: journal.table("serial")?,
            remote,
            mode,
            gateway_port,
            now: Instant::now(),
            notices: VecDeque::new(),
            effects: Vec::new(),
            alarm: None,
            quitting: None,
        })
    }

    /// A number that is higher than every earlier one, across restarts.
    pub fn serial(&mut self) -> u64 {
        let serial = self.serial.get_or_default(());
        *serial += 1;
        *serial
    }

    /// If the time has not come, there will be a round when it does.
    pub fn is_due(&mut self, at: Instant) -> bool {
        if at > self.now {
            self.wake_at(at);
        }
        at <= self.now
    }

    pub fn wake_at(&mut self, at: Instant) {
        self.alarm = Some(self.alarm.map_or(at, |earlier| earlier.min(at)));
    }

    /// Starts work that may block, once this round's changes are stored. A panic that is not `guarded` stops the runner.
    pub fn spawn(&mut self, work: impl FnOnce() + Send + 'static) {
        self.spawn_boxed(Box::new(work));
    }

    fn spawn_boxed(&mut self, work: Effect) {
        let remote = self.remote.clone();
        self.after_commit(Box::new(move || {
            // The work would be waited for for ever. It is stored, so the next start does it.
            let give_up = move |why: &str| {
                let error = Error::failed(format!("{why}; start the runner again"));
                remote.post(|hub| hub.core.quit(Err(error)));
            };
            let after_panic = give_up.clone();
            let run = move || {
                if !threads::survives(work) {
                    after_panic("agentp has a bug; please report what `agentp runner logs` shows");
                }
            };
            if let Err(cause) = threads::try_spawn(run) {
                give_up(&format!("cannot start a thread ({cause})"));
            }
        }));
    }

    /// It runs on the loop, so it must not block.
    pub fn after_commit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// Turns go on in OpenCode, and the next runner picks them up.
    pub fn quit(&mut self, status: Result<u8>) {
        log::debug(|| format!("stopping with {status:?}"));
        self.quitting.get_or_insert((status, self.now));
    }

    pub fn is_quitting(&self) -> bool {
        self.quitting.is_some()
    }

    pub(super) fn act(&mut self) {
        if !self.is_quitting() {
            self.start_jobs();
            self.tend_links();
            self.start_approvals();
            self.start_reviews();
        }
    }

    pub(super) fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.serial);
        batch.take(&mut self.jobs.table);
        batch.take(&mut self.followed.table);
        batch.take(&mut self.modes.table);
        batch.take(&mut self.modes.seats);
    }
}
