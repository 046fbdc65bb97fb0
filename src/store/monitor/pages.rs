//! The rows of a monitor's known pages, and reading a cycle's requests into a survey.

use crate::diff::{CycleRequest, CycleSurvey, KnownPage, KnownPages, PageId};
use crate::model::clue::Clue;
use crate::model::omission::OmissionReason;
use crate::store::db::{BATCH_SIZE, DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;
use crate::store::results::{clues, omissions};

pub fn load(tx: &mut Tx<'_>, name: &str) -> Result<KnownPages, DbError> {
    let read = |row: &mut Row| Ok((PageId(row.take::<i64>()?.cast_unsigned()), row.json()?));
    Ok(tx.rows("SELECT page, known FROM monitor_pages WHERE source = $1", &values![name], read)?.into_iter().collect())
}

pub fn load_one(tx: &mut Tx<'_>, name: &str, page: PageId) -> Result<Option<KnownPage>, DbError> {
    let sql = "SELECT known FROM monitor_pages WHERE source = $1 AND page = $2";
    Ok(tx.rows(sql, &values![name, page.0.cast_signed()], Row::json)?.pop())
}

/// Writes only what differs from `before`.
pub fn save(tx: &mut Tx<'_>, name: &str, before: &KnownPages, pages: &KnownPages) -> Result<(), DbError> {
    let gone = before.keys().filter(|id| !pages.contains_key(id));
    tx.each(
        "DELETE FROM monitor_pages WHERE source = $1 AND page = $2",
        gone.map(|id| values![name, id.0.cast_signed()]),
    )?;
    let changed: Vec<_> = pages.iter().filter(|&(id, page)| before.get(id) != Some(page)).collect();
    for batch in changed.chunks(BATCH_SIZE) {
        let mut rows = Vec::new();
        for (id, page) in batch {
            rows.push(values![name, id.0.cast_signed(), serde_json::to_string(page)?]);
        }
        let sql = "INSERT INTO monitor_pages (source, page, known) VALUES ($1, $2, $3)
                   ON CONFLICT (source, page) DO UPDATE SET known = $3";
        tx.each(sql, rows)?;
    }
    Ok(())
}

/// Reads a cycle's requests, omissions and clues into a survey. The caller must still join it with the known pages.
pub fn survey<'a>(tx: &mut Tx<'_>, job: &'a Job) -> Result<CycleSurvey<'a>, DbError> {
    let mut survey = CycleSurvey::new(&job.name, &job.source);
    for_requests(tx, job, |request| survey.add_request(&request))?;
    for page in omissions::by_page(tx, job, |loss| loss.degrades() || loss == OmissionReason::DepthLimit)? {
        survey.add_omission(page.request, page.loss, &page.example);
    }
    clues::for_each(tx, job.id, |request, url, clue| match clue {
        Clue::InvalidItem(item) => survey.add_invalid_item(request, &url, item),
        Clue::ListingEnd(end) => survey.add_listing_end(request, url, end),
        _ => {}
    })?;
    Ok(survey)
}

/// Passes each of the cycle's requests to `work`, in the order that they were made, so each comes after its parent.
pub fn for_requests(tx: &mut Tx<'_>, job: &Job, mut work: impl FnMut(CycleRequest)) -> Result<(), DbError> {
    let sql = "SELECT id, id, fingerprint, CASE WHEN seeded_by IS NULL THEN parent_id END, url, demand, brief,
                      place, chain IS NOT NULL, status, reason, coalesce(detail, '')
               FROM requests WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| {
        Ok(CycleRequest {
            id: row.take()?,
            identity: row.take()?,
            parent: row.take()?,
            url: row.take()?,
            kind: row.take()?,
            data: row.take()?,
            meta: row.take()?,
            is_redirect: row.take()?,
            status: row.take()?,
            reason: row.take()?,
            error: row.take()?,
        })
    };
    tx.in_batches(sql, job.id.into(), BATCH_SIZE, read, |_, batch| {
        for request in batch {
            work(request);
        }
        Ok(())
    })
}
