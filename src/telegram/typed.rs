//! Gives back the Markdown that a Telegram client consumed when it made entities.

use super::entity::{Entity, EntityKind, Span, to_spans};
use crate::order;
use crate::text::fence;

pub(super) fn markdown(text: &str, entities: &[Entity]) -> String {
    let spans = as_typed(to_spans(text, entities));
    // At one position, what closes comes before what opens: inner first when closing, outer first when opening.
    let mut edges = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        edges.push((span.range.start, true, index, span));
        edges.push((span.range.end, false, spans.len() - index, span));
    }
    order::sort_by_key(&mut edges, |&(at, opens, order, _)| (at, opens, order));

    let (mut writer, mut written) = (Writer::default(), 0);
    for (at, opens, _, span) in edges {
        writer.write(&text[written..at]);
        written = at;
        let inner = &text[span.range.clone()];
        if opens { writer.open(&span.kind, inner) } else { writer.close(&span.kind, inner) }
    }
    writer.write(&text[written..]);
    writer.out
}

/// Joins the styles that Telegram cut at the edges of other entities, and leaves the inside of code alone.
fn as_typed(spans: Vec<Span>) -> Vec<Span> {
    let (mut kept, mut code_end) = (Vec::<Span>::new(), 0);
    for span in spans {
        if span.range.start < code_end {
            continue;
        }
        if matches!(span.kind, EntityKind::Code | EntityKind::Pre { .. }) {
            code_end = span.range.end;
        }
        let delimiter = style_delimiter(&span.kind);
        let same_style =
            kept.iter_mut().rfind(|other| delimiter.is_some() && style_delimiter(&other.kind) == delimiter);
        match same_style.filter(|earlier| earlier.range.end >= span.range.start) {
            Some(earlier) => earlier.range.end = earlier.range.end.max(span.range.end),
            None => kept.push(span),
        }
    }
    kept
}

fn style_delimiter(kind: &EntityKind) -> Option<&'static str> {
    match kind {
        EntityKind::Bold => Some("**"),
        // Clients disagree on which of the two `__init__` becomes.
        EntityKind::Italic | EntityKind::Underline => Some("__"),
        EntityKind::Strikethrough => Some("~~"),
        EntityKind::Spoiler => Some("||"),
        _ => None,
    }
}

fn code_padding(code: &str) -> &'static str {
    if code.starts_with('`') || code.ends_with('`') { " " } else { "" }
}

#[derive(Default)]
struct Writer {
    out: String,
    open_quotes: usize,
    /// A block begins or ends here, so whatever comes next needs a line of its own.
    needs_line: bool,
}

impl Writer {
    fn open(&mut self, kind: &EntityKind, inner: &str) {
        match kind {
            EntityKind::Code => self.write(&(fence(inner, 1) + code_padding(inner))),
            EntityKind::Pre { language } => {
                self.needs_line = true;
                self.write(&format!("{}{language}\n", fence(inner, 3)));
            }
            EntityKind::TextLink { .. } => self.write("["),
            EntityKind::Blockquote => {
                self.needs_line = true;
                self.open_quotes += 1;
            }
            style => self.write(style_delimiter(style).unwrap_or_default()),
        }
    }

    fn close(&mut self, kind: &EntityKind, inner: &str) {
        match kind {
            EntityKind::Code => self.write(&format!("{}{}", code_padding(inner), fence(inner, 1))),
            EntityKind::Pre { .. } => {
                self.needs_line = true;
                self.write(&fence(inner, 3));
                self.needs_line = true;
            }
            EntityKind::TextLink { url } => self.write(&format!("]({url})")),
            EntityKind::Blockquote => {
                self.needs_line = true;
                self.open_quotes -= 1;
            }
            style => self.write(style_delimiter(style).unwrap_or_default()),
        }
    }

    fn write(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            if std::mem::take(&mut self.needs_line) && line != "\n" && !self.is_at_line_start() {
                self.out.push('\n');
            }
            if self.open_quotes > 0 && self.is_at_line_start() {
                self.out.push_str("> ");
            }
            self.out.push_str(line);
        }
    }

    fn is_at_line_start(&self) -> bool {
        self.out.is_empty() || self.out.ends_with('\n')
    }
}
