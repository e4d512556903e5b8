//! Writes one step as a streamed chat completion.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::{Value, json};

use super::script::{Act, Step};
use crate::support::{http, serial};

/// The most characters in one delta.
const DELTA: usize = 4001;

pub fn send(client: &TcpStream, step: &Step, is_second_generation: bool) -> io::Result<()> {
    let mut stream = Stream { client, has_begun: false };
    let (mut tools, mut input_tokens, mut reason) = (0, 100, None);
    for act in &step.0 {
        match act {
            Act::Say(text) => stream.text("content", text)?,
            Act::Think(text) => stream.text("reasoning_content", text)?,
            Act::Tool(name, arguments) => {
                let function = function(name, arguments.clone(), is_second_generation);
                let call = json!({"index": tools, "id": format!("call_{}", serial()), "type": "function", "function": function});
                stream.chunk(json!({"tool_calls": [call]}), None, Value::Null)?;
                tools += 1;
            }
            Act::Hold(latch) => latch.pass(),
            Act::Fail(status, message) => {
                return http::respond(client, *status, &json!({"error": {"message": message}}).to_string());
            }
            Act::Cut => return client.shutdown(Shutdown::Both),
            Act::Tokens(count) => input_tokens = *count,
            Act::Finish(other) => reason = Some(*other),
        }
    }
    let usage = json!({"prompt_tokens": input_tokens, "completion_tokens": 20, "total_tokens": input_tokens + 20});
    stream.chunk(json!({}), reason.or(Some(if tools > 0 { "tool_calls" } else { "stop" })), usage)?;
    stream.frame("data: [DONE]\n\n")?;
    stream.frame("")
}

fn function(name: &str, mut arguments: Value, is_second_generation: bool) -> Value {
    let mut rename = |old: &str, new: &str| {
        if let Some(value) = arguments.as_object_mut().and_then(|it| it.remove(old)) {
            arguments[new] = value;
        }
    };
    let mut name = name;
    if is_second_generation {
        rename("filePath", "path");
        rename("subagent_type", "agent");
        name = [("bash", "shell"), ("task", "subagent")].iter().find(|it| it.0 == name).map_or(name, |it| it.1);
    }
    json!({"name": name, "arguments": arguments.to_string()})
}

struct Stream<'a> {
    client: &'a TcpStream,
    has_begun: bool,
}

impl Stream<'_> {
    fn text(&mut self, field: &str, text: &str) -> io::Result<()> {
        let characters: Vec<_> = text.chars().collect();
        characters.chunks(DELTA).try_for_each(|it| self.chunk(json!({field: String::from_iter(it)}), None, Value::Null))
    }

    fn chunk(&mut self, delta: Value, reason: Option<&str>, usage: Value) -> io::Result<()> {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
        let chunk = json!({"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice], "usage": usage});
        self.frame(&format!("data: {chunk}\n\n"))
    }

    /// Chunked, so that a cut can be told from the end.
    fn frame(&mut self, content: &str) -> io::Result<()> {
        const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
        let head = if std::mem::replace(&mut self.has_begun, true) { "" } else { HEAD };
        self.client.write_all(format!("{head}{:x}\r\n{content}\r\n", content.len()).as_bytes())
    }
}
