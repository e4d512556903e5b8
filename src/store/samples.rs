//! Checks a format against what released versions have stored.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Stored, Versioned};

/// Every sample opens, and one of today's version loses nothing when it is written again.
pub fn assert_whole<T: Stored>(name: &str) {
    let releases = below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored"));
    let places = releases.iter().map(|it| it.join(name)).filter(|it| it.exists());
    let mut has_current = false;
    for path in places.flat_map(|it| if it.is_dir() { below(&it) } else { vec![it] }) {
        let content: T = super::read(&path).unwrap().unwrap();
        let sample: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        if sample["version"] == T::VERSION {
            let written = serde_json::to_value(Versioned { version: T::VERSION, content: &content }).unwrap();
            assert!(holds(&written, &sample), "{} became {written}", path.display());
            has_current = true;
        }
    }
    assert!(has_current, "tests/stored has no {name} of version {}", T::VERSION);
}

fn below(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect()
}

/// Members may have been added, and sets have no order.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(members)) => members.iter().all(|(name, it)| holds(&whole[name], it)),
        (Value::Array(all), Value::Array(some)) => some.iter().all(|it| all.iter().any(|one| holds(one, it))),
        _ => whole == part,
    }
}
