//! Finds a sandbox's processes by their HOME, and ends them however the program that owns the sandbox ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, Once};

use super::poll;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub command: String,
}

impl Process {
    /// Whether it was still there.
    pub fn signal(&self, signal: i32) -> bool {
        send_signal(self.pid, signal)
    }

    /// A child has its parent's command line until it runs its own program. It may have ended since.
    pub fn is_copy_of_parent(&self, all: &[Process]) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let is_parent = |it: &Process| status.contains(&format!("\nPPid:\t{}\n", it.pid));
        let has_ended = status.is_empty() && cfg!(target_os = "linux");
        has_ended || all.iter().any(|it| it.command == self.command && is_parent(it))
    }
}

pub fn send_signal(pid: u32, signal: i32) -> bool {
    // SAFETY: kill touches no memory.
    unsafe { libc::kill(pid.try_into().unwrap(), signal) == 0 }
}

pub fn of_sandbox(root: &Path) -> Vec<Process> {
    let home = format!("HOME={}/home", root.display());
    if !cfg!(target_os = "linux") {
        let listing = Command::new("ps").args(["-axEww", "-o", "pid=,command="]).output().unwrap().stdout;
        let read = |line: &str| {
            let (pid, command) = line.trim_start().split_once(' ').filter(|_| line.contains(&home))?;
            Some(Process { pid: pid.parse().ok()?, command: command.into() })
        };
        return String::from_utf8_lossy(&listing).lines().filter_map(read).collect();
    }
    let read = |folder: fs::DirEntry| {
        let pid = folder.file_name().to_str()?.parse().ok()?;
        fs::read(folder.path().join("environ")).ok()?.split(|&byte| byte == 0).find(|it| *it == home.as_bytes())?;
        let command = String::from_utf8_lossy(&fs::read(folder.path().join("cmdline")).ok()?).replace('\0', " ");
        Some(Process { pid, command: command.trim_end().into() })
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

static ROOTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A shared sandbox is never dropped, and neither is any at Ctrl-C.
pub fn remove_at_exit(root: &Path) {
    extern "C" fn remove_all() {
        let roots = ROOTS.lock().unwrap().clone();
        roots.iter().for_each(|root| remove(root));
    }
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        // SAFETY: the function is static, and runs on the thread that exits.
        unsafe { libc::atexit(remove_all) };
        let mut signals = signal_hook::iterator::Signals::new([libc::SIGINT, libc::SIGTERM, libc::SIGHUP]).unwrap();
        std::thread::spawn(move || signals.forever().next().map(|signal| std::process::exit(128 + signal)));
    });
    ROOTS.lock().unwrap().push(root.into());
}

pub fn remove(root: &Path) {
    poll(|| (of_sandbox(root).iter().filter(|it| it.signal(libc::SIGKILL)).count() == 0).then_some(()));
    // A dying process may still add a file.
    poll(|| (fs::remove_dir_all(root).is_ok() || !root.exists()).then_some(()));
    ROOTS.lock().unwrap().retain(|it| it != root);
}
