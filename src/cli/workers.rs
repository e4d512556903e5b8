//! `agentp wait` and `agentp kill`, which take any session by its id.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use super::agentp::{TIMEOUT, kind_name, timeout};
use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::channel::{self, RecvTimeoutError};
use crate::error::{Error, Kind, Result, fail};
use crate::launch::{self, find, record};
use crate::opencode::turn::{Answer, Progress, Turn};
use crate::opencode::{Activity, SessionId};
use crate::{text, threads};

const JSON: Flag = Flag::new("json", "", "Print a line of JSON for each session");
const LIMIT: Flag = Flag { help: "Stop waiting after this long; the sessions go on", ..TIMEOUT };
pub const WAIT: Command = Command::new("wait", "ID...", "Wait for sessions, and print their answers", &[JSON, LIMIT]);
pub const KILL: Command = Command::new("kill", "ID...", "Abort and delete sessions", &[]);

pub fn session_id(typed: &str) -> Result<SessionId> {
    let id = typed.trim();
    if !id.strip_prefix("ses_").is_some_and(|it| !it.is_empty() && it.bytes().all(|c| c.is_ascii_graphic())) {
        fail!("'{id}' is not a session's id, which starts with ses_; `agentp sessions --all` lists them");
    }
    Ok(SessionId(id.into()))
}

/// All are checked before any is acted on. One operand may hold several, as a quoted `$ids` does.
fn ids(parsed: &Parsed) -> Result<Vec<SessionId>> {
    let name = parsed.command.name;
    let hint = |error| Error::failed(format!("{error}. To send these words to the agent, write `agentp -- {name} …`"));
    let mut ids = Vec::new();
    for word in parsed.operands(usize::MAX)?.into_iter().flat_map(str::split_whitespace) {
        let id = session_id(word).map_err(hint)?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    if ids.is_empty() { Err(parsed.misuse("name a session by its id")) } else { Ok(ids) }
}

pub fn kill(parsed: &Parsed) -> Result<()> {
    let ids = ids(parsed)?;
    let kill = |id: &SessionId| {
        let branch = record::get(id)?.and_then(|it| it.branch);
        let found = find::session(id, &print::aside)?;
        launch::kill(&found)?;
        let session = found.session;
        let kept = branch.filter(|_| Path::new(&session.directory).exists());
        let kept = kept.map(|it| format!("; its worktree and the branch {it} are kept")).unwrap_or_default();
        print::out(&format!("Killed {id} ({}){kept}\n", text::one_line(&session.name, 100)))
    };
    conclude(&ids, ids.iter().map(kill).collect())
}

pub fn wait(parsed: &Parsed) -> Result<()> {
    let (ids, began, limit) = (ids(parsed)?, Instant::now(), timeout(parsed)?.unwrap_or(Duration::MAX));
    // All at once, so that a later one's request is told while an earlier one is still at work.
    let follow = |id: &SessionId| {
        let (id, (sender, receiver)) = (id.clone(), channel::new());
        // Nobody listens after the timeout.
        threads::spawn(move || drop(sender.send(answer(&id))));
        receiver
    };
    let mut outcomes = Vec::new();
    for (id, receiver) in ids.iter().zip(ids.iter().map(follow).collect::<Vec<_>>()) {
        let outcome = receiver.recv_timeout(limit.saturating_sub(began.elapsed())).unwrap_or_else(|why| {
            Err(match why {
                RecvTimeoutError::Timeout => {
                    Error::new(Kind::TimedOut, "no answer yet (--timeout); the session goes on")
                }
                RecvTimeoutError::Disconnected => Error::failed("agentp has a bug; please report the lines above"),
            })
        });
        match &outcome {
            Ok((title, answer)) if parsed.has(&JSON) => {
                let (model, Answer { tokens, cost, .. }) = (answer.model.as_ref().map(ToString::to_string), answer);
                let text = answer.final_text();
                print::json(
                    &json!({"type": "result", "session": id, "title": title, "text": text, "model": model, "tokens": tokens, "cost": cost}),
                )?;
            }
            Err(error) if parsed.has(&JSON) => {
                let kind = kind_name(error);
                print::json(&json!({"type": "error", "session": id, "kind": kind, "message": error.message}))?;
            }
            Ok((title, answer)) => {
                let gap = if outcomes.iter().any(Result::is_ok) { "\n" } else { "" };
                let heading = format!("{gap}==> {id} {} <==\n", text::one_line(title, 100));
                let answer = text::with_final_newline(answer.final_text().into());
                print::out(&if ids.len() > 1 { heading + &answer } else { answer })?;
            }
            Err(_) => {}
        }
        outcomes.push(outcome.map(drop));
    }
    conclude(&ids, outcomes)
}

/// The session's title, and the answer to its latest prompt.
fn answer(id: &SessionId) -> Result<(String, Answer)> {
    let found = find::session(id, &print::aside)?;
    let mut report = |progress| match progress {
        Progress::Asked(request) => {
            print::note(&format!(
                "{id} is waiting for {}; see `agentp pending`, or `ocmux open --resume {id}`",
                request.summary()
            ));
        }
        Progress::Activity(Activity::Retry { attempt, reason }) => {
            print::note(&format!("{id}: retry {attempt}: {reason}"))
        }
        _ => {}
    };
    let turn = Turn::default();
    let _watcher = turn.watch(&found.server);
    let answer = turn.observe_latest(&found.server, id, &mut report)?;
    if answer.final_text().trim().is_empty() {
        fail!("the turn ended with an empty answer; see it with `ocmux open --resume {id}`");
    }
    Ok((found.session.name, answer))
}

/// One failure does not hide the others. The first decides the exit status.
fn conclude(ids: &[SessionId], outcomes: Vec<Result<()>>) -> Result<()> {
    let failures: Vec<_> = ids.iter().zip(outcomes).filter_map(|(id, outcome)| Some((id, outcome.err()?))).collect();
    let Some((_, first)) = failures.first() else { return Ok(()) };
    if ids.len() == 1 {
        return Err(first.clone());
    }
    let lines: String = failures.iter().map(|(id, error)| format!("\n  {id}: {error}")).collect();
    Err(Error::new(first.kind, format!("{} of {} sessions:{lines}", failures.len(), ids.len())))
}
