//! One `session/prompt`: the pipe's job, with its news turned into updates.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::open::{Open, Running};
use super::requests::Requests;
use super::updates::{self, AGENT, THOUGHT};
use crate::cli::agentp::job::{self, News};
use crate::cli::agentp::options::{Options, SessionChoice};
use crate::error::{Error, Kind, Result};
use crate::opencode::turn::{Answer, Progress, Turn};
use crate::opencode::{Activity, Asks, Item, MessageId, Prompt, Request, Server, ToolCall, ToolStatus};
use crate::project::Target;
use crate::runner::guarded;

struct Relay<'a> {
    open: &'a Arc<Open>,
    running: &'a Running,
    server: Option<Server>,
    requests: Requests,
    /// By step, the text that the editor has.
    sent: HashMap<MessageId, String>,
    /// The tool calls that the editor shows as running, and whether it has been asked to permit each.
    calls: HashMap<String, bool>,
}

pub fn run(open: &Arc<Open>, (turn, running): (Turn, Arc<Running>), prompt: Prompt) -> Result<Value> {
    let target = Target { address: None, directory: Some(open.directory.clone().into()) };
    let options = Options { target, session: SessionChoice::Named(open.id.0.clone()), ..Options::default() };
    let requests = Requests::new(open, turn.handle());
    let (sent, calls) = Default::default();
    let relay = RefCell::new(Relay { open, running: &running, server: None, requests, sent, calls });
    let outcome = guarded(|| job::run(&options, prompt, turn, false, &|news| relay.borrow_mut().tell(news)));
    let verdict = relay.into_inner().finish(outcome.as_ref().ok());
    let reason = match outcome.map_err(|error| verdict.unwrap_or(error)) {
        _ if running.is_cancelled.load(Ordering::Relaxed) => "cancelled",
        Err(error) if error.kind != Kind::Refused => return Err(error),
        _ => "end_turn",
    };
    Ok(json!({"stopReason": reason}))
}

impl Relay<'_> {
    fn tell(&mut self, news: News) {
        match news {
            News::Bridged(_) => {}
            News::Note(line) => self.open.say(&line),
            News::Chosen(server, _) => {
                self.open.watch(&server);
                self.open.connect_tools(&server);
                self.server = Some(server);
            }
            News::Progress(Progress::Waiting) => self.open.say("Waiting for another turn in this session."),
            News::Progress(Progress::Submitting(_)) => {
                if let Some(Err(error)) = self.server.as_ref().map(|it| self.open.catch_up(it)) {
                    self.open.say(&format!("Earlier turns may be missing here: {error}"));
                }
                self.running.is_submitted.store(true, Ordering::Relaxed);
            }
            News::Progress(Progress::Activity(activity)) => self.show(activity),
            News::Progress(Progress::Asked(request)) => self.ask(request),
            News::Progress(Progress::Settled(id)) => self.requests.withdraw(&id),
        }
    }

    fn show(&mut self, activity: Activity) {
        match activity {
            Activity::Text { step, text } => {
                self.open.update(updates::chunk(AGENT, Some(&step), &text));
                self.sent.entry(step).or_default().push_str(&text);
            }
            Activity::Reasoning { step, text } => self.open.update(updates::chunk(THOUGHT, Some(&step), &text)),
            Activity::Tool { id, name, detail, status } => {
                let stored = (status != ToolStatus::Running).then(|| self.stored_call(&id)).flatten();
                let (output, diff) = stored.map(|it| (it.output, it.diff)).unwrap_or_default();
                self.show_call(&ToolCall { id, name, detail, status, output, diff });
            }
            Activity::Retry { attempt, reason } => self.open.say(&format!("Retry {attempt}: {reason}")),
            Activity::Compaction => self.open.say("Compacting the session."),
        }
    }

    fn show_call(&mut self, call: &ToolCall) {
        let is_new = match call.status {
            // An update would replace the command and the diff that the user is deciding on.
            ToolStatus::Running if self.calls.get(&call.id) == Some(&true) => return,
            ToolStatus::Running => self.calls.insert(call.id.clone(), false).is_none(),
            _ => self.calls.remove(&call.id).is_none(),
        };
        self.open.update(updates::tool(call, is_new, &self.open.directory));
    }

    /// Events carry no output. A sub-agent's call is not in this history, and is shown without.
    fn stored_call(&self, id: &str) -> Option<ToolCall> {
        let newest = self.server.as_ref()?.history(&self.open.id, 4, None).ok()?.entries.into_iter().rev();
        let steps = newest.filter_map(|it| if let Item::Step(step) = it.item { Some(step) } else { None });
        steps.flat_map(|it| it.tools).find(|it| it.id == id)
    }

    fn ask(&mut self, request: Request) {
        let id = request.call.clone().unwrap_or_else(|| request.id.0.clone());
        // The request may be found before the event that announces its call.
        if let Asks::Permission(permission) = &request.asks
            && self.calls.insert(id.clone(), true).is_none()
        {
            let (id, name, detail) = (id.clone(), permission.tool.clone(), String::new());
            let call = ToolCall { id, name, detail, status: ToolStatus::Running, output: String::new(), diff: None };
            self.open.update(updates::tool(&call, true, &self.open.directory));
        }
        if let Some(server) = &self.server {
            self.requests.offer(server, request, &id);
        }
    }

    /// Leaves nothing open in the editor. Gives the reason for an abort that a request led to.
    fn finish(mut self, answer: Option<&Answer>) -> Option<Error> {
        for (step, whole) in answer.iter().flat_map(|it| &it.steps) {
            self.complete(step, whole);
        }
        for id in std::mem::take(&mut self.calls).into_keys() {
            let is_done = self.stored_call(&id).map_or(answer.is_some(), |it| it.status == ToolStatus::Completed);
            let status = if is_done { "completed" } else { "failed" };
            self.open.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status}));
        }
        if let Some(server) = self.server.as_ref().filter(|_| self.running.is_submitted.load(Ordering::Relaxed)) {
            // At worst the editor is shown this turn again.
            let _ = self.open.pass(server, answer.and_then(Answer::last_step));
        }
        self.open.end();
        self.requests.finish()
    }

    /// Sends what a gap in the stream has kept from the editor.
    fn complete(&self, step: &MessageId, whole: &str) {
        let sent = self.sent.get(step).map_or("", String::as_str);
        let rest = match whole.strip_prefix(sent) {
            Some(rest) => rest.into(),
            // OpenCode may trim it, or join it to the step that broke off before it.
            None if whole.trim().ends_with(sent.trim()) => return,
            None => format!("\n\n{whole}"),
        };
        if !rest.is_empty() {
            self.open.update(updates::chunk(AGENT, Some(step), &rest));
        }
    }
}
