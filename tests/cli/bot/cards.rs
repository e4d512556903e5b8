//! Permissions and questions on the phone.

use crate::support::model::{Gate, ask, say, shell, subagent, write_file};
use crate::support::{Bridge, Generation, on_both};

on_both!(permissions_are_told_apart_and_outlive_a_crash, questions_take_taps_and_words, long_requests_are_shown_whole);

fn permissions_are_told_apart_and_outlive_a_crash(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let card = |after, name: &str| chat.find(after, |it| it.text.contains(name) && it.labels().contains(&"Reject"));
    let asked = chat.say(&app.script([shell("touch one").and(shell("touch two"))]).prompt);
    let (one, two) = (card(&asked, "touch one"), card(&asked, "touch two"));
    assert!(one.text.starts_with("🔐 app") && one.text.contains("“Always” would allow: touch *"), "{one}");
    chat.settle();
    bridge.crash();
    bridge.start(&[]);
    chat.tap(&two, "Allow once");
    chat.watch(&two, |it| it.buttons.is_empty() && it.text.ends_with("✅ Allowed once"));
    assert!(chat.tap(&two, "Always allow").contains("already"));
    chat.reply(&two, "/allow", "already been answered");
    chat.reply(&one, "use another name", "⛔ Rejected");
    assert!(chat.expect(&asked, "result:").id > two.id && app.has("two") && !app.has("one"));
    assert_eq!(chat.shown("🔐").len(), 2);

    // One that arises while the bot is down, from a sub-agent of the pipe's, and is answered at the desk.
    let gate = Gate::default();
    let child = app.script([gate.hold().and(shell("touch three")), say("Child done.")]);
    let parent = app.script([subagent(&child.prompt), say("Over.")]);
    let caller = bridge.run(&app, "agentp", &[&parent.prompt]).stdout("Over.\n").spawn();
    gate.await_arrival();
    bridge.crash();
    gate.open();
    crate::support::wait_until("the request", || !app.api().permissions().is_empty());
    let blind = chat.say("/allow");
    bridge.start(&[]);
    let three = card(&asked, "touch three");
    chat.find(&blind, |it| it.reply_to == Some(blind.id) && !it.text.contains("Allowed"));
    assert!(!app.has("three"));
    app.api().decide("once");
    chat.watch(&three, |it| it.deleted);
    caller.success();

    let asked = chat.say(&app.script([shell("touch four")]).prompt);
    card(&asked, "touch four");
    chat.ask("/answer 1", "No question is pending");
    chat.ask("/reject", "⛔ Rejected: ");
    chat.expect(&asked, "refused, which ended the turn");
    let asked = chat.say(&app.script([shell("touch five")]).prompt);
    let five = card(&asked, "touch five");
    chat.ask("/cancel", "✅ Cancelled");
    chat.watch(&five, |it| it.deleted);
    chat.ask("/allow", "No permission is pending");
    let asked = chat.say(&app.script([shell("touch six"), shell("touch seven"), say("Both.")]).prompt);
    card(&asked, "touch six");
    chat.ask("/always", "Both.");
    assert!(!app.has("four") && !app.has("five") && app.has("seven"));
}

