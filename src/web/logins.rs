//! Who is signed in. The file is read at each request, so signing out needs no runner and holds at once.

use std::path::PathBuf;

use ring::digest;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::{self, Lock, stored};
use crate::text;

pub(super) const LIFETIME_MS: u64 = 30 * 24 * 3600 * 1000;
const MOST: usize = 100;

#[derive(Default, Serialize, Deserialize)]
struct Logins {
    /// Oldest first.
    open: Vec<Login>,
    /// When all were last revoked.
    revoked: u64,
    /// How often.
    #[serde(default)]
    revocations: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Login {
    digest: String,
    began: u64,
    /// In the Mini App, whom Telegram vouched for.
    pub telegram_user: Option<i64>,
}

/// When a proof was made.
pub(super) enum Proven {
    /// For our own links, which need no clock: after so many revocations.
    After(u64),
    /// By Telegram, for one of its users.
    At { time: u64, telegram_user: i64 },
}

stored!(Logins, 1, "web/logins.json");

fn path() -> PathBuf {
    store::path("web/logins.json")
}

fn read() -> Result<Logins> {
    let mut logins: Logins = store::read(&path())?.unwrap_or_default();
    logins.open.retain(|it| it.began + LIFETIME_MS > text::now_ms());
    Ok(logins)
}

/// Gives how many there were. Links and Mini App openings from before stop working too.
pub fn revoke_all() -> Result<usize> {
    let _writing = Lock::wait("web-logins")?;
    let Logins { open, revocations, .. } = read()?;
    let none = Logins { open: Vec::new(), revoked: text::now_ms(), revocations: revocations + 1 };
    store::write(&path(), &none).map(|()| open.len())
}

pub(super) fn revocations() -> Result<u64> {
    Ok(read()?.revocations)
}

/// Gives a new token, unless the proof was made before the last revocation.
pub(super) fn add(proven: Proven) -> Result<Option<String>> {
    let _writing = Lock::wait("web-logins")?;
    let (mut logins, token) = (read()?, text::random_word(40));
    // The clock has been set back, and all that is known of the revocation is that it is past.
    if logins.revoked > text::now_ms() {
        logins.revoked = text::now_ms();
        store::write(&path(), &logins)?;
    }
    let telegram_user = match proven {
        Proven::After(revocations) if revocations == logins.revocations => None,
        Proven::At { time, telegram_user } if time >= logins.revoked => Some(telegram_user),
        _ => return Ok(None),
    };
    // Each opening of the Mini App signs in, which must not push the browsers out.
    let first_to_go = logins.open.iter().position(|it| it.telegram_user.is_some()).unwrap_or(0);
    if logins.open.len() >= MOST {
        logins.open.remove(first_to_go);
    }
    logins.open.push(Login { digest: digest_of(&token), began: text::now_ms(), telegram_user });
    store::write(&path(), &logins).map(|()| Some(token))
}

pub(super) fn find(token: &str) -> Result<Option<Login>> {
    let digest = digest_of(token);
    Ok(read()?.open.into_iter().find(|it| text::is_same_secret(&it.digest, &digest)))
}

fn digest_of(token: &str) -> String {
    text::hex(digest::digest(&digest::SHA256, token.as_bytes()).as_ref())
}
