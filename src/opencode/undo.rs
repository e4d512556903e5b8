//! Takes back a session's last turn, and brings it back. The session must be idle.

use super::{Entry, Item, Server, Session, history};
use crate::error::{Result, fail};

/// Undoes the last turn that still stands.
pub fn undo(server: &Server, session: &Session) -> Result<()> {
    let last_standing = |entries: &[Entry]| {
        let end = match &session.undone_from {
            Some(undone) => entries.iter().position(|it| it.id == *undone)?,
            None => entries.len(),
        };
        entries[..end].iter().rfind(|it| matches!(it.item, Item::Prompt { .. })).map(|it| it.id.clone())
    };
    let entries = history::back_until(server, &session.id, 8, |it| last_standing(it).is_some())?;
    let Some(prompt) = last_standing(&entries) else { fail!("the session has no turn to undo") };
    server.undo_from(&session.id, Some(&prompt))
}

/// Brings back all that was undone.
pub fn redo(server: &Server, session: &Session) -> Result<()> {
    if session.undone_from.is_none() {
        fail!("there is nothing to redo; an undone turn comes back only until the next prompt");
    }
    server.undo_from(&session.id, None)
}
