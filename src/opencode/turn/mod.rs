//! Sends one prompt and gives back its own answer.
//!
//! ```text
//! wait for our other callers → wait until idle → submit → follow → put the settings back
//!                                                           └ on cancel: abort until the history shows the end
//! ```
//! Events only say when to look. What happened is always read from the history, so a stream that drops or stalls
//! costs time and never the answer.

mod family;
mod follow;
mod loan;
mod opening;
mod ticket;
pub(super) mod verdict;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use self::family::Family;
use self::follow::Follower;
pub use self::loan::lent;
pub use self::opening::Opening;
pub use self::ticket::Ticket;
pub use self::verdict::Answer;
use super::{
    Activity, Change, Event, Origin, Prompt, Request, RequestId, Server, Session, SessionId, Settings, SlashCommand,
    Watcher,
};
use crate::channel::{self, Receiver, Sender};
use crate::error::{Error, Kind, Result};
use crate::store::Lock;
use crate::{http, threads};

const LOCK_PREFIX: &str = "session-";
const STREAM_PATIENCE: Duration = Duration::from_secs(1);
const NO_TURN_FITS: Duration = Duration::from_millis(20);
const IDLE_CHECK: Duration = Duration::from_millis(500);

pub struct Order {
    pub session: SessionId,
    pub prompt: Prompt,
    /// For this turn alone. What is absent stays as the session has it.
    pub settings: Settings,
    pub origin: Origin,
}

/// An idle session that none of our other callers will use until this is dropped.
pub struct Claim {
    pub session: Session,
    family: Family,
    _our_turn: Option<Lock>,
}

pub type Report<'a> = &'a mut dyn FnMut(Progress);

#[derive(Debug, Clone)]
pub enum Progress {
    /// Another turn is running in the session.
    Waiting,
    /// The prompt is about to leave. From here on, stopping takes an abort.
    Submitting(Ticket),
    Activity(Activity),
    Asked(Request),
    Settled(RequestId),
}

enum Input {
    Event(Event),
    Locked(Result<Lock>),
    Cancel,
}

/// Feeds a turn from other threads.
#[derive(Clone)]
pub struct Handle(Sender<Input>);

impl Handle {
    /// Every event of the server's stream belongs here, starting with `Connected`.
    pub fn hint(&self, event: Event) {
        self.send(Input::Event(event));
    }

    pub fn cancel(&self) {
        self.send(Input::Cancel);
    }

    fn send(&self, input: Input) {
        // A turn that is over needs no more input.
        let _ = self.0.send(input);
    }
}

pub struct Turn {
    inputs: Receiver<Input>,
    handle: Handle,
    is_connected: bool,
    /// Of the prompt that may have left.
    sent: Option<Ticket>,
    /// The session as `choose` found it, and since when it can have changed.
    chosen: Option<(Session, Instant)>,
}

impl Default for Turn {
    fn default() -> Turn {
        let (sender, inputs) = channel::new();
        Turn { inputs, handle: Handle(sender), is_connected: false, sent: None, chosen: None }
    }
}

