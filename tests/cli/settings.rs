//! A session's agent, model and variant: kept by a prompt, and lent for one turn by `--agent` and `-m`.

use serde_json::{Value, json};

use crate::support::model::{Gate, fail, say};
use crate::support::{Generation, Project, Sandbox, on_both};

/// The agent, model and reasoning effort with which a prompt with these arguments is answered.
#[track_caller]
fn answered_by(project: &Project, arguments: &[&str]) -> Value {
    let script = project.script([say("Yes.")]);
    project.agentp(&[&[script.prompt.as_str()], arguments].concat()).stdout("Yes.\n").success();
    let (api, calls) = (project.api(), script.calls());
    let history = api.get(&api.route(&calls[0].session, "/message"));
    let messages = history.as_array().unwrap().iter().map(|it| it.get("info").unwrap_or(it));
    let mut agents = messages.filter(|it| it["finish"] == "stop").map(|it| &it["agent"]);
    let newest = if project.sandbox.generation == Generation::One { agents.next_back() } else { agents.next() };
    json!([newest, calls[0].model(), calls[0].body["reasoning_effort"]])
}

/// Leaves the project with a session that a person has set to `plan` on `mock/other#high`.
fn start_planning(project: &Project) {
    let api = project.api();
    let session = api.create_session("Plan");
    if project.sandbox.generation == Generation::One {
        let (model, parts) =
            (json!({"providerID": "mock", "modelID": "other"}), json!([{"type": "text", "text": "hi"}]));
        let body = json!({"agent": "plan", "model": model, "variant": "high", "parts": parts});
        api.send("POST", &api.route(&session, "/message"), body);
    } else {
        api.send("POST", &api.route(&session, "/agent"), json!({"agent": "plan"}));
        let model = json!({"providerID": "mock", "id": "other", "variant": "high"});
        api.send("POST", &api.route(&session, "/model"), json!({"model": model}));
    }
}

on_both!(a_plan_session_stays_as_it_is);
fn a_plan_session_stays_as_it_is(generation: Generation) {
    let (app, planning) = (Sandbox::shared(generation).new_project(), json!(["plan", "other", "high"]));
    start_planning(&app);
    assert_eq!(answered_by(&app, &[]), planning);
    assert_eq!(answered_by(&app, &["-m", "mock/fast"]), json!(["plan", "fast@2025", null]));
    assert_eq!(answered_by(&app, &["--agent", "Build"]), json!(["build", "other", "high"]));
    app.agentp(&["--agent", "build", "-m", "mock/main", &app.script([fail(400, "no")]).prompt]).failure("no");
    let session = &app.sessions()[0];
    assert_eq!(json!([session["agent"], session["model"]]), json!(["plan", "mock/other#high"]));
    assert_eq!(answered_by(&app, &[]), planning);
}

on_both!(a_new_session_goes_back_to_the_configured_defaults);
fn a_new_session_goes_back_to_the_configured_defaults(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let writer = json!({"mode": "primary", "model": "mock/other"});
    app.write("opencode.json", json!({"default_agent": "plan", "agent": {"writer": writer}}).to_string());
    assert_eq!(answered_by(&app, &["--agent", "writer"]), json!(["writer", "other", null]));
    assert_eq!(answered_by(&app, &[]), json!(["plan", "main", null]));
    let lent = answered_by(&app, &["--session", "Second", "--new", "--model", "mock/other#high"]);
    assert_eq!(lent, json!(["plan", "other", "high"]));
    assert_eq!(answered_by(&app, &[]), json!(["plan", "main", null]));
    assert_eq!(app.agentp(&["--getLast", "9"]).text(), "Yes.\nYes.\n");
}

on_both!(the_next_caller_restores_what_a_killed_one_borrowed);
fn the_next_caller_restores_what_a_killed_one_borrowed(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    start_planning(&app);
    let script = app.script([gate.hold().and(say("Late."))]);
    let call = app.agentp(&["--agent", "build", "-m", "mock/main", &script.prompt]).spawn();
    gate.await_arrival();
    call.signal(libc::SIGKILL);
    call.status(137);
    gate.open();
    assert_eq!(answered_by(&app, &[]), json!(["plan", "other", "high"]));
}

on_both!(a_wrong_name_is_refused_before_anything_is_made);
fn a_wrong_name_is_refused_before_anything_is_made(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.agentp(&["hi", "-m", "mock/nope"]).failure("fast@2025, main, other");
    app.agentp(&["hi", "-m", "nope/main"]).failure("provider 'nope'");
    app.agentp(&["hi", "-m", "mock/main#nope"]).failure("high");
    app.agentp(&["hi", "--agent", "nope"]).failure("plan");
    assert!(app.sessions().is_empty());
}
