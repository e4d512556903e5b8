//! The `[Telegram]{…}` lines with which an agent moves files, and the briefing that teaches them.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::Deserialize;

use super::errands::{self, Errand, Purpose};
use super::outbox::{Action, Key, Post};
use super::prompt::PREFIX;
use super::said::Said;
use super::{Bot, complaint};
use crate::error::{Error, Result, fail};
use crate::project::{Project, ProjectSession, files};
use crate::runner::{Core, Task};
use crate::store::Blob;
use crate::telegram::{Api, Formatted, IncomingFile, Place, UPLOAD_LIMIT};
use crate::{json, log, text};

const MARK: &str = "[Telegram]";
const LONGEST_CHAIN: u8 = 3;
const MOST_IN_AN_ANSWER: usize = 20;
const MOST_BRIEFED: usize = 1000;

/// Each directive's name, form and meaning.
const USAGE: [(&str, &str, &str); 3] = [
    (
        "upload",
        r#"[Telegram]{"command":"upload","path":"<relative-path>","msg":"<optional caption>"}"#,
        "sends a file of the project to the user",
    ),
    (
        "download",
        r#"[Telegram]{"command":"download","fileId":"<id>","path":"<relative-destination>"}"#,
        "saves a file that the user has sent as a new file in the project, after your turn has ended",
    ),
    ("help", r#"[Telegram]{"command":"help","topic":"<upload|download|help>"}"#, "tells you this again"),
];

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Directive {
    command: String,
    path: String,
    msg: Option<String>,
    file_id: String,
    topic: Option<String>,
}

pub enum Effect {
    Upload { name: String, content: Blob, caption: String },
    Saved(String),
    Help(String),
    Failed(Error),
}

/// The text without its directives, and those. What stands in a code fence is only an example.
pub fn extract(answer: &str) -> (String, Vec<Directive>) {
    if !answer.contains(MARK) {
        return (answer.into(), Vec::new());
    }
    let is_fence = |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
    let fences: Vec<_> = Parser::new(answer).into_offset_iter().filter(|it| is_fence(&it.0)).map(|it| it.1).collect();
    let (mut kept, mut found, mut at) = (String::new(), Vec::new(), 0);
    for line in answer.split_inclusive('\n') {
        let is_example = || fences.iter().any(|it| it.contains(&at));
        let json = line.strip_prefix(MARK).filter(|it| it.starts_with('{') && !is_example());
        match json.and_then(|it| json::from_str::<serde_json::Value>(it).ok()) {
            Some(object) => found.push(Directive::deserialize(object).unwrap_or_default()),
            // The blank lines around a directive would add up.
            None if !found.is_empty() && line.trim().is_empty() && kept.ends_with("\n\n") && !is_example() => {}
            None => kept.push_str(line),
        }
        at += line.len();
    }
    (if found.is_empty() { kept } else { kept.trim().into() }, found)
}

pub fn run(api: &Api, project: Option<&Project>, directives: Vec<Directive>) -> Vec<Effect> {
    let is_placeholder = |it: &str| it.starts_with('<') && it.ends_with('>');
    let mut real = directives;
    real.retain(|it| ![&it.path, &it.file_id].into_iter().chain(&it.topic).any(|it| is_placeholder(it)));
    let excess = real.split_off(real.len().min(MOST_IN_AN_ANSWER)).len();
    let too_many =
        Error::failed(format!("an answer may have {MOST_IN_AN_ANSWER} directives, so {excess} were skipped"));
    let outcomes = real.iter().map(|it| {
        it.run(api, project).map_err(|why| Error::failed(format!("the {} of '{}' failed: {why}", it.command, it.path)))
    });
    let outcomes = outcomes.chain((excess > 0).then_some(Err(too_many)));
    outcomes.filter_map(|it| it.unwrap_or_else(|error| Some(Effect::Failed(error)))).collect()
}

impl Directive {
    fn run(&self, api: &Api, project: Option<&Project>) -> Result<Option<Effect>> {
        let Directive { command, path, msg, file_id, topic } = self;
        Ok(Some(match (command.as_str(), project) {
            ("help", _) => Effect::Help(usage(topic.as_deref().unwrap_or_default())),
            ("upload" | "download", None) => fail!("the project is not known"),
            ("upload", Some(project)) => upload(project, path, msg.as_deref().unwrap_or_default())?,
            ("download", Some(_)) if file_id.is_empty() => fail!("it has no fileId"),
            ("download", Some(project)) => {
                let file = IncomingFile { id: file_id.clone(), ..IncomingFile::default() };
                files::create(project, path, &|| Ok(api.download(&file)?))?;
                Effect::Saved(path.clone())
            }
            _ => return Ok(None),
        }))
    }
}

pub fn upload(project: &Project, path: &str, caption: &str) -> Result<Effect> {
    let bytes = files::read(project, path, UPLOAD_LIMIT)?;
    if bytes.is_empty() {
        fail!("the file is empty, and Telegram takes no empty file");
    }
    let name = path.rsplit('/').find(|it| !it.is_empty()).unwrap_or(path).into();
    Ok(Effect::Upload { name, content: Blob::of_bytes(&bytes)?, caption: caption.into() })
}

pub fn download_line(file_id: &str) -> String {
    USAGE[1].1.replace("\"<id>\"", &serde_json::json!(file_id).to_string())
}

fn usage(topic: &str) -> String {
    let is_known = USAGE.iter().any(|it| it.0 == topic);
    let wanted = USAGE.iter().filter(|it| !is_known || it.0 == topic);
    let forms: String = wanted.map(|(name, form, meaning)| format!("\n\n{name} {meaning}:\n{form}")).collect();
    format!("Write a directive straight into your answer, alone on its line, with no code fence and no tool.{forms}")
}

impl Bot {
    /// Tells a session of Telegram, once, and without a turn.
    pub(super) fn brief(&mut self, core: &mut Core, place: Place, session: &ProjectSession) -> Result<()> {
        let briefed = &mut self.conversations.briefed;
        if briefed.contains_key(&session.id) {
            return Ok(());
        }
        briefed.insert(session.id.clone(), core.serial());
        let oldest =
            briefed.iter().filter(|_| briefed.len() > MOST_BRIEFED).min_by_key(|it| it.1).map(|it| it.0.clone());
        if let Some(oldest) = oldest {
            briefed.remove(&oldest);
        }
        let briefing = format!(
            "{PREFIX}This is background; take no action on it. The user also follows this session ({}) in Telegram. \
             Their messages from there start with {MARK}, and your answers to those are relayed. {}",
            session.id,
            usage("")
        );
        self.inform(core, place, session, briefing)
    }

    pub(super) fn apply_effects(&mut self, core: &mut Core, post: &Post, chain: u8, effects: Vec<Effect>) {
        let (mut reports, mut help) = (Vec::new(), None);
        for effect in effects {
            match effect {
                Effect::Upload { name, content, caption } => {
                    self.outbox.send_file(post.clone(), &name, content, &caption);
                }
                Effect::Saved(path) => {
                    let go_on =
                        Said { about: post.trace.session.clone(), ..Said::command(post.place, "Go on.".into()) };
                    let post =
                        post.clone().silent().keys(vec![vec![Key::new("Tell it to go on", Action::Run(go_on.into()))]]);
                    self.outbox.say(post, Formatted::plain("📎 Saved as ").code(&path));
                    reports.push(format!("The file is now saved as {path}."));
                }
                Effect::Help(usage) => help = Some(usage),
                Effect::Failed(error) => {
                    self.outbox.say(post.clone(), complaint(&error));
                    reports.push(format!("Note that {}.", text::one_line(&error.message, 500)));
                }
            }
        }
        let Some(session) = &post.trace.session else { return };
        if !reports.is_empty()
            && let Err(error) = self.inform(core, post.place, session, format!("{PREFIX}{}", reports.join("\n")))
        {
            log::error(error.to_string());
        }
        if let Some(usage) = help {
            self.teach(core, post, session, chain, &usage);
        }
    }

    /// The one directive that starts a turn.
    fn teach(&mut self, core: &mut Core, post: &Post, session: &ProjectSession, chain: u8, usage: &str) {
        if chain >= LONGEST_CHAIN {
            return self
                .outbox
                .say(post.clone(), "⚠️ The agent keeps asking how directives work, so I have stopped telling it.");
        }
        let task = Task::Prompt { text: Blob::Inline(format!("{PREFIX}{usage}")), files: Vec::new() };
        let mut errand = Errand::new(post.place, post.reply_to, Purpose::Prompt, "help on directives");
        errand.chain = chain + 1;
        if let Err(error) = self.enqueue(core, errands::job(session, task), errand) {
            self.outbox.say(post.clone(), complaint(&error));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UPLOAD: &str = r#"[Telegram]{"command":"upload","path":"a"}"#;

    #[test]
    fn only_a_whole_line_outside_fences_is_a_directive() {
        let ordinary =
            format!(" {UPLOAD}\n{UPLOAD} and\n[Telegram] {{}}\n[Telegram]{{oops\n```\n{UPLOAD}\n\n\n\n```\n");
        assert_eq!(extract(&ordinary), (ordinary.clone(), Vec::new()));
        let (kept, found) = extract(&format!("a\n\n{UPLOAD} \r\n\n[Telegram]{{\"path\":1}}\n\nb\n{UPLOAD}"));
        assert_eq!((kept.as_str(), found.len(), found[0].path.as_str()), ("a\n\nb", 3, "a"));
    }

    #[test]
    fn the_briefings_own_lines_do_nothing() {
        let api = Api::new("http://127.0.0.1:9", "1:a").unwrap();
        let (_, found) = extract(&(usage("") + "\n" + &download_line("real")));
        assert_eq!(found.len(), 4);
        assert!(run(&api, None, found).is_empty());
    }

    #[test]
    fn no_file_moves_without_a_project_to_stay_in() {
        let effects = run(&Api::new("http://127.0.0.1:9", "1:a").unwrap(), None, extract(UPLOAD).1);
        assert!(matches!(&effects[..], [Effect::Failed(why)] if why.message.contains("project is not known")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_other_line_stays(lines in prop::collection::vec(prop::option::of("[a-z\\[\\]{}é]{1,9}"), 0..8)) {
            let answer: Vec<_> = lines.iter().map(|it| it.as_deref().unwrap_or(UPLOAD)).collect();
            let (kept, found) = extract(&answer.join("\n"));
            prop_assert_eq!(kept, lines.iter().flatten().cloned().collect::<Vec<_>>().join("\n"));
            prop_assert_eq!(found.len(), lines.iter().filter(|it| it.is_none()).count());
        }
    }
}
