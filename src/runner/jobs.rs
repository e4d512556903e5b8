//! The queues. Each session does its jobs one at a time, in order, and each job is stored until it has ended.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::job::Stage;
use super::modes::AllModes;
use super::{Core, Job, JobId, JobNews, Notice, Obstacle, Task, work};
use crate::error::{Error, Kind, Result, fail};
use crate::opencode::past::PastTurn;
use crate::opencode::turn::{Answer, Handle, Turn};
use crate::opencode::{Event, Origin, Server, Session, SessionId};
use crate::order::SortedMap;
use crate::store::{Journal, Table};
use crate::{log, text};

const MOST_QUEUED: usize = 1000;
const RETRY_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Jobs {
    pub table: Table<JobId, Job>,
    pub owners: Vec<&'static str>,
    runs: SortedMap<JobId, Run>,
    stalls: HashMap<SessionId, (Error, Option<Instant>)>,
    /// Whether another job might be able to start.
    is_stirred: bool,
}

/// A job that has a thread.
struct Run {
    session: SessionId,
    turn: Handle,
    url: Option<String>,
    is_waiting: bool,
}

impl Jobs {
    pub fn open(journal: &Journal) -> Result<Jobs> {
        let table = journal.table("jobs")?;
        Ok(Jobs { table, owners: Vec::new(), runs: SortedMap::default(), stalls: HashMap::new(), is_stirred: true })
    }

    pub fn is_running_in(&self, session: &SessionId) -> bool {
        self.runs.values().any(|it| it.session == *session && !it.is_waiting)
    }

    pub fn hint(&mut self, url: &str, event: &Event) {
        if *event == Event::Connected {
            self.retry_stalled();
        }
        for run in self.runs.values().filter(|it| it.url.as_deref() == Some(url)) {
            if !matches!(event, Event::Session(id, change) if *id != run.session && !change.concerns_parent()) {
                run.turn.hint(event.clone());
            }
        }
    }
}

impl Core {
    pub fn enqueue(&mut self, job: Job) -> Result<JobId> {
        // After a wait, the last turn would be another than the one that the user saw.
        if job.rewinds() {
            if self.modes.holds(&job) {
                fail!("the session is in use at the desk; take it over first");
            }
            if self.has_work(&job.session.id) {
                fail!("the session is at work; wait, or stop it first");
            }
        }
        if self.queue_of(&job.session.id).count() >= MOST_QUEUED {
            fail!("this session has {MOST_QUEUED} prompts waiting, which is the limit; wait, or empty its queue");
        }
        let id = JobId(self.serial());
        self.jobs.table.insert(id, job);
        self.jobs.is_stirred = true;
        Ok(id)
    }

    /// All that have not ended, oldest first.
    pub fn jobs(&self) -> &SortedMap<JobId, Job> {
        &self.jobs.table
    }

    pub fn jobs_of(&self, session: &SessionId) -> impl Iterator<Item = (JobId, &Job)> {
        self.jobs().iter().filter(move |(_, it)| it.session.id == *session).map(|(id, job)| (*id, job))
    }

    /// The work that waits in a session, oldest first.
    pub fn queue_of(&self, session: &SessionId) -> impl Iterator<Item = (JobId, &Job)> {
        self.jobs_of(session).filter(|(_, it)| it.is_queued())
    }

    /// Whether any work is running or waiting there.
    pub fn has_work(&self, session: &SessionId) -> bool {
        self.jobs_of(session).any(|(_, it)| it.is_work())
    }

    /// Whether a turn runs in the session, whoever started it.
    pub fn is_busy(&self, session: &SessionId) -> bool {
        self.workers().any(|it| it.session.id == *session)
            || self.jobs_of(session).any(|(_, it)| it.is_work() && it.has_started())
    }

