//! What Telegram sends us. Everything here reads back what it writes, so it can be stored.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::entity::Entity;
use super::{rich, typed};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids!(ChatId, UserId, MessageId, ThreadId);

impl ChatId {
    pub fn is_group(self) -> bool {
        self.0 < 0
    }
}

/// A field of a message and its name for people. A venue has a `location` too, so it comes first.
const UNSUPPORTED_KINDS: &[(&str, &str)] = &[
    ("voice", "voice message"),
    ("video_note", "video message"),
    ("video", "video"),
    ("animation", "GIF"),
    ("audio", "music file"),
    ("sticker", "sticker"),
    ("venue", "venue"),
    ("location", "location"),
    ("contact", "contact"),
    ("poll", "poll"),
    ("checklist", "checklist"),
    ("dice", "dice roll"),
    ("game", "game"),
    ("story", "story"),
    ("paid_media", "paid post"),
];

/// A chat, or one topic of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub chat: ChatId,
    pub thread: Option<ThreadId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub update_id: i64,
    pub message: Option<Message>,
    pub callback_query: Option<CallbackQuery>,
    /// Why the update could not be read. It has to be confirmed like any other.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    #[serde(rename = "message_id")]
    pub id: MessageId,
    /// Unix time; 0 in a tap on a message that is gone, which also lacks its topic.
    pub date: u64,
    pub chat: Chat,
    /// With `sender_chat` set, this is a placeholder that all of Telegram shares.
    pub from: Option<User>,
    pub sender_chat: Option<Chat>,
    pub media_group_id: Option<String>,
    pub quote: Option<Quote>,
    pub migrate_to_chat_id: Option<ChatId>,
    pub migrate_from_chat_id: Option<ChatId>,
    message_thread_id: Option<ThreadId>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Box<Message>>,
    #[serde(alias = "caption")]
    text: Option<String>,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    rich_message: Option<Value>,
    document: Option<Attachment>,
    #[serde(default)]
    photo: Vec<Attachment>,
    /// Fields that matter only by being there.
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallbackQuery {
    pub id: String,
    pub from: User,
    pub message: Option<Message>,
    #[serde(default)]
    pub data: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: UserId,
    #[serde(default)]
    pub is_bot: bool,
    #[serde(default)]
    pub first_name: String,
    pub last_name: Option<String>,
    pub username: Option<String>,
    /// Only from `getMe`: false while privacy mode hides most group messages from the bot.
    #[serde(default)]
    pub can_read_all_group_messages: bool,
    /// Only from `getMe`: whether its private chats have topics.
    #[serde(default)]
    pub has_topics_enabled: bool,
}

