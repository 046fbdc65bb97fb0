//! A monitor's events on their way to its history and its outbox, and reading that history.

use std::time::Duration;

use serde_json::{Value, json};

use crate::compose::{Digest, DigestItem, Draft, masked};
use crate::model::JobId;
use crate::model::diff::{Change, Event};
use crate::model::mask::OwnKeys;
use crate::model::time::{Timestamp, millis};
use crate::model::units::counted;
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, PAGE_SIZE, Result, Row, Store, Tx, paged, values};
use crate::store::job::row::Job;
use crate::store::outbox::{held, post, undelivered};
use crate::store::results::stored_records::StoredRecord;

const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
/// How many of the latest events are shown. By default they are kept however old they are.
const LATEST: usize = 100;

/// Collects one cycle's events, and writes them to the history and the outbox.
pub struct ChangeWriter<'a> {
    job: &'a Job,
    own_keys: OwnKeys,
    digest: Digest<'a>,
    /// The events that are not in the history yet.
    unstored: Vec<(Fingerprint, Change)>,
    has_any: bool,
    slid_in: Option<String>,
    summary: Summary,
}

/// How many events of each kind a cycle had, and its notes.
#[derive(Default)]
pub struct Summary {
    pub new: u64,
    pub changed: u64,
    pub removed: u64,
    pub returned: u64,
    pub notes: Vec<String>,
}

impl<'a> ChangeWriter<'a> {
    pub fn new(tx: &mut Tx<'_>, job: &'a Job) -> Result<Self, DbError> {
        let digest = Digest::new(job.context(tx.now), &undelivered::unreported_failures(tx, job)?);
        Ok(Self {
            job,
            own_keys: job.source.own_keys(),
            digest,
            unstored: Vec::new(),
            has_any: false,
            slid_in: None,
            summary: Summary::default(),
        })
    }

    /// Adds the event of the item with this key, if it has one.
    pub fn add(&mut self, key: Fingerprint, change: Option<Change>) {
        let Some(change) = change.map(|change| masked(change, &self.own_keys)) else { return };
        if self.job.source.announces(change.event) || !change.crossed.is_empty() {
            self.has_any = true;
            self.digest.push(change.clone());
        }
        match change.event {
            Event::New => self.summary.new += 1,
            Event::Returned => self.summary.returned += 1,
            Event::Changed => self.summary.changed += 1,
            Event::Removed => self.summary.removed += 1,
            Event::PastBound => return,
        }
        self.unstored.push((key, change));
    }

    /// Whether any event is of a kind that the source announces.
    pub fn has_any(&self) -> bool {
        self.has_any
    }

    /// Adds to the cycle's notes.
    pub fn note(&mut self, note: String) {
        self.summary.notes.push(note);
    }

    /// Makes the digest say how many unknown items of a window were taken for old ones, since that is a guess.
    pub fn note_slid_in(&mut self, count: u64) {
        self.slid_in = (count > 0).then(|| {
            format!(
                "{} appeared after the oldest known one. Such items are assumed to be old, and are not listed here. \
                 `holdfast export {} --seen` ends with the latest arrivals.",
                counted(count, "unknown item"),
                self.job.name
            )
        });
    }

    /// Writes the events so far to the history, and posts them too once they are many.
    pub fn store(&mut self, tx: &mut Tx<'_>) -> Result<(), DbError> {
        let Job { id, name, source, .. } = self.job;
        let mut rows = Vec::new();
        for (key, change) in self.unstored.drain(..) {
            let DigestItem { title, link, details, changes, .. } = DigestItem::of(&change, source);
            let shown = json!({
                "job": id,
                "at": tx.now,
                "event": change.event,
                "title": title,
                "link": link,
                "details": details,
                "changes": changes,
                "after_edit": change.follows_edit,
            });
            let is_unprinted = source.notify.is_empty() && source.announces(change.event);
            rows.push(values![
                name.as_str(),
                shown.to_string(),
                *id,
                tx.now,
                serde_json::to_string(&change)?,
                is_unprinted,
                key
            ]);
        }
        let sql = "INSERT INTO changes (source, change, job_id, at, event, is_unprinted, item_id)
                   VALUES ($1, $2, $3, $4, $5, $6, (SELECT id FROM items WHERE key = $7))";
        tx.each(sql, rows)?;
        let drafts = if self.digest.is_full() { self.digest.take_drafts() } else { Vec::new() };
        self.post(tx, &drafts)
    }

