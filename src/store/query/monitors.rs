//! Reading monitors, their cycles and their items, in the shapes that users see.

use schemars::JsonSchema;
use serde::Serialize;

use super::jobs::job_view;
use crate::diff::Version;
use crate::model::JobId;
use crate::model::cycle::Cycle;
use crate::model::health::Health;
use crate::model::job::{JobKind, JobStatus};
use crate::model::time::Timestamp;
use crate::store::db::{DbError, PAGE_SIZE, Result, Row, Store, Tx, paged, values};
use crate::store::fleet::coverage;
use crate::store::job::lookup;
use crate::store::monitor::state::MonitorState;
use crate::store::results::stored_records::StoredRecord;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Monitor")]
pub struct MonitorView {
    pub source: String,
    pub baseline_job: Option<JobId>,
    pub consecutive_degraded: u32,
    pub last_cycle_at: Option<Timestamp>,
    pub next_cycle_at: Option<Timestamp>,
    /// No cycle is running, and one is well overdue, or is due with nothing to start it.
    pub silent: bool,
    /// It has a schedule and no unfinished cycle, and neither a live process nor cron will start the next.
    pub unattended: bool,
    /// Its cycle that is paused. No other starts meanwhile, so it has no `next_cycle_at`.
    pub paused_job: Option<JobId>,
    /// The shell command that resumes that cycle.
    pub resume_command: Option<String>,
    /// The notes of its last cycle.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct CycleView {
    pub cycle: Cycle,
    pub consecutive_degraded: u32,
    pub next_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PastCycle {
    #[serde(flatten)]
    pub cycle: Cycle,
    pub finished_at: Timestamp,
}

/// The part of an item that every format has. Those of format 1 are converted only by their monitor's next cycle.
#[derive(serde::Deserialize)]
struct ItemValues {
    told: Option<Version>,
    held: Option<(Version, u32)>,
}

impl Store {
    /// A monitor's judged cycles that have not been pruned, newest first.
    pub fn cycles(&mut self, source: &str, limit: usize) -> Result<Vec<PastCycle>> {
        let sql =
            "SELECT cycle, finished_at FROM jobs WHERE source = $1 AND cycle IS NOT NULL ORDER BY id DESC LIMIT $2";
        self.read(|tx| {
            tx.rows(sql, &values![source, limit], |row| Ok(PastCycle { cycle: row.json()?, finished_at: row.take()? }))
        })
    }

    /// The name and the source file of each monitor that is on a schedule.
    pub fn monitor_files(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT source, file FROM monitors WHERE file IS NOT NULL AND due_at IS NOT NULL";
        self.read(|tx| tx.rows(sql, &[], |row| Ok((row.take()?, row.take()?))))
    }

    pub fn monitor_names(&mut self) -> Result<Vec<String>> {
        self.read(|tx| tx.rows("SELECT source FROM monitors", &[], Row::take))
    }

    pub fn due_monitors(&mut self) -> Result<Vec<String>> {
        self.read(|tx| tx.rows("SELECT source FROM monitors WHERE due_at <= $1", &values![tx.now], Row::take))
    }

    pub fn monitors(&mut self) -> Result<Vec<MonitorView>> {
        let mut monitors: Vec<MonitorView> = self.read(|tx| {
            let sql = "SELECT source, memory, due_at, silent_at,
                              (SELECT max(finished_at) FROM jobs WHERE source = monitors.source
                                AND cycle IS NOT NULL)
                       FROM monitors ORDER BY source";
            let read = |row: &mut Row| {
                let source = row.take()?;
                let state = row.json::<MonitorState>()?;
                let next_cycle_at = row.take()?;
                let silent_at: Option<Timestamp> = row.take()?;
                let baseline_job = state.baseline;
                let consecutive_degraded = state.trouble.cycles;
                let last_cycle_at = row.take()?;
                Ok((
                    MonitorView {
                        source,
                        baseline_job,
                        consecutive_degraded,
                        last_cycle_at,
                        next_cycle_at,
                        silent: false,
                        unattended: false,
                        paused_job: None,
                        resume_command: None,
                        notes: Vec::new(),
                    },
                    silent_at,
                ))
            };
            let mut monitors = Vec::new();
            for (mut monitor, silent_at) in tx.rows(sql, &[], read)? {
                fill_in_status(tx, &mut monitor, silent_at)?;
                monitors.push(monitor);
            }
            Ok(monitors)
        })?;
        for monitor in &mut monitors {
            monitor.resume_command = monitor.paused_job.map(|job| self.command(format_args!("jobs resume {job}")));
        }
        Ok(monitors)
    }

