//! A turn's permissions and questions, offered in the editor. The TUI and the phone may still be first.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::open::Open;
use super::peer::Message;
use super::updates;
use crate::cli::agentp::interview;
use crate::error::{Error, Kind, if_found};
use crate::opencode::turn::Handle;
use crate::opencode::{Asks, Choice, Permission, Question, Reply, Request, RequestId, Server};

pub struct Requests {
    turn: Arc<Asking>,
    /// The ids under which the editor knows them.
    offered: HashMap<RequestId, u64>,
}

struct Asking {
    open: Arc<Open>,
    handle: Handle,
    /// Why we aborted the turn.
    verdict: OnceLock<Error>,
}

/// To a permission request or to a form.
#[derive(Deserialize)]
struct Response {
    outcome: Option<Outcome>,
    action: Option<String>,
    content: Option<HashMap<String, Value>>,
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(rename = "optionId")]
    option: Option<String>,
}

impl Requests {
    pub fn new(open: &Arc<Open>, handle: Handle) -> Requests {
        Requests {
            turn: Asking { open: open.clone(), handle, verdict: OnceLock::new() }.into(),
            offered: HashMap::new(),
        }
    }

    pub fn offer(&mut self, server: &Server, request: Request, call: &str) {
        let (turn, server, id) = (self.turn.clone(), server.clone(), request.id.clone());
        let (method, mut params) = match &request.asks {
            Asks::Permission(permission) => ("session/request_permission", choices(permission, call)),
            Asks::Question { questions } if turn.open.peer.can().shows_forms => ("elicitation/create", form(questions)),
            Asks::Question { .. } => return turn.point_elsewhere(&request),
        };
        params["sessionId"] = json!(turn.open.id);
        let on_response = Box::new(move |response| turn.take(&server, &request, &response));
        self.offered.insert(id, self.turn.open.peer.ask(method, params, on_response));
    }

    pub fn withdraw(&mut self, id: &RequestId) {
        if let Some(offer) = self.offered.remove(id) {
            self.turn.open.peer.withdraw(offer);
        }
    }

    pub fn finish(self) -> Option<Error> {
        for offer in self.offered.into_values() {
            self.turn.open.peer.withdraw(offer);
        }
        self.turn.verdict.get().cloned()
    }
}

impl Asking {
    fn take(&self, server: &Server, request: &Request, response: &Message) {
        match response.result().and_then(|it| interpret(&request.asks, it)) {
            None => self.point_elsewhere(request),
            // An abort ends the turn as a bare refusal would, a sub-agent's parent included.
            Some(Reply::Reject(_)) => self.abort(Error::new(Kind::Refused, "refused")),
            Some(reply) => {
                if let Err(error) = if_found(server.reply(request, &reply)) {
                    self.abort(Error::failed(format!("cannot give {}: {error}", request.summary())));
                }
            }
        }
    }

    fn abort(&self, why: Error) {
        self.verdict.get_or_init(|| why);
        self.handle.cancel();
    }

    fn point_elsewhere(&self, request: &Request) {
        let asked = match &request.asks {
            Asks::Permission(permission) => interview::permission_text(permission),
            Asks::Question { questions } => questions.iter().map(interview::question_text).collect(),
        };
        self.open.say(&format!("{asked}\nAnswer in the TUI, or with `agentp reply {} …`.", request.id));
    }
}

/// `None` where the editor has given no usable answer.
fn interpret(asks: &Asks, response: Response) -> Option<Reply> {
    let Asks::Question { questions } = asks else {
        return match response.outcome?.option.as_deref() {
            Some("once") => Some(Reply::Once),
            Some("always") => Some(Reply::Always),
            Some("reject") | None => Some(Reply::Reject(None)),
            Some(_) => None,
        };
    };
    if response.action? != "accept" {
        return Some(Reply::Reject(None));
    }
    let filled = response.content?;
    let words = |name: String| -> Vec<String> {
        let values = filled.get(&name).map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        values
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .filter(|it| !it.trim().is_empty())
            .map(Into::into)
            .collect()
    };
    let answer = |(question, number): (&Question, usize)| {
        let (chosen, own) = (words(format!("{number}")), words(format!("{number}-own")));
        let answer = if question.multiple || own.is_empty() { [chosen, own].concat() } else { own };
        question.takes(&answer).then_some(answer)
    };
    questions.iter().zip(1..).map(answer).collect::<Option<_>>().map(Reply::Answers)
}

fn choices(permission: &Permission, call: &str) -> Value {
    let diff = permission.diff.as_deref().map(|it| updates::verbatim("diff", it));
    let content: Vec<_> = [updates::verbatim("", &permission.target())].into_iter().chain(diff).collect();
    let title = format!("{} {}", permission.tool, permission.target());
    let option = |id: &str, name: &str, kind: &str| json!({"optionId": id, "name": name, "kind": kind});
    json!({
        "toolCall": {"toolCallId": call, "title": title, "status": "pending", "content": content},
        "options": [
            option("once", "Allow once", "allow_once"),
            option("always", &format!("Always allow{}", interview::standing_grant(permission)), "allow_always"),
            option("reject", "Reject", "reject_once"),
        ],
    })
}

fn form(questions: &[Question]) -> Value {
    let mut fields = Map::new();
    for (question, number) in questions.iter().zip(1..) {
        let option = |it: &Choice| json!({"const": it.label, "title": it.described()});
        let options: Vec<_> = question.options.iter().map(option).collect();
        let choice = match question.multiple {
            true => json!({"type": "array", "title": question.text, "items": {"anyOf": options}}),
            false => json!({"type": "string", "title": question.text, "oneOf": options}),
        };
        fields.extend((!options.is_empty()).then(|| (format!("{number}"), choice)));
        let title = if options.is_empty() { &question.text } else { "Or your own answer" };
        fields.extend((!question.closed).then(|| (format!("{number}-own"), json!({"type": "string", "title": title}))));
    }
    let message = questions.iter().map(|it| it.text.as_str()).collect::<Vec<_>>().join("\n");
    json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": fields}})
}
