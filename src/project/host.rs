//! The small process that keeps one `opencode serve`: it logs its output, publishes its address, and ends all that
//! it started. It holds a lock meanwhile, which proves that the address is still that server's.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channel::{self, Sender};
use crate::error::{Context, Result, fail};
use crate::opencode::program::{self, Environment, Program};
use crate::opencode::{Endpoint, Generation, Server};
use crate::process::{self, Pid};
use crate::store::{self, Lock, Log, Stored, stored};
use crate::{config, text, threads};

pub const SUBCOMMAND: &str = "__host";
const START_PATIENCE: Duration = Duration::from_secs(30);
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

/// Handed to a new host through a private file, since arguments are public and tmux keeps no secrets.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: Program,
    pub directory: String,
    pub environment: Environment,
    pub print_logs: bool,
    /// Ends when its standard input closes.
    pub is_private: bool,
}

impl Stored for Launch {
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Published {
    pid: Pid,
    directory: String,
    /// Absent while the server starts.
    listening: Option<(Endpoint, Generation)>,
}

stored!(Published, 1, "hosts");

/// Names one host. A project's own has the project's id.
pub struct Host(pub String);

impl Host {
    /// The servers of all hosts that are up, each in its own directory.
    pub fn servers() -> Result<Vec<Server>> {
        Host::all()?.iter().filter_map(|host| host.server().transpose()).collect()
    }

    /// Also those that were killed.
    pub(super) fn all() -> Result<Vec<Host>> {
        Ok(store::list("hosts")?.iter().filter_map(|path| Some(Host(path.file_stem()?.to_str()?.into()))).collect())
    }

    /// The project that it runs for, if it is up and not private.
    pub(super) fn project(&self) -> Result<Option<String>> {
        Ok(self.published()?.map(|it| it.directory).filter(|it| text::short_id(it) == self.0))
    }

    /// Removes what it published, unless it is up.
    pub(super) fn forget(&self) -> Result<()> {
        if self.is_up() { Ok(()) } else { store::remove(&self.path("json")) }
    }

    pub fn server(&self) -> Result<Option<Server>> {
        let known = |it: Published| {
            it.listening.map(|(endpoint, generation)| Server::known(endpoint, generation, &it.directory))
        };
        Ok(self.published()?.and_then(known))
    }

    /// Has `spawn` run the host's arguments, and waits until the server answers.
    pub fn start(&self, launch: &Launch, spawn: impl FnOnce(&[String]) -> Result<()>) -> Result<Server> {
        // A start whose caller was interrupted may still be under way.
        if !self.is_up() {
            store::remove(&self.path("json"))?;
            store::write(&self.path("launch"), launch)?;
        }
        let is_coming = || self.path("launch").exists() || self.is_up();
        let wait = || {
            process::poll(START_PATIENCE, || {
                self.server().transpose().or_else(|| (!is_coming()).then(|| self.failure(launch, "ended")))
            })
        };
        let spawned = if self.is_up() { Ok(()) } else { spawn(&[SUBCOMMAND.into(), self.0.clone()]) };
        let started =
            spawned.and_then(|()| wait().unwrap_or_else(|| self.failure(launch, "did not listen within 30 seconds")));
        if started.is_err() {
            store::remove(&self.path("launch"))?;
            self.stop()?;
        }
        started
    }

    pub fn stop(&self) -> Result<()> {
        let Some(Published { pid, .. }) = self.published()? else { return store::remove(&self.path("json")) };
        process::signal(pid, libc::SIGTERM);
        if process::poll(Duration::from_secs(12), || (!self.is_up()).then_some(())).is_none() {
            process::end(&[process::descendants(pid), vec![pid]].concat());
        }
        Ok(())
    }

    fn failure(&self, launch: &Launch, what: &str) -> Result<Server> {
        let log = log_path(&launch.directory);
        let printed = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = printed.lines().collect();
        let tail = lines[lines.len().saturating_sub(12)..].join("\n");
        fail!("`opencode serve` in {} {what}. The end of {} says:\n{tail}", launch.directory, log.display())
    }

    pub(super) fn is_up(&self) -> bool {
        Lock::is_held(&self.lock_name())
    }

    fn published(&self) -> Result<Option<Published>> {
        if self.is_up() { store::read(&self.path("json")) } else { Ok(None) }
    }

    fn lock_name(&self) -> String {
        format!("host-{}", self.0)
    }

