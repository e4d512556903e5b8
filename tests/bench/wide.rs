//! Every command, chat command and page view, at the usual size and at ten times that.

use std::cell::RefCell;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::{Times, finish, start, timed};
use crate::scale::fill;
use crate::support::model::{Gate, say};
use crate::support::{Bridge, Browser, Chat, Generation, Project, Sandbox, serial, wait_until};

const ROUNDS: usize = 5;

const COMMANDS: &[&str] = &[
    "agentp --getLast 1",
    "agentp sessions",
    "agentp sessions --all",
    "agentp pending",
    "agentp delegations",
    "agentp runner status",
    "agentp runner list",
    "agentp doctor",
    "ocmux",
    "ocmux list",
    "ocmux status",
    "ocmux env",
    "opencode-launch --prune-merged",
];

/// Each with a part of its reply.
const CHAT_COMMANDS: &[(&str, &str)] = &[
    ("/status", "Status:"),
    ("/help", "Turns"),
    ("/servers", "(alive)"),
    ("/server app0", "Connected"),
    ("/sessions", "Pick one"),
    ("/session Long", "Session:"),
    ("/agents", "build"),
    ("/models mock", "ctx"),
    ("/model main", "Model:"),
    ("/queue", "queue"),
    ("/record flush", "message"),
    ("/diff", "ℹ️"),
    ("/diff all", "ℹ️"),
    ("/todo", "to-do"),
    ("/mcp", "MCP"),
    ("/delegation", ""),
    ("/get README", ""),
];

/// They change something, so they go to a short session in another project. Each may be repeated.
const CHAT_CHANGES: &[(&str, &str)] = &[
    ("/session new", "New session"),
    ("/session rename Short", "Short"),
    ("/agent build", "build"),
    ("/yolo off", ""),
    ("/mode remote", ""),
    ("/think off", ""),
    ("/notify launched", ""),
    ("/flush", ""),
    ("/cancel", "No turn"),
    ("a message", "echo:"),
    ("/markdown", ""),
    ("/undo", "Undone"),
    ("another message", "echo:"),
    ("/fork", "ork"),
    ("/compact", "ompacted"),
    ("/note background", ""),
];

struct World<'a> {
    bridge: &'a Bridge<'a>,
    page: Browser,
    projects: Vec<Project<'a>>,
    chats: Vec<Chat<'a>>,
    long_session: String,
    size: usize,
    rows: RefCell<Vec<(String, Vec<f64>)>>,
}

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::without_tmux(generation);
        let first = sandbox.project("app0");
        let long_session = first.start_by_hand(sandbox.default_port).create_session("Long");
        let allowed: Vec<_> = (1..=50).map(|it| format!("{it},-{it}")).collect();
        let bridge = Bridge::new(&sandbox).with("TGAGENTP_ALLOWED_CHAT_IDS", &allowed.join(","));
        bridge.start(&[]);
        let page = Browser::start(&sandbox);
        page.open(first.agentp(&["web"]).text().trim());
        page.await_text("Long");
        // An open list would be fetched again at every change.
        page.eval("location.assign('icon.svg')");
        let (projects, chats, rows) = (vec![first], Vec::new(), RefCell::default());
        let mut world = World { bridge: &bridge, page, projects, chats, long_session, size: 0, rows };
        for size in [1, 10] {
            world.grow(size);
            world.time_commands();
            world.time_chat();
            world.time_page();
            world.time_turns();
            world.time_changes();
        }
        println!("  {:<46} {:>9} {:>9}", format!("OpenCode {}, in ms", generation as u8), "usual", "tenfold");
        for (what, times) in world.rows.take() {
            println!("    {what:<44} {:>9.1} {:>9.1}", times[0], times[1]);
        }
    }
}

