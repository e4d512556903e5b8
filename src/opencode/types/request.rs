//! What an agent stops to ask, and the replies to it.

use serde::{Deserialize, Serialize};

use super::{MessageId, RequestId, SessionId};
use crate::text;

/// Something that an agent has stopped to ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Request {
    pub id: RequestId,
    pub session: SessionId,
    #[serde(skip)]
    pub step: Option<MessageId>,
    /// The tool call that it holds up, as in `Activity::Tool`.
    #[serde(skip)]
    pub call: Option<String>,
    #[serde(flatten)]
    pub asks: Asks,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Asks {
    Permission(Permission),
    Question { questions: Vec<Question> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub tool: String,
    pub patterns: Vec<String>,
    /// The whole command line, which `patterns` has in pieces.
    pub command: Option<String>,
    pub diff: Option<String>,
    /// What answering "always" would grant.
    pub always: Vec<String>,
}

impl Permission {
    pub fn target(&self) -> String {
        self.command.clone().unwrap_or_else(|| self.patterns.join("\n"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    #[serde(skip)]
    pub key: String,
    pub header: String,
    pub text: String,
    pub options: Vec<Choice>,
    pub multiple: bool,
    /// It takes only its options. Whoever asks may read any other words as a yes, as `plan_exit` does.
    #[serde(default)]
    pub closed: bool,
}

impl Question {
    /// Reads `2` or `1, 3` as options counted from 1, and anything else as the user's own words, if it takes those.
    pub fn interpret(&self, typed: &str) -> Result<Vec<String>, String> {
        // A phone makes a full stop of two spaces, and so does a transcript.
        let bare = typed.trim().trim_end_matches('.');
        let words = bare.split([',', ' ']).filter(|word| !word.is_empty());
        let numbers = words.map(str::parse::<usize>).collect::<Result<Vec<_>, _>>();
        let numbers = match numbers {
            Ok(numbers) if !self.options.is_empty() => numbers,
            _ if !self.closed => return Ok(vec![typed.into()]),
            _ => match text::named(&self.options, bare, |it| it.label.trim_end_matches('.'))[..] {
                [named] => return Ok(vec![named.label.clone()]),
                _ => Vec::new(),
            },
        };
        let label = |number: &usize| Some(self.options.get(number.checked_sub(1)?)?.label.clone());
        match numbers.iter().map(label).collect::<Option<Vec<_>>>() {
            Some(labels) if labels.len() == 1 || (self.multiple && !labels.is_empty()) => Ok(labels),
            _ if self.multiple => Err(format!("Choose numbers from 1 to {}.", self.options.len())),
            _ => Err(format!("Choose one number from 1 to {}.", self.options.len())),
        }
    }

    /// Whether these labels or words answer it.
    pub fn takes(&self, answer: &[String]) -> bool {
        let is_option = |given: &String| self.options.iter().any(|it| it.label == *given);
        !answer.is_empty() && (!self.closed || answer.iter().all(is_option))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
    /// What the server wants back, where that is not the label.
    #[serde(skip_serializing)]
    pub value: Option<String>,
}

impl Choice {
    /// The label, with its description where that adds something.
    pub fn described(&self) -> String {
        let adds_nothing = self.description.is_empty() || self.description == self.label;
        if adds_nothing { self.label.clone() } else { format!("{} ({})", self.label, self.description) }
    }
}

impl Request {
    /// Such as "permission for bash: rm -r build".
    pub fn summary(&self) -> String {
        let summary = match &self.asks {
            Asks::Permission(permission) => format!("permission for {}: {}", permission.tool, permission.target()),
            Asks::Question { questions } => format!("an answer to: {}", questions.first().map_or("", |it| &it.text)),
        };
        text::one_line(&summary, 160)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Once,
    Always,
    /// With feedback the agent carries on; without, its turn ends.
    Reject(Option<String>),
    /// For each question, the chosen labels or the user's own words.
    Answers(Vec<Vec<String>>),
}
