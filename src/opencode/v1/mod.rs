//! The adapter for OpenCode 1.15 and later.

mod access;
mod deferred;
pub mod events;
mod shapes;
mod tui;

use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::shapes::{Config, Message, Paths, PermissionShape, Providers, QuestionShape};
use super::changes::FileChange;
use super::common::{self, Location, Named, SessionShape};
use super::rights::Right;
use super::server::Api;
use super::types::*;
use super::wire::{self, Wire};
use super::{catalog, sessions};
use crate::error::{Result, fail, if_found};
use crate::http::{decode, encode};
use crate::json::without_nulls;
use crate::threads;

const HEALTH: &str = "/global/health";

pub struct Adapter(pub Wire);

/// OpenCode 2 has its web app where OpenCode 1 reports its health.
pub fn answers_with_a_page(wire: &Wire) -> Result<bool> {
    let response = wire.probe(HEALTH)?;
    let is_page = response.status() == 200 && wire::is_page(&response);
    // Reading to the end only serves to keep the connection.
    let _ = response.into_bytes();
    Ok(is_page)
}

pub fn is_recognised(wire: &Wire) -> bool {
    wire.probe(HEALTH).is_ok_and(|response| match response.status() {
        401 => response.header("www-authenticate").is_some_and(|it| it.contains("Secure Area")),
        _ => wire.decode::<Value>(HEALTH, response).is_ok_and(|it| it["healthy"] == true),
    })
}

fn route(session: &SessionId, rest: &str) -> String {
    format!("/session/{}{rest}", encode(&session.0))
}

/// A prompt that names no agent or variant resets them, so every prompt names all that is known.
fn prompt_body(settings: &Settings, mut body: Value) -> Value {
    body["agent"] = json!(settings.agent);
    if let Some(model) = &settings.model {
        body["model"] = json!({"providerID": model.provider, "modelID": model.id});
        body["variant"] = json!(model.variant);
    }
    without_nulls(body)
}

fn ruleset(rules: &[Right]) -> Value {
    rules.iter().map(|it| json!({"permission": it.tool, "pattern": it.target, "action": it.effect})).collect()
}

impl Adapter {
    /// It percent-decodes a session's stored directory if it can, and would run the turn in the result.
    fn check_directory(&self) -> Result<()> {
        let directory = &self.0.directory;
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        if directory.contains('%') && directory.split('%').skip(1).all(is_escape) {
            fail!("OpenCode 1 would take {directory} for {}; rename it, or use OpenCode 2", decode(directory));
        }
        Ok(())
    }

    /// Only a prompt changes a session's settings, so this stores an empty one and deletes it again.
    fn blank_prompt(&self, session: &SessionId, settings: &Settings) -> Result<Settings> {
        let body = prompt_body(settings, json!({"parts": [], "noReply": true}));
        let stored: Message = self.0.post(&route(session, "/message"), &body)?;
        self.0.act("DELETE", &route(session, &format!("/message/{}", stored.id())), &())?;
        Ok(stored.settings())
    }
}

impl Api for Adapter {
    fn version(&self) -> Result<String> {
        self.0.remember_version(HEALTH)
    }

    fn own_directory(&self) -> Result<String> {
        Ok(self.0.at("").get::<Location>("/path")?.directory)
    }

    fn require_directory(&self) -> Result<()> {
        self.check_directory()?;
        // Most routes take a missing directory without a word.
        self.0.get::<IgnoredAny>("/file?path=.").map(drop)
    }

    fn models(&self) -> Result<Vec<Model>> {
        Ok(self.0.get::<Providers>("/config/providers")?.models())
    }

    fn agents(&self) -> Result<Vec<Agent>> {
        Ok(common::visible_agents(self.0.get("/agent")?))
    }

    fn default_model(&self) -> Result<Option<ModelRef>> {
        Ok(self.0.get::<Config>("/config")?.model.and_then(|it| catalog::parse_model(&it).ok()))
    }

    fn commands(&self) -> Result<Vec<String>> {
        Ok(self.0.get::<Vec<Named>>("/command")?.into_iter().map(|it| it.name).collect())
    }

    fn sessions(&self, limit: usize, search: Option<&str>) -> Result<Vec<Session>> {
        self.check_directory()?;
        let directory = encode(&self.0.directory);
        let search = search.map(|it| format!("&search={}", encode(it))).unwrap_or_default();
        let shapes: Vec<SessionShape> =
            self.0.get(&format!("/session?roots=true&directory={directory}&limit={limit}{search}"))?;
        shapes.into_iter().map(self.with_deferred()).collect()
    }

    fn sessions_everywhere(&self) -> Result<Vec<Session>> {
        let path = format!("/experimental/session?roots=true&limit={}", sessions::EVERY);
        self.0.at("").get::<Vec<SessionShape>>(&path)?.into_iter().map(self.with_deferred()).collect()
    }

