//! A job's attempts and failures over time, for charts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

/// Running counts of finished attempts. Unlike a job's totals, these never go down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttemptCounts {
    pub attempts: u64,
    pub failures: u64,
}

/// A sample of the counts, with its time.
pub type Reading = (Timestamp, AttemptCounts);

/// The lengths in seconds that a bucket may have, and the distances between the marks on a time axis.
const ROUND_SECONDS: [u64; 18] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];

/// How often the counts of a job of this age are sampled. It grows with age, so that a month takes a few thousand rows.
pub fn interval(age: Duration) -> Duration {
    (age / 200).clamp(Duration::from_secs(1), Duration::from_mins(5))
}

/// The shortest round length of time that divides `span` into at most `most` parts.
pub fn round_length(span: Duration, most: u32) -> Duration {
    let mut lengths = ROUND_SECONDS.into_iter().map(Duration::from_secs);
    let days = span.as_secs() / 86_400 / u64::from(most) + 1;
    lengths.find(|&length| length * most >= span).unwrap_or(Duration::from_hours(24 * days))
}

/// Counts what happened in each `length` of time, from the first reading to the last. The readings must be in order.
///
/// Counts are interpolated between readings. They stay whole numbers, and add up to the totals.
pub fn buckets(readings: &[Reading], length: Duration) -> Vec<AttemptCounts> {
    let (Some(&(mut time, mut before)), Some(&(end, _))) = (readings.first(), readings.last()) else {
        return Vec::new();
    };
    let mut buckets = Vec::new();
    while time < end || buckets.is_empty() {
        time = time + length;
        let after = counts_at(readings, time);
        buckets.push(AttemptCounts {
            attempts: after.attempts.saturating_sub(before.attempts),
            failures: after.failures.saturating_sub(before.failures),
        });
        before = after;
    }
    buckets
}

fn counts_at(readings: &[Reading], time: Timestamp) -> AttemptCounts {
    let index = readings.partition_point(|&(at, _)| at <= time).max(1);
    let (from, before) = readings[index - 1];
    let Some(&(to, after)) = readings.get(index) else { return before };
    let span = to.0.abs_diff(from.0).max(1);
    let between = |before: u64, after: u64| {
        before + (after.saturating_sub(before).saturating_mul(time.0.abs_diff(from.0)) + span / 2) / span
    };
    AttemptCounts {
        attempts: between(before.attempts, after.attempts),
        failures: between(before.failures, after.failures),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_spread_between_readings_in_whole_numbers_and_a_pause_stays_empty() {
        let heights = |readings: &[(i64, u64, u64)]| {
            let reading = |&(at, attempts, failures)| (Timestamp(at), AttemptCounts { attempts, failures });
            let buckets = buckets(&readings.iter().map(reading).collect::<Vec<_>>(), Duration::from_secs(1));
            buckets.iter().map(|bucket| (bucket.attempts, bucket.failures)).collect::<Vec<_>>()
        };
        let with_a_pause = [(0, 0, 0), (2000, 10, 1), (3000, 10, 1), (3500, 14, 3)];
        assert_eq!(heights(&with_a_pause), [(5, 1), (5, 0), (0, 0), (4, 2)]);
        assert_eq!(heights(&[(0, 0, 0), (40, 3, 0)]), [(3, 0)]);
        assert_eq!(heights(&[(0, 0, 0), (0, 3, 0)]), [(3, 0)]);
    }

    #[test]
    fn a_bucket_is_a_round_length_of_at_least_a_second() {
        for (span, length) in [(0, 1), (40, 1), (41, 2), (3600, 120), (100 * 86_400, 3 * 86_400)] {
            assert_eq!(round_length(Duration::from_secs(span), 40), Duration::from_secs(length));
        }
    }
}