impl Turn {
    /// Has it hear the server's events, for as long as the result is kept.
    pub fn watch(&self, server: &Server) -> Watcher {
        let handle = self.handle();
        Watcher::start(server, move |event| handle.hint(event))
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Saves reading the session again, unless its settings may be another turn's loan.
    pub fn choose(&mut self, find: impl FnOnce() -> Result<Session>) -> Result<Session> {
        let (since, is_any_lent) = (Instant::now(), loan::is_any());
        let session = find()?;
        self.chosen = (!is_any_lent).then(|| (session.clone(), since));
        Ok(session)
    }

    pub fn run(&mut self, server: &Server, order: Order, report: Report) -> Result<Answer> {
        let claim = self.claim(server, &order.session, report)?;
        let settings = loan::take(server, &claim.session, &order.settings)?;
        let (ticket, prompt) = (Ticket::for_prompt(&claim.session, order.origin), order.prompt);
        let mark = ticket.mark.clone();
        self.send(server, claim, &ticket, report, move |session| server.submit(session, &mark, &prompt, &settings))
    }

    /// Does not wait for a turn that is running: it joins it, under that turn's settings, and shares its answer.
    pub fn join(&mut self, server: &Server, order: Order, report: Report) -> Result<Answer> {
        let session = server.session(&order.session)?;
        let (ticket, family) = (Ticket::for_prompt(&session, order.origin), Family::new(&session.id, HashSet::new()));
        let claim = Claim { session, family, _our_turn: None };
        self.send(server, claim, &ticket, report, |session| server.interject(session, &ticket.mark, &order.prompt))
    }

    /// The answer has no steps if the command needed no turn.
    pub fn command(
        &mut self,
        server: &Server,
        claim: Claim,
        command: &SlashCommand,
        settings: &Settings,
        report: Report,
    ) -> Result<Answer> {
        let settings = loan::take(server, &claim.session, settings)?;
        let ticket = Ticket::for_command(server, &claim.session.id)?;
        self.send(server, claim, &ticket, report, |session| server.submit_command(session, command, &settings))
    }

    /// Follows a prompt that another process submitted. `None` if it never arrived, and now never will.
    pub fn resume(
        &mut self,
        server: &Server,
        id: &SessionId,
        ticket: &Ticket,
        report: Report,
    ) -> Result<Option<Answer>> {
        self.sent = Some(ticket.clone());
        if !ticket.has_arrived(server, id)? {
            return Ok(None);
        }
        // Whoever else has the lock is waiting for this very turn to end.
        let _our_turn = Lock::if_free(&lock_name(id))?;
        self.handle.hint(Event::Connected);
        let outcome = self.follow(server, id, ticket, Family::new(id, HashSet::new()), report);
        // The other process may have died while closing it, just as the service took it up again.
        let has_failed = outcome.as_ref().is_err_and(|it| it.kind == Kind::Failed) && server.leaves_turns_to_resume();
        if has_failed && server.busy()?.contains(id) && ticket.is_newest(server, id)? {
            self.close(server, id)?;
            server.wake(id, Some(&ticket.mark))?;
        }
        outcome.map(Some)
    }

    /// Follows the session's latest prompt, whoever sent it. Its turn may be over already.
    pub fn observe_latest(&self, server: &Server, id: &SessionId, report: Report) -> Result<Answer> {
        let ticket = Ticket::for_latest(server, id)?;
        self.handle.hint(Event::Connected);
        Follower::new(server, id, &ticket, Family::new(id, HashSet::new()), report).follow(&self.inputs)
    }

    /// Ends it for good, through another server than the one that died under it. Its prompt may still be waiting.
    pub fn close(&self, server: &Server, session: &SessionId) -> Result<()> {
        if let Some(ticket) = &self.sent {
            server.withdraw(session, &ticket.mark)?;
        }
        server.abort(session)?;
        server.close(session)
    }

    /// Waits for our other callers, and then for whatever turn is running.
    pub fn claim(&mut self, server: &Server, id: &SessionId, report: Report) -> Result<Claim> {
        let mut said_waiting = false;
        let mut wait = || {
            if !std::mem::replace(&mut said_waiting, true) {
                report(Progress::Waiting);
            }
        };
        let _our_turn = Some(self.take_lock(id, &mut wait)?);
        while !self.is_connected && matches!(self.next(STREAM_PATIENCE)?, Some(Input::Event(Event::Session(..)))) {}
        let family = self.await_idle(server, id, &mut wait)?;
        loan::settle(server, id)?;
        let chosen =
            self.chosen.take().filter(|(it, since)| it.id == *id && !said_waiting && since.elapsed() < NO_TURN_FITS);
        Ok(Claim { session: chosen.map_or_else(|| server.session(id), |(it, _)| Ok(it))?, family, _our_turn })
    }

    fn send(
        &mut self,
        server: &Server,
        claim: Claim,
        ticket: &Ticket,
        report: Report,
        submit: impl FnOnce(&Session) -> Result<()>,
    ) -> Result<Answer> {
        self.sent = Some(ticket.clone());
        report(Progress::Submitting(ticket.clone()));
        while self.next(Duration::ZERO)?.is_some() {}
        match submit(&claim.session) {
            // If the connection broke, the prompt may have arrived. It is looked for, and never sent twice.
            Err(error) if error.kind != Kind::Broken => {
                // The loan is on disk, so after a failure here the next caller settles it.
                let _ = loan::settle(server, &claim.session.id);
                Err(error)
            }
            _ => self.follow(server, &claim.session.id, ticket, claim.family, report),
        }
    }

    fn follow(
        &self,
        server: &Server,
        id: &SessionId,
        ticket: &Ticket,
        family: Family,
        report: Report,
    ) -> Result<Answer> {
        let outcome = Follower::new(server, id, ticket, family, report).follow(&self.inputs);
        // As above.
        let _ = loan::settle(server, id);
        outcome
    }

    fn take_lock(&mut self, session: &SessionId, wait: &mut dyn FnMut()) -> Result<Lock> {
        let name = lock_name(session);
        if let Some(lock) = Lock::if_free(&name)? {
            return Ok(lock);
        }
        wait();
        let handle = self.handle();
        threads::spawn(move || handle.send(Input::Locked(Lock::wait(&name))));
        loop {
            if let Some(Input::Locked(lock)) = self.next(Duration::MAX)? {
                return lock;
            }
        }
    }

    fn await_idle(&mut self, server: &Server, session: &SessionId, wait: &mut dyn FnMut()) -> Result<Family> {
        loop {
            let busy = server.busy()?;
            if !busy.contains(session) {
                return Ok(Family::new(session, busy));
            }
            wait();
            let until = Instant::now() + IDLE_CHECK;
            while let Some(input) = self.next(until.saturating_duration_since(Instant::now()))? {
                if matches!(input, Input::Event(Event::Session(id, Change::Stopped | Change::Failed(_))) if id == *session)
                {
                    break;
                }
            }
        }
    }

    /// The next input before the prompt has left, when cancelling is simply an error.
    fn next(&mut self, patience: Duration) -> Result<Option<Input>> {
        let input = self.inputs.recv_timeout(patience).ok();
        match &input {
            Some(Input::Cancel) => return Err(Error::new(Kind::Cancelled, "the prompt was not sent")),
            Some(Input::Event(Event::Connected)) => self.is_connected = true,
            Some(Input::Event(Event::Disconnected)) => self.is_connected = false,
            _ => {}
        }
        Ok(input)
    }
}

/// The sessions in which our callers have turns, on any server.
pub fn claimed() -> Vec<SessionId> {
    Lock::names_after(LOCK_PREFIX).iter().map(|it| SessionId(http::decode(it))).collect()
}

fn lock_name(session: &SessionId) -> String {
    format!("{LOCK_PREFIX}{}", http::encode(&session.0))
}
