//! Notices servers that come and go.

use std::time::{Duration, Instant};

use super::{Remote, guarded};
use crate::channel::{self, RecvTimeoutError, Sender};
use crate::project::servers;
use crate::{log, threads};

const GLANCE_EVERY: Duration = Duration::from_millis(500);
/// A server that was started by hand leaves no file to notice.
const SCAN_EVERY: Duration = Duration::from_secs(10);

pub struct Scanner(Sender<()>);

impl Scanner {
    pub fn start(remote: Remote) -> Scanner {
        let (sender, wishes) = channel::new();
        threads::spawn(move || {
            loop {
                let (stamp, began) = (servers::stamp(), Instant::now());
                let found = guarded(servers::all);
                remote.post(|hub| {
                    let trouble = found.map(|it| hub.core.take_scan(it)).err();
                    if let Some(error) = &trouble
                        && trouble != hub.scan_trouble
                    {
                        log::error(&error.message);
                    }
                    hub.scan_trouble = trouble;
                });
                while wishes.recv_timeout(GLANCE_EVERY) == Err(RecvTimeoutError::Timeout)
                    && servers::stamp() == stamp
                    && began.elapsed() < SCAN_EVERY
                {}
                // One scan serves all who have asked for one.
                while wishes.try_recv().is_ok() {}
            }
        });
        Scanner(sender)
    }

    pub fn scan_now(&self) {
        // Its thread ends only with the process.
        let _ = self.0.send(());
    }
}
