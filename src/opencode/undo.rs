//! Takes back a session's last turn, and brings it back. The session must be idle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::changes::{self, FileChange, FileStatus, LastTurn};
use super::{Generation, Item, MessageId, Server, Session, history};
use crate::error::{Context, Result, fail};
use crate::{git, patch, text};

/// What `undo` would do now.
pub struct Preview {
    pub prompt: String,
    pub files: Vec<FileChange>,
    /// The paths of those that are no longer as the turn left them. The undo would lose that later work too.
    /// On another machine none can be checked, so all are listed.
    pub changed_since: Vec<String>,
    pub prompt_id: MessageId,
}

impl Preview {
    /// Differs as soon as an undo would do something else.
    pub fn fingerprint(&self) -> String {
        let Preview { prompt, files, changed_since, .. } = self;
        text::short_id(&format!("{prompt}{changed_since:?}{:?}", files.iter().map(|it| &it.patch).collect::<Vec<_>>()))
    }

    /// Fails if the user was shown a preview with another fingerprint.
    pub fn require_as_shown(&self, shown: Option<&str>) -> Result<()> {
        if shown.is_some_and(|it| it != self.fingerprint()) {
            fail!("things have changed since this was shown, so nothing was undone; ask for the undo again");
        }
        Ok(())
    }
}

pub fn preview(server: &Server, session: &Session) -> Result<Preview> {
    let Some(LastTurn { prompt, last_active }) = changes::last_turn(server, session)? else {
        fail!("the session has no turn to undo");
    };
    let (files, root) = (server.changes(&session.id, &prompt.id)?, local_root(server, session));
    let changed = files.iter().filter(|it| root.is_none_or(|root| !is_as_left(it, &root.join(&it.path), last_active)));
    let changed_since = changed.map(|it| it.path.clone()).collect();
    let text = if let Item::Prompt { text, .. } = prompt.item { text } else { String::new() };
    Ok(Preview { prompt: text, files, changed_since, prompt_id: prompt.id })
}

/// Undoes the last turn that still stands.
pub fn undo(server: &Server, session: &Session, shown: Option<&str>) -> Result<()> {
    let preview = preview(server, session)?;
    preview.require_as_shown(shown)?;
    rewind(server, session, Some(&preview))
}

/// Brings back all that was undone.
pub fn redo(server: &Server, session: &Session) -> Result<()> {
    if session.undone_from.is_none() {
        fail!("there is nothing to redo; an undone turn comes back only until the next prompt");
    }
    rewind(server, session, None)
}

/// With an undo in force, OpenCode first puts files back as they were before it, over whatever was done since.
fn rewind(server: &Server, session: &Session, undo: Option<&Preview>) -> Result<()> {
    let prompt = undo.map(|it| &it.prompt_id);
    let Some((undone, root)) = session.undone_from.as_ref().zip(local_root(server, session)) else {
        return server.undo_from(&session.id, prompt);
    };
    let entries = history::back_until(server, &session.id, 8, |all| all.iter().any(|it| it.id == *undone))?;

    let mut first_changes = BTreeMap::new();
    for entry in entries.iter().skip_while(|it| it.id != *undone).filter(|it| it.is_prompt()) {
        for change in server.changes(&session.id, &entry.id)? {
            first_changes.entry(change.path.clone()).or_insert(change);
        }
    }
    let is_agreed = |path: &str| undo.is_some_and(|shown| shown.files.iter().any(|it| it.path == path));
    if let Some(it) = first_changes.values().find(|it| !is_agreed(&it.path) && differs_from_before(it, root)) {
        fail!("{} was edited after the undo, and would be overwritten; move it away first", it.path);
    }
    // OpenCode 1 does so to every file, also to those that no turn has touched.
    let mut bystanders = Vec::new();
    if server.generation == Generation::ONE {
        let names = git::output(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let paths =
            names.split('\0').filter(|it| !first_changes.contains_key(*it) && !is_agreed(it)).map(|it| root.join(it));
        let last_active = entries.last().map_or(0, |it| it.created);
        for path in paths.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file() && !is_older(&it, last_active)))
        {
            bystanders.push((fs::read(&path).context(|| format!("cannot read {}", path.display()))?, path));
        }
    }
    let mut outcome = server.undo_from(&session.id, prompt);
    for (content, path) in bystanders.iter().filter(|(content, path)| !fs::read(path).is_ok_and(|it| it == *content)) {
        outcome = outcome.and(fs::write(path, content).context(|| format!("cannot put back {}", path.display())));
    }
    outcome
}

/// What the paths of changes start from, unless that is on another machine.
fn local_root<'a>(server: &Server, session: &'a Session) -> Option<&'a Path> {
    Path::new(&session.directory)
        .ancestors()
        .find(|it| git::is_root(it))
        .filter(|_| server.endpoint().machine().is_none())
}

/// A binary file that was there before cannot be judged, and one that is gone has nothing to lose.
fn differs_from_before(change: &FileChange, root: &Path) -> bool {
    let path = root.join(&change.path);
    let is_known = change.status == FileStatus::Added || change.additions + change.deletions > 0;
    is_known && !path.is_symlink() && fs::read(path).is_ok_and(|now| now != patch::origin(&change.patch).as_bytes())
}

fn is_older(file: &fs::Metadata, time: u64) -> bool {
    file.modified().is_ok_and(|at| at <= UNIX_EPOCH + Duration::from_millis(time))
}

/// In doubt, it is not.
fn is_as_left(change: &FileChange, path: &Path, last_active: u64) -> bool {
    let Ok(found) = path.symlink_metadata() else { return change.status == FileStatus::Deleted };
    let has_its_text = || fs::read(path).is_ok_and(|now| now == patch::outcome(&change.patch).as_bytes());
    // The patch of a binary file says nothing of its content.
    let is_text = found.is_file() && change.additions + change.deletions > 0;
    change.status != FileStatus::Deleted && if is_text { has_its_text() } else { is_older(&found, last_active) }
}
