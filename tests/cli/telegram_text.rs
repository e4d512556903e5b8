//! Markdown on its way to Telegram and back.

use agentp::telegram::{Entity, EntityKind, Formatted, Message, render};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::telegram::check_text;

/// Markup without letters, so that every letter in a generated document is text that has to arrive.
#[rustfmt::skip]
const MARKUP: &[&str] = &[
    " ", " ", "\n", "\n", "\n\n", "\r\n", "\t", "    ", "*", "**", "_", "__", "~", "~~", "`", "\n```\n", "\n> ", "> ",
    "\n- ", "\n  - ", "- [ ] ", "\n1. ", "\n# ", "\n---\n", "[", "![", "]", "](", ")", "]: ", "](http://1.2/3)",
    "](/4)", "<", ">", "\\", "|", "\n|-|-|\n", "\n\n|1|2|\n|-|-:|\n|", "😀", "\u{200b}", "\u{1b}", "\"",
];

fn covered(formatted: &Formatted, entity: &Entity) -> String {
    let units: Vec<u16> = formatted.text.encode_utf16().skip(entity.offset).take(entity.length).collect();
    String::from_utf16(&units).unwrap()
}

fn entities(formatted: &Formatted) -> Vec<String> {
    let describe = |entity| {
        let wire = json!(entity);
        let detail = wire["url"].as_str().or(wire["language"].as_str()).map(|detail| format!("({detail})"));
        format!("{}{}:{}", wire["type"].as_str().unwrap(), detail.unwrap_or_default(), covered(formatted, entity))
    };
    formatted.entities.iter().map(describe).collect()
}

#[track_caller]
fn assert_renders(markdown: &str, text: &str, expected: &[&str]) {
    let rendered = render(markdown);
    assert_eq!(rendered.text, text);
    assert_eq!(entities(&rendered), expected);
}

/// Splits, and checks that Telegram takes every piece and that only blank space went missing.
#[track_caller]
fn checked_split(whole: &Formatted) -> Vec<Formatted> {
    let pieces = whole.split();
    for piece in &pieces {
        assert_eq!(check_text(&piece.text, &json!(piece.entities)), Ok(()), "{piece:?}");
        assert!(piece.text.encode_utf16().count() <= 4096);
    }
    let visible = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '\u{200b}', "");
    assert_eq!(pieces.iter().map(|piece| visible(&piece.text)).collect::<String>(), visible(&whole.text));
    pieces
}

fn incoming(mut fields: Value) -> Message {
    fields["message_id"] = json!(1);
    fields["date"] = json!(1);
    fields["chat"] = json!({"id": 1, "type": "private"});
    serde_json::from_value(fields).unwrap()
}

fn typed(text: &str, entities: &[(&str, usize, usize)]) -> String {
    let to_wire = |(kind, offset, length): &(&str, usize, usize)| json!({"type": kind, "offset": offset, "length": length, "language": "sh", "url": "https://a.example"});
    incoming(json!({"text": text, "entities": entities.iter().map(to_wire).collect::<Value>()})).markdown()
}

#[test]
fn what_only_looks_like_markup_stays() {
    for text in [
        "Vec<u8> and <b>x</b>",
        "<div>\n  a\n</div>",
        "2 * 3 * 4, 2*3*4 and 2**3**4",
        "__init__.py and snake_case_name",
        "one\ntwo\n\nthree",
        "before\n\n[ERROR]: timeout\n[ERROR]: again\n\nafter",
        "#",
    ] {
        assert_renders(text, text, &[]);
    }
}

#[test]
fn styles_and_code_become_entities() {
    assert_renders("# 😀 `a`\n**b *c***", "😀 a\n\nb c", &["bold:😀 ", "code:a", "bold:b ", "bold:c", "italic:c"]);
    assert_renders("`*.rs` ~~or~~ `*.toml`", "*.rs or *.toml", &["code:*.rs", "strikethrough:or", "code:*.toml"]);
    assert_renders("```go,x\n\ta\tb\n```\n---", "    a   b\n\n────────────", &["pre(go):    a   b"]);
    assert_eq!(Formatted::plain("\x1b[1;31mred\x1b[0m\r\n\0").text, "red\n ");
}

#[test]
fn lists_and_quotes_keep_their_shape() {
    assert_renders("3. a\n   - b\n     c\n4. [x] d\n\nend", "3. a\n   ◦ b\n      c\n4. ☑ d\n\nend", &[]);
    assert_renders("- a\n  ```\n  b\n  ```\n- c", "• a\nb\n• c", &["pre:b"]);
    assert_renders("x\n> a\n> > b\n\ny", "x\n\na\n\n> b\n\ny", &["blockquote:a\n\n> b"]);
}

#[test]
fn links_that_telegram_would_refuse_stay_readable() {
    assert_renders("[`a` b](https://a.example/x)", "a b", &["text_link(https://a.example/x):a b"]);
    assert_renders("![](https://a.example)", "https://a.example", &["text_link(https://a.example):https://a.example"]);
    assert_renders("[`a.rs`](a.rs) <a@b.example>", "a.rs a@b.example", &["code:a.rs"]);
    for url in ["src/main.rs", "README.md", "http://localhost:3000", "file:///x", "#top", "tg://user?id=1"] {
        assert_renders(&format!("[x]({url})"), &format!("x ({url})"), &[&format!("code:{url}")]);
    }
}

#[test]
fn tables_are_aligned_and_keep_surplus_cells() {
    let table = "name │     n\n─────┼──────\n日本 │    10\nb    │ x | y";
    assert_renders("|name|n|\n|-|-:|\n|日本|**10**|\n|`b`|x|y|", table, &[&format!("pre:{table}")]);
}

