//! `opencode-launch`, and the commands that take a session by its id.

use serde_json::{Value, json};

use crate::support::model::{Call, Gate, fail, say, shell, subagent, tool};
use crate::support::proxy::Proxy;
use crate::support::{Chat, Generation, Project, Run, Sandbox, free_port, on_both, wait_until};

pub fn launcher(app: &Project, arguments: &[&str]) -> Run {
    app.run("opencode-launch", arguments)
}

#[track_caller]
pub fn id_of(launch: Run) -> String {
    launch.text().lines().next().unwrap().strip_prefix("Session launched: ").unwrap().into()
}

/// What `agentp sessions --all` lists for this project and its worktrees.
#[track_caller]
pub fn listed(app: &Project) -> Vec<Value> {
    let all: Vec<Value> = app.agentp(&["sessions", "--all", "--json"]).json();
    all.into_iter().filter(|it| it["project"] == app.directory()).collect()
}

#[track_caller]
fn state(app: &Project, id: &str) -> Value {
    listed(app).into_iter().find(|it| it["id"] == id).unwrap()["state"].clone()
}

on_both!(a_launch_returns_while_the_work_goes_on);
fn a_launch_returns_while_the_work_goes_on(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let (app, elsewhere, gate) = (sandbox.new_project(), sandbox.folder(""), Gate::default());
    app.agentp(&["mine"]).stdout("echo: mine\n").success();
    let script = app.script([gate.hold().and(shell("echo >ran")), say("Done.")]);
    let below = app.folder("src");
    let launch = launcher(&elsewhere, &["--model", "mock/fast", below.directory(), "do", &script.prompt]);
    let printed = launch.stderr("Note: mock/fast is mock/fast@2025\n").text();
    let id = printed.split_whitespace().nth(2).unwrap();
    let commands = format!("Attach: ocmux open --resume {id}\nKill:   agentp kill {id}\n");
    assert_eq!(printed, format!("Session launched: {id}\nDirectory: {}\n\n{commands}", app.directory()));
    assert_eq!(state(&app, id), "busy");
    elsewhere.agentp(&["wait", "--timeout", "0.2", id]).stderr_has("the session goes on").status(124);

    let waiting = elsewhere.agentp(&["wait", id]).stdout("Done.\n").spawn();
    gate.open();
    waiting.success();
    assert!(app.has("ran"));
    let call = &script.calls()[0];
    assert_eq!((call.model(), call.prompt.trim()), ("fast@2025", &*format!("do {}", script.prompt)));
    assert!(!call.offers("question"), "nobody could answer one");
    app.agentp(&["--getLast", "1"]).stdout("echo: mine\n").success();

    app.api().converse(id, "more");
    elsewhere.agentp(&["wait", id]).stdout("echo: more\n").success();
    assert_eq!(sandbox.model.calls("more").iter().find(|it| it.session == id).unwrap().model(), "fast@2025");
    elsewhere.agentp(&["kill", id]).stdout_has("Killed").success();
    elsewhere.agentp(&["kill", id]).failure("there is no session");
    assert_eq!(listed(&app).len(), 1);
}

on_both!(answers_are_collected_in_order_and_a_failure_hides_none);
fn answers_are_collected_in_order_and_a_failure_hides_none(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let (asking, failing) = (app.script([shell("touch x"), say("First.")]), app.script([fail(401, "bad key")]));
    let first = id_of(launcher(&app, &["--title", "One", &asking.prompt]));
    let second = id_of(launcher(&app, &[&failing.prompt]));
    let piped = launcher(&app, &["--json", "--agent", "Plan", "--title=Three", "-"]).stdin("\u{feff}a\r\nb é\r\n");
    let described = piped.stdout_has("").success().json_lines().remove(0);
    assert_eq!((&described["agent"], &described["directory"]), (&json!("plan"), &json!(app.directory())));
    let third = described["id"].as_str().unwrap();

    let all = app.agentp(&["wait", &first, &second, third]).stderr_has("bad key").stderr_has("1 of 3 sessions");
    let expected = format!("==> {first} One <==\nFirst.\n\n==> {third} Three <==\necho: a\nb é\n");
    let waiting = all.stdout(expected).spawn();
    waiting.await_output(&format!("{first} is waiting for permission"));
    assert_eq!(state(&app, &first), "asking");
    app.api().decide("once");
    waiting.status(1);

    let lines = app.agentp(&["wait", "--json", &format!("{first}\n{second}")]).output().json_lines();
    assert_eq!((&lines[0]["text"], &lines[1]["type"]), (&json!("First."), &json!("error")));
}

