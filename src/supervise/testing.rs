//! Jobs to report on, for tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::JobId;
use crate::model::health::Health;
use crate::model::job::{JobStats, JobStatus};
use crate::model::time::Timestamp;
use crate::store::JobView;

pub const NOW: Timestamp = Timestamp(1_000_000);

/// Job 7 of the source `shop`, with the default settings. It is running, and nothing is wrong with it.
pub fn healthy_job() -> JobView {
    let stats = JobStats::default();
    JobView {
        id: JobId(7),
        source: "shop".into(),
        status: JobStatus::Running,
        health: Some(Health::Progressing),
        reasons: Vec::new(),
        records: 0,
        incomplete: 0,
        invalid: 0,
        collisions: 0,
        doubtful: 0,
        omissions: Vec::new(),
        retries: 0,
        counts: stats.counts(),
        started_at: Timestamp::EPOCH,
        last_progress_at: None,
        finished_at: None,
        next_attempt_at: None,
        needs_attention: false,
        unattended: false,
        seeded: true,
        dead_by_reason: BTreeMap::new(),
        skipped_by_reason: BTreeMap::new(),
        refusal: None,
        acknowledged_at: None,
        revision: None,
        rate: None,
        holds_schedule: false,
        is_submitted: false,
        stats,
        settings: Arc::default(),
        as_of: NOW,
    }
}
