//! `ocmux`: one OpenCode server and TUI for each project, in tmux.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use serde_json::json;

use super::flags::{Command, Flag, Parsed};
use super::status::{self, States};
use super::{machines, open, print};
use crate::error::{Context, Error, Result, fail};
use crate::opencode::{elsewhere, program};
use crate::project::{self, Listed, Place, Project, Served, address, plain, registry};
use crate::{config, git, text, tmux};

const LONG: Flag = Flag::new("long", "", "Print the directory after the address").short('l');
const LAST: Flag = Flag::new("last", "", "Print the address of the selected window, changing nothing");
const GIT: Flag = Flag::new("git", "", "Serve the git root; a worktree is its own");
const MAIN_GIT: Flag = Flag::new("GIT", "", "Serve the nearest directory with a .git directory");
const PRINT_LOGS: Flag = Flag::new("print-logs", "", "Show the server's log in its pane");
const JSON: Flag = Flag::new("json", "", "Print a JSON array");

const SERVE: Command = Command {
    aliases: &["new"],
    ..Command::new(
        "serve",
        "[DIR]",
        "Start a server and a TUI for exactly this directory",
        &[LONG, GIT, MAIN_GIT, PRINT_LOGS],
    )
};
const KILL: Command = Command::new("kill", "[DIR]", "Stop the project and close its window", &[LONG]);
const RESURRECT: Command =
    Command::new("resurrect", "[DIR]", "Stop the project and start it afresh", &[LONG, PRINT_LOGS]);
const LIST: Command = Command::new(
    "list",
    "",
    "List the projects, whether their servers answer, and what their agents do",
    &[LONG, JSON],
);
const LOGS: Command = Command::new("logs", "[DIR]", "Print the server's log", &[]);
const ENV: Command = Command::new("env", "[DIR]", "Print shell exports for reaching the project's server", &[]);

pub const COMMAND: Command = Command {
    subcommands: &[
        &SERVE,
        &open::COMMAND,
        &KILL,
        &RESURRECT,
        &LIST,
        &status::STATUS,
        &status::NEXT,
        &status::PICK,
        &status::TMUX_CONF,
        &LOGS,
        &ENV,
        &machines::ADD,
        &machines::REMOVE,
    ],
    ..Command::new(
        "ocmux",
        "[COMMAND] [DIR]",
        "Switch to a project's OpenCode window, starting it if need be, and print its address",
        &[LONG, LAST],
    )
};

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let outcome = execute(arguments);
    // In `agentp $(ocmux)`, an empty word would send the prompt to whichever project is current.
    if outcome.is_err() && !io::stdout().is_terminal() {
        print::out(&format!("{}\n", address::FAILED))?;
    }
    outcome
}

fn execute(arguments: Vec<OsString>) -> Result<()> {
    for (retired, subcommand) in [("--new", "serve"), ("--kill", "kill")] {
        if arguments.iter().take_while(|it| *it != "--").any(|it| it == retired) {
            fail!("{retired} is retired; use `ocmux {subcommand}`");
        }
    }
    let Some(parsed) = Parsed::read(&COMMAND, arguments)? else { return Ok(()) };
    config::load()?;
    if parsed.is(&machines::ADD) {
        return machines::add(&parsed);
    }
    let is_subcommand =
        |word: &&String| COMMAND.subcommands.iter().any(|it| it.name == *word || it.aliases.contains(&word.as_str()));
    if let Some(word) = parsed.words.iter().find(is_subcommand) {
        return Err(parsed
            .misuse(&format!("the command '{word}' is out of place; for a directory of that name, put -- before it")));
    }
    if parsed.is(&machines::REMOVE) {
        return machines::remove(&parsed);
    }
    if let Some(outcome) = status::run(&parsed) {
        return outcome;
    }
    if parsed.is(&open::COMMAND) {
        return open::run(&parsed);
    }
    if parsed.is(&LIST) || parsed.has(&LAST) {
        parsed.operands(0)?;
        return if parsed.is(&LIST) { list(&parsed) } else { last(&parsed) };
    }
    let directory = directory(parsed.operands(1)?.pop().unwrap_or("."))?;
    if parsed.is(&SERVE) {
        return serve(&parsed, &directory);
    }
    if parsed.is(&COMMAND) || parsed.is(&ENV) {
        let served = match Place::of(&directory, print::is_watched().then_some(&print::aside))? {
            Place::Project(project) if parsed.is(&ENV) => project::reach(&project, &print::aside)?,
            Place::Project(project) => project::serve(&project, false, &print::aside)?,
            Place::HandStarted(server) => Served { address: server.endpoint().url.clone(), server },
        };
        return if parsed.is(&ENV) {
            exports(&served)
        } else {
            announce(&parsed, &served.address, served.server.directory())
        };
    }
    let Some(project) = Project::containing(&directory) else {
        fail!("{directory} is not a project; name one from `ocmux list`")
    };
    if parsed.is(&KILL) {
        project::kill(&project).map(|()| print::aside(format!("Stopped {}", project.root)))
    } else if parsed.is(&RESURRECT) {
        announce(
            &parsed,
            &project::resurrect(&project, parsed.has(&PRINT_LOGS), &print::aside)?.address,
            &project.directory,
        )
    } else {
        logs(&project)
    }
}

