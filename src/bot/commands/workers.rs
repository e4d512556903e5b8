//! Sessions that work in the background.

use std::cell::RefCell;
use std::path::Path;

use super::parse::{after_keyword, first_value, first_word, flag_name, session_id, unquoted};
use super::{choices, projects, the_one, usage};
use crate::bot::conversations::Notify;
use crate::bot::outbox::Post;
use crate::bot::visit::{Ending, Visit, say, tell, then};
use crate::error::{Result, fail};
use crate::launch::{self, Launched, Plan, Stop, mcp};
use crate::opencode::access::McpStatus;
use crate::project::{self, Project, ProjectSession};
use crate::telegram::{Formatted, Place};
use crate::{config, log, text};

pub fn launch(visit: &Visit, arguments: &str) -> Result<Ending> {
    let plan = plan(visit, arguments)?;
    visit.begin_once()?;
    let (here, api) = (visit.said.place, &visit.settings.api);
    let chat = visit.line.call(move |bot, _| bot.chats.current_id(here.chat))?;
    // First, so that it is there for the session's first question. Without the right to make one, this chat will do.
    let has_topics = visit.said.is_forum || (!chat.is_group() && visit.me.has_topics_enabled);
    let topic = has_topics.then(|| api.create_topic(chat, &text::one_line(&plan.prompt.text, 50)).ok()).flatten();
    let notes = RefCell::new(String::new());
    let note = |line: String| notes.borrow_mut().push_str(&format!("\n{line}"));
    let Launched { record, .. } = launch::start(&plan, &note).inspect_err(|_| {
        if let Some(topic) = topic {
            // If it stays, it is only an empty topic.
            let _ = api.delete_topic(chat, topic);
        }
    })?;
    let words = Formatted::plain("🚀 Launched ").bold(&record.title).text(" in ").code(&record.directory);
    let words = words.text("\n").code(&record.id.0).text(notes.into_inner());
    let session = ProjectSession { project: record.project(), id: record.id };
    then(move |scene| {
        let (post, bot) = (scene.reply().about(Some(session.clone())), &mut *scene.bot);
        let Some(thread) = topic else {
            bot.outbox.say(post, words);
            bot.conversations.note_launch(session.id, here);
            return Ok(());
        };
        let own = Place { thread: Some(thread), ..here };
        bot.outbox.say(Post::to(own).silent().about(Some(session.clone())), words.clone());
        bot.outbox.say(post, words.text("\nIt has a topic of its own."));
        bot.bind(scene.core, own, &session, None)
    })
}

fn plan(visit: &Visit, mut rest: &str) -> Result<Plan> {
    let (mut plan, mut model, mut project) = (Plan { wants_tab: true, ..Plan::default() }, None, None);
    loop {
        let (word, after) = first_word(rest);
        let Some(flag) = flag_name(word).filter(|it| !it.is_empty()) else {
            let (name, after) = first_value(rest);
            if project.is_some() || after.is_empty() {
                break;
            }
            let Some(named) = named_project(visit, name)? else { break };
            (project, rest) = (Some(named), after);
            continue;
        };
        let (flag, (value, after)) = match flag.split_once('=') {
            Some((flag, value)) => (flag, (unquoted(value), after)),
            None => (flag, first_value(after)),
        };
        match &*flag.to_lowercase() {
            "worktree" => plan.worktree = Some(value.into()),
            "model" => model = Some(value),
            "agent" => plan.settings.agent = Some(value.into()),
            "mcp" => plan.mcp.push(value.into()),
            _ => fail!("/launch has no option --{flag}; see /help launch"),
        }
        rest = after;
    }
    if rest.is_empty() {
        return Err(usage("launch"));
    }
    let project = project.map_or_else(|| visit.session().map(|it| Project::rooted_at(&it.project.root)), Ok)?;
    if let Some(model) = model {
        plan.settings.model = Some(choices::loosely(&project::reach(&project, &log::info)?.server.models()?, model)?);
    }
    (plan.target.directory, plan.prompt.text) = (Some(project.directory.into()), rest.into());
    Ok(plan)
}

/// Only a whole name counts, since the word may as well begin the prompt.
fn named_project(visit: &Visit, name: &str) -> Result<Option<Project>> {
    let roots = projects::known(visit)?;
    let found = projects::named(&roots, name);
    if !found.is_empty() {
        return Ok(Some(Project::rooted_at(the_one("server", name, found, &String::clone)?)));
    }
    let below_root = projects::below_root(visit, name).ok().filter(|it| Path::new(it).is_dir());
    if below_root.is_none() && name.starts_with(['/', '~']) && config::expand_tilde(name).is_dir() {
        fail!("{name} is neither a known project nor below TGAGENTP_ROOT; /servers lists the known ones");
    }
    Ok(below_root.map(|it| Project::rooted_at(&it)))
}