    fn path(&self, extension: &str) -> PathBuf {
        store::path(&format!("hosts/{}.{extension}", self.0))
    }
}

pub fn log_path(directory: &str) -> PathBuf {
    store::path(&format!("logs/{}.log", text::short_id(directory)))
}

/// Starts a host with no terminal. A private one lasts as long as the child's standard input.
pub fn spawn_detached(arguments: &[String], stdin: Stdio) -> Result<Child> {
    let mut command = Command::new(process::own_program()?);
    command.args(arguments).current_dir("/").env_remove(config::BOT_TOKEN);
    command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
    process::detach(&mut command).spawn().context(|| "cannot start a server".into())
}

/// A server that ends when this is dropped, or when this process dies.
pub struct Private(Child);

impl Private {
    pub fn start(program: Program, environment: Environment, directory: &str) -> Result<(Server, Option<Private>)> {
        let launch = Launch { program, directory: directory.into(), environment, print_logs: false, is_private: true };
        let mut private = None;
        let spawn =
            |arguments: &[String]| spawn_detached(arguments, Stdio::piped()).map(|it| private = Some(Private(it)));
        Ok((Host(text::random_word(12)).start(&launch, spawn)?, private))
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        process::finish_within(&mut self.0, Duration::from_secs(12));
    }
}

enum Happening {
    Listening(String),
    /// The server has ended, or we are asked to end it.
    End,
}

/// The host process itself.
pub fn run(host: &Host) -> Result<()> {
    let _up = Lock::wait(&host.lock_name())?;
    let Some(launch) = store::read::<Launch>(&host.path("launch"))? else { fail!("run `ocmux` to start this server") };
    let log = log_path(&launch.directory);
    if !launch.is_private {
        store::remove(&log)?;
    }
    store::remove(&host.path("launch"))?;
    let kept = keep(host, &launch, Log::open(&log)?);
    store::remove(&host.path("json"))?;
    process::end(&process::descendants(std::process::id()));
    kept.or_else(|error| Log::open(&log).map(|mut it| it.append(format!("{error}\n").as_bytes())).and(Err(error)))
}

fn keep(host: &Host, launch: &Launch, log: Log) -> Result<()> {
    let (tell, happenings) = channel::new();
    let end = |tell: &Sender<Happening>| {
        let tell = tell.clone();
        // Nobody listens once the end has begun.
        move || drop(tell.send(Happening::End))
    };
    let on_signal = end(&tell);
    process::on_stop_signal(move |_| on_signal())?;
    let publish = |listening| {
        store::write(
            &host.path("json"),
            &Published { pid: std::process::id(), directory: launch.directory.clone(), listening },
        )
    };
    publish(None)?;
    let credentials = launch.program.credentials(&launch.environment);
    let (pid, output) = spawn_server(launch, &credentials).context(|| "cannot run opencode".into())?;
    let (on_exit, on_close) = (end(&tell), end(&tell));
    let copying = threads::spawn(move || copy_output(output, log, &tell));
    threads::spawn(move || {
        process::reap_until(pid);
        on_exit();
    });
    if launch.is_private {
        threads::spawn(move || {
            // An input that breaks has closed too.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            on_close();
        });
    }
    let Ok(Happening::Listening(url)) = happenings.recv() else {
        // Its last words are what explains the failure.
        process::poll(Duration::from_millis(300), || copying.is_finished().then_some(()));
        return Ok(());
    };
    let server = Server::ask(Endpoint { url, ..credentials }, Some(&launch.directory))?;
    publish(Some((server.endpoint().clone(), server.generation)))?;
    while let Ok(Happening::Listening(_)) = happenings.recv() {}
    store::remove(&host.path("json"))?;
    // A signal alone would leave tools running and turns open. If the server does not answer, signals follow anyway.
    let releasing = threads::spawn(move || drop(server.release_all()));
    process::poll(RELEASE_PATIENCE, || releasing.is_finished().then_some(()));
    Ok(())
}

fn spawn_server(launch: &Launch, credentials: &Endpoint) -> io::Result<(Pid, io::PipeReader)> {
    let (output, writer) = io::pipe()?;
    let mut command = launch.program.serve(&launch.environment, credentials, launch.print_logs);
    command.current_dir(&launch.directory).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    process::adopt_orphans();
    Ok((process::shelter(&mut command).spawn()?.id(), output))
}

fn copy_output(output: io::PipeReader, mut log: Log, tell: &Sender<Happening>) {
    for mut line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
        line.push(b'\n');
        log.append(&line);
        if let Some(url) = program::listening_url(&String::from_utf8_lossy(&line)) {
            // Nobody listens once the end has begun.
            let _ = tell.send(Happening::Listening(url.into()));
        }
        // The pane may be gone, and the log has the line.
        let _ = io::stdout().write_all(&line);
    }
}
