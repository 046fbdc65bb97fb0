//! Reads RSS, Atom and JSON Feed into JSON objects of one shape.
//!
//! `syndication` and `json_feed` each give a list of entries. This module then normalizes their text and dates, and
//! makes sure that different entries have different ids. Monitors store these values and know an entry by its `id`, so
//! the same feed must always give the same ones.

pub mod date;
mod entities;
mod entry;
mod json_feed;
mod syndication;
#[cfg(test)]
mod tests;
mod text;
mod xml;

use std::collections::HashMap;

use serde_json::{Value, json};
use url::Url;

use super::bounded::{Limits, too_complex};
use super::dom;
use crate::model::failure::Failure;
use entry::Entry;

/// The default limit on a feed's entries. It grows with [`Limits`].
const MAX_ENTRIES: usize = 250_000;

/// The five values of an entry.
#[derive(Clone, PartialEq, Eq)]
struct Row {
    id: Option<String>,
    url: Option<String>,
    title: Option<String>,
    published: Option<String>,
    summary: Option<String>,
}

/// Fails if a feed is too large for [`entries`], which holds all of it at once.
pub fn check_size(text: &str, limits: Limits) -> Result<(), Failure> {
    let body = text.as_bytes();
    let count = |text: &str| memchr::memmem::find_iter(body, text).count();
    let refuse = |most, what| Err(too_complex(format_args!("the feed has more than {most} {what}")));
    if count("<item") + count("<entry") > limits.scale(MAX_ENTRIES) {
        refuse(limits.scale(MAX_ENTRIES), "entries")
    } else if count("<") > limits.nodes() {
        refuse(limits.nodes(), "tags")
    } else if body.trim_ascii_start().starts_with(b"<") {
        Ok(())
    } else {
        limits.check_json(body)
    }
}

/// Each entry as `id`, `url`, `title`, `published` and `summary`. The error says why the text is not a whole feed.
pub fn entries(text: &str, url: &Url, limits: Limits) -> Result<Vec<Value>, String> {
    let entries = match text.find(['<', '{']) {
        Some(start) if text[start..].starts_with('{') => json_feed::entries(&text[start..], limits)?,
        _ => syndication::entries(text, url, limits)?,
    };
    let mut rows: Vec<_> = entries.into_iter().map(Row::from).collect();
    separate_shared_ids(&mut rows);
    Ok(rows.iter().map(Row::to_json).collect())
}

impl From<Entry> for Row {
    fn from(entry: Entry) -> Self {
        let folded =
            |text: Option<String>| text.map(|text| dom::collapse_whitespace(&text)).filter(|text| !text.is_empty());
        let id = folded(entry.id);
        let title = folded(entry.title);
        let summary = folded(entry.summary);
        let url = entry.link.or_else(|| id.clone().filter(|id| id.starts_with("http") && id.contains("://")));
        let id = [&id, &url, &title, &summary, &entry.other_link].into_iter().find_map(|value| folded(value.clone()));
        // A date that cannot be read is passed on as it is, so that its field fails unless `formats` reads it.
        let mut dates = entry.dates.iter().filter(|text| !date::is_placeholder(text));
        let published = dates.clone().find_map(|text| date::read(text)).or_else(|| dates.next().cloned());
        Self { id, url: url.or(entry.other_link), title, published, summary }
    }
}

/// Gives entries that share an id, and differ in something else, ids of their own.
///
/// The oldest keeps the id, since a monitor has seen it first. Each of the others gets what sets it apart added.
fn separate_shared_ids(rows: &mut [Row]) {
    let mut oldest_first: Vec<_> = (0..rows.len()).rev().collect();
    oldest_first.sort_by(|&a, &b| rows[a].published.cmp(&rows[b].published));
    let mut holders: HashMap<String, Row> = HashMap::new();
    for index in oldest_first {
        let row = rows[index].clone();
        let Some(mut id) = row.id.clone() else { continue };
        while let Some(holder) = holders.get(&id).filter(|holder| **holder != row) {
            id = format!("{id} {}", row.difference_from(holder));
        }
        rows[index].id = Some(id.clone());
        holders.insert(id, row);
    }
}

impl Row {
    fn to_json(&self) -> Value {
        let Self { id, url, title, published, summary } = self;
        json!({ "id": id, "url": url, "title": title, "published": published, "summary": summary })
    }

    /// Its link if that differs from the other's, or else a digest of all its values.
    fn difference_from(&self, other: &Self) -> String {
        if self.url != other.url
            && let Some(url) = &self.url
        {
            return dom::collapse_whitespace(url);
        }
        let values = json!([self.url, self.title, self.published, self.summary]).to_string();
        let digest = ring::digest::digest(&ring::digest::SHA256, values.as_bytes());
        data_encoding::HEXLOWER.encode(&digest.as_ref()[..8])
    }
}
