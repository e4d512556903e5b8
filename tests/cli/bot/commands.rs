//! The commands that list and choose.

use std::io::{BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::http::{self, Listener};
use crate::support::model::{Gate, say, think};
use crate::support::telegram::BOT_NAME;
use crate::support::{Bridge, Generation, on_both, wait_until};

on_both!(sessions_agents_and_models, opencodes_own_commands);

fn sessions_agents_and_models(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    chat.ask("/session rename “Task one”", "now called Task one");
    let status = chat.ask("/status", "Session: Task one").text;
    for part in [app.directory(), "✅ idle", "Agent: build", "Model: mock/main", "Context: 0 of", "Cost: $0.00"] {
        assert!(status.contains(part), "{status}");
    }
    chat.ask("/sessions new Task two", "✅ New session: Task two");
    let list = chat.ask("/sessions", "Today");
    let rows = list.spans("code");
    assert!(
        rows[0].starts_with("▶ 1 [") && rows[0].ends_with("– Task two") && rows[1].starts_with("🔌 2 ["),
        "{rows:?}"
    );
    chat.ask("/session task", "matches 2 sessions");
    chat.ask("/sessions switch 2", "✅ Session: Task one");
    chat.ask("touch it", "echo:");
    let switched = chat.ask("/session 1", "✅ Session: Task two");
    chat.tap(&list, "Task one");
    chat.expect(&switched, "✅ Session: Task one");
    chat.ask("/status", "Session: Task one");
    chat.ask("/session 99", "No session matches '99'");

    let agents = chat.ask("/agents", "▶ build");
    assert_eq!(agents.labels(), ["▶ build", "· plan"]);
    chat.ask("/agents switch PL", "✅ Agent: plan");
    chat.ask("/status", "Agent: plan");
    let providers = chat.ask("/models", "3 models");
    chat.tap(&providers, "mock");
    chat.expect(&providers, "▶ main (20000K ctx, $1/$2)");
    chat.ask("/model nope", "No model matches");
    chat.ask("/model Mo/fast", "✅ Model: mock/fast@2025");
    // Later prompts from the desk get both too.
    let script = app.script([say("ok")]);
    bridge.run(&app, "agentp", &["--session", "Task one", &script.prompt]).stdout("ok\n").success();
    assert_eq!(script.calls()[0].model(), "fast@2025");
    assert!(bridge.run(&app, "agentp", &["sessions", "--json"]).text().contains(r#""agent":"plan""#));

    chat.ask("/fork Copy", "You are now in Copy");
    let after = app.script([say("forked")]);
    chat.ask(&after.prompt, "forked");
    assert!(after.calls()[0].mentions(&script.prompt) && after.calls()[0].session != script.calls()[0].session);
}

/// Stands before the model, whose summaries no script can steer.
struct Provider {
    mood: Arc<Mutex<Mood>>,
    listener: Listener,
}

#[derive(Clone, Copy, PartialEq)]
enum Mood {
    Usual,
    Refusing,
    /// For one request.
    Mute,
}

impl Provider {
    fn before(model: String) -> Provider {
        let mood = Arc::new(Mutex::new(Mood::Usual));
        let shared = mood.clone();
        let listener = Listener::start(move |mut client| {
            http::Request::read(&mut BufReader::new(client.try_clone()?))?;
            let now = *shared.lock().unwrap();
            match now {
                Mood::Usual => {
                    let headers =
                        format!("Location: {model}/chat/completions\r\nContent-Length: 0\r\nConnection: close");
                    write!(client, "HTTP/1.1 307 Temporary Redirect\r\n{headers}\r\n\r\n")
                }
                Mood::Refusing => http::respond(&client, 401, r#"{"error":{"message":"revoked"}}"#),
                Mood::Mute => {
                    *shared.lock().unwrap() = Mood::Usual;
                    client.read(&mut [0]).map(drop)
                }
            }
        });
        Provider { mood, listener }
    }

    fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }
}

fn opencodes_own_commands(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let app = bridge.sandbox.new_project();
    let provider = Provider::before(bridge.sandbox.model.url());
    let config = json!({
        "command": {"greet": {"template": "Greet $ARGUMENTS warmly"}},
        "provider": {"mock": {
            "options": {"baseURL": format!("http://127.0.0.1:{}", provider.listener.port)},
            "models": {"vendor/name": {"limit": {"context": 100_000, "output": 1000}}},
        }},
    });
    app.write("opencode.json", config.to_string());
    bridge.serve(&app);
    bridge.start(&["--think"]);
    let chat = bridge.chat(1);
    chat.connect(&app);
    chat.ask("//Greet the world", "echo: Greet the world warmly");
    // Thoughts come only from the stream, which may connect after the first turn and lag behind a quick one.
    let gate = Gate::default();
    let thinking = app.script([think("by the flag").and(say("Thought")).and(gate.hold()).and(say("."))]);
    let thought = chat.ask(&thinking.prompt, "💭 by the flag");
    gate.open();
    chat.expect(&thought, "Thought.");
    chat.ask("//greet !`touch x`", "may not hold");
    chat.ask("//nonsense", "no command /nonsense");
    chat.ask("// a comment", "echo: [Telegram] // a comment");
    provider.set(Mood::Refusing);
    chat.ask("/compact", "❌ The session was not compacted");
    provider.set(Mood::Mute);
    let asked = chat.say("/compact");
    wait_until("the request for a summary", || *provider.mood.lock().unwrap() == Mood::Usual);
    chat.tap(&chat.button(&asked, "Stop"), "Stop");
    chat.expect(&asked, "The compaction was stopped");
    chat.ask("//compact", "✅ The session is compacted");
    assert_eq!(chat.shown("revoked").len(), 1);
    let script = app.script([say("briefed again")]);
    chat.ask(&script.prompt, "briefed again");
    assert!(script.calls()[0].mentions(r#"[Telegram]{"command":"upload""#));
    chat.ask("/note the sky is blue", "background only");
    chat.ask("//clear", "✅ New session");
    chat.ask("/model mock/vendor/name", "✅ Model: mock/vendor/name");
    let first = app.script([say("First.")]);
    chat.ask(&first.prompt, "First.");
    assert!(first.calls()[0].model() == "vendor/name" && !first.calls()[0].mentions("echo:"), "no turn set the model");
    assert!(!app.has("x") && bridge.sandbox.model.calls("/nonsense").is_empty());
}

#[test]
fn projects_have_one_owner() {
    let bridge = Bridge::shared(Generation::Two);
    let [one, two] = ["My App", "my app 2"].map(|name| bridge.sandbox.project(&format!("owned/{name}")));
    bridge.serve(&one);
    bridge.serve(&two);
    bridge.start(&[]);
    let (first, second) = (bridge.topic(7), bridge.topic(8));
    for text in ["hello", "/status", "/sessions", "/queue x", "/record", "/markdown", "//init", "/disconnect"] {
        first.ask(text, "🔌");
    }
    first.ask("/server", "Usage: /server");
    first.ask("/server owned", "matches 2 servers");
    first.ask("/servers switch my app", &format!("Connected to {} at", one.directory()));
    second.ask("/server My App", "/server --force");
    second.ask("/resurrect My App", "/server --force");
    let list = second.ask("/servers", "(alive)");
    assert_eq!(list.labels(), ["· My App", "🔌 my app 2"]);
    second.tap(&list, "my app 2");
    second.expect(&list, "✅ Connected");
    first.ask("seven", "echo: [Telegram] seven");
    second.ask("eight", "echo: [Telegram] eight");
    for (project, owner, words) in [(&one, first, "for seven"), (&two, second, "for eight")] {
        bridge.run(project, "agentp", &["--tg", words]).text();
        owner.expect(&list, words);
    }
    for (taker, loser, words) in [
        (second, first, "/server My App —force"),
        (first, second, "/servers force-switch My App"),
        (second, first, "/force-switch My App"),
    ] {
        let taken = taker.say(words);
        loser.expect(&taken, "⚠️ Another conversation has taken over");
        loser.ask("anyone?", "🔌");
    }
    bridge.crash();
    bridge.start(&[]);
    first.ask("/status", "🔌 This chat is not connected");
    second.ask("/disconnect", "👋");
    first.connect(&one);

    // A deleted topic lets go of its project, and what was meant for it goes to the main chat.
    let asked = first.say("/comment");
    bridge.telegram.delete_topic(-100, 7);
    bridge.run(&one, "agentp", &["--tg", "homeless"]).text();
    bridge.chat(-100).expect(&asked, "echo: homeless");
    second.connect(&one);

    bridge.telegram.announce_migration(-100, -1009);
    let moved = bridge.telegram.say(-1009, "moved").topic(8).send();
    bridge.telegram.wait_for(-1009, Some(8), moved.id, |it| it.text.contains("echo:"), crate::support::PATIENCE);
}

#[test]
fn help_menu_and_dispatch_agree() {
    let bridge = Bridge::shared(Generation::Two);
    bridge.start(&["4096"]);
    let chat = bridge.chat(1);
    let help = chat.ask("/start", "TGAGENTP_ROOT").text;
    let menu = || bridge.telegram.calls().into_iter().find(|it| it.method.eq_ignore_ascii_case("setMyCommands"));
    let menu = crate::support::wait_for("the menu", menu).params;
    let manual = include_str!("../../../man/tgagentp.1").replace(',', " ");
    for name in menu["commands"].as_array().unwrap().iter().map(|it| it["command"].as_str().unwrap()) {
        assert!(help.contains(&format!("\n/{name} ")), "{name}");
        assert!(manual.split_whitespace().any(|it| it == format!("/{name}")), "the manual lacks /{name}");
    }
    chat.ask(&format!("/Help@{BOT_NAME} /cancel"), "Abort the running turn");
    chat.say("/status@another_bot");
    chat.ask("/statsu", "There is no command /statsu");
    chat.ask("/new x", "are disabled");
    chat.ask("/note", "Usage: /note TEXT");
    chat.ask("/note !!", "⚠️ !! stands for");
    chat.ask("/shutdown", "--dev");
    chat.expect(&chat.draft("").field("sticker", json!({})).send(), "A sticker is not supported");
    assert!(chat.shown("🔌").is_empty() && bridge.telegram.refusals().is_empty());
}

#[test]
fn new_projects_stay_below_the_root_and_long_lists_have_pages() {
    let root = crate::support::Sandbox::shared(Generation::Two).folder("root");
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_ROOT", root.directory());
    std::os::unix::fs::symlink(&bridge.sandbox.home, root.path.join("link")).unwrap();
    root.folder("plain");
    bridge.start(&[]);
    let chat = bridge.chat(1);
    for outside in ["/new ../root-other", "/new link/x", "/serve /etc"] {
        chat.ask(outside, "leads outside");
    }
    chat.ask("/resurrect /etc", "No server matches");
    chat.ask("/serve absent", "/new absent");
    chat.ask("/new plain", "/serve plain");
    chat.ask("/serve plain", "✅ Connected");
    chat.ask("/serve plain", "already served");
    chat.ask("/new deep/er", "✅ Connected");
    assert!(root.has("deep/er/.git") && !root.has("../root-other") && !root.has("link/x"));

    let api = root.folder("deep/er").api();
    (0..10).for_each(|number| drop(api.create_session(&format!("Number {number}"))));
    let list = chat.ask("/sessions", "Number 0");
    assert_eq!((list.buttons.len(), list.labels()[8]), (9, "Next ▶"));
    chat.tap(&list, "Next");
    chat.tap(&chat.watch(&list, |it| it.labels().contains(&"◀ Previous")), "Number 0");
    chat.expect(&list, "✅ Session: Number 0");
}
