//! What a worker reports about itself at each heartbeat.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::JobId;
use crate::model::time::Timestamp;

/// The most entries in each list of a job's activity.
pub const MAX_SHOWN: usize = 8;
/// What a worker says of itself at each heartbeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerActivity {
    /// The oldest requests in flight for each job.
    pub in_flight: BTreeMap<JobId, Vec<InFlight>>,
    /// The worker's process reads its jobs' URL lists itself, and so may be waiting for a pipe.
    pub reads_lists: bool,
}

impl WorkerActivity {
    pub fn new<'a>(flights: impl Iterator<Item = (Timestamp, JobId, &'a str)>, reads_lists: bool) -> Self {
        let mut flights: Vec<_> = flights.collect();
        flights.sort_unstable();
        let mut in_flight: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (since, job, url) in flights {
            let oldest = in_flight.entry(job).or_default();
            if oldest.len() < MAX_SHOWN {
                oldest.push(InFlight { url: url.into(), since });
            }
        }
        Self { in_flight, reads_lists }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InFlight {
    pub url: String,
    /// When it was first sent.
    pub since: Timestamp,
}
