//! What a turn has changed in the files. `Api::uncommitted` gives the same for the working tree.

use serde::Deserialize;

use super::{Entry, Item, Server, Session, history};
use crate::error::Result;
use crate::patch;

#[derive(Debug, Clone, Deserialize)]
pub struct FileChange {
    /// From the root of the repository.
    #[serde(rename = "file")]
    pub path: String,
    pub additions: u64,
    pub deletions: u64,
    #[serde(default)]
    pub status: FileStatus,
    /// It has no hunks for a file that is binary or empty. A turn's holds the whole file.
    #[serde(default)]
    pub patch: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileStatus {
    Added,
    Deleted,
    #[default]
    #[serde(other)]
    Modified,
}

/// The last turn that has not been undone.
pub struct LastTurn {
    pub prompt: Entry,
    /// When its last step began, on the server's clock.
    pub last_active: u64,
}

impl FileChange {
    /// As `git diff` would show it.
    pub fn unified(&self) -> String {
        let name =
            |side, absent| if self.status == absent { "/dev/null".into() } else { format!("{side}/{}", self.path) };
        let (old, new) = (name("a", FileStatus::Added), name("b", FileStatus::Deleted));
        match patch::shortened(&self.patch) {
            hunks if hunks.is_empty() => format!("Binary or empty files {old} and {new} differ\n"),
            hunks => format!("--- {old}\n+++ {new}\n{hunks}"),
        }
    }
}

/// Empty also where OpenCode keeps no snapshots: outside git, or with `"snapshot": false`.
pub fn of_last_turn(server: &Server, session: &Session) -> Result<Vec<FileChange>> {
    last_turn(server, session)?.map_or(Ok(Vec::new()), |turn| server.changes(&session.id, &turn.prompt.id))
}

pub fn last_turn(server: &Server, session: &Session) -> Result<Option<LastTurn>> {
    let find = |entries: &[Entry]| {
        let end = match &session.undone_from {
            Some(undone) => entries.iter().position(|it| it.id == *undone)?,
            None => entries.len(),
        };
        let prompt = entries[..end].iter().rfind(|it| it.is_prompt())?;
        let last_step = entries[..end].iter().rfind(|it| matches!(it.item, Item::Step(_) | Item::Prompt { .. }))?;
        Some(LastTurn { prompt: prompt.clone(), last_active: last_step.created })
    };
    Ok(find(&history::back_until(server, &session.id, 8, |it| find(it).is_some())?))
}
