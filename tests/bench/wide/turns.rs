//! Turns: in a long session, many at once, and with a large answer.

use super::{LONG, SHORT, World};
use crate::measure::finish;
use crate::support::model::{Gate, say};
use crate::support::wait_until;

pub fn run(world: &World) {
    let ((app, chat), session) = (world.owned(LONG), &world.long_session);
    let api = app.api();
    world.time("(a bare turn in the long session)", || api.converse(session, "hi"));
    world.time("agentp, there", || finish(app.agentp(&["--session", session]), "hi", "echo: hi"));
    world.time("a message, there", || chat.ask("hi", "echo:"));

    let crowd = &world.chats[2..2 + world.size * 2];
    world.sample("2 or 20 messages at once, until all run", || {
        let gate = Gate::default();
        crowd.iter().for_each(|it| drop(it.say(&app.script([gate.hold().and(say("Done."))]).prompt)));
        gate.await_arrivals(crowd.len());
    });
    wait_until("the crowd", || crowd.iter().all(|it| !it.shown("Done.").is_empty()));

    let (app, chat) = world.owned(SHORT);
    let api = app.api();
    let large = || app.script([say("A line of *text*, é.\n".repeat(world.size * 47_000))]).prompt;
    world.sample("(a bare turn with a 1 or 10 MB answer)", || api.converse(&api.create_session("Large"), &large()));
    world.sample("agentp, with that answer", || finish(app.agentp(&["--fresh"]), &large(), "A line"));
    chat.ask("/session new", "New session");
    world.sample("a message, with that answer", || chat.find(&chat.say(&large()), |it| it.file.is_some()));
    chat.ask("/session new", "New session");
}
