//! Lets another thread call a launch off.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::error::{Error, Kind, Result};
use crate::process;
use crate::store::Lock;

#[derive(Clone, Default)]
pub struct Stop(Arc<Flags>);

#[derive(Default)]
struct Flags {
    is_requested: AtomicBool,
    has_traces: AtomicBool,
}

impl Stop {
    /// `true` if the launch has something to undo, and so should be waited for. Otherwise it will make nothing.
    pub fn request(&self) -> bool {
        self.0.is_requested.store(true, SeqCst);
        self.0.has_traces.load(SeqCst)
    }

    /// Comes before the first step that would have to be undone.
    pub(super) fn begin_traces(&self) -> Result<()> {
        self.0.has_traces.store(true, SeqCst);
        self.check()
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.0.is_requested.load(SeqCst) { Err(Error::new(Kind::Cancelled, "interrupted")) } else { Ok(()) }
    }

    pub(super) fn lock(&self, name: &str) -> Result<Lock> {
        self.until(|| Lock::if_free(name).transpose())
    }

    /// Runs a slow request, and walks away from it when asked to stop.
    pub(super) fn during<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let worker = thread::spawn(work);
        self.until(|| worker.is_finished().then_some(Ok(())))?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn until<T>(&self, mut ask: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        loop {
            if let Some(outcome) = process::poll(Duration::MAX, || self.check().err().map(Err).or_else(&mut ask)) {
                return outcome;
            }
        }
    }
}
