//! Reads a password without showing it.

use std::mem;

use super::on_stop_signal;
use crate::error::{Context, Result};

/// Keeps what is typed off the terminal until it is dropped, or a signal ends the process.
pub struct HiddenTyping(libc::termios);

impl HiddenTyping {
    pub fn begin() -> Result<HiddenTyping> {
        // SAFETY: termios is plain data, which tcgetattr fills.
        let mut usual = unsafe { mem::zeroed::<libc::termios>() };
        // SAFETY: as above.
        if unsafe { libc::tcgetattr(libc::STDIN_FILENO, &mut usual) } != 0 {
            return Err(std::io::Error::last_os_error()).context(|| "cannot hide the typing".into());
        }
        on_stop_signal(move |signal| {
            HiddenTyping::apply(&usual);
            // It fails only for a signal that it does not know.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        })?;
        let mut hidden = usual;
        hidden.c_lflag &= !libc::ECHO;
        HiddenTyping::apply(&hidden);
        Ok(HiddenTyping(usual))
    }

    fn apply(settings: &libc::termios) {
        // SAFETY: tcsetattr only reads the settings.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) };
    }
}

impl Drop for HiddenTyping {
    fn drop(&mut self) {
        HiddenTyping::apply(&self.0);
    }
}
