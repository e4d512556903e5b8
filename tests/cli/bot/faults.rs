//! Crashes and outages lose nothing and repeat nothing.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::model::{Gate, say};
use crate::support::{Bridge, Generation, on_both, wait_until};

on_both!(a_crash_loses_and_repeats_nothing);

fn a_crash_loses_and_repeats_nothing(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    chat.ask("/record", "🔴");
    for ends_while_down in [false, true] {
        let gate = Gate::default();
        let scripts =
            [gate.hold().and(say("Turn 1")), say("Turn 2"), say("Turn 3"), say("Turn 4")].map(|it| app.script([it]));
        let asked = chat.say(&scripts[0].prompt);
        gate.await_arrival();
        chat.ask(&scripts[1].prompt, "⏳");
        bridge.crash();
        bridge.run(&app, "agentp", &["--tg", &scripts[3].prompt]).failure("it is not running");
        if ends_while_down {
            gate.open();
            app.api().await_idle(&scripts[0].calls()[0].session);
        }
        let old = chat.draft(&scripts[3].prompt).ago(Duration::from_secs(660)).send();
        chat.say(&scripts[2].prompt);
        bridge.start(&[]);
        assert!(chat.expect(&old, "✅ Reconnected to").silent);
        gate.open();
        chat.expect(&asked, "Turn 3");
        assert!(scripts[3].calls().is_empty());
        let offer = chat.expect(&old, "11 min ago");
        chat.tap(&offer, "Run it now");
        assert!(chat.tap(&offer, "Run it now").contains("already"));
        assert_eq!(chat.expect(&asked, "Turn 4").reply_to, Some(old.id));
        let answers: Vec<_> = chat.shown("Turn ").into_iter().filter(|it| it.id > asked.id).map(|it| it.text).collect();
        assert_eq!(answers, ["Turn 1", "Turn 2", "Turn 3", "Turn 4"]);
        assert_eq!(scripts.map(|it| it.calls().len()), [1; 4]);
    }
    chat.ask("/record continue", "16 messages");

    // A prompt must not run in the session that a skipped command would have left.
    bridge.crash();
    let (switch, meant) =
        (chat.draft("/session new Other").ago(Duration::from_secs(660)).send(), app.script([say("There.")]));
    chat.say(&meant.prompt);
    bridge.start(&[]);
    let offer = chat.expect(&switch, "after a command that did not run");
    chat.tap(&chat.expect(&switch, "11 min ago"), "Run it now");
    chat.expect(&offer, "Other");
    chat.tap(&offer, "Run it now");
    chat.expect(&offer, "There.");
    assert_eq!(app.api().session(&meant.calls()[0].session)["title"], "Other");
}

#[test]
fn a_turn_that_is_reported_as_aborted_does_not_go_on() {
    let bridge = Bridge::shared(Generation::Two);
    let ((app, chat), [first, second]) = (bridge.connected(), [Gate::default(), Gate::default()]);
    let (script, api) = (app.script([first.hold()]), app.api());
    let asked = chat.say(&script.prompt);
    first.await_arrival();
    bridge.crash();
    let session = &script.calls()[0].session;
    api.abort(session);
    api.await_idle(session);
    // As the service does after a restart.
    api.send("POST", &api.route(session, "/synthetic"), json!({"text": app.script([second.hold()]).prompt}));
    second.await_arrival();
    bridge.start(&[]);
    chat.expect(&asked, "❌ The turn was aborted");
    api.await_idle(session);
}

/// A file size limit of 0 makes every write fail, as a full disk does.
fn limit_files(pid: u32, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the new limit outlives the call, and the old one is not asked for.
    assert_eq!(unsafe { libc::prlimit(pid as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) }, 0);
}

