//! What the plugin's shim asks of its companion process. Each reply is a line: the question's number, and a text.

use std::io::{self, Write};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::plugin::{keep_runner_up, log_failure};
use crate::channel::{self, Sender};
use crate::error::Result;
use crate::runner::control;
use crate::runner::delegation::calls::{self, Call};
use crate::runner::delegation::{guide, tools};
use crate::threads;

const PATIENCE: Duration = Duration::from_secs(150);
const COMPACTION_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Tools,
    Rules,
    Tool(Call),
    /// The reply is empty, or says why it failed.
    Command(Call),
    Compaction(Call),
}

/// Tasks are started one at a time, so that they queue in the order in which the model asked for them.
#[derive(Default)]
pub struct Answerer(Option<Sender<(u64, Call)>>);

impl Answerer {
    /// It does not wait. `server` is the URL of this OpenCode.
    pub fn take(&mut self, number: u64, mut question: Question, server: Option<String>) {
        if let Question::Tool(call) | Question::Command(call) = &mut question {
            call.server = server;
        }
        let aside = |answer: Box<dyn FnOnce() -> String + Send>| drop(threads::spawn(move || reply(number, &answer())));
        match question {
            Question::Tools => reply(number, &tools::declarations().to_string()),
            Question::Rules => reply(number, &guide::system_prompt()),
            // Its thread ends only with the process.
            Question::Tool(call) if call.tool == tools::DELEGATE => drop(self.starter().send((number, call))),
            Question::Tool(call) => aside(Box::new(move || pass_on(calls::TOOL, &call))),
            Question::Command(call) => aside(Box::new(move || pass_on(calls::COMMAND, &call))),
            Question::Compaction(call) => aside(Box::new(move || {
                open_tasks(&call).inspect_err(|error| log_failure(Err(error.clone()))).unwrap_or_default()
            })),
        }
    }

    fn starter(&mut self) -> &Sender<(u64, Call)> {
        self.0.get_or_insert_with(|| {
            let (sender, calls) = channel::new();
            threads::spawn(move || calls.for_each(|(number, call)| reply(number, &pass_on(calls::TOOL, &call))));
            sender
        })
    }
}

pub fn reply(number: u64, text: &str) {
    // OpenCode has gone, and this process is about to see its input end.
    let _ = io::stdout().lock().write_all(format!("{}\n", json!([number, text])).as_bytes());
}

/// A tool never fails: it tells the model what went wrong.
fn pass_on(route: &str, call: &Call) -> String {
    let outcome = control::ensure().inspect(|_| keep_runner_up()).and_then(|it| it.call(route, call, PATIENCE));
    outcome.unwrap_or_else(|error| format!("❌ {error}"))
}

/// Most sessions never delegate, so this starts no runner that was not up.
fn open_tasks(call: &Call) -> Result<String> {
    let runner = if control::has_crashed() { Some(control::ensure()?) } else { control::running()? };
    runner.map_or(Ok(String::new()), |it| it.call(calls::COMPACTION, call, COMPACTION_PATIENCE))
}
