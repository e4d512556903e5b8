//! The installed `opencode` program, and its command lines.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Endpoint, Generation, Server, SessionId, service};
use crate::error::{Context, Error, Result, fail};
use crate::store::{self, stored};
use crate::{config, process, text};

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    path: PathBuf,
    generation: Generation,
}

/// OpenCode 1 takes a third of a second to tell its version, so the answer is kept for as long as the file is.
#[derive(PartialEq, Serialize, Deserialize)]
struct KnownFirstGeneration {
    file: PathBuf,
    size: u64,
    changed: i64,
}

stored!(KnownFirstGeneration, 1, "program.json");

impl Program {
    pub fn find(environment: &Environment) -> Result<Program> {
        let Some(path) = Program::locate(environment) else {
            fail!("opencode is not on PATH; install it with `npm install -g @opencode/cli`");
        };
        let file = path.canonicalize().and_then(|file| Ok((fs::metadata(&file)?, file)));
        let (metadata, file) = file.context(|| format!("cannot read {}", path.display()))?;
        let identity = KnownFirstGeneration { file, size: metadata.size(), changed: metadata.ctime() };
        let program = Program { path, generation: Generation::ONE };
        // A cache that cannot be read is as good as none.
        if store::read(&Program::cache()).ok().flatten().as_ref() == Some(&identity) {
            return Ok(program);
        }
        let generation = Generation::of_version(&program.version(environment)?)?;
        if generation == Generation::ONE {
            store::write(&Program::cache(), &identity)?;
        }
        Ok(Program { generation, ..program })
    }

    pub fn locate(environment: &Environment) -> Option<PathBuf> {
        let mut search_paths = std::env::var_os("PATH").into_iter().chain(environment.get("PATH").map(Into::into));
        search_paths.find_map(|it| process::find_program("opencode", &it))
    }

    fn version(&self, environment: &Environment) -> Result<String> {
        let printed = self.output(environment, &["--version"])?;
        let Some(version) = printed.split_whitespace().last() else {
            fail!("`opencode --version` printed nothing; run it by hand, and check that the disk has room")
        };
        Ok(version.trim_start_matches('v').into())
    }

    /// For a person: its version, place and generation, asked afresh.
    pub fn describe(&self, environment: &Environment) -> Result<String> {
        let version = self.version(environment)?;
        let asked = Program { generation: Generation::of_version(&version)?, ..self.clone() };
        let number = if asked.generation == Generation::ONE { 1 } else { 2 };
        let hosting = if asked.uses_service() { "one service for all projects" } else { "a server for each project" };
        Ok(format!("{version} at {}; generation {number}, with {hosting}", self.path.display()))
    }

    /// Whether a server that it started is what was expected. A version manager can change that behind one file.
    pub fn confirm(&self, server: Generation) -> Result<bool> {
        if self.generation != server {
            store::remove(&Program::cache())?;
        }
        Ok(self.generation == server)
    }

    fn cache() -> PathBuf {
        store::path("program.json")
    }

    /// Whether projects share the background service instead of having a server each.
    pub fn uses_service(&self) -> bool {
        self.generation == Generation::TWO && !service::is_disabled()
    }

    pub fn start_service(&self, environment: &Environment, directory: &str) -> Result<Server> {
        self.output(environment, &["service", "start"])?;
        let unregistered = || Error::failed("OpenCode's service did not start; try `opencode service restart`");
        service::running(directory).ok_or_else(unregistered)
    }

    /// How to get into a server of ours, before it has an address. An empty password opts out where OpenCode allows.
    pub fn credentials(&self, environment: &Environment) -> Endpoint {
        let is_first = self.generation == Generation::ONE;
        let password = match environment.get(config::PASSWORD) {
            Some(chosen) if !chosen.is_empty() => Some(chosen.clone()),
            Some(_) if is_first => None,
            _ => Some(text::random_word(32)),
        };
        let username = environment.get(config::USERNAME).filter(|it| is_first && !it.is_empty()).cloned();
        Endpoint { username, password, ..Endpoint::default() }
    }

    pub fn serve(&self, environment: &Environment, credentials: &Endpoint, print_logs: bool) -> Command {
        let mut command = self.command(environment);
        command.args(["serve", "--hostname", "127.0.0.1"]).args(print_logs.then_some("--print-logs"));
        give_login(&mut command, environment, credentials);
        command
    }

