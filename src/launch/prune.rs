//! Removes the worktrees whose work is in the trunk.

use std::path::Path;
use std::time::Duration;

use super::trunk::Trunk;
use super::worktree::{self, Worktree};
use super::{Stop, find, record, unseen};
use crate::error::{Result, fail, if_found};
use crate::opencode::Server;
use crate::project::{Notes, Project, servers};
use crate::{git, process};

/// A branch without a commit looks merged, so it gets this long to receive one.
const GRACE: Duration = Duration::from_secs(24 * 3600);

pub enum Verdict {
    Removed(String),
    Kept(String),
    /// It could not be judged, or not be removed.
    Failed(String),
}

pub fn merged(repository: &Path, notes: Notes) -> Result<Vec<(Worktree, Verdict)>> {
    if worktree::list(repository)?.is_empty() {
        return Ok(Vec::new());
    }
    let (trunk, stop) = (Trunk::of(repository)?, Stop::default());
    trunk.fetch(&stop, notes)?;
    let prune = |worktree: Worktree| {
        let verdict = worktree::lock(repository, &stop).and_then(|_changing| prune(&worktree, &trunk));
        (worktree, verdict.unwrap_or_else(|error| Verdict::Failed(error.to_string())))
    };
    Ok(worktree::list(repository)?.into_iter().map(prune).collect())
}

fn prune(worktree: &Worktree, trunk: &Trunk) -> Result<Verdict> {
    let kept = |reason: &str| Ok(Verdict::Kept(reason.into()));
    let Some(branch) = &worktree.branch else { return kept("it is on no branch") };
    if worktree.is_locked {
        return kept("it is locked");
    }
    if *branch == trunk.name {
        return kept("it is on the trunk");
    }
    if std::env::current_dir().is_ok_and(|here| here.starts_with(&worktree.path)) {
        return kept("it is the current directory");
    }
    let reference = format!("refs/heads/{branch}");
    let tip = git::output(&worktree.repository, &["rev-parse", "--verify", &reference])?;
    let log = git::output(&worktree.repository, &["rev-list", "--walk-reflogs", &reference, "--"])?;
    let is_unused = log.lines().all(|commit| commit == tip);
    if worktree.path.exists() {
        if !worktree.is_clean()? {
            return kept("it has uncommitted changes");
        }
        if let Some(name) = worktree.edited_include()? {
            return kept(&format!("its {name} was edited"));
        }
        if is_unused && worktree.made()?.elapsed().unwrap_or_default() < GRACE {
            return kept("it was just made, and has no commit yet");
        }
    }
    if !trunk.has(&tip) {
        return kept(&format!("it is not merged into {}", trunk.name));
    }
    if worktree.path.exists()
        && let Some(reason) = unseen::work(&worktree.path)?
    {
        return kept(&reason);
    }
    let places = places(worktree)?;
    if let Some(user) = user(worktree, &places)? {
        return kept(&user);
    }
    for server in &places {
        // It keeps helper processes for each directory. If it cannot end them, they end with it.
        let _ = server.release();
    }
    worktree.remove()?;
    let reason = if is_unused { "it was never committed to".into() } else { format!("merged into {}", trunk.name) };
    Ok(Verdict::Removed(format!("{reason}; {branch} was at {}", &tip[..tip.len().min(12)])))
}

/// Every server that could be working there, in each directory that it could be working in.
fn places(worktree: &Worktree) -> Result<Vec<Server>> {
    let (Some(directory), Some(root)) = (worktree.path.to_str(), worktree.repository.to_str()) else {
        fail!("its name is not UTF-8")
    };
    if !worktree.path.exists() {
        return Ok(Vec::new());
    }
    let mut servers = servers::serving(&Project { directory: directory.into(), root: root.into() })?;
    for record in record::all()?.iter().filter(|it| Path::new(&it.directory).starts_with(&worktree.path)) {
        servers.extend(find::home_of(record)?);
    }
    Ok(servers)
}

fn user(worktree: &Worktree, places: &[Server]) -> Result<Option<String>> {
    for server in places {
        for id in server.busy()? {
            let session = if_found(server.session(&id))?;
            if session.is_some_and(|it| Path::new(&it.directory).starts_with(&worktree.path)) {
                return Ok(Some(format!("session {id} is working in it")));
            }
        }
    }
    // A TUI can have a server of its own, which nobody else can ask.
    let open = process::working_directories("opencode").into_iter().find(|(_, at)| at.starts_with(&worktree.path));
    Ok(open.map(|(pid, _)| format!("OpenCode is open in it (process {pid})")))
}
