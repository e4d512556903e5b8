//! Steers OpenCode 2's TUIs. Their server has no route for that, so each has a listener of its own in the shim.

use serde::Deserialize;
use serde_json::{Value, json};

use super::entries::{self, Entry};
use crate::error::{Error, Kind, Result};
use crate::opencode::wire::Wire;
use crate::opencode::{Endpoint, SessionId};
use crate::order;
use crate::process::{self, Pid};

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

pub struct Tui {
    wire: Wire,
    view: View,
}

impl Tui {
    /// `None` if it has just ended, or would not answer because it is suspended.
    fn reach(entry: &Entry) -> Option<Tui> {
        if process::is_suspended(entry.pid) {
            return None;
        }
        let wire = Wire::new(entry.remote.clone()?, "");
        Some(Tui { view: wire.decode("/", wire.probe("/").ok()?).ok()?, wire })
    }

    fn order(&self, order: &Value) -> Result<bool> {
        self.wire.act("POST", "/order", order).map(|()| true)
    }
}

/// The TUIs that show the server's directory or are in its window, oldest first.
fn tuis(server: &Wire, is_wanted: fn(&Entry) -> bool) -> Result<Vec<Tui>> {
    let is_local = server.endpoint.local_port().is_some();
    let mut entries = entries::live(|it| is_local && it.remote.is_some() && is_wanted(it))?;
    // A TUI that was started from within the window's own inherits its mark.
    order::sort_by_key(&mut entries, |it| it.since);
    let directory = Some(&server.directory);
    let reach = |entry: &Entry| {
        Tui::reach(entry).filter(|it| entry.window.as_ref() == directory || it.view.directory.as_ref() == directory)
    };
    Ok(entries.iter().filter_map(reach).collect())
}

/// The TUI whose private server this is.
pub fn owner(server: &Wire) -> Result<Option<Tui>> {
    Ok(entries::live(|it| it.holds(&server.endpoint))?.first().and_then(Tui::reach))
}

/// Any other TUI on a shared server is where its user put it, and not ours to move or command.
pub fn in_window(server: &Wire) -> Result<Option<Tui>> {
    Ok(tuis(server, |it| it.window.is_some())?.into_iter().next())
}

pub fn show(tui: Option<Tui>, session: &SessionId) -> Result<bool> {
    let Some(tui) = tui else { return Ok(false) };
    Ok(tui.view.session.as_ref() == Some(session) || tui.order(&json!({"session": session}))?)
}

pub fn toast(server: &Wire, text: &str) -> Result<bool> {
    tuis(server, |_| true)?.iter().try_fold(false, |_, tui| tui.order(&json!({"toast": text})))
}

pub fn command(server: &Wire, slash_name: &str) -> Result<bool> {
    let Some(tui) = owner(server)?.map_or_else(|| in_window(server), |it| Ok(Some(it)))? else { return Ok(false) };
    let is_meant = |name: &String| name.eq_ignore_ascii_case(slash_name);
    let commands = || tui.view.commands.iter();
    let named =
        commands().find(|it| is_meant(&it.name)).or_else(|| commands().find(|it| it.aliases.iter().any(is_meant)));
    let command = named.ok_or_else(|| unknown_command(slash_name, commands().map(|it| it.name.as_str()).collect()))?;
    tui.order(&json!({"command": command.id}))
}

pub fn unknown_command(slash_name: &str, mut known: Vec<&str>) -> Error {
    order::sort_by(&mut known, Ord::cmp);
    known.dedup();
    Error::new(Kind::NotFound, format!("the TUI has no command /{slash_name}; it takes {}", known.join(", ")))
}

/// The way into a TUI's server, if the TUI has started one for itself. Its password is told to nobody, so this pairs.
pub(super) fn private_server(remote: &Endpoint, tui: Pid) -> Result<Option<Endpoint>> {
    #[derive(Deserialize)]
    struct Info {
        pid: Pid,
        urls: Vec<String>,
    }
    #[derive(Deserialize)]
    struct Paired {
        token: String,
    }
    let wire = Wire::new(remote.clone(), "");
    // A TUI that has lost its server can still be steered once that is back.
    let Ok(Info { pid, urls }) = wire.get("/server") else { return Ok(None) };
    let url = urls.iter().find_map(|it| entries::loopback(it)).filter(|_| process::descendants(tui).contains(&pid));
    let pair =
        |url| Ok(Endpoint { url, password: Some(wire.post::<Paired>("/pair", &())?.token), ..Endpoint::default() });
    url.map(pair).transpose()
}
