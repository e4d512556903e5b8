//! One lasting watch on each server, and what was last read from it. An event only says when to read again.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::scanner::Scanner;
use super::{Core, Job, Notice, Remote, guarded};
use crate::error::Result;
use crate::log;
use crate::opencode::pending::{Pending, Survey, Worker};
use crate::opencode::{Change, Event, Request, RequestId, Server, SessionId, Watcher};
use crate::order::SortedMap;
use crate::project::ProjectSession;
use crate::project::servers::Running;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// That a job's session is busy is no news, and asking at once would slow a quick turn down.
const OWN_START_SURVEY: Duration = Duration::from_millis(200);
const SURVEY_RETRY: Duration = Duration::from_secs(1);
/// While something is running, in case the stream has lost an event.
const SURVEY_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Links {
    by_url: SortedMap<String, Link>,
    scanner: Scanner,
    has_scanned: bool,
    watches: u64,
}

struct Link {
    running: Running,
    stream: Stream,
    pause: Duration,
    /// Absent while a thread has it.
    survey: Option<Survey>,
    wish: Wish,
    /// Sessions for the next survey: one has failed, or they can wait until `unread_due`.
    unread: HashSet<SessionId>,
    unread_due: Option<Instant>,
    next_survey: Option<Instant>,
    /// Absent until the first survey.
    view: Option<View>,
    /// Answered through us, though a survey that was under way may still list them.
    answered: HashSet<RequestId>,
}

enum Stream {
    Watched {
        _watcher: Watcher,
        number: u64,
        is_connected: bool,
    },
    /// It is watched again only after a scan, since the port may have a new owner who must not get the password.
    Down {
        retry: Option<Instant>,
    },
}

/// What the next survey must cover.
#[derive(Default)]
struct Wish {
    everywhere: bool,
    requests: bool,
    sessions: HashSet<SessionId>,
}

#[derive(Default)]
struct View {
    workers: Vec<Worker>,
    requests: Vec<Pending>,
}

impl Links {
    pub fn new(remote: &Remote) -> Links {
        Links { by_url: SortedMap::default(), scanner: Scanner::start(remote.clone()), has_scanned: false, watches: 0 }
    }

    /// Servers share sessions but not what is running, so a busy session must be prompted where it is busy.
    pub fn server_busy_with(&self, session: &ProjectSession) -> Option<Server> {
        let link = self.by_url.values().find(|link| link.is_connected() && link.is_busy_with(&session.id))?;
        Some(link.running.server.at(&session.project.directory))
    }

    /// Where a job is to run, if that is known without asking.
    pub fn server_for(&self, job: &Job) -> Option<Server> {
        let preferred = job.server.as_ref().and_then(|url| self.by_url.get(url)).filter(|it| it.is_connected());
        self.server_busy_with(&job.session).or_else(|| preferred?.running.serving(&job.session.project))
    }

