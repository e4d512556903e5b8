//! The OpenCodes that the plugin has announced, one private file each. The process beside each OpenCode holds a lock
//! for as long as that runs, which proves that the address is still its own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::remote;
use crate::error::Result;
use crate::opencode::{Endpoint, Generation, Server, SessionId};
use crate::process::{self, Pid};
use crate::store::{self, Lock, stored};
use crate::{config, text};

/// Its time of change tells when an OpenCode has come or gone.
pub const FOLDER: &str = "announced";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    /// A TUI with its server inside.
    Tui,
    /// A server with no TUI to move.
    Server,
    /// A TUI whose server is another process. The address only steers it.
    Remote,
}

/// What the shim says about its OpenCode.
#[derive(Deserialize)]
pub struct Announced {
    role: Role,
    pid: Pid,
    directory: String,
    url: String,
    username: Option<String>,
    password: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    id: String,
    pub pid: Pid,
    pub directory: String,
    /// Whether it is a TUI with a server of its own.
    pub is_plain_tui: bool,
    /// Absent for a TUI on somebody else's server.
    server: Option<Endpoint>,
    /// The shim's listener that steers the TUI, where the server cannot.
    pub(super) remote: Option<Endpoint>,
    pub(super) since: u64,
    /// The project whose window it runs in.
    pub(super) window: Option<String>,
}

stored!(Entry, 1, "announced");

/// The session that an OpenCode last worked in, or was moved to.
#[derive(Serialize, Deserialize)]
pub struct Visit {
    pub session: SessionId,
    pub at: u64,
}

stored!(Visit, 1, "visits");

impl Entry {
    /// `None` for an OpenCode that cannot be reached over loopback.
    pub fn new(announced: Announced) -> Result<Option<Entry>> {
        let Announced { role, pid, directory, url, username, password } = announced;
        let Some(url) = loopback(&url) else { return Ok(None) };
        let given = |value: Option<String>| value.filter(|it| !it.is_empty());
        let endpoint = Endpoint { url, username: given(username), password: given(password), ..Endpoint::default() };
        let (server, remote) = match role {
            Role::Remote => (remote::private_server(&endpoint, pid)?, Some(endpoint)),
            Role::Tui | Role::Server => (Some(endpoint), None),
        };
        Ok(Some(Entry {
            id: text::random_word(12),
            pid,
            directory,
            is_plain_tui: role != Role::Server && server.is_some(),
            server,
            remote,
            since: text::now_ms(),
            window: config::get(super::WINDOW_VARIABLE),
        }))
    }

    /// Lists it until the result is dropped or this process dies.
    pub fn register(self) -> Result<Registration> {
        let _alive = Lock::wait(&self.lock_name())?;
        store::write(&self.path(FOLDER), &self)?;
        Ok(Registration { entry: self, _alive })
    }

    /// Its server, in the directory that it was started in.
    pub fn server(&self) -> Option<Server> {
        let generation = if self.remote.is_some() { Generation::TWO } else { Generation::ONE };
        self.server.clone().map(|it| Server::known(it, generation, &self.directory))
    }

    pub fn holds(&self, server: &Endpoint) -> bool {
        self.server.as_ref().is_some_and(|it| it.url == server.url)
    }

    pub fn last_visit(&self) -> Result<Option<Visit>> {
        store::read(&self.path("visits"))
    }

    /// When it was last used, as far as we know.
    pub fn last_used(&self) -> u64 {
        self.last_visit().ok().flatten().map_or(self.since, |it| it.at)
    }

    pub fn visit(&self, session: &SessionId) -> Result<()> {
        store::write(&self.path("visits"), &Visit { session: session.clone(), at: text::now_ms() })
    }

    fn forget(&self) -> Result<()> {
        store::remove(&self.path(FOLDER)).and_then(|()| store::remove(&self.path("visits")))
    }

    fn path(&self, folder: &str) -> PathBuf {
        store::path(&format!("{folder}/{}.json", self.id))
    }

    fn lock_name(&self) -> String {
        format!("announced-{}", self.id)
    }
}

pub struct Registration {
    pub entry: Entry,
    _alive: Lock,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // What is left has no lock, so the next reader removes it.
        let _ = self.entry.forget();
    }
}

/// An address as we write it, if it can be reached over loopback.
pub(super) fn loopback(url: &str) -> Option<String> {
    let (host, port) = url.strip_prefix("http://")?.trim_end_matches('/').rsplit_once(':')?;
    ["127.0.0.1", "localhost", "0.0.0.0"].contains(&host).then(|| format!("http://127.0.0.1:{port}"))
}

/// Those that `is_wanted` picks and that are this user's live processes, on ports of this user's.
pub fn live(is_wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
    let mut entries = store::list(FOLDER)?.iter().filter_map(|it| held(it).transpose()).collect::<Result<Vec<_>>>()?;
    let is_ours = |endpoint: &Endpoint| endpoint.local_port().is_some_and(process::we_listen_on);
    entries.retain(|it| is_wanted(it) && process::signal(it.pid, 0) && it.server.iter().chain(&it.remote).all(is_ours));
    Ok(entries)
}

/// Reads an entry, or removes it if a crash or a reboot has left it behind.
fn held(path: &Path) -> Result<Option<Entry>> {
    let Some(entry) = store::read::<Entry>(path)? else { return Ok(None) };
    if Lock::is_held(&entry.lock_name()) {
        return Ok(Some(entry));
    }
    entry.forget()?;
    // Letting go of a lock removes its file.
    Lock::if_free(&entry.lock_name()).map(|_| None)
}
