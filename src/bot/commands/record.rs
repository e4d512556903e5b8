//! `/record`.

use super::parse::first_word;
use super::usage;
use crate::bot::recorder::State;
use crate::bot::visit::{Ending, Visit, then};
use crate::error::Result;
use crate::text;

pub fn record(visit: &Visit, arguments: &str) -> Result<Ending> {
    visit.conversation()?;
    let arguments = arguments.to_lowercase();
    then(move |scene| {
        let (place, recorder) = (scene.said.place, &mut scene.bot.recorder);
        let count = |typed: &str| typed.parse::<usize>().map_err(|_| usage("record"));
        let (state, erased) = match (first_word(&arguments), recorder.state(place)) {
            (("", _), State::Inactive) => (State::Active, usize::MAX),
            (("", _), State::Active) | (("pause", ""), _) => (State::Paused, 0),
            (("", _), State::Paused) | (("continue", ""), _) => (State::Active, 0),
            (("pause", last), _) => (State::Paused, count(last)?),
            (("flush", ""), state) => (state, usize::MAX),
            (("stop", ""), _) => (State::Inactive, usize::MAX),
            _ => {
                recorder.record_from_ring(scene.core, place, count(&arguments)?);
                (State::Active, 0)
            }
        };
        recorder.erase_last(place, erased);
        recorder.set_state(place, state);
        let name = match state {
            State::Inactive => "⏹ Not recording",
            State::Active => "🔴 Recording",
            State::Paused => "⏸ Paused",
        };
        let words = format!("{name}: {}.", text::count(recorder.recording(place).len(), "message"));
        scene.say(words);
        Ok(())
    })
}
