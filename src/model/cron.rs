//! Cron patterns, read as Vixie cron reads them.
//!
//! croner parses a pattern and finds its times on a plain calendar. What happens when the clocks change is decided
//! here.

use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// A change of clock this large is a correction, for which no run is made up or held back.
const CORRECTION: SignedDuration = SignedDuration::from_hours(3);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// A parsed cron pattern, with its time zone.
pub struct CronSchedule {
    cron: Cron,
    zone: TimeZone,
    /// Whether neither the minute nor the hour starts with `*`. Such a time runs once, even if the clocks skip it or
    /// repeat it. Any other pattern follows the clock on the wall.
    is_fixed_time: bool,
}

impl CronSchedule {
    pub fn parse(pattern: &str, zone: &str) -> Result<Self, String> {
        let starts_with_star = |field| pattern.split_whitespace().nth(field).is_some_and(|text| text.starts_with('*'));
        // A day must meet both day fields if one starts with `*`, as `*/2` does. Otherwise either is enough.
        let needs_both_days = starts_with_star(2) || starts_with_star(4);
        let is_wildcard = starts_with_star(0) || starts_with_star(1) || pattern.trim().eq_ignore_ascii_case("@hourly");
        // A sixth field is the seconds to some schedulers, and the year or the command to others.
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).dom_and_dow(needs_both_days);
        let cron = parser.build().parse(pattern);
        Ok(Self {
            cron: cron.map_err(|error| describe_error(&error))?,
            zone: TimeZone::get(zone).map_err(|error| error.to_string())?,
            is_fixed_time: !is_wildcard,
        })
    }

    /// The first run after `after`, or `None` if there is none.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        // `after` may be in a repeated hour, whose fixed times have run already. Starting before that hour shows it.
        let start = if self.is_fixed_time { after.checked_sub(CORRECTION).ok()? } else { after };
        let mut run = self.first_run_after(start)?;
        while run <= after {
            run = self.first_run_after(run)?;
        }
        Some(run)
    }

    /// Walks through the zone's changes of clock until the next local time falls before one.
    fn first_run_after(&self, after: Timestamp) -> Option<Timestamp> {
        let mut offset = self.zone.to_offset(after);
        let mut local = self.local_time_after(offset.to_datetime(after))?;
        for change in self.zone.following(after) {
            if offset.to_timestamp(local).ok()? < change.timestamp() {
                break;
            }
            let shift = change.offset().duration_since(offset).abs();
            offset = change.offset();
            let resumes_at = offset.to_datetime(change.timestamp());
            if !self.is_fixed_time || shift >= CORRECTION {
                local = self.local_time_after(resumes_at.checked_sub(SECOND).ok()?)?;
            } else if local < resumes_at {
                // The clocks have skipped it, so it runs as soon as they have changed.
                return Some(change.timestamp());
            }
        }
        offset.to_timestamp(local).ok()
    }

    fn local_time_after(&self, after: DateTime) -> Option<DateTime> {
        self.cron.find_next_occurrence(&after, false).ok()
    }
}

