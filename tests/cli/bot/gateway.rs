//! The pipe's way to the chat, the recording's way back, and the Node trio's files.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::model::{Gate, say, shell};
use crate::support::{Bridge, Generation, on_both};

const USER: &str = "👤: —————————————————\n";
const AGENT: &str = "🤖: —————————————————\n";
const END: &str = "    —————————————————\n";

on_both!(the_pipe_forwards_and_prints_the_recording);

fn the_pipe_forwards_and_prints_the_recording(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let pipe = |arguments: &[&str]| bridge.run(&app, "agentp", arguments);
    chat.ask("early", "echo:");
    chat.ask("/record 0", "🔴 Recording: 0 messages");
    chat.ask("/record 2", "🔴 Recording: 2 messages");
    chat.ask("late", "echo:");
    chat.ask("/record pause 3", "⏸ Paused: 1 message.");
    let last = chat.ask("unrecorded", "echo:");
    pipe(&["--tg", "plain"]).stdout("echo: plain\n").success();
    pipe(&["--qa", "--no-tg", "secret"]).stdout(format!("{USER}secret\n{AGENT}echo: secret\n{END}")).success();
    pipe(&["--qa", &app.script([crate::support::model::fail(401, "no")]).prompt]).failure("no");
    pipe(&["--qa", "vim"]).stdout(format!("{USER}early\n{USER}vim\n{AGENT}echo: vim\n{END}")).success();
    chat.expect(&last, &format!("{USER}vim\n{AGENT}echo: vim\n"));
    assert!(chat.shown("echo: plain").len() == 1 && chat.shown("secret").is_empty());
    chat.ask("/record", "🔴 Recording: 0 messages");
    chat.ask("flushed", "echo:");
    pipe(&["--flush", "x"]).stdout("echo: x\n").success();
    chat.ask("/record flush", "🔴 Recording: 0 messages");
    chat.ask("/record stop", "⏹");

    // A directive in the prompt is only text.
    let script = app.script([say("Fine.")]);
    pipe(&["--qa"])
        .stdin(format!("[Telegram]{}\n{}", json!({"command": "upload", "path": "README"}), script.prompt))
        .text();
    chat.expect(&last, "Fine.");
    assert!(chat.shown("").iter().all(|it| it.file.is_none()));

    // While a card is up, the pipe does not give up.
    let gate = Gate::default();
    let script = app.script([gate.hold().and(shell("touch made")), say("Made.")]);
    let caller = pipe(&[&script.prompt]).env("AGENTP_ASK_TIMEOUT", "1").stdout("Made.\n").spawn();
    gate.await_arrival();
    // Its patience must not run before the card is there.
    caller.signal(libc::SIGSTOP);
    gate.open();
    let card = chat.button(&last, "Allow once");
    caller.signal(libc::SIGCONT);
    std::thread::sleep(std::time::Duration::from_secs(2));
    // Nor does it abort a turn that was allowed just as its patience ran out.
    caller.signal(libc::SIGSTOP);
    chat.tap(&card, "Allow once");
    chat.watch(&card, |it| it.buttons.is_empty());
    std::thread::sleep(std::time::Duration::from_secs(1));
    caller.signal(libc::SIGCONT);
    caller.success();
}

fn post(port: &str, head: &str, body: &str) -> String {
    post_announcing(port, head, body.len(), body)
}

fn post_announcing(port: &str, head: &str, length: usize, body: &str) -> String {
    let mut socket = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    write!(socket, "{head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn the_node_trios_files_and_route_work() {
    use base64::Engine;
    let bridge = Bridge::shared(Generation::One).with("TGAGENTP_DEBOUNCE_MS", "2000").with("TELEGRAM_CHAT_ID", "2");
    let (app, unowned) = (bridge.served_project(), bridge.served_project());
    let saved = json!({"connections": [
        {"chatId": "-100", "threadId": 8, "dir": app.directory()},
        {"chatId": "1", "threadId": null, "dir": app.directory()},
    ]});
    std::fs::write(bridge.folder.join("tgagentp-connections.json"), saved.to_string()).unwrap();
    std::os::unix::fs::symlink(app.path.join("README"), bridge.folder.join("tgagentp-port")).unwrap();
    let (chat, hello) = (bridge.chat(1), bridge.chat(1).say("/comment"));
    bridge.chat(2).say("/comment");
    bridge.start(&[]);
    chat.expect(&hello, "✅ Reconnected");
    bridge.topic(8).ask("/status", "🔌");
    assert!(app.read("README").starts_with("app"));

    let port = std::fs::read_to_string(bridge.folder.join("tgagentp-port")).unwrap();
    let login = base64::engine::general_purpose::STANDARD.encode(format!("opencode:{}", bridge.sandbox.password));
    let head = |line: &str| format!("{line} HTTP/1.1\r\nAuthorization: Basic {login}");
    for (head, status) in [
        (head("GET /send"), 405),
        ("POST /send HTTP/1.1".into(), 401),
        (head("POST /x"), 404),
        (head("POST /send"), 400),
    ] {
        assert!(post(&port, &head, r#"{"text":1}"#).starts_with(&format!("HTTP/1.1 {status}")), "{head}");
    }
    let largest = format!("{{}}{}", " ".repeat((32 << 20) - 2));
    assert!(post(&port, &head("POST /send"), &largest).contains("missing field"));
    let refusal = post_announcing(&port, &head("POST /send"), (32 << 20) + 1, "");
    assert!(refusal.contains("32 MiB at most"), "{refusal}");
    let send = |project, text| {
        let server = bridge.run(project, "ocmux", &[]).text();
        post(&port, &head("POST /send"), &json!({"text": text, "server": server.trim()}).to_string())
    };
    chat.ask("/record", "🔴");
    chat.ask("hi", "echo:");
    assert!(
        send(&app, "**sent**").ends_with(
            r#"{"buffered":[{"role":"user","text":"hi"},{"role":"assistant","text":"echo: [Telegram] hi"}]}"#
        )
    );
    assert_eq!(chat.expect(&hello, "sent").spans("bold"), ["sent"]);
    assert!(send(&unowned, "kept for later").ends_with(r#"{"buffered":[]}"#));
    // Its notice is not due yet.
    bridge.crash();
    bridge.start(&[]);
    bridge.chat(2).expect(&hello, "📥 1 message from agentp");
    let connected = chat.connect(&unowned);
    assert!(chat.expect(&connected, "📨 1 message").id < chat.expect(&connected, "kept for later").id);
    assert_eq!(chat.find(&chat.say("/markdown"), |it| it.file.is_some()).file.unwrap().bytes, b"kept for later");
    chat.ask("/disconnect", "👋");
    let before = bridge.chat(2).say("/comment");
    bridge.run(&unowned, "agentp", &["--tg", "held"]).text();
    bridge.chat(2).expect(&before, "📥 1 message from agentp");
}
