//! Finds a submitted prompt again, also from another process.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::verdict::{self, Reading};
use crate::error::{Result, fail};
use crate::opencode::{Entry, Item, Origin, PromptId, Server, Session, SessionId, history};
use crate::{process, text};

/// How long OpenCode 1 may take to store a prompt that it has accepted.
const STORE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub(super) mark: PromptId,
    /// Nothing older than this, on the server's clock, can be the prompt.
    since: u64,
    /// A command cannot carry the mark, so its prompt is the first one from `since` on.
    pub(super) is_command: bool,
    /// On our own clock.
    issued: u64,
}

impl Ticket {
    pub fn for_prompt(session: &Session, origin: Origin) -> Ticket {
        let issued = text::now_ms();
        // After the clock is set back, the prompt is stamped earlier than the session's last change.
        Ticket { mark: PromptId::fresh(origin), since: session.updated.min(issued), is_command: false, issued }
    }

    pub(super) fn for_command(server: &Server, session: &SessionId) -> Result<Ticket> {
        let since = server.history(session, 1, None)?.entries.last().map_or(0, |it| it.created + 1);
        Ok(Ticket::for_first_since(since))
    }

    pub(super) fn for_latest(server: &Server, session: &SessionId) -> Result<Ticket> {
        let Some(prompt) = newest_prompt(server, session)? else {
            fail!("session {session} has had no prompt yet; send one with `agentp --session {session}`")
        };
        Ok(Ticket::for_first_since(prompt.created))
    }

    fn for_first_since(since: u64) -> Ticket {
        Ticket { mark: PromptId::fresh(Origin::Job), since, is_command: true, issued: text::now_ms() }
    }

    /// What the history says of the turn, which is `expected` to take up so many entries.
    pub(super) fn read(&self, server: &Server, session: &SessionId, expected: usize) -> Result<Reading> {
        let is_far_enough = |it: &Entry| it.created < self.since || (!self.is_command && self.is_for(it));
        let entries = history::back_until(server, session, expected, |entries| entries.iter().any(is_far_enough))?;
        Ok(verdict::read(entries, |entry| self.is_for(entry)))
    }

    /// A prompt that is still waiting on the server is taken back, so that it can safely be sent again.
    pub(super) fn has_arrived(&self, server: &Server, session: &SessionId) -> Result<bool> {
        if server.withdraw(session, &self.mark)? {
            return Ok(false);
        }
        let age = Duration::from_millis(text::now_ms().saturating_sub(self.issued));
        let look = || Some(self.read(server, session, 4).map(|it| it.is_delivered)).filter(|it| *it != Ok(false));
        process::poll(STORE_PATIENCE.saturating_sub(age), look).unwrap_or(Ok(false))
    }

    pub(super) fn is_newest(&self, server: &Server, session: &SessionId) -> Result<bool> {
        Ok(newest_prompt(server, session)?.is_some_and(|it| self.is_for(&it)))
    }

    fn is_for(&self, entry: &Entry) -> bool {
        let Item::Prompt { mark, .. } = &entry.item else { return false };
        if self.is_command { entry.created >= self.since } else { mark.as_ref() == Some(&self.mark) }
    }
}

fn newest_prompt(server: &Server, session: &SessionId) -> Result<Option<Entry>> {
    let entries = history::back_until(server, session, 4, |entries| entries.iter().any(Entry::is_prompt))?;
    Ok(entries.into_iter().rfind(Entry::is_prompt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_was_set_back_does_not_hide_the_prompt() {
        let since = |updated| {
            let session = Session {
                id: SessionId("ses_a".into()),
                parent: None,
                name: String::new(),
                directory: String::new(),
                updated,
                settings: Default::default(),
                is_side_job: false,
                is_archived: false,
                cost: 0.0,
                undone_from: None,
                rules: Default::default(),
            };
            Ticket::for_prompt(&session, Origin::Job).since
        };
        assert_eq!(since(7), 7);
        assert!(since(text::now_ms() + 3_600_000) <= text::now_ms());
    }
}
