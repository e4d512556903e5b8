//! JSON over HTTP, and the shapes that both generations share.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::elsewhere;
use super::rights::{Effect, Right};
use super::server::Endpoint;
use super::types::{MessageId, ModelRef, NewChild, NewSession, Session, SessionId, Settings, StepEnd, Tokens};
use crate::error::{Context, Error, Kind, Result};
use crate::http::{self, Http, HttpError, Response};
use crate::{config, text};

/// The first request in a directory can wait over a minute while OpenCode installs plugins.
const PATIENCE: Duration = Duration::from_secs(120);
const PROBE_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Wire {
    http: Http,
    pub endpoint: Endpoint,
    /// The path as the server knows it.
    pub directory: String,
    /// Known once the server has been asked; errors name it.
    pub version: Arc<OnceLock<String>>,
}

impl Wire {
    pub fn new(endpoint: Endpoint, directory: &str) -> Wire {
        // One pool, so that a turn which is waiting holds no connection and the next needs no new one.
        static POOL: OnceLock<Http> = OnceLock::new();
        Wire {
            http: POOL.get_or_init(Http::direct).clone(),
            endpoint,
            directory: elsewhere::path(directory).into(),
            version: Arc::default(),
        }
    }

    pub fn at(&self, directory: &str) -> Wire {
        Wire { directory: elsewhere::path(directory).into(), ..self.clone() }
    }

    /// The same server over connections of its own, which the returned pool can close.
    pub fn separate(&self) -> (Wire, Http) {
        let http = Http::direct();
        (Wire { http: http.clone(), ..self.clone() }, http)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.decode(path, self.fetch(path)?)
    }

    /// A read is safe to repeat, and a pooled connection may die just as the request leaves.
    pub fn fetch(&self, path: &str) -> Result<Response> {
        let began = Instant::now();
        match self.send("GET", path, None, PATIENCE) {
            Err(error) if error.kind == Kind::Broken && began.elapsed() < PATIENCE => {
                self.send("GET", path, None, PATIENCE)
            }
            other => other,
        }
    }

    pub fn probe(&self, path: &str) -> Result<Response> {
        self.send("GET", path, None, PROBE_PATIENCE)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.decode(path, self.send("POST", path, Some(&encode(body)?), PATIENCE)?)
    }

    /// A request whose reply says nothing but that it worked.
    pub fn act(&self, method: &str, path: &str, body: &impl Serialize) -> Result<()> {
        let body = if method == "DELETE" { None } else { Some(encode(body)?) };
        self.body(path, self.send(method, path, body.as_deref(), PATIENCE)?).map(drop)
    }

    pub fn send(&self, method: &str, path: &str, body: Option<&[u8]>, patience: Duration) -> Result<Response> {
        let Endpoint { url, username, password, .. } = &self.endpoint;
        let directory = http::encode(&self.directory);
        let credentials = password.as_ref().map(|it| http::basic_auth(username.as_deref().unwrap_or("opencode"), it));
        let mut headers = Vec::new();
        headers.extend(body.map(|_| ("content-type", "application/json")));
        headers.extend(credentials.as_deref().map(|it| ("authorization", it)));
        headers.extend((!directory.is_empty()).then_some(("x-opencode-directory", directory.as_str())));
        let request =
            http::Request { method, url: &format!("{url}{path}"), headers: &headers, body, patience: Some(patience) };
        self.http.send(&request).map_err(|error| self.lost(error))
    }

    pub fn decode<T: DeserializeOwned>(&self, path: &str, response: Response) -> Result<T> {
        parse(&self.body(path, response)?).map_err(|cause| self.unexpected(path, &cause.to_string()))
    }

    fn body(&self, path: &str, response: Response) -> Result<Vec<u8>> {
        let (status, is_page) = (response.status(), is_page(&response));
        let body = response.into_bytes().map_err(|error| self.lost(error))?;
        let url = &self.endpoint.url;
        let kind = match status {
            // Both generations answer a route that they lack with their web app.
            200..300 if is_page => return Err(self.unexpected(path, "a web page")),
            200..300 => return Ok(body),
            401 => {
                let cure = match self.endpoint.machine() {
                    Some(name) => format!("give the right one on the standard input of `ocmux add {name} {url}`"),
                    None => format!("set {} to its password", config::PASSWORD),
                };
                return Err(Error::failed(format!("OpenCode at {url} refused the password; {cure}")));
            }
            404 => Kind::NotFound,
            409 if String::from_utf8_lossy(&body).contains("AlreadySettled") => Kind::NotFound,
            502..=504 => Kind::Broken,
            _ => Kind::Failed,
        };
        Err(Error::new(kind, format!("OpenCode at {url} answered {status}: {}", complaint(&body))))
    }

