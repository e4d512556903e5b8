//! The protocol's session updates, made from our own types.

use std::path::Path;

use serde_json::{Value, json};

use crate::opencode::{Entry, Item, MessageId, ToolCall, ToolStatus};
use crate::text::fence;

pub const AGENT: &str = "agent_message_chunk";
pub const THOUGHT: &str = "agent_thought_chunk";
const USER: &str = "user_message_chunk";

pub fn chunk(kind: &str, message: Option<&MessageId>, text: &str) -> Value {
    json!({"sessionUpdate": kind, "messageId": message, "content": {"type": "text", "text": text}})
}

pub fn notice(words: &str) -> Value {
    json!({"sessionUpdate": "notice", "severity": "info", "title": words})
}

pub fn of_entry(entry: &Entry, directory: &str) -> Vec<Value> {
    let said = |kind, text: &str| (!text.is_empty()).then(|| chunk(kind, Some(&entry.id), text));
    match &entry.item {
        Item::Prompt { text, .. } => said(USER, text).into_iter().collect(),
        Item::Step(step) => {
            let tools = step.tools.iter().map(|it| tool(it, true, directory));
            said(THOUGHT, &step.reasoning).into_iter().chain(said(AGENT, &step.text)).chain(tools).collect()
        }
        _ => Vec::new(),
    }
}

pub fn tool(call: &ToolCall, is_new: bool, directory: &str) -> Value {
    let status = match call.status {
        ToolStatus::Running => "in_progress",
        ToolStatus::Completed => "completed",
        ToolStatus::Error => "failed",
    };
    let shown = call.diff.as_deref().map_or(("", call.output.as_str()), |diff| ("diff", diff));
    let content = (!shown.1.trim().is_empty()).then(|| verbatim(shown.0, shown.1));
    let kind = kind_of(&call.name);
    let is_about_a_file = matches!(kind, "read" | "edit") && !call.detail.is_empty();
    let location = is_about_a_file.then(|| json!({"path": Path::new(directory).join(&call.detail)}));
    json!({
        "sessionUpdate": if is_new { "tool_call" } else { "tool_call_update" },
        "toolCallId": call.id,
        "title": format!("{} {}", call.name, call.detail).trim_end(),
        "kind": kind,
        "status": status,
        "content": Vec::from_iter(content),
        "locations": Vec::from_iter(location),
    })
}

fn kind_of(tool: &str) -> &'static str {
    match tool {
        "read" => "read",
        "edit" | "write" | "patch" | "apply_patch" => "edit",
        "grep" | "glob" | "list" | "websearch" => "search",
        "bash" | "shell" => "execute",
        "webfetch" => "fetch",
        _ => "other",
    }
}

/// A tool call's content. Editors read it as Markdown, so it gets a fence that nothing in it can close.
pub fn verbatim(language: &str, text: &str) -> Value {
    let fence = fence(text, 3);
    let fenced = format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'));
    json!({"type": "content", "content": {"type": "text", "text": fenced}})
}
