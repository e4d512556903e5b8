//! The OpenCode plugin, in real TUIs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use base64::Engine;
use serde_json::Value;

use crate::support::model::{say, shell};
use crate::support::{
    Api, Chat, Generation, Process, Project, Sandbox, Terminal, free_port, on_both, wait_for, wait_until,
};

on_both!(only_the_windows_tui_is_steered, without_its_program_opencode_is_as_before);

pub fn with_plugin(generation: Generation) -> Sandbox {
    let sandbox = Sandbox::new(generation);
    sandbox.run("agentp", &["plugin", "install"]).stdout_has("Installed the plugin").success();
    sandbox
}

fn entries(sandbox: &Sandbox) -> Vec<(PathBuf, Value)> {
    let files = fs::read_dir(sandbox.home.join(".local/state/agentp/announced")).into_iter().flatten().flatten();
    let stored = files.map(|it| it.path()).filter(|it| it.extension().is_some_and(|it| it == "json"));
    stored.filter_map(|path| Some((path.clone(), serde_json::from_slice(&fs::read(path).ok()?).ok()?))).collect()
}

fn await_entries(sandbox: &Sandbox, count: usize) {
    wait_until(&format!("{count} announced OpenCodes"), || entries(sandbox).len() == count);
}

/// An OpenCode that a user has started on a terminal, once the plugin has announced it.
struct Opened<'a> {
    terminal: Terminal<'a>,
    file: PathBuf,
    process: Process,
    url: String,
    password: String,
}

fn open<'a>(project: &Project<'a>, line: &str) -> Opened<'a> {
    let before = entries(project.sandbox);
    let terminal = project.terminal(line);
    let (file, entry) = wait_for("its entry", || entries(project.sandbox).into_iter().find(|it| !before.contains(it)));
    let process = project.sandbox.processes("opencode").into_iter().find(|it| entry["pid"] == it.pid).unwrap();
    let login = |name: &str| entry["server"][name].as_str().unwrap().to_string();
    Opened { terminal, file, process, url: login("url"), password: login("password") }
}

fn open_tui<'a>(project: &Project<'a>) -> Opened<'a> {
    let opened = open(project, "opencode");
    opened.terminal.await_text("Build");
    opened
}

/// Makes a session whose screen shows `answer`.
fn session(project: &Project, api: &Api, title: &str, answer: &str) -> String {
    let id = api.create_session(title);
    api.converse(&id, &project.script([say(answer)]).prompt);
    id
}

fn converse(project: &Project, arguments: &[&str], answer: &str) {
    project.agentp(arguments).stdin(project.script([say(answer)]).prompt).stdout(format!("{answer}\n")).success();
}

fn stream(opened: &Opened, path: &str) -> impl Iterator<Item = String> + use<> {
    let login = base64::engine::general_purpose::STANDARD.encode(format!("opencode:{}", opened.password));
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(crate::support::PATIENCE)).build();
    let request = agent.new_agent().get(format!("{}{path}", opened.url));
    let response = request.header("authorization", format!("Basic {login}")).call().unwrap();
    let mut lines = BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("server.connected"));
    lines
}

#[test]
fn installing_touches_only_our_own_files() {
    let sandbox = Sandbox::new(Generation::One);
    let plugin = |verb| sandbox.run("agentp", &["plugin", verb]);
    let listing = || sandbox.folder(".config").shell("find . -type f -exec cksum {} + | sort").text();
    sandbox.write(".config/opencode/plugins/agentp.js", "// mine\n");
    let before = listing();
    plugin("install").failure("agentp.js is not agentp's");
    plugin("uninstall").stdout_has("not installed").success();
    assert_eq!(listing(), before);

    let plugins = sandbox.folder(".config/opencode/plugins");
    plugins.shell("mv agentp.js mine.js").success();
    let before = listing();
    plugin("install").stdout_has(".config/opencode").success();
    let installed = listing();
    assert!(before.lines().all(|it| installed.contains(it)) && plugins.has("agentp/tui.js"));
    plugins.write("agentp.js", plugins.read("agentp.js") + "// an older one\n");
    plugin("install").stdout_has("Installed").success();
    assert_eq!(listing(), installed);
    plugin("uninstall").stdout_has("Removed").success();
    assert!(listing() == before && !plugins.has("agentp"));

    plugin("install").env("OPENCODE_CONFIG_DIR", sandbox.home.join("other")).stdout_has("other").success();
    assert!(sandbox.folder("other").has("plugins/agentp.js"));
    sandbox.run("agentp", &["plugin"]).failure("say install, uninstall");
    plugin("toast").failure("TEXT is missing");
}

