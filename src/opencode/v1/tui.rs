//! Tells TUIs what to do. The server passes it to all of them, and says `true` even if there is none.

use serde_json::json;

use crate::error::{Result, fail};
use crate::opencode::plugin::entries;
use crate::opencode::plugin::remote::unknown_command;
use crate::opencode::wire::Wire;
use crate::opencode::{Endpoint, program};
use crate::process;

/// The TUI's own slash commands and their ids, each with its aliases after its name.
const COMMANDS: [(&[&str], &str); 21] = [
    (&["agents"], "agent.list"),
    (&["compact", "summarize"], "session.compact"),
    (&["connect"], "provider.connect"),
    (&["copy"], "session.copy"),
    (&["diff"], "diff.open"),
    (&["editor"], "prompt.editor"),
    (&["exit", "quit", "q"], "app.exit"),
    (&["export"], "session.export"),
    (&["fork"], "session.fork"),
    (&["help"], "help.show"),
    (&["mcps"], "mcp.list"),
    (&["models"], "model.list"),
    (&["rename"], "session.rename"),
    (&["sessions", "resume", "continue"], "session.list"),
    (&["skills"], "prompt.skills"),
    (&["status"], "opencode.status"),
    (&["themes"], "theme.switch"),
    (&["thinking", "toggle-thinking"], "session.toggle.thinking"),
    (&["timeline"], "session.timeline"),
    (&["timestamps", "toggle-timestamps"], "session.toggle.timestamps"),
    (&["variants"], "variant.list"),
];

pub fn toast(server: &Wire, text: &str) -> Result<bool> {
    if count(&server.endpoint)? == 0 {
        return Ok(false);
    }
    server.act("POST", "/tui/show-toast", &json!({"message": text, "variant": "info"})).map(|()| true)
}

pub fn command(server: &Wire, slash_name: &str) -> Result<bool> {
    let event = json!({"type": "tui.command.execute", "properties": {"command": command_id(slash_name)?}});
    match count(&server.endpoint)? {
        0 => Ok(false),
        1 => server.act("POST", "/tui/publish", &event).map(|()| true),
        several => {
            fail!("{several} TUIs are on this server, and all would run /{slash_name}; type it in the one you mean")
        }
    }
}

/// The TUIs on a server. One on another machine is taken to have one.
fn count(server: &Endpoint) -> Result<usize> {
    let Some(port) = server.local_port() else { return Ok(1) };
    // Without the plugin, only its command line tells of a TUI that listens.
    let listens = |command: &str| {
        let words: Vec<_> = command.split([' ', '=']).collect();
        words.windows(2).any(|it| it == ["--port", &port.to_string()])
            && !words.iter().any(|it| ["serve", "web", "acp"].contains(it))
    };
    let is_announced = !entries::live(|it| it.is_plain_tui && it.holds(server))?.is_empty();
    Ok(usize::from(is_announced || process::count(listens) > 0) + program::attached_tuis(server))
}

fn command_id(slash_name: &str) -> Result<&'static str> {
    let found = COMMANDS.iter().find(|(names, _)| names.iter().any(|it| it.eq_ignore_ascii_case(slash_name)));
    found.map(|&(_, id)| id).ok_or_else(|| unknown_command(slash_name, COMMANDS.map(|(names, _)| names[0]).into()))
}