    fn session(&self, id: &SessionId) -> Result<Session> {
        self.0.get(&route(id, "")).and_then(self.with_deferred())
    }

    fn create_session(&self, new: &NewSession) -> Result<Session> {
        self.check_directory()?;
        Ok(self.0.session(self.0.post::<SessionShape>("/session", &common::new_session(new))?))
    }

    fn create_child(&self, new: &NewChild) -> Result<Session> {
        let mut body = common::new_child(new);
        body["permission"] = ruleset(new.rules);
        Ok(self.0.session(self.0.post("/session", &body)?))
    }

    fn replace_rules(&self, session: &SessionId, rules: &[Right]) -> Result<()> {
        // This appends, and the last match wins.
        self.0.act("PATCH", &route(session, ""), &json!({"permission": ruleset(rules)}))
    }

    fn fork(&self, session: &SessionId) -> Result<Session> {
        Ok(self.0.session(self.0.post::<SessionShape>(&route(session, "/fork"), &json!({}))?))
    }

    fn rename(&self, session: &SessionId, title: &str) -> Result<()> {
        self.0.act("PATCH", &route(session, ""), &json!({"title": title}))
    }

    fn delete_session(&self, session: &SessionId) -> Result<()> {
        self.0.act("DELETE", &route(session, ""), &())?;
        deferred::forget(session)
    }

    fn busy(&self) -> Result<HashSet<SessionId>> {
        Ok(self.0.get::<HashMap<SessionId, IgnoredAny>>("/session/status")?.into_keys().collect())
    }

    fn history(&self, session: &SessionId, limit: usize, older: Option<&str>) -> Result<Page> {
        let before = older.map(|cursor| format!("&before={}", encode(cursor))).unwrap_or_default();
        let path = route(session, &format!("/message?limit={limit}{before}"));
        let response = self.0.fetch(&path)?;
        let older = response.header("x-next-cursor").map(String::from);
        let messages: Vec<Message> = self.0.decode(&path, response)?;
        Ok(Page { entries: messages.into_iter().map(Entry::from).collect(), older })
    }

    fn todos(&self, session: &SessionId) -> Result<Vec<Todo>> {
        self.0.get(&route(session, "/todo"))
    }

    fn changes(&self, session: &SessionId, prompt: &MessageId) -> Result<Vec<FileChange>> {
        self.0.get(&route(session, &format!("/diff?messageID={}", encode(&prompt.0))))
    }

    fn uncommitted(&self) -> Result<Vec<FileChange>> {
        // Asked in a subdirectory, it shows untracked files as empty.
        match self.0.get::<Paths>("/path")?.worktree.as_str() {
            "/" => Ok(Vec::new()),
            root => self.0.at(root).get("/vcs/diff?mode=git"),
        }
    }

    fn settings(&self, session: &Session) -> Result<Settings> {
        match &session.settings {
            known @ Settings { agent: Some(_), model: Some(_) } => Ok(known.clone()),
            partial => self.blank_prompt(&session.id, partial),
        }
    }

    fn configure(&self, session: &Session, settings: &Settings) -> Result<bool> {
        // A busy session would answer the blank prompt.
        if self.busy()?.contains(&session.id) {
            return Ok(false);
        }
        match session.undone_from {
            Some(_) => self.defer(&session.id, settings)?,
            None => self.blank_prompt(&session.id, settings).and_then(|_| deferred::forget(&session.id))?,
        }
        Ok(true)
    }

    fn submit(&self, session: &Session, mark: &PromptId, prompt: &Prompt, settings: &Settings) -> Result<()> {
        // The mark is metadata and not the message's id: 1.15 orders by id, which would tie us to its clock.
        let text = json!({"type": "text", "text": prompt.text, "metadata": {"agentp": mark}});
        let file =
            |it: &Attachment| json!({"type": "file", "mime": it.mime(), "filename": it.name, "url": it.data_url()});
        let mut body = prompt_body(settings, json!({}));
        body["parts"] = prompt.files.iter().map(file).chain([text]).collect();
        self.0.act("POST", &route(&session.id, "/prompt_async"), &body)
    }

    fn interject(&self, session: &Session, mark: &PromptId, prompt: &Prompt) -> Result<()> {
        self.submit(session, mark, prompt, &session.settings)
    }

    fn submit_command(&self, session: &Session, command: &SlashCommand, settings: &Settings) -> Result<()> {
        let (wire, path) = (self.0.clone(), route(&session.id, "/command"));
        let mut body = prompt_body(settings, json!({"command": command.name, "arguments": command.arguments}));
        if let Some(model) = &settings.model {
            body["model"] = json!(format!("{}/{}", model.provider, model.id));
        }
        // The reply comes only when the turn is over. The history and the events tell that sooner, failures too.
        threads::spawn(move || drop(wire.act("POST", &path, &body)));
        Ok(())
    }

