//! Background delegation, through the tools that an agent sees.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::plugin::with_plugin;
use crate::support::model::{Call, Gate, SUMMARY, Step, fail, fill_context, say, shell, think, tool, write_file};
use crate::support::telegram::Message;
use crate::support::{Bridge, Generation, Project, Sandbox, on_both, wait_for, wait_until};

on_both!(
    a_batch_wakes_its_parent_once,
    mistakes_are_refused_and_a_failure_is_an_error,
    a_cancelled_task_is_read_and_resumed,
    a_child_has_no_more_rights_than_its_parent,
    a_result_is_read_in_full_and_reviewed,
    the_model_is_told_the_rules_and_its_open_tasks,
    deleting_a_parent_cancels_its_tasks,
    limits_hold_and_tasks_survive_restarts,
    a_plain_tui_delegates,
    the_phone_follows_and_cancels_tasks,
);

const ALL_COMPLETE: &str = "[ALL BACKGROUND TASKS COMPLETE]";

/// A project on a server that has the plugin, and that other tests use too.
fn new_project(generation: Generation) -> Project<'static> {
    static SHARED: [OnceLock<Sandbox>; 2] = [OnceLock::new(), OnceLock::new()];
    let sandbox = SHARED[generation as usize - 1].get_or_init(|| {
        let sandbox = with_plugin(generation);
        sandbox.project("server").start_by_hand(sandbox.default_port);
        sandbox
    });
    sandbox.new_project()
}

fn delegate(prompt: &str) -> Step {
    tool("delegate", json!({"prompt": prompt, "agent": "general"}))
}

/// What the tools of one step tell the parent.
#[track_caller]
fn turn(app: &Project, flags: &[&str], step: Step) -> String {
    app.agentp(&[flags, &["-n", &app.script([step]).prompt]].concat()).text()
}

#[track_caller]
fn call(app: &Project, name: &str, arguments: Value) -> String {
    turn(app, &[], tool(name, arguments))
}

/// Delegates a script, and gives the task's id.
#[track_caller]
fn start(app: &Project, steps: impl IntoIterator<Item = Step>) -> String {
    let reply = turn(app, &[], delegate(&app.script(steps).prompt));
    reply.split_whitespace().find(|it| it.starts_with("ses_")).expect(&reply).into()
}

/// The project's, newest first.
fn tasks(app: &Project) -> Vec<Value> {
    let all: Vec<Value> = app.agentp(&["delegations", "--json"]).json();
    all.into_iter().filter(|it| it["directory"] == app.directory()).collect()
}

#[track_caller]
fn await_status(app: &Project, id: &str, status: &str) -> Value {
    wait_for(&format!("status {status}"), || tasks(app).into_iter().find(|it| it["id"] == id && it["status"] == status))
}

fn last_message(call: &Call) -> String {
    call.body["messages"].as_array().unwrap().last().unwrap().to_string()
}

fn calls_of(app: &Project, session: &Value) -> Vec<Arc<Call>> {
    app.sandbox.model.calls("").into_iter().filter(|it| *session == it.session).collect()
}

fn wakes(app: &Project) -> Vec<Arc<Call>> {
    let mut calls = calls_of(app, &tasks(app)[0]["parent"]);
    calls.retain(|it| last_message(it).contains(ALL_COMPLETE));
    calls
}

