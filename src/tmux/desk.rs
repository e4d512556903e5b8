//! The user's own tmux servers, as opposed to the session that holds the projects' windows.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use super::{command, finish, literal};
use crate::error::Result;
use crate::text;

/// One tmux server, by its socket.
pub struct Desk {
    socket: String,
    /// Each pane's id and working directory.
    pub panes: Vec<(String, String)>,
    /// The session of the client that was used last, if any is attached.
    pub watched: Option<String>,
    /// When that client last had a key, in whole seconds since the epoch.
    last_key: Option<u64>,
}

/// The socket of the tmux server that this process runs in.
pub fn own_socket() -> Option<String> {
    // The variable ends in a process id and a session's number.
    env::var("TMUX").ok()?.rsplitn(3, ',').nth(2).map(String::from)
}

/// Whether an attached client has had a key within this time.
pub fn was_typed_in(within: Duration) -> bool {
    let is_recent = |second: u64| Duration::from_millis(text::now_ms().saturating_sub(second * 1000)) < within;
    !within.is_zero() && Desk::all().iter().filter_map(|it| it.last_key).any(is_recent)
}

/// Where the Neovim of a pane listens. Pane ids repeat between servers, and tmux's own folder is private and short.
pub fn editor_socket(tmux_socket: &str, pane: &str) -> PathBuf {
    format!("{tmux_socket}-nvim-{}.sock", pane.trim_start_matches('%')).into()
}

impl Desk {
    /// The server that this process runs in, and the default one.
    pub fn all() -> Vec<Desk> {
        let mut desks: Vec<_> = [true, false].into_iter().filter_map(Desk::read).collect();
        desks.dedup_by(|one, other| one.socket == other.socket);
        desks
    }

    fn read(is_own: bool) -> Option<Desk> {
        let mut tmux = command(&[
            &["list-clients", "-F", "client\t#{client_activity}\t#{session_id}"],
            &["list-panes", "-a", "-F", "pane\t#{pane_id}\t#{pane_current_path}"],
            &["display-message", "-p", "#{socket_path}"],
        ]);
        if is_own {
            tmux.env("TMUX", env::var_os("TMUX")?);
        }
        let listing = finish(tmux).ok()?;
        let rows = |kind| listing.lines().filter_map(move |line| line.strip_prefix::<&str>(kind)?.split_once('\t'));
        let latest = rows("client\t").filter_map(|(used, session)| Some((used.parse::<u64>().ok()?, session))).max();
        Some(Desk {
            socket: listing.lines().last()?.into(),
            panes: rows("pane\t").map(|(id, directory)| (id.into(), directory.into())).collect(),
            watched: latest.map(|(_, session)| session.into()),
            last_key: latest.map(|(used, _)| used),
        })
    }

    pub fn editor_socket(&self, pane: &str) -> PathBuf {
        editor_socket(&self.socket, pane)
    }

    /// Adds a window to a session without selecting it, and gives its pane.
    pub fn open_window(&self, session: &str, name: &str, directory: &str, program: &[String]) -> Result<String> {
        let (end, name, directory) = (format!("{session}:{{end}}"), literal(name), literal(directory));
        let mut open = vec!["new-window", "-d", "-a", "-t", &end, "-n", &name, "-c", &directory];
        open.extend(["-P", "-F", "#{pane_id}"].into_iter().chain(program.iter().map(String::as_str)));
        let mut tmux = command(&[&open]);
        tmux.env("TMUX", format!("{},0,0", self.socket));
        Ok(finish(tmux)?.trim().into())
    }
}