fn questions_take_taps_and_words(generation: Generation) {
    let bridge = Bridge::shared(generation)
        .with("OPENCODE_TELEGRAM_QUICK_REPLIES", "You choose, ")
        .with("TGAGENTP_JOIN_MS", "60000");
    let (app, chat) = bridge.connected();
    let questions = ask(&[
        ("Colours?", &["Red", "Green", "Blue"], true),
        ("Name?", &["Ada"], false),
        ("Size?", &["S", "M"], false),
        ("Speed?", &["Slow"], false),
    ]);
    let script = app.script([say("I need to know.").and(questions), say("Thanks.")]);
    let asked = chat.say(&script.prompt);
    let [colours, name, size, speed] = ["Colours?", "Name?", "Size?", "Speed?"].map(|it| chat.expect(&asked, it));
    assert!(colours.text.contains("assistant: I need to know.") && !name.text.contains("Recent context"), "{colours}");
    assert!(name.text.contains("Question 2/4:") && name.text.contains("⚪ 1. Ada (All Ada)"), "{name}");
    assert_eq!(colours.labels(), ["1. Red", "2. Green", "3. Blue", "Type your own answer", "Done", "You choose"]);
    assert!(chat.tap(&colours, "Done").contains("at least one"));
    ["Blue", "Green", "Red", "Green", "Done"].iter().for_each(|label| drop(chat.tap(&colours, label)));
    chat.watch(&colours, |it| {
        it.text.contains("✅ 1. Red (All Red)\n⚪ 2. Green") && it.text.contains("Recent context")
    });
    chat.tap(&name, "Type your own answer");
    let reply_box = chat.expect(&speed, "Reply with your answer");
    let long = "a".repeat(4000);
    chat.draft(&long).reply_to(&reply_box).send();
    chat.draft("tail").reply_to(&reply_box).send();
    chat.watch(&reply_box, |it| it.deleted);
    chat.ask("/answer 3", "from 1 to 2");
    chat.ask("/answer 1", "✅ S");
    chat.tap(&size, "2. M");
    assert_eq!(script.calls().len(), 1);
    chat.tap(&speed, "You choose");
    chat.expect(&asked, "Thanks.");
    let told = script.calls()[1].tool_results().concat();
    assert!(
        ["Red, Blue", &format!("{long}\ntail"), "\"M\"", "You choose"].iter().all(|it| told.contains(it)),
        "{told}"
    );
    let record = chat.watch(&colours, |it| it.buttons.is_empty());
    assert!(record.text.ends_with("✔️ Answered from Telegram") && !record.text.contains("Recent context"), "{record}");
    chat.watch(&name, |it| it.buttons.is_empty() && it.text.contains("✍️ Your answer: aaa"));

    let unwanted = chat.ask(&app.script([ask(&[("Again?", &["Yes"], false)])]).prompt, "⚪ 1. Yes");
    chat.say("/reject");
    chat.expect(&unwanted, "refused, which ended the turn");
    assert_eq!(bridge.telegram.refusals(), [""; 0]);
}

fn long_requests_are_shown_whole(generation: Generation) {
    let bridge = Bridge::shared(generation).with("TELEGRAM_CHAT_ID", "9");
    let app = bridge.sandbox.new_project();
    app.write("opencode.json", r#"{"permission": {"edit": "ask"}}"#);
    let (chat, hello) = (bridge.chat(9), bridge.chat(9).say("/comment"));
    bridge.start(&[]);
    let command = format!("touch made # {} \u{202e}END", "x ".repeat(3000));
    let content = "a line of the new file\n".repeat(200);
    let script =
        app.script([shell(&command), write_file("short", "one line\n"), write_file("long", &content), say("Over.")]);
    let caller = bridge.run(&app, "agentp", &[&script.prompt]).stdout("Over.\n").spawn();
    let heading = format!("🔐 {} ·", app.path.file_name().unwrap().display());
    let next_card = |after| chat.find(after, |it| it.text.starts_with(&heading) && !it.buttons.is_empty());
    let first = next_card(&hello);
    assert!(chat.expect(&hello, r"x  \u{202e}END").id < first.id && first.text.contains("in full above"));
    chat.tap(&first, "Allow once");
    let second = next_card(&first);
    assert!(second.text.contains("+one line"), "{second}");
    chat.tap(&second, "Allow once");
    let third = next_card(&second);
    // As the default chat, it also gets the cards of other tests.
    let is_whole = |diff: &[u8]| String::from_utf8_lossy(diff).matches("+a line of the new").count() == 200;
    chat.find(&second, |it| it.file.as_ref().is_some_and(|it| is_whole(&it.bytes)));
    chat.tap(&third, "Allow once");
    caller.success();
}
