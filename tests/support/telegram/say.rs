//! Builds a message from a user.

use std::time::Duration;

use serde_json::{Value, json};

use super::rules::read_entities;
use super::state::{File, Message, Shared, unix_time};

#[must_use = "nothing is said before `send`"]
pub struct Say<'a> {
    shared: &'a Shared,
    message: Message,
    user: i64,
}

impl<'a> Say<'a> {
    pub(super) fn new(shared: &'a Shared, chat: i64, text: &str) -> Say<'a> {
        Say { shared, message: Message::new(chat, text), user: chat.max(1) }
    }

    /// By default a private chat's own user, and user 1 in a group.
    pub fn user(self, user: i64) -> Self {
        Say { user, ..self }
    }

    /// Creates the topic if need be.
    pub fn topic(mut self, thread: i64) -> Self {
        self.message.thread = Some(thread);
        self
    }

    /// Also goes to that message's topic.
    pub fn reply_to(mut self, target: &Message) -> Self {
        (self.message.reply_to, self.message.thread) = (Some(target.id), target.thread);
        self
    }

    /// An array in the wire form.
    pub fn entities(mut self, entities: Value) -> Self {
        self.message.entities = read_entities(&self.message.text, &entities).expect("valid entities");
        self
    }

    pub fn ago(self, age: Duration) -> Self {
        self.field("date", json!(unix_time() - age.as_secs()))
    }

    pub fn album(self, id: &str) -> Self {
        self.field("media_group_id", json!(id))
    }

    /// An empty name is left out.
    pub fn document(mut self, name: &str, bytes: &[u8]) -> Self {
        let mut document = self.attach(name, bytes);
        if !name.is_empty() {
            document["file_name"] = json!(name);
        }
        self.field("document", document)
    }

    pub fn photo(mut self, bytes: &[u8]) -> Self {
        let mut sizes = json!([self.attach("", b"thumbnail"), self.attach("", bytes)]);
        for (index, side) in [90, 1280].into_iter().enumerate() {
            sizes[index]["width"] = json!(side);
            sizes[index]["height"] = json!(side);
        }
        self.field("photo", sizes)
    }

    pub fn voice(mut self) -> Self {
        let voice = self.attach("", b"OggS");
        self.field("voice", voice)
    }

    /// Any other field of the wire form, such as `quote`, `sender_chat`, `sticker` or `rich_message`.
    pub fn field(mut self, name: &str, value: Value) -> Self {
        self.message.wire.insert(name.into(), value);
        self
    }

    pub fn send(self) -> Message {
        self.shared.change(|state| {
            state.chat(self.message.chat).topics.extend(self.message.thread);
            let message = state.store(self.message, self.user);
            state.push_update("message", state.message_json(&message));
            message
        })
    }

    fn attach(&mut self, name: &str, bytes: &[u8]) -> Value {
        self.message.file = Some(File { name: name.into(), bytes: bytes.into() });
        self.shared.change(|state| {
            let id = format!("file{}", state.next_id());
            state.files.insert(id.clone(), bytes.into());
            json!({"file_id": id, "file_unique_id": id, "file_size": bytes.len()})
        })
    }
}
