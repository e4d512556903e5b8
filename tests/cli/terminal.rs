//! The pipe with a person at a terminal.

use crate::answers::logbook;
use crate::requests::assert_nothing_is_left;
use crate::support::model::{Gate, ask, fail, say, shell, subagent};
use crate::support::{Generation, Sandbox, on_both};

on_both!(the_answer_streams_under_one_status_line);
fn the_answer_streams_under_one_status_line(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let [retrying, writing] = [(); 2].map(|()| Gate::default());
    let script = app.script([
        fail(429, "slow down"),
        retrying.hold().and(say("Looking.")).and(shell("until [ -e go ]; do sleep 0.05; done")),
        say("First half, ").and(writing.hold()).and(say("second half.")),
    ]);
    let terminal = app.terminal(&format!("agentp --qa {}", script.prompt));
    terminal.await_text("s · retry 1: ");
    assert!(terminal.coloured_screen().contains("\x1b[2m"));
    retrying.open();
    assert_eq!(terminal.await_text("until [ -e go ]").matches("s · ").count(), 1);
    app.write("go", "");
    terminal.await_text("First half,");
    writing.open();
    assert_eq!(terminal.await_exit(0), logbook(&script.prompt, "Looking.\n\nFirst half, second half."));
}

#[test]
fn a_terminal_gets_notes_and_no_control_sequence_of_the_model() {
    let (app, gate) = (Sandbox::shared(Generation::Two).new_project(), Gate::default());
    let script = app.script([gate.hold().and(say("a\x1b[2Jb\rc"))]);
    let terminal = app.terminal(&format!("NO_COLOR=1 agentp -m mock/fast {}", script.prompt));
    terminal.await_text("s · waiting for the model");
    assert!(!terminal.coloured_screen().contains('\x1b'));
    gate.open();
    assert_eq!(terminal.await_exit(0), "Note: mock/fast is mock/fast@2025\na␛[2Jb␍c\n");
}

#[test]
fn without_an_instruction_the_prompt_is_typed() {
    let app = Sandbox::shared(Generation::Two).new_project();
    let terminal = app.terminal("agentp >out");
    terminal.await_text("Ctrl-D");
    terminal.type_line("typed");
    terminal.press("C-d");
    terminal.await_exit(0);
    assert_eq!(app.read("out"), "echo: typed\n");
    app.terminal("agentp help >out").await_exit(0);
    assert!(app.read("out").contains("Usage: agentp"), "the model was asked for help");
}

on_both!(permissions_are_asked_one_at_a_time);
fn permissions_are_asked_one_at_a_time(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let child = app.script([shell("touch child")]);
    let script = app.script([
        shell("touch a").and(shell("touch b")),
        subagent(&child.prompt),
        shell("touch c"),
        shell("touch d"),
        say("Over."),
    ]);
    let terminal = app.terminal(&format!("echo {} | agentp", script.prompt));
    let screen = terminal.await_text("[y]es");
    let (first, second) = if screen.contains(": touch a\n") { ("a", "b") } else { ("b", "a") };
    terminal.type_line("y");
    terminal.await_text(&format!(": touch {second}\n"));
    app.api().decide("once");
    terminal.await_text("answered elsewhere");
    terminal.await_text(": touch child\n");
    terminal.type_line("use mkdir");
    terminal.await_text(": touch c\n");
    terminal.type_line("always");
    assert!(terminal.await_exit(0).ends_with("always\nOver.\n"), "{}", terminal.screen());
    assert!([first, second, "c", "d"].iter().all(|it| app.has(it)) && !app.has("child"));
    assert!(child.calls()[1].tool_results()[0].contains("use mkdir"));
}

on_both!(questions_take_numbers_or_words);
fn questions_take_numbers_or_words(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let questions = ask(&[
        ("Colour?", &["Red", "Blue"], false),
        ("Pets?", &["Cat", "Dog", "Eel"], true),
        ("Name?", &["Al"], false),
    ]);
    let script = app.script([questions, say("Noted.")]);
    let terminal = app.terminal(&format!("agentp {}", script.prompt));
    for (shown, typed) in [("  2. Blue (All Blue)", "7"), ("from 1 to 2", "2"), ("Pets?", "1, 3"), ("Name?", "Zoë")] {
        terminal.await_text(shown);
        terminal.type_line(typed);
    }
    assert!(terminal.await_exit(0).ends_with("Zoë\nNoted.\n"), "{}", terminal.screen());
    let told = &script.calls()[1].tool_results()[0];
    assert!(["Blue", "Cat, Eel", "Zoë"].iter().all(|it| told.contains(it)), "{told}");
}

on_both!(no_and_ctrl_c_end_the_turn);
fn no_and_ctrl_c_end_the_turn(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    for (keys, status) in [("n\r", 3), ("\x04", 3), ("\x03", 130)] {
        let terminal = app.terminal(&format!("agentp {}", app.script([shell("touch a")]).prompt));
        terminal.await_text("[y]es");
        terminal.type_text(keys);
        assert!(terminal.await_exit(status).contains("\nError: "), "{}", terminal.screen());
        assert_nothing_is_left(&app);
    }
    assert!(!app.has("a"));
}
