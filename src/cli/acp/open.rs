//! A session that the editor has open, and how much of it the editor has been shown.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::Value;

use super::peer::Peer;
use super::updates;
use crate::error::{Result, fail, if_found};
use crate::opencode::access::{McpProgram, McpStatus};
use crate::opencode::turn::{Handle, Turn};
use crate::opencode::{Change, Entry, Event, MessageId, Server, Session, SessionId, StepEnd, Watcher, history};
use crate::{order, process};

/// One that the editor offers. Those without a command are of kinds that we do not announce.
#[derive(Deserialize)]
pub struct McpServer {
    name: String,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

pub struct Open {
    pub peer: Arc<Peer>,
    pub id: SessionId,
    pub directory: String,
    tools: Vec<McpServer>,
    /// The newest entry that the editor has.
    shown: Mutex<Option<Entry>>,
    running: Mutex<Option<Arc<Running>>>,
    watched: Mutex<Option<(Server, Watcher)>>,
}

/// The editor's own turn.
pub struct Running {
    pub handle: Handle,
    /// While it is, the history is shown by the turn alone.
    pub is_submitted: AtomicBool,
    pub is_cancelled: AtomicBool,
}

impl Open {
    pub fn new(peer: Arc<Peer>, session: &Session, tools: Vec<McpServer>) -> Open {
        let (id, directory) = (session.id.clone(), session.directory.clone());
        Open { peer, id, directory, tools, shown: None.into(), running: None.into(), watched: None.into() }
    }

    pub fn update(&self, update: Value) {
        self.peer.update(&self.id, update);
    }

    /// Tells the user something that is not the model's.
    pub fn say(&self, words: &str) {
        self.update(match self.peer.can().shows_notices {
            true => updates::notice(words),
            false => updates::chunk(updates::AGENT, None, &format!("\n\n{words}\n\n")),
        });
    }

    /// `None` while the editor has another turn here.
    pub fn begin(&self) -> Option<(Turn, Arc<Running>)> {
        let (turn, mut slot) = (Turn::default(), process::lock(&self.running));
        let running = Running { handle: turn.handle(), is_submitted: false.into(), is_cancelled: false.into() };
        slot.is_none().then(|| (turn, slot.insert(running.into()).clone()))
    }

    pub fn end(&self) {
        *process::lock(&self.running) = None;
    }

    pub fn cancel(&self) {
        if let Some(running) = &*process::lock(&self.running) {
            running.is_cancelled.store(true, Ordering::Relaxed);
            running.handle.cancel();
        }
    }

    /// Shows the turns that others run here, step by step as they end.
    pub fn watch(self: &Arc<Open>, server: &Server) {
        let mut watched = process::lock(&self.watched);
        if watched.as_ref().is_some_and(|(known, _)| known.endpoint() == server.endpoint()) {
            return;
        }
        let (open, asked) = (self.clone(), server.clone());
        let watcher = Watcher::start(server, move |event| {
            let is_news = match event {
                Event::Session(id, change) => {
                    id == open.id && matches!(change, Change::StepStarted(_) | Change::Stopped)
                }
                other => other == Event::Connected,
            };
            if is_news {
                // The next event or prompt tries again, and a prompt reports a server that stays away.
                let _ = open.catch_up(&asked);
            }
        });
        *watched = Some((server.clone(), watcher));
    }

    pub fn replay(&self, server: &Server) -> Result<()> {
        self.show_after(server, None).map(|newest| *process::lock(&self.shown) = newest)
    }

    pub fn catch_up(&self, server: &Server) -> Result<()> {
        let mut shown = process::lock(&self.shown);
        if !process::lock(&self.running).as_ref().is_some_and(|it| it.is_submitted.load(Ordering::Relaxed)) {
            *shown = self.show_after(server, shown.as_ref())?;
        }
        Ok(())
    }

    /// Gives the newest entry that the editor then has.
    fn show_after(&self, server: &Server, shown: Option<&Entry>) -> Result<Option<Entry>> {
        let is_shown = |entry: &Entry| shown.is_some_and(|it| it.id == entry.id);
        let mut entries = history::back_until(server, &self.id, 8, |entries| entries.iter().any(is_shown))?;
        // An undo may have removed it.
        let is_older = |entry: &Entry| shown.is_some_and(|it| entry.created <= it.created);
        let known = entries.iter().rposition(is_shown).or_else(|| entries.iter().rposition(is_older));
        entries.drain(..known.map_or(0, |at| at + 1));
        let last_step = entries.iter().rposition(|it| it.step().is_some());
        let is_running = |&at: &usize| entries[at].step().is_some_and(|it| it.end == StepEnd::Running);
        entries.truncate(last_step.filter(is_running).unwrap_or(entries.len()));
        for update in entries.iter().flat_map(|it| updates::of_entry(it, &self.directory)) {
            self.update(update);
        }
        Ok(entries.pop().or_else(|| shown.cloned()))
    }

    /// Passes over the editor's own turn, which ended with this step, or else with the newest entry.
    pub fn pass(&self, server: &Server, last: Option<&MessageId>) -> Result<()> {
        let mut entries = server.history(&self.id, 8, None)?.entries;
        entries.truncate(entries.iter().position(|it| Some(&it.id) == last).map_or(entries.len(), |at| at + 1));
        *process::lock(&self.shown) = entries.pop();
        Ok(())
    }

    /// Before each prompt, since a restart of the server or another editor's exit takes them away.
    pub fn connect_tools(&self, server: &Server) {
        for tool in &self.tools {
            if let Err(error) = tool.connect(server) {
                self.say(&format!("The editor's MCP server '{}' is not available: {error}", tool.name));
            }
        }
    }

    pub fn disconnect_tools(&self) -> Result<()> {
        let Some((server, _)) = &*process::lock(&self.watched) else { return Ok(()) };
        match self.tools.iter().try_for_each(|it| if_found(server.disconnect_mcp(&it.own_name())).map(drop)) {
            Err(error) if error.is_connection() => Ok(()),
            other => other,
        }
    }
}

impl McpServer {
    /// It must not replace a server of OpenCode's own configuration.
    fn own_name(&self) -> String {
        format!("editor-{}", self.name)
    }

    fn connect(&self, server: &Server) -> Result<()> {
        let name = self.own_name();
        let status = || server.mcp_servers().map(|all| all.into_iter().find(|it| it.0 == name).map(|it| it.1));
        let Some(program) = &self.command else { fail!("only those with a command are supported") };
        if status()? == Some(McpStatus::Connected) {
            return Ok(());
        }
        let command = [program].into_iter().chain(&self.args).cloned().collect();
        let environment = order::gather(self.env.iter().map(|it| (it.name.clone(), it.value.clone())));
        server.add_mcp(&name, &McpProgram { command, environment })?;
        match status()? {
            Some(McpStatus::Connected) => Ok(()),
            Some(McpStatus::Failed(reason)) => fail!("{reason}"),
            _ => fail!("it did not connect"),
        }
    }
}
