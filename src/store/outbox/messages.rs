//! Listing, retrying, dropping and rerouting the messages in the outbox.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::held::{self, DueDigest};
use super::post::lane;
use crate::compose::atom_feed;
use crate::model::message::{MessageContent, MessageKind, MessageStatus};
use crate::model::time::{Timestamp, millis};
use crate::model::{JobId, MessageId, WorkerId};
use crate::source::{Channel, Route, Source};
use crate::store::db::{
    DbError, PAGE_SIZE, PageRequest, Paged, Result, Row, Store, equals_if_given, paged, parse_settings, values,
};
use crate::store::job::lookup;

const MESSAGES_IN_A_FEED: usize = 200;
const LEAST_TIME_IN_A_FEED: Duration = Duration::from_hours(24);
const SELECT_VIEWS: &str = "SELECT id, source, kind, route, status, attempts, last_error, next_attempt_at, created_at,
                            sent_at, job_id, items FROM messages";

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct MessageView {
    pub id: MessageId,
    pub source: String,
    pub kind: MessageKind,
    pub destination: String,
    pub status: MessageStatus,
    pub attempts: u32,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub sent_at: Option<Timestamp>,
    pub job: Option<JobId>,
    pub items: u64,
}

/// A message with all that it says.
pub struct WholeMessage {
    pub view: MessageView,
    pub route: Route,
    pub content: MessageContent,
}

/// The oldest message that is due for a destination to which nothing is being sent.
#[derive(Clone, Debug)]
pub struct DueMessage {
    pub id: MessageId,
    pub source: String,
    pub route: Route,
}

#[derive(Debug, Default)]
pub struct OutboxPoll {
    pub due: Vec<DueMessage>,
    pub digests: Vec<DueDigest>,
    /// Who is sending for which source.
    pub sending: BTreeSet<(WorkerId, String)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Backlog {
    /// Unsent messages, including those that are being sent and digests whose time has come.
    pub pending: u64,
    pub failed: u64,
    pub oldest_pending_at: Option<Timestamp>,
}

impl Backlog {
    /// When the oldest pending message was posted, if that is longer ago than a passing fault explains.
    pub fn late_since(self, now: Timestamp) -> Option<Timestamp> {
        self.oldest_pending_at.filter(|&since| now.since(since) >= Duration::from_hours(1))
    }
}

impl Store {
    /// The messages that are due, and the workers that are sending now.
    pub fn poll_outbox(&mut self) -> Result<OutboxPoll> {
        self.read(|tx| {
            let due = tx.rows(
                "SELECT id, source, route FROM messages m
                 WHERE id IN (SELECT min(id) FROM messages WHERE next_attempt_at <= $1 GROUP BY lane)
                   AND NOT EXISTS (SELECT 1 FROM messages WHERE owner IS NOT NULL AND lane = m.lane)
                   ORDER BY id LIMIT $2",
                &values![tx.now, PAGE_SIZE],
                |row| Ok(DueMessage { id: row.take()?, source: row.take()?, route: row.settings()? }),
            )?;
            let sending = tx.rows("SELECT owner, source FROM messages WHERE owner IS NOT NULL", &[], |row| {
                Ok((row.take()?, row.take()?))
            })?;
            Ok(OutboxPoll { due, digests: held::due(tx)?, sending: sending.into_iter().collect() })
        })
    }

    /// Notes why a process has left a message to others.
    pub fn note_unsendable(&mut self, message: MessageId, why: &str) -> Result<()> {
        let sql = "UPDATE messages SET last_error = $2 WHERE id = $1 AND status = 'pending'";
        self.write(|tx| tx.execute(sql, &values![message, why]).map(drop))
    }

    /// Makes the pending messages of a source, or of all, due now.
    pub fn make_messages_due(&mut self, source: Option<&str>) -> Result<()> {
        let sql =
            "UPDATE messages SET next_attempt_at = $2 WHERE next_attempt_at > $2 AND source = coalesce($1, source)";
        self.write(|tx| tx.execute(sql, &values![source, tx.now]).map(drop))
    }

    /// Gives one unsent message, or all that have failed, fresh attempts. Returns their number.
    pub fn retry_messages(&mut self, message: Option<MessageId>) -> Result<u64> {
        let sql = "UPDATE messages SET status = 'pending', next_attempt_at = $2, trying_since = $2
                   WHERE id = coalesce($1, id) AND (status = 'failed' OR status = 'pending' AND id = $1)";
        self.write(|tx| tx.execute(sql, &values![message, tx.now]))
    }

    /// Deletes a message that is unsent and unclaimed. Returns whether there was one.
    pub fn drop_message(&mut self, message: MessageId) -> Result<bool> {
        self.write(|tx| {
            Ok(tx
                .execute("DELETE FROM messages WHERE id = $1 AND status IN ('pending', 'failed')", &values![message])?
                == 1)
        })
    }

    pub fn backlog(&mut self, source: Option<&str>) -> Result<Backlog> {
        self.read(|tx| {
            let of_source = equals_if_given("source", source);
            let sql = format!(
                "SELECT count(*) FILTER (WHERE status <> 'failed'), count(*) FILTER (WHERE status = 'failed'),
                              min(trying_since) FILTER (WHERE status <> 'failed')
                       FROM messages WHERE sent_at IS NULL AND {of_source}"
            );
            let mut row = tx.one(&sql, &values![source])?;
            let mut backlog = Backlog { pending: row.take()?, failed: row.take()?, oldest_pending_at: row.take()? };
            let sql =
                format!("SELECT count(DISTINCT route), min(due_at) FROM held_news WHERE {of_source} AND due_at <= $2");
            let mut row = tx.one(&sql, &values![source, tx.now])?;
            backlog.pending += row.take::<u64>()?;
            backlog.oldest_pending_at = backlog.oldest_pending_at.into_iter().chain(row.take::<Option<_>>()?).min();
            Ok(backlog)
        })
    }

