//! Takes back a session's last turn, and brings it back. The session must be idle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::changes::{self, FileChange, FileStatus, LastTurn};
use super::{Generation, Item, MessageId, Server, Session, history};
use crate::error::{Context, Error, Result, fail};
use crate::{git, patch, text};

/// What `undo` would do now.
pub struct Preview {
    pub prompt: String,
    pub files: Vec<FileChange>,
    /// The paths of those that are no longer as the turn left them. The undo would lose that later work too.
    /// On another machine none can be checked, so all are listed.
    pub changed_since: Vec<String>,
}

impl Preview {
    /// Differs as soon as an undo would do something else.
    pub fn fingerprint(&self) -> String {
        let Preview { prompt, files, changed_since } = self;
        text::short_id(&format!("{prompt}{changed_since:?}{:?}", files.iter().map(|it| &it.patch).collect::<Vec<_>>()))
    }
}

pub fn preview(server: &Server, session: &Session) -> Result<Preview> {
    let LastTurn { prompt, last_active } = standing_turn(server, session)?;
    let (files, root) = (server.changes(&session.id, &prompt.id)?, local_root(server, session));
    let changed = files.iter().filter(|it| root.is_none_or(|root| !is_as_left(it, &root.join(&it.path), last_active)));
    let changed_since = changed.map(|it| it.path.clone()).collect();
    let prompt = if let Item::Prompt { text, .. } = prompt.item { text } else { String::new() };
    Ok(Preview { prompt, files, changed_since })
}

/// Fails unless an undo would still do what the preview with this fingerprint showed.
pub fn require_as_shown(server: &Server, session: &Session, shown: &str) -> Result<()> {
    if preview(server, session)?.fingerprint() != shown {
        fail!("things have changed since this was shown, so nothing was undone; look again");
    }
    Ok(())
}

/// Undoes the last turn that still stands.
pub fn undo(server: &Server, session: &Session, shown: Option<&str>) -> Result<()> {
    shown.map_or(Ok(()), |it| require_as_shown(server, session, it))?;
    rewind(server, session, Some(&standing_turn(server, session)?.prompt.id))
}

/// Brings back all that was undone.
pub fn redo(server: &Server, session: &Session) -> Result<()> {
    if session.undone_from.is_none() {
        fail!("there is nothing to redo; an undone turn comes back only until the next prompt");
    }
    rewind(server, session, None)
}

/// With an undo in force, OpenCode first puts files back as they were before it, over whatever was done since.
fn rewind(server: &Server, session: &Session, prompt: Option<&MessageId>) -> Result<()> {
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
    // `preview` has told of these.
    let agreed = prompt.map(|it| server.changes(&session.id, it)).transpose()?.unwrap_or_default();
    let is_agreed = |path: &str| agreed.iter().any(|it| it.path == path);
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

fn standing_turn(server: &Server, session: &Session) -> Result<LastTurn> {
    changes::last_turn(server, session)?.ok_or_else(|| Error::failed("the session has no turn to undo"))
}

/// In doubt, it is not.
fn is_as_left(change: &FileChange, path: &Path, last_active: u64) -> bool {
    let Ok(found) = path.symlink_metadata() else { return change.status == FileStatus::Deleted };
    let has_its_text = || fs::read(path).is_ok_and(|now| now == patch::outcome(&change.patch).as_bytes());
    // The patch of a binary file says nothing of its content.
    let is_text = found.is_file() && change.additions + change.deletions > 0;
    change.status != FileStatus::Deleted && if is_text { has_its_text() } else { is_older(&found, last_active) }
}
