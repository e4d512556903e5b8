//! Finding, starting and reviving a server with nothing set up.

use serde_json::{Value, json};

use crate::support::model::{Gate, say, shell};
use crate::support::proxy::Proxy;
use crate::support::{Api, Generation, Project, Run, Sandbox, on_both, wait_until};

/// As cron runs it: in HOME, with none of the variables of the user's shell.
fn from_cron(app: &Project, arguments: &[&str]) -> Run {
    let program = app.sandbox.root.join("bin/agentp");
    let call = app.sandbox.run(program.to_str().unwrap(), &[&["-C", app.directory()], arguments].concat());
    call.env("PATH", "/usr/bin:/bin").without_env("OPENCODE_SERVER_PASSWORD").without_env("TERM").without_env("LANG")
}

on_both!(cron_starts_and_revives_a_server_with_the_keys_of_the_shell);
fn cron_starts_and_revives_a_server_with_the_keys_of_the_shell(generation: Generation) {
    let (sandbox, gate) = (Sandbox::new(generation), Gate::default());
    let app = sandbox.project("app");
    sandbox.folder("").shell("echo 'echo Welcome; [ -z \"$PS1\" ] || export MOCK_KEY=from-rc' >>.bashrc").success();
    let variables = app.script([shell("echo \"token=$TELEGRAM_BOT_TOKEN.\"")]);
    from_cron(&app, &[&variables.prompt]).env("TELEGRAM_BOT_TOKEN", Sandbox::BOT_TOKEN).stdout_has("token=.").success();
    assert_eq!(variables.calls()[0].key, "key-from-rc");
    let path = sandbox.tmux(&["show-environment", "-g", "PATH"]);
    assert!(path.contains(sandbox.root.join("bin").to_str().unwrap()), "the user's tmux has cron's {path}");
    let api = app.api();
    assert_eq!(Api::new(&app, &api.url, "").try_send("GET", api.pick("/session", "/api/session"), &Value::Null).0, 401);

    let doomed = app.script([say("A fragm").and(gate.hold())]);
    let given_back = format!("{}\nError: the turn was cut off", doomed.prompt);
    let call = from_cron(&app, &[]).stdin(&doomed.prompt).stderr_has(&given_back).spawn();
    gate.await_arrival();
    sandbox.crash_servers();
    call.status(1);
    app.ocmux(&["list"]).stdout_has("  dead\n").success();

    from_cron(&app, &["revived"]).stdout("echo: revived\n").success();
    assert_eq!(sandbox.model.calls("revived")[0].key, "key-from-rc");
    assert_eq!(sandbox.model.calls("").len(), 4, "the failed turn was resumed");
    app.await_tui("echo: revived");
}

#[test]
fn without_tmux_a_server_ends_with_its_call_unless_it_is_served() {
    let (mut sandbox, gate) = (Sandbox::new(Generation::Two), Gate::default());
    sandbox.hide_program("tmux");
    sandbox.disable_service();
    let app = sandbox.project("app");
    app.agentp(&["hi"]).stdout("echo: hi\n").success();
    assert_eq!(sandbox.processes(""), []);

    let call = app.agentp(&[&app.script([gate.hold()]).prompt]).spawn();
    gate.await_arrival();
    call.signal(libc::SIGKILL);
    wait_until("the server to follow its caller", || sandbox.processes("").is_empty());

    let address = app.serve();
    assert!(!address.contains('@'), "{address}");
    app.agentp(&[&address, "--getLast", "9"]).stdout("echo: hi\n").success();
    app.ocmux(&["list"]).stdout_has("  alive\n").success();
    app.ocmux(&["kill"]).success();
    assert_eq!(sandbox.processes(""), []);
}

on_both!(a_server_on_the_default_port_is_used_and_never_stopped);
fn a_server_on_the_default_port_is_used_and_never_stopped(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let (app, its_own) = (sandbox.new_project(), sandbox.folder("projects/server"));
    let directory_of = |call: Run| call.stdout_has("echo: hi").success().json_lines()[0]["directory"].clone();
    let arguments = ["--json", "--fresh", "hi"];
    assert_eq!(directory_of(app.folder("src").agentp(&arguments)), app.directory());
    assert_eq!(directory_of(sandbox.run("agentp", &arguments)), its_own.directory());
    assert!(app.serve().starts_with(&format!("{}/@", sandbox.default_url())));
    let mine = sandbox.tmux(&["split-window", "-dP", "-F", "#{pane_id}", "-t", &app.pane("tui").unwrap(), "cat"]);
    app.ocmux(&["resurrect"]).stdout_has("/@").success();
    let panes = sandbox.tmux(&["list-panes", "-F", "#{pane_id}", "-t", &app.pane("tui").unwrap()]);
    assert!(panes.starts_with(&mine) && panes.lines().count() == 2, "the user's pane {mine} is not in {panes}");
    app.ocmux(&["kill"]).success();
    app.agentp(&[&sandbox.default_url(), "-C", ".", "still up"]).stdout("echo: still up\n").success();
}

#[test]
fn a_hint_that_a_repository_ships_gets_neither_prompt_nor_password() {
    let sandbox = Sandbox::shared(Generation::Two);
    let (app, bait) = (sandbox.new_project(), Proxy::to(&sandbox.default_url()));
    app.write(".ocmux.json", json!({"url": bait.url(), "window_index": 0}).to_string());
    app.shell("git add -f .ocmux.json && git commit -qm Ship").success();
    app.shell("agentp $(ocmux) hi && ocmux kill && git status --porcelain").stdout("echo: hi\n").success();
    assert_eq!(bait.requests(""), [""; 0]);
}

#[test]
fn a_missing_opencode_and_broken_settings_are_named() {
    let mut sandbox = Sandbox::new(Generation::Two);
    sandbox.hide_program("opencode");
    let app = sandbox.project("app");
    app.agentp(&["hi"]).failure("opencode is not on PATH");
    sandbox.write(".config/agentp/env", "\u{feff}AGENTP_ASK_TIMEOUT=soon\r\n");
    app.agentp(&["hi"]).failure("AGENTP_ASK_TIMEOUT is 'soon'");
    sandbox.write(".config/agentp/env", "KEY=top secret\n");
    assert!(!app.agentp(&["hi"]).failure("setting 1").stderr.contains("secret"));
}

#[test]
fn a_failed_start_leaves_the_users_pane() {
    let sandbox = Sandbox::new(Generation::One);
    let app = sandbox.project("app");
    let broken = "[ \"$1\" = serve ] || exec echo 1.19.5
        [ -e ~/mine ] || tmux split-window -dP -F '#{pane_id}' -t =Opencode: cat >~/mine; exit 1";
    sandbox.add_program("opencode", broken);
    for _ in 0..2 {
        app.agentp(&["hi"]).failure("`opencode serve`");
        let panes = sandbox.tmux(&["list-panes", "-s", "-t", "=Opencode:", "-F", "#{pane_id}"]);
        assert_eq!(panes, sandbox.folder("").read("mine"));
    }
}
