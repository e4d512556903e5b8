//! `agentp acp`, as an editor uses it.

use base64::Engine;
use serde_json::{Value, json};

use crate::arguments::PNG;
use crate::pending::await_request;
use crate::requests::assert_nothing_is_left;
use crate::support::model::{Gate, ask, fail, say, shell, subagent, think, write_file};
use crate::support::{AcpClient, Generation, Project, Sandbox, on_both, wait_until};

on_both!(
    a_turn_streams_and_its_session_is_shared,
    permissions_are_asked_in_the_editor_too,
    questions_use_a_form_or_point_elsewhere,
    cancelling_and_quitting_abort_only_our_turn,
    files_and_the_editors_tools_reach_the_model,
);

fn new_session(editor: &mut AcpClient, app: &Project) -> Value {
    editor.call("session/new", json!({"cwd": app.path, "mcpServers": []}))["sessionId"].take()
}

fn prompt(editor: &mut AcpClient, session: &Value, text: &str) -> u64 {
    editor.send("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}))
}

#[track_caller]
fn assert_stops(editor: &mut AcpClient, turn: u64, reason: &str) {
    let response = editor.response(turn);
    assert_eq!(response["result"]["stopReason"], reason, "{response}");
}

#[track_caller]
fn await_text(editor: &mut AcpClient, text: &str) -> Value {
    editor.take(|it| it["params"]["update"].to_string().contains(text))["params"]["update"].take()
}

/// What a reader would see: a line for each message, and for each tool call in its last state.
fn thread(updates: &[Value]) -> Vec<String> {
    let mut lines: Vec<(String, String)> = Vec::new();
    for update in updates {
        let word = |pointer| update.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (kind, key) = (word("/sessionUpdate"), format!("{}{}", word("/messageId"), word("/toolCallId")));
        let tool = format!("{} {} {}", word("/kind"), word("/status"), word("/content/0/content/text"));
        match (kind, lines.iter_mut().find(|it| it.0 == key || it.0 == format!("{kind}{key}"))) {
            ("tool_call", None) => lines.push((key, tool)),
            ("tool_call_update", Some(line)) => line.1 = tool,
            ("tool_call" | "tool_call_update", _) => panic!("out of order: {update}"),
            (_, Some(line)) => line.1 += word("/content/text"),
            (_, None) => lines.push((format!("{kind}{key}"), format!("{kind} {}", word("/content/text")))),
        }
    }
    lines.into_iter().map(|it| it.1.trim_end().replace("_chunk", "")).collect()
}

fn a_turn_streams_and_its_session_is_shared(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let mut editor = AcpClient::start(&app, json!({}));
    let session = new_session(&mut editor, &app);
    let first = think("Hm.").and(say("Looking.")).and(shell("echo '```'"));
    let script = app.script([first, say("Dö").and(gate.hold()).and(say("ne."))]);
    let turn = prompt(&mut editor, &session, &script.prompt);
    let early = await_text(&mut editor, "Dö");
    let mut updates = [editor.updates(), vec![early]].concat();
    gate.open();
    assert_stops(&mut editor, turn, "end_turn");
    updates.extend(editor.updates());
    let own =
        ["agent_thought Hm.", "agent_message Looking.", "execute completed ````\n```\n````", "agent_message Döne."];
    assert_eq!(thread(&updates), own);

    app.agentp(&["from the pipe"]).stdout("echo: from the pipe\n").success();
    await_text(&mut editor, "echo: from the pipe");
    assert_eq!(thread(&editor.updates()), ["user_message from the pipe"]);
    let turn = prompt(&mut editor, &session, "again");
    assert_stops(&mut editor, turn, "end_turn");
    assert_eq!(thread(&editor.updates()), ["agent_message echo: again"]);
    editor.finish();

    let mut editor = AcpClient::start(&app, json!({}));
    let listed = editor.call("session/list", json!({"cwd": app.path}))["sessions"].take();
    assert_eq!(json!([listed[0]["sessionId"], listed[0]["title"]]), json!([session, "Named by the model"]));
    editor.call("session/load", json!({"sessionId": session, "cwd": app.folder("deep").path, "mcpServers": []}));
    let loaded = thread(&editor.updates());
    assert_eq!(loaded[0], format!("user_message {}", script.prompt));
    assert_eq!(loaded[1..5], own);
    assert_eq!(loaded[7..], ["user_message again", "agent_message echo: again"]);
    let turn = prompt(&mut editor, &session, &app.script([write_file("made", "x"), say("Written.")]).prompt);
    assert_stops(&mut editor, turn, "end_turn");
    let done = editor.updates().into_iter().find(|it| it["status"] == "completed").unwrap();
    assert_eq!(json!([done["kind"], done["locations"]]), json!(["edit", [{"path": app.path.join("made")}]]));
    editor.finish();
}

fn permissions_are_asked_in_the_editor_too(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let mut editor = AcpClient::start(&app, json!({}));
    let session = new_session(&mut editor, &app);
    let asked = |editor: &mut AcpClient| editor.take(|it| it["method"] == "session/request_permission");
    let choose = |option: &str| json!({"outcome": {"outcome": "selected", "optionId": option}});
    let child = app.script([shell("touch child"), say("Child done.")]);
    let script = app.script([subagent(&child.prompt), shell("touch desk"), shell("touch no")]);
    let turn = prompt(&mut editor, &session, &script.prompt);
    let request = asked(&mut editor);
    assert_eq!(request["params"]["sessionId"], session);
    assert!(request["params"]["toolCall"]["title"].as_str().unwrap().ends_with(" touch child"));
    editor.answer(&request, choose("once"));

    let overtaken = asked(&mut editor);
    app.api().decide("once");
    editor.take(|it| it["method"] == "$/cancel_request" && it["params"]["requestId"] == overtaken["id"]);
    let request = asked(&mut editor);
    editor.answer(&overtaken, choose("once"));
    editor.answer(&request, choose("reject"));
    assert_stops(&mut editor, turn, "end_turn");
    assert!(app.has("child") && app.has("desk") && !app.has("no"));
    assert_nothing_is_left(&app);
    let lines = thread(&editor.updates());
    assert!(lines.len() == 4 && lines[3].contains("failed") && !lines.concat().contains("in_progress"), "{lines:?}");

    let turn = prompt(&mut editor, &session, &app.script([shell("touch a"), shell("touch b"), say("Both.")]).prompt);
    let request = asked(&mut editor);
    editor.answer(&request, choose("always"));
    assert_stops(&mut editor, turn, "end_turn");
    assert!(app.has("b"));
    editor.finish();
}

fn questions_use_a_form_or_point_elsewhere(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    for capabilities in [json!({"elicitation": {"form": {}}}), json!({"session": {"notices": {}}})] {
        let mut editor = AcpClient::start(&app, capabilities.clone());
        let session = new_session(&mut editor, &app);
        let questions = ask(&[("Colours?", &["Red", "Green", "Blue"], true), ("Name?", &["Ada"], false)]);
        let script = app.script([questions, say("Noted.")]);
        let turn = prompt(&mut editor, &session, &script.prompt);
        if capabilities["elicitation"].is_object() {
            let form = editor.take(|it| it["method"] == "elicitation/create");
            assert_eq!(form["params"]["requestedSchema"]["properties"]["1"]["items"]["anyOf"][2]["const"], "Blue");
            editor.answer(&form, json!({"action": "accept", "content": {"1": ["Red", "Blue"], "2-own": "Grace"}}));
        } else {
            let (id, _) = await_request(&app);
            assert_eq!(await_text(&mut editor, &format!("agentp reply {id}"))["sessionUpdate"], "notice");
            app.agentp(&["reply", &id, "1,3", "Grace"]).success();
        }
        assert_stops(&mut editor, turn, "end_turn");
        let result = script.calls()[1].tool_results().concat();
        assert!(["Red", "Blue", "Grace"].iter().all(|it| result.contains(it)) && !result.contains("Green"), "{result}");
        editor.finish();
    }
}

fn cancelling_and_quitting_abort_only_our_turn(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    let mut editor = AcpClient::start(&app, json!({}));
    let session = new_session(&mut editor, &app);
    let cancel = |editor: &mut AcpClient, turn| {
        editor.notify("session/cancel", json!({"sessionId": session}));
        assert_stops(editor, turn, "cancelled");
    };
    let turn = prompt(&mut editor, &session, &app.script([shell("touch no")]).prompt);
    let request = editor.take(|it| it["method"] == "session/request_permission");
    let second = prompt(&mut editor, &session, "too early");
    assert_eq!(editor.response(second)["error"]["code"], -32600);
    cancel(&mut editor, turn);
    editor.answer(&request, json!({"outcome": {"outcome": "cancelled"}}));
    assert_nothing_is_left(&app);

    let theirs = app.agentp(&[&app.script([gate.hold().and(say("Theirs."))]).prompt]).stdout("Theirs.\n").spawn();
    gate.await_arrival();
    let turn = prompt(&mut editor, &session, "never sent");
    await_text(&mut editor, "Waiting for another turn");
    cancel(&mut editor, turn);
    gate.open();
    theirs.success();

    let gate = Gate::default();
    prompt(&mut editor, &session, &app.script([gate.hold()]).prompt);
    gate.await_arrival();
    editor.finish();
    assert_nothing_is_left(&app);
    assert!(!app.has("no") && app.sandbox.model.calls("never sent").is_empty());
}

fn files_and_the_editors_tools_reach_the_model(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let mut editor = AcpClient::start(&app, json!({}));
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp.sh");
    let env = [json!({"name": "PROGRAM", "value": program})];
    let tools = json!([
        {"name": "board", "command": "sh", "args": ["-c", "exec sh \"$PROGRAM\""], "env": env},
        {"name": "broken", "command": "false", "args": [], "env": []},
    ]);
    let session = editor.call("session/new", json!({"cwd": app.path, "mcpServers": tools}))["sessionId"].take();
    let script = app.script([say("Seen.")]);
    let blocks = json!([
        {"type": "text", "text": format!("{} compare ", script.prompt)},
        {"type": "resource_link", "name": "a b", "uri": "file:///src/a%20b.rs"},
        {"type": "resource", "resource": {"uri": "file:///src/c.rs", "text": "unsaved wörds"}},
        {"type": "image", "mimeType": "image/png", "data": base64::engine::general_purpose::STANDARD.encode(PNG)},
    ]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": blocks}));
    let call = script.calls().remove(0);
    for expected in ["compare /src/a b.rs /src/c.rs [image]", "unsaved wörds"] {
        assert!(call.mentions(expected), "{expected}");
    }
    assert!(call.body.to_string().contains("data:image/png"));
    // Nothing tells when OpenCode 2 has taken in a new server's tools.
    wait_until("the editor's tool to be offered", || {
        let script = app.script([say("Again.")]);
        let turn = prompt(&mut editor, &session, &script.prompt);
        assert_stops(&mut editor, turn, "end_turn");
        script.calls()[0].offers("editor-board_post")
    });
    await_text(&mut editor, "'broken' is not available");
    editor.finish();
    let api = app.api();
    assert!(!api.get(api.pick("/mcp", "/api/mcp")).to_string().contains("\"connected\""));
}

#[test]
fn a_bad_message_gets_an_error_and_costs_nothing_else() {
    let sandbox = Sandbox::shared(Generation::Two);
    let (app, other) = (sandbox.new_project(), sandbox.new_project());
    let mut editor = AcpClient::start(&app, json!({}));
    let session = new_session(&mut editor, &app);
    for (line, code) in [("\r\n{not json", -32700), ("7", -32600)] {
        editor.write(line);
        assert_eq!(editor.take(|it| it["error"].is_object())["error"]["code"], code);
    }
    editor.notify("_unknown", json!({}));
    let with = |block: Value| json!({"sessionId": session, "prompt": [block]});
    let refused = app.script([fail(401, "revoked")]).prompt;
    for (method, params, code, words) in [
        ("session/fly", json!({}), -32601, "session/fly"),
        ("session/new", json!({"cwd": "here"}), -32602, "absolute cwd"),
        ("session/new", json!({"cwd": app.path.join("gone")}), -32603, "gone"),
        ("session/load", json!({"cwd": other.path, "sessionId": session}), -32002, "has no session"),
        ("session/prompt", json!({"sessionId": "ses_0", "prompt": []}), -32002, "session/load"),
        ("session/prompt", with(json!({"type": "text", "text": " "})), -32602, "empty"),
        ("session/prompt", with(json!({"type": "audio", "data": ""})), -32602, "audio"),
        ("session/prompt", with(json!({"type": "image", "data": "AAAA"})), -32602, "cannot attach"),
        ("session/prompt", with(json!({"type": "text", "text": refused})), -32603, "revoked"),
    ] {
        let id = editor.send(method, params);
        let error = editor.response(id)["error"].take();
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(words), "{words}: {error}");
    }
    let turn = prompt(&mut editor, &session, "still here");
    assert_stops(&mut editor, turn, "end_turn");
    editor.finish();
}
