#[path = "../support/mod.rs"]
mod support;

mod telegram_api;
mod telegram_text;
