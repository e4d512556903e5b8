//! What the pipe prints when a turn goes well.

use crate::support::model::{say, shell, think};
use crate::support::{Generation, Sandbox, on_both};

on_both!(the_answer_is_all_that_is_printed);
fn the_answer_is_all_that_is_printed(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.agentp(&[]).stdin("hi").stdout("echo: hi\n").success();
    let script = app.script([think("Hm.").and(say("Looking.")).and(shell("echo out")), say("Done.")]);
    app.agentp(&[]).stdin(&script.prompt).stdout("Done.\n").success();
    assert_eq!(script.calls()[1].tool_results()[0].trim(), "out");
}

on_both!(the_tui_shows_the_turn);
fn the_tui_shows_the_turn(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let app = sandbox.project("app");
    app.agentp(&[]).stdin("hi").stdout("echo: hi\n").success();
    app.await_tui("echo: hi");
    assert!(!app.api().is_busy(app.sessions()[0]["id"].as_str().unwrap()));
    assert_eq!(app.terminal("agentp again").await_exit(0), "echo: again\n");
}
