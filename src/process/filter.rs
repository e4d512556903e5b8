//! Runs a command that the user has set.

use std::env;
use std::io::{Read, Seek, Write};
use std::process::Command;
use std::time::Duration;

use super::{descendants, detach, end, poll};
use crate::error::{Context, Result, fail};
use crate::{config, store, text};

/// Runs a shell command on some input, and gives what it prints. The error reads well after the command's name.
pub fn filter(command: &str, input: Vec<u8>, patience: Duration) -> Result<String> {
    let failed = || "could not be run".into();
    // Files, so that neither side can block the other.
    let [mut source, mut printed, mut complaints] = [store::scratch()?, store::scratch()?, store::scratch()?];
    source.write_all(&input).and_then(|()| source.rewind()).context(failed)?;
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).envs(config::from_file().filter(|it| env::var_os(it.0).is_none()));
    shell.env_remove(config::BOT_TOKEN).stdin(source).stdout(printed.try_clone().context(failed)?);
    let mut child = detach(shell.stderr(complaints.try_clone().context(failed)?)).spawn().context(failed)?;
    let Some(status) = poll(patience, || child.try_wait().ok().flatten()) else {
        end(&[descendants(child.id()), vec![child.id()]].concat());
        child.wait().context(failed)?;
        fail!("did not end within {}", text::duration(patience.as_secs()));
    };
    let (output, mut bytes) = (if status.success() { &mut printed } else { &mut complaints }, Vec::new());
    output.rewind().and_then(|()| output.read_to_end(&mut bytes)).context(failed)?;
    match String::from_utf8_lossy(&bytes) {
        words if status.success() => Ok(text::normalise(&words)),
        words => fail!("failed ({status}): {}", text::end_of(words.trim(), 500)),
    }
}
