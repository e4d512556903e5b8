//! What Telegram accepts as text, entities, buttons, commands and file names.

use std::ops::Range;

use serde_json::Value;

use super::state::{Button, Entity};

const STYLES: [&str; 5] = ["bold", "italic", "underline", "strikethrough", "spoiler"];
const QUOTES: [&str; 2] = ["blockquote", "expandable_blockquote"];
/// These cannot overlap one another.
const EXCLUSIVE: [&str; 5] = ["code", "pre", "text_link", "text_mention", "custom_emoji"];
const DETECTED: [&str; 7] = ["mention", "hashtag", "cashtag", "bot_command", "url", "email", "phone_number"];

#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: u16,
    pub description: String,
    pub parameters: Option<Value>,
}

impl Refusal {
    pub fn new(status: u16, description: impl Into<String>) -> Refusal {
        Refusal { status, description: description.into(), parameters: None }
    }

    pub fn bad_request(why: &str) -> Refusal {
        Refusal::new(400, format!("Bad Request: {why}"))
    }
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::bad_request(otherwise)) }
}

/// Text as Telegram keeps it.
pub struct Text {
    pub text: String,
    pub entities: Vec<Entity>,
    /// What Telegram changed without telling the sender.
    pub damage: Vec<&'static str>,
}

/// Whether `sendMessage` would take this text and deliver it unharmed.
pub fn check_text(text: &str, entities: &Value) -> Result<(), String> {
    let read = message_text(text, entities, "message is too long").map_err(|refusal| refusal.description)?;
    if read.damage.is_empty() { Ok(()) } else { Err(read.damage.join("; ")) }
}

pub fn message_text(text: &str, entities: &Value, too_long: &str) -> Result<Text, Refusal> {
    require(!text.is_empty(), "message text is empty")?;
    let read = read_text(text, entities)?;
    require(!read.text.chars().all(is_invisible), "text must be non-empty")?;
    require(read.text.chars().count() <= 4096, too_long)?;
    Ok(read)
}

pub fn caption(text: &str, entities: &Value) -> Result<Text, Refusal> {
    let read = read_text(text, entities)?;
    require(read.text.chars().count() <= 1024, "message caption is too long")?;
    Ok(read)
}

fn read_text(raw: &str, entities: &Value) -> Result<Text, Refusal> {
    require(raw.len() <= 32768, "text is too long")?;
    let mut entities = read_entities(raw, entities)?;
    entities.retain(|entity| !DETECTED.contains(&entity.kind.as_str()));
    let size: usize = entities.iter().map(|entity| 20 + entity.wire["url"].as_str().map_or(0, str::len)).sum();
    require(size <= 9500, "ENTITIES_TOO_LONG")?;

    let mut damage = nesting_damage(&entities);
    if raw.contains(becomes_space) {
        damage.push("a tab or control character became a space");
    }
    let first_entity = entities.iter().map(|entity| range(entity).start).min().unwrap_or(usize::MAX);
    let lead = raw.bytes().take(first_entity).take_while(|byte| b" \n".contains(byte)).count();
    let text = clean(&raw[lead..]).trim_end_matches([' ', '\n']).to_owned();

    let units: Vec<u16> = raw.encode_utf16().collect();
    let moved = |at: usize| utf16_len(&clean(&String::from_utf16_lossy(&units[lead..at]))).min(utf16_len(&text));
    let mut wire: Vec<Value> = entities.iter().map(|entity| entity.wire.clone()).collect();
    if text != raw {
        for (wire, old) in wire.iter_mut().zip(entities.iter().map(range)) {
            wire["offset"] = moved(old.start).into();
            wire["length"] = (moved(old.end) - moved(old.start)).into();
        }
    }
    wire.truncate(100);
    Ok(Text { entities: read_entities(&text, &wire.into())?, text, damage })
}

pub fn read_entities(text: &str, entities: &Value) -> Result<Vec<Entity>, Refusal> {
    let units: Vec<u16> = text.encode_utf16().collect();
    let mut read = Vec::new();
    for wire in list(entities, "can't parse entities: expected an Array")? {
        let (Some(kind), Some(offset), Some(length)) =
            (wire["type"].as_str(), wire["offset"].as_u64(), wire["length"].as_u64())
        else {
            return Err(Refusal::bad_request("can't parse MessageEntity: type, offset or length is missing"));
        };
        let is_known = [&STYLES[..], &QUOTES, &EXCLUSIVE, &DETECTED].concat().contains(&kind);
        require(is_known, "can't parse MessageEntity: Unsupported type specified")?;
        if kind == "text_link" {
            let url = wire["url"].as_str().unwrap_or_default();
            require(is_link(url), &format!("entity URL '{url}' is invalid: Wrong HTTP URL"))?;
        }
        if length > 0 {
            let refuse = |why| Refusal::bad_request(&format!("entity beginning at UTF-16 offset {offset} {why}"));
            let covered = units.get(offset as usize..(offset + length) as usize);
            let covered = covered.ok_or_else(|| refuse("ends after the end of the text"))?;
            let text = String::from_utf16(covered).map_err(|_| refuse("splits a UTF-16 symbol"))?;
            read.push(Entity { kind: kind.into(), text, wire: wire.clone() });
        }
    }
    Ok(read)
}

