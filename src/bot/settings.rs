//! What the user has set for the bot.

use std::path::PathBuf;
use std::time::Duration;

use super::access::Lists;
use crate::error::{Error, Result, fail};
use crate::telegram::{self, Api};
use crate::{config, json, log, project};

pub struct Settings {
    pub api: Api,
    pub lists: Lists,
    /// Where `/serve` and `/new` may work.
    pub root: Option<String>,
    /// How long to wait for the rest of a split paste or an album.
    pub join: Duration,
    /// How long held messages gather before they are announced.
    pub debounce: Duration,
    /// How long after a key in tmux the user counts as being at the desk.
    pub quiet: Duration,
    /// How long a request that came without a sound stays open before it rings.
    pub ring: Duration,
    /// How many recent messages a question shows.
    pub history: usize,
    pub quick_replies: Vec<String>,
    /// A shell command that turns speech into text.
    pub transcribe: Option<String>,
    /// Where the Node trio keeps its files.
    pub shared_folder: PathBuf,
    pub thinks: bool,
    pub is_dev: bool,
}

impl Settings {
    pub fn read() -> Result<Settings> {
        let milliseconds =
            |name, default| config::number::<u32>(name, default).map(|it| Duration::from_millis(it.into()));
        Ok(Settings {
            api: Settings::api()?,
            lists: Lists::read()?,
            root: config::get("TGAGENTP_ROOT")
                .and_then(|it| project::canonical(&config::expand_tilde(it.trim())).inspect_err(disabled).ok()),
            join: milliseconds("TGAGENTP_JOIN_MS", 1500)?,
            debounce: milliseconds("TGAGENTP_DEBOUNCE_MS", 5000)?,
            quiet: milliseconds("TGAGENTP_QUIET_MS", 30_000)?,
            ring: milliseconds("TGAGENTP_RING_MS", 60_000)?,
            history: config::number::<u8>("OPENCODE_TELEGRAM_HISTORY", 3)?.into(),
            quick_replies: config::get("OPENCODE_TELEGRAM_QUICK_REPLIES")
                .map_or_else(Vec::new, |it| quick_replies(&it)),
            transcribe: config::get("TGAGENTP_TRANSCRIBE"),
            shared_folder: config::get("TGAGENTP_TMP").unwrap_or_else(|| "/tmp".into()).into(),
            thinks: false,
            is_dev: false,
        })
    }

    pub fn api() -> Result<Api> {
        let Some(token) = config::get(config::BOT_TOKEN) else {
            let (name, file) = (config::BOT_TOKEN, config::path());
            fail!("{name} is not set; make a bot with @BotFather, and put {name}=its-token in {}", file.display());
        };
        let url = config::get("TELEGRAM_API_URL").unwrap_or_else(|| telegram::PUBLIC_URL.into());
        Api::new(&url, &token).map_err(|error| {
            let variable = if error == telegram::Error::BadToken { config::BOT_TOKEN } else { "TELEGRAM_API_URL" };
            Error::failed(format!("{variable}: {error}"))
        })
    }
}

fn disabled(error: &Error) {
    log::warn(format!("TGAGENTP_ROOT: {error}; /serve and /new are disabled"));
}

fn quick_replies(typed: &str) -> Vec<String> {
    let replies = match typed.trim_start().starts_with('[') {
        true => json::from_str(typed).unwrap_or_else(|error| {
            log::warn(format!("OPENCODE_TELEGRAM_QUICK_REPLIES is not a JSON list of strings ({error}); using none"));
            Vec::new()
        }),
        false => typed.split(',').map(String::from).collect(),
    };
    replies.iter().map(|it: &String| it.trim().to_owned()).filter(|it| !it.is_empty()).take(20).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quick_replies_are_a_list_in_either_form() {
        assert_eq!(super::quick_replies(" yes ,, no"), ["yes", "no"]);
        assert_eq!(super::quick_replies(r#" ["yes, go", " "]"#), ["yes, go"]);
        assert!(super::quick_replies("[yes").is_empty());
    }
}
