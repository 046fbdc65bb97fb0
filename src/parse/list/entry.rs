//! What the reader of each format takes and gives.

use std::io::{self, BufRead};

use crate::model::request_data::Object;

/// How many rows are sampled to learn a file's format and columns.
pub const SAMPLE_ROWS: usize = 200;

/// The user's choices of how to read a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ListOptions {
    /// The name or the number of the column that holds the URLs.
    pub column: Option<String>,
    /// Columns to copy into the records.
    pub keep: Vec<String>,
    pub sheet: Option<String>,
    /// The name of the file's encoding, if that is not UTF-8 and it has no byte-order mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

/// A line whose URL is still text.
pub struct Entry {
    pub number: u64,
    /// The URL as it is written, or why the line has none.
    pub text: Result<String, String>,
    /// The values of the columns that are kept.
    pub data: Object,
}

pub type Bytes = Box<dyn BufRead + Send>;
pub type Entries = Box<dyn Iterator<Item = io::Result<Entry>> + Send>;

/// The error for a file that cannot be read as a list at all.
pub fn invalid_list(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}
