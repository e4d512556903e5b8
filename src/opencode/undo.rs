//! Takes back a session's last turn, and brings it back. The session must be idle.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::changes::{self, FileChange, FileStatus, LastTurn};
use super::{Item, Server, Session};
use crate::error::{Error, Result, fail};
use crate::{git, patch};

/// What `undo` would do now.
pub struct Preview {
    pub prompt: String,
    pub files: Vec<FileChange>,
    /// The paths of those that are no longer as the turn left them. The undo would lose that later work too.
    /// On another machine none can be checked, so all are listed.
    pub changed_since: Vec<String>,
}

pub fn preview(server: &Server, session: &Session) -> Result<Preview> {
    let LastTurn { prompt, last_active } = standing_turn(server, session)?;
    let (files, directory) = (server.changes(&session.id, &prompt.id)?, Path::new(&session.directory));
    let root = directory.ancestors().find(|it| git::is_root(it)).unwrap_or(directory);
    let is_here = server.endpoint().machine().is_none();
    let changed = files.iter().filter(|it| !is_here || !is_as_left(it, &root.join(&it.path), last_active));
    let changed_since = changed.map(|it| it.path.clone()).collect();
    let prompt = if let Item::Prompt { text, .. } = prompt.item { text } else { String::new() };
    Ok(Preview { prompt, files, changed_since })
}

/// Undoes the last turn that still stands.
pub fn undo(server: &Server, session: &Session) -> Result<()> {
    server.undo_from(&session.id, Some(&standing_turn(server, session)?.prompt.id))
}

/// Brings back all that was undone.
pub fn redo(server: &Server, session: &Session) -> Result<()> {
    if session.undone_from.is_none() {
        fail!("there is nothing to redo; an undone turn comes back only until the next prompt");
    }
    server.undo_from(&session.id, None)
}

fn standing_turn(server: &Server, session: &Session) -> Result<LastTurn> {
    changes::last_turn(server, session)?.ok_or_else(|| Error::failed("the session has no turn to undo"))
}

/// In doubt, it is not.
fn is_as_left(change: &FileChange, path: &Path, last_active: u64) -> bool {
    let Ok(found) = path.symlink_metadata() else { return change.status == FileStatus::Deleted };
    let is_untouched = found.modified().is_ok_and(|at| at <= UNIX_EPOCH + Duration::from_millis(last_active));
    let has_its_text = || fs::read(path).is_ok_and(|now| now == patch::outcome(&change.patch).as_bytes());
    // The patch of a binary file says nothing of its content.
    let is_text = found.is_file() && change.additions + change.deletions > 0;
    change.status != FileStatus::Deleted && if is_text { has_its_text() } else { is_untouched }
}
