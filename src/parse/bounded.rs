//! Bounds on the memory and the time that reading something may take.

use std::io::{self, Read};
use std::time::Duration;

use crate::model::failure::{Failure, Reason};
use crate::model::units;

/// In a tree of HTML, XML or JSON. Each takes about a hundred bytes, however few it was written in.
pub const MAX_NODES: usize = 2_000_000;

/// Past the limit it fails with [`io::ErrorKind::FileTooLarge`], and never gives only a part.
pub fn read_whole(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {}", units::size(limit))));
    }
    Ok(bytes)
}

/// Whether JSON is small enough to be made a tree of.
pub fn check_json(json: &[u8]) -> Result<(), Failure> {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut starts_value = |byte: u8| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    if json.len() > MAX_NODES && json.iter().filter(|&&byte| starts_value(byte)).nth(MAX_NODES).is_some() {
        return Err(Failure::new(Reason::TooComplex, format!("its JSON has more than {MAX_NODES} values")));
    }
    Ok(())
}

/// This thread's CPU time, for work that some inputs make quadratic. It grows as the work gets on.
#[derive(Default)]
pub struct Allowance {
    until: Option<Duration>,
}

impl Allowance {
    const BASE: Duration = Duration::from_millis(500);

    /// The clock starts at the first call, so that small inputs never read it.
    pub fn is_spent_despite(&mut self, earned: Duration) -> bool {
        let now = crate::os::thread_time();
        now > *self.until.insert(self.until.unwrap_or(now + Self::BASE) + earned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts_as_values() {
        let commas = ",".repeat(MAX_NODES);
        assert!(check_json(format!(r#"["\"{commas}"]"#).as_bytes()).is_ok());
        assert!(check_json(format!(r#"["\\"{commas}]"#).as_bytes()).is_err());
    }
}
