//! `tgagentp`: the runner with the bot, in the foreground.

use std::ffi::OsString;

use super::flags::{Command, Flag, Parsed};
use super::{print, runner};
use crate::bot::Settings;
use crate::bot::access::{CODE_LIFE, Paired};
use crate::error::{Result, fail};
use crate::project::address::Address;
use crate::runner::Mode;
use crate::telegram::UserId;
use crate::{config, log, process};

const THINK: Flag = Flag::new("think", "", "Show the model's reasoning unless /think says otherwise");
const DEV: Flag = Flag::new("dev", "", "Be verbose, log every message, and allow /shutdown");
const VERBOSE: Flag = Flag::new("verbose", "", "Print debugging lines on standard error");
const PAIR: Command = Command::new("pair", "", "Print a one-time link that lets one more person in", &[]);
const UNPAIR: Command = Command::new("unpair", "ID", "Shut a paired person out", &[]);

pub const COMMAND: Command = Command {
    subcommands: &[&PAIR, &UNPAIR],
    ..Command::new("tgagentp", "[URL|PORT]", "Talk to OpenCode from Telegram", &[THINK, DEV, VERBOSE])
};

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let Some(parsed) = Parsed::read(&COMMAND, arguments)? else { return Ok(()) };
    if parsed.is(&COMMAND) {
        process::prefer_small_memory();
    }
    config::load()?;
    if parsed.is(&PAIR) {
        parsed.operands(0)?;
        let link = Paired::invite(&Settings::api()?.get_me()?)?;
        print::aside(format!(
            "Whoever opens this within {} minutes can run anything as you:",
            CODE_LIFE.as_secs() / 60
        ));
        return print::out(&format!("{link}\n"));
    }
    if parsed.is(&UNPAIR) {
        return unpair(parsed.operands(1)?.first().copied().unwrap_or_default());
    }
    // The Node bot takes a server, and never uses it either.
    if let Some(stray) = parsed.words.iter().chain(&parsed.literal).find(|it| !Address::could_be(it)) {
        return Err(parsed.misuse(&format!("'{stray}' is neither a command nor a server")));
    }
    let is_dev = parsed.has(&DEV);
    log::open(true, is_dev || parsed.has(&VERBOSE))?;
    let settings = Settings { thinks: parsed.has(&THINK), is_dev, ..Settings::read()? };
    runner::serve(Mode { is_foreground: true, has_token: true }, Some(settings))
}

fn unpair(typed: &str) -> Result<()> {
    if let Ok(id) = typed.trim().parse()
        && Paired::remove(UserId(id))?
    {
        print::aside(format!("Unpaired {id}."));
        return Ok(());
    }
    let people: Vec<_> = Paired::read()?.people.iter().map(|it| format!("{} ({})", it.id, it.name)).collect();
    if people.is_empty() {
        fail!("nobody is paired; listed chats are in TGAGENTP_ALLOWED_CHAT_IDS and TELEGRAM_CHAT_ID");
    }
    fail!("'{typed}' is not paired; name one of these ids: {}", people.join(", "))
}
