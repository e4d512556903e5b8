//! Who may use the bot: the chats that the settings list, and the people who have paired.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::{self, Lock, stored};
use crate::telegram::{ChatId, User, UserId};
use crate::{config, log, text};

pub const CODE_LIFE: Duration = Duration::from_secs(15 * 60);

pub struct Lists {
    pub chats: Vec<ChatId>,
    /// If there are any, only they count in the listed chats.
    pub users: Vec<UserId>,
    pub default_chat: Option<ChatId>,
}

/// It is read afresh for each use, so that `tgagentp unpair` holds at once.
#[derive(Default, Serialize, Deserialize)]
pub struct Paired {
    /// The owner first.
    pub people: Vec<Person>,
    codes: Vec<Code>,
}

#[derive(Serialize, Deserialize)]
pub struct Person {
    pub id: UserId,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
struct Code {
    word: String,
    issued: u64,
}

stored!(Paired, 1, "runner/paired.json");

impl Lists {
    pub fn read() -> Result<Lists> {
        let default_chat = ids("TELEGRAM_CHAT_ID")?.first().copied().map(ChatId);
        Ok(Lists {
            chats: ids("TGAGENTP_ALLOWED_CHAT_IDS")?.into_iter().map(ChatId).chain(default_chat).collect(),
            users: ids("TGAGENTP_ALLOWED_USER_IDS")?.into_iter().map(UserId).collect(),
            default_chat,
        })
    }

    /// `user` is absent for somebody who writes in a chat's name.
    pub fn admit(&self, chat: ChatId, user: Option<UserId>) -> bool {
        self.chats.contains(&chat) && (self.users.is_empty() || user.is_some_and(|it| self.users.contains(&it)))
    }
}

fn ids(variable: &str) -> Result<Vec<i64>> {
    let typed = config::get(variable).unwrap_or_default().replace(['−', '–', '—'], "-");
    let wrong = |word| Error::failed(format!("{variable} has '{word}'; list numeric ids, such as 123,-456"));
    let words = typed.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty());
    words.map(|word| word.parse().map_err(|_| wrong(word))).collect()
}

fn path() -> PathBuf {
    store::path("runner/paired.json")
}

impl Paired {
    pub fn read() -> Result<Paired> {
        Ok(store::read(&path())?.unwrap_or_default())
    }

    /// While the file cannot be read, nobody is paired.
    pub fn now() -> Paired {
        Paired::read().inspect_err(|error| log::error(&error.message)).unwrap_or_default()
    }

    pub fn has(&self, user: UserId) -> bool {
        self.people.iter().any(|it| it.id == user)
    }

    fn change<R>(change: impl FnOnce(&mut Paired) -> R) -> Result<R> {
        let _alone = Lock::wait("paired")?;
        let mut paired = Paired::read()?;
        paired.codes.retain(Code::is_live);
        let outcome = change(&mut paired);
        store::write(&path(), &paired).map(|()| outcome)
    }

    /// A link that pairs the first person who opens it.
    pub fn invite(bot: &User) -> Result<String> {
        let word = text::random_word(24);
        Paired::change(|it| it.codes.push(Code { word: word.clone(), issued: text::now_ms() }))?;
        Ok(format!("https://t.me/{}?start={word}", bot.username.as_deref().unwrap_or_default()))
    }

    /// Whether the code was good.
    pub(super) fn redeem(word: &str, user: &User) -> Result<bool> {
        let word = word.to_lowercase();
        let is_it = |code: &Code| code.is_live() && text::is_same_secret(&code.word, &word);
        if !Paired::read()?.codes.iter().any(is_it) {
            return Ok(false);
        }
        Paired::change(|paired| {
            let is_good = paired.codes.iter().any(is_it);
            // A link that an earlier start printed must not make a second owner.
            let is_first = paired.people.is_empty();
            paired.codes.retain(|it| !(is_it(it) || (is_good && is_first)));
            if is_good && !paired.has(user.id) {
                paired.people.push(Person { id: user.id, name: user.name() });
            }
            is_good
        })
    }

    /// Whether the person was paired.
    pub fn remove(user: UserId) -> Result<bool> {
        Paired::change(|paired| paired.people.extract_if(.., |it| it.id == user).count() > 0)
    }
}

impl Code {
    fn is_live(&self) -> bool {
        u128::from(text::now_ms().abs_diff(self.issued)) < CODE_LIFE.as_millis()
    }
}
