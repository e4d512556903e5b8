//! Settings chosen while an undo is in force. Only a prompt stores them in OpenCode 1, and any prompt makes the undo
//! final. So they wait here and stand in for the session's own, which the next prompt names.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Adapter;
use crate::error::{Result, if_found};
use crate::opencode::common::SessionShape;
use crate::opencode::server::Api;
use crate::opencode::types::{MessageId, Session, SessionId, Settings};
use crate::store::{self, stored};
use crate::text;

#[derive(Serialize, Deserialize)]
struct Deferred {
    settings: Settings,
    /// They hold until a message follows this one.
    newest: Option<MessageId>,
}

stored!(Deferred, 1, "deferred");

const FOLDER: &str = "deferred";

fn path(session: &SessionId) -> PathBuf {
    store::path(&format!("{FOLDER}/{}.json", text::short_id(&session.0)))
}

pub fn forget(session: &SessionId) -> Result<()> {
    store::remove(&path(session))
}

impl Adapter {
    pub(super) fn defer(&self, session: &SessionId, settings: &Settings) -> Result<()> {
        store::write(&path(session), &Deferred { settings: settings.clone(), newest: self.newest(session)? })
    }

    /// Turns shapes into sessions, with the settings that wait for them.
    pub(super) fn with_deferred(&self) -> impl Fn(SessionShape) -> Result<Session> {
        // Reading a session must not need the state directory.
        let stored = store::list(FOLDER).unwrap_or_default();
        move |shape| {
            let mut session = self.0.session(shape);
            let found = stored.iter().find(|it| **it == path(&session.id));
            if let Some(Deferred { settings, newest }) = found.map_or(Ok(None), |it| store::read(it))? {
                match if_found(self.newest(&session.id))? == Some(newest) {
                    true => session.settings = settings,
                    false => forget(&session.id)?,
                }
            }
            Ok(session)
        }
    }

    fn newest(&self, session: &SessionId) -> Result<Option<MessageId>> {
        Ok(self.history(session, 1, None)?.entries.pop().map(|it| it.id))
    }
}
