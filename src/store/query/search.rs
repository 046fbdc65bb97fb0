//! One page of a job's requests or records at a time. A search stops when its time is up, and says where to go on.

use std::time::Instant;

use serde_json::Value;
use strum::VariantArray;

use super::jobs::JobView;
use super::requests::{RequestFilter, RequestView, request_views};
use crate::model::failure::Reason;
use crate::model::mask::{OwnKeys, mask_keys};
use crate::model::request::RequestStatus;
use crate::model::request_data::Object;
use crate::model::scope::Pattern;
use crate::model::{JobId, RequestId};
use crate::store::db::{Cursor, DbError, PageRequest, Paged, Result, Row, Store, Tx, values};
use crate::store::job::row::Job;
use crate::store::results::saved_files::fill_in_paths;
use crate::store::results::stored_records::{StoredRecord, read_record, records_after};

const ROWS_PER_BATCH: usize = 2000;

type Candidate = (RequestId, String, RequestStatus);

/// What to look for in a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Search {
    Requests(RequestFilter),
    Records(Pattern),
}

/// What a search has found in one batch of rows.
pub struct ScannedBatch {
    pub rows: u64,
    pub matches: Vec<Cursor>,
    /// `None` after the last batch.
    pub next: Option<Cursor>,
}

/// A record, with its place in its job.
pub struct RecordView {
    pub id: Cursor,
    pub request: RequestId,
    pub record: StoredRecord,
}

impl RecordView {
    fn new(id: Cursor, record: StoredRecord) -> Self {
        Self { id, request: RequestId(id.0), record }
    }
}

impl Store {
    pub fn find_requests(
        &mut self,
        job: JobId,
        filter: &RequestFilter,
        paging: PageRequest,
    ) -> Result<Paged<RequestView>> {
        let found = search(paging, |after, size| {
            let batch = self.read(|tx| candidates(tx, job, filter, RequestId(after.0), size))?;
            let is_wanted = |url: &str, status| {
                filter.status.is_none_or(|wanted| wanted == status) && filter.passes(url, filter.reason)
            };
            Ok(batch
                .into_iter()
                .map(|(id, url, status)| (Cursor(id.0, 0), is_wanted(&url, status).then_some(id)))
                .collect())
        })?;
        let items =
            self.read(|tx| request_views(tx, job, "r.id = $2", found.items.iter().map(|&id| values![job, id])))?;
        Ok(Paged { items, next: found.next })
    }

    /// One page of a job's records whose URL or values match `pattern`.
    pub fn find_records(
        &mut self,
        job: &JobView,
        pattern: Option<&Pattern>,
        paging: PageRequest,
    ) -> Result<Paged<RecordView>> {
        let own_keys = job.settings.own_keys();
        search(paging, |after, size| {
            let mut rows = Vec::new();
            for (id, record) in self.read(|tx| records_after(tx, job.id, after, size))? {
                let is_wanted = pattern.is_none_or(|pattern| record_matches(&record, pattern, &own_keys));
                rows.push((id, is_wanted.then(|| RecordView::new(id, record))));
            }
            Ok(rows)
        })
    }

    /// All of a job's records whose URL or values match `pattern`.
    pub fn matching_records<'a>(
        &'a mut self,
        job: &JobView,
        pattern: &'a Pattern,
    ) -> impl Iterator<Item = Result<StoredRecord>> + use<'a> {
        let own_keys = job.settings.own_keys();
        self.records(job.id).filter(move |record| match record {
            Ok(record) => record_matches(record, pattern, &own_keys),
            Err(_) => true,
        })
    }

    /// Runs a search over the next batch of rows.
    pub fn scan(&mut self, job: &JobView, search: &Search, after: Cursor) -> Result<ScannedBatch> {
        let rows: Vec<(Cursor, bool)> = match search {
            Search::Records(pattern) => {
                let own_keys = job.settings.own_keys();
                let batch = self.read(|tx| records_after(tx, job.id, after, ROWS_PER_BATCH))?;
                batch.iter().map(|(id, record)| (*id, record_matches(record, pattern, &own_keys))).collect()
            }
            Search::Requests(filter) => {
                let batch = self.read(|tx| candidates(tx, job.id, filter, RequestId(after.0), ROWS_PER_BATCH))?;
                let is_wanted = |url: &str, status| {
                    filter.status.is_none_or(|wanted| wanted == status)
                        && filter.pattern.as_ref().is_none_or(|pattern| pattern.matches(&mask_keys(url)))
                };
                batch.iter().map(|(id, url, status)| (Cursor(id.0, 0), is_wanted(url, *status))).collect()
            }
        };
        Ok(ScannedBatch {
            rows: rows.len() as u64,
            next: rows.last().filter(|_| rows.len() == ROWS_PER_BATCH).map(|&(id, _)| id),
            matches: rows.into_iter().filter(|&(_, is_match)| is_match).map(|(id, _)| id).collect(),
        })
    }

    /// The requests that [`Self::scan`] has found, without any that have been deleted since.
    pub fn requests_at(&mut self, job: JobId, ids: &[Cursor]) -> Result<Vec<RequestView>> {
        self.read(|tx| request_views(tx, job, "r.id = $2", ids.iter().map(|id| values![job, id.0])))
    }

    /// The records with these ids, without any that have been deleted since.
    pub fn records_at(&mut self, job: JobId, ids: &[Cursor]) -> Result<Vec<RecordView>> {
        let sql = "SELECT url, rule, fetched_at, fields FROM records
                   WHERE job_id = $1 AND request_id = $2 AND id = $3 AND awaits IS NULL";
        self.read(|tx| {
            let mut records = Vec::new();
            for (&id, found) in ids.iter().zip(tx.each(sql, ids.iter().map(|id| values![job, id.0, id.1]))?) {
                records.extend(found.read(|row| Ok(RecordView::new(id, read_record(row)?)))?);
            }
            let source = Job::load(tx, job)?.source;
            fill_in_paths(tx, &source, records.iter_mut().map(|view| view.record.rule_and_fields()))?;
            Ok(records)
        })
    }
}

