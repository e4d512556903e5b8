//! An agent's text on its way to a chat: held while nobody follows its project, then acted on, rendered and kept.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::access::Paired;
use super::directives::{self, Effect};
use super::notices::Stop;
use super::outbox::{Action, Key, MOST_PIECES, Post, PostId};
use super::recorder::{self, Role};
use super::{Bot, complaint};
use crate::error::{Result, fail};
use crate::opencode::{self, turn::Answer};
use crate::project::{Project, ProjectSession};
use crate::runner::{Core, guarded};
use crate::store::{Batch, Blob, Journal, Table};
use crate::telegram::{self, Api, Formatted, MessageId, Place};
use crate::{logbook, text};

const MOST_KEPT: usize = 20;
const MOST_HELD: usize = 1000;
/// More source than this cannot fit the messages that are sent anyway.
const MOST_RENDERED: usize = 256 << 10;

pub struct Parcels {
    table: Table<u64, Parcel>,
    /// The last answers of each place, for `/markdown`.
    kept: Table<(Place, u64), Kept>,
    opening: HashSet<Place>,
    /// When to say that messages are held for each project.
    reminders: HashMap<String, Instant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    /// Absent while it is held for whoever connects.
    pub place: Option<Place>,
    pub held_for: Option<String>,
    /// Whether a chat has been told that it is held.
    #[serde(default)]
    pub is_announced: bool,
    /// Without one, no directive runs.
    pub project: Option<Project>,
    pub session: Option<ProjectSession>,
    pub heading: Formatted,
    pub stop: Option<Stop>,
    pub text: Blob,
    /// It came through the gateway, and so may start with a prompt and is not recorded.
    pub is_forwarded: bool,
    /// It tells of a turn that the chat did not start.
    #[serde(default)]
    pub is_unasked: bool,
    pub steps: Vec<opencode::MessageId>,
    pub reply_to: Option<MessageId>,
    pub chain: u8,
    /// The progress message, which goes once this is out.
    pub replaces: Option<PostId>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    text: Blob,
    steps: Vec<opencode::MessageId>,
}

struct Opened {
    effects: Vec<Effect>,
    pieces: Vec<Formatted>,
    /// The Markdown without its directives.
    whole: Blob,
    for_the_record: String,
}

impl Parcel {
    pub fn forwarded(text: Blob, project: Option<Project>, session: Option<ProjectSession>) -> Parcel {
        Parcel {
            place: None,
            held_for: None,
            is_announced: false,
            project,
            session,
            heading: Formatted::default(),
            stop: None,
            text,
            is_forwarded: true,
            is_unasked: false,
            steps: Vec::new(),
            reply_to: None,
            chain: 0,
            replaces: None,
        }
    }

    pub fn answer(session: &ProjectSession, answer: &Answer) -> Parcel {
        let parcel =
            Parcel::forwarded(Blob::Inline(answer.all_text()), Some(session.project.clone()), Some(session.clone()));
        let last_steps = answer.steps.iter().rev().take(8).map(|(id, _)| id.clone());
        Parcel { is_forwarded: false, steps: last_steps.collect(), ..parcel }
    }

    fn open(&self, api: &Api) -> Result<Opened> {
        let source = self.text.text()?;
        let (before, answer, after) = if self.is_forwarded { logbook::parts(&source) } else { ("", &*source, "") };
        let (answer, found) = directives::extract(answer);
        let effects = directives::run(api, self.project.as_ref(), found);
        let shown = |it: &str| it[..it.floor_char_boundary(MOST_RENDERED)].to_owned();
        let body = Formatted::plain(shown(before)).append(telegram::render(&shown(&answer)));
        let facts = self.stop.as_ref().zip(self.session.as_ref()).map(|(stop, session)| stop.facts(session));
        let mut words = self.heading.clone().append(facts.unwrap_or_default()).append(body);
        if !after.is_empty() {
            words = words.text("\n").text(after);
        }
        let mut pieces = words.split();
        if before.len().max(answer.len()) > MOST_RENDERED {
            pieces.resize(MOST_PIECES + 1, Formatted::default());
        }
        pieces.truncate(MOST_PIECES + 1);
        let for_the_record = recorder::fitting(&answer);
        Ok(Opened { effects, pieces, for_the_record, whole: Blob::of_text(format!("{before}{answer}{after}")) })
    }
}

