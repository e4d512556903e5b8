//! Who may ask, and what for. Tunnelled requests come from loopback too, so every one is checked.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};

use super::address::Address;
use super::logins::Proven;
use super::{Web, actions, home, logins, mini_app, session};
use crate::bot::Bot;
use crate::error::Result;
use crate::listener::{BODY_LIMIT, Request, Response};
use crate::opencode::SessionId;
use crate::process::lock;
use crate::project::ProjectSession;
use crate::runner::{Line, gateway, guarded};
use crate::telegram::UserId;
use crate::{config, text};

const CODE_LIFETIME_MS: u64 = 10 * 60 * 1000;
const MOST_GUESSES_A_MINUTE: usize = 10;
const SIGN_IN_LIMIT: usize = 16 << 10;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "home.js",
    "session.js",
    "history.js",
    "cards.js",
    "composer.js",
    "settings.js",
    "changes.js"
];

type Route = fn(&Site, &[u8]) -> Result<Value>;

/// Each is `POST /api/NAME`, with JSON both ways, for a browser that is signed in.
const ROUTES: &[(&str, Route)] = &[
    ("home", home::watch),
    ("catalog", home::catalog),
    ("start", home::start),
    ("serve", home::serve),
    ("session", session::watch),
    ("older", session::older),
    ("facts", session::facts),
    ("changes", session::changes),
    ("undo-preview", session::undo_preview),
    ("send", actions::send),
    ("act", actions::act),
];

pub struct Site {
    pub line: Line<Web>,
    address: Mutex<Address>,
    door: Mutex<Door>,
    /// Saves searching all servers at each request.
    pub places: Mutex<HashMap<SessionId, ProjectSession>>,
    pub started: Mutex<home::Started>,
}

#[derive(Default)]
struct Door {
    /// The unused codes, when each was made, and after how many revocations.
    codes: Vec<(String, u64, u64)>,
    wrong_guesses: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Proof {
    Code(String),
    InitData(String),
}

type Outcome = std::result::Result<Response, Response>;

impl Site {
    pub fn new(address: Address, line: Line<Web>) -> Site {
        Site {
            line,
            address: address.into(),
            door: Mutex::default(),
            places: Mutex::default(),
            started: Mutex::default(),
        }
    }

    pub fn address(&self) -> Address {
        lock(&self.address).clone()
    }

    pub fn set_address(&self, address: Address) {
        *lock(&self.address) = address;
    }

    /// The code follows a `#`, so that no log has it and no link preview uses it up.
    pub fn invite(&self) -> Result<String> {
        let (code, mut door) = (text::random_word(26), lock(&self.door));
        door.codes.push((code.clone(), text::now_ms(), logins::revocations()?));
        door.wrong_guesses.clear();
        Ok(format!("{}/#code={code}", self.address().url()))
    }

    pub fn answer(&self, request: &mut Request) -> Response {
        let address = self.address();
        let mut response = self.route(request, &address).unwrap_or_else(|refusal| refusal);
        let framers = if address.is_secure() { "https://web.telegram.org" } else { "'none'" };
        let policy = format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
             base-uri 'none'; form-action 'none'; frame-ancestors {framers}"
        );
        response.headers.extend([
            ("Content-Security-Policy", policy),
            ("X-Content-Type-Options", "nosniff".into()),
            ("Referrer-Policy", "same-origin".into()),
            ("Cache-Control", if request.method() == "GET" { "no-cache" } else { "no-store" }.into()),
        ]);
        response
    }

    fn route(&self, request: &mut Request, address: &Address) -> Outcome {
        let (origins, host) = (address.origins(), request.header("Host").unwrap_or_default().to_ascii_lowercase());
        if !origins.iter().any(|it| it.split_once("://").is_some_and(|it| it.1 == host)) {
            let cure = "set AGENTP_WEB_URL to this address, and run `agentp web` again";
            return Err(Response::text(403, &format!("the page is not served under this name; {cure}")));
        }
        let Some(name) = request.path().strip_prefix("/api/").map(String::from) else { return file(request) };
        if request.method() != "POST" || !origins.iter().any(|it| request.header("Origin") == Some(it)) {
            return Err(Response::text(403, "only the page itself may ask this; check AGENTP_WEB_URL"));
        }
        if name == "sign-in" {
            return self.sign_in(request, address);
        }
        self.admit(request, address)?;
        let (_, run) = ROUTES.iter().find(|it| it.0 == name).ok_or_else(not_found)?;
        let body = request.body(BODY_LIMIT)?;
        let reply = self.line.remote.check_storage().and_then(|()| guarded(|| run(self, &body)));
        // A long poll may have outlasted its login.
        self.admit(request, address)?;
        Ok(Response::json(&reply.map_err(Response::of_error)?))
    }

