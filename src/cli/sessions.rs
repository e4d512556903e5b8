//! `agentp sessions`.

use serde::Serialize;

use super::agentp::{DIRECTORY, SERVER, target};
use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::error::Result;
use crate::opencode::{Session, SessionId, sessions};
use crate::project::Connection;
use crate::project::address::Address;
use crate::text;

const JSON: Flag = Flag::new("json", "", "Print a JSON array");
pub const COMMAND: Command =
    Command::new("sessions", "[URL|PORT]", "List the project's sessions", &[JSON, DIRECTORY, SERVER]);

#[derive(Serialize)]
struct Row<'a> {
    id: &'a SessionId,
    title: &'a str,
    directory: &'a str,
    state: &'a str,
    default: bool,
    updated: u64,
    agent: Option<&'a str>,
    model: Option<String>,
    cost: f64,
}

pub fn run(parsed: &Parsed) -> Result<()> {
    let takes_address = parsed.words.first().is_some_and(|it| Address::could_be(it));
    let address = parsed.operands(usize::from(takes_address))?.pop();
    let connection = Connection::open(&target(parsed, address)?, &print::aside, print::is_watched())?;
    let (all, busy) = (sessions::all(&connection.server)?, connection.server.busy()?);
    let default = all.iter().find(|it| !it.is_side_job).map(|it| &it.id);
    let rows: Vec<_> = all.iter().map(|it| Row::new(it, busy.contains(&it.id), Some(&it.id) == default)).collect();
    if parsed.has(&JSON) {
        return print::json(&rows);
    }
    if rows.is_empty() {
        print::aside(format!("No sessions in {} yet.", connection.server.directory()));
        return Ok(());
    }
    let now = text::now_ms();
    let cells = |row: &Row| {
        let title = format!("{}{}", text::one_line(row.title, 100), if row.default { " (default)" } else { "" });
        [row.id.to_string(), text::age(row.updated, now), row.state.into(), title]
    };
    print::out(&text::table(&rows.iter().map(cells).collect::<Vec<_>>()))
}

impl Row<'_> {
    fn new(session: &Session, is_busy: bool, default: bool) -> Row<'_> {
        Row {
            id: &session.id,
            title: &session.name,
            directory: &session.directory,
            state: if is_busy { "busy" } else { "idle" },
            default,
            updated: session.updated,
            agent: session.settings.agent.as_deref(),
            model: session.settings.model.as_ref().map(ToString::to_string),
            cost: session.cost,
        }
    }
}
