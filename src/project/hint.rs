//! `.ocmux.json`, which scripts read. We never do: a repository can ship one.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::Result;
use crate::{git, store};

const NAME: &str = ".ocmux.json";

#[derive(Serialize)]
pub struct Hint<'a> {
    pub url: &'a str,
    pub logfile: &'a Path,
    pub window_index: Option<u32>,
}

fn path(directory: &str) -> PathBuf {
    Path::new(directory).join(NAME)
}

pub fn exists(directory: &str) -> bool {
    path(directory).symlink_metadata().is_ok()
}

/// A file that is under version control is the repository's, not ours.
fn is_shipped(directory: &str) -> bool {
    exists(directory) && git::is_tracked(Path::new(directory), NAME)
}

pub fn write(directory: &str, hint: &Hint) {
    let write = || {
        git::exclude(Path::new(directory), NAME)?;
        store::replace(&path(directory), (serde_json::to_string(hint)? + "\n").as_bytes(), 0o644)
    };
    if !is_shipped(directory) {
        // A read-only project works just as well without its hint.
        let _: std::io::Result<()> = write();
    }
}

pub fn remove(directory: &str) -> Result<()> {
    if exists(directory) && !is_shipped(directory) { store::remove(&path(directory)) } else { Ok(()) }
}
