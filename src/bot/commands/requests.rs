//! Answering a card by typing.

use crate::bot::cards::Wish;
use crate::bot::visit::{Ending, Visit, then};
use crate::error::Result;
use crate::opencode::{Reply, RequestId};

pub const WHICH: &str = "It acts on the card that you reply to, else on the oldest.";

pub fn allow(visit: &Visit, _: &str) -> Result<Ending> {
    grant(visit.trace.card.clone(), Wish::Verdict(Reply::Once))
}

pub fn always(visit: &Visit, _: &str) -> Result<Ending> {
    grant(visit.trace.card.clone(), Wish::Verdict(Reply::Always))
}

pub fn reject(visit: &Visit, why: &str) -> Result<Ending> {
    grant(visit.trace.card.clone(), Wish::Verdict(Reply::Reject((!why.is_empty()).then(|| why.into()))))
}

pub fn answer(visit: &Visit, typed: &str) -> Result<Ending> {
    grant(visit.trace.card.clone(), Wish::Answer(typed.into()))
}

/// `None` if the words are no answer to a card, but a prompt.
pub fn answer_in_words(visit: &Visit, words: &str) -> Option<Result<Ending>> {
    let said = &visit.said;
    if !said.files.is_empty() || (said.unsupported.is_some() && said.voice.is_none()) || said.id.is_none() {
        return None;
    }
    let card = match &said.replied {
        // A record of a settled request is a message of its session like any other. A reply box is not.
        Some(_) => visit.trace.card.clone().filter(|_| visit.is_card_open || visit.trace.is_reply_box),
        None => visit.awaited_words.clone(),
    };
    Some(grant(Some(card?), Wish::Words(words.into())))
}

fn grant(named: Option<(RequestId, usize)>, wish: Wish) -> Result<Ending> {
    then(move |scene| {
        let confirmation = scene.bot.grant(scene.said, named, wish)?;
        let post = scene.reply().silent();
        scene.bot.outbox.say(post, confirmation);
        Ok(())
    })
}
