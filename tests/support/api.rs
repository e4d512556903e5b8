//! OpenCode's HTTP API as another client uses it, to set a scene or to check one. It shares no code with agentp.

use std::io::{BufRead, BufReader};

use base64::Engine;
use serde_json::{Value, json};

use super::{Generation, Project, wait_for, wait_until};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    generation: Generation,
    directory: String,
    authorization: String,
    agent: ureq::Agent,
}

impl Api {
    pub fn new(project: &Project, url: &str, password: &str) -> Api {
        let login = base64::engine::general_purpose::STANDARD.encode(format!("opencode:{password}"));
        Api {
            url: url.into(),
            generation: project.sandbox.generation,
            directory: project.directory().into(),
            authorization: format!("Basic {login}"),
            agent: ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent(),
        }
    }

    #[track_caller]
    fn exchange(&self, method: &str, path: &str, body: &Value) -> ureq::http::Response<ureq::Body> {
        let directory: String = self.directory.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("authorization", &self.authorization).header("x-opencode-directory", directory);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.agent.run(request.header("content-type", "application/json").body(body).unwrap()).unwrap()
    }

    /// The lines of the event stream, from after its greeting, for `PATIENCE` and until the next heartbeat.
    pub fn events(&self) -> impl Iterator<Item = String> + use<> {
        let stream = self.exchange("GET", self.pick("/event", "/api/event"), &Value::Null).into_body().into_reader();
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        assert!(lines.any(|it| it.contains("server.connected")));
        let began = std::time::Instant::now();
        lines.take_while(move |_| began.elapsed() < super::PATIENCE)
    }

    /// The status and the reply, without the envelope of OpenCode 2.
    #[track_caller]
    pub fn try_send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let response = self.exchange(method, path, body);
        let status = response.status().as_u16();
        let reply: Value =
            serde_json::from_reader(BufReader::new(response.into_body().into_reader())).unwrap_or_default();
        (status, reply.get("data").filter(|_| self.generation == Generation::Two).cloned().unwrap_or(reply))
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.try_send(method, path, &body);
        assert!(status < 300, "{method} {path}: {status} {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, Value::Null)
    }

    /// Whichever belongs to this server's generation.
    pub fn pick<T>(&self, first: T, second: T) -> T {
        if self.generation == Generation::One { first } else { second }
    }

    /// The route of a session, and what follows it.
    pub fn route(&self, session: &str, rest: &str) -> String {
        format!("{}/session/{session}{rest}", self.pick("", "/api"))
    }

    pub fn create_session(&self, title: &str) -> String {
        let located = json!({"title": title, "location": {"directory": self.directory}});
        let (path, body) = self.pick(("/session", json!({"title": title})), ("/api/session", located));
        self.send("POST", path, body)["id"].as_str().unwrap().into()
    }

    pub fn session(&self, id: &str) -> Value {
        self.get(&self.route(id, ""))
    }

    /// Sends a prompt as a TUI does, without waiting. On OpenCode 2 it is queued behind a running turn.
    pub fn prompt(&self, session: &str, text: &str) {
        let first = ("/prompt_async", json!({"parts": [{"type": "text", "text": text}]}));
        let (rest, body) = self.pick(first, ("/prompt", json!({"text": text, "delivery": "queue"})));
        self.send("POST", &self.route(session, rest), body);
    }

    /// A whole turn, in as few requests as the server allows.
    pub fn converse(&self, session: &str, text: &str) {
        if self.generation == Generation::One {
            self.send("POST", &self.route(session, "/message"), json!({"parts": [{"type": "text", "text": text}]}));
        } else {
            self.prompt(session, text);
            self.send("POST", &format!("/api/experimental/session/{session}/wait"), json!({}));
            self.get(&self.route(session, "/message?limit=2"));
        }
    }

    pub fn abort(&self, session: &str) {
        self.send("POST", &self.route(session, self.pick("/abort", "/interrupt")), json!({}));
    }

    pub fn is_busy(&self, session: &str) -> bool {
        self.get(self.pick("/session/status", "/api/session/active")).get(session).is_some()
    }

    #[track_caller]
    pub fn await_idle(&self, session: &str) {
        wait_until("the session to be idle", || !self.is_busy(session));
    }

    pub fn permissions(&self) -> Vec<Value> {
        serde_json::from_value(self.get(self.pick("/permission", "/api/permission/request"))).unwrap()
    }

    pub fn questions(&self) -> Vec<Value> {
        serde_json::from_value(self.get(self.pick("/question", "/api/form"))).unwrap()
    }

    /// Waits for a permission request, and answers `once`, `always` or `reject`.
    #[track_caller]
    pub fn decide(&self, decision: &str) {
        let request = wait_for("a permission request", || self.permissions().pop());
        let path = format!("/permission/{}/reply", request["id"].as_str().unwrap());
        let within_session = self.route(request["sessionID"].as_str().unwrap(), &path);
        self.send("POST", self.pick(&path, &within_session), json!({self.pick("reply", "decision"): decision}));
    }
}
