//! What is installed.

use std::path::Path;

use super::{Finding, Subject};
use crate::error::{Kind, Result};
use crate::opencode::program::Program;
use crate::project::{environment, machines};
use crate::{git, opencode, tmux};

pub const OPENCODE: Subject = Subject("opencode");
pub const TMUX: Subject = Subject("tmux");
pub const GIT: Subject = Subject("git");
pub const PLUGIN: Subject = Subject("plugin");

pub fn opencode() -> Result<Vec<Finding>> {
    let environment = environment::of_user("/");
    if Program::locate(&environment).is_none() && !machines::projects()?.is_empty() {
        return Ok(vec![OPENCODE.off("not installed, so only other machines can be used", "install it to work here")]);
    }
    Ok(vec![OPENCODE.fine(&Program::find(&environment)?.describe(&environment)?)])
}

pub fn tmux() -> Result<Vec<Finding>> {
    let cure = "install tmux 3.2 or later";
    if !tmux::is_installed() {
        return Ok(vec![TMUX.off("not installed, so projects get no window or TUI", cure)]);
    }
    let version = tmux::version()?;
    Ok(vec![if is_before(&version, (3, 2)) {
        TMUX.fault(&format!("{version} is too old"), cure)
    } else {
        TMUX.fine(&version)
    }])
}

pub fn git() -> Result<Vec<Finding>> {
    let cure = "install git 2.38 or later";
    Ok(vec![match git::output(Path::new("/"), &["--version"]) {
        Ok(version) if is_before(&version, (2, 38)) => {
            GIT.note(&format!("with {version}, pruning keeps branches that were squashed or rebased"), cure)
        }
        Ok(version) => GIT.fine(&version),
        Err(_) if !git::is_installed() => GIT.off("not installed, so there are no worktrees", cure),
        Err(error) => GIT.fault(&error.message, "repair git, or its configuration"),
    }])
}

pub fn plugin() -> Result<Vec<Finding>> {
    let cure = "run `agentp plugin install`, and restart OpenCode";
    Ok(vec![match opencode::plugin::check() {
        Ok(()) => PLUGIN.fine(&format!("installed in {}", opencode::plugin::folder().display())),
        Err(error) if error.kind == Kind::NotFound => PLUGIN.off("not installed, so plain TUIs are out of reach", cure),
        Err(error) => PLUGIN.fault(&error.message, cure),
    }])
}

/// A build that names no version, such as `tmux master`, is taken to be new.
fn is_before(printed: &str, least: (u32, u32)) -> bool {
    let mut numbers = printed.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version < least)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let printed = ["tmux 3.1c", "tmux 2.9", "tmux 3.2a", "tmux 3.10", "tmux next-3.6", "tmux master"];
        assert_eq!(printed.map(|it| super::is_before(it, (3, 2))), [true, true, false, false, false, false]);
    }
}
