//! JSON over HTTP to one server, and the errors that come of it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::elsewhere;
use super::server::Endpoint;
use crate::error::{Context, Error, Kind, Result};
use crate::http::{self, Http, HttpError, Response};
use crate::{config, json, text};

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

fn complaint(body: &[u8]) -> String {
    let json: Value = parse(body).unwrap_or_default();
    match json["message"].as_str().or(json["data"]["message"].as_str()) {
        Some(message) => text::one_line(message, 500),
        None => text::one_line(&String::from_utf8_lossy(body), 500),
    }
}

/// Parses JSON that may hold half of a surrogate pair, as when OpenCode has cut a line inside an emoji.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    json::from_slice(json).or_else(|_| json::from_slice(&mend_surrogates(json)))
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
