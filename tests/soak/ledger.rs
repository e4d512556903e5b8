//! What was asked, what the model saw, and what came back; and the faults that comparing them shows.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::model::{Call, Model, Step, say, shell, tool};
use crate::support::telegram::Message;
use crate::support::{Chat, Output, Project};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Phone,
    Pipe,
    Launch,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Tool,
    Approval,
    Delegation,
}

struct Entry {
    way: Way,
    prompt: String,
    directory: PathBuf,
    place: (i64, Option<i64>),
    asked: Option<i64>,
    output: Option<Output>,
    is_closed: bool,
    /// A fault came that it cannot survive.
    may_fail: bool,
}

/// One call of the model for a prompt.
struct Sighting {
    session: String,
    at: Instant,
    /// How often the session's history holds the prompt.
    copies: usize,
}

type Sightings = Arc<Mutex<HashMap<usize, Vec<Sighting>>>>;

pub struct Ledger {
    entries: Vec<Entry>,
    sightings: Sightings,
    faults: BTreeMap<&'static str, usize>,
    began: Instant,
}

pub struct Report {
    facts: Vec<(&'static str, usize)>,
    /// Each must be empty.
    findings: Vec<(&'static str, Vec<String>)>,
}

fn answer(number: usize) -> String {
    format!("answer-{number}.")
}

fn respond(sightings: &Sightings, call: &Call) -> Step {
    // After a restart OpenCode 2 tells the model to go on, so the prompt need not be the last thing said.
    let history = call.body["messages"].as_array().unwrap();
    let this_turn: Vec<_> =
        history.iter().rev().take_while(|it| it["role"] != "assistant" || it["tool_calls"].is_array()).collect();
    let job = |said: &str| {
        let (number, rest) = said.rsplit_once("job-")?.1.split_once('-')?;
        Some((number.parse::<usize>().ok()?, rest.chars().take_while(char::is_ascii_alphabetic).collect::<String>()))
    };
    let Some((at, (number, kind))) =
        this_turn.iter().enumerate().find_map(|(at, it)| Some((at, job(&it.to_string())?)))
    else {
        return say("Noted.");
    };
    let messages = history.iter().filter(|it| it["role"] == "user");
    let copies = messages.map(|it| it.to_string().matches(&format!("job-{number}-")).count()).sum();
    sightings.lock().unwrap().entry(number).or_default().push(Sighting {
        session: call.session.clone(),
        at: Instant::now(),
        copies,
    });
    match &*kind {
        _ if this_turn[..at].iter().any(|it| it["role"] == "tool") => say(answer(number)),
        "Tool" => shell(&format!("echo {number} >>ran")),
        "Approval" => shell(&format!("touch approved && echo {number} >>ran")),
        "Delegation" => tool("delegate", json!({"prompt": "Look around", "agent": "general"})),
        _ => say(answer(number)),
    }
}

impl Ledger {
    pub fn new(models: &[&Model]) -> Ledger {
        let sightings = Sightings::default();
        for model in models {
            let sightings = sightings.clone();
            model.answer_unscripted(move |call| respond(&sightings, call));
        }
        Ledger { entries: Vec::new(), sightings, faults: BTreeMap::new(), began: Instant::now() }
    }

    /// Gives its number and its prompt. The chat is where its end should be told.
    pub fn add(&mut self, way: Way, kind: Kind, project: &Project, chat: Chat) -> (usize, String) {
        let number = self.entries.len();
        let (prompt, directory, place) =
            (format!("job-{number}-{kind:?}"), project.path.clone(), (chat.id, chat.thread));
        self.entries.push(Entry {
            way,
            prompt: prompt.clone(),
            directory,
            place,
            asked: None,
            output: None,
            is_closed: false,
            may_fail: false,
        });
        (number, prompt)
    }

    pub fn note_asked(&mut self, number: usize, message: &Message) {
        self.entries[number].asked = Some(message.id);
    }

    pub fn note_output(&mut self, number: usize, output: Output) {
        self.entries[number].output = Some(output);
    }

    pub fn note_fault(&mut self, fault: &'static str) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub fn note_crash(&mut self, project: &Project) {
        self.entries
            .iter_mut()
            .filter(|it| it.directory == project.path && !it.is_closed)
            .for_each(|it| it.may_fail = true);
    }

    /// A command that is cut off before its prompt has left says so, and may.
    pub fn note_cut(&mut self, project: &Project) {
        let calling = self.entries.iter_mut().filter(|it| it.way != Way::Phone && it.output.is_none());
        calling.filter(|it| it.directory == project.path).for_each(|it| it.may_fail = true);
    }

    /// How many have not ended, for all that their users can see.
    pub fn open(&mut self, messages: &[Message]) -> usize {
        for (number, entry) in self.entries.iter_mut().enumerate().filter(|(_, it)| !it.is_closed) {
            let has_exited = entry.output.as_ref().is_some_and(|it| entry.way == Way::Pipe || it.status != 0);
            entry.is_closed = has_exited || entry.ends(number, messages).next().is_some();
        }
        self.entries.iter().filter(|it| !it.is_closed).count()
    }

    pub fn report(&self, messages: &[Message], stuck: Vec<String>, leaked: Vec<String>, log: &str) -> Report {
        let [mut lost, mut twice, mut misrouted, mut unanswered, mut failed] = [const { Vec::new() }; 5];
        let (sightings, mut sessions) = (self.sightings.lock().unwrap(), HashMap::new());
        // The first copy of a repeated message keeps its buttons.
        let has_live_buttons =
            |it: &&Message| !it.deleted && it.labels().iter().any(|it| ["Stop", "Unqueue", "Allow once"].contains(it));
        let (mut repeats, mut cut_off) = (messages.iter().filter(has_live_buttons).count(), 0);
        for (number, entry) in self.entries.iter().enumerate() {
            let (seen, name) =
                (sightings.get(&number).map_or(&[][..], Vec::as_slice), format!("{:?} {}", entry.way, entry.prompt));
            let ends: Vec<_> = entry.ends(number, messages).collect();
            let complaint = ends.first().filter(|it| it.text.starts_with('❌'));
            let refusal = entry.output.as_ref().filter(|it| it.status != 0).map(|it| &it.stderr);
            let failure = complaint.map(|it| &it.text).or(refusal);
            repeats += ends.len().saturating_sub(1);
            match failure {
                _ if !entry.is_closed && seen.is_empty() => lost.push(name.clone()),
                _ if !entry.is_closed => unanswered.push(name.clone()),
                Some(_) if entry.may_fail => cut_off += 1,
                Some(why) => failed.push(format!("{name}: {why}")),
                None => {}
            }
            let runs = entry.runs_in(number, &entry.directory);
            let ran_after_its_end =
                complaint.is_some_and(|end| seen.iter().any(|it| it.at > end.arrived + Duration::from_secs(1)));
            if seen.iter().any(|it| it.copies > 1 || it.session != seen[0].session)
                || ran_after_its_end
                || (runs > 1 && !entry.may_fail)
            {
                twice.push(name.clone());
            }
            let own_session = seen.first().filter(|_| entry.way != Way::Launch).map(|it| &it.session);
            let is_elsewhere = ends.iter().any(|it| (it.chat, it.thread) != entry.place)
                || own_session.is_some_and(|it| *sessions.entry(entry.place).or_insert(it) != it)
                || (entry.way == Way::Pipe
                    && failure.is_none()
                    && entry.output.as_ref().is_some_and(|it| it.stdout.trim() != answer(number)))
                || (failure.is_none()
                    && !entry.may_fail
                    && entry.is_closed
                    && runs == 0
                    && ["Tool", "Approval"].iter().any(|it| entry.prompt.ends_with(it)));
            misrouted.extend(is_elsewhere.then_some(name));
        }
        let excuses =
            ["Telegram reply lost", "runner killed"].iter().filter_map(|it| self.faults.get(it)).sum::<usize>();
        let mut facts = vec![("prompts", self.entries.len()), ("seconds", self.began.elapsed().as_secs() as usize)];
        facts.extend(self.faults.clone());
        facts.extend([("cut off by a fault, and reported", cut_off), ("sends repeated after a lost reply", repeats)]);
        let bugs = log.lines().filter(|it| it.contains("has a bug")).map(String::from).collect();
        let findings = vec![
            ("prompts lost", lost),
            ("prompts run twice", twice),
            ("prompts misrouted", misrouted),
            ("answers lost", unanswered),
            ("failures without a cause", failed),
            ("repeats without a cause", (excuses * 2..repeats).map(|_| String::new()).collect()),
            ("stuck requests", stuck),
            ("leaked processes", leaked),
            ("panics", bugs),
        ];
        Report { facts, findings }
    }
}

impl Entry {
    /// The messages that tell of its answer or its failure.
    fn ends<'a>(&'a self, number: usize, messages: &'a [Message]) -> impl Iterator<Item = &'a Message> {
        let answer = answer(number);
        messages.iter().filter(move |it| {
            let is_about_it =
                self.asked.map_or_else(|| it.text.contains(&self.prompt), |asked| it.reply_to == Some(asked));
            it.from_bot
                && it.buttons.is_empty()
                && (it.text.contains(&answer) || (it.text.starts_with('❌') && is_about_it))
        })
    }

    fn runs_in(&self, number: usize, directory: &std::path::Path) -> usize {
        let ran = std::fs::read_to_string(directory.join("ran")).unwrap_or_default();
        ran.lines().filter(|it| *it == number.to_string()).count()
    }
}

impl Report {
    pub fn is_sound(&self) -> bool {
        self.findings.iter().all(|(_, found)| found.is_empty())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.facts.iter().try_for_each(|(what, count)| writeln!(f, "  {what:<50} {count:>5}"))?;
        for (what, found) in &self.findings {
            writeln!(f, "  {what:<50} {:>5}", found.len())?;
            found.iter().take(10).try_for_each(|it| writeln!(f, "    {it}"))?;
        }
        Ok(())
    }
}
