//! Why rendering a page failed.

use std::time::Duration;

use super::protocol::CallError;
use crate::model::failure::{Failure, Reason};
use crate::model::units::duration;

/// Why a tab gave no page.
pub enum RenderError {
    /// The browser or its tab has died or hung, which may be no fault of the page.
    Broken(String),
    /// The tab gave no answer. The page's scripts may be busy, or the tab may have crashed while it navigated, which
    /// Chromium does not report.
    Unresponsive,
    /// The page itself has failed.
    Page(Failure),
}

impl RenderError {
    /// Says what went wrong, if it may be no fault of the page, so that a new tab may do better.
    pub fn browser_fault(&self) -> Option<&str> {
        match self {
            Self::Broken(why) => Some(why),
            Self::Unresponsive => Some("its tab gave no answer"),
            Self::Page(_) => None,
        }
    }

    /// The failure that is charged to a page, which had this much time.
    pub fn into_failure(self, time: Duration) -> Failure {
        match self {
            Self::Broken(why) => Failure::new(Reason::BrowserFailed, why),
            Self::Unresponsive => {
                let time = duration(Duration::from_secs_f64(time.as_secs_f64().ceil()));
                Failure::new(Reason::Timeout, format!("its scripts kept the browser busy for all of {time}"))
            }
            Self::Page(failure) => failure,
        }
    }
}

impl From<Failure> for RenderError {
    fn from(failure: Failure) -> Self {
        Self::Page(failure)
    }
}

impl From<CallError> for RenderError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Timeout => Self::Unresponsive,
            CallError::Threw(_) => Self::Page(Failure::new(Reason::BrowserFailed, error.to_string())),
            CallError::Closed | CallError::Refused(..) => Self::Broken(error.to_string()),
        }
    }
}
