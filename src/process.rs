//! The only door to the operating system's view of processes, sockets and accounts.

mod filter;
mod memory;
mod others;
mod typing;

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, mem, ptr, thread};

pub use self::filter::filter;
pub use self::memory::prefer_small_memory;
pub use self::others::{
    count, descendants, end, is_suspended, join_streams_in_vim_filter, we_listen_on, working_directories,
};
pub use self::typing::HiddenTyping;
use crate::error::{Context, Result};
use crate::threads;

pub type Pid = u32;

/// What a background runner is called, in `ps` and in its own `argv[0]`.
pub const RUNNER_NAME: &str = "agentp runner";

/// Call first in `main`: a static glibc crashes when it loads the host's name service plug-ins.
pub fn prepare() {
    // Caught, a file size limit is an error like a full disk. Should this fail, the limit still ends the process.
    let _ = signal_hook::flag::register(libc::SIGXFSZ, std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)));
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: the strings are static, and no other thread exists yet.
        unsafe {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
            __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        }
    }
}

/// Differs after each start of the machine.
pub fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| output(Command::new("sysctl").args(["-n", "kern.boottime"])))
}

pub struct Account {
    pub home: PathBuf,
    pub shell: PathBuf,
}

/// For data that is whole after every statement, so that a panic elsewhere need not spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn user_id() -> u32 {
    // SAFETY: getuid cannot fail and touches no memory.
    unsafe { libc::getuid() }
}

pub fn account() -> Option<Account> {
    let mut strings = [0; 4096];
    // SAFETY: getpwuid_r fills `entry` with pointers into `strings`, which outlives their use.
    unsafe {
        let (mut entry, mut found) = (mem::zeroed::<libc::passwd>(), ptr::null_mut());
        libc::getpwuid_r(user_id(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        let path = |text| PathBuf::from(OsStr::from_bytes(CStr::from_ptr(text).to_bytes()));
        (!found.is_null()).then(|| Account { home: path(entry.pw_dir), shell: path(entry.pw_shell) })
    }
}

/// This program's file, also after an upgrade has replaced it.
pub fn own_program() -> Result<PathBuf> {
    let path = env::current_exe().context(|| "cannot find this program's own file".into())?;
    Ok(path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or_else(|| path.clone(), PathBuf::from))
}

pub fn find_program(name: &str, search_path: &OsStr) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    env::split_paths(search_path)
        .map(|folder| folder.join(name))
        .find(is_program)
        .and_then(|it| std::path::absolute(it).ok())
}

/// Gives the child a session of its own, out of reach of this terminal and its signals.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: setsid is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            Ok(())
        })
    }
}

/// Keeps the terminal's signals from the child, so that we can stop it in order. On Linux it ends if we are killed.
pub fn shelter(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    // SAFETY: this prctl only sets a flag, and is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    command.process_group(0)
}

/// Calls back, on a thread of its own, for each SIGINT, SIGTERM and, except under nohup, SIGHUP.
pub fn on_stop_signal(mut stop: impl FnMut(i32) + Send + 'static) -> Result<()> {
    // SAFETY: with no new action, sigaction only reads the present one.
    let is_nohup = unsafe {
        let mut present = mem::zeroed::<libc::sigaction>();
        libc::sigaction(libc::SIGHUP, ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    };
    let wanted = [libc::SIGINT, libc::SIGTERM].into_iter().chain((!is_nohup).then_some(libc::SIGHUP));
    let mut signals = signal_hook::iterator::Signals::new(wanted).context(|| "cannot catch signals".into())?;
    threads::spawn(move || signals.forever().for_each(&mut stop));
    Ok(())
}

/// Waits for a child, and kills it when patience runs out.
pub fn finish_within(child: &mut Child, patience: Duration) -> Option<ExitStatus> {
    let status = poll(patience, || child.try_wait().ok().flatten());
    if status.is_none() {
        // It can only fail by having ended meanwhile.
        let _ = child.kill().and_then(|()| child.wait());
    }
    status
}

/// Asks again, every few milliseconds, until there is an answer.
pub fn poll<T>(patience: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || began.elapsed() >= patience {
            return answer;
        }
        thread::sleep((began.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(15)));
    }
}

/// Whether a process of this user got the signal.
pub fn signal(pid: Pid, signal: i32) -> bool {
    // SAFETY: kill touches no memory. Ids of 0 and below, which mean groups, are left out.
    i32::try_from(pid).is_ok_and(|pid| pid > 1 && unsafe { libc::kill(pid, signal) } == 0)
}

/// Makes orphans among our descendants our own children, so that they can still be found. Linux only.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: this prctl only sets a flag.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

/// Collects ended children, adopted ones too, until this one has ended.
pub fn reap_until(pid: Pid) {
    loop {
        // SAFETY: wait accepts a null status.
        let ended = unsafe { libc::wait(ptr::null_mut()) };
        let is_hopeless = ended < 0 && std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted;
        if is_hopeless || Pid::try_from(ended) == Ok(pid) {
            return;
        }
    }
}

fn output(command: &mut Command) -> String {
    command.output().map(|done| String::from_utf8_lossy(&done.stdout).into_owned()).unwrap_or_default()
}
