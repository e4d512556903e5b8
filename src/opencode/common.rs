//! The JSON that both generations share, and its translation into our types.

use serde::Deserialize;
use serde_json::{Value, json};

use super::rights::{Effect, Right};
use super::types::{Agent, MessageId, ModelRef, NewChild, NewSession, Session, SessionId, Settings, StepEnd, Tokens};
use super::wire::Wire;
use crate::json::without_nulls;
use crate::text;

/// Free-form metadata, of which only our own member is read.
#[derive(Default, Deserialize)]
pub struct Metadata {
    #[serde(default)]
    pub agentp: Value,
}

const SIDE_JOB: &str = "side-job";

pub fn new_session(new: &NewSession) -> Value {
    without_nulls(json!({"title": new.title, "metadata": new.is_side_job.then(|| json!({"agentp": SIDE_JOB}))}))
}

/// Without its rules, which each generation spells in its own way.
pub fn new_child(new: &NewChild) -> Value {
    let model = |it: &ModelRef| without_nulls(json!({"providerID": it.provider, "id": it.id, "variant": it.variant}));
    let Settings { agent, model: named } = new.settings;
    let model = named.as_ref().map(model);
    without_nulls(json!({"parentID": new.parent, "title": new.title, "agent": agent, "model": model}))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum RuleShape {
    First { permission: String, pattern: String, action: Effect },
    Second { action: String, resource: String, effect: Effect },
}

fn rules(shapes: Option<Vec<RuleShape>>) -> Vec<Right> {
    let rule = |shape| match shape {
        RuleShape::First { permission: tool, pattern: target, action: effect }
        | RuleShape::Second { action: tool, resource: target, effect } => Right { tool, target, effect },
    };
    shapes.into_iter().flatten().map(rule).collect()
}

#[derive(Deserialize)]
pub struct SessionShape {
    id: SessionId,
    #[serde(rename = "parentID")]
    parent: Option<SessionId>,
    title: Option<String>,
    slug: Option<String>,
    directory: Option<String>,
    location: Option<Location>,
    agent: Option<String>,
    model: Option<ModelShape>,
    metadata: Option<Metadata>,
    cost: Option<f64>,
    time: Times,
    revert: Option<Revert>,
    #[serde(alias = "permission")]
    permissions: Option<Vec<RuleShape>>,
}

#[derive(Deserialize)]
struct Revert {
    #[serde(rename = "messageID")]
    from: MessageId,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Limit {
    pub context: f64,
}

#[derive(Deserialize)]
pub struct Location {
    pub directory: String,
}

#[derive(Deserialize)]
pub struct Times {
    pub created: u64,
    pub updated: Option<u64>,
    pub completed: Option<u64>,
    pub archived: Option<f64>,
}

impl Wire {
    pub fn session(&self, shape: SessionShape) -> Session {
        let path = shape.directory.or(shape.location.map(|it| it.directory)).unwrap_or_default();
        Session {
            name: shape.title.filter(|it| !it.is_empty()).or(shape.slug).unwrap_or_else(|| shape.id.0.clone()),
            id: shape.id,
            parent: shape.parent,
            directory: self.endpoint.directory(&path),
            updated: shape.time.updated.unwrap_or(shape.time.created),
            settings: Settings { agent: shape.agent, model: shape.model.map(Into::into) },
            is_side_job: shape.metadata.is_some_and(|it| it.agentp == SIDE_JOB),
            is_archived: shape.time.archived.is_some_and(|at| at > 0.0),
            cost: shape.cost.unwrap_or_default(),
            undone_from: shape.revert.map(|it| it.from),
            rules: rules(shape.permissions).into(),
        }
    }
}

#[derive(Clone, Deserialize)]
pub struct ModelShape {
    #[serde(rename = "providerID")]
    provider: String,
    id: Option<String>,
    #[serde(rename = "modelID")]
    model_id: Option<String>,
    variant: Option<String>,
}

impl From<ModelShape> for ModelRef {
    fn from(shape: ModelShape) -> ModelRef {
        let id = shape.id.or(shape.model_id).unwrap_or_default();
        ModelRef { provider: shape.provider, id, variant: shape.variant.filter(|it| it != "default") }
    }
}

#[derive(Deserialize)]
pub struct AgentShape {
    id: Option<String>,
    name: String,
    description: Option<String>,
    mode: Option<String>,
    hidden: Option<bool>,
    #[serde(alias = "permission")]
    permissions: Option<Vec<RuleShape>>,
    model: Option<ModelShape>,
}

pub fn visible_agents(shapes: Vec<AgentShape>) -> Vec<Agent> {
    let agent = |shape: AgentShape| Agent {
        name: shape.id.unwrap_or(shape.name),
        description: shape.description.unwrap_or_default(),
        model: shape.model.map(Into::into),
        is_primary: shape.mode.as_deref() != Some("subagent"),
        is_subagent: shape.mode.as_deref() != Some("primary"),
        rules: rules(shape.permissions),
    };
    shapes.into_iter().filter(|shape| shape.hidden != Some(true)).map(agent).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokensShape {
    input: f64,
    output: f64,
    reasoning: f64,
    cache: CacheShape,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheShape {
    read: f64,
    write: f64,
}

impl From<TokensShape> for Tokens {
    fn from(shape: TokensShape) -> Tokens {
        Tokens {
            input: shape.input as u64,
            output: shape.output as u64,
            reasoning: shape.reasoning as u64,
            cache_read: shape.cache.read as u64,
            cache_write: shape.cache.write as u64,
        }
    }
}

/// Why a turn failed, without OpenCode's stack trace, and with the cure where a provider is not set up.
pub fn failure_reason(message: &str, is_key_refused: bool) -> String {
    let words = message.split_once("\n    at ").map_or(message, |it| it.0);
    if is_key_refused {
        format!("{}; check the provider's key with `opencode auth login`", words.trim_end().trim_end_matches('.'))
    } else if words.starts_with("ProviderNoProvidersError") || words.starts_with("No model is available") {
        "OpenCode has no model to use; connect a provider with `opencode auth login`".into()
    } else {
        words.into()
    }
}

/// How a step without an error ended. Some providers say `stop` even when they call tools.
pub fn step_end(finish: Option<&str>, is_complete: bool, has_tools: bool) -> StepEnd {
    match finish {
        Some("stop") if !has_tools => StepEnd::Final,
        _ if !is_complete => StepEnd::Running,
        Some("tool-calls") => StepEnd::Continues,
        Some("length") => StepEnd::Failed("the answer was cut off at the model's output limit".into()),
        Some(reason @ ("content-filter" | "error")) => {
            StepEnd::Failed(format!("the provider ended the answer: {reason}"))
        }
        Some(_) => StepEnd::Unclear,
        None => StepEnd::Aborted,
    }
}

/// The argument that best says what a tool call is about.
pub fn tool_detail(input: &Value) -> String {
    let telling = ["command", "filePath", "path", "pattern", "url", "query", "description"];
    telling.iter().find_map(|name| input[name].as_str()).map(|it| text::one_line(it, 200)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The messages are those of OpenCode 1.19.5 and 2.2.5.
    #[test]
    fn a_missing_provider_has_a_cure_and_no_stack_trace() {
        let trace = "\n    at <anonymous> (/$bunfs/root/chunk-vhbb8cv6.js:2:67210)\n    at Server.listen";
        let none = format!("ProviderNoProvidersError: No providers are available{trace}");
        for message in [&none, "No model is available for session ses_1"] {
            assert!(failure_reason(message, false).ends_with("connect a provider with `opencode auth login`"));
        }
        assert_eq!(failure_reason(&format!("two\nlines{trace}"), false), "two\nlines");
    }
}
