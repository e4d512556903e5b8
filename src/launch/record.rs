//! What is kept of each launched session, from before its prompt leaves until the session is gone.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::opencode::SessionId;
use crate::opencode::turn::Ticket;
use crate::project::Project;
use crate::store::{self, stored};
use crate::{order, text};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: SessionId,
    pub directory: String,
    /// The project whose server and window it uses.
    pub root: String,
    pub title: String,
    /// Finds its first turn.
    pub ticket: Ticket,
    /// The MCP servers that it was launched with. `mcp::list` tells what it has now.
    pub mcp: Vec<String>,
    /// The branch of the worktree that was made for it.
    pub branch: Option<String>,
    /// The server that the user named, if not the project's own. It holds no password.
    pub url: Option<String>,
    /// Milliseconds since the epoch.
    pub launched: u64,
}

stored!(Record, 1, "launches");

impl Record {
    pub fn project(&self) -> Project {
        Project { directory: self.directory.clone(), root: self.root.clone() }
    }
}

fn path(id: &SessionId) -> PathBuf {
    store::path(&format!("launches/{}.json", text::short_id(&id.0)))
}

pub fn get(id: &SessionId) -> Result<Option<Record>> {
    Ok(store::read::<Record>(&path(id))?.filter(|it| it.id == *id))
}

/// Oldest first.
pub fn all() -> Result<Vec<Record>> {
    let paths = store::list("launches")?;
    let mut records = paths.iter().filter_map(|it| store::read(it).transpose()).collect::<Result<Vec<Record>>>()?;
    order::sort_by_key(&mut records, |it| it.launched);
    Ok(records)
}

pub(super) fn put(record: &Record) -> Result<()> {
    store::write(&path(&record.id), record)
}

pub(super) fn remove(id: &SessionId) -> Result<()> {
    store::remove(&path(id))
}
