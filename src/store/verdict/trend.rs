//! Comparing a crawl with its source's last verified one.

use std::collections::BTreeMap;

use crate::model::JobId;
use crate::model::request_data::Object;
use crate::model::trend::{EmptyField, Trend, has_value};
use crate::store::db::{BATCH_SIZE, Cursor, DbError, Result, Tx, values};
use crate::store::job::row::Job;
use crate::store::results::clues;
use crate::store::results::stored_records::records_after;

/// For each field, how many records have it, and how many of those have a value in it.
type Fill<'a> = BTreeMap<&'a str, (u64, u64)>;

pub fn of(tx: &mut Tx<'_>, job: &Job) -> Result<Trend, DbError> {
    let Some(earlier) = last_verified_crawl(tx, job)? else { return Ok(Trend::default()) };
    Ok(Trend {
        records: Some((Job::load(tx, earlier)?.stats.records, job.stats.records)),
        short_listing: clues::short_listing(tx, job, earlier)?,
        empty_fields: empty_fields(tx, job, earlier)?,
    })
}

fn last_verified_crawl(tx: &mut Tx<'_>, job: &Job) -> Result<Option<JobId>, DbError> {
    let sql = "SELECT id FROM jobs
               WHERE source = $1 AND id < $2 AND status = 'verified' AND series = 'crawl' AND is_submitted = 0
               ORDER BY id DESC LIMIT 1";
    tx.value(sql, &values![job.name.as_str(), job.id])
}

fn empty_fields(tx: &mut Tx<'_>, job: &Job, earlier: JobId) -> Result<Vec<EmptyField>, DbError> {
    let fields = job.source.rules.iter().flat_map(|rule| &rule.fields);
    let optional = fields.filter(|field| !field.is_required).map(|field| field.name.as_str());
    // Nearly always the first few records show that every field is filled.
    let mut now = count_values(tx, job.id, optional, |fill| fill.values().all(|&(_, filled)| filled > 0))?;
    now.retain(|_, &mut (records, filled)| records > 0 && filled == 0);
    let before = count_values(tx, earlier, now.keys().copied(), Fill::is_empty)?;
    let compare = |((name, (records, _)), (earlier_records, earlier_filled)): ((&str, _), _)| EmptyField {
        name: name.into(),
        records,
        earlier_filled,
        earlier_records,
    };
    Ok(now.into_iter().zip(before.into_values()).map(compare).collect())
}

/// Reads a job's records until `is_enough`, or to their end.
fn count_values<'a>(
    tx: &mut Tx<'_>,
    job: JobId,
    names: impl Iterator<Item = &'a str>,
    is_enough: impl Fn(&Fill<'a>) -> bool,
) -> Result<Fill<'a>, DbError> {
    let mut fill: Fill<'a> = names.map(|name| (name, (0, 0))).collect();
    let mut after = Cursor::default();
    while !is_enough(&fill) {
        let batch = records_after(tx, job, after, BATCH_SIZE / 10)?;
        let Some((last, _)) = batch.last() else { break };
        after = *last;
        for (_, record) in batch {
            let fields: Object = serde_json::from_str(&record.fields)?;
            for (name, (records, filled)) in &mut fill {
                if let Some(value) = fields.get(*name) {
                    *records += 1;
                    *filled += u64::from(has_value(value));
                }
            }
        }
    }
    Ok(fill)
}
