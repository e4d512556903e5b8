//! The plugin: a JavaScript shim in OpenCode's configuration folder, and what it tells us.

pub mod entries;
pub(super) mod remote;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result, fail};
use crate::{config, store};

/// Set for the TUI in a project's window, to the project's directory.
pub const WINDOW_VARIABLE: &str = "AGENTP_WINDOW";

/// Tells our files from a user's own of the same name.
const MARK: &str = "Written by `agentp plugin install`";
const PROGRAM: &str = r#"const PROGRAM = "agentp""#;
const ENTRY_POINT: &str = "plugins/agentp.js";

/// By their place in the configuration folder. A running OpenCode 2 loads a file as it appears, so each comes after
/// those that it imports.
const FILES: [(&str, &str); 5] = [
    ("skills/opencode-launch/SKILL.md", include_str!("skill.md")),
    ("plugins/agentp/companion.js", include_str!("shim/agentp/companion.js")),
    ("plugins/agentp/listen.js", include_str!("shim/agentp/listen.js")),
    ("plugins/agentp/tui.js", include_str!("shim/agentp/tui.js")),
    (ENTRY_POINT, include_str!("shim/agentp.js")),
];

/// OpenCode's configuration folder. Both generations read the one that the variable names.
pub fn folder() -> PathBuf {
    config::get("OPENCODE_CONFIG_DIR").map_or_else(|| config::config_home().join("opencode"), PathBuf::from)
}

pub fn is_installed() -> bool {
    folder().join(ENTRY_POINT).exists()
}

/// Writes the files that are missing or differ. The shim will run `program`.
pub fn install(program: &Path) -> Result<()> {
    let Some(program) = program.to_str() else { fail!("the path {} is not UTF-8; move agentp", program.display()) };
    let program_line = format!("const PROGRAM = {}", serde_json::Value::from(program));
    let mut changes = Vec::new();
    for (place, source) in FILES {
        let (path, content) = (folder().join(place), marked(&source.replace(PROGRAM, &program_line)));
        match read(&path)? {
            Some(present) if !present.contains(MARK) => {
                fail!("{} is not agentp's; move it away, then install again", path.display())
            }
            Some(present) if present == content => {}
            _ => changes.push((path, content)),
        }
    }
    changes.iter().try_for_each(|(path, content)| {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| store::replace(path, content.as_bytes(), 0o644));
        written.context(|| format!("cannot write {} (fix its folder's permissions)", path.display()))
    })
}

/// Removes our files and nothing else. `false` if there were none.
pub fn uninstall() -> Result<bool> {
    let mut has_removed = false;
    for (place, _) in FILES.iter().rev() {
        let path = folder().join(place);
        if read(&path)?.is_some_and(|it| it.contains(MARK)) {
            store::remove(&path)?;
            has_removed = true;
            if let Some(own_folder) = path.parent().filter(|it| !it.ends_with("plugins")) {
                // It stays while anything is left in it.
                let _ = fs::remove_dir(own_folder);
            }
        }
    }
    Ok(has_removed)
}

fn marked(source: &str) -> String {
    let notice = format!("{MARK}, which overwrites changes. See agentp-plugin(7).");
    // A skill must begin with its front matter, which takes a comment.
    source
        .strip_prefix("---\n")
        .map_or_else(|| format!("// {notice}\n{source}"), |rest| format!("---\n# {notice}\n{rest}"))
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other
            .map(|it| Some(String::from_utf8_lossy(&it).into()))
            .context(|| format!("cannot read {}", path.display())),
    }
}
