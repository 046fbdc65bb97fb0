//! A monitor's latest news, for people to look back on.

use serde_json::{Value, json};

use crate::compose::Entry;
use crate::model::diff::Change;
use crate::store::ledger::Job;
use crate::store::sql::Tx;
use crate::store::value::values;
use crate::store::{Cause, Result, Store};

pub(super) const KEPT: usize = 100;

impl Store {
    /// Newest first, each as a person reads it.
    pub fn changes(&mut self, source: &str) -> Result<Vec<Value>> {
        self.read(|tx| {
            tx.rows("SELECT change FROM changes WHERE source = $1 ORDER BY id DESC", &values![source], super::Row::json)
        })
    }
}

pub(super) fn keep(tx: &mut Tx<'_>, job: &Job, changes: &[Change]) -> Result<(), Cause> {
    let (name, now) = (job.name.as_str(), tx.now);
    let row = |change| {
        let Entry { change, title, link, details, changes, .. } = Entry::of(change, &job.source);
        let shown = json!({
            "job": job.id,
            "at": now,
            "event": change.event,
            "title": title,
            "link": link,
            "details": details,
            "changes": changes,
        });
        values![name, shown.to_string()]
    };
    if !tx.each("INSERT INTO changes (source, change) VALUES ($1, $2)", changes.iter().rev().map(row))?.is_empty() {
        let sql = "DELETE FROM changes WHERE source = $1 AND id <= (SELECT id FROM changes WHERE source = $1
                   ORDER BY id DESC LIMIT 1 OFFSET $2)";
        tx.execute(sql, &values![name, KEPT])?;
    }
    Ok(())
}
