//! How cards look. What does not fit on one goes before it, whole, so nothing that is approved is ever cut.

use super::{Card, Press};
use crate::bot::outbox::{Action, Key};
use crate::opencode::{Asks, Choice, Entry, Item, Permission, Question, Reply, RequestId, ToolStatus};
use crate::telegram::Formatted;
use crate::text::{self, is_invisible, visible};

/// In UTF-16 units. With the heading, the excerpt and the foot, a card stays within one message.
const LONGEST_BODY: usize = 1800;
const LONGEST_EXCERPT: usize = 1700;
const LONGEST_DIFF: usize = 1500;
const MOST_OPTION_KEYS: usize = 70;
const ABOVE: &str = "It is too long for this card, and stands in full above.";

fn fits(words: &str, limit: usize) -> bool {
    words.encode_utf16().count() <= limit
}

impl Card {
    pub(super) fn face(&self, at: usize) -> Formatted {
        let foot = match (&self.trouble, &self.asks, self.slots.get(at)) {
            (Some(why), ..) => format!("⚠️ The answer did not reach the agent: {why}. Try again."),
            (_, Asks::Permission(_), _) => {
                "Or /allow, /always, /reject. Reply with words to reject and say why.".into()
            }
            (_, _, Some(slot)) if slot.is_settled => format!("{}\nIt is sent once all are answered.", self.outcome(at)),
            _ if self.question(at).is_some_and(|it| it.closed) => "Or /answer N.".into(),
            _ => "Or /answer N, or reply with your own words.".into(),
        };
        let diff = self.permission().and_then(|it| it.diff.as_ref()).filter(|_| self.long_diff().is_none());
        let mut face = self.top(at, at == 0).append(self.short_body(at));
        if let Some(diff) = diff {
            face = face.text("\n").pre(diff.trim_end(), "diff");
        }
        face.text("\n\n").text(foot)
    }

    /// What is left when it has been answered here.
    pub(super) fn record(&self, at: usize) -> Formatted {
        self.top(at, false).append(self.short_body(at)).text("\n\n").text(self.outcome(at))
    }

    fn outcome(&self, at: usize) -> String {
        match (&self.verdict, self.slots.get(at).and_then(|it| it.own_words.as_ref())) {
            (Some(Reply::Answers(_)) | None, Some(words)) => format!("✍️ Your answer: {}", text::start_of(words, 300)),
            (Some(Reply::Reject(Some(why))), _) => format!("⛔ Rejected: {}", text::start_of(why, 300)),
            (Some(verdict), _) => verdict_name(verdict).into(),
            (None, None) => "✔️ Answered".into(),
        }
    }

    fn top(&self, at: usize, has_excerpt: bool) -> Formatted {
        let mark = if self.permission().is_some() { "🔐 " } else { "❓ " };
        let project = text::one_line(self.session.project.name(), 60);
        let mut top =
            Formatted::plain(mark).bold(project).text(" · ").italic("Session:").text(format!(" {}\n", self.title));
        if has_excerpt && !self.excerpt.is_empty() {
            top = top.italic("Recent context:").text(format!("\n{}\n", self.excerpt));
        }
        let count = self.slots.len();
        if count > 1 {
            top.text("\n").italic(format!("Question {}/{count}:", at + 1)).text(" ")
        } else {
            top.text("\n")
        }
    }

    fn permission(&self) -> Option<&Permission> {
        if let Asks::Permission(permission) = &self.asks { Some(permission) } else { None }
    }

    fn body(&self, at: usize) -> Formatted {
        let slot = self.slots.get(at);
        let question =
            self.question(at).map(|it| question_body(it, &|option| slot.is_some_and(|it| it.ticks.contains(&option))));
        self.permission().map(permission_body).or(question).unwrap_or_default()
    }

    /// What goes before the card, if the card cannot hold it.
    pub(super) fn annex(&self, at: usize) -> Option<Formatted> {
        Some(self.body(at)).filter(|it| !fits(&it.text, LONGEST_BODY))
    }

    fn short_body(&self, at: usize) -> Formatted {
        let body = self.body(at);
        match (fits(&body.text, LONGEST_BODY), self.permission()) {
            (true, _) => body,
            (false, Some(it)) => {
                Formatted::plain("Tool: ").bold(text::one_line(&it.tool, 100)).text(format!("\n{ABOVE}"))
            }
            (false, None) => Formatted::plain(format!("{}\n{ABOVE}", self.subject(at))),
        }
    }

