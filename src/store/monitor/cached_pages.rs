//! The pages that make conditional requests possible. A cycle stages them, and they are used only if it is verified.

use std::sync::Arc;

use crate::model::cached_page::CachedPage;
use crate::model::request::{Page, Request};
use crate::store::db::{DbError, Result, Tx, Value, values};
use crate::store::job::row::Job;

/// Gives each of a cycle's requests the trusted cached page of its page, if there is one.
pub fn attach_cached_pages<'a>(
    tx: &mut Tx<'_>,
    job: &Job,
    requests: impl Iterator<Item = &'a mut Request>,
) -> Result<(), DbError> {
    if !job.source.is_monitor() {
        return Ok(());
    }
    let requests: Vec<_> = requests.filter(|request| request.data.detail.is_none()).collect();
    let request_stamp = request_stamp(job);
    let found = tx.each(
        "SELECT head, body FROM snapshots WHERE source = $1 AND request = $2 AND is_trusted = 1 AND asking = $3",
        requests.iter().map(|request| values![job.name.as_str(), request.identity(), request_stamp.as_str()]),
    )?;
    for (request, found) in requests.into_iter().zip(found) {
        let read = found.read(|row| Ok((row.json::<CachedPage>()?, row.take()?)))?.pop();
        request.cached_page = read.map(|(head, body)| Arc::new(CachedPage { body, ..head }));
    }
    Ok(())
}

fn request_stamp(job: &Job) -> String {
    job.source.request_stamp().0.to_string()
}

/// Stores the cached pages of these pages as untrusted, until the cycle is verified.
pub fn stage(tx: &mut Tx<'_>, job: &Job, pages: &[(&Request, &Page)]) -> Result<(), DbError> {
    let mut rows = Vec::new();
    let request_stamp = request_stamp(job);
    for (request, cached_page) in pages.iter().filter_map(|(request, page)| Some((request, page.to_cache.as_ref()?))) {
        let head = serde_json::to_string(cached_page)?;
        let body = Value::Blob((&cached_page.body).into());
        rows.push(values![job.name.as_str(), request.identity(), request_stamp.as_str(), head, body]);
    }
    let sql = "INSERT INTO snapshots (source, request, is_trusted, asking, head, body)
               VALUES ($1, $2, 0, $3, $4, $5) ON CONFLICT DO NOTHING";
    tx.each(sql, rows).map(drop)
}

/// Puts the staged cached pages in use, and deletes those that they replace or that this cycle did not need.
pub fn trust(tx: &mut Tx<'_>, job: &Job) -> Result<(), DbError> {
    tx.execute(
        "DELETE FROM snapshots WHERE source = $1 AND is_trusted = 1 AND (
             asking <> $3
             OR EXISTS (SELECT 1 FROM snapshots new WHERE new.source = $1 AND new.request = snapshots.request
               AND new.is_trusted = 0)
             OR NOT EXISTS (SELECT 1 FROM requests WHERE job_id = $2 AND fingerprint = snapshots.request))",
        &values![job.name.as_str(), job.id, request_stamp(job)],
    )?;
    tx.execute("UPDATE snapshots SET is_trusted = 1 WHERE source = $1 AND is_trusted = 0", &values![job.name.as_str()])
        .map(drop)
}

/// Deletes the cached pages that are still untrusted.
pub fn discard(tx: &mut Tx<'_>, source: &str) -> Result<(), DbError> {
    tx.execute("DELETE FROM snapshots WHERE source = $1 AND is_trusted = 0", &values![source]).map(drop)
}
