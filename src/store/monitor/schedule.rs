//! Setting when a monitor's next cycle is due.

use crate::model::failure::Reason;
use crate::model::time::Timestamp;
use crate::store::db::{DbError, Result, Tx, values};
use crate::store::job::row::Job;

/// Stores when the next cycle is due, and when the monitor counts as silent. `degraded` is the number of degraded
/// cycles in a row.
pub fn schedule(tx: &mut Tx<'_>, job: &Job, degraded: u32) -> Result<(), DbError> {
    let Job { name, source, started_at, stats, .. } = job;
    let cadence = source.schedule.cadence.as_ref();
    let after =
        |degraded| cadence?.next(*started_at, tx.now, degraded, source.verify.stall_after, &mut fastrand::Rng::new());
    // One lasting fault must not slow the news from the rest, unless the site asks for that.
    let is_refused = stats.dead.keys().any(|reason| matches!(reason, Reason::RateLimited | Reason::Challenge));
    let keeps_its_pace = stats.pages() > 0 && !is_refused && degraded > 0;
    let regular = after(0).filter(|_| keeps_its_pace);
    let next = after(degraded).into_iter().chain(regular).min_by_key(|next| next.due_at);
    // A pattern that has run out is never due again.
    let due_at = cadence.map(|_| next.map_or(Timestamp(i64::MAX), |next| next.due_at));
    let row = values![name.as_str(), due_at, next.map(|next| next.silent_at)];
    tx.execute("UPDATE monitors SET due_at = $2, silent_at = $3 WHERE source = $1", &row).map(drop)
}
