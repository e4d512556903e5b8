//! Starts the first turn of a new session, and leaves it to run.

use std::time::{Duration, Instant};

use super::{STREAM_PATIENCE, Ticket};
use crate::channel::{self, Receiver};
use crate::error::{Kind, Result, fail};
use crate::opencode::{Change, Event, Generation, Prompt, Server, Session, Settings, Watcher};

const HEARING: Duration = Duration::from_millis(25);
const SILENCE: Duration = Duration::from_secs(1);
/// A first prompt can wait over a minute while OpenCode installs a provider's package.
const BUSY_PATIENCE: Duration = Duration::from_secs(120);
const IDLE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Opening {
    server: Server,
    events: Receiver<Event>,
    _watcher: Watcher,
}

impl Opening {
    /// Call it early: the stream connects meanwhile.
    pub fn prepare(server: &Server) -> Opening {
        let (sender, events) = channel::new();
        // Nobody listens once the turn has begun.
        Opening { server: server.clone(), events, _watcher: Watcher::start(server, move |it| drop(sender.send(it))) }
    }

    /// Returns once the server is at work on the prompt, or `go_on` fails. The settings stay with the session.
    pub fn begin(
        self,
        session: &Session,
        ticket: &Ticket,
        prompt: &Prompt,
        settings: &Settings,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        // The stream's first event. Without it, looking takes its place.
        let _ = self.events.recv_timeout(STREAM_PATIENCE);
        go_on()?;
        let is_second = self.server.generation == Generation::TWO;
        let submitted = match is_second {
            // Nothing can be waiting in a new session, so the requests that would queue it behind that are saved.
            true => self
                .server
                .configure(session, settings)
                .and_then(|_| self.server.interject(session, &ticket.mark, prompt)),
            false => self.server.submit(session, &ticket.mark, prompt, settings),
        };
        match submitted {
            // If the connection broke, the prompt may have arrived.
            Err(error) if error.kind != Kind::Broken => return Err(error),
            _ => {}
        }
        // OpenCode 1 stores a prompt before it looks for the model. OpenCode 2 shows no step until the model speaks.
        let delivery_counts = is_second;
        let (sent, mut looked) = (Instant::now(), Instant::now());
        loop {
            match self.events.recv_timeout(HEARING) {
                Ok(Event::Session(id, change)) if id == session.id => match change {
                    Change::StepStarted(_) => return Ok(()),
                    Change::Delivered(_) if delivery_counts => return Ok(()),
                    Change::Failed(reason) => fail!("the turn could not start: {reason}"),
                    _ => {}
                },
                _ if looked.elapsed() < SILENCE => {}
                _ => {
                    let reading = ticket.read(&self.server, &session.id, 4)?;
                    if !reading.steps.is_empty() || (reading.is_delivered && delivery_counts) {
                        return Ok(());
                    }
                    let is_busy = self.server.busy()?.contains(&session.id);
                    if sent.elapsed() > if is_busy { BUSY_PATIENCE } else { IDLE_PATIENCE } {
                        fail!("OpenCode took the prompt but never started on it; see `ocmux logs`");
                    }
                    looked = Instant::now();
                }
            }
            go_on()?;
        }
    }
}
