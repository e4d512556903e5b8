//! Every project's sessions, and what each is doing.

use std::collections::HashMap;
use std::path::Path;

use super::find;
use super::record::{self, Record};
use crate::error::{Result, if_found};
use crate::opencode::pending::Survey;
use crate::opencode::{Server, Session, SessionId};
use crate::project::servers::{self, Running};
use crate::project::{Notes, ProjectSession};
use crate::{order, text, threads};

/// Asking what runs in a directory makes a server load it, so one that was left alone for this long is taken as idle.
const RECENT_MS: u64 = 24 * 3600 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Idle,
    /// It, or one of its sub-agents.
    Busy,
    /// It waits for a permission or an answer.
    Asking,
}

pub struct Listed {
    pub session: Session,
    /// Its project, which for a worktree is the repository.
    pub root: String,
    pub state: State,
}

/// The top-level sessions that the running servers know, newest first. A server that fails only costs a note.
pub fn all(notes: Notes) -> Result<Vec<Listed>> {
    let (records, mut running) = (record::all()?, servers::all()?);
    // A named server that is gone has no sessions to show.
    let homes: Vec<_> = records.iter().filter_map(|it| Some((it, find::home_of(it).ok()??))).collect();
    for (record, home) in &homes {
        let directory = record.directory.clone();
        match running.iter_mut().find(|it| it.server.endpoint().url == home.endpoint().url) {
            Some(known) => known.directories.push(directory),
            None => running.push(Running { server: home.clone(), directories: vec![directory] }),
        }
    }
    let answers = threads::map(&running, |it| ask(it, &homes)).into_iter().flatten();
    let mut all = HashMap::<SessionId, Listed>::new();
    for answer in answers {
        let missing = |error| notes(format!("Note: a server's sessions may be missing or shown as idle: {error}"));
        for listed in answer.map_err(missing).unwrap_or_default() {
            // Servers share their sessions, but not what is running.
            if all.get(&listed.session.id).is_none_or(|it| it.state < listed.state) {
                all.insert(listed.session.id.clone(), listed);
            }
        }
    }
    let mut all: Vec<_> = all.into_values().filter(|it| !it.session.is_archived).collect();
    order::sort_by_key(&mut all, |it| std::cmp::Reverse(it.session.updated));
    Ok(all)
}

fn ask(Running { server, directories }: &Running, homes: &[(&Record, Server)]) -> Result<Vec<Listed>> {
    server.version()?;
    let sessions = server.sessions_everywhere()?;
    for (record, home) in homes.iter().filter(|(_, home)| home.endpoint().url == server.endpoint().url) {
        if !sessions.iter().any(|it| it.id == record.id) && if_found(home.session(&record.id))?.is_none() {
            super::forget(home, &record.id)?;
        }
    }
    let mut directories = directories.clone();
    if servers::works_anywhere(server)? {
        let recent = sessions.iter().filter(|it| it.updated + RECENT_MS > text::now_ms());
        directories.extend(recent.map(|it| it.directory.clone()));
    }
    directories.retain(|it| server.endpoint().local_port().is_none() || Path::new(it).is_dir());
    let states = states(server, directories)?;
    let describe = |session: Session| Listed {
        root: ProjectSession::of(&session).project.root,
        state: states.get(&session.id).copied().unwrap_or(State::Idle),
        session,
    };
    Ok(sessions.into_iter().map(describe).collect())
}

/// The top-level sessions that are not idle, in these directories at least.
pub fn states(server: &Server, directories: Vec<String>) -> Result<HashMap<SessionId, State>> {
    let mut survey = Survey::of(server);
    survey.include(directories);
    let mut states: HashMap<_, _> = order::gather(survey.workers()?.into_iter().map(|it| (it.top.id, State::Busy)));
    states.extend(survey.requests()?.into_iter().map(|it| (it.asker.top.id, State::Asking)));
    Ok(states)
}
