//! Makes the prompt from the instruction, standard input and files, and gives the input back on failure.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use crate::cli::print;
use crate::error::{Context, Error, Result, fail};
use crate::opencode::{Attachment, Prompt};
use crate::text;

/// Endless input must still come to its error.
const MOST_GIVEN_BACK: u64 = 256 << 20;

pub struct Input {
    is_wanted: bool,
    /// What has been read of standard input.
    bytes: Vec<u8>,
}

impl Input {
    pub fn new(is_wanted: bool) -> Input {
        Input { is_wanted, bytes: Vec::new() }
    }

    pub fn prompt(&mut self, instruction: &str, files: &[String]) -> Result<Prompt> {
        let (instruction, is_terminal) = (text::normalise(instruction), io::stdin().is_terminal());
        if self.is_wanted && (!is_terminal || instruction.trim().is_empty()) {
            if is_terminal {
                print::aside("Type the prompt, then press Ctrl-D on an empty line.".into());
            }
            self.bytes = read_to_limit(io::stdin()).context(|| "cannot read standard input".into())?;
        }
        let mut size = self.bytes.len() + instruction.len();
        check_size(size)?;
        let piped = str::from_utf8(&self.bytes).map_err(|cause| {
            let line = self.bytes[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
            Error::failed(format!(
                "the input is not UTF-8 (line {line}); convert it with iconv, or attach an image with -f"
            ))
        })?;
        let parts = [instruction, text::normalise(piped)].into_iter().filter(|it| !it.trim().is_empty());
        let Some(text) = parts.map(text::with_final_newline).reduce(|first, second| first + "\n" + &second) else {
            fail!("the prompt is empty; give an instruction, or text on standard input");
        };
        let attach = |path: &String| {
            let bytes = File::open(path).and_then(read_to_limit).context(|| format!("cannot attach {path}"))?;
            size += bytes.len();
            check_size(size)?;
            let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
            let unsupported = || {
                format!("cannot attach {path}: it is not UTF-8 text, an image or a PDF; name it in the prompt instead")
            };
            Attachment::new(&name, bytes).ok_or_else(|| Error::failed(unsupported()))
        };
        Ok(Prompt { text, files: files.iter().map(attach).collect::<Result<_>>()? })
    }

    /// A filter replaces the selection with whatever it prints, so a failure prints the selection.
    pub fn give_back(&mut self) {
        if !self.is_wanted || print::is_watched() || io::stdin().is_terminal() {
            return;
        }
        let (mut all, mut stderr) =
            (self.bytes.as_slice().chain(io::stdin()).take(MOST_GIVEN_BACK), io::stderr().lock());
        let (mut chunk, mut last) = (vec![0; 64 << 10], b'\n');
        while let Ok(count @ 1..) = all.read(&mut chunk) {
            last = chunk[count - 1];
            if stderr.write_all(&chunk[..count]).is_err() {
                return;
            }
        }
        if last != b'\n' {
            print::note("");
        }
        if all.limit() == 0 {
            print::note(&format!("Note: only the first {} MiB of the input are given back", MOST_GIVEN_BACK >> 20));
        }
    }
}

fn read_to_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(Prompt::LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn check_size(size: usize) -> Result<()> {
    if size > Prompt::LIMIT {
        fail!(
            "the prompt is too large: the limit is 16 MiB, files included; name a big file and let the agent read it"
        );
    }
    Ok(())
}
