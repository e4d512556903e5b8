//! What the page does to a session. The runner does the queueing, replying and stopping.

use base64::Engine;
use serde::Deserialize;
use serde_json::{Value, json};

use super::requests::Site;
use super::{MOST_RECEIPTS, NAME, Web, home, keep_newest, session};
use crate::error::{Context, Error, Result, fail};
use crate::opencode::{Asks, Attachment, Reply, RequestId, Server, SessionId, catalog, pending, undo};
use crate::project::{Connection, ProjectSession};
use crate::runner::{Core, Job, JobId, Task, gateway};
use crate::{launch, log, process, text};

#[derive(Deserialize)]
struct Message {
    session: SessionId,
    key: String,
    text: String,
    /// Names, and contents in base64.
    files: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Order {
    session: SessionId,
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Stop,
    Compact,
    /// With the fingerprint of what the user was shown.
    Undo(String),
    Redo,
    Delete,
    Rename(String),
    Model(String),
    Agent(String),
    Yolo(bool),
    Local(bool),
    Hurry(JobId),
    Withdraw(JobId),
    Retry(JobId),
    Dismiss(JobId),
    Reply(RequestId, Answer),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Once,
    Always,
    Reject(String),
    Answers(Vec<Vec<String>>),
}

pub fn send(site: &Site, body: &[u8]) -> Result<Value> {
    let Message { session, key, text, files } = gateway::read(body)?;
    if text.trim().is_empty() {
        fail!("the prompt is empty; say what the agent should do");
    }
    let files = files.into_iter().map(attachment).collect::<Result<Vec<_>>>()?;
    let (session, server) = resume(site, &session)?;
    let task = match command(&server, &text)? {
        Some((name, _)) if !files.is_empty() => fail!("/{name} takes no attachments; remove them"),
        Some((name, arguments)) => Task::command(&name, arguments)?,
        None => Task::prompt(text, files)?,
    };
    change(site, move |web, core| {
        if !web.receipts.values().any(|it| *it == key) {
            web.receipts.insert(core.enqueue(job(session, task))?, key);
            keep_newest(&mut web.receipts, MOST_RECEIPTS);
        }
        Ok(())
    })?;
    site.line.remote.flush().map(|()| Value::Null)
}

fn attachment((name, content): (String, String)) -> Result<(String, Vec<u8>)> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(content).context(|| format!("{name} is damaged"))?;
    if Attachment::new(&name, bytes.clone()).is_none() {
        fail!("OpenCode cannot read {name}; attach UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image");
    }
    Ok((name, bytes))
}

/// People type these from habit. The page has buttons for them, and the model can do none of them.
const TUI_COMMANDS: [&str; 8] = ["agents", "clear", "compact", "model", "models", "new", "rename", "undo"];

