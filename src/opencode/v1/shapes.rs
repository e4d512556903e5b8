//! OpenCode 1's JSON, and its translation into our types.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::opencode::common::{self, Limit, Metadata, ModelShape, Times, TokensShape};
use crate::opencode::types::*;

#[derive(Deserialize)]
pub struct Message {
    info: Info,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
pub struct Info {
    pub id: MessageId,
    pub role: String,
    pub time: Times,
    pub finish: Option<String>,
    #[serde(rename = "parentID")]
    parent: Option<MessageId>,
    agent: Option<String>,
    model: Option<ModelShape>,
    #[serde(rename = "providerID")]
    provider: Option<String>,
    #[serde(rename = "modelID")]
    model_id: Option<String>,
    variant: Option<String>,
    error: Option<Failure>,
    #[serde(default)]
    tokens: TokensShape,
    #[serde(default)]
    cost: f64,
}

impl Info {
    pub fn is_compaction(&self) -> bool {
        self.role == "assistant" && self.agent.as_deref() == Some("compaction")
    }
}

#[derive(Deserialize)]
pub struct Failure {
    name: String,
    data: Option<FailureData>,
}

#[derive(Deserialize)]
struct FailureData {
    message: Option<String>,
    #[serde(rename = "statusCode")]
    status: Option<u64>,
}

impl Failure {
    pub fn end(self) -> StepEnd {
        let (message, status) = self.data.map_or((None, None), |it| (it.message, it.status));
        let is_key_refused = self.name == "ProviderAuthError" || status == Some(401);
        match self.name.as_str() {
            "MessageAbortedError" => StepEnd::Aborted,
            name => StepEnd::Failed(common::failure_reason(message.as_deref().unwrap_or(name), is_key_refused)),
        }
    }
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    synthetic: bool,
    /// Shown in the TUI, and hidden from the model.
    #[serde(default)]
    ignored: bool,
    metadata: Option<Metadata>,
    filename: Option<String>,
    tool: Option<String>,
    #[serde(rename = "callID")]
    call: Option<String>,
    state: Option<ToolState>,
}

#[derive(Deserialize)]
struct ToolState {
    status: String,
    #[serde(default)]
    input: serde_json::Value,
    output: Option<String>,
    error: Option<String>,
    metadata: Option<ToolMetadata>,
}

#[derive(Deserialize)]
struct ToolMetadata {
    #[serde(default)]
    diff: serde_json::Value,
}

#[derive(Deserialize)]
pub struct Paths {
    /// `/` outside git.
    pub worktree: String,
}

impl Part {
    fn tool_call(&self) -> Option<ToolCall> {
        let (name, state) = self.tool.clone().zip(self.state.as_ref())?;
        Some(ToolCall {
            id: self.call.clone()?,
            name,
            detail: common::tool_detail(&state.input),
            status: ToolStatus::of(&state.status),
            output: state.error.clone().or(state.output.clone()).unwrap_or_default(),
            diff: state.metadata.as_ref().and_then(|it| it.diff.as_str()).map(String::from),
        })
    }

    fn was_refused(&self) -> bool {
        // With feedback the sentence goes on, and so does the turn.
        const REFUSALS: [&str; 2] = ["to use this specific tool call.", "The user dismissed this question"];
        self.state
            .as_ref()
            .and_then(|it| it.error.as_ref())
            .is_some_and(|it| REFUSALS.iter().any(|end| it.ends_with(end)))
    }
}

pub fn mark(metadata: Option<&Metadata>) -> Option<PromptId> {
    metadata?.agentp.as_str().map(|it| PromptId(it.into()))
}

impl Message {
    pub fn id(&self) -> &MessageId {
        &self.info.id
    }

