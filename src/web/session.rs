//! Reads one session for the page.

use serde::Deserialize;
use serde_json::{Value, json};

use super::live::{self, Stamp};
use super::requests::Site;
use super::{Web, view};
use crate::error::{Kind, Result};
use crate::launch::find::{self, Found};
use crate::opencode::changes::{self, FileChange};
use crate::opencode::summary::Summary;
use crate::opencode::{MessageId, Server, SessionId, undo};
use crate::process::lock;
use crate::project::{Project, ProjectSession, servers};
use crate::runner::{Core, gateway};
use crate::{log, text};

const FIRST_PAGE: usize = 30;
/// Enough to reach back to what the browser has. If not, it starts again.
const REFRESH_PAGE: usize = 10;
const MOST_PLACES: usize = 1000;
const MOST_QUEUED_SHOWN: usize = 50;
/// The rest of the files' diffs are sent when they are opened.
const FIRST_DIFF_LINES: u64 = 1500;

/// A session, and what the browser has of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    session: String,
    seen: Stamp,
    history: Stamp,
    step: Option<MessageId>,
    /// How many blocks of that step's text and reasoning.
    blocks: [usize; 2],
    older: Option<String>,
    is_working_tree: bool,
    path: Option<String>,
}

fn query(body: &[u8]) -> Result<(SessionId, Query)> {
    gateway::read(body).map(|it: Query| (SessionId(it.session.clone()), it))
}

/// With a server that can read it, which is its own if that is running.
pub fn locate(site: &Site, id: &SessionId) -> Result<(ProjectSession, Server)> {
    let known = lock(&site.places).get(id).cloned();
    if let Some(session) = known {
        // Another server may share its storage. With none, this says more than a search in vain.
        return match site.line.remote.server_of(&session) {
            Err(error) if error.kind == Kind::Unreachable && !servers::all()?.is_empty() => {
                search(site, id).or(Err(error))
            }
            found => found.map(|server| (session, server)),
        };
    }
    search(site, id)
}

fn search(site: &Site, id: &SessionId) -> Result<(ProjectSession, Server)> {
    let Found { server, project, .. } = find::session(id, &|note| log::info(note))?;
    let (session, mut places) = (ProjectSession { project, id: id.clone() }, lock(&site.places));
    if places.len() >= MOST_PLACES {
        places.clear();
    }
    places.insert(id.clone(), session.clone());
    Ok((session, server))
}

/// Such as `shop`, or `shop/login` for a worktree.
pub fn place(project: &Project) -> String {
    let own_name = project.directory.rsplit('/').next().filter(|_| project.directory != project.root);
    own_name.map_or_else(|| project.name().into(), |it| format!("{}/{it}", project.name()))
}

pub fn watch(site: &Site, body: &[u8]) -> Result<Value> {
    let (id, query) = query(body)?;
    live::await_change(site, Some(id.clone()), query.seen)?;
    let asked = id.clone();
    let (trail, mut reply) = site.line.call(move |web, core| (web.live.trail(&asked), standing(web, core, &asked)))?;
    (reply["stamp"], reply["history"]) = (json!(trail.changed), json!(trail.history));
    (reply["detour"], reply["failure"]) = (json!(trail.detour), json!(trail.failure));
    if let Some(step) = &trail.step {
        let [text, reasoning] = if query.step == trail.step { query.blocks } else { [0, 0] };
        let (text, reasoning) = (view::growth(&trail.text, text), view::growth(&trail.reasoning, reasoning));
        reply["live"] = json!({"step": step, "text": text, "reasoning": reasoning});
    }
    // In the same reply, so that a step's text never leaves the screen between being live and being history.
    if trail.history != query.history {
        match page(site, &id, if query.history == 0 { FIRST_PAGE } else { REFRESH_PAGE }) {
            Ok(page) => reply["page"] = page,
            Err(error) if error.kind == Kind::NotFound => return Err(error),
            // The queue is worth showing while the server is down.
            Err(error) => (reply["trouble"], reply["history"]) = (json!(error.message), json!(query.history)),
        }
    }
    Ok(reply)
}

