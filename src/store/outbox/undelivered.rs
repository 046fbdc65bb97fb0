//! Making sure that someone hears of a message that has failed for good.
//!
//! The source's other destinations get a notice at once. Each destination's next digest mentions it too, and until one
//! of those has got through, the monitor counts as degraded.

use super::post::{lane, post};
use crate::model::cycle::{Notice, Undelivered};
use crate::model::message::{MessageContent, MessageKind};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{JobId, MessageId};
use crate::source::Route;
use crate::store::db::{DbError, Result, Store, Tx, values};
use crate::store::job::row::Job;

impl Store {
    /// How many messages of any source have failed since this time.
    pub fn failures_since(&mut self, since: Timestamp) -> Result<u64> {
        let sql = "SELECT count(*) FROM messages WHERE status = 'failed' AND failed_at >= $1";
        self.read(|tx| tx.one(sql, &values![since])?.take())
    }

    /// How many of the source's messages have failed since the last digest that got through was written.
    pub fn unreported_failures(&mut self, source: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM messages WHERE source = $1 AND sent_at IS NULL AND status = 'failed'
                   AND failed_at >= (SELECT coalesce(max(created_at), 0) FROM messages
                                     WHERE source = $1 AND kind = 'digest' AND status = 'sent')";
        self.read(|tx| tx.one(sql, &values![source])?.take())
    }
}

/// Notes that a message has just failed, and tells the other destinations unless they know that this one is failing.
pub fn announce(tx: &mut Tx<'_>, message: MessageId, route: &Route) -> Result<(), DbError> {
    let sql = "UPDATE messages SET failed_at = $2 WHERE id = $1 RETURNING source, kind, lane, content, last_error";
    let mut row = tx.one(sql, &values![message, tx.now])?;
    let name: String = row.take()?;
    let kind: MessageKind = row.take()?;
    let own_lane: Fingerprint = row.take()?;
    let subject = row.json::<MessageContent>()?.subject;
    let failure = Undelivered { count: 1, destination: route.destination(), subject, error: row.take()? };

    let sql = "SELECT 1 FROM messages WHERE source = $1 AND sent_at IS NULL AND lane = $2 AND id <> $3
               AND status = 'failed' AND kind <> 'undelivered'
               AND failed_at >= (SELECT coalesce(max(sent_at), 0) FROM messages WHERE source = $1 AND lane = $2) LIMIT 1";
    let is_known = tx.row(sql, &values![name.as_str(), own_lane, message])?.is_some();
    let sql = "SELECT id FROM jobs WHERE source = $1 ORDER BY series = 'cycle' DESC, id DESC LIMIT 1";
    let latest: Option<JobId> = tx.value(sql, &values![name.as_str()])?;
    let Some(latest) = latest else { return Ok(()) };
    if is_known || kind == MessageKind::Undelivered {
        return Ok(());
    }
    let job = Job::load(tx, latest)?;
    let context = job.context(tx.now);
    let mut drafts = context.notices(&Notice::Undelivered(failure));
    drafts.retain(|draft| draft.route.recipient() != route.recipient());
    post(tx, context, &drafts)
}

/// For each destination, the messages that have failed since its last digest was written.
pub fn unreported_failures<'a>(tx: &mut Tx<'_>, job: &'a Job) -> Result<Vec<(&'a Route, Undelivered)>, DbError> {
    let name = job.name.as_str();
    let mut all = Vec::new();
    let sql = "SELECT 1 FROM messages WHERE source = $1 AND sent_at IS NULL AND status = 'failed' LIMIT 1";
    if tx.row(sql, &values![name])?.is_none() {
        return Ok(all);
    }
    for route in job.source.routes() {
        let sql = "SELECT coalesce(max(created_at), 0) FROM messages
                   WHERE source = $1 AND lane = $2 AND kind = 'digest' AND status <> 'failed'";
        let since: Timestamp = tx.one(sql, &values![name, lane(name, route)])?.take()?;
        let sql = "SELECT count(*) OVER (), destination, content, coalesce(last_error, '') FROM messages
                   WHERE source = $1 AND sent_at IS NULL AND status = 'failed' AND failed_at >= $2
                   ORDER BY kind = 'digest' DESC, id DESC LIMIT 1";
        if let Some(mut row) = tx.row(sql, &values![name, since])? {
            let count = row.take()?;
            let destination = row.take()?;
            let subject = row.json::<MessageContent>()?.subject;
            all.push((route, Undelivered { count, destination, subject, error: row.take()? }));
        }
    }
    Ok(all)
}
