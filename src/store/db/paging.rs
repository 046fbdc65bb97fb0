//! Reading long lists a page at a time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::error::Result;

/// The batch size for long scans and updates, which keeps each step short.
pub const BATCH_SIZE: usize = 5000;

/// Where a list goes on from. What its two numbers mean is up to the list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(inline, with = "String", description = "The `after` for the next page")]
pub struct Cursor(pub(in crate::store) i64, pub(in crate::store) i64);

/// Which page of a list to read, and how long a search for it may take.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub after: Option<Cursor>,
    pub limit: usize,
    pub patience: Duration,
}

/// One page of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct Paged<T> {
    pub items: Vec<T>,
    /// `None` at the end. There may be more though this page is short.
    pub next: Option<Cursor>,
}

/// How many rows one transaction of a long read takes.
pub const PAGE_SIZE: usize = 1000;

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, second) = text.split_once('-').unwrap_or((text, "0"));
        let number = |text: &str| text.parse().ok().filter(|&number: &i64| number >= 0);
        number(first)
            .zip(number(second))
            .map(|(first, second)| Self(first, second))
            .ok_or("give the `next` of an earlier answer")
    }
}

impl Serialize for Cursor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Flattens pages until one is empty or fails.
pub fn paged<T>(mut next_page: impl FnMut() -> Result<Vec<T>>) -> impl Iterator<Item = Result<T>> {
    let mut failed = false;
    let pages = std::iter::from_fn(move || {
        if failed {
            return None;
        }
        match next_page() {
            Ok(page) if page.is_empty() => None,
            Ok(page) => Some(page.into_iter().map(Ok).collect()),
            Err(error) => {
                failed = true;
                Some(vec![Err(error)])
            }
        }
    });
    pages.flatten()
}
