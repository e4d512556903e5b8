//! What has been said and not yet dealt with. Each place's messages take turns, and places never wait for each other.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::access::Paired;
use super::commands::{self, Typed};
use super::outbox::{Action, Key};
use super::said::{Replied, Said};
use super::visit::{Ending, Scene, Visit, then};
use super::{Bot, complaint, legacy};
use crate::error::Result;
use crate::runner::{Core, guarded};
use crate::store::{Batch, Journal, Table};
use crate::telegram::{Message, Place, User};
use crate::{log, text};

const STALE: Duration = Duration::from_secs(600);
/// After this, a slow command no longer holds up one that cannot wait.
const OVERTAKE: Duration = Duration::from_millis(500);

const RECEIPT_PATIENCE: Duration = Duration::from_secs(45);

pub struct Inbox {
    table: Table<u64, Said>,
    running: HashSet<u64>,
    /// When each came, or last grew.
    arrivals: HashMap<u64, Instant>,
    /// Where a command that steers was skipped. What has waited behind it would run in the wrong place.
    astray: HashSet<Place>,
}

impl Inbox {
    pub fn open(journal: &Journal) -> Result<Inbox> {
        let mut table: Table<u64, Said> = journal.table("bot.inbox")?;
        table.edit_where(|_| true, |it| it.is_backlog = true);
        Ok(Inbox { table, running: HashSet::new(), arrivals: HashMap::new(), astray: HashSet::new() })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.table);
    }

    pub fn is_working(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.table.values().map(|it| it.place)
    }

    pub fn note_begun(&mut self, id: u64) {
        if let Some(said) = self.table.get_mut(&id) {
            said.has_begun = true;
        }
    }

    pub fn push(&mut self, core: &mut Core, said: Said) {
        let id = core.serial();
        self.table.insert(id, said);
        self.arrivals.insert(id, core.now);
    }

    fn reason_to_skip(&mut self, said: &Said, me: &User) -> Option<&'static str> {
        let typed = said.typed(me);
        let does_nothing = match &typed {
            Typed::Command { name, .. } => matches!(&**name, "comment" | "start" | "shutdown"),
            other => *other == Typed::ForAnotherBot,
        };
        if !said.is_backlog {
            self.astray.remove(&said.place);
            None
        } else if does_nothing {
            None
        } else if (text::now_ms() / 1000).saturating_sub(said.date) > STALE.as_secs() {
            self.astray.extend(commands::steers(&typed).then_some(said.place));
            Some("while I was down")
        } else {
            self.astray.contains(&said.place).then_some("after a command that did not run")
        }
    }
}

impl Bot {
    pub(super) fn take_message(&mut self, core: &mut Core, paired: &Paired, message: &Message, is_backlog: bool) {
        if let Some(new) = message.migrate_to_chat_id {
            self.migrate(message.chat.id, new);
        }
        if let Some(old) = message.migrate_from_chat_id {
            self.migrate(old, message.chat.id);
        }
        let place = Place { chat: self.chats.first_id(message.chat.id), ..message.place() };
        let Some(said) = Said::of(message, place, is_backlog) else { return };
        if !self.admit(paired, place.chat, said.user) {
            return log::debug(|| format!("ignored a message in chat {} from {:?}", place.chat, said.user));
        }
        legacy::log_message(&self.settings, "in", place.chat, said.user, &said.text);
        self.outbox.reopen(place.chat);
        let is_command = matches!(self.read(&said), Typed::Command { name, .. } if commands::find(&name).is_some());
        let inbox = &mut self.inbox;
        let last = inbox.table.iter().rfind(|(_, it)| it.place == place && it.user == said.user).map(|(id, _)| *id);
        match last.filter(|id| !is_command && !inbox.running.contains(id)) {
            Some(id) if inbox.table.get_mut(&id).is_some_and(|it| it.join(&said)) => {
                inbox.arrivals.insert(id, core.now);
            }
            _ => inbox.push(core, said),
        }
    }

    fn read<'a>(&self, said: &'a Said) -> Typed<'a> {
        self.me.as_ref().map_or(Typed::Prompt(&said.text), |me| said.typed(me))
    }

    pub(super) fn start_visits(&mut self, core: &mut Core) {
        let Some(me) = self.me.clone().filter(|_| !self.inbox.table.is_empty()) else { return };
        let (mut taken, mut due) = (HashSet::new(), Vec::new());
        for (id, said) in self.inbox.table.iter() {
            let is_first = taken.insert(said.place);
            let arrived = *self.inbox.arrivals.entry(*id).or_insert(core.now);
            let is_urgent = || matches!(self.read(said), Typed::Command { name, .. } if commands::is_urgent(&name));
            // Which session a reply is for is known only once Telegram has confirmed the message before it.
            let is_early = |it: &Replied| it.is_from_bot && self.outbox.may_be_unconfirmed(said.place.chat, it.id);
            if self.inbox.running.contains(id) {
                continue;
            }
            let knows_its_session =
                !said.replied.as_ref().is_some_and(is_early) || core.is_due(arrived + RECEIPT_PATIENCE);
            let has_its_turn = is_first || (is_urgent() && core.is_due(arrived + OVERTAKE));
            let is_complete = said.sequel.is_none() || core.is_due(arrived + self.settings.join);
            if knows_its_session && has_its_turn && is_complete {
                due.push((*id, said.clone()));
            }
        }
        for (id, said) in due {
            self.inbox.running.insert(id);
            let skipped = self.inbox.reason_to_skip(&said, &me);
            let visit = Visit::new(self, id, said, me.clone());
            core.spawn(move || {
                let ending = guarded(|| skipped.map_or_else(|| commands::dispatch(&visit), offer_to_run));
                let (line, said) = (visit.line.clone(), visit.said);
                line.post(move |bot, core| bot.end_visit(core, id, &said, ending));
            });
        }
    }

    /// The message leaves the inbox in the same commit that stores what came of it.
    fn end_visit(&mut self, core: &mut Core, id: u64, said: &Said, ending: Result<Ending>) {
        self.inbox.table.remove(&id);
        self.inbox.running.remove(&id);
        self.inbox.arrivals.remove(&id);
        let mut scene = Scene { bot: self, core, said };
        if let Err(error) = guarded(|| ending?(&mut scene)) {
            scene.say(complaint(&error));
        }
    }
}

fn offer_to_run(why: &'static str) -> Result<Ending> {
    then(move |scene| {
        let age = text::age(scene.said.date * 1000, text::now_ms());
        let again = Said { is_backlog: false, sequel: None, ..scene.said.clone() };
        let post = scene.reply().keys(vec![vec![Key::new("Run it now", Action::Run(again.into()))]]);
        scene.bot.outbox.say(post, format!("💤 This was sent {age}, {why}, so it was skipped."));
        Ok(())
    })
}
