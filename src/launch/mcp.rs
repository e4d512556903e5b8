//! Gives one session the tools of an MCP server.
//!
//! A connection covers a whole directory. So while one that we made is up, the directory's other sessions have deny
//! rules, and it ends with its last grant. A ledger for each directory says who has what.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Stop;
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::access::{Effect, McpStatus, Rule};
use crate::opencode::{Server, SessionId, sessions};
use crate::store::{self, Lock, stored};
use crate::{order, process, text};

/// A rule resets a session's age, so older sessions get theirs only when they are next prompted.
const MOST_FENCED: usize = 50;
const START_PATIENCE: Duration = Duration::from_secs(30);

pub struct Listed {
    pub name: String,
    pub status: McpStatus,
    /// Whether the session has its tools.
    pub is_enabled: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    servers: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    /// We connected it. One that the user had connected is every session's, and stays.
    is_ours: bool,
    granted: HashSet<SessionId>,
    denied: HashSet<SessionId>,
}

stored!(Ledger, 1, "mcp");

/// A directory's ledger, locked, and the rules that are due.
struct Books<'a> {
    server: &'a Server,
    ledger: Ledger,
    due: HashMap<SessionId, Vec<Rule>>,
    _lock: Lock,
}

fn path(server: &Server) -> PathBuf {
    store::path(&format!("mcp/{}.json", text::short_id(server.directory())))
}

/// The servers that are configured for the server's directory, as one session sees them.
pub fn list(server: &Server, session: &SessionId) -> Result<Vec<Listed>> {
    let ledger: Ledger = store::read(&path(server))?.unwrap_or_default();
    let describe = |(name, status): (String, McpStatus)| {
        let is_enabled = match ledger.servers.get(&name) {
            Some(entry) if entry.is_ours => entry.granted.contains(session),
            entry => status == McpStatus::Connected && !entry.is_some_and(|it| it.denied.contains(session)),
        };
        Listed { name, status, is_enabled }
    };
    Ok(server.mcp_servers()?.into_iter().map(describe).collect())
}

/// The names as the configuration spells them, each once.
pub fn resolve(server: &Server, wanted: &[String]) -> Result<Vec<String>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let names: Vec<_> = server.mcp_servers()?.into_iter().map(|(name, _)| name).collect();
    let find = |wanted: &String| match text::named(&names, wanted.trim(), |it| it).first() {
        Some(&name) => Ok(name.clone()),
        None if names.is_empty() => fail!("there is no MCP server '{wanted}'; add it to OpenCode's configuration"),
        None => fail!("there is no MCP server '{wanted}'; use one of: {}", names.join(", ")),
    };
    Ok(order::distinct(wanted.iter().map(find).collect::<Result<Vec<_>>>()?))
}

/// Connects these servers and adds their tools to the session's, from its next turn: all of them, or none.
pub fn enable(server: &Server, session: &SessionId, wanted: &[String], stop: &Stop) -> Result<()> {
    let names = resolve(server, wanted)?;
    let mut books = Books::open(server, stop)?;
    let connected = names.iter().try_for_each(|name| books.connect(name, stop));
    if let Err(error) = connected {
        return Err(super::with_leftovers(error, books.close()));
    }
    for name in &names {
        books.rule(name, session, Effect::Allow);
    }
    books.close()
}

/// Takes a server's tools from the session.
pub fn disable(server: &Server, session: &SessionId, wanted: &str) -> Result<()> {
    let names = resolve(server, &[wanted.into()])?;
    let mut books = Books::open(server, &Stop::default())?;
    for name in &names {
        books.rule(name, session, Effect::Deny);
    }
    books.close()
}

/// Call it before prompting a session. A grant outlives a restart of OpenCode, and a newer session is kept out too.
/// Where nothing is granted, it sends no request.
pub fn prepare(server: &Server, session: &SessionId) -> Result<()> {
    if !path(server).exists() {
        return Ok(());
    }
    let stop = Stop::default();
    let mut books = Books::open(server, &stop)?;
    let ours = books.ledger.servers.iter().filter(|(_, entry)| entry.is_ours);
    let standing: Vec<_> =
        ours.map(|(name, it)| (name.clone(), it.granted.contains(session), it.denied.contains(session))).collect();
    for (name, is_granted, is_denied) in standing {
        if is_granted {
            // One that is no longer configured has no tools to give.
            if_found(books.connect(&name, &stop))?;
        } else if !is_denied {
            books.rule(&name, session, Effect::Deny);
        }
    }
    books.close()
}

/// Ends the grants of deleted sessions, and the connections that only they used.
pub(super) fn tidy(server: &Server) -> Result<()> {
    if !path(server).exists() {
        return Ok(());
    }
    let books = Books::open(server, &Stop::default())?;
    let is_removed = server.endpoint().local_port().is_some() && !Path::new(server.directory()).exists();
    if is_removed { store::remove(&path(server)) } else { books.close() }
}

