//! Stopping before the disk of the store or of an archive is full, and going on once there is room.

use crate::model::WorkerId;
use crate::model::units::size;
use crate::store::{Result, Store};

/// The extra free space needed to resume, so that the worker does not stop and start with every commit.
const MARGIN: u64 = 16 << 20;

pub struct DiskGuard {
    min_free: u64,
    /// The worker that the store knows to be paused.
    paused: Option<WorkerId>,
}

impl DiskGuard {
    pub fn new(min_free: u64) -> Self {
        Self { min_free, paused: None }
    }

    /// Returns whether the worker must pause for lack of disk space, and logs and stores any change.
    pub fn check(&mut self, store: &mut Store, worker: WorkerId, for_archives: Option<u64>) -> Result<bool> {
        let least_free = store.free_space()?.into_iter().chain(for_archives).min();
        let free = match least_free {
            Some(free) => free,
            None if self.paused.is_some() => u64::MAX,
            None => return Ok(false),
        };
        let margin = if self.paused.is_some() { MARGIN } else { 0 };
        let is_short = free < self.min_free.saturating_add(margin);
        if self.paused != is_short.then_some(worker) {
            let free = size(free);
            let least = size(self.min_free);
            let detail = if is_short {
                format!(
                    "paused, since the disk has {free} free and --min-free is {least}; the crawl resumes when \
                         there is more space"
                )
            } else {
                format!("resuming, since the disk has {free} free")
            };
            tracing::warn!("{detail}");
            store.note_disk(worker, is_short, &detail)?;
            self.paused = is_short.then_some(worker);
        }
        Ok(is_short)
    }
}