    fn admit(&self, request: &Request, address: &Address) -> std::result::Result<(), Response> {
        let name = cookie_name(address);
        let mut cookies = request.header("Cookie").unwrap_or_default().split(';');
        let bearer = request.header("Authorization").and_then(|it| it.strip_prefix("Bearer "));
        let token = bearer.or_else(|| cookies.find_map(|it| it.trim().strip_prefix(&name)?.strip_prefix('=')));
        match logins::find(token.unwrap_or_default()).map_err(Response::of_error)? {
            Some(login) if login.telegram_user.is_none_or(|it| self.is_allowed(it)) => Ok(()),
            _ => Err(Response::text(401, "you are not signed in")),
        }
    }

    /// Without the bot, nobody is.
    fn is_allowed(&self, telegram_user: i64) -> bool {
        self.line.remote.line().peek(move |bot: &Bot| bot.admits_to_app(UserId(telegram_user))) == Ok(true)
    }

    fn sign_in(&self, request: &mut Request, address: &Address) -> Outcome {
        let (proof, now) = (gateway::read(&request.body(SIGN_IN_LIMIT)?).map_err(Response::of_error)?, text::now_ms());
        let mut door = lock(&self.door);
        door.wrong_guesses.retain(|at| now.abs_diff(*at) < 60_000);
        door.codes.retain(|(_, made, _)| now.abs_diff(*made) < CODE_LIFETIME_MS);
        if door.wrong_guesses.len() >= MOST_GUESSES_A_MINUTE {
            return Err(Response::text(429, "there were too many wrong tries; wait a minute"));
        }
        let (proven, why_not) = match &proof {
            Proof::Code(code) => {
                let found = door.codes.iter().position(|it| text::is_same_secret(&it.0, code));
                (found.map(|at| Proven::After(door.codes.remove(at).2)), "this link has been used, or is too old")
            }
            Proof::InitData(data) => {
                let token = config::get(config::BOT_TOKEN).filter(|_| address.is_secure());
                let opening = token.and_then(|it| mini_app::verify(data, it.trim(), now));
                let allowed = opening.filter(|it| self.is_allowed(it.user));
                (
                    allowed.map(|it| Proven::At { time: it.at, telegram_user: it.user }),
                    "the bot does not know you, or this was opened too long ago",
                )
            }
        };
        let token = proven.map(logins::add).transpose().map_err(Response::of_error)?.flatten();
        let Some(token) = token else {
            door.wrong_guesses.push(now);
            return Err(Response::text(401, why_not));
        };
        // Telegram's web client shows the page in a frame, where a browser keeps no cookie.
        if matches!(proof, Proof::InitData(_)) {
            return Ok(Response::json(&json!(token)));
        }
        let secure = if request.header("Origin").is_some_and(|it| it.starts_with("https:")) { "; Secure" } else { "" };
        let (name, age) = (cookie_name(address), logins::LIFETIME_MS / 1000);
        let cookie = format!("{name}={token}; Path=/api; Max-Age={age}; HttpOnly; SameSite=Strict{secure}");
        let mut response = Response::json(&Value::Null);
        response.headers.push(("Set-Cookie", cookie));
        Ok(response)
    }
}

/// Cookies ignore ports, and a user may forward the pages of several machines to their own.
fn cookie_name(address: &Address) -> String {
    format!("agentp-{}", text::short_id(&address.url()))
}

fn file(request: &Request) -> Outcome {
    let name = request.path().strip_prefix('/').filter(|it| !it.is_empty()).unwrap_or("index.html");
    let (_, content) = FILES.iter().find(|it| it.0 == name && request.method() == "GET").ok_or_else(not_found)?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/html",
    };
    let (kind, tag) = (format!("{kind}; charset=utf-8"), format!("\"{}\"", text::short_id(content)));
    let mut response = match request.header("If-None-Match").is_some_and(|it| it.ends_with(&tag)) {
        true => Response::new(304, &kind, Vec::new()),
        false => Response::new(200, &kind, content.as_bytes().into()),
    };
    response.headers.push(("ETag", tag));
    Ok(response)
}

fn not_found() -> Response {
    Response::text(404, "there is no such page")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_page_is_under_80_kb() {
        assert!(super::FILES.iter().map(|it| it.1.len()).sum::<usize>() < 80_000);
    }
}
