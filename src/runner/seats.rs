//! A session is local while somebody sits at its TUI. The seat is a lock, so it needs no runner and no clean exit.

use std::time::Duration;

use serde_json::Value;

use super::gateway::Route;
use super::{Core, Modes, control};
use crate::error::Result;
use crate::opencode::SessionId;
use crate::project::Notes;
use crate::store::Lock;
use crate::{http, log, text};

pub(super) const ROUTE: Route = Route("/seats", |remote, _| remote.call(Core::find_seats).map(|()| Value::Null));
const PREFIX: &str = "seat-";
const PATIENCE: Duration = Duration::from_secs(5);

/// The session is local until the lock is dropped, or the phone takes over.
pub fn take(session: &SessionId, notes: Notes) -> Result<Lock> {
    let seat = Lock::wait(&format!("{PREFIX}{}-{}", text::random_word(8), http::encode(&session.0)))?;
    let told = control::running().and_then(|it| it.map_or(Ok(()), |runner| runner.call(ROUTE.0, &(), PATIENCE)));
    told.unwrap_or_else(|error| notes(format!("Warning: messages from the phone may not be held: {error}")));
    Ok(seat)
}

impl Core {
    /// For a runner that has just started.
    pub(super) fn resume_seats(&mut self) {
        for name in self.modes.seats.keys().cloned().collect::<Vec<_>>() {
            self.await_leaving(name);
        }
        self.find_seats();
    }

    /// Each seat makes its session local once, so that a take-over outlasts the runner.
    fn find_seats(&mut self) {
        for rest in Lock::names_after(PREFIX) {
            let name = format!("{PREFIX}{rest}");
            if let Some((_, id)) =
                rest.split_once('-').filter(|_| !self.modes.seats.contains_key(&name) && Lock::is_held(&name))
            {
                let id = SessionId(http::decode(id));
                self.set_modes(&id, Modes { is_local: true, ..self.modes(&id) });
                self.modes.seats.insert(name.clone(), id);
                self.await_leaving(name);
            }
        }
    }

    fn await_leaving(&mut self, name: String) {
        let remote = self.remote.clone();
        self.spawn(move || match Lock::wait(&name) {
            Ok(_) => remote.post(move |hub| hub.core.note_leaving(&name)),
            Err(error) => log::error(format!("a session stays local until it is taken over: {error}")),
        });
    }

    fn note_leaving(&mut self, name: &String) {
        let left = self.modes.seats.remove(name);
        if let Some(id) = left.filter(|id| !self.modes.seats.values().any(|it| it == id)) {
            self.set_modes(&id, Modes { is_local: false, ..self.modes(&id) });
        }
    }
}
