//! The one interface to a server, and the choice of the adapter behind it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::changes::FileChange;
use super::rights::Right;
use super::types::*;
use super::wire::Wire;
use super::{v1, v2};
use crate::error::{Result, fail};

/// Where a server listens and how to get in.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
    /// For a server on another machine: the names that it was registered under, and the path that each stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, String>,
}

impl Endpoint {
    /// The port, for a server on this machine's loopback. A tunnel to a registered machine is none.
    pub fn local_port(&self) -> Option<u16> {
        self.url.strip_prefix("http://127.0.0.1:").filter(|_| self.names.is_empty())?.parse().ok()
    }

    /// Whether what is sent to it stays off the network, as far as we can tell. A tunnel counts.
    pub fn is_loopback(&self) -> bool {
        ["http://127.0.0.1:", "http://[::1]:"].iter().any(|it| self.url.starts_with(it))
    }
}

/// Opaque outside this module: it is only stored and handed back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Generation(u8);

impl Generation {
    pub(super) const ONE: Generation = Generation(1);
    pub(super) const TWO: Generation = Generation(2);

    pub(super) fn of_version(version: &str) -> Result<Generation> {
        let mut numbers = version.split('.').map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            // Development builds call themselves 0.0.0.
            (Some(Ok(1)), Some(Ok(15..))) | (Some(Ok(0)), Some(Ok(0))) => Ok(Generation::ONE),
            (Some(Ok(2)), _) => Ok(Generation::TWO),
            _ => fail!("OpenCode {version} is not supported; install 1.15 or later, or 2.x"),
        }
    }
}

/// Turns one line of a server's stream into an event. It remembers what later lines refer to.
pub(super) type Decoder = Box<dyn FnMut(&[u8]) -> Option<Event> + Send>;

/// What both generations can do, in one directory.
pub trait Api: Access + Send + Sync {
    /// Asks the server for its version, and does not wait long.
    fn version(&self) -> Result<String>;
    /// The directory that the server was started in.
    fn own_directory(&self) -> Result<String>;
    /// Fails if the directory does not exist where the server runs.
    fn require_directory(&self) -> Result<()>;
    fn models(&self) -> Result<Vec<Model>>;
    /// The agents that a prompt may name, the default one first.
    fn agents(&self) -> Result<Vec<Agent>>;
    /// The model for a session and an agent that name none.
    fn default_model(&self) -> Result<Option<ModelRef>>;
    /// The names of the slash commands that the server runs.
    fn commands(&self) -> Result<Vec<String>>;

    /// The top-level sessions, newest first. `search` may narrow them by title.
    fn sessions(&self, limit: usize, search: Option<&str>) -> Result<Vec<Session>>;
    /// The top-level sessions of every directory, newest first.
    fn sessions_everywhere(&self) -> Result<Vec<Session>>;
    fn session(&self, id: &SessionId) -> Result<Session>;
    fn create_session(&self, new: &NewSession) -> Result<Session>;
    fn create_child(&self, new: &NewChild) -> Result<Session>;
    /// Gives an idle session rules that take the place of its own. The first must match everything.
    fn replace_rules(&self, session: &SessionId, rules: &[Right]) -> Result<()>;
    /// A new top-level session with a copy of the history.
    fn fork(&self, session: &SessionId) -> Result<Session>;
    fn rename(&self, session: &SessionId, title: &str) -> Result<()>;
    /// Its children go with it. Abort it first.
    fn delete_session(&self, session: &SessionId) -> Result<()>;
    fn busy(&self) -> Result<HashSet<SessionId>>;
    fn history(&self, session: &SessionId, limit: usize, older: Option<&str>) -> Result<Page>;
    /// The list that the agent keeps. OpenCode 2 has none unless `experimental.todo` is set.
    fn todos(&self, session: &SessionId) -> Result<Vec<Todo>>;
    /// What the turn of this prompt has changed.
    fn changes(&self, session: &SessionId, prompt: &MessageId) -> Result<Vec<FileChange>>;
    /// How the working tree differs from the last commit, untracked files included. Empty outside git.
    fn uncommitted(&self) -> Result<Vec<FileChange>>;

    /// The settings of an idle session, with OpenCode's defaults filled in.
    fn settings(&self, session: &Session) -> Result<Settings>;
    /// Changes the settings without a turn. `false` if that has to wait until the session is idle.
    fn configure(&self, session: &Session, settings: &Settings) -> Result<bool>;

    fn submit(&self, session: &Session, mark: &PromptId, prompt: &Prompt, settings: &Settings) -> Result<()>;
    /// Adds a prompt to the turn that is running, or starts one.
    fn interject(&self, session: &Session, mark: &PromptId, prompt: &Prompt) -> Result<()>;
    fn submit_command(&self, session: &Session, command: &SlashCommand, settings: &Settings) -> Result<()>;
    /// Gives an idle session text that the model reads in its next turn, without starting one.
    fn add_context(&self, session: &Session, text: &str) -> Result<()>;
    /// Shows text to whoever looks at the session, without a turn.
    fn add_note(&self, session: &Session, text: &str) -> Result<()>;
    /// The request behind `Server::compact`. Its reply comes when the model has ended, in whatever way.
    fn summarize(&self, session: &Session) -> Result<()>;
    /// Undoes an idle session's turns from this prompt on, files included; with none, brings them all back.
    fn undo_from(&self, session: &SessionId, prompt: Option<&MessageId>) -> Result<()>;
    /// Takes back a prompt that has not entered the history. `false` if it is not waiting.
    fn withdraw(&self, session: &SessionId, mark: &PromptId) -> Result<bool>;
    /// Starts the prompts that an abort left waiting, except the aborted one.
    fn wake(&self, session: &SessionId, aborted: Option<&PromptId>) -> Result<()>;
    /// Stops whoever's turn is running.
    fn abort(&self, session: &SessionId) -> Result<()>;
    /// Makes sure that a turn which was broken off leaves no request behind and is never resumed.
    fn close(&self, session: &SessionId) -> Result<()>;

