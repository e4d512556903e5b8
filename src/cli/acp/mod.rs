//! `agentp acp`: an agent of the Agent Client Protocol, version 1, over the project's live server.
//!
//! One thread reads the editor's messages and never waits for OpenCode. Each request gets a thread of its own.

mod content;
mod open;
mod peer;
mod requests;
mod turn;
mod updates;

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use self::content::Block;
use self::open::{McpServer, Open};
use self::peer::{Abilities, Fault, INVALID_PARAMS, INVALID_REQUEST, Message, NOT_JSON, Peer, UNKNOWN_METHOD};
use super::flags::{Command, Parsed};
use super::print;
use crate::error::{Error, Kind, Result, if_found};
use crate::opencode::{NewSession, Server, Session, SessionId, sessions};
use crate::project::{Connection, Target};
use crate::runner::guarded;
use crate::{calendar, channel, json, process, threads};

pub const COMMAND: Command = Command::new("acp", "", "Serve an editor over the Agent Client Protocol", &[]);

const ABORT_PATIENCE: Duration = Duration::from_secs(15);

type Outcome = std::result::Result<Value, Fault>;
type Work = Box<dyn FnOnce() -> Result<Value> + Send>;

/// Those of every method about sessions.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    cwd: Option<PathBuf>,
    session_id: Option<SessionId>,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
    #[serde(default)]
    prompt: Vec<Block>,
}

#[derive(Default)]
struct Agent {
    peer: Arc<Peer>,
    sessions: Mutex<HashMap<SessionId, Arc<Open>>>,
}

pub fn run(parsed: &Parsed) -> Result<()> {
    parsed.operands(0)?;
    print::aside("This speaks the Agent Client Protocol, for an editor to start. Ctrl-D ends it.".into());
    let (sender, lines) = channel::new();
    let stopper = sender.clone();
    // Nobody listens after the first `None`.
    process::on_stop_signal(move |_| drop(stopper.send(None)))?;
    threads::spawn(move || {
        let read = io::stdin().lock().split(b'\n').map_while(io::Result::ok);
        drop(read.map(Some).chain([None]).try_for_each(|line| sender.send(line)));
    });
    let (agent, mut workers) = (Arc::new(Agent::default()), Vec::<JoinHandle<()>>::new());
    while let Ok(Some(line)) = lines.recv() {
        workers.retain(|it| !it.is_finished());
        workers.extend(agent.take(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii()));
    }
    for open in process::lock(&agent.sessions).values() {
        open.cancel();
    }
    let has_ended = process::poll(ABORT_PATIENCE, || workers.iter().all(JoinHandle::is_finished).then_some(()));
    process::lock(&agent.sessions).values().try_for_each(|it| it.disconnect_tools())?;
    has_ended.ok_or_else(|| Error::failed("OpenCode has not confirmed the abort, so a turn may still be running"))
}

impl Agent {
    fn take(self: &Arc<Agent>, line: &[u8]) -> Option<JoinHandle<()>> {
        let message = match json::from_slice::<Message>(line) {
            Ok(message) => message,
            Err(_) if line.is_empty() => return None,
            Err(cause) => {
                let code = if cause.is_data() { INVALID_REQUEST } else { NOT_JSON };
                self.peer.respond(&Value::Null, Err(Fault(code, format!("that is no JSON-RPC message: {cause}"))));
                return None;
            }
        };
        let agent = self.clone();
        match (message.method.as_deref(), message.id.clone()) {
            (None, _) => return Some(threads::spawn(move || agent.peer.settle(message))),
            (Some(method), Some(id)) => match self.prepare(method, &message) {
                Ok(work) => {
                    return Some(threads::spawn(move || agent.peer.respond(&id, guarded(work).map_err(Fault::from))));
                }
                Err(fault) => self.peer.respond(&id, Err(fault)),
            },
            // A notification gets no reply, so one that makes no sense is dropped.
            (Some("session/cancel"), None) => self.opened(&message.params().ok()?).ok()?.cancel(),
            (Some(_), None) => {}
        }
        None
    }

