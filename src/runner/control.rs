//! Finds, starts, stops and calls the one runner of this user.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Mode;
use crate::error::{Context, Error, Kind, Result, fail};
use crate::http::{self, Http};
use crate::opencode::program;
use crate::process::{self, Pid};
use crate::store::{self, Lock, stored};
use crate::{config, json, log, text, threads};

const LOCK: &str = "runner";
const PATIENCE: Duration = Duration::from_secs(10);

/// It counts only while the lock is held.
#[derive(Serialize, Deserialize)]
pub struct Published {
    pub pid: Pid,
    #[serde(flatten)]
    pub mode: Mode,
    pub started: u64,
    port: u16,
    pub(super) secret: String,
}

stored!(Published, 1, "runner/runner.json");

/// Says that the user has stopped the bot.
#[derive(Serialize, Deserialize)]
struct Stop {
    /// A signal also comes when the machine shuts down, so that counts only for this boot.
    boot: Option<String>,
}

stored!(Stop, 1, "runner/stopped.json");

fn published_path() -> PathBuf {
    store::path("runner/runner.json")
}

fn stop_path() -> PathBuf {
    store::path("runner/stopped.json")
}

pub fn running() -> Result<Option<Published>> {
    if Lock::is_held(LOCK) { store::read(&published_path()) } else { Ok(None) }
}

/// Whether the last runner was killed, rather than stopped.
pub fn has_crashed() -> bool {
    !Lock::is_held(LOCK) && published_path().exists()
}

/// The mode of a background runner that starts now.
pub fn background_mode() -> Result<Mode> {
    let is_stopped =
        store::read::<Stop>(&stop_path())?.is_some_and(|it| it.boot.is_none_or(|it| it == process::boot()));
    Ok(Mode { is_foreground: false, has_token: config::get(config::BOT_TOKEN).is_some() && !is_stopped })
}

/// For the user's own wish, which also brings back a bot that was stopped.
pub fn start() -> Result<Published> {
    store::remove(&stop_path())?;
    ensure()
}

/// For a feature that needs the runner. It starts one if none is up, or if the one that is up lacks the bot.
pub fn ensure() -> Result<Published> {
    let sufficient = || {
        let wanted = background_mode()?;
        Ok(running()?.filter(|it| !replaces(wanted, it.mode)))
    };
    if let Some(runner) = sufficient()? {
        return Ok(runner);
    }
    let _starting = Lock::wait("runner-start")?;
    sufficient()?.map_or_else(|| spawn(&sufficient), Ok)
}

/// Starts a runner only after a crash, or for the bot's sake: with a token, and unless the user has stopped it.
pub fn start_for_plugin() -> Result<()> {
    if has_crashed() || background_mode()?.has_token { ensure().map(drop) } else { Ok(()) }
}

fn spawn(sufficient: &dyn Fn() -> Result<Option<Published>>) -> Result<Published> {
    let failed = || "cannot start the runner".into();
    let mut complaints = store::scratch()?;
    let mut command = Command::new(process::own_program()?);
    command.arg0(process::RUNNER_NAME).current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    program::drop_lent_login(&mut command);
    let mut child = process::detach(command.stderr(complaints.try_clone().context(failed)?)).spawn().context(failed)?;
    let mut has_ended = || child.try_wait().is_ok_and(|it| it.is_some());
    process::poll(PATIENCE * 2, || (!matches!(sufficient(), Ok(None)) || has_ended()).then_some(()));
    // A caller that outlives it must not keep it as a zombie.
    threads::spawn(move || drop(child.wait()));
    let mut said = String::new();
    complaints.rewind().and_then(|()| complaints.read_to_string(&mut said)).context(failed)?;
    sufficient()?.ok_or_else(|| match said.trim().strip_prefix("Error: ") {
        Some(why) => Error::failed(format!("the runner did not start: {why}")),
        None => Error::failed("the runner did not start; `agentp runner logs` may say why"),
    })
}