/// Scans until a page is full, the rows end or the time is up. `read_batch` returns the rows after a cursor, each with
/// its own cursor, and with its value if it matches.
fn search<T>(
    paging: PageRequest,
    mut read_batch: impl FnMut(Cursor, usize) -> Result<Vec<(Cursor, Option<T>)>>,
) -> Result<Paged<T>> {
    let started = Instant::now();
    let mut items = Vec::new();
    let mut after = paging.after.unwrap_or_default();
    let mut size = paging.limit + 1;
    loop {
        let rows = read_batch(after, size)?;
        let is_last = rows.len() < size;
        for (at, item) in rows {
            if item.is_some() && items.len() == paging.limit {
                return Ok(Paged { items, next: Some(after) });
            }
            if let Some(item) = item {
                items.push(item);
            }
            after = at;
        }
        if is_last || started.elapsed() >= paging.patience {
            return Ok(Paged { items, next: (!is_last).then_some(after) });
        }
        size = ROWS_PER_BATCH;
    }
}

/// The next requests that may pass the filter. Those with a reason are found by its index, and the rest by a scan.
fn candidates(
    tx: &mut Tx<'_>,
    job: JobId,
    filter: &RequestFilter,
    after: RequestId,
    size: usize,
) -> Result<Vec<Candidate>, DbError> {
    let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?));
    let with_reasons = [RequestStatus::Failed, RequestStatus::Dead, RequestStatus::Skipped];
    if filter.reason.is_none() && filter.status.is_none_or(|status| !with_reasons.contains(&status)) {
        return tx.rows(
            "SELECT id, url, status FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            &values![job, after, size],
            read,
        );
    }
    let reasons = Reason::VARIANTS.iter().filter(|&&reason| filter.reason.is_none_or(|wanted| wanted == reason));
    let statuses = || with_reasons.into_iter().filter(|&status| filter.status.is_none_or(|wanted| wanted == status));
    let sql = "SELECT id, url, status FROM requests WHERE job_id = $1 AND reason = $2 AND status = $3 AND id > $4
               ORDER BY id LIMIT $5";
    let found = tx.each(
        sql,
        reasons.flat_map(|&reason| statuses().map(move |status| values![job, reason, status, after, size])),
    )?;
    let mut all = found
        .into_iter()
        .flat_map(|found| found.rows)
        .map(|mut row| read(&mut row))
        .collect::<Result<Vec<Candidate>, DbError>>()?;
    all.sort_unstable_by_key(|&(id, ..)| id);
    all.truncate(size);
    Ok(all)
}

/// Whether the pattern matches the record's URL or any of its values, as they are shown.
fn record_matches(record: &StoredRecord, pattern: &Pattern, own_keys: &OwnKeys) -> bool {
    if pattern.matches(&own_keys.mask(&record.url)) {
        return true;
    }
    let json = own_keys.mask(&record.fields);
    // Parsing is slow, and is needed only to rule out a field's name or to see through an escape.
    if !pattern.matches(&json) && !json.contains('\\') && !pattern.may_be_anchored() {
        return false;
    }
    let fields: Object = serde_json::from_str(&json).unwrap_or_default();
    fields.values().any(|value| match value {
        Value::Null => false,
        Value::String(text) => pattern.matches(text),
        other => pattern.matches(&other.to_string()),
    })
}

impl<T> Paged<T> {
    /// Makes a page from up to `limit + 1` rows of a list that is ordered by one id. The extra row shows that there are
    /// more.
    pub(in crate::store) fn of(mut items: Vec<T>, limit: usize, id: impl Fn(&T) -> i64) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(|last| Cursor(id(last), 0)), items }
    }

    pub fn try_map<U, E>(self, change: impl FnMut(T) -> Result<U, E>) -> Result<Paged<U>, E> {
        Ok(Paged { items: self.items.into_iter().map(change).collect::<Result<_, _>>()?, next: self.next })
    }
}
