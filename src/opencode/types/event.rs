//! What a server's stream tells, in our own terms.

use serde::Serialize;

use super::{MessageId, PromptId, SessionId, ToolStatus};

/// What a server's stream says. It is only a hint: the truth is read back from the server.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The stream is open, and anything may have been missed before.
    Connected,
    Disconnected,
    Session(SessionId, Change),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Busy,
    Stopped,
    Failed(String),
    /// A marked prompt has entered the history.
    Delivered(PromptId),
    StepStarted(MessageId),
    /// A step has ended that may be its turn's last.
    MaybeAnswered,
    RequestsChanged,
    Activity(Activity),
    /// It is new, or its title or its settings may have changed.
    Updated,
    Deleted,
}

impl Change {
    /// Whether it matters to a turn that the session works for as a sub-agent.
    pub fn concerns_parent(&self) -> bool {
        matches!(self, Change::RequestsChanged | Change::Activity(Activity::Tool { .. } | Activity::Retry { .. }))
    }
}

/// What an agent can be seen doing.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Activity {
    Text { step: MessageId, text: String },
    Reasoning { step: MessageId, text: String },
    Tool { id: String, name: String, detail: String, status: ToolStatus },
    Retry { attempt: u32, reason: String },
    Compaction,
}

impl Activity {
    /// For a status line.
    pub fn doing(&self) -> String {
        match self {
            Activity::Text { .. } => "writing".into(),
            Activity::Reasoning { .. } => "thinking".into(),
            Activity::Tool { name, detail, status: ToolStatus::Running, .. } => format!("{name} {detail}"),
            Activity::Tool { .. } => "working".into(),
            Activity::Retry { attempt, reason } => format!("retry {attempt}: {reason}"),
            Activity::Compaction => "compacting the session".into(),
        }
    }
}
