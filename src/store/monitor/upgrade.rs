//! Carrying a baseline over from format 1, with no false news.
//!
//! [`convert`] gives it the pages and counts that format 1 did not keep. `corrections` then mends what format 1
//! misread, as each page is read again.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::json;

use super::items::{self, BATCH};
use super::pages;
use super::state::{MonitorState, save_field_history};
use crate::diff::{CycleSurvey, Item, ItemCounts, KnownPages, PageId, Presence, Version};
use crate::model::diff::Stamp;
use crate::model::request_data::RequestMeta;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, Result, Row, Tx};
use crate::store::job::row::Job;

#[derive(Deserialize)]
struct OldItem {
    told: Option<Version>,
    held: Option<(Version, u32)>,
    presence: OldPresence,
    is_told_gone: bool,
    feeds: Vec<Stamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldPresence {
    Listed,
    MissedOnce,
    Gone,
}

/// The pages of the baseline's cycle, by what an old item says of them.
#[derive(Default)]
struct PageIndex {
    by_url: HashMap<Fingerprint, PageId>,
    by_feed: BTreeMap<Stamp, PageId>,
}

/// Locks a monitor and reads its state. A baseline that is still in format 1 is converted first.
pub fn load_state(tx: &mut Tx<'_>, name: &str) -> Result<MonitorState, DbError> {
    let mut state = MonitorState::lock(tx, name)?;
    if !state.feeds.is_empty() {
        convert(tx, name, &mut state)?;
        state.save(tx, name)?;
    }
    Ok(state)
}

fn convert(tx: &mut Tx<'_>, name: &str, state: &mut MonitorState) -> Result<(), DbError> {
    let old_feeds = std::mem::take(&mut state.feeds);
    let Some(baseline) = state.baseline else { return Ok(()) };
    let job = Job::load(tx, baseline)?;
    let mut survey = pages::survey(tx, &job)?;
    survey.join(KnownPages::default(), false, false);

    let feeds = job.source.feeds();
    let mut index = PageIndex::default();
    let mut never_read = Vec::new();
    pages::for_requests(tx, &job, |request| {
        let Some(page) = survey.coverage.position(request.id).map(|position| position.page) else { return };
        index.by_url.entry(request.url.fingerprint()).or_insert(page);
        let start = RequestMeta::start_of(request.meta.as_deref());
        let feed = feeds
            .iter()
            .find(|feed| request.parent.is_none() && start != RequestMeta::NO_START && feed.position == start);
        if let Some(feed) = feed {
            index.by_feed.insert(feed.id, page);
        }
        if state.unread.contains(&request.identity) || feed.is_some_and(|feed| !old_feeds.contains_key(&feed.id)) {
            never_read.push(page);
        }
    })?;

    let census = convert_items(tx, name, &survey, &index)?;
    let mut field_history = Vec::new();
    census.judge(&mut survey, &mut field_history, true);
    save_field_history(tx, name, &field_history)?;
    let mut known = survey.coverage.to_known();
    for (id, page) in &mut known {
        page.is_of_format_1 = true;
        if !never_read.contains(id) {
            page.unread_from = None;
        }
    }
    for (feed, id) in &index.by_feed {
        if let Some((page, old)) = known.get_mut(id).zip(old_feeds.get(feed)) {
            page.pages_to_reread = old.pages_to_reread;
            page.far_end = old.far_end;
        }
    }
    state.has_baseline = true;
    state.key_stamp = Some(job.source.key_stamp());
    pages::save(tx, name, &KnownPages::default(), &known)
}

fn convert_items<'a>(
    tx: &mut Tx<'_>,
    name: &str,
    survey: &CycleSurvey<'a>,
    index: &PageIndex,
) -> Result<ItemCounts<'a>, DbError> {
    let mut census = ItemCounts::default();
    let now = tx.now;
    let sql = "SELECT id, key, item, first_seen FROM items WHERE source = $1 AND id > $2 ORDER BY id LIMIT $3";
    let read =
        |row: &mut Row| Ok((row.take::<Fingerprint>()?, row.json::<OldItem>()?.convert(index, row.take()?, now)));
    tx.in_batches(sql, name.into(), BATCH, read, |tx, batch| {
        for (_, item) in batch.iter().filter(|(_, item)| item.presence == Presence::Listed) {
            census.count_remembered(survey, item);
        }
        items::update(tx, &batch)
    })?;
    Ok(census)
}

impl OldItem {
    fn convert(self, index: &PageIndex, first_seen: Timestamp, now: Timestamp) -> Item {
        let presence = match self.presence {
            OldPresence::Listed => Presence::Listed,
            OldPresence::MissedOnce => Presence::MissedOnce,
            OldPresence::Gone if self.is_told_gone => Presence::Removed,
            OldPresence::Gone => Presence::Unwatched,
        };
        let mut item = Item { told: self.told, held: self.held, presence, ..Item::default() };
        for version in item.versions_mut().filter(|version| version.terms.detail.is_some()) {
            // An item that was announced without its detail has an empty one.
            version.detail = version.detail.take().filter(|detail| !detail.is_empty());
            version.lacks_detail = version.detail.is_none();
            // Format 1 did not note when it read a detail page. It was no earlier than this.
            version.detail_at = version.detail.is_some().then_some(first_seen);
            version.upgraded_at = Some(now);
        }
        let Some(latest) = item.latest() else { return item };
        let values = Stamp::of(&json!(latest.listed));
        let own_page = index.by_url.get(&Fingerprint::of(latest.page.as_bytes()));
        for &page in own_page.into_iter().chain(self.feeds.iter().filter_map(|feed| index.by_feed.get(feed))) {
            if !item.is_listed_by(page) {
                item.pages.push((page, values));
            }
        }
        item
    }
}
