//! A TUI beside the project's own: one in the user's terminal, or in a tab of their editor.

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::{env, io};

use super::{environment, registry};
use crate::error::{Context, Result};
use crate::opencode::program::Program;
use crate::opencode::{Server, SessionId};
use crate::process;

/// Runs the TUI on the terminal of standard input. It returns when the TUI has ended, also after a hang-up.
pub fn run(root: &str, server: &Server, session: &SessionId, flags: &[String]) -> Result<ExitStatus> {
    let mut environment = environment::of_user(server.directory());
    environment.extend(["TMUX_PANE", "NVIM"].into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?))));
    let program = match registry::get(root)? {
        Some(record) => {
            environment.extend(record.variables.into_iter().filter(|(name, _)| name != "PATH"));
            record.program
        }
        None => Program::find(&environment)?,
    };
    let attempt = || "cannot run OpenCode's TUI".into();
    let mut tui = program.tui(&environment, server, Some(session));
    // Standard output may be a script's, which reads the session's id there.
    tui.args(flags).stdout(io::stdin().as_fd().try_clone_to_owned().context(attempt)?);
    let mut child = tui.spawn().context(attempt)?;
    let pid = child.id();
    process::on_stop_signal(move |signal| {
        process::signal(pid, signal);
    })?;
    child.wait().context(attempt)
}
