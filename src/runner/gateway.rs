//! How other processes reach the runner: JSON over loopback HTTP, behind a secret. Front ends bring the routes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Core, FrontEnds, Health, Modes, Obstacle, Remote, guarded, seats};
use crate::error::{Context, Result};
use crate::listener::{BODY_LIMIT, Listener, Request, Response};
use crate::opencode::{SessionId, parse_json};
use crate::project::ProjectSession;
use crate::{config, http, order, text};

pub const STATUS: &str = "/status";
/// Gives `LiveSession`s.
pub const LIST: &str = "/list";
/// Takes a `ModeChange`, and gives the `Modes` after it.
pub const MODES: &str = "/modes";

const OWN_ROUTES: [Route; 4] = [Route(STATUS, status), Route(LIST, list), Route(MODES, change_modes), seats::ROUTE];

/// Its function runs on the request's own thread. An error becomes a 400, or a 404 for `Kind::NotFound`.
#[derive(Clone, Copy)]
pub struct Route(pub &'static str, pub fn(&Remote, &[u8]) -> Result<Value>);

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub parts: Vec<(String, Health)>,
    pub jobs: usize,
    pub busy: usize,
    pub requests: usize,
}

/// A top-level session that is at work, has jobs, or is not in the default modes.
#[derive(Serialize, Deserialize)]
pub struct LiveSession {
    pub id: SessionId,
    pub modes: Modes,
    pub is_busy: bool,
    pub queued: usize,
    pub held: usize,
    pub waits_for: Vec<String>,
}

/// A mode that is absent stays as it is.
#[derive(Serialize, Deserialize)]
pub struct ModeChange {
    pub session: ProjectSession,
    pub is_yolo: Option<bool>,
    pub is_local: Option<bool>,
}

pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    parse_json(body).context(|| "the request is not the JSON that this route takes".into())
}

pub(super) fn serve(listener: Listener, secret: &str, remote: Remote, fronts: &FrontEnds) {
    let routes: Vec<_> = fronts.iter().flat_map(|it| it.routes()).copied().chain(OWN_ROUTES).collect();
    let mut logins = vec![format!("Bearer {secret}")];
    let user = config::get(config::USERNAME).unwrap_or_else(|| "opencode".into());
    logins.extend(config::get(config::PASSWORD).map(|password| http::basic_auth(&user, &password)));
    listener.serve(move |request| answer(request, &routes, &logins, &remote).unwrap_or_else(|refusal| refusal));
}

fn answer(
    request: &mut Request,
    routes: &[Route],
    logins: &[String],
    remote: &Remote,
) -> std::result::Result<Response, Response> {
    if request.method() != "POST" {
        return Err(Response::text(405, "the gateway takes only POST"));
    }
    let given = request.header("Authorization").unwrap_or_default();
    // A web page can reach loopback too, and only a browser sends an origin.
    if request.header("Origin").is_some() || !logins.iter().any(|it| text::is_same_secret(it, given)) {
        return Err(Response::text(401, &format!("wrong credentials; use those in {}", config::PASSWORD)));
    }
    let route = routes.iter().find(|it| it.0 == request.path());
    let Route(_, run) = route.ok_or_else(|| Response::text(404, "the runner has no such route"))?;
    let body = request.body(BODY_LIMIT)?;
    let is_status = request.path() == STATUS;
    let run = || if is_status { run(remote, &body) } else { remote.check_storage().and_then(|()| run(remote, &body)) };
    guarded(run).map(|reply| Response::json(&reply)).map_err(Response::of_error)
}

fn change_modes(remote: &Remote, body: &[u8]) -> Result<Value> {
    let ModeChange { session, is_yolo, is_local } = read(body)?;
    Ok(json!(remote.change_modes(session, is_yolo, is_local)?))
}

fn list(remote: &Remote, _: &[u8]) -> Result<Value> {
    remote.call(|core| {
        let active = core.workers().map(|it| &it.top.id).chain(core.jobs().values().map(|it| &it.session.id));
        let ids = order::distinct(active.chain(core.all_modes().keys()));
        json!(ids.into_iter().map(|id| describe(core, id)).collect::<Vec<_>>())
    })
}

fn describe(core: &Core, id: &SessionId) -> LiveSession {
    let held = core.queue_of(id).filter(|(_, it)| core.modes.holds(it)).count();
    let requests = core.requests().filter(|it| it.asker.top.id == *id).map(|it| it.request.summary());
    let stall = match core.jobs_of(id).next().and_then(|(job, _)| core.obstacle(job)) {
        Some(Obstacle::Unreachable(error)) => Some(format!("its server ({error})")),
        _ => None,
    };
    let (modes, is_busy, waits_for) = (core.modes(id), core.is_busy(id), requests.chain(stall).collect());
    LiveSession { id: id.clone(), modes, is_busy, queued: core.queue_of(id).count() - held, held, waits_for }
}

fn status(remote: &Remote, _: &[u8]) -> Result<Value> {
    // It must be answered even while nothing can be stored.
    remote.ask(false, |hub| {
        let troubles = [("state", &hub.trouble), ("servers", &hub.scan_trouble)].into_iter();
        let trouble = troubles.filter_map(|(part, it)| Some((part.into(), Health::Troubled(it.clone()?.to_string()))));
        json!(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            parts: hub.fronts.iter().map(|it| (it.name().into(), it.health())).chain(trouble).collect(),
            jobs: hub.core.jobs().values().filter(|it| it.is_work()).count(),
            busy: hub.core.workers().filter(|it| it.session.parent.is_none()).count(),
            requests: hub.core.requests().count(),
        })
    })
}
