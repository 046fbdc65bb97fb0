//! Claiming a message to send it, and recording the outcome.
//!
//! A claim ends with its worker's lease, and at once if that worker dies. Claims are synced to disk, and so is
//! everything before them: no message leaves that a power cut could make us write again.

use std::time::Duration;

use super::membership;
use crate::model::message::{DeliveryError, ErrorScope, MessageContent, MessageStatus, QUOTA_RETRY_PERIOD};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::model::{MessageId, WorkerId};
use crate::store::db::{Result, Row, Store, values};
use crate::store::fleet::liveness;
use crate::store::outbox::messages::DueMessage;
use crate::store::outbox::undelivered;

impl Store {
    /// Frees the claims of dead workers, and renews this worker's lease. Returns whether it still has one.
    pub fn renew_sender(&mut self, worker: Option<(WorkerId, Duration)>) -> Result<bool> {
        self.write(membership::remove_dead_workers)?;
        let Some((worker, lease)) = worker else { return Ok(false) };
        self.write(|tx| liveness::extend_lease(tx, worker, lease))
    }

    /// Claims a message and returns its content. `None` if another worker was first, or this one has been removed.
    pub fn claim_message(
        &mut self,
        worker: WorkerId,
        lease: Duration,
        message: MessageId,
    ) -> Result<Option<MessageContent>> {
        self.write(|tx| {
            if !liveness::extend_lease(tx, worker, lease)? {
                return Ok(None);
            }
            let sql =
                "UPDATE messages SET status = 'sending', owner = $2, next_attempt_at = NULL, attempts = attempts + 1
                       WHERE id = $1 AND next_attempt_at <= $3 RETURNING content";
            Ok(tx.rows(sql, &values![message, worker, tx.now], Row::json)?.pop())
        })
    }

    /// Records the outcome of an attempt to send. Returns the time of the next attempt, if there is to be one.
    pub fn settle_message(
        &mut self,
        worker: WorkerId,
        due_message: &DueMessage,
        outcome: Result<(), &DeliveryError>,
    ) -> Result<Option<Timestamp>> {
        self.write(|tx| {
            let Err(delivery_error) = outcome else {
                // The destination has accepted it, so it is sent whoever holds the claim by now.
                let sql = "UPDATE messages SET status = 'sent', sent_at = $2, owner = NULL,
                           next_attempt_at = NULL, last_error = NULL
                           WHERE id = $1 AND sent_at IS NULL";
                return tx.execute(sql, &values![due_message.id, tx.now]).map(|_| None);
            };
            let sql = "UPDATE messages SET quota_replies = quota_replies + $3 WHERE id = $1 AND owner = $2
                       RETURNING quota_replies, attempts, trying_since, lane";
            let parameters = values![due_message.id, worker, u32::from(delivery_error.is_quota)];
            let Some(mut row) = tx.row(sql, &parameters)? else { return Ok(Some(tx.now)) };
            // A passing fault on the second day of a quota must not end the message either.
            let mut give_up_after = due_message.route.give_up_after;
            if row.take::<u32>()? > 0 {
                give_up_after = give_up_after.max(QUOTA_RETRY_PERIOD);
            }
            let next = delivery_error.next_attempt(row.take()?, tx.now.since(row.take()?), give_up_after, tx.now);
            let lane: Fingerprint = row.take()?;
            let held_until = delivery_error.retry_after.map(|wait| tx.now + wait);
            // It must not overtake an earlier one when the destination comes back.
            let sql = "SELECT max(next_attempt_at) FROM messages WHERE next_attempt_at > $3 AND lane = $1 AND id < $2";
            let earlier: Option<Timestamp> = tx.one(sql, &values![lane, due_message.id, tx.now])?.take()?;
            let next = next.map(|next| earlier.unwrap_or(next).max(next));
            let status = if next.is_some() { MessageStatus::Pending } else { MessageStatus::Failed };
            let detail = delivery_error.detail.as_str();
            let sql =
                "UPDATE messages SET status = $2, next_attempt_at = $3, last_error = $4, owner = NULL, held_until = $5
                       WHERE id = $1";
            tx.execute(sql, &values![due_message.id, status, next, detail, held_until])?;
            if next.is_none() {
                undelivered::announce(tx, due_message.id, &due_message.route)?;
            }
            if delivery_error.scope == ErrorScope::Destination {
                // Postpone the lane's other messages too, since each would only fail in the same way.
                let sql = "UPDATE messages SET next_attempt_at = $2, last_error = $3
                           WHERE next_attempt_at < $2 AND lane = $1";
                tx.execute(sql, &values![lane, next, detail])?;
            }
            if let Some(until) = held_until {
                // The destination's pause is for its other sources too.
                let sql = "UPDATE messages SET next_attempt_at = $2, held_until = $2
                           WHERE next_attempt_at < $2 AND route = (SELECT route FROM messages WHERE id = $1)";
                tx.execute(sql, &values![due_message.id, until])?;
            }
            Ok(next)
        })
    }
}
