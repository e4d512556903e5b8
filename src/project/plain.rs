//! OpenCodes that their user started, and that the plugin has made known: plain TUIs above all.

use super::host::Host;
use super::{Project, upward};
use crate::error::Result;
use crate::opencode::plugin::entries::{self, Announced, Entry, Registration};
use crate::opencode::{Server, Session, program};
use crate::{order, process};

/// Lists an OpenCode for as long as the result is kept, unless it is a server of ours, which its host lists.
pub fn register(announced: Announced) -> Result<Option<Registration>> {
    let ours = Host::servers()?;
    let entry = Entry::new(announced)?.filter(|entry| !ours.iter().any(|it| entry.holds(it.endpoint())));
    entry.map(Entry::register).transpose()
}

/// All their servers, each in the directory that it was started in.
pub fn servers() -> Result<Vec<Server>> {
    Ok(entries::live(|_| true)?.iter().filter_map(Entry::server).collect())
}

/// Whether this is one of them, and its user has pressed Ctrl-Z.
pub fn is_suspended(server: &Server) -> Result<bool> {
    Ok(!entries::live(|it| it.holds(server.endpoint()) && process::is_suspended(it.pid))?.is_empty())
}

/// Those that can answer. One that was suspended with Ctrl-Z would keep its caller waiting.
fn awake(is_wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
    entries::live(|it| is_wanted(it) && !process::is_suspended(it.pid))
}

fn is_on(project: &Project, entry: &Entry) -> bool {
    entry.directory == project.directory || entry.directory == project.root
}

/// The plain TUI that is open on the project, else on its repository. Of several, the one that was used last.
fn tui(project: &Project) -> Result<Option<Entry>> {
    let open = awake(|it| it.is_plain_tui && is_on(project, it))?;
    Ok(open.into_iter().max_by_key(|it| (it.directory == project.directory, it.last_used())))
}

/// The server inside the project's plain TUI.
pub fn server(project: &Project) -> Result<Option<Server>> {
    Ok(tui(project)?.and_then(|it| it.server()).map(|it| it.at(&project.directory)))
}

/// The directories that plain TUIs are open on.
pub fn directories() -> Result<Vec<String>> {
    let open = awake(|it| it.is_plain_tui && upward(&it.directory).next().is_some())?;
    Ok(order::distinct(open.into_iter().map(|it| it.directory)))
}

/// The servers that could be at work in the project. Asking any other would make it load the directory.
pub(super) fn serving(project: &Project) -> Result<Vec<Server>> {
    let near = awake(|it| is_on(project, it))?;
    Ok(near.iter().filter_map(Entry::server).map(|it| it.at(&project.directory)).collect())
}

/// Moves the plain TUI that this server is inside, when the session changes.
pub(super) fn follow(server: &Server, session: &Session) -> Result<()> {
    let Some(tui) = awake(|it| it.is_plain_tui && it.holds(server.endpoint()))?.pop() else {
        return Ok(());
    };
    let is_new = tui.last_visit()?.is_none_or(|it| it.session != session.id);
    // It shows the sessions of one directory, and a TUI attached to it would move too.
    let may_move = is_new && tui.directory == session.directory && program::attached_tuis(server.endpoint()) == 0;
    if may_move && server.show(&session.id)? {
        tui.visit(&session.id)?;
    }
    Ok(())
}
