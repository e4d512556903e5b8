//! The adapter for OpenCode 2.

mod access;
pub mod events;
pub mod service;
mod shapes;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

use self::shapes::{CatalogModel, Form, InboxItem, Message, PermissionShape};
use super::changes::FileChange;
use super::common::{self, Location, ModelShape, Named, SessionShape};
use super::plugin::remote;
use super::rights::Right;
use super::server::Api;
use super::types::*;
use super::wire::{self, Wire};
use super::{catalog, elsewhere, sessions};
use crate::error::{Result, if_found};
use crate::http::encode;
use crate::json::without_nulls;
use crate::process;

const INFO: &str = "/api/info";
const MOST_MESSAGES: usize = 200;
/// An agent that works from a list updates it far more often than this.
const TODO_REACH: usize = 100;
const MOST_SESSIONS: usize = 1000;
const REMINDER_PATIENCE: Duration = Duration::from_millis(200);

pub struct Adapter(pub Wire);

#[derive(Deserialize)]
struct Data<T> {
    data: T,
    cursor: Option<Cursor>,
}

#[derive(Deserialize)]
struct Cursor {
    next: Option<String>,
}

pub fn is_recognised(wire: &Wire) -> bool {
    let refusal = wire.probe(INFO).ok().and_then(|response| wire::parse::<Value>(&response.into_bytes().ok()?).ok());
    refusal.is_some_and(|it| it["_tag"] == "UnauthorizedError")
}

fn route(session: &SessionId, rest: &str) -> String {
    format!("/api/session/{}{rest}", encode(&session.0))
}

fn prompt_body(mark: &PromptId, prompt: &Prompt, delivery: &str) -> Value {
    let files: Vec<_> = prompt.files.iter().map(|it| json!({"uri": it.data_url(), "name": it.name})).collect();
    json!({"id": mark, "text": prompt.text, "files": files, "delivery": delivery})
}

fn ruleset(rules: &[Right]) -> Value {
    rules.iter().map(|it| json!({"action": it.tool, "resource": it.target, "effect": it.effect})).collect()
}

impl Adapter {
    fn data<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.0.get::<Data<T>>(path)?.data)
    }

    /// A list from the configuration is incomplete until the directory is loaded. On 2.1, only models wait for that.
    fn configured<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.default_model()?;
        self.data(path)
    }

    /// One page of a list, and the cursor of the next if there can be one.
    fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let cursor = cursor.map(|it| format!("&cursor={}", encode(it))).unwrap_or_default();
        let Data::<Vec<T>> { data, cursor } = self.0.get(&format!("{path}limit={limit}{cursor}"))?;
        let next = cursor.and_then(|it| it.next).filter(|_| data.len() == limit);
        Ok((data, next))
    }

    fn top_sessions(&self, filter: &str, limit: usize) -> Result<Vec<Session>> {
        let path = format!("/api/session?parentID=null&{filter}");
        let (mut sessions, mut cursor) = (Vec::new(), None);
        loop {
            let (shapes, next) = self.page::<SessionShape>(&path, limit.min(MOST_SESSIONS), cursor.as_deref())?;
            sessions.extend(shapes.into_iter().map(|it| self.0.session(it)));
            cursor = next;
            if cursor.is_none() || sessions.len() >= limit {
                return Ok(sessions);
            }
        }
    }

    fn inbox(&self, session: &SessionId) -> Result<Vec<InboxItem>> {
        self.data(&route(session, "/inbox"))
    }

    /// OpenCode adds a reminder a moment after a session has entered or left the plan agent.
    fn inbox_after_switch(&self, session: &Session, settings: &Settings) -> Result<Vec<InboxItem>> {
        let plans = |it: &Settings| it.agent.as_deref() == Some("plan");
        if settings.agent.is_some() && plans(settings) != plans(&session.settings) {
            let look = || Some(self.inbox(&session.id)).filter(|it| !it.as_ref().is_ok_and(Vec::is_empty));
            return process::poll(REMINDER_PATIENCE, look).unwrap_or(Ok(Vec::new()));
        }
        self.inbox(&session.id)
    }

    /// Posting a known id again stores nothing and wakes the session.
    fn repost(&self, session: &SessionId, id: &str) -> Result<()> {
        self.0.act("POST", &route(session, "/prompt"), &json!({"id": id, "text": "", "delivery": "queue"}))
    }

    /// Ends a turn that waits for a permission, unless that would start what is in the inbox. Says whether it has.
    fn end_by_refusal(&self, session: &SessionId) -> Result<bool> {
        let Some(asked) = self.data::<Vec<PermissionShape>>(&route(session, "/permission"))?.pop() else {
            return Ok(false);
        };
        if !self.inbox(session)?.is_empty() {
            return Ok(false);
        }
        self.refuse(&asked.into_request(None)).map(|()| true)
    }

    fn permission(&self, shape: PermissionShape) -> Result<Request> {
        // The request has a command only in pieces; the whole line is in the call behind it.
        let mut command = None;
        if let Some(call) = shape.shell_call() {
            let step = if_found(self.data::<Message>(&route(&shape.session, &format!("/message/{}", call.step))))?;
            command = step.and_then(|it| it.command_of(&call.id));
        }
        Ok(shape.into_request(command))
    }
}

