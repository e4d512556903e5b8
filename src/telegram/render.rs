//! Turns Markdown into text and entities.
//!
//! Telegram repairs nesting silently, by cutting styles into more entities or by dropping some. So styles come out
//! already cut, one run of text each, and code, links and quotes never overlap their own kind.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeWithOffset};

use super::entity::{EntityKind, Span, to_entities};
use super::formatted::{Formatted, is_blank, push_clean};
use super::table::Table;
use super::url::is_linkable;

const RULE: &str = "────────────";
/// Deeper lists and quotes are indented no further.
const MAX_INDENTS: usize = 8;

/// The result may be of any length: [`Formatted::split`] makes messages of it.
pub fn render(markdown: &str) -> Formatted {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut renderer = Renderer { source: markdown, ..Renderer::default() };
    for (event, range) in TextMergeWithOffset::new(Parser::new_ext(markdown, options).into_offset_iter()) {
        renderer.take(event, range);
    }
    renderer.rescue_definitions(markdown.len());
    if is_blank(&renderer.text) {
        return Formatted::plain(markdown);
    }
    Formatted { entities: to_entities(&renderer.text, renderer.spans), text: renderer.text }
}

#[derive(Default)]
struct Renderer<'a> {
    source: &'a str,
    /// How far into the source the events have come.
    consumed: usize,
    text: String,
    spans: Vec<Span>,
    /// Line ends to write if more text follows.
    breaks: usize,
    /// What opens each line: an entry for every open list item and inner quote.
    indents: Vec<Indent>,
    /// The next number of every open list; `None` for bullets.
    lists: Vec<Option<u64>>,
    styles: Vec<EntityKind>,
    links: Vec<Link>,
    quote_depth: usize,
    quote_start: Option<usize>,
    code_block: Option<(EntityKind, String)>,
    table: Option<Table>,
}

struct Indent {
    /// Shown on the first line only.
    marker: Option<String>,
    filler: &'static str,
}

struct Link {
    url: String,
    title: String,
    label: String,
    start: Option<usize>,
    is_entity: bool,
}

