//! Fetches updates on a thread of its own. Each is on disk before the next call confirms it.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::access::{CODE_LIFE, Paired};
use super::commands::{self, Typed};
use super::outbox::Post;
use super::{Bot, Settings};
use crate::channel::{self, RecvTimeoutError};
use crate::error::{self, Result};
use crate::runner::{Core, Health, Line};
use crate::telegram::{ChatKind, Error, Message, Place, SendOptions, Update, User, UserId};
use crate::{config, log, threads};

const WAIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CONFLICT_PAUSE: Duration = Duration::from_secs(60);
const STALL_LOOK: Duration = Duration::from_secs(1);
const MOST_GUESSES: u32 = 5;
const MOST_STRANGERS: usize = 1000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cursor {
    bot: UserId,
    offset: i64,
}

struct Poller {
    line: Line<Bot>,
    settings: Arc<Settings>,
    me: Option<User>,
    cursor: Option<Cursor>,
    /// Whether what comes next may have waited for us.
    is_behind: bool,
    has_deleted_webhook: bool,
    conflicts: Vec<Instant>,
    /// How often each has sent `/start` in vain, and since when.
    strangers: HashMap<UserId, (u32, Instant)>,
}

impl Bot {
    pub(super) fn start_polling(&self, core: &mut Core) {
        let poller = Poller {
            line: self.line.clone(),
            settings: self.settings.clone(),
            me: None,
            cursor: self.cursor.get(&()).copied(),
            is_behind: true,
            has_deleted_webhook: false,
            conflicts: Vec::new(),
            strangers: HashMap::new(),
        };
        core.spawn(move || poller.run());
    }

    fn take_updates(
        &mut self,
        core: &mut Core,
        updates: Vec<Update>,
        paired: &Paired,
        cursor: Cursor,
        is_behind: bool,
    ) {
        self.cursor.insert((), cursor);
        for update in updates {
            if let Some(why) = &update.unreadable {
                log::warn(format!("an update cannot be read: {why}"));
            }
            if let Some(message) = &update.message {
                self.take_message(core, paired, message, is_behind);
            }
            if let Some(tap) = update.callback_query {
                self.take_tap(core, paired, tap);
            }
        }
    }

    fn set_health(&mut self, core: &mut Core, health: Health) {
        match &health {
            _ if health == self.health => {}
            Health::Failed(why) if core.mode.is_foreground => core.quit(Err(error::Error::failed(why))),
            Health::Failed(why) | Health::Troubled(why) => log::error(why),
            Health::Fine(words) => {
                log::info(format!("The bot is {words}"));
                self.outbox.retry_now();
            }
            Health::Starting => {}
        }
        self.health = health;
    }
}

impl Poller {
    fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let Err(error) = self.round() else {
                pause = FIRST_PAUSE;
                continue;
            };
            self.is_behind = true;
            let (health, wait) = match error {
                Error::BadToken => (Health::Failed(format!("{}: {error}", config::BOT_TOKEN)), None),
                Error::WebhookActive if !std::mem::replace(&mut self.has_deleted_webhook, true) => {
                    log::warn(format!("{error}, so it is deleted"));
                    self.has_deleted_webhook = self.settings.api.delete_webhook().is_ok();
                    (Health::Starting, Some(pause))
                }
                Error::Conflict | Error::WebhookActive => self.yield_to_rival(&error),
                Error::RateLimited(wait) => (Health::Troubled(error.to_string()), Some(wait)),
                _ => (Health::Troubled(format!("{error}; trying again")), Some(pause)),
            };
            self.line.post(move |bot, core| bot.set_health(core, health));
            let Some(wait) = wait else { return };
            thread::sleep(wait);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Two pollers would each get a part of the messages, so a lasting one is left alone, and the user told.
    fn yield_to_rival(&mut self, error: &Error) -> (Health, Option<Duration>) {
        let words = format!("{error}; stop it, or make this bot a token of its own with @BotFather");
        self.conflicts.retain(|it| it.elapsed() < CONFLICT_PAUSE * 10);
        self.conflicts.push(Instant::now());
        if self.conflicts.len() == 3 {
            let warning = format!("⚠️ Messages may not reach me: {words}.");
            self.line.post(move |bot, _| {
                if let Some(place) = bot.default_place(&Paired::now()) {
                    bot.outbox.say(Post::to(place), warning);
                }
            });
        }
        (Health::Troubled(words), Some(if self.conflicts.len() < 3 { LONGEST_PAUSE } else { CONFLICT_PAUSE }))
    }