/// What the parent is told when it is woken for the `count`th time.
#[track_caller]
fn await_wake(app: &Project, count: usize) -> String {
    last_message(&wait_for("the parent to be woken", || wakes(app).get(count - 1).cloned()))
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

fn a_batch_wakes_its_parent_once(generation: Generation) {
    let app = new_project(generation);
    let (early, late, talking) = (Gate::default(), Gate::default(), Gate::default());
    let task = |gate: &Gate| delegate(&app.script([gate.hold().and(say("a finding"))]).prompt);
    let step = (0..4).fold(task(&early), |step, _| step.and(task(&late)));
    has(&turn(&app, &["--model", "mock/other"], step), &["Status: running", "Active tasks: 5"]);
    late.await_arrivals(4);
    let parent = &tasks(&app)[0]["parent"];
    assert_eq!(app.api().session(tasks(&app)[0]["id"].as_str().unwrap())["parentID"], *parent);

    // An early finisher neither breaks into a running turn nor costs one.
    let own = app.script([talking.hold().and(say("My own answer."))]);
    let caller = app.agentp(&["-n", &own.prompt]).stdout("My own answer.\n").spawn();
    talking.await_arrival();
    early.open();
    wait_until("the first to end", || tasks(&app).iter().any(|it| it["status"] == "completed"));
    talking.open();
    caller.success();
    let mut asked = 0;
    wait_until("its notice to reach the model", || {
        asked += 1;
        app.agentp(&["-n", "hello"]).stdout("echo: hello\n").success();
        calls_of(&app, parent).last().unwrap().mentions("[BACKGROUND TASK COMPLETED]")
    });
    assert_eq!(calls_of(&app, parent).len(), 3 + asked);

    late.open();
    let notice = await_wake(&app, 1);
    assert_eq!((notice.matches("[completed]").count(), notice.contains("a finding")), (5, false));
    assert_eq!(wakes(&app)[0].model(), "other");

    // A task that ends before the next is delegated is still in its batch, and earlier batches are not.
    let between = Gate::default();
    let both = app.script([delegate("one"), between.hold().and(delegate("two")), say("Sent.")]);
    let caller = app.agentp(&["-n", &both.prompt]).stdout("Sent.\n").spawn();
    wait_until("the sixth to end", || tasks(&app).iter().filter(|it| it["status"] == "completed").count() == 6);
    between.open();
    caller.success();
    assert_eq!(await_wake(&app, 2).matches("[completed]").count(), 2);
    has(&call(&app, "delegation_list", json!({})), &[": two [completed] general"]);
    assert_eq!(wakes(&app).iter().map(|it| it.model()).collect::<Vec<_>>(), ["other", "main"]);
}

fn mistakes_are_refused_and_a_failure_is_an_error(generation: Generation) {
    let app = new_project(generation);
    let mistakes = [
        ("delegate", json!({"prompt": "x", "agent": "nobody"}), "there is no agent 'nobody'"),
        ("delegate", json!({"prompt": "x", "agent": "general", "model": "mock/nope"}), "fast@2025"),
        ("delegate", json!({"prompt": " ", "agent": "general"}), "delegate needs `prompt`"),
        ("delegation_read", json!({"id": "ses_none"}), "this session has no task ses_none"),
        ("delegation_cancel", json!({}), "give `id`, or `all: true`"),
    ];
    let step = mistakes.iter().map(|(name, arguments, _)| tool(name, arguments.clone())).reduce(Step::and).unwrap();
    let said = turn(&app, &[], step.and(tool("delegation_list", json!({}))));
    has(&said, &mistakes.map(|it| it.2));
    has(&said, &["- explore: ", "no background tasks"]);
    assert_eq!((said.matches('❌').count(), said.contains("- build")), (5, false));
    let api = app.api();
    let parent = app.sessions()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        api.get(&api.pick(api.route(&parent, "/children"), format!("/api/session?parentID={parent}"))),
        json!([])
    );

    let failing = app.script([fail(401, "the key is wrong")]);
    call(&app, "delegate", json!({"prompt": failing.prompt, "agent": "General", "model": "mock/fast"}));
    has(&await_wake(&app, 1), &["[error]", "the key is wrong"]);
    assert_eq!(failing.calls()[0].model(), "fast@2025");

    let id = &tasks(&app)[0]["id"];
    let prying = ["read", "cancel", "resume"].map(|it| tool(&format!("delegation_{it}"), json!({"id": id})));
    let said = turn(&app, &["--fresh"], prying.into_iter().fold(tool("delegation_list", json!({})), Step::and));
    assert_eq!((said.matches("this session has no task").count(), said.contains("no background tasks")), (3, true));
}

fn a_cancelled_task_is_read_and_resumed(generation: Generation) {
    let (app, gate) = (new_project(generation), Gate::default());
    let id = start(&app, [say("Half of it.").and(shell("true")), gate.hold()]);
    gate.await_arrival();
    has(&call(&app, "delegation_read", json!({"id": id})), &["Status: running", "Do not poll"]);
    has(&call(&app, "delegation_resume", json!({"id": id})), &["❌", "has not ended"]);
    has(&call(&app, "delegation_cancel", json!({"id": id})), &["[cancelled]", "delegation_resume", "not be woken"]);
    assert!(!app.api().is_busy(&id));
    has(&call(&app, "delegation_read", json!({"id": id})), &["Status: cancelled", "Half of it."]);
    assert!(wakes(&app).is_empty());

    has(&call(&app, "delegation_resume", json!({"id": id})), &[&id, "Status: running"]);
    has(&await_wake(&app, 1), &["[completed]"]);
    app.agentp(&["delegations", "read", &id]).stdout_has("---\necho: Carry on").success();

    // The parent does not know of a person's cancelling, so that wakes it.
    let second = start(&app, [gate.hold()]);
    gate.await_arrivals(2);
    app.agentp(&["delegations", "cancel", &second]).stdout_has("cancelled").success();
    has(&await_wake(&app, 2), &[&second, "[cancelled]", "the user cancelled it"]);
    app.agentp(&["delegations", "cancel", &second]).failure("has already ended");
    app.agentp(&["delegations", "read", "ses_none"]).failure("there is no task ses_none");
}