    fn unexpected(&self, path: &str, what: &str) -> Error {
        let route = path.split('?').next().unwrap_or(path);
        let version = self.version.get().cloned().or_else(|| self.ask_version());
        let url = &self.endpoint.url;
        Error::failed(match version {
            Some(version) => {
                format!("OpenCode {version} at {url} answered {route} unexpectedly ({what}); upgrade agentp")
            }
            None => format!("{url} is not an OpenCode server: it answered {route} with {what}; check the address"),
        })
    }

    fn ask_version(&self) -> Option<String> {
        let ask = |path| parse::<Versioned>(&self.probe(path).ok()?.into_bytes().ok()?).ok();
        ["/global/health", "/api/info"].into_iter().find_map(ask).map(|it| it.version)
    }

    pub fn remember_version(&self, path: &str) -> Result<String> {
        let Versioned { version } = self.decode(path, self.probe(path)?)?;
        self.version.get_or_init(|| version.clone());
        Ok(version)
    }

    fn lost(&self, error: HttpError) -> Error {
        let kind = if matches!(error, HttpError::Unreachable(_)) { Kind::Unreachable } else { Kind::Broken };
        let cure = match self.endpoint.machine() {
            Some(name) => format!("check that it is running on {name}, and that the tunnel or network is up"),
            None => "check that it is running, or restart it with `ocmux resurrect`".into(),
        };
        Error::new(kind, format!("cannot reach OpenCode at {} ({error}); {cure}", self.endpoint.url))
    }
}

pub fn is_page(response: &Response) -> bool {
    response.header("content-type").is_some_and(|it| it.starts_with("text/html"))
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).context(|| "cannot encode a request".into())
}

/// Drops the null members of an object, which OpenCode 1 does not take for absent.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

fn complaint(body: &[u8]) -> String {
    let json: Value = parse(body).unwrap_or_default();
    match json["message"].as_str().or(json["data"]["message"].as_str()) {
        Some(message) => text::one_line(message, 500),
        None => text::one_line(&String::from_utf8_lossy(body), 500),
    }
}

/// Parses JSON that may hold half of a surrogate pair, as when OpenCode has cut a line inside an emoji.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    crate::json::from_slice(json).or_else(|_| crate::json::from_slice(&mend_surrogates(json)))
}

fn mend_surrogates(json: &[u8]) -> Vec<u8> {
    let unit =
        |at: usize| u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok();
    let (mut mended, mut at) = (json.to_vec(), 0);
    while at < json.len() {
        at += match (json[at] == b'\\').then(|| (unit(at), unit(at + 6))) {
            None => 1,
            Some((Some(0xd800..0xdc00), Some(0xdc00..0xe000))) => 12,
            Some((Some(0xd800..0xe000), _)) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            Some(_) => 2,
        };
    }
    mended
}

#[derive(Deserialize)]
struct Versioned {
    version: String,
}

/// Free-form metadata, of which only our own member is read.
#[derive(Default, Deserialize)]
pub struct Metadata {
    #[serde(default)]
    pub agentp: Value,
}

const SIDE_JOB: &str = "side-job";

pub fn new_session(new: &NewSession) -> Value {
    without_nulls(json!({"title": new.title, "metadata": new.is_side_job.then(|| json!({"agentp": SIDE_JOB}))}))
}