/// Its name and arguments. A slash and any other word, such as a path, begins a prompt.
fn command<'a>(server: &Server, typed: &'a str) -> Result<Option<(String, &'a str)>> {
    let Some(line) = typed.trim().strip_prefix('/') else { return Ok(None) };
    let (word, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = text::named(&server.commands()?, word, |it| it).first().map(|&it| it.clone());
    if name.is_none() && arguments.is_empty() && TUI_COMMANDS.iter().any(|it| it.eq_ignore_ascii_case(word)) {
        fail!("/{word} is the TUI's own, so nothing was sent; use the ⋯ button above, or New in the list");
    }
    Ok(name.map(|name| (name, arguments.trim())))
}

/// Starts the session's server if it is not running.
fn resume(site: &Site, id: &SessionId) -> Result<(ProjectSession, Server)> {
    let known = process::lock(&site.places).get(id).cloned();
    let session = known.map_or_else(|| session::locate(site, id).map(|it| it.0), Ok)?;
    let start = |_| Ok(Connection::lasting_to(session.project.clone(), &|note| log::info(note))?.server);
    site.line.remote.server_of(&session).or_else(start).map(|server| (session, server))
}

fn job(session: ProjectSession, task: Task) -> Job {
    let mut job = Job::new(NAME, session, task);
    job.is_remote = true;
    job
}

/// Changes the runner's state, and has every open page look again.
fn change(site: &Site, intent: impl FnOnce(&mut Web, &mut Core) -> Result<()> + Send + 'static) -> Result<()> {
    type Intent = Box<dyn FnOnce(&mut Web, &mut Core) -> Result<()> + Send>;
    let boxed = |intent: Intent| {
        site.line.call(|web, core| {
            web.live.touch_all();
            intent(web, core)
        })
    };
    boxed(Box::new(intent))?
}

pub fn act(site: &Site, body: &[u8]) -> Result<Value> {
    let Order { session: id, action } = gateway::read(body)?;
    let locate = || session::locate(site, &id);
    let too_late = || Error::failed("it is no longer waiting");
    match action {
        Action::Stop => site.line.remote.stop(&locate()?.0).map(drop),
        Action::Compact => enqueue(site, job(resume(site, &id)?.0, Task::Compact)),
        Action::Undo(shown) => undo_as_shown(site, &id, shown),
        Action::Redo => rewind(site, job(resume(site, &id)?.0, Task::Redo)),
        Action::Delete => delete(site, &id),
        Action::Rename(title) if title.trim().is_empty() => fail!("the name is empty; type one"),
        Action::Rename(title) => locate()?.1.rename(&id, &text::one_line(&title, 200)),
        Action::Model(model) => configure(site, &id, &model, ""),
        Action::Agent(agent) => configure(site, &id, "", &agent),
        Action::Yolo(is_yolo) => site.line.remote.change_modes(locate()?.0, Some(is_yolo), None).map(drop),
        Action::Local(is_local) => site.line.remote.change_modes(locate()?.0, None, Some(is_local)).map(drop),
        Action::Hurry(job) => change(site, move |_, core| core.hurry(job).then_some(()).ok_or_else(too_late)),
        Action::Withdraw(job) => change(site, move |_, core| core.unqueue(job).then_some(()).ok_or_else(too_late)),
        Action::Retry(failed) => retry(site, &id, failed),
        Action::Dismiss(failed) => change(site, move |web, _| {
            web.failures.remove(&failed);
            Ok(())
        }),
        Action::Reply(request, answer) => reply(site, request, answer),
    }
    .map(|()| json!(null))
}

fn enqueue(site: &Site, job: Job) -> Result<()> {
    change(site, |_, core| core.enqueue(job).map(drop))
}

/// The job checks again when it runs. A refusal now shows in the sheet that is still open.
fn undo_as_shown(site: &Site, id: &SessionId, shown: String) -> Result<()> {
    let (session, server) = resume(site, id)?;
    undo::preview(&server, &server.session(id)?)?.require_as_shown(Some(&shown))?;
    let mut job = job(session, Task::Undo);
    job.shown = Some(shown);
    rewind(site, job)
}

fn rewind(site: &Site, job: Job) -> Result<()> {
    change(site, |_, core| {
        if core.is_busy(&job.session.id) {
            fail!("the session is at work; wait, or stop it first");
        }
        core.enqueue(job).map(drop)
    })
}

fn configure(site: &Site, id: &SessionId, model: &str, agent: &str) -> Result<()> {
    let (session, server) = resume(site, id)?;
    let mut job = job(session, Task::Configure);
    job.settings = catalog::check(&server, &home::settings(model, agent)?)?;
    enqueue(site, job)
}

fn retry(site: &Site, id: &SessionId, failed: JobId) -> Result<()> {
    let session = resume(site, id)?.0;
    change(site, move |web, core| {
        let Some((before, _)) = web.failures.get(&failed).filter(|it| it.0.session.id == session.id) else {
            return Ok(());
        };
        if before.rewinds() {
            fail!("the session may have changed since; dismiss this, and ask for it anew");
        }
        let mut again = job(session, before.task.clone());
        again.settings = before.settings.clone();
        core.enqueue(again)?;
        web.failures.remove(&failed);
        Ok(())
    })
}

fn delete(site: &Site, id: &SessionId) -> Result<()> {
    // A session that cannot be reached keeps its queue.
    let (found, doomed) = (launch::find::session(id, &log::info)?, id.clone());
    change(site, move |web, core| {
        for job in core.jobs_of(&doomed).map(|(job, _)| job).collect::<Vec<_>>() {
            core.cancel(job);
        }
        for failed in web.failures.keys_where(|it| it.0.session.id == doomed) {
            web.failures.remove(&failed);
        }
        Ok(())
    })?;
    launch::kill(&found)
}

fn reply(site: &Site, id: RequestId, answer: Answer) -> Result<()> {
    let asked = id.clone();
    let asks =
        site.line.call(move |_, core| Some(core.requests().find(|it| it.request.id == asked)?.request.asks.clone()))?;
    let reply = match (asks.ok_or_else(pending::already_settled)?, answer) {
        (Asks::Permission(_), Answer::Once) => Reply::Once,
        (Asks::Permission(_), Answer::Always) => Reply::Always,
        (_, Answer::Reject(feedback)) => Reply::Reject(Some(feedback).filter(|it| !it.trim().is_empty())),
        (Asks::Question { questions }, Answer::Answers(answers))
            if answers.len() == questions.len()
                && questions.iter().zip(&answers).all(|(it, answer)| it.takes(answer)) =>
        {
            Reply::Answers(answers)
        }
        _ => fail!("that is not a whole answer; choose or type one for each question"),
    };
    site.line.remote.reply(&id, &reply)
}
