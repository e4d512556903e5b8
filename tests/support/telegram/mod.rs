//! A stand-in for the Telegram Bot API on loopback. It refuses what the real one refuses.
//!
//! Positive chat ids are private chats and negative ones are groups. The bot can write to a chat or a topic only
//! after somebody has said something there. Flood limits and privacy mode are not modelled.

mod methods;
mod request;
mod rules;
mod say;
mod server;
mod state;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use rules::Refusal;
pub use rules::check_text;
pub use say::Say;
use server::Listener;
pub use state::{BOT_NAME, Call, Message};
use state::{Fault, Shared};

pub struct Telegram {
    shared: Arc<Shared>,
    listener: Listener,
}

/// What users do.
impl Telegram {
    pub fn start(token: &str) -> Telegram {
        let shared = Arc::new(Shared::new(token));
        Telegram { listener: Listener::start(&shared), shared }
    }

    pub fn url(&self) -> &str {
        &self.listener.url
    }

    /// With a file, the text is its caption.
    pub fn say(&self, chat: i64, text: &str) -> Say<'_> {
        Say::new(&self.shared, chat, text)
    }

    /// Presses a button that the snapshot shows, even if the message has changed since. Returns the query's id.
    #[track_caller]
    pub fn tap(&self, message: &Message, label: &str, user: i64) -> String {
        let matching = message.buttons.iter().flatten().filter(|button| button.label.contains(label));
        let Some(button) = matching.min_by_key(|button| button.label.len()) else {
            panic!("no button {label:?} on {message}");
        };
        self.shared.change(|state| {
            let id = state.next_id().to_string();
            let gone = || json!({"message_id": message.id, "chat": state.chat_json(message.chat), "date": 0});
            let shown = state.find(message.chat, message.id).map_or_else(gone, |live| state.message_json(live));
            let from = state.user_json(user);
            let query = json!({"id": id, "from": from, "message": shown, "chat_instance": "1", "data": button.data});
            state.callback_answers.insert(id.clone(), None);
            state.push_update("callback_query", query);
            id
        })
    }

    pub fn delete(&self, message: &Message) {
        self.shared.change(|state| state.find_mut(message.chat, message.id).expect("a live message").deleted = true);
    }

    pub fn delete_topic(&self, chat: i64, thread: i64) {
        self.shared.change(|state| state.chat(chat).topics.remove(&thread));
    }

    /// Blocks the bot in a private chat, or removes it from a group.
    pub fn block(&self, chat: i64) {
        let why = if chat > 0 { "blocked by the user" } else { "kicked from the supergroup chat" };
        self.shared
            .change(|state| state.chat(chat).refusal = Some(Refusal::new(403, format!("Forbidden: bot was {why}"))));
    }

    /// From now on, calls for `old` are refused with the new id. See [`Telegram::announce_migration`].
    pub fn migrate(&self, old: i64, new: i64) {
        let mut refusal = Refusal::bad_request("group chat was upgraded to a supergroup chat");
        refusal.parameters = Some(json!({"migrate_to_chat_id": new}));
        self.shared.change(|state| {
            state.chat(new);
            state.chat(old).refusal = Some(refusal);
        });
    }

    /// Migrates, and sends the service message in both chats.
    pub fn announce_migration(&self, old: i64, new: i64) {
        self.migrate(old, new);
        self.say(old, "").field("migrate_to_chat_id", json!(new)).send();
        self.say(new, "").field("migrate_from_chat_id", json!(old)).send();
    }

    /// Queues an update of any shape, if the bot has asked for its kind.
    pub fn push_update(&self, kind: &str, payload: Value) {
        self.shared.change(|state| state.push_update(kind, payload));
    }
}

/// What happened.
impl Telegram {
    /// Both sides' messages, oldest first, with the deleted ones. `None` is outside any topic.
    pub fn messages(&self, chat: i64, thread: Option<i64>) -> Vec<Message> {
        self.shared.lock().messages.iter().filter(|m| m.chat == chat && m.thread == thread).cloned().collect()
    }

    /// For a bot that is not ours. Its markup is taken as text.
    pub fn take_markup(&self) {
        self.shared.change(|state| state.takes_markup = true);
    }