fn a_child_has_no_more_rights_than_its_parent(generation: Generation) {
    let app = new_project(generation);
    let writing = |name: &str| app.script([write_file(app.path.join(name).to_str().unwrap(), "text"), say("Tried.")]);
    let (planned, built, resumed) = (writing("planned"), writing("built"), writing("resumed"));
    turn(&app, &["--agent", "plan"], tool("delegate", json!({"prompt": planned.prompt, "agent": "build"})));
    await_wake(&app, 1);
    assert!(!app.has("planned"));
    for commanding in ["delegate", "delegation_list", "task", "subagent", "todowrite"] {
        assert!(!planned.calls()[0].offers(commanding), "{commanding}");
    }
    assert!(planned.calls()[0].offers("read") && !planned.calls()[0].mentions("<background-delegation>"));

    turn(&app, &[], delegate(&built.prompt));
    await_wake(&app, 2);
    assert!(app.has("built"));
    let id = &tasks(&app)[0]["id"];
    turn(&app, &["--agent", "plan"], tool("delegation_resume", json!({"id": id, "prompt": resumed.prompt})));
    await_wake(&app, 3);
    assert!(!app.has("resumed"));

    // A request is listed under the parent's name.
    let gate = Gate::default();
    let id = start(&app, [gate.hold().and(shell("touch asked")), say("Done.")]);
    gate.open();
    wait_until("it to wait", || tasks(&app)[0]["detail"].as_str().is_some_and(|it| it.contains("touch asked")));
    has(&app.agentp(&["pending"]).text(), &["touch asked", app.sessions()[0]["title"].as_str().unwrap()]);
    app.api().decide("once");
    await_status(&app, &id, "completed");
    assert!(app.has("asked"));
}

fn a_result_is_read_in_full_and_reviewed(generation: Generation) {
    let app = new_project(generation);
    let id =
        start(&app, [think("Pondering.").and(say("First.")).and(shell("echo $((6 * 7))x")), say("Läst 🎉\u{2028}.")]);
    await_wake(&app, 1);
    let read = |mut more: Value| {
        more["id"] = json!(id);
        call(&app, "delegation_read", more)
    };
    let simple = read(json!({}));
    assert!(simple.ends_with("---\nLäst 🎉\u{2028}.\n") && !simple.contains("First."), "{simple}");
    let start = read(json!({"mode": "full", "limit": 2}));
    has(&start, &["Total messages: 3\nReturned: 2\nHas more: true", "## user, 20", "First."]);
    assert!(!start.contains("Pondering.") && !start.contains("42x"));
    let first = start.split_whitespace().find(|it| it.starts_with("msg_")).unwrap();
    let rest =
        read(json!({"mode": "Full", "since_message_id": first, "include_thinking": true, "include_tools": true}));
    has(&rest, &["Returned: 2\nHas more: false", "Pondering.", "42x", "Läst"]);

    // The model answers a request without tools with its summary.
    has(&read(json!({"ai": true, "ai_model": "mock/other"})), &["Review by mock/other", SUMMARY]);
    let (api, parent) = (app.api(), tasks(&app)[0]["parent"].as_str().unwrap().to_owned());
    let children = api.pick(api.route(&parent, "/children"), format!("/api/session?parentID={parent}"));
    wait_until("the review's session to go", || api.get(&children).as_array().unwrap().len() == 1);
}

fn the_model_is_told_the_rules_and_its_open_tasks(generation: Generation) {
    let (app, gate) = (new_project(generation), Gate::default());
    app.sandbox.write(".config/opencode/async-agent.md", "\u{feff}Use the fast model.\r\n");
    let id = start(&app, [gate.hold()]);
    let call = calls_of(&app, &tasks(&app)[0]["parent"]).pop().unwrap();
    assert!(call.mentions("Never poll") && call.mentions("<async-agent-config>\nUse the fast model.\n</"));
    let schema = call.body["tools"].as_array().unwrap().iter().find(|it| it["function"]["name"] == "delegate").unwrap();
    assert_eq!(schema["function"]["parameters"]["required"], json!(["prompt", "agent"]));

    app.agentp(&["-n", &app.script([fill_context().and(shell("true")), say("Done.")]).prompt])
        .stdout("Done.\n")
        .success();
    let summaries = app.sandbox.model.summary_requests();
    assert!(summaries.iter().any(|it| it.mentions("<delegation-context>") && it.mentions(&format!("- {id}: "))));
}

