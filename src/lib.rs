//! OpenCode as a headless engine. `src/README.md` is the map; the supported interface is the command line.

pub mod cli;
mod config;
mod error;
mod git;
pub mod http;
pub mod opencode;
mod process;
pub mod project;
mod store;
pub mod telegram;
mod text;
mod tmux;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
