//! The news that waits for a destination's `digest`. It becomes a message in the transaction that deletes it.

use std::collections::BTreeMap;

use serde_json::json;

use super::post::post;
use crate::compose::{HeldNews, MessageContext, gather};
use crate::model::job::JobKind;
use crate::model::schedule::Cadence;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::source::{Route, Source};
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::job::lookup;

/// About the most changes that are made into messages at a time.
const MAX_CHANGES: usize = 10_000;

/// Some of the news of a digest whose time has come.
#[derive(Debug)]
pub struct DueDigest {
    pub schedule: Fingerprint,
    pub source: String,
    pub route: Route,
}

/// Stores news until the next time of its schedule, and gives that time.
pub fn hold(
    tx: &mut Tx<'_>,
    source: &str,
    route: &Route,
    schedule: &Cadence,
    news: &HeldNews,
) -> Result<Timestamp, DbError> {
    let key = Fingerprint::of(json!(schedule).to_string().as_bytes());
    let due_at = schedule.first_after(tx.now).unwrap_or(tx.now);
    let row = values![source, key, due_at, serde_json::to_string(route)?, serde_json::to_string(news)?];
    tx.execute("INSERT INTO held_news (source, schedule, due_at, route, news) VALUES ($1, $2, $3, $4, $5)", &row)?;
    Ok(due_at)
}

pub(super) fn due(tx: &mut Tx<'_>) -> Result<Vec<DueDigest>, DbError> {
    let sql = "SELECT DISTINCT schedule, source, route FROM held_news WHERE due_at <= $1";
    tx.rows(sql, &values![tx.now], |row| {
        Ok(DueDigest { schedule: row.take()?, source: row.take()?, route: row.settings()? })
    })
}

impl Store {
    /// Turns a digest's due news, from all sources, into messages. They count as those of the source `owner`.
    pub fn release_digest(&mut self, DueDigest { schedule, route, .. }: &DueDigest, owner: &str) -> Result<()> {
        self.write(|tx| {
            tx.database.lock_store()?;
            let news = take_due_news(tx, *schedule, route)?;
            let mut sources = BTreeMap::new();
            for (name, _) in &news {
                if !sources.contains_key(name) {
                    let latest = lookup::load_latest(tx, name, JobKind::Cycle)?;
                    sources.insert(name.clone(), latest.map(|job| job.source).unwrap_or_default());
                }
            }
            let no_source = Source::default();
            let source = sources.values().next().map_or(&no_source, |source| source);
            let context = MessageContext { name: owner, source, job: None, now: tx.now };
            post(tx, context, &gather(&news, &sources, route, context))
        })
    }
}

fn take_due_news(tx: &mut Tx<'_>, schedule: Fingerprint, route: &Route) -> Result<Vec<(String, HeldNews)>, DbError> {
    let sql = "SELECT id, route FROM held_news WHERE due_at <= $2 AND schedule = $1 ORDER BY id";
    let mut all = Vec::new();
    let mut changes = 0;
    let read = |row: &mut Row| Ok((row.take::<i64>()?, row.settings::<Route>()?.medium == route.medium));
    for (id, _) in tx.rows(sql, &values![schedule, tx.now], read)?.into_iter().filter(|(_, is_for_it)| *is_for_it) {
        let mut row = tx.one("DELETE FROM held_news WHERE id = $1 RETURNING source, news", &values![id])?;
        let source = row.take()?;
        let news: HeldNews = row.json()?;
        changes += news.changes.len();
        all.push((source, news));
        if changes >= MAX_CHANGES {
            break;
        }
    }
    Ok(all)
}