fn deleting_a_parent_cancels_its_tasks(generation: Generation) {
    let (app, gate) = (new_project(generation), Gate::default());
    let (first, second) = (start(&app, [gate.hold()]), start(&app, [gate.hold()]));
    gate.await_arrivals(2);
    let (api, parent) = (app.api(), tasks(&app)[0]["parent"].clone());
    api.send("DELETE", &api.route(&first, ""), Value::Null);
    assert_eq!(await_status(&app, &first, "cancelled")["detail"], "its session was deleted");
    api.send("DELETE", &api.route(parent.as_str().unwrap(), ""), Value::Null);
    wait_until("its tasks to go", || tasks(&app).is_empty());
    [first, second].iter().for_each(|it| api.await_idle(it));
    assert!(!calls_of(&app, &parent).iter().any(|it| last_message(it).contains(ALL_COMPLETE)));
}

fn limits_hold_and_tasks_survive_restarts(generation: Generation) {
    let sandbox = with_plugin(generation);
    sandbox.write(".config/agentp/env", "AGENTP_DELEGATION_LIMIT=1\nOC_ASYNC_DEBUG=True\n");
    let (app, gate, never) = (sandbox.project("app"), Gate::default(), Gate::default());
    app.start_by_hand(sandbox.default_port);
    let (first, second) = (start(&app, [gate.hold().and(say("Survived."))]), start(&app, [say("Next.")]));
    gate.await_arrival();
    has(&call(&app, "delegation_list", json!({})), &["[queued]", "[running]"]);

    // Nothing here calls the runner, so it is the plugin that brings it back.
    let parent = tasks(&app)[0]["parent"].clone();
    assert!(sandbox.processes("agentp runner")[0].signal(libc::SIGKILL));
    gate.open();
    wait_until("the wake", || calls_of(&app, &parent).iter().any(|it| last_message(it).contains(ALL_COMPLETE)));
    assert_eq!(await_wake(&app, 1).matches("[completed]").count(), 2);
    has(&call(&app, "delegation_read", json!({"id": first})), &["Survived."]);
    assert_eq!(calls_of(&app, &json!(second)).len(), 1);
    has(&call(&app, "delegation_read", json!({"id": first, "ai": true})), &[SUMMARY]);
    has(&sandbox.folder(".local/state/agentp/reviews").read(&format!("{first}.json")), &["Survived.", "mock/main"]);

    let (cut, unsent) = (start(&app, [never.hold()]), start(&app, [say("Sent at last.")]));
    never.await_arrival();
    sandbox.crash_servers();
    for id in [&cut, &unsent] {
        has(await_status(&app, id, "error")["detail"].as_str().unwrap(), &["cut off"]);
    }
    app.start_by_hand(sandbox.default_port);
    assert_eq!(await_wake(&app, 2).matches("[error]").count(), 2);
    turn(
        &app,
        &[],
        tool("delegation_resume", json!({"id": cut})).and(tool("delegation_resume", json!({"id": unsent}))),
    );
    assert_eq!(await_wake(&app, 3).matches("[completed]").count(), 2);
    app.agentp(&["delegations", "read", &unsent]).stdout_has("Sent at last.").success();

    // One task waits for the user for as long as another takes to run out of time, twice.
    let asking = start(&app, [shell("touch made"), say("Done.")]);
    wait_until("it to wait", || tasks(&app)[0]["detail"].is_string());
    let spent = (wait_for("now", || std::time::UNIX_EPOCH.elapsed().ok()).as_millis() as u64
        - tasks(&app)[0]["started"].as_u64().unwrap())
        / 1000;
    sandbox.write(".config/agentp/env", format!("AGENTP_DELEGATION_TIMEOUT={}\n", spent + 3));
    app.agentp(&["runner", "stop"]).success();
    app.agentp(&["runner", "start"]).stdout_has("1 running").success();
    let slow = start(&app, [never.hold()]);
    await_status(&app, &slow, "timeout");
    call(&app, "delegation_resume", json!({"id": slow, "prompt": app.script([never.hold()]).prompt}));
    has(await_status(&app, &slow, "timeout")["detail"].as_str().unwrap(), &["the time limit"]);
    await_status(&app, &asking, "running");
    assert!(!app.api().is_busy(&slow));
}

