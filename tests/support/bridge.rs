//! The bot as its users meet it: `tgagentp` at one end, and chats at the other.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;

use super::telegram::{Message, Say, Telegram};
use super::{Generation, PATIENCE, Project, Run, Running, Sandbox, serial};

/// A runner with its own state and its own Telegram, so that many can share one OpenCode.
pub struct Bridge<'a> {
    pub sandbox: &'a Sandbox,
    pub telegram: Telegram,
    /// Its state directory, and its stand-in for `/tmp`.
    pub folder: PathBuf,
    /// Laid over the sandbox's environment for all that it runs.
    pub env: Vec<(&'static str, String)>,
    process: RefCell<Option<Running>>,
}

#[derive(Clone, Copy)]
pub struct Chat<'a> {
    telegram: &'a Telegram,
    pub id: i64,
    pub thread: Option<i64>,
}

impl Bridge<'static> {
    /// On the shared sandbox, without tmux. It is not started yet.
    pub fn shared(generation: Generation) -> Bridge<'static> {
        let mut bridge = Bridge::new(Sandbox::shared(generation));
        let state = bridge.folder.display().to_string();
        bridge.env.extend([("XDG_STATE_HOME", state), ("PATH", bridge.sandbox.path_without("tmux"))]);
        bridge
    }
}

impl<'a> Bridge<'a> {
    /// Chats 1, 2 and -100 are allowed. With two private ones, neither is the default chat.
    pub fn new(sandbox: &'a Sandbox) -> Bridge<'a> {
        let (telegram, folder) =
            (Telegram::start(Sandbox::BOT_TOKEN), sandbox.root.join(format!("bridge{}", serial())));
        fs::create_dir(&folder).unwrap();
        let env = vec![
            ("TELEGRAM_API_URL", telegram.url().into()),
            ("TELEGRAM_BOT_TOKEN", Sandbox::BOT_TOKEN.into()),
            ("TGAGENTP_ALLOWED_CHAT_IDS", "1,2,-100".into()),
            ("TGAGENTP_TMP", folder.display().to_string()),
        ];
        Bridge { sandbox, telegram, folder, env, process: RefCell::default() }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub fn run(&self, project: &Project, program: &str, arguments: &[&str]) -> Run {
        self.env.iter().fold(project.run(program, arguments), |run, (name, value)| run.env(name, value))
    }

    pub fn tool(&self, program: &str, arguments: &[&str]) -> Run {
        self.run(&self.sandbox.folder(""), program, arguments)
    }

    /// Returns once it polls.
    #[track_caller]
    pub fn start(&self, flags: &[&str]) {
        self.spawn(flags);
        self.process.borrow().iter().for_each(|it| it.await_output("listening as"));
    }

    pub fn spawn(&self, flags: &[&str]) {
        self.process.replace(Some(self.tool("tgagentp", flags).stdout_has("").stderr_has("").spawn()));
    }

    /// With SIGKILL.
    pub fn crash(&self) {
        drop(self.take_process());
    }

    pub fn take_process(&self) -> Running {
        self.process.take().expect("it is running")
    }

    pub fn pid(&self) -> u32 {
        self.process.borrow().as_ref().expect("it is running").pid()
    }

    pub fn printed(&self) -> String {
        self.process.borrow().as_ref().map(Running::printed).unwrap_or_default()
    }

    pub fn chat(&self, id: i64) -> Chat<'_> {
        Chat::on(&self.telegram, id)
    }

    pub fn topic(&self, thread: i64) -> Chat<'_> {
        self.chat(-100).in_topic(thread)
    }

    #[track_caller]
    pub fn serve(&self, project: &Project) {
        self.run(project, "ocmux", &["serve"]).text();
    }

    #[track_caller]
    pub fn served_project(&self) -> Project<'a> {
        let project = self.sandbox.new_project();
        self.serve(&project);
        project
    }

    /// Starts it, and connects chat 1 to a new project.
    #[track_caller]
    pub fn connected(&self) -> (Project<'a>, Chat<'_>) {
        let project = self.served_project();
        self.start(&[]);
        self.chat(1).connect(&project);
        (project, self.chat(1))
    }
}

impl Drop for Bridge<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("tgagentp printed:\n{}", self.printed());
        }
        assert!(!self.printed().contains("has a bug"), "{}", self.printed());
    }
}

impl<'a> Chat<'a> {
    /// For a bot that something other than a `Bridge` has started.
    pub fn on(telegram: &'a Telegram, id: i64) -> Chat<'a> {
        Chat { telegram, id, thread: None }
    }

    pub fn in_topic(self, thread: i64) -> Chat<'a> {
        Chat { thread: Some(thread), ..self }
    }

    pub fn draft(&self, text: &str) -> Say<'a> {
        self.thread.into_iter().fold(self.telegram.say(self.id, text), Say::topic)
    }

    pub fn say(&self, text: &str) -> Message {
        self.draft(text).send()
    }

    /// The first of the bot's messages after this one that passes the test.
    #[track_caller]
    pub fn find(&self, after: &Message, test: impl Fn(&Message) -> bool) -> Message {
        self.telegram.wait_for(self.id, self.thread, after.id, test, PATIENCE)
    }

    /// Progress does not count.
    #[track_caller]
    pub fn expect(&self, after: &Message, text: &str) -> Message {
        self.find(after, |it| it.text.contains(text) && it.labels() != ["Stop"])
    }

    #[track_caller]
    pub fn button(&self, after: &Message, label: &str) -> Message {
        self.find(after, |it| it.labels().iter().any(|it| it.contains(label)))
    }

    /// Says something, and gives the first later message that holds the text.
    #[track_caller]
    pub fn ask(&self, text: &str, expected: &str) -> Message {
        self.expect(&self.say(text), expected)
    }

    #[track_caller]
    pub fn reply(&self, to: &Message, text: &str, expected: &str) -> Message {
        self.expect(&self.draft(text).reply_to(to).send(), expected)
    }

    #[track_caller]
    pub fn connect(&self, project: &Project) -> Message {
        self.ask(&format!("/server {}", project.directory()), "✅ Connected")
    }

    /// Gives what the bot told the one who tapped.
    #[track_caller]
    pub fn tap(&self, message: &Message, label: &str) -> String {
        let query = self.telegram.tap(message, label, self.id.max(1));
        self.telegram.wait_until("the tap to be answered", PATIENCE, || self.telegram.callback_answer(&query))
    }

    /// Waits until a message has come to pass the test, and gives it as it is then.
    #[track_caller]
    pub fn watch(&self, message: &Message, test: impl Fn(&Message) -> bool) -> Message {
        let now =
            || self.telegram.messages(self.id, self.thread).into_iter().find(|it| it.id == message.id && test(it));
        self.telegram.wait_until(&format!("a change of {message}"), PATIENCE, now)
    }

    /// The bot's messages that are there now and hold the text. Progress does not count.
    pub fn shown(&self, text: &str) -> Vec<Message> {
        let is_shown = |it: &Message| it.from_bot && !it.deleted && it.text.contains(text) && it.labels() != ["Stop"];
        self.telegram.messages(self.id, self.thread).into_iter().filter(is_shown).collect()
    }

    /// Returns once all that was said here before has been dealt with.
    #[track_caller]
    pub fn settle(&self) {
        // Unlike /help, it never overtakes.
        self.ask("/note", "Usage: /note");
    }
}
