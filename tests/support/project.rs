//! A directory in a sandbox, and what a user does there.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;

use super::model::{Script, Step};
use super::{Api, Run, Sandbox, Terminal, poll, sandbox, serial};

pub struct Project<'a> {
    pub sandbox: &'a Sandbox,
    pub path: PathBuf,
}

impl<'a> Project<'a> {
    pub fn directory(&self) -> &str {
        self.path.to_str().unwrap()
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Run {
        Run::new(&self.sandbox.env, &self.path, program, arguments)
    }

    pub fn agentp(&self, arguments: &[&str]) -> Run {
        self.run("agentp", arguments)
    }

    pub fn ocmux(&self, arguments: &[&str]) -> Run {
        self.run("ocmux", arguments)
    }

    pub fn shell(&self, line: &str) -> Run {
        self.run("bash", &["-c", line])
    }

    /// Runs a shell command on a terminal.
    pub fn terminal(&self, line: &str) -> Terminal<'a> {
        Terminal::open(self, line)
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) -> Script {
        self.sandbox.model.script(steps)
    }

    /// A directory below this one, made if need be.
    pub fn folder(&self, name: &str) -> Project<'a> {
        self.sandbox.folder(self.path.join(name).to_str().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        sandbox::write(&self.path.join(name), content.as_ref());
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Runs `ocmux serve`, and gives the address.
    #[track_caller]
    pub fn serve(&self) -> String {
        self.ocmux(&["serve"]).text().trim_end().into()
    }

    /// Starts an `opencode serve` that agentp knows nothing of.
    #[track_caller]
    pub fn start_by_hand(&self, port: u16) -> Api {
        let log = self.sandbox.root.join(format!("server-{}.log", serial()));
        let (mut command, file) =
            (self.run("opencode", &["serve", "--port", &port.to_string()]).command(), File::create(&log).unwrap());
        let mut server = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        std::thread::spawn(move || server.wait());
        let printed = || fs::read_to_string(&log).unwrap();
        assert!(poll(|| printed().find("listening on")).is_some(), "OpenCode did not start: {}", printed());
        Api::new(self, &format!("http://127.0.0.1:{port}"), &self.sandbox.password)
    }

    /// The project's server, as another client sees it: the one that `ocmux` started, else the one on the default port.
    #[track_caller]
    pub fn api(&self) -> Api {
        if !self.has(".ocmux.json") {
            return Api::new(self, &self.sandbox.default_url(), &self.sandbox.password);
        }
        let login = self.shell(r#"eval "$(ocmux env)" && printf '%s %s' "$OPENCODE_URL" "$OPENCODE_PASSWORD""#).text();
        let (url, password) = login.split_once(' ').unwrap();
        Api::new(self, url, password)
    }

    /// What `agentp sessions --json` lists.
    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        self.agentp(&["sessions", "--json"]).json()
    }

    /// The id of the pane that runs the project's `server` or `tui`.
    pub fn pane(&self, role: &str) -> Option<String> {
        let format = "#{pane_id} #{@agentp_role} #{window_name}";
        let panes = self.sandbox.run("tmux", &["-u", "list-panes", "-a", "-F", format]).output().stdout;
        panes.lines().find_map(|it| it.strip_suffix(&format!(" {role} {}", self.directory()))).map(String::from)
    }

    /// Waits until the project's TUI shows this text.
    #[track_caller]
    pub fn await_tui(&self, text: &str) {
        let screen =
            || self.pane("tui").map(|it| self.sandbox.tmux(&["capture-pane", "-p", "-t", &it])).unwrap_or_default();
        assert!(poll(|| screen().find(text)).is_some(), "the TUI does not show {text:?}:\n{}", screen());
    }
}
