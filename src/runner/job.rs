//! One piece of work for a session, as it is stored and as front ends hear of it.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, fail};
use crate::opencode::turn::{Answer, Ticket};
use crate::opencode::{Activity, Prompt, Settings, SlashCommand};
use crate::project::ProjectSession;
use crate::store::Blob;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The front end that reports its end. While that one is off, the job waits.
    pub owner: String,
    pub session: ProjectSession,
    pub task: Task,
    /// For this job alone; with `Task::Configure`, for good.
    pub settings: Settings,
    /// A prompt that joins the running turn instead of waiting for it.
    pub is_urgent: bool,
    /// It came from the phone, so it is held while its session is local.
    pub is_remote: bool,
    /// The URL of the server to prefer while it runs. Once the job has begun, that is where it did.
    pub server: Option<String>,
    /// Nobody asked for its turn, so its end is also told as a `Notice::TurnEnded`.
    pub is_background: bool,
    /// With `Task::Undo`, the fingerprint of the preview that the user saw.
    pub shown: Option<String>,
    pub(super) stage: Stage,
    pub(super) is_cancelled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Prompt {
        text: Blob,
        files: Vec<(String, Blob)>,
    },
    Command(SlashCommand),
    /// Text for the model's next turn. It costs no turn of its own.
    Context(Blob),
    Configure,
    Compact,
    Undo,
    Redo,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Waiting,
    /// The prompt may have left.
    Sent(Ticket),
    /// A task that leaves no mark in the history may have been done.
    Begun,
}

pub enum JobNews {
    /// Its server cannot be reached. It is tried again until it can.
    Stalled(Error),
    /// Also told again after a restart.
    Started,
    Activity(Activity),
    /// The answer has no steps if the task needed no turn.
    Ended(Box<Job>, Result<Answer>),
}

/// Why a job has not started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    Busy,
    /// Its session is local.
    Held,
    Unreachable(Error),
}

impl Job {
    pub fn new(owner: &str, session: ProjectSession, task: Task) -> Job {
        let (settings, stage) = (Settings::default(), Stage::Waiting);
        Job {
            owner: owner.into(),
            session,
            task,
            settings,
            is_urgent: false,
            is_remote: false,
            server: None,
            is_background: false,
            shown: None,
            stage,
            is_cancelled: false,
        }
    }

    pub fn has_started(&self) -> bool {
        self.stage != Stage::Waiting
    }

    /// Whether a user would count it as work, rather than as housekeeping.
    pub fn is_work(&self) -> bool {
        !matches!(self.task, Task::Context(_) | Task::Configure)
    }

    /// Whether it means the turn that is the last one now, and so must not be done later.
    pub fn rewinds(&self) -> bool {
        matches!(self.task, Task::Undo | Task::Redo)
    }

    /// A line for a list of the queue.
    pub fn label(&self) -> String {
        match &self.task {
            Task::Prompt { text: Blob::Inline(words), .. } => text::one_line(words, 200),
            // Reading it would block the loop.
            Task::Prompt { .. } => "A long prompt".into(),
            Task::Command(command) => text::one_line(&format!("/{} {}", command.name, command.arguments), 200),
            Task::Configure => {
                let names =
                    self.settings.agent.iter().cloned().chain(self.settings.model.iter().map(ToString::to_string));
                format!("Switch to {}", names.collect::<Vec<_>>().join(", "))
            }
            Task::Context(_) => "A note for the agent".into(),
            Task::Compact => "Compact the context".into(),
            Task::Undo => "Undo the last turn".into(),
            Task::Redo => "Redo".into(),
        }
    }

    /// Whether it is work that has not started.
    pub fn is_queued(&self) -> bool {
        self.is_work() && !self.has_started()
    }
}

impl Task {
    /// Writes what is large to disk, so it is for other threads than the loop.
    pub fn prompt(text: String, files: Vec<(String, Vec<u8>)>) -> Result<Task> {
        if text.len() + files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > Prompt::LIMIT {
            fail!("a prompt may have {} MiB at most, files included; send less", Prompt::LIMIT >> 20);
        }
        let files = files.into_iter().map(|(name, bytes)| Ok((name, Blob::of_bytes(&bytes)?)));
        Ok(Task::Prompt { files: files.collect::<Result<_>>()?, text: Blob::of_text(text) })
    }

    pub fn command(name: &str, arguments: &str) -> Result<Task> {
        // OpenCode would run it in a shell, and ask nobody.
        if arguments.contains("!`") {
            fail!("a command's arguments may not hold !`…`; ask the agent to run it instead");
        }
        Ok(Task::Command(SlashCommand { name: name.into(), arguments: arguments.into() }))
    }
}
