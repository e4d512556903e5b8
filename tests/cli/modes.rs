//! A session's modes, switched from the shell.

use serde_json::{Value, json};

use crate::support::model::{ask, say, shell, subagent};
use crate::support::{Generation, Project, Sandbox, on_both, wait_for, wait_until};

on_both!(modes_switch_live_and_outlast_the_runner);
fn modes_switch_live_and_outlast_the_runner(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    sandbox.configure(json!({"permission": {"bash": {"*": "allow", "touch *": "ask", "touch denied": "deny"}}}));
    let app = sandbox.new_project();
    app.start_by_hand(sandbox.default_port);
    app.agentp(&["runner", "list"]).failure("the runner is stopped");
    app.agentp(&["runner", "mode", "bold"]).failure("'bold' is not");
    app.agentp(&["runner", "mode", "yolo", "default"]).failure("contradicts");
    app.ocmux(&["open", "--mode", "away"]).stdout("ocmux:failed\n").failure("say local or remote");
    let id = app.ocmux(&["open", "--mode", "Remote"]).text().trim_end().to_owned();
    yolo_approves_what_is_open_and_leaves_no_grant(&app, &id);
    a_launch_can_start_under_yolo(&app);
    a_tui_keeps_its_session_local(&app, &id);
}

fn listed(app: &Project, id: &str) -> Value {
    let all: Vec<Value> = app.agentp(&["runner", "list", "--json"]).json();
    all.into_iter().find(|it| it["id"] == id).unwrap_or_default()
}

#[track_caller]
fn await_request(app: &Project, id: &str, words: &str) {
    wait_until(words, || listed(app, id)["waits_for"].to_string().contains(words));
}

fn yolo_approves_what_is_open_and_leaves_no_grant(app: &Project, id: &str) {
    let (api, child) = (app.api(), app.script([shell("touch by-child"), say("Done.")]));
    let question = ask(&[("Go on?", &["Yes"], false)]);
    let steps = [shell("touch first"), subagent(&child.prompt), shell("touch denied"), question, shell("touch last")];
    api.prompt(id, &app.script(steps).prompt);
    await_request(app, id, "touch first");
    app.agentp(&["runner", "list"]).stdout_has("remote  default").stdout_has("waits for permission for").success();
    app.agentp(&["runner", "mode", "YOLO"]).stdout(format!("{id} remote yolo\n")).success();
    await_request(app, id, "Go on?");
    assert!(app.has("first") && app.has("by-child") && !app.has("denied"));
    assert_eq!(app.agentp(&["runner", "logs"]).text().matches("Yolo gave").count(), 2);

    app.agentp(&["runner", "stop"]).success();
    app.agentp(&["runner", "mode", id]).stdout(format!("{id} remote yolo\n")).success();
    app.agentp(&["runner", "mode", "default", id]).stdout(format!("{id} remote default\n")).success();
    let question = wait_for("the question", || api.questions().pop());
    app.agentp(&["reply", question["id"].as_str().unwrap(), "1"]).text();
    await_request(app, id, "touch last");
    api.abort(id);
    wait_until("the session to leave the list", || listed(app, id).is_null());
    assert!(!app.has("last"));
}

fn a_launch_can_start_under_yolo(app: &Project) {
    let script = app.script([shell("touch launched"), say("Launched.")]);
    let launched: Value = app.run("opencode-launch", &["--yolo", "--json", &script.prompt]).json();
    let id = launched["id"].as_str().unwrap();
    assert!(app.agentp(&["wait", id]).text().contains("Launched.") && app.has("launched"));
    app.agentp(&["kill", id]).text();
    wait_until("its modes to be forgotten", || listed(app, id).is_null());
}

fn a_tui_keeps_its_session_local(app: &Project, id: &str) {
    let control = || listed(app, id)["control"].take();
    let restart = || ["stop", "start"].map(|it| app.agentp(&["runner", it]).text());
    app.agentp(&["runner", "stop"]).success();
    let terminal = app.terminal(&format!("ocmux open --resume {id}"));
    terminal.await_text("touch last");
    app.agentp(&["runner", "status"]).failure("stopped");
    app.agentp(&["runner", "start"]).text();
    assert_eq!(control(), "local");
    app.ocmux(&["open", "--mode", "remote", "--yolo", "--resume", id]).stdout(format!("{id}\n")).success();
    restart();
    assert_eq!((control(), listed(app, id)["permissions"].take()), (json!("remote"), json!("yolo")));
    app.agentp(&["runner", "mode", id, "local"]).stdout(format!("{id} local yolo\n")).success();
    app.sandbox
        .processes("ocmux open")
        .iter()
        .filter(|it| it.command.starts_with("ocmux"))
        .for_each(|it| assert!(it.signal(libc::SIGKILL)));
    wait_until("the session to be remote", || control() == "remote");
}
