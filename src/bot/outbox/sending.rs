//! Takes posts to Telegram: one call at a time for each chat, in order, and again until it has worked.

use std::time::{Duration, Instant};

use super::post::Due;
use super::{Outbox, Post, PostId, Sent};
use crate::bot::access::Paired;
use crate::bot::{Bot, legacy};
use crate::runner::{Core, guarded};
use crate::telegram::{Api, ChatId, Error, Formatted, MessageId, Place, SendOptions};
use crate::tmux::desk;
use crate::{log, text};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const CLOSED_PAUSE: Duration = Duration::from_secs(600);
/// A chat that has blocked the bot for this long does not want the rest.
const CLOSED_FOR_GOOD_MS: u64 = 7 * 24 * 3_600_000;
/// How long a complaint of Telegram's slows progress down, and a second one everything.
const CAUTION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Lane {
    /// In the order in which they became due.
    pub queue: Vec<PostId>,
    /// The post that is on its way, and whether it has changed since it left.
    flight: Option<(PostId, bool)>,
    last_write: Option<Instant>,
    newest: Option<MessageId>,
    paused: Option<(Instant, Error)>,
    failures: u32,
    /// How often Telegram has lately asked for a pause, and until when that counts.
    complaints: Option<(u32, Instant)>,
}

impl Lane {
    pub fn note_due(&mut self, id: PostId) {
        if let Some((flying, is_revised)) = &mut self.flight {
            *is_revised |= *flying == id;
        }
        if !self.queue.contains(&id) {
            self.queue.push(id);
        }
    }

    /// Progress leaves room in the flood limits for what matters.
    fn gap(&self, post: &Post, now: Instant) -> Duration {
        let limit = Duration::from_secs(if post.place.chat.is_group() { 3 } else { 1 });
        match (post.is_minor, self.complaints_at(now)) {
            (true, 0) => limit * 3 / 2,
            (true, _) => limit * 4,
            (false, 0 | 1) => Duration::ZERO,
            (false, _) => limit,
        }
    }

    fn complaints_at(&self, now: Instant) -> u32 {
        self.complaints.filter(|(_, until)| *until > now).map_or(0, |(count, _)| count)
    }
}

impl Outbox {
    pub fn is_sending(&self) -> bool {
        self.lanes.values().any(|it| it.flight.is_some())
    }

    /// Whether a message that the user has already seen may be a post whose receipt has not come yet.
    pub fn may_be_unconfirmed(&self, chat: ChatId, message: MessageId) -> bool {
        let is_unsent =
            |id: &PostId| self.posts.get(id).is_some_and(|it| it.message.is_none() && it.trace.session.is_some());
        let lane =
            self.lanes.get(&chat).filter(|it| it.newest < Some(message) && !self.traces.contains_key(&(chat, message)));
        lane.is_some_and(|it| it.queue.iter().any(is_unsent))
    }

    /// Telegram is back.
    pub fn retry_now(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.paused.take_if(|(_, why)| matches!(why, Error::Transient(_)));
        }
    }

    /// Somebody has written there, so it no longer blocks the bot.
    pub fn reopen(&mut self, chat: ChatId) {
        let lane = self.lanes.get_mut(&chat);
        if let Some(lane) = lane {
            lane.paused.take_if(|(_, why)| matches!(why, Error::ChatUnreachable(_)));
        }
    }

    /// The post that each free chat should get now.
    fn next_posts(&mut self, core: &mut Core) -> Vec<PostId> {
        let Outbox { posts, lanes, .. } = self;
        let mut next = Vec::new();
        for lane in lanes.values_mut().filter(|it| it.flight.is_none() && !it.queue.is_empty()) {
            lane.queue.retain(|id| {
                let Some(post) = posts.get(id) else { return false };
                let is_needless = post.message.is_none() && matches!(post.due, Some(Due::Delete | Due::Keys));
                let is_due = post.due.is_some() && !is_needless;
                if !is_due && !post.is_kept && post.keys.is_empty() {
                    posts.remove(id);
                }
                is_due
            });
            let waiting = lane.queue.iter().filter_map(|id| Some((*id, posts.get(id)?)));
            let Some((id, post)) = waiting.min_by_key(|(_, it)| (it.is_minor, !it.is_minor && it.message.is_some()))
            else {
                continue;
            };
            let earliest =
                lane.last_write.map(|it| it + lane.gap(post, core.now)).max(lane.paused.as_ref().map(|it| it.0));
            if earliest.is_none_or(|it| core.is_due(it)) {
                lane.flight = Some((id, false));
                next.push(id);
            }
        }
        next
    }
}

impl Bot {
    pub(in crate::bot) fn start_sending(&mut self, core: &mut Core) {
        for id in self.outbox.next_posts(core) {
            let Some(mut post) = self.outbox.posts.get(&id).cloned() else { continue };
            let chat = post.place.chat;
            match Paired::read() {
                Ok(paired) if self.may_write(&paired, chat) => {}
                Ok(_) => {
                    log::warn(format!("chat {chat} is not allowed, so what was meant for it is dropped"));
                    for dropped in self.outbox.lanes.remove(&chat).unwrap_or_default().queue {
                        self.outbox.posts.remove(&dropped);
                    }
                    continue;
                }
                Err(error) => {
                    self.line
                        .post(move |bot, core| bot.take_receipt(core, chat, Err(Error::Transient(error.to_string()))));
                    continue;
                }
            }
            let (settings, line) = (self.settings.clone(), self.line.clone());
            let place = Place { chat: self.chats.current_id(chat), ..post.place };
            core.spawn(move || {
                let would_ring = post.spares_the_desk && !post.is_silent && post.message.is_none();
                let is_hushed = would_ring && desk::was_typed_in(settings.quiet);
                post.is_silent |= is_hushed;
                let outcome = guarded(|| Ok(send(&settings.api, id, &post, place)));
                let outcome = outcome.unwrap_or_else(|bug| Err(Error::Refused(bug.to_string())));
                if let (Ok(_), Some(Due::Text(words))) = (&outcome, &post.due) {
                    legacy::log_message(&settings, "out", chat, None, &words.text);
                }
                line.post(move |bot, core| {
                    if let Some(post) = bot.outbox.posts.get_mut(&id).filter(|_| is_hushed && outcome.is_ok()) {
                        post.hushed = Some(text::now_ms());
                    }
                    bot.take_receipt(core, chat, outcome);
                });
            });
        }
    }