impl Api for Adapter {
    fn version(&self) -> Result<String> {
        self.0.remember_version(INFO)
    }

    fn own_directory(&self) -> Result<String> {
        Ok(self.0.at("").get::<Location>("/api/location")?.directory)
    }

    fn require_directory(&self) -> Result<()> {
        self.0.get::<Location>("/api/location").map(drop)
    }

    fn models(&self) -> Result<Vec<Model>> {
        Ok(self.data::<Vec<CatalogModel>>("/api/model")?.into_iter().filter_map(CatalogModel::if_enabled).collect())
    }

    fn agents(&self) -> Result<Vec<Agent>> {
        Ok(common::visible_agents(self.configured("/api/agent")?))
    }

    fn default_model(&self) -> Result<Option<ModelRef>> {
        Ok(self.data::<Option<ModelShape>>("/api/model/default")?.map(Into::into))
    }

    fn commands(&self) -> Result<Vec<String>> {
        Ok(self.configured::<Vec<Named>>("/api/command")?.into_iter().map(|it| it.name).collect())
    }

    fn sessions(&self, limit: usize, search: Option<&str>) -> Result<Vec<Session>> {
        let search = search.map(|it| format!("search={}&", encode(it))).unwrap_or_default();
        self.top_sessions(&format!("directory={}&{search}", encode(&self.0.directory)), limit)
    }

    fn sessions_everywhere(&self) -> Result<Vec<Session>> {
        self.top_sessions("", sessions::EVERY)
    }

    fn session(&self, id: &SessionId) -> Result<Session> {
        Ok(self.0.session(self.data::<SessionShape>(&route(id, ""))?))
    }

    fn create_session(&self, new: &NewSession) -> Result<Session> {
        let mut body = common::new_session(new);
        body["location"] = json!({"directory": self.0.directory});
        Ok(self.0.session(self.0.post::<Data<SessionShape>>("/api/session", &body)?.data))
    }

    fn create_child(&self, new: &NewChild) -> Result<Session> {
        let mut body = common::new_child(new);
        body["permissions"] = ruleset(new.rules);
        Ok(self.0.session(self.0.post::<Data<SessionShape>>("/api/session", &body)?.data))
    }

    fn replace_rules(&self, session: &SessionId, rules: &[Right]) -> Result<()> {
        self.0.act("PATCH", &route(session, ""), &json!({"permissions": ruleset(rules)}))
    }

    fn fork(&self, session: &SessionId) -> Result<Session> {
        Ok(self.0.session(self.0.post::<Data<SessionShape>>(&route(session, "/fork"), &json!({}))?.data))
    }

    fn rename(&self, session: &SessionId, title: &str) -> Result<()> {
        self.0.act("PATCH", &route(session, ""), &json!({"title": title}))
    }

    fn delete_session(&self, session: &SessionId) -> Result<()> {
        self.0.act("DELETE", &route(session, ""), &())
    }

    fn busy(&self) -> Result<HashSet<SessionId>> {
        Ok(self.data::<HashMap<SessionId, IgnoredAny>>("/api/session/active")?.into_keys().collect())
    }

