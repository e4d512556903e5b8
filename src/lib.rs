//! OpenCode as a headless engine. `src/README.md` is the map; the supported interface is the command line.

mod bot;
mod calendar;
mod channel;
pub mod cli;
mod config;
mod doctor;
mod error;
mod git;
pub mod http;
mod json;
mod launch;
mod listener;
mod log;
mod logbook;
mod opencode;
mod order;
mod patch;
mod process;
mod project;
mod runner;
mod store;
pub mod telegram;
mod text;
mod threads;
mod tmux;
mod web;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
