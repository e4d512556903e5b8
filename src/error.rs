//! The one error type: a sentence for the user, and a kind for the few callers that act on it.

use std::fmt::{self, Display};
use std::ops::Deref;

pub type Result<T> = std::result::Result<T, Error>;

/// One word wide, because nearly every function passes one on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Details {
    pub kind: Kind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Failed,
    /// Nothing listens, so the request was not acted on.
    Unreachable,
    /// The connection broke or fell silent, so the request may have been acted on.
    Broken,
    /// The server died under a turn.
    CutOff,
    NotFound,
    /// A permission or question was refused or left unanswered.
    Refused,
    TimedOut,
    Cancelled,
    /// By Ctrl-C.
    Interrupted,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, message: message.into() }))
    }

    pub fn failed(message: impl Into<String>) -> Error {
        Error::new(Kind::Failed, message)
    }

    pub fn is_connection(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::Broken)
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Returns a plain failure, worded like `format!`.
macro_rules! fail {
    ($($words:tt)*) => { return Err($crate::error::Error::failed(format!($($words)*))) };
}
pub(crate) use fail;

pub trait Context<T> {
    /// Puts what was being attempted before the cause.
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{}: {cause}", attempt())))
    }
}

/// Turns "not found" into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