    /// A cycle's report. `None` unless the job is a cycle that has been judged.
    pub fn cycle(&mut self, job: JobId) -> Result<Option<CycleView>> {
        let sql = "SELECT j.cycle, m.memory, m.due_at FROM jobs j JOIN monitors m ON m.source = j.source
                   WHERE j.id = $1 AND j.cycle IS NOT NULL";
        let read = |row: &mut Row| {
            Ok(CycleView {
                cycle: row.json()?,
                consecutive_degraded: row.json::<MonitorState>()?.trouble.cycles,
                next_at: row.take()?,
            })
        };
        self.read(|tx| Ok(tx.rows(sql, &values![job], read)?.pop()))
    }

    /// Every item that the monitor has met, in the order that it first did.
    pub fn items<'a>(&'a mut self, source: &'a str) -> impl Iterator<Item = Result<StoredRecord>> {
        let sql =
            "SELECT id, item, first_seen, last_seen FROM items WHERE source = $1 AND id > $2 ORDER BY id LIMIT $3";
        let mut after = 0_i64;
        paged(move || {
            let parameters = values![source, after, PAGE_SIZE];
            let mut read = |row: &mut Row| {
                after = row.take()?;
                let ItemValues { told, held } = row.json()?;
                let latest = held.map(|(version, _)| version).or(told);
                let latest = latest.ok_or_else(|| DbError::Damaged("an item has no values".into()))?;
                let fields = serde_json::to_string(&latest.fields())?;
                let seen: [Timestamp; 2] = [row.take()?, row.take()?];
                let fetched_at = latest.detail_at.unwrap_or(seen[1]);
                Ok(StoredRecord { url: latest.page, rule: latest.rule, fields, fetched_at, seen: Some(seen) })
            };
            self.read(|tx| tx.rows(sql, &parameters, &mut read))
        })
    }
}

/// Fills in a monitor's notes, and whether it is paused, unattended or silent.
fn fill_in_status(tx: &mut Tx<'_>, monitor: &mut MonitorView, silent_at: Option<Timestamp>) -> Result<(), DbError> {
    let sql = "SELECT cycle FROM jobs WHERE source = $1 AND cycle IS NOT NULL ORDER BY id DESC LIMIT 1";
    if let Some(cycle) = tx.rows(sql, &values![monitor.source.as_str()], Row::json::<Cycle>)?.pop() {
        monitor.notes = cycle.notes;
    }
    let latest = match lookup::latest(tx, &monitor.source, JobKind::Cycle)? {
        Some(job) => Some(job_view(tx, job)?),
        None => None,
    };
    let is_well_overdue = silent_at.is_some_and(|at| at <= tx.now);
    match latest.filter(|job| !job.status.is_over()) {
        Some(cycle) if cycle.status == JobStatus::Paused => {
            monitor.paused_job = Some(cycle.id);
            monitor.next_cycle_at = None;
        }
        Some(cycle) => {
            let is_stuck = matches!(cycle.health, Some(Health::Orphaned | Health::Stalled));
            // A cycle that has just been resumed is about to be taken up.
            let is_forgotten = cycle.health.is_none() && (cycle.unattended || cycle.needs_attention);
            monitor.silent = is_well_overdue && (is_stuck || is_forgotten);
        }
        None => {
            let is_due = monitor.next_cycle_at.is_some_and(|at| at <= tx.now);
            monitor.unattended = monitor.next_cycle_at.is_some()
                && coverage::is_schedule_unattended(tx, &monitor.source, JobKind::Cycle)?;
            monitor.silent = is_well_overdue || is_due && monitor.unattended;
        }
    }
    Ok(())
}
