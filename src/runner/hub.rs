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
use crate::store::{Batch, Journal};
use crate::{log, threads};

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
    // A panic costs this one event.
    threads::survives(work);
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::process::Command;
    use std::{env, thread};

    use super::*;
    use crate::opencode::SessionId;
    use crate::project::{Project, ProjectSession};
    use crate::runner::{Job, JobId, JobNews, Mode, Remote, Task, guarded, journal_path};

    struct Faulty;
    struct Witness(Vec<JobId>);

    impl FrontEnd for Faulty {
        fn name(&self) -> &'static str {
            "faulty"
        }
        fn notice(&mut self, _: &mut Core, _: &Notice) {
            panic!("in a notice");
        }
        fn act(&mut self, _: &mut Core) {
            panic!("in every round");
        }
        fn save(&mut self, _: &mut Batch) {}
        fn health(&self) -> Health {
            Health::Starting
        }
    }

    impl FrontEnd for Witness {
        fn name(&self) -> &'static str {
            "witness"
        }
        fn notice(&mut self, _: &mut Core, notice: &Notice) {
            if let Notice::Job(id, JobNews::Ended(..)) = notice {
                self.0.push(*id);
            }
        }
        fn act(&mut self, _: &mut Core) {}
        fn save(&mut self, _: &mut Batch) {}
        fn health(&self) -> Health {
            Health::Starting
        }
    }

    /// A core looks for the user's servers, so the test runs itself again in an empty home.
    fn has_run_in_an_empty_home() -> bool {
        if env::var_os("IS_EMPTY_HOME").is_some() {
            return false;
        }
        let (home, nobody) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--exact", thread::current().name().unwrap()]).env_clear().env("IS_EMPTY_HOME", "1");
        test.env("HOME", home.path()).env("AGENTP_DEFAULT_PORT", nobody.local_addr().unwrap().port().to_string());
        let output = test.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{printed}");
        true
    }

    fn open_core(remote: &Remote) -> (Core, Journal) {
        let (journal, mode) = (Journal::open(&journal_path()).unwrap(), Mode { is_foreground: true, has_token: false });
        (Core::open(remote.clone(), &journal, mode, 0).unwrap(), journal)
    }

    #[test]
    fn a_panic_costs_one_event_or_stops_the_runner_with_its_jobs_stored() {
        if has_run_in_an_empty_home() {
            return;
        }
        let ((remote, errands), (ended, end)) = (Remote::new(), crate::channel::new());
        let far = remote.clone();
        thread::spawn(move || {
            let (core, journal) = open_core(&far);
            ended.send(Hub::new(core, vec![Box::new(Faulty), Box::new(Witness(Vec::new()))], journal).run(&errands))
        });
        let enqueue = || {
            let session = ProjectSession { project: Project::rooted_at("/absent"), id: SessionId("ses_1".into()) };
            remote.call(|core| core.enqueue(Job::new("one that is off", session, Task::Compact))).unwrap().unwrap()
        };

        assert!(remote.call::<()>(|_| panic!("on the loop")).unwrap_err().message.contains("has a bug"));
        let (cancelled, kept) = (enqueue(), enqueue());
        assert_eq!(remote.call(move |core| core.cancel(cancelled)), Ok(true));
        assert_eq!(remote.line().peek(|it: &Witness| it.0.clone()), Ok(vec![cancelled]));

        let (done, outcome) = crate::channel::new();
        remote.call(|core| core.spawn(move || drop(done.send(guarded::<()>(|| panic!("in guarded work")))))).unwrap();
        assert!(outcome.recv().unwrap().is_err());
        assert_eq!(remote.call(|core| core.is_quitting()), Ok(false));

        remote.call(|core| core.spawn(|| panic!("in work that somebody waits for"))).unwrap();
        let status = end.recv_timeout(Duration::from_secs(90)).expect("the runner stops");
        assert!(status.unwrap_err().message.contains("start the runner again"));
        assert_eq!(Vec::from_iter(open_core(&remote).0.jobs().keys().copied()), [kept]);
    }
}
