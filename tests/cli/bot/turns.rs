//! Prompts, queues, progress and answers.

use serde_json::json;

use crate::support::model::{Gate, fail, say, shell, think};
use crate::support::{Bridge, Generation, on_both};

on_both!(a_message_is_answered_and_a_reply_quotes, busy_means_queued, progress_thinking_and_stopping);

fn a_message_is_answered_and_a_reply_quotes(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let model = &bridge.sandbox.model;
    let first = format!("wow!! {}", app.directory());
    let asked = chat.say(&first);
    let answer = chat.expect(&asked, &format!("echo: [Telegram] {first}"));
    assert_eq!(answer.reply_to, Some(asked.id));
    let calls = model.calls(&first);
    assert!(calls.len() == 1 && calls[0].mentions(r#"[Telegram]{"command":"upload""#), "briefed without a turn");

    let comment = chat.say("/comment has ``` inside");
    chat.reply(&comment, &format!("quoted in {}", app.directory()), "quoted in");
    let prompt = &model.calls(&format!("quoted in {}", app.directory()))[0].prompt;
    assert!(prompt.starts_with("[Telegram] In response to "), "{prompt}");
    assert!(prompt.contains(" (user):\n\n````\n/comment has ``` inside\n````\n\nquoted in"), "{prompt}");

    assert!(chat.reply(&comment, "/queue as a reply", "as a reply").text.contains("/comment has"));

    let steps = app.script([say("Looking.").and(shell("true")), say("Found.")]);
    chat.ask(&steps.prompt, "Looking.\n\nFound.");
    chat.ask(&app.script([fail(401, "bad key")]).prompt, "❌ The turn failed");
    chat.ask(&app.script([say("")]).prompt, "without any text");

    // A reply goes to the session behind the message, and the chat stays in its own.
    chat.ask("/session new Other", "✅ New session: Other");
    chat.reply(&answer, &format!("old {}", app.directory()), "echo:");
    chat.ask(&format!("new {}", app.directory()), "echo:");
    let session_of = |word| model.calls(&format!("{word} {}", app.directory()))[0].session.clone();
    assert!(session_of("old") == calls[0].session && session_of("new") != calls[0].session);
    chat.reply(&answer, "/model other", "✅ Model");
    chat.reply(&answer, "/session rename First", "now called First");
    assert!(chat.reply(&answer, "/status", "Session: First").text.contains("/other"));
    assert!(!chat.ask("/status", "Session: Other").text.contains("/other"));
    assert_eq!(bridge.telegram.refusals(), [""; 0]);
}

fn busy_means_queued(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let gate = Gate::default();
    let slow = chat.say(&app.script([gate.hold().and(fail(401, "no"))]).prompt);
    gate.await_arrival();
    let [one, two, three] = ["one", "two", "three"].map(|it| app.script([say(format!("answer {it}"))]));
    let waiting = chat.ask(&one.prompt, "⏳ Busy, so this is queued at position 1");
    chat.ask("/queue !!", "queued already");
    let unwanted = chat.ask(&format!("/queue {}", two.prompt), "📥 Queued at position 2");
    chat.ask(&format!("/QUEUE\n{}", three.prompt), "position 3");
    chat.tap(&unwanted, "Unqueue");
    chat.ask("/queue", &format!("2 queued:\n1. {}\n2. {}", one.prompt, three.prompt));
    assert!(chat.ask("/status", "⏳ busy").text.contains("Queued: 2"));
    chat.ask("//init", "⏳ The session is busy");
    gate.open();
    let last = chat.expect(&slow, "answer three");
    assert!(chat.expect(&slow, "answer one").id < last.id);
    assert_eq!([one, two, three].map(|it| it.calls().len()), [1, 0, 1]);
    assert!(chat.tap(&waiting, "Unqueue").contains("already"));

    let gate = Gate::default();
    let slow = chat.say(&app.script([say("Before.").and(gate.hold()).and(shell("true")), say("After.")]).prompt);
    gate.await_arrival();
    chat.ask("never", "⏳");
    chat.ask("/flush", "🧹 Dropped 1 queued and 0 held");
    let joiner = app.script([say("Joined.")]);
    let notice = chat.ask(&joiner.prompt, "⏳");
    chat.tap(&notice, "Send now");
    chat.watch(&notice, |it| it.deleted);
    chat.ask("/note by the way", "💉");
    gate.open();
    chat.expect(&slow, "Before.");
    chat.ask("done?", "echo: [Telegram] done?");
    let history = bridge.sandbox.model.calls("done?").into_iter().find(|it| it.mentions(&joiner.prompt)).unwrap();
    assert!(history.mentions("by the way") && !history.mentions("] never"));
    assert_eq!(chat.shown("Before.").len(), 1);
}

fn progress_thinking_and_stopping(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let gate = Gate::default();
    let asked =
        chat.say(&app.script([think("a < b").and(say("So far")).and(gate.hold()).and(say(", the end"))]).prompt);
    let progress = chat.find(&asked, |it| it.labels() == ["Stop"] && it.text.ends_with("So far"));
    assert!(progress.silent && chat.shown("💭").is_empty());
    chat.ask("/think", "Thinking is on");
    chat.expect(&asked, "💭 a < b");
    gate.open();
    assert!(!chat.expect(&asked, "So far, the end").silent);
    chat.watch(&progress, |it| it.deleted);
    // Thoughts come only from the stream, and a turn that ends at once can be read before a slow stream tells of it.
    let gate = Gate::default();
    let quick = app.script([think("quick").and(say("Fast")).and(gate.hold()).and(say("."))]);
    let asked = chat.say(&quick.prompt);
    let thought = chat.expect(&asked, "💭 quick");
    gate.open();
    assert!(thought.id < chat.expect(&asked, "Fast.").id);

    for by_button in [true, false] {
        let gate = Gate::default();
        let asked = chat.say(&app.script([gate.hold().and(shell("echo >ran"))]).prompt);
        gate.await_arrival();
        chat.ask("next", "⏳");
        if by_button {
            chat.tap(&chat.button(&asked, "Stop"), "Stop");
        } else {
            chat.say("/cancel");
        }
        chat.expect(&asked, "✅ Cancelled. The queue goes on with 1 more");
        gate.open();
        chat.expect(&asked, "echo: [Telegram] next");
    }
    // A session is busy for a moment after its answer.
    app.api().await_idle(&quick.calls()[0].session);
    chat.ask("/cancel", "No turn is running");

    // A turn from the desk can be seen and stopped, and is not relayed.
    let gate = Gate::default();
    let script = app.script([gate.hold().and(shell("echo >ran"))]);
    let caller = bridge.run(&app, "agentp", &[&script.prompt]).stderr_has("aborted").spawn();
    gate.await_arrival();
    crate::support::wait_until("the status to say busy", || chat.ask("/status", "Status:").text.contains("⏳ busy"));
    chat.ask("/cancel", "✅ Cancelled.");
    caller.status(1);
    assert!(!app.has("ran"));
    assert!(!bridge.printed().contains("watching"), "it is verbose unasked:\n{}", bridge.printed());
}

#[test]
fn long_answers_and_split_input_arrive_whole() {
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_JOIN_MS", "60000");
    let (app, chat) = bridge.connected();
    let line = "if a < b && c: print(`*.rs`, '😀')\n";
    let source = format!("```py\n{}```\nTHE END", line.repeat(300));
    let last = chat.ask(&app.script([say(&source)]).prompt, "THE END");
    let pieces = chat.shown("print(");
    assert_eq!(pieces.iter().map(|it| it.spans("pre").concat().matches(line.trim()).count()).sum::<usize>(), 300);
    assert!(pieces[0].reply_to.is_some() && pieces[1].reply_to.is_none());

    let huge = format!("# Start\n{}", "word ".repeat(200_000));
    let asked = chat.say(&app.script([say(&huge)]).prompt);
    let file = chat.find(&asked, |it| it.file.is_some()).file.unwrap();
    assert!(file.name.ends_with(".md") && file.bytes == huge.as_bytes());
    let asked = chat.draft("/markdown").reply_to(&last).send();
    assert_eq!(chat.find(&asked, |it| it.file.is_some()).file.unwrap().bytes, source.as_bytes());

    let script = app.script([say("Pasted.")]);
    let head = format!("{} {}", script.prompt, "a".repeat(4095 - script.prompt.len()));
    chat.say(&head);
    let tail = chat.draft("b init").entities(json!([{"type": "code", "offset": 2, "length": 4}])).send();
    chat.expect(&tail, "Pasted.");
    assert_eq!(script.calls()[0].prompt, format!("[Telegram] {head}b `init`"));
    assert_eq!(bridge.telegram.refusals(), [""; 0]);
}

#[test]
fn an_answer_waits_for_a_chat_that_has_moved_on() {
    let bridge = Bridge::shared(Generation::Two);
    let ((app, chat), other) = (bridge.connected(), bridge.served_project());
    let gate = Gate::default();
    let asked = chat.say(&app.script([gate.hold().and(say("First held."))]).prompt);
    gate.await_arrival();
    let second = chat.ask(&app.script([say("Second held.")]).prompt, "⏳");
    chat.connect(&other);
    gate.open();
    chat.find(&second, |it| it.text.contains("has finished") && it.reply_to != Some(asked.id));
    assert!(chat.shown("held.").is_empty());
    let back = chat.connect(&app);
    assert!(chat.expect(&back, "📨 2 messages").id < chat.expect(&back, "First held.").id);
    chat.expect(&back, "Second held.");
}

#[test]
fn modes_switch_from_the_chat() {
    let bridge = Bridge::shared(Generation::Two);
    let (app, chat) = bridge.connected();
    chat.ask("/yolo On", "Yolo is on");
    chat.ask(&app.script([shell("touch one"), say("Over.")]).prompt, "Over.");
    chat.ask("/yolo off", "Yolo is off");
    chat.ask("/mode local", "is local");
    chat.ask("/status", "Modes: default permissions, local control");
    let script = app.script([shell("touch two")]);
    let held = chat.ask(&script.prompt, "🖥");
    assert!(script.calls().is_empty());
    chat.tap(&held, "Take over");
    chat.button(&held, "Allow once");
    assert!(app.has("one") && !app.has("two"));
    chat.ask("/cancel", "✅ Cancelled");
    chat.ask("/mode sideways", "Usage: /mode");

    chat.ask("/mode local", "is local");
    for number in 0..1000 {
        chat.say(&format!("number {number}"));
    }
    let last = chat.say("one too many");
    assert_eq!(chat.expect(&last, "1000 prompts waiting, which is the limit").reply_to, Some(last.id));
    chat.ask("/flush", "Dropped 1000 queued");
}
