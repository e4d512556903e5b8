//! One launch: the checks, then the steps that leave traces, which a failure undoes.

use std::path::Path;
use std::time::UNIX_EPOCH;

use super::record::{self, Record};
use super::worktree::{self, Worktree};
use super::{Stop, attach, mcp, with_leftovers};
use crate::error::{Error, Result, fail};
use crate::opencode::access::Rule;
use crate::opencode::turn::{Opening, Ticket};
use crate::opencode::{NewSession, Origin, Prompt, Server, Session, Settings, catalog};
use crate::project::{self, Connection, Notes, Project, ProjectSession, Target, address, window};
use crate::{config, text, threads};

#[derive(Default)]
pub struct Plan {
    /// Without a directory: the address's project, else the current one.
    pub target: Target,
    /// Whether someone at a terminal sees the notes, so that the project may be guessed.
    pub is_person: bool,
    pub prompt: Prompt,
    /// By default, the start of the prompt.
    pub title: Option<String>,
    pub settings: Settings,
    pub mcp: Vec<String>,
    /// The slug of a worktree to make.
    pub worktree: Option<String>,
    pub wants_tab: bool,
    /// Whether the caller shows the session to somebody, who can answer its questions.
    pub is_watched: bool,
    /// Runs once the session exists. If it fails, so does the launch.
    pub before_prompt: Option<Box<dyn Fn(ProjectSession) -> Result<()> + Send + Sync>>,
    pub stop: Stop,
}

pub struct Launched {
    pub record: Record,
    /// In the session's directory.
    pub server: Server,
    pub settings: Settings,
}

/// Returns once the server has begun the turn. After a failure, the session, worktree and branch are gone again.
pub fn start(plan: &Plan, notes: Notes) -> Result<Launched> {
    if plan.prompt.text.trim().is_empty() {
        fail!("the prompt is empty; say what the agent should do");
    }
    let (target, worktree) = place(plan)?;
    let connection = Connection::lasting(&target, notes, plan.is_person)?;
    let server = &connection.server;
    let root = connection.project().map_or(server.directory(), |it| &it.root);
    let settings = check_settings(server, &plan.settings)?;
    if let Some((typed, found)) = plan.settings.model.as_ref().zip(settings.model.as_ref()).filter(|(a, b)| a != b) {
        notes(format!("Note: {typed} is {found}"));
    }
    plan.stop.begin_traces()?;
    let launched = match &worktree {
        None => start_in(server, root, None, plan, settings),
        Some(worktree) => {
            worktree.create(&plan.stop, notes).and_then(|()| start_in_worktree(server, root, worktree, plan))
        }
    }?;
    if plan.wants_tab && launched.record.project().machine().is_none() {
        attach::spawn(&launched.record.id);
    }
    Ok(launched)
}

/// Where to connect, and the worktree to make there.
fn place(plan: &Plan) -> Result<(Target, Option<Worktree>)> {
    let Target { address, directory } = &plan.target;
    let mut target = Target { address: address.clone(), directory: directory.clone() };
    if let (Some(address), None) = (address, directory) {
        let here = || Project::containing(&project::canonical(Path::new(".")).ok()?);
        target.directory = address.project()?.or_else(here).map(|it| it.directory.into());
    }
    let Some(slug) = &plan.worktree else { return Ok((target, None)) };
    let directory = project::locate(target.directory.as_deref().unwrap_or(Path::new(".")))?;
    Project::rooted_at(&directory).require_local("a worktree")?;
    let repository = worktree::repository(&directory)?;
    let worktree = Worktree::planned(repository.as_ref(), slug.trim().trim_end_matches('/'))?;
    Ok((Target { directory: Some(repository.into()), ..target }, Some(worktree)))
}

/// Also the model that an agent brings along, since a wrong one would end the turn unseen.
fn check_settings(server: &Server, wanted: &Settings) -> Result<Settings> {
    let settings = catalog::check(server, wanted)?;
    if wanted.model.is_some() {
        return Ok(settings);
    }
    Ok(catalog::check(server, &Settings { agent: None, model: settings.model.clone() })?.or(&settings))
}

