//! A session at a glance: who answers in it, how full its context is, and what it has cost.

use super::{Entry, Item, Model, ModelRef, Server, Session, SessionId, Settings, catalog, history};
use crate::error::Result;

#[derive(Debug, Clone)]
pub struct Summary {
    pub session: Session,
    pub agent: Option<String>,
    pub model: Option<ModelRef>,
    /// What the catalog says of that model.
    pub facts: Option<Model>,
    /// The tokens of the last call of the model.
    pub context_used: u64,
}

impl Summary {
    /// Reads only, so it suits a busy session too.
    pub fn read(server: &Server, id: &SessionId) -> Result<Summary> {
        let session = server.session(id)?;
        let Settings { agent, model } = catalog::in_effect(&**server, &session)?;
        let facts = server.models()?.into_iter().find(|it| model.as_ref().is_some_and(|model| it.is(model)));
        let used = |entries: &[Entry]| {
            entries.iter().rev().find_map(|entry| match &entry.item {
                Item::Step(step) => Some(step.tokens.total()).filter(|&it| it > 0),
                Item::Compaction => Some(0),
                _ => None,
            })
        };
        // A provider that reports no tokens must not make us read the whole history.
        let entries = history::back_until(server, id, 3, |it| used(it).is_some() || it.len() > 8)?;

        Ok(Summary { context_used: used(&entries).unwrap_or(0), session, agent, model, facts })
    }

    /// Such as `12K of 200K tokens (6%)`.
    pub fn context(&self) -> String {
        let used = thousands(self.context_used);
        match self.facts.as_ref().map(|it| it.context).filter(|&it| it > 0) {
            Some(limit) => format!("{used} of {} tokens ({}%)", thousands(limit), self.context_used * 100 / limit),
            None => format!("{used} tokens"),
        }
    }
}

pub fn thousands(tokens: u64) -> String {
    if tokens < 1000 { tokens.to_string() } else { format!("{}K", (tokens + 500) / 1000) }
}
