//! How other threads reach the state that the loop owns.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use super::hub::Hub;
use super::{Core, FrontEnd};
use crate::channel::{self, Receiver, Sender};
use crate::error::{Error, Result};
use crate::process;
use crate::store::Journal;

pub(super) type Errand = Box<dyn FnOnce(&mut Hub) + Send>;

#[derive(Clone)]
pub struct Remote(Sender<Errand>);

/// A `Remote` for one front end.
pub struct Line<F> {
    pub remote: Remote,
    front: PhantomData<fn(F)>,
}

impl Remote {
    pub(super) fn new() -> (Remote, Receiver<Errand>) {
        let (sender, receiver) = channel::new();
        (Remote(sender), receiver)
    }

    pub(super) fn post(&self, errand: impl FnOnce(&mut Hub) + Send + 'static) {
        self.send(Box::new(errand));
    }

    fn send(&self, errand: Errand) {
        // The loop ends only with the process.
        let _ = self.0.send(errand);
    }

    /// Runs on the loop, and returns once what it changed is stored.
    pub fn call<R: Send + 'static>(&self, intent: impl FnOnce(&mut Core) -> R + Send + 'static) -> Result<R> {
        self.ask(true, move |hub| intent(&mut hub.core))
    }

    pub(super) fn ask<R: Send + 'static>(
        &self,
        awaits_commit: bool,
        intent: impl FnOnce(&mut Hub) -> R + Send + 'static,
    ) -> Result<R> {
        // The result travels beside the channel, so that the channel's code exists once for all types.
        let slot = Arc::new(Mutex::new(None));
        let filled = slot.clone();
        self.wait(awaits_commit, Box::new(move |hub| *process::lock(&filled) = Some(intent(hub))));
        process::lock(&slot).take().ok_or_else(bug)
    }

    fn wait(&self, awaits_commit: bool, errand: Errand) {
        let (done, waiting) = channel::new::<()>();
        self.post(move |hub| {
            errand(hub);
            if awaits_commit {
                hub.core.after_commit(Box::new(move || drop(done)));
            }
        });
        // Nothing is ever sent: the end of the channel is the signal, so a panic gives it too.
        let _ = waiting.recv();
    }

    /// Comes before a call, which would wait for room and take effect long after its caller had given up.
    pub fn check_storage(&self) -> Result<()> {
        let trouble = self.ask(false, |hub| hub.trouble.clone())?;
        trouble.map_or(Ok(()), |why| Err(Error::failed(format!("all work waits until it can be stored: {why}"))))
    }

    /// Makes all that is stored outlive a power cut.
    pub fn flush(&self) -> Result<()> {
        Journal::flush(&super::journal_path())
    }

    pub fn line<F: FrontEnd>(&self) -> Line<F> {
        Line { remote: self.clone(), front: PhantomData }
    }
}

impl<F: FrontEnd> Line<F> {
    pub fn post(&self, intent: impl FnOnce(&mut F, &mut Core) + Send + 'static) {
        self.remote.post(|hub| {
            // A front end that is off has nobody to tell.
            let _ = hub.with(intent);
        });
    }

    /// Runs on the loop, and returns once what it changed is stored.
    pub fn call<R: Send + 'static>(&self, intent: impl FnOnce(&mut F, &mut Core) -> R + Send + 'static) -> Result<R> {
        self.remote.ask(true, |hub| hub.with(intent))?
    }

    /// Only reads, and so is answered also while nothing can be stored.
    pub fn peek<R: Send + 'static>(&self, look: impl FnOnce(&F) -> R + Send + 'static) -> Result<R> {
        self.remote.ask(false, |hub| hub.with(|front: &mut F, _| look(front)))?
    }
}

impl<F> Clone for Line<F> {
    fn clone(&self) -> Line<F> {
        Line { remote: self.remote.clone(), front: PhantomData }
    }
}

/// Makes a panic cost this one piece of work. The panic hook has logged it.
pub fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Error {
    Error::failed("agentp has a bug; please report what `agentp runner logs` shows")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(super::guarded::<()>(|| panic!("on purpose")), Err(super::bug()));
    }
}
