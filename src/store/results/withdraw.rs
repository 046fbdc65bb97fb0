//! Deleting a page's results, because it has been read again, was the wrong page, or is no longer wanted.

use foldhash::HashMap;

use super::omissions;
use crate::model::RequestId;
use crate::model::job::JobStats;
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, Result, Row, StatementResult, Tx, values};
use crate::store::frontier::requeue;
use crate::store::job::transaction::JobTransaction;

/// A request whose page has been read before.
#[derive(Clone, Copy, Debug)]
pub struct EarlierRead {
    pub request: RequestId,
    /// Its identity, to take back what it gave when other requests were redirected to it too.
    pub as_landing: Option<Fingerprint>,
    /// Its key in `details`, if it is a detail page.
    pub detail: Option<Fingerprint>,
}

/// The records that have been taken back in this transaction, by key.
#[derive(Default)]
pub struct Withdrawn(HashMap<Fingerprint, OldRecord>);

struct OldRecord {
    fields: String,
    position: Option<u64>,
}

impl Withdrawn {
    /// Deletes the records, details and omissions of these reads.
    pub fn take(tx: &mut Tx<'_>, job_tx: &mut JobTransaction, reads: &[EarlierRead]) -> Result<Self, DbError> {
        let job = job_tx.job.id;
        let requests = || reads.iter().map(|read| values![job, read.request]);
        let landings = || reads.iter().filter_map(|read| Some(values![job, read.as_landing?]));
        let mut withdrawn = Self::default();

        let mut deleted = tx.each(
            "DELETE FROM records WHERE job_id = $1 AND request_id = $2
             RETURNING awaits IS NULL, key, fields, position",
            requests(),
        )?;
        deleted.extend(tx.each(
            "DELETE FROM records WHERE job_id = $1 AND landing = $2 RETURNING awaits IS NULL, key, fields, position",
            landings(),
        )?);
        for mut row in rows_of(deleted) {
            job_tx.job.stats.remove_record(row.take()?);
            withdrawn.remember(&mut row)?;
        }

        let sql = "DELETE FROM omissions WHERE job_id = $1 AND request_id = $2 RETURNING loss, count";
        omissions::subtract(&mut job_tx.job, tx.each(sql, requests())?)?;
        let sql = "DELETE FROM omissions WHERE job_id = $1 AND landing = $2 RETURNING loss, count";
        omissions::subtract(&mut job_tx.job, tx.each(sql, landings())?)?;

        let details: Vec<_> = reads.iter().filter_map(|read| read.detail).collect();
        withdrawn.take_details(tx, job_tx, &details)?;
        Ok(withdrawn)
    }

    /// The records that were joined with these details wait for them again.
    fn take_details(
        &mut self,
        tx: &mut Tx<'_>,
        job_tx: &mut JobTransaction,
        details: &[Fingerprint],
    ) -> Result<(), DbError> {
        let job = job_tx.job.id;
        let keys = || details.iter().map(|key| values![job, key]);
        tx.each("DELETE FROM details WHERE job_id = $1 AND key = $2", keys())?;
        let sql = "SELECT key, fields, position FROM records WHERE job_id = $1 AND detail = $2 AND awaits IS NULL";
        for mut row in rows_of(tx.each(sql, keys())?) {
            job_tx.job.stats.remove_record(true);
            job_tx.job.stats.partial += 1;
            self.remember(&mut row)?;
        }
        let sql = "UPDATE records SET fields = listed, listed = NULL, awaits = detail, position = NULL
                   WHERE job_id = $1 AND detail = $2 AND awaits IS NULL";
        tx.each(sql, keys()).map(drop)
    }

    fn remember(&mut self, row: &mut Row) -> Result<(), DbError> {
        self.0.insert(row.take()?, OldRecord { fields: row.take()?, position: row.take()? });
        Ok(())
    }

    pub fn keys(&self) -> impl Iterator<Item = Fingerprint> {
        self.0.keys().copied()
    }

    /// The position for a whole record, which may have had any of these keys. One that comes back unchanged keeps its
    /// own, so that no reader gets it twice.
    pub fn position_for(
        &self,
        keys: impl IntoIterator<Item = Fingerprint>,
        fields: &str,
        stats: &mut JobStats,
    ) -> Option<u64> {
        let unchanged = keys.into_iter().find_map(|key| self.0.get(&key)).filter(|old| old.fields == fields);
        unchanged.and_then(|old| old.position).or_else(|| stats.next_position())
    }

    /// Queues the pages whose own records were left out in favour of one that is now gone.
    pub fn requeue_duplicates(&self, tx: &mut Tx<'_>, job_tx: &mut JobTransaction) -> Result<(), DbError> {
        let found = tx.each(
            "SELECT r.fingerprint FROM omissions o CROSS JOIN requests r
             WHERE o.job_id = $1 AND o.key = $2 AND o.loss IN ('duplicate', 'merged_record')
               AND r.job_id = $1 AND r.id = o.request_id
               AND NOT EXISTS (SELECT 1 FROM records WHERE job_id = $1 AND key = $2)",
            self.keys().map(|key| values![job_tx.job.id, key]),
        )?;
        let pages = rows_of(found).map(|mut row| row.take()).collect::<Result<Vec<_>, _>>()?;
        requeue::read_again(tx, job_tx, &pages).map(drop)
    }
}

fn rows_of(effects: Vec<StatementResult>) -> impl Iterator<Item = Row> {
    effects.into_iter().flat_map(|effect| effect.rows)
}
