//! What delegation adds: to a call, to each request of the model, to waking a parent, and to the runner's memory.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::measure::{Times, in_turns, peak_memory, row, timed};
use crate::support::model::{Gate, say};
use crate::support::{Api, Generation, Project, Sandbox, wait_until};

const CROWD: usize = 100;
const AT_ONCE: usize = 32;

/// The process beside OpenCode, asked as the shim asks it.
pub struct Companion<'a>(RefCell<Child>, &'a Project<'a>);

impl<'a> Companion<'a> {
    pub fn start(app: &'a Project) -> Companion<'a> {
        let child = app.agentp(&["__plugin"]).command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        Companion(RefCell::new(child.unwrap()), app)
    }

    fn ask(&self, question: Value, expected: &str) -> String {
        let (mut child, mut reply) = (self.0.borrow_mut(), String::new());
        child.stdin.as_mut().unwrap().write_all(format!("{}\n", json!({"asked": [1, question]})).as_bytes()).unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut reply).unwrap();
        assert!(reply.contains(expected), "{reply}");
        reply
    }

    fn call(&self, session: &str, tool: &str, arguments: Value, expected: &str) -> String {
        let call = json!({"session": session, "directory": self.1.directory(), "tool": tool, "arguments": arguments});
        self.ask(json!({"tool": call}), expected)
    }

    pub fn delegate(&self, session: &str, prompt: &str) -> String {
        self.call(session, "delegate", json!({"prompt": prompt, "agent": "general"}), "Delegation started")
    }
}

/// A session that is in the middle of a turn, as one that calls a tool is, until the gate opens.
fn busy_parent(app: &Project, api: &Api) -> (String, Gate) {
    let (session, gate) = (api.create_session("Parent"), Gate::default());
    api.prompt(&session, &app.script([gate.hold().and(say("Sent."))]).prompt);
    gate.await_arrival();
    (session, gate)
}

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::new(generation);
        let app = sandbox.project("app");
        app.serve();
        let (api, companion) = (app.api(), Companion::start(&app));
        let [rules] = in_turns(20, [&|| drop(companion.ask(json!("rules"), "delegation_read"))]);
        row(&format!("OpenCode {}: the rules for a request of the model", generation as u8), rules.median(), "ms");
        waking(&app, &api, &companion);
        calling(&app, &api, &companion);
        app.agentp(&["runner", "stop"]).success();
        crowd(&app, &api, &companion);
    }
}

fn waking(app: &Project, api: &Api, companion: &Companion) {
    let round = |_| {
        let ((parent, talking), working) = (busy_parent(app, api), Gate::default());
        companion.delegate(&parent, &app.script([working.hold().and(say("Done."))]).prompt);
        working.await_arrival();
        talking.open();
        api.await_idle(&parent);
        let mut events = api.events();
        working.open();
        let ended = api.pick(r#""finish":"stop""#, "session.step.ended");
        assert!(events.any(|it| it.contains(ended) && !it.contains(&parent)));
        let (time, _) = timed(|| events.find(|it| it.contains("ALL BACKGROUND TASKS COMPLETE")).unwrap());
        assert!(events.any(|it| it.contains(ended) && it.contains(&parent)));
        time
    };
    row("  from a child's last step to its parent's prompt", Times((0..11).map(round).collect()).median(), "ms");
}

fn calling(app: &Project, api: &Api, companion: &Companion) {
    let ((parent, _talking), working) = (busy_parent(app, api), Gate::default());
    let (prompt, mut bare, mut ours) = (app.script([working.hold()]).prompt, Vec::new(), Vec::new());
    for round in 1..=21 {
        bare.push(
            timed(|| {
                api.session(&parent);
                api.get(api.pick("/agent", "/api/agent"));
                api.send("POST", api.pick("/session", "/api/session"), json!({"parentID": parent, "title": "Bare"}))
            })
            .0,
        );
        ours.push(timed(|| companion.delegate(&parent, &prompt)).0);
        working.await_arrivals(round);
    }
    let (bare, ours) = (Times(bare), Times(ours));
    row("  bare requests: the parent, the agents, a new child", bare.median(), "ms");
    row("  added by delegate", ours.over(&bare), "ms");
    companion.call(&parent, "delegation_cancel", json!({"all": true}), "cancelled");
}

fn crowd(app: &Project, api: &Api, companion: &Companion) {
    let ((parent, _talking), working) = (busy_parent(app, api), Gate::default());
    app.agentp(&["runner", "start"]).text();
    wait_until("the runner to see the parent", || !app.agentp(&["runner", "status"]).text().contains(" 0 busy"));
    let runner = app.sandbox.processes("agentp runner")[0].pid;
    let (idle, prompt) = (peak_memory(runner).unwrap(), app.script([working.hold()]).prompt);
    (0..CROWD).for_each(|_| drop(companion.delegate(&parent, &prompt)));
    working.await_arrivals(AT_ONCE);
    row("  the runner's peak memory, idle", idle, "MB");
    row(&format!("  added by {CROWD} tasks, {AT_ONCE} of them running"), peak_memory(runner).unwrap() - idle, "MB");
}
