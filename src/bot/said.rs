//! What a user has said, cut down to what the bot needs and stores.

use serde::{Deserialize, Serialize};

use super::commands::{self, Typed};
use crate::project::ProjectSession;
use crate::telegram::{IncomingFile, Message, MessageId, Place, User, UserId};
use crate::text;

const LONGEST_MESSAGE: usize = 4096;
/// Clients cut a long paste near the limit, not always at it.
const LIKELY_CUT: usize = 3000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Said {
    pub place: Place,
    /// What an answer replies to. A button's command has none.
    pub id: Option<MessageId>,
    pub user: Option<UserId>,
    /// Unix time, by Telegram's clock.
    pub date: u64,
    /// With the Markdown that was typed.
    pub text: String,
    pub files: Vec<IncomingFile>,
    pub voice: Option<IncomingFile>,
    /// The kind of message, if it is one that the bot cannot pass on.
    pub unsupported: Option<String>,
    pub replied: Option<Replied>,
    /// Whose words they are, if not the user's. A stored button's code must not change, so it is left out if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarded_from: Option<String>,
    /// Whether it may have waited while the bot was down.
    pub is_backlog: bool,
    pub is_forum: bool,
    /// The session behind the button that it came from.
    pub about: Option<ProjectSession>,
    /// Whether its handler has come to something that must not be done twice.
    pub has_begun: bool,
    /// What may be on its way to complete it.
    pub sequel: Option<Sequel>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replied {
    pub id: MessageId,
    pub author: String,
    pub is_from_bot: bool,
    /// The part that the user selected, else all.
    pub text: String,
    /// Stands for its whole text as shown.
    pub digest: String,
    pub file: Option<IncomingFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sequel {
    Album(String),
    /// The rest of a paste, and what the cut has swallowed.
    Paste(String),
}

impl Said {
    /// `None` for a service message.
    pub fn of(message: &Message, place: Place, is_backlog: bool) -> Option<Said> {
        let elsewhere = message.replied_elsewhere();
        let replied = elsewhere.as_ref().or(message.replied_to()).map(|target| Replied {
            id: target.id,
            author: target.from.as_ref().map_or_else(|| "unknown".into(), |it| it.name()),
            is_from_bot: target.sender().is_some_and(|it| it.is_bot),
            text: message.quote.as_ref().map_or_else(|| target.markdown(), |it| it.text.clone()),
            digest: text::short_id(target.plain_text().trim()),
            file: target.file(),
        });
        let paste = match message.plain_text().encode_utf16().count() {
            LONGEST_MESSAGE => Some(""),
            LIKELY_CUT.. => Some("\n"),
            _ => None,
        };
        let said = Said {
            id: Some(message.id),
            user: message.sender().map(|it| it.id),
            date: message.date,
            files: message.file().into_iter().collect(),
            voice: message.voice(),
            unsupported: message.unsupported_kind().map(String::from),
            replied,
            forwarded_from: message.forwarded_from(),
            is_backlog,
            is_forum: message.chat.is_forum,
            sequel: message.media_group_id.clone().map(Sequel::Album).or(paste.map(|it| Sequel::Paste(it.into()))),
            ..Said::command(place, message.markdown())
        };
        (!said.text.is_empty() || !said.files.is_empty() || said.unsupported.is_some()).then_some(said)
    }

    /// As if it had just been typed there.
    pub fn command(place: Place, text: String) -> Said {
        Said {
            place,
            id: None,
            user: None,
            date: text::now_ms() / 1000,
            text,
            files: Vec::new(),
            voice: None,
            unsupported: None,
            replied: None,
            forwarded_from: None,
            is_backlog: false,
            is_forum: false,
            about: None,
            has_begun: false,
            sequel: None,
        }
    }

    /// Somebody else's words are never a command.
    pub fn typed(&self, me: &User) -> Typed<'_> {
        if self.forwarded_from.is_some() { Typed::Prompt(&self.text) } else { commands::parse(&self.text, me) }
    }

    /// Takes in the next message if that completes this one.
    pub fn join(&mut self, next: &Said) -> bool {
        let target = |it: &Said| it.replied.as_ref().map(|it| it.id);
        let is_text = next.files.is_empty() && next.unsupported.is_none();
        let separator = match &self.sequel {
            _ if next.user != self.user || next.date.abs_diff(self.date) > 60 => return false,
            _ if next.forwarded_from != self.forwarded_from => return false,
            Some(Sequel::Album(_)) if next.sequel == self.sequel => "\n\n",
            Some(Sequel::Paste(separator)) if is_text && target(next).is_none_or(|it| Some(it) == target(self)) => {
                separator
            }
            _ => return false,
        };
        let separator = if self.text.is_empty() || next.text.is_empty() { "" } else { separator };
        self.text = format!("{}{separator}{}", self.text, next.text);
        self.files.extend_from_slice(&next.files);
        self.unsupported = self.unsupported.take().or_else(|| next.unsupported.clone());
        (self.sequel, self.date) = (next.sequel.clone(), next.date);
        true
    }
}
