//! Tables of commands and flags, and the one parser that reads them.

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, stdin};

use lexopt::Arg;

use super::print;
use crate::error::{Error, Result, fail};
use crate::text;

pub struct Command {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// What follows the name and the options in a usage line.
    pub operands: &'static str,
    pub about: &'static str,
    pub flags: &'static [Flag],
    pub subcommands: &'static [&'static Command],
}

impl Command {
    pub const fn new(
        name: &'static str,
        operands: &'static str,
        about: &'static str,
        flags: &'static [Flag],
    ) -> Command {
        Command { name, aliases: &[], operands, about, flags, subcommands: &[] }
    }

    pub fn all_flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.flags.iter().chain(&[HELP, VERSION])
    }

    fn flag(&self, long: &str) -> Option<&'static Flag> {
        let flags: Vec<_> = self.all_flags().collect();
        let [only] = text::named(&flags, long, |it| it.long)[..] else { return None };
        Some(only)
    }

    fn help(&self, path: &str) -> String {
        let mut help =
            format!("{}\n\nUsage: {}\n", self.about, format!("{path} [OPTIONS] {}", self.operands).trim_end());
        let command_row = |it: &&Command| [format!("  {} {}", it.name, it.operands), it.about.into()];
        if !self.subcommands.is_empty() {
            help +=
                &format!("\nCommands:\n{}", text::table(&self.subcommands.iter().map(command_row).collect::<Vec<_>>()));
        }
        let flag_row = |it: &Flag| {
            let short = it.short.map_or_else(|| "    ".into(), |letter| format!("-{letter}, "));
            [format!("  {short}--{} {}", it.long, it.value), it.help.into()]
        };
        let tool = path.split(' ').next().unwrap_or(path);
        format!(
            "{help}\nOptions:\n{}\nSee `man {tool}`.\n",
            text::table(&self.all_flags().map(flag_row).collect::<Vec<_>>())
        )
    }
}

#[derive(PartialEq, Eq)]
pub struct Flag {
    pub long: &'static str,
    pub short: Option<char>,
    /// The name of its value; empty for a switch.
    pub value: &'static str,
    pub help: &'static str,
}

impl Flag {
    pub const fn new(long: &'static str, value: &'static str, help: &'static str) -> Flag {
        Flag { long, short: None, value, help }
    }

    pub const fn short(self, letter: char) -> Flag {
        Flag { short: Some(letter), ..self }
    }
}

const HELP: Flag = Flag::new("help", "", "Show this help").short('h');
const VERSION: Flag = Flag::new("version", "", "Show the version");

/// A command line as it was typed.
pub struct Parsed {
    pub command: &'static Command,
    /// The tool and its subcommands, as in a usage line.
    path: String,
    flags: Vec<(&'static Flag, String)>,
    pub words: Vec<String>,
    /// The words after `--`.
    pub literal: Vec<String>,
}

impl Parsed {
    /// `None` when it only asked for the help or the version, which has been printed.
    pub fn read(tool: &'static Command, arguments: Vec<OsString>) -> Result<Option<Parsed>> {
        // Nobody who types `agentp help` means to ask the model. In a filter it may be an instruction.
        let is_bare_help = arguments == ["help"] && stdin().is_terminal();
        let parsed = Parsed::parse(tool, arguments)?;
        if is_bare_help || parsed.has(&HELP) {
            return print::out(&parsed.command.help(&parsed.path)).map(|()| None);
        }
        if parsed.has(&VERSION) {
            return print::out(concat!(env!("CARGO_PKG_VERSION"), "\n")).map(|()| None);
        }
        Ok(Some(parsed))
    }

    fn parse(tool: &'static Command, arguments: Vec<OsString>) -> Result<Parsed> {
        let mut parsed =
            Parsed { command: tool, path: tool.name.into(), flags: Vec::new(), words: Vec::new(), literal: Vec::new() };
        let mut parser = lexopt::Parser::from_args(arguments);
        loop {
            if let Some(mut raw) = parser.try_raw_args() {
                if raw.next_if(|it| it == "--").is_some() {
                    parsed.literal = raw.map(utf8).collect::<Result<_>>()?;
                    break;
                }
                // A sentence may start with a dash; a flag's name has no spaces.
                let is_sentence =
                    |it: &OsStr| it.to_string_lossy().split('=').next().is_some_and(|it| it.contains(' '));
                if let Some(sentence) = raw.next_if(is_sentence) {
                    parsed.words.push(utf8(sentence)?);
                    continue;
                }
            }
            let (flag, typed) = match parser.next().map_err(|error| parsed.misuse(&error.to_string()))? {
                None => break,
                Some(Arg::Value(word)) => {
                    parsed.take_word(utf8(word)?)?;
                    continue;
                }
                Some(Arg::Long(name)) => (parsed.nearby().find_map(|it| it.flag(name)), format!("--{name}")),
                Some(Arg::Short(letter)) => (
                    parsed.nearby().flat_map(Command::all_flags).find(|it| it.short == Some(letter)),
                    format!("-{letter}"),
                ),
            };
            let flag = flag.ok_or_else(|| parsed.unknown(&typed))?;
            let value = if flag.value.is_empty() { Some(String::new()) } else { parsed.value_for(&mut parser)? };
            parsed.flags.push((flag, value.ok_or_else(|| parsed.misuse(&format!("{typed} needs a {}", flag.value)))?));
        }
        match parsed.flags.iter().find(|(flag, _)| parsed.command.flag(flag.long).is_none()) {
            Some((stray, _)) => Err(parsed.misuse(&format!("--{} does not go with `{}`", stray.long, parsed.path))),
            None => Ok(parsed),
        }
    }

