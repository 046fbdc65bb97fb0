//! A job's attempts and failures over time, for charts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{Timestamp, millis};

/// Running counts of finished attempts. Unlike a job's totals, these never go down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttemptCounts {
    pub attempts: u64,
    pub failures: u64,
}

/// A sample of the counts, with its time.
pub type Reading = (Timestamp, AttemptCounts);

/// The attempts and failures in one bucket of a chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChartBucket {
    pub from: Timestamp,
    pub attempts: f64,
    pub failures: f64,
}

/// How often the counts of a job of this age are sampled. It grows with age, so that a month takes a few thousand rows.
pub fn interval(age: Duration) -> Duration {
    (age / 200).clamp(Duration::from_secs(1), Duration::from_mins(5))
}

/// Divides the time between the first and the last reading into `count` equal buckets, and interpolates the counts for
/// each. The readings must be in order. Gives the buckets and their length.
#[expect(clippy::cast_precision_loss, reason = "it is for drawing")]
pub fn beats(readings: &[Reading], count: u32) -> (Vec<ChartBucket>, Duration) {
    let (Some(&(start, _)), Some(&(end, _))) = (readings.first(), readings.last()) else {
        return (Vec::new(), Duration::ZERO);
    };
    let length = Duration::from_millis(end.0.abs_diff(start.0).div_ceil(count.into()).max(1));
    let counts_at = |time: Timestamp| {
        let index = readings.partition_point(|&(at, _)| at <= time).max(1);
        let (from, before) = readings[index - 1];
        let (to, after) = readings[index.min(readings.len() - 1)];
        let share = time.since(from).as_secs_f64() / to.since(from).as_secs_f64().max(0.001);
        let between = |before: u64, after: u64| before as f64 + after.saturating_sub(before) as f64 * share;
        (between(before.attempts, after.attempts), between(before.failures, after.failures))
    };
    let mut beats = Vec::new();
    for index in 0..count {
        let from = Timestamp(start.0 + millis(length * index));
        let (attempts_before, failures_before) = counts_at(from);
        let (attempts_after, failures_after) = counts_at(from + length);
        beats.push(ChartBucket {
            from,
            attempts: attempts_after - attempts_before,
            failures: failures_after - failures_before,
        });
    }
    (beats, length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_spread_between_readings_and_a_pause_stays_empty() {
        let readings = [(0, 0, 0), (2000, 10, 0), (3000, 10, 0), (4000, 14, 3)];
        let (beats, length) =
            beats(&readings.map(|(at, attempts, failures)| (Timestamp(at), AttemptCounts { attempts, failures })), 4);
        assert_eq!(length, Duration::from_secs(1));
        let heights: Vec<_> = beats.iter().map(|beat| (beat.attempts, beat.failures)).collect();
        assert_eq!(heights, [(5.0, 0.0), (5.0, 0.0), (0.0, 0.0), (4.0, 3.0)]);
    }
}