    pub fn tui(&self, environment: &Environment, server: &Server, session: Option<&SessionId>) -> Command {
        let mut command = self.command(environment);
        match self.generation {
            Generation::ONE => command.args(["attach", &server.endpoint().url, "--dir", server.directory()]),
            _ => command.args(["--server", &server.endpoint().url, server.directory()]),
        };
        command.args(session.iter().flat_map(|id| ["--session", &id.0]));
        give_login(command.current_dir(server.directory()), environment, server.endpoint());
        command
    }

    fn command(&self, environment: &Environment) -> Command {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(environment);
        command
    }

    fn output(&self, environment: &Environment, arguments: &[&str]) -> Result<String> {
        let attempt = || format!("`opencode {}` failed", arguments.join(" "));
        // A file, because a daemon that it leaves behind would hold a pipe open.
        let mut printed = store::scratch()?;
        let mut command = self.command(environment);
        command.args(arguments).current_dir("/").stdin(Stdio::null());
        command.stdout(printed.try_clone().context(attempt)?).stderr(printed.try_clone().context(attempt)?);
        let status = process::finish_within(&mut command.spawn().context(attempt)?, Duration::from_secs(30));
        let mut output = String::new();
        printed.rewind().and_then(|()| printed.read_to_string(&mut output)).context(attempt)?;
        if !status.is_some_and(|it| it.success()) {
            fail!("{}; run it by hand to see more. It printed: {}", attempt(), text::one_line(&output, 600));
        }
        Ok(output)
    }
}

/// Set beside a password that is one server's, and not the user's own setting.
const LENT_LOGIN: &str = "AGENTP_LENT_LOGIN";

fn give_login(command: &mut Command, environment: &Environment, endpoint: &Endpoint) {
    let is_lent = endpoint.password.is_some() && endpoint.password.as_ref() != environment.get(config::PASSWORD);
    command.envs(login_variables(endpoint)).envs(is_lent.then_some((LENT_LOGIN, "1")));
}

/// For a program that is started from within an OpenCode of ours, and would take its password for the user's.
pub fn drop_lent_login(command: &mut Command) {
    if config::get(LENT_LOGIN).is_some() {
        for name in [config::PASSWORD, "OPENCODE_PASSWORD", LENT_LOGIN] {
            command.env_remove(name);
        }
    }
}

/// The variables from which either generation takes a server's credentials.
pub fn login_variables(endpoint: &Endpoint) -> [(&'static str, &str); 3] {
    let password = endpoint.password.as_deref().unwrap_or_default();
    let username = endpoint.username.as_deref().unwrap_or("opencode");
    [(config::USERNAME, username), (config::PASSWORD, password), ("OPENCODE_PASSWORD", password)]
}

/// The user's own credentials, for a server that we did not start.
pub fn users_endpoint(url: &str) -> Endpoint {
    let password = config::get(config::PASSWORD).or_else(|| config::get("OPENCODE_PASSWORD"));
    Endpoint { url: url.into(), username: config::get(config::USERNAME), password, ..Endpoint::default() }
}

/// How many TUIs on this machine are attached to the server, and would all obey `Api::show`.
pub fn attached_tuis(server: &Endpoint) -> usize {
    let Some(port) = server.local_port() else { return 0 };
    let addresses = ["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{port}"));
    let is_address = |word: &str| addresses.iter().any(|it| it == word.trim_end_matches('/'));
    process::count(|command| command.split(' ').skip_while(|it| *it != "attach").any(is_address))
}

/// The address in the line with which a server says that it is ready.
pub fn listening_url(line: &str) -> Option<&str> {
    line.split_once("server listening on ")?.1.split_whitespace().next()
}

/// What a TUI's terminal title says.
#[derive(PartialEq, Eq)]
pub enum Screen<'a> {
    Starting,
    Home,
    /// The session's title, perhaps cut short.
    Session(&'a str),
}

impl Screen<'_> {
    pub fn of_title(title: &str) -> Screen<'_> {
        match title.strip_prefix("OC | ") {
            Some(name) => Screen::Session(name),
            None if title == "OpenCode" => Screen::Home,
            None => Screen::Starting,
        }
    }

    pub fn could_be(&self, session_name: &str) -> bool {
        let Screen::Session(shown) = self else { return false };
        let start = shown.strip_suffix("...").or(shown.strip_suffix('…'));
        *shown == session_name || start.is_some_and(|it| session_name.starts_with(it))
    }
}
