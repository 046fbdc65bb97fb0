//! How a command ends.

use std::io::ErrorKind;

use crate::crawl::{EngineError, SeedError};
use crate::export::ExportError;
use crate::fetch::SetupError;
use crate::model::job::JobStatus;
use crate::os::Signal;
use crate::store::{DbError, StoreError};
use crate::supervise::orders::OrderError;

/// How a command has ended. Each variant has its own exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    Broken,
    Usage,
    Degraded,
    Unfinished,
    Stopped(Signal),
}

impl Exit {
    pub fn for_job(status: JobStatus) -> Self {
        match status {
            JobStatus::Verified => Self::Done,
            JobStatus::Degraded | JobStatus::Cancelled => Self::Degraded,
            JobStatus::Queued | JobStatus::Running | JobStatus::Retryable | JobStatus::Paused => Self::Unfinished,
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Broken => 1,
            Self::Usage => 2,
            Self::Degraded => 3,
            Self::Unfinished => 4,
            Self::Stopped(Signal::Interrupt) => 130,
            Self::Stopped(Signal::Terminate) => 143,
        }
    }
}

/// Why a command has failed. Each message names the cause and the remedy.
#[derive(Debug)]
pub enum Error {
    /// The store, the disk or the output file has failed.
    Broken(String),
    /// The command line, or a file that it names, is wrong.
    Usage(String),
    /// The reader of standard output has closed it, as `head` does.
    ClosedPipe,
}

impl Error {
    pub fn report(&self) {
        if let Self::Broken(message) | Self::Usage(message) = self {
            tracing::error!("{message}");
        }
    }

    pub fn message(&self) -> &str {
        if let Self::Broken(message) | Self::Usage(message) = self { message } else { "the output was closed" }
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Broken(_) => Exit::Broken,
            Self::Usage(_) => Exit::Usage,
            Self::ClosedPipe => Exit::Done,
        }
    }

    /// Ignores a closed pipe, for a command whose exit code must still report its result.
    pub fn unless_closed_pipe(self) -> Result<(), Self> {
        if matches!(self, Self::ClosedPipe) { Ok(()) } else { Err(self) }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error.cause {
            DbError::RecordsDiffer(..) | DbError::CookiesExpired(_) => Self::Usage(error.to_string()),
            _ => Self::Broken(error.to_string()),
        }
    }
}

impl From<OrderError> for Error {
    fn from(error: OrderError) -> Self {
        match error {
            OrderError::Refused(why) => Self::Usage(why),
            OrderError::Store(error) => error.into(),
        }
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        if matches!(error, SetupError::Archive(_) | SetupError::Files(_) | SetupError::Thread(_)) {
            Self::Broken(error.to_string())
        } else {
            Self::Usage(error.to_string())
        }
    }
}

impl From<ExportError> for Error {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Write(_, cause) if cause.kind() == ErrorKind::BrokenPipe => Self::ClosedPipe,
            ExportError::NoArchive(_) => Self::Usage(error.to_string()),
            error => Self::Broken(error.to_string()),
        }
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Setup(error) => error.into(),
            EngineError::Store(error) => error.into(),
            error => Self::Broken(error.to_string()),
        }
    }
}

impl From<SeedError> for Error {
    fn from(error: SeedError) -> Self {
        match error {
            SeedError::List(..) => Self::Usage(error.to_string()),
            SeedError::Store(_) | SeedError::Crashed => Self::Broken(error.to_string()),
        }
    }
}
