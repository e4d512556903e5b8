//! MCP servers and session rules on OpenCode 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Adapter, route};
use crate::error::Result;
use crate::http::encode;
use crate::opencode::SessionId;
use crate::opencode::access::{Access, Effect, McpProgram, McpStatus, Rule, StatusShape};
use crate::opencode::server::Api;

#[derive(Serialize, Deserialize)]
struct RuleShape {
    permission: String,
    pattern: String,
    action: String,
}

#[derive(Deserialize)]
struct AgentRules {
    name: String,
    permission: Vec<RuleShape>,
}

impl Adapter {
    /// A session's rules can only be added to, so one is undone by repeating the agent's own for those tools.
    fn usual_rules(&self, session: &SessionId, tools: &str) -> Result<Vec<RuleShape>> {
        let wanted = self.session(session)?.settings.agent;
        let mut agents = self.0.get::<Vec<AgentRules>>("/agent")?.into_iter();
        let agent = agents.find(|it| wanted.as_ref().is_none_or(|name| *name == it.name));
        let prefix = tools.trim_end_matches('*');
        let narrowed = |rule: RuleShape| match rule.permission.split_once('*') {
            _ if rule.permission.starts_with(prefix) => Some(rule),
            Some((start, end)) if prefix.starts_with(start) => {
                let end = end.strip_prefix('_').unwrap_or(end);
                Some(RuleShape { permission: format!("{prefix}*{end}"), ..rule })
            }
            _ => None,
        };
        Ok(agent.into_iter().flat_map(|it| it.permission).filter_map(narrowed).collect())
    }
}

impl Access for Adapter {
    fn mcp_servers(&self) -> Result<Vec<(String, McpStatus)>> {
        let servers: BTreeMap<String, StatusShape> = self.0.get("/mcp")?;
        Ok(servers.into_iter().map(|(name, status)| (name, status.into())).collect())
    }

    fn connect_mcp(&self, name: &str) -> Result<()> {
        self.0.act("POST", &format!("/mcp/{}/connect", encode(name)), &json!({}))
    }

    fn add_mcp(&self, name: &str, program: &McpProgram) -> Result<()> {
        let config = json!({"type": "local", "command": program.command, "environment": program.environment});
        self.0.act("POST", "/mcp", &json!({"name": name, "config": config}))
    }

    fn disconnect_mcp(&self, name: &str) -> Result<()> {
        self.0.act("POST", &format!("/mcp/{}/disconnect", encode(name)), &json!({}))
    }

    fn set_rules(&self, session: &SessionId, rules: &[Rule]) -> Result<()> {
        let mut shapes = Vec::new();
        for Rule { tools, effect } in rules {
            let shape =
                |action: &str| RuleShape { permission: tools.clone(), pattern: "*".into(), action: action.into() };
            match effect {
                Effect::Allow => shapes.push(shape("allow")),
                Effect::Deny => shapes.push(shape("deny")),
                Effect::Usual => shapes.extend(self.usual_rules(session, tools)?),
            }
        }
        self.0.act("PATCH", &route(session, ""), &json!({"permission": shapes}))
    }
}
