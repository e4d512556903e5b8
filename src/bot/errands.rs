//! The runner's jobs that were asked for in a chat: why one waits, and how it has ended.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::outbox::{Action, Key, Post, PostId};
use super::parcels::Parcel;
use super::progress::Live;
use super::{Bot, NAME, complaint};
use crate::error::{Error, Kind, Result};
use crate::opencode::turn::Answer;
use crate::opencode::{self, SessionId};
use crate::order::{self, SortedMap};
use crate::project::ProjectSession;
use crate::runner::{Core, Job, JobId, JobNews, Obstacle, Task};
use crate::store::{Batch, Blob, Journal, Table};
use crate::telegram::{Formatted, MessageId, Place};
use crate::{log, text};

pub struct Errands {
    pub table: Table<JobId, Errand>,
    /// The turns that are running.
    pub live: SortedMap<JobId, Live>,
    /// Those that have not started, and whose chat has not been told why.
    unexplained: HashSet<JobId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Errand {
    pub place: Place,
    pub asked_in: Option<MessageId>,
    pub purpose: Purpose,
    /// How the queue lists it.
    pub label: String,
    /// How many turns in a row directives have started.
    pub chain: u8,
    /// Whether it went to the project that its chat was connected to.
    is_bound: bool,
    notice: Option<PostId>,
    pub progress: Option<PostId>,
    /// The steps of prompts that joined this turn and ended before it.
    carried: Vec<(opencode::MessageId, String)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Prompt,
    /// A prompt that the user has put in the queue on purpose.
    Queued,
    /// What to say when it ends without an answer.
    Chore(Formatted),
    /// Nothing is shown before its end, and then this or the failure.
    Quiet(Option<Formatted>),
    /// Not even a failure is told.
    Unseen,
}

impl Errands {
    pub fn open(journal: &Journal) -> Result<Errands> {
        let table: Table<JobId, Errand> = journal.table("bot.errands")?;
        let unexplained = table.keys_where(|it| it.notice.is_none() && it.is_shown()).into_iter().collect();
        Ok(Errands { table, live: SortedMap::default(), unexplained })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.table);
    }
}

impl Errand {
    pub fn new(place: Place, asked_in: Option<MessageId>, purpose: Purpose, label: &str) -> Errand {
        let label = text::one_line(label, 60);
        Errand {
            place,
            asked_in,
            purpose,
            label,
            chain: 0,
            is_bound: false,
            notice: None,
            progress: None,
            carried: Vec::new(),
        }
    }

    fn is_shown(&self) -> bool {
        !matches!(self.purpose, Purpose::Quiet(_) | Purpose::Unseen)
    }

    pub fn post(&self, session: &ProjectSession) -> Post {
        Post::to(self.place).replying(self.asked_in).about(Some(session.clone()))
    }
}

pub fn job(session: &ProjectSession, task: Task) -> Job {
    Job::new(NAME, session.clone(), task)
}

impl Bot {
    pub(super) fn enqueue(&mut self, core: &mut Core, mut job: Job, mut errand: Errand) -> Result<JobId> {
        let conversation = self.conversations.table.get(&errand.place);
        errand.is_bound = conversation.is_some_and(|it| it.root() == job.session.project.root);
        job.is_remote = job.is_work();
        if matches!(job.task, Task::Prompt { .. } | Task::Command(_)) {
            job.settings.agent =
                conversation.filter(|it| it.session.id == job.session.id).and_then(|it| it.agent.clone());
        }
        let id = core.enqueue(job)?;
        if errand.is_shown() {
            self.errands.unexplained.insert(id);
        }
        self.errands.table.insert(id, errand);
        Ok(id)
    }

    /// Gives the session's model something to read in its next turn.
    pub(super) fn inform(
        &mut self,
        core: &mut Core,
        place: Place,
        session: &ProjectSession,
        words: String,
    ) -> Result<()> {
        let job = job(session, Task::Context(Blob::Inline(words)));
        self.enqueue(core, job, Errand::new(place, None, Purpose::Unseen, "")).map(drop)
    }

