//! `agentp pending` and `agentp reply`.

use serde_json::{Value, json};

use crate::requests::assert_nothing_is_left;
use crate::support::model::{ask, say, shell, subagent};
use crate::support::{Generation, Project, Sandbox, on_both, wait_for};

/// The id and the row of the project's oldest request, as listed from outside any project.
pub fn await_request(project: &Project) -> (String, Value) {
    let row = wait_for("a pending request", || {
        let rows: Vec<Value> = project.sandbox.run("agentp", &["pending", "--json"]).json();
        rows.into_iter().find(|it| it["directory"] == project.directory())
    });
    (row["id"].as_str().unwrap().into(), row)
}

on_both!(permissions_are_answered_from_anywhere);
fn permissions_are_answered_from_anywhere(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    let reply = |words: &[&str]| sandbox.run("agentp", &[&["reply"], words].concat());
    let child = app.script([shell("touch child && echo whole"), say("Child done.")]);
    let script = app.script([subagent(&child.prompt), shell("touch no"), shell("touch never")]);
    let call = app.agentp(&[&script.prompt]).stderr_has("refused").spawn();

    let (id, row) = await_request(&app);
    assert_eq!(json!([row["kind"], row["session"]]), json!(["permission", child.calls()[0].session]));
    assert_eq!(row["top"], script.calls()[0].session);
    let heading = format!("{id}  {}  agentp (a sub-agent)\n", app.directory());
    app.agentp(&["pending"]).stdout_has(&heading).stdout_has("touch child").stdout_has("always (touch *").success();
    reply(&[&id, "yes"]).failure("once, always, or reject");
    reply(&[&id, "once", "please"]).failure("only reject takes a message");
    reply(&[&id, "Once"]).success();
    reply(&[&id, "once"]).failure("has been answered");

    let server = ["--server", &sandbox.default_url(), "-C", app.directory()];
    reply(&[&server[..], &[&await_request(&app).0, "reject", "use", "--", "-f"]].concat()).success();
    reply(&[&await_request(&app).0, "reject"]).success();
    call.status(3);
    assert!(script.calls()[2].mentions("use -f") && app.has("child") && !app.has("no") && !app.has("never"));
    assert_nothing_is_left(&app);

    let call = app.agentp(&[&app.script([shell("touch a"), shell("touch b"), say("Both.")]).prompt]);
    let call = call.stdout("Both.\n").spawn();
    reply(&[&await_request(&app).0, "always"]).success();
    call.success();
    reply(&["to", "this"]).stdin("a letter").stderr_has("a letter\n").failure("agentp -- reply");
}

on_both!(questions_are_answered_by_number_label_or_own_words);
fn questions_are_answered_by_number_label_or_own_words(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let name = || ask(&[("Name?", &["Ada"], false)]);
    let both = ask(&[("Colours?", &["Red", "Green", "Blue"], true), ("Size?", &["Small", "Large"], false)]);
    let script = app.script([both, name(), name()]);
    let call = app.agentp(&[&script.prompt]).stderr_has("refused").spawn();
    let (id, _) = await_request(&app);
    app.agentp(&["pending"]).stdout_has("  Size?\n    1. Small (All Small)\n").success();
    app.agentp(&["reply", &id, "1"]).failure("2 questions");
    app.agentp(&["reply", &id, "1", "3"]).failure("from 1 to 2");
    app.agentp(&["reply", &id, "once"]).failure("that is a question");
    app.agentp(&["reply", &id, "1,3", "large"]).success();
    app.agentp(&["reply", &await_request(&app).0, "--", "reject", "all", "names"]).success();
    app.agentp(&["reply", &await_request(&app).0, "reject"]).success();
    call.status(3);
    let results = script.calls().iter().map(|it| it.tool_results().join("")).collect::<Vec<_>>();
    assert!(["Red", "Blue", "Large"].iter().all(|it| results[1].contains(it)) && !results[1].contains("Green"));
    assert!(results[2].contains("reject all names"), "{results:?}");
}

#[test]
fn with_no_server_nothing_is_pending_and_none_is_started() {
    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    app.agentp(&["pending"]).success();
    app.agentp(&["pending", "--json"]).stdout("[]\n").success();
    app.agentp(&["reply", "per_0"]).failure("and an answer");
    assert!(sandbox.processes("opencode").is_empty());
}
