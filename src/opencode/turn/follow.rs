//! Follows a submitted prompt to its end.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::family::Family;
use super::verdict::{self, Answer, Reading};
use super::{Input, Progress, Ticket};
use crate::channel::Receiver;
use crate::error::{Error, Kind, Result};
use crate::opencode::{Activity, Change, Event, Generation, MessageId, RequestId, Server, SessionId, StepEnd};

const SOON: Duration = Duration::from_millis(40);
const FIRST_SILENCE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// How long an accepted prompt may leave its session idle.
const START_PATIENCE: Duration = Duration::from_secs(30);
const COMMAND_PATIENCE: Duration = Duration::from_secs(3);
/// OpenCode 1 reports idle just before it stores how the last step ended.
const STORE_PATIENCE: Duration = Duration::from_secs(1);
/// A local port that refuses has lost its server; any other trouble may be the network's.
const DEATH_PATIENCE: Duration = Duration::from_secs(3);
const NETWORK_PATIENCE: Duration = Duration::from_secs(60);

pub struct Follower<'a> {
    server: &'a Server,
    session: &'a SessionId,
    ticket: &'a Ticket,
    family: Family,
    report: &'a mut dyn FnMut(Progress),
    is_delivered: bool,
    steps: Vec<MessageId>,
    /// The step whose text has been seen from its start, without a gap.
    streaming: Option<MessageId>,
    open_requests: Vec<RequestId>,
    /// Some failures are told only in an event.
    failure: Option<String>,
    has_stopped: bool,
    is_cancelled: bool,
    idle_since: Option<Instant>,
    lost_since: Option<Instant>,
}

