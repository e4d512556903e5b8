//! What is stored of one task, and what is shown of it.

use serde::{Deserialize, Serialize};

use super::OWNER;
use crate::error::{Kind, Result};
use crate::opencode::turn::Answer;
use crate::opencode::{SessionId, Settings};
use crate::project::ProjectSession;
use crate::runner::{Job, JobId, Task};
use crate::store::Blob;
use crate::text;

#[derive(Clone, Serialize, Deserialize)]
pub struct Delegation {
    /// Its place in the queue.
    pub serial: u64,
    pub parent: ProjectSession,
    /// The URL of the server that the parent called from, whose TUI is to show the child.
    pub server: String,
    /// What the parent ran under, if `--agent` or `--model` had lent it that. Else it keeps its own.
    pub lent: Settings,
    pub agent: String,
    pub title: String,
    pub description: String,
    /// The prompt, until the child has it.
    pub unsent: Option<Blob>,
    pub status: Status,
    pub error: Option<String>,
    pub job: Option<JobId>,
    /// Set before the abort, whose outcome alone would not say why.
    pub ending: Option<Ending>,
    pub started: u64,
    pub ended: Option<u64>,
    pub clock: Clock,
    pub told: Told,
    pub is_read: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    Completed,
    Error,
    Cancelled,
    Timeout,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ByParent,
    ByUser,
    Deleted,
    /// After so many seconds.
    TimedOut(u64),
    /// Its server went before it could start.
    Stranded,
}

/// What the parent has heard of the task's end.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Told {
    Nothing,
    /// That it has ended, while others ran on.
    Noted,
    Waking(JobId),
    All,
}

/// The time that counts towards the limit, in milliseconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Clock {
    counted: u64,
    running_since: Option<u64>,
}

/// A task as people and scripts see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub id: SessionId,
    pub parent: SessionId,
    pub directory: String,
    pub agent: String,
    pub title: String,
    pub description: String,
    pub status: Status,
    /// Why it ended badly, or what it is waiting for.
    pub detail: Option<String>,
    pub started: u64,
    pub ended: Option<u64>,
    pub read: bool,
}

impl Delegation {
    pub fn new(parent: ProjectSession, agent: String, prompt: &str) -> Delegation {
        Delegation {
            serial: 0,
            parent,
            server: String::new(),
            lent: Settings::default(),
            agent,
            title: text::one_line(prompt.trim_start().lines().next().unwrap_or_default(), 50),
            description: text::one_line(prompt, 150),
            unsent: None,
            status: Status::Queued,
            error: None,
            job: None,
            ending: None,
            started: text::now_ms(),
            ended: None,
            clock: Clock::default(),
            told: Told::Nothing,
            is_read: false,
        }
    }

    /// The same task, ready for another run.
    pub fn afresh(self) -> Delegation {
        Delegation { title: self.title, description: self.description, ..Delegation::new(self.parent, self.agent, "") }
    }

    pub fn is_active(&self) -> bool {
        self.status.is_active()
    }

    pub fn awaits_telling(&self) -> bool {
        !self.is_active() && matches!(self.told, Told::Nothing | Told::Noted)
    }

    /// A job for the parent or a child of it.
    pub fn job_in(&self, session: &SessionId, task: Task) -> Job {
        let mut job =
            Job::new(OWNER, ProjectSession { project: self.parent.project.clone(), id: session.clone() }, task);
        job.server = Some(self.server.clone());
        job
    }

    pub fn end(&mut self, outcome: &Result<Answer>, now: u64) {
        (self.job, self.ended) = (None, Some(now));
        // An answer that came before the abort stands.
        let Err(error) = outcome else {
            self.status = Status::Completed;
            return;
        };
        let is_aborted = error.kind == Kind::Cancelled;
        let (status, why) = match self.ending {
            Some(Ending::ByParent) => (Status::Cancelled, None),
            Some(Ending::ByUser) => (Status::Cancelled, Some("the user cancelled it".into())),
            Some(Ending::Deleted) => (Status::Cancelled, Some("its session was deleted".into())),
            Some(Ending::TimedOut(seconds)) => {
                (Status::Timeout, Some(format!("it reached the time limit of {}", text::duration(seconds))))
            }
            Some(Ending::Stranded) => (Status::Error, Some("it was cut off: OpenCode stopped before it began".into())),
            None if is_aborted => (Status::Cancelled, None),
            None => (Status::Error, None),
        };
        let said = [why, (!is_aborted && self.ending != Some(Ending::Deleted)).then(|| error.message.clone())];
        (self.status, self.error) = (status, said.into_iter().flatten().reduce(|why, more| format!("{why}; {more}")));
    }

    pub fn summary(&self, id: &SessionId, hindrance: Option<String>) -> Summary {
        Summary {
            id: id.clone(),
            parent: self.parent.id.clone(),
            directory: self.parent.project.directory.clone(),
            agent: self.agent.clone(),
            title: self.title.clone(),
            description: self.description.clone(),
            status: self.status,
            detail: hindrance.or_else(|| self.error.clone()),
            started: self.started,
            ended: self.ended,
            read: self.is_read,
        }
    }
}

impl Status {
    pub fn is_active(self) -> bool {
        matches!(self, Status::Queued | Status::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Status::Queued => "queued",
            Status::Running => "running",
            Status::Completed => "completed",
            Status::Error => "error",
            Status::Cancelled => "cancelled",
            Status::Timeout => "timeout",
        }
    }
}

impl Told {
    pub fn waking(self) -> Option<JobId> {
        if let Told::Waking(job) = self { Some(job) } else { None }
    }
}

impl Clock {
    pub fn is_running(self) -> bool {
        self.running_since.is_some()
    }

    pub fn spent(self, now: u64) -> u64 {
        self.counted + self.running_since.map_or(0, |since| now.saturating_sub(since))
    }

    pub fn toggle(&mut self, now: u64, limit: u64) {
        // Past the limit, no runner was there to see when the waiting began, so that stretch does not count.
        self.counted = Some(self.spent(now)).filter(|it| *it < limit).unwrap_or(self.counted);
        self.running_since = (!self.is_running()).then_some(now);
    }
}

impl Summary {
    pub fn duration(&self) -> String {
        text::duration(self.ended.unwrap_or_else(text::now_ms).saturating_sub(self.started) / 1000)
    }
}
