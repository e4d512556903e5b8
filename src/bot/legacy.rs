//! The files through which the Node trio's users and scripts meet the bot.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;

use super::{Bot, Settings, commands};
use crate::error::{Context, Result, fail};
use crate::runner::Core;
use crate::store::{self, Log};
use crate::telegram::{ChatId, Place, ThreadId, UserId};
use crate::{calendar, config, log, order, process, text};

#[derive(Deserialize)]
struct Saved {
    connections: Vec<Connection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    chat_id: String,
    thread_id: Option<ThreadId>,
    dir: String,
}

impl Bot {
    pub(super) fn meet_node_trio(&mut self, core: &mut Core) {
        note(&self.settings, json!({"type": "startup", "version": env!("CARGO_PKG_VERSION")}));
        let path = port_path(&self.settings);
        if config::get(config::PASSWORD).is_none() {
            log::debug(|| format!("without {}, only agentp can use the gateway", config::PASSWORD));
        } else if let Err(why) = store::replace(&path, core.gateway_port.to_string().as_bytes(), 0o600) {
            log::warn(format!("cannot write {} ({why}), so only agentp finds the gateway", path.display()));
        }
        if !self.conversations.choices.get(&()).is_some_and(|it| it.has_imported) {
            let (path, line) = (self.settings.shared_folder.join("tgagentp-connections.json"), self.line.clone());
            core.spawn(move || {
                let saved = read_connections(&path).inspect_err(|why| log::warn(format!("nothing is imported: {why}")));
                for (place, directory) in saved.into_iter().flatten() {
                    commands::import(&line, place, &directory);
                }
                line.post(|bot, _| bot.conversations.choices.get_or_default(()).has_imported = true);
            });
        }
    }
}

/// One for each project. One without a topic wins, else the first.
fn read_connections(path: &Path) -> Result<Vec<(Place, String)>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = match OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.context(unreadable)?,
    };
    if file.metadata().context(unreadable)?.uid() != process::user_id() {
        fail!("{} belongs to another user", path.display());
    }
    let mut content = String::new();
    file.read_to_string(&mut content).context(unreadable)?;
    let mut saved = crate::json::from_str::<Saved>(&text::normalise(&content)).context(unreadable)?.connections;
    order::sort_by(&mut saved, |a, b| (&a.dir, a.thread_id.is_some()).cmp(&(&b.dir, b.thread_id.is_some())));
    saved.dedup_by(|a, b| a.dir == b.dir);
    let entry = |it: Connection| {
        Ok((Place { chat: ChatId(it.chat_id.parse().context(unreadable)?), thread: it.thread_id }, it.dir))
    };
    saved.into_iter().map(entry).collect()
}

fn port_path(settings: &Settings) -> PathBuf {
    settings.shared_folder.join("tgagentp-port")
}

pub fn unpublish_port(settings: &Settings) {
    if config::get(config::PASSWORD).is_some() {
        // If it cannot be removed, it was never ours.
        let _ = fs::remove_file(port_path(settings));
    }
}

pub fn log_message(settings: &Settings, direction: &str, chat: ChatId, from: Option<UserId>, text: &str) {
    if settings.is_dev {
        note(settings, json!({"type": direction, "chatId": chat.to_string(), "from": from, "text": text}));
    }
}

fn note(settings: &Settings, mut entry: serde_json::Value) {
    if settings.is_dev {
        entry["ts"] = json!(calendar::iso(text::now_ms()));
        let opened = Log::open(&store::path("logs/tgagentp-msg.log"));
        match opened {
            Ok(mut messages) => messages.append(format!("{entry}\n").as_bytes()),
            Err(error) => log::error(error.to_string()),
        }
    }
}
