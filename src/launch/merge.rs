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
        refuse_inner_work(directory, &trunk_tip, &work)?;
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

/// Of a repository inside the worktree, only the name of a commit would land, and none of its files.
fn refuse_inner_work(directory: &Path, trunk_tip: &str, work: &str) -> Result<()> {
    let links = |against: &str| -> Result<Vec<String>> {
        let diff = ["diff", "--raw", "-z", "--no-renames", "--ignore-submodules=none", against, "--"];
        let listing = git::output(directory, &diff)?;
        let fields: Vec<_> = listing.split_terminator('\0').collect();
        let is_link = |it: &&[&str]| it[0].split(' ').nth(1) == Some(git::LINK_MODE);
        Ok(fields.chunks_exact(2).filter(is_link).map(|it| it[1].into()).collect())
    };
    for name in links(&format!("{trunk_tip}...{work}"))? {
        // It fails if there is no such submodule, or none at all.
        let declared = ["config", "--file", ".gitmodules", "--fixed-value", "--get-regexp", r"\.path$", &name];
        if git::output(directory, &declared).is_err() {
            fail!(
                "{name} is a git repository of its own, so its files would not land; have the agent add them as plain files"
            );
        }
    }
    let Some(name) = links(work)?.pop() else { return Ok(()) };
    fail!("the submodule {name} has uncommitted changes, which would not land; have the agent commit and push them")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_inside_another_repository_is_not_reported_as_landed() {
        let folder = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.current_dir(&folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
            let new = "new() { git init -qb main $1; (cd $1; git config user.name A; git config user.email a@b
                git config commit.gpgSign false; git commit -qm Start --allow-empty); }";
            assert!(shell.arg("-ec").arg(format!("{new}\n{script}")).status().unwrap().success());
        };
        let path = |name: &str| folder.path().join(name).to_str().unwrap().to_string();
        let refusal =
            || Landing::plan(&Project { directory: path("job"), root: path("app") }).err().map(|it| it.to_string());
        run("new app; git -C app worktree add -q ../job; new job/site");
        assert!(refusal().unwrap().starts_with("site is a git repository of its own"));
        run("git -C job submodule -q add ./site site 2>/dev/null; echo >job/site/page");
        assert!(refusal().unwrap().starts_with("the submodule site has uncommitted changes"));
        run("rm job/site/page");
        assert_eq!(refusal(), None);
    }
}
