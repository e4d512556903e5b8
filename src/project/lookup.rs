//! Finds the project that a directory belongs to.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Notes, connect, machines, registry, serve};
use crate::error::{Context, Result, fail};
use crate::opencode::{Server, Session, SessionId, elsewhere};
use crate::{config, git, text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// Where its sessions work. On another machine it has the form `NAME:/path`.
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
        ProjectSession::within(&session.directory, &session.id)
    }

    pub fn within(directory: &str, id: &SessionId) -> ProjectSession {
        let root = Project::containing(directory).map_or_else(|| directory.into(), |it| it.root);
        ProjectSession { project: Project { directory: directory.into(), root }, id: id.clone() }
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
        if elsewhere::split(directory).is_some() {
            return Some(machines::containing(directory));
        }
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
        name_of(&self.root)
    }

    /// The name of the machine that it is on, unless that is this one.
    pub fn machine(&self) -> Option<&str> {
        elsewhere::split(&self.root).map(|(name, _)| name)
    }

    /// One on another machine cannot be looked at, and is taken to be there.
    pub fn exists(&self) -> bool {
        self.machine().is_some() || Path::new(&self.directory).is_dir()
    }

    /// Call it before anything that needs the project's files, processes or tmux window. `what` is the subject of the
    /// error's sentence, such as "a worktree" or "/download".
    pub fn require_local(&self, what: &str) -> Result<()> {
        let Some(machine) = self.machine() else { return Ok(()) };
        fail!(
            "{what} needs this machine's files or tmux, and {} is on another; use it on {machine} itself",
            self.directory
        )
    }

    pub fn id(&self) -> String {
        text::short_id(&self.root)
    }
}

impl Place {
    /// `person` is present only at a terminal, where a guess can be named before it does harm.
    pub fn of(directory: &str, person: Option<Notes>) -> Result<Place> {
        if let Some(project) = Project::containing(directory) {
            return Ok(Place::Project(project));
        }
        if let Some(server) = connect::hand_started(None)? {
            return Ok(Place::HandStarted(server));
        }
        if let Some(note) = person
            && let [only] = &serve::list_local()?.into_iter().filter(|it| it.is_alive).collect::<Vec<_>>()[..]
        {
            note(format!("Using {}, the only running project.", only.directory));
            return Ok(Place::Project(Project::rooted_at(&only.directory)));
        }
        fail!("{directory} is not a project; go to one, or name it: `agentp -C DIR`, `ocmux DIR`")
    }
}

/// Its machine's name, else its base name.
pub fn name_of(directory: &str) -> &str {
    match elsewhere::split(directory) {
        Some((machine, _)) => machine,
        None => directory.rsplit('/').find(|it| !it.is_empty()).unwrap_or(directory),
    }
}

/// A directory here, else one on a registered machine: `NAME` or `NAME:/path`.
pub fn locate(typed: &Path) -> Result<String> {
    let remote = typed.to_str().filter(|_| !typed.is_dir()).map(machines::directory).transpose()?.flatten();
    remote.map_or_else(|| canonical(typed), Ok)
}

/// The real path of an existing directory on this machine.
pub fn canonical(path: &Path) -> Result<String> {
    if let Some((name, _)) = path.to_str().and_then(elsewhere::split).filter(|_| !path.exists()) {
        if machines::directory(name)?.is_none() {
            fail!("no machine is called {name}; `ocmux list` shows them, and `ocmux add {name} URL` registers it");
        }
        Project::rooted_at(&path.to_string_lossy()).require_local("this")?;
    }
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