    fn round(&mut self) -> std::result::Result<(), Error> {
        let me = self.me.clone().map_or_else(|| self.introduce(), Ok)?;
        let offset = self.cursor.filter(|it| it.bot == me.id).map(|it| it.offset);
        // A poll that waits says nothing of our health until it ends.
        let updates = self.settings.api.get_updates(offset, if self.is_behind { Duration::ZERO } else { WAIT })?;
        let is_behind = self.is_behind;
        self.is_behind &= !updates.is_empty();
        if is_behind {
            let health = Health::Fine(format!("listening as {}", me.name()));
            self.line.post(move |bot, core| bot.set_health(core, health));
        }
        let Some(cursor) = updates.last().map(|it| Cursor { bot: me.id, offset: it.next_offset() }) else {
            return Ok(());
        };
        for message in updates.iter().filter_map(|it| it.message.as_ref()) {
            self.hear_start(message, &me);
        }
        let paired = self.await_pairings();
        // After a panic the batch is confirmed all the same, or it would come again for ever.
        let (done, stored) = channel::new::<()>();
        self.line.post(move |bot, core| {
            core.after_commit(Box::new(move || drop(done)));
            bot.take_updates(core, updates, &paired, cursor, is_behind);
        });
        while stored.recv_timeout(STALL_LOOK) == Err(RecvTimeoutError::Timeout) {
            self.warn_writers(offset);
        }
        while let Err(error) = self.line.remote.flush() {
            log::error(error.to_string());
            thread::sleep(LONGEST_PAUSE);
        }
        self.cursor = Some(cursor);
        Ok(())
    }

    /// While nothing can be stored, looks at what is waiting without confirming any of it.
    fn warn_writers(&self, offset: Option<i64>) {
        // The next look tries again.
        let updates = self.settings.api.get_updates(offset, Duration::ZERO).unwrap_or_default();
        let place = |it: Update| Some(it.message.or(it.callback_query.and_then(|tap| tap.message))?.place());
        let places: Vec<_> = updates.into_iter().filter_map(place).collect();
        self.line.post(move |bot, _| {
            for place in places {
                bot.tell_stall(Place { chat: bot.chats.first_id(place.chat), ..place });
            }
        });
    }

    /// Without them, the owner's messages would be dropped as a stranger's.
    fn await_pairings(&mut self) -> Paired {
        let mut pause = FIRST_PAUSE;
        loop {
            match Paired::read() {
                Ok(paired) => return paired,
                Err(error) => {
                    self.line.post(move |bot, core| bot.set_health(core, Health::Troubled(error.to_string())))
                }
            }
            self.is_behind = true;
            thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn introduce(&mut self) -> std::result::Result<User, Error> {
        let me = self.settings.api.get_me()?;
        let (known, settings) = (me.clone(), self.settings.clone());
        self.line.post(move |bot, core| {
            bot.me = Some(known);
            core.spawn(move || {
                let outcome = settings.api.set_my_commands(&commands::menu(&settings));
                outcome.unwrap_or_else(|error| log::warn(format!("the command menu could not be set: {error}")));
            });
        });
        if self.settings.lists.chats.is_empty() && Paired::now().people.is_empty() {
            invite_owner(&me).unwrap_or_else(|error| log::error(error.to_string()));
        }
        Ok(self.me.insert(me).clone())
    }

    /// Pairs whoever brings a good code. A stranger learns only their own id, and only a few times.
    fn hear_start(&mut self, message: &Message, me: &User) {
        let (text, Some(user)) = (message.plain_text(), message.sender().cloned()) else { return };
        let Typed::Command { name, arguments } = commands::parse(&text, me) else { return };
        self.strangers.retain(|_, (_, since)| since.elapsed() < CODE_LIFE);
        if name != "start" || self.strangers.get(&user.id).is_some_and(|(count, _)| *count >= MOST_GUESSES) {
            return;
        }
        if Paired::redeem(arguments, &user).inspect_err(|error| log::error(&error.message)) == Ok(true) {
            log::info(format!("Paired with {} ({})", user.name(), user.id));
            let place = message.place();
            return self.line.post(move |bot, _| {
                bot.outbox.say(Post::to(place), "✅ Paired. You can use me here and in groups.");
                bot.cards.stir();
                bot.app.stir();
            });
        }
        let is_known = Paired::now().has(user.id) || self.settings.lists.admit(message.chat.id, Some(user.id));
        if is_known || self.strangers.len() >= MOST_STRANGERS {
            return;
        }
        self.strangers.entry(user.id).or_insert((0, Instant::now())).0 += 1;
        if message.chat.kind == ChatKind::Private {
            let (api, place) = (self.settings.api.clone(), message.place());
            let words = format!("This bot is private. Your id is {}.", user.id).into();
            // A stranger is owed no second attempt.
            let _ = threads::try_spawn(move || drop(api.send_message(place, &words, &SendOptions::default())));
        }
    }
}

fn invite_owner(me: &User) -> Result<()> {
    log::warn("nobody may use the bot yet; `tgagentp pair` prints a link that makes you its owner");
    if log::is_shown() {
        let (link, minutes) = (Paired::invite(me)?, CODE_LIFE.as_secs() / 60);
        log::show(&format!("\nOpen this link in Telegram within {minutes} minutes to become the owner:\n\n  {link}\n"));
    }
    Ok(())
}
