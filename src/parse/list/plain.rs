//! Plain lists, with one URL on each line.

use std::io;

use super::entry::{Bytes, Entries, Entry};
use super::lines::{self, Lines};
use crate::model::request_data::Object;

/// Reads the lines that follow the first `headings`, and skips blank ones and comments.
pub fn read(bytes: Bytes, headings: usize) -> Entries {
    let entry = move |(number, line): (u64, io::Result<Vec<u8>>)| {
        let line = match line {
            Ok(line) => line,
            Err(error) => return Some(Err(error)),
        };
        let text = lines::entry(&lines::text(&line)).to_owned();
        if text.is_empty() {
            return None;
        }
        Some(Ok(Entry { number, text: Ok(text), data: Object::new() }))
    };
    Box::new((1..).zip(Lines::new(bytes)).skip(headings).filter_map(entry))
}