#[test]
fn a_runner_that_a_call_starts_does_not_take_a_generated_password_for_the_users() {
    let mut sandbox = with_plugin(Generation::One);
    sandbox.env.remove("OPENCODE_SERVER_PASSWORD");
    let app = sandbox.project("app");
    app.serve();
    has(&call(&app, "delegation_list", json!({})), &["no background tasks"]);
    let environment = std::fs::read(format!("/proc/{}/environ", sandbox.processes("agentp runner")[0].pid)).unwrap();
    let environment = String::from_utf8_lossy(&environment);
    assert!(environment.contains("HOME=") && !environment.contains("PASSWORD="));
}

fn a_plain_tui_delegates(generation: Generation) {
    let (sandbox, gate) = (with_plugin(generation), Gate::default());
    sandbox.model.answer_unscripted(|_| say("I was woken."));
    let app = sandbox.project("app");
    let tui = app.terminal("opencode");
    tui.await_text("Build");
    let task = app.script([gate.hold().and(say("Found."))]);
    let enter = |line: &str| {
        tui.type_text(line);
        tui.await_text(line.trim_end());
        tui.press("Enter");
    };
    enter(&app.script([delegate(&task.prompt), say("It is on its way.")]).prompt);
    tui.await_text("Task started");
    tui.await_text("It is on its way.");
    let parent = tasks(&app)[0]["parent"].clone();
    enter("/delegation ");
    tui.await_text("Background tasks: 1, 1 active");
    assert_eq!(calls_of(&app, &parent).len(), 2);
    gate.open();
    tui.await_text("I was woken.");
    assert_eq!(calls_of(&app, &parent).len(), 3);
}

fn the_phone_follows_and_cancels_tasks(generation: Generation) {
    let (sandbox, gate) = (with_plugin(generation), Gate::default());
    let bridge = Bridge::new(&sandbox).with("TGAGENTP_QUIET_MS", "600000").with("TGAGENTP_RING_MS", "500");
    sandbox.model.answer_unscripted(|_| say("I was woken."));
    let (app, chat) = bridge.connected();
    let start = chat.ask("/delegation", "no background tasks");
    let titled = |title: &str, steps: [Step; 2]| delegate(&format!("{title}\n{}", app.script(steps).prompt));
    let send_out = |step: Step| chat.ask(&app.script([step, say("Sent out.")]).prompt, "Sent out.");

    let asking = titled("Ask", [shell("touch asked"), say("Done.")]);
    let sent = send_out(asking.and(titled("<b>Slow</b> *one*", [gate.hold(), say("Never.")])));
    let is_card = |it: &Message| it.text.contains("touch asked") && !it.buttons.is_empty() && it.text.contains('›');
    let card = chat.find(&start, is_card);
    has(&card.text, &[app.sessions()[0]["title"].as_str().unwrap()]);
    let list = chat.ask("/delegation", "2 active");
    has(&list.text, &["<b>Slow</b> *one*", "waiting for the user"]);
    chat.tap(&list, "Slow");
    has(&chat.expect(&list, "Stopped:").text, &["cancelled"]);
    chat.tap(&list, "Slow");
    chat.expect(&list, "already ended");
    chat.tap(&card, "Allow");
    assert!(!chat.expect(&sent, "I was woken.").silent && !card.silent && app.has("asked"));

    // While somebody types in tmux, nothing rings but a request that stays open, and that only once.
    let desk = app.terminal("tmux attach -t Opencode");
    desk.await_text("[Opencode]");
    let sent = send_out(titled("Ask again", [gate.hold().and(shell("touch again")), say("Done.")]));
    gate.open();
    let (card, ring) = (chat.expect(&sent, "touch again"), chat.expect(&sent, "Still waiting"));
    assert_eq!((sent.silent, card.silent, ring.silent, ring.reply_to), (false, true, false, Some(card.id)));
    chat.ask("/delegation", "1 active");
    app.api().decide("once");
    assert!(chat.expect(&sent, "I was woken.").silent);
    chat.watch(&ring, |it| it.deleted);
    assert!(chat.shown("Still waiting").is_empty());

    // A wake outlives /flush, and its answer comes although the chat has left the session.
    let (child, parent) = (Gate::default(), Gate::default());
    send_out(titled("Last", [child.hold().and(say("Done.")), say("Never.")]));
    chat.say(&app.script([parent.hold().and(say("Free."))]).prompt);
    parent.await_arrival();
    child.open();
    wait_until("the wake", || chat.ask("/queue", "📥").text.contains("(from the delegation)"));
    chat.ask("/flush", "Kept 1");
    let left = chat.ask("/session new", "New session");
    parent.open();
    chat.expect(&left, "I was woken.");
    assert_eq!((chat.shown("I was woken.").len(), bridge.telegram.refusals()), (3, Vec::new()));
}
