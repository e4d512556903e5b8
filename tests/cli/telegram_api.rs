//! The Bot API client against the stand-in.

use std::thread;
use std::time::{Duration, Instant};

use agentp::http::{Http, Request};
use agentp::telegram::{
    Api, Button, ChatId, ChatKind, DOWNLOAD_LIMIT, Error, Formatted, IncomingFile, Message, MessageId, Place,
    SendOptions, ThreadId, UPLOAD_LIMIT, Update, UserId, render,
};
use serde_json::{Value, json};

use crate::support::telegram::{BOT_NAME, Telegram};

const TOKEN: &str = "123:secret-TOKEN_9";
const ME: i64 = 7;
const GROUP: i64 = -1_001_234_567_890;
const PRIVATE: Place = Place { chat: ChatId(ME), thread: None };
const TOPIC: Place = Place { chat: ChatId(GROUP), thread: Some(ThreadId(5)) };
const PATIENCE: Duration = Duration::from_secs(10);

fn start() -> (Telegram, Api) {
    let telegram = Telegram::start(TOKEN);
    let api = Api::new(telegram.url(), TOKEN).unwrap();
    (telegram, api)
}

/// With a private chat and a topic that the bot may write to.
fn start_with_chats() -> (Telegram, Api) {
    let (telegram, api) = start();
    telegram.say(ME, "hello").send();
    telegram.say(GROUP, "hello").topic(5).send();
    (telegram, api)
}

fn received(api: &Api) -> Vec<Message> {
    api.get_updates(None, PATIENCE).unwrap().into_iter().filter_map(|update| update.message).collect()
}

fn send(api: &Api, place: Place, text: &str) -> Result<MessageId, Error> {
    api.send_message(place, &Formatted::plain(text), &SendOptions::default())
}

fn keyboard(label: &str, data: &str) -> Vec<Vec<Button>> {
    vec![vec![Button { text: label.into(), target: agentp::telegram::ButtonTarget::CallbackData(data.into()) }]]
}

fn await_polls(telegram: &Telegram, count: usize) {
    let polls = || telegram.calls().iter().filter(|call| call.method == "getUpdates").count();
    telegram.wait_until("a poll", PATIENCE, || (polls() >= count).then_some(()));
}

#[test]
fn the_address_and_the_token_are_checked() {
    for url in ["", "api.telegram.org", "ftp://127.0.0.1", "http://", "http://a b", "http://127.0.0.1:x"] {
        assert!(matches!(Api::new(url, TOKEN), Err(Error::Refused(_))), "{url}");
    }
    for token in ["", "123", "123:", "bot123:abc", "123:a/b", "123:a b"] {
        assert_eq!(Api::new("http://127.0.0.1:1", token).unwrap_err(), Error::BadToken, "{token}");
    }
    let (telegram, api) = start();
    assert_eq!(api.get_me().unwrap().username.unwrap(), BOT_NAME);
    assert_eq!(Api::new(&format!("{}/", telegram.url()), "123:other").unwrap().get_me(), Err(Error::BadToken));
}

#[test]
fn the_token_is_in_no_error() {
    let (telegram, api) = start();
    telegram.refuse_next("getMe", 400, &format!("no route for /bot{TOKEN}/getMe"));
    let error = api.get_me().unwrap_err();
    assert_eq!(error.to_string(), "no route for /bot<token>/getMe");
    assert!(!format!("{error:?} {api:?}").contains("secret"));
}

#[test]
fn a_poll_wakes_at_once_and_only_a_later_offset_confirms() {
    let (telegram, api) = start();
    let started = Instant::now();
    let first = thread::scope(|scope| {
        let poll = scope.spawn(|| api.get_updates(None, PATIENCE).unwrap());
        await_polls(&telegram, 1);
        telegram.say(ME, "one").send();
        poll.join().unwrap()
    });
    assert!(started.elapsed() < PATIENCE);
    assert_eq!(api.get_updates(None, PATIENCE).unwrap(), first);
    assert_eq!(api.get_updates(Some(first[0].next_offset()), Duration::ZERO).unwrap(), []);
    assert_eq!(telegram.calls()[0].params["allowed_updates"], json!(["message", "callback_query"]));
}

