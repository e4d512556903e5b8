//! Starting threads. The work is boxed, because std repeats all its code for a thread with each type of closure.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, JoinHandle};

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Panics if the system has no thread to give.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::spawn(Box::new(work) as Work)
}

pub fn try_spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(Box::new(work) as Work)
}

/// Says whether the work came to its end. The panic hook has reported it if not.
pub fn survives(work: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(work)).is_ok()
}

/// Works on all items at once, so that those which hang cost one wait together. Work that panics gives `None`.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<Option<R>> {
    let (items, work) = (Vec::from_iter(items), &work);
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let pairs = items.into_iter().zip(&mut results);
    together(&mut pairs.map(|(item, result)| Box::new(move || *result = Some(work(item))) as Work), Box::new(|| ()));
    results
}

/// Runs `other` on a new thread while this one runs `own`. If `other` panics, it gives `None`.
pub fn beside<A: Send, B>(other: impl FnOnce() -> A + Send, own: impl FnOnce() -> B) -> (Option<A>, B) {
    let (mut theirs, mut ours) = (None, None);
    together(&mut std::iter::once(Box::new(|| theirs = Some(other())) as Work), Box::new(|| ours = Some(own())));
    (theirs, ours.expect("a panic of this thread's has gone on"))
}

fn together<'a>(others: &mut dyn Iterator<Item = Work<'a>>, own: Box<dyn FnOnce() + '_>) {
    thread::scope(|scope| {
        let running: Vec<_> = others.map(|work| scope.spawn(work)).collect();
        own();
        // A panic has been reported, and shows as a missing result.
        running.into_iter().for_each(|thread| drop(thread.join()));
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn work_runs_at_once_and_a_panic_costs_one_result() {
        let all = Barrier::new(4);
        let divide = |by: u8| (all.wait(), 6 / by).1;
        assert_eq!(beside(|| map([2, 0, 3], divide), || divide(1)), (Some(vec![Some(3), None, Some(2)]), 6));
    }
}
