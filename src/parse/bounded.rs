//! Bounds on the memory and the time that reading something may take.

use std::fmt::Display;
use std::io::{self, Read};
use std::time::Duration;

use crate::model::failure::{Failure, Reason};
use crate::model::units;

/// The default limit on the nodes in a tree of HTML, XML or JSON. Each takes about a hundred bytes, however short its
/// source.
pub const MAX_NODES: usize = 8_000_000;
/// The default of `max_body`, for which the limits are stated.
const DEFAULT_MAX_BODY: u64 = 32 << 20;

/// The limits on reading one page. They grow in proportion to `max_body`, and never fall below their defaults.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    max_body: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self::for_max_body(DEFAULT_MAX_BODY)
    }
}

impl Limits {
    pub fn for_max_body(max_body: u64) -> Self {
        Self { max_body: max_body.max(DEFAULT_MAX_BODY) }
    }

    /// A fraction of the defaults, so that a test can reach them quickly.
    #[cfg(test)]
    pub fn divided_by(divisor: u64) -> Self {
        Self { max_body: DEFAULT_MAX_BODY / divisor }
    }

    /// Scales a limit whose default is `usual` to this `max_body`.
    pub fn scale(self, usual: usize) -> usize {
        let scaled = usual as u128 * u128::from(self.max_body) / u128::from(DEFAULT_MAX_BODY);
        scaled.try_into().unwrap_or(usize::MAX)
    }

    /// The most nodes in a tree. A tree of HTML numbers them in 32 bits.
    pub fn nodes(self) -> usize {
        self.scale(MAX_NODES).min(1 << 31)
    }

    /// Fails if JSON with this many values is too large to be made a tree of.
    pub fn check_json_values(self, values: usize) -> Result<(), Failure> {
        if values > self.nodes() {
            return Err(too_complex(format_args!("its JSON has more than {} values", self.nodes())));
        }
        Ok(())
    }

    /// Fails if this JSON is too large to be made a tree of.
    pub fn check_json(self, json: &[u8]) -> Result<(), Failure> {
        if json.len() <= self.nodes() { Ok(()) } else { self.check_json_values(count_json_values(json)) }
    }
}

/// The failure of a page that is past one of its [`Limits`].
pub fn too_complex(what: impl Display) -> Failure {
    Failure::new(Reason::TooComplex, format!("{what}; a larger --max-body raises this limit"))
}

/// Reads all of `input`. Past `limit` bytes it fails with [`io::ErrorKind::FileTooLarge`], and never returns only a
/// part.
pub fn read_whole(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {}", units::size(limit))));
    }
    Ok(bytes)
}

/// Fails if JSON is too large to be made a tree of, under the default limits.
pub fn check_json(json: &[u8]) -> Result<(), Failure> {
    let refuse = |_| Failure::new(Reason::TooComplex, format!("its JSON has more than {MAX_NODES} values"));
    Limits::default().check_json(json).map_err(refuse)
}

/// Counts the values in JSON without parsing it.
pub fn count_json_values(json: &[u8]) -> usize {
    let mut values = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    for &byte in json {
        if byte == b'"' && !is_escaped {
            in_string = !in_string;
        }
        is_escaped = byte == b'\\' && !is_escaped;
        if !in_string && matches!(byte, b',' | b'[' | b'{') {
            values += 1;
        }
    }
    values
}

/// A budget of this thread's CPU time, for work that some inputs make quadratic. It grows as the work progresses.
pub struct CpuBudget {
    limits: Limits,
    until: Option<Duration>,
}

impl CpuBudget {
    const BASE: Duration = Duration::from_secs(1);

    pub fn new(limits: Limits) -> Self {
        Self { limits, until: None }
    }

    /// Adds `earned` to the budget, and tells whether it is used up even so.
    ///
    /// The clock starts at the first call, so that small inputs never read it.
    pub fn is_spent_despite(&mut self, earned: Duration) -> bool {
        let now = crate::os::thread_time();
        let granted = if self.until.is_none() { Self::BASE.saturating_add(earned) } else { earned };
        let microseconds = self.limits.scale(granted.as_micros().try_into().unwrap_or(usize::MAX));
        let until = self.until.unwrap_or(now).saturating_add(Duration::from_micros(microseconds as u64));
        self.until = Some(until);
        now > until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts_as_values() {
        let limits = Limits::divided_by(1024);
        let commas = ",".repeat(limits.nodes());
        assert!(limits.check_json(format!(r#"["\"{commas}"]"#).as_bytes()).is_ok());
        assert!(limits.check_json(format!(r#"["\\"{commas}]"#).as_bytes()).is_err());
    }

    #[test]
    fn limits_grow_with_max_body_and_do_not_shrink_with_it() {
        let nodes = |max_body| Limits::for_max_body(max_body).nodes();
        assert_eq!([1 << 10, 32 << 20, 48 << 20, u64::MAX].map(nodes), [8_000_000, 8_000_000, 12_000_000, 1 << 31]);
        assert_eq!(crate::source::Fetch::default().max_body, DEFAULT_MAX_BODY);
    }
}
