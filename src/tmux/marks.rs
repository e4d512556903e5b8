//! Shows on the projects' windows what their agents are doing, and takes the user there.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{OUR_SESSION, desk, label, run};
use crate::error::{Result, fail};
use crate::text;

/// For the user's configuration. It reads the options that are set here.
/// It starts with an empty line, since the file that it is appended to may lack its last line end.
pub const SNIPPET: &str = include_str!("snippet.conf");

const STATE: &str = "@agentp_state";
const KEYS: &str = "123456789abcdefimnoprstuvwxyz";

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    /// It has stopped working, and nobody has looked since.
    Done,
    Busy,
    Idle,
}

/// A project's window.
pub struct Marked {
    window: String,
    pub project: String,
    pub state: State,
    /// The session that the state is about.
    pub session: String,
    pub since: u64,
    is_watched: bool,
}

/// By project id: busy or waiting, and in which session.
pub type Active = BTreeMap<String, (State, String)>;

impl State {
    /// Empty when idle.
    pub fn word(self) -> &'static str {
        ["waiting", "done", "busy", ""][self as usize]
    }
}

/// In window order; none when tmux or the session is not running.
pub fn windows() -> Vec<Marked> {
    const FORMAT: &str = "#{window_id}\t#{@agentp_project}\t#{@agentp_state}\t#{@agentp_session}\t#{@agentp_since}\t\
        #{window_active_clients}";
    let parse = |line: &str| {
        let [window, project, state, session, since, clients] = line.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let known = [State::Waiting, State::Done, State::Busy].into_iter().find(|it| it.word() == state);
        (!project.is_empty()).then(|| Marked {
            window: window.into(),
            project: project.into(),
            state: known.unwrap_or(State::Idle),
            session: session.into(),
            since: since.parse().unwrap_or_default(),
            is_watched: clients != "0",
        })
    };
    run(&[&["list-windows", "-t", OUR_SESSION, "-F", FORMAT]]).unwrap_or_default().lines().filter_map(parse).collect()
}

/// Marks these projects. Another that was at work is done, unless its window is being looked at.
pub fn update(active: &Active) -> Result<()> {
    let mark = |it: &Marked| match (active.get(&it.project), it.state) {
        (Some((state, session)), _) => it.set(*state, session),
        (None, State::Busy | State::Waiting) => {
            it.set(if it.is_watched { State::Idle } else { State::Done }, &it.session)
        }
        (None, _) => Ok(()),
    };
    windows().iter().map(mark).fold(Ok(()), Result::and)
}

/// Removes the marks that go out of date when nobody keeps them.
pub fn abandon() -> Result<()> {
    windows().iter().filter(|it| it.state != State::Done).try_for_each(|it| it.set(State::Idle, &it.session))
}

impl Marked {
    fn set(&self, state: State, session: &str) -> Result<()> {
        if (state, session) == (self.state, &self.session) {
            return Ok(());
        }
        let now = text::now_ms().to_string();
        let set = |name, value| ["set", "-w", "-t", &self.window, name, value];
        run(&[&set("@agentp_session", session), &set("@agentp_since", &now), &set(STATE, state.word())]).map(drop)
    }

    /// Selects it, and brings the caller's own tmux client there, if it has one.
    pub fn visit(&self) -> Result<()> {
        run(&[&["select-window", "-t", &self.window]])?;
        if client_height().is_some() {
            run(&[&["switch-client", "-t", OUR_SESSION]])?;
        }
        Ok(())
    }

    pub fn forget(&self) -> Result<()> {
        self.set(State::Idle, &self.session)
    }
}

/// `None` unless this process runs in the tmux server that holds the projects, and that has a client.
fn client_height() -> Option<usize> {
    let (own, said) =
        (desk::own_socket()?, run(&[&["display-message", "-p", "#{client_height} #{socket_path}"]]).ok()?);
    said.trim_end().split_once(' ').filter(|(_, socket)| *socket == own)?.0.parse().ok()
}

/// Lets the user choose one of these windows, each with its line of text.
pub fn menu(rows: &[(&Marked, &str)]) -> Result<()> {
    let Some(height) = client_height() else {
        fail!("a menu needs the tmux that holds the projects; run `tmux attach -t Opencode` first")
    };
    // tmux shows nothing at all if the menu is too tall.
    let room = height.saturating_sub(4).max(1);
    let mut words: Vec<String> = ["display-menu", "-T", " Projects ", "-x", "C", "-y", "C"].map(String::from).into();
    for (at, (Marked { window, .. }, line)) in rows.iter().take(room).enumerate() {
        let seen = format!("if -F -t {window} '##{{==:##{{{STATE}}},done}}' 'set -uw -t {window} {STATE}'");
        let go = format!("switch-client -t '{OUR_SESSION}{window}' ; {seen}");
        // A leading dash would disable the item.
        words.extend([format!(" {}", label(line)), KEYS.get(at..=at).unwrap_or_default().into(), go]);
    }
    if rows.len() > room {
        words.extend([" more…", "+", "choose-tree -Zw"].map(String::from));
    }
    run(&[&words.iter().map(String::as_str).collect::<Vec<_>>()]).map(drop)
}
