//! OpenCode in our own terms. Nothing outside this module knows that it has two generations.

pub mod access;
pub mod catalog;
pub mod changes;
mod common;
mod compaction;
pub mod elsewhere;
pub mod history;
pub mod past;
pub mod pending;
pub mod plugin;
pub mod program;
pub mod rights;
mod server;
pub mod sessions;
pub mod summary;
pub mod turn;
mod types;
pub mod undo;
mod v1;
mod v2;
mod watcher;
mod wire;

pub use server::{Endpoint, Generation, Server};
pub use types::*;
pub use v2::service;
pub use watcher::Watcher;
pub use wire::parse as parse_json;
