//! Makes a prompt from the editor's content blocks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use crate::cli::agentp::check_size;
use crate::error::{Context, Result, fail};
use crate::opencode::{Attachment, Prompt};
use crate::{http, text};

/// Any kind of block, or the resource inside one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    uri: Option<String>,
    #[serde(alias = "blob")]
    data: Option<String>,
    resource: Option<Box<Block>>,
}

pub fn prompt(blocks: Vec<Block>) -> Result<Prompt> {
    let (mut prompt, mut size) = (Prompt::default(), 0);
    for block in blocks {
        let (words, file) = match (block.kind.as_str(), &block.text, &block.uri, &block.resource) {
            ("text", Some(text), ..) => (text::normalise(text), None),
            ("resource_link", _, Some(uri), _) => (place(uri), None),
            ("resource", .., Some(resource)) => resource.file()?,
            ("image", ..) => block.file()?,
            (kind, ..) => fail!("a prompt cannot hold this '{kind}' block; send text, images, resources or links"),
        };
        size += words.len() + file.as_ref().map_or(0, Vec::len);
        check_size(size)?;
        if let Some(bytes) = file {
            let Some(attachment) = Attachment::new(&words, bytes) else {
                fail!("cannot attach {words}: it is not UTF-8 text, a PNG, JPEG, GIF or WebP image, or a PDF")
            };
            prompt.files.push(attachment);
        }
        // Editors cut a sentence into blocks around each mention.
        if prompt.text.ends_with(|c: char| !c.is_whitespace()) && !words.starts_with(char::is_whitespace) {
            prompt.text.push(' ');
        }
        prompt.text.push_str(&words);
    }
    if prompt.text.trim().is_empty() {
        fail!("the prompt is empty");
    }
    Ok(prompt)
}

impl Block {
    /// Its name and its content.
    fn file(&self) -> Result<(String, Option<Vec<u8>>)> {
        let name = self.uri.as_deref().filter(|it| !it.starts_with("data:")).map_or_else(|| "[image]".into(), place);
        let bytes = match (&self.text, &self.data) {
            (Some(text), _) => text.clone().into_bytes(),
            (_, Some(data)) => STANDARD.decode(data).context(|| format!("{name} is not valid base64"))?,
            _ => fail!("{name} came without its content"),
        };
        Ok((name, Some(bytes)))
    }
}

/// A file by its path, which is what the agent's tools take.
fn place(uri: &str) -> String {
    uri.strip_prefix("file://").map_or_else(|| uri.into(), http::decode)
}
