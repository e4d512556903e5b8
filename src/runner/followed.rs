//! Tells front ends of turns that were no jobs: typed in the TUI, piped, launched, or started in the background.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Core, Notice, guarded};
use crate::error::{Kind, Result, if_found};
use crate::launch::record;
use crate::opencode::past::{self, PastTurn};
use crate::opencode::turn::Answer;
use crate::opencode::{Change, MessageId, Origin, Server, Session, SessionId, sessions};
use crate::project::{Project, ProjectSession, servers};
use crate::store::{Journal, Table};
use crate::{log, text};

const MOST_FOLLOWED: usize = 500;
/// Lets a job claim its own steps first, and OpenCode 1 store how the last one ended.
const SETTLING: Duration = Duration::from_millis(150);
/// A launch that ended unseen is told of for this long.
const LAUNCH_IS_NEWS_MS: u64 = 24 * 3_600_000;
const RETRY: Duration = Duration::from_secs(3);

pub(super) struct Followed {
    pub table: Table<SessionId, Bookmark>,
    follows_all: bool,
    /// The steps that each session has begun and that no job has accounted for.
    unclaimed: HashMap<SessionId, Vec<MessageId>>,
    reviews: HashMap<SessionId, Review>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark {
    project: Project,
    /// Turns that ended until then, on the server's clock, have been dealt with.
    seen: u64,
}

struct Review {
    server: Server,
    due: Option<Instant>,
    is_running: bool,
    /// Whether events may have been missed, so that no steps being unclaimed means nothing.
    is_needed: bool,
}

impl Followed {
    pub fn open(journal: &Journal) -> Result<Followed> {
        let table = journal.table("followed")?;
        Ok(Followed { table, follows_all: false, unclaimed: HashMap::new(), reviews: HashMap::new() })
    }

    pub fn take(&mut self, server: &Server, session: &SessionId, change: &Change, now: Instant) {
        let is_launched = || record::get(session).is_ok_and(|it| it.is_some());
        let is_followed = self.follows_all || self.table.contains_key(session);
        match change {
            // Its first review gives it a bookmark.
            Change::Stopped | Change::Failed(_) if !is_followed && is_launched() => {
                self.schedule(server, session, now + SETTLING, true)
            }
            _ if !is_followed => {}
            Change::StepStarted(step) => self.unclaimed.entry(session.clone()).or_default().push(step.clone()),
            Change::Stopped => self.schedule(server, session, now + SETTLING, false),
            Change::Failed(_) => self.schedule(server, session, now + SETTLING, true),
            Change::Deleted => {
                self.table.remove(session);
                self.unclaimed.remove(session);
            }
            _ => {}
        }
    }

    /// Saves reading the history again when a job's turn was all that happened.
    pub fn account_for(&mut self, session: &SessionId, answer: &Answer) {
        let Some(steps) = self.unclaimed.get_mut(session) else { return };
        steps.retain(|step| !answer.steps.iter().any(|(id, _)| id == step));
        if steps.is_empty() && !self.reviews.get(session).is_some_and(|it| it.is_needed || it.is_running) {
            self.unclaimed.remove(session);
            if let Some(bookmark) = self.table.get_mut(session) {
                bookmark.seen = bookmark.seen.max(answer.ended);
            }
        }
    }

    fn schedule(&mut self, server: &Server, session: &SessionId, due: Instant, is_needed: bool) {
        let fresh = || Review { server: server.clone(), due: None, is_running: false, is_needed };
        let review = self.reviews.entry(session.clone()).or_insert_with(fresh);
        (review.server, review.due, review.is_needed) = (server.clone(), Some(due), review.is_needed || is_needed);
    }

    fn bookmark(&mut self, session: &ProjectSession, seen: u64) {
        self.table.insert(session.id.clone(), Bookmark { project: session.project.clone(), seen });
        if self.table.len() > MOST_FOLLOWED
            && let Some(quietest) = self.table.iter().min_by_key(|(_, it)| it.seen).map(|(id, _)| id.clone())
        {
            self.table.remove(&quietest);
        }
    }
}

impl Core {
    /// Asks for a `Notice::TurnEnded` for each turn that ends after this time, also while the runner is down.
    /// Launched sessions are followed unasked.
    pub fn follow(&mut self, session: &ProjectSession, since: u64) {
        if !self.followed.table.contains_key(&session.id) {
            self.followed.bookmark(session, since);
            // Stands for the steps of a turn that may be running already.
            self.followed.unclaimed.insert(session.id.clone(), vec![MessageId(String::new())]);
        }
    }

