//! The time that a call adds to a bare request for the same turn.

use crate::measure::{finish, in_turns, node_tool, row, row_beside, warm};
use crate::support::{Generation, Project, Sandbox};

const VIM_LINE: &str = "agentp --qa $(ocmux)";

pub fn run() {
    beside_peers(&Sandbox::new(Generation::One).project("app"));
    alone(&Sandbox::new(Generation::Two).project("app"));
}

fn ask(app: &Project, line: &str) {
    finish(app.run("sh", &["-c", line]), "hi", "echo: hi");
}

fn beside_peers(app: &Project) {
    let ((url, session), api) = (warm(app), app.api());
    let (agentp, ocmux) = (node_tool("agentp"), node_tool("ocmux"));
    let [bare, line, node_line, direct, node_direct] = in_turns(
        40,
        [
            &|| api.converse(&session, "hi"),
            &|| ask(app, VIM_LINE),
            // Without --no-tg it would forward to any bot that runs on this machine.
            &|| ask(app, &format!("'{agentp}' --qa --no-tg $('{ocmux}')")),
            &|| ask(app, &format!("agentp {url}")),
            &|| ask(app, &format!("'{agentp}' {url}")),
        ],
    );
    row("OpenCode 1: bare request", bare.median(), "ms");
    row_beside(&format!("  added by {VIM_LINE}"), line.over(&bare), "ms", "Node", node_line.over(&bare));
    row_beside("  added by agentp URL", direct.over(&bare), "ms", "Node", node_direct.over(&bare));
    // Its output is not checked, since it can end before it has printed the answer.
    let attach = || finish(app.run("opencode", &["run", "--attach", &url, "--session", &session]), "hi", "");
    let [bare, attach] = in_turns(7, [&|| api.converse(&session, "hi"), &attach]);
    row("  added by opencode run --attach", attach.over(&bare), "ms");
}

fn alone(app: &Project) {
    let ((address, session), api) = (warm(app), app.api());
    let [bare, line, direct] = in_turns(
        40,
        [&|| api.converse(&session, "hi"), &|| ask(app, VIM_LINE), &|| ask(app, &format!("agentp {address}"))],
    );
    row("OpenCode 2: bare request", bare.median(), "ms");
    row(&format!("  added by {VIM_LINE}"), line.over(&bare), "ms");
    row("  added by agentp URL", direct.over(&bare), "ms");
}
