//! The editor, as a JSON-RPC 2.0 peer: one message a line, on standard input and output.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cli::print;
use crate::error::{Error, Kind};
use crate::opencode::SessionId;
use crate::{json, process};

pub const NOT_JSON: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const UNKNOWN_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
const FAILED: i32 = -32603;
const NOT_FOUND: i32 = -32002;

pub struct Fault(pub i32, pub String);

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault(if error.kind == Kind::NotFound { NOT_FOUND } else { FAILED }, error.to_string())
    }
}

/// A request, a notification (no id) or a response (no method).
#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Value>,
    pub method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
}

impl Message {
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let raw = self.params.as_deref().map_or("{}", RawValue::get);
        json::from_slice(raw.as_bytes()).map_err(|cause| Fault(INVALID_PARAMS, format!("invalid params: {cause}")))
    }

    /// `None` for an error, and for a result of another shape.
    pub fn result<T: DeserializeOwned>(&self) -> Option<T> {
        json::from_slice(self.result.as_ref()?.get().as_bytes()).ok()
    }
}

#[derive(Default, Clone, Copy)]
pub struct Abilities {
    pub shows_notices: bool,
    pub shows_forms: bool,
}

type OnResponse = Box<dyn FnOnce(Message) + Send>;

#[derive(Default)]
pub struct Peer {
    pub abilities: OnceLock<Abilities>,
    asked: AtomicU64,
    awaited: Mutex<HashMap<u64, OnResponse>>,
}

impl Peer {
    pub fn can(&self) -> Abilities {
        self.abilities.get().copied().unwrap_or_default()
    }

    pub fn respond(&self, id: &Value, outcome: Result<Value, Fault>) {
        send(match outcome {
            Ok(result) => json!({"id": id, "result": result}),
            Err(Fault(code, message)) => json!({"id": id, "error": {"code": code, "message": message}}),
        });
    }

    pub fn update(&self, session: &SessionId, update: Value) {
        send(json!({"method": "session/update", "params": {"sessionId": session, "update": update}}));
    }

    /// Gives the request's id. `on_response` runs on the thread that `settle` is called on.
    pub fn ask(&self, method: &str, params: Value, on_response: OnResponse) -> u64 {
        let id = self.asked.fetch_add(1, Ordering::Relaxed);
        process::lock(&self.awaited).insert(id, on_response);
        send(json!({"id": id, "method": method, "params": params}));
        id
    }

    /// Takes back a request, unless it has had its response.
    pub fn withdraw(&self, id: u64) {
        if process::lock(&self.awaited).remove(&id).is_some() {
            send(json!({"method": "$/cancel_request", "params": {"requestId": id}}));
        }
    }

    pub fn settle(&self, response: Message) {
        let awaited =
            response.id.as_ref().and_then(Value::as_u64).and_then(|id| process::lock(&self.awaited).remove(&id));
        if let Some(on_response) = awaited {
            on_response(response);
        }
    }
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    // An editor that has gone away has closed our input too, which ends us.
    let _ = print::json(&message);
}
