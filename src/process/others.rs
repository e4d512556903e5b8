//! Other processes and their sockets, from `/proc` on Linux and from `ps` and `lsof` elsewhere.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Pid, RUNNER_NAME, output, poll, signal, user_id};

struct Running {
    pid: Pid,
    parent: Pid,
    command: String,
}

/// Everything below a process, except daemons that merely happened to be started there and serve others too.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let is_shared = |command: &str| {
        let name = command.split(' ').next().and_then(|path| path.rsplit('/').next());
        name == Some("tmux") || command.contains(" serve --service") || command.trim_end() == RUNNER_NAME
    };
    let (all, mut found, mut at) = (running(), vec![root], 0);
    while let Some(&parent) = found.get(at) {
        found.extend(all.iter().filter(|it| it.parent == parent && !is_shared(&it.command)).map(|it| it.pid));
        at += 1;
    }
    found.split_off(1)
}

/// How many programs run with such a command line. A wrapper and what it has started count as one.
pub fn count(is_meant: impl Fn(&str) -> bool) -> usize {
    let meant: Vec<_> = running().into_iter().filter(|it| is_meant(&it.command)).collect();
    meant.iter().filter(|it| !meant.iter().any(|other| other.pid == it.parent)).count()
}

/// Whether it has been stopped, as by Ctrl-Z.
pub fn is_suspended(pid: Pid) -> bool {
    if cfg!(target_os = "linux") {
        return state_and_parent(Path::new(&format!("/proc/{pid}"))).is_some_and(|(state, _)| state == "T");
    }
    output(Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()])).trim_start().starts_with('T')
}

/// The processes of a program, with their working directories.
pub fn working_directories(program: &str) -> Vec<(Pid, PathBuf)> {
    let is_meant = |it: &Running| {
        it.command.split(' ').next().and_then(|path| Path::new(path).file_stem()).is_some_and(|name| name == program)
    };
    let directory = |pid: Pid| {
        if cfg!(target_os = "linux") {
            return fs::read_link(format!("/proc/{pid}/cwd")).ok();
        }
        let listing = output(Command::new("lsof").args(["-a", "-dcwd", "-Fn", &format!("-p{pid}")]));
        listing.lines().find_map(|line| line.strip_prefix('n')).map(PathBuf::from)
    };
    running().into_iter().filter(is_meant).filter_map(|it| Some((it.pid, directory(it.pid)?))).collect()
}

/// Asks processes to end, and kills those that do not.
pub fn end(pids: &[Pid]) {
    for (how, patience) in [(libc::SIGTERM, 3), (libc::SIGKILL, 2)] {
        let asked: Vec<_> = pids.iter().filter(|&&pid| signal(pid, how)).collect();
        let have_ended = || asked.is_empty() || !running().iter().any(|it| asked.contains(&&it.pid));
        if poll(Duration::from_secs(patience), || have_ended().then_some(())).is_some() {
            return;
        }
    }
}

fn running() -> Vec<Running> {
    let entry = |pid: &str, state: &str, parent: &str, command: String| {
        Some(Running { pid: pid.parse().ok()?, parent: parent.parse().ok()?, command })
            .filter(|_| !state.starts_with('Z'))
    };
    if cfg!(target_os = "linux") {
        let read = |folder: fs::DirEntry| {
            let (state, parent) = state_and_parent(&folder.path())?;
            let command = String::from_utf8_lossy(&fs::read(folder.path().join("cmdline")).ok()?).replace('\0', " ");
            entry(folder.file_name().to_str()?, &state, &parent, command)
        };
        return fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect();
    }
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        entry(fields.next()?, fields.next()?, fields.next()?, fields.collect::<Vec<_>>().join(" "))
    };
    output(Command::new("ps").args(["-axo", "pid=,stat=,ppid=,command="])).lines().filter_map(read).collect()
}

/// Vim with 'noshelltemp' replaces a selection with standard output alone, so the input that a failure gives back
/// on standard error would be lost. There, this joins the two, as Vim otherwise does itself. Linux only.
pub fn join_streams_in_vim_filter() {
    let target = |process: &str, name: &str| fs::read_link(format!("/proc/{process}/{name}")).ok();
    let is_reading_us = |vim: &String| {
        let is_our_output = |it: fs::DirEntry| fs::read_link(it.path()).ok() == target("self", "fd/1");
        target(vim, "exe").is_some_and(|it| it.file_name().is_some_and(|name| name.as_bytes().starts_with(b"vim")))
            && target("self", "fd/1").is_some_and(|it| it.as_os_str().as_bytes().starts_with(b"pipe:"))
            && target(vim, "fd/2") == target("self", "fd/2")
            && fs::read_dir(format!("/proc/{vim}/fd")).into_iter().flatten().flatten().any(is_our_output)
    };
    let parent = |process: &String| Some(state_and_parent(&Path::new("/proc").join(process))?.1);
    let ancestors = std::iter::successors(Some("self".into()), parent);
    if env::var_os("VIMRUNTIME").is_some() && ancestors.take(5).any(|it| is_reading_us(&it)) {
        // SAFETY: both descriptors are the process's standard ones, which nothing owns.
        unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDERR_FILENO) };
    }
}

fn state_and_parent(folder: &Path) -> Option<(String, String)> {
    let status = String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?).into_owned();
    let mut fields = status.rsplit_once(") ")?.1.split(' ').map(String::from);
    fields.next().zip(fields.next())
}

/// Whether what listens on this port of 127.0.0.1 belongs to this user.
pub fn we_listen_on(port: u16) -> bool {
    if !cfg!(target_os = "linux") {
        let filter = [format!("-iTCP:{port}"), format!("-u{}", user_id())];
        return !output(Command::new("lsof").args(["-nPta", "-sTCP:LISTEN"]).args(filter)).is_empty();
    }
    const LISTENING: &str = "0A";
    let addresses = [u32::from_ne_bytes([127, 0, 0, 1]), 0].map(|host| format!("{host:08X}:{port:04X}"));
    let Ok(table) = File::open("/proc/net/tcp") else { return false };
    // Listeners come first. Small reads stop the kernel before its slow walk over all other sockets.
    for line in BufReader::with_capacity(150, table).lines().map_while(std::io::Result::ok).skip(1) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTENING, _, _, _, owner, ..] if addresses.iter().any(|it| it == local) => {
                return owner.parse() == Ok(user_id());
            }
            [_, _, _, LISTENING, ..] => {}
            _ => break,
        }
    }
    false
}
