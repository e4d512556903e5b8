//! `agentp web`: turns the page on and off.

use std::time::Duration;

use super::flags::{Command, Parsed};
use super::print;
use crate::error::{Error, Kind, Result};
use crate::runner::control;
use crate::web::address::{self, Address};
use crate::web::{self, logins};

const OFF: Command = Command::new("off", "", "Stop serving the page, and sign every browser out", &[]);
const LOGOUT: Command = Command::new("logout", "", "Sign every browser out", &[]);

pub const COMMAND: Command = Command {
    subcommands: &[&OFF, &LOGOUT],
    ..Command::new("web", "[COMMAND]", "Turn on the page for phones and browsers, and print a sign-in link", &[])
};

const PATIENCE: Duration = Duration::from_secs(10);

pub fn run(parsed: &Parsed) -> Result<()> {
    parsed.operands(0)?;
    if parsed.is(&LOGOUT) {
        print::aside(format!("Sign-ins revoked: {}.", logins::revoke_all()?));
    } else if parsed.is(&OFF) {
        address::forget()?;
        let revoked = logins::revoke_all();
        control::running()?.map_or(Ok(()), |runner| runner.call(web::OFF, &(), PATIENCE))?;
        revoked?;
        print::aside("The page is off.".into());
    } else {
        let address = Address::wanted()?;
        let link: String = control::ensure()?.call(web::ON, &address, PATIENCE).map_err(outdated)?;
        print::out(&format!("{link}\n"))?;
        print::aside("The link works once, within 10 minutes. `agentp web off` ends the page.".into());
        if link.starts_with("http://127.") {
            print::aside("It opens on this machine only. `man agentp-web` says how a phone reaches it.".into());
        }
        if !address.listen.ip().is_loopback() && !address.is_secure() {
            print::note("Warning: the page is not encrypted; use it only on a private network such as a VPN");
        }
    }
    Ok(())
}

fn outdated(error: Error) -> Error {
    match error.kind {
        Kind::NotFound => Error::failed("the runner is an older agentp; run `agentp runner stop`, and try again"),
        _ => error,
    }
}
