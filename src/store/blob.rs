//! Content that a journal's row refers to. What is large lies in a file of its own, and so costs no memory.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::text;

const FOLDER: &str = "runner/blobs";
const LARGEST_INLINE: usize = 4096;
/// A newer file may be on its way into a row.
const GRACE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Blob {
    Inline(String),
    File { blob: String },
}

impl Blob {
    /// If no file can be written the text stays in its row, where the journal keeps trying.
    pub fn of_text(text: String) -> Blob {
        let file = (text.len() > LARGEST_INLINE).then(|| Blob::of_bytes(text.as_bytes()).ok());
        file.flatten().unwrap_or(Blob::Inline(text))
    }

    pub fn of_bytes(bytes: &[u8]) -> Result<Blob> {
        let blob = text::random_word(20);
        super::write_bytes(&path(&blob), bytes)?;
        Ok(Blob::File { blob })
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Blob::Inline(text) => Ok(text.clone().into()),
            Blob::File { blob } => fs::read(path(blob)).context(|| format!("cannot read {}", path(blob).display())),
        }
    }

    pub fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?).context(|| "a stored text is damaged".into())
    }
}

fn path(name: &str) -> PathBuf {
    super::path(FOLDER).join(name)
}

/// Removes the files that no row of this journal names.
pub(super) fn sweep(journal: &str) {
    let named: HashSet<_> = journal.split(r#"{"blob":""#).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    for file in fs::read_dir(super::path(FOLDER)).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_some_and(|it| it > GRACE) && file.file_name().to_str().is_some_and(|it| !named.contains(it)) {
            // The next sweep tries again.
            let _ = fs::remove_file(file.path());
        }
    }
}
