//! What the model is told to do: a script is a list of steps, and a step is one reply.

use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use crate::support::wait_until;

/// One reply of the model. `a.and(b)` does both in the same reply.
#[derive(Clone)]
pub struct Step(pub(super) Vec<Act>);

#[derive(Clone)]
pub(super) enum Act {
    Say(String),
    Think(String),
    /// Named and shaped as in OpenCode 1. It is translated for OpenCode 2.
    Tool(String, Value),
    Hold(Arc<Latch>),
    Fail(u16, String),
    Cut,
    Tokens(u64),
    Finish(&'static str),
}

impl Step {
    pub fn and(mut self, more: Step) -> Step {
        self.0.extend(more.0);
        self
    }
}

pub fn say(text: impl Into<String>) -> Step {
    Step(vec![Act::Say(text.into())])
}

pub fn think(text: &str) -> Step {
    Step(vec![Act::Think(text.into())])
}

pub fn tool(name: &str, arguments: Value) -> Step {
    Step(vec![Act::Tool(name.into(), arguments)])
}

/// In a sandbox, a command that starts with `touch` needs permission.
pub fn shell(command: &str) -> Step {
    tool("bash", json!({"command": command, "description": "Run a command"}))
}

pub fn write_file(path: &str, content: &str) -> Step {
    tool("write", json!({"filePath": path, "content": content}))
}

/// Hands a prompt, such as another script's, to a sub-agent and waits for it.
pub fn subagent(prompt: &str) -> Step {
    tool("task", json!({"description": "Child task", "prompt": prompt, "subagent_type": "general"}))
}

/// Each question is its text, its options, and whether several may be chosen.
pub fn ask(questions: &[(&str, &[&str], bool)]) -> Step {
    let question = |&(text, labels, multiple): &(&str, &[&str], bool)| {
        let options: Vec<_> =
            labels.iter().map(|it| json!({"label": it, "description": format!("All {it}")})).collect();
        json!({"question": text, "header": "Question", "options": options, "multiple": multiple})
    };
    tool("question", json!({"questions": questions.iter().map(question).collect::<Vec<_>>()}))
}

/// An HTTP failure. OpenCode retries 429 and 500, and gives up on 400 and 401.
pub fn fail(status: u16, message: &str) -> Step {
    Step(vec![Act::Fail(status, message.into())])
}

/// Breaks the connection, as in `say("half").and(cut())`.
pub fn cut() -> Step {
    Step(vec![Act::Cut])
}

/// Reports a context so full that OpenCode compacts the session after this step.
pub fn fill_context() -> Step {
    Step(vec![Act::Tokens(super::CONTEXT - 1000)])
}

/// Ends the reply with another reason than `stop` or `tool_calls`, such as `length`.
pub fn finish(reason: &'static str) -> Step {
    Step(vec![Act::Finish(reason)])
}

/// Holds the model in the middle of a reply until the test opens it, or drops it.
#[derive(Default)]
pub struct Gate(Arc<Latch>);

#[derive(Default)]
pub(super) struct Latch {
    state: Mutex<LatchState>,
    opened: Condvar,
}

#[derive(Default)]
struct LatchState {
    arrivals: usize,
    is_open: bool,
}

impl Gate {
    /// As in `say("first half").and(gate.hold()).and(say("second half"))`.
    pub fn hold(&self) -> Step {
        Step(vec![Act::Hold(self.0.clone())])
    }

    #[track_caller]
    pub fn await_arrival(&self) {
        self.await_arrivals(1);
    }

    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        wait_until("the model to reach its gate", || self.0.state.lock().unwrap().arrivals >= count);
    }

    pub fn open(&self) {
        self.0.state.lock().unwrap().is_open = true;
        self.0.opened.notify_all();
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

impl Latch {
    pub(super) fn pass(&self) {
        let mut state = self.state.lock().unwrap();
        state.arrivals += 1;
        drop(self.opened.wait_while(state, |it| !it.is_open));
    }
}