#[test]
fn a_plain_tui_is_a_server_like_any_other() {
    let sandbox = with_plugin(Generation::One);
    let app = sandbox.project("my äpp");
    let tui = open_tui(&app);
    let api = Api::new(&app, &tui.url, &tui.password);
    assert_eq!(fs::metadata(&tui.file).unwrap().permissions().mode() & 0o777, 0o600);
    for wrong in ["", &sandbox.password] {
        assert_eq!(Api::new(&app, &tui.url, wrong).try_send("GET", "/session", &Value::Null).0, 401);
    }

    let streams = ["/event", "/global/event"].map(|path| stream(&tui, path));
    let caller = app.agentp(&[]).stdin(app.script([shell("touch made"), say("PIPED")]).prompt);
    let caller = caller.stdout("PIPED\n").spawn();
    for mut lines in streams {
        assert!(lines.any(|it| it.contains("permission.asked")));
    }
    tui.terminal.await_text("Permission required");
    app.agentp(&["reply", &crate::pending::await_request(&app).0, "once"]).success();
    caller.success();
    tui.terminal.await_text("PIPED");

    // A draft survives a prompt to the session on show, and the TUI follows to another.
    tui.terminal.type_text("half a thought");
    tui.terminal.await_text("half a thought");
    assert_eq!(app.serve(), tui.url);
    converse(&sandbox.folder(""), &[&tui.url], "BY-ADDRESS");
    assert!(tui.terminal.await_text("BY-ADDRESS").contains("half a thought"));
    converse(&app, &["--session", "second", "--new"], "ELSEWHERE");
    assert!(!tui.terminal.await_text("ELSEWHERE").contains("BY-ADDRESS"));

    sandbox.run("ocmux", &["my äpp"]).stdout(format!("{}\n", tui.url)).success();
    assert!(app.ocmux(&["list"]).text().contains(&format!("{}  {}  alive", tui.url, app.directory())));
    assert!(app.ocmux(&["kill"]).output().stderr.contains("quit it there"));
    app.agentp(&["plugin", "toast", "TOASTED"]).success();
    tui.terminal.await_text("TOASTED");
    assert!(sandbox.processes("opencode serve").is_empty() && app.pane("tui").is_none());

    // Reloading the configuration starts the plugin again, and the address stays.
    api.send("POST", "/instance/dispose", serde_json::json!({}));
    converse(&app, &[], "RELOADED");
    assert_eq!((entries(&sandbox).len(), app.serve()), (1, tui.url.clone()));

    assert!(tui.process.signal(libc::SIGSTOP));
    wait_until("a suspended TUI to be passed over", || !app.ocmux(&["list"]).text().contains(&tui.url));
    app.agentp(&["pending"]).success();
    assert!(tui.process.signal(libc::SIGCONT));

    // With no token the plugin starts no runner.
    assert!(sandbox.processes("agentp runner").is_empty());

    // The listener must not keep OpenCode from ending.
    app.agentp(&["plugin", "run", "exit"]).success();
    assert!(!tui.terminal.await_text("[exit 0]").contains("agentp.js"));
    await_entries(&sandbox, 0);
    wait_until("the companion to end", || sandbox.processes("__plugin").is_empty());
}

#[test]
fn a_session_is_prompted_where_it_runs_and_entries_end_with_their_process() {
    let sandbox = with_plugin(Generation::One);
    let app = sandbox.project("app");
    let (first, second) = (open_tui(&app), open_tui(&app));
    assert_eq!(app.serve(), second.url);
    first.terminal.type_text(&app.script([shell("touch made"), say("TYPED")]).prompt);
    first.terminal.await_text("script");
    first.terminal.press("Enter");
    first.terminal.await_text("Permission required");
    assert_eq!(app.serve(), first.url, "the TUI that was used last is the project's");

    // It comes back if only the companion is killed, and leaves at once if OpenCode is.
    assert!(second.process.signal(libc::SIGKILL));
    await_entries(&sandbox, 1);
    let companion = wait_for("one companion", || <[_; 1]>::try_from(sandbox.processes("__plugin")).ok());
    assert!(companion[0].signal(libc::SIGKILL));
    wait_until("a new entry", || app.ocmux(&["list"]).text().contains(&first.url) && !first.file.exists());

    // A server of ours outranks the TUI and is not announced, but the busy session stays where it is.
    assert!(first.process.signal(libc::SIGSTOP));
    wait_until("the TUI to be passed over", || !app.ocmux(&["list"]).text().contains(&first.url));
    let ours = app.serve();
    assert!(first.process.signal(libc::SIGCONT));
    assert!(ours != first.url && app.serve() == ours);
    let waiting = app.terminal(&format!("agentp -n '{}'", app.script([say("QUEUED")]).prompt));
    waiting.await_text("waiting for another turn");
    first.terminal.press("Enter");
    waiting.await_exit(0);
    assert!(first.terminal.await_text("QUEUED").contains("TYPED"));
    assert_eq!(entries(&sandbox).len(), 1);

    let port = free_port();
    let by_hand = sandbox.project("other").start_by_hand(port);
    by_hand.get("/agent");
    wait_until("its entry", || entries(&sandbox).iter().any(|(_, it)| it["server"]["url"] == by_hand.url));
}

