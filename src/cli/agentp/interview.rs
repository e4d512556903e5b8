//! Asks a permission or a question at the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;

use crate::opencode::{Asks, Permission, Question, Reply, Request};
use crate::threads;

/// The terminal's keyboard, which is still there when standard input is a pipe.
pub struct Keyboard(File);

impl Keyboard {
    /// Hands over each typed line from now on, and `None` at Ctrl-D.
    pub fn listen(typed: impl Fn(Option<String>) + Send + 'static) -> Option<Keyboard> {
        let keyboard = Keyboard(File::open("/dev/tty").ok()?);
        // SAFETY: both calls only read the terminal's state. A background job that read it would be stopped.
        if unsafe { libc::tcgetpgrp(keyboard.0.as_raw_fd()) != libc::getpgrp() } {
            return None;
        }
        keyboard.forget_typeahead();
        let lines = BufReader::new(keyboard.0.try_clone().ok()?).split(b'\n').map_while(Result::ok);
        threads::spawn(move || lines.map(|it| Some(String::from_utf8_lossy(&it).into())).chain([None]).for_each(typed));
        Some(keyboard)
    }

    /// What was typed before a question is no answer to it.
    pub fn forget_typeahead(&self) {
        // SAFETY: tcflush only drops the terminal's pending input.
        unsafe { libc::tcflush(self.0.as_raw_fd(), libc::TCIFLUSH) };
    }
}

pub struct Interview {
    pub request: Request,
    answers: Vec<Vec<String>>,
}

pub enum Next {
    Say(String),
    Reply(Reply),
}

impl Interview {
    pub fn new(request: Request) -> Interview {
        Interview { request, answers: Vec::new() }
    }

    pub fn question(&self) -> String {
        match &self.request.asks {
            Asks::Permission(permission) => {
                let (asked, grant) = (permission_text(permission), standing_grant(permission));
                format!("{asked}[y]es, [a]lways{grant}, [n]o, or say what to do instead:")
            }
            Asks::Question { questions } => {
                let Some(question) = questions.get(self.answers.len()) else { return String::new() };
                let how = match (question.options.is_empty(), question.multiple) {
                    (true, _) => "Your answer:",
                    (false, true) if question.closed => "Numbers such as 1,3:",
                    (false, false) if question.closed => "A number:",
                    (false, true) => "Numbers such as 1,3, or your own answer:",
                    (false, false) => "A number, or your own answer:",
                };
                question_text(question) + how
            }
        }
    }

    pub fn take(&mut self, line: &str) -> Next {
        let line = line.trim();
        match &self.request.asks {
            _ if line.is_empty() => Next::Say(self.question()),
            Asks::Permission(_) => Next::Reply(match line.to_lowercase().as_str() {
                "y" | "yes" => Reply::Once,
                "a" | "always" => Reply::Always,
                "n" | "no" => Reply::Reject(None),
                _ => Reply::Reject(Some(line.into())),
            }),
            Asks::Question { questions } => {
                match questions.get(self.answers.len()).map(|it| it.interpret(line)) {
                    Some(Err(hint)) => return Next::Say(hint),
                    answer => self.answers.extend(answer.and_then(Result::ok)),
                }
                match self.answers.len() < questions.len() {
                    true => Next::Say(self.question()),
                    false => Next::Reply(Reply::Answers(self.answers.clone())),
                }
            }
        }
    }
}

pub fn permission_text(permission: &Permission) -> String {
    let diff = permission.diff.as_ref().map(|it| format!("{}\n", it.trim_end())).unwrap_or_default();
    format!("{diff}Allow {}: {}\n", permission.tool, permission.target())
}

/// What follows the word "always".
pub fn standing_grant(permission: &Permission) -> String {
    if permission.always.is_empty() { String::new() } else { format!(" ({})", permission.always.join(", ")) }
}

pub fn question_text(question: &Question) -> String {
    let options = question.options.iter().zip(1..).map(|(it, number)| format!("  {number}. {}\n", it.described()));
    format!("{}\n{}", question.text, options.collect::<String>())
}