    /// Oldest first. They may include leftovers of aborted turns.
    fn requests(&self) -> Result<Vec<Request>>;
    fn reply(&self, request: &Request, reply: &Reply) -> Result<()>;
    /// Rejects a request without a reason, which ends its turn, and sees that the turn is never resumed.
    fn refuse(&self, request: &Request) -> Result<()> {
        self.reply(request, &Reply::Reject(None))
    }

    /// Moves every TUI on this server to a session. `false` where the server cannot.
    fn show(&self, session: &SessionId) -> Result<bool>;
    /// Moves the TUI in this directory's window, and no other. `false` where it cannot be singled out.
    fn show_in_window(&self, session: &SessionId) -> Result<bool>;
    /// Shows a passing notice in this directory's TUIs. `false` where none can be reached.
    fn toast(&self, text: &str) -> Result<bool>;
    /// Runs one of the TUI's own commands, named as after the slash, in the project's TUI. `false` where that
    /// cannot be reached; an unknown name is `Kind::NotFound`.
    fn tui_command(&self, slash_name: &str) -> Result<bool>;
    /// Ends the turns and helper processes of this directory.
    fn release(&self) -> Result<()>;
    /// Ends those of every directory, before the server is stopped.
    fn release_all(&self) -> Result<()>;
}

/// A server, seen from one directory. Clones share their connections.
#[derive(Clone)]
pub struct Server {
    pub(super) wire: Wire,
    directory: String,
    pub generation: Generation,
    api: Arc<dyn Api>,
}

impl Server {
    /// For a server whose generation was asked before. It sends nothing.
    pub fn known(endpoint: Endpoint, generation: Generation, directory: &str) -> Server {
        Server::over(Wire::new(endpoint, directory), generation)
    }

    /// Asks the server what it is. Without a directory, the server's own is used.
    pub fn ask(endpoint: Endpoint, directory: Option<&str>) -> Result<Server> {
        let wire = Wire::new(endpoint, directory.unwrap_or_default());
        let is_second = v1::answers_with_a_page(&wire)?;
        let server = Server::over(wire, if is_second { Generation::TWO } else { Generation::ONE });
        let version = server.version()?;
        if !is_second {
            Generation::of_version(&version)?;
        }
        Ok(if directory.is_some() { server } else { server.at(&server.own_directory()?) })
    }

    /// Whether this looks like OpenCode, judged without sending a password.
    pub fn is_opencode(url: &str) -> bool {
        let wire = Wire::new(Endpoint { url: url.into(), ..Endpoint::default() }, "");
        v1::is_recognised(&wire) || v2::is_recognised(&wire)
    }

    /// Whether it also answers a caller who has no password.
    pub fn is_open(&self) -> bool {
        Server::known(Endpoint { password: None, ..self.endpoint().clone() }, self.generation, "").version().is_ok()
    }

    fn over(wire: Wire, generation: Generation) -> Server {
        let api: Arc<dyn Api> = match generation {
            Generation::ONE => Arc::new(v1::Adapter(wire.clone())),
            _ => Arc::new(v2::Adapter(wire.clone())),
        };
        Server { directory: wire.endpoint.directory(&wire.directory), wire, generation, api }
    }

    pub fn at(&self, directory: &str) -> Server {
        Server::over(self.wire.at(directory), self.generation)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.wire.endpoint
    }

    /// On another machine it has the form `NAME:/path`, as have the directories of its sessions.
    pub fn directory(&self) -> &str {
        &self.directory
    }

    /// Whether a turn that this server's death cut off would be run again by the next background service.
    pub fn leaves_turns_to_resume(&self) -> bool {
        self.generation == Generation::TWO
    }

    /// Whether its TUI has a dialog only for the requests that are made while it runs.
    pub fn tui_misses_earlier_requests(&self) -> bool {
        self.generation == Generation::ONE
    }

    /// Whether `busy` knows only of this directory.
    pub(super) fn has_state_per_directory(&self) -> bool {
        self.generation == Generation::ONE
    }

    /// The events of this directory at least, or of all where it has none.
    pub(super) fn stream(&self) -> (&'static str, Decoder) {
        match self.generation {
            Generation::ONE if self.directory().is_empty() => v1::events::global_stream(),
            Generation::ONE => v1::events::stream(),
            _ => v2::events::stream(),
        }
    }
}

impl Deref for Server {
    type Target = dyn Api;

    fn deref(&self) -> &Self::Target {
        &*self.api
    }
}
