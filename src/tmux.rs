//! The only door to tmux. Windows and panes are found by options of our own and addressed by id.

pub mod desk;
pub mod marks;

use std::env;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::error::{Context, Result, fail};
use crate::process::{self, Pid};
use crate::{config, text};

const SESSION: &str = "Opencode";
const OUR_SESSION: &str = "=Opencode:";
const LAST_WINDOW: &str = "=Opencode:{end}";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    Tui,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Role::Server => "server",
            Role::Tui => "tui",
        }
    }
}

/// A pane in the `Opencode` session.
#[derive(Debug, Clone)]
pub struct Pane {
    pub id: String,
    pub window: String,
    pub window_index: u32,
    pub window_is_selected: bool,
    /// The id of the project whose window this is; empty in other windows.
    pub project: String,
    /// `None` for a pane that the user added.
    pub role: Option<Role>,
    /// `None` once its command has ended.
    pub pid: Option<Pid>,
    /// Whether it is selected, and zoomed if it has neighbours.
    pub fills_window: bool,
    pub title: String,
}

/// What a new pane runs, and where.
pub struct Job<'a> {
    pub role: Role,
    pub directory: &'a str,
    pub command: &'a [String],
}

pub fn is_installed() -> bool {
    process::find_program("tmux", &search_path()).is_some()
}

/// Such as `tmux 3.4`.
pub fn version() -> Result<String> {
    Ok(run(&[&["-V"]])?.trim().into())
}

/// cron's PATH lacks the places where package managers put tmux.
fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_default();
    if path == "/usr/bin:/bin" {
        path.push(":/usr/local/bin:/opt/homebrew/bin");
    }
    path
}

/// Every pane in window order; none when tmux or the session is not running.
pub fn panes() -> Vec<Pane> {
    const FORMAT: &str = "#{pane_id}\t#{window_id}\t#{window_index}\t#{window_active}\t#{@agentp_project}\t\
        #{@agentp_role}\t#{?pane_dead,,#{pane_pid}}\t\
        #{&&:#{pane_active},#{||:#{window_zoomed_flag},#{==:#{window_panes},1}}}\t#{pane_title}";
    let listing = run(&[&["list-panes", "-s", "-t", OUR_SESSION, "-F", FORMAT]]).unwrap_or_default();
    listing.lines().filter_map(parse_pane).collect()
}

fn parse_pane(line: &str) -> Option<Pane> {
    let [id, window, index, selected, project, role, pid, fills, title] = line.splitn(9, '\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(Pane {
        id: id.into(),
        window: window.into(),
        window_index: index.parse().ok()?,
        window_is_selected: selected == "1",
        project: project.into(),
        role: [Role::Server, Role::Tui].into_iter().find(|it| it.name() == role),
        pid: pid.parse().ok(),
        fills_window: fills == "1",
        title: title.into(),
    })
}

/// Adds a window named after the job's directory, and the session if need be. Callers must take turns.
/// If this starts the tmux server, that gets `variables` over ours.
pub fn open_window(project: &str, session_exists: bool, job: &Job, variables: &[(String, String)]) -> Result<()> {
    let directory = literal(job.directory);
    let mut open = if session_exists {
        vec!["new-window", "-d", "-a", "-t", LAST_WINDOW]
    } else {
        vec!["new-session", "-d", "-s", SESSION, "-x", "160", "-y", "48"]
    };
    open.extend(["-n", &directory, "-c", &directory]);
    open.extend(job.command.iter().map(String::as_str));
    let set = |scope, name, value| ["set", scope, "-t", LAST_WINDOW, name, value];
    let mut tmux = command(&[
        &open,
        &set("-w", "remain-on-exit", "on"),
        &set("-w", "@agentp_project", project),
        &set("-p", "@agentp_role", job.role.name()),
        &set("-w", "automatic-rename", "off"),
        &set("-w", "allow-rename", "off"),
        &["set", "-t", OUR_SESSION, "destroy-unattached", "off"],
    ]);
    for (name, value) in variables {
        tmux.env(name, value);
    }
    finish(tmux).map(drop)
}

