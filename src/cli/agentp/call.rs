//! One call from start to end: it shows the job's news, deals with requests, and decides when to stop.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::bridge::{self, Bridge};
use super::interview::{Interview, Keyboard, Next};
use super::job::{self, News};
use super::options::Options;
use super::screen::Screen;
use crate::channel::{self, Receiver, Sender};
use crate::cli::print;
use crate::error::{Error, Kind, Result, fail, if_found};
use crate::opencode::turn::{Answer, Handle, Progress, Turn};
use crate::opencode::{Activity, Asks, Prompt, Reply, Request, Server, Session, ToolStatus};
use crate::{process, project, text, threads, tmux};

const REDRAW: Duration = Duration::from_millis(250);
const ABORT_PATIENCE: Duration = Duration::from_secs(15);

enum Message {
    News(News),
    Done(Result<Answer>),
    Stop(Error),
    Typed(Option<String>),
}

struct Call {
    options: Arc<Options>,
    sender: Sender<Message>,
    turn: Handle,
    screen: Screen,
    is_streaming: bool,
    /// Printed before the answer, once there is some.
    opening: String,
    chosen: Option<(Server, Box<Session>)>,
    /// With what is printed before the answer, apart from the recording.
    bridge: Option<(Box<Bridge>, String)>,
    is_submitted: bool,
    /// The open requests, each with the time when it was asked. The first is the one on the screen.
    open: Vec<(Interview, Instant)>,
    keyboard: Option<Keyboard>,
    /// Why we are stopping, and since when.
    stopping: Option<(Error, Instant)>,
}

