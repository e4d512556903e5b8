//! Crashes and outages lose nothing and repeat nothing.

use std::time::Duration;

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
}
