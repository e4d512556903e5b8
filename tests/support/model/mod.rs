//! A scripted model that speaks OpenAI's streamed chat completions on loopback.
//!
//! It answers a plain prompt with `echo: <prompt>`. A prompt that holds a script's tag gets that script's steps, one
//! for each call, so a retry takes the next step. After the last step it reports the last tool's result as
//! `result: <output>`; a last step that calls no tool is repeated.

mod reply;
mod script;

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use self::script::Act;
pub use self::script::{
    Gate, Step, ask, cut, fail, fill_context, finish, say, shell, subagent, think, tool, write_file,
};
use super::http::{Listener, Request};
use super::serial;

/// The context size that the sandbox declares, in tokens.
pub const CONTEXT: u64 = 20_000_000;
pub const SUMMARY: &str = "## Objective\nThe work so far.";

pub struct Model {
    state: Arc<Mutex<State>>,
    listener: Listener,
}

type Responder = Box<dyn Fn(&Call) -> Step + Send>;

#[derive(Default)]
struct State {
    /// By tag: the steps, and how many were taken.
    scripts: HashMap<String, (Vec<Step>, usize)>,
    /// By session: the script that it ran last, and whether OpenCode is about to ask it to continue.
    sessions: HashMap<String, (String, bool)>,
    calls: Vec<Arc<Call>>,
    summary_requests: Vec<Arc<Call>>,
    unscripted: Option<Responder>,
}

/// One request of an agent. Those for a title are not recorded.
#[derive(Debug)]
pub struct Call {
    pub session: String,
    pub key: String,
    /// What the user said last, without OpenCode's reminders.
    pub prompt: String,
    pub body: Value,
    script: Option<String>,
}

pub struct Script {
    /// Send this, alone or within other text.
    pub prompt: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn start() -> Model {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Model { state, listener: Listener::start(move |client| serve(&shared, client)) }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.listener.port)
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) -> Script {
        let prompt = format!("script-{}-go", serial());
        self.state.lock().unwrap().scripts.insert(prompt.clone(), (steps.into_iter().collect(), 0));
        Script { prompt, state: self.state.clone() }
    }

    /// The requests for a summary, and any other without tools.
    pub fn summary_requests(&self) -> Vec<Arc<Call>> {
        self.state.lock().unwrap().summary_requests.clone()
    }

    /// Replaces the echo.
    pub fn answer_unscripted(&self, respond: impl Fn(&Call) -> Step + Send + 'static) {
        self.state.lock().unwrap().unscripted = Some(Box::new(respond));
    }

    /// The calls whose prompt holds this text, oldest first.
    pub fn calls(&self, text: &str) -> Vec<Arc<Call>> {
        self.state.lock().unwrap().calls.iter().filter(|it| it.prompt.contains(text)).cloned().collect()
    }
}

impl Script {
    pub fn calls(&self) -> Vec<Arc<Call>> {
        let state = self.state.lock().unwrap();
        state.calls.iter().filter(|it| it.script.as_ref() == Some(&self.prompt)).cloned().collect()
    }
}

impl Call {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// Whether any message, the system's too, holds this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.body["messages"].to_string().contains(Value::from(text).to_string().trim_matches('"'))
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.body["tools"].as_array().into_iter().flatten().any(|it| it["function"]["name"] == tool)
    }

    /// What the tools of the step before gave back.
    pub fn tool_results(&self) -> Vec<String> {
        let since_step = self.messages().iter().rev().take_while(|it| it["role"] != "assistant");
        let mut results: Vec<_> = since_step.filter(|it| it["role"] == "tool").map(|it| texts(it).concat()).collect();
        results.reverse();
        results
    }

    fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The texts of the last run of user messages, newest first.
    fn latest_input(&self) -> Vec<&str> {
        let run = self.messages().iter().rev().skip_while(|it| it["role"] != "user");
        run.take_while(|it| it["role"] == "user").flat_map(|it| texts(it).into_iter().rev()).collect()
    }
}

fn texts(message: &Value) -> Vec<&str> {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

fn serve(state: &Mutex<State>, client: TcpStream) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(client.try_clone()?))?;
    let header = |name| request.header(name).map(String::from);
    let mut call = Call {
        // On OpenCode 2 the last two name a sub-agent's parent.
        session: ["x-opencode-session-id", "x-session-id", "x-session-affinity"]
            .into_iter()
            .find_map(header)
            .unwrap_or_default(),
        key: header("authorization").unwrap_or_default().replace("Bearer ", ""),
        prompt: String::new(),
        body: serde_json::from_slice(&request.body)?,
        script: None,
    };
    let is_added = |text: &str| ["<system-", "Attached file:"].iter().any(|it| text.trim_start().starts_with(it));
    let typed = call.latest_input().into_iter().find(|it| !is_added(it));
    call.prompt = typed.unwrap_or_default().into();
    let is_second_generation = !call.offers("bash") && !call.offers("task");
    let step = state.lock().unwrap().step_for(call);
    reply::send(&client, &step, is_second_generation)
}

impl State {
    fn step_for(&mut self, mut call: Call) -> Step {
        let is_title = call.messages().first().is_some_and(|it| {
            texts(it).iter().any(|it| it.starts_with("You name conversations") || it.contains("title generator"))
        });
        if is_title {
            return say("Named by the model");
        }
        if call.body["tools"].is_null() || call.prompt.contains("Summarize only what the user and the assistant") {
            self.sessions.entry(call.session.clone()).or_default().1 = true;
            self.summary_requests.push(call.into());
            return say(SUMMARY);
        }
        let continued = self.sessions.remove(&call.session).filter(|(tag, is_due)| {
            *is_due && self.scripts.get(tag).is_some_and(|(steps, taken)| *taken < steps.len())
        });
        let tagged = self.scripts.keys().find(|tag| call.prompt.contains(*tag)).cloned();
        call.script = tagged.or(continued.map(|(tag, _)| tag));
        let step = match (&call.script, &self.unscripted) {
            (Some(tag), _) => self.next_step(tag, &call),
            (None, Some(respond)) => respond(&call),
            (None, None) => say(format!("echo: {}", call.prompt)),
        };
        self.calls.push(call.into());
        step
    }

    fn next_step(&mut self, tag: &str, call: &Call) -> Step {
        let (steps, taken) = self.scripts.get_mut(tag).unwrap();
        let repeated = steps.last().filter(|last| !last.0.iter().any(|act| matches!(act, Act::Tool(..))));
        let result = || say(format!("result: {}", call.tool_results().join("\n")));
        let step = steps.get(*taken).or(repeated).cloned().unwrap_or_else(result);
        *taken += 1;
        let is_unfinished = step.0.iter().any(|act| matches!(act, Act::Cut | Act::Finish("length")));
        self.sessions.insert(call.session.clone(), (tag.into(), is_unfinished));
        step
    }
}
