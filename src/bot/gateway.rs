//! What the pipe and other programs may ask of the bot.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Bot;
use super::parcels::Parcel;
pub use super::recorder::{Line, Role};
use crate::error::{Error, Result};
use crate::opencode::{RequestId, SessionId};
use crate::project::address::Address;
use crate::project::{Project, ProjectSession, servers};
use crate::runner::gateway::{Route, read};
use crate::runner::{Core, Health, Remote};
use crate::store::Blob;
use crate::telegram::Place;

pub const FORWARD: &str = "/forward";
pub const RECORDING: &str = "/recording";
pub const ERASE: &str = "/erase";
pub const IS_SHOWN: &str = "/is-shown";

pub(super) const ROUTES: &[Route] = &[
    Route("/send", send),
    Route(FORWARD, forward),
    Route(RECORDING, recording),
    Route(ERASE, erase),
    Route(IS_SHOWN, is_shown),
];

#[derive(Serialize, Deserialize)]
pub struct Forward {
    pub text: String,
    pub origin: Source,
}

/// Where the pipe has sent a prompt.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// Absent on a server that is no project of ours.
    pub project: Option<Project>,
    pub url: String,
    pub session: Option<SessionId>,
}

#[derive(Deserialize)]
struct Send {
    text: String,
    server: String,
}

/// The Node trio's route, which also hands over the recording.
fn send(remote: &Remote, body: &[u8]) -> Result<Value> {
    let Send { text, server } = read(body)?;
    let address = Address::parse(&server)?;
    let served = servers::all()?.into_iter().find(|it| it.server.endpoint().url == address.endpoint.url);
    let only = served.and_then(|it| match (it.server.directory(), &it.directories[..]) {
        ("", [only]) => Project::containing(only),
        ("", _) => None,
        (own, _) => Project::containing(own),
    });
    let source = Source { project: address.project()?.or(only), url: address.endpoint.url, session: None };
    let text = Blob::of_text(text);
    let lines = remote.line::<Bot>().call(move |bot, core| {
        bot.forward(core, &source, text)?;
        let (numbers, lines): (Vec<_>, Vec<_>) = bot.recording_for(&source).into_iter().unzip();
        bot.recorder.erase(&numbers);
        Result::Ok(lines)
    })??;
    Ok(json!({"buffered": lines}))
}

fn forward(remote: &Remote, body: &[u8]) -> Result<Value> {
    let Forward { text, origin } = read(body)?;
    let text = Blob::of_text(text);
    remote.line::<Bot>().call(move |bot, core| bot.forward(core, &origin, text))?.map(|()| Value::Null)
}

/// It stays until the caller has printed it, and has it erased.
fn recording(remote: &Remote, body: &[u8]) -> Result<Value> {
    let source: Source = read(body)?;
    remote.line::<Bot>().call(move |bot, _| match &bot.health {
        Health::Failed(why) => Err(Error::failed(why)),
        _ => Ok(json!(bot.recording_for(&source))),
    })?
}

fn erase(remote: &Remote, body: &[u8]) -> Result<Value> {
    let numbers: Vec<u64> = read(body)?;
    remote.line::<Bot>().call(move |bot, _| bot.recorder.erase(&numbers)).map(|()| Value::Null)
}

fn is_shown(remote: &Remote, body: &[u8]) -> Result<Value> {
    let request: RequestId = read(body)?;
    remote.line::<Bot>().call(move |bot, _| json!(bot.cards.has(&request) && !matches!(bot.health, Health::Failed(_))))
}

impl Bot {
    fn follower_of(&self, source: &Source) -> Option<Place> {
        let own = source.session.as_ref().and_then(|it| self.place_of(it));
        own.or_else(|| self.owner_of(&source.project.as_ref()?.root))
    }

    fn recording_for(&self, source: &Source) -> Vec<(u64, Line)> {
        self.follower_of(source).map(|place| self.recorder.recording(place)).unwrap_or_default()
    }

    fn forward(&mut self, core: &mut Core, source: &Source, text: Blob) -> Result<()> {
        let (place, Source { project, url, session }) = (self.follower_of(source), source.clone());
        let followed = place.and_then(|it| self.conversations.table.get(&it)).map(|it| it.session.clone());
        let session = project.clone().zip(session).map(|(project, id)| ProjectSession { project, id }).or(followed);
        let held_for = project.as_ref().map_or(url, |it| it.root.clone());
        let parcel = Parcel::forwarded(text, project, session);
        match place {
            Some(place) => self.parcels.send(core, place, parcel),
            None => self.hold_forwarded(core, held_for, parcel)?,
        }
        Ok(())
    }
}
