//! How a job has got on over time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{Timestamp, millis};

/// Attempts that have ended. Unlike a job's totals, these never go down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub attempts: u64,
    pub failures: u64,
}

pub type Reading = (Timestamp, Pulse);

/// What happened in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beat {
    pub from: Timestamp,
    pub attempts: f64,
    pub failures: f64,
}

/// How often a job of this age is read, so that a month takes a few thousand rows.
pub fn interval(age: Duration) -> Duration {
    (age / 200).clamp(Duration::from_secs(1), Duration::from_mins(5))
}

/// Spreads what happened between readings, which are in order, evenly over `count` stretches. Gives their length too.
#[expect(clippy::cast_precision_loss, reason = "it is for drawing")]
pub fn beats(readings: &[Reading], count: u32) -> (Vec<Beat>, Duration) {
    let Some((&(start, _), &(end, _))) = readings.first().zip(readings.last()) else { return Default::default() };
    let length = Duration::from_millis(end.0.abs_diff(start.0).div_ceil(count.into()).max(1));
    let at = |time: Timestamp| {
        let index = readings.partition_point(|&(at, _)| at <= time).max(1);
        let ((from, before), (to, after)) = (readings[index - 1], readings[index.min(readings.len() - 1)]);
        let share = time.since(from).as_secs_f64() / to.since(from).as_secs_f64().max(0.001);
        let between = |before: u64, after: u64| before as f64 + after.saturating_sub(before) as f64 * share;
        (between(before.attempts, after.attempts), between(before.failures, after.failures))
    };
    let beat = |index: u32| {
        let from = Timestamp(start.0 + millis(length * index));
        let (before, after) = (at(from), at(from + length));
        Beat { from, attempts: after.0 - before.0, failures: after.1 - before.1 }
    };
    ((0..count).map(beat).collect(), length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_spread_between_readings_and_a_pause_stays_empty() {
        let readings = [(0, 0, 0), (2000, 10, 0), (3000, 10, 0), (4000, 14, 3)];
        let (beats, length) =
            beats(&readings.map(|(at, attempts, failures)| (Timestamp(at), Pulse { attempts, failures })), 4);
        assert_eq!(length, Duration::from_secs(1));
        let heights: Vec<_> = beats.iter().map(|beat| (beat.attempts, beat.failures)).collect();
        assert_eq!(heights, [(5.0, 0.0), (5.0, 0.0), (0.0, 0.0), (4.0, 3.0)]);
    }
}
