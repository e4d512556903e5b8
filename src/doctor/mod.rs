//! Checks everything that the tools depend on, and names the cure for each fault. It starts and repairs nothing.

mod files;
mod page;
mod programs;
mod servers;
mod services;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::project::leftovers::{self, Leftover};
use crate::{config, launch, store, threads};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Fine,
    /// Optional, and not set up.
    Off,
    /// It works, but may not be what the user wants.
    Note,
    Fault,
}

#[derive(Serialize)]
pub struct Finding {
    pub subject: &'static str,
    pub state: State,
    pub detail: String,
    pub cure: Option<String>,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Fine => "ok",
            State::Off => "off",
            State::Note => "note",
            State::Fault => "fault",
        }
    }
}

impl Serialize for State {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// What a finding is about.
#[derive(Clone, Copy)]
struct Subject(&'static str);

impl Subject {
    fn fine(self, detail: &str) -> Finding {
        Finding { subject: self.0, state: State::Fine, detail: detail.into(), cure: None }
    }

    fn off(self, detail: &str, cure: &str) -> Finding {
        Finding { state: State::Off, ..self.fault(detail, cure) }
    }

    fn note(self, detail: &str, cure: &str) -> Finding {
        Finding { state: State::Note, ..self.fault(detail, cure) }
    }

    fn fault(self, detail: &str, cure: &str) -> Finding {
        Finding { subject: self.0, state: State::Fault, detail: detail.into(), cure: Some(cure.into()) }
    }

    /// Our errors end in what to do next.
    fn failed(self, error: &Error) -> Finding {
        let (detail, cure) =
            error.message.split_once("; ").unwrap_or((&error.message, "put that right, and try again"));
        self.fault(detail, cure)
    }
}

type Check = fn() -> Result<Vec<Finding>>;

const CHECKS: [(Subject, Check); 10] = [
    (programs::OPENCODE, programs::opencode),
    (programs::TMUX, programs::tmux),
    (programs::GIT, programs::git),
    (servers::SERVER, servers::check),
    (programs::PLUGIN, programs::plugin),
    (services::RUNNER, services::runner),
    (services::BOT, services::bot),
    (page::PAGE, page::check),
    (files::FILES, files::check),
    (LEFTOVERS, check_leftovers),
];

const LEFTOVERS: Subject = Subject("leftovers");

/// It reads the settings itself, since they may be what is wrong.
pub fn examine() -> Vec<Finding> {
    let settings = config::load().err().map(|error| Subject("settings").failed(&error));
    let mut findings = Vec::from_iter(settings);
    for ((subject, _), outcome) in CHECKS.into_iter().zip(threads::map(CHECKS, |(_, check)| check())) {
        let outcome = outcome.unwrap_or_else(|| Err(Error::failed("agentp has a bug; please report it")));
        findings.extend(outcome.unwrap_or_else(|error| vec![subject.failed(&error)]));
    }
    findings.iter_mut().flat_map(|it| it.cure.iter_mut().chain([&mut it.detail])).for_each(mask);
    findings
}

/// No finding is worded with a secret, but one may quote what another program printed.
fn mask(words: &mut String) {
    /// Masking a shorter one would garble ordinary words, and so give it away.
    const SHORTEST: usize = 6;
    let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in own.chain(config::from_file().map(|(name, value)| (name.clone(), value.clone()))) {
        if is_secret(&name) && value.trim().len() >= SHORTEST {
            *words = words.replace(value.trim(), "***");
        }
    }
}

fn is_secret(variable: &str) -> bool {
    ["TOKEN", "PASSWORD", "KEY", "SECRET"].iter().any(|it| variable.ends_with(it))
}

fn check_leftovers() -> Result<Vec<Finding>> {
    let (orphans, stale): (Vec<_>, Vec<_>) = leftovers()?.into_iter().partition(|it| it.is_process);
    let cure = "run `agentp doctor clean`";
    let mut findings: Vec<_> =
        orphans.iter().map(|it| LEFTOVERS.fault(&format!("{} is running", it.name), cure)).collect();
    findings.extend((!stale.is_empty()).then(|| LEFTOVERS.note(&format!("stale entries: {}", stale.len()), cure)));
    Ok(findings)
}

/// What `doctor clean` removes.
pub fn leftovers() -> Result<Vec<Leftover>> {
    let mut all = leftovers::find()?;
    for (record, server) in launch::find::deleted()? {
        let name = format!("the record of {}, which was deleted", record.id);
        all.push(Leftover::entry(name, move || launch::forget(&server, &record.id)));
    }
    for path in store::everything()?.into_iter().filter(|it| store::is_abandoned_draft(it)) {
        all.push(Leftover::entry(format!("{}, which was half written", path.display()), move || store::remove(&path)));
    }
    Ok(all)
}
