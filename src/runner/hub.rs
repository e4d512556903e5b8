//! The loop. Each round takes what has come, lets everyone act, stores all changes at once, and only then lets any of
//! it have an effect outside.

use std::any::Any;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::gateway::Route;
use super::remote::Errand;
use super::{Core, FrontEnds, Notice};
use crate::channel::Receiver;
use crate::error::{Error, Result};
use crate::log;
use crate::store::{Batch, Journal};

const MOST_IN_A_ROUND: usize = 256;
const COMMIT_RETRY: Duration = Duration::from_secs(1);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(3);

/// Lives on the loop, so no method may block.
pub trait FrontEnd: Any {
    /// The owner that its jobs name.
    fn name(&self) -> &'static str;
    fn notice(&mut self, core: &mut Core, notice: &Notice);
    /// Starts whatever is due. It runs in every round; `Core::is_due` asks for one at a later time.
    fn act(&mut self, core: &mut Core);
    fn save(&mut self, batch: &mut Batch);
    fn health(&self) -> Health;

    fn routes(&self) -> &'static [Route] {
        &[]
    }

    /// Hears of each commit that fails, and with `None` of the first that works again.
    fn note_stall(&mut self, _why: Option<&Error>) {}

    /// A runner that is stopping waits a moment for this to be false.
    fn is_sending(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", content = "detail", rename_all = "lowercase")]
pub enum Health {
    Starting,
    Fine(String),
    /// It goes on trying.
    Troubled(String),
    /// It has given up.
    Failed(String),
}

pub(super) struct Hub {
    pub core: Core,
    pub fronts: FrontEnds,
    /// Why nothing can be stored, and so nothing is done.
    pub trouble: Option<Error>,
    /// Why the servers cannot be listed, and so no new one is watched.
    pub scan_trouble: Option<Error>,
    journal: Journal,
    batch: Batch,
}

impl Hub {
    pub fn new(mut core: Core, fronts: FrontEnds, journal: Journal) -> Hub {
        core.jobs.owners = fronts.iter().map(|it| it.name()).collect();
        Hub { core, fronts, trouble: None, scan_trouble: None, journal, batch: Batch::default() }
    }

    pub fn run(mut self, errands: &Receiver<Errand>) -> Result<u8> {
        loop {
            self.act();
            self.commit();
            if let Some((status, since)) = self.core.quitting.clone()
                && (!self.fronts.iter().any(|it| it.is_sending()) || self.core.is_due(since + FAREWELL_PATIENCE))
            {
                return status;
            }
            let patience =
                self.core.alarm.take().map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let first = errands.recv_timeout(patience).ok();
            self.core.now = Instant::now();
            for errand in first.into_iter().chain(errands.try_iter().take(MOST_IN_A_ROUND)) {
                shielded(|| errand(&mut self));
                self.spread_notices();
            }
        }
    }

    pub fn with<F: FrontEnd, R>(&mut self, intent: impl FnOnce(&mut F, &mut Core) -> R) -> Result<R> {
        let front = self.fronts.iter_mut().find_map(|it| (&mut **it as &mut dyn Any).downcast_mut());
        Ok(intent(front.ok_or_else(|| Error::failed("this part of the runner is off"))?, &mut self.core))
    }

    fn act(&mut self) {
        loop {
            for front in &mut self.fronts {
                shielded(|| front.act(&mut self.core));
            }
            shielded(|| self.core.act());
            if !self.spread_notices() {
                return;
            }
        }
    }

    /// Says whether there were any.
    fn spread_notices(&mut self) -> bool {
        let were_any = !self.core.notices.is_empty();
        while let Some(notice) = self.core.notices.pop_front() {
            for front in &mut self.fronts {
                shielded(|| front.notice(&mut self.core, &notice));
            }
        }
        were_any
    }

    fn commit(&mut self) {
        self.core.save(&mut self.batch);
        for front in &mut self.fronts {
            front.save(&mut self.batch);
        }
        let trouble = self.journal.commit(&mut self.batch).err();
        match (&self.trouble, &trouble) {
            (None, Some(error)) => log::error(format!("{error}; all work waits until it can be stored")),
            (Some(_), None) => log::info("The state can be stored again"),
            _ => {}
        }
        if self.trouble.is_some() || trouble.is_some() {
            self.fronts.iter_mut().for_each(|front| shielded(|| front.note_stall(trouble.as_ref())));
        }
        self.trouble = trouble;
        if self.trouble.is_some() {
            return self.core.wake_at(self.core.now + COMMIT_RETRY);
        }
        for effect in self.core.effects.drain(..) {
            effect();
        }
    }
}

fn shielded(work: impl FnOnce()) {
    // The panic is in the log, and has cost this one event.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
}
