//! Lends a session another agent or model for one turn. OpenCode would keep them, so they are put back.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::opencode::{Server, Session, SessionId, Settings};
use crate::store::{self, stored};
use crate::{process, text};

/// Kept on disk, so that the next caller puts things back if this one is killed.
#[derive(Serialize, Deserialize)]
struct Loan {
    before: Settings,
    lent: Settings,
}

stored!(Loan, 1, "loans");

fn path(session: &SessionId) -> PathBuf {
    store::path(&format!("loans/{}.json", text::short_id(&session.0)))
}

pub fn is_any() -> bool {
    !store::list("loans").is_ok_and(|it| it.is_empty())
}

/// The settings for one turn on an idle session.
pub fn take(server: &Server, session: &Session, wanted: &Settings) -> Result<Settings> {
    if *wanted == Settings::default() {
        return Ok(session.settings.clone());
    }
    let before = server.settings(session)?;
    let lent = wanted.clone().or(&before);
    if lent != before {
        store::write(&path(&session.id), &Loan { before, lent: lent.clone() })?;
    }
    Ok(lent)
}

/// The settings of the running turn, if they are not the session's own.
pub fn lent(session: &SessionId) -> Result<Option<Settings>> {
    Ok(store::read::<Loan>(&path(session))?.map(|it| it.lent))
}

/// Puts back what was lent, if anything, except what the user has changed since.
pub fn settle(server: &Server, id: &SessionId) -> Result<()> {
    let Some(Loan { before, lent }) = store::read(&path(id))? else { return Ok(()) };
    let attempt = || {
        let session = server.session(id)?;
        let agent = before.agent.clone().filter(|_| session.settings.agent == lent.agent);
        let model = before.model.clone().filter(|_| session.settings.model == lent.model);
        let restored = Settings { agent, model }.or(&session.settings);
        Ok(restored == session.settings || server.configure(&session, &restored)?)
    };
    // A session stays busy for a moment after its answer. If it is longer, the next caller settles.
    let done = process::poll(Duration::from_secs(3), || Some(attempt()).filter(|it: &Result<bool>| *it != Ok(false)));
    done.map_or(Ok(()), |outcome| outcome.and_then(|_| store::remove(&path(id))))
}
