//! Translates OpenCode 2's event stream.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::shapes::Failure;
use crate::json;
use crate::opencode::server::Decoder;
use crate::opencode::types::*;
use crate::opencode::{common, wire};

pub fn stream() -> (&'static str, Decoder) {
    let mut calls = HashMap::new();
    ("/api/event", Box::new(move |line| decode(&mut calls, line)))
}

/// The name and detail of each running tool call, which only its first events carry.
type Calls = HashMap<(SessionId, String), (String, String)>;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "sessionID")]
    session: Option<SessionId>,
    form: Option<Box<Data>>,
    #[serde(rename = "assistantMessageID")]
    step: Option<MessageId>,
    #[serde(rename = "inboxID")]
    mark: Option<PromptId>,
    id: Option<String>,
    name: Option<String>,
    delta: Option<String>,
    finish: Option<String>,
    attempt: Option<u32>,
    error: Option<Failure>,
    #[serde(default)]
    input: serde_json::Value,
}

fn decode(calls: &mut Calls, line: &[u8]) -> Option<Event> {
    let Envelope { kind, data } = json::from_slice(line).ok()?;
    if kind == "server.connected" {
        return Some(Event::Connected);
    }
    let it: Data = wire::parse(data?.get().as_bytes()).ok()?;
    let session = it.session.or_else(|| it.form?.session)?;
    let tool = |id: String, (name, detail), status| Change::Activity(Activity::Tool { id, name, detail, status });
    let change = match kind.strip_prefix("session.").unwrap_or(kind) {
        "permission.asked" | "permission.replied" | "form.created" | "form.replied" | "form.cancelled" => {
            Change::RequestsChanged
        }
        "inbox.delivered" => Change::Delivered(it.mark?),
        "execution.started" => Change::Busy,
        "execution.failed" => Change::Failed(it.error?.reason()),
        "execution.succeeded" | "execution.interrupted" => Change::Stopped,
        "step.started" => Change::StepStarted(it.step?),
        "step.ended" if it.finish.as_deref() != Some("tool-calls") => Change::MaybeAnswered,
        "text.delta" => Change::Activity(Activity::Text { step: it.step?, text: it.delta? }),
        "reasoning.delta" => Change::Activity(Activity::Reasoning { step: it.step?, text: it.delta? }),
        // It counts the first try too.
        "retry.scheduled" => {
            Change::Activity(Activity::Retry { attempt: it.attempt?.saturating_sub(1), reason: it.error?.message })
        }
        "created" | "renamed" | "agent.selected" | "model.selected" => Change::Updated,
        "deleted" => Change::Deleted,
        "compaction.started" => Change::Activity(Activity::Compaction),
        "tool.input.started" => {
            calls.insert((session, it.id?), (it.name?, String::new()));
            return None;
        }
        "tool.called" => {
            let call = calls.get_mut(&(session.clone(), it.id.clone()?))?;
            call.1 = common::tool_detail(&it.input);
            tool(it.id?, call.clone(), ToolStatus::Running)
        }
        "tool.success" => tool(it.id.clone()?, calls.remove(&(session.clone(), it.id?))?, ToolStatus::Completed),
        "tool.failed" => tool(it.id.clone()?, calls.remove(&(session.clone(), it.id?))?, ToolStatus::Error),
        _ => return None,
    };
    Some(Event::Session(session, change))
}
