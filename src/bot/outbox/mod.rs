//! Everything that the bot says, stored until Telegram has taken it. A post has one thing due at most, so a newer
//! revision replaces one that has not left yet.

mod post;
mod sending;

use std::collections::HashMap;

use self::post::Due;
pub use self::post::{Action, Key, Post, PostId, Trace};
use self::sending::Lane;
use super::said::Replied;
use crate::error::Result;
use crate::project::ProjectSession;
use crate::store::{Batch, Blob, Journal, Table};
use crate::telegram::{ChatId, Formatted, MessageId, Place};
use crate::text;

/// A longer text goes as its start and a file.
pub const MOST_PIECES: usize = 5;
const MOST_WITH_KEYS: usize = 200;
const MOST_TRACES: usize = 2000;

pub struct Outbox {
    posts: Table<PostId, Post>,
    traces: Table<(ChatId, MessageId), Sent>,
    lanes: HashMap<ChatId, Lane>,
    last_id: u64,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Sent {
    post: PostId,
    /// Stands for its first text.
    digest: String,
    trace: Trace,
}

impl Outbox {
    pub fn open(journal: &Journal) -> Result<Outbox> {
        let posts: Table<PostId, Post> = journal.table("bot.posts")?;
        let mut lanes = HashMap::<_, Lane>::new();
        for (id, post) in posts.iter().filter(|(_, it)| it.due.is_some()) {
            lanes.entry(post.place.chat).or_default().queue.push(*id);
        }
        // Old messages still have buttons, so no id may come again.
        let last_id = posts.keys().last().map_or(0, |it| it.0).max(text::now_ms() * 100);
        Ok(Outbox { posts, traces: journal.table("bot.traces")?, lanes, last_id })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.posts);
        batch.take(&mut self.traces);
    }

