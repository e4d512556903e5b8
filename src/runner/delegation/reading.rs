//! What a task wrote: its last message, its conversation, or a second model's review of that.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::{self, Caller};
use super::record::Delegation;
use super::tools::Arguments;
use super::{Status, Summary, wording};
use crate::calendar::Date;
use crate::channel;
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::{Entry, Item, NewChild, Server, SessionId, Settings, catalog, history, rights};
use crate::project::servers;
use crate::runner::{Remote, Task, gateway};
use crate::store::{self, Stored};
use crate::{config, text};

const MOST_MESSAGES: usize = 100;
const LONGEST_ASIDE: usize = 2000;
const REVIEW_PATIENCE: Duration = Duration::from_secs(60);
/// In characters. It fits a context of 128,000 tokens.
const LONGEST_REVIEWED: usize = 300_000;

/// A person's wish to read a task.
#[derive(Serialize, Deserialize)]
pub struct Wish {
    pub id: String,
    pub is_full: bool,
}

#[derive(Default)]
struct Extent<'a> {
    has_thinking: bool,
    /// The most characters of each tool's output; with 0 only the calls are named.
    tool_output: usize,
    after: &'a str,
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct SavedReview {
    model: String,
    prompt: String,
    review: String,
}

impl Stored for SavedReview {
    const VERSION: u32 = 1;
}

pub(super) fn read(caller: &Caller, arguments: &Arguments) -> Result<String> {
    let is_full = match arguments.word("mode").to_lowercase().as_str() {
        "" | "simple" => false,
        "full" => true,
        other => fail!("there is no mode '{other}'; use simple or full"),
    };
    let (task, summary) = caller.task(arguments.word("id"))?;
    if task.is_active() {
        return Ok(format!("{}\n{}", wording::header(&summary), wording::NO_POLLING));
    }
    let body = match is_full {
        _ if arguments.is_on("ai") => review(caller, &task, &summary, arguments.text("ai_model"))?,
        false => last_words(&task, &summary)?,
        true => {
            let extent = Extent {
                has_thinking: arguments.is_on("include_thinking"),
                tool_output: if arguments.is_on("include_tools") { usize::MAX } else { 0 },
                after: arguments.word("since_message_id"),
                limit: arguments.count("limit").filter(|it| *it > 0).map(|it| it.min(MOST_MESSAGES)),
            };
            conversation(&task, &summary, &extent)?
        }
    };
    let id = summary.id.clone();
    caller.line.call(move |all, _| {
        if let Some(task) = all.tasks.get_mut(&id) {
            task.is_read = true;
        }
    })?;
    Ok(wording::result(&summary, &body))
}

/// A person may read any task, also while it runs.
pub(super) fn for_user(remote: &Remote, body: &[u8]) -> Result<Value> {
    let Wish { id, is_full } = gateway::read(body)?;
    let Some((task, summary)) = calls::find(&remote.line(), &id)? else {
        fail!("there is no task {id}; `agentp delegations` lists them")
    };
    let body = match is_full {
        true => conversation(&task, &summary, &Extent { tool_output: usize::MAX, ..Extent::default() })?,
        false => last_words(&task, &summary)?,
    };
    Ok(format!("{}\n---\n{body}", wording::header(&summary)).into())
}

fn server_of(task: &Delegation) -> Result<Server> {
    servers::preferring(&task.parent.project, Some(&task.server))
}

fn entries(task: &Delegation, id: &SessionId, is_enough: &dyn Fn(&[Entry]) -> bool) -> Result<Vec<Entry>> {
    if_found(history::back_until(&server_of(task)?, id, 8, is_enough))?.ok_or_else(|| calls::deleted(id))
}

/// The last message of a run that completed, else all that the run wrote.
fn last_words(task: &Delegation, summary: &Summary) -> Result<String> {
    if task.unsent.is_some() {
        return Ok("It has not started, and wrote nothing.".into());
    }

    let entries = entries(task, &summary.id, &|entries| entries.iter().any(Entry::is_prompt))?;
    let run = entries.rsplit(Entry::is_prompt).next().unwrap_or_default();
    let texts = run.iter().filter_map(Entry::step).map(|it| it.text.as_str());
    let texts: Vec<_> = texts.filter(|it| !it.trim().is_empty()).collect();
    Ok(match texts.last() {
        None => "It wrote no text. Its full conversation shows what it did.".into(),
        Some(&last) if summary.status == Status::Completed => last.into(),
        Some(_) => format!("Partial output:\n\n{}", texts.join("\n\n")),
    })
}

