//! The only door to the operating system's view of processes, sockets and accounts.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, mem, ptr, thread};

use crate::error::{Context, Result, fail};
use crate::{config, store, text, threads};

pub type Pid = u32;

/// What a background runner is called, in `ps` and in its own `argv[0]`.
pub const RUNNER_NAME: &str = "agentp runner";

/// Call first in `main`: a static glibc crashes when it loads the host's name service plug-ins.
pub fn prepare() {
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

/// For a process that lives long and has many threads, each of which glibc would give a heap of its own.
pub fn prefer_small_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt only sets options of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // A fixed threshold stops one large answer from raising it for good.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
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
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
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

/// Keeps what is typed off the terminal until it is dropped, or a signal ends the process.
pub struct HiddenTyping(libc::termios);

impl HiddenTyping {
    pub fn begin() -> Result<HiddenTyping> {
        // SAFETY: termios is plain data, which tcgetattr fills.
        let mut usual = unsafe { mem::zeroed::<libc::termios>() };
        // SAFETY: as above.
        if unsafe { libc::tcgetattr(libc::STDIN_FILENO, &mut usual) } != 0 {
            return Err(std::io::Error::last_os_error()).context(|| "cannot hide the typing".into());
        }
        on_stop_signal(move |signal| {
            HiddenTyping::apply(&usual);
            // It fails only for a signal that it does not know.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        })?;
        let mut hidden = usual;
        hidden.c_lflag &= !libc::ECHO;
        HiddenTyping::apply(&hidden);
        Ok(HiddenTyping(usual))
    }

    fn apply(settings: &libc::termios) {
        // SAFETY: tcsetattr only reads the settings.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) };
    }
}

impl Drop for HiddenTyping {
    fn drop(&mut self) {
        HiddenTyping::apply(&self.0);
    }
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

/// Runs a shell command on some input, and gives what it prints. The error reads well after the command's name.
pub fn filter(command: &str, input: Vec<u8>, patience: Duration) -> Result<String> {
    use std::io::{Read, Seek, Write};
    let failed = || "could not be run".into();
    // Files, so that neither side can block the other.
    let [mut source, mut printed, mut complaints] = [store::scratch()?, store::scratch()?, store::scratch()?];
    source.write_all(&input).and_then(|()| source.rewind()).context(failed)?;
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).envs(config::from_file().filter(|it| env::var_os(it.0).is_none()));
    shell.env_remove(config::BOT_TOKEN).stdin(source).stdout(printed.try_clone().context(failed)?);
    let mut child = detach(shell.stderr(complaints.try_clone().context(failed)?)).spawn().context(failed)?;
    let Some(status) = poll(patience, || child.try_wait().ok().flatten()) else {
        end(&[descendants(child.id()), vec![child.id()]].concat());
        child.wait().context(failed)?;
        fail!("did not end within {}", text::duration(patience.as_secs()));
    };
    let (output, mut bytes) = (if status.success() { &mut printed } else { &mut complaints }, Vec::new());
    output.rewind().and_then(|()| output.read_to_end(&mut bytes)).context(failed)?;
    match String::from_utf8_lossy(&bytes) {
        words if status.success() => Ok(text::normalise(&words)),
        words => fail!("failed ({status}): {}", text::end_of(words.trim(), 500)),
    }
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

fn output(command: &mut Command) -> String {
    command.output().map(|done| String::from_utf8_lossy(&done.stdout).into_owned()).unwrap_or_default()
}
