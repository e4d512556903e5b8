//! The time that a call adds, as a session or a project grows. There is no TUI, whose drawing would be noise.

use serde_json::json;

use crate::measure::{finish, in_turns, row};
use crate::support::{Api, Generation, Project, Sandbox};

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::without_tmux(generation);
        let app = sandbox.project("app");
        app.serve();
        let api = app.api();
        println!("  OpenCode {}: added by agentp", generation as u8);
        added(&app, "a new session", &api.create_session("First"));

        (1..999).for_each(|number| drop(api.create_session(&format!("Session {number}"))));
        let session = api.create_session("Last");
        added(&app, "1,000 sessions", &session);

        fill(&api, &session, 2000);
        added(&app, "and 2,000 messages", &session);
    }
}

/// Adds prompts that cost no turn.
pub fn fill(api: &Api, session: &str, count: usize) {
    let unanswered = api.pick(
        ("/message", json!({"noReply": true, "parts": [{"type": "text", "text": "filler"}]})),
        ("/prompt", json!({"resume": false, "delivery": "steer", "text": "filler"})),
    );
    (0..count).for_each(|_| drop(api.send("POST", &api.route(session, unanswered.0), unanswered.1.clone())));
}

fn added(app: &Project, case: &str, session: &str) {
    let api = app.api();
    let [bare, ours] = in_turns(30, [&|| api.converse(session, "hi"), &|| finish(app.agentp(&[]), "hi", "echo: hi")]);
    row(&format!("  {case} (bare request: {:.0} ms)", bare.median()), ours.over(&bare), "ms");
}
