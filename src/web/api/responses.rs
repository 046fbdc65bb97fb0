//! The responses that only the API gives. The others are views that the command line prints too.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::message::MessageStatus;
use crate::model::time::Timestamp;
use crate::model::{JobId, MessageId};

/// The dead requests that were queued again.
#[derive(Serialize, JsonSchema)]
pub struct Requeued {
    pub job: JobId,
    pub requeued: u64,
}

/// The source whose next job is now due.
#[derive(Serialize, JsonSchema)]
pub struct RunRequested {
    pub source: String,
}

/// The message that will be tried again.
#[derive(Serialize, JsonSchema)]
pub struct Retried {
    pub id: MessageId,
    pub status: MessageStatus,
}

/// What became of the posted URLs.
#[derive(Serialize, JsonSchema)]
pub struct Submission {
    pub job: Option<JobId>,
    pub added: u64,
    /// How many the job already had.
    pub known: u64,
    pub rejected: Vec<Rejection>,
}

/// A posted URL that cannot be used.
#[derive(Serialize, JsonSchema)]
pub struct Rejection {
    /// Its position among the posted URLs, counted from 0.
    pub index: usize,
    pub url: String,
    pub error: String,
}

/// A record: the source's own fields, and these.
#[derive(JsonSchema)]
#[schemars(extend("additionalProperties" = true))]
pub struct Record {
    _url: String,
    _rule: Option<String>,
    _fetched_at: Timestamp,
}

/// The cause, and the remedy.
#[derive(JsonSchema)]
pub struct Error {
    #[expect(dead_code, reason = "it describes the body that the middleware writes")]
    error: String,
}
