//! Which tools a session may use: the MCP servers of its directory, and its own rules.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::SessionId;
use crate::error::Result;

pub trait Access {
    /// The configured servers, by name.
    fn mcp_servers(&self) -> Result<Vec<(String, McpStatus)>>;
    /// For the whole directory, until the server restarts. Only the status tells whether it worked.
    fn connect_mcp(&self, name: &str) -> Result<()>;
    /// Like `connect_mcp`, for one that is not configured.
    fn add_mcp(&self, name: &str, program: &McpProgram) -> Result<()>;
    fn disconnect_mcp(&self, name: &str) -> Result<()>;
    /// Leaves the session's other rules alone. Even with no rule, the session becomes the most recent one.
    fn set_rules(&self, session: &SessionId, rules: &[Rule]) -> Result<()>;
}

/// An MCP server on standard input and output.
pub struct McpProgram {
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum McpStatus {
    Connected,
    Starting,
    Off,
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// A tool's name, or the start of several and a `*`.
    pub(super) tools: String,
    pub(super) effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Deny,
    /// As the agent's configuration says.
    Usual,
}

impl Rule {
    pub fn no_questions() -> Rule {
        Rule { tools: "question".into(), effect: Effect::Deny }
    }

    pub fn for_mcp(name: &str, effect: Effect) -> Rule {
        // OpenCode replaces each UTF-16 unit that a tool's name cannot hold.
        let safe = |unit: u16| u8::try_from(unit).ok().filter(|it| it.is_ascii_alphanumeric() || *it == b'-');
        let prefix: String = name.encode_utf16().map(|unit| safe(unit).map_or('_', char::from)).collect();
        Rule { tools: format!("{prefix}_*"), effect }
    }
}

#[derive(Deserialize)]
pub(super) struct StatusShape {
    status: String,
    error: Option<String>,
}

impl From<StatusShape> for McpStatus {
    fn from(shape: StatusShape) -> McpStatus {
        match shape.status.as_str() {
            "connected" => McpStatus::Connected,
            "pending" => McpStatus::Starting,
            "disabled" => McpStatus::Off,
            "needs_auth" => McpStatus::Failed("it needs a login; run `opencode mcp auth`".into()),
            _ => McpStatus::Failed(shape.error.unwrap_or(shape.status)),
        }
    }
}
