//! Keeps a process small that lives long and has many threads.

/// Call before the program has done anything, since it may start again from `main`.
///
/// glibc gives each thread a heap and a cache of freed blocks, and raises its threshold for good after one large
/// block. It takes the setting for the cache only from the environment, as a program starts.
#[cfg(target_env = "gnu")]
pub fn prefer_small_memory() {
    use std::env;
    use std::ffi::{CStr, OsStr, OsString};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::CommandExt;

    const NAME: &str = "GLIBC_TUNABLES";
    const SMALL: &str = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=131072:";

    // SAFETY: the kernel gives both values, and the path lives as long as the process.
    let (path, ignores_settings) =
        unsafe { (CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _), libc::getauxval(libc::AT_SECURE) != 0) };
    let set = env::var_os(NAME).unwrap_or_default();
    match set.as_bytes().strip_prefix(SMALL.as_bytes()) {
        // SAFETY: no other thread exists yet. What we start must inherit only the user's own settings.
        Some([]) => unsafe { env::remove_var(NAME) },
        // SAFETY: as above.
        Some(own) => unsafe { env::set_var(NAME, OsStr::from_bytes(own)) },
        None if !ignores_settings => {
            // The user's come last, and so win.
            let both: OsString = [SMALL.as_ref(), set.as_os_str()].into_iter().collect();
            // By the same path, so that `ps` shows the same name.
            let (mut again, mut words) =
                (std::process::Command::new(OsStr::from_bytes(path.to_bytes())), env::args_os());
            // If this returns, it has failed, which only costs memory.
            let _ = again.arg0(words.next().unwrap_or_default()).args(words).env(NAME, both).exec();
        }
        None => {}
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn prefer_small_memory() {}