impl User {
    /// `@username`, else the full name.
    pub fn name(&self) -> String {
        let full = format!("{} {}", self.first_name, self.last_name.as_deref().unwrap_or_default());
        let full = Some(full.trim()).filter(|it| !it.is_empty()).unwrap_or("unknown");
        self.username.as_ref().map_or_else(|| full.into(), |it| format!("@{it}"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chat {
    pub id: ChatId,
    #[serde(rename = "type")]
    pub kind: ChatKind,
    pub title: Option<String>,
    #[serde(default)]
    pub is_forum: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatKind {
    Private,
    Group,
    Supergroup,
    Channel,
    #[serde(other)]
    Other,
}

/// The part of the replied message that the user selected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    pub text: String,
}

/// The name and the type are whatever the sender chose.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncomingFile {
    pub id: String,
    pub name: String,
    pub size: Option<u64>,
    pub mime: Option<String>,
    pub is_photo: bool,
}

/// A document, or one size of a photo.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Attachment {
    file_id: String,
    file_name: Option<String>,
    file_size: Option<u64>,
    mime_type: Option<String>,
    width: Option<u64>,
}

impl Update {
    /// Asking from here confirms this update. Go by the last one received: ids can start again lower.
    pub fn next_offset(&self) -> i64 {
        self.update_id.saturating_add(1)
    }

    /// `None` only without an id, and then there is nothing to confirm.
    pub(super) fn read(raw: &Value) -> Option<Update> {
        let update_id = raw["update_id"].as_i64()?;
        let unreadable = |why: String| Update { update_id, message: None, callback_query: None, unreadable: Some(why) };
        Some(Update::deserialize(raw).unwrap_or_else(|error| unreadable(error.to_string())))
    }
}

impl Message {
    /// Outside forums a thread id only names a chain of replies.
    pub fn place(&self) -> Place {
        Place { chat: self.chat.id, thread: self.message_thread_id.filter(|_| self.is_topic_message) }
    }

    /// `None` for somebody who writes in the name of a group or a channel.
    pub fn sender(&self) -> Option<&User> {
        self.from.as_ref().filter(|_| self.sender_chat.is_none())
    }

    pub fn voice(&self) -> Option<IncomingFile> {
        let voice = Attachment::deserialize(self.others.get("voice")?).ok()?;
        Some(IncomingFile { id: voice.file_id, size: voice.file_size, ..IncomingFile::default() })
    }

    /// In a topic, a message that replies to nothing comes as a reply to the topic's creation.
    pub fn replied_to(&self) -> Option<&Message> {
        self.reply_to_message.as_deref().filter(|target| !target.others.contains_key("forum_topic_created"))
    }

    /// The target of a reply across topics or chats. Telegram gives only its file and the quoted part of its text.
    pub fn replied_elsewhere(&self) -> Option<Message> {
        let mut target = self.others.get("external_reply").filter(|it| it.is_object())?.clone();
        // Each chat numbers its own messages, so one from another gets a number that none here has.
        if target["chat"]["id"] != self.chat.id.0 || target["message_id"].is_null() {
            target["message_id"] = i32::MAX.into();
        }
        target["chat"] = json!({"id": self.chat.id.0, "type": "other"});
        target["date"] = self.date.into();
        target["from"] = target["origin"]["sender_user"].clone();
        Message::deserialize(&target).ok()
    }

    /// Whose words these are, if the sender has forwarded somebody else's.
    pub fn forwarded_from(&self) -> Option<String> {
        let origin = self.others.get("forward_origin")?;
        if let Ok(author) = User::deserialize(&origin["sender_user"]) {
            return self.sender().is_none_or(|it| it.id != author.id).then(|| author.name());
        }
        let names = [&origin["sender_user_name"], &origin["sender_chat"]["title"], &origin["chat"]["title"]];
        Some(names.into_iter().find_map(Value::as_str).unwrap_or("unknown").into())
    }

    /// The text or caption with the Markdown that the user typed; empty if there is none.
    pub fn markdown(&self) -> String {
        typed::markdown(&self.plain_text(), &self.entities)
    }

    /// The text or caption as shown. A rich message has no plain form, and comes as Markdown.
    pub fn plain_text(&self) -> String {
        self.text.clone().or_else(|| self.rich_message.as_ref().map(rich::markdown)).unwrap_or_default()
    }

    pub fn file(&self) -> Option<IncomingFile> {
        // A GIF comes with a `document` too.
        let document = self.document.as_ref().filter(|_| self.unsupported_kind().is_none());
        let file = document.or_else(|| self.photo.iter().max_by_key(|size| size.width))?;
        let (name, mime) = match document {
            Some(_) => (file.file_name.as_deref().filter(|name| !name.is_empty()), file.mime_type.as_deref()),
            None => (Some("photo.jpg"), Some("image/jpeg")),
        };
        Some(IncomingFile {
            id: file.file_id.clone(),
            name: name.unwrap_or("upload.bin").into(),
            size: file.file_size,
            mime: mime.map(String::from),
            is_photo: document.is_none(),
        })
    }

    /// What the user sent, if it is neither text nor a file; it reads well after "a". `None` for service messages.
    pub fn unsupported_kind(&self) -> Option<&'static str> {
        UNSUPPORTED_KINDS.iter().find(|(field, _)| self.others.contains_key(*field)).map(|(_, name)| *name)
    }
}
