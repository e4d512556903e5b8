//! A card for each request of any agent. The runner's list is the truth, and the cards are made to match it.

mod answering;
mod layout;

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::answering::{Press, Wish};
use super::Bot;
use super::access::Paired;
use super::outbox::{Key, Post, PostId};
use crate::error::{Kind, Result};
use crate::opencode::pending::Pending;
use crate::opencode::{Asks, Reply, RequestId};
use crate::project::ProjectSession;
use crate::runner::{Core, guarded};
use crate::store::{Batch, Blob, Journal, Table};
use crate::telegram::{Formatted, Place};
use crate::text;

pub struct Cards {
    table: Table<RequestId, Card>,
    /// Those whose excerpt is being read, or whose reply is on its way.
    busy: HashSet<RequestId>,
    is_stirred: bool,
}

#[derive(Serialize, Deserialize)]
struct Card {
    /// Orders the cards by age.
    number: u64,
    place: Place,
    /// Of the server that asks.
    url: String,
    session: ProjectSession,
    title: String,
    excerpt: String,
    asks: Asks,
    /// One for each question, or one for the permission.
    slots: Vec<Slot>,
    /// The messages and files with what is too long for the card itself.
    annexes: Vec<PostId>,
    /// Decided here, and not yet taken by OpenCode.
    verdict: Option<Reply>,
    /// Why the last reply failed.
    trouble: Option<String>,
    #[serde(default)]
    has_rung: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Slot {
    post: Option<PostId>,
    ticks: HashSet<usize>,
    own_words: Option<String>,
    is_settled: bool,
    /// The message that has opened the reply box.
    reply_box: Option<PostId>,
}

impl Cards {
    pub fn open(journal: &Journal) -> Result<Cards> {
        Ok(Cards { table: journal.table("bot.cards")?, busy: HashSet::new(), is_stirred: true })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.table);
    }

    /// The requests, or the places for them, may have changed.
    pub fn stir(&mut self) {
        self.is_stirred = true;
    }

    pub fn has(&self, request: &RequestId) -> bool {
        self.table.contains_key(request)
    }
}

impl Card {
    fn post(&self, request: &RequestId, slot: usize) -> Post {
        let mut post = Post::to(self.place).kept().about(Some(self.session.clone()));
        post.trace.card = Some((request.clone(), slot));
        post
    }
}

impl Bot {
    pub(super) fn tend_cards(&mut self, core: &mut Core) {
        self.ring_for_hushed_cards(core);
        if !std::mem::take(&mut self.cards.is_stirred) {
            return;
        }
        let is_new = |it: &&Pending| !self.cards.has(&it.request.id) && !self.cards.busy.contains(&it.request.id);
        for pending in core.requests().filter(is_new).cloned().collect::<Vec<_>>() {
            self.prepare_card(core, pending);
        }
        let open: HashSet<_> = core.requests().map(|it| it.request.id.clone()).collect();
        let idle = self.cards.table.iter().filter(|(id, it)| !self.cards.busy.contains(id) && core.knows(&it.url));
        for (id, verdict) in idle.map(|(id, it)| (id.clone(), it.verdict.clone())).collect::<Vec<_>>() {
            match (open.contains(&id), verdict) {
                (true, None) => {}
                (true, Some(verdict)) => self.send_verdict(core, id, verdict),
                // With a verdict, we were stopped between giving it and hearing back.
                (false, verdict) => self.close_card(&id, verdict.is_some()),
            }
        }
    }

    /// An edit makes no sound, so this takes a message of its own, which goes with the card.
    fn ring_for_hushed_cards(&mut self, core: &mut Core) {
        for id in self.cards.table.keys_where(|it| !it.has_rung && it.verdict.is_none()) {
            let first = self.cards.table[&id].slots.first().and_then(|it| it.post);
            let Some((since, message)) = first.and_then(|it| self.outbox.hushed(it)) else { continue };
            let left = self.settings.ring.saturating_sub(Duration::from_millis(text::now_ms().saturating_sub(since)));
            if !core.is_due(core.now + left) || !core.requests().any(|it| it.request.id == id) {
                continue;
            }
            let Some(card) = self.cards.table.get_mut(&id) else { continue };
            let open = card.first_open_slot();
            let words = Formatted::plain("🔔 Still waiting for you: ").bold(&card.title);
            card.annexes.push(self.outbox.show(card.post(&id, open).replying(Some(message)), words));
            card.has_rung = true;
        }
    }

    /// Where the turn was asked for, else where its session belongs.
    fn place_for_card(&self, core: &Core, session: &ProjectSession) -> Option<Place> {
        let running = core.jobs_of(&session.id).filter(|(_, job)| job.has_started());
        let mut asked_in = running.filter_map(|(id, _)| self.errands.table.get(&id)).map(|it| it.place);
        asked_in.find(|it| self.may_write(&Paired::now(), it.chat)).or_else(|| self.place_for(session))
    }

