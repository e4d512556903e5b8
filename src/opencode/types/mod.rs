//! The vocabulary that both generations are translated into.

mod event;
mod request;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::event::{Activity, Change, Event};
pub use self::request::{Asks, Choice, Permission, Question, Reply, Request};
use super::rights::Right;
use crate::text;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

ids!(
    SessionId,
    MessageId,
    RequestId,
    /// Our own mark on a prompt, by which it is found again in the history.
    PromptId
);

/// Who asked for a turn, which decides who else may be told of its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A person in the TUI, or a command.
    Desk,
    /// A command whose answer is for its caller alone to pass on.
    Private,
    /// A job of the runner's, which reports its own end.
    Job,
    /// Nobody: something that ran in the background has finished.
    Background,
}

impl PromptId {
    const SUFFIXES: [(Origin, &str); 2] = [(Origin::Private, "0OWN"), (Origin::Job, "0JOB")];

    pub fn fresh(origin: Origin) -> PromptId {
        let suffix = Self::SUFFIXES.iter().find(|it| it.0 == origin).map_or("", |it| it.1);
        // OpenCode 2 uses it as the message's id, so it has that layout.
        let time = (text::now_ms() << 12) & 0xffff_ffff_ffff;
        PromptId(format!("msg_{time:012x}{}{suffix}", text::random_word(14 - suffix.len())))
    }

    pub fn origin(&self) -> Origin {
        Self::SUFFIXES.iter().find(|it| self.0.ends_with(it.1)).map_or(Origin::Desk, |it| it.0)
    }
}

#[derive(Debug, Clone)]
pub struct Session {
    pub id: SessionId,
    pub parent: Option<SessionId>,
    /// Its title, else its slug, else its id.
    pub name: String,
    pub directory: String,
    /// Milliseconds since the epoch, on the server's clock.
    pub updated: u64,
    pub settings: Settings,
    /// Made by us for one job, and so never the project's default session.
    pub is_side_job: bool,
    pub is_archived: bool,
    pub cost: f64,
    /// The prompt from which on everything is undone.
    pub undone_from: Option<MessageId>,
    /// They come after its agent's. Clones share them.
    pub rules: Arc<[Right]>,
}

pub struct NewSession<'a> {
    /// Without one, OpenCode has the model name it.
    pub title: Option<&'a str>,
    pub is_side_job: bool,
}

pub struct NewChild<'a> {
    pub parent: &'a SessionId,
    pub title: &'a str,
    pub settings: &'a Settings,
    pub rules: &'a [Right],
}

/// Who answers in a session. An absent part is left to OpenCode.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub agent: Option<String>,
    pub model: Option<ModelRef>,
}

