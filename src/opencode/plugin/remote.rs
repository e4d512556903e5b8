//! Steers OpenCode 2's TUIs. Their server has no route for that, so each has a listener of its own in the shim.

use serde::Deserialize;
use serde_json::{Value, json};

use super::entries::{self, Entry};
use crate::error::{Error, Kind, Result};
use crate::opencode::SessionId;
use crate::opencode::wire::Wire;
use crate::process;

/// What a TUI shows, and the commands that it would take there.
#[derive(Deserialize)]
struct View {
    directory: Option<String>,
    session: Option<SessionId>,
    commands: Vec<SlashCommand>,
}

#[derive(Deserialize)]
struct SlashCommand {
    id: String,
    name: String,
    #[serde(default)]
    aliases: Vec<String>,
}

struct Tui {
    wire: Wire,
    view: View,
}

impl Tui {
    /// `None` if it has just ended, or would not answer because it is suspended.
    fn reach(entry: &Entry) -> Option<Tui> {
        if process::is_suspended(entry.pid) {
            return None;
        }
        let wire = Wire::new(entry.endpoint.clone(), "");
        Some(Tui { view: wire.decode("/", wire.probe("/").ok()?).ok()?, wire })
    }

    fn order(&self, order: &Value) -> Result<bool> {
        self.wire.act("POST", "/", order).map(|()| true)
    }
}

/// The TUIs that show the server's directory or are in its window, oldest first.
fn tuis(server: &Wire, is_wanted: fn(&Entry) -> bool) -> Result<Vec<Tui>> {
    let is_local = server.endpoint.local_port().is_some();
    let mut entries = entries::live(|it| is_local && it.is_remote() && is_wanted(it))?;
    // A TUI that was started from within the window's own inherits its mark.
    entries.sort_by_key(|it| it.since);
    let directory = Some(&server.directory);
    let reach = |entry: &Entry| {
        Tui::reach(entry).filter(|it| entry.window.as_ref() == directory || it.view.directory.as_ref() == directory)
    };
    Ok(entries.iter().filter_map(reach).collect())
}

/// Only the window's TUI is ours to move or command. Any other is where its user put it.
fn in_window(server: &Wire) -> Result<Option<Tui>> {
    Ok(tuis(server, |it| it.window.is_some())?.into_iter().next())
}

pub fn show(server: &Wire, session: &SessionId) -> Result<bool> {
    let Some(tui) = in_window(server)? else { return Ok(false) };
    Ok(tui.view.session.as_ref() == Some(session) || tui.order(&json!({"session": session}))?)
}

pub fn toast(server: &Wire, text: &str) -> Result<bool> {
    tuis(server, |_| true)?.iter().try_fold(false, |_, tui| tui.order(&json!({"toast": text})))
}

pub fn command(server: &Wire, slash_name: &str) -> Result<bool> {
    let Some(tui) = in_window(server)? else { return Ok(false) };
    let is_meant = |name: &String| name.eq_ignore_ascii_case(slash_name);
    let commands = || tui.view.commands.iter();
    let named =
        commands().find(|it| is_meant(&it.name)).or_else(|| commands().find(|it| it.aliases.iter().any(is_meant)));
    let command = named.ok_or_else(|| unknown_command(slash_name, commands().map(|it| it.name.as_str()).collect()))?;
    tui.order(&json!({"command": command.id}))
}

pub fn unknown_command(slash_name: &str, mut known: Vec<&str>) -> Error {
    known.sort_unstable();
    known.dedup();
    Error::new(Kind::NotFound, format!("the TUI has no command /{slash_name}; it takes {}", known.join(", ")))
}
