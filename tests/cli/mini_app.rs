//! The page as the bot's Mini App. Chromium opens it on loopback, as a tunnel would.

use std::time::{SystemTime, UNIX_EPOCH};

use ring::hmac;
use serde_json::Value;

use crate::support::model::{say, shell};
use crate::support::{Browser, Chat, Generation, Sandbox, free_port, wait_until};

const OWNER: i64 = 7;
const GROUP: i64 = -1007;
const URL: &str = "https://desk.example";

/// What Telegram appends to the address.
fn launch_fragment(token: &str, user: i64, seconds_ago: u64) -> String {
    let date = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - seconds_ago;
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    let user = format!(r#"{{"id":{user},"first_name":"Zoë & Co"}}"#);
    let hash = sign(sign(b"WebAppData", token).as_ref(), &format!("auth_date={date}\nuser={user}"));
    let hash: String = hash.as_ref().iter().map(|it| format!("{it:02x}")).collect();
    let encode = |text: &str| text.bytes().map(|it| format!("%{it:02X}")).collect::<String>();
    format!(
        "#tgWebAppData={}&tgWebAppVersion=9.0",
        encode(&format!("user={}&auth_date={date}&hash={hash}", encode(&user)))
    )
}

#[test]
fn telegram_opens_the_page_for_the_owner_alone() {
    let (mut sandbox, port) = (Sandbox::new(Generation::Two), free_port());
    sandbox.hide_program("tmux");
    sandbox.env.insert("TELEGRAM_BOT_TOKEN".into(), Sandbox::BOT_TOKEN.into());
    sandbox.env.insert("TGAGENTP_ALLOWED_CHAT_IDS".into(), format!("{OWNER},{GROUP}"));
    let (app, telegram) = (sandbox.project("shop"), &sandbox.telegram);
    app.serve();
    let (chat, group) = (Chat::on(telegram, OWNER), Chat::on(telegram, GROUP));
    let menu = || {
        let calls = telegram.calls().into_iter().rfind(|it| it.method.eq_ignore_ascii_case("setChatMenuButton"));
        calls.map_or(Value::Null, |it| it.params)
    };
    let turn_on =
        |url: &str| app.agentp(&["web"]).env("AGENTP_WEB_LISTEN", port.to_string()).env("AGENTP_WEB_URL", url).text();

    turn_on("http://desk.example");
    chat.ask("/app", "needs an HTTPS address");
    turn_on("https://desk");
    chat.ask("/app", "check AGENTP_WEB_URL");
    turn_on(URL);
    wait_until("the menu button", || menu()["menu_button"]["web_app"]["url"] == URL && menu()["chat_id"] == OWNER);
    group.expect(&group.draft("/app").user(OWNER).send(), "only in private chats");
    chat.ask("/server shop", "shop");
    assert_eq!(chat.ask("/app", "Your agents").labels(), ["Open this session", "Open all sessions"]);
    let card = chat.ask(&app.script([shell("touch approved"), say("Approved on the page.")]).prompt, "touch approved");
    let button = card.buttons.iter().flatten().find(|it| it.label == "Open the session").unwrap();

    let page = Browser::start(&sandbox);
    let open =
        |fragment: String| page.open(&(button.data.replace(URL, &format!("http://127.0.0.1:{port}")) + &fragment));
    for (token, user, age) in [("1000:other", OWNER, 0), (Sandbox::BOT_TOKEN, 8, 0), (Sandbox::BOT_TOKEN, OWNER, 7200)]
    {
        open(launch_fragment(token, user, age));
        page.await_text("The bot does not know you");
    }
    let opening = launch_fragment(Sandbox::BOT_TOKEN, OWNER, 5);
    open(opening.clone());
    page.click("Allow once");
    page.await_text("Approved on the page.");
    chat.expect(&card, "Approved on the page.");

    let restart = |chats: &str| {
        app.agentp(&["runner", "stop"]).text();
        app.agentp(&["runner", "start"]).env("TGAGENTP_ALLOWED_CHAT_IDS", chats).text();
    };
    restart(&GROUP.to_string());
    page.await_text("Sign in");
    wait_until("the menu button to be taken away", || menu()["menu_button"]["type"] == "default");
    restart(&OWNER.to_string());
    page.reload();
    page.await_text("Approved on the page.");
    app.agentp(&["web", "logout"]).text();
    open(opening);
    page.await_text("The bot does not know you");
    wait_until("the menu button to be back", || menu()["menu_button"]["type"] == "web_app");
    app.agentp(&["web", "off"]).text();
    wait_until("the menu button to go with the page", || menu()["menu_button"]["type"] == "default");
}
