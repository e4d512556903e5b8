//! The shapes in which an answer is printed.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::json;

use crate::logbook::{AGENT_RULER, CLOSING_RULER, USER_RULER};
use crate::opencode::history::Exchange;
use crate::opencode::turn::Answer;
use crate::text::with_final_newline;

#[derive(Default, Clone, Copy)]
pub struct Format {
    pub logbook: bool,
    pub all_steps: bool,
    pub code_only: bool,
    pub json: bool,
}

impl Format {
    /// The part of a turn that was asked for.
    pub fn text(self, answer: &Answer) -> String {
        self.pick(if self.all_steps { answer.all_text() } else { answer.final_text().into() })
    }

    fn pick(self, text: String) -> String {
        if self.code_only { fenced_code(&text).unwrap_or(text) } else { text }
    }

    /// What stands before the answer.
    pub fn opening(self, prompt: &str) -> String {
        if self.logbook {
            format!("{USER_RULER}{}{AGENT_RULER}", with_final_newline(prompt.into()))
        } else {
            String::new()
        }
    }

    pub fn closing(self) -> &'static str {
        if self.logbook { CLOSING_RULER } else { "" }
    }

    pub fn history(self, exchanges: &[Exchange]) -> String {
        let entry = |Exchange { prompt, answer }: &Exchange| match self.pick(answer.clone()) {
            text if self.json => format!("{}\n", json!({"type": "exchange", "prompt": prompt, "text": text})),
            text => self.opening(prompt) + &with_final_newline(text) + self.closing(),
        };
        exchanges.iter().map(entry).collect::<Vec<_>>().join(if self.logbook { "\n" } else { "" })
    }
}

/// The contents of all fenced blocks, if there is one.
fn fenced_code(markdown: &str) -> Option<String> {
    let (mut code, mut is_inside) = (None::<String>, false);
    for event in Parser::new(markdown) {
        match (event, &mut code) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), _) => {
                (code, is_inside) = (code.or(Some(String::new())), true)
            }
            (Event::End(TagEnd::CodeBlock), _) => is_inside = false,
            (Event::Text(text), Some(code)) if is_inside => code.push_str(&text),
            _ => {}
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::fenced_code;

    #[test]
    fn only_fences_count_as_code() {
        assert_eq!(fenced_code("text\n\n    indented\n\n`inline`"), None);
        assert_eq!(
            fenced_code("1. Step\n   ```\n     a\n   ```\n\n~~~\nb\n~~~\n````md\n```\n````").unwrap(),
            "  a\nb\n```\n"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn code_comes_out_as_it_went_in(blocks in prop::collection::vec(r"([ \t]{0,5}[a-zé<>*#&\\~-]{0,6}\n){1,4}", 1..4)) {
            let markdown: String = blocks.iter().map(|code| format!("Some *text*:\n```py\n{code}```\n")).collect();
            prop_assert_eq!(fenced_code(&markdown), Some(blocks.concat()));
        }
    }
}
