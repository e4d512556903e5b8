//! Ctrl-C, SIGTERM and `--timeout` abort our own turn, and nobody else's.

use crate::requests::assert_nothing_is_left;
use crate::support::model::{Gate, fail, say, shell, subagent};
use crate::support::{Generation, Sandbox, on_both, wait_until};

on_both!(a_signal_aborts_the_turn_before_its_tool_runs);
fn a_signal_aborts_the_turn_before_its_tool_runs(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let gate = Gate::default();
        let script = app.script([say("I will").and(gate.hold()).and(shell("echo >ran"))]);
        let given_back = format!("{}\nError: interrupted", script.prompt);
        let call = app.agentp(&[]).stdin(&script.prompt).stderr_has(&given_back).spawn();
        gate.await_arrival();
        call.signal(signal);
        call.status(130);
        assert_nothing_is_left(&app);
    }
    app.agentp(&["next"]).stdout("echo: next\n").success();
    assert!(!app.has("ran"));
}

on_both!(an_abort_ends_a_sub_agent_and_its_command);
fn an_abort_ends_a_sub_agent_and_its_command(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    let child = app.script([shell("sleep 7001")]);
    let call = app.agentp(&[&app.script([subagent(&child.prompt)]).prompt]).stderr_has("interrupted").spawn();
    wait_until("the command to start", || !sandbox.processes("sleep 7001").is_empty());
    call.signal(libc::SIGINT);
    call.status(130);
    wait_until("the command to end", || sandbox.processes("sleep 7001").is_empty());
    app.api().await_idle(&child.calls()[0].session);
}

on_both!(the_timeout_bounds_a_provider_that_keeps_failing);
fn the_timeout_bounds_a_provider_that_keeps_failing(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    app.agentp(&["--timeout", "80", "warm"]).stdout("echo: warm\n").success();
    let script = app.script([fail(429, "slow down"), gate.hold()]);
    let call = app.agentp(&["--timeout", "1.5", "--json", &script.prompt]).stdout_has(r#""kind":"timeout""#);
    call.stderr_has("1.5 seconds").status(124);
    assert_nothing_is_left(&app);
}

on_both!(a_caller_that_is_still_waiting_aborts_nothing);
fn a_caller_that_is_still_waiting_aborts_nothing(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let api = app.api();
    let (theirs, unsent) = (app.script([gate.hold().and(say("Theirs."))]), app.script([say("Never.")]));
    let session = api.create_session("Chat");
    api.prompt(&session, &theirs.prompt);
    gate.await_arrival();
    // The first waits for the person's turn, and the second for the first.
    let calls = [(); 2].map(|()| {
        let call = app.agentp(&["--json", &unsent.prompt]).stdout_has("").stderr_has("sent").spawn();
        call.await_output("waiting");
        call
    });
    for call in calls.into_iter().rev() {
        call.signal(libc::SIGINT);
        call.status(130);
    }
    gate.open();
    api.await_idle(&session);
    app.agentp(&["--getLast", "9"]).stdout("Theirs.\n").success();
    assert!(unsent.calls().is_empty());
}

on_both!(a_prompt_waiting_behind_ours_runs_after_our_abort);
fn a_prompt_waiting_behind_ours_runs_after_our_abort(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let (api, ours, theirs) = (app.api(), app.script([gate.hold()]), app.script([say("Theirs.")]));
    let call = app.agentp(&[&ours.prompt]).stderr_has("interrupted").spawn();
    gate.await_arrival();
    let session = &ours.calls()[0].session;
    api.prompt(session, &theirs.prompt);
    let waiting = api.route(session, api.pick("/message", "/inbox"));
    wait_until("their prompt to be stored", || api.get(&waiting).to_string().contains(&theirs.prompt));
    call.signal(libc::SIGINT);
    call.status(130);
    wait_until("their answer", || app.agentp(&["--getLast", "1"]).output().stdout == "Theirs.\n");
}
