//! Permissions and questions, off a terminal.

use serde_json::json;

use crate::support::model::{ask, say, shell, subagent};
use crate::support::{Generation, Project, Sandbox, on_both, wait_until};

#[track_caller]
pub fn assert_nothing_is_left(project: &Project) {
    let api = project.api();
    assert_eq!((api.permissions(), api.questions()), (vec![], vec![]));
    assert!(project.sessions().iter().all(|it| it["state"] == "idle"));
}

on_both!(a_request_waits_for_an_answer_from_elsewhere);
fn a_request_waits_for_an_answer_from_elsewhere(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = app.script([shell("touch a && echo b"), say("Made.")]);
    let call = app.agentp(&["--json", &script.prompt]).stdout_has(r#""text":"Made.""#).spawn();
    call.await_output(r#""type":"request""#);
    app.api().decide("once");
    let request = call.success().json_lines().into_iter().find(|it| it["type"] == "request").unwrap();
    assert_eq!(json!([request["kind"], request["patterns"][0]]), json!(["permission", "touch a"]));
    assert!(app.has("a"));
}

on_both!(a_refusal_from_elsewhere_is_status_3);
fn a_refusal_from_elsewhere_is_status_3(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = app.script([say("I will.").and(shell("touch a"))]);
    let call = app.agentp(&[]).stdin(&script.prompt).stderr_has(&script.prompt).stderr_has("refused").spawn();
    app.api().decide("reject");
    call.status(3);
    assert!(!app.has("a"));
    assert_nothing_is_left(&app);
}

on_both!(an_unanswered_request_ends_the_turn);
fn an_unanswered_request_ends_the_turn(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let child = app.script([shell("touch child")]);
    for (step, named) in [
        (shell("touch a"), "touch a"),
        (ask(&[("Which colour?", &["Red"], false)]), "Which colour?"),
        (subagent(&child.prompt), "touch child"),
    ] {
        app.agentp(&["--no-ask", &app.script([step]).prompt]).stderr_has(named).status(3);
        assert_nothing_is_left(&app);
    }
    // A TUI closes its dialog only at this event.
    let (mut events, session) = (app.api().events(), app.sessions()[0]["id"].as_str().unwrap().to_owned());
    let heard = std::thread::spawn(move || events.any(|it| it.contains("permission.replied") && it.contains(&session)));
    let patient = app.agentp(&[&app.script([shell("touch a")]).prompt]).env("AGENTP_ASK_TIMEOUT", "1");
    patient.stderr_has("in 1s, nobody gave permission").status(3);
    assert!(heard.join().unwrap());
    assert_nothing_is_left(&app);
    assert!(!app.has("a") && !app.has("child"));
}

on_both!(yolo_approves_this_turn_and_no_other);
fn yolo_approves_this_turn_and_no_other(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let api = app.api();
    let bystander = api.create_session("Bystander");
    api.prompt(&bystander, &app.script([shell("touch theirs")]).prompt);
    wait_until("the bystander's request", || !api.permissions().is_empty());
    let child = app.script([shell("touch child")]);
    let script = app.script([shell("touch a").and(shell("touch b")), subagent(&child.prompt), say("All made.")]);
    app.agentp(&["--yolo", "--session", "Mine", "--new", &script.prompt]).stdout("All made.\n").success();
    assert!(app.has("a") && app.has("b") && app.has("child") && !app.has("theirs"));
    app.agentp(&["--no-ask", "--session", "Mine", &app.script([shell("touch later")]).prompt]).stderr_has("").status(3);
    assert_eq!(api.permissions().iter().map(|it| &it["sessionID"]).collect::<Vec<_>>(), [&json!(bystander)]);
}

#[test]
fn tmux_says_what_is_awaited() {
    let sandbox = Sandbox::shared(Generation::Two);
    let app = sandbox.new_project();
    let script = app.script([shell("touch '100%d #S #[x]'"), say("Made.")]);
    let filter = format!("agentp {} </dev/null >out 2>&1", script.prompt);
    let terminal = app.terminal(&format!("tmux -L editor-$$ new-session '{filter}'"));
    terminal.await_text("touch '100%d #S #");
    app.api().decide("once");
    terminal.await_exit(0);
    assert_eq!(app.read("out"), "Made.\n");
}