    /// Posts the rest, with what the digest is to say of added seeds and of problems.
    pub fn finish(mut self, tx: &mut Tx<'_>, added: &[String], problems: &[String]) -> Result<Summary, DbError> {
        let drafts = self.digest.finish(added, problems, self.slid_in.as_slice());
        self.post(tx, &drafts)?;
        let sql = "DELETE FROM changes WHERE source = $1 AND is_unprinted = 0 AND id < least(
                       (SELECT id FROM changes WHERE source = $1 AND at >= $2 ORDER BY id LIMIT 1),
                       coalesce((SELECT id FROM changes WHERE source = $1 ORDER BY id DESC LIMIT 1 OFFSET $3), 0))";
        let (kept_for, latest) = match self.job.source.watch.as_ref().and_then(|watch| watch.keep_history) {
            Some(kept_for) => (kept_for, 0),
            None => (KEPT_FOR, LATEST),
        };
        tx.execute(
            sql,
            &values![self.job.name.as_str(), Timestamp(tx.now.0.saturating_sub(millis(kept_for))), latest],
        )?;
        Ok(self.summary)
    }

    fn post(&mut self, tx: &mut Tx<'_>, drafts: &[Draft<'_>]) -> Result<(), DbError> {
        self.summary.notes.extend(drafts.iter().find_map(|draft| draft.fault.clone()));
        for (route, schedule, news) in self.digest.take_held() {
            let due_at = held::hold(tx, &self.job.name, route, schedule, &news)?;
            self.summary
                .notes
                .push(format!("The news for {} waits for its digest at {due_at:.0}.", route.destination()));
        }
        self.summary.notes.dedup();
        post::post(tx, self.job.context(tx.now), drafts)
    }
}

impl Store {
    /// A monitor's latest events, newest first, each in the form that a person reads.
    pub fn changes(&mut self, source: &str) -> Result<Vec<Value>> {
        let sql = "SELECT change, item_id FROM changes WHERE source = $1 ORDER BY id DESC LIMIT $2";
        let read = |row: &mut Row| {
            let mut change: Value = row.json()?;
            change["item"] = json!(row.take::<Option<i64>>()?);
            Ok(change)
        };
        self.read(|tx| tx.rows(sql, &values![source, LATEST], read))
    }

    /// The events of one cycle or of all whose ids are above `after`, oldest first. Each is its record with `_event`,
    /// `_at` and `_changes`.
    pub fn change_records<'a>(
        &'a mut self,
        source: &'a str,
        cycle: Option<JobId>,
        mut after: i64,
    ) -> impl Iterator<Item = Result<StoredRecord>> {
        let sql = "SELECT id, at, event FROM changes WHERE source = $1 AND id > $2 AND job_id = coalesce($3, job_id)
                   ORDER BY id LIMIT $4";
        paged(move || {
            let parameters = values![source, after, cycle, PAGE_SIZE];
            let mut read = |row: &mut Row| {
                after = row.take()?;
                let at: Timestamp = row.take()?;
                let change: Change = row.json()?;
                let mut fields = change.marked_fields();
                fields.insert("_event".into(), json!(change.event));
                fields.insert("_at".into(), json!(at));
                fields.entry("_changes").or_insert(Value::Null);
                let fields = serde_json::to_string(&fields)?;
                Ok(StoredRecord { url: change.page, rule: change.rule, fetched_at: at, fields, seen: None })
            };
            self.read(|tx| tx.rows(sql, &parameters, &mut read))
        })
    }

    /// The id of the last event before those that the next `watch -o` is to write. It is stored until
    /// [`Self::end_export`], so that a kill loses none of them.
    pub fn begin_export(&mut self, source: &str) -> Result<i64> {
        let sql = "UPDATE monitors SET exported_change = coalesce(exported_change, (SELECT max(id) FROM changes WHERE source = $1), 0)
                   WHERE source = $1 RETURNING exported_change";
        self.write(|tx| Ok(tx.value(sql, &values![source])?.unwrap_or(0)))
    }

    pub fn end_export(&mut self, source: &str) -> Result<()> {
        let sql = "UPDATE monitors SET exported_change = NULL WHERE source = $1";
        self.write(|tx| tx.execute(sql, &values![source]).map(drop))
    }

    /// Passes `print` the unprinted events of a monitor that has no destination, and returns whether it took them all.
    /// An event is marked only after it is printed, so a kill may repeat some and loses none.
    pub fn print_changes(&mut self, source: &str, mut print: impl FnMut(&[Change]) -> bool) -> Result<bool> {
        loop {
            let sql = "SELECT id, event FROM changes WHERE source = $1 AND is_unprinted = 1 ORDER BY id LIMIT $2";
            let read = |row: &mut Row| Ok((row.take::<i64>()?, row.json::<Change>()?));
            let (ids, changes): (Vec<_>, Vec<_>) =
                self.read(|tx| tx.rows(sql, &values![source, PAGE_SIZE], read))?.into_iter().unzip();
            let Some(&last) = ids.last() else { return Ok(true) };
            if !print(&changes) {
                return Ok(false);
            }
            let sql = "UPDATE changes SET is_unprinted = 0 WHERE source = $1 AND is_unprinted = 1 AND id <= $2";
            self.write(|tx| tx.execute(sql, &values![source, last]))?;
        }
    }
}
