//! The list of all projects and sessions, and starting one.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};

use super::live::{self, Stamp};
use super::requests::Site;
use super::{MOST_RECEIPTS, session};
use crate::error::{Result, fail};
use crate::launch::{self, Plan, overview};
use crate::opencode::{Prompt, SessionId, Settings, catalog};
use crate::project::{self, Connection, Project, Target};
use crate::runner::{Core, gateway};
use crate::{log, order, process, text};

const MOST_LISTED: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Watch {
    seen: Stamp,
    search: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Start {
    project: String,
    session: Option<SessionId>,
    text: String,
    model: String,
    agent: String,
    worktree: String,
    is_yolo: bool,
    key: String,
}

/// The latest sessions that the page started, by the browser's key and the project. It asks again if our reply was lost.
#[derive(Default)]
pub struct Started(Vec<([String; 2], Slot)>);

type Slot = Arc<Mutex<Option<SessionId>>>;

impl Started {
    fn slot(&mut self, key: String, project: &str) -> Slot {
        if let Some((_, slot)) = self.0.iter().find(|(it, _)| !key.is_empty() && *it == [&key, project]) {
            return slot.clone();
        }
        self.0.truncate(MOST_RECEIPTS);
        self.0.insert(0, ([key, project.into()], Slot::default()));
        self.0[0].1.clone()
    }
}

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Waiting,
    Failed,
    Busy,
    Idle,
}

pub fn watch(site: &Site, body: &[u8]) -> Result<Value> {
    let Watch { seen, search } = gateway::read(body)?;
    live::await_change(site, None, seen)?;
    let (stamp, states, modes) = site.line.call(|web, core| {
        let failed = web.failures.values().map(|(job, why)| (job.session.id.clone(), (State::Failed, why.clone())));
        (web.live.stamp(None), failed.chain(states(core)).collect::<HashMap<_, _>>(), core.all_modes().clone())
    })?;
    let notes = RefCell::new(Vec::new());
    let mut listed = overview::all(&|it| notes.borrow_mut().push(it))?;
    let projects = projects(&listed)?;
    let words: Vec<_> = search.split_whitespace().map(str::to_lowercase).collect();
    listed.retain(|it| {
        let label = format!("{} {}", it.session.name, it.session.directory).to_lowercase();
        words.iter().all(|word| label.contains(word))
    });
    let state_of = |id: &SessionId| states.get(id).cloned().unwrap_or((State::Idle, String::new()));
    listed.sort_by_cached_key(|it| state_of(&it.session.id).0);
    let row = |overview::Listed { session, root, .. }: &overview::Listed| {
        let (state, detail) = state_of(&session.id);
        json!({
            "id": session.id, "name": session.name, "state": state, "detail": detail,
            "place": session::place(&Project { directory: session.directory.clone(), root: root.clone() }),
            "model": session.settings.model.as_ref().map(|it| &it.id),
            "age": text::age(session.updated, text::now_ms()),
            "modes": modes.get(&session.id).copied().unwrap_or_default(),
        })
    };
    let project = |(root, is_running): (&String, &bool)| json!({"root": root, "name": Project::rooted_at(root).name(), "is_running": is_running});
    Ok(json!({
        "stamp": stamp, "notes": notes, "more": listed.len().saturating_sub(MOST_LISTED),
        "sessions": listed.iter().take(MOST_LISTED).map(row).collect::<Value>(),
        "projects": projects.iter().map(project).collect::<Value>(),
    }))
}

/// Of the sessions that are not idle. A later entry outranks an earlier one.
fn states(core: &Core) -> Vec<(SessionId, (State, String))> {
    let started = core.jobs().values().filter(|it| it.is_work() && it.has_started()).map(|it| &it.session.id);
    let busy = core.workers().map(|it| &it.top.id).chain(started).map(|id| (id.clone(), (State::Busy, String::new())));
    let waiting = core.requests().map(|it| (it.asker.top.id.clone(), (State::Waiting, it.request.summary())));
    busy.chain(waiting).collect()
}

/// Those that are served or have sessions, and whether each is served now.
fn projects(sessions: &[overview::Listed]) -> Result<BTreeMap<String, bool>> {
    let mut roots: BTreeMap<_, _> = order::gather(sessions.iter().map(|it| (it.root.clone(), false)));
    roots.retain(|root, _| Project::containing(root).is_some() && Project::rooted_at(root).exists());
    roots.extend(project::list()?.into_iter().map(|it| (it.directory, it.is_alive)));
    Ok(roots)
}

/// The page may name only a project that it was shown.
fn known(root: &str) -> Result<Project> {
    if !project::roots()?.iter().any(|it| it == root)
        && !projects(&overview::all(&|note| log::info(note))?)?.contains_key(root)
    {
        fail!("{root} is not one of your projects; run `ocmux serve` there first");
    }
    Ok(Project::rooted_at(root))
}

pub fn serve(_: &Site, body: &[u8]) -> Result<Value> {
    project::reach(&known(&gateway::read::<Start>(body)?.project)?, &|note| log::info(note)).map(|_| Value::Null)
}

/// The models and agents of a session's directory, or of a project's.
pub fn catalog(site: &Site, body: &[u8]) -> Result<Value> {
    let server = match gateway::read(body)? {
        Start { session: Some(id), .. } => session::locate(site, &id)?.1,
        Start { project, .. } => Connection::lasting_to(known(&project)?, &|note| log::info(note))?.server,
    };
    let mut models = Vec::new();
    for model in server.models()? {
        let variants = model.variants.iter().map(|variant| format!("{}#{variant}", model.id));
        let names = [model.id.clone()].into_iter().chain(variants);
        models.extend(names.map(|it| [model.provider_name.clone(), format!("{}/{it}", model.provider), it]));
    }
    let agents: Vec<_> = server.agents()?.into_iter().filter(|it| it.is_primary).map(|it| it.name).collect();
    Ok(json!({"models": models, "agents": agents}))
}

/// A blank name leaves that setting as it is.
pub fn settings(model: &str, agent: &str) -> Result<Settings> {
    Ok(Settings { model: filled(model).as_deref().map(catalog::parse_model).transpose()?, agent: filled(agent) })
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|it| !it.is_empty())
}

pub fn start(site: &Site, body: &[u8]) -> Result<Value> {
    let Start { project, text, model, agent, worktree, is_yolo, key, .. } = gateway::read(body)?;
    let slot = process::lock(&site.started).slot(key, &project);
    // It stays locked, because the second try can come while the first is at work.
    let mut started = process::lock(&slot);
    if let Some(id) = &*started {
        return Ok(json!(id));
    }
    let remote = site.line.remote.clone();
    let set_modes = move |session| remote.change_modes(session, Some(is_yolo), None).map(drop);
    let plan = Plan {
        target: Target { address: None, directory: Some(known(&project)?.root.into()) },
        prompt: Prompt { text, files: Vec::new() },
        settings: settings(&model, &agent)?,
        worktree: filled(&worktree),
        is_watched: true,
        before_prompt: Some(Box::new(set_modes)),
        ..Plan::default()
    };
    Ok(json!(started.insert(launch::start(&plan, &|note| log::info(note))?.record.id)))
}
