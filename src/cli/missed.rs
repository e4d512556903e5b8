//! Asks the requests that a TUI would miss, on the terminal in which it is about to start.

use std::io::{self, IsTerminal};

use super::agentp::interview::{Interview, Next};
use super::print;
use crate::error::{Result, if_found};
use crate::opencode::pending::{Pending, Survey};
use crate::opencode::{Server, SessionId};

/// How often to look whether somebody else has answered.
const LOOK_MILLISECONDS: i32 = 500;

/// Returns when the session waits for nothing, or at Ctrl-D.
pub fn ask(server: &Server, session: &SessionId) {
    if server.tui_misses_earlier_requests()
        && io::stdin().is_terminal()
        && let Err(error) = ask_all(server, session)
    {
        // The TUI is still worth starting.
        print::note(&format!("Note: {error}; `agentp pending` lists what is waiting"));
    }
}

fn ask_all(server: &Server, session: &SessionId) -> Result<()> {
    let waiting = || -> Result<Vec<Pending>> {
        let mut survey = Survey::of(server);
        survey.include([server.directory().into()]);
        if !survey.workers()?.iter().any(|it| it.top.id == *session) {
            return Ok(Vec::new());
        }
        Ok(survey.requests()?.into_iter().filter(|it| it.asker.top.id == *session).collect())
    };
    while let Some(pending) = waiting()?.into_iter().next() {
        let mut interview = Interview::new(pending.request.clone());
        // SAFETY: tcflush only drops the terminal's pending input, which is no answer to what follows.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        print::note("The TUI cannot show what was asked before it starts. Answer here, or skip with Ctrl-D.\n");
        print::note(&interview.question());
        while waiting()?.iter().any(|it| it.request.id == pending.request.id) {
            if !has_typed() {
                continue;
            }
            let Some(Ok(line)) = io::stdin().lines().next() else { return Ok(()) };
            match interview.take(&line) {
                Next::Say(more) => print::note(&more),
                // If somebody else was first, that is as good.
                Next::Reply(reply) => drop(if_found(pending.reply(&reply))?),
            }
        }
    }
    Ok(())
}

/// No thread may wait for a line, since it would take the TUI's keys.
fn has_typed() -> bool {
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: poll writes only to the one entry that it is given.
    unsafe { libc::poll(&mut input, 1, LOOK_MILLISECONDS) > 0 }
}
