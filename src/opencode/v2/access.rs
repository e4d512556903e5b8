//! MCP servers and session rules on OpenCode 2.

use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Adapter, route};
use crate::error::Result;
use crate::http::encode;
use crate::opencode::SessionId;
use crate::opencode::access::{Access, Effect, McpProgram, McpStatus, Rule, StatusShape};

/// A new connection's tools are offered 100 ms after it is reported, and nothing tells when.
const TOOLS_DELAY: Duration = Duration::from_millis(300);

#[derive(Deserialize)]
struct McpServer {
    name: String,
    status: StatusShape,
}

#[derive(Serialize, Deserialize)]
struct RuleShape {
    action: String,
    resource: String,
    effect: String,
}

#[derive(Deserialize)]
struct SessionRules {
    #[serde(default)]
    permissions: Vec<RuleShape>,
}

impl Access for Adapter {
    fn mcp_servers(&self) -> Result<Vec<(String, McpStatus)>> {
        Ok(self.configured::<Vec<McpServer>>("/api/mcp")?.into_iter().map(|it| (it.name, it.status.into())).collect())
    }

    fn connect_mcp(&self, name: &str) -> Result<()> {
        self.0.act("POST", &format!("/api/experimental/mcp/{}/connect", encode(name)), &json!({}))?;
        thread::sleep(TOOLS_DELAY);
        Ok(())
    }

    fn add_mcp(&self, name: &str, McpProgram { command, environment }: &McpProgram) -> Result<()> {
        let config = json!({"type": "local", "command": command, "environment": environment, "codemode": false});
        self.0.act("PUT", &format!("/api/experimental/mcp/{}", encode(name)), &json!({"config": config}))?;
        thread::sleep(TOOLS_DELAY);
        Ok(())
    }

    fn disconnect_mcp(&self, name: &str) -> Result<()> {
        self.0.act("POST", &format!("/api/experimental/mcp/{}/disconnect", encode(name)), &json!({}))
    }

    fn set_rules(&self, session: &SessionId, rules: &[Rule]) -> Result<()> {
        let mut shapes = self.data::<SessionRules>(&route(session, ""))?.permissions;
        for Rule { tools, effect } in rules {
            shapes.retain(|it| it.action != *tools || it.resource != "*");
            let effect = match effect {
                Effect::Allow => "allow",
                Effect::Deny => "deny",
                Effect::Usual => continue,
            };
            shapes.push(RuleShape { action: tools.clone(), resource: "*".into(), effect: effect.into() });
        }
        self.0.act("PATCH", &route(session, ""), &json!({"permissions": shapes}))
    }
}