    /// Takes a waiting job out of the queue. Whoever asked for it is told, unless that was in this place.
    pub(super) fn withdraw(&mut self, core: &mut Core, id: JobId, place: Place) {
        if let Some(errand) = self.errands.table.get(&id).filter(|it| it.place == place) {
            if let Some(notice) = errand.notice {
                self.outbox.delete(notice);
            }
            self.errands.table.remove(&id);
        }
        core.cancel(id);
    }

    pub(super) fn announce_waiting(&mut self, core: &mut Core) {
        for id in order::distinct(self.errands.unexplained.iter().copied()) {
            let job = core.jobs().get(&id).filter(|it| !it.has_started());
            match job.zip(core.obstacle(id)) {
                Some((job, obstacle)) => self.explain(id, job, core.position(id), obstacle),
                None if job.is_some() => continue,
                None => {}
            }
            self.errands.unexplained.remove(&id);
        }
    }

    /// The reasons for waiting may have changed.
    pub(super) fn review_waiting(&mut self, core: &Core, session: &SessionId) {
        let is_ours = |id: &JobId| self.errands.table.get(id).is_some_and(Errand::is_shown);
        let ours: Vec<_> = core.jobs_of(session).map(|(id, _)| id).filter(is_ours).collect();
        self.errands.unexplained.extend(ours);
    }

    fn explain(&mut self, id: JobId, job: &Job, position: usize, obstacle: Obstacle) {
        let Some(errand) = self.errands.table.get_mut(&id) else { return };
        let unqueue = Key::new("Unqueue", Action::Unqueue(id));
        let (words, first_key) = match obstacle {
            Obstacle::Busy => {
                let mark =
                    if errand.purpose == Purpose::Queued { "📥 Queued" } else { "⏳ Busy, so this is queued" };
                let hurry = matches!(job.task, Task::Prompt { .. }).then(|| Key::new("Send now", Action::SendNow(id)));
                (
                    format!(
                        "{mark} at position {position}. /cancel stops the running turn, and /queue lists the queue."
                    ),
                    hurry,
                )
            }
            Obstacle::Held => (
                format!("🖥 The desk has control of this session, so this is held at position {position}."),
                Some(Key::new("Take over", Action::TakeOver(job.session.clone()))),
            ),
            Obstacle::Unreachable(why) => (
                format!(
                    "⚠️ Unreachable: {why}. This is queued at position {position}, and runs when the server is back. \
                     /resurrect restarts it, /server picks another, and /flush empties the queue."
                ),
                Some(Key::new("Resurrect", Action::Command(format!("/resurrect {}", job.session.project.root)))),
            ),
        };
        let keys = vec![first_key.into_iter().chain([unqueue]).collect()];
        match errand.notice {
            Some(notice) => self.outbox.revise(notice, words.into(), keys),
            None => errand.notice = Some(self.outbox.show(errand.post(&job.session).kept().keys(keys), words.into())),
        }
        let last = self.conversations.table.get_mut(&errand.place).and_then(|it| it.last.as_mut());
        if let Some(last) = last.filter(|it| it.id == errand.asked_in) {
            last.was_queued = true;
        }
    }

    pub(super) fn take_job_news(&mut self, core: &mut Core, id: JobId, news: &JobNews) {
        let Some(errand) = self.errands.table.get(&id) else { return };
        match news {
            JobNews::Stalled(why) => {
                let Some(job) = core.jobs().get(&id) else { return };
                self.review_waiting(core, &job.session.id);
                if job.has_started() {
                    self.errands.live.remove(&id);
                    self.explain(id, job, 1, Obstacle::Unreachable(why.clone()));
                }
            }
            JobNews::Started if errand.is_shown() => {
                let notice = self.errands.table.get_mut(&id).and_then(|it| it.notice.take());
                if let Some(post) = notice {
                    self.outbox.delete(post);
                }
                self.errands.live.get_or_insert_with(id, || Live::new(core.now));
            }
            JobNews::Started => {}
            JobNews::Activity(activity) => {
                if let Some(live) = self.errands.live.get_mut(&id) {
                    live.take(activity);
                }
            }
            JobNews::Ended(job, outcome) => self.end_errand(core, id, job, outcome),
        }
    }

