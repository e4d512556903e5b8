//! How fast the page opens in Chromium, and how soon it shows what OpenCode has said.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::measure::{Times, row, row_beside};
use crate::scale::fill;
use crate::support::model::{Gate, say};
use crate::support::{Browser, Generation, Project, Sandbox};

const ROUNDS: usize = 21;

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::without_tmux(generation);
        let app = sandbox.project("app");
        app.serve();
        let (page, link) = (Browser::start(&sandbox), app.agentp(&["web"]).text());
        page.open(link.trim());
        page.await_text("No sessions yet");
        println!("  OpenCode {}", generation as u8);
        let url = link.split('#').next().unwrap();
        let session = opening(&app, &page, url);
        page.open(&format!("{url}#/{session}"));
        streaming(&app, &page, &session);
    }
}

/// The time since the epoch at which the frame with this text is drawn.
fn when_shown(text: &str) -> String {
    format!(
        "new Promise((resolve) => {{
            const look = () => document.documentElement?.textContent.includes('{text}')
                && (watcher.disconnect(), requestAnimationFrame(() => resolve(performance.timeOrigin + performance.now())))
            const watcher = new MutationObserver(look)
            watcher.observe(document, {{childList: true, subtree: true}})
        }})"
    )
}

/// With an empty cache. Gives the short session.
fn opening(app: &Project, page: &Browser, url: &str) -> String {
    let api = app.api();
    let [short, long] = [("Short", 30), ("Long", 2000)].map(|(title, messages)| {
        let session = api.create_session(title);
        fill(&api, &session, messages);
        api.converse(&session, "newest");
        session
    });
    page.send("Network.setCacheDisabled", serde_json::json!({"cacheDisabled": true}));
    page.send("Page.enable", serde_json::json!({}));
    let source = format!("window.shown = location.hash ? {} : {}", when_shown("echo: newest"), when_shown("Short"));
    page.send("Page.addScriptToEvaluateOnNewDocument", serde_json::json!({"source": source}));
    let mut times = [(); 3].map(|()| Times(Vec::new()));
    for at in (0..ROUNDS * 3).map(|it| it % 3) {
        page.open(&[url.into(), format!("{url}#/{short}"), format!("{url}#/{long}")][at]);
        times[at].0.push(page.eval("shown.then((at) => at - performance.timeOrigin)").as_f64().unwrap());
    }
    let [list, brief, lengthy] = times.map(|it| it.median());
    row("  first load, until the list is drawn", list, "ms");
    row_beside("  first load of a session with 2,000 messages", lengthy, "ms", "with 30", brief);
    short
}

fn streaming(app: &Project, page: &Browser, session: &str) {
    let (api, gates) = (app.api(), [(); ROUNDS].map(|()| Gate::default()));
    let piece = |at| format!("piece{at}.");
    let step =
        gates.iter().enumerate().fold(say("Begun. "), |step, (at, gate)| step.and(gate.hold()).and(say(piece(at))));
    let last = Gate::default();
    page.await_text("echo: newest");
    let mut events = api.events();
    api.prompt(session, &app.script([step.and(last.hold())]).prompt);
    page.await_text("Begun.");
    let delay = |(at, gate): (usize, &Gate)| {
        page.eval(&format!("void (window.shown = {})", when_shown(&piece(at))));
        std::thread::sleep(std::time::Duration::from_millis(150));
        gate.open();
        events.find(|it| it.contains(&piece(at)));
        let said = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() * 1000.0;
        page.eval("shown").as_f64().unwrap() - said
    };
    row(
        "  from OpenCode's event to the frame that shows it",
        Times(gates.iter().enumerate().map(delay).collect()).median(),
        "ms",
    );
}