impl World<'_> {
    /// Size 10 is 50 projects, 100 conversations, 1,000 sessions, and 2,000 messages in one of them.
    fn grow(&mut self, size: usize) {
        for number in self.size * 5..size * 5 {
            self.projects.extend((number > 0).then(|| self.bridge.sandbox.project(&format!("app{number}"))));
            let (project, id) = (&self.projects[number], number as i64 + 1);
            project.serve();
            let (owner, group) = (self.bridge.chat(id), self.bridge.chat(-id));
            owner.connect(project);
            let asked = group.in_topic(7).ask(&format!("/launch {} begin", project.directory()), "topic of its own");
            let topic = group.in_topic(self.bridge.telegram.made_topics()[number].0);
            topic.expect(&asked, "echo: begin");
            self.chats.extend([owner, topic]);
        }
        let api = self.projects[0].api();
        (self.size * 100..size * 100).for_each(|number| drop(api.create_session(&format!("Session {number}"))));
        fill(&api, &self.long_session, (size - self.size) * 200);
        api.converse(&self.long_session, "newest");
        self.size = size;
    }

    fn time(&self, what: &str, rounds: usize, job: impl Fn()) {
        let round = |_| {
            std::thread::sleep(Duration::from_millis(30));
            timed(&job).0
        };
        let (time, mut rows) = (Times((0..rounds).map(round).collect()).median(), self.rows.borrow_mut());
        match rows.iter_mut().find(|(name, _)| name == what) {
            Some((_, times)) => times.push(time),
            None => rows.push((what.into(), vec![time])),
        }
    }

    fn time_commands(&self) {
        let (app, api) = (&self.projects[0], self.projects[0].api());
        self.time("(OpenCode lists the project's sessions)", ROUNDS, || {
            let path = format!("/api/session?parentID=null&limit=9999&directory={}", app.directory());
            api.get(api.pick("/session?roots=true&limit=9999", &path));
        });
        for command in COMMANDS {
            let words: Vec<_> = command.split(' ').collect();
            self.time(command, ROUNDS, || finish(self.bridge.run(app, words[0], &words[1..]), "", ""));
        }
    }

    fn time_chat(&self) {
        for (command, reply) in CHAT_COMMANDS {
            self.time(command, ROUNDS, || drop(self.chats[0].ask(command, reply)));
        }
    }

    fn time_page(&self) {
        let session = json!({"session": self.long_session});
        let changes = json!({"session": self.long_session, "is_working_tree": true});
        let views: [(&str, &Value); 5] = [
            ("home", &json!({})),
            ("session", &session),
            ("facts", &session),
            ("catalog", &session),
            ("changes", &changes),
        ];
        for (view, body) in views {
            self.time(&format!("page: {view}"), ROUNDS, || self.post(view, body));
        }
    }

    fn post(&self, route: &str, body: &Value) {
        let request =
            json!({"method": "POST", "headers": {"Content-Type": "application/json"}, "body": body.to_string()});
        let fetch = format!("fetch('api/{route}', {request}).then((it) => it.text().then(() => it.status))");
        assert_eq!(self.page.eval(&fetch), 200, "{route}");
    }

    fn time_changes(&self) {
        let (app, launched) = (&self.projects[1], RefCell::new(Vec::new()));
        let run = |words: &[&str]| finish(self.bridge.run(app, words[0], &words[1..]), "", "");
        for (command, reply) in CHAT_CHANGES {
            self.time(command, ROUNDS, || drop(self.chats[2].ask(command, reply)));
        }
        self.time("opencode-launch", ROUNDS, || {
            let output = start(self.bridge.run(app, "opencode-launch", &["hi"]), "").wait_with_output().unwrap();
            let printed = String::from_utf8(output.stdout).unwrap();
            launched.borrow_mut().push(printed.split_whitespace().nth(2).unwrap().to_string());
        });
        let session = launched.borrow()[0].clone();
        let rename = json!({"session": session, "action": {"rename": "Renamed"}});
        self.time("page: rename", ROUNDS, || self.post("act", &rename));
        let message = || json!({"session": session, "key": serial().to_string(), "text": "hi", "files": []});
        self.time("page: send", ROUNDS, || self.post("send", &message()));
        self.time("page: start", ROUNDS, || self.post("start", &json!({"project": app.directory(), "text": "hi"})));
        self.time("agentp runner mode", ROUNDS, || run(&["agentp", "runner", "mode", &session, "remote"]));
        self.time("agentp kill", ROUNDS, || run(&["agentp", "kill", &launched.borrow_mut().pop().unwrap()]));
        let spare = self.bridge.sandbox.new_project();
        self.time("ocmux serve, then kill", ROUNDS, || {
            ["serve", "kill"].iter().for_each(|verb| finish(self.bridge.run(&spare, "ocmux", &[verb]), "", ""));
        });
    }

    fn time_turns(&self) {
        let (app, api, chat) = (&self.projects[0], self.projects[0].api(), self.chats[0]);
        self.time("(a bare turn in the long session)", ROUNDS, || api.converse(&self.long_session, "hi"));
        self.time("agentp, there", ROUNDS, || finish(app.agentp(&["--session", &self.long_session]), "hi", "echo: hi"));
        self.time("a message, there", ROUNDS, || drop(chat.ask("hi", "echo:")));

        let crowd = &self.chats[2..2 + self.size * 2];
        self.time("2 or 20 messages at once, until all run", 1, || {
            let gate = Gate::default();
            crowd.iter().for_each(|it| drop(it.say(&app.script([gate.hold().and(say("Done."))]).prompt)));
            gate.await_arrivals(crowd.len());
        });
        wait_until("the crowd", || crowd.iter().all(|it| !it.shown("Done.").is_empty()));

        let (other, api) = (&self.projects[1], self.projects[1].api());
        let large = || other.script([say("A line of *text*, é.\n".repeat(self.size * 47_000))]).prompt;
        self.time("(a bare turn with a 1 or 10 MB answer)", 1, || api.converse(&api.create_session("Large"), &large()));
        self.time("agentp, with that answer", 1, || finish(other.agentp(&["--fresh"]), &large(), "A line"));
        self.chats[2].ask("/session new", "New session");
        self.time("a message, with that answer", 1, || {
            drop(self.chats[2].find(&self.chats[2].say(&large()), |it| it.file.is_some()))
        });
        self.chats[2].ask("/session new", "New session");
    }
}
