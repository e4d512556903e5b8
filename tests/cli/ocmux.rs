//! Projects in tmux. A server and a TUI cost seconds, so each test takes its sandbox through several scenes.

use serde_json::{Value, json};

use crate::support::model::{say, shell};
use crate::support::{Bridge, Generation, Project, Sandbox, on_both, wait_until};
use crate::vim;

/// Each of these characters means something to tmux, a shell or a URL.
const AWKWARD: &str = "C#Sharp #[é] 'a' \"$b\" 5%d;";

fn listed(project: &Project) -> Vec<Value> {
    project.ocmux(&["list", "--json"]).json()
}

fn describe_pane(project: &Project, role: &str, format: &str) -> String {
    project.sandbox.tmux(&["display", "-p", "-t", &project.pane(role).unwrap(), format]).trim_end().into()
}

on_both!(a_project_from_start_to_stop);
fn a_project_from_start_to_stop(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    sandbox.write(".tmux.conf", "set -g base-index 1\nset -g pane-base-index 1\n");
    sandbox.tmux(&["new-session", "-d", "-s", "Opencode-notes", "-n", "notes", "cat"]);
    let app = sandbox.project(AWKWARD);
    let address = two_starts_make_one_window(&app);
    every_name_of_the_project_gives_its_address(&app, &address);
    vim::filters_keep_or_replace_the_selection(&app);
    the_tui_moves_only_with_the_session(&app);
    a_switch_restores_the_tui(&app, &address);
    a_worktree_has_its_own_sessions_on_the_same_server(&app);
    kill_leaves_nothing(&app);
    assert_eq!(sandbox.tmux(&["list-windows", "-a", "-F", "#S #W"]), "Opencode-notes notes\n");
}

fn two_starts_make_one_window(app: &Project) -> String {
    let starts = [&["serve"][..], &[]].map(|arguments| app.ocmux(arguments).stdout_has("http://127.0.0.1:").spawn());
    let [first, second] = starts.map(|it| it.success().stdout);
    assert_eq!(first, second);
    let windows = app.sandbox.tmux(&["list-windows", "-t", "=Opencode", "-F", "#I #W"]);
    assert_eq!(windows, format!("1 {}\n", app.directory()));
    let hint: Value = serde_json::from_str(&app.read(".ocmux.json")).unwrap();
    assert_eq!((&hint["url"], &hint["window_index"]), (&json!(first.trim_end()), &json!(1)));
    app.shell("git status --porcelain").success();
    first.trim_end().into()
}

