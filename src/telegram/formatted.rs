//! Text with its formatting beside it, so that nothing in the text can be taken for markup.

use serde::{Deserialize, Serialize};

use super::entity::{Entity, EntityKind, utf16_len};

const TAB_STOP: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[must_use]
pub struct Formatted {
    pub text: String,
    pub entities: Vec<Entity>,
}

impl Formatted {
    pub fn plain(text: impl AsRef<str>) -> Formatted {
        Formatted::default().text(text)
    }

    pub fn text(mut self, text: impl AsRef<str>) -> Formatted {
        push_clean(&mut self.text, text.as_ref());
        self
    }

    pub fn bold(self, text: impl AsRef<str>) -> Formatted {
        self.marked(EntityKind::Bold, text.as_ref())
    }

    pub fn italic(self, text: impl AsRef<str>) -> Formatted {
        self.marked(EntityKind::Italic, text.as_ref())
    }

    pub fn code(self, text: impl AsRef<str>) -> Formatted {
        self.marked(EntityKind::Code, text.as_ref())
    }

    /// A code block. `language` may be empty.
    pub fn pre(self, text: impl AsRef<str>, language: &str) -> Formatted {
        self.marked(EntityKind::pre(language), text.as_ref())
    }

    pub fn append(mut self, other: Formatted) -> Formatted {
        let shift = utf16_len(&self.text);
        self.text.push_str(&other.text);
        self.entities.extend(other.entities.into_iter().map(|e| Entity { offset: e.offset + shift, ..e }));
        self
    }

    fn marked(self, kind: EntityKind, text: &str) -> Formatted {
        let mut piece = Formatted::plain(text);
        if !piece.text.is_empty() {
            piece.entities.push(Entity { kind, offset: 0, length: utf16_len(&piece.text) });
        }
        self.append(piece)
    }
}

impl From<&str> for Formatted {
    fn from(text: &str) -> Formatted {
        Formatted::plain(text)
    }
}

impl From<String> for Formatted {
    fn from(text: String) -> Formatted {
        Formatted::plain(text)
    }
}

/// Appends text in a form that survives Telegram, which turns tabs and control characters into single spaces.
pub(super) fn push_clean(out: &mut String, text: &str) {
    let (mut line_start, mut rest) = (out.len(), text);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\r' if rest.starts_with('\n') => {}
            '\n' | '\r' | '\u{2028}' | '\u{2029}' => {
                out.push('\n');
                line_start = out.len();
            }
            '\t' => {
                let column = out[line_start..].chars().count();
                out.push_str(&" ".repeat(TAB_STOP - column % TAB_STOP));
                line_start = out.len(); // Counting on from a tab stop gives the same stops.
            }
            '\x1b' => match after_colour_code(rest) {
                Some(after) => rest = after,
                None => out.push(' '),
            },
            c if c.is_ascii_control() => out.push(' '),
            c => out.push(c),
        }
    }
}

fn after_colour_code(after_escape: &str) -> Option<&str> {
    after_escape.strip_prefix('[')?.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m')
}

/// Whether Telegram would refuse the text as empty.
pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(|c| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{30a}' | '\u{333}' | '\u{33f}')
            || matches!(c, '\u{180e}' | '\u{2800}' | '\u{feff}' | '\u{fffc}')
    })
}
