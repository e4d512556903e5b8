//! A `multipart/form-data` body with one file.

use serde_json::Value;

use crate::{http, text};

pub(super) struct Form {
    pub content_type: String,
    pub body: Vec<u8>,
}

pub(super) fn with_document(fields: &Value, file_name: &str, bytes: &[u8]) -> Form {
    // Unpredictable, so that no file can contain it.
    let boundary = format!("agentp-{}", text::random_word(32));
    let opening = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
    let mut head = String::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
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