    fn take_receipt(&mut self, core: &mut Core, chat: ChatId, outcome: Result<MessageId, Error>) {
        let Outbox { posts, lanes, .. } = &mut self.outbox;
        let Some(lane) = lanes.get_mut(&chat) else { return };
        let Some((id, is_revised)) = lane.flight.take() else { return };
        (lane.last_write, lane.paused) = (Some(core.now), None);
        let failures = std::mem::take(&mut lane.failures);
        let Some(post) = posts.get_mut(&id) else { return };
        let mut pause = |wait, why| lane.paused = Some((core.now + wait, why));
        match outcome {
            Ok(message) => {
                let is_new = post.message.replace(message).is_none();
                let digest =
                    if let Some(Due::Text(it)) = &post.due { text::short_id(it.text.trim()) } else { String::new() };
                if !is_revised {
                    post.due = None;
                }
                lane.newest = lane.newest.max(Some(message));
                // To the back, so that one busy post does not starve the others.
                lane.queue.retain(|it| *it != id);
                lane.queue.push(id);
                if is_new {
                    let trace = post.trace.clone();
                    self.outbox.leave_trace((chat, message), Sent { post: id, digest, trace });
                }
            }
            Err(why @ Error::RateLimited(wait)) => {
                pause(wait, why);
                lane.complaints = Some((lane.complaints_at(core.now) + 1, core.now + wait + CAUTION));
            }
            Err(why @ (Error::Transient(_) | Error::BadToken)) => {
                log::debug(|| format!("sending to chat {chat} again later: {why}"));
                pause((FIRST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE), why);
                lane.failures = failures + 1;
            }
            Err(why @ Error::ChatUnreachable(_)) if text::now_ms().saturating_sub(post.made) < CLOSED_FOR_GOOD_MS => {
                log::warn(format!("chat {chat}: {why}; its messages wait until somebody writes there"));
                pause(CLOSED_PAUSE, why);
            }
            Err(Error::Migrated(new)) if self.chats.current_id(chat) != new => self.migrate(chat, new),
            Err(Error::TopicGone) if post.place.thread.is_some() => {
                let gone = post.place;
                posts.edit_where(
                    |it| it.place == gone,
                    |it| (it.place.thread, it.message, it.reply_to) = (None, None, None),
                );
                self.conversations.table.remove(&gone);
            }
            // The user has deleted it, but its buttons are still needed.
            Err(Error::MessageGone) if post.is_kept && !post.is_minor => post.message = None,
            Err(Error::MessageGone) => {
                posts.remove(&id);
            }
            Err(why) => {
                log::error(format!("Telegram refused a message for chat {chat}: {why}"));
                let is_apology = matches!(&post.due, Some(Due::Text(it)) if it.text.starts_with(APOLOGY));
                if post.message.is_none() && !post.is_minor && !is_apology {
                    post.due = Some(Due::Text(format!("{APOLOGY}{why}").into()));
                    // They may be what was refused, and nobody should approve what they were not shown.
                    (post.keys, post.page, post.asks_reply) = (Vec::new(), None, None);
                } else if !is_revised {
                    post.due = None;
                }
            }
        }
    }
}

const APOLOGY: &str = "❌ Telegram refused a message of mine (/markdown sends the last answer as a file): ";

fn send(api: &Api, id: PostId, post: &Post, place: Place) -> Result<MessageId, Error> {
    let (keyboard, chat) = (post.keyboard(id), place.chat);
    let options =
        SendOptions { reply_to: post.reply_to, silent: post.is_silent, keyboard, asks_reply: post.asks_reply.clone() };
    let show = |words: &Formatted| match post.message {
        Some(message) => api.edit_message_text(chat, message, words, &options.keyboard).map(|()| message),
        None => api.send_message(place, words, &options),
    };
    match (&post.due, post.message) {
        (Some(Due::Text(words)), _) => show(words).or_else(|error| match error {
            Error::Formatting(_) | Error::Refused(_) if !words.entities.is_empty() => show(&words.text.as_str().into()),
            other => Err(other),
        }),
        (Some(Due::File { name, content, caption }), _) => {
            let bytes = content.bytes().map_err(|error| Error::Refused(error.to_string()))?;
            api.send_document(place, name, &bytes, caption, &options)
        }
        (Some(Due::Keys), Some(message)) => {
            api.edit_message_reply_markup(chat, message, &options.keyboard).map(|()| message)
        }
        // After 48 hours it cannot be deleted, but it can still lose its buttons.
        (Some(Due::Delete), Some(message)) => match api.delete_message(chat, message) {
            Err(Error::MessageGone) if text::now_ms().saturating_sub(post.made) > 47 * 3_600_000 => {
                api.edit_message_reply_markup(chat, message, &[]).map(|()| message)
            }
            other => other.map(|()| message),
        },
        _ => Err(Error::MessageGone),
    }
}