    /// `None` if the job is about to start, or has.
    pub fn obstacle(&self, id: JobId) -> Option<Obstacle> {
        let job = self.jobs().get(&id)?;
        let session = &job.session.id;
        if self.modes.holds(job) {
            return Some(Obstacle::Held);
        }
        if let Some((error, _)) = self.jobs.stalls.get(session) {
            return Some(Obstacle::Unreachable(error.clone()));
        }
        let is_behind = self.jobs_of(session).any(|(other, it)| other < id && it.is_work() && !self.modes.holds(it));
        let is_held_up = self.jobs.runs.values().any(|it| it.session == *session && it.is_waiting);
        (!job.has_started() && !job.is_urgent && (is_behind || is_held_up)).then_some(Obstacle::Busy)
    }

    /// Its place among the session's waiting work, from 1.
    pub fn position(&self, id: JobId) -> usize {
        let Some(job) = self.jobs().get(&id) else { return 0 };
        self.queue_of(&job.session.id).filter(|(other, _)| *other <= id).count()
    }

    /// Has a waiting prompt join the running turn. `false` if it is not waiting.
    pub fn hurry(&mut self, id: JobId) -> bool {
        let is_waiting_prompt = |job: &&mut Job| !job.has_started() && matches!(job.task, Task::Prompt { .. });
        let Some(job) = self.jobs.table.get_mut(&id).filter(is_waiting_prompt) else { return false };
        job.is_urgent = true;
        // Its thread is waiting for the session to be idle, and is started afresh.
        if let Some(run) = self.jobs.runs.get(&id) {
            run.turn.cancel();
        }
        self.jobs.is_stirred = true;
        true
    }

    /// A job that is waiting ends at once; a turn ends when OpenCode has confirmed the abort. `false` if it is over.
    pub fn cancel(&mut self, id: JobId) -> bool {
        let Some(job) = self.jobs.table.get_mut(&id) else { return false };
        job.is_cancelled = true;
        let run = self.jobs.runs.get(&id);
        if let Some(run) = run {
            run.turn.cancel();
        }
        if !job.has_started() {
            self.end(id, Err(Error::new(Kind::Cancelled, "it was taken out of the queue")));
        } else if run.is_none() {
            self.jobs.stalls.entry(job.session.id.clone()).and_modify(|(_, retry)| *retry = None);
            self.jobs.is_stirred = true;
        }
        true
    }

    /// Cancels a job only if it has not started, and says whether it has.
    pub fn unqueue(&mut self, id: JobId) -> bool {
        self.jobs().get(&id).is_some_and(|it| !it.has_started()) && self.cancel(id)
    }

    /// After its modes have changed. A job that is held now gives up its thread, and others may start.
    pub(super) fn reconsider_jobs_of(&mut self, session: &SessionId) {
        let held = self.jobs_of(session).filter(|(_, job)| self.modes.holds(job));
        for run in held.filter_map(|(id, _)| self.jobs.runs.get(&id)) {
            run.turn.cancel();
        }
        self.jobs.is_stirred = true;
    }

    pub(super) fn start_jobs(&mut self) {
        if let Some(first) = self.jobs.stalls.values().filter_map(|(_, retry)| *retry).min()
            && self.is_due(first)
        {
            self.jobs.retry_stalled();
        }
        if !std::mem::take(&mut self.jobs.is_stirred) {
            return;
        }
        for id in self.jobs.startable(&self.modes) {
            let Some(job) = self.jobs().get(&id).cloned() else { continue };
            let (turn, remote) = (Turn::default(), self.remote.clone());
            let run = Run { session: job.session.id.clone(), turn: turn.handle(), url: None, is_waiting: false };
            self.jobs.runs.insert(id, run);
            let known = self.links.server_for(&job);
            self.spawn(move || work::run(&remote, id, job, turn, known));
        }
    }

    /// From now on the job's turn hears this server's events.
    pub(super) fn attach(&mut self, id: JobId, server: &Server) {
        let is_connected = self.link_to(server);
        let Some(run) = self.jobs.runs.get_mut(&id) else { return };
        run.url = Some(server.endpoint().url.clone());
        if is_connected {
            run.turn.hint(Event::Connected);
        }
    }

