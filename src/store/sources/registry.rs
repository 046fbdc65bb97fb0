//! The sources that workers run on their schedules.

use schemars::JsonSchema;

use crate::model::JobId;
use crate::model::job::{JobKind, JobStatus};
use crate::model::role::Work;
use crate::model::schedule::Cadence;
use crate::model::time::Timestamp;
use crate::source::{Definition, Source};
use crate::store::db::{DbError, Result, Row, Store, Tx, equals_if_given, values};
use crate::store::fleet::coverage;
use crate::store::job::lookup;
use crate::store::job::row::Job;
use crate::store::job::transaction::JobTransaction;
use crate::store::ops::finish::close_job;
use crate::store::ops::{cycles, revise};

/// A source in the registry, with its schedule and its unfinished job.
#[derive(Clone, Debug)]
pub struct RegisteredSource {
    pub definition: Definition,
    pub revision: u32,
    pub synced_at: Timestamp,
    /// `None` without a schedule.
    pub due_at: Option<Timestamp>,
    /// Its latest job, if that is not over.
    pub open_job: Option<JobId>,
    /// That job is paused, so no other starts.
    pub is_paused: bool,
    /// Why a worker has left it to others.
    pub refusal: Option<String>,
}

/// What a new revision means for the source's unfinished job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RevisionEffect {
    NoJob,
    Taken(JobId),
    /// It is a cycle, and another takes its place.
    Replaced(JobId),
    /// It goes on as it was, for this reason.
    Refused(JobId, String),
}

/// What has come of asking for a job now.
#[derive(Clone, Copy, Debug)]
pub enum RunRequestResult {
    Due,
    Unfinished(JobId),
    NoSeeds,
    Unknown,
}

/// A registered source, in the shape that users see.
#[derive(Debug, serde::Serialize, JsonSchema)]
#[schemars(rename = "Source")]
pub struct SourceView {
    pub name: String,
    pub kind: &'static str,
    pub revision: u32,
    pub schedule: Option<String>,
    pub next_run_at: Option<Timestamp>,
    pub open_job: Option<JobId>,
    pub paused: bool,
    pub synced_at: Timestamp,
    pub refusal: Option<String>,
}

impl RegisteredSource {
    pub fn view(&self) -> SourceView {
        let Self {
            definition: definition @ Definition { name, source, .. },
            revision,
            synced_at,
            due_at,
            open_job,
            is_paused,
            refusal,
        } = self;
        SourceView {
            name: name.clone(),
            kind: if source.is_monitor() {
                "monitor"
            } else if definition.has_seeds() {
                "crawl"
            } else {
                "queue"
            },
            revision: *revision,
            schedule: source.schedule.cadence.as_ref().map(ToString::to_string),
            next_run_at: *due_at,
            open_job: *open_job,
            paused: *is_paused,
            synced_at: *synced_at,
            refusal: refusal.clone(),
        }
    }
}

impl Store {
    /// All registered sources, in order of name.
    pub fn registry(&mut self) -> Result<Vec<RegisteredSource>> {
        self.read(|tx| registered(tx, None))
    }

    pub fn registered(&mut self, name: &str) -> Result<Option<RegisteredSource>> {
        self.read(|tx| Ok(registered(tx, Some(name))?.pop()))
    }

    /// Makes the next job of a registered source due now, or the next cycle of one that `watch` runs.
    pub fn ask_to_run(&mut self, name: &str) -> Result<RunRequestResult> {
        self.write(|tx| {
            tx.database.lock_store()?;
            let Some(RegisteredSource { definition, open_job, .. }) = registered(tx, Some(name))?.pop() else {
                let latest = lookup::load_latest(tx, name, JobKind::Cycle)?;
                if let Some(cycle) = latest.filter(|cycle| !cycle.status.is_over()) {
                    return Ok(RunRequestResult::Unfinished(cycle.id));
                }
                // If no live `watch` will start the cycle, the monitor is silent from now on.
                let work = Work::Schedule { source: name, job_kind: JobKind::Cycle, is_registered: false };
                let silent_at = (!coverage::is_covered(tx, work, None)?).then_some(tx.now);
                let sql = "UPDATE monitors SET due_at = least(due_at, $2), silent_at = least(silent_at, $3)
                           WHERE source = $1 AND due_at IS NOT NULL";
                let is_scheduled = tx.execute(sql, &values![name, tx.now, silent_at])? == 1;
                return Ok(if is_scheduled { RunRequestResult::Due } else { RunRequestResult::Unknown });
            };
            match open_job {
                _ if !definition.has_seeds() => Ok(RunRequestResult::NoSeeds),
                Some(job) => Ok(RunRequestResult::Unfinished(job)),
                None => {
                    let sql = "UPDATE sources SET asked_at = least(asked_at, $2) WHERE name = $1";
                    tx.execute(sql, &values![name, tx.now]).map(|_| RunRequestResult::Due)
                }
            }
        })
    }

