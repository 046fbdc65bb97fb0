//! When a source is next due.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::cron::CronSchedule;
use super::time::Timestamp;

/// After a degraded cycle the wait doubles, from the period or from this, whichever is less.
const BACKOFF_BASE: Duration = Duration::from_mins(5);
const MAX_BACKOFF: Duration = Duration::from_hours(1);
const MAX_PERIODS_SKIPPED: u32 = 8;
const MIN_GRACE: Duration = Duration::from_secs(2);

/// The settings of `[schedule]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    pub cadence: Option<Cadence>,
    /// How many jobs are kept in full. `None` for the default.
    pub keep: Option<u32>,
}

/// How often a source runs: at an interval, or by a cron pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cadence {
    Every(Duration),
    Cron { pattern: String, zone: String },
}

/// When the next cycle is to start, and by when it must have if the monitor is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextRun {
    pub due_at: Timestamp,
    pub silent_at: Timestamp,
}

pub fn parse_zone(name: &str) -> Result<String, &'static str> {
    TimeZone::get(name).map(|_| name.into()).map_err(|_| "write a time zone such as Europe/Berlin or UTC")
}

impl Cadence {
    pub fn cron(pattern: &str, zone: &str, now: Timestamp) -> Result<Self, String> {
        occurrence(pattern, zone, now).map(|_| Self::Cron { pattern: pattern.into(), zone: zone.into() })
    }

    /// Its first time after `now`, or `None` if it has no more.
    pub fn first_after(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(period) => Some(now + *period),
            Self::Cron { pattern, zone } => occurrence(pattern, zone, now).ok(),
        }
    }

    /// The next run after a cycle that began at `began`, or `None` if the cron pattern has no more times. `degraded` is
    /// the number of degraded cycles in a row, up to that one. Runs that were missed meanwhile are not made up for.
    pub fn next(
        &self,
        began: Timestamp,
        now: Timestamp,
        degraded: u32,
        stall_after: Duration,
        rng: &mut fastrand::Rng,
    ) -> Option<NextRun> {
        let mut jitter = |wait: Duration| wait.mul_f64(0.9 + 0.2 * rng.f64());
        let (regular, period) = match self {
            Self::Every(period) => ((began + jitter(*period)).max(now), *period),
            Self::Cron { pattern, zone } => {
                let next = occurrence(pattern, zone, now).ok()?;
                (next, occurrence(pattern, zone, next).map_or(MAX_BACKOFF, |after| after.since(next)))
            }
        };
        let longest = (period * MAX_PERIODS_SKIPPED).min(period.max(MAX_BACKOFF));
        let wait = (period.min(BACKOFF_BASE) * (1 << degraded.min(16))).min(longest);
        let due_at = match degraded {
            0 => regular,
            // A rare check is tried again early, and a frequent one gives the site a rest.
            _ if wait <= period => regular.min(now + jitter(wait)),
            _ => now + jitter(wait),
        };
        Some(NextRun { due_at, silent_at: due_at.max(regular) + stall_after.min(MIN_GRACE.max(2 * period)) })
    }
}

impl std::fmt::Display for Cadence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Every(period) => write!(f, "every {}", super::units::duration(*period)),
            Self::Cron { pattern, zone } => write!(f, "{pattern} in {zone}"),
        }
    }
}

fn occurrence(pattern: &str, zone: &str, after: Timestamp) -> Result<Timestamp, String> {
    let schedule = CronSchedule::parse(pattern, zone)?;
    let after = jiff::Timestamp::from_second(after.0.div_euclid(1000)).map_err(|error| error.to_string())?;
    let next = schedule.next_after(after).ok_or("no date ever matches it")?;
    Ok(Timestamp(next.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(cadence: &Cadence, now: &str, degraded: u32) -> Timestamp {
        let now = now.parse().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        cadence.next(now, now, degraded, Duration::from_mins(10), &mut rng).unwrap().due_at
    }

    #[test]
    fn cron_keeps_the_local_hour_and_runs_once_when_the_clocks_change() {
        let next = |pattern, now| {
            format!("{:.0}", due(&Cadence::cron(pattern, "Europe/Berlin", Timestamp::EPOCH).unwrap(), now, 0))
        };
        assert_eq!(next("0 7 * * *", "2026-03-27T12:00:00Z"), "2026-03-28T06:00:00Z");
        assert_eq!(next("0 7 * * *", "2026-03-28T06:00:00.400Z"), "2026-03-29T05:00:00Z");
        assert_eq!(next("30 2 * * *", "2026-03-28T12:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(next("30 2 * * *", "2026-10-25T00:30:01Z"), "2026-10-26T01:30:00Z");
        let is_taken = |pattern| Cadence::cron(pattern, "UTC", Timestamp::EPOCH).is_ok();
        assert_eq!(["0 0 31 2 *", "0 7 * * * *", "@daily"].map(is_taken), [false, false, true]);
    }

    #[test]
    fn degraded_cycles_back_off_up_to_a_limit() {
        let minutes =
            |every, degraded| due(&Cadence::Every(Duration::from_mins(every)), "1970-01-01", degraded).0 / 60_000;
        for (every, degraded, wait) in
            [(10, 0, 10), (10, 2, 20), (10, 99, 60), (1, 99, 8), (1440, 1, 10), (1440, 99, 1440)]
        {
            assert!((minutes(every, degraded) - wait).abs() <= wait / 10 + 1, "{every} {degraded}");
        }
    }
}