impl<'a> Follower<'a> {
    pub fn new(
        server: &'a Server,
        session: &'a SessionId,
        ticket: &'a Ticket,
        family: Family,
        report: &'a mut dyn FnMut(Progress),
    ) -> Follower<'a> {
        Follower {
            server,
            session,
            ticket,
            family,
            report,
            is_delivered: false,
            steps: Vec::new(),
            streaming: None,
            open_requests: Vec::new(),
            failure: None,
            has_stopped: false,
            is_cancelled: false,
            idle_since: None,
            lost_since: None,
        }
    }

    pub fn follow(mut self, inputs: &Receiver<Input>) -> Result<Answer> {
        let mut silence = FIRST_SILENCE;
        let mut next_look = Instant::now() + silence;
        loop {
            let must_look = match inputs.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(Input::Event(event)) => self.take(event),
                Ok(Input::Cancel) => !std::mem::replace(&mut self.is_cancelled, true),
                Ok(Input::Locked(_)) => false,
                Err(_) => {
                    silence = (silence * 2).min(LONGEST_SILENCE);
                    true
                }
            };
            if !must_look && Instant::now() < next_look {
                continue;
            }
            match self.look() {
                Ok(Some((end, reading))) => return self.conclude(end, reading),
                Ok(None) => self.lost_since = None,
                Err(error) => self.bear(error)?,
            }
            let unsettled =
                self.lost_since.or(self.idle_since).map(|since| (since.elapsed() / 4).clamp(SOON, FIRST_SILENCE));
            next_look = Instant::now() + unsettled.unwrap_or(if self.is_cancelled { SOON } else { silence });
        }
    }

    /// Passes on what an event shows, and says whether to look at the server.
    fn take(&mut self, event: Event) -> bool {
        let Event::Session(session, change) = event else {
            self.streaming = None;
            return true;
        };
        if session != *self.session {
            // If the server cannot be asked just now, the next look finds any request.
            let mut is_family = || self.is_delivered && self.family.includes(self.server, &session).unwrap_or(false);
            match change {
                Change::Activity(activity @ (Activity::Tool { .. } | Activity::Retry { .. })) if is_family() => {
                    (self.report)(Progress::Activity(activity));
                }
                Change::RequestsChanged => return is_family(),
                _ => {}
            }
            return false;
        }
        match change {
            Change::Delivered(mark) if mark == self.ticket.mark => (self.is_delivered, self.failure) = (true, None),
            Change::Failed(reason) => {
                self.failure.get_or_insert(reason);
                return true;
            }
            Change::Stopped => {
                self.has_stopped = self.is_delivered;
                return true;
            }
            Change::MaybeAnswered | Change::RequestsChanged | Change::Deleted => return true,
            Change::StepStarted(step) if self.is_delivered => {
                self.steps.push(step.clone());
                (self.streaming, self.failure, self.has_stopped) = (Some(step), None, false);
            }
            Change::Activity(Activity::Text { step, .. } | Activity::Reasoning { step, .. })
                if self.streaming.as_ref() != Some(&step) => {}
            Change::Activity(activity) if self.is_delivered => (self.report)(Progress::Activity(activity)),
            _ => {}
        }
        false
    }

    /// Reads the truth from the server, and gives the turn's end if it has come.
    fn look(&mut self) -> Result<Option<(StepEnd, Reading)>> {
        let mut reading = self.read()?;
        if let Some(end) = reading.end.take() {
            return Ok(Some((end, reading)));
        }
        if self.is_cancelled && !reading.is_delivered && self.server.withdraw(self.session, &self.ticket.mark)? {
            return Ok(Some((StepEnd::Aborted, reading)));
        }
        let busy = self.server.busy()?;
        if !busy.contains(self.session) {
            return self.judge_idle();
        }
        self.idle_since = None;
        if self.is_cancelled && reading.is_delivered {
            self.server.abort(self.session)?;
            self.has_stopped = true;
        } else if reading.is_delivered {
            self.update_requests(&reading, &busy)?;
        }
        Ok(None)
    }

    /// The session is idle, so the turn has either ended or not begun.
    fn judge_idle(&mut self) -> Result<Option<(StepEnd, Reading)>> {
        let mut reading = self.read()?;
        let idle_for = self.idle_since.get_or_insert_with(Instant::now).elapsed();
        let end = match (reading.end.take(), reading.last_end(), self.failure.clone()) {
            (Some(end), ..) => end,
            (_, None | Some(StepEnd::Running | StepEnd::Continues), Some(reason)) => StepEnd::Failed(reason),
            (_, Some(StepEnd::Running), _) if idle_for < STORE_PATIENCE => return Ok(None),
            (_, Some(end), _) => end.clone(),
            (_, None, _) if self.has_stopped => StepEnd::Aborted,
            (_, None, _) if idle_for > COMMAND_PATIENCE && self.may_start_no_turn() => StepEnd::Final,
            (_, None, _) if idle_for > START_PATIENCE => StepEnd::Failed("OpenCode never started it".into()),
            (_, None, _) => return self.server.wake(self.session, None).map(|()| None),
        };
        // The session may have started between the two reads.
        if reading.last_end() == Some(&StepEnd::Running) && self.server.busy()?.contains(self.session) {
            return Ok(None);
        }
        Ok(Some((end, reading)))
    }

    /// A command of one of OpenCode 2's plugins can do its work without the model.
    fn may_start_no_turn(&self) -> bool {
        self.ticket.is_command && self.server.generation == Generation::TWO
    }

    fn read(&mut self) -> Result<Reading> {
        // The steps, the prompt, and the mark that OpenCode 2 leaves when it stops.
        let expected = self.steps.len() + 1 + usize::from(self.server.generation == Generation::TWO);
        let reading = self.ticket.read(self.server, self.session, expected)?;
        self.is_delivered |= reading.is_delivered;
        Ok(reading)
    }

    fn update_requests(&mut self, reading: &Reading, busy: &HashSet<SessionId>) -> Result<()> {
        let mut ours = Vec::new();
        for request in self.server.requests()? {
            // OpenCode 1 goes on listing the requests of aborted turns.
            let is_current =
                |step: &MessageId| self.steps.contains(step) || reading.steps.iter().any(|(id, _)| id == step);
            let is_live = match request.session == *self.session {
                true => request.step.as_ref().is_none_or(is_current),
                false => busy.contains(&request.session),
            };
            if is_live && self.family.includes(self.server, &request.session)? {
                ours.push(request);
            }
        }
        for settled in self.open_requests.extract_if(.., |id| !ours.iter().any(|request| request.id == *id)) {
            (self.report)(Progress::Settled(settled));
        }
        for request in ours {
            if !self.open_requests.contains(&request.id) {
                self.open_requests.push(request.id.clone());
                (self.report)(Progress::Asked(request));
            }
        }
        Ok(())
    }

    /// Puts up with a lost connection for a while.
    fn bear(&mut self, error: Error) -> Result<()> {
        let is_dead = error.kind == Kind::Unreachable && self.server.endpoint().local_port().is_some();
        let lost_for = self.lost_since.get_or_insert_with(Instant::now).elapsed();
        match error.kind {
            Kind::NotFound => {
                // OpenCode 1 goes on running a deleted session. OpenCode 2 refuses this, having stopped it.
                let _ = self.server.abort(self.session);
                Err(Error::failed(format!("session {} was deleted during the turn", self.session)))
            }
            _ if lost_for < if is_dead { DEATH_PATIENCE } else { NETWORK_PATIENCE } && error.is_connection() => Ok(()),
            kind => {
                Err(Error::new(if is_dead { Kind::CutOff } else { kind }, format!("the turn was cut off: {error}")))
            }
        }
    }

    fn conclude(self, end: StepEnd, reading: Reading) -> Result<Answer> {
        let error = match verdict::fault(end) {
            None => {
                // OpenCode 1 aborts a sub-agent first, so its parent may still finish, with the request left open.
                if self.is_cancelled {
                    self.server.close(self.session)?;
                }
                return Ok(reading.into_answer());
            }
            Some(_) if self.is_cancelled => Error::new(Kind::Cancelled, "the turn was aborted"),
            Some(error) => error,
        };
        let tidy = || {
            if !reading.is_delivered {
                return self.server.withdraw(self.session, &self.ticket.mark).map(drop);
            }
            self.server.close(self.session)?;
            if self.is_cancelled { self.server.wake(self.session, Some(&self.ticket.mark)) } else { Ok(()) }
        };
        Err(match tidy() {
            Ok(()) => error,
            Err(more) => Error::new(error.kind, format!("{error} (and could not be closed: {more})")),
        })
    }
}
