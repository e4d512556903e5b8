//! Telegram's proof of who has opened the page as the bot's Mini App.

use ring::hmac;
use serde::Deserialize;

use crate::{http, json, order, text};

/// The proof can be replayed, and the page uses it as soon as it has loaded.
const LIFETIME_MS: u64 = 3600 * 1000;

#[derive(Debug, PartialEq, Eq)]
pub struct Opening {
    pub user: i64,
    pub at: u64,
}

#[derive(Deserialize)]
struct User {
    id: i64,
}

/// `None` unless this bot's token has signed it, and lately.
pub fn verify(init_data: &str, bot_token: &str, now: u64) -> Option<Opening> {
    let decode = |text: &str| http::decode(&text.replace('+', " "));
    let pairs = init_data.split('&').filter_map(|it| it.split_once('='));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
    let (_, hash) = pairs.remove(pairs.iter().position(|it| it.0 == "hash")?);
    order::sort_by(&mut pairs, Ord::cmp);
    let signed = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("\n");
    let sign = |key: &[u8], message: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes());
    let signature = text::hex(sign(sign(b"WebAppData", bot_token).as_ref(), &signed).as_ref());
    let field = |name: &str| pairs.iter().find(|it| it.0 == name).map(|it| &it.1);
    let at = field("auth_date")?.parse::<u64>().ok()?.checked_mul(1000)?;
    let user = json::from_str::<User>(field("user")?).ok()?.id;
    (text::is_same_secret(&signature, &hash) && now.abs_diff(at) < LIFETIME_MS).then_some(Opening { user, at })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Signed with Python's `hmac`, for the token `1:t`.
    const SIGNED: &str = "user=%7B%22id%22%3A42%2C%22first_name%22%3A%22Zo%C3%AB+%2B%26%22%7D&signature=s\
        &auth_date=1700000000&hash=3bb69ee81b3e143d360f7e4f1a4d65cab78bd890a80f7c4a4539d1b2009b7f61";

    #[test]
    fn only_fresh_and_unaltered_data_of_this_bot_passes() {
        let now = 1_700_000_100_000;
        assert_eq!(verify(SIGNED, "1:t", now), Some(Opening { user: 42, at: 1_700_000_000_000 }));
        assert_eq!(verify(SIGNED, "2:t", now), None);
        assert_eq!(verify(SIGNED, "1:t", now + LIFETIME_MS), None);
        for altered in [SIGNED.replace("%3A42", "%3A43"), format!("{SIGNED}&more=1"), SIGNED.replace("hash", "x")] {
            assert_eq!(verify(&altered, "1:t", now), None);
        }
    }
}
