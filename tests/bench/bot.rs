//! The bot beside the Node one: an answer, `/status`, cards, memory and idle CPU.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::measure::{Times, in_turns, node_tool, resident_memory, row, row_beside, warm};
use crate::support::model::{Gate, say, shell};
use crate::support::{Bridge, Chat, Generation, Project, Sandbox, wait_until};

const CROWD: usize = 20;

/// Sends the Node bot's calls, whose host is fixed, to the stand-in, and its files in /tmp to its own folder.
const NODE_DETOUR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/detour.cjs");

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::new(generation);
        let (app, bridge) = (sandbox.project("app"), Bridge::new(&sandbox));
        let (_, session) = warm(&app);
        bridge.start(&[]);
        let chat = bridge.chat(1);
        chat.connect(&app);
        println!("  OpenCode {}", generation as u8);
        if generation == Generation::One {
            beside_node(&app, &session, &bridge);
        } else {
            let api = app.api();
            let [bare, turn] = in_turns(30, [&|| api.converse(&session, "hi"), &|| converse(chat)]);
            let [status] = in_turns(30, [&|| status(chat)]);
            row("  added from message to answer", turn.over(&bare), "ms");
            row("  /status", status.median(), "ms");
        }
        cards(&app, chat);
        under_load(&app, chat);
        thread::sleep(Duration::from_secs(2));
        let before = cpu_time(bridge.pid());
        thread::sleep(Duration::from_secs(10));
        row("  CPU time in 10 idle seconds", cpu_time(bridge.pid()) - before, "ms");
    }
}

fn converse(chat: Chat) {
    chat.ask("hi", "echo:");
}

fn status(chat: Chat) {
    chat.ask("/status", "/projects/app");
}

fn beside_node(app: &Project, session: &str, ours: &Bridge) {
    let (theirs, api) = (Bridge::new(app.sandbox), app.api());
    theirs.telegram.take_markup();
    let node = theirs.tool("node", &["-r", NODE_DETOUR, &node_tool("tgagentp")]).spawn();
    wait_until("the Node bot to poll", || {
        theirs.telegram.calls().iter().filter(|it| it.method == "getUpdates").count() > 1
    });
    let chats = [ours.chat(1), theirs.chat(1)];
    chats[1].ask("/server app", "/projects/app");
    // It briefs the agent with a turn, and refuses messages meanwhile.
    thread::sleep(Duration::from_secs(3));
    in_turns(9, [&|| converse(chats[0]), &|| converse(chats[1])]);
    row_beside("  memory after ten turns", resident_memory(ours.pid()), "MB", "Node", resident_memory(node.pid()));
    let [bare, turn, node_turn] =
        in_turns(30, [&|| api.converse(session, "hi"), &|| converse(chats[0]), &|| converse(chats[1])]);
    row_beside("  added from message to answer", turn.over(&bare), "ms", "Node", node_turn.over(&bare));
    let [own, node] = in_turns(30, [&|| status(chats[0]), &|| status(chats[1])]);
    row_beside("  /status", own.median(), "ms", "Node", node.median());
}

fn cards(app: &Project, chat: Chat) {
    let (api, mut shown, mut resumed) = (app.api(), Vec::new(), Vec::new());
    let milliseconds = |from: Instant, to: Instant| to.saturating_duration_since(from).as_secs_f64() * 1000.0;
    for _ in 0..15 {
        let mut events = api.events();
        let asked = chat.say(&app.script([shell("touch made"), say("Made.")]).prompt);
        let raised = events.find(|it| it.contains("permission.asked")).map(|_| Instant::now()).unwrap();
        let card = chat.button(&asked, "Allow once");
        shown.push(milliseconds(raised, card.arrived));
        thread::sleep(Duration::from_millis(200));
        let tapped = Instant::now();
        chat.tap(&card, "Allow once");
        resumed.push(milliseconds(
            tapped,
            events.find(|it| it.contains("permission.replied")).map(|_| Instant::now()).unwrap(),
        ));
        chat.expect(&asked, "Made.");
    }
    row("  from a request's event to its card", Times(shown).median(), "ms");
    row("  from a tap to OpenCode's event", Times(resumed).median(), "ms");
}

fn under_load(app: &Project, chat: Chat) {
    let (api, gate) = (app.api(), Gate::default());
    let sessions: Vec<_> = (0..CROWD).map(|_| api.create_session("Crowd")).collect();
    sessions.iter().for_each(|it| api.prompt(it, &app.script([say("Working").and(gate.hold())]).prompt));
    gate.await_arrivals(CROWD);
    let [busy] = in_turns(30, [&|| status(chat)]);
    row(&format!("  /status while {CROWD} turns run"), busy.median(), "ms");
    gate.open();
    sessions.iter().for_each(|it| api.await_idle(it));
}

/// In milliseconds. Linux only.
fn cpu_time(pid: u32) -> f64 {
    let of_thread =
        |it: fs::DirEntry| fs::read_to_string(it.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok();
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(of_thread).sum::<f64>() / 1e6
}