/// An existing directory, else a served project by its base name or its former path, or one on another machine.
pub fn directory(typed: &str) -> Result<String> {
    let existing = project::canonical(Path::new(typed));
    if existing.is_ok() {
        return existing;
    }
    let is_meant = |served: &Path| {
        served.file_name() == Some(typed.as_ref()) || std::path::absolute(typed).is_ok_and(|it| it == served)
    };
    let open = plain::directories()?.into_iter().filter(|it| !registry::has(it));
    let served = registry::all()?.into_iter().map(|record| record.directory).chain(open);
    match &served.filter(|it| is_meant(Path::new(it))).chain(project::machines::directory(typed)?).collect::<Vec<_>>()[..]
    {
        [only] => Ok(only.clone()),
        [] if typed.contains('/') || typed == "." => existing,
        [] => fail!("'{typed}' is no directory, command or served project; see `ocmux list` and `ocmux --help`"),
        several => fail!("several projects are called '{typed}'; give the path of one:\n  {}", several.join("\n  ")),
    }
}

fn serve(parsed: &Parsed, directory: &str) -> Result<()> {
    Project::rooted_at(directory).require_local("starting a server")?;
    parsed.refuse_together(&GIT, &[MAIN_GIT])?;
    let root = match parsed.last_of(&[GIT, MAIN_GIT]) {
        Some(flag) => git_root(directory, if *flag == GIT { git::is_root } else { git::is_repository })?,
        None => directory,
    };
    let Some(around) = Project::containing(root) else { fail!("{root} is not a project; serve a directory inside it") };
    if around.directory != root && registry::has(&around.directory) && !confirm_nesting(root, &around.directory)? {
        print::note("Cancelled.");
        return Ok(());
    }
    if !tmux::is_installed() {
        print::aside("tmux is not installed, so there is no window or TUI.".into());
    }
    announce(parsed, &project::serve(&Project::rooted_at(root), parsed.has(&PRINT_LOGS), &print::aside)?.address, root)
}

fn git_root(directory: &str, is_root: fn(&Path) -> bool) -> Result<&str> {
    for candidate in project::upward(directory) {
        if is_root(Path::new(candidate)) {
            return Ok(candidate);
        }
        if registry::has(candidate) {
            fail!("{candidate} is served by itself, below its git root; stop it with `ocmux kill` first");
        }
    }
    fail!("{directory} is not in a git repository; use `ocmux serve` without the flag")
}

fn confirm_nesting(directory: &str, served: &str) -> Result<bool> {
    print::note(&format!("{served} is served already. Serve {directory} by itself as well? [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context(|| "cannot read the answer".into())?;
    Ok(matches!(text::normalise(&answer).trim().to_lowercase().as_str(), "y" | "yes"))
}

fn announce(parsed: &Parsed, address: &str, directory: &str) -> Result<()> {
    print::out(&if parsed.has(&LONG) { format!("{address} → {directory}\n") } else { format!("{address}\n") })
}

fn last(parsed: &Parsed) -> Result<()> {
    let selected = tmux::panes().into_iter().find(|pane| pane.window_is_selected && !pane.project.is_empty());
    let record = selected.map(|pane| registry::by_id(&pane.project)).transpose()?.flatten();
    let record =
        record.ok_or_else(|| Error::failed("no project's window is selected; switch to one with `ocmux DIR`"))?;
    // A dead server's port may be another project's by now.
    match project::describe(record)? {
        Listed { is_alive: true, address, directory } => announce(parsed, &address, &directory),
        Listed { directory, .. } => fail!("the server of {directory} is dead; run `ocmux resurrect` there"),
    }
}

fn list(parsed: &Parsed) -> Result<()> {
    let (projects, states) = (project::list()?, States::read()?);
    let state = |project: &Listed| states.of_project(&Project::rooted_at(&project.directory).id());
    let status = |project: &Listed| if project.is_alive { "alive" } else { "dead" };
    if parsed.has(&JSON) {
        let machine = |project: &Listed| Project::rooted_at(&project.directory).machine().map(String::from);
        let row = |it| json!({"status": status(it), "state": state(it), "url": it.address, "directory": it.directory, "machine": machine(it)});
        return print::json(&projects.iter().map(row).collect::<Vec<_>>());
    }
    if projects.is_empty() {
        return print::out("No opencode servers running.\n");
    }
    let rows = projects
        .iter()
        .map(|it| [it.address.clone(), it.directory.clone(), status(it).into(), state(it).word().into()]);
    print::out(&text::table(
        &[["URL", "Directory", "Status", "Agents"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>(),
    ))
}

fn logs(project: &Project) -> Result<()> {
    let path = project::log(&project.root)?;
    let log =
        std::fs::read(&path).context(|| format!("{} has no log yet (start it with `ocmux serve`)", project.root))?;
    print::out(&String::from_utf8_lossy(&log))
}

fn exports(Served { server, address }: &Served) -> Result<()> {
    let own = [
        ("OPENCODE_URL", server.endpoint().url.as_str()),
        ("OCMUX_URL", address),
        ("OCMUX_DIRECTORY", elsewhere::path(server.directory())),
    ];
    let variables = own.into_iter().chain(program::login_variables(server.endpoint()));
    print::out(
        &variables.map(|(name, value)| format!("export {name}={}\n", text::shell_quote(value))).collect::<String>(),
    )
}