#[test]
fn a_full_disk_and_damaged_state_are_named_and_lose_nothing() {
    let bridge = Bridge::shared(Generation::Two);
    let (app, chat) = bridge.connected();
    let (script, refused) = (app.script([say("Stored.")]), app.script([say("No.")]));
    let page = crate::web_access::signed_in(bridge.tool("agentp", &["web"]));
    limit_files(bridge.pid(), 0);
    let asked = chat.say(&script.prompt);
    wait_until("the chat to be told", || !chat.shown("All work waits until it can be stored: cannot write").is_empty());
    let later = bridge.chat(2).ask("/help flush", "All work waits");
    assert!(page("home").contains("all work waits until it can be stored: cannot write"));
    bridge.tool("agentp", &["runner", "status"]).stdout_has("make room").success();
    bridge.run(&app, "agentp", &["runner", "mode", "yolo"]).failure("make room");
    bridge.run(&app, "agentp", &["--tg", &refused.prompt]).failure("make room");
    assert!(script.calls().is_empty());
    limit_files(bridge.pid(), libc::RLIM_INFINITY);
    chat.expect(&asked, "Stored.");
    bridge.chat(2).expect(&later, "/flush");
    chat.ask("/status", "Modes: default permissions");
    assert_eq!((script.calls().len(), chat.shown("All work waits").len()), (1, 1));

    let full = |line: &str| bridge.run(&app, "bash", &["-c", &format!("ulimit -f 0; {line}")]);
    full("agentp $(ocmux) plain").stdout("echo: plain\n").success();
    full("agentp -m mock/other").stdin(&refused.prompt).stderr_has(&refused.prompt).failure("make room");
    full(&format!("opencode-launch {}", refused.prompt)).failure("make room");
    assert_eq!(app.sessions().len(), 1);
    let unusable = bridge.run(&app, "agentp", &[&refused.prompt]).env("XDG_STATE_HOME", app.path.join("README"));
    unusable.failure("set XDG_STATE_HOME");

    let record = fs::read_dir(bridge.folder.join("agentp/projects")).unwrap().next().unwrap().unwrap().path();
    fs::write(record.with_extension("new"), "{\"vers").unwrap();
    fs::rename(record.with_extension("new"), &record).unwrap();
    for program in ["agentp", "opencode-launch"] {
        bridge.run(&app, program, &[&refused.prompt]).failure("is damaged; repair it or move it away");
    }
    wait_until("the status to name it", || bridge.tool("agentp", &["runner", "status"]).text().contains("is damaged"));
    assert_eq!((fs::read_to_string(record).unwrap(), refused.calls().len()), ("{\"vers".into(), 0));
}

#[test]
fn telegrams_faults_only_cost_time() {
    let bridge = Bridge::shared(Generation::Two);
    let ((app, chat), telegram) = (bridge.connected(), &bridge.telegram);
    telegram.fail_next("sendMessage", 429, 1, Some(1));
    telegram.fail_next("sendMessage", 502, 2, None);
    let asked = chat.say("first");
    chat.say("second");
    assert!(chat.expect(&asked, "echo: [Telegram] first").id < chat.expect(&asked, "echo: [Telegram] second").id);

    telegram.refuse_next("sendMessage", 400, "Bad Request: can't parse entities");
    assert!(chat.ask("/help undo", "/undo").entities.is_empty());
    telegram.refuse_next("sendMessage", 400, "Bad Request: SOMETHING_NEW");
    chat.ask("/record", "Telegram refused a message of mine");

    // The answer is ready during an outage, and the bot dies before that ends.
    let gate = Gate::default();
    let script = app.script([gate.hold().and(say("Kept."))]);
    let asked = chat.say(&script.prompt);
    gate.await_arrival();
    telegram.outage(true);
    gate.open();
    wait_until("the job to end", || bridge.tool("agentp", &["runner", "status"]).text().contains(" 0 prompts"));
    bridge.crash();
    telegram.outage(false);
    telegram.set_webhook();
    bridge.start(&[]);
    chat.expect(&asked, "Kept.");
    chat.settle();
    assert_eq!((chat.shown("Kept.").len(), script.calls().len()), (1, 1));
    assert!(bridge.printed().contains("a webhook is taking"));

    telegram.refuse_next("getUpdates", 409, "Conflict: terminated by other getUpdates request");
    chat.settle();
    wait_until("the rival to be named", || bridge.printed().contains("another program is polling"));

    // No edit gets through, so a bot that kept stale ones, or kept to their order, would never send anything else.
    let [first, second] = [Gate::default(), Gate::default()];
    let steps = say("One").and(first.hold()).and(say(", two")).and(second.hold()).and(say(", the end"));
    let asked = chat.say(&app.script([steps]).prompt);
    let progress = chat.find(&asked, |it| it.labels() == ["Stop"] && it.text.ends_with("One"));
    telegram.fail_next("editMessageText", 429, 1000, Some(1));
    let was_refused = |end| {
        let mut refused = telegram.calls().into_iter().filter(|it| it.status == Some(429));
        refused.any(|it| it.params["text"].as_str().unwrap().ends_with(end))
    };
    wait_until("an edit to be refused", || was_refused("One"));
    first.open();
    wait_until("a newer edit to take its place", || was_refused("One, two"));
    chat.settle();
    second.open();
    chat.expect(&asked, "One, two, the end");
    assert!(chat.watch(&progress, |it| it.deleted).text.ends_with("One"));
}
