//! The plugin: a JavaScript shim in OpenCode's configuration folder, and what it tells us.

pub mod entries;
pub(super) mod remote;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Kind, Result, fail};
use crate::{config, json, store};

/// Set for the TUI in a project's window, to the project's directory.
pub const WINDOW_VARIABLE: &str = "AGENTP_WINDOW";

/// Tells our files from a user's own of the same name.
const MARK: &str = "Written by `agentp plugin install`";
const PROGRAM: &str = "const PROGRAM = ";
const ENTRY_POINT: &str = "plugins/agentp.js";

/// By their place in the configuration folder. A running OpenCode 2 loads a file as it appears, so each comes after
/// those that it imports.
const FILES: [(&str, &str); 6] = [
    ("skills/opencode-launch/SKILL.md", include_str!("skill.md")),
    ("plugins/agentp/companion.js", include_str!("shim/agentp/companion.js")),
    ("plugins/agentp/delegation.js", include_str!("shim/agentp/delegation.js")),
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
    let mut changes = Vec::new();
    for (path, content) in files_for(program) {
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

fn files_for(program: &str) -> Vec<(PathBuf, String)> {
    let line = |program: &str| format!("{PROGRAM}{}", serde_json::Value::from(program));
    let file = |(place, source): &(&str, &str)| {
        (folder().join(place), marked(&source.replace(&line("agentp"), &line(program))))
    };
    FILES.iter().map(file).collect()
}

/// Fails unless the installed files are this version's and their program is there. With none, it is `Kind::NotFound`.
pub fn check() -> Result<()> {
    let present = FILES.iter().map(|(place, _)| read(&folder().join(place))).collect::<Result<Vec<_>>>()?;
    let mut ours = present.iter().flatten().filter(|it| it.contains(MARK)).peekable();
    if ours.peek().is_none() {
        return Err(Error::new(Kind::NotFound, "the plugin is not installed"));
    }
    let quoted = ours.flat_map(|it| it.lines()).find_map(|it| it.strip_prefix(PROGRAM));
    let program: String = quoted.and_then(|it| json::from_str(it).ok()).unwrap_or_default();
    if let Some(((path, _), _)) =
        files_for(&program).iter().zip(&present).find(|((_, due), it)| it.as_ref() != Some(due))
    {
        fail!("{} is missing, edited or from another version", path.display());
    }
    if !Path::new(&program).is_file() {
        fail!("it runs {program}, which is gone");
    }
    Ok(())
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
