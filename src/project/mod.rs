//! Which directory, and which server: discovery, the registry, and starting, stopping and reviving.

pub mod address;
mod connect;
pub mod environment;
pub mod files;
pub mod guest;
mod hint;
pub mod host;
pub mod leftovers;
mod lookup;
pub mod machines;
pub mod plain;
pub mod registry;
mod serve;
pub mod servers;
pub mod standing;
pub mod window;

pub use connect::{Connection, Target};
pub use lookup::{Place, Project, ProjectSession, canonical, locate, name_of, upward};
pub use serve::{
    Listed, Served, address_on, describe, is_dead, kill, list, log, reach, resurrect, roots, running, serve,
};

/// Something that a person at a terminal would want to hear while they wait.
pub type Notes<'a> = &'a dyn Fn(String);
