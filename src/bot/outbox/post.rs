//! One message of ours, from before it is sent until nothing can change it any more.

use serde::{Deserialize, Serialize};

use crate::bot::cards::Press;
use crate::bot::said::Said;
use crate::opencode::RequestId;
use crate::project::ProjectSession;
use crate::runner::JobId;
use crate::store::Blob;
use crate::telegram::{Button, ButtonTarget, Formatted, Keyboard, MessageId, Place};
use crate::text;

const PAGE: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PostId(pub(super) u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Post {
    pub place: Place,
    pub reply_to: Option<MessageId>,
    pub is_silent: bool,
    /// It makes no sound if the user is typing in tmux when it leaves.
    #[serde(default)]
    pub(super) spares_the_desk: bool,
    /// When it left without its sound for that reason.
    pub(super) hushed: Option<u64>,
    /// It gives way to all others, and is sent at a gentle pace.
    pub is_minor: bool,
    /// Whether somebody will still revise or delete it.
    pub is_kept: bool,
    /// Opens the reply box with this hint.
    pub asks_reply: Option<String>,
    pub trace: Trace,
    pub(super) keys: Vec<Vec<Key>>,
    /// The page that is shown, if the rows are paged.
    pub(super) page: Option<usize>,
    pub(super) message: Option<MessageId>,
    pub(super) due: Option<Due>,
    /// When it was made.
    pub(super) made: u64,
}

/// What stands behind a message, for those who reply to it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub session: Option<ProjectSession>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<u64>,
    /// A request, and which of its questions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<(RequestId, usize)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reply_box: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Due {
    Text(Formatted),
    File { name: String, content: Blob, caption: Formatted },
    Keys,
    Delete,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    label: String,
    action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// As if it were typed. It can be used again.
    Command(String),
    /// Once.
    Run(Box<Said>),
    Page(usize),
    Stop(JobId),
    SendNow(JobId),
    Unqueue(JobId),
    TakeOver(ProjectSession),
    /// Delivers what is held for this project.
    Release(String),
    Card(RequestId, Press),
    /// Telegram opens this address itself.
    OpenApp(String),
}

impl PostId {
    /// With the code of the button's key.
    pub(super) fn in_button(data: &str) -> Option<(PostId, &str)> {
        let (id, code) = data.split_once(':')?;
        Some((PostId(id.parse().ok()?), code))
    }
}

impl Key {
    pub fn new(label: &str, action: Action) -> Key {
        let label = text::one_line(label, 64);
        Key { label: if label.is_empty() { "…".into() } else { label }, action }
    }

    /// Stands for the action itself, so a tap on a keyboard that has changed since never does something else.
    pub(super) fn code(&self) -> String {
        text::short_id(&serde_json::json!(self.action).to_string())
    }
}

impl Post {
    pub fn to(place: Place) -> Post {
        Post {
            place,
            reply_to: None,
            is_silent: false,
            spares_the_desk: false,
            hushed: None,
            is_minor: false,
            is_kept: false,
            asks_reply: None,
            trace: Trace::default(),
            keys: Vec::new(),
            page: None,
            message: None,
            due: None,
            made: text::now_ms(),
        }
    }

    pub fn replying(self, reply_to: Option<MessageId>) -> Post {
        Post { reply_to, ..self }
    }

    pub fn silent(self) -> Post {
        Post { is_silent: true, ..self }
    }

    /// For what nobody in the chat has asked for.
    pub fn unasked(self) -> Post {
        Post { spares_the_desk: true, ..self }
    }

    pub fn kept(self) -> Post {
        Post { is_kept: true, ..self }
    }

    pub fn minor(self) -> Post {
        Post { is_minor: true, ..self.silent().kept() }
    }

    pub fn about(mut self, session: Option<ProjectSession>) -> Post {
        self.trace.session = session;
        self
    }

    pub fn keys(self, keys: Vec<Vec<Key>>) -> Post {
        Post { keys, ..self }
    }

    /// A row for each label and its command, in pages.
    pub fn choices(self, choices: Vec<(String, String)>) -> Post {
        let rows: Vec<_> =
            choices.into_iter().map(|(label, text)| vec![Key::new(&label, Action::Command(text))]).collect();
        Post { page: (rows.len() > PAGE).then_some(0), ..self.keys(rows) }
    }

    fn shown_keys(&self) -> Vec<Vec<Key>> {
        let Some(page) = self.page else { return self.keys.clone() };
        let turn = |to: usize, label| (to * PAGE < self.keys.len()).then(|| Key::new(label, Action::Page(to)));
        let turns =
            page.checked_sub(1).and_then(|it| turn(it, "◀ Previous")).into_iter().chain(turn(page + 1, "Next ▶"));
        self.keys.iter().skip(page * PAGE).take(PAGE).cloned().chain([turns.collect()]).collect()
    }

    pub(super) fn keyboard(&self, id: PostId) -> Keyboard {
        let button = |key: &Key| {
            let target = match &key.action {
                Action::OpenApp(url) => ButtonTarget::WebApp { url: url.clone() },
                _ => ButtonTarget::CallbackData(format!("{}:{}", id.0, key.code())),
            };
            Button { text: key.label.clone(), target }
        };
        self.shown_keys().iter().map(|row| row.iter().map(button).collect()).collect()
    }

    pub(super) fn action(&self, code: &str) -> Option<Action> {
        let shown = self.shown_keys();
        shown.iter().chain(&self.keys).flatten().find(|it| it.code() == code).map(|it| it.action.clone())
    }
}
