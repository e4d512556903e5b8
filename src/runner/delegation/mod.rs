//! Background delegation: an agent hands tasks to child sessions, carries on, and is woken when all have ended.
//!
//! Each run of a task, each notice and each review is a job. This front end decides which to make, and when.

pub mod calls;
pub mod guide;
mod reading;
mod record;
mod toasts;
pub mod tools;
mod wording;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use self::reading::Wish;
use self::record::{Delegation, Ending, Told};
pub use self::record::{Status, Summary};
use self::toasts::Toasts;
use super::gateway::Route;
use super::{Core, FrontEnd, Health, Job, JobId, JobNews, Notice, Obstacle, Task};
use crate::channel::Sender;
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::turn::Answer;
use crate::opencode::{Change, SessionId};
use crate::project::servers;
use crate::store::{Batch, Blob, Journal, Table};
use crate::{config, log, order, text};

const OWNER: &str = "delegation";
const MOST_REMEMBERED: usize = 500;
const MOST_ACTIVE: usize = 1000;
/// Children are deleted just before their parent, which must not be woken meanwhile.
const DELETION: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(3);

pub struct Delegations {
    /// By the child's session.
    tasks: Table<SessionId, Delegation>,
    /// A wrong setting refuses new tasks, and leaves the rest of the runner alone.
    limits: Result<Limits>,
    reviews: HashMap<JobId, Sender<Result<Answer>>>,
    /// Parents that may have something to be told, and from when on.
    owed: HashMap<SessionId, Instant>,
    toasts: Toasts,
    /// Whether a task may be able to start, or its clock to stop or go.
    is_stirred: bool,
    first_deadline: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Limits {
    at_once: usize,
    seconds: u64,
}

impl Limits {
    const USUAL: Limits = Limits { at_once: 32, seconds: 15 * 60 };

    fn read() -> Result<Limits> {
        let positive = |name, usual: u64| match config::number(name, usual as u32)? {
            0 => fail!("{name} is 0; set it to 1 or more"),
            number => Ok(u64::from(number)),
        };
        let at_once = positive("AGENTP_DELEGATION_LIMIT", Limits::USUAL.at_once as u64)? as usize;
        Ok(Limits { at_once, seconds: positive("AGENTP_DELEGATION_TIMEOUT", Limits::USUAL.seconds)? })
    }
}

impl Delegations {
    pub fn open(core: &Core, journal: &Journal) -> Result<Delegations> {
        let tasks: Table<SessionId, Delegation> = journal.table("delegations")?;
        let owed = tasks.values().map(|it| (it.parent.id.clone(), core.now)).collect();
        let (limits, reviews, toasts) = (Limits::read(), HashMap::new(), Toasts::default());
        Ok(Delegations { tasks, limits, reviews, owed, toasts, is_stirred: true, first_deadline: None })
    }

    fn of(&self, parent: &SessionId) -> impl Iterator<Item = (&SessionId, &Delegation)> {
        self.tasks.iter().filter(move |(_, it)| it.parent.id == *parent)
    }

    /// Newest first.
    fn summaries(&self, core: &Core, is_wanted: &dyn Fn(&Delegation) -> bool) -> Vec<Summary> {
        let mut found: Vec<_> = self.tasks.iter().filter(|(_, it)| is_wanted(it)).collect();
        order::sort_by_key(&mut found, |(_, it)| std::cmp::Reverse(it.serial));
        found.into_iter().map(|(id, task)| task.summary(id, hindrance(core, id, task))).collect()
    }

    /// Whether there is room for one more task.
    fn admit(&self) -> Result<()> {
        if let Err(error) = &self.limits {
            fail!("{error}, then run `agentp runner stop`");
        }
        if self.tasks.values().filter(|it| it.is_active()).count() >= MOST_ACTIVE {
            fail!("{MOST_ACTIVE} tasks are running or queued, which is the limit; wait for some to end");
        }
        Ok(())
    }

    /// Queues a run of a task, new or ended. It joins the batch that its parent has not been woken for yet.
    fn begin(&mut self, core: &mut Core, id: SessionId, mut task: Delegation) {
        let parent = task.parent.id.clone();
        let is_unsent = |job: JobId| core.jobs().get(&job).is_some_and(|it| !it.has_started());
        let wakes = self.of(&parent).filter_map(|(_, it)| it.told.waking()).filter(|it| is_unsent(*it));
        for wake in order::distinct(wakes) {
            self.tasks.edit_where(|it| it.told == Told::Waking(wake), |it| it.told = Told::Nothing);
            core.cancel(wake);
        }
        task.serial = core.serial();
        self.toasts.add(core, &task, "started");
        self.tasks.insert(id, task);
        self.owed.entry(parent).or_insert(core.now);
        let mut done = self.tasks.keys_where(|it| it.told == Told::All);
        order::sort_by_key(&mut done, |id| self.tasks[id].serial);
        done.truncate(done.len().saturating_sub(MOST_REMEMBERED));
        for id in &done {
            self.tasks.remove(id);
        }
        self.is_stirred = true;
        self.tend(core);
    }

