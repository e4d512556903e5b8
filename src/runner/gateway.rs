//! How other processes reach the runner: JSON over loopback HTTP, behind a secret. Front ends bring the routes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FrontEnds, Health, Remote, guarded};
use crate::error::{Context, Kind, Result};
use crate::listener::{Listener, Request, Response};
use crate::{config, http, text};

pub const STATUS: &str = "/status";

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

pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    crate::opencode::parse_json(body).context(|| "the request is not the JSON that this route takes".into())
}

pub(super) fn serve(listener: Listener, secret: &str, remote: Remote, fronts: &FrontEnds) {
    let routes: Vec<_> = fronts.iter().flat_map(|it| it.routes()).copied().chain([Route(STATUS, status)]).collect();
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
    let body = request.body()?;
    match guarded(|| run(remote, &body)) {
        Ok(reply) => Ok(Response::new(200, "application/json", reply.to_string().into())),
        Err(error) => Err(Response::text(if error.kind == Kind::NotFound { 404 } else { 400 }, &error.message)),
    }
}

fn status(remote: &Remote, _: &[u8]) -> Result<Value> {
    // It must be answered even while nothing can be stored.
    remote.ask(false, |hub| {
        let trouble = hub.trouble.iter().map(|error| ("state".into(), Health::Troubled(error.message.clone())));
        json!(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            parts: hub.fronts.iter().map(|it| (it.name().into(), it.health())).chain(trouble).collect(),
            jobs: hub.core.jobs().values().filter(|it| it.is_work()).count(),
            busy: hub.core.workers().filter(|it| it.session.parent.is_none()).count(),
            requests: hub.core.requests().count(),
        })
    })
}