fn conversation(task: &Delegation, summary: &Summary, extent: &Extent) -> Result<String> {
    let mut messages = entries(task, &summary.id, &|_| false)?;
    messages.retain(|it| matches!(it.item, Item::Prompt { .. } | Item::Step(_)));
    let later = &messages[messages.iter().position(|it| it.id.0 == extent.after).map_or(0, |at| at + 1)..];
    let shown = &later[..extent.limit.unwrap_or(usize::MAX).min(later.len())];
    let (total, returned, has_more) = (messages.len(), shown.len(), shown.len() < later.len());
    let mut all = format!("Total messages: {total}\nReturned: {returned}\nHas more: {has_more}\n");
    for Entry { id, created, item } in shown {
        let role = if matches!(item, Item::Step(_)) { "assistant" } else { "user" };
        all += &format!("\n## {role}, {}, {id}\n", Date::local(*created));
        let mut add = |part: &str| {
            if !part.is_empty() {
                all += &text::with_final_newline(part.into());
            }
        };
        match item {
            Item::Prompt { text, .. } => add(text),
            Item::Step(step) => {
                if extent.has_thinking && !step.reasoning.is_empty() {
                    add(&format!("[thinking] {}", shortened(&step.reasoning, LONGEST_ASIDE)));
                }
                add(&step.text);
                for tool in &step.tools {
                    add(format!("[tool {}] {}", tool.name, tool.detail).trim_end());
                    add(&shortened(if extent.tool_output > 0 { &tool.output } else { "" }, extent.tool_output));
                }
            }
            _ => {}
        }
    }
    Ok(all)
}

/// Its start and its end, if it has more characters than `limit`.
fn shortened(text: &str, limit: usize) -> String {
    let Some(excess) = text.chars().count().checked_sub(limit).filter(|it| *it > 0) else { return text.into() };
    let (start, end) = (text.chars().take(limit / 2), text.chars().skip(limit / 2 + excess));
    format!("{} [{excess} characters left out] {}", start.collect::<String>(), end.collect::<String>())
}

fn review(caller: &Caller, task: &Delegation, summary: &Summary, model: Option<&str>) -> Result<String> {
    if summary.status != Status::Completed {
        fail!("only a completed task can be reviewed, and this one is {}; read it without `ai`", summary.status.name());
    }
    let (server, parent) = (server_of(task)?, &task.parent.id);
    let model = match model.map(catalog::parse_model).transpose()? {
        None => server.session(parent)?.settings.model.map_or_else(|| server.default_model(), |it| Ok(Some(it)))?,
        model => catalog::check(&server, &Settings { agent: None, model })?.model,
    };
    let Some(model) = model else { fail!("no model is set for the review; give `ai_model`") };
    let transcript = conversation(task, summary, &Extent { tool_output: LONGEST_ASIDE, ..Extent::default() })?;
    let prompt = wording::review(&shortened(&transcript, LONGEST_REVIEWED));
    let (asking, settings) =
        (Task::prompt(prompt.clone(), Vec::new())?, Settings { agent: None, model: Some(model.clone()) });
    let new = NewChild { parent, title: "Review of a delegation", settings: &settings, rules: &rights::none() };
    let (job, (sender, outcome)) = (task.job_in(&server.create_child(&new)?.id, asking), channel::new());
    let id = caller.line.call(|all, core| {
        let id = core.enqueue(job)?;
        all.reviews.insert(id, sender);
        Result::Ok(id)
    })??;
    let Ok(outcome) = outcome.recv_timeout(REVIEW_PATIENCE) else {
        caller.line.call(move |_, core| core.cancel(id))?;
        return Err(Error::new(Kind::TimedOut, "the review took over a minute; name a faster `ai_model`"));
    };
    let saved = SavedReview { model: model.to_string(), prompt, review: outcome?.final_text().into() };
    if config::get("OC_ASYNC_DEBUG").is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
        store::write(&store::path(&format!("reviews/{}.json", summary.id)), &saved)?;
    }
    Ok(format!("Review by {model}:\n\n{}", saved.review))
}