    /// The task ends at once if it is queued, else when OpenCode has confirmed the abort.
    fn stop(&mut self, core: &mut Core, id: &SessionId, ending: Ending) {
        let Some(task) = self.tasks.get_mut(id).filter(|it| it.is_active()) else { return };
        task.ending.get_or_insert(ending);
        match task.job {
            Some(job) => {
                core.cancel(job);
            }
            None => self.end(core, id, &Err(Error::new(Kind::Cancelled, "it never started"))),
        }
    }

    fn end(&mut self, core: &mut Core, id: &SessionId, outcome: &Result<Answer>) {
        let Some(task) = self.tasks.get_mut(id) else { return };
        task.end(outcome, text::now_ms());
        self.toasts.add(core, task, task.status.name());
        let due = if task.ending == Some(Ending::Deleted) { core.now + DELETION } else { core.now };
        self.owed.entry(task.parent.id.clone()).and_modify(|it| *it = due.max(*it)).or_insert(due);
        self.is_stirred = true;
    }

    /// Keeps the clocks, ends what has run too long, and starts what there is room for.
    fn tend(&mut self, core: &mut Core) {
        let is_late = self.first_deadline.is_some_and(|at| core.is_due(at));
        if !std::mem::take(&mut self.is_stirred) && !is_late {
            return;
        }
        let (limits, now) = (self.limits.clone().unwrap_or(Limits::USUAL), text::now_ms());
        let (mut room, mut least_left) = (limits.at_once, None::<u64>);
        for id in self.tasks.keys_where(|it| it.status == Status::Running) {
            let task = &self.tasks[&id];
            room = room.saturating_sub(usize::from(!is_stalled(core, task)));
            if task.ending.is_some() || !core.knows(&task.server) {
                continue;
            }
            let should_run = hindrance(core, &id, task).is_none();
            if should_run != task.clock.is_running()
                && let Some(task) = self.tasks.get_mut(&id)
            {
                task.clock.toggle(now, limits.seconds * 1000);
            }
            match (limits.seconds * 1000).checked_sub(self.tasks[&id].clock.spent(now)) {
                _ if !should_run => {}
                None | Some(0) => self.stop(core, &id, Ending::TimedOut(limits.seconds)),
                Some(left) => least_left = Some(least_left.map_or(left, |it| it.min(left))),
            }
        }
        let mut queued = self.tasks.keys_where(|it| it.status == Status::Queued);
        order::sort_by_key(&mut queued, |id| self.tasks[id].serial);
        for id in queued.iter().take(room) {
            self.start(core, id);
        }
        self.first_deadline = least_left.map(|left| core.now + Duration::from_millis(left));
        if let Some(at) = self.first_deadline {
            core.wake_at(at);
        }
    }

    fn start(&mut self, core: &mut Core, id: &SessionId) {
        let Some(task) = self.tasks.get_mut(id) else { return };
        let text = task.unsent.clone().unwrap_or_else(|| Blob::of_text(wording::CARRY_ON.into()));
        match core.enqueue(task.job_in(id, Task::Prompt { text, files: Vec::new() })) {
            Ok(job) => (task.status, task.job, task.started) = (Status::Running, Some(job), text::now_ms()),
            Err(error) => self.end(core, id, &Err(error)),
        }
    }

    /// Wakes the parent if its batch is over, and otherwise leaves it a notice of each task that has ended.
    fn tell(&mut self, core: &mut Core, parent: &SessionId) {
        let remaining = self.of(parent).filter(|(_, it)| it.is_active()).count();
        let is_in_batch = |it: &Delegation| it.parent.id == *parent && it.awaits_telling();
        if remaining > 0 {
            for id in self.tasks.keys_where(|it| is_in_batch(it) && it.told == Told::Nothing) {
                let Some(task) = self.tasks.get_mut(&id) else { continue };
                task.told = Told::Noted;
                if task.ending != Some(Ending::ByParent) {
                    let text = Blob::of_text(wording::one_ended(&task.summary(&id, None), remaining));
                    // The wake tells of it too.
                    let _ = core.enqueue(task.job_in(parent, Task::Context(text)));
                }
            }
            return;
        }
        let batch = || self.tasks.values().filter(|it| is_in_batch(it));
        let Some((last, newest)) = batch().max_by_key(|it| it.ended).zip(batch().max_by_key(|it| it.serial)) else {
            return;
        };
        let is_notice = |job: &Job| job.owner == OWNER && !job.is_work() && !job.has_started();
        let outdated: Vec<_> = core.jobs_of(parent).filter(|(_, it)| is_notice(it)).map(|(id, _)| id).collect();
        for notice in outdated {
            core.cancel(notice);
        }
        let mut told = Told::All;
        if last.ending != Some(Ending::ByParent) {
            let text = Blob::of_text(wording::all_ended(&self.summaries(core, &is_in_batch)));
            let mut wake = newest.job_in(parent, Task::Prompt { text, files: Vec::new() });
            (wake.settings, wake.is_background) = (newest.lent.clone(), true);
            match core.enqueue(wake) {
                Ok(job) => told = Told::Waking(job),
                Err(_queue_is_full) => {
                    self.owed.insert(parent.clone(), core.now + RETRY);
                    return core.wake_at(core.now + RETRY);
                }
            }
        }
        self.tasks.edit_where(is_in_batch, |it| it.told = told);
    }

