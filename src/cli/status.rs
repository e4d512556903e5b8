//! What the agents are doing, for tmux: `ocmux status`, `next`, `pick` and `tmux-conf`.

use std::time::{Duration, Instant};

use super::flags::{Command, Parsed};
use super::print;
use crate::error::{Kind, Result, if_found};
use crate::opencode::SessionId;
use crate::project::standing::{self, Standing};
use crate::project::{self, Project, plain, registry, servers, window};
use crate::runner::{board, control};
use crate::tmux::marks::{self, Active, Marked, State};
use crate::{order, text, tmux};

pub const STATUS: Command = Command::new("status", "", "Print how many agents are busy or waiting, if any", &[]);
pub const NEXT: Command =
    Command::new("next", "", "Go to the agent that has waited longest, else to one that is done", &[]);
pub const PICK: Command = Command::new("pick", "", "Choose a project from a tmux menu", &[]);
pub const TMUX_CONF: Command = Command::new("tmux-conf", "", "Print status formats and key bindings for tmux", &[]);

const RUNNER_PATIENCE: Duration = Duration::from_secs(1);
const SERVER_PATIENCE: Duration = Duration::from_secs(5);

struct Agents {
    standings: Vec<Standing>,
    /// How many servers are there, but did not say.
    silent: usize,
}

/// Every project's state.
pub struct States {
    active: Active,
    windows: Vec<Marked>,
}

/// `None` if the command is none of these.
pub fn run(parsed: &Parsed) -> Option<Result<()>> {
    let run = match parsed {
        _ if parsed.is(&STATUS) => status,
        _ if parsed.is(&NEXT) => next,
        _ if parsed.is(&PICK) => pick,
        _ if parsed.is(&TMUX_CONF) => || print::out(marks::SNIPPET),
        _ => return None,
    };
    Some(parsed.operands(0).and_then(|_| run()))
}

impl Agents {
    fn read() -> Result<Agents> {
        // Whatever is wrong with the runner, the servers can still be asked.
        let known =
            control::running().ok().flatten().and_then(|it| it.call(board::STANDINGS, &(), RUNNER_PATIENCE).ok()?);
        known.map_or_else(Agents::ask_servers, |standings| Ok(Agents { standings, silent: 0 }))
    }

    fn ask_servers() -> Result<Agents> {
        let mut running = servers::all()?;
        running.retain(|it| plain::is_suspended(&it.server) != Ok(true));
        let (mut silent, mut found, deadline) = (running.len(), Vec::new(), Instant::now() + SERVER_PATIENCE);
        let outcomes = standing::survey(running);
        while let Ok(outcome) = outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            // Nobody works on a server that has ended.
            silent -= usize::from(outcome.as_ref().err().is_none_or(|it| it.kind == Kind::Unreachable));
            found.extend(outcome);
        }
        let standings = Standing::of(found.iter().flat_map(|it| &it.workers), found.iter().flat_map(|it| &it.requests));
        Ok(Agents { standings, silent })
    }
}

impl States {
    pub fn read() -> Result<States> {
        Ok(States::of(&Agents::read()?))
    }

    fn of(agents: &Agents) -> States {
        States { active: standing::by_project(&agents.standings), windows: marks::windows() }
    }

    pub fn of_project(&self, id: &str) -> State {
        // A mark of work that is over, as a killed runner leaves, means the same as "done".
        let is_done = self.windows.iter().any(|it| it.project == id && it.state != State::Idle);
        self.active.get(id).map_or(if is_done { State::Done } else { State::Idle }, |it| it.0)
    }
}

fn status() -> Result<()> {
    let Agents { standings, silent } = Agents::read()?;
    let count = |state: State| (standings.iter().filter(|it| it.state() == state).count(), state.word());
    let counts = [count(State::Busy), count(State::Waiting), (silent, "not answering")];
    let parts: Vec<_> = counts.iter().filter(|it| it.0 > 0).map(|(count, word)| format!("{count} {word}")).collect();
    if parts.is_empty() { Ok(()) } else { print::out(&format!("{}\n", parts.join(", "))) }
}

fn next() -> Result<()> {
    let agents = Agents::read()?;
    let states = States::of(&agents);
    let mut elsewhere = None;
    for standing in agents.standings.iter().filter(|it| it.state() == State::Waiting) {
        let project = standing.project();
        let url = project::running(&project)?.map(|(_, server)| server.endpoint().url.clone());
        match states.windows.iter().find(|it| it.project == project.id() && url == standing.waits_on) {
            Some(window) => return go(window, &project.root, &standing.session),
            None => elsewhere = elsewhere.or(Some(&standing.directory)),
        }
    }
    let done = states.windows.iter().filter(|it| states.of_project(&it.project) == State::Done);
    if let Some(window) = done.min_by_key(|it| it.since)
        && let Some(record) = registry::by_id(&window.project)?
    {
        go(window, &record.directory, &SessionId(window.session.clone()))?;
        window.forget()?;
    } else if elsewhere.is_none() {
        say("No agent is waiting or done.");
    }
    if let Some(directory) = elsewhere {
        say(&format!("An agent with no window waits in {directory}; see `agentp pending`."));
    }
    Ok(())
}

fn go(marked: &Marked, root: &str, session: &SessionId) -> Result<()> {
    marked.visit()?;
    let project = Project::rooted_at(root);
    let Some((_, server)) = project::running(&project)? else { return Ok(()) };
    let Some(session) = if_found(server.session(session))? else { return Ok(()) };
    window::present(&project, &server.at(&session.directory), &session)
}

/// A key binding has no terminal.
fn say(line: &str) {
    if print::is_watched() { print::note(line) } else { tmux::flash(line, Duration::from_secs(2)) }
}

fn pick() -> Result<()> {
    let states = States::read()?;
    let mut projects = Vec::new();
    for window in &states.windows {
        let record = registry::by_id(&window.project)?;
        projects
            .extend(record.map(|it| (window, Project::rooted_at(&it.directory), states.of_project(&window.project))));
    }
    if projects.is_empty() {
        say("No project has a window; run `ocmux` in one.");
        return Ok(());
    }
    order::sort_by_key(&mut projects, |(_, _, state)| *state);
    let cells = |(_, project, state): &(&Marked, Project, State)| {
        let is_ambiguous = projects.iter().filter(|it| it.1.name() == project.name()).count() > 1;
        let folders: Vec<_> = project.root.rsplit('/').take(1 + usize::from(is_ambiguous)).collect();
        [text::one_line(&folders.join(" in "), 50), state.word().into()]
    };
    let table = text::table(&projects.iter().map(cells).collect::<Vec<_>>());
    marks::menu(&projects.iter().map(|it| it.0).zip(table.lines()).collect::<Vec<_>>())
}
