//! Turns that go wrong at the provider or in OpenCode.

use serde_json::json;

use crate::support::model::{Gate, cut, fail, finish, say, shell};
use crate::support::{Generation, Sandbox, on_both};

on_both!(a_failure_gives_the_input_back_with_its_reason);
fn a_failure_gives_the_input_back_with_its_reason(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    for (steps, reason) in [
        (
            vec![fail(401, "the key is revoked.")],
            "the key is revoked; check the provider's key with `opencode auth login`",
        ),
        (vec![say("So far.").and(shell("true")), fail(400, "bad request body")], "bad request body"),
        (vec![say("A fragm").and(finish("length")); 3], "limit"),
        (vec![say(" \n")], "empty answer"),
    ] {
        let input = format!("{}\r\n\tsecond line\n\n", app.script(steps).prompt);
        let stderr = app.agentp(&["--qa", "fix"]).stdin(&input).failure(reason).stderr;
        assert!(stderr.strip_prefix(&input).is_some_and(|it| it.starts_with("Error: ")), "{stderr}");
    }
    app.agentp(&["still there?"]).stdout("echo: still there?\n").success();
}

on_both!(json_ends_with_an_error_line);
fn json_ends_with_an_error_line(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = app.script([fail(401, "revoked")]);
    for arguments in [&["--json", &script.prompt][..], &["--json", "--bogus"]] {
        let output = app.agentp(arguments).stdout_has("").failure("");
        let message = output.stderr.trim_start_matches("Error: ").trim_end();
        assert_eq!(output.json_lines().pop(), Some(json!({"type": "error", "kind": "failed", "message": message})));
    }
}

on_both!(a_reply_that_breaks_off_still_gives_the_whole_answer);
fn a_reply_that_breaks_off_still_gives_the_whole_answer(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    // OpenCode 1 asks the model again. OpenCode 2 has it go on, also after its output limit.
    let rest = app.api().pick(vec![say("Whole answer.")], vec![say("e ans").and(finish("length")), say("wer.")]);
    let script = app.script([say("Whol").and(gate.hold()).and(cut())].into_iter().chain(rest));
    let call = app.agentp(&["--json", &script.prompt]).stdout_has("").spawn();
    call.await_output("Whol");
    gate.open();
    assert_eq!(call.success().json_lines().pop().unwrap()["text"], "Whole answer.");
    app.agentp(&["--getLast", "1"]).stdout("Whole answer.\n").success();
}

on_both!(a_configured_model_that_is_gone_is_named);
fn a_configured_model_that_is_gone_is_named(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.write("opencode.json", json!({"agent": {"build": {"model": "mock/retired"}}}).to_string());
    app.agentp(&["hi", "--agent", "build"]).failure("mock/retired");
}

#[test]
fn a_broken_configuration_is_explained() {
    let app = Sandbox::shared(Generation::One).new_project();
    app.write("opencode.json", r#"{"share": 7}"#);
    app.agentp(&["hi"]).stderr_has("opencode.json").failure("share");
}

on_both!(a_turn_that_someone_else_ends_is_a_failure);
fn a_turn_that_someone_else_ends_is_a_failure(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let api = app.api();
    for (method, route, reason) in
        [("POST", api.pick("/abort", "/interrupt"), "aborted in OpenCode"), ("DELETE", "", "")]
    {
        let gate = Gate::default();
        let script = app.script([say("A fragm").and(gate.hold())]);
        let call = app.agentp(&[&script.prompt]).stderr_has(reason).spawn();
        gate.await_arrival();
        api.send(method, &api.route(&script.calls()[0].session, route), json!(null));
        call.status(1);
    }
}