    /// Does the part of a request that later messages must find done, and gives the rest.
    fn prepare(self: &Arc<Agent>, method: &str, message: &Message) -> std::result::Result<Work, Fault> {
        let (agent, missing) = (self.clone(), |name| Fault(INVALID_PARAMS, format!("{method} needs {name}")));
        Ok(match method {
            "initialize" => {
                let result = self.initialize(&message.params()?)?;
                Box::new(|| Ok(result))
            }
            "session/new" | "session/load" => {
                let Params { cwd, session_id, mcp_servers, .. } = message.params()?;
                let cwd = cwd.filter(|it| it.is_absolute()).ok_or_else(|| missing("an absolute cwd"))?;
                match method {
                    "session/new" => Box::new(move || agent.create(cwd, mcp_servers)),
                    _ => {
                        let id = session_id.ok_or_else(|| missing("a sessionId"))?;
                        Box::new(move || agent.load(cwd, &id, mcp_servers))
                    }
                }
            }
            "session/list" => {
                let cwd = message.params::<Params>()?.cwd;
                Box::new(move || list(cwd))
            }
            "session/prompt" => {
                let params: Params = message.params()?;
                let open = self.opened(&params)?;
                let prompt =
                    content::prompt(params.prompt).map_err(|error| Fault(INVALID_PARAMS, error.to_string()))?;
                let busy = || Fault(INVALID_REQUEST, "a prompt is running in this session; wait, or cancel it".into());
                let begun = open.begin().ok_or_else(busy)?;
                Box::new(move || turn::run(&open, begun, prompt))
            }
            _ => return Err(Fault(UNKNOWN_METHOD, format!("agentp has no method {method}"))),
        })
    }

    fn initialize(&self, params: &Value) -> Outcome {
        if !params["protocolVersion"].is_u64() {
            return Err(Fault(INVALID_PARAMS, "initialize needs a protocolVersion".into()));
        }
        let has = |group: &str, name: &str| params["clientCapabilities"][group][name].is_object();
        let abilities = Abilities { shows_notices: has("session", "notices"), shows_forms: has("elicitation", "form") };
        self.peer.abilities.get_or_init(|| abilities);
        Ok(json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "agentp", "version": env!("CARGO_PKG_VERSION")},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "sessionCapabilities": {"list": {}},
            },
        }))
    }

    fn create(&self, cwd: PathBuf, tools: Vec<McpServer>) -> Result<Value> {
        let server = connect(Some(cwd))?;
        let session = server.create_session(&NewSession { title: None, is_side_job: false })?;
        self.keep(&session, tools).watch(&server);
        Ok(json!({"sessionId": session.id}))
    }

    fn load(&self, cwd: PathBuf, id: &SessionId, tools: Vec<McpServer>) -> Result<Value> {
        let server = connect(Some(cwd))?;
        let Some(session) = if_found(server.session(id))?.filter(|it| it.directory == server.directory()) else {
            return Err(Error::new(Kind::NotFound, format!("{} has no session {id}", server.directory())));
        };
        let open = self.keep(&session, tools);
        open.replay(&server)?;
        open.watch(&server);
        Ok(json!({}))
    }

    fn keep(&self, session: &Session, tools: Vec<McpServer>) -> Arc<Open> {
        let open = || Arc::new(Open::new(self.peer.clone(), session, tools));
        process::lock(&self.sessions).entry(session.id.clone()).or_insert_with(open).clone()
    }

    fn opened(&self, params: &Params) -> Result<Arc<Open>> {
        let found = params.session_id.as_ref().and_then(|id| process::lock(&self.sessions).get(id).cloned());
        found.ok_or_else(|| Error::new(Kind::NotFound, "that session is not open; use session/new or session/load"))
    }
}

fn connect(directory: Option<PathBuf>) -> Result<Server> {
    Ok(Connection::lasting(&Target { address: None, directory }, &print::aside, false)?.server)
}

fn list(cwd: Option<PathBuf>) -> Result<Value> {
    let row = |session: &Session| {
        // An editor keeps the sessions whose directory is spelt as its own.
        let cwd = cwd.as_deref().and_then(|it| it.to_str()).unwrap_or(&session.directory);
        let updated = calendar::iso(session.updated);
        json!({"sessionId": session.id, "cwd": cwd, "title": session.name, "updatedAt": updated})
    };
    Ok(json!({"sessions": sessions::all(&connect(cwd.clone())?)?.iter().map(row).collect::<Vec<_>>()}))
}
