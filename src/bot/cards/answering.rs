//! What taps, typed words and commands do to a card.

use serde::{Deserialize, Serialize};

use super::{Card, Slot};
use crate::bot::Bot;
use crate::bot::said::Said;
use crate::error::{Error, Result, fail};
use crate::opencode::{Asks, Question, Reply, RequestId};
use crate::telegram::{Formatted, Place};
use crate::text;

/// A button. Those of a question name it by its position.
#[derive(Clone, Serialize, Deserialize)]
pub enum Press {
    Verdict(Reply),
    Choose(usize, usize),
    Done(usize),
    AskForWords(usize),
    QuickReply(usize, String),
}

/// Something typed.
pub enum Wish {
    Verdict(Reply),
    /// Numbers of options, or the user's own words.
    Answer(String),
    /// Own words for a question, and feedback for a permission.
    Words(String),
}

impl Card {
    pub(super) fn question(&self, at: usize) -> Option<&Question> {
        let Asks::Question { questions } = &self.asks else { return None };
        questions.get(at)
    }

    pub(super) fn first_open_slot(&self) -> usize {
        self.slots.iter().position(|it| !it.is_settled).unwrap_or(0)
    }

    fn answers(&self) -> Option<Reply> {
        let answer = |(at, slot): (usize, &Slot)| {
            let options = &self.question(at).filter(|_| slot.is_settled)?.options;
            let ticked = || {
                (0..options.len()).filter(|it| slot.ticks.contains(it)).map(|it| options[it].label.clone()).collect()
            };
            Some(slot.own_words.clone().map_or_else(ticked, |it| vec![it]))
        };
        self.slots.iter().enumerate().map(answer).collect::<Option<_>>().map(Reply::Answers)
    }
}

impl Slot {
    fn settle_with(&mut self, words: String) {
        (self.ticks, self.own_words, self.is_settled) = (Default::default(), Some(words), true);
    }
}

