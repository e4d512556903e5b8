//! The environment that the user's own shell would give OpenCode, also when cron is the caller.

use std::collections::HashSet;
use std::env;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::opencode::plugin::WINDOW_VARIABLE;
use crate::opencode::program::Environment;
use crate::{config, order, process, store};

const SHELL_PATIENCE: Duration = Duration::from_secs(10);
const MARK: &str = "agentp-environment-follows";
/// These describe the caller's terminal, editor or bot, and must not follow a server around.
const NOT_PASSED_ON: [&str; 10] =
    [config::BOT_TOKEN, WINDOW_VARIABLE, "TMUX_PANE", "NVIM", "VIM", "VIMRUNTIME", "MYVIMRC", "OLDPWD", "SHLVL", "_"];

/// The caller's variables, over those of the settings file, over those of the user's start-up files.
pub fn of_user(directory: &str) -> Environment {
    let own = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut own: Environment =
        order::gather(config::from_file().map(|(name, value)| (name.clone(), value.clone())).chain(own));
    // cron says /bin/sh whatever the user's shell is.
    let shell = own.remove("SHELL").filter(|it| it != "/bin/sh" && !it.is_empty());
    let shell =
        shell.or_else(|| process::account()?.shell.to_str().map(String::from)).unwrap_or_else(|| "/bin/sh".into());
    // A shell that fails or hangs only costs the variables that it would have added.
    let mut merged = from_start_up_files(&shell, directory).unwrap_or_default();
    let path = merge_paths(own.get("PATH").map_or("", |it| it), merged.get("PATH").map_or("", |it| it));
    merged.extend(own);
    merged.extend([("PATH".into(), path), ("SHELL".into(), shell), ("PWD".into(), directory.into())]);
    merged.retain(|name, _| !NOT_PASSED_ON.contains(&name.as_str()));
    merged
}

/// A tmux server keeps its starter's shell, PATH and locale for all the sessions that the user opens later. These
/// replace those of a starter that comes from no terminal, such as cron.
pub fn for_tmux(directory: &str) -> Vec<(String, String)> {
    if env::var_os("TERM").is_some() {
        return Vec::new();
    }
    let is_kept = |name: &str| ["SHELL", "PATH", "LANG"].contains(&name) || name.starts_with("LC_");
    of_user(directory).into_iter().filter(|(name, _)| is_kept(name)).collect()
}

/// The variables that say where OpenCode's files and programs are, without the passwords.
pub fn steering(environment: &Environment) -> Environment {
    let steers = |name: &str| name == "PATH" || name.starts_with("XDG_") || name.starts_with("OPENCODE_");
    let kept =
        environment.iter().filter(|(name, _)| steers(name) && !name.ends_with("PASSWORD") && !name.ends_with("KEY"));
    order::gather(kept.map(|(name, value)| (name.clone(), value.clone())))
}

/// A login shell and then an interactive one, because bash reads different files for each.
fn from_start_up_files(shell: &str, directory: &str) -> Option<Environment> {
    let mut printed = store::scratch().ok()?;
    let mut command = Command::new(shell);
    command.args(["-l", "-c", &format!(r#"exec "$SHELL" -i -c 'echo {MARK}; exec /usr/bin/env -0'"#)]);
    command.env("SHELL", shell).env("HOME", config::home()).env_remove(config::BOT_TOKEN).current_dir(directory);
    command.stdin(Stdio::null()).stdout(printed.try_clone().ok()?).stderr(Stdio::null());
    process::finish_within(&mut process::detach(&mut command).spawn().ok()?, SHELL_PATIENCE)?;
    let mut bytes = Vec::new();
    printed.rewind().and_then(|()| printed.read_to_end(&mut bytes)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let variables = text.split_once(&format!("{MARK}\n"))?.1.split('\0').filter_map(|entry| entry.split_once('='));
    Some(order::gather(variables.map(|(name, value)| (name.into(), value.into()))))
}

/// What only the caller has, such as a virtual environment, goes before the shell's own order.
fn merge_paths(callers: &str, shells: &str) -> String {
    let extra = callers.split(':').filter(|folder| !shells.split(':').any(|it| it == *folder));
    let mut seen = HashSet::new();
    extra.chain(shells.split(':')).filter(|it| !it.is_empty() && seen.insert(*it)).collect::<Vec<_>>().join(":")
}
