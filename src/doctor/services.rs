//! The runner, and what runs in it.

use std::time::Duration;

use super::{Finding, Subject};
use crate::bot::Settings;
use crate::bot::access::Paired;
use crate::config::{self, BOT_TOKEN};
use crate::error::Result;
use crate::runner::gateway::{STATUS, Status};
use crate::runner::{Health, control};
use crate::telegram::{self, Api};

pub const RUNNER: Subject = Subject("runner");
pub const BOT: Subject = Subject("bot");

const PATIENCE: Duration = Duration::from_secs(5);
const RESTART: &str = "run `agentp runner stop`, then `agentp runner start`";

pub fn runner() -> Result<Vec<Finding>> {
    let has_token = config::get(BOT_TOKEN).is_some();
    let start = "run `agentp runner start`";
    let Some(runner) = control::running()? else {
        let finding = match has_token {
            true => RUNNER.note("not running, so the bot does not answer", start),
            false => RUNNER.off("not running; whatever needs it starts it", start),
        };
        return Ok(vec![finding]);
    };
    let described = format!("running as process {}", runner.pid);
    let status: Status = match runner.call(STATUS, &(), PATIENCE) {
        Ok(status) => status,
        Err(error) => return Ok(vec![RUNNER.fault(&format!("{described}, but {error}"), RESTART)]),
    };
    let mut findings = vec![match status.version {
        version if version != env!("CARGO_PKG_VERSION") => {
            RUNNER.fault(&format!("{described}, but it is version {version}"), RESTART)
        }
        _ if has_token && !runner.mode.has_token => RUNNER.note(&format!("{described}, without the bot"), start),
        _ => RUNNER.fine(&described),
    }];
    findings.extend(status.parts.into_iter().map(|(name, health)| match health {
        Health::Starting => RUNNER.fine(&format!("{name}: starting")),
        Health::Fine(words) => RUNNER.fine(&format!("{name}: {words}")),
        Health::Troubled(why) => {
            RUNNER.fault(&format!("{name}: {why}"), "put that right; `agentp runner logs` says more")
        }
        Health::Failed(why) => RUNNER.fault(&format!("{name}: {why}"), &format!("put that right, and {RESTART}")),
    }));
    Ok(findings)
}

/// It never polls, which would cut off the bot's own poll.
pub fn bot() -> Result<Vec<Finding>> {
    if config::get(BOT_TOKEN).is_none() {
        let cure = format!("make a bot with @BotFather, and put {BOT_TOKEN} in {}", config::path().display());
        return Ok(vec![BOT.off(&format!("{BOT_TOKEN} is not set"), &cure)]);
    }
    let settings = Settings::read()?;
    let mut findings = ask_telegram(&settings.api).unwrap_or_else(|error| match error {
        telegram::Error::BadToken => {
            vec![BOT.fault(&format!("Telegram refuses {BOT_TOKEN}"), "set it to the token that @BotFather shows")]
        }
        _ => vec![BOT.fault(&error.to_string(), "check the network, the proxy variables and TELEGRAM_API_URL")],
    });
    if settings.lists.chats.is_empty() && Paired::now().people.is_empty() {
        findings.push(BOT.note("nobody may use it yet", "run `tgagentp pair`, and open its link"));
    }
    Ok(findings)
}

fn ask_telegram(api: &Api) -> std::result::Result<Vec<Finding>, telegram::Error> {
    let me = api.get_me()?;
    let webhook = match api.webhook_host()? {
        None => BOT.fine("no webhook is set"),
        Some(host) => {
            let cure = format!("stop the program that set it, and {RESTART}, which deletes it");
            BOT.fault(&format!("a webhook at {host} takes the bot's messages"), &cure)
        }
    };
    let privacy = match me.can_read_all_group_messages {
        true => BOT.fine("privacy mode is off"),
        false => BOT.note(
            "privacy mode is on, so in a group the bot gets only commands and replies",
            "make it an admin there, or send /setprivacy to @BotFather and add the bot again",
        ),
    };
    Ok(vec![BOT.fine(&format!("{BOT_TOKEN} is accepted, as {}", me.name())), webhook, privacy])
}
