//! Our types as the page draws them. `page/types.d.ts` has the same shapes.

use serde_json::{Value, json};

use super::markdown;
use crate::opencode::changes::FileChange;
use crate::opencode::pending::Pending;
use crate::opencode::{Asks, Entry, Item, Page, StepEnd, ToolCall, elsewhere};
use crate::runner::{Core, Job, JobId, Obstacle, Task};
use crate::{patch, text};

const MOST_PROMPT_BYTES: usize = 20_000;
const MOST_OUTPUT_BYTES: usize = 4000;
const MOST_TOOL_DIFF_LINES: usize = 200;
const MOST_DIFF_LINES: usize = 5000;

pub fn page(Page { entries, older }: Page, directory: &str) -> Value {
    json!({"entries": entries.iter().map(|it| entry(it, directory)).collect::<Value>(), "older": older})
}

fn entry(Entry { id, item, .. }: &Entry, directory: &str) -> Value {
    let mut entry = match item {
        Item::Prompt { text, files, .. } => json!({"prompt": abridged(text, MOST_PROMPT_BYTES), "files": files}),
        Item::Step(step) => json!({
            "text": markdown::blocks(&step.text).concat(), "reasoning": markdown::blocks(&step.reasoning).concat(),
            "tools": step.tools.iter().map(|it| tool(it, directory)).collect::<Value>(),
            "is_running": step.end == StepEnd::Running,
        }),
        Item::Compaction => json!({"note": "Context compacted"}),
        Item::Aside | Item::Rest(_) => json!({}),
    };
    let end = match item {
        Item::Step(step) => Some(&step.end),
        Item::Rest(end) => end.as_ref(),
        _ => None,
    };
    match end {
        Some(StepEnd::Failed(why)) => entry["error"] = json!(why),
        Some(StepEnd::Aborted | StepEnd::Refused) => entry["note"] = json!("Stopped"),
        _ => {}
    }
    entry["id"] = json!(id);
    entry
}

fn tool(call: &ToolCall, directory: &str) -> Value {
    let inside = call.detail.strip_prefix(elsewhere::path(directory)).and_then(|it| it.strip_prefix('/'));
    json!({
        "name": call.name, "detail": inside.unwrap_or(&call.detail), "status": call.status,
        "output": abridged(call.output.trim_end(), MOST_OUTPUT_BYTES),
        "diff": call.diff.as_ref().map(|it| diff(it, MOST_TOOL_DIFF_LINES)),
    })
}

/// Its start and its end, which is where a command says how it went.
fn abridged(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    format!("{}\n[… {} bytes not shown …]\n{}", &text[..head], tail - head, &text[tail..])
}

/// The blocks of a growing text that a browser with this many lacks. Its last two may have changed since.
pub fn growth(markdown: &str, known: usize) -> Value {
    let blocks = markdown::blocks(markdown);
    let from = known.min(blocks.len()).saturating_sub(2);
    json!({"from": from, "blocks": blocks[from..]})
}

fn diff(patch: &str, most: usize) -> Value {
    let (hunks, mut room) = (patch::hunks(patch), most);
    let row = |it: &patch::Line| {
        json!([
            it.sign,
            if it.sign == '-' { it.old } else { it.new },
            text::visible(&abridged(it.text.trim_end_matches(['\r', '\n']), MOST_OUTPUT_BYTES))
        ])
    };
    let shown = hunks.iter().map_while(|hunk| {
        let lines = &hunk[..hunk.len().min(room)];
        room -= lines.len();
        (!lines.is_empty()).then(|| lines.iter().map(row).collect::<Value>())
    });
    json!({"hunks": shown.collect::<Value>(), "omitted": hunks.iter().map(Vec::len).sum::<usize>().saturating_sub(most)})
}

pub fn file(change: &FileChange, has_diff: bool) -> Value {
    json!({
        "path": change.path, "additions": change.additions, "deletions": change.deletions, "status": change.status,
        "diff": has_diff.then(|| diff(&change.patch, MOST_DIFF_LINES)),
    })
}

pub fn request(Pending { request, asker, .. }: &Pending) -> Value {
    let mut card = match &request.asks {
        Asks::Question { questions } => json!({"questions": questions}),
        Asks::Permission(it) => json!({
            "tool": it.tool, "target": text::visible(&it.target()), "always": text::visible(&it.always.join(", ")),
            "diff": it.diff.as_ref().map(|it| diff(it, MOST_DIFF_LINES)),
        }),
    };
    (card["id"], card["helper"]) =
        (json!(request.id), json!(asker.session.parent.as_ref().map(|_| &asker.session.name)));
    card
}

pub fn queued(core: &Core, id: JobId, job: &Job) -> Value {
    // The job finds a turn in its way only a moment later, and no notice tells of that.
    let is_behind_a_turn = !job.is_urgent && core.is_busy(&job.session.id);
    let obstacle = core.obstacle(id).or(is_behind_a_turn.then_some(Obstacle::Busy));
    let why = match &obstacle {
        Some(Obstacle::Held) => "Held".into(),
        Some(Obstacle::Unreachable(error)) => format!("Waiting: {error}"),
        Some(Obstacle::Busy) => "Queued".into(),
        None => "Sending".to_owned(),
    };
    let can_hurry = obstacle == Some(Obstacle::Busy) && matches!(job.task, Task::Prompt { .. });
    json!({"id": id, "label": job.label(), "why": why, "can_hurry": can_hurry})
}
