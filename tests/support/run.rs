//! Runs a program and checks all that it did. Output that a test does not mention must be empty.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::Value;

use serde::de::DeserializeOwned;

use super::{poll, processes};

#[must_use]
pub struct Run {
    command: Command,
    stdin: Vec<u8>,
    expected: [Expected; 2],
}

enum Expected {
    Exactly(String),
    Holding(Vec<String>),
}

#[must_use]
pub struct Running {
    child: Child,
    described: String,
    streams: [Collector; 2],
    expected: [Expected; 2],
}

#[derive(Debug)]
pub struct Output {
    /// As a shell reports it: 128 plus the signal, if one ended the program.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub stderr_bytes: Vec<u8>,
}

impl Run {
    pub(super) fn new(env: &BTreeMap<String, String>, directory: &Path, program: &str, arguments: &[&str]) -> Run {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(env).current_dir(directory);
        Run { command, stdin: Vec::new(), expected: [(); 2].map(|()| Expected::Exactly(String::new())) }
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Run {
        self.stdin = bytes.as_ref().into();
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Run {
        self.command.env_remove(name);
        self
    }

    pub fn stdout(mut self, exactly: impl Into<String>) -> Run {
        self.expected[0] = Expected::Exactly(exactly.into());
        self
    }

    pub fn stderr(mut self, exactly: impl Into<String>) -> Run {
        self.expected[1] = Expected::Exactly(exactly.into());
        self
    }

    /// May be repeated. The empty text allows any output.
    pub fn stdout_has(mut self, text: &str) -> Run {
        self.expected[0].add(text);
        self
    }

    pub fn stderr_has(mut self, text: &str) -> Run {
        self.expected[1].add(text);
        self
    }

    #[track_caller]
    pub fn success(self) -> Output {
        self.spawn().status(0)
    }

    /// Exit status 1, with an error that holds this text.
    #[track_caller]
    pub fn failure(self, text: &str) -> Output {
        self.stderr_has("Error: ").stderr_has(text).status(1)
    }

    #[track_caller]
    pub fn status(self, status: i32) -> Output {
        self.spawn().status(status)
    }

    /// The standard output of a success, whatever it is.
    #[track_caller]
    pub fn text(self) -> String {
        self.stdout_has("").success().stdout
    }

    /// The same, read as JSON.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// Checks nothing but that it ends.
    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().output()
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let described = format!("{:?} {:?}", self.command.get_program(), self.command.get_args().collect::<Vec<_>>());
        // SAFETY: both calls are safe between fork and exec. They keep the tester's terminal and signal settings out.
        unsafe {
            self.command.pre_exec(|| {
                libc::setsid();
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let spawned = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {described}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        // A program may end without reading it.
        thread::spawn(move || stdin.write_all(&self.stdin));
        let streams = [Collector::of(child.stdout.take().unwrap()), Collector::of(child.stderr.take().unwrap())];
        Running { child, described, streams, expected: self.expected }
    }

    /// For a caller that sets up the streams itself.
    pub fn command(self) -> Command {
        self.command
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn signal(&self, signal: i32) {
        assert!(processes::send_signal(self.pid(), signal));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Standard output and then standard error, as far as they have come.
    pub fn printed(&self) -> String {
        self.streams.iter().map(Collector::text).collect()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        let found = poll(|| self.printed().find(text));
        assert!(found.is_some(), "{} has not printed {text:?}:\n{}", self.described, self.printed());
    }

    #[track_caller]
    pub fn success(self) -> Output {
        self.status(0)
    }

    #[track_caller]
    pub fn status(mut self, status: i32) -> Output {
        let output = self.finish();
        let streams = [&output.stdout, &output.stderr];
        let is_right = output.status == status && self.expected.iter().zip(streams).all(|(it, text)| it.fits(text));
        let [stdout, stderr] = self.expected.each_ref().map(Expected::describe);
        let found = format!("{}, stdout {}, stderr {}", output.status, excerpt(streams[0]), excerpt(streams[1]));
        assert!(is_right, "{}\nexpected {status}, stdout {stdout}, stderr {stderr}\n   found {found}", self.described);
        output
    }

    #[track_caller]
    pub fn output(mut self) -> Output {
        self.finish()
    }

    /// It waits for the streams too, as `$(…)` and Vim do.
    #[track_caller]
    fn finish(&mut self) -> Output {
        let ended =
            poll(|| self.child.try_wait().unwrap().filter(|_| self.streams.iter().all(|it| it.reader.is_finished())));
        let Some(status) = ended else {
            panic!("{} does not end; it printed {}", self.described, excerpt(&self.printed()))
        };
        Output {
            status: status.code().or(status.signal().map(|it| 128 + it)).unwrap(),
            stdout: self.streams[0].text(),
            stderr: self.streams[1].text(),
            stderr_bytes: self.streams[1].bytes.lock().unwrap().clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _it_has_usually_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Output {
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Expected {
    fn add(&mut self, text: &str) {
        match self {
            Expected::Holding(texts) => texts.push(text.into()),
            Expected::Exactly(_) => *self = Expected::Holding(vec![text.into()]),
        }
    }

    fn fits(&self, found: &str) -> bool {
        match self {
            Expected::Exactly(text) => text == found,
            Expected::Holding(texts) => texts.iter().all(|it| found.contains(it)),
        }
    }

    fn describe(&self) -> String {
        match self {
            Expected::Exactly(text) => excerpt(text),
            Expected::Holding(texts) => format!("holding {texts:?}"),
        }
    }
}

fn excerpt(text: &str) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(3000));
    format!("{}{:?}", if start > 0 { "…" } else { "" }, &text[start..])
}

struct Collector {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Collector {
    fn of(mut stream: impl Read + Send + 'static) -> Collector {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let collected = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(count @ 1..) = stream.read(&mut chunk) {
                collected.lock().unwrap().extend(&chunk[..count]);
            }
        });
        Collector { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