    fn history(&self, session: &SessionId, limit: usize, older: Option<&str>) -> Result<Page> {
        let (messages, older) = self.page::<Message>(&route(session, "/message?"), limit.min(MOST_MESSAGES), older)?;
        Ok(Page { entries: messages.into_iter().rev().map(Entry::from).collect(), older })
    }

    fn todos(&self, session: &SessionId) -> Result<Vec<Todo>> {
        let (messages, _) = self.page::<Message>(&route(session, "/message?"), TODO_REACH, None)?;
        Ok(messages.iter().find_map(Message::todos).unwrap_or_default())
    }

    fn changes(&self, session: &SessionId, prompt: &MessageId) -> Result<Vec<FileChange>> {
        self.data(&route(session, &format!("/diff?from={}", encode(&prompt.0))))
    }

    fn uncommitted(&self) -> Result<Vec<FileChange>> {
        self.data("/api/vcs/diff?mode=working")
    }

    fn settings(&self, session: &Session) -> Result<Settings> {
        catalog::in_effect(self, session)
    }

    fn configure(&self, session: &Session, settings: &Settings) -> Result<bool> {
        if settings.agent.is_some() && settings.agent != session.settings.agent {
            self.0.act("POST", &route(&session.id, "/agent"), &json!({"agent": settings.agent}))?;
        }
        if let Some(model) = settings.model.as_ref().filter(|_| settings.model != session.settings.model) {
            let model = without_nulls(json!({"providerID": model.provider, "id": model.id, "variant": model.variant}));
            self.0.act("POST", &route(&session.id, "/model"), &json!({"model": model}))?;
        }
        Ok(true)
    }

    fn submit(&self, session: &Session, mark: &PromptId, prompt: &Prompt, settings: &Settings) -> Result<()> {
        self.configure(session, settings)?;
        // Queued, it never joins someone else's turn; but waiting reminders would get a model turn of their own.
        let inbox = self.inbox_after_switch(session, settings)?;
        let only_reminders_wait = !inbox.is_empty() && !inbox.iter().any(InboxItem::is_prompt);
        let delivery = if only_reminders_wait && !self.busy()?.contains(&session.id) { "steer" } else { "queue" };
        self.0.act("POST", &route(&session.id, "/prompt"), &prompt_body(mark, prompt, delivery))
    }

    fn interject(&self, session: &Session, mark: &PromptId, prompt: &Prompt) -> Result<()> {
        self.0.act("POST", &route(&session.id, "/prompt"), &prompt_body(mark, prompt, "steer"))
    }

    fn submit_command(&self, session: &Session, command: &SlashCommand, settings: &Settings) -> Result<()> {
        self.configure(session, settings)?;
        self.0.act("POST", &route(&session.id, "/command"), &json!({"name": command.name, "text": command.arguments}))
    }

    fn add_context(&self, session: &Session, text: &str) -> Result<()> {
        self.0.act("POST", &route(&session.id, "/synthetic"), &json!({"text": text, "resume": false}))
    }

    fn add_note(&self, session: &Session, text: &str) -> Result<()> {
        // The TUI shows the description. The text cannot be kept from the model.
        let aside = format!("<system-reminder>\nThe user was shown this:\n{text}\n</system-reminder>");
        let body = json!({"text": aside, "description": text, "resume": false});
        self.0.act("POST", &route(&session.id, "/synthetic"), &body)
    }

    fn summarize(&self, session: &Session) -> Result<()> {
        self.0.act("POST", &route(&session.id, "/compact"), &json!({}))?;
        self.0.act("POST", &format!("/api/experimental/session/{}/wait", encode(&session.id.0)), &json!({}))
    }

    fn undo_from(&self, session: &SessionId, prompt: Option<&MessageId>) -> Result<()> {
        match prompt {
            Some(prompt) => self.0.act("POST", &route(session, "/revert/stage"), &json!({"messageID": prompt})),
            None => self.0.act("DELETE", &route(session, "/revert"), &()),
        }
    }

    fn withdraw(&self, session: &SessionId, mark: &PromptId) -> Result<bool> {
        if !self.inbox(session)?.iter().any(|item| item.id == mark.0) {
            return Ok(false);
        }
        if_found(self.0.act("DELETE", &route(session, &format!("/inbox/{mark}")), &()))?;
        // It may have been delivered in between.
        Ok(if_found(self.data::<IgnoredAny>(&route(session, &format!("/message/{mark}"))))?.is_none())
    }

