//! Translates OpenCode 1's event stream.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::shapes::{self, Failure, Info};
use crate::json;
use crate::opencode::common::{self, Metadata};
use crate::opencode::server::Decoder;
use crate::opencode::types::*;
use crate::opencode::wire;

pub fn stream() -> (&'static str, Decoder) {
    let mut memory = HashMap::new();
    ("/event", Box::new(move |line| decode(&mut memory, line)))
}

pub fn global_stream() -> (&'static str, Decoder) {
    let mut memory = HashMap::new();
    let unwrapped =
        move |line: &[u8]| decode(&mut memory, json::from_slice::<Wrapper>(line).ok()?.payload.get().as_bytes());
    ("/global/event", Box::new(unwrapped))
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Subject {
    #[serde(rename = "sessionID")]
    session: SessionId,
}

/// What a session's earlier events said about the step that it is on.
#[derive(Default)]
struct Memory {
    step: Option<MessageId>,
    is_compacting: bool,
    /// A delta does not say whether it is text or reasoning; its part did.
    part_kinds: HashMap<String, String>,
    running_tools: HashSet<String>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    properties: &'a RawValue,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "sessionID")]
    session: SessionId,
    status: Option<Status>,
    error: Option<Failure>,
    info: Option<Info>,
    part: Option<Part>,
    #[serde(rename = "partID")]
    part_id: Option<String>,
    delta: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Status {
    Busy,
    Idle,
    Retry { attempt: u32, message: String },
}

#[derive(Deserialize)]
struct Part {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    metadata: Option<Metadata>,
    tool: Option<String>,
    #[serde(rename = "callID")]
    call: Option<String>,
    state: Option<ToolState>,
}

#[derive(Deserialize)]
struct ToolState {
    status: String,
    #[serde(default)]
    input: serde_json::Value,
}

fn decode(memories: &mut HashMap<SessionId, Memory>, line: &[u8]) -> Option<Event> {
    let Envelope { kind, properties } = json::from_slice(line).ok()?;
    let subject = || Some(json::from_str::<Subject>(properties.get()).ok()?.session);
    match kind {
        // Disposing of a directory ends its turns and requests without a word of each.
        "server.connected" | "server.instance.disposed" => return Some(Event::Connected),
        "session.created" | "session.updated" => return Some(Event::Session(subject()?, Change::Updated)),
        "session.deleted" => return Some(Event::Session(subject()?, Change::Deleted)),
        _ => {}
    }
    let is_request = kind.starts_with("permission.") || kind.starts_with("question.");
    if !is_request && !kind.starts_with("message.") && !matches!(kind, "session.status" | "session.error") {
        return None;
    }
    let it: Properties = wire::parse(properties.get().as_bytes()).ok()?;
    let change = match kind {
        _ if is_request => Change::RequestsChanged,
        "session.status" => match it.status? {
            Status::Busy => {
                memories.entry(it.session.clone()).or_default();
                Change::Busy
            }
            Status::Retry { attempt, message } => Change::Activity(Activity::Retry { attempt, reason: message }),
            Status::Idle => {
                memories.remove(&it.session);
                Change::Stopped
            }
        },
        "session.error" => match it.error?.end() {
            StepEnd::Failed(reason) => Change::Failed(reason),
            _ => return None,
        },
        "message.updated" => {
            let info = it.info.filter(|info| info.role == "assistant")?;
            // A loaded server writes an event late, so the first one about a quick step may show it finished.
            let is_next = memories.get(&it.session).is_some_and(|it| it.step.as_ref() != Some(&info.id));
            match info.finish.as_deref() {
                _ if is_next => memories.get_mut(&it.session)?.begin(info)?,
                Some("tool-calls") => return None,
                None if info.time.completed.is_none() => memories.entry(it.session.clone()).or_default().begin(info)?,
                _ => Change::MaybeAnswered,
            }
        }
        "message.part.updated" => {
            let part = it.part?;
            match shapes::mark(part.metadata.as_ref()) {
                Some(mark) => Change::Delivered(mark),
                None => Change::Activity(memories.get_mut(&it.session)?.update(part)?),
            }
        }
        "message.part.delta" => Change::Activity(memories.get(&it.session)?.delta(&it.part_id?, it.delta?)?),
        _ => return None,
    };
    Some(Event::Session(it.session, change))
}

impl Memory {
    fn begin(&mut self, info: Info) -> Option<Change> {
        if self.step.as_ref() == Some(&info.id) {
            return None;
        }
        *self = Memory { step: Some(info.id.clone()), is_compacting: info.is_compaction(), ..Memory::default() };
        Some(if self.is_compacting { Change::Activity(Activity::Compaction) } else { Change::StepStarted(info.id) })
    }

    fn update(&mut self, part: Part) -> Option<Activity> {
        let Some((name, state)) = part.tool.zip(part.state) else {
            self.part_kinds.insert(part.id, part.kind);
            return None;
        };
        let status = match state.status.as_str() {
            "running" if self.running_tools.insert(part.id.clone()) => ToolStatus::Running,
            "completed" => ToolStatus::Completed,
            "error" => ToolStatus::Error,
            _ => return None,
        };
        Some(Activity::Tool { id: part.call?, name, detail: common::tool_detail(&state.input), status })
    }

    fn delta(&self, part: &str, text: String) -> Option<Activity> {
        let step = self.step.clone().filter(|_| !self.is_compacting)?;
        match self.part_kinds.get(part)?.as_str() {
            "text" => Some(Activity::Text { step, text }),
            "reasoning" => Some(Activity::Reasoning { step, text }),
            _ => None,
        }
    }
}