on_both!(killing_ends_a_sub_agent_and_its_command);
fn killing_ends_a_sub_agent_and_its_command(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    let child = app.script([shell("sleep 9871")]);
    let id = id_of(launcher(&app, &[&app.script([subagent(&child.prompt)]).prompt]));
    wait_until("the command to run", || !sandbox.processes("sleep 9871").is_empty());
    app.agentp(&["kill", &id, "now"]).failure("agentp -- kill");
    assert!(app.api().is_busy(&id));
    app.agentp(&["kill", &id]).stdout_has(&id).success();
    wait_until("the command to end", || sandbox.processes("sleep 9871").is_empty());
    assert!(listed(&app).is_empty() && !app.api().is_busy(&child.calls()[0].session));
}

fn mcp_config(app: &Project) -> Value {
    let server = |command: &[&str]| json!({"type": "local", "command": command, "enabled": false});
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp.sh");
    let stuck = format!("echo >'{}/.git/stuck'; exec cat 3>&1 >/dev/null", app.directory());
    json!({"mcp": {
        "team.chat": server(&["sh", script]), "broken": server(&["false"]),
        "stuck": server(&["sh", "-c", &stuck]),
    }})
}

on_both!(a_failed_launch_leaves_nothing);
fn a_failed_launch_leaves_nothing(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    let mut config = mcp_config(&app);
    config["agent"] = json!({"lost": {"model": "mock/gone", "description": "Has no model"}});
    app.write("opencode.json", config.to_string());
    app.shell("git add . && git commit -qm Configure && git branch taken").success();
    let prompt = app.script([say("No.")]);
    let prompt = prompt.prompt.as_str();
    let assert_untouched = || {
        app.shell("git branch --format='%(refname:short)'; git worktree list | wc -l")
            .stdout("main\ntaken\n1\n")
            .success();
        assert!(!app.has(".worktrees") && listed(&app).is_empty() && sandbox.model.calls(prompt).is_empty());
    };
    for (arguments, complaint) in [
        (&[][..], "the prompt is missing"),
        (&["."], "is a directory"),
        (&["-"], "the prompt is empty"),
        (&["fix", "the", prompt], "quote the prompt"),
        (&["../nowhere", prompt], "cannot use the directory"),
        (&["--worktree", "../out", prompt], "cannot name a worktree"),
        (&["--worktree", "a.lock", prompt], "no branch called"),
        (&["--worktree", "taken", prompt], "exists already"),
        (&["--worktree", "job", "--model", "mock/nope", prompt], "fast@2025"),
        (&["--model", "nope/main", prompt], "not connected"),
        (&["--agent", "lost", prompt], "mock/gone"),
        (&["--worktree", "job", "--mcp", "slack", prompt], "no MCP server 'slack'"),
        (&["--worktree", "a/b", "--mcp", "team.chat", "--mcp", "broken", prompt], "'broken' did not connect"),
    ] {
        launcher(&app, arguments).failure(complaint);
    }
    let outside = sandbox.folder(&format!("plain-{prompt}"));
    launcher(&outside, &["--worktree", "job", prompt]).failure("not in a git repository");
    assert_untouched();

    let interrupt = |arguments: &[&str]| {
        let launch = launcher(&app, arguments).stderr("Error: interrupted\n").spawn();
        wait_until("the slow step", || std::fs::remove_file(app.path.join(".git/stuck")).is_ok());
        launch.signal(libc::SIGINT);
        launch.status(130);
        assert_untouched();
    };
    interrupt(&["--worktree", "job", "--mcp", "stuck", prompt]);
    let hook = |script: &str| {
        app.write(".git/hooks/post-checkout", format!("#!/bin/sh\n{script}\n"));
        app.shell("chmod +x .git/hooks/post-checkout").success();
    };
    hook("echo >../../.git/stuck; sleep 9872");
    interrupt(&["--worktree", "job", prompt]);
    assert!(sandbox.processes("sleep 9872").is_empty());
    hook("echo the hook says no >&2; exit 1");
    launcher(&app, &["--worktree", "job", prompt]).failure("the hook says no");
    assert_untouched();
}

