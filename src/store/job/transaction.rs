//! A job that is locked for changes.

use std::collections::BTreeMap;

use super::row::Job;
use crate::model::time::Timestamp;
use crate::model::{JobId, QueueId};
use crate::store::db::{DbError, Result, Tx, values};

/// A locked job, and the changes made to it so far. They are saved only by `ops::finish::close_job`.
pub struct JobTransaction {
    pub job: Job,
    /// The job as it was read, to tell whether it has changed.
    pub as_opened: Job,
    /// The queues that have gained a waiting request, each with the earliest due time gained.
    pub wakes: BTreeMap<QueueId, Timestamp>,
}

impl JobTransaction {
    /// Locks the job, and with it all its requests, queues and records.
    pub fn open(tx: &mut Tx<'_>, id: JobId) -> Result<Self, DbError> {
        let job = Job::select(tx, id, "/*! FOR UPDATE */")?;
        Ok(Self { as_opened: job.clone(), job, wakes: BTreeMap::new() })
    }

    /// Notes that a queue has gained a request which is due at this time.
    pub fn wake(&mut self, queue: QueueId, due: Timestamp) {
        self.wakes.entry(queue).and_modify(|earliest| *earliest = due.min(*earliest)).or_insert(due);
    }

    /// Gives a job that has stopped early another try.
    pub fn lift_halt(&mut self) {
        if std::mem::take(&mut self.job.is_halted) {
            for rule in self.job.stats.rules.values_mut() {
                rule.streak = 0;
            }
        }
    }

    /// Brings forward the due times of the queues that have gained a waiting request.
    pub fn wake_queues(&self, tx: &mut Tx<'_>) -> Result<(), DbError> {
        let now = tx.now;
        let sql = "UPDATE queues SET due_at = least(due_at, $2), turn_at = least(turn_at, $3)
                   WHERE id = $1 AND (due_at IS NULL OR due_at > $2)";
        tx.send(sql, self.wakes.iter().map(|(&queue, &due)| values![queue, due, due.max(now)]))
    }
}
