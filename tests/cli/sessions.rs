//! Which session gets a prompt, and callers that share one.

use serde_json::json;

use crate::support::model::{Gate, say, shell};
use crate::support::{Generation, Project, Sandbox, on_both};

/// The title of the session in which a prompt with these arguments runs.
#[track_caller]
fn lands_in(project: &Project, arguments: &[&str]) -> String {
    let output = project.agentp(&[&["--json", "hi"], arguments].concat()).stdout_has("echo: hi").success();
    output.json_lines()[0]["title"].as_str().unwrap().into()
}

on_both!(the_default_is_the_most_recent_that_is_no_side_job);
fn the_default_is_the_most_recent_that_is_no_side_job(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.agentp(&["sessions"]).success();
    app.agentp(&["sessions", "--json"]).stdout("[]\n").success();
    assert_eq!(lands_in(&app, &[]), "agentp");
    let id = app.api().create_session("Newer");
    for _ in 0..3 {
        assert_eq!(lands_in(&app, &["--fresh"]), "hi");
    }
    let defaults: Vec<_> = app.sessions().iter().map(|it| json!([it["title"], it["default"]])).collect();
    assert_eq!(defaults[2..], [json!(["hi", false]), json!(["Newer", true]), json!(["agentp", false])]);
    app.agentp(&["sessions"]).stdout_has(&format!("{id}  just now  idle  Newer (default)\n")).success();
    assert_eq!(lands_in(&app, &[]), "Newer");
}

on_both!(a_session_is_named_exactly_or_by_a_unique_part_or_its_id);
fn a_session_is_named_exactly_or_by_a_unique_part_or_its_id(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    let [_, three, ..] = ["Task two", "Task three", "Été 100%"].map(|title| app.api().create_session(title));
    assert_eq!(lands_in(&app, &["--session", "TWO"]), "Task two");
    assert_eq!(lands_in(&app, &["--session", "éTÉ 100%"]), "Été 100%");
    assert_eq!(lands_in(&app, &["--session", &three]), "Task three");
    app.agentp(&["--session", "task", "lost"]).stderr_has("Task two").failure("Task three");
    app.agentp(&["--session", "gone", "lost"]).stderr_has("'gone'").failure("--new");
    sandbox.new_project().agentp(&["--session", &three, "lost"]).failure(app.directory());
    for arguments in [&["--session", "Task", "--new"][..], &["--session", "task", "--new"], &["--session", "task"]] {
        assert_eq!(lands_in(&app, arguments), "Task");
    }
    assert_eq!(app.sessions().len(), 4);
}

on_both!(directories_outside_git_keep_their_sessions_apart);
fn directories_outside_git_keep_their_sessions_apart(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let [first, second] = ["plain/5% a%20b é", "plain/5% a b é"].map(|name| sandbox.folder(name));
    assert_eq!(lands_in(&first, &["--session", "First", "--new"]), "First");
    assert_eq!(lands_in(&second, &[]), "agentp");
    assert_eq!(lands_in(&second, &["-C", first.directory()]), "First");
    let (escaped, script) = (sandbox.folder("plain/a%20b"), first.script([shell("pwd")]));
    match generation {
        Generation::One => escaped.agentp(&[&script.prompt]).failure("plain/a b; rename it"),
        Generation::Two => escaped.agentp(&[&script.prompt]).stdout_has(escaped.directory()).success(),
    };
}

on_both!(callers_that_arrive_together_each_get_their_own_answer);
fn callers_that_arrive_together_each_get_their_own_answer(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let start = |number| app.agentp(&[]).stdin(format!("caller {number}")).stdout(format!("echo: caller {number}\n"));
    for call in (0..8).map(|number| start(number).spawn()).collect::<Vec<_>>() {
        call.success();
    }
    assert_eq!(app.sessions().len(), 1);
}

on_both!(fresh_calls_run_in_parallel);
fn fresh_calls_run_in_parallel(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let script = app.script([gate.hold().and(say("Done."))]);
    let calls = [(); 3].map(|()| app.agentp(&["--fresh", &script.prompt]).stdout("Done.\n").spawn());
    gate.await_arrivals(3);
    gate.open();
    for call in calls {
        call.success();
    }
}

on_both!(a_caller_waits_for_the_turn_of_a_person);
fn a_caller_waits_for_the_turn_of_a_person(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let api = app.api();
    api.prompt(&api.create_session("Chat"), &app.script([gate.hold().and(say("Theirs."))]).prompt);
    gate.await_arrival();
    assert_eq!(app.sessions()[0]["state"], "busy");
    let call = app.agentp(&["--json", "mine"]).stdout_has("").spawn();
    call.await_output(r#"{"type":"waiting"}"#);
    gate.open();
    assert!(!call.success().stdout.contains("Theirs."));
    app.agentp(&["--getLast", "2"]).stdout("Theirs.\necho: mine\n").success();
}

on_both!(a_prompt_that_follows_ours_does_not_replace_our_answer);
fn a_prompt_that_follows_ours_does_not_replace_our_answer(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let script = app.script([gate.hold().and(say("Mine."))]);
    let call = app.agentp(&[&script.prompt]).stdout("Mine.\n").spawn();
    gate.await_arrival();
    app.api().prompt(&script.calls()[0].session, "theirs");
    gate.open();
    call.success();
}
