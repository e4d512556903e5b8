//! The Telegram front end.
//!
//! ```text
//! poll → inbox → command or prompt → errand (a job of the runner) → parcel → outbox
//!                       the runner's requests → cards ───────────────────────↗
//! ```
//! Each stage is a stored table, and a thing moves from one to the next in a single commit.

pub mod access;
mod app;
mod cards;
mod chats;
mod commands;
mod conversations;
mod directives;
mod errands;
pub mod gateway;
mod inbox;
mod legacy;
mod notices;
mod outbox;
mod parcels;
mod poll;
mod progress;
mod prompt;
mod recorder;
mod said;
mod settings;
mod summaries;
mod taps;
mod visit;

use std::collections::HashSet;
use std::sync::Arc;

pub use self::settings::Settings;
use crate::error::{Error, Result};
use crate::opencode::SessionId;
use crate::runner::gateway::Route;
use crate::runner::{Core, FrontEnd, Health, Line, Notice};
use crate::store::{Batch, Journal, Table};
use crate::telegram::{Formatted, Place, SendOptions, User};

const NAME: &str = "bot";

pub struct Bot {
    settings: Arc<Settings>,
    line: Line<Bot>,
    /// Absent until Telegram has answered.
    me: Option<User>,
    health: Health,
    cursor: Table<(), poll::Cursor>,
    app: app::App,
    chats: chats::Chats,
    inbox: inbox::Inbox,
    conversations: conversations::Conversations,
    errands: errands::Errands,
    parcels: parcels::Parcels,
    outbox: outbox::Outbox,
    cards: cards::Cards,
    recorder: recorder::Recorder,
    summaries: summaries::Summaries,
    /// The sessions whose retries have been told in this turn.
    retrying: HashSet<SessionId>,
    /// Those that a chat is killing, whose end is no news.
    killed: HashSet<SessionId>,
    /// Why nothing can be stored, and who has been told.
    stall: Option<(Error, HashSet<Place>)>,
}

impl Bot {
    pub fn open(settings: Settings, core: &mut Core, journal: &Journal) -> Result<Bot> {
        let mut bot = Bot {
            settings: Arc::new(settings),
            line: core.remote.line(),
            me: None,
            health: Health::Starting,
            cursor: journal.table("bot.cursor")?,
            app: app::App::open(journal)?,
            chats: chats::Chats::open(journal)?,
            inbox: inbox::Inbox::open(journal)?,
            conversations: conversations::Conversations::open(journal)?,
            errands: errands::Errands::open(journal)?,
            parcels: parcels::Parcels::open(journal)?,
            outbox: outbox::Outbox::open(journal)?,
            cards: cards::Cards::open(journal)?,
            recorder: recorder::Recorder::open(journal)?,
            summaries: summaries::Summaries::default(),
            retrying: HashSet::new(),
            killed: HashSet::new(),
            stall: None,
        };
        access::Paired::read()?;
        bot.greet_conversations(core);
        bot.meet_node_trio(core);
        bot.start_polling(core);
        Ok(bot)
    }

    /// Once for each place. The outbox sends only what is stored, so this goes past it.
    fn tell_stall(&mut self, place: Place) {
        let Some((why, told)) = &mut self.stall else { return };
        let words = format!("⚠️ All work waits until it can be stored: {why}").into();
        if told.insert(place) && self.may_write(&access::Paired::now(), place.chat) {
            let (api, place) = (self.settings.api.clone(), Place { chat: self.chats.current_id(place.chat), ..place });
            // The log and the status say it too.
            let _ = crate::threads::try_spawn(move || drop(api.send_message(place, &words, &SendOptions::default())));
        }
    }
}

impl FrontEnd for Bot {
    fn name(&self) -> &'static str {
        NAME
    }

    fn notice(&mut self, core: &mut Core, notice: &Notice) {
        self.summaries.take(notice, core.now);
        match notice {
            Notice::Job(id, news) => self.take_job_news(core, *id, news),
            Notice::ViewChanged => self.cards.stir(),
            Notice::TurnEnded(session, turn) => self.take_other_turn(core, session, turn),
            Notice::Changed(session, change) => self.take_change(core, session, change),
            Notice::ModesChanged(session) => self.review_waiting(core, session),
        }
    }

    fn act(&mut self, core: &mut Core) {
        if !core.is_quitting() {
            self.start_visits(core);
            self.update_menus(core);
            self.tend_cards(core);
            self.announce_waiting(core);
            self.show_progress(core);
            self.summaries.refresh(core);
        }
        self.start_deliveries(core);
        self.start_sending(core);
    }

    fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.cursor);
        batch.take(&mut self.app.menus);
        self.chats.save(batch);
        self.inbox.save(batch);
        self.conversations.save(batch);
        self.errands.save(batch);
        self.parcels.save(batch);
        self.outbox.save(batch);
        self.cards.save(batch);
        self.recorder.save(batch);
    }

    fn health(&self) -> Health {
        self.health.clone()
    }

    fn routes(&self) -> &'static [Route] {
        gateway::ROUTES
    }

    fn note_stall(&mut self, why: Option<&Error>) {
        let Some(why) = why else { return self.stall = None };
        self.stall.get_or_insert_with(|| (why.clone(), HashSet::new()));
        let asked = self.inbox.places().chain(self.errands.table.values().map(|it| it.place));
        for place in asked.chain(self.parcels.places()).chain(self.outbox.places()).collect::<Vec<_>>() {
            self.tell_stall(place);
        }
    }

    fn is_sending(&self) -> bool {
        self.inbox.is_working() || self.parcels.is_working() || self.outbox.is_sending()
    }
}

impl Drop for Bot {
    fn drop(&mut self) {
        legacy::unpublish_port(&self.settings);
    }
}

/// An error as a message. One that starts with its own mark keeps it.
fn complaint(error: &Error) -> Formatted {
    let mut letters = error.message.chars();
    match letters.next() {
        Some(first) if first.is_ascii() => format!("❌ {}{}", first.to_ascii_uppercase(), letters.as_str()).into(),
        _ => error.message.as_str().into(),
    }
}
