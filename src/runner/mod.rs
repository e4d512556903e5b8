//! The long-lived core: it watches servers, runs queued work, and knows what every agent waits for.
//!
//! One thread owns all state (`hub`). Everything that blocks runs on other threads and reaches the state through a
//! `Remote`. Front ends plug in as `FrontEnd`s: they ask `Core` for things and hear `Notice`s.

pub mod board;
pub mod control;
mod core;
pub mod delegation;
mod followed;
pub mod gateway;
mod hub;
mod job;
mod jobs;
mod links;
mod modes;
mod remote;
mod scanner;
pub mod seats;
mod work;

use std::path::PathBuf;

pub use self::core::{Core, Notice};
pub use self::hub::{FrontEnd, Health};
pub use self::job::{Job, JobId, JobNews, Obstacle, Task};
pub use self::modes::Modes;
pub use self::remote::{Line, Remote, guarded};
pub use self::work::Stopped;
use crate::error::Result;
use crate::listener::Listener;
use crate::store::{self, Journal};
use crate::{config, log, process};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Mode {
    pub is_foreground: bool,
    /// Whether it uses the bot token. Only one program may, so this decides who takes over from whom.
    pub has_token: bool,
}

pub type FrontEnds = Vec<Box<dyn FrontEnd>>;

/// Runs until it is told to stop, and gives the exit status.
pub fn run(mode: Mode, front_ends: impl FnOnce(&mut Core, &Journal) -> Result<FrontEnds>) -> Result<u8> {
    let _alone = control::become_the_runner(mode)?;
    let journal = Journal::open(&journal_path())?;
    let port = config::number("TGAGENTP_PORT", 0)?;
    let listener = Listener::bind(([127, 0, 0, 1], port).into())?;
    let (remote, tasks) = Remote::new();
    let mut core = Core::open(remote.clone(), &journal, mode, listener.port()?)?;
    let fronts = front_ends(&mut core, &journal)?;
    let published = control::Published::new(mode, core.gateway_port);
    gateway::serve(listener, &published.secret, remote.clone(), &fronts);
    process::on_stop_signal(move |signal| {
        control::note_stop_by_signal(mode, signal);
        remote.post(|hub| hub.core.quit(Ok(0)));
    })?;
    published.publish()?;
    // Whoever sits down from now on tells us.
    core.resume_seats();
    log::info(format!("agentp {} has started, as process {}", env!("CARGO_PKG_VERSION"), published.pid));
    let status = hub::Hub::new(core, fronts, journal).run(&tasks);
    control::unpublish()?;
    log::info("Stopped");
    status
}

fn journal_path() -> PathBuf {
    store::path("runner/journal.jsonl")
}