#[test]
fn an_odd_update_spoils_neither_the_batch_nor_the_offset() {
    let (telegram, api) = start();
    telegram.push_update("poll_answer", json!({}));
    telegram.say(ME, "fine").send();
    telegram.push_update("message", json!({"message_id": "seven"}));
    let updates = api.get_updates(None, PATIENCE).unwrap();
    let shapes: Vec<_> = updates.iter().map(|update| (update.message.is_some(), update.unreadable.is_some())).collect();
    assert_eq!(shapes, [(false, false), (true, false), (false, true)]);
    assert_eq!(api.get_updates(Some(updates[2].next_offset()), Duration::ZERO).unwrap(), []);
}

#[test]
fn a_dead_poll_has_its_own_deadline() {
    let (telegram, api) = start();
    telegram.hang_next("getUpdates");
    assert!(matches!(api.get_updates(None, Duration::ZERO), Err(Error::Transient(_))));
    assert!(telegram.calls()[0].arrived.elapsed() < Duration::from_secs(20));
}

#[test]
fn the_older_of_two_pollers_gets_the_conflict() {
    let (telegram, api) = start();
    let mut outcomes = thread::scope(|scope| {
        let polls = [(); 2].map(|()| scope.spawn(|| api.get_updates(None, PATIENCE).map(|updates| updates.len())));
        telegram.wait_until("a 409", PATIENCE, || telegram.calls().into_iter().find(|call| call.status == Some(409)));
        telegram.say(ME, "for the newer").send();
        polls.map(|poll| poll.join().unwrap())
    });
    outcomes.sort_by_key(Result::is_ok);
    assert_eq!(outcomes, [Err(Error::Conflict), Ok(1)]);
}

#[test]
fn deleting_a_webhook_keeps_the_queue() {
    let (telegram, api) = start();
    telegram.say(ME, "kept").send();
    telegram.set_webhook();
    assert_eq!(api.get_updates(None, PATIENCE), Err(Error::WebhookActive));
    api.delete_webhook().unwrap();
    assert_eq!(received(&api)[0].plain_text(), "kept");
}

#[test]
fn only_topics_are_places_and_only_chosen_replies_are_replies() {
    let (telegram, api) = start();
    let first = telegram.say(GROUP, "first").topic(5).user(9).ago(Duration::from_secs(3600)).send();
    telegram.say(GROUP, "second").reply_to(&first).field("quote", json!({"text": "fir"})).send();
    let root = telegram.say(-2, "no forum").send();
    telegram.say(-2, "reply").reply_to(&root).send();
    telegram.announce_migration(-2, -3);

    let [first, second, _, chained, old, new] = &received(&api)[..] else { panic!("six messages") };
    assert_eq!((first.place(), first.replied_to(), first.chat.kind), (TOPIC, None, ChatKind::Supergroup));
    assert_eq!(first.from.as_ref().unwrap().id, UserId(9));
    assert!(second.date - first.date >= 3600);
    assert_eq!((second.place(), second.replied_to().unwrap().id), (TOPIC, first.id));
    assert_eq!(second.quote.as_ref().unwrap().text, "fir");
    assert_eq!(chained.place(), Place { chat: ChatId(-2), thread: None });
    assert_eq!((old.migrate_to_chat_id, new.migrate_from_chat_id), (Some(ChatId(-3)), Some(ChatId(-2))));
    assert_eq!((old.unsupported_kind(), old.markdown().as_str()), (None, ""));
}

#[test]
fn files_are_described_stored_and_downloaded() {
    let (telegram, api) = start();
    let code = json!([{"type": "code", "offset": 4, "length": 2}]);
    telegram.say(ME, "see it").entities(code).photo(b"large").album("a1").send();
    telegram.say(ME, "").document("", b"\0\xff").send();
    telegram.say(ME, "").voice().send();
    telegram.say(ME, "").document("x.mp4", b"gif").field("animation", json!({})).send();

    let updates = api.get_updates(None, PATIENCE).unwrap();
    let stored: Vec<Update> = serde_json::from_str(&serde_json::to_string(&updates).unwrap()).unwrap();
    assert_eq!(stored, updates);
    let [photo, document, voice, gif] = [0, 1, 2, 3].map(|at| stored[at].message.as_ref().unwrap());
    assert_eq!((photo.markdown().as_str(), photo.media_group_id.as_deref()), ("see `it`", Some("a1")));
    for (message, name, is_photo, bytes) in
        [(photo, "photo.jpg", true, &b"large"[..]), (document, "upload.bin", false, b"\0\xff")]
    {
        let file = message.file().unwrap();
        assert_eq!((file.name.as_str(), file.is_photo, message.unsupported_kind()), (name, is_photo, None));
        assert_eq!(api.download(&file).unwrap(), bytes);
    }
    assert_eq!((voice.file(), voice.unsupported_kind()), (None, Some("voice message")));
    assert_eq!((gif.file(), gif.unsupported_kind()), (None, Some("GIF")));

    telegram.fail_next("download", 502, 1, None);
    assert!(matches!(api.download(&photo.file().unwrap()), Err(Error::Transient(_))));
    let directory = tempfile::tempdir().unwrap();
    telegram.keep_files_in(directory.path());
    assert_eq!(api.download(&photo.file().unwrap()).unwrap(), b"large");
}

