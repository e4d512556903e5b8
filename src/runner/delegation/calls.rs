//! What agents and people ask of delegation. All of it waits for OpenCode or the loop, on the asker's thread.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Delegation, Ending};
use super::tools::{self, Arguments};
use super::{Delegations, Summary, reading, wording};
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::rights::{self, Right};
use crate::opencode::{Agent, NewChild, Prompt, Server, SessionId, Settings, catalog, turn};
use crate::project::{ProjectSession, servers};
use crate::runner::gateway::{self, Route};
use crate::runner::work::ABORT_PATIENCE;
use crate::runner::{Line, Remote};
use crate::store::Blob;
use crate::{process, text};

pub const TOOL: &str = "/delegation/tool";
pub const COMMAND: &str = "/delegation/command";
pub const COMPACTION: &str = "/delegation/compaction";
pub const LIST: &str = "/delegation/list";
pub const READ: &str = "/delegation/read";
pub const CANCEL: &str = "/delegation/cancel";

pub(super) const ROUTES: [Route; 6] = [
    Route(TOOL, |remote, body| Caller::answer(remote, body, |it| tools::run(&it.call.tool, it, &it.call.arguments))),
    Route(COMMAND, |remote, body| Caller::answer(remote, body, show_overview)),
    Route(COMPACTION, |remote, body| Caller::answer(remote, body, |it| Ok(wording::context(&it.tasks()?)))),
    Route(LIST, |remote, _| Ok(json!(summaries(remote, None)?))),
    Route(READ, reading::for_user),
    Route(CANCEL, |remote, body| Ok(json!(cancel_for_user(remote, gateway::read(body)?)?))),
];

/// What the plugin says of a session that wants something.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub session: SessionId,
    pub directory: String,
    /// The URL of its server, where the plugin knows it.
    pub server: Option<String>,
    pub agent: Option<String>,
    #[serde(default)]
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
}

pub struct Caller {
    pub(super) line: Line<Delegations>,
    call: Call,
}

/// A caller that may have children, as it is now.
struct Parent {
    place: ProjectSession,
    server: Server,
    agents: Vec<Agent>,
    rights: Vec<Right>,
}

/// Those of one parent or of all, newest first.
pub fn summaries(remote: &Remote, parent: Option<SessionId>) -> Result<Vec<Summary>> {
    let is_wanted = move |it: &Delegation| parent.as_ref().is_none_or(|parent| it.parent.id == *parent);
    remote.line::<Delegations>().call(move |all, core| all.summaries(core, &is_wanted))
}

/// Gives the tasks as they are once they have ended. Their parents hear of it.
pub fn cancel_for_user(remote: &Remote, ids: Vec<SessionId>) -> Result<Vec<Summary>> {
    stop(&remote.line(), ids, Ending::ByUser)
}

fn stop(line: &Line<Delegations>, ids: Vec<SessionId>, ending: Ending) -> Result<Vec<Summary>> {
    let doomed = ids.clone();
    line.call(move |all, core| {
        for id in &doomed {
            all.stop(core, id, ending);
        }
    })?;
    let look = || Ok(summaries(&line.remote, None)?.into_iter().filter(|it| ids.contains(&it.id)).collect());
    let is_over = |found: &Result<Vec<Summary>>| !found.iter().flatten().any(|it| it.status.is_active());
    let unconfirmed = "OpenCode has not confirmed the abort yet, so the task may still be running; list it again later";
    process::poll(ABORT_PATIENCE, || Some(look()).filter(is_over)).unwrap_or_else(|| Err(Error::failed(unconfirmed)))
}

impl Caller {
    fn answer(remote: &Remote, body: &[u8], respond: fn(&Caller) -> Result<String>) -> Result<Value> {
        respond(&Caller { line: remote.line(), call: gateway::read(body)? }).map(Value::from)
    }

    fn tasks(&self) -> Result<Vec<Summary>> {
        summaries(&self.line.remote, Some(self.call.session.clone()))
    }

    /// Another session's task is as unknown as one that never was.
    pub(super) fn task(&self, id: &str) -> Result<(Delegation, Summary)> {
        let found = find(&self.line, id)?.filter(|(task, _)| task.parent.id == self.call.session);
        found.ok_or_else(|| Error::failed(format!("this session has no task {id}; delegation_list shows its tasks")))
    }

    fn place(&self) -> ProjectSession {
        ProjectSession::within(&self.call.directory, &self.call.session)
    }

    fn parent(&self) -> Result<Parent> {
        let place = self.place();
        let server = server_at_work(&place, self.call.server.as_deref())?;
        let session = server.session(&place.id)?;
        if session.parent.is_some() {
            fail!("a background task or sub-agent cannot delegate; do the work yourself");
        }
        let agents = server.agents()?;
        let name = self.call.agent.as_ref().or(session.settings.agent.as_ref());
        let Some(own) = agents.iter().find(|it| name.is_none_or(|name| it.name == *name)) else {
            fail!("a hidden agent cannot delegate; switch to one that `opencode agent list` shows")
        };
        Ok(Parent { rights: [&own.rules[..], &session.rules].concat(), place, server, agents })
    }

