//! The page: a front end for a phone's browser. It has a listener of its own, so a tunnel never exposes the gateway.
//!
//! `page/` is served as it is. It posts JSON to the routes in `requests.rs`, and learns of changes by long polling,
//! which asks less of a tunnel than a stream does.

mod actions;
pub mod address;
mod home;
mod live;
pub mod logins;
mod markdown;
mod mini_app;
mod requests;
mod session;
mod view;

use std::sync::Arc;

use serde_json::{Value, json};

use self::address::Address;
use self::live::Live;
use self::requests::Site;
use crate::bot::Bot;
use crate::error::{Error, Kind, Result};
use crate::listener::Serving;
use crate::log;
use crate::runner::gateway::{self, Route};
use crate::runner::{Core, FrontEnd, Health, Job, JobId, JobNews, Notice, Remote};
use crate::store::{Batch, Journal, Table};

/// Takes an `Address`, and gives a sign-in link.
pub const ON: &str = "/web/on";
pub const OFF: &str = "/web/off";

const NAME: &str = "web";
const MOST_FAILURES: usize = 100;
const MOST_RECEIPTS: usize = 200;

pub struct Web {
    state: State,
    live: Live,
    /// Jobs that failed, until the user has sent them again or dismissed them.
    failures: Table<JobId, (Job, String)>,
    /// The browser's keys of the latest prompts. It sends one again if our reply was lost.
    receipts: Table<JobId, String>,
}

enum State {
    Off,
    On { site: Arc<Site>, _serving: Serving },
    Unable(Error),
}

impl Web {
    /// The page is on if it was when the last runner ended.
    pub fn open(core: &Core, journal: &Journal) -> Result<Web> {
        let (failures, receipts) = (journal.table("web.failures")?, journal.table("web.receipts")?);
        let mut web = Web { state: State::Off, live: Live::new(), failures, receipts };
        if let Err(error) = address::stored().and_then(|it| it.map(|it| web.listen(core, it)).transpose()) {
            log::error(format!("the page is not served: {error}"));
            web.state = State::Unable(error);
        }
        web.tell_bot(core);
        Ok(web)
    }

    /// If there is one.
    fn tell_bot(&self, core: &Core) {
        let address = if let State::On { site, .. } = &self.state { Some(site.address()) } else { None };
        let url = address.filter(Address::is_secure).map(|it| it.url());
        core.remote.line().post(move |bot: &mut Bot, _| bot.set_app(url));
    }

    fn listen(&mut self, core: &Core, wanted: Address) -> Result<Arc<Site>> {
        if let State::On { site, .. } = &self.state
            && site.address().listen == wanted.listen
        {
            site.set_address(Address { port: site.address().port, ..wanted }.store()?);
            return Ok(site.clone());
        }
        let (listener, address) = wanted.bind()?;
        let site = Arc::new(Site::new(address, core.remote.line()));
        let answering = site.clone();
        self.state =
            State::On { _serving: listener.serve_strangers(move |it| answering.answer(it))?, site: site.clone() };
        Ok(site)
    }

    fn note_end(&mut self, id: JobId, job: &Job, error: &Error) {
        // The user has brought these two about.
        if job.owner == NAME && !matches!(error.kind, Kind::Cancelled | Kind::Refused) {
            self.failures.insert(id, (job.clone(), error.message.clone()));
            keep_newest(&mut self.failures, MOST_FAILURES);
        }
    }
}

impl FrontEnd for Web {
    fn name(&self) -> &'static str {
        NAME
    }

    fn notice(&mut self, core: &mut Core, notice: &Notice) {
        if let Notice::Job(id, JobNews::Ended(job, Err(error))) = notice {
            self.note_end(*id, job, error);
        }
        if matches!(self.state, State::On { .. }) {
            self.live.take(core, notice);
        }
    }

    fn act(&mut self, core: &mut Core) {
        self.live.wake_watchers(core);
    }

    fn save(&mut self, batch: &mut Batch) {
        batch.take(&mut self.failures);
        batch.take(&mut self.receipts);
    }

    fn health(&self) -> Health {
        match &self.state {
            State::Off => Health::Fine("off; `agentp web` turns it on".into()),
            State::On { site, .. } => Health::Fine(format!("on at {}", site.address().url())),
            State::Unable(error) => Health::Troubled(format!("{error}; then run `agentp web`")),
        }
    }

    /// Has the open pages ask, and be told why.
    fn note_stall(&mut self, _: Option<&Error>) {
        self.live.touch_all();
    }

    fn routes(&self) -> &'static [Route] {
        &[Route(ON, turn_on), Route(OFF, turn_off)]
    }
}

fn turn_on(remote: &Remote, body: &[u8]) -> Result<Value> {
    let wanted: Address = gateway::read(body)?;
    let site = remote.line().call(|web: &mut Web, core| web.listen(core, wanted).inspect(|_| web.tell_bot(core)))??;
    Ok(json!(site.invite()?))
}

fn turn_off(remote: &Remote, _: &[u8]) -> Result<Value> {
    remote.line().call(|web: &mut Web, core| {
        (web.state, web.live) = (State::Off, Live::new());
        web.tell_bot(core);
        Value::Null
    })
}

fn keep_newest<V>(table: &mut Table<JobId, V>, most: usize) {
    let newest_dropped = table.keys().rev().nth(most).copied();
    table.remove_where(|id, _| Some(*id) <= newest_dropped);
}
