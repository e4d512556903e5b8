//! The runner's memory, threads and descriptors over many turns. Linux only.

use std::time::Duration;
use std::{env, fs, thread};

use crate::measure::resident_memory;
use crate::support::{Bridge, Generation, Sandbox};

/// OpenCode slows down as a session grows.
const TURNS_IN_A_SESSION: usize = 25;

pub fn run() {
    let turns = env::var("TURNS").map_or(5000, |it| it.parse().expect("TURNS must be a number"));
    let sandbox = Sandbox::without_tmux(Generation::Two);
    let bridge = Bridge::new(&sandbox);
    let chats = [bridge.connected().1, bridge.chat(2)];
    chats[1].connect(&bridge.served_project());
    for turn in (2..=turns).step_by(2) {
        let asked = chats.map(|it| it.say("hi"));
        chats.iter().zip(&asked).for_each(|(chat, asked)| drop(chat.expect(asked, "echo:")));
        if turn % (TURNS_IN_A_SESSION * 2) == 0 {
            chats.iter().for_each(|it| drop(it.ask("/session new", "New session")));
            bridge.telegram.forget_history();
        }
        if turn == 100 || turn % (turns / 5) == 0 {
            thread::sleep(Duration::from_secs(1));
            let count = |what| fs::read_dir(format!("/proc/{}/{what}", bridge.pid())).unwrap().count();
            let (memory, threads, descriptors) = (resident_memory(bridge.pid()), count("task"), count("fd"));
            println!("  after {turn:>5} turns: {memory:.1} MB, {threads} threads, {descriptors} descriptors");
        }
    }
}