#[test]
fn a_tui_with_a_private_server_is_one_too() {
    let sandbox = with_plugin(Generation::Two);
    sandbox.disable_service();
    let app = sandbox.project("app");
    let tui = open_tui(&app);
    let caller = app.agentp(&[]).stdin(app.script([shell("touch made"), say("PIPED")]).prompt);
    let caller = caller.stdout("PIPED\n").spawn();
    Api::new(&app, &tui.url, &tui.password).decide("once");
    caller.success();
    tui.terminal.await_text("PIPED");
    assert_eq!(app.serve(), tui.url);
    app.agentp(&["plugin", "run", "exit"]).success();
    tui.terminal.await_text("[exit 0]");
    await_entries(&sandbox, 0);
    wait_until("the companions to end", || sandbox.processes("__plugin").is_empty());
}

fn only_the_windows_tui_is_steered(generation: Generation) {
    let sandbox = with_plugin(generation);
    let (app, other) = (sandbox.project("app"), sandbox.project("other"));
    app.agentp(&["plugin", "toast", "early"]).failure("no TUI");
    app.serve();
    let api = app.api();
    let mine = session(&app, &api, "mine", "MY-OWN");
    session(&app, &api, "one", "FIRST-SCREEN");
    converse(&app, &["--session", "one"], "SHOWN");
    app.await_tui("SHOWN");
    other.serve();
    other.await_tui("Build");
    await_entries(&sandbox, api.pick(0, 2));
    let screen = |project: &Project| sandbox.tmux(&["capture-pane", "-p", "-t", &project.pane("tui").unwrap()]);
    let pid = || sandbox.tmux(&["display", "-p", "-t", &app.pane("tui").unwrap(), "#{pane_pid}"]);
    let started = pid();

    converse(&app, &["--session", "two", "--new"], "SECOND-SCREEN");
    app.await_tui("SECOND-SCREEN");
    app.agentp(&["plugin", "toast", "<b>TOASTED", "\"ü\""]).success();
    app.await_tui("<b>TOASTED \"ü\"");
    app.agentp(&["plugin", "run", "/Models"]).success();
    app.await_tui("Select model");
    app.agentp(&["plugin", "run", "timeline"]).success();
    app.await_tui("Timeline");
    app.agentp(&["plugin", "run", "nonesuch"]).failure("no command /nonesuch; it takes agents, ");
    assert_eq!(pid(), started, "the pane was restarted");

    let attach = api.pick("attach $OPENCODE_URL", "--server $OPENCODE_URL");
    let elsewhere = app.terminal(&format!("eval \"$(ocmux env)\"; opencode {attach} --session {mine}"));
    elsewhere.await_text("MY-OWN");
    await_entries(&sandbox, api.pick(0, 3));
    converse(&app, &["--session", "one"], "BACK-AGAIN");
    app.await_tui("BACK-AGAIN");
    assert!(elsewhere.screen().contains("MY-OWN"));
    assert!(!["SCREEN", "TOASTED", "Select model", "BACK-AGAIN"].iter().any(|it| screen(&other).contains(it)));
    if generation == Generation::One {
        app.agentp(&["plugin", "run", "exit"]).failure("all would run /exit");
        return;
    }

    app.shell("git worktree add -q ../branch").success();
    let branch = sandbox.folder("projects/branch");
    converse(&branch, &[], "IN-A-WORKTREE");
    app.await_tui("IN-A-WORKTREE");
    assert_eq!(pid(), started, "the pane was restarted");
    branch.agentp(&["plugin", "run", "exit"]).success();
    await_entries(&sandbox, 2);
    app.agentp(&["plugin", "run", "exit"]).failure("no TUI");
    app.agentp(&["plugin", "toast", "STILL-HERE"]).success();
    elsewhere.await_text("STILL-HERE");
    sandbox.run("agentp", &["plugin", "uninstall"]).stdout_has("Removed").success();
    await_entries(&sandbox, 0);
}

