//! The worktrees under a repository's `.worktrees`: making, listing and removing them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Stop;
use super::trunk::{self, Trunk};
use crate::error::{Context, Error, Result, fail};
use crate::project::{self, Notes};
use crate::store::Lock;
use crate::{git, text};

const FOLDER: &str = ".worktrees";
const INCLUDE: &str = ".worktreeinclude";

#[derive(Debug, Clone)]
pub struct Worktree {
    pub repository: PathBuf,
    pub path: PathBuf,
    /// `None` while its HEAD is detached.
    pub branch: Option<String>,
    pub is_locked: bool,
}

/// The repository whose `.worktrees` a directory would use.
pub fn repository(directory: &str) -> Result<String> {
    let project_root = project::upward(directory).map(Path::new).find(|it| git::is_root(it));
    match project_root.and_then(git::repository_around) {
        Some(repository) => project::canonical(&repository),
        None => fail!("{directory} is not in a git repository, which worktrees need; name a directory that is"),
    }
}

/// Hold this to add or remove a worktree: git trips over one that is half made.
pub fn lock(repository: &Path, stop: &Stop) -> Result<Lock> {
    stop.lock(&format!("worktrees-{}", text::short_id(&repository.to_string_lossy())))
}

/// The worktrees under `.worktrees`, also those whose directory is gone.
pub fn list(repository: &Path) -> Result<Vec<Worktree>> {
    let (listing, folder) = (git::output(repository, &["worktree", "list", "--porcelain"])?, folder(repository));
    let read = |entry: &str| {
        let field = |name: &str| entry.lines().find_map(|line| line.strip_prefix(name));
        Some(Worktree {
            repository: repository.into(),
            path: Some(PathBuf::from(field("worktree ")?)).filter(|it| it.starts_with(&folder))?,
            branch: field("branch refs/heads/").map(String::from),
            is_locked: field("locked").is_some(),
        })
    };
    Ok(listing.split("\n\n").filter_map(read).collect())
}

fn folder(repository: &Path) -> PathBuf {
    let folder = repository.join(FOLDER);
    // It may be a link to another disk, and git lists real paths.
    folder.canonicalize().unwrap_or(folder)
}

/// The branch for a slug, which must stay inside `.worktrees`.
fn branch_for(slug: &str) -> Result<String> {
    let is_odd = |part: &str| part.trim().is_empty() || part.starts_with('.');
    if slug.starts_with('-') || slug.contains("..") || slug.contains(char::is_control) || slug.split('/').any(is_odd) {
        fail!("'{slug}' cannot name a worktree; use a name such as fix-login, with no '..' and no leading . - or /");
    }
    Ok(slug.chars().map(|c| if c.is_alphanumeric() || "._/-".contains(c) { c } else { '-' }).collect())
}

impl Worktree {
    /// One that could be made now. Nothing is changed yet.
    pub fn planned(repository: &Path, slug: &str) -> Result<Worktree> {
        let (branch, folder) = (branch_for(slug)?, folder(repository));
        let path = folder.join(slug);
        if git::output(repository, &["check-ref-format", "--branch", &branch]).is_err() {
            // A missing git or a refused repository is the better explanation.
            git::output(repository, &["rev-parse", "--git-dir"])?;
            fail!("git allows no branch called '{branch}'; choose another name for the worktree");
        }
        let is_taken = |it: &&Path| git::is_root(it) || (*it == path && it.symlink_metadata().is_ok());
        if let Some(taken) = path.ancestors().take_while(|it| *it != folder).find(is_taken) {
            fail!("{} exists already; choose another name, or launch there without a new worktree", taken.display());
        }
        if git::output(repository, &["show-ref", "--verify", &format!("refs/heads/{branch}")]).is_ok() {
            fail!("the branch '{branch}' exists already; choose another name for the worktree");
        }
        Ok(Worktree { repository: repository.into(), path, branch: Some(branch), is_locked: false })
    }

