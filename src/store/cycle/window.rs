//! What the order of a newest-first listing shows about the items that are not known.

use std::collections::{BTreeMap, HashSet};

use super::{Survey, items};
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
}

pub fn edges(tx: &mut Tx<'_>, job: &Job, survey: &Survey) -> Result<Edges, Cause> {
    // For each feed, how many items are known, and the unknown ones after the last of those.
    let (mut edges, mut runs) = (Edges::default(), BTreeMap::<u16, (u64, Vec<Fingerprint>)>::new());
    if !job.source.is_window() {
        return Ok(edges);
    }
    items::for_sightings(tx, job.id, |tx, batch| {
        let items = items::load(tx, batch.iter().map(|found| found.key))?;
        for (found, item) in batch.into_iter().zip(items) {
            let (known, tail) = runs.entry(found.feed).or_default();
            if item.zip(survey.feeds.get(&found.feed)).is_some_and(|(item, feed)| item.feeds.contains(&feed.feed.id)) {
                (*known, *tail) = (*known + 1, Vec::new());
            } else {
                tail.push(found.key);
            }
        }
        Ok(())
    })?;
    for (position, (known, tail)) in runs {
        let Some(feed) = survey.feeds.get(&position) else { continue };
        if feed.is_cut && known * 2 >= feed.items && known >= tail.len() as u64 * 2 {
            edges.slid_in.extend(tail);
        } else if known == 0 || feed.is_cut && !tail.is_empty() {
            // Pinned items are known wherever the news ends.
            edges.gaps.push(position);
        }
    }
    Ok(edges)
}
