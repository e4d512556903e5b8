//! Reads commands as a phone types them: in any letter case, with curly quotes and long dashes.

use crate::opencode::SessionId;
use crate::telegram::User;

/// Stands for the message that was replied to, else the last one.
pub const REPEAT: &str = "!!";
const QUOTES: [char; 9] = ['"', '\'', '`', '“', '”', '„', '‘', '’', '«'];

#[derive(Debug, PartialEq, Eq)]
pub enum Typed<'a> {
    Prompt(&'a str),
    /// The name is in lower case, with hyphens for underscores.
    Command {
        name: String,
        arguments: &'a str,
    },
    /// `//name`: one of OpenCode's own.
    Slash {
        name: String,
        arguments: &'a str,
    },
    ForAnotherBot,
}

/// What merely starts with a slash, such as `/usr/bin` or `// note`, is a prompt.
pub fn parse<'a>(text: &'a str, me: &User) -> Typed<'a> {
    let (word, arguments) = first_word(text.trim_start_matches(['\u{feff}', '\u{200b}']));
    // Two spaces become a full stop, and Telegram still shows a command.
    let bare = word.trim_end_matches(['.', '!', ':', '。']);
    let is_ours = |it: &str| it.split('@').next().is_some_and(|it| super::find(&command_name(it)).is_some());
    let word = if bare.strip_prefix('/').is_some_and(is_ours) { bare } else { word };
    let (word, addressee) = word.split_once('@').map_or((word, None), |(word, bot)| (word, Some(bot)));
    let is_name = |name: &&str, more: &str| {
        name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || more.contains(it))
    };
    let slash = word.strip_prefix("//").filter(|it| is_name(it, "_-:./"));
    let command = word.strip_prefix('/').filter(|it| is_name(it, "_-"));
    match (slash, command) {
        (None, None) => Typed::Prompt(text),
        _ if addressee.is_some_and(|it| !is_name(&it, "_")) => Typed::Prompt(text),
        _ if addressee.is_some_and(|it| !me.username.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(it))) => {
            Typed::ForAnotherBot
        }
        (Some(name), _) => Typed::Slash { name: name.into(), arguments },
        (_, Some(name)) => Typed::Command { name: command_name(name), arguments },
    }
}

fn command_name(typed: &str) -> String {
    typed.to_lowercase().replace('_', "-")
}

/// The first word, and the rest without the space around it.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Like `first_word`, but quotes may hold several words together.
pub fn first_value(text: &str) -> (&str, &str) {
    let quoted = text.trim().strip_prefix(QUOTES).and_then(|it| it.split_once(|it| QUOTES.contains(&it) || it == '»'));
    quoted
        .filter(|(_, rest)| rest.chars().next().is_none_or(char::is_whitespace))
        .map_or_else(|| first_word(text), |(value, rest)| (value, rest.trim()))
}

/// A name that may stand in quotes.
pub fn unquoted(text: &str) -> &str {
    match first_value(text) {
        (value, "") => value,
        _ => text.trim(),
    }
}

/// What follows the keyword, if the text starts with it.
pub fn after_keyword<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    let (word, rest) = first_word(text);
    word.replace('_', "-").eq_ignore_ascii_case(keyword).then_some(rest)
}

/// The name in `--name`, where the two hyphens may have become a dash.
pub fn flag_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix("--").or_else(|| word.strip_prefix(['—', '–']))?;
    Some(name.trim_start_matches('-'))
}

/// Takes a switch out from anywhere, and says whether it was there.
pub fn without_switch(text: &str, name: &str) -> (String, bool) {
    let is_it = |word: &&str| flag_name(word.trim_end()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    let (found, kept): (Vec<_>, Vec<_>) = text.split_inclusive(char::is_whitespace).partition(is_it);
    (kept.concat().trim().into(), !found.is_empty())
}

/// A phone may have given it a capital.
pub fn session_id(typed: &str) -> SessionId {
    SessionId(typed.replacen("Ses_", "ses_", 1))
}

pub fn repeats(text: &str) -> bool {
    text.split_whitespace().any(|it| it == REPEAT)
}

/// Replaces each `!!` that stands alone.
pub fn with_repeat(text: &str, previous: &str) -> String {
    let piece = |it: &str| if it.trim_end() == REPEAT { it.replacen(REPEAT, previous, 1) } else { it.into() };
    text.split_inclusive(char::is_whitespace).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn me() -> User {
        serde_json::from_str(r#"{"id":1,"username":"Our_bot"}"#).unwrap()
    }

    #[test]
    fn commands_are_told_from_text() {
        let command = |name: &str, arguments| Typed::Command { name: name.into(), arguments };
        assert_eq!(parse(" /Force_Switch@our_BOT\n a  b ", &me()), command("force-switch", "a  b"));
        assert_eq!(parse("/note\u{a0}x", &me()), command("note", "x"));
        assert_eq!(parse("//git/Fix it", &me()), Typed::Slash { name: "git/Fix".into(), arguments: "it" });
        assert_eq!(parse("/status@other_bot", &me()), Typed::ForAnotherBot);
        assert_eq!(parse("/Cancel. ", &me()), command("cancel", ""));
        assert_eq!(parse("/note@our_bot: x.", &me()), command("note", "x."));
        for text in ["/tmp: full", "/undo?", "//me@host/share is down", "/pkg@1.2 fails"] {
            assert_eq!(parse(text, &me()), Typed::Prompt(text));
        }
        for text in ["/usr/bin is full", "// a comment", "/* c */", "/", "/a.txt", "a /status"] {
            assert_eq!(parse(text, &me()), Typed::Prompt(text));
        }
    }

    #[test]
    fn a_phones_punctuation_counts_as_the_plain_one() {
        assert_eq!(without_switch("my —Force app", "force"), ("my app".into(), true));
        assert_eq!(first_value("“my app” don’t"), ("my app", "don’t"));
        assert_eq!([unquoted("‘a b’"), unquoted("'tis a b"), unquoted("\"a\" b")], ["a b", "'tis a b", "\"a\" b"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn arguments_arrive_as_typed(arguments in "(?s).*") {
            let text = format!("/queue {arguments}");
            prop_assert_eq!(parse(&text, &me()), Typed::Command { name: "queue".into(), arguments: arguments.trim() });
        }

        #[test]
        fn only_a_lone_repeat_is_replaced(words in prop::collection::vec("[a!é]{1,3}", 0..6)) {
            let expected: Vec<_> = words.iter().map(|it| if it == "!!" { "x !! y" } else { it }).collect();
            prop_assert_eq!(with_repeat(&words.join("\n"), "x !! y"), expected.join("\n"));
        }
    }
}