pub fn run(options: Options, prompt: Prompt) -> Result<()> {
    let (sender, messages) = channel::new();
    let (options, turn) = (Arc::new(options), Turn::default());
    let mut call = Call {
        is_streaming: io::stdout().is_terminal() && !options.format.json && !options.format.code_only,
        opening: options.format.opening(&prompt.text),
        options: options.clone(),
        sender,
        turn: turn.handle(),
        screen: Screen::new(),
        chosen: None,
        bridge: None,
        is_submitted: false,
        open: Vec::new(),
        keyboard: None,
        stopping: None,
    };
    let send = call.messenger();
    process::on_stop_signal(move |signal| {
        send(Message::Stop(Error::new(
            if signal == libc::SIGINT { Kind::Interrupted } else { Kind::Cancelled },
            "interrupted",
        )));
    })?;
    let send = call.messenger();
    threads::spawn(move || {
        let job = || job::run(&options, prompt, turn, print::is_watched(), &|news| send(Message::News(news)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
        send(Message::Done(
            outcome.unwrap_or_else(|_| Err(Error::failed("agentp has a bug; please report the lines above"))),
        ));
    });
    let outcome = call.wait(&messages).and_then(|answer| call.deliver(&answer).map(|()| answer));
    call.screen.clear();
    let (answer, format) = (outcome?, call.options.format);
    if let Some((bridge, opening)) = call.bridge {
        bridge.finish(&call.options, opening + &text::with_final_newline(format.text(&answer)) + format.closing());
    }
    Ok(())
}

impl Call {
    fn messenger(&self) -> impl Fn(Message) + Send + 'static {
        let sender = self.sender.clone();
        // Nobody listens once the call is over.
        move |message| drop(sender.send(message))
    }

    fn wait(&mut self, messages: &Receiver<Message>) -> Result<Answer> {
        let began = Instant::now();
        loop {
            let deadline = self.deadline(began);
            let left = deadline.as_ref().map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(Instant::now()));
            let message = match deadline {
                Some((_, reason)) if left.is_zero() && self.goes_on_waiting(&reason) => None,
                Some((_, reason)) if left.is_zero() => Some(Message::Stop(reason)),
                // Before the prompt has left there is nothing to abort, unless the news of it is already on its way.
                _ if self.stopping.is_some() && !self.is_submitted => match messages.try_recv() {
                    Err(_) => return Err(self.stopped("nothing was sent")),
                    message => message.ok(),
                },
                _ => messages.recv_timeout(if self.screen.has_status() { left.min(REDRAW) } else { left }).ok(),
            };
            match message {
                Some(Message::Done(outcome)) => return self.conclude(outcome),
                Some(Message::Stop(reason)) if self.is_impatient(&reason) => {
                    return Err(self.stopped("OpenCode has not confirmed the abort, so the turn may still be running; `agentp sessions` shows whether it is"));
                }
                Some(Message::Stop(reason)) => self.stop(reason),
                Some(Message::News(news)) => self.show(news).unwrap_or_else(|error| self.stop(error)),
                Some(Message::Typed(line)) => self.take_line(line),
                None => {}
            }
            if self.keyboard.is_none() || self.open.is_empty() {
                self.screen.draw_status();
            }
        }
    }

    /// The next time at which to give up, and why.
    fn deadline(&self, began: Instant) -> Option<(Instant, Error)> {
        if let Some((reason, since)) = &self.stopping {
            return Some((*since + ABORT_PATIENCE, reason.clone()));
        }
        let timeout = self.options.timeout.map(|limit| {
            (
                began + limit,
                Error::new(Kind::TimedOut, format!("no answer within {} seconds (--timeout)", limit.as_secs_f64())),
            )
        });
        let unattended = self.open.first().filter(|_| self.keyboard.is_none()).zip(self.options.ask_patience);
        let unanswered = unattended.map(|((interview, since), patience)| {
            let (waited, wish) = (text::duration(patience.as_secs()), interview.request.summary());
            (
                *since + patience,
                Error::new(Kind::Refused, format!("in {waited}, nobody gave {wish}; answer in the TUI, or use --yolo")),
            )
        });
        timeout.into_iter().chain(unanswered).min_by_key(|(at, _)| *at)
    }

    /// A request that a chat shows gets another spell of patience. One that is gone was answered at the last moment.
    fn goes_on_waiting(&mut self, reason: &Error) -> bool {
        let is_unanswered = reason.kind == Kind::Refused && self.stopping.is_none();
        let is_gone = |request: &Request| {
            let listed = self.chosen.as_ref().and_then(|(server, _)| server.requests().ok());
            listed.is_some_and(|all| all.iter().all(|it| it.id != request.id))
        };
        match self.open.first_mut() {
            Some((interview, since)) if is_unanswered && bridge::shows(&interview.request.id) => {
                *since = Instant::now();
                true
            }
            Some((interview, _)) if is_unanswered && is_gone(&interview.request) => {
                self.next_request(None);
                true
            }
            _ => false,
        }
    }

    /// A second Ctrl-C or the end of our patience. `timeout` and shells send a signal twice, but at once.
    fn is_impatient(&self, reason: &Error) -> bool {
        let least = if reason.kind == Kind::Interrupted { Duration::from_secs(1) } else { ABORT_PATIENCE };
        self.stopping.as_ref().is_some_and(|(_, since)| since.elapsed() >= least)
    }

    fn stop(&mut self, reason: Error) {
        self.turn.cancel();
        self.open.clear();
        self.screen.set_status("stopping".into());
        self.stopping.get_or_insert((reason, Instant::now()));
    }

    fn stopped(&self, consequence: &str) -> Error {
        match &self.stopping {
            Some((reason, _)) => Error::new(reason.kind, format!("{reason} ({consequence})")),
            None => Error::failed(consequence),
        }
    }

    fn conclude(&self, outcome: Result<Answer>) -> Result<Answer> {
        match (outcome, &self.stopping) {
            // An answer that just beat the abort is still the answer.
            (outcome, None) => outcome,
            (Ok(answer), Some((reason, _))) if reason.kind == Kind::TimedOut => Ok(answer),
            (Ok(_), _) => Err(self.stopped("the turn had just ended; `agentp --getLast 1` prints its answer")),
            (Err(error), _) => Err(self.stopped(&error.message)),
        }
    }

    fn show(&mut self, news: News) -> Result<()> {
        match news {
            News::Note(line) => self.say(line),
            News::Chosen(server, session) => {
                self.emit(&json!({"type": "session", "session": session.id, "title": session.name, "directory": session.directory}))?;
                self.chosen = Some((server, session));
            }
            News::Bridged(bridge) => {
                let opening = self.opening.clone();
                self.opening.insert_str(0, &bridge.recording());
                self.bridge = Some((bridge, opening));
            }
            News::Progress(Progress::Waiting) => {
                self.screen.set_status("waiting for another turn in this session".into());
                self.emit(&json!({"type": "waiting"}))?;
            }
            News::Progress(Progress::Submitting(_)) => {
                self.is_submitted = true;
                self.screen.set_status("waiting for the model".into());
            }
            News::Progress(Progress::Activity(activity)) => self.show_activity(&activity)?,
            News::Progress(Progress::Asked(request)) => {
                self.emit(&RequestLine { request: &request })?;
                self.consider(request);
            }
            News::Progress(Progress::Settled(id)) => {
                self.emit(&json!({"type": "settled", "id": id}))?;
                match self.open.iter().position(|(it, _)| it.request.id == id) {
                    Some(0) => self.next_request(Some("That was answered elsewhere.")),
                    Some(at) => {
                        self.open.remove(at);
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn show_activity(&mut self, activity: &Activity) -> Result<()> {
        self.emit(activity)?;
        let status = match activity {
            Activity::Text { step, text } if self.is_streaming => {
                self.screen.print(&std::mem::take(&mut self.opening))?;
                return self.screen.stream(step, text);
            }
            _ if !self.open.is_empty() => return Ok(()),
            Activity::Tool { status: ToolStatus::Completed | ToolStatus::Error, .. } => "waiting for the model".into(),
            _ => activity.doing(),
        };
        self.screen.set_status(status);
        Ok(())
    }

    fn consider(&mut self, request: Request) {
        if self.stopping.is_some() {
            return;
        }
        if self.options.approves_all && matches!(request.asks, Asks::Permission(_)) {
            return self.reply(request, Reply::Once);
        }
        if self.options.ask_patience.is_none() {
            return self.stop(Error::new(
                Kind::Refused,
                format!("the agent needs {}, and --no-ask was given", request.summary()),
            ));
        }
        if self.keyboard.is_none() && print::is_watched() {
            let send = self.messenger();
            self.keyboard = Keyboard::listen(move |line| send(Message::Typed(line)));
        }
        self.open.push((Interview::new(request), Instant::now()));
        if self.open.len() == 1 {
            self.ask();
        }
    }

    fn ask(&mut self) {
        let Some((interview, _)) = self.open.first() else { return self.screen.set_status("working".into()) };
        let (question, waiting) = (interview.question(), format!("waiting for {}", interview.request.summary()));
        match &self.keyboard {
            Some(keyboard) => {
                keyboard.forget_typeahead();
                self.say(question);
            }
            None => {
                let directory = self.chosen.as_ref().map_or("", |(_, session)| &session.directory);
                tmux::announce(&format!("agentp in {}: {waiting}", project::name_of(directory)));
                self.screen.set_status(waiting);
            }
        }
    }

    fn take_line(&mut self, line: Option<String>) {
        let Some((interview, _)) = self.open.first_mut() else {
            if line.is_none() {
                self.keyboard = None;
            }
            return;
        };
        let (next, request) = (line.map(|it| interview.take(&it)), interview.request.clone());
        match next {
            Some(Next::Say(words)) => self.say(words),
            // An abort ends the turn as a bare refusal would, a sub-agent's parent included.
            Some(Next::Reply(Reply::Reject(None))) | None => {
                self.stop(Error::new(Kind::Refused, format!("you did not give {}", request.summary())));
            }
            Some(Next::Reply(reply)) => {
                self.reply(request, reply);
                self.next_request(None);
            }
        }
    }

    fn next_request(&mut self, remark: Option<&str>) {
        self.open.remove(0);
        if let Some(remark) = remark.filter(|_| self.keyboard.is_some()) {
            self.say(remark.into());
        }
        self.ask();
    }

    fn reply(&self, request: Request, reply: Reply) {
        let Some((server, _)) = self.chosen.clone() else { return };
        let send = self.messenger();
        threads::spawn(move || {
            // A request that is gone was answered elsewhere, and answering one twice does no harm.
            let attempt = || if_found(server.reply(&request, &reply));
            if let Err(error) = attempt().or_else(|_| attempt()) {
                send(Message::Stop(Error::failed(format!("cannot give {}: {error}", request.summary()))));
            }
        });
    }

    fn say(&mut self, line: String) {
        self.screen.clear();
        print::aside(line);
    }

    fn emit(&mut self, event: &impl Serialize) -> Result<()> {
        if !self.options.format.json {
            return Ok(());
        }
        self.screen.clear();
        print::json(event)
    }

    fn deliver(&mut self, answer: &Answer) -> Result<()> {
        let format = self.options.format;
        let text = format.text(answer);
        if format.json {
            let (session, model) =
                (self.chosen.as_ref().map(|(_, it)| it.id.clone()), answer.model.as_ref().map(ToString::to_string));
            let Answer { tokens, cost, .. } = answer;
            return self.emit(&json!({"type": "result", "text": text, "session": session, "model": model, "tokens": tokens, "cost": cost}));
        }
        // In a filter, an empty answer would silently delete the selection.
        if text.trim().is_empty() {
            fail!("the turn ended with an empty answer; `agentp --getLast 1` prints any text of its earlier steps");
        }
        let opening = std::mem::take(&mut self.opening);
        let printed = match answer.steps.last().filter(|_| self.is_streaming) {
            Some((step, whole)) => self.screen.print(&opening).and_then(|()| self.screen.finish_stream(step, whole)),
            None => self.screen.print(&opening).and_then(|()| self.screen.print(&text::with_final_newline(text))),
        };
        let lost = |error| Error::failed(format!("{error}; `agentp --getLast 1` prints the answer again"));
        printed.and_then(|()| self.screen.print(format.closing())).map_err(lost)
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "request")]
struct RequestLine<'a> {
    #[serde(flatten)]
    request: &'a Request,
}
