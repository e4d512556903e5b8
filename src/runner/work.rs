//! The parts of jobs, stops and replies that wait for OpenCode. None of this runs on the loop.

use std::time::Duration;

use super::job::Stage;
use super::{Job, JobId, JobNews, Notice, Remote, Task, guarded};
use crate::error::{Error, Kind, Result, fail};
use crate::launch::mcp;
use crate::opencode::turn::{Answer, Order, Progress, Turn};
use crate::opencode::{Attachment, Origin, Prompt, Reply, RequestId, Server, Session, pending, undo};
use crate::process;
use crate::project::{Connection, ProjectSession, servers};

pub(super) const ABORT_PATIENCE: Duration = Duration::from_secs(15);

/// What `Remote::stop` found running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stopped {
    Nothing,
    /// They are being aborted, and end with `Kind::Cancelled`.
    Jobs(Vec<JobId>),
    /// Somebody else's turn, which is over now.
    Turn,
}

pub(super) fn run(remote: &Remote, id: JobId, job: Job, mut turn: Turn, known: Option<Server>) {
    let mut woken = None;
    let outcome = guarded(|| {
        let server = known.map_or_else(|| servers::preferring(&job.session.project, job.server.as_deref()), Ok)?;
        let attached = server.clone();
        remote.post(move |hub| hub.core.attach(id, &attached));
        woken = job.is_background.then(|| server.session(&job.session.id)).transpose()?;
        Work { remote, id, job: &job, server: &server }
            .perform(&mut turn)
            .map_err(|it| after_failure(&job, &server, &turn, it))
    });
    remote.post(move |hub| hub.core.finish(id, outcome, woken));
}

/// A connection error makes the job wait and then look again; any other ends it.
fn after_failure(job: &Job, server: &Server, turn: &Turn, error: Error) -> Error {
    let was_replaced = || servers::find(&job.session.project).is_ok_and(|it| it.endpoint() != server.endpoint());
    if matches!(error.kind, Kind::CutOff | Kind::Failed) && server.version().is_err() && was_replaced() {
        return Error::new(Kind::Broken, error.to_string());
    }
    Connection::over(server.clone()).after_failure(turn, &job.session.id, error)
}

struct Work<'a> {
    remote: &'a Remote,
    id: JobId,
    job: &'a Job,
    server: &'a Server,
}

impl Work<'_> {
    fn perform(&self, turn: &mut Turn) -> Result<Answer> {
        let Work { remote, id, job, server } = *self;
        let (session, handle) = (&job.session.id, turn.handle());
        let mut trouble = None;
        let report = &mut |progress| match progress {
            Progress::Waiting => remote.post(move |hub| hub.core.note_waiting(id)),
            Progress::Submitting(ticket) => {
                trouble = self.enter(Stage::Sent(ticket)).inspect_err(|_| handle.cancel()).err();
            }
            Progress::Activity(it) => {
                remote.post(move |hub| hub.core.notices.push_back(Notice::Job(id, JobNews::Activity(it))));
            }
            // The link's survey finds them with everybody else's, but its stream may have stalled.
            Progress::Asked(request) => {
                let url = server.endpoint().url.clone();
                remote.post(move |hub| hub.core.look_for(&url, request));
            }
            Progress::Settled(_) => {}
        };
        if job.is_cancelled {
            handle.cancel();
        }
        match &job.stage {
            Stage::Sent(ticket) => {
                server.version().and_then(|_| self.enter(job.stage.clone()))?;
                if let Some(answer) = turn.resume(server, session, ticket, report)? {
                    return Ok(answer);
                }
                self.enter(Stage::Waiting)?;
            }
            Stage::Begun if job.is_work() => {
                fail!("it was interrupted, and may or may not have been done; check first")
            }
            _ => {}
        }
        if matches!(job.task, Task::Prompt { .. } | Task::Command(_)) {
            mcp::prepare(server, session)?;
        }
        let outcome = match &job.task {
            Task::Prompt { text, files } => {
                let files = files.iter().map(|(name, blob)| Ok(Attachment::new(name, blob.bytes()?)));
                let files = files.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
                let (prompt, settings) = (Prompt { text: text.text()?, files }, job.settings.clone());
                let order = Order { session: session.clone(), prompt, settings, origin: Origin::Job };
                // With no turn to join, the job's own settings apply.
                match job.is_urgent && server.busy()?.contains(session) {
                    true => turn.join(server, order, report),
                    false => turn.run(server, order, report),
                }
            }
            Task::Command(command) => {
                let claim = turn.claim(server, session, report)?;
                turn.command(server, claim, command, &job.settings, report)
            }
            _ => {
                let claim = turn.claim(server, session, report)?;
                self.enter(Stage::Begun)?;
                self.change(&claim.session).map(|()| Answer::default())
            }
        };
        trouble.map_or(outcome, Err)
    }

    fn change(&self, session: &Session) -> Result<()> {
        let server = self.server;
        match &self.job.task {
            Task::Context(text) => server.add_context(session, &text.text()?),
            Task::Configure if server.configure(session, &self.job.settings.clone().or(&session.settings))? => Ok(()),
            Task::Configure => Err(Error::new(Kind::Broken, "another turn has begun")),
            Task::Compact => server.compact(session),
            Task::Undo => undo::undo(server, session, self.job.shown.as_deref()),
            Task::Redo => undo::redo(server, session),
            Task::Prompt { .. } | Task::Command(_) => Ok(()),
        }
    }

    /// Returns once the stage is on disk, so that nothing is done twice even after a power cut.
    fn enter(&self, stage: Stage) -> Result<()> {
        let id = self.id;
        match self.remote.call(move |core| core.note_stage(id, stage))? {
            true => self.remote.flush(),
            false => Err(Error::new(Kind::Cancelled, "it was taken out of the queue")),
        }
    }
}

