//! What a chat sees while its turn runs, and what the desk sees of it.

use std::time::{Duration, Instant};

use super::Bot;
use super::access::Paired;
use super::errands::Errand;
use super::outbox::{Action, Key, PostId};
use crate::error::Result;
use crate::opencode::{Activity, MessageId};
use crate::project::{self, Connection, ProjectSession};
use crate::runner::{Core, JobId, Task};
use crate::telegram::{Formatted, Place};
use crate::{log, text};

/// An answer that comes sooner is not kept waiting for the chat action or for tmux.
const FIRST_SIGN: Duration = Duration::from_millis(400);
const FIRST_REPORT: Duration = Duration::from_millis(1500);
const SLOWEST_REPORT: Duration = Duration::from_secs(20);
const THOUGHT_PACE: Duration = Duration::from_millis(500);
const TAIL: usize = 600;
/// In characters, which may take two of a message's 4096 units each.
const THOUGHT_PIECE: usize = 2000;
const MOST_UNSENT_THOUGHT: usize = 5 * THOUGHT_PIECE;

pub struct Live {
    since: Instant,
    has_given_sign: bool,
    next_report: Instant,
    doing: String,
    step: Option<MessageId>,
    tail: String,
    /// The reasoning that the newest thought message shows, and what has come since.
    thought: String,
    thought_post: Option<PostId>,
    has_new_thought: bool,
    next_thought: Instant,
}

impl Live {
    pub fn new(now: Instant) -> Live {
        Live {
            since: now,
            has_given_sign: false,
            next_report: now + FIRST_REPORT,
            doing: "working".into(),
            step: None,
            tail: String::new(),
            thought: String::new(),
            thought_post: None,
            has_new_thought: false,
            next_thought: now,
        }
    }

    pub fn take(&mut self, activity: &Activity) {
        if let Activity::Text { step, .. } | Activity::Reasoning { step, .. } = activity
            && self.step.replace(step.clone()).as_ref() != Some(step)
        {
            for text in [&mut self.tail, &mut self.thought] {
                if !text.is_empty() {
                    text.push_str("\n\n");
                }
            }
        }
        self.doing = activity.doing();
        match activity {
            Activity::Text { text, .. } => append(&mut self.tail, text, TAIL),
            Activity::Reasoning { text, .. } => {
                append(&mut self.thought, text, MOST_UNSENT_THOUGHT);
                self.has_new_thought = true;
            }
            _ => {}
        }
    }

    fn report(&self, now: Instant) -> Formatted {
        let elapsed = text::duration(now.duration_since(self.since).as_secs());
        let head = Formatted::plain(format!("⚙️ {elapsed} · ")).code(text::one_line(&self.doing, 200));
        head.text(format!("\n\n{}", text::end_of(self.tail.trim(), TAIL)).trim_end())
    }
}

/// Keeps at least the last `kept` characters.
fn append(to: &mut String, more: &str, kept: usize) {
    to.push_str(more);
    if to.len() > kept * 8 {
        *to = text::end_of(to, kept);
    }
}

impl Bot {
    pub(super) fn show_progress(&mut self, core: &mut Core) {
        let mut all = std::mem::take(&mut self.errands.live);
        for (id, live) in all.iter_mut() {
            let is_sign_due = !live.has_given_sign && core.is_due(live.since + FIRST_SIGN);
            let is_report_due = core.is_due(live.next_report);
            if !is_sign_due && !is_report_due && !live.has_new_thought {
                continue;
            }
            let found = self.errands.table.get(id).zip(core.jobs().get(id));
            let Some((errand, session)) = found.map(|(errand, job)| (errand.clone(), job.session.clone())) else {
                continue;
            };
            if is_sign_due {
                live.has_given_sign = true;
                self.give_sign(core, errand.place, &session, true);
            }
            if live.has_new_thought && self.thinks(&session.project) && core.is_due(live.next_thought) {
                live.next_thought = core.now + THOUGHT_PACE;
                self.show_thought(live, &errand, &session);
            }
            if is_report_due {
                live.next_report =
                    core.now + (core.now.duration_since(live.since) / 8).clamp(FIRST_REPORT, SLOWEST_REPORT);
                core.wake_at(live.next_report);
                // A compaction is no turn that its job could abort.
                let is_compaction = core.jobs().get(id).is_some_and(|it| matches!(it.task, Task::Compact));
                let stop = if is_compaction { Action::Command("/cancel".into()) } else { Action::Stop(*id) };
                self.report(*id, live.report(core.now), stop, &session);
            }
        }
        self.errands.live = all;
    }

    fn report(&mut self, id: JobId, words: Formatted, stop: Action, session: &ProjectSession) {
        let Some(errand) = self.errands.table.get_mut(&id) else { return };
        let keys = vec![vec![Key::new("Stop", stop)]];
        match errand.progress {
            Some(post) => self.outbox.revise(post, words, keys),
            None => errand.progress = Some(self.outbox.show(errand.post(session).minor().keys(keys), words)),
        }
    }

    fn show_thought(&mut self, live: &mut Live, errand: &Errand, session: &ProjectSession) {
        live.has_new_thought = false;
        while !live.thought.trim().is_empty() {
            let end = live.thought.char_indices().nth(THOUGHT_PIECE).map(|(at, _)| at);
            let words = Formatted::plain("💭 ")
                .italic(live.thought[..end.unwrap_or(live.thought.len())].replace('\t', " ").trim());
            match live.thought_post {
                Some(post) => self.outbox.revise(post, words, Vec::new()),
                None => live.thought_post = Some(self.outbox.show(errand.post(session).minor(), words)),
            }
            let Some(end) = end else { return };
            live.thought.drain(..end);
            if let Some(full) = live.thought_post.take() {
                self.outbox.let_go(full);
            }
        }
    }

    /// What is left of the thinking goes before the answer.
    pub(super) fn end_progress(&mut self, core: &mut Core, id: JobId, session: &ProjectSession) {
        let Some((mut live, errand)) = self.errands.live.remove(&id).zip(self.errands.table.get(&id).cloned()) else {
            return;
        };
        if live.has_new_thought && self.thinks(&session.project) {
            self.show_thought(&mut live, &errand, session);
        }
        if let Some(post) = live.thought_post {
            self.outbox.let_go(post);
        }
        if !live.has_given_sign {
            self.give_sign(core, errand.place, session, false);
        }
    }

    fn give_sign(&self, core: &mut Core, place: Place, session: &ProjectSession, is_typing: bool) {
        let is_followed = self.conversations.table.get(&place).is_some_and(|it| it.is_owner && it.session == *session);
        let (api, session) = (self.settings.api.clone(), session.clone());
        let place = Place { chat: self.chats.current_id(place.chat), ..place };
        let may_type = is_typing && self.may_write(&Paired::now(), self.chats.first_id(place.chat));
        core.spawn(move || {
            if may_type {
                // It is only a courtesy.
                let _ = api.send_typing(place);
            }
            if is_followed {
                std::thread::sleep(if is_typing { Duration::ZERO } else { FIRST_SIGN / 8 });
                bring_forward(&session).unwrap_or_else(|error| log::warn(format!("the window cannot follow: {error}")));
            }
        });
    }
}

/// It never revives a server: that is for the user to ask.
fn bring_forward(session: &ProjectSession) -> Result<()> {
    let Some(server) = Connection::existing(&session.project)? else { return Ok(()) };
    project::window::bring_forward(&session.project)?;
    let shown = server.session(&session.id)?;
    Connection::over(server).show(&shown)
}
