//! Whether the settings and the state are private, writable and whole.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Finding, Subject, is_secret};
use crate::error::Result;
use crate::{config, json, process, store, text};

pub const FILES: Subject = Subject("files");

const OTHERS_ACCESS: u32 = 0o077;
const OTHERS_WRITE: u32 = 0o022;

pub fn check() -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(settings());
    let state = store::path("");
    if state.exists() {
        let paths: Vec<_> = [state.clone()].into_iter().chain(store::everything()?).collect();
        let whole = text::shell_quote(&state.to_string_lossy());
        let mut report = |is_wrong: &dyn Fn(&fs::Metadata) -> bool, what: &str, cure: String| {
            // One that has just been removed is no fault.
            let wrong: Vec<_> = paths.iter().filter(|it| it.metadata().is_ok_and(|it| is_wrong(&it))).collect();
            let more = if wrong.len() > 1 { format!(" (and {} more)", wrong.len() - 1) } else { String::new() };
            findings.extend(wrong.first().map(|it| FILES.fault(&format!("{}{more} {what}", it.display()), &cure)));
        };
        let user = process::user_id();
        report(&|it| it.uid() != user, "belongs to another user", format!("run `sudo chown -R {user} {whole}`"));
        report(&|it| it.mode() & OTHERS_ACCESS != 0, "is open to other users", format!("run `chmod -R go= {whole}`"));
        report(&|it| it.mode() & 0o600 != 0o600, "cannot be read and written", format!("run `chmod -R u+rwX {whole}`"));
        findings.extend(
            paths
                .iter()
                .filter(|it| is_damaged(it))
                .map(|it| FILES.fault(&format!("{} is damaged", it.display()), "repair it or move it away")),
        );
        findings.extend(store::scratch().err().map(|error| FILES.failed(&error)));
    }
    if findings.is_empty() {
        findings.push(FILES.fine("the settings and the state are private"));
    }
    Ok(findings)
}

fn settings() -> Option<Finding> {
    let path = config::path();
    let problem = match path.metadata().ok()?.mode() {
        mode if mode & OTHERS_WRITE != 0 => "can be changed by other users",
        mode if mode & OTHERS_ACCESS != 0 && config::from_file().any(|(name, _)| is_secret(name)) => {
            "holds a secret, and other users can read it"
        }
        _ => return None,
    };
    let cure = format!("run `chmod 600 {}`", text::shell_quote(&path.to_string_lossy()));
    Some(FILES.fault(&format!("{} {problem}", path.display()), &cure))
}

fn is_damaged(path: &Path) -> bool {
    let is_json = |bytes: Vec<u8>| json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
    path.extension().is_some_and(|it| it == "json") && fs::read(path).is_ok_and(|it| !is_json(it))
}
