//! Standard output and error. A pipe gets every byte; a terminal gets no control sequence from anyone's text.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use crate::error::{Context, Result};
use crate::text;

/// A reader that has gone away, as `head` does, is no failure.
pub fn out(content: &str) -> Result<()> {
    match write(io::stdout().lock(), content) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context(|| "cannot write to standard output".into()),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    out(&(serde_json::to_string(value).context(|| "cannot encode the output".into())? + "\n"))
}

/// One line on standard error.
pub fn note(line: &str) {
    // There is nowhere left to report that standard error has failed.
    let _ = write(io::stderr().lock(), &format!("{line}\n"));
}

/// Vim puts standard error into the buffer, so mere information goes to a terminal only.
pub fn aside(line: String) {
    if is_watched() {
        note(&line);
    }
}

pub fn is_watched() -> bool {
    io::stderr().is_terminal()
}

fn write(mut stream: impl Write + IsTerminal, content: &str) -> io::Result<()> {
    let content = if stream.is_terminal() { text::printable(content) } else { content.into() };
    stream.write_all(content.as_bytes())?;
    stream.flush()
}