    /// Whether a live process would start the source's next job as soon as that is due.
    pub fn is_schedule_covered(&mut self, source: &str, job_kind: JobKind, is_registered: bool) -> Result<bool> {
        self.read(|tx| coverage::is_covered(tx, Work::Schedule { source, job_kind, is_registered }, None))
    }

    /// The registered sources whose next run is due, or whose job has been waiting for its seeds for `seeding_time`.
    pub fn due_sources(&mut self, seeding_time: std::time::Duration) -> Result<Vec<RegisteredSource>> {
        self.read(|tx| {
            let sql = "SELECT s.name FROM sources s LEFT JOIN monitors m ON m.source = s.name
                       WHERE (s.due_at IS NOT NULL OR s.asked_at IS NOT NULL) AND (
                           (s.asked_at IS NOT NULL OR s.due_at <= $1 AND (s.due_at > 0
                             OR coalesce(m.due_at, 0) <= $1))
                           AND NOT EXISTS (SELECT 1 FROM jobs WHERE source = s.name AND series = s.series
                                           AND status IN ('queued', 'running', 'retryable', 'paused'))
                           OR EXISTS (SELECT 1 FROM jobs WHERE source = s.name AND series = s.series
                                      AND status IN ('queued', 'running', 'retryable') AND seeded = 0
                                        AND started_at + $2 <= $1))";
            let names = tx.rows(sql, &values![tx.now, seeding_time], Row::take::<String>)?;
            let mut due = Vec::new();
            for name in &names {
                due.extend(registered(tx, Some(name))?);
            }
            Ok(due)
        })
    }

    /// What [`Store::register`] would do to the source's job.
    pub fn preview_revision(&mut self, definition: &Definition) -> Result<RevisionEffect> {
        self.read(|tx| open_job(tx, definition).map(|job| revision_effect(job.as_ref(), &definition.source)))
    }

    /// Adds the source or makes this its next revision, which its unfinished job takes up if it can.
    /// It takes several transactions if that job is large.
    pub fn register(&mut self, definition: &Definition) -> Result<RevisionEffect> {
        let Definition { name, source, inputs } = definition;
        self.reroute(name, source)?;
        let revision_effect = self.write(|tx| {
            tx.database.lock_store()?;
            let job_tx = match open_job(tx, definition)? {
                Some(job) => Some(JobTransaction::open(tx, job.id)?),
                None => None,
            };
            let before = registered(tx, Some(name))?.pop();
            let kept = before.filter(|before| {
                before.definition.source.schedule.cadence == source.schedule.cadence
                    && !before.definition.source.is_monitor()
            });
            let due_at = match &source.schedule.cadence {
                // A monitor's due time is kept in `monitors`.
                Some(_) if source.is_monitor() => Some(Timestamp::EPOCH),
                Some(_) if kept.is_some() => kept.and_then(|kept| kept.due_at),
                Some(Cadence::Every(_)) => Some(tx.now),
                _ => next_crawl(source, tx.now),
            };
            tx.execute(
                "INSERT INTO sources (name, settings, inputs, revision, synced_at, due_at, series)
                 VALUES ($1, $2, $3, 1, $4, $5, $6)
                 ON CONFLICT (name) DO UPDATE
                 SET settings = $2, inputs = $3, revision = sources.revision + 1, synced_at = $4, due_at = $5,
                 series = $6, refusal = NULL",
                &values![
                    name.as_str(),
                    serde_json::to_string(source)?,
                    serde_json::to_string(inputs)?,
                    tx.now,
                    due_at,
                    source.job_kind()
                ],
            )?;
            tx.execute(
                "UPDATE monitors SET due_at = NULL, silent_at = NULL WHERE source = $1",
                &values![name.as_str()],
            )?;
            let revision_effect = revision_effect(job_tx.as_ref().map(|job_tx| &job_tx.job), source);
            match (&revision_effect, job_tx) {
                (&RevisionEffect::Taken(job), Some(mut job_tx)) => {
                    revise::revise(tx, &mut job_tx, source)?;
                    tx.execute(
                        "UPDATE jobs SET revision = (SELECT revision FROM sources WHERE name = source)
                                WHERE id = $1",
                        &values![job],
                    )?;
                    close_job(tx, job_tx)?;
                }
                (RevisionEffect::Replaced(_), Some(job_tx)) => cycles::replace(tx, job_tx, source)?,
                _ => {}
            }
            tx.database.notify_workers()?;
            Ok(revision_effect)
        })?;
        if let RevisionEffect::Taken(job) = revision_effect {
            self.finish_edits(job)?;
        }
        Ok(revision_effect)
    }

