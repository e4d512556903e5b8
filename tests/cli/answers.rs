//! What the pipe prints when a turn goes well.

use serde_json::json;

use crate::support::model::{Gate, SUMMARY, fail, fill_context, say, shell, subagent, think};
use crate::support::{Generation, Sandbox, on_both};

pub fn logbook(prompt: &str, answer: &str) -> String {
    let rule = "—".repeat(17);
    format!("👤: {rule}\n{prompt}\n🤖: {rule}\n{answer}\n    {rule}\n")
}

on_both!(the_answer_is_all_that_is_printed);
fn the_answer_is_all_that_is_printed(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.agentp(&[]).stdin("hi").stdout("echo: hi\n").success();
    app.agentp(&["--qa"]).stdin("\u{feff}a\r\n\tb").stdout(logbook("a\n\tb", "echo: a\n\tb")).success();
    let raw = "  \x1b[31mred\x1b]0;title\x07\r\n```sh\nls\n```\n\n";
    app.agentp(&[&app.script([say(raw)]).prompt]).stdout(raw).success();
}

on_both!(earlier_steps_are_printed_only_with_all);
fn earlier_steps_are_printed_only_with_all(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = || app.script([think("Hm.").and(say("Findings.")).and(shell("echo out")), say("Done.")]);
    app.agentp(&[&script().prompt]).stdout("Done.\n").success();
    app.agentp(&["--all", &script().prompt]).stdout("Findings.\n\nDone.\n").success();
}

on_both!(code_is_the_fenced_blocks_or_else_everything);
fn code_is_the_fenced_blocks_or_else_everything(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = app.script([say("Here:\n```py\n    if a:\n\tb\n```\nand\n~~~\nc\n~~~\nEnjoy.")]);
    app.agentp(&["--code", &script.prompt]).stdout("    if a:\n\tb\nc\n").success();
    app.agentp(&["--code", "no fence"]).stdout("echo: no fence\n").success();
}

on_both!(a_megabyte_of_wide_characters_arrives_whole);
fn a_megabyte_of_wide_characters_arrives_whole(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let answer = "aé漢😀\n".repeat(100_000);
    let script = app.script([say(&answer)]);
    app.agentp(&[&script.prompt]).stdout(answer).success();
    app.shell("set -o pipefail; agentp --getLast 1 | head -n 1").stdout("aé漢😀\n").success();
}

on_both!(half_an_emoji_in_a_tool_result_does_no_harm);
fn half_an_emoji_in_a_tool_result_does_no_harm(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    // The read tool cuts long lines after a fixed number of UTF-16 units.
    app.write("long", format!("a{}\n", "😀".repeat(3000)));
    let read = crate::support::model::tool("read", json!({"filePath": app.path.join("long")}));
    app.agentp(&[&app.script([read, say("Read.")]).prompt]).stdout("Read.\n").success();
}

