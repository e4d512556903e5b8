//! `agentp pending` and `agentp reply`: what any agent has stopped to ask, and its answer. Neither needs the runner.

use std::collections::HashSet;

use serde::Serialize;

use super::agentp::{DIRECTORY, SERVER, interview, target};
use super::flags::{Command, Flag, Parsed};
use super::print;
use crate::error::{Context, Kind, Result, fail};
use crate::opencode::pending::Pending;
use crate::opencode::{Asks, Question, Reply, Request, SessionId};
use crate::project::servers::{self, Running};
use crate::project::{Connection, plain, standing};
use crate::{order, text};

const JSON: Flag = Flag::new("json", "", "Print a JSON array");
pub const PENDING: Command =
    Command::new("pending", "", "List what every agent is waiting for", &[JSON, DIRECTORY, SERVER]);
pub const REPLY: Command = Command::new(
    "reply",
    "ID once|always|reject [MESSAGE]|ANSWER...",
    "Answer a permission request or a question",
    &[DIRECTORY, SERVER],
);

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    request: &'a Request,
    top: &'a SessionId,
    title: &'a str,
    directory: &'a str,
}

pub fn list(parsed: &Parsed) -> Result<()> {
    parsed.operands(0)?;
    let (mut pending, mut failure, mut seen) = (Vec::new(), None, HashSet::new());
    for outcome in survey(parsed)? {
        match outcome {
            Ok(found) => pending.extend(found),
            Err(error) => failure = Some(error),
        }
    }
    pending.retain(|it| seen.insert(it.request.id.clone()));
    order::sort_by(&mut pending, Pending::by_age);
    if parsed.has(&JSON) {
        print::json(&pending.iter().map(Row::of).collect::<Vec<_>>())?;
    } else if pending.is_empty() && failure.is_none() {
        print::aside("No agent is waiting.".into());
    } else {
        print::out(&pending.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    failure.map_or(Ok(()), |error| fail!("the list may lack requests: {error}"))
}

pub fn reply(parsed: &Parsed) -> Result<()> {
    let [id, _, ..] = parsed.operands(usize::MAX)?[..] else {
        return Err(parsed.misuse("give the ID that `agentp pending` shows, and an answer"));
    };
    let mut failure = None;
    for outcome in survey(parsed)? {
        match outcome.map(|found| found.into_iter().find(|it| it.request.id.0 == id)) {
            Ok(Some(pending)) => return pending.reply(&interpret(parsed, &pending.request.asks)?),
            Ok(None) => {}
            Err(error) => failure = Some(error),
        }
    }
    match failure {
        Some(error) => fail!("cannot tell whether '{id}' is waiting: {error}"),
        None if id.contains('_') => {
            fail!("{id} has been answered, or its turn has ended; `agentp pending` lists what is waiting")
        }
        None => fail!("'{id}' is no request's id; to send these words to the agent, write `agentp -- reply …`"),
    }
}

/// Each server's requests, as soon as it has told them.
fn survey(parsed: &Parsed) -> Result<impl Iterator<Item = Result<Vec<Pending>>>> {
    let target = target(parsed, None)?;
    let running = match (&target.address, &target.directory) {
        (Some(_), _) => {
            let server = Connection::open(&target, &print::aside, false)?.server;
            vec![Running { directories: vec![server.directory().into()], server }]
        }
        (None, Some(_)) => return Err(parsed.misuse("-C goes with --server; without both, every project is covered")),
        (None, None) => servers::all()?,
    };
    let (is_named, mut awake) = (target.address.is_some(), Vec::new());
    for it in running {
        match plain::is_suspended(&it.server)? {
            true => {
                print::aside(format!("The OpenCode in {} is suspended, and cannot be asked.", it.server.directory()))
            }
            false => awake.push(it),
        }
    }
    Ok(standing::survey(awake).map(move |outcome| match outcome {
        // It has just ended, and its requests with it.
        Err(error) if error.kind == Kind::Unreachable && !is_named => Ok(Vec::new()),
        outcome => outcome.map(|it| it.requests),
    }))
}

impl Row<'_> {
    fn of(Pending { request, asker, .. }: &Pending) -> Row<'_> {
        Row { request, top: &asker.top.id, title: &asker.top.name, directory: &asker.session.directory }
    }
}