    fn begin(&self, parent: &Parent, id: &SessionId, mut task: Delegation, prompt: String) -> Result<String> {
        task.unsent = Some(Blob::of_text(prompt));
        task.server.clone_from(&parent.server.endpoint().url);
        task.lent = turn::lent(&parent.place.id)?.unwrap_or_default();
        let (id, parent) = (id.clone(), parent.place.id.clone());
        self.line.call(move |all, core| {
            if all.tasks.get(&id).is_some_and(Delegation::is_active) {
                return Err(still_active(&id));
            }
            all.begin(core, id.clone(), task);
            let active = all.of(&parent).filter(|(_, it)| it.is_active()).count();
            Ok(wording::begun(&all.tasks[&id].summary(&id, None), active))
        })?
    }
}

pub(super) fn find(line: &Line<Delegations>, id: &str) -> Result<Option<(Delegation, Summary)>> {
    let id = SessionId(id.into());
    line.call(move |all, core| {
        all.tasks.get(&id).map(|task| (task.clone(), task.summary(&id, super::hindrance(core, &id, task))))
    })
}

/// A session that calls a tool is busy, and only its own server says so.
fn server_at_work(session: &ProjectSession, url: Option<&str>) -> Result<Server> {
    let is_at_work = |server: &Server| server.busy().is_ok_and(|busy| busy.contains(&session.id));
    if let Some(likely) = servers::preferring(&session.project, url).ok().filter(is_at_work) {
        return Ok(likely);
    }
    let cure = "do the work yourself, and tell the user that delegation needs a TUI or a server from `ocmux`";
    let unknown = || Error::failed(format!("agentp cannot reach this OpenCode; {cure}"));
    servers::serving(&session.project)?.into_iter().find(is_at_work).ok_or_else(unknown)
}

impl Parent {
    fn agent(&self, name: &str) -> Result<&Agent> {
        if let [agent, ..] = text::named(&self.agents, name, |it| &it.name)[..] {
            return Ok(agent);
        }
        let row = |it: &Agent| format!("\n- {}: {}", it.name, text::one_line(&it.description, 200));
        let rows: String = self.agents.iter().filter(|it| it.is_subagent).map(row).collect();
        fail!("there is no agent '{name}'; use one of:{rows}")
    }
}

fn checked(prompt: &str) -> Result<String> {
    if prompt.len() > Prompt::LIMIT {
        fail!("a prompt may have {} MiB at most; name files instead of quoting them", Prompt::LIMIT >> 20);
    }
    Ok(prompt.into())
}

fn still_active(id: &SessionId) -> Error {
    Error::failed(format!("task {id} has not ended; wait for its notice, or cancel it first"))
}

pub(super) fn delegate(caller: &Caller, arguments: &Arguments) -> Result<String> {
    let (prompt, parent) = (checked(arguments.text("prompt").unwrap_or_default())?, caller.parent()?);
    let agent = parent.agent(arguments.word("agent"))?;
    let model = arguments.text("model").map(catalog::parse_model).transpose()?;
    let named = catalog::check(&parent.server, &Settings { agent: None, model })?;
    caller.line.call(|all, _| all.admit())??;
    let child = parent.server.create_child(&NewChild {
        parent: &parent.place.id,
        title: &format!("Delegation: {}", agent.name),
        settings: &Settings { agent: Some(agent.name.clone()), model: named.model.or(agent.model.clone()) },
        rules: &rights::of_child(&parent.rights, &agent.rules),
    })?;
    caller.begin(&parent, &child.id, Delegation::new(parent.place.clone(), agent.name.clone(), &prompt), prompt)
}

pub(super) fn resume(caller: &Caller, arguments: &Arguments) -> Result<String> {
    let (task, Summary { id, .. }) = caller.task(arguments.word("id"))?;
    if task.is_active() {
        return Err(still_active(&id));
    }
    let prompt = match (task.unsent.as_ref().map(Blob::text).transpose()?, arguments.text("prompt")) {
        (Some(unsent), Some(more)) => format!("{unsent}\n\n{more}"),
        (unsent, given) => unsent.unwrap_or_else(|| given.unwrap_or(wording::CARRY_ON).into()),
    };
    let (prompt, parent) = (checked(&prompt)?, caller.parent()?);
    caller.line.call(|all, _| all.admit())??;
    // The parent may have fewer rights than when it began the task.
    let rules = rights::of_child(&parent.rights, &parent.agent(&task.agent)?.rules);
    if_found(parent.server.replace_rules(&id, &rules))?.ok_or_else(|| deleted(&id))?;
    caller.begin(&parent, &id, task.afresh(), prompt)
}

pub(super) fn deleted(id: &SessionId) -> Error {
    Error::new(Kind::NotFound, format!("the session of task {id} was deleted; delegate the work again"))
}

pub(super) fn list(caller: &Caller, _: &Arguments) -> Result<String> {
    Ok(wording::list(&caller.tasks()?))
}

pub(super) fn cancel(caller: &Caller, arguments: &Arguments) -> Result<String> {
    let ids = match arguments.word("id") {
        _ if arguments.is_on("all") => {
            caller.tasks()?.into_iter().filter(|it| it.status.is_active()).map(|it| it.id).collect()
        }
        "" => fail!("give `id`, or `all: true`"),
        id => match caller.task(id)?.1 {
            task if task.status.is_active() => vec![task.id],
            task => fail!("task {id} is not running; its status is {}", task.status.name()),
        },
    };
    let stopped = stop(&caller.line, ids, Ending::ByParent)?;
    Ok(wording::cancelled(&stopped, &caller.tasks()?))
}

fn show_overview(caller: &Caller) -> Result<String> {
    let server = servers::preferring(&caller.place().project, caller.call.server.as_deref())?;
    let session = server.session(&caller.call.session)?;
    server.add_note(&session, &wording::overview(&caller.tasks()?)).map(|()| String::new())
}
