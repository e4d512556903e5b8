//! Paths that an agent or a chat has named. They are resolved through links, and must stay inside their directory.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use super::{Project, canonical};
use crate::error::{Context, Result, fail};

/// Where `named` leads from `root`, whether or not anything is there yet.
pub fn inside(root: &str, named: &str) -> Result<PathBuf> {
    if named.trim().is_empty() {
        fail!("the path is missing");
    }
    let (root, mut path) = (canonical(root.as_ref())?, PathBuf::new());
    for part in Path::new(&root).join(named).components() {
        match part {
            Component::ParentDir => {
                path.pop();
            }
            other => path.push(other),
        }
        if path.is_symlink() {
            path = path.canonicalize().context(|| format!("{named} leads through a broken link"))?;
        }
    }
    if !path.starts_with(&root) {
        fail!("{named} leads outside {root}; name a path inside it");
    }
    Ok(path)
}

pub fn read(project: &Project, named: &str, limit: u64) -> Result<Vec<u8>> {
    project.require_local("sending a file")?;
    let (path, unreadable) = (inside(&project.directory, named)?, || format!("cannot read {named}"));
    match fs::metadata(&path).context(unreadable)? {
        facts if !facts.is_file() => fail!("{named} is not a file; name one file, or an archive of several"),
        facts if facts.len() > limit => fail!("{named} is over the limit of {} MB; compress or split it", limit >> 20),
        _ => {}
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|it| it.take(limit).read_to_end(&mut bytes)).context(unreadable)?;
    Ok(bytes)
}

/// Never overwrites. A file that has this very content already counts as made.
pub fn create(project: &Project, named: &str, content: &dyn Fn() -> Result<Vec<u8>>) -> Result<()> {
    project.require_local("saving a file")?;
    let path = inside(&project.directory, named)?;
    // A file there could be a hook or a setting that git runs.
    if path.strip_prefix(&project.directory).is_ok_and(|it| it.iter().any(|part| part.eq_ignore_ascii_case(".git"))) {
        fail!("{named} is inside git's own directory; name another path");
    }
    let bytes = content()?;
    if path.exists() {
        if fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() == bytes.len() as u64)
            && fs::read(&path).is_ok_and(|it| it == bytes)
        {
            return Ok(());
        }
        fail!("{named} exists already, and is left as it is; name a new path");
    }
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().write(true).create_new(true).open(&path)?;
        // The first error is the one worth reporting.
        file.write_all(&bytes).inspect_err(|_| drop(fs::remove_file(&path)))
    };
    write().context(|| format!("cannot write {named}"))
}