fn start_in_worktree(server: &Server, root: &str, worktree: &Worktree, plan: &Plan) -> Result<Launched> {
    let server = server.at(&worktree.path.to_string_lossy());
    // The trunk's configuration may differ from that of the working tree.
    let (asked, wanted) = (server.clone(), plan.settings.clone());
    let settings = plan.stop.during(move || check_settings(&asked, &wanted));
    let launched = settings.and_then(|it| start_in(&server, root, worktree.branch.clone(), plan, it));
    launched.map_err(|error| {
        let undo = || {
            if let Some(left) =
                record::all()?.iter().find(|it| it.directory == server.directory() && it.launched >= made(worktree))
            {
                fail!("{} is kept, since {} may be working in it", server.directory(), left.id);
            }
            // Whatever the server keeps for the directory ends with the server otherwise.
            let _ = server.release();
            let _changing = worktree::lock(&worktree.repository, &Stop::default())?;
            worktree.discard()
        };
        with_leftovers(error, undo())
    })
}

fn made(worktree: &Worktree) -> u64 {
    let since_epoch = worktree.made().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    since_epoch.map_or(0, |it| it.as_millis() as u64)
}

fn start_in(server: &Server, root: &str, branch: Option<String>, plan: &Plan, settings: Settings) -> Result<Launched> {
    let opening = Opening::prepare(server);
    let (asked, wanted) = (server.clone(), plan.mcp.clone());
    let granted = if wanted.is_empty() { wanted } else { plan.stop.during(move || mcp::resolve(&asked, &wanted))? };
    let title =
        text::one_line(plan.title.as_ref().unwrap_or(&plan.prompt.text), if plan.title.is_some() { 200 } else { 50 });
    let (is_attended, session) = threads::beside(
        || is_attended(server, root, plan),
        || server.create_session(&NewSession { title: Some(&title), is_side_job: true }),
    );
    let (session, is_attended) = (session?, is_attended.unwrap_or(false));
    let named = plan.target.address.as_ref().filter(|it| it.project_id.is_none());
    let record = Record {
        id: session.id.clone(),
        directory: server.directory().into(),
        root: root.into(),
        title,
        ticket: Ticket::for_prompt(&session, Origin::Desk),
        mcp: granted,
        branch,
        url: named.map(|it| it.endpoint.url.clone()),
        launched: text::now_ms(),
    };
    let begun = equip(server, &session, &record, is_attended, plan)
        .and_then(|()| opening.begin(&session, &record.ticket, &plan.prompt, &settings, &|| plan.stop.check()))
        .and_then(|()| plan.stop.check());
    match begun {
        Ok(()) => Ok(Launched { record, server: server.clone(), settings }),
        Err(error) => {
            let left = |more| Error::failed(format!("{more}. Run `agentp kill {}`", record.id));
            Err(with_leftovers(error, super::end(server, &record.id).map_err(left)))
        }
    }
}

/// Whether a phone or a TUI could answer the agent's questions.
fn is_attended(server: &Server, root: &str, plan: &Plan) -> bool {
    plan.is_watched
        || config::get(config::BOT_TOKEN).is_some()
        || window::has_tui(root, server)
        || (plan.wants_tab && server.endpoint().machine().is_none() && attach::is_possible(root))
}

fn equip(server: &Server, session: &Session, record: &Record, is_attended: bool, plan: &Plan) -> Result<()> {
    record::put(record)?;
    // So that stopping the repository's project ends the turns in its worktrees too.
    address::remember_worktree(&record.project())?;
    if let Some(prepare) = &plan.before_prompt {
        prepare(ProjectSession { project: record.project(), id: session.id.clone() })?;
    }
    if !is_attended {
        server.set_rules(&session.id, &[Rule::no_questions()])?;
    }
    if !record.mcp.is_empty() {
        mcp::enable(server, &session.id, &record.mcp, &plan.stop)?;
    }
    mcp::prepare(server, &session.id)
}
