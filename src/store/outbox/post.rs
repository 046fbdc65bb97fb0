//! Adding messages to the outbox, and moving them between owners.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::compose::{Draft, MessageContext};
use crate::model::WorkerId;
use crate::model::cycle::Notice;
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::source::{Channel, Route, Source};
use crate::store::db::{DbError, Result, Tx, values};

/// The key that all messages from one source to one destination share. A feed has one for all its sources.
pub fn lane(source: &str, route: &Route) -> Fingerprint {
    let source = if matches!(route.medium, Channel::Atom(_)) { "" } else { source };
    Fingerprint::of(serde_json::json!([source, route.medium]).to_string().as_bytes())
}

/// Gives the unsent messages of one source to another, as far as that has their destinations.
pub fn take_over(tx: &mut Tx<'_>, from: &str, to: &str, source: &Source) -> Result<(), DbError> {
    let sql = "UPDATE messages SET source = $2, lane = $4, next_attempt_at = CASE WHEN status = 'pending' THEN CAST($5 AS bigint) END
               WHERE source = $1 AND sent_at IS NULL AND lane = $3";
    let now = tx.now;
    for route in source.routes() {
        let sql = "UPDATE held_news SET source = $2 WHERE source = $1 AND route = $3";
        tx.execute(sql, &values![from, to, serde_json::to_string(route)?])?;
    }
    tx.each(sql, source.routes().map(|route| values![from, to, lane(from, route), lane(to, route), now])).map(drop)
}

pub fn post_notice(tx: &mut Tx<'_>, context: MessageContext<'_>, notice: &Notice) -> Result<(), DbError> {
    post(tx, context, &context.notices(notice))
}

/// Adds these messages to the outbox, behind any that wait for the same destinations.
pub fn post(
    tx: &mut Tx<'_>,
    MessageContext { name, job, now, .. }: MessageContext<'_>,
    drafts: &[Draft<'_>],
) -> Result<(), DbError> {
    let mut due_at = HashMap::new();
    for lane in drafts.iter().map(|draft| lane(name, draft.route)) {
        if let Entry::Vacant(entry) = due_at.entry(lane) {
            entry.insert(advance_lane(tx, lane)?);
        }
    }
    let row = |Draft { route, kind, items, content, .. }: &Draft<'_>| {
        let stored = serde_json::to_string(route)?;
        let content = serde_json::to_string(content)?;
        let lane = lane(name, route);
        Ok(values![
            name,
            job,
            *kind,
            lane,
            route.destination(),
            stored,
            *items,
            content,
            now,
            due_at.get(&lane).copied()
        ])
    };
    tx.each(
        "INSERT INTO messages (source, job_id, kind, lane, destination, route, items, content, status, attempts,
         next_attempt_at, trying_since, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'pending', 0, $10, $9, $9)",
        drafts.iter().map(row).collect::<Result<Vec<_>, DbError>>()?,
    )
    .map(drop)
}

/// Makes a lane's waiting messages due as soon as the destination allows, so that they go before a new one. Returns
/// that time.
fn advance_lane(tx: &mut Tx<'_>, lane: Fingerprint) -> Result<Timestamp, DbError> {
    let sql = "SELECT max(held_until) FROM messages WHERE next_attempt_at > $2 AND lane = $1";
    let held_until: Option<Timestamp> = tx.one(sql, &values![lane, tx.now])?.take()?;
    let due_at = held_until.unwrap_or(tx.now).max(tx.now);
    let sql = "UPDATE messages SET next_attempt_at = $2 WHERE next_attempt_at > $2 AND lane = $1";
    tx.execute(sql, &values![lane, due_at]).map(|_| due_at)
}

/// Makes the messages that a worker had claimed pending again, since it is not known whether they arrived.
pub fn release(tx: &mut Tx<'_>, worker: WorkerId) -> Result<(), DbError> {
    let sql = "UPDATE messages SET status = 'pending', owner = NULL, next_attempt_at = $2 WHERE owner = $1";
    tx.execute(sql, &values![worker, tx.now]).map(drop)
}
