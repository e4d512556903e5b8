//! Each conversation's recent exchange (the ring), and the recording that the next `agentp --qa` prints.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::runner::Core;
use crate::store::{Batch, Journal, Table};
use crate::telegram::Place;
use crate::{order, text};

/// The most messages, and the most bytes.
const RING: (usize, usize) = (50, 50 << 10);
const RECORDING: (usize, usize) = (100, 100 << 10);
/// Each launch may have a topic, and Telegram does not tell when one is deleted.
const MOST_RINGS: usize = 200;

pub struct Recorder {
    ring: Lines,
    recording: Lines,
    states: Table<Place, State>,
}

struct Lines(Table<(Place, u64), Line>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Inactive,
    Active,
    Paused,
}

/// One message must not outgrow the whole recording.
pub fn fitting(text: &str) -> String {
    let end = text.floor_char_boundary(RECORDING.1);
    if end == text.len() { text.into() } else { text::start_of(&text[..end], text[..end].chars().count() - 3) }
}

/// The keys come in their order, so each place's newest is its last.
fn quiet(keys: impl DoubleEndedIterator<Item = (Place, u64)>) -> Vec<Place> {
    let mut newest: Vec<_> = keys.rev().collect();
    newest.dedup_by_key(|it| it.0);
    order::sort_by(&mut newest, |a, b| b.1.cmp(&a.1));
    newest.into_iter().skip(MOST_RINGS).map(|it| it.0).collect()
}

impl Lines {
    fn of(&self, place: Place) -> impl DoubleEndedIterator<Item = (&(Place, u64), &Line)> {
        self.0.range((place, 0)..=(place, u64::MAX))
    }

    fn push(&mut self, core: &mut Core, place: Place, line: Line, (most, mut room): (usize, usize)) {
        self.0.insert((place, core.serial()), line);
        let fits = |(at, (_, line)): &(usize, (_, &Line))| {
            room = room.saturating_sub(line.text.len());
            *at == 0 || (*at < most && room > 0)
        };
        let old: Vec<_> = self.of(place).rev().enumerate().skip_while(fits).map(|(_, (key, _))| *key).collect();
        for key in &old {
            self.0.remove(key);
        }
    }
}

impl Recorder {
    pub fn open(journal: &Journal) -> Result<Recorder> {
        let (ring, recording) = (Lines(journal.table("bot.ring")?), Lines(journal.table("bot.recording")?));
        Ok(Recorder { ring, recording, states: journal.table("bot.recorders")? })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.ring.0);
        batch.take(&mut self.recording.0);
        batch.take(&mut self.states);
    }

    pub fn add(&mut self, core: &mut Core, place: Place, role: Role, text: String) {
        if text.is_empty() {
            return;
        }
        let line = Line { role, text };
        if self.state(place) == State::Active {
            self.recording.push(core, place, line.clone(), RECORDING);
        }
        self.ring.push(core, place, line, RING);
    }

    /// Drops the rings of all but the most recently active places, and says whose.
    pub fn forget_quiet(&mut self) -> Vec<Place> {
        let quiet = quiet(self.ring.0.iter().map(|(key, _)| *key));
        self.ring.0.remove_where(|key, _| quiet.contains(&key.0));
        quiet
    }

    pub fn state(&self, place: Place) -> State {
        self.states.get(&place).copied().unwrap_or(State::Inactive)
    }

    pub fn set_state(&mut self, place: Place, state: State) {
        self.states.insert(place, state);
    }

    /// Oldest first, each with its number.
    pub fn recording(&self, place: Place) -> Vec<(u64, Line)> {
        self.recording.of(place).map(|(key, line)| (key.1, line.clone())).collect()
    }

    pub fn record_from_ring(&mut self, core: &mut Core, place: Place, count: usize) {
        let newest: Vec<_> = self.ring.of(place).rev().take(count).map(|(_, it)| it.clone()).collect();
        for line in newest.into_iter().rev() {
            self.recording.push(core, place, line, RECORDING);
        }
    }

    pub fn erase_last(&mut self, place: Place, count: usize) {
        let newest: Vec<_> = self.recording.of(place).rev().take(count).map(|(key, _)| key.1).collect();
        self.erase(&newest);
    }

    pub fn erase(&mut self, numbers: &[u64]) {
        self.recording.0.remove_where(|key, _| numbers.contains(&key.1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telegram::ChatId;

    #[test]
    fn a_place_is_as_quiet_as_its_newest_line() {
        let place = |chat: usize| Place { chat: ChatId(chat as i64), thread: None };
        let old_but_active = [(place(0), 0), (place(0), 9000)];
        let others = (1..=MOST_RINGS).map(|it| (place(it), it as u64));
        assert_eq!(quiet(old_but_active.into_iter().chain(others)), [place(1)]);
    }
}
