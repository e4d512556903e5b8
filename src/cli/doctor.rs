//! `agentp doctor`.

use serde_json::json;

use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::doctor::{self, State};
use crate::error::{Result, fail};
use crate::{config, text};

const JSON: Flag = Flag::new("json", "", "Print a JSON object");
const CLEAN: Command = Command::new("clean", "", "Remove stale entries, and end our own orphaned servers", &[JSON]);
pub const COMMAND: Command = Command {
    subcommands: &[&CLEAN],
    ..Command::new("doctor", "[clean]", "Check the whole set-up, and name the cure for each fault", &[JSON])
};

pub fn run(parsed: &Parsed) -> Result<()> {
    parsed.operands(0)?;
    if parsed.is(&CLEAN) { clean(parsed.has(&JSON)) } else { examine(parsed.has(&JSON)) }
}

fn examine(is_json: bool) -> Result<()> {
    let findings = doctor::examine();
    let faults = findings.iter().filter(|it| it.state == State::Fault).count();
    if is_json {
        print::json(&json!({"version": env!("CARGO_PKG_VERSION"), "ok": faults == 0, "checks": findings}))?;
    } else {
        let mut rows = vec![["ok".into(), "agentp".into(), env!("CARGO_PKG_VERSION").into()]];
        for it in &findings {
            let state = if it.state == State::Fault { "FAULT" } else { it.state.name() };
            rows.push([state.into(), it.subject.into(), text::one_line(&it.detail, 1000)]);
            rows.extend(it.cure.iter().map(|cure| [String::new(), String::new(), format!("→ {cure}")]));
        }
        print::out(&text::table(&rows))?;
    }
    match faults {
        0 => Ok(()),
        1 => fail!("1 fault was found; its cure is given with it"),
        _ => fail!("{faults} faults were found; the cure is given with each"),
    }
}

fn clean(is_json: bool) -> Result<()> {
    config::load()?;
    let (mut removed, mut failed) = (Vec::new(), Vec::new());
    for leftover in doctor::leftovers()? {
        match (leftover.remove)() {
            Ok(()) if is_json => removed.push(leftover.name),
            Ok(()) => {
                print::out(&format!("{} {}\n", if leftover.is_process { "Ended" } else { "Removed" }, leftover.name))?;
                removed.push(leftover.name);
            }
            Err(error) => failed.push(format!("{}: {error}", leftover.name)),
        }
    }
    if is_json {
        print::json(&json!({"removed": removed, "failed": failed}))?;
    } else if removed.is_empty() && failed.is_empty() {
        print::out("Nothing to clean.\n")?;
    }
    if failed.is_empty() { Ok(()) } else { fail!("could not remove:\n  {}", failed.join("\n  ")) }
}
