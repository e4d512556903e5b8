//! Cuts formatted text into messages that Telegram takes whole.

use std::collections::VecDeque;
use std::ops::Range;

use super::entity::{EntityKind, Span, to_entities, to_spans};
use super::formatted::{Formatted, is_blank};

const MAX_UNITS: usize = 4096;
/// Telegram drops those past 100 without a word, and adds its own for addresses and commands.
const MAX_ENTITIES: usize = 90;
/// The limit is unpublished, at roughly 9.5 kB.
const MAX_ENTITY_BYTES: usize = 9000;
const BYTES_PER_ENTITY: usize = 32;

impl Formatted {
    /// The messages to send, in order: none for blank text. Only blank space at their edges is left out.
    pub fn split(&self) -> Vec<Formatted> {
        let text = self.text.as_str();
        let mut spans = VecDeque::from(to_spans(text, &self.entities));
        let (mut pieces, mut start) = (Vec::new(), 0);
        while start < text.len() {
            let limit = entity_limit(&spans, start, start + fitting_length(&text[start..]));
            let end = start + best_cut(&text[start..], limit - start);
            let kept = without_blank_edges(text, start..end);
            let piece_spans = take_spans(&mut spans, &kept, end);
            let piece = &text[kept];
            if !is_blank(piece) {
                pieces.push(Formatted { text: piece.into(), entities: to_entities(piece, piece_spans) });
            }
            start = end;
        }
        pieces
    }
}

/// How many bytes of the text fit in one message.
fn fitting_length(text: &str) -> usize {
    let mut units = 0;
    let overflow = text.char_indices().find(|(_, c)| {
        units += c.len_utf16();
        units > MAX_UNITS
    });
    overflow.map_or(text.len(), |(at, _)| at)
}

/// Where the first entity that no longer fits begins, or else `end`.
fn entity_limit(spans: &VecDeque<Span>, start: usize, end: usize) -> usize {
    let mut bytes = 0;
    for (earlier, span) in spans.iter().take_while(|span| span.range.start < end).enumerate() {
        bytes += BYTES_PER_ENTITY;
        if let EntityKind::TextLink { url: extra } | EntityKind::Pre { language: extra } = &span.kind {
            bytes += extra.len();
        }
        if (earlier >= MAX_ENTITIES || bytes > MAX_ENTITY_BYTES) && span.range.start > start {
            return span.range.start;
        }
    }
    end
}

/// After a line, unless the next line has to be cut anyway; then between words; then anywhere.
fn best_cut(text: &str, limit: usize) -> usize {
    if limit == text.len() || text[limit..].starts_with('\n') {
        return limit;
    }
    let is_late = |at: &usize| *at > limit / 2;
    let next_line_fits = |at: &usize| {
        let (next, room) = (&text[*at..], fitting_length(&text[*at..]));
        room == next.len() || next[..room].contains('\n')
    };
    let after_line = text[..limit].rfind('\n').map(|at| at + 1).filter(|at| is_late(at) || next_line_fits(at));
    // The space opens the next piece, where code keeps it. At the end of this one Telegram would cut it off.
    let before_space = || text[..limit].rfind(' ').map(|at| text[..at].trim_end_matches(' ').len()).filter(is_late);
    after_line.or_else(before_space).unwrap_or(limit)
}

/// Leading spaces stay, since they may be the indentation of code.
fn without_blank_edges(text: &str, range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_start_matches('\n');
    let start = range.end - rest.len();
    start..start + rest.trim_end_matches([' ', '\n']).len()
}

/// The parts of the spans within `kept`, counted from its start. Spans that go on past `end` stay queued.
fn take_spans(spans: &mut VecDeque<Span>, kept: &Range<usize>, end: usize) -> Vec<Span> {
    let begun: Vec<Span> = spans.drain(..spans.partition_point(|span| span.range.start < end)).collect();
    let within = |at: usize| at.clamp(kept.start, kept.end) - kept.start;
    let clip = |span: &Span| Span { kind: span.kind.clone(), range: within(span.range.start)..within(span.range.end) };
    let clipped = begun.iter().map(clip).collect();
    for span in begun.into_iter().rev().filter(|span| span.range.end > end) {
        spans.push_front(span);
    }
    clipped
}
