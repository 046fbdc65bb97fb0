//! A row of `jobs`, and the rules that follow from it alone.

use std::sync::Arc;

use super::settings;
use crate::archive::Folder;
use crate::compose::MessageContext;
use crate::model::JobId;
use crate::model::job::{JobStats, JobStatus};
use crate::model::scope::Follow;
use crate::model::time::Timestamp;
use crate::model::verdict::{BadLines, Finding, StopReason};
use crate::source::Source;
use crate::store::db::{DbError, Result, Tx, values};

/// A row of `jobs`.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a column")]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub source: Arc<Source>,
    pub status: JobStatus,
    pub seeded: bool,
    pub seeds_private: bool,
    pub bad_lines: BadLines,
    pub stats: JobStats,
    pub findings: Vec<Finding>,
    pub started_at: Timestamp,
    pub resumed_at: Timestamp,
    pub last_progress_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub refusal: Option<String>,
    /// It has ended with work left.
    pub is_halted: bool,
    pub accepts_drop: bool,
    pub acknowledged_at: Option<Timestamp>,
    pub revision: Option<u32>,
    pub incarnation: u32,
    pub is_urgent: bool,
    pub is_submitted: bool,
    /// When `retry` last reopened it. Its deadline counts from then.
    pub retried_at: Option<Timestamp>,
    /// An edit has yet to reach all its requests. Until then, none is claimed and the job gets no verdict.
    pub has_pending_edits: bool,
}

impl Job {
    pub fn load(tx: &mut Tx<'_>, id: JobId) -> Result<Self, DbError> {
        Self::select(tx, id, "")
    }

    /// Reads a job's row. `lock` is a locking clause, or is empty.
    pub(super) fn select(tx: &mut Tx<'_>, id: JobId, lock: &str) -> Result<Self, DbError> {
        let sql = format!(
            "SELECT source, settings_key, status, seeded, seeds_private, bad_lines, tally, findings,
                    started_at, resumed_at, last_progress_at, finished_at, refusal, halted, accepts_drop,
                    acknowledged_at, revision,
                    incarnation, is_urgent, is_submitted, retried_at, has_pending_edits
             FROM jobs WHERE id = $1 {lock}"
        );
        let mut row = tx.row(&sql, &values![id])?.ok_or(DbError::Pruned(id))?;
        Ok(Self {
            id,
            name: row.take()?,
            source: settings::load(tx, id, row.take()?)?,
            status: row.take()?,
            seeded: row.take()?,
            seeds_private: row.take()?,
            bad_lines: row.json()?,
            stats: row.json()?,
            findings: row.json()?,
            started_at: row.take()?,
            resumed_at: row.take()?,
            last_progress_at: row.take()?,
            finished_at: row.take()?,
            refusal: row.take()?,
            is_halted: row.take()?,
            accepts_drop: row.take()?,
            acknowledged_at: row.take()?,
            revision: row.take()?,
            incarnation: row.take()?,
            is_urgent: row.take()?,
            is_submitted: row.take()?,
            retried_at: row.take()?,
            has_pending_edits: row.take()?,
        })
    }

    pub fn save(&self, tx: &mut Tx<'_>) -> Result<(), DbError> {
        tx.send(
            "UPDATE jobs SET status = $2, seeded = $3, seeds_private = $4, bad_lines = $5, tally = $6, findings = $7,
                             resumed_at = $8, last_progress_at = $9, finished_at = $10, halted = $11,
                             accepts_drop = $12,
                             deadline_at = $13, incarnation = $14, is_urgent = $15, is_submitted = $16, retried_at = $17
             WHERE id = $1",
            [values![
                self.id,
                self.status,
                self.seeded,
                self.seeds_private,
                serde_json::to_string(&self.bad_lines)?,
                serde_json::to_string(&self.stats)?,
                serde_json::to_string(&self.findings)?,
                self.resumed_at,
                self.last_progress_at,
                self.finished_at,
                self.is_halted,
                self.accepts_drop,
                self.deadline_at(),
                self.incarnation,
                self.is_urgent && self.status.is_runnable(),
                self.is_submitted,
                self.retried_at,
            ]],
        )
    }

    /// What a message about this job needs to know.
    pub fn context(&self, now: Timestamp) -> MessageContext<'_> {
        MessageContext { name: &self.name, source: &self.source, job: Some(self.id), now }
    }

    /// The folder of the job's archive, if it has one.
    pub fn folder(&self) -> Option<Folder> {
        self.source.archive.as_ref().map(|archive| Folder::new(&archive.dir, &self.name, self.id, self.started_at))
    }

    fn deadline_at(&self) -> Option<Timestamp> {
        Some(self.retried_at.unwrap_or(self.started_at) + self.source.retry.deadline?)
    }

    /// Why it should end now, though it has work left.
    pub fn reason_to_halt(&self, now: Timestamp) -> Option<StopReason> {
        if !self.status.is_runnable() {
            return None;
        }
        let is_out_of_time = self.deadline_at().is_some_and(|at| at <= now) && self.stats.left() > 0;
        if let Some(deadline) = self.source.retry.deadline
            && is_out_of_time
        {
            return Some(StopReason::Deadline(deadline));
        }
        // With only retries left, or with pages that can be read again later, there is nothing to save by stopping.
        let is_kept = self.source.archive.is_some() || self.source.origin.is_some();
        if self.stats.queued == 0 || is_kept {
            return None;
        }
        let halt = self.source.verify.rule_that_stops_job(&self.stats)?;
        // In a monitor, pages that fail must not silence the rest, as long as their rule works anywhere.
        let is_working = self.source.is_monitor()
            && matches!(&halt, StopReason::Rule { name, .. } if self.stats.rules[name].passed > 0);
        if is_working { None } else { Some(halt) }
    }

    /// How many queued requests may be claimed now.
    pub fn claimable(&self) -> u64 {
        // When every seed's directory is in scope, no link can be judged until all seeds are known.
        if self.source.scope.follow == Follow::AllSeeds && !self.seeded {
            return 0;
        }
        self.page_limit().map_or(u64::MAX, |max| max.saturating_sub(self.stats.pages_spent() + self.stats.processing))
    }

    /// The `max_pages` that applies when requests are claimed. A cycle has none here: its limit leaves out detail
    /// pages, and so is applied as requests are added.
    pub fn page_limit(&self) -> Option<u64> {
        if self.source.is_monitor() { None } else { self.source.scope.max_pages }
    }

    /// Whether the job can never be reopened or judged again: it is cancelled, or is a cycle that has ended and been
    /// acted on.
    pub fn is_sealed(&self) -> bool {
        self.status == JobStatus::Cancelled || self.source.is_monitor() && self.status.is_finished()
    }
}