    /// Removes a source from the registry. Its jobs and its baseline stay.
    pub fn unregister(&mut self, name: &str) -> Result<()> {
        self.write(|tx| tx.execute("DELETE FROM sources WHERE name = $1", &values![name]))?;
        self.retire(name).map(drop)
    }

    /// Takes a monitor off its schedule, so that it is not reported as silent. Its next cycle puts it back.
    /// Returns whether there is such a monitor.
    pub fn retire(&mut self, source: &str) -> Result<bool> {
        let sql = "UPDATE monitors SET due_at = NULL, silent_at = NULL WHERE source = $1";
        self.write(|tx| Ok(tx.execute(sql, &values![source])? == 1))
    }

    /// Records why a worker has left the source to others, or clears that.
    pub fn note_source_refusal(&mut self, name: &str, why: Option<&str>) -> Result<()> {
        self.write(|tx| tx.execute("UPDATE sources SET refusal = $2 WHERE name = $1", &values![name, why]).map(drop))
    }

    /// Starts the next job of a recurring crawl, unless another worker has, or gives the one that is unfinished.
    pub fn open_recurring_crawl(&mut self, name: &str) -> Result<Option<JobId>> {
        self.write(|tx| {
            tx.database.lock_store()?;
            let Some(RegisteredSource { definition: Definition { source, .. }, due_at, open_job, .. }) =
                registered(tx, Some(name))?.pop()
            else {
                return Ok(None);
            };
            if open_job.is_some() || source.is_monitor() || due_at.is_none_or(|due_at| due_at > tx.now) {
                return Ok(open_job);
            }
            tx.execute("UPDATE sources SET due_at = $2 WHERE name = $1", &values![name, next_crawl(&source, tx.now)])?;
            lookup::create(tx, name, &source).map(Some)
        })
    }

    /// The latest cycle of each registered monitor, if it has ended and nobody has reported it.
    pub fn unreported_cycles(&mut self) -> Result<Vec<(String, JobId)>> {
        let sql = "SELECT s.name, max(j.id) FROM sources s CROSS JOIN monitors m CROSS JOIN jobs j
                   WHERE m.source = s.name AND j.source = s.name AND j.id > m.reported_job
                     AND j.cycle IS NOT NULL GROUP BY s.name";
        self.read(|tx| tx.rows(sql, &[], |row| Ok((row.take()?, row.take()?))))
    }

    /// Claims the reporting of a cycle. Returns whether this worker was first.
    pub fn claim_report(&mut self, name: &str, job: JobId) -> Result<bool> {
        self.write(|tx| {
            Ok(tx.execute(
                "UPDATE monitors SET reported_job = $2 WHERE source = $1 AND reported_job < $2",
                &values![name, job],
            )? == 1)
        })
    }
}

fn next_crawl(source: &Source, now: Timestamp) -> Option<Timestamp> {
    let cadence = source.schedule.cadence.as_ref()?;
    let next = cadence.next(now, now, 0, source.verify.stall_after, &mut fastrand::Rng::new())?;
    Some(next.due_at)
}

fn open_job(tx: &mut Tx<'_>, Definition { name, source, .. }: &Definition) -> Result<Option<Job>, DbError> {
    let latest = lookup::load_latest(tx, name, source.job_kind())?;
    Ok(latest.filter(|job| !job.status.is_over()))
}

fn revision_effect(job: Option<&Job>, source: &Source) -> RevisionEffect {
    match job.filter(|job| !job.status.is_over()) {
        None => RevisionEffect::NoJob,
        Some(job) if source.is_monitor() && *job.source != *source => RevisionEffect::Replaced(job.id),
        Some(job) => source
            .breaks_records_of(&job.source, &job.stats)
            .map_or(RevisionEffect::Taken(job.id), |why| RevisionEffect::Refused(job.id, why)),
    }
}

fn registered(tx: &mut Tx<'_>, name: Option<&str>) -> Result<Vec<RegisteredSource>, DbError> {
    let is_wanted = equals_if_given("name", name);
    let sql = format!(
        "SELECT name, settings, inputs, revision, synced_at,
                      least(asked_at, CASE WHEN s.due_at = 0 THEN coalesce((SELECT due_at FROM monitors
                      WHERE source = name), synced_at) ELSE s.due_at END),
                      refusal
               FROM sources s WHERE {is_wanted} ORDER BY name"
    );
    let mut all = tx.rows(&sql, &values![name], |row| {
        let definition = Definition { name: row.take()?, source: row.settings()?, inputs: row.settings()? };
        Ok(RegisteredSource {
            definition,
            revision: row.take()?,
            synced_at: row.take()?,
            due_at: row.take()?,
            open_job: None,
            is_paused: false,
            refusal: row.take()?,
        })
    })?;
    for one in &mut all {
        if let Some(job) = open_job(tx, &one.definition)? {
            one.open_job = Some(job.id);
            one.is_paused = job.status == JobStatus::Paused;
        }
    }
    Ok(all)
}
