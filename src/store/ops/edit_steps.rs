//! Taking the further steps of a job's pending edits, each in a transaction of its own.

use super::finish::close_job;
use super::pending_edits::{PendingEdit, note_progress};
use crate::model::JobId;
use crate::store::db::{DbError, Result, Store, let_others_write, values};
use crate::store::job::transaction::JobTransaction;

impl Store {
    /// Takes one step of the job's oldest pending edit, unless it has none or another process is doing so.
    pub fn continue_edit(&mut self, job: JobId) -> Result<()> {
        let_others_write();
        self.write(|tx| {
            let sql = "SELECT id, edit FROM pending_edits
                       WHERE job_id = $1 AND id = (SELECT min(id) FROM pending_edits WHERE job_id = $1)
                       /*! FOR UPDATE SKIP LOCKED */";
            let Some(mut row) = tx.row(sql, &values![job])? else { return Ok(()) };
            let id: i64 = row.take()?;
            let mut edit: PendingEdit = row.settings()?;
            let mut job_tx = match JobTransaction::open(tx, job) {
                Err(DbError::Pruned(_)) => return Ok(()),
                job_tx => job_tx?,
            };
            if edit.step(tx, &mut job_tx)? {
                tx.execute("DELETE FROM pending_edits WHERE job_id = $1 AND id = $2", &values![job, id])?;
                tx.database.notify_workers()?;
            } else {
                let sql = "UPDATE pending_edits SET edit = $3 WHERE job_id = $1 AND id = $2";
                tx.execute(sql, &values![job, id, serde_json::to_string(&edit)?])?;
            }
            note_progress(tx, &mut job_tx)?;
            close_job(tx, job_tx).map(drop)
        })
    }

    /// Takes steps until the job has no pending edits.
    pub(in crate::store) fn finish_edits(&mut self, job: JobId) -> Result<()> {
        let sql = "SELECT 1 FROM jobs WHERE id = $1 AND has_pending_edits = 1";
        while self.read(|tx| tx.row(sql, &values![job]))?.is_some() {
            self.continue_edit(job)?;
        }
        Ok(())
    }
}
