//! The only door to the state directory: private, versioned, atomically written files, locks and logs.

mod blob;
mod journal;
#[cfg(test)]
pub mod samples;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::blob::Blob;
pub use self::journal::{Batch, Journal, Table};
use crate::error::{Context, Result, fail};
use crate::{config, json, order, text};

/// A format kept on disk.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u32;
}

/// Makes a type a format of this version. Its samples, a file or a folder in each `tests/stored/N`, must go on opening.
macro_rules! stored {
    ($format:ident, $version:literal, $samples:literal) => {
        impl $crate::store::Stored for $format {
            const VERSION: u32 = $version;
        }

        #[cfg(test)]
        #[allow(non_snake_case, reason = "a macro cannot make a name of its own")]
        #[test]
        fn $format() {
            $crate::store::samples::assert_whole::<$format>($samples);
        }
    };
}
pub(crate) use stored;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

pub fn path(name: &str) -> PathBuf {
    config::state_home().join("agentp").join(name)
}

/// A damaged or newer file is an error, so that nobody goes on to overwrite it.
pub fn read<T: Stored>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.context(|| cannot_use("read", path))?,
    };
    check_version(path, &bytes, T::VERSION)?;
    json::from_slice(&bytes).map(Some).context(|| damaged(path))
}

fn check_version(path: &Path, json: &[u8], newest: u32) -> Result<()> {
    if json::from_slice::<Version>(json).context(|| damaged(path))?.version > newest {
        fail!("{} was written by a newer agentp; upgrade this one", path.display());
    }
    Ok(())
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged; repair it or move it away", path.display())
}

pub fn write<T: Stored>(path: &Path, content: &T) -> Result<()> {
    let versioned = Versioned { version: T::VERSION, content };
    let bytes = serde_json::to_vec(&versioned).context(|| format!("cannot encode {}", path.display()))?;
    write_bytes(path, &bytes)
}

fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    make_parent(path).and_then(|()| replace(path, bytes, 0o600)).context(|| cannot_write(path))
}

/// Puts a whole new file in place, so that readers see the old content or the new, and no symlink is followed.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}.tmp", text::random_word(12)));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(bytes).and_then(|()| file.sync_data()).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&draft);
    })
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        // A read-only disk refuses also what is not there.
        Err(error) if error.kind() == io::ErrorKind::NotFound || matches!(path.try_exists(), Ok(false)) => Ok(()),
        other => other.context(|| cannot_use("remove", path)),
    }
}

/// The stored files in one folder, by name.
pub fn list(folder: &str) -> Result<Vec<PathBuf>> {
    let paths = entries(&path(folder))?.into_iter().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
    order::sort_by(&mut paths, Ord::cmp);
    Ok(paths)
}

/// Every file and folder in the state directory. Links are left out.
pub fn everything() -> Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![path("")]);
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder)? {
            let Some(kind) = entry.file_type().ok().filter(|it| !it.is_symlink()) else { continue };
            folders.extend(kind.is_dir().then(|| entry.path()));
            found.push(entry.path());
        }
    }
    Ok(found)
}

fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => Ok(other.context(|| cannot_use("list", folder))?.flatten().collect()),
    }
}

/// Whether it is what a writer left when it was killed, or a hand-over that no host came for.
pub fn is_abandoned_draft(path: &Path) -> bool {
    let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let is_draft =
        path.file_name().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with('.') && it.ends_with(".tmp"));
    let is_hand_over = path.starts_with(self::path("hosts")) && path.extension().is_some_and(|it| it == "launch");
    (is_draft || is_hand_over) && age().is_some_and(|it| it.as_secs() > 3600)
}

/// A private file with no name, gone when it is closed.
pub fn scratch() -> Result<File> {
    let path = path(&format!(".{}.tmp", text::random_word(12)));
    let file = open(&path)?;
    remove(&path)?;
    Ok(file)
}

fn open(path: &Path) -> Result<File> {
    let open = || OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| make_parent(path).and_then(|()| open())).context(|| cannot_write(path))
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o700).create(parent))
}

fn cannot_use(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {} (fix its permissions, or set XDG_STATE_HOME)", path.display())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (make room or fix its permissions, or set XDG_STATE_HOME)", path.display())
}

/// Held across processes until dropped, or until its process dies.
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub fn wait(name: &str) -> Result<Lock> {
        loop {
            if let Some(lock) = Lock::take(name, |file| file.lock().map_err(TryLockError::Error))? {
                return Ok(lock);
            }
        }
    }

    pub fn if_free(name: &str) -> Result<Option<Lock>> {
        Lock::take(name, File::try_lock)
    }

    pub fn is_held(name: &str) -> bool {
        File::open(Lock::path(name)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The rest of each name that starts so. A process that was killed may have left one.
    pub fn names_after(prefix: &str) -> Vec<String> {
        let entries = fs::read_dir(path("locks")).into_iter().flatten().flatten();
        entries.filter_map(|it| Some(it.file_name().to_str()?.strip_prefix(prefix)?.into())).collect()
    }

    fn take(name: &str, lock: impl Fn(&File) -> std::result::Result<(), TryLockError>) -> Result<Option<Lock>> {
        let path = Lock::path(name);
        loop {
            let file = open(&path)?;
            match lock(&file) {
                Err(TryLockError::WouldBlock) => return Ok(None),
                other => other.context(|| format!("cannot lock {}", path.display()))?,
            }
            // The last holder unlinks the file, and a lock on an unlinked file excludes nobody.
            if file.metadata().is_ok_and(|held| fs::metadata(&path).is_ok_and(|named| named.ino() == held.ino())) {
                return Ok(Some(Lock { path, _file: file }));
            }
        }
    }

    fn path(name: &str) -> PathBuf {
        path("locks").join(name)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A leftover lock file is empty and harmless.
        let _ = fs::remove_file(&self.path);
    }
}

/// A log that keeps at most two files of `Log::LIMIT` bytes.
pub struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    const LIMIT: u64 = 2 << 20;

    pub fn open(path: &Path) -> Result<Log> {
        Ok(Log { path: path.into(), file: open(path)? })
    }

    /// Logging never stops the work that is being logged, so failures are dropped.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.file.metadata().is_ok_and(|it| it.len() > Log::LIMIT)
            && fs::rename(&self.path, self.path.with_extension("old")).is_ok()
            && let Ok(fresh) = open(&self.path)
        {
            self.file = fresh;
        }
        let _ = self.file.write_all(bytes);
    }
}
