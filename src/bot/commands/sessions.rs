//! Listing, switching, making and renaming sessions.

use super::parse::{after_keyword, session_id, unquoted};
use super::{the_one, usage};
use crate::bot::visit::{Ending, Visit, say, then};
use crate::calendar::Date;
use crate::error::{Result, fail, if_found};
use crate::opencode::{NewSession, Server, Session, SessionId, sessions};
use crate::project::{Connection, Project, ProjectSession};
use crate::telegram::Formatted;
use crate::{log, text};

const MOST_LISTED: usize = 50;
const DAY_MS: u64 = 24 * 3_600_000;

fn listing(server: &Server, active: &SessionId) -> Result<Vec<Session>> {
    let mut listed = sessions::newest(server, MOST_LISTED)?;
    if !listed.iter().any(|it| it.id == *active) {
        listed.truncate(MOST_LISTED - 1);
        listed.extend(if_found(server.session(active))?);
    }
    Ok(listed)
}

pub fn sessions(visit: &Visit, arguments: &str) -> Result<Ending> {
    if !arguments.is_empty() {
        return session(visit, arguments);
    }
    let active = &visit.conversation()?.session;
    let listed = listing(&visit.server(active)?, &active.id)?;
    let (now, mut words, mut choices, mut last_heading) =
        (text::now_ms(), Formatted::default(), Vec::new(), String::new());
    for (number, session) in (1..).zip(&listed) {
        let (heading, time) = heading_and_time(session.updated, now);
        if heading != last_heading {
            words = words.text("\n").bold(&heading).text("\n");
            last_heading = heading;
        }
        let (mark, name) = (if session.id == active.id { "▶" } else { "🔌" }, text::one_line(&session.name, 60));
        words = words.code(format!("{mark} {number} [{time}] – {name}")).text("\n");
        choices.push((format!("{mark} {number} {name}"), format!("/session {}", session.id)));
    }
    then(move |scene| {
        scene.bot.conversations.listings.insert(scene.said.place, listed.into_iter().map(|it| it.id).collect());
        let post = scene.reply().choices(choices);
        scene.bot.outbox.say(post, words.text("\nPick one, or use /session N or /session new."));
        Ok(())
    })
}

fn heading_and_time(then: u64, now: u64) -> (String, String) {
    let date = Date::local(then);
    let time = format!("{:02}:{:02}", date.hour, date.minute);
    match now.saturating_sub(then) / DAY_MS {
        _ if date.day_only() == Date::local(now).day_only() => ("Today".into(), time),
        0..7 => (format!("{} {}", date.weekday(), date.day_only()), time),
        _ => (format!("{}-{:02}", date.year, date.month), format!("{:02}/{:02} - {time}", date.day, date.month)),
    }
}

pub fn session(visit: &Visit, arguments: &str) -> Result<Ending> {
    if let Some(name) = after_keyword(arguments, "new") {
        return new(visit, unquoted(name));
    }
    if let Some(name) = after_keyword(arguments, "rename") {
        return rename(visit, unquoted(name));
    }
    let active = &visit.conversation()?.session;
    let server = visit.server(active)?;
    let name = unquoted(after_keyword(arguments, "switch").unwrap_or(arguments));
    if name.is_empty() {
        return Err(usage("session"));
    }
    let by_id = match name.parse::<usize>() {
        Ok(number) => numbered(visit, &server, &active.id, number)?,
        Err(_) => Some(session_id(name)).filter(|it| it.0.starts_with("ses_")),
    };
    let found = match by_id {
        Some(id) => server.session(&id)?,
        None => {
            let all = sessions::all(&server)?;
            the_one("session", name, text::matching(&all, name, |it| &it.name), &|it| {
                format!("{} ({})", it.name, it.id)
            })?
            .clone()
        }
    };
    if ProjectSession::of(&found).project.root != active.project.root && found.directory != active.project.directory {
        fail!("that session belongs to {0}; use /server {0} first", found.directory);
    }
    switch(visit, &server, found, "✅ Session: ")
}

fn rename(visit: &Visit, name: &str) -> Result<Ending> {
    let session = visit.session()?;
    if name.is_empty() {
        return Err(usage("session"));
    }
    visit.server(&session)?.rename(&session.id, name)?;
    visit.line.post(move |bot, _| bot.summaries.forget(&session.id));
    say(Formatted::plain("✅ The session is now called ").bold(name))
}

/// As the list that was last shown there has it.
fn numbered(visit: &Visit, server: &Server, active: &SessionId, number: usize) -> Result<Option<SessionId>> {
    let place = visit.said.place;
    let shown = visit.line.call(move |bot, _| bot.conversations.listings.get(&place).cloned())?;
    let ids = shown.map_or_else(|| listing(server, active).map(|it| it.into_iter().map(|it| it.id).collect()), Ok)?;
    Ok(number.checked_sub(1).and_then(|at| ids.get(at)).cloned())
}

pub fn new(visit: &Visit, name: &str) -> Result<Ending> {
    let conversation = visit.conversation()?;
    let server = visit.server(&conversation.session)?;
    visit.begin_once()?;
    let new = NewSession { title: Some(name).filter(|it| !it.is_empty()), is_side_job: !conversation.is_owner };
    switch(visit, &server, server.create_session(&new)?, "✅ New session: ")
}

pub fn fork(visit: &Visit, name: &str) -> Result<Ending> {
    let original = &visit.session()?;
    if original.project.root != visit.conversation()?.root() {
        fail!("that session belongs to {0}; use /server {0} first", original.project.root);
    }
    let server = visit.server(original)?;
    visit.refuse_if_busy(original)?;
    visit.begin_once()?;
    let mut copy = server.fork(&original.id)?;
    if !unquoted(name).is_empty() {
        copy.name = unquoted(name).into();
        server.rename(&copy.id, &copy.name)?;
    }
    switch(visit, &server, copy, "✅ Forked. You are now in ")
}

fn switch(visit: &Visit, server: &Server, session: Session, opening: &str) -> Result<Ending> {
    let conversation = visit.conversation()?;
    let project = Project { directory: session.directory.clone(), root: conversation.root().into() };
    if conversation.is_owner {
        show(&server.at(&session.directory), &session);
    }
    let words = Formatted::plain(opening).bold(&session.name);
    then(move |scene| {
        scene.conversation()?;
        scene.say(words);
        scene.bot.bind(
            scene.core,
            scene.said.place,
            &ProjectSession { project, id: session.id.clone() },
            Some(&session),
        )
    })
}

/// The chat works without the TUI, so a failure is only logged.
pub fn show(server: &Server, session: &Session) {
    let moved = Connection::over(server.clone()).show(session);
    moved.unwrap_or_else(|why| log::warn(format!("the TUI could not be moved to {}: {why}", session.id)));
}
