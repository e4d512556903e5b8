//! Turns a model's Markdown into HTML that can do nothing: raw HTML stays text, and an image becomes a link.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag};

/// One element for each top-level block.
pub fn blocks(markdown: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut blocks, mut html, mut closers, mut table) = (Vec::new(), String::new(), Vec::new(), Table::default());
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(tag) => {
                let (opener, closer) = element(tag, &mut table, closers.contains(&"</a>"));
                html += &opener;
                closers.push(closer);
            }
            Event::End(_) => html += closers.pop().unwrap_or_default(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => html += &escape(&text),
            Event::Code(code) => html += &format!("<code>{}</code>", escape(&code)),
            Event::SoftBreak | Event::HardBreak => html += "<br>",
            Event::Rule => html += "<hr>",
            Event::TaskListMarker(is_done) => html += if is_done { "☑ " } else { "☐ " },
            _ => {}
        }
        if closers.is_empty() {
            blocks.push(std::mem::take(&mut html));
        }
    }
    blocks
}

#[derive(Default)]
struct Table {
    alignments: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

fn element(tag: Tag, table: &mut Table, is_in_link: bool) -> (String, &'static str) {
    let (opener, closer) = match tag {
        Tag::Paragraph => ("<p>", "</p>"),
        // The page's own headings rank above these.
        Tag::Heading { level, .. } if level as usize <= 2 => ("<h3>", "</h3>"),
        Tag::Heading { .. } => ("<h4>", "</h4>"),
        Tag::BlockQuote(_) => ("<blockquote>", "</blockquote>"),
        Tag::CodeBlock(_) | Tag::HtmlBlock => ("<pre><code>", "</code></pre>"),
        Tag::List(Some(first)) => return (format!("<ol start=\"{first}\">"), "</ol>"),
        Tag::List(None) => ("<ul>", "</ul>"),
        Tag::Item => ("<li>", "</li>"),
        Tag::Emphasis => ("<em>", "</em>"),
        Tag::Strong => ("<strong>", "</strong>"),
        Tag::Strikethrough => ("<del>", "</del>"),
        Tag::Table(alignments) => {
            table.alignments = alignments;
            ("<table>", "</table>")
        }
        Tag::TableHead | Tag::TableRow => {
            (table.column, table.is_in_head) = (0, tag == Tag::TableHead);
            ("<tr>", "</tr>")
        }
        Tag::TableCell => {
            let class = match table.alignments.get(table.column) {
                Some(Alignment::Right) => " class=\"right\"",
                Some(Alignment::Center) => " class=\"center\"",
                _ => "",
            };
            table.column += 1;
            let (name, closer) = if table.is_in_head { ("th", "</th>") } else { ("td", "</td>") };
            return (format!("<{name}{class}>"), closer);
        }
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            let url = escape(&dest_url);
            let is_web = ["http://", "https://"].iter().any(|it| url.to_ascii_lowercase().starts_with(it));
            return match is_web && !is_in_link {
                true => (format!("<a href=\"{url}\" target=\"_blank\" rel=\"noreferrer\">"), "</a>"),
                false => (format!("<span title=\"{url}\">"), "</span>"),
            };
        }
        _ => ("<span>", "</span>"),
    };
    (opener.into(), closer)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::blocks;

    const TAGS: &str = "p h3 h4 blockquote pre code ol ul li em strong del table tr th td a span br hr";

    #[test]
    fn html_stays_text_and_only_web_addresses_become_links() {
        let html = blocks("<b>x</b> [a](javascript:b) ![c](https://d/e)\n\n<script>");
        let link = r#"<a href="https://d/e" target="_blank" rel="noreferrer">c</a>"#;
        let first = format!(r#"<p>&lt;b&gt;x&lt;/b&gt; <span title="javascript:b">a</span> {link}</p>"#);
        assert_eq!(html, [first, "<pre><code>&lt;script&gt;</code></pre>".into()]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_block_is_one_element_made_of_our_own_tags(
            markdown in "(<img src=x>|<!--|\\[|!\\[|\\]\\(http://a\"b\\)|\\]\\(x:y\\)|\\|-\\||\\|a|```|[-*_`>#<\"&é ]|1\\. |\n|\n\n){0,30}",
        ) {
            for block in blocks(&markdown) {
                let (mut open, mut roots) = (Vec::new(), 0);
                for tag in block.split('<').skip(1).map(|it| it.split('>').next().unwrap()) {
                    let name = tag.trim_start_matches('/').split(' ').next().unwrap();
                    prop_assert!(TAGS.split(' ').any(|it| it == name), "{block}");
                    prop_assert!(name != "a" || tag == "/a" || tag.starts_with("a href=\"http") && tag.matches('"').count() == 6);
                    roots += usize::from(open.is_empty());
                    match tag {
                        "br" | "hr" => {}
                        _ if tag.starts_with('/') => prop_assert_eq!(open.pop(), Some(name)),
                        _ => open.push(name),
                    }
                }
                prop_assert!(open.is_empty() && roots == 1, "{block}");
            }
        }
    }
}
