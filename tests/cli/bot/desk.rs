//! The bot beside real tmux windows and TUIs, and servers that die.

use crate::support::model::{Gate, say, shell};
use crate::support::{Bridge, Generation, Sandbox, on_both, wait_until};

on_both!(the_window_follows_and_a_dead_server_comes_back);

fn the_window_follows_and_a_dead_server_comes_back(generation: Generation) {
    let sandbox = Sandbox::new(generation);
    let bridge = Bridge::new(&sandbox);
    let (app, chat) = bridge.connected();
    sandbox.tmux(&["new-window", "-t", "=Opencode:", "-n", "elsewhere"]);
    chat.ask("from the phone", "echo:");
    let shown = || sandbox.tmux(&["display", "-p", "-t", "=Opencode:", "#{window_name}"]);
    wait_until("the window to come forward", || shown().trim() == app.directory());
    app.await_tui("[Telegram] from the phone");

    let gate = Gate::default();
    let cut = app.script([gate.hold().and(shell("echo >ran"))]);
    let asked = chat.say(&cut.prompt);
    gate.await_arrival();
    let scripts = ["One.", "Two."].map(|it| app.script([say(it)]));
    chat.ask(&scripts[0].prompt, "⏳");
    // OpenCode 2's TUI would start the service again by itself.
    sandbox.tmux(&["kill-pane", "-t", &app.pane("tui").unwrap()]);
    sandbox.crash_servers();
    chat.expect(&asked, "cut off");
    gate.open();
    let notice = chat.ask(&scripts[1].prompt, "queued at position 2");
    assert!(notice.text.starts_with("⚠️") && notice.labels().contains(&"Resurrect"), "{notice}");
    chat.ask("/status", "❌ unreachable");
    chat.ask("/servers", "(dead)");
    // The queue moves whoever brings the server back.
    match generation {
        Generation::One => drop(chat.ask("/resurrect", "✅ Connected")),
        Generation::Two => drop(app.serve()),
    }
    assert!(chat.expect(&asked, "One.").id < chat.expect(&asked, "Two.").id);
    assert!(scripts[0].calls()[0].mentions("from the phone") && cut.calls().len() == 1 && !app.has("ran"));
}
