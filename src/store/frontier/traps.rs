//! The state of trap detection: each URL family's run of similar pages, and the digests seen so far.

use std::collections::{BTreeMap, HashSet};

use crate::model::JobId;
use crate::model::trap::{PageSignature, StaleStreak};
use crate::model::url::Fingerprint;
use crate::store::db::{Bulk, DbError, Result, Row, Tx, values};

pub struct Traps {
    job: JobId,
    /// Each family's run, as it was read and as it is now.
    runs: BTreeMap<Fingerprint, (StaleStreak, StaleStreak)>,
    met: HashSet<Fingerprint>,
    newly_met: Vec<Fingerprint>,
}

impl Traps {
    /// Reads what is needed to judge these pages.
    pub fn load<'a>(
        tx: &mut Tx<'_>,
        job: JobId,
        signatures: impl Iterator<Item = &'a PageSignature>,
    ) -> Result<Self, DbError> {
        let mut runs = BTreeMap::new();
        let mut digests = HashSet::new();
        for signature in signatures {
            runs.insert(family_of(signature), (StaleStreak::default(), StaleStreak::default()));
            digests.extend(signature.outline.into_iter().chain([signature.digest]));
        }
        let sql = "SELECT stale, counting FROM families WHERE job_id = $1 AND family = $2";
        let stored = tx.each(sql, runs.keys().map(|family| values![job, family]))?;
        for (runs, mut stored) in runs.values_mut().zip(stored) {
            if let Some(mut row) = stored.rows.pop() {
                let run = StaleStreak { stale: row.take()?, counting: row.take()? };
                *runs = (run, run);
            }
        }
        let mut found = tx.bulk(Bulk::FindDigests, digests.iter().map(|digest| values![job, digest]))?.rows;
        let met = found.iter_mut().map(Row::take).collect::<Result<_, _>>()?;
        Ok(Self { job, runs, met, newly_met: Vec::new() })
    }

    /// Names the trap, if this page's sequels are not to be followed.
    pub fn observe(&mut self, signature: &PageSignature, gave_links: bool) -> Option<String> {
        let (_, run) = self.runs.entry(family_of(signature)).or_default();
        run.observe(signature, gave_links, |digest| {
            let is_new = self.met.insert(digest);
            if is_new {
                self.newly_met.push(digest);
            }
            is_new
        })
    }

    pub fn save(self, tx: &mut Tx<'_>) -> Result<(), DbError> {
        let changed = self.runs.iter().filter(|(_, (as_read, run))| as_read != run);
        tx.send(
            "INSERT INTO families (job_id, family, stale, counting) VALUES ($1, $2, $3, $4)
             ON CONFLICT (job_id, family) DO UPDATE SET stale = $3, counting = $4",
            changed.map(|(family, (_, run))| values![self.job, family, run.stale, run.counting]),
        )?;
        tx.send_bulk(Bulk::InsertDigests, self.newly_met.iter().map(|digest| values![self.job, digest]))
    }
}

fn family_of(signature: &PageSignature) -> Fingerprint {
    Fingerprint::of(format!("{} {}", signature.kind.stored_name(), signature.family).as_bytes())
}