fn every_name_of_the_project_gives_its_address(app: &Project, address: &str) {
    let (home, line) = (app.sandbox.folder(""), format!("{address}\n"));
    std::os::unix::fs::symlink(&app.path, home.path.join("list")).unwrap();
    for arguments in [&[AWKWARD][..], &["--", "list"], &["--last"], &["new", app.directory()]] {
        home.ocmux(arguments).stdout(&line).success();
    }
    let below = app.folder("src/deep");
    for arguments in [&[][..], &["serve", "--git"], &["--GIT", "serve"]] {
        below.ocmux(arguments).stdout(&line).success();
    }
    below.ocmux(&["serve"]).stdin("no\n").stderr_has("[y/N]").success();
    home.ocmux(&["--last", "-l"]).stdout(format!("{address} → {}\n", app.directory())).success();
    assert_eq!(
        listed(app),
        [json!({"url": address, "directory": app.directory(), "status": "alive", "state": "idle", "machine": null})]
    );
    let table = home.ocmux(&["list"]).stdout_has(&format!("\n{address}  {}  alive\n", app.directory())).success();
    assert_eq!(table.stdout.find("Directory"), Some(address.len() + 2));
    app.shell(r#"eval "$(ocmux env)" && printf %s "$OCMUX_DIRECTORY""#).stdout(app.directory()).success();
    assert!(!app.ocmux(&["logs"]).text().contains(&app.sandbox.password));

    home.agentp(&[address, "from afar"]).stdout("echo: from afar\n").success();
    app.await_tui("echo: from afar");
    home.agentp(&["from cron"]).failure("-C DIR");
    let screen = home.terminal("agentp 'from a person'").await_exit(0);
    assert!(screen.contains("the only running project") && screen.ends_with("echo: from a person\n"), "{screen}");
}

fn the_tui_moves_only_with_the_session(app: &Project) {
    app.agentp(&["--session", "Second", "--new", "in the second"]).stdout_has("").success();
    app.await_tui("echo: in the second");
    app.sandbox.tmux(&["send-keys", "-t", &app.pane("tui").unwrap(), "-l", "my draft"]);
    app.await_tui("my draft");
    app.agentp(&["--fresh", "on the side"]).stdout_has("").success();
    app.shell("agentp $(ocmux) 'still here'").stdout_has("").success();
    app.await_tui("echo: still here");
    app.await_tui("my draft");
}

fn a_switch_restores_the_tui(app: &Project, address: &str) {
    let sandbox = app.sandbox;
    let pid = describe_pane(app, "tui", "#{pane_pid}");
    assert!(sandbox.processes("").iter().any(|it| it.pid.to_string() == pid && it.signal(libc::SIGKILL)));
    wait_until("the TUI to end", || describe_pane(app, "tui", "#{pane_dead}") == "1");
    sandbox.tmux(&["new-window", "-t", "=Opencode:", "-n", "mine", "cat"]);
    app.ocmux(&["--last"]).stdout("ocmux:failed\n").failure("no project's window is selected");
    for _ in 0..2 {
        app.ocmux(&[]).stdout(format!("{address}\n")).success();
        let is_in_front = "#{window_active}#{pane_active}#{||:#{window_zoomed_flag},#{==:#{window_panes},1}}";
        assert_eq!(describe_pane(app, "tui", is_in_front), "111");
    }
    sandbox.tmux(&["kill-window", "-t", "=Opencode:mine"]);
    app.await_tui("echo: still here");
}

fn a_worktree_has_its_own_sessions_on_the_same_server(app: &Project) {
    app.shell("git worktree add -q ../branch").success();
    let (branch, server) = (app.sandbox.folder("projects/branch"), app.api().url);
    let address = branch.ocmux(&[]).text();
    assert!(address.starts_with(&format!("{server}/@")) && address != app.ocmux(&[]).text(), "{address}");
    let script = app.script([shell("echo >made"), say("Made in the worktree.")]);
    app.agentp(&[address.trim_end(), &script.prompt]).stdout("Made in the worktree.\n").success();
    assert!(branch.has("made") && !app.has("made"));
    assert_eq!((branch.sessions().len(), listed(app).len()), (1, 1));
    app.await_tui("Made in the worktree.");
}

fn kill_leaves_nothing(app: &Project) {
    let sandbox = app.sandbox;
    let call = app.agentp(&[&app.script([shell("sleep 7002")]).prompt]).stderr_has("Error: ").spawn();
    wait_until("the command to start", || !sandbox.processes("sleep 7002").is_empty());
    app.ocmux(&["kill"]).success();
    call.status(1);
    let is_anothers = |command: &str| command.starts_with("tmux") || command == "cat" || command.contains("--service");
    assert_eq!(sandbox.processes("").into_iter().find(|it| !is_anothers(&it.command)), None);
    assert_eq!(sandbox.processes("--service").len(), usize::from(sandbox.generation == Generation::Two));
    assert!(!app.has(".ocmux.json"));
    app.ocmux(&["list"]).stdout("No opencode servers running.\n").success();
    app.ocmux(&["kill"]).stdout("ocmux:failed\n").failure("not served");
}

#[test]
fn a_dead_project_leaves_its_port_and_window_number_to_another() {
    let sandbox = Sandbox::new(Generation::One);
    sandbox.add_serve_arguments(&format!("--port {}", sandbox.default_port));
    let [first, second] = ["a/app", "b/app"].map(|name| sandbox.project(name));
    let (address, bridge) = (first.serve(), Bridge::new(&sandbox));
    bridge.start(&[]);
    let chat = bridge.chat(1);
    chat.connect(&first);
    chat.ask("while it lives", "echo:");
    sandbox.tmux(&["kill-server"]);
    wait_until("all to end with tmux", || sandbox.processes("").iter().all(|it| it.command.contains("tgagentp")));
    first.ocmux(&["list"]).stdout_has("  dead\n").success();

    assert_eq!(second.serve(), address);
    sandbox.run("ocmux", &["app"]).stdout("ocmux:failed\n").stderr_has(first.directory()).failure(second.directory());
    first.shell("agentp $(ocmux) misrouted").failure("ocmux failed");
    // The bot watches the port's new server, which could read the old one's sessions.
    bridge.chat(2).connect(&second);
    assert!(chat.ask("misrouted by the bot", "queued at position 1").labels().contains(&"Resurrect"));
    chat.ask("/status", "❌ unreachable");
    first.ocmux(&["kill"]).success();
    // Now nothing records where the first project ran, and the second is on the default port.
    bridge.crash();
    bridge.start(&[]);
    assert!(chat.ask("misrouted after a restart", "queued at position 2").labels().contains(&"Resurrect"));
    bridge.crash();
    assert!(sandbox.model.calls("misrouted").is_empty());
    assert_eq!(
        listed(&second),
        [json!({"url": address, "directory": second.directory(), "status": "alive", "state": "idle", "machine": null})]
    );

    let before = sandbox.processes("opencode serve");
    second.ocmux(&["resurrect", "--print-logs"]).stdout(format!("{address}\n")).success();
    let after = sandbox.processes("opencode serve");
    assert!(matches!(&after[..], [it] if it.command.contains("--print-logs") && !before.contains(it)), "{after:?}");
    second.ocmux(&["logs"]).stdout_has("listening on").success();
}

#[test]
fn a_failure_prints_a_word_that_agentp_refuses() {
    let sandbox = Sandbox::new(Generation::One);
    let (app, plain) = (sandbox.project("app"), sandbox.folder("plain"));
    for (arguments, complaint) in [
        (&["typo"][..], "'typo' is no directory"),
        (&["--new"], "ocmux serve"),
        (&["--kill"], "ocmux kill"),
        (&["serve", "kill"], "out of place"),
        (&[".", "."], "too many"),
        (&["list", "."], "too many"),
        (&["--last", "."], "too many"),
        (&["--git"], "does not go with"),
        (&["serve", "--git", "--GIT"], "together"),
        (&["serve", "--git", plain.directory()], "not in a git repository"),
        (&["serve", "/"], "not a project"),
        (&["resurrect"], "not served"),
        (&["logs"], "no log yet"),
    ] {
        app.ocmux(arguments).stdout("ocmux:failed\n").failure(complaint);
    }
    app.shell("agentp $(ocmux typo)").stdin("kept").stderr_has("kept\nError: ").failure("nothing was sent");
    assert!(!app.terminal("ocmux typo").await_exit(1).contains("ocmux:failed"));

    sandbox.add_serve_arguments("--no-such-flag");
    app.ocmux(&["serve"]).stdout("ocmux:failed\n").stderr_has("--hostname").failure("`opencode serve`");
    assert!(listed(&app).is_empty() && !app.has(".ocmux.json"));
    wait_until("nothing to be left", || sandbox.processes("").is_empty());
}
