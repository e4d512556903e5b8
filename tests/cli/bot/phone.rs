//! What Telegram's apps let people do besides typing a plain line.

use serde_json::json;

use crate::support::model::{Gate, ask, say, shell};
use crate::support::{Bridge, Generation};

#[test]
fn a_forward_is_somebody_elses_words() {
    let bridge = Bridge::shared(Generation::Two);
    let (_app, chat) = bridge.connected();
    let forward = |text, origin| chat.draft(text).field("forward_origin", origin).send();
    let answer_to = |asked| chat.find(&asked, |it| it.reply_to == Some(asked.id) && it.buttons.is_empty()).text;
    for (text, origin, name) in [
        ("/yolo on", json!({"type": "user", "sender_user": {"id": 9, "first_name": "Ada"}}), "Ada"),
        ("!!", json!({"type": "hidden_user", "sender_user_name": "Bob"}), "Bob"),
        ("/status@other_bot", json!({"type": "channel", "chat": {"id": -9, "title": "News"}}), "News"),
    ] {
        assert_eq!(answer_to(forward(text, origin)), format!("echo: [Telegram] Forwarded from {name}:\n\n{text}"));
    }
    let own = forward("/yolo", json!({"type": "user", "sender_user": {"id": 1}}));
    chat.expect(&own, "Yolo is off");
}

#[test]
fn a_reply_keeps_its_target_wherever_that_is() {
    let bridge = Bridge::shared(Generation::Two);
    let (first, second) = (bridge.served_project(), bridge.served_project());
    bridge.start(&[]);
    let (one, two) = (bridge.topic(7), bridge.topic(8));
    one.connect(&first);
    two.connect(&second);
    let earlier = first.script([say("Earlier.")]);
    let answer = one.ask(&earlier.prompt, "Earlier.");
    for (chat, is_routed) in [(-100, true), (-200, false)] {
        let origin = json!({"type": "user", "sender_user": {"id": 9, "is_bot": true, "username": "a_bot"}});
        let target = json!({"origin": origin, "chat": {"id": chat, "type": "supergroup"}, "message_id": answer.id});
        let script = first.script([say("Seen.")]);
        let reply = two.draft(&script.prompt).field("external_reply", target).field("quote", json!({"text": "Earl"}));
        two.expect(&reply.send(), "Seen.");
        let call = &script.calls()[0];
        assert_eq!(
            call.prompt,
            format!("[Telegram] In response to @a_bot (assistant):\n\n```\nEarl\n```\n\n{}", script.prompt)
        );
        assert_eq!(call.session == earlier.calls()[0].session, is_routed);
    }
}

#[test]
fn a_reply_to_a_file_quotes_its_caption() {
    let bridge = Bridge::shared(Generation::Two);
    let (_app, chat) = bridge.connected();
    let file = chat.draft("/comment see line 3").document("log.txt", b"x").send();
    for reply in ["fix it", "/queue !!"] {
        let echo = chat.reply(&file, reply, "log.txt").text;
        assert_eq!(echo.matches("see line 3").count(), 1, "{echo}");
    }
}

#[test]
fn a_spoken_reply_answers_a_question() {
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_TRANSCRIBE", "cat >/dev/null; echo Grace");
    let (app, chat) = bridge.connected();
    let script = app.script([ask(&[("Name?", &["Ada"], false)]), say("Thanks.")]);
    let card = chat.button(&chat.say(&script.prompt), "Ada");
    let spoken = chat.draft("").voice().reply_to(&card).send();
    let next = chat.find(&spoken, |it| it.text.contains("Thanks.") || it.text.contains("queued"));
    assert!(next.text.contains("Thanks.") && script.calls()[1].body.to_string().contains("Grace"), "{next}");
}

#[test]
fn words_and_punctuation_after_a_command_are_not_lost_or_misread() {
    let bridge = Bridge::shared(Generation::Two);
    let (app, chat) = bridge.connected();
    let card = chat.button(&chat.say(&app.script([shell("touch one"), shell("touch two")]).prompt), "Allow once");
    for text in ["/allow but not in src", "/flush 2", "/undo 3", "//compact keep the API", "/disconnect other"] {
        let asked = chat.say(text);
        let answer = chat.find(&asked, |it| it.reply_to == Some(asked.id));
        assert!(answer.text.contains("takes no words after it, so nothing was done"), "{answer}");
    }
    assert!(!app.has("one"));
    let allowed = chat.reply(&card, "/allow.", "✅ Allowed once");
    chat.button(&card, "Allow once");
    let stop = chat.say("/cancel and use mkdir");
    chat.expect(&stop, "were not sent");
    chat.expect(&allowed, "✅ Cancelled");
    assert!(app.has("one") && !app.has("two"));
}

#[test]
fn an_answer_for_a_closed_topic_goes_to_general() {
    let bridge = Bridge::shared(Generation::Two);
    let app = bridge.served_project();
    bridge.start(&[]);
    let topic = bridge.topic(7);
    topic.connect(&app);
    let gate = Gate::default();
    let asked = topic.say(&app.script([gate.hold().and(say("Not lost."))]).prompt);
    topic.button(&asked, "Stop");
    bridge.telegram.refuse_next("sendMessage", 400, "Bad Request: TOPIC_CLOSED");
    gate.open();
    bridge.chat(-100).expect(&asked, "Not lost.");
}
