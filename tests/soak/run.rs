//! Sends prompts in every way while it breaks what it can. The last project is on another machine, behind a faulty
//! network; the others' servers get killed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ledger::{Kind, Ledger, Report, Way};
use crate::support::proxy::{Fault, Proxy};
use crate::support::telegram::Message;
use crate::support::{Bridge, Chat, Generation, Project, Running, Sandbox, free_port, poll};

const MOST_OPEN: usize = 8;
/// Without any progress for this long, what is open counts as lost.
const GIVE_UP: Duration = Duration::from_secs(150);
const TICK: Duration = Duration::from_millis(40);

pub struct Plan {
    pub seed: u64,
    pub prompts: usize,
    pub projects: usize,
    /// Whether streams stall and Telegram falls silent, which takes half a minute each time.
    pub has_silences: bool,
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

struct Soak<'a> {
    plan: &'a Plan,
    dice: Dice,
    bridge: &'a Bridge<'a>,
    proxy: &'a Proxy,
    projects: Vec<Project<'a>>,
    /// Two for each project: its owner, and a launched session's topic.
    chats: Vec<Chat<'a>>,
    ledger: Ledger,
    callers: Vec<(usize, Running)>,
    tapped: HashMap<i64, Instant>,
}

pub fn run(generation: Generation, plan: &Plan) -> Report {
    let (mut here, there) = (Sandbox::new(generation), Sandbox::new(generation));
    here.hide_program("tmux");
    here.run("agentp", &["plugin", "install"]).stdout_has("Installed").success();
    let ledger = Ledger::new(&[&here.model, &there.model]);
    let mut projects: Vec<_> = (1..plan.projects).map(|number| here.project(&format!("near{number}"))).collect();
    projects.iter().for_each(|it| drop(it.serve()));
    let far = there.project("far");
    let proxy = Proxy::to(&far.start_by_hand(free_port()).url);
    here.run("ocmux", &["add", "far", &proxy.url(), "--dir", far.directory()]).stdin(&there.password).text();
    projects.push(far);
    let allowed: Vec<_> = (1..=plan.projects).map(|number| format!("{number},-{number}")).collect();
    let bridge = Bridge::new(&here).with("TGAGENTP_ALLOWED_CHAT_IDS", &allowed.join(","));
    bridge.start(&["--verbose"]);
    let mut soak = Soak {
        plan,
        dice: Dice(plan.seed),
        bridge: &bridge,
        proxy: &proxy,
        projects,
        chats: Vec::new(),
        ledger,
        callers: Vec::new(),
        tapped: HashMap::new(),
    };
    soak.connect();
    soak.work();
    soak.conclude()
}

impl<'a> Soak<'a> {
    fn name_of(&self, project: usize) -> &str {
        if project + 1 == self.projects.len() { "far" } else { self.projects[project].directory() }
    }

    fn connect(&mut self) {
        for project in 0..self.projects.len() {
            let (id, name) = (project as i64 + 1, self.name_of(project).to_owned());
            let (owner, group) = (self.bridge.chat(id), self.bridge.chat(-id));
            owner.ask(&format!("/server {name}"), "✅ Connected");
            let asked = group.in_topic(7).ask(&format!("/launch {name} begin"), "topic of its own");
            let topic = group.in_topic(self.bridge.telegram.made_topics()[project].0);
            topic.expect(&asked, "Reply to this");
            self.chats.extend([owner, topic]);
        }
    }

    fn work(&mut self) {
        let (mut sent, mut progress) = (0, (0, Instant::now()));
        while progress.1.elapsed() < GIVE_UP {
            let messages = self.bridge.telegram.all_messages();
            self.tap_cards(&messages);
            self.collect_callers();
            let open = self.ledger.open(&messages);
            if sent - open != progress.0 {
                progress = (sent - open, Instant::now());
            }
            if sent == self.plan.prompts && open == 0 {
                return;
            }
            if sent < self.plan.prompts && open < MOST_OPEN {
                self.send();
                sent += 1;
                self.break_something(sent);
            }
            std::thread::sleep(TICK);
        }
    }

    fn send(&mut self) {
        let at = self.dice.below(self.chats.len());
        let (project, here) = (at / 2, self.bridge.sandbox.folder(""));
        let is_near = project + 1 < self.projects.len();
        let (way, kind) = match self.dice.below(20) {
            0 | 1 => (Way::Pipe, Kind::Tool),
            2 => (Way::Launch, Kind::Approval),
            3 if is_near => (Way::Phone, Kind::Delegation),
            4..7 => (Way::Phone, Kind::Approval),
            7..11 => (Way::Phone, Kind::Tool),
            _ => (Way::Phone, Kind::Plain),
        };
        let chat = self.chats[if way == Way::Phone { at } else { project * 2 }];
        let (number, prompt) = self.ledger.add(way, kind, &self.projects[project], chat);
        let name = self.name_of(project);
        let caller = match way {
            Way::Phone => return self.ledger.note_asked(number, &chat.say(&prompt)),
            Way::Pipe => here.run("agentp", &["-C", name, "--no-tg", "--timeout", "140"]).stdin(prompt),
            Way::Launch => here.run("opencode-launch", &["--no-attach", name, &prompt]),
        };
        self.callers.push((number, caller.spawn()));
    }

