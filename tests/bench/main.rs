//! `make bench`: our times beside those of peers, taken in turns in one run. `tests/README.md` has the method.

#[path = "../support/mod.rs"]
mod support;

mod bot;
mod delegation;
mod endurance;
mod footprint;
mod launch;
mod measure;
mod ocmux;
mod pipe;
mod scale;
mod web;
mod wide;
mod window;

use std::process::{Command, ExitCode};

/// A subject is a file with a `run` that prints its rows.
const SUBJECTS: &[(&str, fn())] = &[
    ("pipe", pipe::run),
    ("scale", scale::run),
    ("ocmux", ocmux::run),
    ("bot", bot::run),
    ("launch", launch::run),
    ("delegation", delegation::run),
    ("web", web::run),
    ("footprint", footprint::run),
    ("wide", wide::run),
    ("window", window::run),
    ("endurance", endurance::run),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = SUBJECTS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|it| !names.contains(&it.as_str())) {
        eprintln!("Error: there is no subject '{unknown}'; use any of: {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let chosen: Vec<_> =
        SUBJECTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)).collect();
    if let [(name, run)] = chosen[..] {
        println!("\n{name}");
        run();
        return ExitCode::SUCCESS;
    }
    // The stand-ins keep all that they hear, and a large process takes up to 10 ms longer to start each program.
    let run_alone = |name| Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success();
    if chosen.iter().all(|(name, _)| run_alone(name)) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
