//! `ocmux open`, `nvims`, and the tabs that launches open.

use std::fs;

use crate::launch::{id_of, launcher};
use crate::support::model::say;
use crate::support::{Generation, Sandbox, on_both, poll, wait_for, wait_until};

#[track_caller]
fn await_log(sandbox: &Sandbox, id: &str, step: &str) {
    let log = || fs::read_to_string(sandbox.home.join(".local/state/agentp/logs/attach.log")).unwrap_or_default();
    assert!(poll(|| log().find(&format!("{id} {step}"))).is_some(), "no {step:?} for {id} in:\n{}", log());
}

/// The value of a Vim expression in the Neovim of a pane.
#[track_caller]
fn evaluate(sandbox: &Sandbox, pane: &str, expression: &str) -> String {
    let server = sandbox.tmux(&["display", "-p", "#{socket_path}"]);
    let socket = format!("{}-nvim-{}.sock", server.trim(), &pane[1..]);
    let done = sandbox.run("nvim", &["--headless", "--server", &socket, "--remote-expr", expression]).output();
    // Older versions print it on standard error.
    (done.stdout + &done.stderr).trim().into()
}

fn tab_text(sandbox: &Sandbox, pane: &str, tab: usize) -> String {
    evaluate(sandbox, pane, &format!("join(getbufline(tabpagebuflist({tab})[0], 1, '$'))"))
}

#[track_caller]
fn await_tab(sandbox: &Sandbox, pane: &str, tab: usize, text: &str) {
    let found = poll(|| tab_text(sandbox, pane, tab).find(text));
    assert!(found.is_some(), "tab {tab} does not show {text:?}:\n{}", tab_text(sandbox, pane, tab));
}

on_both!(a_launch_opens_a_tab_and_disturbs_nothing);
fn a_launch_opens_a_tab_and_disturbs_nothing(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let (app, other) = (sandbox.project("it's C#S"), sandbox.project("other"));
    app.agentp(&["mine"]).stdout("echo: mine\n").success();
    let windows = || sandbox.tmux(&["list-windows", "-t", "=desk:", "-F", "#{window_active} #{window_name}"]);
    let pane_in = |project: &crate::support::Project, command: &[&str]| {
        project.run("tmux", &[command, &["-P", "-F", "#{pane_id}"]].concat()).text().trim().to_string()
    };
    let shell = pane_in(&app, &["new-session", "-d", "-s", "desk", "-n", "shell", "-x", "120", "-y", "40"]);
    sandbox.tmux(&["send-keys", "-t", &shell, "-l", "half typed"]);
    other.run("tmux", &["new-window", "-d", "-t", "=desk:", "-n", "other", "nvims"]).success();

    let script = app.script([say("Unseen.")]);
    let unseen = id_of(launcher(&app, &[&script.prompt]));
    await_log(&sandbox, &unseen, "skipped");
    app.agentp(&["wait", &unseen]).text();
    assert!(script.calls()[0].offers("question"), "the project's TUI could answer one");

    let _client = app.terminal("tmux -u attach -t =desk");
    wait_until("a client", || !sandbox.tmux(&["list-clients"]).is_empty());
    let declined = id_of(launcher(&app, &["--no-attach", "declined"]));
    let first = id_of(launcher(&app, &["first job"]));
    await_log(&sandbox, &first, "opened a tab");
    assert_eq!(windows(), "1 shell\n0 other\n0 it's C#S\n");
    let editor = sandbox.tmux(&["display", "-p", "-t", "=desk:{end}", "#{pane_id}"]).trim().to_string();
    await_tab(&sandbox, &editor, 1, "echo: first job");

    sandbox.tmux(&["send-keys", "-t", &editor, ":tabnew", "Enter", "ibefore "]);
    wait_until("the typing", || tab_text(&sandbox, &editor, 2) == "before");
    let second = id_of(launcher(&app, &["--worktree", "job", "--title", "a | \"b\" %", "second job"]));
    await_tab(&sandbox, &editor, 3, "echo: second job");
    sandbox.tmux(&["send-keys", "-t", &editor, "after"]);
    await_tab(&sandbox, &editor, 2, "before after");
    assert!(evaluate(&sandbox, &editor, "bufname(tabpagebuflist(3)[0])").contains(&second));

    app.agentp(&["--session", "moved", "--new", "moving on"]).stdout("echo: moving on\n").success();
    app.await_tui("echo: moving on");
    assert!(tab_text(&sandbox, &editor, 1).contains("echo: first job"));
    assert!(tab_text(&sandbox, &editor, 3).contains("echo: second job"));
    assert_eq!(evaluate(&sandbox, &editor, "tabpagenr('$')"), "3", "none for {declined}");
    assert_eq!(windows().lines().count(), 3);
    assert!(sandbox.tmux(&["capture-pane", "-p", "-t", &shell]).trim_end().ends_with("half typed"));
}

#[test]
fn nvims_listens_only_where_it_takes_nobodys_socket() {
    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    let socket = sandbox.root.join("tmux-nvim-7.sock");
    let nvims = |flags: &[&str]| {
        let report = ["--headless", "--clean", "+call writefile([v:servername, $VISUAL], 'seen')", "+quit"];
        let inside = format!("{},1,0", sandbox.root.join("tmux").display());
        app.run("nvims", &[flags, &report].concat()).env("TMUX", inside).env("TMUX_PANE", "%7")
    };
    let listens_there = |run: crate::support::Run| {
        run.success();
        app.read("seen").lines().next() == socket.to_str()
    };
    fs::write(&socket, "stale").unwrap();
    assert!(listens_there(nvims(&[])) && app.read("seen").ends_with("\nnvim\n"));
    assert!(!listens_there(nvims(&[]).without_env("TMUX")));
    assert!(!listens_there(nvims(&["--listen", sandbox.root.join("own").to_str().unwrap()])));
    let parent = sandbox.root.join("parent");
    let _listeners = [&parent].map(|it| std::os::unix::net::UnixListener::bind(it).unwrap());
    assert!(!listens_there(nvims(&[]).env("NVIM", &parent)));
    let _suspended = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    assert!(!listens_there(nvims(&[])) && socket.exists());
}

on_both!(ocmux_open_runs_the_tui_here);
fn ocmux_open_runs_the_tui_here(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let app = sandbox.new_project();
    app.ocmux(&["open"]).stdout("ocmux:failed\n").failure("needs a terminal");
    assert!(app.terminal("ocmux open -- --no-such-flag").await_exit(1).contains("TUI ended"));
    assert!(app.sessions().is_empty());

    let terminal = app.terminal("ocmux open >id");
    let id = wait_for("the id", || fs::read_to_string(app.path.join("id")).ok().filter(|it| it.ends_with('\n')));
    assert_eq!(app.sessions()[0]["id"], id.trim());
    app.api().converse(id.trim(), "hello there");
    terminal.await_text("echo: hello there");
    terminal.press("C-d");
    terminal.await_exit(0);

    let launched = id_of(launcher(&app, &["--worktree", "job", "far away"]));
    let elsewhere = sandbox.new_project();
    assert!(elsewhere.terminal(&format!("ocmux open --resume {launched} .")).await_exit(1).contains("belongs to"));
    let terminal = elsewhere.terminal(&format!("ocmux open --resume {launched}"));
    terminal.await_text("echo: far away");
    app.api().converse(&launched, "and live");
    terminal.await_text("echo: and live");
    drop(terminal);
    wait_until("the TUI to end with its terminal", || sandbox.processes(&launched).is_empty());
}
