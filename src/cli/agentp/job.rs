//! The part of a call that talks to OpenCode. It runs on a thread of its own, so that it can be interrupted.

use super::bridge::Bridge;
use super::options::{Options, SessionChoice};
use crate::bot::gateway::Source;
use crate::error::Result;
use crate::launch::mcp;
use crate::opencode::turn::{Answer, Order, Progress, Turn};
use crate::opencode::{NewSession, Origin, Prompt, Server, Session, catalog, sessions};
use crate::project::Connection;
use crate::text;

pub enum News {
    Note(String),
    Chosen(Server, Box<Session>),
    Bridged(Box<Bridge>),
    Progress(Progress),
}

pub fn run(options: &Options, prompt: Prompt, mut turn: Turn, is_person: bool, tell: &dyn Fn(News)) -> Result<Answer> {
    let note = |line| tell(News::Note(line));
    let connection = Connection::open(&options.target, &note, is_person)?;
    let (mut server, mut _watcher) = (connection.server.clone(), turn.watch(&connection.server));
    let settings = catalog::check(&server, &options.settings)?;
    if let Some((typed, found)) =
        options.settings.model.as_ref().zip(settings.model.as_ref()).filter(|(typed, found)| typed != found)
    {
        note(format!("Note: {typed} is {found}"));
    }
    let session = turn.choose(|| match &options.session {
        SessionChoice::Default => sessions::default_or_new(&server),
        SessionChoice::Named(name) => sessions::named(&server, name),
        SessionChoice::NamedOrNew(title) => sessions::titled_or_new(&server, title),
        SessionChoice::Fresh => {
            server.create_session(&NewSession { title: Some(&text::one_line(&prompt.text, 50)), is_side_job: true })
        }
    })?;
    if let Some(other) = connection.busy_elsewhere(&session.id)? {
        (_watcher, server) = (turn.watch(&other), other);
    }
    mcp::prepare(&server, &session.id)?;
    if let Err(error) = connection.show(&session) {
        note(format!("The TUI could not be moved to this session: {error}"));
    }
    let id = session.id.clone();
    let source = Source {
        project: connection.project().cloned(),
        url: server.endpoint().url.clone(),
        session: Some(id.clone()),
    };
    let bridge = Bridge::open(options, source)?;
    // The bot must not tell of an answer that it is handed anyway, or that is kept from it.
    let origin = if bridge.is_some() || options.forwarding == Some(false) { Origin::Private } else { Origin::Desk };
    if let Some(bridge) = bridge {
        tell(News::Bridged(bridge.into()));
    }
    tell(News::Chosen(server.clone(), session.into()));
    let order = Order { session: id.clone(), prompt, settings, origin };
    let outcome = turn.run(&server, order, &mut |progress| tell(News::Progress(progress)));
    outcome.map_err(|error| connection.after_failure(&turn, &id, error))
}
