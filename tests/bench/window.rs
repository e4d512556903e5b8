//! The commands that need a project's window or its TUI, which `wide` does without.

use crate::measure::{finish, in_turns, row, warm};
use crate::support::{Generation, Sandbox};

const COMMANDS: &[&str] =
    &["ocmux --last", "ocmux next", "ocmux logs", "agentp plugin toast hello", "agentp plugin run help"];

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::new(generation);
        // The shared service has no log of ours.
        sandbox.disable_service();
        let app = sandbox.project("app");
        app.agentp(&["plugin", "install"]).text();
        warm(&app);
        println!("  OpenCode {}", generation as u8);
        for command in COMMANDS {
            let words: Vec<_> = command.split(' ').collect();
            let [times] = in_turns(9, [&|| finish(app.run(words[0], &words[1..]), "", "")]);
            row(&format!("  {command}"), times.median(), "ms");
        }
    }
}