    fn wake(&self, session: &SessionId, _: Option<&PromptId>) -> Result<()> {
        self.inbox(session)?.iter().find(|item| item.is_prompt()).map_or(Ok(()), |item| self.repost(session, &item.id))
    }

    fn abort(&self, session: &SessionId) -> Result<()> {
        // An interrupt leaves a permission's dialog open in the TUI, but is the cure for any trouble with refusing.
        if self.end_by_refusal(session) == Ok(true) {
            return Ok(());
        }
        self.0.act("POST", &route(session, "/interrupt"), &json!({}))
    }

    fn close(&self, session: &SessionId) -> Result<()> {
        let last = self.history(session, 1, None)?.entries.pop();
        if last.is_none_or(|it| matches!(it.item, Item::Rest(_))) || self.busy()?.contains(session) {
            return Ok(());
        }
        // The service resumes a session until one of its runs has ended properly. Moving it to where it already is
        // makes such a run, with no call of the model.
        self.0.act(
            "POST",
            &route(session, "/move"),
            &json!({"directory": elsewhere::path(&self.session(session)?.directory)}),
        )?;
        process::poll(Duration::from_secs(5), || {
            self.history(session, 1, None).ok()?.entries.pop().filter(|it| matches!(it.item, Item::Rest(_)))
        });
        Ok(())
    }

    fn requests(&self) -> Result<Vec<Request>> {
        let permissions = self.data::<Vec<PermissionShape>>("/api/permission/request")?;
        let forms = self.data::<Vec<Form>>("/api/form")?;
        permissions.into_iter().map(|it| self.permission(it)).chain(forms.into_iter().map(|it| Ok(it.into()))).collect()
    }

    fn reply(&self, request: &Request, reply: &Reply) -> Result<()> {
        let (session, id) = (&request.session, encode(&request.id.0));
        let decide = |decision: &str, message: Option<&String>| {
            let body = without_nulls(json!({"decision": decision, "message": message}));
            self.0.act("POST", &route(session, &format!("/permission/{id}/reply")), &body)
        };
        match (&request.asks, reply) {
            (Asks::Question { questions }, Reply::Answers(answers)) => {
                let answer: Map<_, _> =
                    questions.iter().zip(answers).map(|(it, labels)| shapes::field(it, labels)).collect();
                self.0.act("POST", &route(session, &format!("/form/{id}/reply")), &json!({"answer": answer}))
            }
            (Asks::Question { .. }, _) => self.0.act("DELETE", &route(session, &format!("/form/{id}")), &()),
            (_, Reply::Once) => decide("once", None),
            (_, Reply::Always) => decide("always", None),
            (_, Reply::Reject(feedback)) => decide("reject", feedback.as_ref()),
            (_, Reply::Answers(_)) => decide("reject", None),
        }
    }

    fn refuse(&self, request: &Request) -> Result<()> {
        self.reply(request, &Reply::Reject(None))?;
        // If it is never seen idle, the next turn has begun.
        process::poll(Duration::from_secs(3), || self.busy().ok().filter(|it| !it.contains(&request.session)));
        self.close(&request.session)
    }

    fn show(&self, session: &SessionId) -> Result<bool> {
        remote::show(remote::owner(&self.0)?, session)
    }

    fn show_in_window(&self, session: &SessionId) -> Result<bool> {
        remote::show(remote::in_window(&self.0)?, session)
    }

    fn toast(&self, text: &str) -> Result<bool> {
        remote::toast(&self.0, text)
    }

    fn tui_command(&self, slash_name: &str) -> Result<bool> {
        remote::command(&self.0, slash_name)
    }

    fn release(&self) -> Result<()> {
        for id in self.busy()? {
            if if_found(self.session(&id))?.is_some_and(|it| elsewhere::path(&it.directory) == self.0.directory) {
                self.abort(&id)?;
            }
        }
        let unload = format!("/api/debug/location?location%5Bdirectory%5D={}", encode(&self.0.directory));
        if_found(self.0.act("DELETE", &unload, &())).map(drop)
    }

    fn release_all(&self) -> Result<()> {
        self.busy()?.iter().try_for_each(|session| self.abort(session))
    }
}
