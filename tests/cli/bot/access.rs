//! Who is let in, and how the bot starts and stops.

use serde_json::json;

use crate::support::{Bridge, Generation, Sandbox, wait_for, wait_until};

fn code_in(printed: &str) -> String {
    printed.split_once("?start=").unwrap().1.split_whitespace().next().unwrap().into()
}

#[test]
fn it_is_closed_until_paired() {
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_ALLOWED_CHAT_IDS", "");
    let app = bridge.served_project();
    bridge.start(&[]);
    let (owner, stranger, guesser, group) = (bridge.chat(1), bridge.chat(5), bridge.chat(6), bridge.chat(-7));
    let code = code_in(&bridge.printed());
    ["/servers", "hello", "/help"].iter().for_each(|it| drop(stranger.say(it)));
    stranger.ask("/start", "Your id is 5.");
    (0..5).for_each(|number| drop(guesser.ask(&format!("/start guess{number}"), "private")));
    guesser.say(&format!("/start {code}"));
    owner.ask(&format!("/start {code}"), "✅ Paired");
    stranger.ask(&format!("/start {code}"), "private");
    assert_eq!((stranger.shown("").len(), guesser.shown("").len()), (2, 5));

    let list = group.ask("/servers", app.directory());
    let query = bridge.telegram.tap(&list, "app", 5);
    assert!(wait_for("an answer", || bridge.telegram.callback_answer(&query)).contains("may not"));
    group.draft("/servers").user(5).send();
    group.draft("/servers").field("sender_chat", json!({"id": -7, "type": "supergroup"})).send();
    group.connect(&app);
    assert_eq!(group.shown("(alive)").len(), 1);

    // While nobody can say who is paired, messages wait.
    let path = bridge.folder.join("agentp/runner/paired.json");
    let pairings = std::fs::read(&path).unwrap();
    std::fs::write(&path, "{").unwrap();
    let waiting = owner.say("/help flush");
    wait_until("the complaint", || bridge.printed().contains("paired.json is damaged"));
    std::fs::write(&path, pairings).unwrap();
    owner.expect(&waiting, "/flush");

    stranger.ask(&format!("/start {}", code_in(&bridge.tool("tgagentp", &["pair"]).text())), "✅ Paired");
    bridge.tool("tgagentp", &["unpair", "9"]).failure("1 (");
    bridge.tool("tgagentp", &["unpair", "1"]).success();
    let last = group.say("/status");
    bridge.run(&app, "agentp", &["--tg", "for nobody"]).text();
    // The project is free again, and what came meanwhile was held.
    stranger.expect(&stranger.connect(&app), "echo: for nobody");
    assert!(group.shown("").iter().all(|it| it.id < last.id));
    let log = bridge.tool("agentp", &["runner", "logs"]).text();
    assert!(!log.contains(&code) && !log.contains(Sandbox::BOT_TOKEN), "{log}");
}

#[test]
fn a_list_of_users_narrows_the_chats_and_codes_expire() {
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_ALLOWED_USER_IDS", " 1, 3");
    bridge.start(&[]);
    bridge.chat(2).say("/help");
    bridge.chat(3).say("/help");
    bridge.chat(-100).draft("/help").user(2).send();
    bridge.chat(-100).settle();
    assert_eq!([2, 3, -100].map(|it| bridge.chat(it).shown("").len()), [0, 0, 1]);

    let code = code_in(&bridge.tool("tgagentp", &["pair"]).text());
    let path = bridge.folder.join("agentp/runner/paired.json");
    let mut paired: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    paired["codes"][0]["issued"] = json!(paired["codes"][0]["issued"].as_u64().unwrap() - 16 * 60_000);
    std::fs::write(path, paired.to_string()).unwrap();
    bridge.chat(3).ask(&format!("/start {code}"), "private");
}

#[test]
fn a_wrong_start_says_what_to_do() {
    let bridge = Bridge::shared(Generation::Two);
    let tgagentp = |arguments: &[&str]| bridge.tool("tgagentp", arguments).stdout_has("");
    tgagentp(&[]).without_env("TELEGRAM_BOT_TOKEN").failure("@BotFather");
    tgagentp(&[]).env("TELEGRAM_BOT_TOKEN", "1:wrong").failure("TELEGRAM_BOT_TOKEN: the bot token is not valid");
    tgagentp(&[]).env("TGAGENTP_ALLOWED_CHAT_IDS", "1,@me").failure("has '@me'");
    tgagentp(&["--thnk"]).failure("unknown option");
    tgagentp(&["piar"]).failure("neither a command nor a server");
    let journal = bridge.folder.join("agentp/runner/journal.jsonl");
    for (content, complaint) in [("{\"version\":99}\n", "newer agentp"), ("{\"version\":1}\nnonsense\n", "is damaged")]
    {
        std::fs::write(&journal, content).unwrap();
        tgagentp(&[]).failure(complaint);
        assert_eq!(std::fs::read_to_string(&journal).unwrap(), content);
    }
}

#[test]
fn there_is_one_runner_and_the_better_one_takes_over() {
    let bridge = Bridge::shared(Generation::Two);
    let runner = |command: &str| bridge.tool("agentp", &["runner", command]);
    runner("status").failure("stopped");
    runner("start").without_env("TELEGRAM_BOT_TOKEN").stdout_has("off; set TELEGRAM_BOT_TOKEN").success();
    runner("start").stdout_has("listening as").success();
    bridge.chat(1).settle();
    bridge.start(&["--dev"]);
    bridge.tool("tgagentp", &[]).failure("already up");
    runner("status").stdout_has("foreground").success();
    bridge.chat(1).ask("/shutdown 7", "👋");
    bridge.take_process().status(7);
    let log = std::fs::read_to_string(bridge.folder.join("agentp/logs/tgagentp-msg.log")).unwrap();
    assert!(log.contains(r#""text":"/shutdown 7""#) && log.contains(r#""type":"out""#), "{log}");

    // One that was sent while the bot was down does not stop the next.
    let old = bridge.chat(1).draft("/shutdown").ago(std::time::Duration::from_secs(5)).send();
    bridge.start(&["--dev"]);
    bridge.chat(1).expect(&old, "skipped");
    let port = bridge.folder.join("tgagentp-port");
    assert!(port.exists());
    runner("stop").success();
    bridge.take_process().success();
    wait_until("the port file to go", || !port.exists());
}
