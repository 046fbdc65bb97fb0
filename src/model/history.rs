//! A job's event log.

use schemars::JsonSchema;
use serde::Serialize;

use super::time::Timestamp;

/// The kinds of entry in a job's event log.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Started,
    /// It has taken up other settings.
    Revised,
    /// A worker has changed how it treats a host.
    Adapted,
    /// One of its workers has died, or let its lease run out.
    LostWorker,
    Stalled,
    /// The watchdog has recovered it.
    Recovered,
    /// `jobs recover` has recovered it. This does not count towards the watchdog's cap.
    RecoveredByHand,
    /// The watchdog has marked it as urgent, so that workers take it beyond their limits.
    Urged,
    Disk,
    /// It was paused, resumed, retried, cancelled or acknowledged.
    Ordered,
    /// A request has failed, and will be tried again. Only some retries get an event.
    Retrying,
    /// It has got its verdict, or another one.
    Finished,
}

/// One entry in a job's event log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Event {
    pub at: Timestamp,
    pub kind: EventKind,
    pub detail: String,
}
