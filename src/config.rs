//! Settings: environment variables, with the user's `env` file beneath them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;
use std::{env, fs, io};

use crate::error::{Context, Error, Result, fail};
use crate::{process, text};

pub const PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";
pub const USERNAME: &str = "OPENCODE_SERVER_USERNAME";
pub const BOT_TOKEN: &str = "TELEGRAM_BOT_TOKEN";

static FILE: OnceLock<BTreeMap<String, String>> = OnceLock::new();

pub fn path() -> PathBuf {
    config_home().join("agentp/env")
}

/// Reads the settings file. Until then only the environment counts.
pub fn load() -> Result<()> {
    let path = path();
    let content = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.context(|| format!("cannot read the settings in {}", path.display()))?,
    };
    let mut settings = BTreeMap::new();
    for (index, entry) in dotenvy::from_read_iter(text::normalise(&content).as_bytes()).enumerate() {
        // dotenvy's own message would quote the line, which may hold a secret.
        let Ok((name, value)) = entry else {
            fail!("setting {} in {} is not NAME=value; quote a value that has spaces", index + 1, path.display());
        };
        settings.insert(name, value);
    }
    FILE.get_or_init(|| settings);
    Ok(())
}

pub fn from_file() -> impl Iterator<Item = (&'static String, &'static String)> {
    FILE.get().into_iter().flatten()
}

/// A setting that is not blank.
pub fn get(name: &str) -> Option<String> {
    env::var(name).ok().or_else(|| FILE.get()?.get(name).cloned()).filter(|value| !value.trim().is_empty())
}

pub fn number<T: FromStr>(name: &str, default: T) -> Result<T> {
    let Some(value) = get(name) else { return Ok(default) };
    value.trim().parse().map_err(|_| Error::failed(format!("{name} is '{value}'; set it to a whole number in range")))
}

pub fn home() -> PathBuf {
    absolute("HOME").or_else(|| Some(process::account()?.home)).unwrap_or_else(|| "/".into())
}

pub fn config_home() -> PathBuf {
    absolute("XDG_CONFIG_HOME").unwrap_or_else(|| home().join(".config"))
}

pub fn state_home() -> PathBuf {
    absolute("XDG_STATE_HOME").unwrap_or_else(|| home().join(".local/state"))
}

pub fn data_home() -> PathBuf {
    absolute("XDG_DATA_HOME").unwrap_or_else(|| home().join(".local/share"))
}

fn absolute(name: &str) -> Option<PathBuf> {
    get(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// For a path that no shell has expanded.
pub fn expand_tilde(typed: &str) -> PathBuf {
    Path::new(typed).strip_prefix("~").map_or_else(|_| typed.into(), |rest| home().join(rest))
}
