//! What a person at a terminal sees: the answer as it comes, and one status line under it.

use std::io::{self, Write};
use std::time::Instant;

use crate::cli::print;
use crate::error::Result;
use crate::opencode::MessageId;
use crate::{config, text};

pub struct Screen {
    began: Instant,
    /// A terminal that can erase a line.
    has_status: bool,
    has_colour: bool,
    status: String,
    is_status_shown: bool,
    is_mid_line: bool,
    /// The step that was last streamed, and its text so far.
    streamed: Option<(MessageId, String)>,
}

impl Screen {
    pub fn new() -> Screen {
        let has_status = print::is_watched() && config::get("TERM").is_some_and(|it| it != "dumb");
        Screen {
            began: Instant::now(),
            has_status,
            has_colour: config::get("NO_COLOR").is_none(),
            status: "connecting".into(),
            is_status_shown: false,
            is_mid_line: false,
            streamed: None,
        }
    }

    pub fn has_status(&self) -> bool {
        self.has_status
    }

    /// Says what is going on. It ends a half-written line, which the status would otherwise hide behind.
    pub fn set_status(&mut self, status: String) {
        self.end_line();
        self.status = status;
    }

    pub fn draw_status(&mut self) {
        if !self.has_status || self.is_mid_line {
            return;
        }
        let line = format!("{} · {}", text::duration(self.began.elapsed().as_secs()), self.status);
        let line = text::one_line(&text::printable(&line), 300);
        let (dim, plain) = if self.has_colour { ("\x1b[2m", "\x1b[0m") } else { ("", "") };
        // Wrapping is off meanwhile, so that the line stays one row at any width.
        control(&format!("\r\x1b[K\x1b[?7l{dim}{line}{plain}\x1b[?7h\r"));
        self.is_status_shown = true;
    }

    /// Leaves the cursor at the start of an empty line.
    pub fn clear(&mut self) {
        self.erase_status();
        self.end_line();
    }

    pub fn print(&mut self, content: &str) -> Result<()> {
        self.erase_status();
        print::out(content)
    }

    pub fn stream(&mut self, step: &MessageId, more: &str) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        match &mut self.streamed {
            Some((current, so_far)) if current == step => so_far.push_str(more),
            earlier => {
                let gap = if self.is_mid_line { "\n\n" } else { "\n" };
                if earlier.replace((step.clone(), more.into())).is_some() {
                    self.print(gap)?;
                }
            }
        }
        (self.status, self.is_mid_line) = ("writing".into(), !more.ends_with('\n'));
        self.print(more)
    }

    /// Prints what the stream did not bring of the final message; all of it, if the stream brought something else.
    pub fn finish_stream(&mut self, step: &MessageId, whole: &str) -> Result<()> {
        let rest = self
            .streamed
            .as_ref()
            .filter(|(it, _)| it == step)
            .and_then(|(_, so_far)| whole.strip_prefix(so_far.as_str()));
        match rest {
            Some(rest) => self.stream(step, rest),
            None => self.stream(&MessageId(String::new()), whole),
        }?;
        self.clear();
        Ok(())
    }

    fn erase_status(&mut self) {
        if std::mem::take(&mut self.is_status_shown) {
            control("\r\x1b[K");
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            // A terminal that is gone fails the next real write too.
            let _ = print::out("\n");
        }
    }
}

fn control(sequence: &str) {
    // The status is decoration.
    let _ = io::stderr().write_all(sequence.as_bytes());
}
