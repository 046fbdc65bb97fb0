//! The rows of a monitor's items, and of a running cycle's occurrences of them.

use crate::diff::{FoundItem, Item, ItemOccurrence};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{JobId, RequestId};
use crate::store::db::{DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;

/// How many items are read at a time. It is small because items can be large.
pub const BATCH: usize = 500;

pub fn load(tx: &mut Tx<'_>, keys: impl Iterator<Item = Fingerprint>) -> Result<Vec<Option<Item>>, DbError> {
    let found = tx.each("SELECT item FROM items WHERE key = $1", keys.map(|key| values![key]))?;
    found.into_iter().map(|found| Ok(found.read(Row::json)?.pop())).collect()
}

/// Stores items that the cycle has met.
pub fn save_found(tx: &mut Tx<'_>, job: &Job, items: &[(Fingerprint, Item)]) -> Result<(), DbError> {
    let mut rows = Vec::new();
    for (key, item) in items {
        rows.push(values![key, job.name.as_str(), serde_json::to_string(item)?, job.id, tx.now]);
    }
    let sql = "INSERT INTO items (key, source, item, is_open, met_by, first_seen, last_seen)
               VALUES ($1, $2, $3, 1, $4, $5, $5)
               ON CONFLICT (key) DO UPDATE SET item = $3, is_open = 1, met_by = $4, last_seen = $5";
    tx.each(sql, rows).map(drop)
}

pub fn update(tx: &mut Tx<'_>, items: &[(Fingerprint, Item)]) -> Result<(), DbError> {
    let mut rows = Vec::new();
    for (key, item) in items {
        rows.push(values![key, serde_json::to_string(item)?, item.is_open()]);
    }
    tx.each("UPDATE items SET item = $2, is_open = $3 WHERE key = $1", rows).map(drop)
}

/// Moves each item from one key to another, unless that is taken. Returns the number moved.
pub fn rename(tx: &mut Tx<'_>, moves: &[(Fingerprint, Fingerprint)]) -> Result<u64, DbError> {
    let sql = "UPDATE items SET key = $2 WHERE key = $1 AND NOT EXISTS (SELECT 1 FROM items WHERE key = $2)";
    Ok(tx.each(sql, moves.iter().map(|(from, to)| values![from, to]))?.iter().map(|effect| effect.changed).sum())
}

/// Marks these items as seen although they are invalid, so that they do not count as missing.
pub fn mark_met(tx: &mut Tx<'_>, job: JobId, keys: impl Iterator<Item = Fingerprint>) -> Result<(), DbError> {
    tx.each("UPDATE items SET met_by = $2 WHERE key = $1", keys.map(|key| values![key, job])).map(drop)
}

pub fn is_met(tx: &mut Tx<'_>, job: JobId, key: Fingerprint) -> Result<bool, DbError> {
    Ok(tx.row("SELECT 1 FROM sightings WHERE key = $1 AND job_id = $2 LIMIT 1", &values![key, job])?.is_some())
}

/// Calls `work` with each item that the cycle has met, in the order that it did and a batch at a time.
pub fn for_found(
    tx: &mut Tx<'_>,
    job: &Job,
    mut work: impl FnMut(&mut Tx<'_>, Vec<FoundItem>) -> Result<(), DbError>,
) -> Result<(), DbError> {
    let sql = "SELECT id, key FROM sightings s WHERE job_id = $1 AND id > 0 AND id > $2
               AND id = (SELECT id FROM sightings WHERE key = s.key AND job_id = $1 ORDER BY rank, request_id LIMIT 1)
               ORDER BY id LIMIT $3";
    tx.in_batches(sql, job.id.into(), BATCH, Row::take, |tx, keys: Vec<Fingerprint>| {
        let sql = "SELECT sighting FROM sightings WHERE key = $1 AND job_id = $2 ORDER BY rank, request_id";
        let occurrences = tx.each(sql, keys.iter().map(|key| values![key, job.id]))?;
        let items = load(tx, keys.iter().copied())?;
        let mut batch = Vec::new();
        for ((key, item), occurrences) in keys.into_iter().zip(items).zip(occurrences) {
            let mut occurrences = occurrences.read(Row::json::<ItemOccurrence>)?;
            // The first must be the one whose record the job has kept.
            occurrences.sort_by(|one, other| one.carried.cmp(&other.carried));
            batch.push(FoundItem { key, item, occurrences, detail: None });
        }
        attach_details(tx, job, &mut batch)?;
        work(tx, batch)
    })
}

fn attach_details(tx: &mut Tx<'_>, job: &Job, batch: &mut [FoundItem]) -> Result<(), DbError> {
    let wanting: Vec<_> = batch.iter_mut().filter(|found| found.best().detail.is_some()).collect();
    let sql = "SELECT fields, fetched_at FROM details WHERE job_id = $1 AND key = $2";
    let details = tx.each(sql, wanting.iter().map(|found| values![job.id, found.best().detail]))?;
    for (found, detail) in wanting.into_iter().zip(details) {
        let read = |row: &mut Row| Ok((row.json()?, row.take::<Option<Timestamp>>()?.unwrap_or(job.started_at)));
        found.detail = detail.read(read)?.pop();
    }
    Ok(())
}

/// Calls `work` with the open items that the cycle has not met, a batch at a time.
pub fn for_missing(
    tx: &mut Tx<'_>,
    job: &Job,
    mut work: impl FnMut(&mut Tx<'_>, Vec<(Fingerprint, Item)>) -> Result<(), DbError>,
) -> Result<(), DbError> {
    let sql = "SELECT id, key, met_by FROM items WHERE source = $1 AND is_open = 1 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take::<Fingerprint>()?, row.take::<JobId>()?));
    tx.in_batches(sql, job.name.as_str().into(), BATCH, read, |tx, mut open| {
        open.retain(|(_, met_by)| *met_by != job.id);
        let sql = "SELECT key, item FROM items WHERE key = $1
                   AND NOT EXISTS (SELECT 1 FROM sightings WHERE key = $1 AND job_id = $2)";
        let rows =
            tx.each(sql, open.iter().map(|(key, _)| values![key, job.id]))?.into_iter().flat_map(|found| found.rows);
        work(tx, rows.map(|mut row| Ok((row.take()?, row.json()?))).collect::<Result<_, DbError>>()?)
    })
}

/// Calls `work` with every occurrence in the order that it was made, with its item.
pub fn for_occurrences(
    tx: &mut Tx<'_>,
    job: JobId,
    mut work: impl FnMut(RequestId, Fingerprint, Option<&Item>),
) -> Result<(), DbError> {
    let sql = "SELECT id, request_id, key FROM sightings WHERE job_id = $1 AND id > 0 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take()?, row.take()?));
    tx.in_batches(sql, job.into(), BATCH, read, |tx, batch| {
        for (&(request, key), item) in batch.iter().zip(load(tx, batch.iter().map(|(_, key)| *key))?) {
            work(request, key, item.as_ref());
        }
        Ok(())
    })
}
