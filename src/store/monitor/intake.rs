//! What a commit does for a cycle's pages: it notes their items, and finds what need not be fetched.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::upgrade::load_state;
use super::{cached_pages, items, pages};
use crate::diff::{Item, ItemOccurrence, PageId, Settings, Version};
use crate::model::RequestId;
use crate::model::diff::{WatchedFields, with_detail};
use crate::model::request::{Page, Record, Request};
use crate::model::request_data::{NewRequest, PaginationState, RequestMeta};
use crate::model::schedule::Cadence;
use crate::model::url::Fingerprint;
use crate::source::{Source, WatchedByRule};
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::job::row::Job;
use crate::store::results::records::{Completed, CompletedRecords, rank};

/// How many pages of a window are read when nothing in it is known yet, unless `max_pages` is set.
const FIRST_WINDOW_PAGES: u32 = 20;

/// What the baseline says about the pages of one commit. It is empty for a job that is not a cycle.
#[derive(Default)]
pub struct BaselineLookup {
    window_pages: HashMap<RequestId, WindowPage>,
    pub completed: CompletedRecords,
}

#[derive(Clone, Copy)]
struct WindowPage {
    /// All its items are known.
    is_known: bool,
    is_last: bool,
}

impl BaselineLookup {
    /// Stores the occurrences and cached copies of these pages, and looks their items up in the baseline.
    pub fn take<'a>(
        tx: &mut Tx<'_>,
        job: &Job,
        pages: impl Iterator<Item = (&'a Request, &'a Page)>,
    ) -> Result<Self, DbError> {
        let mut lookup = Self::default();
        let source = &*job.source;
        let pages: Vec<_> = pages.filter(|(request, _)| source.is_monitor() && request.data.detail.is_none()).collect();
        if pages.is_empty() {
            return Ok(lookup);
        }
        let state = load_state(tx, &job.name)?;
        let key = |record: &Record| state.item_key(&job.name, record.key);
        let needs_item = |record: &&Record| source.is_window() || record.detail.is_some();
        let records = || pages.iter().flat_map(|(_, page)| &page.records).filter(needs_item);
        let known: HashMap<_, _> = records().map(key).zip(items::load(tx, records().map(key))?).collect();
        let item = |record: &Record| known.get(&key(record))?.as_ref();

        let watched = WatchedByRule::of(source);
        let mut rows = Vec::new();
        for &(request, page) in &pages {
            let terms = watched.get(page.rule.as_deref(), true);
            for record in &page.records {
                let occurrence = occurrence(request, page, record)?;
                let told = item(record).and_then(|item| item.told.as_ref());
                if let Some(told) = told.filter(|told| is_detail_current(told, &occurrence, terms, record.key, job)) {
                    let fields = with_detail(occurrence.listed.clone(), told.detail.clone().unwrap_or_default());
                    let fetched_at = told.detail_at.unwrap_or(page.fetched_at);
                    let completed = Completed { fields: serde_json::to_string(&fields)?, fetched_at };
                    lookup.completed.insert((request.id, record.key), completed);
                }
                rows.push(values![job.id, key(record), rank(request), request.id, serde_json::to_string(&occurrence)?]);
            }
            if source.is_window() {
                let items: Vec<_> = page.records.iter().map(item).collect();
                lookup.window_pages.insert(request.id, window_page(tx, job, request, &items)?);
            }
        }
        let sql = "INSERT INTO sightings (job_id, key, rank, request_id, sighting) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (key, job_id, rank, request_id) DO UPDATE SET sighting = $5";
        tx.each(sql, rows)?;
        cached_pages::stage(tx, job, &pages)?;
        Ok(lookup)
    }

    /// The request to make for one that a page asks for. There is none past the end of a window.
    pub fn follow<'r>(&self, request: &Request, new_request: &'r NewRequest) -> Option<Cow<'r, NewRequest>> {
        let next_page = new_request.meta.as_deref().and_then(|meta| Some((meta, meta.pagination.as_ref()?)));
        let Some((page, (meta, pagination))) = self.window_pages.get(&request.id).zip(next_page) else {
            return Some(Cow::Borrowed(new_request));
        };
        if page.is_last {
            return None;
        }
        let pagination = PaginationState { follows_known_page: page.is_known, ..pagination.clone() };
        let meta = Some(Arc::new(RequestMeta { pagination: Some(pagination), ..meta.clone() }));
        Some(Cow::Owned(NewRequest { meta, ..new_request.clone() }))
    }
}

fn occurrence(request: &Request, page: &Page, record: &Record) -> Result<ItemOccurrence, DbError> {
    Ok(ItemOccurrence {
        request: request.id,
        page: page.url.to_string(),
        rule: page.rule.as_deref().map(String::from),
        listed: serde_json::from_str(&record.fields)?,
        detail: record.detail.as_ref().and_then(|page| Some(page.data.detail.as_ref()?.key)),
        record: Some(record.key),
        row: record.row,
        is_hidden: record.is_hidden,
        carried: request.data.carry_order(),
    })
}

/// Whether the item has a detail page, and this cycle need not read it.
fn is_detail_current(
    told: &Version,
    occurrence: &ItemOccurrence,
    terms: &WatchedFields,
    key: Fingerprint,
    job: &Job,
) -> bool {
    let Source { watch: Some(watch), schedule, .. } = &*job.source else { return false };
    let next_cycle_in = if let Some(Cadence::Every(period)) = schedule.cadence { period } else { Duration::ZERO };
    occurrence.detail.is_some()
        && told.detail_fits(&occurrence.listed, terms)
        && !told.is_refresh_due(key, watch.refresh_details, next_cycle_in, job.started_at)
}

/// Decides whether a page is the last of its window. A window ends at its second known page in a row, since the first
/// may be full of pinned items.
fn window_page(tx: &mut Tx<'_>, job: &Job, request: &Request, items: &[Option<&Item>]) -> Result<WindowPage, DbError> {
    let pagination = request.meta.as_ref().and_then(|meta| meta.pagination.as_ref());
    let id = PageId(pagination.map_or(request.identity().short(), PaginationState::id));
    let number = match pagination {
        None => 1,
        Some(pagination) if pagination.number > 0 => pagination.number + pagination.stale + 1,
        Some(_) => request.depth + 1,
    };
    // What another listing has shown says nothing of how far this one has been read.
    let is_known = !items.is_empty() && items.iter().all(|item| item.is_some_and(|item| item.is_listed_by(id)));
    let is_past_the_news = is_known && pagination.is_some_and(|pagination| pagination.follows_known_page);
    let known = pages::load_one(tx, &job.name, id)?;
    let is_last = match known.filter(|known| known.unread_from.is_none() && known.settings == Settings::of(&job.source))
    {
        Some(known) => is_past_the_news && number >= known.pages_to_reread,
        None => is_past_the_news || job.source.scope.max_pages.is_none() && number >= FIRST_WINDOW_PAGES,
    };
    Ok(WindowPage { is_known, is_last })
}

/// Deletes a cycle's occurrences of records that have been withdrawn.
pub fn forget_occurrences(
    tx: &mut Tx<'_>,
    job: &Job,
    records: impl Iterator<Item = Fingerprint>,
) -> Result<(), DbError> {
    if !job.source.is_monitor() {
        return Ok(());
    }
    let records: Vec<_> = records.collect();
    if records.is_empty() {
        return Ok(());
    }
    let state = load_state(tx, &job.name)?;
    let rows = records.into_iter().map(|key| values![state.item_key(&job.name, key), job.id]);
    tx.each("DELETE FROM sightings WHERE key = $1 AND job_id = $2", rows).map(drop)
}