    /// Where something is due.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.posts.values().filter(|it| it.due.is_some()).map(|it| it.place)
    }

    /// A text of any length.
    pub fn say(&mut self, post: Post, words: impl Into<Formatted>) {
        self.say_all(post, words.into());
    }

    /// As `say`, for a caller that will take the messages back.
    pub fn say_all(&mut self, post: Post, words: Formatted) -> Vec<PostId> {
        self.say_pieces(post, words.split(), || ("message.txt".into(), Blob::Inline(words.text)))
    }

    /// Only the first piece is a reply and makes a sound, and only the last has the buttons.
    pub fn say_pieces(
        &mut self,
        post: Post,
        pieces: Vec<Formatted>,
        whole: impl FnOnce() -> (String, Blob),
    ) -> Vec<PostId> {
        let mut parts: Vec<_> = pieces.into_iter().map(Due::Text).collect();
        if parts.len() > MOST_PIECES {
            let (name, content) = whole();
            parts.truncate(1);
            parts.push(Due::File { name, content, caption: "That was the start. All of it is in this file.".into() });
        }
        let last = parts.len().saturating_sub(1);
        let put = |(at, due)| {
            let piece = if at == 0 { post.clone() } else { post.clone().replying(None).silent() };
            self.put(if at == last { piece } else { Post { page: None, ..piece.keys(Vec::new()) } }, due)
        };
        parts.into_iter().enumerate().map(put).collect()
    }

    /// A text that fits one message.
    pub fn show(&mut self, post: Post, words: Formatted) -> PostId {
        self.put(post, Due::Text(words))
    }

    pub fn send_file(&mut self, post: Post, name: &str, content: Blob, caption: &str) -> PostId {
        let caption = Formatted::plain(text::start_of(caption, 500));
        self.put(post, Due::File { name: name.into(), content, caption })
    }

    fn put(&mut self, post: Post, due: Due) -> PostId {
        self.last_id += 1;
        let id = PostId(self.last_id);
        if !post.keys.is_empty() {
            let loose = self.posts.keys_where(|it| !it.is_kept && it.due.is_none());
            for old in loose.iter().rev().skip(MOST_WITH_KEYS) {
                self.posts.remove(old);
            }
        }
        self.posts.insert(id, post);
        self.change(id, |post| post.due = Some(due));
        id
    }

    fn change(&mut self, id: PostId, change: impl FnOnce(&mut Post)) {
        let Some(post) = self.posts.get_mut(&id) else { return };
        change(post);
        self.lanes.entry(post.place.chat).or_default().note_due(id);
    }

    pub fn revise(&mut self, id: PostId, words: Formatted, keys: Vec<Vec<Key>>) {
        self.change(id, |post| (post.due, post.keys) = (Some(Due::Text(words)), keys));
    }

    /// The last revision.
    pub fn finish(&mut self, id: PostId, words: Formatted) {
        self.revise(id, words, Vec::new());
        self.let_go(id);
    }

    /// It stays as it is, or is about to be.
    pub fn let_go(&mut self, id: PostId) {
        self.change(id, |post| (post.is_kept, post.is_minor) = (false, false));
    }

    pub fn delete(&mut self, id: PostId) {
        self.change(id, |post| (post.due, post.keys) = (Some(Due::Delete), Vec::new()));
        self.let_go(id);
    }

    pub fn remove_keys(&mut self, id: PostId) {
        self.change(id, |post| {
            (post.keys, post.page, post.due) = (Vec::new(), None, post.due.take().or(Some(Due::Keys)))
        });
    }

    pub fn turn_page(&mut self, id: PostId, page: usize) {
        self.change(id, |post| (post.page, post.due) = (Some(page), post.due.take().or(Some(Due::Keys))));
    }

    /// The live button that has this data.
    pub fn pressed(&self, chat: ChatId, data: &str) -> Option<(PostId, Place, Action)> {
        let (id, code) = PostId::in_button(data)?;
        let post = self.posts.get(&id).filter(|it| it.place.chat == chat)?;
        Some((id, post.place, post.action(code)?))
    }

    /// Absent until Telegram has confirmed it.
    pub fn message_of(&self, id: PostId) -> Option<MessageId> {
        self.posts.get(&id)?.message
    }

    /// When a post left without its sound, and its message.
    pub fn hushed(&self, id: PostId) -> Option<(u64, MessageId)> {
        self.posts.get(&id).and_then(|it| it.hushed.zip(it.message))
    }

    pub fn has_post_of(&self, data: &str) -> bool {
        PostId::in_button(data).is_some_and(|(id, _)| self.posts.contains_key(&id))
    }

    pub fn session_behind(&self, id: PostId) -> Option<ProjectSession> {
        self.posts.get(&id)?.trace.session.clone()
    }

    /// A message whose receipt was lost has no trace of its own, but was sent again just after.
    pub fn trace(&self, chat: ChatId, replied: &Replied) -> Option<&Trace> {
        let mut from_there = self.traces.range((chat, replied.id)..(chat, MessageId(i64::MAX))).take(5);
        let is_it = |((_, id), it): &(&(_, MessageId), &Sent)| *id == replied.id || it.digest == replied.digest;
        from_there.find(is_it).filter(|_| replied.is_from_bot).map(|(_, it)| &it.trace)
    }

    fn leave_trace(&mut self, message: (ChatId, MessageId), sent: Sent) {
        if sent.trace == Trace::default() {
            return;
        }
        self.traces.insert(message, sent);
        if self.traces.len() > MOST_TRACES + MOST_TRACES / 10 {
            let mut ages: Vec<_> = self.traces.values().map(|it| it.post).collect();
            let oldest_kept = *ages.select_nth_unstable(MOST_TRACES / 10).1;
            self.traces.remove_where(|_, it| it.post < oldest_kept && !self.posts.contains_key(&it.post));
        }
    }

    /// A supergroup numbers its messages afresh.
    pub fn forget_message_ids(&mut self, chat: ChatId) {
        self.traces.remove_where(|key, _| key.0 == chat);
        self.posts.edit_where(|it| it.place.chat == chat, |it| (it.message, it.reply_to) = (None, None));
    }
}
