//! Which chats the bot may hear and write to, and what they are called now.
//!
//! A group gets a new id when it becomes a supergroup. All our state stays under its first id, and only the calls to
//! Telegram use the new one.

use super::Bot;
use super::access::Paired;
use crate::error::Result;
use crate::log;
use crate::store::{Batch, Journal, Table};
use crate::telegram::{ChatId, Place, UserId};

pub struct Chats {
    moved: Table<ChatId, ChatId>,
    /// The paired people who have used the bot in each group.
    groups: Table<ChatId, Vec<UserId>>,
}

impl Chats {
    pub fn open(journal: &Journal) -> Result<Chats> {
        Ok(Chats { moved: journal.table("bot.moved")?, groups: journal.table("bot.groups")? })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.moved);
        batch.take(&mut self.groups);
    }

    pub fn first_id(&self, chat: ChatId) -> ChatId {
        self.moved.iter().find(|(_, now)| **now == chat).map_or(chat, |(first, _)| *first)
    }

    pub fn current_id(&self, chat: ChatId) -> ChatId {
        self.moved.get(&chat).copied().unwrap_or(chat)
    }
}

impl Bot {
    pub(super) fn admit(&mut self, paired: &Paired, chat: ChatId, user: Option<UserId>) -> bool {
        let Some(person) = user.filter(|it| paired.has(*it)) else {
            return [chat, self.chats.current_id(chat)].iter().any(|&id| self.settings.lists.admit(id, user));
        };
        if chat.is_group() && !self.chats.groups.get(&chat).is_some_and(|it| it.contains(&person)) {
            self.chats.groups.get_or_default(chat).push(person);
        }
        true
    }

    pub(super) fn may_write(&self, paired: &Paired, chat: ChatId) -> bool {
        let lists = &self.settings.lists;
        if !chat.is_group() {
            return paired.has(UserId(chat.0)) || lists.admit(chat, Some(UserId(chat.0)));
        }
        [chat, self.chats.current_id(chat)].iter().any(|id| lists.chats.contains(id))
            || self.chats.groups.get(&chat).is_some_and(|people| people.iter().any(|it| paired.has(*it)))
    }

    /// For what belongs to no conversation.
    pub(super) fn default_place(&self, paired: &Paired) -> Option<Place> {
        let lists = &self.settings.lists;
        let owner = paired.people.first().map(|it| ChatId(it.id.0));
        // Somebody who has listed a single private chat can mean no other.
        let private: Vec<_> = lists.chats.iter().filter(|it| !it.is_group()).copied().collect();
        let only = private.first().copied().filter(|_| private.len() == 1);
        let chat = self.chats.first_id(lists.default_chat.or(owner).or(only)?);
        self.may_write(paired, chat).then_some(Place { chat, thread: None })
    }

    pub(super) fn migrate(&mut self, old: ChatId, new: ChatId) {
        let first = self.chats.first_id(old);
        if self.chats.current_id(first) != new && self.may_write(&Paired::now(), first) {
            log::info(format!("The group {old} is now {new}"));
            self.chats.moved.insert(first, new);
            self.outbox.forget_message_ids(first);
        }
    }
}