impl Parcels {
    pub fn open(journal: &Journal) -> Result<Parcels> {
        let table: Table<u64, Parcel> = journal.table("bot.parcels")?;
        let unannounced = table.values().filter(|it| it.place.is_none() && !it.is_announced);
        let reminders = unannounced.filter_map(|it| Some((it.held_for.clone()?, Instant::now()))).collect();
        Ok(Parcels { table, kept: journal.table("bot.answers")?, opening: HashSet::new(), reminders })
    }

    pub fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.table);
        batch.take(&mut self.kept);
    }

    /// Where one is due.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.table.values().filter(|it| it.held_for.is_none()).filter_map(|it| it.place)
    }

    pub fn is_working(&self) -> bool {
        !self.opening.is_empty()
    }

    pub fn send(&mut self, core: &mut Core, place: Place, parcel: Parcel) {
        self.table.insert(core.serial(), Parcel { place: Some(place), ..parcel });
    }

    pub fn forget_answers(&mut self, place: Place) {
        self.kept.remove_where(|key, _| key.0 == place);
    }

    fn kept_in(&self, place: Place) -> impl DoubleEndedIterator<Item = (&(Place, u64), &Kept)> {
        self.kept.range((place, 0)..=(place, u64::MAX))
    }

    /// The answer with this number, else the latest.
    pub fn markdown(&self, place: Place, answer: Option<u64>) -> Option<Blob> {
        self.kept_in(place).rfind(|(key, _)| answer.is_none_or(|it| it == key.1)).map(|(_, it)| it.text.clone())
    }

    /// Prompts that share a turn share its steps, and the chat gets each once.
    pub fn forget_delivered(&self, place: Place, answer: &mut Answer) {
        let on_their_way = self.table.values().filter(|it| it.place == Some(place)).map(|it| &it.steps);
        let delivered: Vec<_> = self.kept_in(place).map(|(_, it)| &it.steps).chain(on_their_way).flatten().collect();
        answer.steps.retain(|(id, _)| !delivered.contains(&id));
    }

    fn held(&self, held_for: &str, place: Option<Place>) -> Vec<u64> {
        self.table
            .keys_where(|it| it.held_for.as_deref() == Some(held_for) && (it.place.is_none() || it.place == place))
    }

    /// Drops what the gateway has brought for a project, and says how many that were.
    pub fn drop_held(&mut self, root: &str) -> usize {
        self.held(root, None).iter().filter_map(|id| self.table.remove(id)).count()
    }
}

impl Bot {
    /// For a chat that has moved to another project since it asked.
    pub(super) fn hold_answer(&mut self, core: &mut Core, post: Post, parcel: Parcel) {
        let (root, place) = (parcel.project.iter().map(|it| it.root.clone()).collect::<String>(), post.place);
        let words = Formatted::plain("✅ The turn in ")
            .code(&root)
            .text(" has finished. Its answer waits until you switch back.");
        self.outbox.say(post.keys(vec![vec![Key::new("Show it here", Action::Release(root.clone()))]]), words);
        self.parcels.send(core, place, Parcel { held_for: Some(root), ..parcel });
    }

    pub(super) fn hold_forwarded(&mut self, core: &mut Core, held_for: String, parcel: Parcel) -> Result<()> {
        if self.parcels.held(&held_for, None).len() >= MOST_HELD {
            fail!("{MOST_HELD} messages are held for {held_for}, which is the limit; connect a chat to it");
        }
        self.parcels.reminders.entry(held_for.clone()).or_insert(core.now + self.settings.debounce);
        self.parcels.table.insert(core.serial(), Parcel { held_for: Some(held_for), ..parcel });
        Ok(())
    }

