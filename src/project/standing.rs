//! Which agents are at work in which project. An agent is a top-level session, with all its sub-agents.

use serde::{Deserialize, Serialize};

use super::servers::Running;
use super::{Project, ProjectSession};
use crate::channel::{self, Receiver};
use crate::error::Result;
use crate::opencode::SessionId;
use crate::opencode::pending::{Pending, Survey, Worker};
use crate::tmux::marks::{Active, State};
use crate::{order, threads};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub session: SessionId,
    pub directory: String,
    /// The URL of the server on which it has stopped to ask something.
    pub waits_on: Option<String>,
}

pub struct Activity {
    pub workers: Vec<Worker>,
    pub requests: Vec<Pending>,
}

impl Standing {
    /// Those that wait come first, the one that has waited longest at their head.
    pub fn of<'a>(
        workers: impl Iterator<Item = &'a Worker>,
        requests: impl Iterator<Item = &'a Pending>,
    ) -> Vec<Standing> {
        let (mut workers, mut requests): (Vec<_>, Vec<_>) = (workers.collect(), requests.collect());
        order::sort_by(&mut requests, |a, b| Pending::by_age(a, b));
        order::sort_by(&mut workers, |a, b| a.top.id.cmp(&b.top.id));
        let waiting = requests.iter().map(|it| (&it.asker.top, Some(&it.server.endpoint().url)));
        let mut all: Vec<Standing> = Vec::new();
        for (top, url) in waiting.chain(workers.iter().map(|it| (&it.top, None))) {
            if !all.iter().any(|it| it.session == top.id) {
                all.push(Standing {
                    session: top.id.clone(),
                    directory: top.directory.clone(),
                    waits_on: url.cloned(),
                });
            }
        }
        all
    }

    pub fn project(&self) -> Project {
        ProjectSession::within(&self.directory, &self.session).project
    }

    pub fn state(&self) -> State {
        if self.waits_on.is_some() { State::Waiting } else { State::Busy }
    }
}

/// Each project's most urgent agent.
pub fn by_project(standings: &[Standing]) -> Active {
    order::gather(standings.iter().rev().map(|it| (it.project().id(), (it.state(), it.session.0.clone()))))
}

/// What each server is doing, as soon as it has told, so that one that hangs holds up no other.
pub fn survey(servers: Vec<Running>) -> Receiver<Result<Activity>> {
    let (sender, outcomes) = channel::new();
    for Running { server, directories } in servers {
        let sender = sender.clone();
        threads::spawn(move || {
            let mut survey = Survey::of(&server);
            survey.include(directories);
            // Nobody listens once they have what they wanted.
            let _ = sender
                .send(survey.workers().and_then(|workers| Ok(Activity { workers, requests: survey.requests()? })));
        });
    }
    outcomes
}