/// `false` if none was running. Either way, nothing but the user brings the bot back.
pub fn stop() -> Result<bool> {
    let noted = note_stop();
    let was_running = running()?.map(|it| it.end()).transpose()?.is_some();
    noted.map(|()| was_running).context(|| "the runner is stopped, but the plugin may start it again".into())
}

pub fn note_stop() -> Result<()> {
    store::write(&stop_path(), &Stop { boot: None })
}

pub(super) fn note_stop_by_signal(mode: Mode, signal: i32) {
    // A closed terminal says nothing of what the user wants, and an earlier note may say more.
    if !mode.has_token || signal == libc::SIGHUP || store::read::<Stop>(&stop_path()).is_ok_and(|it| it.is_some()) {
        return;
    }
    let stop = Stop { boot: (signal == libc::SIGTERM).then(process::boot) };
    store::write(&stop_path(), &stop).unwrap_or_else(|error| log::error(error.to_string()));
}

fn replaces(new: Mode, old: Mode) -> bool {
    !old.is_foreground && (new.is_foreground || (new.has_token && !old.has_token))
}

pub(super) fn become_the_runner(mode: Mode) -> Result<Lock> {
    let attempt = || {
        let lock = Lock::if_free(LOCK)?;
        let holder = if lock.is_none() { running()? } else { None };
        match holder {
            Some(other) if replaces(mode, other.mode) => other.end()?,
            // What a killed runner published stands until the next has started.
            Some(other) if process::signal(other.pid, 0) => {
                fail!("the runner is already up, as process {}; `agentp runner stop` ends it", other.pid);
            }
            _ => {}
        }
        Ok(lock)
    };
    let silent = || Err(Error::failed("another runner is starting or stuck; see `agentp runner status`"));
    let lock = process::poll(PATIENCE * 2, || attempt().transpose()).unwrap_or_else(silent)?;
    unpublish()?;
    if mode.has_token {
        store::remove(&stop_path())?;
    }
    Ok(lock)
}

pub(super) fn unpublish() -> Result<()> {
    store::remove(&published_path())
}

impl Published {
    pub(super) fn new(mode: Mode, port: u16) -> Published {
        Published { pid: std::process::id(), mode, started: text::now_ms(), port, secret: text::random_word(32) }
    }

    pub(super) fn publish(&self) -> Result<()> {
        store::write(&published_path(), self)
    }

    fn end(&self) -> Result<()> {
        let is_gone = || running().is_ok_and(|it| it.map_or(!Lock::is_held(LOCK), |it| it.pid != self.pid));
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if !process::signal(self.pid, signal) || process::poll(PATIENCE / 2, || is_gone().then_some(())).is_some() {
                return Ok(());
            }
        }
        fail!("the runner, process {}, does not end; end it by hand", self.pid)
    }

    /// Calls a route of the gateway. One that the runner lacks is `Kind::NotFound`.
    pub fn call<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize, patience: Duration) -> Result<T> {
        let body = serde_json::to_vec(body).context(|| "cannot encode a request".into())?;
        json::from_slice(&self.exchange(path, &body, patience)?)
            .context(|| "the runner is another version of agentp; restart it".into())
    }

    fn exchange(&self, path: &str, body: &[u8], patience: Duration) -> Result<Vec<u8>> {
        let (url, login) = (format!("http://127.0.0.1:{}{path}", self.port), format!("Bearer {}", self.secret));
        let headers = &[("Authorization", login.as_str())];
        let request = http::Request { method: "POST", url: &url, headers, body: Some(body), patience: Some(patience) };
        let silent = |why| {
            Error::new(
                Kind::Broken,
                format!("the runner does not answer ({why}), and may yet act on this; see `agentp runner status`"),
            )
        };
        let response = Http::direct().send(&request).map_err(silent)?;
        let (status, reply) = (response.status(), response.into_bytes().map_err(silent)?);
        let kind = if status == 404 { Kind::NotFound } else { Kind::Failed };
        if status == 200 { Ok(reply) } else { Err(Error::new(kind, String::from_utf8_lossy(&reply))) }
    }
}
