//! Reading all of something that must not be too long.

use std::io::{self, Read};

use crate::model::units;

/// Past the limit it fails with [`io::ErrorKind::FileTooLarge`], and never gives only a part.
pub fn read_whole(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {}", units::size(limit))));
    }
    Ok(bytes)
}
