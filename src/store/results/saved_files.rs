//! Where files have been saved, and putting their paths into records.
//!
//! A record is stored with the URL of each file, since the name depends on the file's own response. Whoever reads the
//! record gets the path instead, or null if the file has not been saved.

use crate::model::JobId;
use crate::model::request::{Page, Request, RequestKind, RequestStatus};
use crate::model::request_data::{NewRequest, Object};
use crate::model::url::CanonicalUrl;
use crate::source::Source;
use crate::store::db::{DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;

/// More hops than any chain of redirects has.
const MAX_HOPS: usize = 25;

/// Notes the files that these pages have been saved as.
pub fn add<'a>(
    tx: &mut Tx<'_>,
    job: &mut Job,
    pages: impl Iterator<Item = (&'a Request, &'a Page)>,
) -> Result<(), DbError> {
    let mut files: Vec<_> =
        pages.flat_map(|(request, page)| page.files.iter().map(move |file| (file, request))).collect();
    // In order, so that two jobs which share a folder cannot deadlock.
    files.sort_unstable_by_key(|(file, _)| file.key);
    let sql = "INSERT INTO saved_files (key, name) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET name = $2";
    tx.send(sql, files.iter().map(|(file, _)| values![&file.key, file.name.as_str()]))?;
    let sql = "INSERT INTO job_files (job_id, key, request) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    let rows = files.iter().map(|(file, request)| values![job.id, &file.key, request.identity()]);
    let results = tx.each(sql, rows)?;
    job.stats.files += results.iter().map(|result| result.changed).sum::<u64>();
    Ok(())
}

/// Stops counting the files that a job has saved so far, because it has been given another folder.
pub fn forget(tx: &mut Tx<'_>, job: &mut Job) -> Result<(), DbError> {
    job.stats.files = 0;
    tx.execute("DELETE FROM job_files WHERE job_id = $1", &values![job.id]).map(drop)
}

/// Replaces the URLs of files with their paths. Each record is given as its rule and its fields.
///
/// Returns the files that have not been saved, each with the index of its record.
pub fn fill_in_paths<'a>(
    tx: &mut Tx<'_>,
    source: &Source,
    records: impl Iterator<Item = (Option<&'a str>, &'a mut String)>,
) -> Result<Vec<(usize, CanonicalUrl)>, DbError> {
    let Some(files) = source.files.as_ref().filter(|_| source.has_file_fields()) else { return Ok(Vec::new()) };
    let mut parsed = Vec::new();
    for (rule, text) in records {
        parsed.push((rule, serde_json::from_str::<Object>(text)?, text));
    }
    let mut slots = Vec::new();
    for (index, (rule, fields, _)) in parsed.iter_mut().enumerate() {
        slots.extend(source.file_values(*rule, fields).into_iter().map(|(url, value)| (index, url, value)));
    }
    let keys = slots.iter().map(|(_, url, _)| values![files.key(url.fingerprint())]);
    let found = tx.each("SELECT name FROM saved_files WHERE key = $1", keys)?;
    let folder = files.shown_dir();
    let mut unsaved = Vec::new();
    for ((index, url, value), found) in slots.into_iter().zip(found) {
        let name: Option<String> = found.value()?;
        if name.is_none() {
            unsaved.push((index, url));
        }
        *value = name.map(|name| folder.join(name).to_string_lossy().into_owned()).into();
    }
    for (_, fields, text) in parsed {
        *text = serde_json::to_string(&fields)?;
    }
    Ok(unsaved)
}

/// Whether the job may yet save the file at this URL.
pub fn is_pending(tx: &mut Tx<'_>, job: JobId, url: &CanonicalUrl) -> Result<bool, DbError> {
    let mut request = NewRequest::for_file(url.clone(), RequestKind::File);
    let sql = "SELECT status, final_url FROM requests WHERE job_id = $1 AND fingerprint = $2";
    let read = |row: &mut Row| Ok((row.take()?, row.take::<Option<String>>()?));
    for _ in 0..MAX_HOPS {
        match tx.rows(sql, &values![job, request.identity()], read)?.pop() {
            Some((RequestStatus::Succeeded, Some(next))) => {
                request.url = next.try_into().map_err(|_| DbError::Damaged("a redirect leads to no URL".into()))?;
            }
            Some((RequestStatus::Queued | RequestStatus::Processing | RequestStatus::Failed, _)) => return Ok(true),
            _ => break,
        }
    }
    Ok(false)
}
