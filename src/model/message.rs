//! One notification to one destination, and what becomes of an attempt to send it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Timestamp;

/// The wait before each retry of a message, in seconds. The last is repeated.
const BACKOFF: [u64; 6] = [5, 15, 60, 300, 900, 1800];
/// A message is tried at least this often, however old it is, since the machine may have been off meanwhile.
const MIN_ATTEMPTS: u32 = 3;
/// How long a message that has met a quota is tried, at least. A daily quota may take over a day to clear.
pub const QUOTA_RETRY_PERIOD: Duration = Duration::from_hours(72);

/// What a message is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageKind {
    Digest,
    Degraded,
    Reminder,
    Recovered,
    Unreadable,
    Gap,
    Paused,
    BrokenSource,
    Undelivered,
    Stalled,
    /// The watchdog has recovered a job.
    JobRecovered,
    Test,
}

/// Where a message stands in the outbox.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageStatus {
    Pending,
    Sending,
    Sent,
    Failed,
}

/// All that a message says. It is fixed when the message is made, so every attempt says the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageContent {
    /// Its Message-ID, or its idempotency key.
    pub id: String,
    pub written_at: Timestamp,
    pub subject: String,
    pub body: String,
    pub html: Option<String>,
}

/// Why a message was not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryError {
    pub scope: ErrorScope,
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// Whether the destination has said that a quota is used up.
    pub is_quota: bool,
}

/// What a delivery error applies to, and whether it may pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorScope {
    /// This message, for good.
    Permanent,
    /// This message, for now.
    Message,
    /// Any message to this destination, for now.
    Destination,
}

impl DeliveryError {
    pub fn new(scope: ErrorScope, detail: impl AsRef<str>) -> Self {
        Self { scope, detail: super::text::clip(detail.as_ref(), 500).into(), retry_after: None, is_quota: false }
    }

    /// When to try again, after so many attempts over so long. `None` if the message has failed.
    pub fn next_attempt(
        &self,
        attempts: u32,
        tried_for: Duration,
        give_up_after: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let step = BACKOFF[(attempts.saturating_sub(1) as usize).min(BACKOFF.len() - 1)];
        let wait = Duration::from_secs(step).mul_f64(0.8 + 0.4 * fastrand::f64());
        let is_exhausted = attempts >= MIN_ATTEMPTS && tried_for >= give_up_after;
        if self.scope == ErrorScope::Permanent || is_exhausted {
            return None;
        }
        Some(now + self.retry_after.unwrap_or_default().max(wait))
    }
}
