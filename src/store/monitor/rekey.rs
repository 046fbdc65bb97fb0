//! Moving a monitor's items to their new keys, after an edit or a redirect.

use super::items::{self, BATCH};
use super::state::MonitorState;
use crate::diff::{CycleSurvey, Item, KeyMatcher, record_key};
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, Result, Row, Tx};
use crate::store::job::row::Job;

pub fn move_items(
    tx: &mut Tx<'_>,
    job: &Job,
    survey: &CycleSurvey<'_>,
    state: &mut MonitorState,
) -> Result<(), DbError> {
    let key_stamp = job.source.key_stamp();
    if state.key_stamp.replace(key_stamp).is_some_and(|before| before != key_stamp) {
        work_out_keys(tx, job, state)?;
    }
    pair_items(tx, job, survey)
}

/// Moves each item whose new key follows from its fields, whether or not it is listed now.
fn work_out_keys(tx: &mut Tx<'_>, job: &Job, state: &MonitorState) -> Result<(), DbError> {
    let sql = "SELECT id, key, item FROM items WHERE source = $1 AND id > $2 ORDER BY id LIMIT $3";
    let read = |row: &mut Row| Ok((row.take::<Fingerprint>()?, row.json::<Item>()?));
    tx.in_batches(sql, job.name.as_str().into(), BATCH, read, |tx, batch| {
        let mut moves = Vec::new();
        for (old_key, item) in batch {
            let record = item.latest().and_then(|version| record_key(&job.source, version));
            let new_key = record.map_or(old_key, |record| state.item_key(&job.name, record));
            if new_key != old_key && !items::is_met(tx, job.id, old_key)? {
                moves.push((old_key, new_key));
            }
        }
        items::rename(tx, &moves).map(drop)
    })
}

/// Moves each missing item that resembles an unknown one.
fn pair_items(tx: &mut Tx<'_>, job: &Job, survey: &CycleSurvey<'_>) -> Result<(), DbError> {
    let mut matcher = KeyMatcher::default();
    items::for_missing(tx, job, |_, batch| {
        for (key, item) in batch {
            matcher.add_missing(survey, key, &item);
        }
        Ok(())
    })?;
    if matcher.is_empty() {
        return Ok(());
    }
    items::for_found(tx, job, |_, batch| {
        for found in batch {
            matcher.add_found(survey, &found);
        }
        Ok(())
    })?;
    items::rename(tx, &matcher.into_pairs()).map(drop)
}