impl Settings {
    pub fn or(self, fallback: &Settings) -> Settings {
        Settings { agent: self.agent.or(fallback.agent.clone()), model: self.model.or(fallback.model.clone()) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelRef {
    pub provider: String,
    pub id: String,
    pub variant: Option<String>,
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)?;
        self.variant.iter().try_for_each(|variant| write!(f, "#{variant}"))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Model {
    pub provider: String,
    pub provider_name: String,
    pub id: String,
    pub variants: Vec<String>,
    /// In tokens; 0 if unknown.
    pub context: u64,
    pub price: Option<Price>,
    pub sees_images: bool,
}

impl Model {
    pub fn is(&self, named: &ModelRef) -> bool {
        self.provider == named.provider && self.id == named.id
    }
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Price {
    pub input: f64,
    pub output: f64,
}

#[derive(Debug, Clone)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub model: Option<ModelRef>,
    /// Meant for a person to talk to, not only for other agents.
    pub is_primary: bool,
    /// Meant to be handed tasks by other agents. It may be both.
    pub is_subagent: bool,
    pub rules: Vec<Right>,
}

/// One of OpenCode's slash commands, with what follows its name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SlashCommand {
    pub name: String,
    pub arguments: String,
}

#[derive(Debug, Clone, Default)]
pub struct Prompt {
    pub text: String,
    pub files: Vec<Attachment>,
}

impl Prompt {
    /// The most bytes of text and files in one prompt.
    pub const LIMIT: usize = 16 << 20;
}

#[derive(Debug, Clone)]
pub struct Attachment {
    pub name: String,
    mime: &'static str,
    bytes: Vec<u8>,
}

impl Attachment {
    /// `None` for a kind of file that OpenCode would drop, or choke on in every later turn.
    pub fn new(name: &str, bytes: Vec<u8>) -> Option<Attachment> {
        let mime = match &bytes[..] {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
            other if !other.contains(&0) && str::from_utf8(other).is_ok() => "text/plain",
            _ => return None,
        };
        Some(Attachment { name: name.into(), mime, bytes })
    }

    pub(super) fn mime(&self) -> &'static str {
        self.mime
    }

    pub(super) fn data_url(&self) -> String {
        use base64::Engine;
        format!("data:{};base64,{}", self.mime, base64::engine::general_purpose::STANDARD.encode(&self.bytes))
    }
}

/// One item of a session's history.
#[derive(Debug, Clone)]
pub struct Entry {
    pub id: MessageId,
    pub created: u64,
    pub item: Item,
}

impl Entry {
    pub fn is_prompt(&self) -> bool {
        matches!(self.item, Item::Prompt { .. })
    }

    pub fn step(&self) -> Option<&Step> {
        if let Item::Step(step) = &self.item { Some(step) } else { None }
    }
}

#[derive(Debug, Clone)]
pub enum Item {
    Prompt {
        mark: Option<PromptId>,
        text: String,
        /// The names of its attachments.
        files: Vec<String>,
    },
    /// Input that nobody typed: a reminder, a notice, a request to continue.
    Aside,
    Compaction,
    Step(Step),
    /// The session stopped working here. Only OpenCode 2 records it.
    Rest(Option<StepEnd>),
}

/// One call of the model.
#[derive(Debug, Clone, Default)]
pub struct Step {
    /// The input it answers. Only OpenCode 1 records it.
    pub answers: Option<MessageId>,
    pub text: String,
    pub reasoning: String,
    pub tools: Vec<ToolCall>,
    pub end: StepEnd,
    /// It was to sum the session up, and did not.
    pub is_compaction: bool,
    pub model: Option<ModelRef>,
    pub tokens: Tokens,
    pub cost: f64,
}

#[derive(Debug, Clone)]
pub struct ToolCall {
    /// The same as in `Activity::Tool`.
    pub id: String,
    pub name: String,
    pub detail: String,
    pub status: ToolStatus,
    /// What it gave the model, or why it failed.
    pub output: String,
    /// What it changed in a file, as a patch.
    pub diff: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    InProgress,
    Completed,
    Cancelled,
    #[serde(other)]
    Pending,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum StepEnd {
    #[default]
    Running,
    /// Another step should follow.
    Continues,
    Final,
    /// The provider gave no clear reason, so it is the last step only if none follows.
    Unclear,
    Refused,
    Aborted,
    Failed(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub reasoning: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input + self.output + self.reasoning + self.cache_read + self.cache_write
    }
}

impl std::ops::Add for Tokens {
    type Output = Tokens;

    fn add(self, other: Tokens) -> Tokens {
        Tokens {
            input: self.input + other.input,
            output: self.output + other.output,
            reasoning: self.reasoning + other.reasoning,
            cache_read: self.cache_read + other.cache_read,
            cache_write: self.cache_write + other.cache_write,
        }
    }
}

/// A stretch of history, oldest first.
pub struct Page {
    pub entries: Vec<Entry>,
    /// Leads to the stretch before it.
    pub older: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolStatus {
    Running,
    Completed,
    Error,
}

impl ToolStatus {
    pub(super) fn of(word: &str) -> ToolStatus {
        match word {
            "completed" => ToolStatus::Completed,
            "error" => ToolStatus::Error,
            _ => ToolStatus::Running,
        }
    }
}