impl<'a> Renderer<'a> {
    fn take(&mut self, event: Event, range: Range<usize>) {
        let reached = if matches!(event, Event::Start(_)) { range.start } else { range.end };
        match &event {
            Event::End(TagEnd::Item | TagEnd::List(_) | TagEnd::BlockQuote(_)) => self.rescue_definitions(range.end),
            Event::End(_) => {}
            _ => self.rescue_definitions(range.start),
        }
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::Code(code) => self.write_code(&code),
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::Rule => self.write_block(RULE),
            Event::TaskListMarker(is_done) => self.write(if is_done { "☑ " } else { "☐ " }),
            // Not switched on.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
        self.consumed = self.consumed.max(reached);
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.separate_block(),
            Tag::Heading { .. } => {
                self.separate_block();
                self.styles.push(EntityKind::Bold);
            }
            Tag::BlockQuote(_) => {
                self.separate_block();
                self.quote_depth += 1;
                if self.quote_depth > 1 {
                    self.indents.push(Indent { marker: None, filler: "> " });
                }
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', '\t', ',']).next().unwrap_or_default();
                self.code_block = Some((EntityKind::pre(language), String::new()));
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code_block = Some((EntityKind::pre(""), String::new())),
            Tag::List(first_number) => {
                self.separate_block();
                self.lists.push(first_number);
            }
            Tag::Item => self.start_item(),
            Tag::Table(alignments) => self.table = Some(Table::new(alignments)),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(Table::start_row),
            Tag::TableCell => self.table.iter_mut().for_each(Table::start_cell),
            Tag::Emphasis => self.start_style(EntityKind::Italic, range),
            Tag::Strong => self.start_style(EntityKind::Bold, range),
            Tag::Strikethrough => self.start_style(EntityKind::Strikethrough, range),
            Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. } => {
                let is_entity = self.links.is_empty() && self.table.is_none() && is_linkable(&dest_url);
                let (url, title) = (dest_url.into_string(), title.into_string());
                self.links.push(Link { url, title, label: String::new(), start: None, is_entity });
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.separate_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.separate_block();
            }
            TagEnd::BlockQuote(_) => self.end_quote(),
            TagEnd::CodeBlock => {
                if let Some((kind, code)) = self.code_block.take() {
                    self.write_pre(kind, code.trim_end_matches(['\n', '\r']));
                }
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.separate_block();
            }
            TagEnd::Item => {
                self.show_markers();
                self.indents.pop();
            }
            TagEnd::TableRow => self.rescue_cells(range.end),
            TagEnd::Table => {
                if let Some(table) = self.table.take() {
                    self.write_pre(EntityKind::pre(""), &table.layout());
                }
            }
            TagEnd::Emphasis => self.end_style(EntityKind::Italic, range),
            TagEnd::Strong => self.end_style(EntityKind::Bold, range),
            TagEnd::Strikethrough => self.end_style(EntityKind::Strikethrough, range),
            TagEnd::Link | TagEnd::Image => self.end_link(),
            _ => {}
        }
    }

    fn start_item(&mut self) {
        self.breaks = self.breaks.max(1);
        let is_nested = self.lists.len() > 1;
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => {
                *number += 1;
                format!("{}. ", *number - 1)
            }
            _ => String::from(if is_nested { "◦ " } else { "• " }),
        };
        self.indents.push(Indent { marker: Some(marker), filler: "   " });
    }

    fn end_quote(&mut self) {
        self.quote_depth -= 1;
        if self.quote_depth > 0 {
            self.indents.pop();
        } else if let Some(start) = self.quote_start.take() {
            self.mark(EntityKind::Blockquote, start);
        }
        self.separate_block();
    }

    fn start_style(&mut self, style: EntityKind, range: Range<usize>) {
        match self.literal_delimiter(&style, range) {
            Some(delimiter) => self.write(delimiter),
            None => self.styles.push(style),
        }
    }

    fn end_style(&mut self, style: EntityKind, range: Range<usize>) {
        match self.literal_delimiter(&style, range) {
            Some(delimiter) => self.write(delimiter),
            None => {
                self.styles.pop();
            }
        }
    }

    /// In talk about code, `2*3*4`, `__init__` and a single `~` mean what they say.
    fn literal_delimiter(&self, style: &EntityKind, range: Range<usize>) -> Option<&'static str> {
        let follows_word = self.source.get(..range.start)?.ends_with(|c: char| c.is_ascii_alphanumeric());
        let styled = self.source.get(range)?;
        let is_identifier = || styled.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match style {
            EntityKind::Italic if follows_word && styled.starts_with('*') => Some("*"),
            EntityKind::Bold if follows_word && styled.starts_with('*') => Some("**"),
            EntityKind::Bold if is_identifier() => Some("__"),
            EntityKind::Strikethrough if !styled.starts_with("~~") => Some("~"),
            _ => None,
        }
    }

    fn end_link(&mut self) {
        if let Some(url) = self.links.last().filter(|link| is_blank(&link.label)).map(|link| link.url.clone()) {
            self.write(&url);
        }
        let Some(link) = self.links.pop() else { return };
        if link.is_entity
            && let Some(start) = link.start
        {
            self.mark(EntityKind::TextLink { url: link.url }, start);
        } else if !link.url.is_empty() && link.label.trim() != link.url {
            self.write(" (");
            self.write_code(&link.url);
            self.write(")");
        }
        if !link.title.is_empty() {
            self.write(&format!(" ({})", link.title));
        }
    }

    /// The parser skips link definitions, and a line such as `[ERROR]: timeout` is one.
    fn rescue_definitions(&mut self, until: usize) {
        let skipped = self.skipped(until);
        if let Some(start) = skipped.find('[').filter(|_| skipped.contains("]:") && self.code_block.is_none()) {
            let lines = skipped[start..].lines().map(|line| line.trim_start_matches(['>', ' ']));
            self.write_block(&lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
            self.consumed = until;
        }
    }

    /// The parser skips cells that the header has no column for, as happens with a `|` in code.
    fn rescue_cells(&mut self, row_end: usize) {
        let surplus = self.skipped(row_end).trim_matches(|c: char| c == '|' || c.is_whitespace());
        if !surplus.is_empty() {
            self.write(&format!(" | {surplus}"));
        }
    }

    fn skipped(&self, until: usize) -> &'a str {
        self.source.get(self.consumed..until).unwrap_or_default()
    }

    fn separate_block(&mut self) {
        self.breaks = if self.lists.is_empty() { 2 } else { 1 };
    }

    fn write_block(&mut self, text: &str) {
        self.separate_block();
        self.write(text);
        self.separate_block();
    }

    fn write(&mut self, text: &str) {
        if let Some(link) = self.links.last_mut() {
            link.label.push_str(text);
        }
        if let Some((_, code)) = &mut self.code_block {
            return code.push_str(text);
        }
        if let Some(table) = &mut self.table {
            return table.write(text);
        }
        for (index, line) in text.split('\n').enumerate() {
            self.breaks += usize::from(index > 0);
            if !line.is_empty() {
                let start = self.push_inline(line.trim_end_matches('\r'));
                for style in [EntityKind::Bold, EntityKind::Italic, EntityKind::Strikethrough] {
                    if self.styles.contains(&style) {
                        self.mark(style, start);
                    }
                }
            }
        }
    }

    fn write_code(&mut self, code: &str) {
        // Telegram would drop either the code or the link around it.
        if self.table.is_some() || self.links.iter().any(|link| link.is_entity) {
            return self.write(code);
        }
        if let Some(link) = self.links.last_mut() {
            link.label.push_str(code);
        }
        let start = self.push_inline(code);
        self.mark(EntityKind::Code, start);
    }

    /// Never indented, so that the code can be copied as it is.
    fn write_pre(&mut self, kind: EntityKind, code: &str) {
        self.show_markers();
        self.separate_block();
        self.push_breaks();
        let start = self.text.len();
        push_clean(&mut self.text, code);
        self.mark(kind, start);
        self.separate_block();
    }

    /// Gives a list item its marker when no ordinary text has.
    fn show_markers(&mut self) {
        if self.indents.iter().any(|indent| indent.marker.is_some()) {
            self.push_inline("");
        }
    }

    /// Returns where the text landed.
    fn push_inline(&mut self, text: &str) -> usize {
        let opens_line = self.breaks > 0;
        self.push_breaks();
        if opens_line {
            for (depth, indent) in self.indents.iter_mut().enumerate() {
                let filler = if depth < MAX_INDENTS { indent.filler } else { "" };
                self.text.push_str(indent.marker.take().as_deref().unwrap_or(filler));
            }
        }
        let start = self.text.len();
        if let Some(link) = self.links.first_mut() {
            link.start.get_or_insert(start);
        }
        push_clean(&mut self.text, text);
        start
    }

    fn push_breaks(&mut self) {
        let breaks = std::mem::take(&mut self.breaks);
        if !self.text.is_empty() {
            self.text.push_str(&"\n".repeat(breaks));
        }
        if self.quote_depth > 0 {
            self.quote_start.get_or_insert(self.text.len());
        }
    }

    fn mark(&mut self, kind: EntityKind, start: usize) {
        self.spans.push(Span { kind, range: start..self.text.len() });
    }
}
