//! OpenCode 2's JSON, and its translation into our types.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::opencode::common::{self, Limit, ModelShape, Times, TokensShape};
use crate::opencode::types::*;

#[derive(Deserialize)]
pub struct Message {
    id: MessageId,
    #[serde(rename = "type")]
    kind: String,
    time: Times,
    #[serde(default)]
    text: String,
    #[serde(default)]
    content: Vec<Content>,
    #[serde(default)]
    files: Vec<File>,
    finish: Option<String>,
    outcome: Option<String>,
    error: Option<Failure>,
    model: Option<ModelShape>,
    #[serde(default)]
    tokens: TokensShape,
    #[serde(default)]
    cost: f64,
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    text: String,
    id: Option<String>,
    name: Option<String>,
    state: Option<ToolState>,
}

#[derive(Deserialize)]
struct ToolState {
    status: String,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    content: Vec<Content>,
    #[serde(default)]
    metadata: Value,
    error: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Failure {
    #[serde(rename = "type")]
    kind: String,
    pub message: String,
}

impl Failure {
    fn end(self) -> StepEnd {
        if self.kind == "aborted" { StepEnd::Aborted } else { StepEnd::Failed(self.reason()) }
    }

    pub fn reason(self) -> String {
        common::failure_reason(&self.message, self.kind == "provider.auth")
    }
}

impl Content {
    fn tool_call(&self) -> Option<ToolCall> {
        let (name, state) = self.name.clone().zip(self.state.as_ref())?;
        let output = || state.content.iter().map(|it| it.text.as_str()).collect();
        Some(ToolCall {
            id: self.id.clone()?,
            name,
            detail: common::tool_detail(&state.input),
            status: ToolStatus::of(&state.status),
            output: state.error.as_ref().map_or_else(output, |it| it.message.clone()),
            diff: patches(&state.metadata),
        })
    }

    fn was_refused(&self) -> bool {
        let failure = self.state.as_ref().and_then(|it| it.error.as_ref());
        failure.is_some_and(|it| it.kind == "aborted" && it.message.starts_with("The user "))
    }
}

fn patches(metadata: &Value) -> Option<String> {
    let patches = metadata["files"].as_array()?.iter().filter_map(|file| file["patch"].as_str());
    Some(patches.collect::<String>()).filter(|it| !it.is_empty())
}

impl Message {
    /// The list that this step wrote.
    pub fn todos(&self) -> Option<Vec<Todo>> {
        let writes = self.content.iter().filter(|it| it.name.as_deref() == Some("todowrite"));
        let state = writes.filter_map(|it| it.state.as_ref()).rfind(|it| it.status == "completed")?;
        serde_json::from_value(state.input["todos"].clone()).ok()
    }

    pub fn command_of(self, call: &str) -> Option<String> {
        let state = self.content.into_iter().find(|it| it.id.as_deref() == Some(call))?.state?;
        state.input["command"].as_str().map(String::from)
    }