impl Remote {
    /// The server that is busy with the session, else the one that its jobs wait for, else its project's.
    pub fn server_of(&self, session: &ProjectSession) -> Result<Server> {
        let asked = session.clone();
        let known = self.call(move |core| {
            let of_a_job = || core.jobs_of(&asked.id).find_map(|(_, job)| core.links.server_for(job));
            core.links.server_busy_with(&asked).or_else(of_a_job)
        })?;
        known.map_or_else(|| servers::find(&session.project), Ok)
    }

    /// Aborts the turn that is running in a session, whoever started it. What is queued stays.
    pub fn stop(&self, session: &ProjectSession) -> Result<Stopped> {
        let id = session.id.clone();
        let cancelled = self.call(move |core| {
            // To its user, a prompt that nothing holds up is running already.
            let is_leaving = |at, job: &Job| job.is_work() && !core.is_busy(&id) && core.obstacle(at).is_none();
            let is_turn = |(at, job): &(JobId, &Job)| matches!(job.stage, Stage::Sent(_)) || is_leaving(*at, job);
            let running: Vec<_> = core.jobs_of(&id).filter(is_turn).map(|(id, _)| id).collect();
            running.into_iter().filter(|&it| core.cancel(it)).collect::<Vec<_>>()
        })?;
        if !cancelled.is_empty() {
            return Ok(Stopped::Jobs(cancelled));
        }
        let (server, id) = (self.server_of(session)?, &session.id);
        if !server.busy()?.contains(id) {
            return Ok(Stopped::Nothing);
        }
        server.abort(id)?;
        // The next job may start at once, and then the session need never be seen idle.
        let has_moved_on = || {
            let id = id.clone();
            self.call(move |core| core.jobs_of(&id).any(|(_, it)| it.has_started())) == Ok(true)
        };
        let is_over = || server.busy().is_ok_and(|busy| !busy.contains(id)) || has_moved_on();
        if process::poll(ABORT_PATIENCE, || is_over().then_some(())).is_none() {
            fail!("OpenCode has not confirmed the abort, so the turn may still be running; try again");
        }
        server.close(id).map(|()| Stopped::Turn)
    }

    /// Fails with `Kind::NotFound` if somebody else was first.
    pub fn reply(&self, id: &RequestId, reply: &Reply) -> Result<()> {
        let (asked, answered) = (id.clone(), id.clone());
        let found = self.call(move |core| core.requests().find(|it| it.request.id == asked).cloned())?;
        let outcome = found.ok_or_else(pending::already_settled)?.reply(reply);
        if outcome.as_ref().err().is_none_or(|it| it.kind == Kind::NotFound) {
            self.call(move |core| core.forget_request(&answered))?;
        }
        outcome
    }
}
