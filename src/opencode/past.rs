//! The turns that have ended in a session, whoever started them.

use super::turn::Answer;
use super::turn::verdict::{self, Reading};
use super::{Entry, Item, Origin, Server, SessionId, StepEnd, history};
use crate::error::Result;

#[derive(Debug, Clone)]
pub struct PastTurn {
    pub origin: Origin,
    pub outcome: Result<Answer>,
    /// When its last entry was made, on the server's clock.
    pub ended: u64,
}

/// Those that ended after a time on the server's clock, oldest first. With none, only the last.
pub fn since(server: &Server, session: &SessionId, seen: Option<u64>) -> Result<Vec<PastTurn>> {
    // The oldest turn that was read may lack its start, and the next may go on from it.
    let is_enough = |entries: &[Entry]| {
        let turns = split(entries.to_vec(), false);
        turns.iter().filter(|it| seen.is_none_or(|seen| it.ended <= seen)).count() >= 2
    };
    let was_idle = !server.busy()?.contains(session);
    let entries = history::back_until(server, session, 8, is_enough)?;
    let mut turns = split(entries, was_idle && !server.busy()?.contains(session));
    match seen {
        Some(seen) => turns.retain(|it| it.ended > seen),
        None => {
            turns.drain(..turns.len().saturating_sub(1));
        }
    }
    Ok(turns)
}

#[derive(Default)]
struct Open {
    reading: Reading,
    prompted: Option<Origin>,
    was_compacted: bool,
}

fn split(entries: Vec<Entry>, is_idle: bool) -> Vec<PastTurn> {
    let (mut turns, mut open) = (Vec::new(), Open::default());
    for Entry { id, created, item } in entries {
        let is_broken = open.reading.last_end().is_some_and(|it| *it != StepEnd::Continues);
        if is_broken && !open.was_compacted && matches!(item, Item::Prompt { .. }) {
            close(&mut turns, &mut open, None);
        }
        match item {
            Item::Prompt { mark, .. } => {
                let origin = mark.map_or(Origin::Desk, |it| it.origin());
                open.prompted = open.prompted.filter(|it| *it != Origin::Desk).or(Some(origin));
            }
            Item::Aside => {}
            Item::Compaction => open.was_compacted = true,
            Item::Step(step) => {
                let is_final = step.end == StepEnd::Final;
                open.reading.steps.push((id, step));
                open.reading.ended = created;
                if is_final {
                    close(&mut turns, &mut open, None);
                }
            }
            Item::Rest(end) => {
                open.reading.ended = if open.reading.steps.is_empty() { created } else { open.reading.ended };
                close(&mut turns, &mut open, end);
            }
        }
    }
    if is_idle {
        close(&mut turns, &mut open, None);
    }
    turns
}

fn close(turns: &mut Vec<PastTurn>, open: &mut Open, end: Option<StepEnd>) {
    let Open { reading, prompted, was_compacted } = std::mem::take(open);
    let ended = reading.ended;
    // A compaction by itself is no turn. Whoever asked for it hears how it has ended.
    let has_begun = prompted.is_some() || reading.steps.iter().any(|(_, step)| !step.is_compaction);
    let Some(end) = end.or_else(|| reading.last_end().cloned()).filter(|_| has_begun) else { return };
    // After a compaction OpenCode tells the model to go on. That is no news for those who did not hear the start.
    let continued = turns.last().map(|it| it.origin).filter(|it| was_compacted && *it != Origin::Job);
    let outcome = verdict::fault(end).map_or_else(|| Ok(reading.into_answer()), Err);
    turns.push(PastTurn { origin: prompted.or(continued).unwrap_or(Origin::Background), outcome, ended });
}

#[cfg(test)]
mod tests {
    use super::Origin::*;
    use super::StepEnd::*;
    use super::*;
    use crate::opencode::{MessageId, PromptId, Step};

    fn prompt(origin: Origin) -> Item {
        Item::Prompt { mark: Some(PromptId::fresh(origin)), text: String::new(), files: Vec::new() }
    }

    fn step(text: &str, end: StepEnd) -> Item {
        Item::Step(Step { text: text.into(), end, ..Step::default() })
    }

    fn turns(items: Vec<Item>, is_idle: bool) -> Vec<(Origin, Option<String>)> {
        let entry = |(at, item): (usize, Item)| Entry { id: MessageId(at.to_string()), created: at as u64, item };
        let turns = split(items.into_iter().enumerate().map(entry).collect(), is_idle);
        turns.into_iter().map(|it| (it.origin, it.outcome.ok().map(|it| it.all_text()))).collect()
    }

    #[test]
    fn a_turn_without_a_prompt_is_a_background_one() {
        let items = vec![Item::Aside, prompt(Job), step("a", Final), Item::Rest(None), Item::Aside, step("b", Final)];
        assert_eq!(turns(items, true), [(Job, Some("a".into())), (Background, Some("b".into()))]);
    }

    #[test]
    fn going_on_after_a_compaction_keeps_a_private_turn_private() {
        let items = vec![prompt(Private), step("a", Final), Item::Compaction, Item::Aside, step("b", Final)];
        assert!(turns(items, true).iter().all(|it| it.0 == Private));
    }

    #[test]
    fn a_broken_turn_ends_at_the_next_prompt_or_when_the_session_is_idle() {
        let items = || vec![prompt(Desk), step("", Aborted), prompt(Private), step("", Running)];
        assert_eq!(turns(items(), false), [(Desk, None)]);
        assert_eq!(turns(items(), true), [(Desk, None), (Private, None)]);
    }
}
