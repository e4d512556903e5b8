//! Timing and reporting, for every subject.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{array, env, thread};

use crate::support::{Project, Run, tool_folder};

/// Lets the server finish what it does after a turn, so that the next job does not pay for it.
const REST: Duration = Duration::from_millis(150);

/// The milliseconds that each round of a job took.
pub struct Times(pub Vec<f64>);

impl Times {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The median of the differences within a round, which cancels slow drift.
    pub fn over(&self, floor: &Times) -> f64 {
        Times(self.0.iter().zip(&floor.0).map(|(own, floor)| own - floor).collect()).median()
    }
}

/// Runs each job once a round, after a round that is not counted. Each round starts with another job.
pub fn in_turns<const N: usize>(rounds: usize, jobs: [&dyn Fn(); N]) -> [Times; N] {
    let rounds = env::var("ROUNDS").map_or(rounds, |it| it.parse().expect("ROUNDS must be a number"));
    jobs.iter().for_each(|job| job());
    let mut times = array::from_fn(|_| Times(Vec::new()));
    for at in (0..rounds).flat_map(|round| (0..N).map(move |place| (round + place) % N)) {
        thread::sleep(REST);
        times[at].0.push(timed(jobs[at]).0);
    }
    times
}

pub fn timed<T>(job: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = job();
    (began.elapsed().as_secs_f64() * 1000.0, outcome)
}

pub fn start(run: Run, stdin: &str) -> Child {
    let mut child = run.command().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child
}

/// Runs a program that must succeed and print `expected`. Unlike `Run::success`, it does not poll.
#[track_caller]
pub fn finish(run: Run, stdin: &str, expected: &str) {
    let printed = printed(run, stdin);
    assert!(printed.contains(expected), "{printed}");
}

#[track_caller]
pub fn printed(run: Run, stdin: &str) -> String {
    let output = start(run, stdin).wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The most resident memory that a running process has had, in MB. Linux only.
pub fn peak_memory(pid: u32) -> Option<f64> {
    memory(pid, "VmHWM:")
}

pub fn resident_memory(pid: u32) -> f64 {
    memory(pid, "VmRSS:").expect("measuring memory needs Linux")
}

fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// The path of a program of the Node.js agentp, which runs on OpenCode 1 only.
pub fn node_tool(name: &str) -> String {
    tool_folder("node-trio").join(name).display().to_string()
}

/// Serves the project and waits until its TUI shows a first turn. Gives the address and the session.
pub fn warm(app: &Project) -> (String, String) {
    let address = app.serve();
    finish(app.agentp(&[]), "warm", "echo: warm");
    app.await_tui("echo: warm");
    (address, app.sessions()[0]["id"].as_str().unwrap().into())
}

pub fn row(what: &str, figure: f64, unit: &str) {
    println!("  {what:<58} {figure:>8.1} {unit}");
}

pub fn row_beside(what: &str, ours: f64, unit: &str, peer_name: &str, peer: f64) {
    row(what, ours, &format!("{unit}   {peer_name}: {peer:.1} {unit}   ratio {:.2}", ours / peer));
}