    pub(super) fn note_waiting(&mut self, id: JobId) {
        if let Some(run) = self.jobs.runs.get_mut(&id) {
            run.is_waiting = true;
            self.jobs.stalls.remove(&run.session);
        }
    }

    /// `false` if the job was taken out of the queue, or held, meanwhile.
    pub(super) fn note_stage(&mut self, id: JobId, stage: Stage) -> bool {
        let Some((job, run)) = self.jobs.table.get_mut(&id).zip(self.jobs.runs.get_mut(&id)) else { return false };
        if self.modes.holds(job) {
            return false;
        }
        (job.stage, run.is_waiting) = (stage, false);
        if job.has_started() {
            job.server.clone_from(&run.url);
            self.jobs.stalls.remove(&run.session);
            self.notices.push_back(Notice::Job(id, JobNews::Started));
        }
        true
    }

    /// `woken` is the session of a background job.
    pub(super) fn finish(&mut self, id: JobId, outcome: Result<Answer>, woken: Option<Session>) {
        log::debug(|| format!("job {} has come back with {:?}", id.0, outcome.as_ref().map(|it| it.steps.len())));
        self.jobs.runs.remove(&id);
        self.jobs.is_stirred = true;
        let Some(job) = self.jobs.table.get_mut(&id) else { return };
        match outcome {
            // It was hurried or held before it had left.
            Err(error) if error.kind == Kind::Cancelled && !job.is_cancelled => job.stage = Stage::Waiting,
            Err(error) if error.is_connection() && job.is_cancelled => {
                self.end(id, Err(Error::failed(format!("the abort could not be confirmed: {error}"))));
            }
            Err(error) if error.is_connection() => {
                let stall = (error.clone(), Some(self.now + RETRY_EVERY));
                if self.jobs.stalls.insert(job.session.id.clone(), stall).is_none() {
                    self.notices.push_back(Notice::Job(id, JobNews::Stalled(error)));
                }
            }
            outcome => {
                if let Some(session) = woken {
                    let ended = outcome.as_ref().map_or_else(|_| text::now_ms(), |it| it.ended);
                    let turn = PastTurn { origin: Origin::Background, outcome: outcome.clone(), ended };
                    self.notices.push_back(Notice::TurnEnded(session.into(), turn));
                }
                self.end(id, outcome);
            }
        }
    }

    fn end(&mut self, id: JobId, outcome: Result<Answer>) {
        let Some(job) = self.jobs.table.remove(&id) else { return };
        if self.jobs_of(&job.session.id).next().is_none() {
            self.jobs.stalls.remove(&job.session.id);
        }
        if let Some(answer) = outcome.as_ref().ok().filter(|it| !it.steps.is_empty()) {
            self.followed.account_for(&job.session.id, answer);
            self.links.note_idle(&job.session.id);
        }
        self.jobs.is_stirred = true;
        self.notices.push_back(Notice::Job(id, JobNews::Ended(job.into(), outcome)));
    }
}

impl Jobs {
    fn retry_stalled(&mut self) {
        for (_, retry) in self.stalls.values_mut() {
            *retry = None;
        }
        self.is_stirred = true;
    }

    fn startable(&self, modes: &AllModes) -> Vec<JobId> {
        let mut taken: HashSet<_> = self.runs.values().map(|it| &it.session).collect();
        let is_paused = |job: &Job| self.stalls.get(&job.session.id).is_some_and(|(_, retry)| retry.is_some());
        let ours = self.table.iter().filter(|(_, job)| self.owners.contains(&job.owner.as_str()) && !is_paused(job));
        let mut found = Vec::new();
        for (id, job) in ours.filter(|(_, job)| !modes.holds(job)) {
            let is_next = taken.insert(&job.session.id);
            if (is_next || job.is_urgent || job.has_started()) && !self.runs.contains_key(id) {
                found.push(*id);
            }
        }
        found
    }
}
