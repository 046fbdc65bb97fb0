//! Durations, sizes and counts as people write them.

use std::fmt::Write;
use std::time::Duration;

use bytesize::ByteSize;

use super::time::Timestamp;

const TIME_UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const BINARY_UNITS: [(&str, u64); 4] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];

/// The longest duration that is accepted. It keeps every sum of a time and a duration far from overflow.
const MAX_DURATION: Duration = Duration::from_hours(24 * 3650);

/// Reads `90s`, `1h30m`, `1.5s` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let advice = "write a duration with its unit, such as 250ms, 90s or 1h30m";
    // `humantime` would read `1 30m` as 130 minutes.
    let words: Vec<_> = text.split_whitespace().collect();
    if words.windows(2).any(|pair| !pair[0].ends_with(char::is_alphabetic) && !pair[1].starts_with(char::is_alphabetic))
    {
        return Err(advice.into());
    }
    // In lower case, `5M` is five minutes and not five months.
    match humantime::parse_duration(&text.trim().to_ascii_lowercase()) {
        Ok(duration) if duration > MAX_DURATION => Err("that is more than ten years".into()),
        // Times are stored to the millisecond.
        Ok(duration) => {
            Ok(Duration::from_secs(duration.as_secs()) + Duration::from_millis(duration.subsec_millis().into()))
        }
        Err(_) => Err(advice.into()),
    }
}

/// Reads `32MiB`, `500kB` or a number of bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    match text.trim().parse() {
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err("write a size such as 500KiB, 32MiB or 2GB".into()),
    }
}

pub fn above_zero<T: Default + PartialEq>(value: T) -> Result<T, String> {
    if value == T::default() { Err("it must be more than zero".into()) } else { Ok(value) }
}

/// A duration in the form that [`parse_duration`] reads back.
pub fn duration(duration: Duration) -> String {
    let mut left = duration.as_millis();
    let mut text = String::new();
    for (name, scale) in TIME_UNITS {
        let scale = u128::from(scale);
        if left >= scale {
            let _infallible = write!(text, "{}{name}", left / scale);
            left %= scale;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// A duration rounded to what a reader cares about.
pub fn roughly(span: Duration) -> String {
    duration(match span.as_secs() {
        0 => span,
        1..3600 => Duration::from_secs((span + Duration::from_millis(500)).as_secs()),
        seconds @ 3600..86_400 => Duration::from_mins(seconds / 60),
        seconds => Duration::from_hours(seconds / 3600),
    })
}

/// A time relative to now, such as `5m ago` or `in 1h`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    match time.0.abs_diff(now.0) {
        ..1000 => "just now".into(),
        _ if time < now => format!("{} ago", roughly(now.since(time))),
        _ => format!("in {}", roughly(time.since(now))),
    }
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        per_second @ 10.0.. => format!("{per_second:.0}/s"),
        per_second @ 1.0.. => format!("{per_second:.1}/s"),
        per_second => format!("{:.1}/min", per_second * 60.0),
    }
}

/// A size in binary units, to one decimal.
pub fn size(bytes: u64) -> String {
    let (name, scale) = BINARY_UNITS.into_iter().find(|&(_, scale)| bytes >= scale).unwrap_or(("B", 1));
    match bytes % scale * 10 / scale {
        0 => format!("{}{name}", bytes / scale),
        tenths => format!("{}.{tenths}{name}", bytes / scale),
    }
}

/// A number with thousands separators, such as `10,133`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A number with its noun, such as `1 page`, `2,000 pages` or `3 retries`.
pub fn counted(number: u64, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ies", count(number)),
        (_, None) => format!("{} {noun}s", count(number)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_trip() {
        for text in ["0s", "250ms", "1m30s", "1h30m", "2d1ms"] {
            assert_eq!(duration(parse_duration(text).unwrap()), text);
        }
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("1h 5m"), Ok(Duration::from_mins(65)));
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        assert_eq!(parse_duration("1.5d"), Ok(Duration::from_hours(36)));
        assert_eq!(parse_duration(" 5 M "), Ok(Duration::from_mins(5)));
        assert_eq!(parse_duration("10 minutes"), Ok(Duration::from_mins(10)));
    }

    #[test]
    fn a_duration_needs_a_number_and_a_unit() {
        for text in ["", "5", "s", "-1s", "1.2.3s", "5 parsecs", "1h30", "1 30m", "99999999999999999999d", "9999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary_or_decimal() {
        assert_eq!(parse_size("32MiB"), Ok(32 << 20));
        assert_eq!(parse_size("1.5 kb"), Ok(1500));
        assert_eq!(parse_size("4096"), Ok(4096));
        for text in ["", "1 000", "1,5MB", "-1MB", "big"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert_eq!([size(0), size(1536), size(32 << 20)], ["0B", "1.5KiB", "32MiB"]);
    }

    #[test]
    fn counts_are_grouped_and_plural() {
        assert_eq!(counted(1_002_003, "retry"), "1,002,003 retries");
        assert_eq!(counted(1, "page"), "1 page");
    }
}
