//! Lands a worktree's work, committed or not, in the trunk: all of it, or nothing changes. It never pushes.

use std::path::{Path, PathBuf};

use super::trunk::Trunk;
use super::{Stop, worktree};
use crate::error::{Error, Result, fail};
use crate::project::Project;
use crate::{git, text};

pub struct Landing {
    pub branch: String,
    pub trunk: String,
    repository: PathBuf,
    directory: PathBuf,
    trunk_tip: String,
    /// The worktree as it is now.
    tree: String,
    branch_tip: String,
    /// The branch's tip, or a commit on top of it that no branch has yet.
    work: String,
    merged_tree: String,
}

impl Landing {
    /// Fails with the reason if it could not land now.
    pub fn plan(project: &Project) -> Result<Landing> {
        project.require_local("a merge")?;
        let directory = Path::new(&project.directory);
        let Some(repository) = git::repository_of_worktree(directory) else {
            fail!("this session has no worktree of its own, so there is nothing to merge; /launch --worktree makes one")
        };
        let (here, there) =
            (|words: &[&str]| git::output(directory, words), |words: &[&str]| git::output(&repository, words));
        let (trunk, branch) = (Trunk::of(&repository)?.name, here(&["branch", "--show-current"])?);
        if branch.is_empty() || !here(&["ls-files", "--unmerged"])?.is_empty() {
            fail!("the worktree is on no branch, or in the middle of a merge; have the agent finish that first");
        }
        if there(&["branch", "--show-current"])? != trunk {
            fail!("{} does not have {trunk} checked out; switch it there first", repository.display());
        }
        let changes = git::changes(&repository)?;
        if !changes.is_empty() || there(&["rev-parse", "--quiet", "--verify", "MERGE_HEAD"]).is_ok() {
            fail!("{trunk} is not clean; commit or stash its changes first:\n{}", text::start_of(&changes, 1000));
        }
        let (trunk_tip, branch_tip) = (there(&["rev-parse", "HEAD"])?, here(&["rev-parse", "HEAD"])?);
        let tree = git::snapshot(directory)?;
        let work = match tree == here(&["rev-parse", "HEAD^{tree}"])? {
            true => branch_tip.clone(),
            false => here(&["commit-tree", &tree, "-p", &branch_tip, "-m", &format!("Uncommitted work of {branch}")])?,
        };
        let (is_clean, printed) = git::verdict(
            &repository,
            &["merge-tree", "--write-tree", "--name-only", "--no-messages", &trunk_tip, &work],
        )?;
        let (merged_tree, conflicts) = printed.split_once('\n').unwrap_or((&printed, ""));
        if !is_clean {
            fail!("{branch} conflicts with {trunk}; ask the agent to merge {trunk} and resolve:\n{conflicts}");
        }
        if merged_tree == there(&["rev-parse", "HEAD^{tree}"])? {
            fail!("{trunk} has all of {branch}'s work already, so there is nothing to merge");
        }
        let (directory, merged_tree) = (directory.into(), merged_tree.into());
        Ok(Landing { branch, trunk, repository, directory, trunk_tip, tree, branch_tip, work, merged_tree })
    }

    /// Its commits, and its files with their line counts.
    pub fn describe(&self) -> Result<String> {
        let range = format!("{}..{}", self.trunk_tip, self.work);
        let commits =
            git::output(&self.repository, &["log", "--no-show-signature", "--format=• %s", "--max-count=30", &range])?;
        let files = git::output(
            &self.repository,
            &["diff", "--no-color", "--stat=60,40,60", &self.trunk_tip, &self.merged_tree],
        )?;
        Ok(format!("{commits}\n\n{files}"))
    }

    /// Differs as soon as something else would land.
    pub fn fingerprint(&self) -> String {
        text::short_id(&format!("{} {} {}", self.trunk_tip, self.branch_tip, self.tree))
    }

    pub fn carry_out(&self) -> Result<()> {
        let _changing = worktree::lock(&self.repository, &Stop::default())?;
        let message = format!("Merge branch '{}'", self.branch);
        let merge = [
            "merge",
            "--quiet",
            "--ff",
            "--commit",
            "--no-squash",
            "--no-overwrite-ignore",
            "-m",
            &message,
            &self.work,
        ];
        if let Err(why) = git::output(&self.repository, &merge) {
            // It fails if the merge never began, and then there is nothing to take back.
            let _ = git::output(&self.repository, &["merge", "--abort"]);
            return Err(Error::failed(format!("nothing was merged: {why}")));
        }
        git::output(&self.directory, &["reset", "--quiet", &self.work]).map(drop)
    }
}
