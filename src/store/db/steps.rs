//! Splitting a write of any size into short transactions, between which others can write.

use std::time::Duration;

use super::error::{DbError, Result};
use super::paging::BATCH_SIZE;
use super::sql::Tx;
use super::value::{Value, values};

/// Several times the interval at which a SQLite connection asks for the write lock.
const PAUSE: Duration = Duration::from_millis(5);

/// Waits between two steps. SQLite has no queue for its lock, so without this no heartbeat might get through.
pub fn let_others_write() {
    std::thread::sleep(PAUSE);
}

/// The rows of a table that belong to one owner, such as a job.
#[derive(Clone, Copy)]
pub struct OwnedRows {
    pub table: &'static str,
    /// The condition that selects them, where `$1` is the owner.
    pub condition: &'static str,
    /// The column that follows the owner's in some index.
    pub order: &'static str,
    /// Statements to run before some of them are deleted. `{rows}` stands for the table and a `WHERE` clause.
    pub before: &'static [&'static str],
}

impl OwnedRows {
    pub const fn of_job(table: &'static str, order: &'static str) -> Self {
        Self { table, condition: "job_id = $1", order, before: &[] }
    }
}

/// Deletes rows, up to about a limit in all. By default that is [`BATCH_SIZE`].
pub struct BoundedDelete {
    limit: usize,
    deleted: usize,
}

impl Default for BoundedDelete {
    fn default() -> Self {
        Self::up_to(BATCH_SIZE)
    }
}

impl BoundedDelete {
    pub fn up_to(limit: usize) -> Self {
        Self { limit, deleted: 0 }
    }

    /// Deletes as many of the rows as are still allowed. Returns whether that was all of them.
    pub fn delete(&mut self, tx: &mut Tx<'_>, rows: OwnedRows, owner: i64) -> Result<bool, DbError> {
        let OwnedRows { table, condition, order, before } = rows;
        let mut rows = format!("{table} WHERE {condition}");
        let sql = format!("SELECT {order} FROM {rows} ORDER BY {order} LIMIT 1 OFFSET $2");
        let last = tx.row(&sql, &values![owner, self.limit.saturating_sub(self.deleted)])?;
        let is_all = last.is_none();
        let mut parameters = vec![Value::from(owner)];
        if let Some(last) = last {
            rows = format!("{rows} AND {order} <= $2");
            parameters.extend(last.into_values());
        }
        for sql in before {
            tx.execute(&sql.replace("{rows}", &rows), &parameters)?;
        }
        let deleted = tx.execute(&format!("DELETE FROM {rows}"), &parameters)?;
        self.deleted = self.deleted.saturating_add(deleted.try_into().unwrap_or(usize::MAX));
        Ok(is_all)
    }

    /// Like [`Self::delete`], for one table after another.
    pub fn delete_each(&mut self, tx: &mut Tx<'_>, tables: &[OwnedRows], owner: i64) -> Result<bool, DbError> {
        for &rows in tables {
            if !self.delete(tx, rows, owner)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