#[test]
fn oversized_files_are_refused_with_the_limit() {
    let (telegram, api) = start();
    telegram.say(ME, "").document("big", &vec![0; DOWNLOAD_LIMIT as usize + 1]).send();
    let file = received(&api)[0].file().unwrap();
    let of_unknown_size = IncomingFile { size: None, ..file.clone() };
    let directory = tempfile::tempdir().unwrap();
    let mut outcomes = vec![api.download(&file), api.download(&of_unknown_size)];
    telegram.keep_files_in(directory.path());
    outcomes.push(api.download(&of_unknown_size));
    for outcome in outcomes {
        assert!(outcome.unwrap_err().to_string().contains("20 MB"));
    }
    let huge = vec![0; UPLOAD_LIMIT as usize + 1];
    let sent = api.send_document(PRIVATE, "big", &huge, &Formatted::default(), &SendOptions::default());
    assert!(sent.unwrap_err().to_string().contains("50 MB"));
}

#[test]
fn a_message_is_sent_tapped_edited_and_deleted() {
    let (telegram, api) = start();
    let question = telegram.say(GROUP, "?").topic(5).send();
    let offset = api.get_updates(None, PATIENCE).unwrap()[0].next_offset();
    let options = SendOptions {
        reply_to: Some(MessageId(question.id)),
        silent: true,
        keyboard: keyboard("Stop", "s:1"),
        asks_reply: None,
    };
    api.send_typing(TOPIC).unwrap();
    let id = api.send_message(TOPIC, &Formatted::plain("😀 ").code("<a>\tb"), &options).unwrap();
    let sent = telegram.wait_for(GROUP, Some(5), question.id, |_| true, PATIENCE);
    assert_eq!((sent.id, sent.reply_to, sent.silent), (id.0, Some(question.id), true));
    assert_eq!((sent.spans("code"), sent.labels()), (vec!["<a> b"], vec!["Stop"]));
    assert!(sent.arrived > question.arrived);
    assert_eq!(telegram.calls().pop().unwrap().params["link_preview_options"]["is_disabled"], true);

    let tap = telegram.tap(&sent, "Stop", 9);
    let query = api.get_updates(Some(offset), PATIENCE).unwrap().remove(0).callback_query.unwrap();
    assert_eq!((query.data.as_str(), query.from.id, query.message.unwrap().place()), ("s:1", UserId(9), TOPIC));
    api.answer_callback_query(&query.id, &"é".repeat(300)).unwrap();
    assert_eq!(telegram.callback_answer(&tap).unwrap(), "é".repeat(199) + "…");
    assert_eq!(telegram.refusals(), [""; 0]);

    for _same_twice in 0..2 {
        api.edit_message_text(TOPIC.chat, id, &Formatted::plain("done"), &options.keyboard).unwrap();
    }
    api.edit_message_reply_markup(TOPIC.chat, id, &[]).unwrap();
    api.delete_message(TOPIC.chat, id).unwrap();
    let last = telegram.messages(GROUP, Some(5)).pop().unwrap();
    assert_eq!((last.text.as_str(), last.edits, last.buttons.len(), last.deleted), ("done", 2, 0, true));
    assert_eq!(api.delete_message(TOPIC.chat, id), Err(Error::MessageGone));
    assert_eq!(api.edit_message_reply_markup(TOPIC.chat, id, &[]), Err(Error::MessageGone));

    telegram.delete(&question);
    assert!(api.send_message(TOPIC, &Formatted::plain("orphan"), &options).is_ok());
}