/// Adds a pane to a window: a server above the others, a TUI below.
pub fn add_pane(window: &str, job: &Job) -> Result<()> {
    let directory = literal(job.directory);
    let mut split = vec!["split-window", if job.role == Role::Server { "-fvb" } else { "-fv" }, "-t", window];
    split.extend(["-c", &directory]);
    split.extend(job.command.iter().map(String::as_str));
    run(&[&split, &["set", "-p", "-t", window, "@agentp_role", job.role.name()]]).map(drop)
}

/// Replaces whatever the pane runs.
pub fn respawn(pane: &Pane, job: &Job) -> Result<()> {
    let directory = literal(job.directory);
    let mut respawn = vec!["respawn-pane", "-k", "-t", &pane.id, "-c", &directory];
    respawn.extend(job.command.iter().map(String::as_str));
    run(&[&["select-pane", "-t", &pane.id, "-T", ""], &respawn]).map(drop)
}

/// Selects the pane and its window, and zooms it.
pub fn bring_forward(pane: &Pane) -> Result<()> {
    if pane.window_is_selected && pane.fills_window {
        return Ok(());
    }
    let zoom = format!("resize-pane -Z -t {}", pane.id);
    run(&[
        &["select-window", "-t", &pane.window],
        &["select-pane", "-Z", "-t", &pane.id],
        &["if", "-F", "-t", &pane.id, "#{window_zoomed_flag}", "", &zoom],
    ])
    .map(drop)
}

pub fn close_window(window: &str) -> Result<()> {
    run(&[&["kill-window", "-t", window]]).map(drop)
}

pub fn close_pane(pane: &Pane) -> Result<()> {
    run(&[&["kill-pane", "-t", &pane.id]]).map(drop)
}

/// Shows a line to the user, in the tmux that this process runs in, else in the default one.
pub fn announce(message: &str) {
    flash(message, Duration::from_secs(15));
}

/// As `announce`, for so long.
pub fn flash(message: &str, time: Duration) {
    let line = label(&text::one_line(message, 200)).replace('%', "%%");
    let mut tmux = command(&[&["display-message", "-d", &time.as_millis().to_string(), &line]]);
    tmux.envs(env::var_os("TMUX").map(|inside| ("TMUX", inside)));
    // With no tmux or no client there is nobody to tell.
    let _ = tmux.output();
}

fn run(chain: &[&[&str]]) -> Result<String> {
    finish(command(chain))
}

fn finish(mut tmux: Command) -> Result<String> {
    let done = tmux.output().context(|| "cannot run tmux; install version 3.2 or later".into())?;
    if !done.status.success() {
        fail!("tmux (3.2 or later is needed) failed: {}", String::from_utf8_lossy(&done.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}

fn command(chain: &[&[&str]]) -> Command {
    let mut tmux = Command::new(process::find_program("tmux", &search_path()).unwrap_or_else(|| "tmux".into()));
    // Without -u, tmux mangles its output where the locale is not UTF-8.
    tmux.arg("-u").stdin(Stdio::null());
    // A tmux server that this call starts would hand these to every pane.
    tmux.env_remove("TMUX").env_remove(config::BOT_TOKEN).env_remove(config::PASSWORD);
    for (index, words) in chain.iter().enumerate() {
        tmux.args((index > 0).then_some(";"));
        tmux.args(
            words.iter().map(|word| word.strip_suffix(';').map_or_else(|| word.to_string(), |it| format!("{it}\\;"))),
        );
    }
    tmux
}

/// Escapes text that tmux draws, where it also obeys styles.
fn label(text: &str) -> String {
    literal(&text::printable(text).replace("#[", "# ["))
}

/// Escapes text for an argument in which tmux expands formats. A run of `#` before `[` is kept as it is there.
fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        escaped.push(character);
        if character == '#' && !text[at..].trim_start_matches('#').starts_with('[') {
            escaped.push('#');
        }
    }
    escaped
}