/// All that the runner itself knows.
fn standing(web: &Web, core: &Core, id: &SessionId) -> Value {
    let requests = core.requests().filter(|it| it.asker.top.id == *id || it.asker.session.id == *id);
    let helpers = core.workers().filter(|it| it.top.id == *id && it.session.id != *id);
    let waiting: Vec<_> = core.jobs_of(id).filter(|(_, job)| !job.has_started()).collect();
    let failures = web.failures.iter().filter(|(_, (job, _))| job.session.id == *id);
    json!({
        "is_busy": core.is_busy(id), "modes": core.modes(id), "queued": waiting.len(),
        "requests": requests.map(view::request).collect::<Value>(),
        "helpers": helpers.map(|it| json!([it.session.id, it.session.name])).collect::<Value>(),
        "queue": waiting.iter().take(MOST_QUEUED_SHOWN).map(|(id, job)| view::queued(core, *id, job)).collect::<Value>(),
        "failures": failures.map(|(id, (job, why))| json!({"id": id, "label": job.label(), "why": why, "can_retry": !job.rewinds()})).collect::<Value>(),
    })
}

fn page(site: &Site, id: &SessionId, size: usize) -> Result<Value> {
    let (found, server) = locate(site, id)?;
    let session = server.session(id)?;
    let mut page = view::page(server.history(id, size, None)?, &session.directory);
    page["session"] = json!({
        "name": session.name, "place": place(&found.project), "parent": session.parent, "undone_from": session.undone_from,
    });
    Ok(page)
}

pub fn older(site: &Site, body: &[u8]) -> Result<Value> {
    let (id, query) = query(body)?;
    let server = locate(site, &id)?.1;
    Ok(view::page(server.history(&id, FIRST_PAGE, query.older.as_deref())?, server.directory()))
}

/// What takes longer to read than the first screen should wait.
pub fn facts(site: &Site, body: &[u8]) -> Result<Value> {
    let (id, _) = query(body)?;
    let server = locate(site, &id)?.1;
    let summary = Summary::read(&server, &id)?;
    let limit = summary.facts.as_ref().map(|it| it.context).filter(|&it| it > 0);
    Ok(json!({
        "agent": summary.agent, "model": summary.model.as_ref().map(ToString::to_string),
        "context": summary.context(), "percent": limit.map(|it| summary.context_used * 100 / it),
        "cost": summary.session.cost, "todos": server.todos(&id)?,
    }))
}

pub fn changes(site: &Site, body: &[u8]) -> Result<Value> {
    let (id, query) = query(body)?;
    let server = locate(site, &id)?.1;
    let session = server.session(&id)?;
    let files = if query.is_working_tree { server.uncommitted()? } else { changes::of_last_turn(&server, &session)? };
    let mut budget = FIRST_DIFF_LINES;
    let mut file = |it: &FileChange| {
        let rest = budget.checked_sub(it.additions + it.deletions + 10);
        budget = rest.unwrap_or(budget);
        view::file(it, rest.is_some() || query.path.is_some())
    };
    let wanted = files.iter().filter(|it| query.path.as_ref().is_none_or(|path| *path == it.path));
    Ok(
        json!({"name": session.name, "is_undone": session.undone_from.is_some(), "files": wanted.map(&mut file).collect::<Value>()}),
    )
}

pub fn undo_preview(site: &Site, body: &[u8]) -> Result<Value> {
    let (id, _) = query(body)?;
    let server = locate(site, &id)?.1;
    let preview = undo::preview(&server, &server.session(&id)?)?;
    let (fingerprint, undo::Preview { prompt, files, changed_since, .. }) = (preview.fingerprint(), preview);
    let files: Vec<_> = files.into_iter().map(|it| it.path).collect();
    Ok(
        json!({"prompt": text::one_line(&prompt, 120), "files": files, "changed_since": changed_since, "fingerprint": fingerprint}),
    )
}
