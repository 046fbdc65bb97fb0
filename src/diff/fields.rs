//! Noticing that an optional field has gone empty everywhere, as it does when its selector no longer fits.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::problems::{ACCEPT, Problem};
use super::version::Version;
use crate::model::diff::Stamp;
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::trend::{EmptyField, has_value};
use crate::model::units::count;
use crate::model::verdict::FindingCode;
use crate::source::{Rule, Source};

/// The position of a feed, or `None` for all feeds together, which may each have only one item.
type Group = Option<u16>;

/// How well one field was filled in one group, when it last had values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldHistory {
    feed: Option<Stamp>,
    rule: String,
    name: String,
    items: u64,
    filled: u64,
    /// For a field of a detail page, how many of those have been read since without a value.
    empty_reads: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct FieldCount {
    items: u64,
    filled: u64,
    /// Like `items` and `filled`, but without the details that are remembered from earlier cycles.
    reads: u64,
    filled_reads: u64,
}

/// How often each optional field is filled in this cycle, by group, rule and field.
#[derive(Debug, Default)]
pub struct FieldCounts<'a>(BTreeMap<(Group, &'a str, &'a str), FieldCount>);

/// The fields whose selector seems broken.
#[derive(Debug, Default)]
pub struct BrokenFields(BTreeSet<(String, Group)>);

impl BrokenFields {
    pub fn contains(&self, feed: u16, name: &str) -> bool {
        [None, Some(feed)].into_iter().any(|group| self.0.contains(&(name.into(), group)))
    }
}

impl<'a> FieldCounts<'a> {
    pub fn add(&mut self, source: &'a Source, feed: u16, version: &Version, is_detail_fresh: bool) {
        let Some(rule) = version.rule.as_deref().and_then(|name| source.rule(name)) else { return };
        self.add_values(feed, rule, &version.listed, true);
        let detail_rule = rule.detail.as_ref().and_then(|detail| source.rule(&detail.page));
        if let Some((rule, values)) = detail_rule.zip(version.detail.as_ref()) {
            self.add_values(feed, rule, values, is_detail_fresh);
        }
    }

    fn add_values(&mut self, feed: u16, rule: &'a Rule, values: &Object, is_fresh: bool) {
        for field in rule.fields.iter().filter(|field| !field.is_required) {
            let is_filled = values.get(&field.name).is_some_and(has_value);
            for group in [Some(feed), None] {
                let count = self.0.entry((group, &rule.name, &field.name)).or_default();
                count.items += 1;
                count.filled += u64::from(is_filled);
                count.reads += u64::from(is_fresh);
                count.filled_reads += u64::from(is_fresh && is_filled);
            }
        }
    }

    /// Sets the counts against their history, and brings that up to date.
    pub fn judge(&self, source: &Source, history: &mut Vec<FieldHistory>) -> (BrokenFields, Vec<Problem>) {
        let mut broken = BrokenFields::default();
        let mut problems = Vec::new();
        let earlier = std::mem::take(history);
        let earlier: BTreeMap<_, _> = earlier.iter().map(|one| ((one.feed, &*one.rule, &*one.name), one)).collect();
        let feeds = source.feeds();
        let fields = source.rules.iter().flat_map(|rule| rule.fields.iter().map(move |field| (rule, field)));
        for (rule, field) in fields.filter(|(_, field)| !field.is_required) {
            let mut is_reported = false;
            for feed in feeds.iter().map(Some).chain([None]) {
                let id = feed.map(|feed| feed.id);
                let group = feed.map(|feed| feed.position);
                let before = earlier.get(&(id, &rule.name, &field.name)).copied();
                let count = self.0.get(&(group, &rule.name, &field.name));
                let Some(next) = FieldHistory::after(before, count, id, rule, &field.name, source) else { continue };
                if count.is_some() && next.is_broken() {
                    broken.0.insert((field.name.clone(), group));
                    if feed.is_some() || !is_reported {
                        let start = group.and_then(|position| source.start.get(usize::from(position)));
                        let text = next.describe(start.map(|start| start.url.as_str()));
                        let identity = json!(["field", id, rule.name, field.name]);
                        let is_excused = feed.is_some_and(|feed| feed.is_optional);
                        problems.push(Problem::general(&identity, FindingCode::FieldDropped, text, is_excused));
                    }
                    is_reported = true;
                }
                history.push(next);
            }
        }
        (broken, problems)
    }
}

impl FieldHistory {
    /// A field's history after this cycle's `count`. While the field seems broken, its last good counts are kept.
    fn after(
        before: Option<&Self>,
        count: Option<&FieldCount>,
        feed: Option<Stamp>,
        rule: &Rule,
        name: &str,
        source: &Source,
    ) -> Option<Self> {
        let Some(&FieldCount { items, filled, reads, filled_reads }) = count else { return before.cloned() };
        if filled_reads == 0
            && let Some(before) = before
        {
            // Each cycle reads only a few detail pages, so their evidence adds up.
            let is_detail = source.is_detail(rule);
            let empty = Self { empty_reads: reads + if is_detail { before.empty_reads } else { 0 }, ..before.clone() };
            if is_detail || empty.is_broken() {
                return Some(empty);
            }
        }
        Some(Self { feed, rule: rule.name.clone(), name: name.into(), items, filled, empty_reads: 0 })
    }

    fn is_broken(&self) -> bool {
        let Self { name, items, filled, empty_reads, .. } = self.clone();
        EmptyField { name, records: empty_reads, earlier_filled: filled, earlier_records: items }.is_dropped()
    }

    fn describe(&self, url: Option<&str>) -> String {
        format!(
            "The field `{}` is now empty for every item{}, though {} of {} had a value before. Its selector probably \
             no longer matches, so changes to it go unseen. Fix it in the source file. If the values really have gone, \
             {ACCEPT}",
            self.name,
            url.map(|url| format!(" of {}", clip(url, 300))).unwrap_or_default(),
            count(self.filled),
            count(self.items)
        )
    }
}