/// OpenCode 2 would fall back on another model.
#[test]
fn a_prompt_that_is_accepted_but_never_started_is_a_failure() {
    let app = Sandbox::shared(Generation::One).new_project();
    app.write("opencode.json", r#"{"model": "mock/gone"}"#);
    launcher(&app, &["work"]).failure("mock/gone");
    assert!(listed(&app).is_empty());
}

fn has_chat(call: &Call) -> bool {
    call.body.to_string().contains("Publishes a bulletin")
}

on_both!(an_mcp_server_is_for_the_sessions_that_asked_for_it);
fn an_mcp_server_is_for_the_sessions_that_asked_for_it(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.write("opencode.json", mcp_config(&app).to_string());
    let api = app.api();
    let (old, default) = (api.create_session("Old"), api.create_session("Default"));
    let turn = |run: &dyn Fn(&str)| {
        let script = app.script([say("Ok.")]);
        run(&script.prompt);
        script.calls().remove(0)
    };
    let launched = |flags: &[&str]| {
        turn(&|prompt| drop(app.agentp(&["wait", &id_of(launcher(&app, &[flags, &[prompt]].concat()))]).text()))
    };
    let piped = |flags: &[&str]| turn(&|prompt| drop(app.agentp(&[flags, &[prompt]].concat()).text()));
    let is_connected = || api.get(api.pick("/mcp", "/api/mcp")).to_string().contains("\"connected\"");
    let switch = |how: &str| {
        api.send("POST", &format!("{}/mcp/team.chat/{how}", api.pick("", "/api/experimental")), json!({}));
    };

    let (first, second) = (launched(&["--mcp", "Team.Chat", "--mcp=team.chat"]), launched(&["--mcp", "team.chat"]));
    assert!(has_chat(&first) && first.offers("read") && has_chat(&second));
    assert!(!has_chat(&launched(&[])) && !has_chat(&piped(&["--fresh"])));
    assert_eq!(piped(&[]).session, default);
    assert!(!has_chat(&turn(&|prompt| api.converse(&old, prompt))));

    switch("disconnect");
    assert!(has_chat(&piped(&["--session", &first.session])), "a grant outlives its connection");
    let newest = api.create_session("Newest");
    app.agentp(&["kill", &first.session]).text();
    assert!(is_connected());
    app.agentp(&["kill", &second.session]).text();
    assert!(!is_connected());
    assert_eq!(piped(&[]).session, newest);

    switch("connect");
    wait_until("the user's own connection to reach all sessions", || has_chat(&piped(&["--session", &old])));
    let third = launched(&["--mcp", "team.chat"]);
    app.agentp(&["kill", &third.session]).text();
    assert!(is_connected() && has_chat(&piped(&[])));
}

on_both!(opencode_url_names_the_server_and_is_remembered);
fn opencode_url_names_the_server_and_is_remembered(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let (app, proxy) = (sandbox.new_project(), Proxy::to(&sandbox.default_url()));
    // With no server on the default port, only the proxy leads to OpenCode.
    let away = |run: Run| run.env("AGENTP_DEFAULT_PORT", free_port().to_string());
    let id = id_of(away(launcher(&app, &["far"])).env("OPENCODE_URL", proxy.url()));
    away(sandbox.run("agentp", &["wait", &id])).stdout("echo: far\n").success();
    assert_eq!(app.sessions()[0]["id"], id);
    away(sandbox.run("agentp", &["kill", &id])).stdout_has("Killed").success();
    launcher(&app, &["far"]).env("OPENCODE_URL", "nonsense").failure("OPENCODE_URL");
    let closed = format!("http://127.0.0.1:{}", free_port());
    launcher(&app, &["far"]).env("OPENCODE_URL", closed).failure("cannot reach");
    assert!(app.sessions().is_empty());
}

on_both!(without_tmux_the_work_outlives_the_launcher);
fn without_tmux_the_work_outlives_the_launcher(generation: Generation) {
    let sandbox = Sandbox::without_tmux(generation);
    let (app, gate) = (sandbox.project("app"), Gate::default());
    let script = app.script([gate.hold().and(say("Done."))]);
    let launches = ["a", "b", "c"].map(|slug| {
        launcher(&app, &["--json", "--worktree", slug, &script.prompt]).stdout_has("").stderr_has("").spawn()
    });
    let ids: Vec<_> = launches.into_iter().map(|it| it.success().json_lines()[0]["id"].clone()).collect();
    gate.await_arrivals(3);
    assert!(listed(&app).iter().map(|it| &it["state"]).eq([&json!("busy"); 3]));
    assert_eq!(app.ocmux(&["list"]).text().lines().count(), 2, "one project");

    app.ocmux(&["kill"]).success();
    gate.open();
    let home = sandbox.folder("");
    home.agentp(&["wait", ids[0].as_str().unwrap()]).failure("the turn");
    app.shell("git worktree remove .worktrees/b").success();
    home.agentp(&["kill", ids[1].as_str().unwrap()]).stdout_has("Killed").success();

    home.agentp(&["web"]).text();
    let script = app.script([say("Done.")]);
    app.agentp(&["wait", &id_of(launcher(&app, &[&script.prompt]))]).text();
    assert!(script.calls()[0].offers("question"), "the page could answer one");
    home.agentp(&["web", "off"]).text();

    let chat = Chat::on(&sandbox.telegram, 7);
    let hello = chat.say("/help");
    let script = app.script([say("FOR-THE-PHONE")]);
    let launch = launcher(&app, &[&script.prompt]).stderr_has("").env("TELEGRAM_CHAT_ID", "7");
    id_of(launch.env("TELEGRAM_BOT_TOKEN", Sandbox::BOT_TOKEN));
    chat.expect(&hello, "FOR-THE-PHONE");
    let script = app.script([say("Done.")]);
    app.agentp(&["wait", &id_of(launcher(&app, &[&script.prompt]))]).text();
    assert!(script.calls()[0].offers("question"), "the phone could answer one, though this shell has no token");
}

on_both!(an_agent_finds_the_skill_and_launches_a_worker);
fn an_agent_finds_the_skill_and_launches_a_worker(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let app = sandbox.project("app");
    app.agentp(&["plugin", "install"]).text();
    let fan_out = "agentp wait $(opencode-launch --worktree job 'the task' | sed -n 's/^Session launched: //p')";
    let load = tool("skill", json!({"name": "opencode-launch", "id": "opencode-launch"}));
    let script = app.script([load, shell(fan_out), say("Done.")]);
    app.agentp(&[&script.prompt]).stdout("Done.\n").success();
    let calls = script.calls();
    assert!(calls[0].body.to_string().contains("Start other agents on separate tasks"));
    let results = [calls[1].tool_results(), calls[2].tool_results()].concat();
    assert!(results[0].contains("# Launching workers") && results[1].contains("echo: the task"), "{results:?}");
}
