//! What crashes, reboots and deleted directories leave behind.
//!
//! A process counts only where a lock that it holds, or our own mark on its tmux pane, proves that we started it.
//! Each removal looks again under the project's lock, since a start may have been under way.

use std::path::Path;

use super::host::Host;
use super::registry::{self, Hosting};
use super::window::Window;
use super::{Project, address, serve};
use crate::error::Result;

pub struct Leftover {
    /// What it is, and why it is of no more use.
    pub name: String,
    pub is_process: bool,
    pub remove: Box<dyn FnOnce() -> Result<()>>,
}

impl Leftover {
    pub fn entry(name: String, remove: impl FnOnce() -> Result<()> + 'static) -> Leftover {
        Leftover { name, is_process: false, remove: Box::new(remove) }
    }
}

pub fn find() -> Result<Vec<Leftover>> {
    let mut found = Vec::new();
    for record in registry::all()? {
        let project = Project::rooted_at(&record.directory);
        let Some(why) = why_useless(&project)? else { continue };
        let is_process = Host(project.id()).server()?.is_some();
        let name = format!("the {} {}, {why}", if is_process { "server of" } else { "project" }, project.root);
        let remove = move || {
            let _changing = registry::lock(&project.root)?;
            if why_useless(&project)?.is_some() { serve::kill_locked(&project) } else { Ok(()) }
        };
        found.push(Leftover { is_process, ..Leftover::entry(name, remove) });
    }
    for host in Host::all()? {
        if let Some(root) = host.project()?.filter(|it| !registry::has(it)) {
            let name = format!("the server of {root}, which no project uses");
            found.push(Leftover { is_process: true, ..Leftover::entry(name, move || end_orphan(&host, &root)) });
        } else if !host.is_up() && registry::by_id(&host.0)?.is_none() {
            found.push(Leftover::entry(format!("the address of the ended server {}", host.0), move || host.forget()));
        }
    }
    for worktree in address::worktrees()?.into_iter().filter(|it| it.machine().is_none() && is_gone(&it.directory)) {
        let name = format!("the address of {}, which is gone", worktree.directory);
        found.push(Leftover::entry(name, move || address::forget(&|it| *it == worktree).map(drop)));
    }
    Ok(found)
}

fn why_useless(project: &Project) -> Result<Option<&'static str>> {
    let Some(record) = registry::get(&project.root)? else { return Ok(None) };
    let why = match is_gone(&project.root) {
        true => "whose directory is gone",
        false if serve::is_dead(project)? => "whose server is dead",
        false => return Ok(None),
    };
    let window = Window::of(&project.root);
    // A TUI outlives a restart of the service, and so does the draft in it.
    let may_hold_a_draft = record.hosting == Hosting::Service && window.is_running() && !is_gone(&project.root);
    Ok((!window.has_users_panes() && !may_hold_a_draft).then_some(why))
}

fn end_orphan(host: &Host, root: &str) -> Result<()> {
    let _changing = registry::lock(root)?;
    if registry::has(root) {
        return Ok(());
    }
    host.stop()?;
    let window = Window::of(root);
    if window.has_users_panes() { Ok(()) } else { window.close() }
}

/// One that merely cannot be looked at is not gone.
fn is_gone(directory: &str) -> bool {
    matches!(Path::new(directory).try_exists(), Ok(false))
}