#[test]
fn long_code_is_cut_between_lines_and_stays_code() {
    let code = "    if a < b && c: print(`*.rs`, '😀')\n".repeat(300);
    let pieces = checked_split(&render(&format!("```py\n{code}```")));
    assert_eq!(pieces.len(), 3);
    for piece in &pieces {
        assert_eq!(entities(piece), [format!("pre(py):{}", piece.text)]);
    }
    assert_eq!(pieces.iter().map(|piece| piece.text.clone() + "\n").collect::<String>(), code);
}

#[test]
fn every_limit_splits() {
    assert_eq!(checked_split(&Formatted::plain("x".repeat(4096))).len(), 1);
    assert_eq!(checked_split(&Formatted::plain("x".repeat(4095) + "😀"))[1].text, "😀");
    assert_eq!(checked_split(&Formatted::plain(format!("a{}b", "\n".repeat(10_000)))).len(), 2);
    assert_eq!(checked_split(&Formatted::plain(" \n\u{200b}")), []);
    for (markdown, count) in [("`a` ".into(), 250), (format!("[a](https://a.example/{}) ", "x".repeat(900)), 30)] {
        let pieces = checked_split(&render(&str::repeat(&markdown, count)));
        assert_eq!(pieces.iter().map(|piece| piece.entities.len()).sum::<usize>(), count);
    }
}

#[test]
fn what_the_user_typed_comes_back() {
    assert_eq!(typed("😀 init a", &[("italic", 3, 4), ("bold", 8, 1)]), "😀 __init__ **a**");
    assert_eq!(typed("a`b /go", &[("code", 0, 3), ("bot_command", 4, 3)]), "``a`b`` /go");
    assert_eq!(typed("run ls now", &[("pre", 4, 2)]), "run \n```sh\nls\n```\n now");
    assert_eq!(typed("run\nls\nnow", &[("pre", 4, 2)]), "run\n```sh\nls\n```\nnow");
    assert_eq!(typed("a b", &[("bold", 0, 2), ("text_link", 2, 1), ("bold", 2, 1)]), "**a [b](https://a.example)**");
    assert_eq!(typed("a\nb\nc", &[("bold", 0, 1), ("expandable_blockquote", 0, 3)]), "> **a**\n> b\nc");
}

#[test]
fn a_rich_message_is_read_as_markdown() {
    let blocks = json!([
        {"type": "heading", "text": "Plan"},
        {"type": "new_kind", "text": ["use ", {"type": "code", "text": "ls"}]},
        {"type": "list", "items": [{"blocks": [{"type": "paragraph", "text": "one"}]}]},
        {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}]]},
        {"type": "blockquote", "blocks": [{"type": "pre", "language": "sh", "text": "pwd"}]},
    ]);
    let markdown = incoming(json!({"rich_message": {"blocks": blocks}})).markdown();
    assert_eq!(markdown, "# Plan\n\nuse `ls`\n\n- one\n\n| a | b |\n\n> ```sh\n> pwd\n> ```");
}

fn document() -> impl Strategy<Value = String> {
    let token = prop_oneof![3 => select(MARKUP).prop_map(String::from), 2 => "[a-cé日]{1,6}"];
    (prop::collection::vec(token, 0..60), select(&[1, 1, 1, 80][..])).prop_map(|(tokens, n)| tokens.concat().repeat(n))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rendering_loses_no_letter_and_splits_into_valid_messages(markdown in document()) {
        // What follows an opening fence names a language, and is not text.
        let markdown = markdown.replace("```", "\n```\n").replace("~~~", "\n~~~\n");
        let rendered = render(&markdown);
        checked_split(&rendered);
        let mut shown = rendered.text;
        for entity in rendered.entities {
            if let EntityKind::TextLink { url } = entity.kind {
                shown.push_str(&url);
            }
        }
        for letter in ['a', 'b', 'c', 'é', '日'] {
            prop_assert!(shown.matches(letter).count() >= markdown.matches(letter).count(), "{shown:?}");
        }
    }

    #[test]
    fn splitting_keeps_code_as_code(parts in prop::collection::vec(("[a-c😀 \t\n]{0,9}", 1..900usize, 0..5), 0..8)) {
        let whole = parts.iter().fold(Formatted::default(), |so_far, (text, repeats, style)| match style {
            0 => so_far.text(text.repeat(*repeats)),
            1 => so_far.bold(text.repeat(*repeats)),
            2 => so_far.pre(text.repeat(*repeats), "rust"),
            3 => (0..*repeats / 8).fold(so_far, |so_far, _| so_far.code(text).italic(text)),
            _ => so_far.append(Formatted::plain(text).code(text.repeat(*repeats))),
        });
        let code = |formatted: &Formatted| {
            let is_code = |entity: &&Entity| matches!(entity.kind, EntityKind::Code | EntityKind::Pre { .. });
            let code: String = formatted.entities.iter().filter(is_code).map(|e| covered(formatted, e)).collect();
            code.replace([' ', '\n'], "")
        };
        prop_assert_eq!(checked_split(&whole).iter().map(code).collect::<String>(), code(&whole));
    }

    #[test]
    fn any_entities_leave_the_incoming_text_whole(
        text in "[A-Cé😀`\n ]{0,20}",
        entities in prop::collection::vec((
            select(&["bold", "italic", "code", "pre", "text_link", "blockquote", "new_kind"][..]),
            0..30usize,
            prop_oneof![9 => 0..30usize, 1 => Just(usize::MAX)],
        ), 0..8),
    ) {
        let content = |text: &str| text.replace(|c| !"ABCé😀".contains(c), "");
        prop_assert_eq!(content(&typed(&text, &entities)), content(&text));
    }
}
