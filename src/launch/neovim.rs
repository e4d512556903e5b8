//! Starts Neovim so that it can be found, and opens tabs in it over its socket.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde::Serialize;

use crate::error::{Context, Result, fail};
use crate::tmux::desk;
use crate::{process, store};

const OPEN_TAB: &str = include_str!("tab.lua");
/// A Neovim that is suspended or shows a prompt takes the request and says nothing.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
const TAB_PATIENCE: Duration = Duration::from_secs(20);

pub fn program() -> Option<PathBuf> {
    process::find_program("nvim", &env::var_os("PATH")?)
}

/// What `nvims` becomes.
pub fn command(arguments: Vec<OsString>) -> Result<Command> {
    let Some(program) = program() else { fail!("nvim is not on PATH; install Neovim 0.7 or later") };
    let mut nvim = Command::new(program);
    let flags = || arguments.iter().take_while(|it| *it != "--").map(|it| it.to_string_lossy());
    let has_own = flags().any(|it| it.starts_with("--listen") || it.starts_with("--remote") || it == "--server");
    if let Some(socket) = free_socket().filter(|_| !has_own) {
        store::remove(&socket)?;
        nvim.arg("--listen").arg(socket);
    }
    // The TUI in a tab opens this editor for long prompts.
    nvim.envs(
        ["EDITOR", "VISUAL"].map(|name| (name, env::var_os(name).or(env::var_os("EDITOR")).unwrap_or("nvim".into()))),
    );
    nvim.args(arguments);
    Ok(nvim)
}

/// This pane's socket, unless a Neovim that we run inside, or one that is suspended here, has it.
fn free_socket() -> Option<PathBuf> {
    /// The least that any system allows for a socket's path.
    const LONGEST: usize = 103;
    let socket = desk::editor_socket(&desk::own_socket()?, &env::var("TMUX_PANE").ok()?);
    let is_inside = env::var_os("NVIM").is_some_and(|it| UnixStream::connect(it).is_ok());
    (!is_inside && socket.as_os_str().len() <= LONGEST && UnixStream::connect(&socket).is_err()).then_some(socket)
}

#[derive(Serialize)]
pub struct Tab<'a> {
    pub session: &'a str,
    pub title: &'a str,
    pub directory: &'a str,
    pub command: &'a [String],
    pub environment: HashMap<&'a str, String>,
    /// Only in a Neovim that was started for it. Elsewhere the user may be typing.
    pub takes_focus: bool,
}

/// Fails unless this user's Neovim listens there and answers.
pub fn probe(socket: &Path) -> Result<()> {
    evaluate(socket, "return vim.v.vim_did_enter == 1", "", PROBE_PATIENCE).and_then(|has_started| match has_started {
        true => Ok(()),
        false => fail!("Neovim at {} is still starting", socket.display()),
    })
}

/// Neovim opens it as soon as that disturbs nothing that the user is doing.
pub fn open_tab(socket: &Path, tab: &Tab) -> Result<()> {
    let tab = serde_json::to_string(tab).context(|| "cannot encode the tab".into())?;
    evaluate(socket, OPEN_TAB, &tab, TAB_PATIENCE).map(drop)
}

/// Runs Lua that returns a boolean. This one call is all the MessagePack that is needed, and unlike
/// `nvim --remote-expr` it is the same in every version and keeps the argument apart from the code.
fn evaluate(socket: &Path, code: &str, argument: &str, patience: Duration) -> Result<bool> {
    const ARRAY: u8 = 0x90;
    const NIL: u8 = 0xc0;
    const TRUE: u8 = 0xc3;
    let string = |text: &str| [&[0xdb][..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let (head, method) = (vec![ARRAY + 4, 0, 1], string("nvim_exec_lua"));
    let request = [head, method, vec![ARRAY + 2], string(code), vec![ARRAY + 1], string(argument)].concat();
    let exchange = || {
        if fs::metadata(socket)?.uid() != process::user_id() {
            return Err(io::Error::other("the socket is another user's"));
        }
        let mut stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(patience))?;
        stream.write_all(&request)?;
        let mut reply = [0; 5];
        stream.read_exact(&mut reply)?;
        if let [_, 1, 1, NIL, result] = reply {
            return Ok(result == TRUE);
        }
        let mut words = [0; 1000];
        let count = stream.read(&mut words)?;
        Err(io::Error::other(String::from_utf8_lossy(&words[..count]).into_owned()))
    };
    exchange().context(|| format!("Neovim at {} did not respond as asked", socket.display()))
}
