#[path = "../support/mod.rs"]
mod support;

mod answers;
mod telegram_api;
mod telegram_text;
