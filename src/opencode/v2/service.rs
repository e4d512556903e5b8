//! The background service: one server for all of a user's projects.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::opencode::{Endpoint, Generation, Server};
use crate::{config, json, process};

const FILE: &str = "opencode/service.json";

#[derive(Deserialize)]
struct Registration {
    url: String,
    pid: process::Pid,
    password: String,
}

#[derive(Deserialize)]
struct Preferences {
    #[serde(default)]
    disabled: bool,
}

/// The service, if its process and its port are this user's. The registration outlives a crash or a reboot.
pub fn running(directory: &str) -> Option<Server> {
    let Registration { url, pid, password } = read(&config::state_home())?;
    let url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//localhost:", "//127.0.0.1:");
    let endpoint = Endpoint { url, password: Some(password), ..Endpoint::default() };
    let is_ours = process::signal(pid, 0) && endpoint.local_port().is_none_or(process::we_listen_on);
    is_ours.then(|| Server::known(endpoint, Generation::TWO, directory))
}

pub fn registration() -> PathBuf {
    config::state_home().join(FILE)
}

pub fn log() -> PathBuf {
    config::data_home().join("opencode/log/opencode.log")
}

pub(in crate::opencode) fn is_disabled() -> bool {
    read::<Preferences>(&config::config_home()).is_some_and(|it| it.disabled)
}

fn read<T: DeserializeOwned>(base: &Path) -> Option<T> {
    json::from_slice(&fs::read(base.join(FILE)).ok()?).ok()
}
