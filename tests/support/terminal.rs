//! A person's terminal: a pane in a tmux server of its own, apart from the one that holds the projects.

use super::{Project, Sandbox, poll, serial};

pub struct Terminal<'a> {
    sandbox: &'a Sandbox,
    socket: String,
}

impl<'a> Terminal<'a> {
    /// After the command, the screen says `[exit N]`.
    pub(super) fn open(project: &Project<'a>, line: &str) -> Terminal<'a> {
        let terminal = Terminal { sandbox: project.sandbox, socket: format!("terminal-{}", serial()) };
        let script = format!("unset TMUX TMUX_PANE; trap : INT\n{line}\necho \"[exit $?]\"; exec cat");
        let start = ["-u", "-f", "/dev/null", "-L", &terminal.socket, "new-session", "-d", "-x", "120", "-y", "40"];
        project.run("tmux", &[&start[..], &["bash", "-c", &script]].concat()).success();
        terminal
    }

    #[track_caller]
    fn tmux(&self, arguments: &[&str]) -> String {
        self.sandbox.tmux(&[&["-L", &self.socket], arguments].concat())
    }

    /// All that is on the screen or has scrolled off it, without blanks at the ends of lines.
    pub fn screen(&self) -> String {
        let screen = self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
        screen.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    /// The screen with its colours as control sequences.
    pub fn coloured_screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// Waits until the screen holds this text, and gives the screen.
    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        let found = poll(|| Some(self.screen()).filter(|it| it.contains(text)));
        let Some(screen) = found else { panic!("the terminal does not show {text:?}:\n{}", self.screen()) };
        screen
    }

    /// Waits for the command to end with this status, and gives what it left on the screen.
    #[track_caller]
    pub fn await_exit(&self, status: i32) -> String {
        let screen = self.await_text("[exit ");
        let Some(left) = screen.strip_suffix(&format!("[exit {status}]")) else { panic!("not {status}:\n{screen}") };
        left.into()
    }

    pub fn type_text(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    pub fn type_line(&self, text: &str) {
        self.type_text(&format!("{text}\r"));
    }

    /// A key by its name in tmux, such as `C-c`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.sandbox.run("tmux", &["-L", &self.socket, "kill-server"]).output();
    }
}
