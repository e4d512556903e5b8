//! The branch that work starts from and returns to.

use std::path::Path;
use std::time::{Duration, Instant};

use super::Stop;
use crate::error::{Result, fail};
use crate::project::Notes;
use crate::store::Lock;
use crate::{config, git, text};

/// How many of the trunk's commits are tried as the squash of a branch.
const MOST_SQUASH_CANDIDATES: usize = 50;

pub struct Trunk<'a> {
    repository: &'a Path,
    /// Such as `main`.
    pub name: String,
    remote: Option<String>,
}

impl<'a> Trunk<'a> {
    /// The remote's default branch; else `main`, `master` or git's default; else the repository's present branch.
    pub fn of(repository: &'a Path) -> Result<Trunk<'a>> {
        let ask = |arguments: &[&str]| git::output(repository, arguments).ok();
        let remote = match git::output(repository, &["remote"])?.lines().collect::<Vec<_>>()[..] {
            [only] => Some(only.to_string()),
            ref several => several.contains(&"origin").then(|| "origin".into()),
        };
        let branch_behind = |folder: String, link: &str| {
            ask(&["symbolic-ref", "--quiet", link])?.strip_prefix(&folder).map(String::from)
        };
        let ways: [&dyn Fn() -> Option<String>; 5] = [
            &|| {
                remote
                    .as_ref()
                    .and_then(|it| branch_behind(format!("refs/remotes/{it}/"), &format!("refs/remotes/{it}/HEAD")))
            },
            &|| Some("main".into()),
            &|| Some("master".into()),
            &|| ask(&["config", "init.defaultBranch"]),
            &|| branch_behind("refs/heads/".into(), "HEAD"),
        ];
        let mut trunks = ways.iter().filter_map(|way| Some(Trunk { repository, name: way()?, remote: remote.clone() }));
        let Some(trunk) = trunks.find(|it| !it.tips().is_empty()) else {
            fail!("{} has no branch to start from; make a commit on one first", repository.display())
        };
        Ok(trunk)
    }

    /// Those of its references that exist: the remote's, and then the local one.
    pub fn tips(&self) -> Vec<String> {
        let exists = |tip: &String| git::output(self.repository, &["show-ref", "--verify", tip]).is_ok();
        self.remote_tip().into_iter().chain([format!("refs/heads/{}", self.name)]).filter(exists).collect()
    }

    fn remote_tip(&self) -> Option<String> {
        self.remote.as_ref().map(|remote| format!("refs/remotes/{remote}/{}", self.name))
    }

    /// A fetch that fails or hangs only costs a note.
    pub fn fetch(&self, stop: &Stop, notes: Notes) -> Result<()> {
        let Some((remote, tip)) = self.remote.as_ref().zip(self.remote_tip()) else { return Ok(()) };
        let seconds: u64 = config::number("AGENTP_FETCH_TIMEOUT", 15)?;
        if seconds == 0 {
            return Ok(());
        }
        // Launches that come together share one fetch.
        let name = format!("fetch-{}", text::short_id(&self.repository.to_string_lossy()));
        let Some(_fetching) = Lock::if_free(&name)? else { return stop.lock(&name).map(drop) };
        let began = Instant::now();
        let go_on = || {
            if began.elapsed() > Duration::from_secs(seconds) {
                fail!("no answer within {}", text::duration(seconds));
            }
            stop.check()
        };
        let refspec = format!("+refs/heads/{}:{tip}", self.name);
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--", remote, &refspec];
        let fetched = git::supervise(self.repository, &fetch, &go_on);
        stop.check()?;
        if let Err(error) = fetched {
            notes(format!("Note: {remote} was not fetched, so {} may be out of date ({error})", self.name));
        }
        Ok(())
    }

    /// Whether the trunk, here or on the remote, has all the work of a commit: merged, rebased or squashed.
    pub fn has(&self, commit: &str) -> bool {
        let is_ancestor = |tip: &String| git::output(self.repository, &["merge-base", "--is-ancestor", commit, tip]);
        let tips = self.tips();
        // Whatever git cannot tell, such as one before 2.38, counts as not merged.
        tips.iter().any(|tip| is_ancestor(tip).is_ok() || self.has_changes(tip, commit).unwrap_or(false))
    }

    /// Whether merging would change nothing: now, or just after a commit that may have been the squash.
    fn has_changes(&self, tip: &str, commit: &str) -> Result<bool> {
        let ask = |arguments: &[&str]| git::output(self.repository, arguments);
        let changed = ask(&["diff", "--name-only", "--no-renames", "-z", &format!("{tip}...{commit}"), "--"])?;
        let file = format!(":(literal){}", changed.split('\0').next().unwrap_or_default());
        let touching = ask(&["rev-list", "--reverse", &format!("{commit}..{tip}"), "--", &file])?;
        let gains_nothing = |candidate: &str| {
            let merged = ask(&["merge-tree", "--write-tree", candidate, commit]);
            merged.is_ok() && merged == ask(&["rev-parse", &format!("{candidate}^{{tree}}")])
        };
        Ok([tip].into_iter().chain(touching.lines().take(MOST_SQUASH_CANDIDATES)).any(gains_nothing))
    }
}

/// A reference as people write it, such as `origin/main`.
pub fn short(reference: &str) -> &str {
    reference.splitn(3, '/').last().unwrap_or(reference)
}
