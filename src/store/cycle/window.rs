//! What the order of a newest-first listing shows about the items that are not known.

use std::collections::{BTreeMap, HashSet};

use super::{Memory, Survey, items};
use crate::model::url::Fingerprint;
use crate::store::ledger::Job;
use crate::store::sql::Tx;
use crate::store::{Cause, Result};

#[derive(Default)]
pub struct Edges {
    /// Older items that have slid in at the far end, because newer ones have gone.
    pub slid_in: HashSet<Fingerprint>,
    /// The feeds in which the reading did not reach back to what was known.
    pub gaps: Vec<u16>,
    /// The last item of each feed, as a short hash.
    pub far_ends: BTreeMap<u16, u64>,
}

/// A feed's items so far.
#[derive(Default)]
struct Run {
    known: u64,
    /// The unknown ones after the last of those.
    tail: Vec<Fingerprint>,
    /// It has come to where the baseline's reading ended. Pinned items are known wherever the news ends.
    has_reached_back: bool,
}

pub fn edges(tx: &mut Tx<'_>, job: &Job, survey: &Survey, memory: &Memory) -> Result<Edges, Cause> {
    let (mut edges, mut runs) = (Edges::default(), BTreeMap::<u16, Run>::new());
    if !job.source.is_window() {
        return Ok(edges);
    }
    items::for_sightings(tx, job.id, |tx, batch| {
        let items = items::load(tx, batch.iter().map(|found| found.key))?;
        for (found, item) in batch.into_iter().zip(items) {
            let Some(feed) = survey.feeds.get(&found.feed).map(|feed| feed.feed.id) else { continue };
            let run = runs.entry(found.feed).or_default();
            edges.far_ends.insert(found.feed, found.key.short());
            run.has_reached_back |= memory.feeds.get(&feed).and_then(|known| known.far_end) == Some(found.key.short());
            if item.is_some_and(|item| item.feeds.contains(&feed)) {
                (run.known, run.tail) = (run.known + 1, Vec::new());
            } else {
                run.tail.push(found.key);
            }
        }
        Ok(())
    })?;
    for (position, Run { known, tail, has_reached_back }) in runs {
        let Some(feed) = survey.feeds.get(&position) else { continue };
        if feed.is_cut && has_reached_back && known * 2 >= feed.items {
            edges.slid_in.extend(tail);
        } else if known == 0 || feed.is_cut && !tail.is_empty() {
            edges.gaps.push(position);
        }
    }
    Ok(edges)
}