    pub(super) fn long_diff(&self) -> Option<&str> {
        // Telegram would change a diff's control characters and drop those that turn the writing direction.
        let is_plain = |it: &str| text::printable(it) == it && !it.contains(is_invisible);
        self.permission()?.diff.as_deref().filter(|it| !fits(&Formatted::plain(it).text, LONGEST_DIFF) || !is_plain(it))
    }

    /// A few words on what is asked.
    pub(super) fn subject(&self, at: usize) -> String {
        let permission = self.permission().map(|it| format!("{} {}", it.tool, it.target()));
        text::one_line(&permission.or_else(|| Some(self.question(at)?.text.clone())).unwrap_or_default(), 120)
    }

    pub(super) fn keys(&self, id: &RequestId, at: usize, quick_replies: &[String]) -> Vec<Vec<Key>> {
        let key = |label: &str, press| Key::new(label, Action::Card(id.clone(), press));
        let Some((question, slot)) = self.question(at).zip(self.slots.get(at)) else {
            let allow = vec![
                key("Allow once", Press::Verdict(Reply::Once)),
                key("Always allow", Press::Verdict(Reply::Always)),
            ];
            return vec![allow, vec![key("Reject", Press::Verdict(Reply::Reject(None)))]];
        };
        let options = question.options.iter().enumerate().take(MOST_OPTION_KEYS).map(|(option, it)| {
            let tick = if slot.ticks.contains(&option) { "✅ " } else { "" };
            key(&format!("{tick}{}. {}", option + 1, it.label), Press::Choose(at, option))
        });
        let done = question.multiple.then(|| key("Done", Press::Done(at)));
        let own = (!question.closed).then(|| key("Type your own answer", Press::AskForWords(at)));
        let quick = quick_replies.iter().filter(|_| !question.closed);
        let quick = quick.map(|it| key(it, Press::QuickReply(at, it.clone())));
        options.chain(own).chain(done).chain(quick).map(|it| vec![it]).collect()
    }
}

fn permission_body(permission: &Permission) -> Formatted {
    let body = Formatted::plain("Tool: ").bold(&permission.tool).text("\n").pre(visible(&permission.target()), "");
    if permission.always.is_empty() {
        return body;
    }
    body.text("\n“Always” would allow: ").code(visible(&permission.always.join(", ")))
}

fn question_body(question: &Question, is_ticked: &dyn Fn(usize) -> bool) -> Formatted {
    let line = |(at, option): (usize, &Choice)| {
        format!("\n{} {}. {}", if is_ticked(at) { "✅" } else { "⚪" }, at + 1, option.described())
    };
    let options: String = question.options.iter().enumerate().map(line).collect();
    Formatted::default().bold(&question.header).text(format!("\n\n{}\n{options}", question.text).trim_end())
}

pub fn verdict_name(verdict: &Reply) -> &'static str {
    match verdict {
        Reply::Once => "✅ Allowed once",
        Reply::Always => "✅ Always allowed",
        Reply::Reject(_) => "⛔ Rejected",
        Reply::Answers(_) => "✔️ Answered from Telegram",
    }
}

/// The last `count` messages: the end of the newest, and the start of each before it.
pub fn excerpt(entries: &[Entry], count: usize) -> String {
    let flat = |entry: &Entry| match &entry.item {
        Item::Prompt { text, .. } => Some(("user", text.clone())),
        Item::Step(step) => {
            // The question itself is on the card.
            let tools = step.tools.iter().filter(|it| it.name != "question" || it.status != ToolStatus::Running);
            let tools =
                tools.map(|it| format!("[{}]", format!("{}: {}", it.name, it.detail).trim_end_matches([':', ' '])));
            Some((
                "assistant",
                [step.reasoning.clone(), step.text.clone()].into_iter().chain(tools).collect::<Vec<_>>().join(" "),
            ))
        }
        _ => None,
    };
    let newest_first = entries.iter().rev().filter_map(flat).filter(|(_, words)| !words.trim().is_empty()).take(count);
    let mut excerpt = String::new();
    for (age, (role, words)) in newest_first.enumerate() {
        let longer = |words: String| format!("{role}: {words}\n{excerpt}").trim_end().to_owned();
        let tries = match age {
            0 => vec![text::end_of(&squeezed(&words), 1200), text::end_of(&squeezed(&words), 600)],
            _ => vec![text::one_line(&words, 240)],
        };
        let Some(fitting) = tries.into_iter().map(longer).find(|it| fits(it, LONGEST_EXCERPT)) else { break };
        excerpt = fitting;
    }
    excerpt
}

/// Single spaces, and at most one blank line in a row.
fn squeezed(words: &str) -> String {
    let mut lines: Vec<_> = words.trim().lines().map(|it| text::one_line(it, usize::MAX)).collect();
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.join("\n")
}
