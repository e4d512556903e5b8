//! Tables that change together or not at all.
//!
//! The file is JSON Lines: `{"version":1}`, then a line for each commit, which lists `[table, key, row]` with a null
//! row for a removal. A crash can only tear the last line, which then never happened. When the file has grown, it is
//! rewritten with a line for each row.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{blob, cannot_write};
use crate::error::{Context, Result};
use crate::json;
use crate::order::SortedMap;

const VERSION: u32 = 1;
const SLACK: u64 = 256 << 10;
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

pub struct Journal {
    path: PathBuf,
    file: File,
    length: u64,
    compacted: (u64, Instant),
    /// The file's content when it was opened, until the first commit.
    opened: String,
}

/// A map that remembers which rows have changed.
pub struct Table<K, V> {
    name: &'static str,
    rows: SortedMap<K, V>,
    changed: SortedMap<K, ()>,
}

/// The changes of one commit.
#[derive(Default)]
pub struct Batch(String);

/// The newest row for each table and key, all as JSON.
type Rows<'a> = BTreeMap<(&'a str, &'a str), &'a str>;

impl Journal {
    /// Only one process may have it open. A damaged or newer file is left as it is.
    pub fn open(path: &Path) -> Result<Journal> {
        let (file, opened) = compact(path)?;
        let length = opened.len() as u64;
        Ok(Journal { path: path.into(), file, length, compacted: (length, Instant::now()), opened })
    }

    /// Takes up a table, before the first commit. The rows of tables that nobody takes up are kept.
    pub fn table<K: Ord + DeserializeOwned, V: DeserializeOwned>(&self, name: &'static str) -> Result<Table<K, V>> {
        let mut rows = SortedMap::default();
        for ((_, key), row) in newest_rows(&self.path, &self.opened)?.into_iter().filter(|it| it.0.0 == name) {
            let read = json::from_str(key).and_then(|key| Ok((key, json::from_str(row)?)));
            let (key, row) = read.context(|| super::damaged(&self.path))?;
            rows.insert(key, row);
        }
        Ok(Table { name, rows, changed: SortedMap::default() })
    }

    /// After this, the changes outlive the process; after `flush`, the machine. On failure the batch is kept.
    pub fn commit(&mut self, batch: &mut Batch) -> Result<()> {
        self.opened = String::new();
        if batch.0.is_empty() {
            return Ok(());
        }
        let line = format!("[{}]\n", &batch.0[1..]);
        // Cutting first removes what a failed commit left.
        let written = self.file.set_len(self.length).and_then(|()| self.file.write_all(line.as_bytes()));
        written.context(|| cannot_write(&self.path))?;
        (self.length, *batch) = (self.length + line.len() as u64, Batch::default());
        if self.length > self.compacted.0 * 2 + SLACK || self.compacted.1.elapsed() > SWEEP_EVERY {
            // The long file is as good, should there be no room for a second one.
            if let Ok((file, content)) = compact(&self.path) {
                (self.file, self.length) = (file, content.len() as u64);
            }
            self.compacted = (self.length, Instant::now());
        }
        Ok(())
    }

    /// Waits for the disk, so it is for any thread but the one that commits.
    pub fn flush(path: &Path) -> Result<()> {
        File::open(path).and_then(|it| it.sync_data()).context(|| cannot_write(path))
    }
}

fn compact(path: &Path) -> Result<(File, String)> {
    let mut bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => format!("{{\"version\":{VERSION}}}\n").into(),
        other => other.context(|| super::cannot_use("read", path))?,
    };
    bytes.truncate(bytes.iter().rposition(|&it| it == b'\n').map_or(0, |end| end + 1));
    let before = String::from_utf8(bytes).context(|| super::damaged(path))?;
    let mut content = format!("{{\"version\":{VERSION}}}\n");
    for ((table, key), row) in newest_rows(path, &before)? {
        content += &format!("[[\"{table}\",{key},{row}]]\n");
    }
    super::write_bytes(path, content.as_bytes())?;
    blob::sweep(&content);
    Ok((super::open(path)?, content))
}

fn newest_rows<'a>(path: &Path, content: &'a str) -> Result<Rows<'a>> {
    let mut lines = content.lines();
    super::check_version(path, lines.next().unwrap_or_default().as_bytes(), VERSION)?;
    let mut rows = Rows::new();
    for line in lines {
        let changes: Vec<(&str, &RawValue, Option<&RawValue>)> =
            json::from_str(line).context(|| super::damaged(path))?;
        for (table, key, row) in changes {
            match row {
                Some(row) => rows.insert((table, key.get()), row.get()),
                None => rows.remove(&(table, key.get())),
            };
        }
    }
    Ok(rows)
}

impl Batch {
    pub fn take<K: Ord + Serialize, V: Serialize>(&mut self, table: &mut Table<K, V>) {
        while let Some((key, ())) = table.changed.pop_last() {
            let change = serde_json::to_string(&(table.name, &key, table.rows.get(&key)));
            self.0 += ",";
            self.0 += &change.expect("rows hold nothing that JSON cannot");
        }
    }
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub fn insert(&mut self, key: K, row: V) {
        self.changed.insert(key.clone(), ());
        self.rows.insert(key, row);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.rows.remove(key).inspect(|_| self.changed.insert(key.clone(), ()))
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.rows.get_mut(key).inspect(|_| self.changed.insert(key.clone(), ()))
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.changed.insert(key.clone(), ());
        self.rows.get_or_insert_with(key, V::default)
    }

    pub fn keys_where(&self, is_wanted: impl Fn(&V) -> bool) -> Vec<K> {
        self.rows.iter().filter(|(_, row)| is_wanted(row)).map(|(key, _)| key.clone()).collect()
    }

    pub fn remove_where(&mut self, is_doomed: impl Fn(&K, &V) -> bool) {
        self.rows.retain(|key, row| is_doomed(key, row).then(|| self.changed.insert(key.clone(), ())).is_none());
    }

    pub fn edit_where(&mut self, is_wanted: impl Fn(&V) -> bool, mut edit: impl FnMut(&mut V)) {
        for (key, row) in self.rows.iter_mut().filter(|(_, row)| is_wanted(row)) {
            edit(row);
            self.changed.insert(key.clone(), ());
        }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = SortedMap<K, V>;

    fn deref(&self) -> &SortedMap<K, V> {
        &self.rows
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wherever_the_file_is_cut_whole_commits_remain(
            commits in prop::collection::vec(prop::collection::vec((0..4u8, prop::option::of("(?s).{0,5}")), 1..4), 1..5),
            cut: prop::sample::Index,
        ) {
            let mut table = Table { name: "t", rows: SortedMap::default(), changed: SortedMap::default() };
            let (mut content, mut states) = ("{\"version\":1}\n".to_owned(), vec![BTreeMap::new()]);
            for changes in commits {
                for (key, row) in changes {
                    table.insert(key, row.clone().unwrap_or_default());
                    row.is_none().then(|| table.remove(&key));
                }
                let mut batch = Batch::default();
                batch.take(&mut table);
                content += &format!("[{}]\n", &batch.0[1..]);
                states.push(table.iter().map(|(key, row)| (*key, row.clone())).collect());
            }
            let whole = 1 + cut.index(states.len());
            let kept: String = content.split_inclusive('\n').take(whole).collect();
            let rows = newest_rows(Path::new("journal"), &kept).unwrap().into_iter();
            let read: BTreeMap<u8, String> = rows.map(|((_, key), row)| (key.parse().unwrap(), serde_json::from_str(row).unwrap())).collect();
            prop_assert_eq!(&read, &states[whole - 1]);
        }
    }
}
