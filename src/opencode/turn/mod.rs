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
mod verdict;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::family::Family;
use self::follow::Follower;
pub use self::verdict::Answer;
use super::{Activity, Change, Event, Prompt, PromptId, Request, RequestId, Server, SessionId, Settings};
use crate::error::{Error, Kind, Result};
use crate::store::Lock;
use crate::text;

const STREAM_PATIENCE: Duration = Duration::from_secs(1);
const IDLE_CHECK: Duration = Duration::from_millis(500);

pub struct Order {
    pub session: SessionId,
    pub prompt: Prompt,
    /// For this turn alone. What is absent stays as the session has it.
    pub settings: Settings,
}

/// Finds a submitted prompt again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    mark: PromptId,
    /// Nothing older than this, on the server's clock, can be the prompt.
    since: u64,
}

#[derive(Debug, Clone)]
pub enum Progress {
    /// Another turn is running in the session.
    Waiting,
    /// The prompt is about to leave. From here on, stopping takes an abort.
    Submitting,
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
}

impl Default for Turn {
    fn default() -> Turn {
        let (sender, inputs) = mpsc::channel();
        Turn { inputs, handle: Handle(sender), is_connected: false }
    }
}

impl Turn {
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn run(mut self, server: &Server, order: Order, report: &mut dyn FnMut(Progress)) -> Result<Answer> {
        let Order { session: id, prompt, settings } = order;
        let mut said_waiting = false;
        let mut wait = || {
            if !std::mem::replace(&mut said_waiting, true) {
                report(Progress::Waiting);
            }
        };
        let _our_turn = self.take_lock(&id, &mut wait)?;
        while !self.is_connected && matches!(self.next(STREAM_PATIENCE)?, Some(Input::Event(Event::Session(..)))) {}
        let family = self.await_idle(server, &id, &mut wait)?;
        loan::settle(server, &id)?;
        let session = server.session(&id)?;
        let settings = loan::take(server, &session, &settings)?;
        let ticket = Ticket { mark: PromptId::fresh(), since: session.updated };
        report(Progress::Submitting);
        while self.next(Duration::ZERO)?.is_some() {}
        let submitted = server.submit(&session, &ticket.mark, &prompt, &settings);
        drop(prompt);
        let outcome = match submitted {
            // If the connection broke, the prompt may have arrived. It is looked for, and never sent twice.
            Err(error) if error.kind != Kind::Broken => Err(error),
            _ => Follower::new(server, &id, &ticket, family, report).follow(&self.inputs),
        };
        // The loan is on disk, so after a failure here the next caller settles it.
        let _ = loan::settle(server, &id);
        outcome
    }

    fn take_lock(&mut self, session: &SessionId, wait: &mut dyn FnMut()) -> Result<Lock> {
        let name = format!("session-{}", text::short_id(&session.0));
        if let Some(lock) = Lock::if_free(&name)? {
            return Ok(lock);
        }
        wait();
        let handle = self.handle();
        thread::spawn(move || handle.send(Input::Locked(Lock::wait(&name))));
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
            let until = std::time::Instant::now() + IDLE_CHECK;
            while let Some(input) = self.next(until.saturating_duration_since(std::time::Instant::now()))? {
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