    fn end_errand(&mut self, core: &mut Core, id: JobId, job: &Job, outcome: &Result<Answer>) {
        self.end_progress(core, id, &job.session);
        if matches!(job.task, Task::Compact) {
            // The event that says so may come late, or be missed.
            self.conversations.briefed.remove(&job.session.id);
        }
        let Some(errand) = self.errands.table.remove(&id) else { return };
        if let Some(post) = errand.notice {
            self.outbox.delete(post);
        }
        let mut answer = outcome.as_ref().cloned().unwrap_or_default();
        let has_text = !answer.all_text().is_empty();
        let carried: Vec<_> = errand.carried.iter().filter(|it| !answer.steps.contains(it)).cloned().collect();
        answer.steps.extend(carried);
        let words = match (outcome, &errand.purpose) {
            (Err(error), Purpose::Unseen) => {
                self.conversations.briefed.remove(&job.session.id);
                return log::debug(|| format!("{} could not be informed: {error}", job.session.id));
            }
            (Err(error), _) => {
                Some(failure(error, job, core.jobs_of(&job.session.id).filter(|it| it.1.is_work()).count()))
            }
            (Ok(_), Purpose::Prompt | Purpose::Queued) if !has_text => {
                Some("✅ The turn has ended without any text.".into())
            }
            (Ok(_), Purpose::Chore(done) | Purpose::Quiet(Some(done))) if !has_text => Some(done.clone()),
            _ => None,
        };
        if let Some(words) = words {
            self.outbox.say(errand.post(&job.session), words);
        }
        let host = core.jobs_of(&job.session.id).find(|(other, it)| {
            let is_here = self.errands.table.get(other).is_some_and(|it| it.place == errand.place && it.is_shown());
            job.is_urgent && it.has_started() && !it.is_urgent && is_here
        });
        match host.and_then(|(other, _)| self.errands.table.get_mut(&other)) {
            Some(host) => host.carried.append(&mut answer.steps),
            None => self.parcels.forget_delivered(errand.place, &mut answer),
        }
        self.send_answer(core, &errand, &job.session, &answer);
    }

    fn send_answer(&mut self, core: &mut Core, errand: &Errand, session: &ProjectSession, answer: &Answer) {
        let parcel = Parcel { reply_to: errand.asked_in, chain: errand.chain, ..Parcel::answer(session, answer) };
        let now_in = self.conversations.table.get(&errand.place).map(|it| it.root());
        let has_moved = errand.is_bound && now_in.is_some_and(|root| root != session.project.root);
        let has_text = !answer.all_text().is_empty();
        if has_text && !has_moved {
            return self.parcels.send(core, errand.place, Parcel { replaces: errand.progress, ..parcel });
        }
        if let Some(progress) = errand.progress {
            self.outbox.delete(progress);
        }
        if has_text {
            self.hold_answer(core, errand.post(session), parcel);
        }
    }
}

fn failure(error: &Error, job: &Job, queued: usize) -> Formatted {
    match error.kind {
        Kind::Cancelled if !job.has_started() => "✅ Cancelled before it was sent.".into(),
        Kind::Cancelled if queued > 0 => {
            format!("✅ Cancelled. The queue goes on with {queued} more; /flush empties it.").into()
        }
        Kind::Cancelled => "✅ Cancelled.".into(),
        Kind::Refused => "⛔ The agent's request was refused, which ended the turn.".into(),
        Kind::CutOff => complaint(error).text(". It will not run again. Use /resurrect, then send it anew."),
        Kind::NotFound => complaint(error).text(". /sessions lists the others, and /session new makes one."),
        _ => complaint(error),
    }
}