fn describe_error(error: &CronError) -> String {
    let fault = match error {
        CronError::ComponentError(_) => "a field has a value, a range or a step that is not allowed",
        CronError::IllegalCharacters(_) => "it has a character that is not allowed",
        _ => "it is not a cron pattern",
    };
    format!("{fault}; write five fields (minute, hour, day, month, weekday), such as \"0 7 * * *\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three runs, in local time with its offset.
    fn runs(pattern: &str, zone: &str, after: &str) -> String {
        let schedule = CronSchedule::parse(pattern, zone).unwrap();
        let runs = std::iter::successors(after.parse().ok(), |&run| schedule.next_after(run)).skip(1).take(3);
        let local = runs.map(|run| run.to_zoned_datetime(schedule.zone.clone()).strftime("%d %H:%M%:::z").to_string());
        local.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_fixed_time_runs_once_and_a_wildcard_follows_the_clock() {
        for (pattern, after, expected) in [
            ("30 2,14 28 3 *", "2027-03-01T00:00Z", "28 03:00+02, 28 14:30+02, 28 02:30+02"),
            ("0,30 2-3 * * *", "2027-03-28T00:00Z", "28 03:00+02, 28 03:30+02, 29 02:00+02"),
            ("30 * * * *", "2027-03-28T00:00Z", "28 01:30+01, 28 03:30+02, 28 04:30+02"),
            ("*/30 2 * * *", "2027-03-28T00:00Z", "29 02:00+02, 29 02:30+02, 30 02:00+02"),
            ("15 */2 * * *", "2027-03-27T23:00Z", "28 00:15+01, 28 04:15+02, 28 06:15+02"),
            ("30 2,14 * * *", "2027-10-31T00:00Z", "31 02:30+02, 31 14:30+01, 01 02:30+01"),
            ("30 2,14 * * *", "2027-10-31T01:10Z", "31 14:30+01, 01 02:30+01, 01 14:30+01"),
            ("0 0-23 * * *", "2027-10-30T23:30Z", "31 02:00+02, 31 03:00+01, 31 04:00+01"),
            ("@hourly", "2027-10-30T23:30Z", "31 02:00+02, 31 02:00+01, 31 03:00+01"),
            ("*/30 2 * * *", "2027-10-31T00:10Z", "31 02:30+02, 31 02:00+01, 31 02:30+01"),
        ] {
            assert_eq!(runs(pattern, "Europe/Berlin", after), expected, "{pattern} after {after}");
        }
    }

    #[test]
    fn clocks_may_change_at_midnight_by_half_an_hour_or_by_a_day() {
        for (zone, pattern, after, expected) in [
            ("America/Santiago", "@daily", "2025-09-06T12:00Z", "07 01:00-03, 08 00:00-03, 09 00:00-03"),
            ("Australia/Lord_Howe", "15 2 * * *", "2025-10-04T00:00Z", "05 02:30+11, 06 02:15+11, 07 02:15+11"),
            ("Pacific/Apia", "0 7 * * *", "2011-12-29T00:00Z", "29 07:00-10, 31 07:00+14, 01 07:00+14"),
        ] {
            assert_eq!(runs(pattern, zone, after), expected, "{zone}");
        }
    }

    /// The runs of a daemon that wakes each minute, and remembers the latest local time that it has served.
    fn daemon_runs(schedule: &CronSchedule, minutes: &[Timestamp]) -> Vec<Timestamp> {
        let matches = |local: DateTime| schedule.cron.is_time_matching(&local).unwrap();
        let mut served = schedule.zone.to_datetime(minutes[0]);
        let mut runs = Vec::new();
        for &now in &minutes[1..] {
            let local = schedule.zone.to_datetime(now);
            let mut is_due = !schedule.is_fixed_time && matches(local);
            while served < local {
                served = served.checked_add(SignedDuration::from_mins(1)).unwrap();
                is_due |= schedule.is_fixed_time && matches(served);
            }
            if is_due {
                runs.push(now);
            }
        }
        runs
    }

    #[test]
    fn from_any_minute_near_a_change_the_next_run_is_the_daemons() {
        let zones = ["Europe/Berlin", "America/New_York", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll"];
        for zone in zones {
            for pattern in ["30 2,14 * * *", "0,45 0-3 * * *", "59 1,23 * * 0", "*/20 1,2 * * *", "10 */2 * * *"] {
                let schedule = CronSchedule::parse(pattern, zone).unwrap();
                for change in schedule.zone.following("2027-01-01T00:00Z".parse().unwrap()).take(2) {
                    let minute = |number| change.timestamp().checked_add(SignedDuration::from_mins(number)).unwrap();
                    let minutes: Vec<_> = (-300..1500).map(minute).collect();
                    let runs = daemon_runs(&schedule, &minutes);
                    for &now in minutes[..600].iter().step_by(5) {
                        let next = schedule.next_after(now).filter(|next| minutes.last() >= Some(next));
                        assert_eq!(next, runs.iter().copied().find(|&run| run > now), "{pattern} in {zone} at {now}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_day_field_that_starts_with_a_star_narrows_the_other() {
        // 1 March 2027 is a Monday.
        for (pattern, days) in [
            ("0 0 */2 * *", "03 05 07"),
            ("0 0 * * */2", "02 04 06"),
            ("0 0 */2 * 1", "15 29 05"),
            ("0 0 1-31/2 * 2", "02 03 05"),
            ("0 0 1-5 * */2", "02 04 01"),
            ("0 0 */2 * */2", "07 09 11"),
            ("0 0 10 * mon", "08 10 15"),
        ] {
            assert_eq!(runs(pattern, "UTC", "2027-03-01T12:00Z").replace(" 00:00+00", "").replace(',', ""), days);
        }
    }
}
