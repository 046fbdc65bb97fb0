//! Edits that go through all of a job's requests, in transactions that are short however many there are.
//!
//! The transaction that makes an edit takes its first step, which for a small job is the only one. Otherwise the edit
//! is stored with its progress, and until it is done the job gives out no request and gets no verdict. Whoever made it
//! goes on with it, and so does any worker of the job, so a kill only delays it.

use serde::{Deserialize, Serialize};

use super::removal::Removal;
use super::rescope::Rescope;
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::job::transaction::JobTransaction;
use crate::store::results::evidence;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingEdit {
    Rescope(Box<Rescope>),
    Removal(Removal),
}

impl PendingEdit {
    /// Does a bounded part of the work. Returns whether it is all done.
    pub(super) fn step(&mut self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<bool, DbError> {
        let is_done = match self {
            Self::Rescope(rescope) => rescope.step(tx, job_tx)?,
            Self::Removal(removal) => removal.step(tx, job_tx)?,
        };
        evidence::sweep(tx, job_tx)?;
        Ok(is_done)
    }
}

/// Starts an edit, or puts it behind those that the job has pending.
pub fn begin(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, mut edit: PendingEdit) -> Result<(), DbError> {
    if !job_tx.job.has_pending_edits && edit.step(tx, job_tx)? {
        return Ok(());
    }
    let sql = "INSERT INTO pending_edits (job_id, edit) VALUES ($1, $2)";
    tx.execute(sql, &values![job_tx.job.id, serde_json::to_string(&edit)?])?;
    note_progress(tx, job_tx)
}

/// Brings the job's row in line with its pending edits.
pub(super) fn note_progress(tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
    let job = &mut job_tx.job;
    let sql = "UPDATE jobs SET has_pending_edits = (SELECT least(count(*), 1) FROM pending_edits WHERE job_id = $1)
               WHERE id = $1 RETURNING has_pending_edits";
    job.has_pending_edits = tx.one(sql, &values![job.id])?.take()?;
    // The time that an edit takes does not count as a stall.
    if job.status.is_runnable() {
        job.resumed_at = tx.now;
    }
    Ok(())
}