    /// Keeps a long run quick.
    pub fn forget_history(&self) {
        self.shared.change(|state| state.messages.clear());
    }

    pub fn all_messages(&self) -> Vec<Message> {
        self.shared.lock().messages.clone()
    }

    /// The ids and names of the topics that the bot has made and not deleted.
    pub fn made_topics(&self) -> Vec<(i64, String)> {
        self.shared.lock().made_topics.clone()
    }

    /// In order of arrival. A download is a call to `download`.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    /// Calls refused as malformed or misdirected, and text that Telegram would damage. Injected faults are left out.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.lock().refusals.clone()
    }

    /// The text with which a tap was answered, once it has been.
    pub fn callback_answer(&self, query: &str) -> Option<String> {
        self.shared.lock().callback_answers.get(query).cloned().flatten()
    }

    /// The first of the bot's live messages after the id `after` that passes the test, now or after an edit.
    #[track_caller]
    pub fn wait_for(
        &self,
        chat: i64,
        thread: Option<i64>,
        after: i64,
        test: impl Fn(&Message) -> bool,
        timeout: Duration,
    ) -> Message {
        let is_wanted = |m: &Message| m.from_bot && !m.deleted && m.id > after && test(m);
        let what = format!("a message after #{after} in chat {chat}, topic {thread:?}");
        self.wait_until(&what, timeout, || self.messages(chat, thread).into_iter().find(is_wanted))
    }

    /// Runs `probe` after every change here until it finds something. Panics with the transcript of all chats.
    #[track_caller]
    pub fn wait_until<T>(&self, what: &str, timeout: Duration, probe: impl Fn() -> Option<T>) -> T {
        let deadline = Instant::now() + timeout;
        loop {
            let seen = self.shared.lock().version;
            if let Some(found) = probe() {
                return found;
            }
            if Instant::now() >= deadline {
                let transcript = self.shared.lock().transcript();
                panic!("waited {timeout:?} for {what}\n{transcript}");
            }
            drop(self.shared.wait(deadline, |state| state.version != seen));
        }
    }
}

/// What goes wrong. Faults for one method are used up in the order given.
impl Telegram {
    /// 502 and 504 come as HTML, as they do from Telegram's front end.
    pub fn fail_next(&self, method: &str, status: u16, count: usize, retry_after: Option<u64>) {
        let mut refusal = Refusal::new(status, tiny_http::StatusCode(status).default_reason_phrase());
        refusal.parameters = retry_after.map(|seconds| json!({"retry_after": seconds}));
        (0..count).for_each(|_| self.inject(method, Fault::Refuse(refusal.clone())));
    }

    pub fn refuse_next(&self, method: &str, status: u16, description: &str) {
        self.inject(method, Fault::Refuse(Refusal::new(status, description)));
    }

    /// The call is neither carried out nor answered.
    pub fn hang_next(&self, method: &str) {
        self.inject(method, Fault::Hang);
    }

    /// The call is carried out, and then the connection breaks.
    pub fn drop_next(&self, method: &str) {
        self.inject(method, Fault::Drop);
    }

    /// While it is on, every connection breaks, those of waiting polls too, and no call is carried out.
    pub fn outage(&self, is_on: bool) {
        self.shared.change(|state| state.is_down = is_on);
    }

    /// Only `getMe` shows it.
    pub fn set_privacy_mode(&self) {
        self.shared.change(|state| state.has_privacy_mode = true);
    }

    /// Polls are refused until the bot deletes the webhook.
    pub fn set_webhook(&self) {
        self.shared.change(|state| state.has_webhook = true);
    }

    /// Acts as a self-hosted server run with `--local`, which hands out paths on its disk.
    pub fn keep_files_in(&self, directory: &Path) {
        self.shared.change(|state| state.local_directory = Some(directory.into()));
    }

    fn inject(&self, method: &str, fault: Fault) {
        self.shared.change(|state| state.faults.push((method.to_lowercase(), fault)));
    }
}

impl Drop for Telegram {
    fn drop(&mut self) {
        self.shared.change(|state| (state.is_down, state.is_stopped) = (true, true));
    }
}
