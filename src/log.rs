//! The log of a long-lived process: a bounded file, and in the foreground the terminal too.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::calendar::Date;
use crate::error::Result;
use crate::store::{self, Log};
use crate::{config, text};

struct Sink {
    file: Mutex<Log>,
    is_shown: bool,
    is_verbose: bool,
}

static SINK: OnceLock<Sink> = OnceLock::new();

pub fn path() -> PathBuf {
    config::get("AGENTP_LOG").map_or_else(|| store::path("logs/runner.log"), PathBuf::from)
}

/// Until this is called, nothing is logged.
pub fn open(is_shown: bool, is_verbose: bool) -> Result<()> {
    let file = Mutex::new(Log::open(&path())?);
    SINK.get_or_init(|| Sink { file, is_shown, is_verbose });
    std::panic::set_hook(Box::new(|panic| error(format!("agentp has a bug; please report this line: {panic}"))));
    Ok(())
}

pub fn info(line: impl AsRef<str>) {
    write("", line.as_ref(), &mut io::stdout());
}

pub fn error(line: impl AsRef<str>) {
    write("Error: ", line.as_ref(), &mut io::stderr());
}

pub fn warn(line: impl AsRef<str>) {
    write("Warning: ", line.as_ref(), &mut io::stderr());
}

pub fn debug(line: impl FnOnce() -> String) {
    if SINK.get().is_some_and(|it| it.is_verbose) {
        write("Debug: ", &line(), &mut io::stderr());
    }
}

pub fn is_shown() -> bool {
    SINK.get().is_some_and(|it| it.is_shown)
}

/// For whoever watches the terminal and never for the file, as befits a secret.
pub fn show(line: &str) {
    if is_shown() {
        // Nobody is left to tell if the terminal has gone.
        let _ = writeln!(io::stdout(), "{line}");
    }
}

fn write(level: &str, line: &str, screen: &mut dyn Write) {
    let Some(sink) = SINK.get() else { return };
    let line = format!("{} {level}{}\n", Date::utc(text::now_ms()), text::printable(line));
    sink.file.lock().unwrap_or_else(PoisonError::into_inner).append(line.as_bytes());
    if sink.is_shown {
        // The file has it, should the terminal have gone.
        let _ = screen.write_all(line.as_bytes());
    }
}
