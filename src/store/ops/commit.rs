//! The group commit: all of a worker's outcomes since its last one, fenced host by host.

use std::collections::BTreeMap;

use super::finish::close_job;
use super::release::{self, LeaseEnd};
use super::settle::settle;
use crate::archive::AppendedRecords;
use crate::model::failure::Failure;
use crate::model::history::EventKind;
use crate::model::host::Politeness;
use crate::model::request::RequestState;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{HostId, JobId, QueueId, WorkerId};
use crate::protocol::{HostReport, QueueReport};
use crate::store::db::{Access, BATCH_SIZE, DbError, Result, Row, Store, Tx, values};
use crate::store::frontier::cookies;
use crate::store::job::transaction::JobTransaction;
use crate::store::job::{captures, history};

/// The most adaptations that one commit adds to a job's history. When a thousand hosts fail at once, a few examples are
/// enough.
const MAX_ADAPTATIONS: usize = 5;

/// The result of a commit.
#[derive(Debug, Default)]
pub struct CommitReceipt {
    /// Hosts that are no longer this worker's. Nothing was written for them.
    pub fenced: Vec<HostId>,
    /// Queues that gained a waiting request, and when the earliest of those is due.
    pub woken: BTreeMap<QueueId, Timestamp>,
    /// Links that the store now holds, each with its depth.
    pub known: Vec<(JobId, Vec<(Fingerprint, u32)>)>,
}

impl Store {
    /// Commits a batch of outcomes and archive writes. It is safe to repeat, if nothing has been claimed in between.
    pub fn commit(
        &mut self,
        worker: WorkerId,
        reports: &[HostReport],
        appended: &[(JobId, &AppendedRecords)],
    ) -> Result<CommitReceipt> {
        self.transact(Access::Progress, |tx| {
            let mut receipt = CommitReceipt::default();
            let mut by_job: BTreeMap<JobId, Vec<&QueueReport>> = BTreeMap::new();
            let mut released = Vec::new();
            for (report, is_held) in reports.iter().zip(save_politeness(tx, worker, reports)?) {
                if !is_held {
                    receipt.fenced.push(report.lease.host);
                    continue;
                }
                for queue in &report.queues {
                    by_job.entry(queue.job).or_default().push(queue);
                }
                if report.release {
                    released.push(report.lease.host);
                }
            }
            for (job, _) in appended {
                by_job.entry(*job).or_default();
            }
            for (job, queues) in by_job {
                let mut job_tx = match JobTransaction::open(tx, job) {
                    Err(DbError::Pruned(_)) => continue,
                    job_tx => job_tx?,
                };
                for (owner, records) in appended {
                    if *owner == job {
                        captures::save(tx, job, records)?;
                    }
                }
                let outcomes: Vec<_> = queues.iter().flat_map(|queue| &queue.outcomes).collect();
                receipt.known.push((job, settle(tx, &mut job_tx, &outcomes)?));
                save_queues(tx, &mut job_tx, &queues)?;
                receipt.woken.extend(close_job(tx, job_tx)?);
            }
            release::release(tx, &released, LeaseEnd::Clean)?;
            Ok(receipt)
        })
    }
}

/// Saves each host's politeness, and returns for each whether its lease still stands. This is the commit's fence: a row
/// changes only if the lease's epoch and owner match.
fn save_politeness(tx: &mut Tx<'_>, worker: WorkerId, reports: &[HostReport]) -> Result<Vec<bool>, DbError> {
    let saved = tx.each(
        "UPDATE hosts SET last_start = $4, delay = $5, penalty = $6, held_until = $7, http1_until = $8
         WHERE id = $1 AND epoch = $2 AND owner = $3",
        reports.iter().map(|&HostReport { lease, politeness, .. }| {
            let Politeness { last_start, delay, penalty, held_until, http1_until } = politeness;
            values![lease.host, lease.epoch, worker, last_start, delay, penalty, held_until, http1_until]
        }),
    )?;
    Ok(saved.iter().map(|saved| saved.changed == 1).collect())
}

fn save_queues(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, reports: &[&QueueReport]) -> Result<(), DbError> {
    let job = job_tx.job.id;
    let now = tx.now;
    tx.send(
        "UPDATE queues SET probes = $2, next_probe = $3 WHERE id = $1",
        reports.iter().filter_map(|report| {
            let (probes, next_probe) = report.outage?.map(|outage| (outage.probes, outage.next_probe)).unzip();
            Some(values![report.queue, probes, next_probe])
        }),
    )?;
    tx.send(
        "UPDATE requests SET marked = 1 WHERE job_id = $1 AND id = $2 AND status = 'processing'",
        reports.iter().flat_map(|report| &report.marks).map(|&request| values![job, request]),
    )?;
    let robots = reports.iter().filter_map(|report| Some((report.queue, report.robots.as_ref()?)));
    let robots = robots.map(|(queue, robots)| Ok(values![queue, now, serde_json::to_string(robots)?]));
    tx.send(
        "INSERT INTO robots (queue_id, read_at, rules) VALUES ($1, $2, $3)
         ON CONFLICT (queue_id) DO UPDATE SET read_at = $2, rules = $3",
        robots.collect::<Result<Vec<_>, DbError>>()?,
    )?;
    for adaptation in reports.iter().flat_map(|report| &report.adaptations).take(MAX_ADAPTATIONS) {
        history::record(tx, job, EventKind::Adapted, adaptation)?;
    }
    for report in reports {
        if let Some((site, cookies)) = &report.cookies {
            cookies::save(tx, &job_tx.job.name, site, cookies)?;
        }
        if let Some(failure) = &report.abandon
            && job_tx.job.status.is_runnable()
        {
            abandon(tx, job_tx, report.queue, failure)?;
        }
    }
    Ok(())
}

/// Marks every request that waits in the queue as dead.
fn abandon(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, queue: QueueId, failure: &Failure) -> Result<(), DbError> {
    for state in [RequestState::Queued, RequestState::Failed(failure.reason, tx.now)] {
        // Work in batches, since a statement has a deadline and a queue can be of any length.
        loop {
            let died = tx.rows(
                "UPDATE requests SET status = 'dead', reason = $3, detail = $4, fault = NULL, due_at = NULL,
                 updated_at = $5
                 WHERE job_id = $6 AND id IN (SELECT id FROM requests WHERE queue_id = $1 AND due_at IS NOT NULL
                   AND status = $2 LIMIT $7)
                 RETURNING demand",
                &values![
                    queue,
                    state.status(),
                    failure.reason,
                    failure.detail.as_str(),
                    tx.now,
                    job_tx.job.id,
                    10 * BATCH_SIZE
                ],
                Row::take,
            )?;
            if died.is_empty() {
                break;
            }
            for kind in died {
                job_tx.job.stats.remove(state, kind);
                job_tx.job.stats.add(RequestState::Dead(failure.reason), kind);
            }
        }
    }
    Ok(())
}