    /// Extends that to every top-level session, from now on.
    pub fn follow_all(&mut self, follows_all: bool) {
        self.followed.follows_all = follows_all;
    }

    /// Reviews the followed sessions of this server that changed while nobody was watching.
    pub(super) fn catch_up(&mut self, server: Server) {
        let mut projects = HashMap::new();
        for Bookmark { project, .. } in self.followed.table.values() {
            projects.entry(project.directory.clone()).or_insert_with(|| project.clone());
        }
        let remote = self.remote.clone();
        self.spawn(move || {
            // One that cannot be read is caught up with at its next turn.
            let mut launched = record::all().unwrap_or_default();
            launched.retain(|it| text::now_ms().saturating_sub(it.launched) < LAUNCH_IS_NEWS_MS);
            projects.extend(launched.iter().map(|it| (it.directory.clone(), it.project())));
            let own = projects.values().filter(|it| it.exists()).flat_map(servers::find);
            // A directory that cannot be read now is caught up with at its next turn.
            let recent = own.filter(|it| it.endpoint() == server.endpoint()).flat_map(|it| sessions::newest(&it, 50));
            let recent: Vec<Session> = recent.flatten().collect();
            remote.post(move |hub| {
                let Core { followed, now, .. } = &mut hub.core;
                for session in recent {
                    let is_launched = || launched.iter().any(|it| it.id == session.id);
                    if followed.table.get(&session.id).map_or_else(is_launched, |it| session.updated >= it.seen) {
                        followed.schedule(&server, &session.id, *now, true);
                    }
                }
            });
        });
    }

    pub(super) fn start_reviews(&mut self) {
        let mut reviews = std::mem::take(&mut self.followed.reviews);
        for (id, review) in reviews.iter_mut().filter(|(_, it)| !it.is_running) {
            if review.due.take_if(|at| self.is_due(*at)).is_none() {
                continue;
            }
            let has_unclaimed = self.followed.unclaimed.remove(id).is_some();
            review.is_running = std::mem::take(&mut review.is_needed) || has_unclaimed;
            if review.is_running {
                let (remote, server, id) = (self.remote.clone(), review.server.clone(), id.clone());
                let seen = self.followed.table.get(&id).map(|it| it.seen);
                self.spawn(move || {
                    let found = guarded(|| Ok(if_found(read(&server, &id, seen))?.flatten()));
                    remote.post(move |hub| hub.core.take_review(&id, found));
                });
            }
        }
        reviews.retain(|_, it| it.is_running || it.due.is_some());
        self.followed.reviews = reviews;
    }

    fn take_review(&mut self, id: &SessionId, found: Result<Option<(Session, Vec<PastTurn>)>>) {
        let Some(review) = self.followed.reviews.get_mut(id) else { return };
        review.is_running = false;
        match found {
            Err(error) if error.kind == Kind::Broken => {
                (review.due, review.is_needed) = (Some(self.now + RETRY), true);
            }
            Err(error) => log::error(format!("cannot read how a turn of {id} ended: {error}")),
            Ok(None) => {}
            Ok(Some((session, turns))) => {
                if let Some(last) = turns.last() {
                    self.followed.bookmark(&ProjectSession::of(&session), last.ended);
                }
                let others = turns.into_iter().filter(|it| it.origin != Origin::Job);
                self.notices.extend(others.map(|turn| Notice::TurnEnded(session.clone().into(), turn)));
            }
        }
    }
}

fn read(server: &Server, id: &SessionId, seen: Option<u64>) -> Result<Option<(Session, Vec<PastTurn>)>> {
    let session = server.session(id)?;
    if session.parent.is_some() && seen.is_none() {
        return Ok(None);
    }
    let turns = past::since(&server.at(&session.directory), id, seen)?;
    Ok(Some((session, turns)))
}