#[test]
fn a_document_arrives_intact_whatever_its_name() {
    let (telegram, api) = start_with_chats();
    let bytes = b"\r\n--agentp-\r\n\r\n\0\xff";
    api.send_document(TOPIC, "é \"100%41\"\r\n.md", bytes, &render("**null**"), &SendOptions::default()).unwrap();
    let sent = telegram.messages(GROUP, Some(5)).pop().unwrap();
    assert_eq!(sent.spans("bold"), ["null"]);
    let file = sent.file.unwrap();
    assert_eq!((file.name.as_str(), &file.bytes[..]), ("é  100%41   .md", &bytes[..]));
}

#[test]
fn passing_faults_say_when_to_retry() {
    let (telegram, api) = start_with_chats();
    telegram.fail_next("sendMessage", 429, 1, Some(17));
    telegram.fail_next("sendMessage", 500, 2, None);
    telegram.fail_next("sendMessage", 502, 1, None);
    telegram.drop_next("sendMessage");
    assert_eq!(send(&api, PRIVATE, "limited"), Err(Error::RateLimited(Duration::from_secs(17))));
    for text in ["500", "500", "502", "unconfirmed"] {
        assert!(matches!(send(&api, PRIVATE, text), Err(Error::Transient(_))), "{text}");
    }
    telegram.outage(true);
    assert!(matches!(send(&api, PRIVATE, "down"), Err(Error::Transient(_))));
    telegram.outage(false);
    send(&api, PRIVATE, "up").unwrap();
    let texts: Vec<String> = telegram.messages(ME, None).into_iter().map(|message| message.text).collect();
    assert_eq!(texts, ["hello", "unconfirmed", "up"]);
}

#[test]
fn lasting_faults_say_what_is_gone() {
    let (telegram, api) = start_with_chats();
    telegram.block(ME);
    for place in [PRIVATE, Place { chat: ChatId(8), thread: None }] {
        assert!(matches!(send(&api, place, "x"), Err(Error::ChatUnreachable(_))));
    }
    telegram.delete_topic(GROUP, 5);
    assert_eq!(send(&api, TOPIC, "x"), Err(Error::TopicGone));
    telegram.migrate(GROUP, -3);
    assert_eq!(send(&api, TOPIC, "x"), Err(Error::Migrated(ChatId(-3))));
}

#[test]
fn bad_content_is_told_from_bad_formatting() {
    let (_telegram, api) = start_with_chats();
    let bad_link = json!({"type": "text_link", "url": "src/main.rs", "offset": 0, "length": 2});
    let [half_a_character, too_long] = [1, 3].map(|length| json!({"type": "bold", "offset": 0, "length": length}));
    for entity in [bad_link, half_a_character, too_long] {
        let text = serde_json::from_value(json!({"text": "😀", "entities": [entity]})).unwrap();
        assert!(matches!(api.send_message(PRIVATE, &text, &SendOptions::default()), Err(Error::Formatting(_))));
    }
    for text in ["", " \n\u{200b}", &"x".repeat(4097)] {
        assert!(matches!(send(&api, PRIVATE, text), Err(Error::Refused(_))));
    }
    let options = SendOptions { keyboard: keyboard("Go", &"é".repeat(33)), ..SendOptions::default() };
    assert!(matches!(api.send_message(PRIVATE, &Formatted::plain("x"), &options), Err(Error::Refused(_))));
    assert_eq!(api.set_my_commands(&[("force_switch", "Take over")]), Ok(()));
    assert!(matches!(api.set_my_commands(&[("force-switch", "Take over")]), Err(Error::Refused(_))));
}

#[test]
fn the_stand_in_reports_nulls_and_silent_damage() {
    let (telegram, _) = start_with_chats();
    let url = format!("{}/bot{TOKEN}/sendMessage", telegram.url());
    let status = |body: Value| {
        let (headers, body) = (&[("Content-Type", "application/json")], body.to_string());
        let request = Request { method: "POST", url: &url, headers, body: Some(body.as_bytes()), patience: None };
        Http::direct().send(&request).unwrap().status()
    };
    assert_eq!(status(json!({"chat_id": ME, "text": "x", "reply_markup": null})), 400);
    assert_eq!(status(json!({"chat_id": ME, "text": "x", "link_preview_options": {"url": null}})), 400);
    assert_eq!(status(json!({"chat_id": ME, "text": "a\tb"})), 200);
    assert_eq!(telegram.refusals().len(), 3);
}
