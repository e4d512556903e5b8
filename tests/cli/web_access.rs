//! Who gets into the page. No OpenCode is needed.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::http::Request as Message;
use crate::support::{Generation, Run, Sandbox, free_port, wait_until};

/// One raw exchange, since a client library would not send these headers.
fn exchange(port: u16, line: &str, headers: &[(&str, &str)], body: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let own = format!("127.0.0.1:{port}");
    let (origin, length) = (format!("http://{own}"), body.len().to_string());
    let usual = [("Host", &*own), ("Origin", &origin), ("Content-Length", &length)];
    let kept = usual.iter().filter(|it| !headers.iter().any(|given| given.0 == it.0));
    let head: String = kept.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("{line} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
    let reply = Message::read(&mut BufReader::new(stream));
    reply.map_or_else(|error| error.to_string(), |it| it.head + &String::from_utf8_lossy(&it.body))
}

fn status(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap_or_default()
}

fn post(port: u16, route: &str, headers: &[(&str, &str)], body: Value) -> String {
    exchange(port, &format!("POST /api/{route}"), headers, &body.to_string())
}

/// Runs `agentp web`, and gives the port and the code of its link.
fn invite(sandbox: &Sandbox) -> (u16, Value) {
    link_of(sandbox.run("agentp", &["web"]))
}

fn link_of(web: Run) -> (u16, Value) {
    let link = web.text();
    let (port, code) = link.trim_end().strip_prefix("http://127.0.0.1:").unwrap().split_once("/#code=").unwrap();
    (port.parse().unwrap(), json!({"code": code}))
}

fn cookie_of(reply: &str) -> &str {
    reply.lines().find_map(|it| it.strip_prefix("Set-Cookie: ")).unwrap().split(';').next().unwrap()
}

/// Takes a run of `agentp web`, and gives a way to ask for a route.
pub fn signed_in(web: Run) -> impl Fn(&str) -> String {
    let (port, code) = link_of(web);
    let welcome = post(port, "sign-in", &[], code);
    move |route| post(port, route, &[("Cookie", cookie_of(&welcome))], json!({}))
}

#[test]
fn a_link_signs_in_once_until_logout_or_off() {
    let sandbox = Sandbox::new(Generation::One);
    let agentp = |words: &[&str]| sandbox.run("agentp", words).text();
    assert!(agentp(&["runner", "start"]).contains("off; `agentp web`"));
    let (port, code) = invite(&sandbox);
    let home = |headers: &[(&str, &str)]| status(&post(port, "home", headers, json!({}))).to_owned();
    assert!(
        exchange(port, "GET /", &[], "").contains("Content-Security-Policy: default-src 'none'; script-src 'self'")
    );
    assert_eq!([home(&[]), home(&[("Authorization", "Bearer ")])], ["401", "401"]);

    let welcome = post(port, "sign-in", &[], code.clone());
    assert!(welcome.contains("; HttpOnly; SameSite=Strict"), "{welcome}");
    let cookie = ("Cookie", cookie_of(&welcome));
    assert_eq!(status(&post(port, "sign-in", &[], code)), "401");
    assert_eq!(home(&[cookie]), "200");
    for foreign in [("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("Host", "rebound.example")] {
        assert_eq!(home(&[cookie, foreign]), "403", "{foreign:?}");
    }
    assert_eq!(status(&exchange(port, "GET /api/home", &[cookie], "")), "403");
    assert_eq!(status(&exchange(port, "GET /../Cargo.toml", &[cookie], "")), "404");
    assert!(
        post(port, "start", &[cookie], json!({"project": "/etc", "text": "x"})).contains("not one of your projects")
    );
    assert!(post(port, "act", &[cookie], json!({"action": "fly"})).contains("not the JSON"));

    agentp(&["runner", "stop"]);
    agentp(&["runner", "start"]);
    assert_eq!(home(&[cookie]), "200");
    let unused = invite(&sandbox).1;
    agentp(&["web", "logout"]);
    assert_eq!([&*home(&[cookie]), status(&post(port, "sign-in", &[], unused))], ["401", "401"]);

    // As if the clock had been set back by a day since.
    let path = sandbox.home.join(".local/state/agentp/web/logins.json");
    let mut logins: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    logins["revoked"] = json!(logins["revoked"].as_u64().unwrap() + 24 * 3_600_000);
    std::fs::write(path, logins.to_string()).unwrap();
    let welcome = post(port, "sign-in", &[], invite(&sandbox).1);
    assert_eq!(home(&[("Cookie", cookie_of(&welcome))]), "200");
    agentp(&["web", "off"]);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    agentp(&["runner", "stop"]);
    assert!(agentp(&["runner", "start"]).contains("off; `agentp web`"));
    let port = invite(&sandbox).0;
    assert_eq!(status(&post(port, "home", &[("Cookie", cookie_of(&welcome))], json!({}))), "401");
}

#[test]
fn guesses_bodies_and_connections_are_limited() {
    let sandbox = Sandbox::new(Generation::One);
    let (port, code) = invite(&sandbox);
    assert_eq!(status(&post(port, "sign-in", &[], json!({"code": "x".repeat(20_000)}))), "413");
    (0..10).for_each(|_| assert_eq!(status(&post(port, "sign-in", &[], json!({"code": "wrong"}))), "401"));
    assert_eq!(status(&post(port, "sign-in", &[], code)), "429");
    let welcome = post(port, "sign-in", &[], invite(&sandbox).1);
    let large = ("Content-Length", "33554433");
    assert_eq!(status(&post(port, "send", &[("Cookie", cookie_of(&welcome)), large], json!({}))), "413");

    let idle: Vec<_> = (0..60).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    let mut refusal = String::new();
    (&idle[59]).read_to_string(&mut refusal).unwrap();
    assert_eq!(status(&refusal), "503");
    sandbox.run("agentp", &["runner", "status"]).stdout_has("on at").success();
    drop(idle);
    wait_until("connections to be let in again", || status(&exchange(port, "GET /", &[], "")) == "200");
}

#[test]
fn settings_put_the_page_behind_a_tunnel() {
    let (sandbox, port) = (Sandbox::new(Generation::One), free_port());
    let web = || sandbox.run("agentp", &["web"]);
    web().env("AGENTP_WEB_LISTEN", "0.0.0.0:4097").failure("set AGENTP_WEB_URL");
    let taken = sandbox.telegram.url().rsplit(':').next().unwrap().to_owned();
    web().env("AGENTP_WEB_LISTEN", taken).failure("set AGENTP_WEB_LISTEN to another");
    web().env("AGENTP_WEB_LISTEN", port.to_string()).env("AGENTP_WEB_URL", "https://Desk.example/").text();
    let link = web().text();
    let code = link.trim_end().strip_prefix("https://desk.example/#code=").unwrap();
    let tunnelled = [("Host", "desk.example"), ("Origin", "https://desk.example")];
    assert!(post(port, "sign-in", &tunnelled, json!({"code": code})).contains("SameSite=Strict; Secure"));
}