fn without_its_program_opencode_is_as_before(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let copy = sandbox.home.join("a \"b\" $c");
    sandbox.run("cp", &[crate::support::binary().to_str().unwrap(), copy.to_str().unwrap()]).success();
    sandbox.folder("").shell(r#"./a\ * plugin install"#).stdout_has("Installed").success();
    fs::remove_file(copy).unwrap();
    let app = sandbox.project("app");
    let terminal = app.terminal("opencode");
    terminal.await_text("Build");
    terminal.type_text(&app.script([say("AS-BEFORE")]).prompt);
    terminal.await_text("script");
    terminal.press("Enter");
    let screen = terminal.await_text("AS-BEFORE").to_lowercase();
    assert!(!screen.contains("plugin") && !screen.contains("enoent"), "{screen}");
    assert!(entries(&sandbox).is_empty());

    if generation == Generation::One {
        // A program that fails holds nothing up, and is tried again.
        let home = sandbox.folder("");
        home.write("failing", "#!/bin/sh\necho >>~/tries; exit 1\n");
        home.shell(r#"install failing 'a "b" $c'"#).success();
        session(&app, &app.start_by_hand(free_port()), "Failing", "AS-BEFORE");
        wait_until("a second try", || home.has("tries") && home.read("tries").len() > 1);
    }
}

on_both!(the_runner_is_kept_up_until_the_user_stops_it);
fn the_runner_is_kept_up_until_the_user_stops_it(generation: Generation) {
    let sandbox = with_plugin(generation);
    let (app, home) = (sandbox.project("app"), sandbox.folder(""));
    let runners = || sandbox.processes("agentp runner").into_iter().filter(|it| it.command.trim() == "agentp runner");
    let status = || serde_json::from_str::<Value>(&home.agentp(&["runner", "status", "--json"]).output().stdout).ok();
    // Companions without their OpenCodes, ten of which would be too much for a small machine.
    let companion = || home.agentp(&["__plugin"]).command().stdin(Stdio::piped()).spawn().unwrap();
    let finish = |mut child: Child| assert!(child.wait().unwrap().success());

    sandbox.write(".config/agentp/env", format!("TELEGRAM_BOT_TOKEN={}\nTELEGRAM_CHAT_ID=7\n", Sandbox::BOT_TOKEN));
    let chat = Chat::on(&sandbox.telegram, 7);
    let hello = chat.say("/help");
    let terminal = app.terminal("opencode");
    terminal.await_text("Build");
    wait_for("the runner", status);
    terminal.type_text(&app.script([shell("touch made"), say("RESUMED")]).prompt);
    terminal.await_text("script");
    terminal.press("Enter");
    let card = chat.expect(&hello, "touch made");

    let crowd: Vec<_> = (0..10).map(|_| companion()).collect();
    let crashed = runners().next().unwrap();
    assert!(crashed.signal(libc::SIGKILL));
    wait_until("the next runner to see it", || {
        !runners().any(|it| it == crashed) && status().is_some_and(|it| it["requests"] == 1)
    });
    assert_eq!(runners().count(), 1);
    wait_until("no zombie", || !crashed.signal(0));
    chat.tap(&card, "Allow once");
    assert!(!terminal.await_text("RESUMED").contains("runner"));
    // A second poller would end the first one's poll with a 409. So does the first poll after a crash.
    assert!(sandbox.telegram.calls().iter().filter(|it| it.status == Some(409)).count() <= 1);

    home.agentp(&["runner", "stop"]).success();
    let late = companion();
    // Only time can show that nothing happens. Each companion looks every two seconds.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    assert_eq!(runners().count(), 0);
    crowd.into_iter().chain([late]).for_each(finish);

    home.agentp(&["runner", "start"]).text();
    let crashed = runners().next().unwrap();
    assert!(crashed.signal(libc::SIGKILL));
    wait_until("the TUI to start another", || runners().any(|it| it != crashed) && status().is_some());
    assert!(!home.has(".local/state/agentp/logs/plugin.log"), "{}", home.read(".local/state/agentp/logs/plugin.log"));
}
