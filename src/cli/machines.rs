//! `ocmux add` and `ocmux remove`: OpenCodes on other machines.

use std::io::{self, IsTerminal};

use super::flags::{Command, Flag, Parsed};
use super::{ocmux, print};
use crate::error::{Context, Result};
use crate::opencode::Endpoint;
use crate::project::address::Address;
use crate::project::machines;
use crate::{process, text};

const DIR: Flag = Flag::new("dir", "DIR", "The project's path there (default: where its server was started)");
pub const ADD: Command =
    Command::new("add", "NAME URL", "Register an OpenCode on another machine; reads its password", &[DIR]);
pub const REMOVE: Command = Command::new("remove", "NAME", "Forget a machine and its password", &[]);

pub fn add(parsed: &Parsed) -> Result<()> {
    let [name, url] = parsed.operands(2)?[..] else { return Err(parsed.misuse("give a name and a URL")) };
    if Address::could_be(name) {
        return Err(parsed.misuse("the name comes before the URL"));
    }
    if ocmux::COMMAND.subcommands.iter().any(|it| it.name == name || it.aliases.contains(&name)) {
        return Err(parsed.misuse(&format!("'{name}' is a command; choose another name")));
    }
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next();
    if authority.is_some_and(|it| it.contains('@')) {
        return Err(parsed.misuse("leave the login out of the URL; the password is read from standard input"));
    }
    let named = Address::parse(url)?.endpoint;
    // This machine's own password must not go there.
    let login = Endpoint { password: password(name)?, ..named };
    let is_exposed = login.url.starts_with("http://") && !login.is_loopback();
    let project = machines::add(name, login, parsed.value(&DIR))?;
    if is_exposed {
        print::note("Note: http is not encrypted, so use this address only on a private network");
    }
    print::out(&format!("Added {}; try `agentp -C {name} Hello`\n", project.directory))
}

pub fn remove(parsed: &Parsed) -> Result<()> {
    let [name] = parsed.operands(1)?[..] else { return Err(parsed.misuse("name the machine")) };
    print::out(&format!("Removed {}; its server and sessions are untouched\n", machines::remove(name)?.directory))
}

/// The first line of standard input.
fn password(name: &str) -> Result<Option<String>> {
    let mut line = String::new();
    let hidden = io::stdin().is_terminal().then(process::HiddenTyping::begin).transpose()?;
    if hidden.is_some() {
        print::note(&format!("Password of OpenCode on {name} (Enter for none):"));
    }
    io::stdin().read_line(&mut line).context(|| "cannot read the password from standard input".into())?;
    Ok(text::normalise(&line).lines().next().filter(|it| !it.is_empty()).map(String::from))
}
