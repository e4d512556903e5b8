//! The tools as the model sees them: one table, from which the schemas and the checks of arguments come.

use serde_json::{Map, Value, json};

use super::calls::{self, Caller};
use super::reading;
use crate::error::{Result, fail};
use crate::order;

pub struct Tool {
    name: &'static str,
    about: &'static str,
    parameters: &'static [Parameter],
    /// How many of them, from the first, must be given.
    required: usize,
    run: fn(&Caller, &Arguments) -> Result<String>,
}

struct Parameter(&'static str, Type, &'static str);

#[derive(Clone, Copy)]
enum Type {
    Text,
    Switch,
    Count,
}

/// Arguments that fit their tool. Those that were null or blank are absent.
pub struct Arguments(Map<String, Value>);

pub const DELEGATE: &str = "delegate";
const ID: Parameter = Parameter("id", Type::Text, "The task's id, as `delegate` gave it");

const TOOLS: [Tool; 5] = [
    Tool {
        name: DELEGATE,
        about: "Hand a task to a background agent, and return at once with its id. You are woken when all your tasks \
                have ended, so never poll or sleep.",
        parameters: &[
            Parameter("prompt", Type::Text, "The whole task. The agent knows nothing of this conversation"),
            Parameter("agent", Type::Text, "The agent, such as `explore` or `general`"),
            Parameter("model", Type::Text, "PROVIDER/MODEL. Leave it out for the agent's default"),
        ],
        required: 2,
        run: calls::delegate,
    },
    Tool {
        name: "delegation_read",
        about: "Read the result of a background task, or what it wrote before it was stopped.",
        parameters: &[
            ID,
            Parameter("mode", Type::Text, "`simple` (default): its last message. `full`: its conversation"),
            Parameter("include_thinking", Type::Switch, "In full mode, add its reasoning"),
            Parameter("include_tools", Type::Switch, "In full mode, add what its tools gave back"),
            Parameter("since_message_id", Type::Text, "In full mode, start after this message"),
            Parameter("limit", Type::Count, "In full mode, the most messages, up to 100"),
            Parameter("ai", Type::Switch, "Have a second model review a completed task instead"),
            Parameter("ai_model", Type::Text, "PROVIDER/MODEL of the reviewer. Leave it out for your own"),
        ],
        required: 1,
        run: reading::read,
    },
    Tool {
        name: "delegation_list",
        about: "List this session's background tasks, newest first. Do not call it to wait for them.",
        parameters: &[],
        required: 0,
        run: calls::list,
    },
    Tool {
        name: "delegation_cancel",
        about: "Cancel one background task, or all of this session's. A cancelled task can be read and resumed.",
        parameters: &[ID, Parameter("all", Type::Switch, "Cancel every task that is running or queued")],
        required: 0,
        run: calls::cancel,
    },
    Tool {
        name: "delegation_resume",
        about: "Send a new prompt to a background task that has ended. It remembers its earlier work.",
        parameters: &[ID, Parameter("prompt", Type::Text, "Leave it out to have it carry on from where it stopped")],
        required: 1,
        run: calls::resume,
    },
];

/// Each tool's name, description and JSON Schema.
pub fn declarations() -> Value {
    let declare = |tool: &Tool| {
        let property = |it: &Parameter| (it.0.into(), json!({"type": it.1.name(), "description": it.2}));
        let properties: Map<_, _> = order::gather(tool.parameters.iter().map(property));
        let required: Vec<_> = tool.parameters[..tool.required].iter().map(|it| it.0).collect();
        let input = json!({"type": "object", "properties": properties, "required": required});
        json!({"name": tool.name, "description": tool.about, "input": input})
    };
    TOOLS.iter().map(declare).collect()
}

pub(super) fn run(name: &str, caller: &Caller, given: &Value) -> Result<String> {
    let Some(tool) = TOOLS.iter().find(|it| it.name == name) else {
        fail!("there is no tool {name}; run `agentp plugin install` and restart OpenCode")
    };
    (tool.run)(caller, &tool.check(given)?)
}

impl Tool {
    /// OpenCode 1 checks nothing, and models write `"true"` for `true`.
    fn check(&self, given: &Value) -> Result<Arguments> {
        let mut arguments = Map::new();
        for (at, &Parameter(name, kind, _)) in self.parameters.iter().enumerate() {
            let value = &given[name];
            let words = value.as_str().map_or_else(|| value.to_string(), |it| it.trim().into());
            if value.is_null() || words.is_empty() {
                if at < self.required {
                    fail!("{} needs `{name}`", self.name);
                }
                continue;
            }
            let fitted = match kind {
                Type::Text => value.is_string().then(|| value.clone()),
                Type::Switch => words.to_lowercase().parse::<bool>().ok().map(Value::from),
                Type::Count => words.parse::<u64>().ok().map(Value::from),
            };
            let Some(fitted) = fitted else { fail!("`{name}` of {} must be {}", self.name, kind.described()) };
            arguments.insert(name.into(), fitted);
        }
        Ok(Arguments(arguments))
    }
}

impl Type {
    fn name(self) -> &'static str {
        ["string", "boolean", "integer"][self as usize]
    }

    fn described(self) -> &'static str {
        ["text", "true or false", "a whole number"][self as usize]
    }
}

impl Arguments {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// A name or an id; empty if it is absent.
    pub fn word(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default().trim()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|it| it == true)
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.as_u64()?.try_into().ok()
    }
}