    fn prepare_card(&mut self, core: &mut Core, pending: Pending) {
        let Some(place) = self.place_for_card(core, &ProjectSession::of(&pending.asker.top)) else { return };
        let count = self.settings.history;
        if count == 0 || matches!(pending.request.asks, Asks::Permission(_)) {
            return self.open_card(core, place, pending, String::new());
        }
        self.cards.busy.insert(pending.request.id.clone());
        let line = self.line.clone();
        core.spawn(move || {
            // A question without its context is better than none.
            let page = guarded(|| pending.server.history(&pending.request.session, count + 2, None));
            let excerpt = page.map(|it| layout::excerpt(&it.entries, count)).unwrap_or_default();
            line.post(move |bot, core| {
                bot.cards.busy.remove(&pending.request.id);
                if core.requests().any(|it| it.request.id == pending.request.id) {
                    bot.open_card(core, place, pending, excerpt);
                }
            });
        });
    }

    fn open_card(
        &mut self,
        core: &mut Core,
        place: Place,
        Pending { request, asker, server }: Pending,
        excerpt: String,
    ) {
        let helper = asker.session.parent.as_ref().map(|_| format!(" › {}", asker.session.name)).unwrap_or_default();
        let count = if let Asks::Question { questions } = &request.asks { questions.len().max(1) } else { 1 };
        let mut card = Card {
            number: core.serial(),
            place,
            url: server.endpoint().url.clone(),
            session: ProjectSession::of(&asker.top),
            title: text::one_line(&format!("{}{helper}", asker.top.name), 160),
            excerpt,
            asks: request.asks,
            slots: std::iter::repeat_with(Slot::default).take(count).collect(),
            annexes: Vec::new(),
            verdict: None,
            trouble: None,
            has_rung: false,
        };
        for at in 0..count {
            let post = card.post(&request.id, at);
            if let Some(diff) = card.long_diff() {
                let file = Blob::Inline(diff.into());
                card.annexes.push(self.outbox.send_file(
                    post.clone().silent(),
                    "change.diff",
                    file,
                    "The change to approve.",
                ));
            }
            if let Some(annex) = card.annex(at) {
                card.annexes.extend(self.outbox.say_all(post.clone().silent(), annex));
            }
            let post =
                if at == 0 { post.unasked() } else { post.silent() }.keys(self.card_keys(&card, &request.id, at));
            card.slots[at].post = Some(self.outbox.show(post, card.face(at)));
        }
        self.cards.table.insert(request.id, card);
    }

    fn card_keys(&self, card: &Card, id: &RequestId, at: usize) -> Vec<Vec<Key>> {
        let mut keys = card.keys(id, at, &self.settings.quick_replies);
        keys.extend(self.app.keys(card.place.chat, "Open the session", Some(&card.session.id)));
        keys
    }

    fn redraw(&mut self, id: &RequestId, at: usize) {
        let Some(card) = self.cards.table.get(id) else { return };
        let Some(post) = card.slots.get(at).and_then(|it| it.post) else { return };
        self.outbox.revise(post, card.face(at), self.card_keys(card, id, at));
    }

    fn send_verdict(&mut self, core: &mut Core, id: RequestId, verdict: Reply) {
        self.cards.busy.insert(id.clone());
        let line = self.line.clone();
        core.spawn(move || {
            let outcome = guarded(|| line.remote.reply(&id, &verdict));
            line.post(move |bot, _| bot.take_outcome(&id, outcome));
        });
    }

    fn take_outcome(&mut self, id: &RequestId, outcome: Result<()>) {
        self.cards.busy.remove(id);
        self.cards.stir();
        let Some(card) = self.cards.table.get_mut(id) else { return };
        let Err(error) = outcome else { return self.close_card(id, true) };
        if error.kind == Kind::NotFound {
            self.outbox.say(Post::to(card.place), format!("⚠️ Your answer came too late: {error}."));
            return self.close_card(id, false);
        }
        (card.verdict, card.trouble) = (None, Some(text::one_line(&error.message, 300)));
        for at in 0..card.slots.len() {
            self.redraw(id, at);
        }
    }

    fn close_card(&mut self, id: &RequestId, was_answered_here: bool) {
        let Some(card) = self.cards.table.remove(id) else { return };
        for (at, slot) in card.slots.iter().enumerate() {
            if let Some(post) = slot.reply_box {
                self.outbox.delete(post);
            }
            match slot.post {
                Some(post) if was_answered_here => self.outbox.finish(post, card.record(at)),
                Some(post) => self.outbox.delete(post),
                None => {}
            }
        }
        for annex in card.annexes {
            if was_answered_here { self.outbox.let_go(annex) } else { self.outbox.delete(annex) }
        }
    }
}
