//! The only door to git. Lookups read its files, since they run on every call.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Whether a repository or a linked worktree starts here.
pub fn is_root(directory: &Path) -> bool {
    directory.join(".git").exists()
}

pub fn is_repository(directory: &Path) -> bool {
    directory.join(".git").is_dir()
}

/// The repository that a linked worktree belongs to.
pub fn repository_of_worktree(root: &Path) -> Option<PathBuf> {
    let common = common_directory(root).filter(|_| !is_repository(root))?;
    // A submodule or a bare repository has no main working tree beside this directory.
    common.parent().filter(|_| common.ends_with(".git")).map(Path::to_path_buf)
}

fn common_directory(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    let own = match fs::read_to_string(&dot_git) {
        Ok(link) => root.join(link.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    let common = fs::read_to_string(own.join("commondir")).map_or_else(|_| own.clone(), |link| own.join(link.trim()));
    common.canonicalize().ok()
}

/// Keeps a name out of `git status` without touching a tracked file. Outside git it does nothing.
pub fn exclude(directory: &Path, pattern: &str) -> io::Result<()> {
    let Some(common) = directory.ancestors().find(|it| is_root(it)).and_then(common_directory) else { return Ok(()) };
    let path = common.join("info/exclude");
    let present = fs::read(&path).unwrap_or_default();
    if String::from_utf8_lossy(&present).lines().any(|line| line == pattern) {
        return Ok(());
    }
    let separator = if present.last().is_some_and(|&byte| byte != b'\n') { "\n" } else { "" };
    fs::create_dir_all(common.join("info"))?;
    OpenOptions::new().append(true).create(true).open(path)?.write_all(format!("{separator}{pattern}\n").as_bytes())
}

pub fn is_tracked(directory: &Path, name: &str) -> bool {
    run(directory, &["ls-files", "--error-unmatch", "--", name]).is_ok_and(|succeeded| succeeded)
}

fn run(directory: &Path, arguments: &[&str]) -> io::Result<bool> {
    let mut git = Command::new("git");
    git.args(arguments).current_dir(directory).stdin(Stdio::null());
    Ok(git.output()?.status.success())
}