    /// What a user's message was sent with.
    pub fn settings(&self) -> Settings {
        Settings { agent: self.info.agent.clone(), model: self.info.model.clone().map(Into::into) }
    }
}

impl From<Message> for Entry {
    fn from(Message { info, mut parts }: Message) -> Entry {
        let (id, created) = (info.id.clone(), info.time.created);
        // Each retry of a step starts again in the same message, after what the broken attempt had written.
        parts.drain(..parts.iter().rposition(|part| part.kind == "step-start").unwrap_or(0));
        let has = |kind: &str| parts.iter().any(|part| part.kind == kind);
        let (has_tools, is_compaction) = (has("tool"), has("compaction") || info.is_compaction());
        let (was_refused, is_subtask) = (parts.iter().any(Part::was_refused), has("subtask"));
        let tools = parts.iter().filter_map(Part::tool_call).collect();
        let reasoning = parts.iter().filter(|part| part.kind == "reasoning").map(|part| part.text.as_str()).collect();
        let mark = parts.iter().find_map(|part| mark(part.metadata.as_ref()));
        let files = parts.iter().filter_map(|part| part.filename.clone()).collect();
        let is_said = |part: &Part| part.kind == "text" && !part.synthetic && !part.ignored;
        let texts = parts.into_iter().filter(is_said).map(|part| part.text);
        let text = texts.reduce(|all, more| all + &more);
        let item = match (info.role.as_str(), text) {
            _ if is_compaction && info.error.is_none() => Item::Compaction,
            ("user", Some(text)) => Item::Prompt { mark, text, files },
            ("user", None) if is_subtask => Item::Prompt { mark, text: String::new(), files },
            ("user", None) => Item::Aside,
            (_, text) => Item::Step(Step {
                answers: info.parent.filter(|_| !is_compaction),
                text: text.unwrap_or_default(),
                reasoning,
                tools,
                end: match info.error {
                    Some(failure) => failure.end(),
                    None if was_refused => StepEnd::Refused,
                    None => common::step_end(info.finish.as_deref(), info.time.completed.is_some(), has_tools),
                },
                model: info.provider.zip(info.model_id).map(|(provider, id)| ModelRef {
                    provider,
                    id,
                    variant: info.variant,
                }),
                is_compaction,
                tokens: info.tokens.into(),
                cost: info.cost,
            }),
        };
        Entry { id, created, item }
    }
}

#[derive(Deserialize)]
pub struct Providers {
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    id: String,
    name: Option<String>,
    models: BTreeMap<String, CatalogModel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CatalogModel {
    variants: BTreeMap<String, IgnoredAny>,
    limit: Limit,
    cost: Option<Price>,
    capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    input: HashMap<String, bool>,
}

#[derive(Deserialize)]
pub struct Config {
    pub model: Option<String>,
}

impl Providers {
    pub fn models(self) -> Vec<Model> {
        let of_provider = |Provider { id: provider, name, models }| {
            let model = move |(id, it): (String, CatalogModel)| Model {
                provider: provider.clone(),
                provider_name: name.clone().unwrap_or_else(|| provider.clone()),
                id,
                variants: it.variants.into_keys().collect(),
                context: it.limit.context as u64,
                price: it.cost,
                sees_images: it.capabilities.input.get("image") == Some(&true),
            };
            models.into_iter().map(model)
        };
        self.providers.into_iter().flat_map(of_provider).collect()
    }
}

#[derive(Deserialize)]
struct Origin {
    id: RequestId,
    #[serde(rename = "sessionID")]
    session: SessionId,
    tool: Option<Call>,
}

#[derive(Deserialize)]
struct Call {
    #[serde(rename = "messageID")]
    step: MessageId,
    #[serde(rename = "callID")]
    id: String,
}

impl Origin {
    fn asking(self, asks: Asks) -> Request {
        let (step, call) = self.tool.map(|it| (it.step, it.id)).unzip();
        Request { id: self.id, session: self.session, step, call, asks }
    }
}

#[derive(Deserialize)]
pub struct PermissionShape {
    #[serde(flatten)]
    origin: Origin,
    permission: String,
    #[serde(default)]
    patterns: Vec<String>,
    #[serde(default)]
    always: Vec<String>,
    #[serde(default)]
    metadata: serde_json::Value,
}

impl From<PermissionShape> for Request {
    fn from(PermissionShape { origin, permission, patterns, always, metadata }: PermissionShape) -> Request {
        let detail = |name: &str| metadata[name].as_str().map(String::from);
        let (command, diff) = (detail("command"), detail("diff"));
        origin.asking(Asks::Permission(Permission { tool: permission, patterns, command, diff, always }))
    }
}

#[derive(Deserialize)]
pub struct QuestionShape {
    #[serde(flatten)]
    origin: Origin,
    questions: Vec<SubQuestion>,
}

#[derive(Deserialize)]
struct SubQuestion {
    question: String,
    #[serde(default)]
    header: String,
    #[serde(default)]
    options: Vec<Choice>,
    multiple: Option<bool>,
    custom: Option<bool>,
}

impl From<QuestionShape> for Request {
    fn from(shape: QuestionShape) -> Request {
        let question = |it: SubQuestion| Question {
            key: String::new(),
            header: it.header,
            text: it.question,
            closed: it.custom == Some(false) && !it.options.is_empty(),
            options: it.options,
            multiple: it.multiple == Some(true),
        };
        shape.origin.asking(Asks::Question { questions: shape.questions.into_iter().map(question).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `plan_exit` asks it, for which every answer but "No" approves the plan.
    #[test]
    fn a_question_that_is_not_custom_takes_only_its_options() {
        let asked = r#"{"id":"que_1","sessionID":"ses_1","questions":[
            {"question":"Build?","custom":false,"options":[{"label":"Yes"},{"label":"No"}]}]}"#;
        let request = Request::from(serde_json::from_str::<QuestionShape>(asked).unwrap());
        let Asks::Question { questions } = request.asks else { unreachable!() };
        assert_eq!(["2", " no ", "2. ", "No."].map(|it| questions[0].interpret(it).unwrap()), [["No"]; 4]);
        assert!(questions[0].interpret("no, not yet").unwrap_err().contains("from 1 to 2"));
        assert!(questions[0].takes(&["No".into()]) && !questions[0].takes(&["no, not yet".into()]));
    }
}
