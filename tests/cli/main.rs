#[path = "../support/mod.rs"]
mod support;

mod answers;
mod plugin;
mod telegram_api;
mod telegram_text;
