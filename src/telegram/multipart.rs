//! A `multipart/form-data` body with one file.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Map, Value};

use crate::http;

pub(super) struct Form {
    pub content_type: String,
    pub body: Vec<u8>,
}

pub(super) fn with_document(fields: &Map<String, Value>, file_name: &str, bytes: &[u8]) -> Form {
    // Unpredictable, so that no file can contain it.
    let random = RandomState::new();
    let boundary = format!("agentp-{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
    let opening = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
    let mut head = String::new();
    for (name, value) in fields {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        head.push_str(&format!("{opening}\"{name}\"\r\n\r\n{text}\r\n"));
    }
    head.push_str(&format!("{opening}\"document\"; filename=\"{}\"\r\n", http::encode(file_name)));
    head.push_str("Content-Type: application/octet-stream\r\n\r\n");
    Form {
        content_type: format!("multipart/form-data; boundary={boundary}"),
        body: [head.as_bytes(), bytes, format!("\r\n--{boundary}--\r\n").as_bytes()].concat(),
    }
}