    /// Says how many there were.
    pub(super) fn release_parcels(&mut self, place: Place, held_for: &str) -> usize {
        let held = self.parcels.held(held_for, Some(place));
        if !held.is_empty() {
            let words = Formatted::plain(format!("📨 {} held for ", text::count(held.len(), "message"))).code(held_for);
            self.outbox.say(Post::to(place), words.text(":"));
        }
        for id in &held {
            if let Some(parcel) = self.parcels.table.get_mut(id) {
                (parcel.place, parcel.held_for) = (Some(place), None);
            }
        }
        held.len()
    }

    pub(super) fn start_deliveries(&mut self, core: &mut Core) {
        let due: Vec<_> = self.parcels.reminders.extract_if(|_, at| core.is_due(*at)).collect();
        for (held_for, _) in due {
            self.remind(held_for);
        }
        let Parcels { table, opening, .. } = &mut self.parcels;
        for (id, parcel) in table.iter().filter(|(_, it)| it.held_for.is_none()) {
            let Some(place) = parcel.place.filter(|it| opening.insert(*it)) else { continue };
            let (id, parcel, api, line) = (*id, parcel.clone(), self.settings.api.clone(), self.line.clone());
            core.spawn(move || {
                let opened = guarded(|| parcel.open(&api));
                line.post(move |bot, core| bot.deliver(core, id, place, opened));
            });
        }
    }

    fn remind(&mut self, held_for: String) {
        let (count, paired) = (self.parcels.held(&held_for, None).len(), Paired::now());
        let owners = self.conversations.table.keys_where(|it| it.is_owner);
        let any_owner = || owners.into_iter().find(|it| self.may_write(&paired, it.chat));
        let Some(place) = self.default_place(&paired).or_else(any_owner).filter(|_| count > 0) else { return };
        self.parcels.table.edit_where(|it| it.held_for.as_ref() == Some(&held_for), |it| it.is_announced = true);
        let words =
            Formatted::plain(format!("📥 {} from agentp waiting for ", text::count(count, "message"))).code(&held_for);
        let post = Post::to(place).keys(vec![vec![Key::new("Show here", Action::Release(held_for))]]);
        self.outbox.say(post, words.text(". Connect to it with /server."));
    }

    fn deliver(&mut self, core: &mut Core, id: u64, place: Place, opened: Result<Opened>) {
        self.parcels.opening.remove(&place);
        let Some(parcel) = self.parcels.table.remove(&id) else { return };
        let mut post = Post::to(place).replying(parcel.reply_to).about(parcel.session.clone());
        if parcel.is_unasked {
            post = post.unasked();
        }
        match opened {
            Err(error) => self.outbox.say(post, complaint(&error)),
            Ok(Opened { effects, pieces, whole, for_the_record }) => {
                self.apply_effects(core, &post, parcel.chain, effects);
                if !pieces.is_empty() {
                    post.trace.answer = Some(id);
                    self.outbox.say_pieces(post, pieces, || (markdown_name(), whole.clone()));
                    self.parcels.kept.insert((place, id), Kept { text: whole, steps: parcel.steps });
                    let oldest = self.parcels.kept_in(place).rev().nth(MOST_KEPT).map(|(key, _)| *key);
                    if let Some(key) = oldest {
                        self.parcels.kept.remove(&key);
                    }
                }
                if !parcel.is_forwarded && parcel.stop.is_none() {
                    self.recorder.add(core, place, Role::Assistant, for_the_record);
                }
            }
        }
        if let Some(post) = parcel.replaces {
            self.outbox.delete(post);
        }
    }
}

pub fn markdown_name() -> String {
    format!("response-{}.md", text::now_ms())
}