    fn collect_callers(&mut self) {
        for (number, caller) in self.callers.extract_if(.., |(_, it)| !it.is_running()) {
            self.ledger.note_output(number, caller.output());
        }
    }

    fn tap_cards(&mut self, messages: &[Message]) {
        for card in messages.iter().filter(|it| !it.deleted && it.labels().contains(&"Allow once")) {
            if self.tapped.get(&card.id).is_none_or(|at| at.elapsed() > Duration::from_secs(5)) {
                self.tapped.insert(card.id, Instant::now());
                self.bridge.telegram.tap(card, "Allow once", 1);
            }
        }
    }

    fn break_something(&mut self, sent: usize) {
        let telegram = &self.bridge.telegram;
        let method = ["sendMessage", "sendMessage", "editMessageText", "getUpdates"][self.dice.below(4)];
        // Each costs a server's start, so they come at even distances, and at least once.
        if sent % 100 == (self.plan.prompts / 2).min(50) {
            return self.kill_server();
        }
        let fault = match self.dice.below(if self.plan.has_silences { 64 } else { 16 }) {
            0..4 => {
                std::thread::sleep(Duration::from_millis(self.dice.below(300) as u64));
                self.bridge.crash();
                self.bridge.spawn(&["--verbose"]);
                "runner killed"
            }
            4 | 5 => {
                self.cut();
                "connections cut"
            }
            6 | 7 => {
                telegram.fail_next(method, 429, 1, Some(1));
                "Telegram 429"
            }
            8 | 9 => {
                telegram.fail_next(method, [500, 502][self.dice.below(2)], 2, None);
                "Telegram 5xx"
            }
            10 => {
                telegram.drop_next(method);
                "Telegram reply lost"
            }
            20 => {
                self.proxy.once("/event", Fault::StallAfter("server.connected"));
                self.cut();
                "stream stalled"
            }
            21 if self.dice.below(2) == 0 => {
                telegram.hang_next(method);
                "Telegram silent"
            }
            _ => return,
        };
        self.ledger.note_fault(fault);
    }

    fn cut(&mut self) {
        self.proxy.cut();
        self.ledger.note_cut(&self.projects[self.projects.len() - 1]);
    }

    /// On OpenCode 2 one server has all the projects.
    fn kill_server(&mut self) {
        let near = &self.projects[..self.projects.len() - 1];
        let project = &near[self.dice.below(near.len())];
        let is_shared = self.bridge.sandbox.generation == Generation::Two;
        let is_its_own = |pid| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|it| it == project.path);
        for server in
            self.bridge.sandbox.processes("opencode serve").iter().filter(|it| is_shared || is_its_own(it.pid))
        {
            server.signal(libc::SIGKILL);
        }
        self.ledger.note_fault("server killed");
        // Sometimes it is back before its death has been reported.
        std::thread::sleep(Duration::from_millis([200, 5000][self.dice.below(2)]));
        project.serve();
        near.iter().filter(|it| is_shared || it.path == project.path).for_each(|it| self.ledger.note_crash(it));
    }

    fn conclude(self) -> Report {
        let (here, telegram) = (self.bridge.sandbox, &self.bridge.telegram);
        let listed =
            |what: &str| serde_json::from_str::<Vec<Value>>(&here.run("agentp", &[what, "--json"]).text()).unwrap();
        let stuck = || {
            let tasks =
                listed("delegations").into_iter().filter(|it| it["status"] == "running" || it["status"] == "queued");
            let status: Value =
                serde_json::from_str(&here.run("agentp", &["runner", "status", "--json"]).text()).unwrap();
            let runner = Some(status).filter(|it| it["jobs"] != 0 || it["busy"] != 0);
            listed("pending").into_iter().chain(tasks).chain(runner).map(|it| it.to_string()).collect::<Vec<_>>()
        };
        poll(|| stuck().is_empty().then_some(()));
        let stuck = stuck();
        let log = here.run("agentp", &["runner", "logs"]).text();
        drop(self.callers);
        self.chats.iter().for_each(Chat::settle);
        here.run("agentp", &["runner", "stop"]).success();
        self.projects[..self.projects.len() - 1].iter().for_each(|it| drop(it.ocmux(&["kill"]).text()));
        if here.generation == Generation::Two {
            here.run("opencode", &["service", "stop"]).output();
        }
        poll(|| here.processes("").is_empty().then_some(()));
        let leaked = here.processes("").into_iter().map(|it| it.command).collect();
        let messages = telegram.all_messages();
        let report = self.ledger.report(&messages, stuck, leaked, &log);
        if !report.is_sound() {
            let path = format!("{}/target/soak-{}.log", env!("CARGO_MANIFEST_DIR"), here.generation as u8);
            let transcript: String = messages.iter().map(|it| format!("{it}\n")).collect();
            std::fs::write(&path, transcript + &log).unwrap();
            eprintln!("The chats and the runner's log are in {path}");
        }
        report
    }
}
