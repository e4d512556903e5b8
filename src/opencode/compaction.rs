//! Has the model sum a session up. OpenCode's reply is the same however that ends, so the history decides.

use std::thread;
use std::time::Duration;

use super::{Entry, Item, Server, Session, StepEnd, history};
use crate::error::{Kind, Result, fail};

const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Server {
    /// For an idle session. It waits for as long as the model takes.
    pub fn compact(&self, session: &Session) -> Result<()> {
        let id = &session.id;
        let before = self.history(id, 1, None)?.entries.pop().map_or(0, |it| it.created);
        match self.summarize(session) {
            // The reply is silent until the end, which may be longer than we or a tunnel keep a connection for.
            Err(error) if error.kind == Kind::Broken => {
                while self.busy()?.contains(id) {
                    thread::sleep(LOOK_EVERY);
                }
            }
            other => other?,
        }
        let end_of = |entry: &Entry| match &entry.item {
            _ if entry.created <= before => Some(StepEnd::Aborted),
            Item::Compaction => Some(StepEnd::Final),
            Item::Step(step) if step.is_compaction => Some(step.end.clone()),
            _ => None,
        };
        let entries = history::back_until(self, id, 4, |all| all.iter().any(|it| end_of(it).is_some()))?;
        match entries.iter().rev().find_map(end_of) {
            Some(StepEnd::Final) => Ok(()),
            Some(StepEnd::Failed(reason)) => fail!("the session was not compacted: {reason}"),
            _ => fail!("the compaction was stopped, so the session is as it was"),
        }
    }
}
