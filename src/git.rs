//! The only door to git. Lookups read its files, since they run on every call.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::error::{Context, Error, Result};
use crate::{config, process, store, text};

/// The mode of a submodule's entry in an index or a tree.
pub const LINK_MODE: &str = "160000";

pub fn is_installed() -> bool {
    process::find_program("git", &std::env::var_os("PATH").unwrap_or_default()).is_some()
}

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
    output(directory, &["ls-files", "--error-unmatch", "--", name]).is_ok()
}

/// The main working tree of the repository that holds a directory.
pub fn repository_around(directory: &Path) -> Option<PathBuf> {
    let root = directory.ancestors().find(|it| is_root(it))?;
    Some(repository_of_worktree(root).unwrap_or_else(|| root.into()))
}

/// What a command prints, without its last line end. A failure is an error in git's own words.
pub fn output(directory: &Path, arguments: &[&str]) -> Result<String> {
    printed_by(&mut command(directory, arguments), arguments)
}

fn printed_by(git: &mut Command, arguments: &[&str]) -> Result<String> {
    let done = git.output().map_err(|cause| cannot_start(git, cause))?;
    if !done.status.success() {
        return Err(failure(arguments, &done.stderr));
    }
    let printed = String::from_utf8_lossy(&done.stdout);
    Ok(printed.strip_suffix('\n').unwrap_or(&printed).into())
}

/// For a command whose status 1 is an answer: whether it was 0, and what was printed.
pub fn verdict(directory: &Path, arguments: &[&str]) -> Result<(bool, String)> {
    let mut git = command(directory, arguments);
    let done = git.output().map_err(|cause| cannot_start(&git, cause))?;
    if !done.status.success() && (done.status.code() != Some(1) || done.stdout.is_empty()) {
        return Err(failure(arguments, &done.stderr));
    }
    Ok((done.status.success(), String::from_utf8_lossy(&done.stdout).trim_end().into()))
}

/// What is changed or untracked, a line each, whatever the user has told `git status` to hide.
pub fn changes(directory: &Path) -> Result<String> {
    output(directory, &["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
}

/// The tree that committing everything would give. The index stays as it is.
pub fn snapshot(directory: &Path) -> Result<String> {
    let index = directory.join(output(directory, &["rev-parse", "--git-path", "index"])?);
    let copy = index.with_extension(text::random_word(12));
    copy_with_time(&index, &copy).context(|| format!("cannot copy {}", index.display()))?;
    let on_copy =
        |arguments: &[&str]| printed_by(command(directory, arguments).env("GIT_INDEX_FILE", &copy), arguments);
    let tree = on_copy(&["add", "--all"]).and_then(|_| on_copy(&["write-tree"]));
    store::remove(&copy).and(tree)
}

/// By the time of its index, git tells which files may have changed within the second in which it last looked.
fn copy_with_time(index: &Path, copy: &Path) -> io::Result<()> {
    let written = index.metadata()?.modified()?;
    fs::copy(index, copy)?;
    File::open(copy)?.set_modified(written)
}

/// Runs a command that may hang on the network or in a hook. It is ended, with all it started, once `go_on` fails.
pub fn supervise(directory: &Path, arguments: &[&str], go_on: &dyn Fn() -> Result<()>) -> Result<()> {
    // A file, because a daemon that it leaves behind would hold a pipe open.
    let mut complaints = store::scratch()?;
    let mut git = command(directory, arguments);
    git.stdout(Stdio::null()).stderr(complaints.try_clone().context(cannot_run)?);
    let mut child = git.spawn().map_err(|cause| cannot_start(&git, cause))?;
    let look = || go_on().and_then(|()| child.try_wait().context(cannot_run)).transpose();
    match process::poll(Duration::MAX, look) {
        Some(Ok(status)) if status.success() => Ok(()),
        Some(Err(reason)) => {
            process::end(&[process::descendants(child.id()), vec![child.id()]].concat());
            child.wait().context(cannot_run).and(Err(reason))
        }
        _ => {
            let mut words = Vec::new();
            complaints.rewind().and_then(|()| complaints.read_to_end(&mut words)).context(cannot_run)?;
            Err(failure(arguments, &words))
        }
    }
}

fn command(directory: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(arguments).current_dir(directory).stdin(Stdio::null());
    // A hook that calls us has these set to its own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", config::BOT_TOKEN] {
        git.env_remove(name);
    }
    // With no terminal, nothing can ask for a password, and Ctrl-C cannot leave a change half made.
    process::detach(git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0"));
    git
}

/// The system gives the same reason for a missing program and a missing directory.
fn cannot_start(git: &Command, cause: io::Error) -> Error {
    Error::failed(match git.get_current_dir().filter(|it| !it.is_dir()) {
        Some(gone) => format!("cannot run git in {}, which is not there; check the path", gone.display()),
        None => format!("cannot run git ({cause}); check that it is installed and on PATH"),
    })
}

fn cannot_run() -> String {
    "cannot run git".into()
}

fn failure(arguments: &[&str], complaints: &[u8]) -> Error {
    let words = text::one_line(&String::from_utf8_lossy(complaints), 400);
    Error::failed(format!("`git {}` failed: {words}", arguments.first().unwrap_or(&"")))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_snapshot_has_an_edit_from_the_second_in_which_the_index_was_written() {
        let folder = tempfile::tempdir().unwrap();
        let (root, second) = (folder.path(), UNIX_EPOCH + Duration::from_secs(1_700_000_000));
        let git = |line: &str| output(root, &line.split(' ').collect::<Vec<_>>()).unwrap();
        let date = |name: &str| File::open(root.join(name)).unwrap().set_modified(second).unwrap();
        git("init");
        // That time cannot be set.
        git("config core.trustctime false");
        fs::write(root.join("file"), "old").unwrap();
        date("file");
        git("add file");
        date(".git/index");
        fs::write(root.join("file"), "new").unwrap();
        date("file");
        assert_eq!(git(&format!("show {}:file", snapshot(root).unwrap())), "new");
    }

    #[test]
    fn a_missing_directory_is_not_blamed_on_git() {
        let error = changes(Path::new("/no/such/worktree")).unwrap_err();
        assert!(error.message.contains("/no/such/worktree, which is not there"), "{error}");
    }
}
