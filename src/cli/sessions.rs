//! `agentp sessions`.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::agentp::{DIRECTORY, SERVER, target};
use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::error::Result;
use crate::launch::overview::{self, State};
use crate::opencode::{Session, SessionId, sessions};
use crate::project::Connection;
use crate::project::address::Address;
use crate::{config, text};

const JSON: Flag = Flag::new("json", "", "Print a JSON array");
const ALL: Flag = Flag::new("all", "", "List those of every project");
pub const COMMAND: Command =
    Command::new("sessions", "[URL|PORT]", "List the project's sessions", &[ALL, JSON, DIRECTORY, SERVER]);

#[derive(Serialize)]
struct Row<'a> {
    id: &'a SessionId,
    title: &'a str,
    directory: &'a str,
    project: &'a str,
    state: &'a str,
    default: bool,
    updated: u64,
    agent: Option<&'a str>,
    model: Option<String>,
    cost: f64,
}

pub fn run(parsed: &Parsed) -> Result<()> {
    if parsed.has(&ALL) {
        return everywhere(parsed);
    }
    let takes_address = parsed.words.first().is_some_and(|it| Address::could_be(it));
    let address = parsed.operands(usize::from(takes_address))?.pop();
    let connection = Connection::open(&target(parsed, address)?, &print::aside, print::is_watched())?;
    let (server, directory) = (&connection.server, connection.server.directory());
    let (all, states) = (sessions::all(server)?, overview::states(server, vec![directory.into()])?);
    let root = connection.project().map_or(directory, |it| &it.root);
    let rows = all.iter().map(|it| Row::new(it, root, states.get(&it.id).copied().unwrap_or(State::Idle)));
    show(parsed, rows.collect(), &format!("No sessions in {directory} yet."))
}

fn everywhere(parsed: &Parsed) -> Result<()> {
    parsed.refuse_together(&ALL, &[DIRECTORY, SERVER])?;
    parsed.operands(0)?;
    let all = overview::all(&|line| print::note(&line))?;
    let rows = all.iter().map(|it| Row::new(&it.session, &it.root, it.state)).collect();
    show(parsed, rows, "No running server has a session; `ocmux` starts a project's server.")
}

/// The rows are newest first.
fn show(parsed: &Parsed, mut rows: Vec<Row>, if_none: &str) -> Result<()> {
    let mut have_default = HashSet::new();
    for row in &mut rows {
        row.default = row.default && have_default.insert(row.directory);
    }
    if parsed.has(&JSON) {
        return print::json(&rows);
    }
    if rows.is_empty() {
        print::aside(if_none.into());
        return Ok(());
    }
    let now = text::now_ms();
    let cells = |row: &Row| {
        let title = format!("{}{}", text::one_line(row.title, 100), if row.default { " (default)" } else { "" });
        [row.id.to_string(), text::age(row.updated, now), row.state.into(), title]
    };
    let with_directory = |row: &Row| {
        let [id, age, state, title] = cells(row);
        let below_home = Path::new(row.directory).strip_prefix(config::home());
        [id, age, state, below_home.map_or_else(|_| row.directory.into(), |it| format!("~/{}", it.display())), title]
    };
    print::out(&match parsed.has(&ALL) {
        true => text::table(&rows.iter().map(with_directory).collect::<Vec<_>>()),
        false => text::table(&rows.iter().map(cells).collect::<Vec<_>>()),
    })
}

impl<'a> Row<'a> {
    /// `default` only says that it could be, until `show` has seen the newer ones.
    fn new(session: &'a Session, project: &'a str, state: State) -> Row<'a> {
        Row {
            id: &session.id,
            title: &session.name,
            directory: &session.directory,
            project,
            state: match state {
                State::Idle => "idle",
                State::Busy => "busy",
                State::Asking => "asking",
            },
            default: !session.is_side_job,
            updated: session.updated,
            agent: session.settings.agent.as_deref(),
            model: session.settings.model.as_ref().map(ToString::to_string),
            cost: session.cost,
        }
    }
}
