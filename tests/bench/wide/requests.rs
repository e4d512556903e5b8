//! What is done to an agent at work: answering it, queueing behind it, and stopping it or its tasks.

use serde_json::json;

use super::{ASKING, FEW_ROUNDS, World};
use crate::delegation::Companion;
use crate::support::model::{Gate, Step, ask, say, shell};
use crate::support::serial;
use crate::support::telegram::Message;

pub fn run(world: &World) {
    let companion = Companion::start(world.owned(ASKING).0);
    for _ in 0..FEW_ROUNDS {
        answers(world);
        stops(world, &companion);
    }
}

fn answers(world: &World) {
    let (app, chat) = world.owned(ASKING);
    // No command comes twice, so "always" spares no later request.
    let permission = || shell(&format!("command{}", serial()));
    let with_card = |step: Step, answer: &dyn Fn(&Message, &str)| {
        let script = app.script([step, say("Over.")]);
        let asked = chat.say(&script.prompt);
        let card = chat.find(&asked, |it| {
            it.labels().iter().any(|it| ["Allow once", "1. Yes"].iter().any(|label| it.contains(label)))
        });
        answer(&card, &script.calls()[0].session);
        chat.expect(&asked, "Over.");
    };
    // The card changes when OpenCode has taken the answer.
    let settled = |card: &Message| chat.watch(card, |it| it.buttons.is_empty());
    let question = ask(&[("Go on?", &["Yes"], false)]);
    for (command, step) in
        [("/allow", permission()), ("/always", permission()), ("/reject why", permission()), ("/answer 1", question)]
    {
        with_card(step, &|card, _| drop(world.sample(command, || (chat.say(command), settled(card)))));
    }
    with_card(permission(), &|card, _| {
        drop(world.sample("a tap on Allow", || (chat.tap(card, "once"), settled(card))))
    });
    with_card(permission(), &|_, session| {
        world.act(session, json!({"reply": [world.first_in(session, "requests"), "once"]}));
    });
    with_card(permission(), &|_, session| {
        world.command(app, "agentp reply", &[world.first_in(session, "requests").as_str().unwrap(), "once"]);
    });
}

fn stops(world: &World, companion: &Companion) {
    let ((app, chat), gate) = (world.owned(ASKING), Gate::default());
    let script = app.script([gate.hold()]);
    chat.say(&script.prompt);
    gate.await_arrival();
    world.ask(chat, "/queue later", "", "Queued");
    chat.ask("/flush", "Dropped 1");

    let [first, second] = [2, 3].map(|arrivals| {
        let reply = companion.delegate(&script.calls()[0].session, &app.script([gate.hold()]).prompt);
        gate.await_arrivals(arrivals);
        let mut words = reply.split(|it: char| !it.is_alphanumeric() && it != '_');
        words.find(|it| it.starts_with("ses_")).unwrap().to_string()
    });
    world.command(app, "agentp delegations read", &[&first]);
    world.command(app, "agentp delegations cancel", &[&first]);
    world.ask(chat, "/delegation cancel", &second, "Stopped");
    world.sample("/cancel, of a running turn", || chat.ask("/cancel", "Cancelled"));
    // The tasks' notices wake this one.
    chat.ask("/session new", "New session");
}
