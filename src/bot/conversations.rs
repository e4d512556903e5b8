//! Which chat or topic talks to which session.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::access::Paired;
use super::outbox::Post;
use super::{Bot, commands};
use crate::error::{Result, fail};
use crate::launch::record;
use crate::opencode::{Session, SessionId};
use crate::project::{Project, ProjectSession};
use crate::runner::Core;
use crate::store::{Batch, Blob, Journal, Table};
use crate::telegram::{Formatted, MessageId, Place};

pub struct Conversations {
    pub table: Table<Place, Conversation>,
    /// What `/sessions` last numbered there.
    pub listings: Table<Place, Vec<SessionId>>,
    /// The sessions that know of Telegram, and since when.
    pub briefed: Table<SessionId, u64>,
    pub choices: Table<(), Choices>,
    /// Where `/launch` has started the sessions that have no topic.
    launched_in: Table<SessionId, Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    pub session: ProjectSession,
    /// The owner also gets what belongs to no other conversation of the project.
    pub is_owner: bool,
    /// Chosen with `/agent`.
    pub agent: Option<String>,
    pub last: Option<LastPrompt>,
}

/// What `!!` stands for.
#[derive(Clone, Serialize, Deserialize)]
pub struct LastPrompt {
    pub text: Blob,
    pub id: Option<MessageId>,
    /// It had to wait, so a `/queue !!` after it is only a habit.
    pub was_queued: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Choices {
    pub notify: Notify,
    /// By project.
    pub thinking: HashMap<String, bool>,
    pub has_imported: bool,
}

/// Whose ends get a notice.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    All,
    #[default]
    Launched,
    Off,
}

impl Conversations {
    pub fn open(journal: &Journal) -> Result<Conversations> {
        Ok(Conversations {
            table: journal.table("bot.conversations")?,
            listings: journal.table("bot.listings")?,
            briefed: journal.table("bot.briefed")?,
            choices: journal.table("bot.choices")?,
            launched_in: journal.table("bot.launches")?,
        })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.table);
        batch.take(&mut self.listings);
        batch.take(&mut self.briefed);
        batch.take(&mut self.choices);
        batch.take(&mut self.launched_in);
    }

    pub fn note_launch(&mut self, session: SessionId, place: Place) {
        self.launched_in.remove_where(|id, _| matches!(record::get(id), Ok(None)));
        self.launched_in.insert(session, place);
    }

    pub fn notify(&self) -> Notify {
        self.choices.get(&()).map(|it| it.notify).unwrap_or_default()
    }
}

impl Conversation {
    pub fn of(session: ProjectSession) -> Conversation {
        Conversation { session, is_owner: false, agent: None, last: None }
    }

    pub fn root(&self) -> &str {
        &self.session.project.root
    }
}

pub fn reconnected(project: &Project, address: &str) -> Formatted {
    Formatted::plain("✅ Reconnected to ").code(&project.directory).text(" at ").code(address)
}

impl Bot {
    fn find_place(&self, is_it: &dyn Fn(&Conversation) -> bool) -> Option<Place> {
        let found = self.conversations.table.iter().filter(|(_, it)| is_it(it));
        let allowed = found.filter(|(place, _)| self.may_write(&Paired::now(), place.chat));
        // A session's own topic comes before the project's owner.
        allowed.min_by_key(|(_, it)| it.is_owner).map(|(place, _)| *place)
    }

    pub(super) fn owner_of(&self, root: &str) -> Option<Place> {
        self.find_place(&|it| it.is_owner && it.root() == root)
    }

    pub(super) fn place_of(&self, session: &SessionId) -> Option<Place> {
        self.find_place(&|it| it.session.id == *session)
    }

    /// The session's conversation, else the project's owner, else the default chat.
    pub(super) fn place_for(&self, session: &ProjectSession) -> Option<Place> {
        let paired = Paired::now();
        let launched_in = self.conversations.launched_in.get(&session.id).filter(|it| self.may_write(&paired, it.chat));
        let own = self.place_of(&session.id).or(launched_in.copied());
        own.or_else(|| self.owner_of(&session.project.root)).or_else(|| self.default_place(&paired))
    }

    pub(super) fn thinks(&self, project: &Project) -> bool {
        let chosen = self.conversations.choices.get(&()).and_then(|it| it.thinking.get(&project.root));
        chosen.copied().unwrap_or(self.settings.thinks)
    }

    pub(super) fn check_free(&self, place: Place, project: &Project) -> Result<()> {
        if self.owner_of(&project.root).is_some_and(|owner| owner != place) {
            fail!("⚠️ Another conversation is connected to it. To take it over: /server --force {}", project.root);
        }
        Ok(())
    }

    /// Makes the place its project's owner, and tells any other that was.
    pub(super) fn take_ownership(&mut self, place: Place, project: &Project) {
        for loser in self.conversations.table.keys_where(|it| it.is_owner && it.root() == project.root) {
            if loser != place {
                self.conversations.table.remove(&loser);
                let words = Formatted::plain("⚠️ Another conversation has taken over ").code(&project.root);
                self.outbox.say(Post::to(loser), words.text(". This one is disconnected."));
            }
        }
        if let Some(conversation) = self.conversations.table.get_mut(&place) {
            conversation.is_owner = true;
        }
    }

    /// `found` is absent for a session that has just been launched, all of whose turns are news.
    pub(super) fn bind(
        &mut self,
        core: &mut Core,
        place: Place,
        session: &ProjectSession,
        found: Option<&Session>,
    ) -> Result<()> {
        let conversation = match self.conversations.table.remove(&place) {
            Some(before) if before.root() == session.project.root => {
                Conversation { session: session.clone(), ..before }
            }
            before => {
                self.conversations.listings.remove(&place);
                Conversation { last: before.and_then(|it| it.last), ..Conversation::of(session.clone()) }
            }
        };
        self.conversations.table.insert(place, conversation);
        for quiet in self.recorder.forget_quiet() {
            self.parcels.forget_answers(quiet);
            self.conversations.listings.remove(&quiet);
        }
        core.follow(session, found.map_or(0, |it| it.updated));
        self.cards.stir();
        // A briefing would make an undo final, so it is left to the next prompt.
        if found.is_some_and(|it| it.undone_from.is_some()) { Ok(()) } else { self.brief(core, place, session) }
    }

    /// After a start, tells each conversation without a sound where it stands.
    pub(super) fn greet_conversations(&mut self, core: &mut Core) {
        core.follow_all(self.conversations.notify() == Notify::All);
        let owners = self.conversations.table.iter().filter(|(_, it)| it.is_owner);
        let (owners, line): (Vec<_>, _) =
            (owners.map(|(place, it)| (*place, it.session.clone())).collect(), self.line.clone());
        core.spawn(move || {
            for (place, ProjectSession { project, .. }) in owners {
                let words = match commands::live_address(&project) {
                    Some(address) => reconnected(&project, &address),
                    None => Formatted::plain("🔄 The server of ")
                        .code(&project.directory)
                        .text(" is unreachable. Use /resurrect, or /server for another."),
                };
                line.post(move |bot, _| bot.outbox.say(Post::to(place).silent(), words));
            }
        });
    }
}
