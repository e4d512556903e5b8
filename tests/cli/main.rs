#[path = "../support/mod.rs"]
mod support;

mod acp;
mod answers;
mod arguments;
mod attach;
mod delegation;
mod doctor;
mod editor;
mod failures;
mod launch;
mod machines;
mod network;
mod ocmux;
mod packaging;
mod pending;
mod plugin;
mod requests;
mod servers;
mod sessions;
mod settings;
mod stopping;
mod telegram_api;
mod telegram_text;
mod terminal;
mod vim;
mod worktrees;