pub fn kill(visit: &Visit, id: &str) -> Result<Ending> {
    let own_topic = visit.conversation.as_ref().filter(|it| !it.is_owner).map(|it| &it.session);
    let id = match (unquoted(id), visit.trace.session.as_ref().or(own_topic)) {
        ("", Some(session)) => session.id.clone(),
        ("", None) => fail!(
            "ℹ️ Usage: /kill ID, or /kill as a reply to one of the session's messages. To stop a turn, use /cancel."
        ),
        (typed, _) => session_id(typed),
    };
    // A session that cannot be reached keeps its queue.
    let found = launch::find::session(&id, &log::info)?;
    let (doomed, place) = (id.clone(), visit.said.place);
    let dropped = visit.line.call(move |bot, core| {
        let dropped = core.queue_of(&doomed).count();
        // Each would start as soon as the turn before it is aborted.
        let waiting: Vec<_> = core.jobs_of(&doomed).filter(|(_, it)| !it.has_started()).map(|(id, _)| id).collect();
        for job in waiting {
            bot.withdraw(core, job, place);
        }
        bot.killed.insert(doomed);
        dropped
    })?;
    let killed = launch::kill(&found);
    then(move |scene| {
        if dropped > 0 {
            scene.say(format!("🧹 Dropped {dropped} queued."));
        }
        if killed.is_err() {
            scene.bot.killed.remove(&id);
            return killed;
        }
        scene.bot.conversations.table.remove_where(|_, it| it.session.id == id && !it.is_owner);
        scene.say(Formatted::plain("🗑 Killed ").bold(found.session.name).text(". Its files stay."));
        Ok(())
    })
}

pub fn mcp(visit: &Visit, arguments: &str) -> Result<Ending> {
    let session = visit.session()?;
    let server = visit.server(&session)?;
    if let Some(name) = after_keyword(arguments, "enable").filter(|it| !it.is_empty()) {
        mcp::enable(&server, &session.id, &mcp::resolve(&server, &[unquoted(name).into()])?, &Stop::default())?;
        return say(format!("✅ The session has the tools of {name} from its next turn."));
    }
    if let Some(name) = after_keyword(arguments, "disable").filter(|it| !it.is_empty()) {
        mcp::disable(&server, &session.id, unquoted(name))?;
        return say(format!("✅ The session no longer has the tools of {name}."));
    }
    if !arguments.is_empty() && !arguments.eq_ignore_ascii_case("list") {
        return Err(usage("mcp"));
    }
    let (mut words, mut choices) = (String::new(), Vec::new());
    for mcp::Listed { name, status, is_enabled } in mcp::list(&server, &session.id)? {
        words += &match status {
            McpStatus::Failed(why) => format!("❌ {name}: {why}\n"),
            McpStatus::Starting => format!("⏳ {name}: starting\n"),
            _ if is_enabled => format!("✅ {name}: enabled\n"),
            _ => format!("⚪ {name}: disabled\n"),
        };
        let verb = if is_enabled { "Disable" } else { "Enable" };
        choices.push((format!("{verb} {name}"), format!("/mcp {verb} {name}")));
    }
    tell(
        Some(session),
        if words.is_empty() { "ℹ️ The project has no MCP server.".into() } else { words.into() },
        choices,
    )
}

pub fn notify(_: &Visit, typed: &str) -> Result<Ending> {
    let wanted = match &*typed.to_lowercase() {
        "" => None,
        "all" => Some(Notify::All),
        "launched" => Some(Notify::Launched),
        "off" => Some(Notify::Off),
        _ => return Err(usage("notify")),
    };
    then(move |scene| {
        let notify = wanted.unwrap_or(scene.bot.conversations.notify());
        scene.bot.conversations.choices.get_or_default(()).notify = notify;
        scene.core.follow_all(notify == Notify::All);
        scene.say(match notify {
            Notify::All => "🔔 Notices: all. You hear when any turn ends, also one from the desk.",
            Notify::Launched => "🔔 Notices: launched. You hear when a launched session ends.",
            Notify::Off => "🔕 Notices: off.",
        });
        Ok(())
    })
}
