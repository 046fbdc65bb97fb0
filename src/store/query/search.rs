//! One page of a job's requests or records at a time. A search stops when its time is up, and says where to go on.

use std::time::Instant;

use strum::VariantArray;

use super::requests::{RequestFilter, RequestView, request_views};
use crate::model::failure::Reason;
use crate::model::request::RequestStatus;
use crate::model::scope::Pattern;
use crate::model::{JobId, RequestId};
use crate::store::db::{Cursor, DbError, PageRequest, Paged, Result, Row, Store, Tx, values};
use crate::store::results::stored_records::{StoredRecord, records_after};

const ROWS_PER_BATCH: usize = 2000;

type Candidate = (RequestId, String, RequestStatus);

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
        job: JobId,
        pattern: Option<&Pattern>,
        paging: PageRequest,
    ) -> Result<Paged<StoredRecord>> {
        search(paging, |after, size| {
            let batch = self.read(|tx| records_after(tx, job, after, size))?;
            Ok(batch
                .into_iter()
                .map(|(at, record)| {
                    (at, Some(record).filter(|record| pattern.is_none_or(|pattern| record_matches(record, pattern))))
                })
                .collect())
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

/// Whether the pattern matches the record's URL or any of its values.
fn record_matches(record: &StoredRecord, pattern: &Pattern) -> bool {
    if pattern.matches(&record.url) {
        return true;
    }
    // Parsing is slow, and is needed only to rule out a field's name or to see through an escape.
    if !pattern.matches(&record.fields) && !record.fields.contains('\\') {
        return false;
    }
    let fields: crate::model::request_data::Object = serde_json::from_str(&record.fields).unwrap_or_default();
    fields.values().any(|value| match value.as_str() {
        Some(text) => pattern.matches(text),
        None => pattern.matches(&value.to_string()),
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