impl<'a> Books<'a> {
    fn open(server: &'a Server, stop: &Stop) -> Result<Books<'a>> {
        let _lock = stop.lock(&format!("mcp-{}", text::short_id(server.directory())))?;
        Ok(Books { server, ledger: store::read(&path(server))?.unwrap_or_default(), due: HashMap::new(), _lock })
    }

    fn connect(&mut self, name: &str, stop: &Stop) -> Result<()> {
        if self.status(name, stop)? == McpStatus::Connected {
            return Ok(());
        }
        // Stored first, so that the next caller disconnects it if this one is killed.
        self.ledger.servers.entry(name.into()).or_default().is_ours = true;
        self.store()?;
        let (server, owned_name) = (self.server.clone(), name.to_string());
        stop.during(move || server.connect_mcp(&owned_name))?;
        let reason = match self.status(name, stop)? {
            McpStatus::Connected => return Ok(()),
            McpStatus::Failed(reason) => reason,
            McpStatus::Starting | McpStatus::Off => "it did not answer".into(),
        };
        fail!("the MCP server '{name}' did not connect ({reason}); check it with `opencode mcp list`")
    }

    fn status(&self, name: &str, stop: &Stop) -> Result<McpStatus> {
        let read = || {
            stop.check()?;
            let status = self.server.mcp_servers()?.into_iter().find(|(it, _)| it == name).map(|(_, status)| status);
            status.ok_or_else(|| Error::new(Kind::NotFound, format!("there is no MCP server '{name}'")))
        };
        let settled = process::poll(START_PATIENCE, || Some(read()).filter(|it| *it != Ok(McpStatus::Starting)));
        settled.unwrap_or(Ok(McpStatus::Starting))
    }

    fn rule(&mut self, name: &str, session: &SessionId, effect: Effect) {
        let Entry { granted, denied, .. } = self.ledger.servers.entry(name.into()).or_default();
        let (joins, leaves) = if effect == Effect::Allow { (granted, denied) } else { (denied, granted) };
        leaves.remove(session);
        joins.insert(session.clone());
        self.due.entry(session.clone()).or_default().push(Rule::for_mcp(name, effect));
    }

    /// Brings connections and rules in line with the grants.
    fn close(mut self) -> Result<()> {
        let recent = sessions::newest(self.server, MOST_FENCED)?;
        for name in self.ledger.servers.keys().cloned().collect::<Vec<_>>() {
            let Some(mut entry) = self.ledger.servers.remove(&name) else { continue };
            for id in entry.granted.clone().iter().filter(|id| !recent.iter().any(|it| it.id == **id)) {
                if if_found(self.server.session(id))?.is_none() {
                    entry.granted.remove(id);
                }
            }
            if entry.is_ours && entry.granted.is_empty() {
                if_found(self.server.disconnect_mcp(&name))?;
                let lift = Rule::for_mcp(&name, Effect::Usual);
                for id in entry.denied {
                    self.due.entry(id).or_default().push(lift.clone());
                }
            } else if !entry.granted.is_empty() || !entry.denied.is_empty() {
                let is_open = |id: &&SessionId| !entry.granted.contains(id) && !entry.denied.contains(id);
                let open: Vec<_> = recent.iter().map(|it| &it.id).filter(|id| entry.is_ours && is_open(id)).collect();
                self.ledger.servers.insert(name.clone(), entry);
                for id in open {
                    self.rule(&name, id, Effect::Deny);
                }
            }
        }
        self.apply_rules()?;
        self.store()
    }

    /// A rule makes its session the most recent, and so perhaps the default one. Going from the oldest that changes
    /// through all newer ones keeps their order.
    fn apply_rules(&mut self) -> Result<()> {
        if self.due.is_empty() {
            return Ok(());
        }
        let listed: Vec<_> = sessions::all(self.server)?.into_iter().map(|it| it.id).collect();
        let unlisted = self.due.keys().filter(|id| !listed.contains(id));
        let touched = listed.iter().rev().skip_while(|id| !self.due.contains_key(id));
        // Those that change nothing serve only to keep the newest on top.
        let is_needed =
            |id: &&SessionId| self.due.contains_key(id) || listed.iter().take(MOST_FENCED).any(|it| it == *id);
        for id in unlisted.chain(touched.filter(is_needed)) {
            if_found(self.server.set_rules(id, self.due.get(id).map_or(&[], Vec::as_slice)))?;
        }
        Ok(())
    }

    fn store(&self) -> Result<()> {
        let path = path(self.server);
        if self.ledger.servers.is_empty() { store::remove(&path) } else { store::write(&path, &self.ledger) }
    }
}
