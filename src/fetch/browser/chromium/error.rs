//! Why rendering a page failed.

use super::protocol::CallError;
use crate::model::failure::{Failure, Reason};

/// Why a tab gave no page.
pub enum RenderError {
    /// The browser or its tab has died or hung, which may be no fault of the page.
    Broken(String),
    /// The tab gave no answer, because of the page's scripts or of the browser.
    Unresponsive,
    /// The page itself has failed.
    Page(Failure),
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