    fn take_deletion(&mut self, core: &mut Core, session: &SessionId) {
        self.stop(core, session, Ending::Deleted);
        let ours: Vec<_> = core.jobs_of(session).filter(|(_, it)| it.owner == OWNER).map(|(id, _)| id).collect();
        let children = self.tasks.keys_where(|it| it.parent.id == *session);
        for job in children.iter().filter_map(|id| self.tasks.remove(id)?.job).chain(ours) {
            core.cancel(job);
        }
        self.is_stirred = true;
    }

    fn take_end(&mut self, core: &mut Core, id: JobId, job: &Job, outcome: &Result<Answer>) {
        let session = job.session.clone();
        if self.tasks.get(&session.id).is_some_and(|it| it.job == Some(id)) {
            return self.end(core, &session.id, outcome);
        }
        if job.is_background {
            self.tasks.edit_where(|it| it.told == Told::Waking(id), |it| it.told = Told::All);
            match outcome {
                Err(error) if error.kind == Kind::NotFound => self.take_deletion(core, &session.id),
                Err(error) if error.kind != Kind::Cancelled => log::warn(format!("waking {}: {error}", session.id)),
                _ => {}
            }
        } else if job.is_work() {
            // A review, also one whose caller went with an earlier runner; or a task of a parent that is gone.
            if let Some(caller) = self.reviews.remove(&id) {
                // It may have run out of patience.
                let _ = caller.send(outcome.clone());
            }
            let url = job.server.clone();
            core.spawn(move || {
                let server = servers::preferring(&session.project, url.as_deref());
                if let Err(error) = if_found(server.and_then(|it| it.delete_session(&session.id))) {
                    log::warn(format!("cannot delete the throwaway session {}: {error}", session.id));
                }
            });
        }
    }
}

fn is_stalled(core: &Core, task: &Delegation) -> bool {
    matches!(task.job.and_then(|it| core.obstacle(it)), Some(Obstacle::Unreachable(_)))
}

/// Why a task that is running does no work.
fn hindrance(core: &Core, id: &SessionId, task: &Delegation) -> Option<String> {
    if task.status != Status::Running {
        return None;
    }
    let request = core.requests().find(|it| it.request.session == *id);
    let asking = request.map(|it| format!("waiting for the user to give {}", it.request.summary()));
    asking.or_else(|| is_stalled(core, task).then(|| "cut off, until its OpenCode is running again".into()))
}

impl FrontEnd for Delegations {
    fn name(&self) -> &'static str {
        OWNER
    }

    fn notice(&mut self, core: &mut Core, notice: &Notice) {
        match notice {
            Notice::ViewChanged => self.is_stirred = true,
            Notice::Changed(session, Change::Deleted) => self.take_deletion(core, session),
            Notice::Job(id, JobNews::Started) => {
                self.tasks.edit_where(|it| it.job == Some(*id), |it| it.unsent = None);
                self.is_stirred = true;
            }
            Notice::Job(id, JobNews::Stalled(_)) => {
                // Those that have begun wait for their server, since only it can say how they ended.
                for task in self.tasks.keys_where(|it| it.job == Some(*id)) {
                    if core.jobs().get(id).is_some_and(|it| !it.has_started()) {
                        self.stop(core, &task, Ending::Stranded);
                    }
                }
                self.is_stirred = true;
            }
            Notice::Job(id, JobNews::Ended(job, outcome)) if job.owner == OWNER => {
                self.take_end(core, *id, job, outcome);
            }
            _ => {}
        }
    }

    fn act(&mut self, core: &mut Core) {
        self.tend(core);
        let due: Vec<_> = self.owed.extract_if(|_, at| core.is_due(*at)).collect();
        for (parent, _) in &due {
            self.tell(core, parent);
        }
        self.toasts.show(core);
    }

    fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.tasks);
    }

    fn health(&self) -> Health {
        let count = |status| self.tasks.values().filter(|it| it.status == status).count();
        match &self.limits {
            Ok(_) => Health::Fine(format!("{} running, {} queued", count(Status::Running), count(Status::Queued))),
            Err(error) => Health::Troubled(error.message.clone()),
        }
    }

    fn routes(&self) -> &'static [Route] {
        &calls::ROUTES
    }
}
