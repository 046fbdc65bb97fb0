//! Starting a monitor from the baseline of another, so that renaming a source file loses no news.

use std::collections::HashSet;

use super::items::BATCH;
use super::pages;
use super::state::{MonitorState, key_under, load_field_history, save_field_history};
use super::upgrade::load_state;
use crate::diff::{CycleSurvey, ItemOccurrence, KnownPages};
use crate::model::JobId;
use crate::model::time::Timestamp;
use crate::store::db::{DbError, Result, Row, Tx, values};
use crate::store::job::row::Job;
use crate::store::outbox::post;

/// Copies the baseline of another monitor with the same rules and seeds, and returns that monitor's name. Of several,
/// it takes the one that ran last. This monitor may have added seeds since.
pub fn copy_baseline(
    tx: &mut Tx<'_>,
    job: &Job,
    survey: &CycleSurvey<'_>,
    state: &mut MonitorState,
) -> Result<Option<String>, DbError> {
    let seeds: HashSet<_> = survey.coverage.seeds().map(|(id, ..)| id).collect();
    // Only the monitors whose settings hold the same URL are read, since there may be thousands of others.
    let sql = "SELECT job_id FROM job_settings
               WHERE job_id IN (SELECT max(id) FROM jobs WHERE source <> $1 AND cycle IS NOT NULL GROUP BY source)
                 AND ($2 = '' OR replace(settings, $2, '') <> settings) ORDER BY 1 DESC";
    let quoted = job.source.start.first().map(|start| serde_json::to_string(&start.url)).transpose()?;
    for latest in tx.rows(sql, &values![job.name.as_str(), quoted.unwrap_or_default()], Row::take::<JobId>)? {
        let other = Job::load(tx, latest)?;
        let first_seed = |job: &Job| job.source.first_seed().map(|seed| seed.identity());
        if first_seed(&other) != first_seed(job) || other.source.extraction_stamp() != job.source.extraction_stamp() {
            continue;
        }
        let theirs = load_state(tx, &other.name)?;
        let known = pages::load(tx, &other.name)?;
        if theirs.has_baseline && known.iter().all(|(id, page)| page.parent.is_some() || seeds.contains(id)) {
            state.has_baseline = true;
            state.key_stamp = theirs.key_stamp;
            state.former_names = [theirs.former_names, vec![other.name.clone()]].concat();
            let field_history = load_field_history(tx, &other.name)?;
            save_field_history(tx, &job.name, &field_history)?;
            copy_pages(tx, &job.name, &known)?;
            copy_items(tx, &other.name, &job.name)?;
            rekey_occurrences(tx, job, state)?;
            post::take_over(tx, &other.name, &job.name, &job.source)?;
            return Ok(Some(other.name));
        }
    }
    Ok(None)
}

fn copy_pages(tx: &mut Tx<'_>, name: &str, known: &KnownPages) -> Result<(), DbError> {
    let own = pages::load(tx, name)?;
    pages::save(tx, name, &own, known)
}

fn copy_items(tx: &mut Tx<'_>, from: &str, to: &str) -> Result<(), DbError> {
    let sql = "SELECT id, key, item, is_open, first_seen, last_seen FROM items WHERE source = $1 AND id > $2
               ORDER BY id LIMIT $3";
    let read = |row: &mut Row| {
        let key = key_under(row.take()?, to);
        Ok(values![
            key,
            to,
            row.take::<String>()?,
            row.take::<bool>()?,
            row.take::<Timestamp>()?,
            row.take::<Timestamp>()?
        ])
    };
    tx.in_batches(sql, from.into(), BATCH, read, |tx, rows| {
        let sql = "INSERT INTO items (key, source, item, is_open, met_by, first_seen, last_seen)
                   VALUES ($1, $2, $3, $4, 0, $5, $6)";
        tx.each(sql, rows).map(drop)
    })
}

/// Gives the cycle's occurrences the keys of the copied items. They were stored under this monitor's name alone.
fn rekey_occurrences(tx: &mut Tx<'_>, job: &Job, state: &MonitorState) -> Result<(), DbError> {
    let sql = "SELECT id, id, sighting FROM sightings WHERE job_id = $1 AND id > 0 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take::<i64>()?, row.json::<ItemOccurrence>()?.record));
    tx.in_batches(sql, job.id.into(), BATCH, read, |tx, batch| {
        let rows =
            batch.into_iter().filter_map(|(id, record)| Some(values![job.id, id, state.item_key(&job.name, record?)]));
        tx.each("UPDATE sightings SET key = $3 WHERE job_id = $1 AND id > 0 AND id = $2", rows).map(drop)
    })
}
