//! Finds the project that a directory belongs to.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::registry;
use crate::error::{Context, Result, fail};
use crate::opencode::{Server, Session, SessionId};
use crate::{config, git, text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// Where its sessions work.
    pub directory: String,
    /// The directory whose server and window it uses: its own, or for a linked worktree its repository's.
    pub root: String,
}

/// A session, with enough to find its server again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectSession {
    pub project: Project,
    pub id: SessionId,
}

impl ProjectSession {
    pub fn of(session: &Session) -> ProjectSession {
        let directory = session.directory.clone();
        let root = Project::containing(&directory).map_or_else(|| directory.clone(), |it| it.root);
        ProjectSession { project: Project { directory, root }, id: session.id.clone() }
    }
}

/// What a directory leads to.
pub enum Place {
    Project(Project),
    /// Outside any project, a server that was started by hand, in its own directory.
    HandStarted(Server),
}

impl Project {
    /// A directory as a project of its own.
    pub fn rooted_at(directory: &str) -> Project {
        Project { directory: directory.into(), root: directory.into() }
    }

    /// The nearest served directory, not looking past a git root; else that root; else the directory itself.
    pub fn containing(directory: &str) -> Option<Project> {
        for candidate in upward(directory) {
            if registry::has(candidate) {
                return Some(Project::rooted_at(candidate));
            }
            if git::is_root(Path::new(candidate)) {
                let repository = git::repository_of_worktree(Path::new(candidate));
                let root = repository.as_deref().and_then(Path::to_str).filter(|it| !holds_projects(it));
                return Some(Project { directory: candidate.into(), root: root.unwrap_or(candidate).into() });
            }
        }
        (!holds_projects(directory)).then(|| Project::rooted_at(directory))
    }

    /// What people call it.
    pub fn name(&self) -> &str {
        self.root.rsplit('/').find(|it| !it.is_empty()).unwrap_or(&self.root)
    }

    pub fn id(&self) -> String {
        text::short_id(&self.root)
    }
}

impl Place {
    /// `person` is present only at a terminal, where a guess can be named before it does harm.
    pub fn of(directory: &str, person: Option<super::Notes>) -> Result<Place> {
        if let Some(project) = Project::containing(directory) {
            return Ok(Place::Project(project));
        }
        if let Some(server) = super::connect::hand_started(None)? {
            return Ok(Place::HandStarted(server));
        }
        if let Some(note) = person
            && let [only] = &super::list()?.into_iter().filter(|it| it.is_alive).collect::<Vec<_>>()[..]
        {
            note(format!("Using {}, the only running project.", only.directory));
            return Ok(Place::Project(Project::rooted_at(&only.directory)));
        }
        fail!("{directory} is not a project; go to one, or name it: `agentp -C DIR`, `ocmux DIR`")
    }
}

/// The real path of an existing directory.
pub fn canonical(path: &Path) -> Result<String> {
    let real = path.canonicalize().context(|| format!("cannot use the directory {}", path.display()))?;
    match real.to_str() {
        Some(text) if real.is_dir() => Ok(text.into()),
        Some(_) => fail!("{} is not a directory", path.display()),
        None => fail!("the name of {} is not UTF-8, which OpenCode needs; rename it", real.display()),
    }
}

/// `$HOME` and `/`, where cron and login shells start. An agent must not be let loose there by accident.
fn holds_projects(directory: &str) -> bool {
    directory == "/" || config::home().canonicalize().is_ok_and(|home| home == Path::new(directory))
}

/// A directory and its parents, stopping before `$HOME` and `/`.
pub fn upward(directory: &str) -> impl Iterator<Item = &str> {
    Path::new(directory).ancestors().filter_map(Path::to_str).take_while(|it| !holds_projects(it))
}
