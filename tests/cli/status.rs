//! What the agents are doing, as real tmux shows it.

use serde_json::Value;

use crate::support::model::{Gate, say, shell};
use crate::support::{Generation, Project, Sandbox, on_both, wait_until};

on_both!(states_are_shown_and_lead_to_their_agent);

/// The name would run a command, and turn the rest of a menu red, if tmux took it for a format.
const AWKWARD: &str = "-C#S #(touch x) #[fg=red]";

fn window_option(app: &Project, format: &str) -> String {
    app.sandbox.tmux(&["display", "-p", "-t", &app.pane("tui").unwrap(), format]).trim_end().into()
}

#[track_caller]
fn await_mark(app: &Project, state: &str) {
    wait_until(&format!("the mark '{state}'"), || window_option(app, "#{@agentp_state}") == state);
}

#[track_caller]
fn await_status(app: &Project, line: &str) {
    wait_until(&format!("the status {line:?}"), || app.ocmux(&["status"]).text() == line);
}

fn states_are_shown_and_lead_to_their_agent(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let (one, two, gate) = (sandbox.project("one"), sandbox.project(AWKWARD), Gate::default());
    one.ocmux(&["status"]).success();
    one.ocmux(&["next"]).success();
    one.serve();
    two.serve();
    let is_selected = |app: &Project| window_option(app, "#{window_active}") == "1";
    let begin = |app: &Project, title: &str, first| {
        let (api, script) = (app.api(), app.script([first, say("Finished.")]));
        let session = api.create_session(title);
        api.prompt(&session, &script.prompt);
        session
    };

    // Without the runner. The second project has waited longer, in a session that its TUI does not show.
    begin(&one, "Working", gate.hold().and(say("Worked.")));
    begin(&two, "Asking", shell("touch earlier"));
    await_status(&one, "1 busy, 1 waiting\n");
    two.agentp(&["--session", "Other", "--new", "-n", "hello"]).stdout("echo: hello\n").success();
    two.await_tui("echo: hello");
    one.ocmux(&["list"]).stdout_has("alive   busy\n").stdout_has("alive   waiting\n").success();
    begin(&one, "Later", shell("touch later"));
    await_status(&one, "1 busy, 2 waiting\n");
    one.ocmux(&[]).text();
    one.ocmux(&["next"]).success();
    assert!(is_selected(&two));
    two.await_tui("touch earlier");

    one.agentp(&["runner", "start"]).text();
    [&one, &two].iter().for_each(|it| await_mark(it, "waiting"));
    one.ocmux(&["status"]).stdout("1 busy, 2 waiting\n").success();
    // A TUI of OpenCode 1 that starts now has no dialog for the request.
    if generation == Generation::One {
        let pending: Vec<Value> = one.agentp(&["pending", "--json"]).json();
        let open = two.terminal(&format!("ocmux open --resume {}", pending[0]["top"].as_str().unwrap()));
        open.await_text("[y]es");
        open.type_line("y");
        open.await_text("Finished.");
        open.press("C-d");
        open.await_exit(0);
    } else {
        two.api().decide("once");
    }
    one.api().decide("once");
    await_mark(&two, "done");
    await_mark(&one, "busy");
    let listed: Vec<Value> = one.ocmux(&["list", "--json"]).json();
    assert_eq!([&listed[0]["state"], &listed[1]["state"]], ["busy", "done"]);
    assert_eq!(window_option(&one, "#{window_name}"), one.directory());

    // A person in another session, with the snippet read twice, after a line that has no end.
    sandbox.write("snippet", "set -g mouse off");
    one.shell("ocmux tmux-conf >>~/snippet && tmux source ~/snippet && tmux source ~/snippet").success();
    assert_eq!(sandbox.tmux(&["show", "-gv", "status-right"]).matches("ocmux status").count(), 1);
    let client = one.terminal("tmux new-session -s desk");
    client.await_text("1 busy \"");
    let press = |key: &str| ["C-b", key].iter().for_each(|it| client.press(it));
    let is_watched = |app: &Project| window_option(app, "#{window_active_clients}") == "1";
    press("a");
    wait_until("the client to switch", || is_watched(&two));
    await_mark(&two, "");
    client.await_text(" busy 1:");
    press("a");
    wait_until("the message", || sandbox.tmux(&["show-messages"]).contains("message: No agent is waiting or done."));

    gate.open();
    await_mark(&one, "done");
    one.ocmux(&["status"]).success();
    press("A");
    let menu = client.await_text("Projects");
    assert!(menu.contains(" -C#S #(touch x) # [fg=red]") && !one.has("x"), "{menu}");
    client.press("1");
    wait_until("the client to switch", || is_watched(&one));
    await_mark(&one, "");

    // Looking is enough to clear "done", and a runner that stops leaves no mark that will go out of date.
    let (short, long) = (Gate::default(), Gate::default());
    begin(&two, "Short", short.hold());
    begin(&one, "Long", long.hold());
    await_mark(&two, "busy");
    short.open();
    await_mark(&two, "done");
    press("n");
    await_mark(&two, "");
    await_mark(&one, "busy");
    one.agentp(&["runner", "stop"]).success();
    assert_eq!(window_option(&one, "#{@agentp_state}"), "");
    one.ocmux(&["pick"]).stdout("ocmux:failed\n").failure("tmux attach -t Opencode");
}
