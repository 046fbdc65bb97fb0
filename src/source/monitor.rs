//! What a source's settings mean for a monitor: its feeds, its window, and which failures it excuses.

use std::borrow::Cow;

use foldhash::HashSet;
use serde_json::json;

use super::definition::Source;
use crate::model::diff::{Event, Stamp};
use crate::model::request_data::{RequestData, RequestMeta};
use crate::parse::readable;

const CYCLES_KEPT: u32 = 20;

/// A start URL and all that its rules lead to; or else everything that descends from no start URL.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The index of its start URL, as in [`RequestMeta::start`].
    pub position: u16,
    /// A hash of its URL and body, which stays the same when it is renamed or moved.
    pub id: Stamp,
    pub name: String,
    pub is_optional: bool,
}

impl Source {
    pub fn is_monitor(&self) -> bool {
        self.watch.is_some()
    }

    pub fn is_window(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.window)
    }

    pub fn announces(&self, event: Event) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.on.contains(&event))
    }

    /// The name of the field that holds a page's text, if this is a monitor that has no rules and so compares that.
    pub fn text_field(&self) -> Option<&'static str> {
        let is_taken = || self.kept.iter().any(|name| name == "text");
        (self.is_monitor() && self.rules.is_empty()).then(|| if is_taken() { "page_text" } else { "text" })
    }

    /// A text without what `ignore_text` matches in its lines.
    pub fn without_noise<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(watch) = self.watch.as_ref().filter(|watch| !watch.ignore_text.is_empty()) else { return text.into() };
        let clean = |line: &str| watch.ignore_text.iter().fold(line.to_owned(), |line, noise| noise.remove_from(&line));
        readable::tidy(&text.lines().map(clean).collect::<Vec<_>>().join("\n")).into()
    }

    /// How many jobs are kept in full, or `None` for all.
    pub fn jobs_kept(&self) -> Option<u32> {
        self.schedule.keep.or(self.is_monitor().then_some(CYCLES_KEPT))
    }

    /// Whether a request's failure is reported, but not counted against its job.
    pub fn excuses(&self, data: &RequestData, meta: Option<&RequestMeta>) -> bool {
        let start = meta.and_then(|meta| self.start.get(usize::from(meta.start)));
        start.is_some_and(|start| start.is_optional)
            || self.is_monitor() && (data.detail.is_some() || data.is_subresource())
    }

    pub fn feeds(&self) -> Vec<Feed> {
        let mut feeds = Vec::new();
        let mut names = HashSet::default();
        for (position, start) in (0..u16::MAX).zip(&self.start) {
            let mut name = match &start.name {
                Some(name) => name.clone(),
                None if position == 0 => "primary".into(),
                None => start.url.to_string(),
            };
            if names.contains(&name) {
                name = format!("{name} ({})", position + 1);
            }
            names.insert(name.clone());
            feeds.push(Feed {
                position,
                id: Stamp::of(&json!([start.url, start.payload])),
                name,
                is_optional: start.is_optional,
            });
        }
        feeds.push(Feed {
            position: RequestMeta::NO_START,
            id: Stamp::default(),
            name: "other".into(),
            is_optional: false,
        });
        feeds
    }
}