fn nesting_damage(entities: &[Entity]) -> Vec<&'static str> {
    let of = |kinds: &[&str]| -> Vec<Range<usize>> {
        entities.iter().filter(|entity| kinds.contains(&entity.kind.as_str())).map(range).collect()
    };
    let (styles, quotes, exclusive) = (of(&STYLES), of(&QUOTES), of(&EXCLUSIVE));
    let overlap = |ranges: &[Range<usize>]| {
        ranges.iter().enumerate().any(|(at, a)| ranges[..at].iter().any(|b| a.start < b.end && b.start < a.end))
    };
    let cuts = |inner: &Range<usize>, others: &[Range<usize>]| {
        let edges = others.iter().flat_map(|other| [other.start, other.end]);
        edges.filter(|edge| inner.start < *edge && *edge < inner.end).count()
    };
    let all: Vec<Range<usize>> = entities.iter().map(range).collect();
    let count = all.len() + styles.iter().map(|style| cuts(style, &all)).sum::<usize>();
    let findings = [
        (count > 100, "formatting after the 100th entity vanished"),
        (overlap(&quotes), "a quote inside a quote was dropped"),
        (overlap(&exclusive), "code or a link was dropped for overlapping another"),
        (exclusive.iter().any(|inner| cuts(inner, &quotes) > 0), "code or a link was dropped at a quote's edge"),
    ];
    findings.into_iter().filter(|(found, _)| *found).map(|(_, what)| what).collect()
}

fn range(entity: &Entity) -> Range<usize> {
    let offset = entity.wire["offset"].as_u64().unwrap() as usize;
    offset..offset + entity.wire["length"].as_u64().unwrap() as usize
}

fn utf16_len(text: &str) -> usize {
    text.encode_utf16().count()
}

fn becomes_space(c: char) -> bool {
    c < ' ' && c != '\n' && c != '\r'
}

fn clean(text: &str) -> String {
    let is_deleted = |c: &char| matches!(c, '\r' | '\u{2028}'..='\u{202e}' | '\u{30a}' | '\u{333}' | '\u{33f}');
    text.chars().filter(|c| !is_deleted(c)).map(|c| if becomes_space(c) { ' ' } else { c }).collect()
}

fn is_invisible(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2800}' | '\u{feff}')
}

fn is_link(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let authority = rest.split(['/', '?', '#']).next().unwrap().rsplit('@').next().unwrap();
    let (host, port) = authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((authority, "80"));
    let host_fits = match scheme.to_lowercase().as_str() {
        "http" | "https" => host.starts_with('[') || (host.contains('.') && host != "."),
        "tg" | "ton" | "tonsite" => !host.is_empty(),
        _ => false,
    };
    host_fits
        && !host.contains(|c: char| c <= ' ' || "\"<>\\^`{|}".contains(c))
        && matches!(port.parse::<u16>(), Ok(1..))
}

/// Stricter than Telegram, which silently drops buttons that are unlabelled or too many.
pub fn keyboard(markup: &Value, chat: i64) -> Result<Vec<Vec<Button>>, Refusal> {
    require(markup.is_null() || markup.is_object(), "object expected as reply markup")?;
    require(markup.to_string().len() <= 12_000, "reply markup is too long")?;
    let mut rows = Vec::new();
    for row in list(&markup["inline_keyboard"], "inline_keyboard must be an Array")? {
        let row = list(row, "inline_keyboard must be an Array of Arrays")?;
        require(row.len() <= 8, "buttons past 8 in a row are dropped")?;
        rows.push(row.iter().map(|it| button(it, chat)).collect::<Result<Vec<_>, _>>()?);
    }
    require(rows.iter().flatten().count() <= 100, "buttons past 100 are dropped")?;
    rows.retain(|row| !row.is_empty());
    Ok(rows)
}

fn button(wire: &Value, chat: i64) -> Result<Button, Refusal> {
    let [label, data, url] = ["text", "callback_data", "url"].map(|key| wire[key].as_str().unwrap_or_default());
    require(!label.is_empty(), "a button without a label is dropped")?;
    if !wire["web_app"].is_null() {
        return mini_app(wire, chat).map(|url| Button { label: label.into(), data: url.into() });
    }
    require(!data.is_empty() || !url.is_empty(), "Text buttons are unallowed in the inline keyboard")?;
    require(data.len() <= 64, "BUTTON_DATA_INVALID")?;
    require(url.is_empty() || is_link(url), "BUTTON_URL_INVALID")?;
    Ok(Button { label: label.into(), data: data.into() })
}

/// The address that a button opens.
pub fn mini_app(button: &Value, chat: i64) -> Result<&str, Refusal> {
    let url = button["web_app"]["url"].as_str().unwrap_or_default();
    require(chat > 0, "BUTTON_TYPE_INVALID")?;
    require(url.starts_with("https://") && is_link(url), "Web App URL is invalid").map(|()| url)
}

pub fn commands(commands: &Value) -> Result<(), Refusal> {
    let commands = list(commands, "expected an Array of commands")?;
    require(commands.len() <= 100, "BOT_COMMANDS_TOO_MUCH")?;
    commands.iter().try_for_each(|command| {
        let [name, description] = ["command", "description"].map(|key| command[key].as_str().unwrap_or_default());
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        require(is_plain && (1..=32).contains(&name.len()), "BOT_COMMAND_INVALID")?;
        require((1..=256).contains(&description.trim().chars().count()), "BOT_COMMAND_DESCRIPTION_INVALID")
    })
}

pub fn file_name(given: &str) -> String {
    let is_kept = |c: char| c.is_alphanumeric() || (c.is_ascii_graphic() && !"<>:\"\\|?*&`'".contains(c));
    let name: String = given.rsplit('/').next().unwrap().chars().map(|c| if is_kept(c) { c } else { ' ' }).collect();
    name.trim_matches([' ', '.']).into()
}

/// An absent list is an empty one.
fn list<'a>(value: &'a Value, otherwise: &str) -> Result<&'a [Value], Refusal> {
    require(value.is_null() || value.is_array(), otherwise)?;
    Ok(value.as_array().map_or(&[], Vec::as_slice))
}
