//! Tells which sessions work for a turn: its own, and its sub-agents'.

use std::collections::{HashMap, HashSet};

use crate::error::{Result, if_found};
use crate::opencode::{Server, SessionId};

pub struct Family(HashMap<SessionId, bool>);

impl Family {
    /// A session that was busy before the turn began works for an earlier one, even if it is a child.
    pub fn new(session: &SessionId, busy_before: HashSet<SessionId>) -> Family {
        Family(busy_before.into_iter().map(|id| (id, false)).chain([(session.clone(), true)]).collect())
    }

    pub fn includes(&mut self, server: &Server, id: &SessionId) -> Result<bool> {
        if let Some(&known) = self.0.get(id) {
            return Ok(known);
        }
        let parent = if_found(server.session(id))?.and_then(|session| session.parent);
        let is_member = parent.map_or(Ok(false), |parent| self.includes(server, &parent))?;
        self.0.insert(id.clone(), is_member);
        Ok(is_member)
    }
}
