//! What a handler works with. It starts on a thread of its own, where it may wait, and ends on the loop.

use std::sync::Arc;

use super::conversations::Conversation;
use super::outbox::{Post, Trace};
use super::said::Said;
use super::{Bot, Settings};
use crate::error::{Error, Result, fail};
use crate::opencode::{RequestId, Server, sessions};
use crate::project::ProjectSession;
use crate::runner::{Core, Line};
use crate::telegram::{Formatted, User};

pub struct Visit {
    pub said: Said,
    pub me: User,
    pub line: Line<Bot>,
    pub settings: Arc<Settings>,
    pub conversation: Option<Conversation>,
    /// What stands behind the message of ours that was replied to.
    pub trace: Trace,
    /// Whether the card in the trace can still be answered.
    pub is_card_open: bool,
    /// The question that waits for the user's own words there.
    pub awaited_words: Option<(RequestId, usize)>,
    /// Its place in the inbox.
    number: u64,
}

/// What a handler changes. It is stored together with the message's removal, so it happens once.
pub type Ending = Box<dyn FnOnce(&mut Scene) -> Result<()> + Send>;

pub struct Scene<'a> {
    pub bot: &'a mut Bot,
    pub core: &'a mut Core,
    pub said: &'a Said,
}

pub fn then(ending: impl FnOnce(&mut Scene) -> Result<()> + Send + 'static) -> Result<Ending> {
    Ok(Box::new(ending))
}

pub fn say(words: impl Into<Formatted>) -> Result<Ending> {
    tell(None, words.into(), Vec::new())
}

/// Replies with these buttons, each a label and the command that it stands for.
pub fn tell(about: Option<ProjectSession>, words: Formatted, choices: Vec<(String, String)>) -> Result<Ending> {
    then(move |scene| {
        let post = scene.reply().choices(choices).about(about);
        scene.bot.outbox.say(post, words);
        Ok(())
    })
}

pub fn disconnected() -> Error {
    Error::failed("🔌 This chat is not connected to a project. See /servers, then use /server NAME.")
}

impl Visit {
    pub fn new(bot: &Bot, number: u64, said: Said, me: User) -> Visit {
        let trace = said.replied.as_ref().and_then(|it| bot.outbox.trace(said.place.chat, it));
        Visit {
            conversation: bot.conversations.table.get(&said.place).cloned(),
            trace: trace.cloned().unwrap_or_else(|| Trace { session: said.about.clone(), ..Trace::default() }),
            is_card_open: trace.and_then(|it| it.card.as_ref()).is_some_and(|(request, _)| bot.cards.has(request)),
            awaited_words: bot.awaited_words(said.place),
            number,
            line: bot.line.clone(),
            settings: bot.settings.clone(),
            said,
            me,
        }
    }

    pub fn conversation(&self) -> Result<&Conversation> {
        self.conversation.as_ref().ok_or_else(disconnected)
    }

    /// The one behind the message that was replied to, else the conversation's.
    pub fn session(&self) -> Result<ProjectSession> {
        self.trace.session.clone().map_or_else(|| Ok(self.conversation()?.session.clone()), Ok)
    }

    pub fn server(&self, session: &ProjectSession) -> Result<Server> {
        let ways_out = |error: Error| Error::new(error.kind, format!("{error}; /resurrect starts it again"));
        self.line.remote.server_of(session).map_err(ways_out)
    }

    pub fn refuse_if_busy(&self, session: &ProjectSession) -> Result<()> {
        let id = session.id.clone();
        let has_work = self.line.remote.call(move |core| core.has_work(&id))?;
        if has_work || sessions::is_at_work(&self.server(session)?, &session.id)? {
            fail!("⏳ The session is busy, so nothing was done. Wait for it, or use /cancel and /flush.");
        }
        Ok(())
    }

    /// Comes before a step that a handler which runs again after a crash must not repeat.
    pub fn begin_once(&self) -> Result<()> {
        if self.said.has_begun {
            fail!(
                "⚠️ I was stopped in the middle of this, so it may or may not have been done. Check before you repeat it."
            );
        }
        let number = self.number;
        self.line.call(move |bot, _| bot.inbox.note_begun(number))?;
        self.line.remote.flush()
    }

    /// Says something before the handler has ended.
    pub fn remark(&self, words: impl Into<Formatted>) {
        let (post, words) = (Post::to(self.said.place).replying(self.said.id), words.into());
        self.line.post(move |bot, _| bot.outbox.say(post, words));
    }
}

impl Scene<'_> {
    pub fn reply(&self) -> Post {
        Post::to(self.said.place).replying(self.said.id)
    }

    pub fn say(&mut self, words: impl Into<Formatted>) {
        self.bot.outbox.say(self.reply(), words.into());
    }

    pub fn conversation(&mut self) -> Result<&mut Conversation> {
        self.bot.conversations.table.get_mut(&self.said.place).ok_or_else(disconnected)
    }
}
