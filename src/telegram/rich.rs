//! Reads a rich message as Markdown. Its set of blocks keeps growing, so unknown ones still give up their text.

use serde_json::Value;

use crate::text::fence;

pub(super) fn markdown(block: &Value) -> String {
    if !block.is_object() {
        return inline(block);
    }
    let text = inline(&block["text"]);
    let own = match block["type"].as_str() {
        Some("heading") => format!("# {text}"),
        Some("pre") => format!("{0}{1}\n{text}\n{0}", fence(&text, 3), inline(&block["language"])),
        _ => text,
    };
    let mut parts = vec![inline(&block["summary"]), own, inline(&block["expression"])];
    parts.extend(children(&block["blocks"]).map(markdown));
    parts.push(children(&block["items"]).map(item).collect::<Vec<_>>().join("\n"));
    parts.push(children(&block["cells"]).map(row).collect::<Vec<_>>().join("\n"));
    parts.extend([inline(&block["caption"]), inline(&block["credit"])]);
    parts.retain(|part| !part.is_empty());
    let whole = parts.join("\n\n");
    if block["type"] == "blockquote" { format!("> {}", whole.replace('\n', "\n> ")) } else { whole }
}

fn item(item: &Value) -> String {
    format!("{} {}", item["label"].as_str().unwrap_or("-"), markdown(item).replace('\n', "\n  "))
}

fn row(row: &Value) -> String {
    let cells: Vec<String> = if row.is_array() { children(row).map(markdown).collect() } else { vec![markdown(row)] };
    format!("| {} |", cells.join(" | "))
}

fn inline(text: &Value) -> String {
    match text {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(inline).collect(),
        Value::Object(_) => {
            let inner: String = ["text", "expression", "alternative_text"].map(|key| inline(&text[key])).concat();
            match (text["type"].as_str(), text["url"].as_str()) {
                (_, Some(url)) if url != inner => format!("[{inner}]({url})"),
                (Some("code"), _) => format!("{0}{inner}{0}", fence(&inner, 1)),
                (Some("bold"), _) => format!("**{inner}**"),
                (Some("italic"), _) => format!("__{inner}__"),
                (Some("strikethrough"), _) => format!("~~{inner}~~"),
                _ => inner,
            }
        }
        _ => String::new(),
    }
}

fn children(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