    fn step(self) -> Step {
        let has_tools = self.content.iter().any(|it| it.kind == "tool");
        let end = match self.error {
            Some(_) if self.content.iter().any(Content::was_refused) => StepEnd::Refused,
            Some(failure) => failure.end(),
            None => common::step_end(self.finish.as_deref(), self.time.completed.is_some(), has_tools),
        };
        let tools = self.content.iter().filter_map(Content::tool_call).collect();
        let reasoning = self.content.iter().filter(|it| it.kind == "reasoning").map(|it| it.text.as_str()).collect();
        let texts = self.content.into_iter().filter(|it| it.kind == "text").map(|it| it.text);
        let text = texts.reduce(|all, more| all + &more).unwrap_or_default();
        Step {
            answers: None,
            text,
            reasoning,
            tools,
            end,
            is_compaction: self.kind == "compaction",
            model: self.model.map(Into::into),
            tokens: self.tokens.into(),
            cost: self.cost,
        }
    }
}

impl From<Message> for Entry {
    fn from(message: Message) -> Entry {
        let (id, created) = (message.id.clone(), message.time.created);
        let item = match message.kind.as_str() {
            "user" => Item::Prompt {
                mark: Some(PromptId(message.id.0)),
                text: message.text,
                files: message.files.into_iter().filter_map(|it| it.name).collect(),
            },
            "compaction" if message.error.is_none() => Item::Compaction,
            "assistant" | "compaction" => Item::Step(message.step()),
            "idle" if message.outcome.as_deref() == Some("interrupted") => Item::Rest(Some(StepEnd::Aborted)),
            "idle" => Item::Rest(message.error.map(Failure::end)),
            _ => Item::Aside,
        };
        Entry { id, created, item }
    }
}

#[derive(Deserialize)]
pub struct InboxItem {
    pub id: String,
    #[serde(rename = "type")]
    kind: String,
}

impl InboxItem {
    pub fn is_prompt(&self) -> bool {
        self.kind == "user"
    }
}

#[derive(Deserialize)]
pub struct CatalogModel {
    id: String,
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(default)]
    variants: Vec<Variant>,
    enabled: Option<bool>,
    #[serde(default)]
    limit: Limit,
    #[serde(default)]
    cost: Vec<Price>,
    #[serde(default)]
    capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    input: Vec<String>,
}

#[derive(Deserialize)]
struct Variant {
    id: String,
}

impl CatalogModel {
    pub fn if_enabled(self) -> Option<Model> {
        (self.enabled != Some(false)).then(|| Model {
            provider_name: self.provider.clone(),
            provider: self.provider,
            id: self.id,
            variants: self.variants.into_iter().map(|it| it.id).collect(),
            context: self.limit.context as u64,
            price: self.cost.first().copied(),
            sees_images: self.capabilities.input.iter().any(|it| it == "image"),
        })
    }
}

#[derive(Deserialize)]
pub struct PermissionShape {
    pub id: RequestId,
    #[serde(rename = "sessionID")]
    pub session: SessionId,
    action: String,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    save: Vec<String>,
    #[serde(default)]
    metadata: Value,
    source: Option<Call>,
}

#[derive(Deserialize)]
pub struct Call {
    #[serde(rename = "messageID")]
    pub step: MessageId,
    pub id: String,
}

impl PermissionShape {
    pub fn shell_call(&self) -> Option<&Call> {
        self.source.as_ref().filter(|_| self.action == "shell")
    }

    pub fn into_request(self, command: Option<String>) -> Request {
        let diff = patches(&self.metadata);
        let permission = Permission { tool: self.action, patterns: self.resources, command, diff, always: self.save };
        Request {
            id: self.id,
            session: self.session,
            call: self.source.as_ref().map(|it| it.id.clone()),
            step: self.source.map(|it| it.step),
            asks: Asks::Permission(permission),
        }
    }
}

#[derive(Deserialize)]
pub struct Form {
    id: RequestId,
    #[serde(rename = "sessionID")]
    session: SessionId,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    key: String,
    #[serde(rename = "type")]
    kind: String,
    title: Option<String>,
    description: Option<String>,
    #[serde(default)]
    options: Vec<Choice>,
    custom: Option<bool>,
}

impl From<Form> for Request {
    fn from(form: Form) -> Request {
        let question = |field: Field| Question {
            text: field.description.or(field.title.clone()).unwrap_or_else(|| field.key.clone()),
            header: field.title.unwrap_or_default(),
            key: field.key,
            closed: field.custom == Some(false) && !field.options.is_empty(),
            options: field.options,
            multiple: field.kind == "multiselect",
        };
        let asks = Asks::Question { questions: form.fields.into_iter().map(question).collect() };
        Request { id: form.id, session: form.session, step: None, call: None, asks }
    }
}

/// One member of a form's answer.
pub fn field(question: &Question, labels: &[String]) -> (String, Value) {
    let value = |label: &String| {
        let chosen = question.options.iter().find(|option| option.label == *label);
        chosen.and_then(|option| option.value.clone()).unwrap_or_else(|| label.clone())
    };
    let values: Vec<_> = labels.iter().map(value).collect();
    (question.key.clone(), if question.multiple { json!(values) } else { json!(values.join(", ")) })
}