    /// An answer is known a moment before its server says that it is idle. The next survey has the last word.
    pub fn note_idle(&mut self, session: &SessionId) {
        for link in self.by_url.values_mut().filter(|it| it.is_busy_with(session)) {
            if let Some(view) = &mut link.view {
                view.workers.retain(|it| it.session.id != *session);
            }
            link.wish.sessions.insert(session.clone());
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Pending> {
        self.views().flat_map(|it| &it.requests)
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        self.by_url.values().filter_map(|it| it.view.as_ref())
    }
}

impl Link {
    fn new(running: Running) -> Link {
        Link {
            survey: Some(Survey::of(&running.server)),
            running,
            stream: Stream::Down { retry: None },
            pause: FIRST_PAUSE,
            wish: Wish::default(),
            unread: HashSet::new(),
            unread_due: None,
            next_survey: None,
            view: None,
            answered: HashSet::new(),
        }
    }

    fn is_connected(&self) -> bool {
        matches!(self.stream, Stream::Watched { is_connected: true, .. })
    }

    fn is_busy_with(&self, session: &SessionId) -> bool {
        self.view.iter().flat_map(|it| &it.workers).any(|it| it.session.id == *session)
    }
}

impl Core {
    /// The busy sessions of all servers, sub-agents included.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.links.views().flat_map(|it| &it.workers)
    }

    /// What waits for a person.
    pub fn requests(&self) -> impl Iterator<Item = &Pending> {
        self.links.requests().filter(|it| !self.modes.approves(it))
    }

    /// Whether a request of the server at this URL is really gone when `requests` lacks it.
    pub fn knows(&self, url: &str) -> bool {
        self.links.has_scanned && self.links.by_url.get(url).is_none_or(|it| it.view.is_some())
    }

    /// Whether `workers` covers every server on this machine. Another machine may be out of reach for days.
    pub fn knows_all(&self) -> bool {
        let is_known = |link: &Link| link.view.is_some() || link.running.server.endpoint().local_port().is_none();
        self.links.has_scanned && self.links.by_url.values().all(is_known)
    }

    pub fn is_connected(&self, url: &str) -> bool {
        self.links.by_url.get(url).is_some_and(Link::is_connected)
    }

    pub(super) fn look_for(&mut self, url: &str, request: Request) {
        let is_known = self.links.requests().any(|it| it.request.id == request.id);
        if let Some(link) = self.links.by_url.get_mut(url).filter(|_| !is_known) {
            link.wish.requests = true;
            link.wish.sessions.insert(request.session);
        }
    }

    pub(super) fn forget_request(&mut self, id: &RequestId) {
        for link in self.links.by_url.values_mut() {
            if let Some(view) = &mut link.view
                && let Some(at) = view.requests.iter().position(|it| it.request.id == *id)
            {
                view.requests.remove(at);
                link.answered.insert(id.clone());
                self.notices.push_back(Notice::ViewChanged);
            }
        }
    }

    /// Makes sure that a server which was just found is watched, and says whether its stream is open.
    pub(super) fn link_to(&mut self, server: &Server) -> bool {
        let url = &server.endpoint().url;
        if self.links.by_url.get(url).is_none_or(|it| it.running.server.endpoint() != server.endpoint()) {
            self.watch(Running { server: server.clone(), directories: vec![server.directory().into()] });
        }
        self.is_connected(url)
    }

    pub(super) fn take_scan(&mut self, found: Vec<Running>) {
        let (is_first, count) = (!std::mem::replace(&mut self.links.has_scanned, true), self.links.by_url.len());
        let is_listed = |url: &String| found.iter().any(|it| it.server.endpoint().url == *url);
        self.links.by_url.retain(|url, link| matches!(link.stream, Stream::Watched { .. }) || is_listed(url));
        if is_first || self.links.by_url.len() < count {
            self.notices.push_back(Notice::ViewChanged);
        }
        for running in found {
            self.watch(running);
        }
    }

    fn watch(&mut self, running: Running) {
        let url = running.server.endpoint().url.clone();
        let link = self.links.by_url.get_or_insert_with(url.clone(), || Link::new(running.clone()));
        if link.running.server.endpoint() != running.server.endpoint() {
            *link = Link::new(running);
            self.notices.push_back(Notice::ViewChanged);
        } else if link.running.directories != running.directories {
            (link.running.directories, link.wish.everywhere) = (running.directories, true);
        }
        if matches!(link.stream, Stream::Down { retry: None }) {
            self.links.watches += 1;
            let (remote, number) = (self.remote.clone(), self.links.watches);
            let deliver = move |event| {
                let url = url.clone();
                remote.post(move |hub| hub.core.take_event(&url, number, event));
            };
            let _watcher = Watcher::everywhere(&link.running.server, deliver);
            link.stream = Stream::Watched { _watcher, number, is_connected: false };
        }
    }

    fn take_event(&mut self, url: &str, watch: u64, event: Event) {
        let Some(link) = self.links.by_url.get_mut(url) else { return };
        let Stream::Watched { number, is_connected, .. } = &mut link.stream else { return };
        if *number != watch {
            return;
        }
        self.jobs.hint(url, &event);
        let is_own_start = matches!(&event, Event::Session(session, Change::Busy) if self.jobs.is_running_in(session));
        match event {
            Event::Connected => {
                log::debug(|| format!("watching {url}"));
                (*is_connected, link.wish.everywhere, link.next_survey) = (true, true, None);
                let server = link.running.server.clone();
                self.catch_up(server);
            }
            Event::Disconnected => {
                log::debug(|| format!("lost the events of {url}"));
                link.stream = Stream::Down { retry: Some(self.now + link.pause) };
                link.pause = (link.pause * 2).min(LONGEST_PAUSE);
            }
            Event::Session(session, change) => {
                link.pause = FIRST_PAUSE;
                link.wish.requests |= change == Change::RequestsChanged;
                let is_news = match change {
                    Change::Busy => !link.is_busy_with(&session),
                    _ => matches!(change, Change::Stopped | Change::Failed(_) | Change::RequestsChanged),
                };
                if is_news && is_own_start {
                    link.unread.insert(session.clone());
                    link.unread_due.get_or_insert(self.now + OWN_START_SURVEY);
                } else if is_news {
                    link.wish.sessions.insert(session.clone());
                }
                if change == Change::Deleted {
                    self.modes.table.remove(&session);
                }
                self.followed.take(&link.running.server, &session, &change, self.now);
                self.notices.push_back(Notice::Changed(session, change));
            }
        }
    }

    pub(super) fn tend_links(&mut self) {
        let mut links = std::mem::take(&mut self.links.by_url);
        for link in links.values_mut() {
            if let Stream::Down { retry } = &mut link.stream
                && retry.take_if(|at| self.is_due(*at)).is_some()
            {
                self.links.scanner.scan_now();
            }
            link.wish.everywhere |= link.next_survey.take_if(|at| self.is_due(*at)).is_some();
            if link.unread_due.take_if(|at| self.is_due(*at)).is_some() {
                link.wish.sessions.extend(link.unread.drain());
            }
            if link.is_connected() && (link.wish.everywhere || !link.wish.sessions.is_empty()) {
                self.start_survey(link);
            }
        }
        self.links.by_url = links;
    }

    fn start_survey(&mut self, link: &mut Link) {
        let Some(mut survey) = link.survey.take() else { return };
        let Wish { everywhere, requests, mut sessions } = std::mem::take(&mut link.wish);
        sessions.extend(link.unread.drain());
        if everywhere {
            survey.include(link.running.directories.clone());
        }
        let has_requests = !link.answered.is_empty() || link.view.as_ref().is_some_and(|it| !it.requests.is_empty());
        let (remote, server) = (self.remote.clone(), link.running.server.clone());
        self.spawn(move || {
            let view = guarded(|| {
                sessions.iter().try_for_each(|it| survey.include_session(it))?;
                let workers = survey.workers()?;
                let requests = if everywhere || requests || has_requests { survey.requests()? } else { Vec::new() };
                Ok(View { workers, requests })
            });
            remote.post(move |hub| hub.core.take_view(&server, survey, sessions, view));
        });
    }

    fn take_view(&mut self, server: &Server, survey: Survey, sessions: HashSet<SessionId>, view: Result<View>) {
        let link = self.links.by_url.get_mut(&server.endpoint().url);
        let Some(link) = link.filter(|it| it.running.server.endpoint() == server.endpoint()) else { return };
        link.survey = Some(survey);
        let mut view = match view {
            Ok(view) => view,
            Err(error) => {
                log::debug(|| format!("cannot read what is running: {error}"));
                link.unread.extend(sessions);
                link.next_survey = Some(self.now + SURVEY_RETRY);
                return;
            }
        };
        link.answered.retain(|id| view.requests.iter().any(|it| it.request.id == *id));
        view.requests.retain(|it| !link.answered.contains(&it.request.id));
        link.next_survey = (!view.workers.is_empty()).then(|| self.now + SURVEY_EVERY);
        link.view = Some(view);
        self.notices.push_back(Notice::ViewChanged);
    }
}
