//! An editor that speaks the Agent Client Protocol. All that the agent sends it is checked against the schema.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use super::{PATIENCE, Project, wait_for};

pub struct AcpClient<'a> {
    project: &'a Project<'a>,
    agent: Child,
    incoming: Receiver<String>,
    methods: HashMap<u64, String>,
    /// What has arrived and no caller has taken.
    unread: Vec<Value>,
    transcript: String,
}

impl<'a> AcpClient<'a> {
    /// The agent is started outside the project, as editors do.
    pub fn start(project: &'a Project<'a>, capabilities: Value) -> AcpClient<'a> {
        let mut command = project.sandbox.run("agentp", &["acp"]).command();
        let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, incoming)) = (BufReader::new(agent.stdout.take().unwrap()).lines(), mpsc::channel());
        thread::spawn(move || lines.map(Result::unwrap).try_for_each(|line| sender.send(line)));
        let (methods, unread, transcript) = Default::default();
        let mut client = AcpClient { project, agent, incoming, methods, unread, transcript };
        let result = client.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        assert_eq!(result["protocolVersion"], 1);
        client
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.agent.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let id = self.methods.len() as u64;
        self.methods.insert(id, method.into());
        self.write(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        id
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.write(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string());
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.take(|it| it["id"] == id && it["method"].is_null())
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    /// Waits for the oldest unread message that fits.
    #[track_caller]
    pub fn take(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&fits) {
                return self.unread.remove(at);
            }
            let Ok(line) = self.incoming.recv_timeout(PATIENCE) else {
                panic!("nothing fits in:\n{}", self.transcript)
            };
            let message: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            let checked = match (&message["method"], message["id"].as_u64()) {
                (Value::Null, Some(id)) => message.get("result").map(|it| json!([self.methods[&id], "Response", it])),
                (Value::Null, None) => None,
                (method, id) => Some(json!([method, id.map_or("Notification", |_| "Request"), message["params"]])),
            };
            self.transcript.extend(checked.map(|it| format!("{it}\n")));
            self.unread.push(message);
        }
    }

    /// The session updates that have been received and not taken.
    pub fn updates(&mut self) -> Vec<Value> {
        let updates = self.unread.extract_if(.., |it| it["method"] == "session/update");
        updates.map(|mut it| it["params"]["update"].take()).collect()
    }

    /// Closes the agent's input, which must end it quietly.
    #[track_caller]
    pub fn finish(mut self) {
        drop(self.agent.stdin.take());
        wait_for("the agent to end", || self.agent.try_wait().unwrap());
        let output = self.agent.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let checker = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/acp-schema.mjs");
        self.project.run("node", &[checker]).stdin(self.transcript).success();
    }
}
