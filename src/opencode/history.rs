//! Reads a session's history from its newest end, no further back than needed.

use super::{Entry, Item, Server, SessionId, StepEnd};
use crate::error::Result;

/// A prompt and all the text that answered it.
#[derive(Debug, PartialEq, Eq)]
pub struct Exchange {
    pub prompt: String,
    pub answer: String,
}

/// The newest entries, oldest first: at least `first_page` of them, and more until they are `enough`.
pub fn back_until(
    server: &Server,
    session: &SessionId,
    first_page: usize,
    enough: impl Fn(&[Entry]) -> bool,
) -> Result<Vec<Entry>> {
    let (mut entries, mut cursor, mut limit) = (Vec::new(), None, first_page);
    loop {
        let page = server.history(session, limit, cursor.as_deref())?;
        entries.splice(..0, page.entries);
        join_continued(&mut entries);
        if page.older.is_none() || enough(&entries) {
            return Ok(entries);
        }
        (cursor, limit) = (page.older, (limit * 2).min(200));
    }
}

/// When a reply breaks off or hits the output limit, OpenCode 2 tells the model to go on where it stopped. The next
/// step then has only the rest of the text, so it is given the start too.
fn join_continued(entries: &mut [Entry]) {
    for at in 2..entries.len() {
        if let [first, between, last] = &mut entries[at - 2..=at]
            && let (Item::Step(broken), Item::Aside, Item::Step(rest)) =
                (&mut first.item, &between.item, &mut last.item)
            && matches!(broken.end, StepEnd::Failed(_))
            && rest.answers.is_none()
        {
            rest.text.insert_str(0, &std::mem::take(&mut broken.text));
        }
    }
}

/// The last `count` answered prompts, oldest first.
pub fn last_exchanges(server: &Server, session: &SessionId, count: usize) -> Result<Vec<Exchange>> {
    let entries = back_until(server, session, count.min(60) * 3, |entries| exchanges(entries).len() >= count)?;
    let mut all = exchanges(&entries);
    Ok(all.split_off(all.len().saturating_sub(count)))
}

fn exchanges(entries: &[Entry]) -> Vec<Exchange> {
    let mut found = Vec::new();
    let mut open: Option<(&str, Vec<&str>)> = None;
    let mut is_answered = false;
    for item in entries.iter().map(|entry| Some(&entry.item)).chain([None]) {
        match (item, &mut open) {
            (Some(Item::Step(step)), Some((_, texts))) => {
                texts.extend(Some(step.text.trim()).filter(|it| !it.is_empty()));
                is_answered |= matches!(step.end, StepEnd::Final | StepEnd::Unclear);
            }
            (Some(Item::Prompt { .. }) | None, _) => {
                // What a running or broken turn has written so far is no answer.
                let answered = open.take().filter(|(_, texts)| is_answered && !texts.is_empty());
                found.extend(
                    answered.map(|(prompt, texts)| Exchange { prompt: prompt.into(), answer: texts.join("\n") }),
                );
                if let Some(Item::Prompt { text, .. }) = item {
                    (open, is_answered) = (Some((text.as_str(), Vec::new())), false);
                }
            }
            _ => {}
        }
    }
    found
}
