//! Gathering the facts on which a job is judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cycle::Survey;
use super::ledger::Job;
use super::sql::Tx;
use super::value::{Row, values};
use super::{Cause, Result};
use crate::model::brief::Place;
use crate::model::failure::Reason;
use crate::model::job::Tally;
use crate::model::request::State;
use crate::model::verdict::{Case, Example, Fault, Finding, Halt};
use crate::source::Rule;

const MOST_FAULTS: usize = 20;

pub(super) fn findings(
    tx: &mut Tx<'_>,
    job: &Job,
    halt: Option<Halt>,
    survey: Option<&Survey>,
) -> Result<Vec<Finding>, Cause> {
    let (records, trend) = if let Some(survey) = survey {
        (job.tally.records + job.tally.partial, survey.trend().filter(|_| !job.source.is_window()))
    } else {
        let sql = "SELECT tally FROM jobs
                   WHERE source = $1 AND id < $2 AND status = 'verified' AND series = 'crawl' AND is_submitted = 0
                   ORDER BY id DESC LIMIT 1";
        let previous = tx
            .rows(sql, &values![job.name.as_str(), job.id], Row::json::<Tally>)?
            .pop()
            .filter(|_| job.source.origin.is_none());
        (job.tally.records, previous.map(|previous| (previous.records, job.tally.records)))
    };
    // A cycle with no news fetches no details.
    let is_expected = |rule: &&Rule| !job.is_submitted && (survey.is_none() || !job.source.is_detail(rule));
    let rules = job.source.rules.iter().filter(is_expected).filter(|rule| !job.tally.rules.contains_key(&rule.name));
    let case = Case {
        tally: &job.tally,
        bad_lines: &job.bad_lines,
        examples: examples(tx, job)?,
        faults: faults(tx, job)?,
        excused: excused(tx, job)?,
        unmet_rules: rules.filter_map(|rule| Some((rule.name.as_str(), rule.pattern.as_ref()?))).collect(),
        records,
        trend: trend.filter(|_| !job.accepts_drop && !job.is_submitted),
        halt,
        is_submitted: job.is_submitted,
    };
    Ok(case.judge(&job.source.verify))
}

fn read_example(row: &mut Row) -> Result<Example, Cause> {
    Ok(Example { url: row.take()?, detail: row.take()? })
}

/// An example for each reason that has left requests dead or skipped, a dead one if there is any.
pub(super) fn examples(tx: &mut Tx<'_>, job: &Job) -> Result<BTreeMap<Reason, Example>, Cause> {
    let skipped = job.tally.skipped.keys().map(|&reason| State::Skipped(reason));
    let found = tx.each(
        "SELECT reason, url, coalesce(detail, '') FROM requests WHERE job_id = $1 AND reason = $2 AND status = $3
         ORDER BY id LIMIT 1",
        skipped
            .chain(job.tally.dead.keys().map(|&reason| State::Dead(reason)))
            .map(|state| values![job.id, state.reason(), state.status()]),
    )?;
    found.into_iter().flat_map(|found| found.rows).map(|mut row| Ok((row.take()?, read_example(&mut row)?))).collect()
}

/// The checks that pages are failing, those that most fail first.
fn faults(tx: &mut Tx<'_>, job: &Job) -> Result<Vec<Fault>, Cause> {
    if job.tally.rules.values().all(|rule| rule.failed == 0) {
        return Ok(Vec::new());
    }
    tx.rows(
        "SELECT f.reason, f.fault, f.pages, r.url, coalesce(r.detail, '')
         FROM (SELECT reason, fault, count(*) AS pages, min(id) AS first_id FROM requests
               WHERE job_id = $1 AND reason IS NOT NULL AND fault IS NOT NULL AND status IN ('dead', 'failed')
               GROUP BY reason, fault) f
         CROSS JOIN requests r WHERE r.job_id = $1 AND r.id = f.first_id ORDER BY f.pages DESC, f.first_id LIMIT $2",
        &values![job.id, MOST_FAULTS],
        |row| Ok(Fault { reason: row.take()?, check: row.take()?, pages: row.take()?, example: read_example(row)? }),
    )
}

/// The dead requests that are not counted.
fn excused(tx: &mut Tx<'_>, job: &Job) -> Result<BTreeMap<Reason, u64>, Cause> {
    let mut excused = BTreeMap::new();
    if job.source.is_monitor() || job.source.start.iter().any(|start| start.is_optional) {
        let sql = "SELECT reason, brief, place FROM requests WHERE job_id = $1 AND reason IS NOT NULL
                     AND status = 'dead' AND coalesce(place, brief) IS NOT NULL";
        for (reason, brief, place) in
            tx.rows(sql, &values![job.id], |row| Ok((row.take()?, row.take()?, row.take::<Option<Arc<Place>>>()?)))?
        {
            if job.source.excuses(&brief, place.as_deref()) {
                *excused.entry(reason).or_default() += 1;
            }
        }
    }
    Ok(excused)
}
