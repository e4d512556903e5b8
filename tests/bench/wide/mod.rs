//! Every command, chat command and page view, at the usual size and at ten times that.

mod chat;
mod commands;
mod page;
mod requests;
mod turns;

use std::cell::RefCell;
use std::time::Duration;

use crate::measure::{Times, timed};
use crate::scale::fill;
use crate::support::{Bridge, Browser, Chat, Generation, Project, Sandbox};

const ROUNDS: usize = 5;
/// For what takes long, or is long to set up.
const FEW_ROUNDS: usize = 3;

// The projects that have a part to play.
const LONG: usize = 0;
const SHORT: usize = 1;
const ASKING: usize = 2;
const MERGING: usize = 3;
/// It has no project.
const SPARE_CHAT: i64 = 51;

struct World<'a> {
    bridge: &'a Bridge<'a>,
    page: Browser,
    projects: Vec<Project<'a>>,
    /// For each project, its owner's and a launched session's.
    chats: Vec<Chat<'a>>,
    long_session: String,
    size: usize,
    rows: RefCell<Vec<(String, [Times; 2])>>,
}

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::without_tmux(generation);
        let first = sandbox.project("app0");
        let long_session = first.start_by_hand(sandbox.default_port).create_session("Long");
        let allowed: Vec<_> = (1..=SPARE_CHAT).map(|it| format!("{it},-{it}")).collect();
        let bridge = Bridge::new(&sandbox)
            .with("TGAGENTP_ALLOWED_CHAT_IDS", &allowed.join(","))
            .with("TGAGENTP_ROOT", sandbox.folder("projects").directory());
        bridge.start(&[]);
        let (page, projects, chats, rows) = (Browser::start(&sandbox), vec![first], Vec::new(), RefCell::default());
        let mut world = World { bridge: &bridge, page, projects, chats, long_session, size: 0, rows };
        for size in [1, 10] {
            world.sign_in();
            world.grow(size);
            commands::reading(&world);
            chat::reading(&world);
            page::reading(&world);
            turns::run(&world);
            chat::changing(&world);
            commands::changing(&world);
            page::changing(&world);
            requests::run(&world);
            commands::restarting(&world);
        }
        chat::check_that_all_are_timed(&world);
        println!("  {:<46} {:>9} {:>9}", format!("OpenCode {}, in ms", generation as u8), "usual", "tenfold");
        for (what, [usual, tenfold]) in world.rows.take() {
            println!("    {what:<44} {:>9.1} {:>9.1}", usual.median(), tenfold.median());
        }
    }
}

impl<'a> World<'a> {
    /// Size 10 is 50 projects, 100 conversations, 1,000 sessions, and 2,000 messages in one of them.
    fn grow(&mut self, size: usize) {
        for number in self.size * 5..size * 5 {
            self.projects.extend((number > 0).then(|| self.bridge.sandbox.project(&format!("app{number}"))));
            let (project, id) = (&self.projects[number], number as i64 + 1);
            if number == ASKING {
                project.write("opencode.json", r#"{"permission": {"bash": "ask"}}"#);
            }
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

    fn owned(&self, number: usize) -> (&Project<'a>, Chat<'a>) {
        (&self.projects[number], self.chats[number * 2])
    }

    /// Adds one time to a row.
    fn sample<T>(&self, what: &str, job: impl FnOnce() -> T) -> T {
        std::thread::sleep(Duration::from_millis(20));
        let ((time, outcome), mut rows) = (timed(job), self.rows.borrow_mut());
        let at = rows.iter().position(|(name, _)| name == what).unwrap_or(rows.len());
        if at == rows.len() {
            rows.push((what.into(), [Times(Vec::new()), Times(Vec::new())]));
        }
        rows[at].1[usize::from(self.size > 1)].0.push(time);
        outcome
    }

    fn time<T>(&self, what: &str, job: impl Fn() -> T) {
        (0..ROUNDS).for_each(|_| drop(self.sample(what, &job)));
    }
}
