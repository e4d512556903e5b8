#[path = "../support/mod.rs"]
mod support;

mod answers;
mod attach;
mod launch;
mod plugin;
mod telegram_api;
mod telegram_text;
mod worktrees;