/// Without its rules, which each generation spells in its own way.
pub fn new_child(new: &NewChild) -> Value {
    let model = |it: &ModelRef| without_nulls(json!({"providerID": it.provider, "id": it.id, "variant": it.variant}));
    let Settings { agent, model: named } = new.settings;
    let model = named.as_ref().map(model);
    without_nulls(json!({"parentID": new.parent, "title": new.title, "agent": agent, "model": model}))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum RuleShape {
    First { permission: String, pattern: String, action: Effect },
    Second { action: String, resource: String, effect: Effect },
}

fn rules(shapes: Option<Vec<RuleShape>>) -> Vec<Right> {
    let rule = |shape| match shape {
        RuleShape::First { permission: tool, pattern: target, action: effect }
        | RuleShape::Second { action: tool, resource: target, effect } => Right { tool, target, effect },
    };
    shapes.into_iter().flatten().map(rule).collect()
}

#[derive(Deserialize)]
pub struct SessionShape {
    id: SessionId,
    #[serde(rename = "parentID")]
    parent: Option<SessionId>,
    title: Option<String>,
    slug: Option<String>,
    directory: Option<String>,
    location: Option<Location>,
    agent: Option<String>,
    model: Option<ModelShape>,
    metadata: Option<Metadata>,
    cost: Option<f64>,
    time: Times,
    revert: Option<Revert>,
    #[serde(alias = "permission")]
    permissions: Option<Vec<RuleShape>>,
}

#[derive(Deserialize)]
struct Revert {
    #[serde(rename = "messageID")]
    from: MessageId,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Limit {
    pub context: f64,
}

#[derive(Deserialize)]
pub struct Location {
    pub directory: String,
}

#[derive(Deserialize)]
pub struct Times {
    pub created: u64,
    pub updated: Option<u64>,
    pub completed: Option<u64>,
    pub archived: Option<f64>,
}

impl Wire {
    pub fn session(&self, shape: SessionShape) -> Session {
        let path = shape.directory.or(shape.location.map(|it| it.directory)).unwrap_or_default();
        Session {
            name: shape.title.filter(|it| !it.is_empty()).or(shape.slug).unwrap_or_else(|| shape.id.0.clone()),
            id: shape.id,
            parent: shape.parent,
            directory: self.endpoint.directory(&path),
            updated: shape.time.updated.unwrap_or(shape.time.created),
            settings: Settings { agent: shape.agent, model: shape.model.map(Into::into) },
            is_side_job: shape.metadata.is_some_and(|it| it.agentp == SIDE_JOB),
            is_archived: shape.time.archived.is_some_and(|at| at > 0.0),
            cost: shape.cost.unwrap_or_default(),
            undone_from: shape.revert.map(|it| it.from),
            rules: rules(shape.permissions).into(),
        }
    }
}

#[derive(Clone, Deserialize)]
pub struct ModelShape {
    #[serde(rename = "providerID")]
    provider: String,
    id: Option<String>,
    #[serde(rename = "modelID")]
    model_id: Option<String>,
    variant: Option<String>,
}

impl From<ModelShape> for ModelRef {
    fn from(shape: ModelShape) -> ModelRef {
        let id = shape.id.or(shape.model_id).unwrap_or_default();
        ModelRef { provider: shape.provider, id, variant: shape.variant.filter(|it| it != "default") }
    }
}

#[derive(Deserialize)]
pub struct AgentShape {
    id: Option<String>,
    name: String,
    description: Option<String>,
    mode: Option<String>,
    hidden: Option<bool>,
    #[serde(alias = "permission")]
    permissions: Option<Vec<RuleShape>>,
    model: Option<ModelShape>,
}

pub fn visible_agents(shapes: Vec<AgentShape>) -> Vec<super::Agent> {
    let agent = |shape: AgentShape| super::Agent {
        name: shape.id.unwrap_or(shape.name),
        description: shape.description.unwrap_or_default(),
        model: shape.model.map(Into::into),
        is_primary: shape.mode.as_deref() != Some("subagent"),
        is_subagent: shape.mode.as_deref() != Some("primary"),
        rules: rules(shape.permissions),
    };
    shapes.into_iter().filter(|shape| shape.hidden != Some(true)).map(agent).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokensShape {
    input: f64,
    output: f64,
    reasoning: f64,
    cache: CacheShape,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheShape {
    read: f64,
    write: f64,
}

impl From<TokensShape> for Tokens {
    fn from(shape: TokensShape) -> Tokens {
        Tokens {
            input: shape.input as u64,
            output: shape.output as u64,
            reasoning: shape.reasoning as u64,
            cache_read: shape.cache.read as u64,
            cache_write: shape.cache.write as u64,
        }
    }
}

/// How a step without an error ended. Some providers say `stop` even when they call tools.
pub fn step_end(finish: Option<&str>, is_complete: bool, has_tools: bool) -> StepEnd {
    match finish {
        Some("stop") if !has_tools => StepEnd::Final,
        _ if !is_complete => StepEnd::Running,
        Some("tool-calls") => StepEnd::Continues,
        Some("length") => StepEnd::Failed("the answer was cut off at the model's output limit".into()),
        Some(reason @ ("content-filter" | "error")) => {
            StepEnd::Failed(format!("the provider ended the answer: {reason}"))
        }
        Some(_) => StepEnd::Unclear,
        None => StepEnd::Aborted,
    }
}

/// The argument that best says what a tool call is about.
pub fn tool_detail(input: &Value) -> String {
    let telling = ["command", "filePath", "path", "pattern", "url", "query", "description"];
    telling.iter().find_map(|name| input[name].as_str()).map(|it| text::one_line(it, 200)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_utf16_is_read_as_a_browser_would(units in prop::collection::vec(prop_oneof![0xd7f0..0xe010_u16, Just(0x5c), Just(0x75)], 0..8)) {
            let escape = |unit: &u16| match unit { 0x5c => r"\\".into(), 0x75 => "u".into(), _ => format!("\\u{unit:04x}") };
            let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
            prop_assert_eq!(super::parse::<String>(json.as_bytes()).unwrap(), String::from_utf16_lossy(&units));
        }
    }
}
