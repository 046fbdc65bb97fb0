//! Pages that are new only to the monitor: the user has asked for more, or they have never been readable until now.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Survey;
use crate::model::RequestId;
use crate::model::brief::Place;
use crate::model::failure::Reason;
use crate::model::request::{Demand, RequestStatus};
use crate::model::scope::Roots;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::store::ledger::{Job, ROWS_AT_A_TIME};
use crate::store::sql::Tx;
use crate::store::value::{Row, values};
use crate::store::{Cause, Result, jobs};

const MOST_UNREAD: usize = 1000;

#[derive(Default)]
pub struct Novelty {
    /// These, and all that they lead to, hold items that were there before.
    pub first_read: HashSet<RequestId>,
    /// See [`super::Memory::unread`].
    pub unread: Vec<Fingerprint>,
}

struct Asked {
    id: RequestId,
    identity: Fingerprint,
    parent: Option<RequestId>,
    url: CanonicalUrl,
    status: RequestStatus,
    reason: Option<Reason>,
    demand: Demand,
    depth: u32,
    place: Option<Arc<Place>>,
}

impl Novelty {
    /// The feeds in `unknown` are being read for the first time.
    pub fn find(
        tx: &mut Tx<'_>,
        job: &Job,
        baseline: Option<&Job>,
        survey: &Survey,
        unknown: &BTreeSet<u16>,
    ) -> Result<Self, Cause> {
        let (mut novelty, unread): (_, HashSet<_>) = (Self::default(), survey.memory.unread.iter().collect());
        let roots = baseline.map(|baseline| jobs::all_roots(tx, baseline.id)).transpose()?.unwrap_or_default();
        let sql = "SELECT id, id, fingerprint, parent_id, url, status, reason, demand, depth, place FROM requests
                   WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3";
        tx.in_batches(sql, job.id.into(), ROWS_AT_A_TIME, Asked::read, |tx, batch| {
            let suspects: Vec<_> = batch
                .iter()
                .filter_map(|asked| baseline.filter(|old| asked.may_be_beyond(job, old, &roots)).zip(Some(asked)))
                .collect();
            let sql = "SELECT 1 FROM requests
                       WHERE job_id = $1 AND fingerprint = $2 AND coalesce(reason, '') <> 'page_limit'";
            let made = tx.each(sql, suspects.iter().map(|(baseline, asked)| values![baseline.id, asked.identity]))?;
            novelty.first_read.extend(
                suspects.iter().zip(made).filter(|(_, made)| made.rows.is_empty()).map(|((_, asked), _)| asked.id),
            );
            // A request comes after the one that led to it.
            for asked in &batch {
                if unread.contains(&asked.identity)
                    || asked.parent.is_some_and(|parent| novelty.first_read.contains(&parent))
                {
                    novelty.first_read.insert(asked.id);
                }
                let is_first = novelty.first_read.contains(&asked.id)
                    || unknown.contains(&Place::start_of(asked.place.as_deref()));
                // A listed page that does not exist yet will be news when it does.
                if is_first
                    && asked.status == RequestStatus::Dead
                    && novelty.unread.len() < MOST_UNREAD
                    && asked.reason != Some(Reason::NotFound)
                {
                    novelty.unread.push(asked.identity);
                }
            }
            Ok(())
        })?;
        Ok(novelty)
    }
}

impl Asked {
    fn read(row: &mut Row) -> Result<Self, Cause> {
        Ok(Self {
            id: row.take()?,
            identity: row.take()?,
            parent: row.take()?,
            url: row.take()?,
            status: row.take()?,
            reason: row.take()?,
            demand: row.take()?,
            depth: row.take()?,
            place: row.take()?,
        })
    }

    /// Whether the baseline's source might not have asked for it, whatever the site had shown.
    fn may_be_beyond(&self, job: &Job, baseline: &Job, roots: &Roots) -> bool {
        let (new, old) = (&*job.source, &*baseline.source);
        let has_more_room = baseline.tally.skipped_as(Reason::PageLimit) > 0 && new.scope.allows_more_pages(&old.scope);
        let is_paged = self.place.as_ref().is_some_and(|place| place.trail.is_some());
        match self.demand {
            Demand::Listed => self.parent.is_none(),
            Demand::Sitemap => self.parent.is_none() && !old.sitemaps.contains(&self.url),
            _ if old.scope == new.scope && old.is_window() == new.is_window() => false,
            _ if is_paged && old.is_window() => !new.is_window(),
            _ => {
                let is_too_deep = old.scope.max_depth.is_some_and(|max| self.depth > max);
                has_more_room || is_too_deep || old.scope.admits(roots, &self.url, self.demand, self.depth).is_err()
            }
        }
    }
}
