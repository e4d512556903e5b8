//! All that the stand-in remembers, and how it looks on the wire.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value, json};

use super::rules::Refusal;

pub const BOT_NAME: &str = "standin_bot";

/// A snapshot: it does not follow later edits.
#[derive(Debug, Clone)]
pub struct Message {
    pub id: i64,
    pub chat: i64,
    pub thread: Option<i64>,
    pub from_bot: bool,
    /// The caption, if there is a file.
    pub text: String,
    pub entities: Vec<Entity>,
    pub reply_to: Option<i64>,
    pub silent: bool,
    pub buttons: Vec<Vec<Button>>,
    pub file: Option<File>,
    pub deleted: bool,
    pub edits: usize,
    pub arrived: Instant,
    /// The fields that no edit changes.
    pub(super) wire: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entity {
    pub kind: String,
    /// The text that it covers.
    pub text: String,
    pub wire: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Button {
    pub label: String,
    /// Or the address of its Mini App.
    pub data: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub params: Value,
    /// `None` while it waits, and if it got no answer.
    pub status: Option<u16>,
    pub arrived: Instant,
}

pub enum Fault {
    Refuse(Refusal),
    Hang,
    Drop,
}

#[derive(Default)]
pub struct Chat {
    pub topics: BTreeSet<i64>,
    /// The answer to every call for this chat.
    pub refusal: Option<Refusal>,
}

#[derive(Default)]
pub struct State {
    /// Counts changes, so that a waiter misses none.
    pub version: u64,
    pub token: String,
    pub chats: HashMap<i64, Chat>,
    pub messages: Vec<Message>,
    pub made_topics: Vec<(i64, String)>,
    pub files: HashMap<String, Vec<u8>>,
    pub local_directory: Option<PathBuf>,
    pub callback_answers: HashMap<String, Option<String>>,
    pub updates: Vec<Value>,
    pub last_update_id: i64,
    pub allowed_updates: Vec<Value>,
    pub newest_poll: u64,
    pub previous_poll: Option<(i64, Instant)>,
    pub calls: Vec<Call>,
    pub refusals: Vec<String>,
    pub faults: Vec<(String, Fault)>,
    pub has_webhook: bool,
    pub takes_markup: bool,
    pub has_privacy_mode: bool,
    pub is_down: bool,
    pub is_stopped: bool,
    last_id: i64,
}

pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    pub fn new(token: &str) -> Shared {
        let state = State { token: token.into(), last_id: 1000, last_update_id: 500_000, ..State::default() };
        Shared { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Ignores poisoning, so that a failing test shows its own panic.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.version += 1;
        self.changed.notify_all();
        change(&mut state)
    }

    pub fn wait(&self, deadline: Instant, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |state| !is_over(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl State {
    /// One sequence for all chats, so an id used in the wrong chat finds nothing.
    pub fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn bot_id(&self) -> i64 {
        self.token.split(':').next().and_then(|id| id.parse().ok()).expect("a token such as 123:abc")
    }

    pub fn chat(&mut self, id: i64) -> &mut Chat {
        self.chats.entry(id).or_default()
    }

    pub fn find(&self, chat: i64, id: i64) -> Option<&Message> {
        self.messages.iter().find(|message| message.is_live(chat, id))
    }

    pub fn find_mut(&mut self, chat: i64, id: i64) -> Option<&mut Message> {
        self.messages.iter_mut().find(|message| message.is_live(chat, id))
    }

    /// Gives the message its id, and fills in the sender and the date unless it has them.
    pub fn store(&mut self, mut message: Message, sender: i64) -> Message {
        message.id = self.next_id();
        message.from_bot = sender == self.bot_id();
        message.wire.entry("from").or_insert(self.user_json(sender));
        message.wire.entry("date").or_insert(json!(unix_time()));
        self.messages.push(message.clone());
        message
    }

    pub fn push_update(&mut self, kind: &str, payload: Value) {
        if self.allowed_updates.is_empty() || self.allowed_updates.contains(&json!(kind)) {
            self.last_update_id += 1;
            self.updates.push(json!({"update_id": self.last_update_id, kind: payload}));
        }
    }

    pub fn user_json(&self, id: i64) -> Value {
        let is_bot = id == self.bot_id();
        let username = if is_bot { BOT_NAME.into() } else { format!("user{id}") };
        json!({"id": id, "is_bot": is_bot, "first_name": format!("User {id}"), "username": username})
    }

    pub fn chat_json(&self, id: i64) -> Value {
        match self.chats.get(&id) {
            _ if id > 0 => json!({"id": id, "type": "private", "first_name": format!("User {id}")}),
            Some(chat) if !chat.topics.is_empty() => {
                json!({"id": id, "type": "supergroup", "title": "Team", "is_forum": true})
            }
            _ => json!({"id": id, "type": "supergroup", "title": "Team"}),
        }
    }

    pub fn message_json(&self, message: &Message) -> Value {
        let mut wire = self.json_without_reply(message);
        if let Some(target) = message.reply_to.and_then(|id| self.find(message.chat, id)) {
            wire["reply_to_message"] = self.json_without_reply(target);
            if message.chat < 0 && self.chats[&message.chat].topics.is_empty() {
                wire["message_thread_id"] = json!(target.id);
            }
        } else if let Some(topic) = message.thread.filter(|_| message.chat < 0) {
            wire["reply_to_message"] = json!({
                "message_id": topic, "message_thread_id": topic, "is_topic_message": true, "date": 1,
                "chat": wire["chat"], "from": self.user_json(1), "forum_topic_created": {"name": "Topic"},
            });
        }
        wire
    }

    fn json_without_reply(&self, message: &Message) -> Value {
        let mut wire = Value::Object(message.wire.clone());
        wire["message_id"] = json!(message.id);
        wire["chat"] = self.chat_json(message.chat);
        if let Some(topic) = message.thread {
            wire["message_thread_id"] = json!(topic);
            wire["is_topic_message"] = json!(true);
        }
        let (text, entities) =
            if message.file.is_some() { ("caption", "caption_entities") } else { ("text", "entities") };
        if !message.text.is_empty() {
            wire[text] = json!(message.text);
        }
        if !message.entities.is_empty() {
            wire[entities] = message.entities.iter().map(|entity| entity.wire.clone()).collect();
        }
        wire
    }

    pub fn transcript(&self) -> String {
        let messages = self.messages.iter().map(Message::to_string);
        messages.chain(self.refusals.iter().map(|why| format!("refused: {why}"))).collect::<Vec<_>>().join("\n")
    }
}

impl Message {
    pub(super) fn new(chat: i64, text: &str) -> Message {
        Message {
            id: 0,
            chat,
            thread: None,
            from_bot: false,
            text: text.into(),
            entities: Vec::new(),
            reply_to: None,
            silent: false,
            buttons: Vec::new(),
            file: None,
            deleted: false,
            edits: 0,
            arrived: Instant::now(),
            wire: Map::new(),
        }
    }

    /// The pieces of text under entities of one type, such as `pre`.
    pub fn spans(&self, kind: &str) -> Vec<&str> {
        self.entities.iter().filter(|entity| entity.kind == kind).map(|entity| entity.text.as_str()).collect()
    }

    pub fn labels(&self) -> Vec<&str> {
        self.buttons.iter().flatten().map(|button| button.label.as_str()).collect()
    }

    fn is_live(&self, chat: i64, id: i64) -> bool {
        self.chat == chat && self.id == id && !self.deleted
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let topic = self.thread.map(|thread| format!("/{thread}")).unwrap_or_default();
        let who = if self.from_bot { "bot" } else { "user" };
        write!(f, "{}{topic} #{} {who}: {:?}", self.chat, self.id, self.text.chars().take(600).collect::<String>())?;
        self.file.iter().try_for_each(|file| write!(f, " <{}>", file.name))?;
        self.labels().iter().try_for_each(|label| write!(f, " [{label}]"))?;
        f.write_str(if self.deleted { " (deleted)" } else { "" })
    }
}

pub fn unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}
