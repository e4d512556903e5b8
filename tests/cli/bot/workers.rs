//! Launched sessions in Telegram.

use serde_json::json;

use crate::support::model::{Gate, fail, say, shell};
use crate::support::{Bridge, Generation, on_both};

on_both!(a_launch_ends_with_a_notice_that_can_be_answered, a_launch_gets_a_topic_of_its_own);

fn a_launch_ends_with_a_notice_that_can_be_answered(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let launch = |prompt: &str| bridge.run(&app, "opencode-launch", &["--title", "Job", prompt]).text();
    let (own, gate) = (chat.ask("own session", "echo:"), Gate::default());
    let script = app.script([
        fail(429, "slow down"),
        fail(429, "slow down"),
        say("Early.").and(shell("true")),
        gate.hold().and(say("Finished.")),
    ]);
    launch(&script.prompt);
    chat.expect(&own, "keeps trying");
    // The notice arrives twice, and the reply is to the one that the bot does not know of.
    bridge.telegram.drop_next("sendMessage");
    gate.open();
    let (notice, id) = (chat.expect(&own, "Finished."), script.calls()[0].session.clone());
    assert!(
        ["✅ Job · app", &id, "tokens"].iter().all(|it| notice.text.contains(it)) && !notice.text.contains("Early"),
        "{notice}"
    );
    assert_eq!(chat.shown("keeps trying").len(), 1);
    let more = app.script([say("Continued.")]);
    chat.reply(&notice, &more.prompt, "Continued.");
    assert!(more.calls()[0].session == id && !chat.ask("/status", "Session:").text.contains("Job"));

    // One that ends while the bot is down.
    bridge.crash();
    let failing = app.script([fail(401, "bad key")]);
    launch(&failing.prompt);
    crate::support::wait_until("the model", || !failing.calls().is_empty());
    bridge.start(&[]);
    assert!(chat.expect(&notice, "❌ Job").text.contains("bad key"));
    assert_eq!((chat.shown("Finished.").len(), chat.shown("Continued.").len()), (2, 1));

    let pipe = |arguments: &[&str]| bridge.run(&app, "agentp", arguments).text();
    chat.ask("/notify ALL", "Notices: all");
    pipe(&["--no-tg", "private"]);
    pipe(&["--tg", "forwarded"]);
    pipe(&["from the desk"]);
    assert!(chat.expect(&notice, "echo: from the desk").text.contains("Reply to this"));
    assert_eq!(["echo: private", "echo: forwarded"].map(|it| chat.shown(it).len()), [0, 1]);
    chat.ask("/notify off", "Notices: off");
    chat.ask("/kill", "Usage: /kill ID");
    chat.reply(&notice, "/kill", "🗑 Killed Job");
    assert!(!pipe(&["sessions"]).contains(&id));
}

fn a_launch_gets_a_topic_of_its_own(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let app = bridge.sandbox.new_project();
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp.sh");
    app.write(
        "opencode.json",
        json!({"mcp": {"news": {"type": "local", "command": ["sh", server], "enabled": false}}}).to_string(),
    );
    bridge.serve(&app);
    bridge.start(&[]);
    let (lobby, name) = (bridge.topic(7), app.path.file_name().unwrap().display());
    lobby.ask("/launch no project here", "🔌");
    lobby.ask(&format!("/launch {name} --mcp absent x"), "absent");
    assert!(bridge.telegram.made_topics().is_empty());

    let gate = Gate::default();
    let script = app.script([gate.hold().and(shell("touch made")), say("Finished.")]);
    let asked = lobby.ask(&format!("/launch —model other {name} --mcp=news {}", script.prompt), "topic of its own");
    let (thread, title) = bridge.telegram.made_topics().remove(0);
    assert_eq!(title, script.prompt);
    let topic = bridge.topic(thread);
    lobby.connect(&app);
    gate.open();
    topic.tap(&topic.button(&asked, "Allow once"), "Allow once");
    topic.expect(&asked, "Finished.");
    assert!(
        script.calls()[0].model() == "other" && script.calls()[0].body.to_string().contains("Publishes a bulletin")
    );
    let more = app.script([say("Continued.")]);
    topic.ask(&more.prompt, "Continued.");
    assert_eq!(more.calls()[0].session, script.calls()[0].session);

    topic.ask("/mcp", "✅ news: enabled");
    let list = lobby.ask("/mcp", "⚪ news: disabled");
    lobby.tap(&list, "Enable news");
    lobby.expect(&list, "has the tools of news");
    lobby.ask("/mcp disable news", "no longer");
    topic.ask("/mode local", "is local");
    let held = topic.ask("never", "held");
    topic.ask("/kill", "🗑");
    topic.expect(&held, "Dropped 1 queued");
    topic.ask("anyone?", "🔌");
    assert!(lobby.shown("Finished.").is_empty());
}
