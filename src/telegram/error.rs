//! Failures, sorted by what the caller should do next.

use std::fmt;
use std::time::Duration;

use super::wire::ChatId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// Try again after this long.
    RateLimited(Duration),
    /// Try again, backing off. A send may have gone through all the same.
    Transient(String),
    /// Another program polls with this token.
    Conflict,
    /// Polling works again once the webhook is deleted.
    WebhookActive,
    BadToken,
    /// Send the text again without entities.
    Formatting(String),
    /// The group lives on under this id.
    Migrated(ChatId),
    /// Deleted, or closed to the bot.
    TopicGone,
    /// Blocked, kicked or never met: stop sending.
    ChatUnreachable(String),
    /// The message was deleted, or can no longer be changed.
    MessageGone,
    /// The same request would fail again.
    Refused(String),
}

impl Error {
    /// Telegram has no codes finer than the status, and its wording drifts, so this looks for short phrases.
    pub(super) fn from_refusal(status: u16, description: String) -> Error {
        let lowercase = description.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
        match status {
            401 => Error::BadToken,
            // The public server's answer to a malformed token.
            404 if !says(&["method"]) => Error::BadToken,
            403 => Error::ChatUnreachable(description),
            409 if says(&["webhook"]) => Error::WebhookActive,
            409 => Error::Conflict,
            408 | 500.. => Error::Transient(description),
            // First, because it quotes a URL, which can hold any other phrase.
            _ if says(&["entity", "entities"]) && status == 400 => Error::Formatting(description),
            _ if says(&["temporarily unavailable"]) => Error::Transient(description),
            _ if says(&["thread not found", "topic_deleted", "topic_id_invalid", "topic_closed"]) => Error::TopicGone,
            _ if says(&["chat not found", "peer_id_invalid"]) => Error::ChatUnreachable(description),
            _ if says(&["to edit not found", "to delete not found", "message_id_invalid"]) => Error::MessageGone,
            _ if says(&["can't be edited", "can't be deleted"]) => Error::MessageGone,
            _ => Error::Refused(description),
        }
    }

    pub(super) fn too_large(limit: u64, action: &str) -> Error {
        Error::Refused(format!("the file is over the {} MB that a Telegram bot can {action}", limit >> 20))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::RateLimited(wait) => write!(f, "Telegram asks for a pause of {} s", wait.as_secs()),
            Error::Transient(why) => write!(f, "Telegram is not available: {why}"),
            Error::Conflict => f.write_str("another program is polling Telegram with this bot token"),
            Error::WebhookActive => f.write_str("a webhook is taking this bot's messages"),
            Error::BadToken => f.write_str("the bot token is not valid; @BotFather shows the current one"),
            Error::Formatting(why) => write!(f, "Telegram refused the formatting: {why}"),
            Error::Migrated(chat) => write!(f, "the group now has the id {chat}"),
            Error::TopicGone => f.write_str("the topic is closed, or no longer exists"),
            Error::ChatUnreachable(why) => write!(f, "the bot cannot write to this chat: {why}"),
            Error::MessageGone => f.write_str("the message is gone or can no longer be changed"),
            Error::Refused(why) => f.write_str(why),
        }
    }
}

impl From<Error> for crate::error::Error {
    fn from(error: Error) -> crate::error::Error {
        crate::error::Error::failed(error.to_string())
    }
}
