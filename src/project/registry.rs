//! The projects that have been served, one file each. Only this decides where a prompt or a password goes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::opencode::SessionId;
use crate::opencode::program::{Environment, Program};
use crate::store::{self, Lock, stored};
use crate::text;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub directory: String,
    pub hosting: Hosting,
    /// The address last printed for it.
    pub address: String,
    pub program: Program,
    /// The variables that tell OpenCode where its files are, which the TUI must share with the server.
    pub variables: Environment,
    /// Stands for the address and password that the TUI was started with.
    pub tui_login: Option<String>,
    /// The session that the TUI was last moved to.
    pub shown: Option<SessionId>,
}

stored!(Record, 1, "projects");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hosting {
    /// A server of its own, kept by `host`.
    Dedicated,
    Service,
    HandStarted,
}

fn path(id: &str) -> PathBuf {
    store::path(&format!("projects/{id}.json"))
}

pub fn has(directory: &str) -> bool {
    path(&text::short_id(directory)).exists()
}

pub fn get(directory: &str) -> Result<Option<Record>> {
    Ok(by_id(&text::short_id(directory))?.filter(|record| record.directory == directory))
}

pub fn by_id(id: &str) -> Result<Option<Record>> {
    store::read(&path(id))
}

pub fn all() -> Result<Vec<Record>> {
    store::list("projects")?.iter().filter_map(|path| store::read(path).transpose()).collect()
}

/// Hold this to change a project's record, server or window.
pub fn lock(directory: &str) -> Result<Lock> {
    Lock::wait(&format!("project-{}", text::short_id(directory)))
}

pub fn put(record: &Record) -> Result<()> {
    store::write(&path(&text::short_id(&record.directory)), record)
}

pub fn forget(directory: &str) -> Result<()> {
    store::remove(&path(&text::short_id(directory)))
}