    /// Flags may come before the subcommand that they belong to.
    fn nearby(&self) -> impl Iterator<Item = &'static Command> {
        [self.command].into_iter().chain(self.command.subcommands.iter().copied())
    }

    fn value_for(&self, parser: &mut lexopt::Parser) -> Result<Option<String>> {
        let is_flag = |it: &String| it.strip_prefix("--").is_some_and(|name| self.command.flag(name).is_some());
        Ok(parser.value().ok().map(utf8).transpose()?.filter(|it| !it.trim().is_empty() && !is_flag(it)))
    }

    fn take_word(&mut self, word: String) -> Result<()> {
        let undashed = word.strip_prefix(['—', '–']).map(|it| it.trim_start_matches('-'));
        if let Some(flag) = undashed.and_then(|name| self.nearby().find_map(|it| it.flag(name))) {
            return Err(self.misuse(&format!("'{word}' starts with a typographic dash; type --{}", flag.long)));
        }
        let takes_the_flags = |it: &Command| self.flags.iter().all(|(flag, _)| it.flag(flag.long).is_some());
        let is_named = |it: &Command| it.name == word || it.aliases.contains(&word.as_str());
        match self.command.subcommands.iter().find(|it| self.words.is_empty() && is_named(it) && takes_the_flags(it)) {
            Some(subcommand) => (self.command, self.path) = (subcommand, format!("{} {}", self.path, subcommand.name)),
            None => self.words.push(word),
        }
        Ok(())
    }

    fn unknown(&self, typed: &str) -> Error {
        self.misuse(&format!("unknown option {typed}"))
    }

    pub fn misuse(&self, what: &str) -> Error {
        Error::failed(format!("{what}; see `{} --help`", self.path))
    }

    pub fn is(&self, command: &Command) -> bool {
        self.command.name == command.name
    }

    /// Whether it is this subcommand of the tool, or one below that.
    pub fn is_within(&self, command: &Command) -> bool {
        self.path.split(' ').nth(1) == Some(command.name)
    }

    pub fn has(&self, flag: &Flag) -> bool {
        self.value(flag).is_some()
    }

    pub fn value(&self, flag: &Flag) -> Option<&str> {
        self.values(flag).last()
    }

    pub fn values(&self, flag: &Flag) -> impl Iterator<Item = &str> {
        let long = flag.long;
        self.flags.iter().filter(move |(it, _)| it.long == long).map(|(_, value)| value.as_str())
    }

    /// Of flags that undo each other, the one given last.
    pub fn last_of(&self, flags: &[Flag]) -> Option<&'static Flag> {
        self.flags.iter().rev().map(|&(flag, _)| flag).find(|it| flags.contains(it))
    }

    pub fn refuse_together(&self, one: &Flag, others: &[Flag]) -> Result<()> {
        match others.iter().find(|other| self.has(one) && self.has(other)) {
            Some(other) => Err(self.misuse(&format!("--{} and --{} cannot be used together", one.long, other.long))),
            None => Ok(()),
        }
    }

    /// All operands, of which there may be at most `most`.
    pub fn operands(&self, most: usize) -> Result<Vec<&str>> {
        let operands: Vec<_> = self.words.iter().chain(&self.literal).map(String::as_str).collect();
        match operands.get(most) {
            Some(extra) if self.path.starts_with("agentp ") => {
                let words = self.path.trim_start_matches("agentp ");
                fail!(
                    "`{}` does not take '{extra}'; to send these words to the agent, write `agentp -- {words} …`",
                    self.path
                )
            }
            Some(extra) => Err(self.misuse(&format!("'{extra}' is one argument too many"))),
            None => Ok(operands),
        }
    }
}

fn utf8(argument: OsString) -> Result<String> {
    argument
        .into_string()
        .map_err(|it| Error::failed(format!("the argument {} is not UTF-8; convert it", it.display())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cli::TOOLS;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_follows_two_dashes_is_kept(before in prop::collection::vec("-{0,2}[a-zC= é]{0,4}", 0..3), after in prop::collection::vec(".*", 0..4)) {
            let arguments = before.iter().map(String::as_str).chain(["x", "--"]).chain(after.iter().map(String::as_str));
            if let Ok(parsed) = Parsed::parse(TOOLS[0].command, arguments.map(Into::into).collect()) {
                prop_assert!(parsed.literal.ends_with(&after));
            }
        }
    }
}