fn describe(Pending { request, asker, .. }: &Pending) -> String {
    let (asked, usage) = match &request.asks {
        Asks::Permission(permission) => {
            let always = format!("always{}", interview::standing_grant(permission));
            (interview::permission_text(permission), format!("once | {always} | reject [MESSAGE]"))
        }
        Asks::Question { questions } => {
            let usage = questions.iter().map(|it| if it.multiple { "ANSWER,… " } else { "ANSWER " });
            (questions.iter().map(interview::question_text).collect(), usage.chain(["| reject"]).collect())
        }
    };
    let role = if asker.session.id == asker.top.id { "" } else { " (a sub-agent)" };
    let indented: String = asked.lines().map(|line| format!("  {line}\n")).collect();
    let (id, title) = (&request.id, text::one_line(&asker.top.name, 100));
    format!("{id}  {}  {title}{role}\n{indented}  Reply: {usage}\n", asker.session.directory)
}

/// What the words after the id mean for this request.
fn interpret(parsed: &Parsed, asks: &Asks) -> Result<Reply> {
    let words = &parsed.operands(usize::MAX)?[1..];
    let (verb, message) = (words[0].trim().to_lowercase(), words[1..].join(" "));
    let message = Some(message).filter(|it| !it.trim().is_empty());
    let Asks::Question { questions } = asks else {
        return match (verb.as_str(), message) {
            ("once", None) => Ok(Reply::Once),
            ("always", None) => Ok(Reply::Always),
            ("reject", message) => Ok(Reply::Reject(message)),
            ("once" | "always", Some(_)) => fail!("only reject takes a message; nothing was answered"),
            _ => fail!("that is a permission request; answer once, always, or reject [MESSAGE]"),
        };
    };
    let is_own_words = parsed.words.len() < 2 || questions.first().is_some_and(|it| label(it, &verb).is_some());
    match (verb.as_str(), message) {
        ("reject", None) if !is_own_words => Ok(Reply::Reject(None)),
        ("once" | "always", None) | ("reject", _) if !is_own_words => {
            fail!("that is a question; answer it, or `reject` it with no message. To answer '{verb}', put -- before it")
        }
        _ => answers(questions, words).map(Reply::Answers),
    }
}

fn answers(questions: &[Question], words: &[&str]) -> Result<Vec<Vec<String>>> {
    match questions {
        [only] => {
            let chosen = words.iter().map(|it| label(only, it)).collect::<Option<_>>().filter(|_| only.multiple);
            Ok(vec![chosen.map_or_else(|| answer(only, &words.join(" ")), Ok)?])
        }
        _ if questions.len() == words.len() => questions.iter().zip(words).map(|(it, word)| answer(it, word)).collect(),
        _ => fail!("there are {} questions; give one answer for each, quoting any with spaces", questions.len()),
    }
}

/// Labels, else numbers of options, else the user's own words.
fn answer(question: &Question, typed: &str) -> Result<Vec<String>> {
    if typed.trim().is_empty() {
        fail!("the answer to '{}' is empty; give an option's number, or your own words", question.text);
    }
    let several =
        || typed.split(',').map(|it| label(question, it)).collect::<Option<_>>().filter(|_| question.multiple);
    // A number in range is an option's place even where labels are numbers, as in the list that the user saw.
    match (question.interpret(typed), label(question, typed).map(|it| vec![it]).or_else(several)) {
        (Ok(chosen), _) if chosen != [typed] => Ok(chosen),
        (_, Some(labels)) => Ok(labels),
        (outcome, None) => outcome.context(|| format!("'{typed}' does not answer '{}'", question.text)),
    }
}

fn label(question: &Question, typed: &str) -> Option<String> {
    text::named(&question.options, typed.trim(), |it| &it.label).first().map(|it| it.label.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::opencode::Choice;

    fn question(labels: &[&str], multiple: bool) -> Question {
        let choice = |label: &&str| Choice { label: label.to_string(), description: String::new(), value: None };
        let options = labels.iter().map(choice).collect();
        Question { key: String::new(), header: String::new(), text: "Which?".into(), options, multiple, closed: false }
    }

    #[test]
    fn an_answer_is_numbers_labels_or_own_words() {
        let colours = [question(&["Red", "Dark green", "Blue"], true)];
        for words in [&["1,2"][..], &["1", "2"], &["red", "DARK GREEN"], &["Red,", "dark", "green"]] {
            assert_eq!(answers(&colours, words).unwrap(), [["Red", "Dark green"]], "{words:?}");
        }
        assert_eq!(answers(&colours, &["red,", "if", "any"]).unwrap(), [["red, if any"]]);
        assert!(answers(&colours, &["4"]).is_err() && answers(&colours, &[" "]).is_err());
    }

    #[test]
    fn a_number_is_a_place_before_it_is_a_label() {
        let widths = [question(&["2", "4", "8"], false)];
        assert_eq!(["2", "8"].map(|it| answers(&widths, &[it]).unwrap()), [[["4"]], [["8"]]]);
    }
}
