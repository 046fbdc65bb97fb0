//! The retry schedule, and what becomes of a request that failed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Reason, RetryClass};
use super::request::Request;
use super::request_data::RequestMeta;
use super::time::Timestamp;
use super::units;

pub use super::failure::RetryDecision;

/// The longest wait that a server can ask for, by `Retry-After` or `Crawl-delay`.
pub const MAX_REQUESTED_WAIT: Duration = Duration::from_hours(24);

/// The wait before each retry. Its length is the number of retries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff(Vec<Duration>);

impl Backoff {
    pub fn new(steps: Vec<Duration>) -> Self {
        Self(steps)
    }

    pub fn steps(&self) -> &[Duration] {
        &self.0
    }

    /// When retry number `spent + 1` is due, if there is one. Jitter of ±20% keeps requests that
    /// failed together from returning together.
    pub fn next(&self, spent: u32, failure: &Failure, now: Timestamp, rng: &mut fastrand::Rng) -> Option<Timestamp> {
        let wait = self.0.get(usize::try_from(spent).ok()?)?.mul_f64(0.8 + 0.4 * rng.f64());
        Some(now + wait.max(failure.retry_after.unwrap_or_default()))
    }

    /// Decides whether and when a failed request is retried. `statuses` are the HTTP statuses that the user wants
    /// retried, whatever their retry class.
    pub fn decision(
        &self,
        request: &Request,
        failure: &Failure,
        statuses: &[u16],
        now: Timestamp,
        rng: &mut fastrand::Rng,
    ) -> RetryDecision {
        let is_retried_status =
            failure.reason != Reason::Challenge && failure.http_status.is_some_and(|status| statuses.contains(&status));
        let may_retry = is_retried_status
            || match failure.reason.retry_class() {
                RetryClass::Scheduled => true,
                RetryClass::Once => request.retries == 0,
                RetryClass::Never => false,
            };
        match self.next(request.retries, failure, now, rng) {
            Some(due) if may_retry => RetryDecision::Retry(due),
            _ if failure.reason == Reason::PageLimit => RetryDecision::Skipped,
            _ if failure.reason == Reason::NotFound && RequestMeta::is_in_a_range(request.meta.as_deref()) => {
                RetryDecision::Skipped
            }
            _ if failure.reason.skips_discovered_link() && !request.kind.is_required() => RetryDecision::Skipped,
            _ => RetryDecision::Dead,
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self([5, 60, 300, 900, 3600].map(Duration::from_secs).into())
    }
}

impl FromStr for Backoff {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" | "none" => Ok(Self(Vec::new())),
            steps => steps.split(',').map(units::parse_duration).collect::<Result<_, _>>().map(Self),
        }
    }
}

impl fmt::Display for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<_> = self.0.iter().copied().map(units::duration).collect();
        f.write_str(&if steps.is_empty() { "none".into() } else { steps.join(",") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::request::RequestKind;

    fn decision(failure: &Failure, kind: RequestKind, retries: u32, seed: u64) -> RetryDecision {
        let request = Request { kind, retries, ..Request::example(1, "http://h.example/") };
        let backoff: Backoff = "10s,1m".parse().unwrap();
        backoff.decision(&request, failure, &[], Timestamp(0), &mut fastrand::Rng::with_seed(seed))
    }

    #[test]
    fn transient_failures_follow_the_schedule_with_jitter() {
        let failure = Failure::of_status(503, None);
        let dues: Vec<_> = (0..200)
            .map(|seed| match decision(&failure, RequestKind::Listed, 1, seed) {
                RetryDecision::Retry(due) => due.0,
                other => panic!("{other:?}"),
            })
            .collect();
        assert!(dues.iter().all(|due| (48_000..=72_000).contains(due)));
        assert!(dues.iter().any(|&due| due < 52_000));
        assert!(dues.iter().any(|&due| due > 68_000));
        assert_eq!(decision(&failure, RequestKind::Listed, 2, 0), RetryDecision::Dead);
    }

    #[test]
    fn retry_after_only_lengthens_a_wait() {
        let asks = |seconds| Failure::of_status(429, Some(Duration::from_secs(seconds)));
        assert_eq!(decision(&asks(100), RequestKind::Listed, 0, 0), RetryDecision::Retry(Timestamp(100_000)));
        assert!(matches!(decision(&asks(1), RequestKind::Listed, 0, 0), RetryDecision::Retry(due) if due.0 >= 8000));
    }

    #[test]
    fn a_bad_encoding_is_tried_once_more() {
        let failure = Failure::new(Reason::BadEncoding, "");
        assert!(matches!(decision(&failure, RequestKind::Listed, 0, 0), RetryDecision::Retry(_)));
        assert_eq!(decision(&failure, RequestKind::Listed, 1, 0), RetryDecision::Dead);
    }

    #[test]
    fn only_a_discovered_link_is_excused_for_missing() {
        assert_eq!(decision(&Failure::of_status(410, None), RequestKind::Discovered, 0, 0), RetryDecision::Skipped);
        assert_eq!(decision(&Failure::of_status(404, None), RequestKind::Listed, 0, 0), RetryDecision::Dead);
        assert_eq!(decision(&Failure::of_status(403, None), RequestKind::Discovered, 0, 0), RetryDecision::Dead);
    }
}
