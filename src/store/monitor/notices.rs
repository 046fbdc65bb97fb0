//! Telling a source's destinations of what keeps its cycles from running: a pause, or an error at the start.

use crate::compose::MessageContext;
use crate::model::JobId;
use crate::model::cycle::{Notice, REMIND_EVERY};
use crate::model::history::EventKind;
use crate::model::job::{JobKind, JobStatus};
use crate::model::time::{Timestamp, millis};
use crate::source::Source;
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;
use crate::store::job::{history, lookup};
use crate::store::outbox::post;

impl Store {
    /// Announces each paused job that keeps its source's next run from starting, or has been paused for `stall_after`.
    /// The notice is repeated daily. `wanted` is a job whose source someone has asked to run now.
    pub fn announce_pauses(&mut self, wanted: Option<JobId>) -> Result<()> {
        let sql = "SELECT j.id, coalesce(m.due_at, nullif(s.due_at, 0)) FROM jobs j
                   LEFT JOIN monitors m ON m.source = j.source AND j.series = 'cycle'
                   LEFT JOIN sources s ON s.name = j.source AND s.series = j.series
                   WHERE j.status = 'paused' AND (m.source IS NOT NULL OR s.due_at IS NOT NULL)";
        let read = |row: &mut Row| Ok((row.take::<JobId>()?, row.take::<Option<Timestamp>>()?));
        for (id, due_at) in self.read(|tx| tx.rows(sql, &[], read))? {
            let due_at = if wanted == Some(id) { Some(Timestamp::EPOCH) } else { due_at };
            if !self.read(|tx| Job::load(tx, id).and_then(|job| is_pause_news(tx, &job, due_at)))? {
                continue;
            }
            self.write(|tx| {
                let JobTransaction { job, .. } = JobTransaction::open(tx, id)?;
                if is_pause_news(tx, &job, due_at)? {
                    history::record(tx, id, EventKind::Stalled, "its pause keeps the next run from starting")?;
                    post::post_notice(tx, job.context(tx.now), &Notice::Paused { job: id, since: job.resumed_at })?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Records that a monitor runs from this file, and clears the file's error. Returns its previous file, if that was
    /// another.
    pub fn note_source_file(&mut self, name: &str, file: &str) -> Result<Option<String>> {
        self.write(|tx| {
            let before: Option<Option<String>> =
                tx.value("SELECT file FROM monitors WHERE source = $1", &values![name])?;
            tx.execute("UPDATE monitors SET file = $2, file_error = NULL WHERE source = $1", &values![name, file])?;
            Ok(before.flatten().filter(|before| before != file))
        })
    }

    /// Tells the destinations of the monitor that last ran from this file that it cannot be run, once for each error.
    /// Returns the monitor's name, if there is one.
    pub fn announce_broken_source(&mut self, file: &str, error: &str, is_running: bool) -> Result<Option<String>> {
        self.write(|tx| {
            let sql = "SELECT source FROM monitors m WHERE file = $1
                       ORDER BY (SELECT max(id) FROM jobs WHERE source = m.source) DESC LIMIT 1";
            let Some(name): Option<String> = tx.value(sql, &values![file])? else { return Ok(None) };
            let sql = "UPDATE monitors SET file_error = $2 WHERE source = $1 AND coalesce(file_error, '') <> $2";
            let is_new = tx.execute(sql, &values![name.as_str(), error])? == 1;
            if let Some(latest) = lookup::latest(tx, &name, JobKind::Cycle)?
                && is_new
            {
                let job = Job::load(tx, latest)?;
                post::post_notice(tx, job.context(tx.now), &Notice::BrokenSource { error: error.into(), is_running })?;
            }
            Ok(Some(name))
        })
    }

    /// Tells the destinations of `defaults` of a file that has never run and cannot, once a day.
    pub fn announce_broken_newcomer(&mut self, name: &str, defaults: &Source, error: &str) -> Result<()> {
        self.write(|tx| {
            let sql = "SELECT 1 FROM messages WHERE source = $1 AND kind = 'broken_source' AND created_at > $2 LIMIT 1";
            if tx.row(sql, &values![name, Timestamp(tx.now.0 - millis(REMIND_EVERY))])?.is_some() {
                return Ok(());
            }
            let context = MessageContext { name, source: defaults, job: None, now: tx.now };
            post::post_notice(tx, context, &Notice::BrokenSource { error: error.into(), is_running: false })
        })
    }
}

fn is_pause_news(tx: &mut Tx<'_>, job: &Job, due_at: Option<Timestamp>) -> Result<bool, DbError> {
    let is_in_the_way =
        due_at.is_some_and(|due_at| due_at <= tx.now) || tx.now.since(job.resumed_at) >= job.source.verify.stall_after;
    if job.status != JobStatus::Paused || job.source.notify.is_empty() || !is_in_the_way {
        return Ok(false);
    }
    let since = job.resumed_at.max(Timestamp(tx.now.0 - millis(REMIND_EVERY)));
    Ok(history::count_since(tx, job.id, EventKind::Stalled, since)? == 0)
}
