//! Small functions on text that several tools share.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::time::{SystemTime, UNIX_EPOCH};

/// Drops a byte order mark and makes every line end LF.
pub fn normalise(text: &str) -> String {
    text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n")
}

pub fn with_final_newline(mut text: String) -> String {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// Makes control characters visible, so that a terminal shows them instead of obeying them.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_risky = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_risky) {
        return text.into();
    }
    let picture = |c: char| if c < ' ' { char::from_u32(0x2400 + u32::from(c)) } else { None }.unwrap_or('\u{fffd}');
    text.replace("\r\n", "\n").chars().map(|c| if is_risky(c) { picture(c) } else { c }).collect()
}

pub fn is_invisible(letter: char) -> bool {
    matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Every character that the shell would see can be seen here too.
pub fn visible(command: &str) -> String {
    let shown = |it: char| if is_invisible(it) { it.escape_unicode().to_string() } else { it.into() };
    printable(command).chars().map(shown).collect()
}

/// The start of a text on one line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// At most `limit` characters, the last of them `…` if there were more.
pub fn start_of(text: &str, limit: usize) -> String {
    let cut = text.char_indices().nth(limit.saturating_sub(1)).filter(|(at, it)| at + it.len_utf8() < text.len());
    cut.map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}

/// The last `limit` characters, after a `…` if there were more.
pub fn end_of(text: &str, limit: usize) -> String {
    let cut = text.char_indices().nth_back(limit.saturating_sub(1)).filter(|(at, _)| *at > 0);
    cut.map_or_else(|| text.into(), |(at, _)| format!("…{}", &text[at..]))
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Left-aligned columns, two spaces apart.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// One word for a POSIX shell.
pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// `45s`, `2m 30s`, `1h 5m`.
pub fn duration(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn age(then_ms: u64, now_ms: u64) -> String {
    match now_ms.saturating_sub(then_ms) / 60_000 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

/// Unguessable letters and digits, five bits each.
pub fn random_word(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
    let mut bytes = vec![0; length];
    File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut bytes)).expect("/dev/urandom is readable");
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Takes the same time wherever the two differ.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().zip(other.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b)) == 0
}

/// Twelve hex digits that stand for a text in file names and addresses (FNV-1a). Stored, so it must never change.
pub fn short_id(text: &str) -> String {
    let hash = text
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{:012x}", (hash ^ hash >> 48) & 0xffff_ffff_ffff)
}

/// The items called `wanted`: exactly if any is, else in any letter case.
pub fn named<'a, T>(items: &'a [T], wanted: &str, name: impl Fn(&T) -> &str) -> Vec<&'a T> {
    let exact: Vec<_> = items.iter().filter(|item| name(item) == wanted).collect();
    let wanted = wanted.to_lowercase();
    if exact.is_empty() { items.iter().filter(|item| name(item).to_lowercase() == wanted).collect() } else { exact }
}

/// The items called `wanted`, else those whose name contains it.
pub fn matching<'a, T>(items: &'a [T], wanted: &str, name: impl Fn(&T) -> &str) -> Vec<&'a T> {
    let equal = named(items, wanted, &name);
    let wanted = wanted.to_lowercase();
    if equal.is_empty() { items.iter().filter(|it| name(it).to_lowercase().contains(&wanted)).collect() } else { equal }
}

/// More backticks than any run of them in the code.
pub fn fence(code: &str, at_least: usize) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest_run + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn short_ids_are_stable() {
        assert_eq!(short_id("/home/me/app"), "e5f5b8aa0eca");
    }

    #[test]
    fn one_line_squeezes_and_cuts() {
        assert_eq!(one_line("  a\n\tb  ", 3), "a b");
        assert_eq!(one_line("ab cd", 4), "ab …");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn printable_text_has_no_control_sequence(text in "(?s).*") {
            prop_assert!(printable(&text).chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        }

        #[test]
        fn line_ends_do_not_matter(lines in prop::collection::vec("[a-zé ]*", 0..5)) {
            prop_assert_eq!(normalise(&format!("\u{feff}{}", lines.join("\r\n"))), lines.join("\n"));
        }
    }
}