    /// How many items the source has sent since this time, counted once for each destination.
    pub fn items_sent(&mut self, source: &str, since: Timestamp) -> Result<u64> {
        let sql = "SELECT CAST(coalesce(sum(items), 0) AS bigint) FROM messages WHERE source = $1 AND sent_at >= $2";
        self.read(|tx| tx.one(sql, &values![source, since])?.take())
    }

    /// One page of messages, newest first.
    pub fn find_messages(
        &mut self,
        source: Option<&str>,
        status: Option<MessageStatus>,
        window: PageRequest,
    ) -> Result<Paged<MessageView>> {
        let sql = format!(
            "{SELECT_VIEWS} WHERE id < $1 AND status = coalesce($2, status) AND source = coalesce($4, source)
             ORDER BY id DESC LIMIT $3"
        );
        let parameters = values![window.after.map_or(i64::MAX, |after| after.0), status, window.limit + 1, source];
        Ok(Paged::of(self.read(|tx| tx.rows(&sql, &parameters, read_view))?, window.limit, |message| message.id.0))
    }

    pub fn message(&mut self, id: MessageId) -> Result<Option<WholeMessage>> {
        self.read(|tx| {
            let view = tx.rows(&format!("{SELECT_VIEWS} WHERE id = $1"), &values![id], read_view)?.pop();
            let row = tx.row("SELECT route, content FROM messages WHERE id = $1", &values![id])?;
            let (Some(view), Some(mut row)) = (view, row) else { return Ok(None) };
            Ok(Some(WholeMessage { view, route: row.json()?, content: row.json()? }))
        })
    }

    /// All messages, or those with one status, oldest first.
    pub fn messages(&mut self, status: Option<MessageStatus>) -> impl Iterator<Item = Result<MessageView>> {
        let sql = format!("{SELECT_VIEWS} WHERE id > $1 AND status = coalesce($2, status) ORDER BY id LIMIT $3");
        let mut after = MessageId(0);
        paged(move || {
            let page = self.read(|tx| tx.rows(&sql, &values![after, status, PAGE_SIZE], read_view))?;
            after = page.last().map_or(after, |message| message.id);
            Ok(page)
        })
    }

    /// The Atom document with the latest messages to a feed, or `None` if the route is no feed.
    pub fn feed(&mut self, route: &Route) -> Result<Option<String>> {
        let Channel::Atom(file) = &route.medium else { return Ok(None) };
        self.read(|tx| {
            // The latest are all there, however many, or a reader might never see them.
            let sql = "SELECT content FROM messages WHERE lane = $1 AND (sent_at IS NULL OR sent_at > $3
                           OR id IN (SELECT id FROM messages WHERE lane = $1 ORDER BY id DESC LIMIT $2)) ORDER BY id DESC";
            let messages = tx.rows(sql, &values![lane("", route), MESSAGES_IN_A_FEED, Timestamp(tx.now.0 - millis(LEAST_TIME_IN_A_FEED))], Row::json)?;
            Ok(Some(atom_feed(file, &messages, tx.now)))
        })
    }

    /// Moves the source's unsent messages to its current routes, so that fixing a route also fixes them.
    pub fn reroute(&mut self, name: &str, source: &Source) -> Result<()> {
        self.write(|tx| {
            let old = lookup::load_latest(tx, name, source.job_kind())?;
            let old = old.as_ref().map_or(&[][..], |job| &job.source.notify);
            if source.notify.is_empty() && !old.is_empty() {
                tracing::warn!("{name} has no [[notify]] any more, so its news is only printed");
            }
            let sql = "SELECT route FROM messages WHERE source = $1 AND sent_at IS NULL
                       UNION SELECT route FROM held_news WHERE source = $1";
            for stored in tx.rows(sql, &values![name], Row::take::<String>)? {
                let route: Route = parse_settings(&stored)?;
                let Some(next) = route.successor(old, &source.notify).filter(|&next| *next != route) else { continue };
                let sql = "UPDATE held_news SET route = $3 WHERE source = $1 AND route = $2";
                tx.execute(sql, &values![name, stored.as_str(), serde_json::to_string(next)?])?;
                let sql = "UPDATE messages SET route = $3, lane = $4, destination = $5
                           WHERE source = $1 AND sent_at IS NULL AND route = $2";
                tx.execute(
                    sql,
                    &values![name, stored, serde_json::to_string(next)?, lane(name, next), next.destination()],
                )?;
            }
            Ok(())
        })
    }
}

fn read_view(row: &mut Row) -> Result<MessageView, DbError> {
    Ok(MessageView {
        id: row.take()?,
        source: row.take()?,
        kind: row.take()?,
        // The stored `destination` of an older message may show what is masked now.
        destination: row.json::<Route>()?.destination(),
        status: row.take()?,
        attempts: row.take()?,
        last_error: row.take()?,
        next_attempt_at: row.take()?,
        created_at: row.take()?,
        sent_at: row.take()?,
        job: row.take()?,
        items: row.take()?,
    })
}
