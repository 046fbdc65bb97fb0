//! Points in time, to the millisecond.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// Milliseconds since the Unix epoch. Shown as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(inline, with = "String", description = "A time in UTC", extend("format" = "date-time"))]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Earlier than anything that happens: "due at once".
    pub const EPOCH: Self = Self(0);

    /// How long after `earlier` this is, or zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// A duration in whole milliseconds, saturating.
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::EPOCH + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl fmt::Display for Timestamp {
    /// `{:.0}` leaves out the milliseconds.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX);
        write!(f, "{time:.*}", f.precision().unwrap_or(3))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    /// Reads RFC 3339, or a date, which means its first instant in UTC.
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<jiff::Timestamp>()
            .or_else(|_| format!("{text}T00:00:00Z").parse())
            .map(|time| Self(time.as_millisecond()))
            .map_err(|_| "write a date such as 2026-01-31, or a time such as 2026-01-31T08:00:00Z".into())
    }
}

impl<'de> serde::Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_rfc_3339() {
        let time: Timestamp = "2026-01-31T09:00:00.5+01:00".parse().unwrap();
        assert_eq!(time.to_string(), "2026-01-31T08:00:00.500Z");
        assert_eq!(format!("{time:.0}"), "2026-01-31T08:00:00Z");
        assert_eq!("1970-01-02".parse(), Ok(Timestamp(86_400_000)));
        assert!("yesterday".parse::<Timestamp>().is_err());
    }
}
