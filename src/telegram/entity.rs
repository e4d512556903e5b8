//! Formatting ranges. Telegram counts UTF-16 units and Rust counts bytes; only this file converts.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::order;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entity {
    #[serde(flatten)]
    pub kind: EntityKind,
    pub offset: usize,
    pub length: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EntityKind {
    Bold,
    Italic,
    Underline,
    Strikethrough,
    Spoiler,
    Code,
    Pre {
        #[serde(default, skip_serializing_if = "String::is_empty")]
        language: String,
    },
    TextLink {
        url: String,
    },
    #[serde(alias = "expandable_blockquote")]
    Blockquote,
    /// Only ever received: mentions, commands and the like, which add nothing to the text.
    #[serde(other)]
    Other,
}

impl EntityKind {
    /// An implausible language is left out, as it would count against the size limit of entities.
    pub(super) fn pre(language: &str) -> EntityKind {
        let plausible = language.len() <= 64 && language.chars().all(|c| c.is_ascii_graphic());
        EntityKind::Pre { language: if plausible { language.into() } else { String::new() } }
    }
}

/// An entity measured in bytes.
pub(super) struct Span {
    pub kind: EntityKind,
    pub range: Range<usize>,
}

/// Sorted, outer first. Ranges are moved onto character boundaries inside the text, and empty ones go.
pub(super) fn to_spans(text: &str, entities: &[Entity]) -> Vec<Span> {
    let ends = |entity: &Entity| [entity.offset, entity.offset.saturating_add(entity.length)];
    let bytes = translate(text, entities.iter().flat_map(ends), char::len_utf16, char::len_utf8);
    let mut spans = Vec::new();
    for entity in entities {
        let [start, end] = ends(entity).map(|units| bytes[&units]);
        if start < end {
            spans.push(Span { kind: entity.kind.clone(), range: start..end });
        }
    }
    order::sort_by_key(&mut spans, |span| (span.range.start, usize::MAX - span.range.end, depth(&span.kind)));
    spans
}

pub(super) fn to_entities(text: &str, spans: Vec<Span>) -> Vec<Entity> {
    let ends = spans.iter().flat_map(|span| [span.range.start, span.range.end]);
    let units = translate(text, ends, char::len_utf8, char::len_utf16);
    let to_entity = |Span { kind, range }| {
        let offset = units[&range.start];
        Entity { kind, offset, length: units[&range.end] - offset }
    };
    spans.into_iter().filter(|span| !span.range.is_empty()).map(to_entity).collect()
}

pub(super) fn utf16_len(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

/// Which of two entities with the same range lies inside the other.
fn depth(kind: &EntityKind) -> u8 {
    match kind {
        EntityKind::Blockquote => 0,
        EntityKind::Code | EntityKind::Pre { .. } => 2,
        _ => 1,
    }
}

/// Maps positions from one measure to the other in a single pass over the text.
fn translate(
    text: &str,
    positions: impl Iterator<Item = usize>,
    from: fn(char) -> usize,
    to: fn(char) -> usize,
) -> BTreeMap<usize, usize> {
    let mut map: BTreeMap<usize, usize> = order::gather(positions.map(|position| (position, 0)));
    let (mut chars, mut source, mut target) = (text.chars(), 0, 0);
    for (position, translated) in &mut map {
        while source < *position
            && let Some(c) = chars.next()
        {
            source += from(c);
            target += to(c);
        }
        *translated = target;
    }
    map
}