    fn add_context(&self, session: &Session, text: &str) -> Result<()> {
        let body = json!({"parts": [{"type": "text", "text": text, "synthetic": true}], "noReply": true});
        self.0.act("POST", &route(&session.id, "/message"), &prompt_body(&session.settings, body))
    }

    fn add_note(&self, session: &Session, text: &str) -> Result<()> {
        // A busy session would answer it, and an undo would become final.
        if session.undone_from.is_some() || self.busy()?.contains(&session.id) {
            return self.toast(text).map(drop);
        }
        let body = json!({"parts": [{"type": "text", "text": text, "ignored": true}], "noReply": true});
        self.0.act("POST", &route(&session.id, "/message"), &prompt_body(&session.settings, body))
    }

    fn summarize(&self, session: &Session) -> Result<()> {
        let Some(model) = self.settings(session)?.model else { fail!("the session has no model; choose one first") };
        self.0.act(
            "POST",
            &route(&session.id, "/summarize"),
            &json!({"providerID": model.provider, "modelID": model.id}),
        )
    }

    fn undo_from(&self, session: &SessionId, prompt: Option<&MessageId>) -> Result<()> {
        match prompt {
            Some(prompt) => self.0.act("POST", &route(session, "/revert"), &json!({"messageID": prompt})),
            None => self.0.act("POST", &route(session, "/unrevert"), &json!({})),
        }
    }

    fn withdraw(&self, _: &SessionId, _: &PromptId) -> Result<bool> {
        Ok(false)
    }

    fn wake(&self, session: &SessionId, aborted: Option<&PromptId>) -> Result<()> {
        // Without an abort of ours, an unanswered prompt is one that is just starting, or that its owner stopped.
        let Some(aborted) = aborted else { return Ok(()) };
        let Some(last) = self.0.get::<Vec<Message>>(&route(session, "/message?limit=1"))?.pop() else { return Ok(()) };
        let body = prompt_body(&last.settings(), json!({"messageID": last.id(), "parts": []}));
        match Entry::from(last).item {
            // A job that joined the aborted turn ends with it.
            Item::Prompt { mark, .. } if mark.as_ref().is_none_or(|it| it != aborted && it.origin() != Origin::Job) => {
                self.0.act("POST", &route(session, "/prompt_async"), &body)
            }
            _ => Ok(()),
        }
    }

    fn abort(&self, session: &SessionId) -> Result<()> {
        self.0.act("POST", &route(session, "/abort"), &json!({}))
    }

    fn close(&self, _: &SessionId) -> Result<()> {
        // An abort leaves requests listed, a sub-agent's too, and their dialog open in the TUI.
        let (requests, busy) = (self.requests()?, self.busy()?);
        let mut leftovers = requests.iter().filter(|request| !busy.contains(&request.session));
        leftovers.try_for_each(|request| if_found(self.reply(request, &Reply::Reject(None))).map(drop))
    }

    fn requests(&self) -> Result<Vec<Request>> {
        let permissions = self.0.get::<Vec<PermissionShape>>("/permission")?.into_iter().map(Request::from);
        let questions = self.0.get::<Vec<QuestionShape>>("/question")?.into_iter().map(Request::from);
        Ok(permissions.chain(questions).collect())
    }

    fn reply(&self, request: &Request, reply: &Reply) -> Result<()> {
        let (kind, action, body) = match (&request.asks, reply) {
            (_, Reply::Once) => ("permission", "reply", json!({"reply": "once"})),
            (_, Reply::Always) => ("permission", "reply", json!({"reply": "always"})),
            (Asks::Permission(_), Reply::Reject(feedback)) => {
                ("permission", "reply", json!({"reply": "reject", "message": feedback}))
            }
            (Asks::Question { .. }, Reply::Reject(_)) => ("question", "reject", json!({})),
            (_, Reply::Answers(answers)) => ("question", "reply", json!({"answers": answers})),
        };
        self.0.act("POST", &format!("/{kind}/{}/{action}", encode(&request.id.0)), &without_nulls(body))
    }

    fn show(&self, session: &SessionId) -> Result<bool> {
        self.0.act("POST", "/tui/select-session", &json!({"sessionID": session})).map(|()| true)
    }

    fn show_in_window(&self, _: &SessionId) -> Result<bool> {
        Ok(false)
    }

    fn toast(&self, text: &str) -> Result<bool> {
        tui::toast(&self.0, text)
    }

    fn tui_command(&self, slash_name: &str) -> Result<bool> {
        tui::command(&self.0, slash_name)
    }

    fn release(&self) -> Result<()> {
        self.0.act("POST", "/instance/dispose", &json!({}))
    }

    fn release_all(&self) -> Result<()> {
        self.0.act("POST", "/global/dispose", &json!({}))
    }
}