    /// Makes a planned worktree and its branch off the trunk. After a failure, neither is left.
    pub fn create(&self, stop: &Stop, notes: Notes) -> Result<()> {
        let trunk = Trunk::of(&self.repository)?;
        trunk.fetch(stop, notes)?;
        let (tips, branch) = (trunk.tips(), self.branch.as_deref().unwrap_or_default());
        let Some(base) = tips.first() else { fail!("the branch {} has just been removed; try again", trunk.name) };
        if let [remote, local] = &tips[..]
            && self.git(&["merge-base", "--is-ancestor", local, remote]).is_err()
        {
            let remote = trunk::short(remote);
            notes(format!("Note: the worktree starts from {remote}, without the unpushed commits of {}", trunk.name));
        }
        let _changing = lock(&self.repository, stop)?;
        git::exclude(&self.repository, &format!("/{FOLDER}"))
            .context(|| format!("cannot exclude {FOLDER} from git"))?;
        // Each of these two fails if someone else came first, so what is undone later is ours.
        self.git(&["branch", "--no-track", "--create-reflog", "--", branch, base])?;
        let made = self.path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::create_dir(&self.path));
        if let Err(cause) = made {
            self.delete_branch()?;
            fail!("cannot make {}: {cause}", self.path.display());
        }
        // Forced, to replace git's record of a worktree that was here and was deleted by hand.
        let add = ["worktree", "add", "--quiet", "--force", "--", &self.path.to_string_lossy(), branch];
        let filled = git::supervise(&self.repository, &add, &|| stop.check()).and_then(|()| self.copy_included(notes));
        filled.map_err(|error| super::with_leftovers(error, self.discard()))
    }

    /// Removes the worktree and its branch, whatever they hold. The lock must be held.
    pub(super) fn discard(&self) -> Result<()> {
        match fs::remove_dir_all(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => fail!("{}: {cause}", self.path.display()),
            _ => {}
        }
        // git has no record of one whose making failed early. If a record stays, deleting the branch says so.
        let _ = self.git(&["worktree", "remove", "--force", "--force", "--", &self.path.to_string_lossy()]);
        self.remove_empty_parents();
        self.delete_branch()
    }

    /// Removes a clean worktree and its branch, merged or not. The lock must be held.
    pub fn remove(&self) -> Result<()> {
        self.git(&["worktree", "remove", "--", &self.path.to_string_lossy()])?;
        self.remove_empty_parents();
        self.delete_branch()
    }

    pub fn is_clean(&self) -> Result<bool> {
        Ok(git::changes(&self.path)?.is_empty())
    }

    /// When it was made.
    pub fn made(&self) -> Result<SystemTime> {
        let link = self.path.join(".git");
        fs::metadata(&link).and_then(|it| it.modified()).context(|| format!("cannot read {}", link.display()))
    }

    /// An included file, such as `.env`, that was edited here. git would delete it without a word.
    pub fn edited_include(&self) -> Result<Option<String>> {
        let made = self.made()?;
        let is_edited = |name: &String| {
            let (original, copy) = (self.repository.join(name), self.path.join(name));
            let is_newer = |it: &fs::Metadata| it.modified().is_ok_and(|at| at >= made);
            // A file that was moved here has an old time too, so only a change of the original explains a difference.
            let is_outdated =
                |it: &fs::Metadata| !is_newer(it) && original.metadata().is_ok_and(|original| is_newer(&original));
            copy.symlink_metadata().is_ok_and(|it| it.is_file() && !is_outdated(&it))
                && fs::read(copy).ok() != fs::read(&original).ok()
        };
        Ok(self.included(&self.path)?.into_iter().find(is_edited))
    }

    /// The ignored files of a working tree that match the repository's `.worktreeinclude`.
    fn included(&self, tree: &Path) -> Result<Vec<String>> {
        // The repository may have gone to a branch that lacks the file.
        let Some(patterns) = [self.repository.join(INCLUDE), tree.join(INCLUDE)].into_iter().find(|it| it.is_file())
        else {
            return Ok(Vec::new());
        };
        let list = |how: &[&str]| git::output(tree, &[&["ls-files", "-z", "--others", "--ignored"], how].concat());
        let ignored = list(&["--exclude-standard", "--directory"])?;
        let ignored: HashSet<_> = ignored.split_terminator('\0').map(Path::new).collect();
        let is_wanted = |name: &&str| {
            let (path, is_repository) = (Path::new(name), name.ends_with('/'));
            !is_repository && !path.starts_with(FOLDER) && path.ancestors().any(|it| ignored.contains(it))
        };
        let matching = list(&[&format!("--exclude-from={}", patterns.display())])?;
        Ok(matching.split_terminator('\0').filter(is_wanted).map(String::from).collect())
    }

    fn copy_included(&self, notes: Notes) -> Result<()> {
        let names = self.included(&self.repository)?;
        for name in &names {
            self.copy(name).context(|| format!("cannot copy {name}, which {INCLUDE} names, into the worktree"))?;
        }
        if !names.is_empty() {
            let exposed = git::output(&self.path, &["ls-files", "-z", "--others", "--exclude-standard"])?;
            if let Some(name) = exposed.split('\0').find(|it| names.iter().any(|name| name == it)) {
                notes(format!("Note: the trunk does not ignore {name}, so the agent could commit its copy"));
            }
        }
        Ok(())
    }

    fn copy(&self, name: &str) -> io::Result<()> {
        let (original, copy) = (self.repository.join(name), self.path.join(name));
        // The trunk's own file stays, and a link that it tracks must not lead the copy elsewhere.
        if copy.symlink_metadata().is_ok() || copy.ancestors().take_while(|it| *it != self.path).any(Path::is_symlink) {
            return Ok(());
        }
        copy.parent().map_or(Ok(()), fs::create_dir_all)?;
        if let Ok(target) = fs::read_link(&original) {
            // A relative link out of the repository would miss from two levels down.
            let outside = original.canonicalize().ok().filter(|it| !it.starts_with(&self.repository));
            return symlink(outside.unwrap_or(target), copy);
        }
        fs::copy(&original, &copy)?;
        // With the original's time, a later edit can be told from the copying.
        File::open(copy)?.set_modified(original.metadata()?.modified()?)
    }

    fn remove_empty_parents(&self) {
        let parents = self.path.ancestors().skip(1).take_while(|it| it.starts_with(self.repository.join(FOLDER)));
        // The first that holds something ends it.
        let _ = parents.into_iter().try_for_each(fs::remove_dir);
    }

    fn delete_branch(&self) -> Result<()> {
        let Some(branch) = &self.branch else { return Ok(()) };
        let left = |error| Error::failed(format!("the branch {branch} is left: {error}"));
        self.git(&["branch", "-D", "--", branch]).map(drop).map_err(left)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        git::output(&self.repository, arguments)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_slug_leads_out_of_the_folder_or_reads_as_a_flag(slug in "[a./ é#-]{0,6}") {
            if branch_for(&slug).is_ok() {
                prop_assert!(!slug.is_empty() && !slug.starts_with('-'));
                prop_assert!(Path::new(&slug).components().all(|it| matches!(it, Component::Normal(_))));
            }
        }
    }
}
