//! Reads the parameters of a call from a JSON or multipart body.

use serde_json::{Map, Value};

use super::rules::{Refusal, require};
use super::state::File;

#[derive(Default)]
pub struct Params {
    pub fields: Map<String, Value>,
    pub document: Option<File>,
}

impl Params {
    /// As with Telegram, a broken body shows up as missing parameters.
    pub fn read(content_type: &str, body: &[u8]) -> Params {
        match content_type.strip_prefix("multipart/form-data; boundary=") {
            Some(boundary) => read_multipart(boundary, body).unwrap_or_default(),
            None if content_type.starts_with("application/json") => {
                Params { fields: serde_json::from_slice(body).unwrap_or_default(), document: None }
            }
            None => Params::default(),
        }
    }

    /// Telegram refuses some nulls and shows others as text. None of them is what the sender meant.
    pub fn refuse_nulls(&self) -> Result<(), Refusal> {
        fn has_null(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.iter().any(has_null),
                Value::Object(fields) => fields.values().any(has_null),
                other => other.is_null(),
            }
        }
        self.fields.iter().try_for_each(|(name, value)| {
            let is_text = value.is_string() && ["text", "caption"].contains(&name.as_str());
            require(is_text || !has_null(&self.json(name)), &format!("{name} holds a null"))
        })
    }

    pub fn text(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Null if absent. Any value may come as JSON inside a string.
    pub fn json(&self, name: &str) -> Value {
        let value = self.fields.get(name).cloned().unwrap_or_default();
        value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.json(name).as_i64()
    }
}

fn read_multipart(boundary: &str, body: &[u8]) -> Option<Params> {
    let delimiter = format!("\r\n--{boundary}");
    let mut rest = body.strip_prefix(&delimiter.as_bytes()[2..]).filter(|_| boundary.len() <= 70)?;
    let mut params = Params::default();
    while !rest.starts_with(b"--") {
        let (part, after) = split_once(rest.strip_prefix(b"\r\n")?, delimiter.as_bytes())?;
        let (head, content) = split_once(part, b"\r\n\r\n")?;
        let head = str::from_utf8(head).ok()?;
        let name = attribute(head, "name")?;
        match attribute(head, "filename") {
            Some(file) if name == "document" => params.document = Some(File { name: file, bytes: content.into() }),
            Some(_) => {}
            None => drop(params.fields.insert(name, str::from_utf8(content).ok()?.into())),
        }
        rest = after;
    }
    Some(params)
}

fn attribute(head: &str, key: &str) -> Option<String> {
    let (quoted, _) = head.lines().next()?.split_once(&format!("; {key}=\""))?.1.split_once('"')?;
    let mut pieces = quoted.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, literal) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(literal.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

fn split_once<'a>(bytes: &'a [u8], delimiter: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(delimiter.len()).position(|window| window == delimiter)?;
    Some((&bytes[..at], &bytes[at + delimiter.len()..]))
}
