//! Chat commands, from the message to the reply.

use super::{FEW_ROUNDS, LONG, MERGING, ROUNDS, SHORT, SPARE_CHAT, World};
use crate::support::model::{say, shell};
use crate::support::telegram::Message;
use crate::support::{Chat, serial};

/// Each with a part of its reply.
const READING: &[(&str, &str)] = &[
    ("/status", "Status:"),
    ("/help", "Turns"),
    ("/start", "Turns"),
    ("/servers", "(alive)"),
    ("/server app0", "Connected"),
    ("/force-switch app0", "Connected"),
    ("/sessions", "Pick one"),
    ("/session Long", "Session:"),
    ("/agents", "build"),
    ("/models mock", "ctx"),
    ("/model main", "Model:"),
    ("/queue", "queue"),
    ("/record flush", "message"),
    ("/diff", "ℹ️"),
    ("/diff all", "ℹ️"),
    ("/todo", "to-do"),
    ("/mcp", "MCP"),
    ("/delegation", ""),
    ("/get README", ""),
];

/// They change something, so they go to a short session in another project. A round goes through them all.
const CHANGING: &[(&str, &str)] = &[
    ("/session new", "New session"),
    ("/session rename Short", "Short"),
    ("/agent build", "build"),
    ("/yolo off", ""),
    ("/mode remote", ""),
    ("/think off", ""),
    ("/notify launched", ""),
    ("/flush", ""),
    ("/cancel", "No turn"),
    ("a message", "echo:"),
    ("/markdown", ""),
    ("/undo", "Undone"),
    ("/redo", "is back"),
    ("another message", "echo:"),
    ("/fork", "ork"),
    ("/compact", "ompacted"),
    ("/note background", "background only"),
    ("//review", "echo:"),
    ("/disconnect", "Disconnected"),
    ("/server app1", "Connected"),
];

impl World<'_> {
    pub(super) fn ask(&self, chat: Chat, command: &str, operands: &str, reply: &str) -> Message {
        self.sample(command, || chat.ask(format!("{command} {operands}").trim_end(), reply))
    }
}

pub fn reading(world: &World) {
    for (command, reply) in READING {
        world.time(command, || world.owned(LONG).1.ask(command, reply));
    }
}

pub fn changing(world: &World) {
    let chat = world.owned(SHORT).1;
    for _ in 0..ROUNDS {
        CHANGING.iter().for_each(|(command, reply)| drop(world.ask(chat, command, "", reply)));
        // It gets no reply, so the next command tells that it is done.
        world.sample("/comment, and one more command", || (chat.say("/comment aside"), chat.settle()));
    }
    for _ in 0..FEW_ROUNDS {
        projects(world);
        workers(world);
    }
}

fn projects(world: &World) {
    let (chat, name) = (world.bridge.chat(SPARE_CHAT), format!("new{}", serial()));
    let stop = || world.bridge.sandbox.folder(&format!("projects/{name}")).ocmux(&["kill"]).success();
    world.ask(chat, "/new", &name, "Connected");
    stop();
    world.ask(chat, "/serve", &name, "Connected");
    world.ask(chat, "/resurrect", "", "Connected");
    chat.ask("/disconnect", "Disconnected");
    stop();
}

fn workers(world: &World) {
    let ((app, chat), slug) = (world.owned(MERGING), format!("job{}", serial()));
    let launch = |command, operands: &str| {
        let asked = world.sample(command, || {
            let asked = chat.say(&format!("{command} {operands}"));
            chat.expect(&asked, "Launched");
            asked
        });
        chat.expect(&asked, "Worked.")
    };
    let plain = launch("/launch", &app.script([say("Worked.")]).prompt);
    world.sample("/kill", || chat.reply(&plain, "/kill", "Killed"));
    let script = app.script([shell(&format!("echo >{slug}")), say("Worked.")]);
    let notice = launch("/launch --worktree", &format!("{slug} {}", script.prompt));
    let offer = world.sample("/merge", || chat.reply(&notice, "/merge", "would land"));
    world.sample("a tap on Merge", || (chat.tap(&offer, "Merge"), chat.expect(&offer, "Merged")));
    chat.reply(&notice, "/kill", "Killed");
}

/// So that a new command cannot be left out.
pub fn check_that_all_are_timed(world: &World) {
    let (calls, rows) = (world.bridge.telegram.calls(), world.rows.borrow());
    let menu = calls.iter().find(|it| it.method.eq_ignore_ascii_case("setMyCommands")).unwrap();
    for name in menu.params["commands"].as_array().unwrap().iter().map(|it| it["command"].as_str().unwrap()) {
        let is_its_row = |what: &str| what.split([' ', ',']).next() == Some(&format!("/{name}"));
        assert!(rows.iter().any(|(what, _)| is_its_row(what)), "/{name} is not timed");
    }
}