on_both!(json_events_come_as_they_happen);
fn json_events_come_as_they_happen(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let last = say("Do").and(gate.hold()).and(say("ne."));
    let script = app.script([fail(429, "slow down"), think("Hm.").and(shell("echo out")), last]);
    let call = app.agentp(&["--json", &script.prompt]).stdout_has("").spawn();
    call.await_output(r#""text":"Do""#);
    gate.open();
    let lines = call.success().json_lines();
    let mut kinds: Vec<_> = lines.iter().map(|it| it["type"].as_str().unwrap()).collect();
    kinds.dedup();
    assert_eq!(kinds, ["session", "retry", "reasoning", "tool", "text", "result"]);
    let tools = lines.iter().filter(|it| it["type"] == "tool").map(|it| json!([it["detail"], it["status"]]));
    assert_eq!(tools.collect::<Vec<_>>(), [json!(["echo out", "running"]), json!(["echo out", "completed"])]);
    let result = lines.last().unwrap();
    assert_eq!((&result["text"], &result["model"]), (&json!("Done."), &json!("mock/main")));
    assert_eq!(result["session"], app.sessions()[0]["id"]);
    assert_eq!((&result["tokens"]["input"], &result["tokens"]["output"]), (&json!(200), &json!(40)));
    assert!((result["cost"].as_f64().unwrap() - 280e-6).abs() < 1e-9, "{result}");
}

on_both!(compaction_does_not_replace_the_answer);
fn compaction_does_not_replace_the_answer(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let midway = app.script([say("First.").and(shell("true")).and(fill_context()), gate.hold().and(say("Second."))]);
    let call = app.agentp(&["--all", "--json", &midway.prompt]).stdout_has("").spawn();
    call.await_output(r#"{"type":"compaction"}"#);
    gate.open();
    let output = call.success();
    assert_eq!(output.json_lines().last().unwrap()["text"], "First.\n\nSecond.");
    assert!(midway.calls()[1].mentions(SUMMARY) && !output.stdout.contains("The work so far"));

    let afterwards = app.script([say("Mine.").and(fill_context())]);
    app.agentp(&[&afterwards.prompt]).stdout("Mine.\n").success();
    app.agentp(&[&app.script([say("Next.")]).prompt]).stdout("Next.\n").success();
    let history = app.agentp(&["--getLast", "3"]).text();
    assert!(history.starts_with("First.\nSecond.\nMine.\n") && !history.contains(SUMMARY), "{history}");
}

on_both!(an_overflowing_context_is_compacted_and_tried_again);
fn an_overflowing_context_is_compacted_and_tried_again(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.agentp(&["earlier"]).stdout("echo: earlier\n").success();
    let script = app.script([fail(400, "This model's maximum context length is 10 tokens"), say("It fits.")]);
    app.agentp(&[&script.prompt]).stdout("It fits.\n").success();
}

on_both!(a_sub_agent_neither_answers_nor_gets_the_next_prompt);
fn a_sub_agent_neither_answers_nor_gets_the_next_prompt(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let child = app.script([say("Child's words.")]);
    let parent = app.script([subagent(&child.prompt), say("Parent's words.")]);
    app.agentp(&["--all", &parent.prompt]).stdout("Parent's words.\n").success();
    app.api().converse(&child.calls()[0].session, "now the child is the most recent");
    let next = app.script([say("Next.")]);
    app.agentp(&[&next.prompt]).stdout("Next.\n").success();
    assert_eq!(next.calls()[0].session, parent.calls()[0].session);
    assert_eq!(app.sessions().len(), 1);
}

on_both!(get_last_reads_answered_pairs_and_sends_nothing);
fn get_last_reads_answered_pairs_and_sends_nothing(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    app.agentp(&["--getLast", "1"]).failure("no session");
    app.api().create_session("Chat");
    app.agentp(&["--getLast", "1"]).failure("no answer");
    let steps = app.script([say(" One. \n").and(shell("true")), say("Two.")]);
    for prompt in ["oldest", &steps.prompt, "newest", &app.script([fail(400, "no")]).prompt] {
        app.agentp(&[prompt]).output();
    }
    app.agentp(&["--getLast", "2"]).stdin("unread").stdout("One.\nTwo.\necho: newest\n").success();
    let blocks =
        [logbook("oldest", "echo: oldest"), logbook(&steps.prompt, "One.\nTwo."), logbook("newest", "echo: newest")];
    app.agentp(&["--getLast", "99", "--qa"]).stdout(blocks.join("\n")).success();
    app.api().create_session("Newer");
    let named = app.agentp(&["--getLast", "1", "--json", "--session", "chat", &sandbox.default_url(), "-C", "."]);
    let lines = named.stdout_has("").success().json_lines();
    assert_eq!(lines, [json!({"type": "exchange", "prompt": "newest\n", "text": "echo: newest"})]);
    assert!(sandbox.model.calls("unread").is_empty());
}

#[test]
fn without_a_bridge_only_tg_is_an_error() {
    let app = Sandbox::shared(Generation::Two).new_project();
    let script = app.script([say("Yes.")]);
    app.agentp(&["--no-tg", "--tg"]).stdin(&script.prompt).stderr_has(&script.prompt).failure("start tgagentp");
    assert!(script.calls().is_empty());
    app.agentp(&["--tg", "--no-tg", "--flush"]).stdin(&script.prompt).stdout("Yes.\n").success();
}
