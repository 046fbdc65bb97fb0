//! Storing each page's clues: facts that mean something only beside other pages, and are judged when the job ends.

use super::withdraw::EarlierRead;
use crate::model::clue::Clue;
use crate::model::request::{Page, Request};
use crate::model::request_data::RequestData;
use crate::model::trend::ShortListing;
use crate::model::url::Fingerprint;
use crate::model::{JobId, RequestId};
use crate::store::db::{BATCH_SIZE, DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;

/// A clue, with the request that gave it.
pub struct StoredClue {
    pub clue: Clue,
    pub request: RequestId,
    pub identity: Fingerprint,
    pub url: String,
    pub data: RequestData,
    pub has_succeeded: bool,
}

pub fn add<'a>(
    tx: &mut Tx<'_>,
    job: JobId,
    pages: impl Iterator<Item = (&'a Request, &'a Page)>,
) -> Result<(), DbError> {
    let mut rows = Vec::new();
    for (request, page) in pages {
        for clue in &page.clues {
            rows.push(values![job, request.id, clue.key(), serde_json::to_string(clue)?]);
        }
    }
    tx.send("INSERT INTO clues (job_id, request_id, key, clue) VALUES ($1, $2, $3, $4)", rows)
}

pub fn remove(tx: &mut Tx<'_>, job: JobId, reads: &[EarlierRead]) -> Result<(), DbError> {
    let rows = reads.iter().map(|read| values![job, read.request]);
    tx.each("DELETE FROM clues WHERE job_id = $1 AND request_id = $2", rows).map(drop)
}

/// Passes all of a job's clues to `work`, a batch at a time.
pub fn for_batches(
    tx: &mut Tx<'_>,
    job: JobId,
    work: impl FnMut(&mut Tx<'_>, Vec<StoredClue>) -> Result<(), DbError>,
) -> Result<(), DbError> {
    let sql = "SELECT c.id, c.clue, r.id, r.fingerprint, r.url, r.brief, r.status = 'succeeded'
               FROM clues c CROSS JOIN requests r
               WHERE c.job_id = $1 AND c.id > $2 AND r.job_id = $1 AND r.id = c.request_id ORDER BY c.id LIMIT $3";
    let read = |row: &mut Row| {
        Ok(StoredClue {
            clue: row.json()?,
            request: row.take()?,
            identity: row.take()?,
            url: row.take()?,
            data: row.take()?,
            has_succeeded: row.take()?,
        })
    };
    tx.in_batches(sql, job.into(), BATCH_SIZE, read, work)
}

/// Up to `limit` of a job's clues under each of these keys.
pub fn with_keys(
    tx: &mut Tx<'_>,
    job: JobId,
    keys: impl Iterator<Item = Fingerprint>,
    limit: usize,
) -> Result<Vec<Vec<Clue>>, DbError> {
    let sql = "SELECT clue FROM clues WHERE job_id = $1 AND key = $2 LIMIT $3";
    let found = tx.each(sql, keys.map(|key| values![job, key, limit]))?;
    found.into_iter().map(|found| found.read(Row::json)).collect()
}

/// The first of the job's listings that has fewer pages than in the `earlier` job, and may have been cut short.
pub fn short_listing(tx: &mut Tx<'_>, job: &Job, earlier: JobId) -> Result<Option<ShortListing>, DbError> {
    let mut found = None;
    for_batches(tx, job.id, |tx, mut batch| {
        batch.retain(|stored| found.is_none() && matches!(stored.clue, Clue::ListingEnd(_)));
        let earlier_ends = with_keys(tx, earlier, batch.iter().map(|stored| stored.clue.key()), 1)?;
        for (stored, earlier_end) in batch.into_iter().zip(earlier_ends) {
            if let (Clue::ListingEnd(end), [Clue::ListingEnd(earlier)]) = (&stored.clue, &earlier_end[..])
                && end.is_short_of(earlier)
            {
                found.get_or_insert(ShortListing { url: stored.url, pages: end.pages, earlier_pages: earlier.pages });
            }
        }
        Ok(())
    })?;
    Ok(found)
}

/// Calls `work` with each of a job's clues, with its request and that request's URL.
pub fn for_each(tx: &mut Tx<'_>, job: JobId, mut work: impl FnMut(RequestId, String, Clue)) -> Result<(), DbError> {
    for_batches(tx, job, |_, batch| {
        for stored in batch {
            work(stored.request, stored.url, stored.clue);
        }
        Ok(())
    })
}
