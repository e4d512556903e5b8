//! Headless sessions: starting one, with its model, worktree and MCP servers; finding it again; ending it.
//! Nothing here prints.

pub mod attach;
pub mod find;
pub mod mcp;
pub mod merge;
pub mod neovim;
pub mod overview;
pub mod prune;
pub mod record;
mod start;
mod stop;
pub mod trunk;
mod unseen;
pub mod worktree;

use std::time::Duration;

pub use self::start::{Launched, Plan, start};
pub use self::stop::Stop;
use crate::error::{Error, Result, if_found};
use crate::opencode::{Server, SessionId};
use crate::process;

const ABORT_PATIENCE: Duration = Duration::from_secs(10);

/// Aborts and deletes any session, with its sub-agents'. Its files and its worktree stay.
pub fn kill(found: &find::Found) -> Result<()> {
    end(&found.server, &found.session.id)
}

/// Drops what was kept for a session that has been deleted. The server is in its directory.
pub fn forget(server: &Server, id: &SessionId) -> Result<()> {
    record::remove(id)?;
    mcp::tidy(server)
}

fn end(server: &Server, id: &SessionId) -> Result<()> {
    // Deleting alone would leave the turn running. A background sub-agent outlives its parent's abort, and wakes it.
    let abort_all = || {
        let mut is_quiet = true;
        for busy in server.busy()? {
            if lineage(server, &busy)?.contains(id) {
                if_found(server.abort(&busy))?;
                is_quiet = false;
            }
        }
        Ok(is_quiet)
    };
    let still_running = || Err(Error::failed(format!("session {id} does not stop; try again, or `ocmux resurrect`")));
    let outcome = process::poll(ABORT_PATIENCE, || Some(abort_all()).filter(|it: &Result<bool>| *it != Ok(false)));
    // OpenCode 2 says "not found" about anything in a directory that is gone.
    if_found(outcome.unwrap_or_else(still_running).and_then(|_| server.close(id)))?;
    if_found(server.delete_session(id))?;
    forget(server, id)
}

/// A session and its parents, nearest first.
fn lineage(server: &Server, id: &SessionId) -> Result<Vec<SessionId>> {
    let mut line = vec![id.clone()];
    while let Some(parent) = if_found(server.session(&line[line.len() - 1]))?.and_then(|it| it.parent) {
        line.push(parent);
    }
    Ok(line)
}

/// A failure, and what its clean-up could not do.
fn with_leftovers(error: Error, clean_up: Result<()>) -> Error {
    match clean_up {
        Ok(()) => error,
        Err(more) => Error::new(error.kind, format!("{error}. Not everything could be undone: {more}")),
    }
}
