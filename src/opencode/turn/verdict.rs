//! Decides from a session's history what became of one prompt. It does no I/O.
//!
//! OpenCode links no answer to its prompt in a way that survives compaction or a second writer, so order decides:
//! a turn is the steps after the prompt, up to the first final one.

use crate::error::{Error, Kind};
use crate::opencode::{Entry, Item, MessageId, ModelRef, Step, StepEnd, Tokens};

/// The steps of one turn, as far as the history has them.
#[derive(Debug, Default)]
pub struct Reading {
    /// Whether the prompt is in the history at all.
    pub is_delivered: bool,
    pub steps: Vec<(MessageId, Step)>,
    /// Set when the history itself shows that the turn is over.
    pub end: Option<StepEnd>,
    /// When the last step began, on the server's clock.
    pub ended: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Answer {
    /// The text of each step, the final message last.
    pub steps: Vec<(MessageId, String)>,
    pub model: Option<ModelRef>,
    pub tokens: Tokens,
    pub cost: f64,
    /// When its last step began, on the server's clock.
    pub ended: u64,
}

impl Answer {
    pub fn last_step(&self) -> Option<&MessageId> {
        self.steps.last().map(|(id, _)| id)
    }

    pub fn final_text(&self) -> &str {
        self.steps.last().map_or("", |(_, text)| text)
    }

    /// The text of every step, a blank line apart.
    pub fn all_text(&self) -> String {
        let mut all = String::new();
        for (_, text) in self.steps.iter().filter(|(_, text)| !text.trim().is_empty()) {
            while !all.is_empty() && !all.ends_with("\n\n") {
                all.push('\n');
            }
            all.push_str(text);
        }
        all
    }
}

/// What is wrong with a turn that ended so, if anything.
pub fn fault(end: StepEnd) -> Option<Error> {
    Some(match end {
        StepEnd::Final | StepEnd::Unclear => return None,
        StepEnd::Failed(reason) => Error::failed(format!("the turn failed: {reason}")),
        StepEnd::Refused => Error::new(Kind::Refused, "the agent's request was refused, which ended the turn"),
        StepEnd::Aborted => Error::failed("the turn was aborted in OpenCode; send the prompt again to retry"),
        StepEnd::Running | StepEnd::Continues => {
            Error::failed("the turn stopped before its answer, as when OpenCode restarts; send the prompt again")
        }
    })
}

pub fn read(entries: Vec<Entry>, is_the_prompt: impl Fn(&Entry) -> bool) -> Reading {
    let mut reading = Reading::default();
    let mut inputs = Vec::new();
    let (mut someone_wrote, mut is_broken) = (false, false);
    for Entry { id, item, created } in entries.into_iter().skip_while(|entry| !is_the_prompt(entry)) {
        match item {
            Item::Prompt { .. } => {
                someone_wrote = reading.is_delivered;
                reading.is_delivered = true;
                inputs.push(id);
            }
            Item::Aside => inputs.push(id),
            // A step that overflowed the context is tried again after a compaction.
            Item::Compaction => is_broken = false,
            Item::Rest(end) => {
                reading.end = Some(end.unwrap_or_else(|| reading.last_end().cloned().unwrap_or(StepEnd::Aborted)));
                break;
            }
            Item::Step(step) if step.answers.as_ref().is_some_and(|input| !inputs.contains(input)) => {}
            // After a healthy step another writer has joined our turn; after a broken one it has begun its own.
            Item::Step(_) if someone_wrote && is_broken => {
                reading.end = reading.last_end().cloned();
                break;
            }
            Item::Step(step) => {
                (someone_wrote, is_broken) = (false, !matches!(step.end, StepEnd::Continues | StepEnd::Unclear));
                reading.steps.push((id, step));
                reading.ended = created;
                if reading.last_end() == Some(&StepEnd::Final) {
                    reading.end = Some(StepEnd::Final);
                    break;
                }
            }
        }
    }
    reading
}

impl Reading {
    pub fn last_end(&self) -> Option<&StepEnd> {
        self.steps.last().map(|(_, step)| &step.end)
    }

    pub fn into_answer(self) -> Answer {
        let mut answer = Answer { ended: self.ended, ..Answer::default() };
        for (id, step) in self.steps {
            (answer.tokens, answer.cost, answer.model) =
                (answer.tokens + step.tokens, answer.cost + step.cost, step.model);
            // What a broken attempt wrote is no part of the answer.
            if !matches!(step.end, StepEnd::Failed(_) | StepEnd::Aborted | StepEnd::Running) {
                answer.steps.push((id, step.text));
            }
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::StepEnd::*;
    use super::*;
    use crate::opencode::PromptId;

    fn prompt(name: &str) -> Item {
        Item::Prompt { mark: Some(PromptId(name.into())), text: name.into(), files: Vec::new() }
    }

    fn step(text: &str, end: StepEnd) -> Item {
        Item::Step(Step { text: text.into(), end, ..Step::default() })
    }

    fn verdict(items: Vec<Item>) -> (Option<StepEnd>, String) {
        let entry = |(at, item): (usize, Item)| Entry { id: MessageId(at.to_string()), created: 0, item };
        let is_mine = |it: &Entry| matches!(&it.item, Item::Prompt { text, .. } if text == "mine");
        let reading = read(items.into_iter().enumerate().map(entry).collect(), is_mine);
        (reading.end.clone(), reading.into_answer().all_text())
    }

    #[test]
    fn neighbouring_turns_are_left_out() {
        let items =
            vec![prompt("a"), step("A", Final), prompt("mine"), step("M", Final), prompt("b"), step("B", Final)];
        assert_eq!(verdict(items), (Some(Final), "M".into()));
    }

    #[test]
    fn a_late_step_of_an_earlier_prompt_is_left_out() {
        let Item::Step(late) = step("A", Final) else { unreachable!() };
        let late = Item::Step(Step { answers: Some(MessageId("0".into())), ..late });
        assert_eq!(verdict(vec![prompt("a"), prompt("mine"), late]), (None, String::new()));
    }

    #[test]
    fn a_writer_who_joins_shares_the_answer() {
        let items = vec![prompt("mine"), step("1", Continues), prompt("b"), step("2", Final)];
        assert_eq!(verdict(items), (Some(Final), "1\n\n2".into()));
    }

    #[test]
    fn the_next_turn_is_not_taken_for_the_rest_of_a_broken_one() {
        for end in [Refused, Aborted, Running, Failed("no".into())] {
            assert_eq!(
                verdict(vec![prompt("mine"), step("", end.clone()), prompt("b"), step("B", Final)]).0,
                Some(end)
            );
        }
    }

    #[test]
    fn an_overflow_goes_on_after_compaction() {
        let items =
            vec![prompt("mine"), step("x", Failed("full".into())), Item::Compaction, prompt("again"), step("M", Final)];
        assert_eq!(verdict(items), (Some(Final), "M".into()));
    }
}