impl Bot {
    /// Gives what to tell the user, or `None` if it is too late.
    pub(in crate::bot) fn press_card(&mut self, id: &RequestId, press: Press) -> Option<&'static str> {
        let card = self.cards.table.get_mut(id).filter(|it| it.verdict.is_none())?;
        let at = match press {
            Press::Verdict(verdict) => {
                card.verdict = Some(verdict);
                self.cards.stir();
                return Some("");
            }
            Press::Choose(at, option) => {
                let (is_multiple, slot) = (card.question(at)?.multiple, card.slots.get_mut(at)?);
                if !is_multiple {
                    slot.ticks.clear();
                }
                if !slot.ticks.remove(&option) {
                    slot.ticks.insert(option);
                }
                (slot.own_words, slot.is_settled) = (None, !is_multiple);
                at
            }
            Press::Done(at) if card.slots.get(at)?.ticks.is_empty() => return Some("Tick at least one option first."),
            Press::Done(at) => {
                card.slots.get_mut(at)?.is_settled = true;
                at
            }
            Press::QuickReply(at, words) => {
                card.slots.get_mut(at)?.settle_with(words);
                at
            }
            Press::AskForWords(at) => {
                let (question, mut post) = (card.question(at)?, card.post(id, at));
                let words =
                    Formatted::plain("✍️ Reply with your answer to ").bold(text::one_line(&question.header, 100));
                let words = words.text("\n").italic(text::one_line(&question.text, 300));
                (post.asks_reply, post.trace.is_reply_box) = (Some("Your answer".into()), true);
                let before = card.slots.get_mut(at)?.reply_box.replace(self.outbox.show(post, words));
                if let Some(post) = before {
                    self.outbox.delete(post);
                }
                return Some("");
            }
        };
        self.after_change(id, at);
        Some("")
    }

    fn after_change(&mut self, id: &RequestId, at: usize) {
        let Some(card) = self.cards.table.get_mut(id) else { return };
        if let Some(post) = card.slots.get_mut(at).and_then(|it| it.reply_box.take()) {
            self.outbox.delete(post);
        }
        card.verdict = card.answers();
        if card.verdict.is_some() { self.cards.stir() } else { self.redraw(id, at) }
    }

    /// The question whose reply box is open there, if it is the only one. A user may have dismissed the box.
    pub(in crate::bot) fn awaited_words(&self, place: Place) -> Option<(RequestId, usize)> {
        let cards = self.cards.table.iter().filter(|(_, it)| it.place == place);
        let slots = cards.flat_map(|(id, card)| card.slots.iter().enumerate().map(move |(at, it)| (id, at, it)));
        let open: Vec<_> = slots.filter(|(.., it)| it.reply_box.is_some()).collect();
        if let [(id, at, _)] = open[..] { Some((id.clone(), at)) } else { None }
    }

    /// Acts on the named card, else on the place's oldest of the right kind. Gives the confirmation.
    pub(in crate::bot) fn grant(
        &mut self,
        said: &Said,
        named: Option<(RequestId, usize)>,
        wish: Wish,
    ) -> Result<String> {
        let (id, at) = named.map_or_else(|| self.oldest_card(said, &wish), Ok)?;
        let Some(card) = self.cards.table.get_mut(&id).filter(|it| it.verdict.is_none()) else {
            fail!("⚠️ That request has already been answered, or its turn has ended.");
        };
        let (question, what) = (card.question(at).cloned(), card.subject(at));
        let verdict = match (wish, question, card.slots.get_mut(at)) {
            (Wish::Verdict(Reply::Reject(_)), Some(_), _) => Reply::Reject(None),
            (Wish::Verdict(verdict), None, _) => verdict,
            (Wish::Words(feedback), None, _) => Reply::Reject(Some(feedback)),
            (Wish::Answer(_), None, _) | (_, _, None) => fail!("that is a permission; use /allow, /always or /reject"),
            (Wish::Verdict(_), Some(_), _) => fail!("that is a question; use /answer N, or reply to it"),
            (Wish::Words(words), Some(question), Some(slot)) if !question.closed => {
                slot.settle_with(words);
                self.after_change(&id, at);
                return Ok(String::new());
            }
            (Wish::Answer(typed) | Wish::Words(typed), Some(question), Some(slot)) => {
                let chosen = question.interpret(&typed).map_err(|why| Error::failed(format!("⚠️ {why}")))?;
                slot.settle_with(typed);
                slot.ticks =
                    (0..question.options.len()).filter(|it| chosen.contains(&question.options[*it].label)).collect();
                if !slot.ticks.is_empty() {
                    slot.own_words = None;
                }
                self.after_change(&id, at);
                return Ok(format!("✅ {}", text::one_line(&chosen.join(", "), 300)));
            }
        };
        let confirmation = format!("{}: {what}", super::layout::verdict_name(&verdict));
        self.press_card(&id, Press::Verdict(verdict));
        Ok(confirmation)
    }

    fn oldest_card(&self, said: &Said, wish: &Wish) -> Result<(RequestId, usize)> {
        let is_for_question = !matches!(wish, Wish::Verdict(_));
        let fits = |card: &Card| {
            card.question(0).is_some() == is_for_question || matches!(wish, Wish::Verdict(Reply::Reject(_)))
        };
        let open = self.cards.table.iter().filter(|(_, it)| it.place == said.place && it.verdict.is_none() && fits(it));
        let Some((id, card)) = open.min_by_key(|(_, it)| (it.question(0).is_some(), it.number)) else {
            fail!("ℹ️ No {} is pending here.", if is_for_question { "question" } else { "permission" });
        };
        // The request that it was meant for has gone, and the user has not seen this one.
        let shown_in = card.slots.first().and_then(|it| self.outbox.message_of(it.post?));
        if shown_in.zip(said.id).map_or(said.is_backlog, |(card, command)| card > command) {
            fail!("⚠️ You sent this before the open request was shown, so nothing was done. Answer its card.");
        }
        Ok((id.clone(), card.first_open_slot()))
    }
}
