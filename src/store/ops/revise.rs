//! Giving a job new settings, and bringing its requests in line with them.

use std::sync::Arc;

use super::pending_edits::{self, PendingEdit};
use super::removal::{Removal, Stale};
use super::rescope::Rescope;
use super::source_edit::SourceEdit;
use crate::model::JobId;
use crate::model::history::EventKind;
use crate::source::Source;
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::frontier::requeue;
use crate::store::job::transaction::JobTransaction;
use crate::store::job::{captures, history, settings};
use crate::store::results::saved_files;

/// Changes a job's settings, and returns those that it had. Call `Store::finish_edits` after the commit.
pub fn revise(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, source: &Source) -> Result<Arc<Source>, DbError> {
    let job = job_tx.job.id;
    let old = job_tx.job.source.clone();
    // An archive that stopped halfway would be of no use, so a job that has one keeps it.
    let source = &Source { archive: source.archive.clone().or_else(|| old.archive.clone()), ..source.clone() };
    if let Some(change) = source.breaks_records_of(&old, &job_tx.job.stats) {
        return Err(DbError::RecordsDiffer(job, change));
    }
    if *old == *source {
        return Ok(old);
    }
    job_tx.job.source = Arc::new(source.clone());
    if let Some(folder) = job_tx.job.folder() {
        for extent in &captures::extents(tx, job)? {
            folder.inspect(extent)?;
        }
    }
    if old.files.as_ref().map(|files| &files.dir) != source.files.as_ref().map(|files| &files.dir) {
        saved_files::forget(tx, &mut job_tx.job)?;
    }
    settings::save(tx, job, source)?;
    tx.execute("DELETE FROM refusals WHERE job_id = $1", &values![job])?;
    history::record(tx, job, EventKind::Revised, &source.changes_from(&old).join("; "))?;
    requeue::recall(tx, job_tx)?;
    rescope(tx, job_tx, &old)?;
    if (old.fetch.delay, old.fetch.robots) != (source.fetch.delay, source.fetch.robots) {
        forget_delays(tx, job)?;
    }
    Ok(old)
}

/// Clears the delays that the job's hosts are waiting out, so that a corrected delay applies at once. Rows that others
/// have locked are skipped.
fn forget_delays(tx: &mut Tx<'_>, job: JobId) -> Result<(), DbError> {
    let parameters = values![job, tx.now];
    tx.execute(
        "UPDATE hosts SET delay = 0 WHERE id IN (
             SELECT h.id FROM queues q CROSS JOIN hosts h
             WHERE q.job_id = $1 AND q.turn_at IS NOT NULL AND h.id = q.host_id AND h.last_start + h.delay > $2
             /*! FOR UPDATE OF h SKIP LOCKED */)",
        &parameters,
    )?;
    let sql = "UPDATE queues SET turn_at = greatest(due_at, $2)
               WHERE id IN (SELECT id FROM queues WHERE job_id = $1 AND turn_at > $2 /*! FOR UPDATE SKIP LOCKED */)";
    tx.execute(sql, &parameters).map(drop)
}

/// Starts to bring a job's requests in line with its source, which was `old` until now.
fn rescope(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, old: &Source) -> Result<(), DbError> {
    let job = job_tx.job.id;
    let source = job_tx.job.source.clone();
    let failing_rules: Vec<_> = job_tx.job.stats.failing_rules().cloned().collect();
    let edit = SourceEdit::new(old, &source, &failing_rules);
    if !edit.affects_requests() {
        return Ok(());
    }
    if edit.changes_robots() {
        tx.execute("DELETE FROM robots WHERE queue_id IN (SELECT id FROM queues WHERE job_id = $1)", &values![job])?;
    }
    // The roots of the wider scope come with the seeds, so the job must wait for those.
    job_tx.job.seeded &= source.scope.follow <= old.scope.follow;
    // A monitor's next cycle starts afresh.
    if edit.may_drop_requests() && !source.is_monitor() {
        let [old, new] = [old, &source].map(|source| Box::new(source.clone()));
        let removal = Removal::of(Stale::Links { old, new, failing_rules: failing_rules.clone() });
        pending_edits::begin(tx, job_tx, PendingEdit::Removal(removal))?;
    }
    let rescope = Rescope::new(old.clone(), Source::clone(&source), failing_rules);
    pending_edits::begin(tx, job_tx, PendingEdit::Rescope(rescope.into()))
}
