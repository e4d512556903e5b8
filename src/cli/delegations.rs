//! `agentp delegations`.

use std::time::Duration;

use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::error::{Result, fail};
use crate::runner::control::{self, Published};
use crate::runner::delegation::{Summary, Wish, calls};
use crate::{project, text};

const JSON: Flag = Flag::new("json", "", "Print a JSON array");
const FULL: Flag = Flag::new("full", "", "Print its whole conversation");
const READ: Command = Command::new("read", "ID", "Print a task's result, or what it has written so far", &[FULL]);
const CANCEL: Command = Command::new("cancel", "ID...", "Cancel these tasks, or all of the session with this id", &[]);
pub const COMMAND: Command = Command {
    subcommands: &[&READ, &CANCEL],
    ..Command::new("delegations", "[COMMAND]", "List the tasks that agents have handed to background agents", &[JSON])
};

const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(parsed: &Parsed) -> Result<()> {
    let ids = parsed.operands(if parsed.is(&CANCEL) { usize::MAX } else { usize::from(parsed.is(&READ)) })?;
    if ids.is_empty() && !parsed.is(&COMMAND) {
        return Err(parsed.misuse("the task's id is missing"));
    }
    let runner = control::ensure()?;
    if parsed.is(&READ) {
        let wish = Wish { id: ids.concat().trim().into(), is_full: parsed.has(&FULL) };
        return print::out(&text::with_final_newline(runner.call(calls::READ, &wish, PATIENCE)?));
    }
    let tasks: Vec<Summary> = runner.call(calls::LIST, &(), PATIENCE)?;
    if parsed.is(&CANCEL) {
        return cancel(&runner, &tasks, &ids);
    }
    if parsed.has(&JSON) {
        return print::json(&tasks);
    }
    if tasks.is_empty() {
        print::aside("No agent has delegated a task; see `man agentp-plugin`.".into());
    }
    show(&tasks)
}

fn cancel(runner: &Published, tasks: &[Summary], ids: &[impl AsRef<str>]) -> Result<()> {
    let mut doomed = Vec::new();
    for id in ids.iter().map(|it| it.as_ref().trim()) {
        let named: Vec<_> = tasks.iter().filter(|it| it.id.0 == id || it.parent.0 == id).collect();
        match named.iter().any(|it| it.status.is_active()) {
            true => doomed.extend(named.iter().filter(|it| it.status.is_active()).map(|it| &it.id)),
            false if named.is_empty() => fail!("there is no task {id}; `agentp delegations` lists them"),
            false => fail!("{id} has already ended; `agentp delegations` shows how"),
        }
    }
    show(&runner.call::<Vec<Summary>>(calls::CANCEL, &doomed, PATIENCE)?)
}

fn show(tasks: &[Summary]) -> Result<()> {
    let cells = |task: &Summary| {
        let project = project::name_of(&task.directory);
        let detail = task.detail.as_ref().map(|it| format!(" ({})", text::one_line(it, 100))).unwrap_or_default();
        let (status, title) = (task.status.name().into(), format!("{}{detail}", task.title));
        [task.id.to_string(), status, task.duration(), project.into(), task.agent.clone(), title]
    };
    print::out(&text::table(&tasks.iter().map(cells).collect::<Vec<_>>()))
}
