//! `nvims`: Neovim, with a socket that launches can find.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use super::flags::{Command, Parsed};
use crate::error::{Result, fail};
use crate::launch::neovim;

pub const COMMAND: Command =
    Command::new("nvims", "[NVIM ARGUMENTS...]", "Start Neovim so that launched sessions can open in its tabs", &[]);

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    if matches!(&arguments[..], [only] if only == "-h" || only == "--help" || only == "--version") {
        return Parsed::read(&COMMAND, arguments).map(drop);
    }
    fail!("cannot run nvim: {}; install Neovim 0.7 or later", neovim::command(arguments)?.exec())
}
