//! Bringing a job's requests in line with its new settings, a batch at a time.

use serde::{Deserialize, Serialize};

use super::source_edit::SourceEdit;
use crate::model::RequestId;
use crate::model::failure::Reason;
use crate::model::request::RequestState;
use crate::model::scope::Root;
use crate::source::Source;
use crate::store::db::{DbError, Result, Tx};
use crate::store::frontier::requeue::RequestBatch;
use crate::store::job::roots::roots_above;
use crate::store::job::transaction::JobTransaction;

/// A change of a job's settings, and how far through its requests it has got.
#[derive(Serialize, Deserialize)]
pub struct Rescope {
    old: Source,
    new: Source,
    /// The rules that were failing when the change was made.
    failing_rules: Vec<String>,
    after: RequestId,
}

impl Rescope {
    pub fn new(old: Source, new: Source, failing_rules: Vec<String>) -> Self {
        Self { old, new, failing_rules, after: RequestId(0) }
    }

    /// Changes the next batch of requests. Returns whether it was the last.
    pub fn step(&mut self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<bool, DbError> {
        let edit = SourceEdit::new(&self.old, &self.new, &self.failing_rules);
        let batch = RequestBatch::load(tx, job_tx.job.id, self.after)?;
        let mut roots = roots_above(tx, job_tx.job.id, batch.urls())?;
        roots.extend(self.new.start.iter().map(|start| Root::of(&start.url)));
        batch.update(tx, job_tx, |url, data, row| {
            let can_be_skipped = matches!(
                row.state,
                RequestState::Queued
                    | RequestState::Failed(..)
                    | RequestState::Dead(_)
                    | RequestState::Skipped(Reason::PageLimit)
            );
            match self.new.scope.admits(&roots, url, row.kind, row.depth) {
                Ok(()) if edit.could_change_outcome(url, data, row) => row.requeue(),
                Err(rejection) if can_be_skipped => row.skip(Reason::OutOfScope, rejection.to_string()),
                _ => {}
            }
        })?;
        if edit.changes_rules {
            batch.read_incomplete_again(tx, job_tx, |_| true)?;
        }
        let Some(cursor) = batch.cursor() else { return Ok(true) };
        self.after = cursor;
        Ok(false)
    }
}
