//! Whether any live process will take a piece of work, and which command would.
//!
//! A worker's row holds its [`Role`]. The table `commands` remembers how each source was last run. It also covers the
//! moment between a command's start and its joining the store, in which its job would otherwise seem unattended.

use std::collections::BTreeMap;
use std::time::Duration;

use super::liveness;
use crate::model::health::Liveness;
use crate::model::job::JobKind;
use crate::model::role::{Role, RoleKind, Work};
use crate::model::time::{Timestamp, millis};
use crate::model::{JobId, WorkerId};
use crate::store::db::{DbError, Result, Row, Store, Tx, values};
use crate::store::job::row::Job;

/// How long a command that has announced itself is given to join the store.
const TIME_TO_JOIN: Duration = Duration::from_secs(5);
/// How long a worker is given to take a job up again after its recovery. A live one needs a heartbeat.
const TIME_TO_RESTART: Duration = Duration::from_secs(3);
/// How long due work may wait before it counts as work that no worker can take. Workers look for due messages and
/// sources twice a second.
pub const TIME_TO_TAKE: Duration = Duration::from_secs(10);

/// The unsent messages that no live process will send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnattendedMessages {
    pub due: u64,
    /// Their next attempt is yet to come.
    pub waiting: u64,
    /// They are long due, though a process that should send them is alive. It lacks something, such as a variable.
    pub refused: u64,
}

/// A row of `commands`.
struct PastCommand {
    role: Role,
    line: Option<String>,
    started_at: Timestamp,
    is_starting: bool,
}

impl Store {
    /// Records that a process with this role is about to join. `line` is the shell command that starts it again.
    pub fn announce(&mut self, role: &Role, line: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO commands (source, kind, is_once, line, started_at, is_starting)
                   VALUES ($1, $2, $3, $4, $5, 1)
                   ON CONFLICT (source, kind) DO UPDATE SET is_once = $3, line = $4, started_at = $5, is_starting = 1";
        self.write(|tx| {
            let now = tx.now;
            let rows = keys(role).into_iter().map(|source| values![source, role.kind, role.is_once, line, now]);
            tx.each(sql, rows).map(drop)
        })
    }

    /// Records that a process which has announced itself will not join after all.
    pub fn retract(&mut self, role: &Role) -> Result<()> {
        self.write(|tx| end_announcement(tx, role))
    }

    /// Forgets the last command with this role, which would not run the source's job as it is now.
    pub fn forget_command(&mut self, role: &Role) -> Result<()> {
        let sql = "DELETE FROM commands WHERE source = $1 AND kind = $2";
        self.write(|tx| tx.each(sql, keys(role).into_iter().map(|source| values![source, role.kind])).map(drop))
    }

    /// The shell command that last ran this source's jobs of one series, if it is known.
    pub fn last_command(&mut self, source: &str, job_kind: JobKind) -> Result<Option<String>> {
        let kind = RoleKind::for_job_kind(job_kind);
        let commands = self.read(|tx| past_commands(tx, source))?;
        Ok(commands.into_iter().find(|command| command.role.kind == kind).and_then(|command| command.line))
    }

    /// A holdfast command that uses this store, from whichever directory it is run.
    pub fn command(&self, arguments: impl std::fmt::Display) -> String {
        format!("holdfast {arguments}{}", self.location.as_flag())
    }

    /// Whether nothing will start the registered source's next job: no live process, and no cron job either.
    pub fn is_source_unattended(&mut self, source: &str, job_kind: JobKind) -> Result<bool> {
        self.read(|tx| is_schedule_unattended(tx, source, job_kind))
    }

    /// Counts the messages that no live process will send, for one source or for all.
    pub fn unattended_messages(&mut self, only: Option<&str>) -> Result<UnattendedMessages> {
        self.read(|tx| {
            let senders = live_senders(tx)?;
            let sql = "SELECT source, count(*), count(*) FILTER (WHERE next_attempt_at > $2),
                              count(*) FILTER (WHERE next_attempt_at <= $3)
                       FROM messages
                       WHERE (next_attempt_at IS NOT NULL OR owner IS NOT NULL) AND source = coalesce($1, source)
                       GROUP BY source";
            let long_ago = Timestamp(tx.now.0 - millis(TIME_TO_TAKE));
            let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take()?));
            let sources: Vec<(String, u64, u64, u64)> = tx.rows(sql, &values![only, tx.now, long_ago], read)?;
            let mut found = UnattendedMessages::default();
            for (source, unsent, waiting, long_due) in sources {
                if senders.contains(&source) {
                    continue;
                }
                if !is_covered(tx, Work::Messages { source: &source }, None)? {
                    found.due += unsent - waiting;
                    found.waiting += waiting;
                } else if senders.is_empty() {
                    found.refused += long_due;
                }
            }
            Ok(found)
        })
    }
}

/// The sources whose messages a live process is sending now.
fn live_senders(tx: &mut Tx<'_>) -> Result<Vec<String>, DbError> {
    let sql = "SELECT DISTINCT owner, source FROM messages WHERE owner IS NOT NULL";
    let claims: Vec<(WorkerId, String)> = tx.rows(sql, &[], |row| Ok((row.take()?, row.take()?)))?;
    let states: BTreeMap<_, _> =
        liveness::worker_statuses(tx, None)?.into_iter().map(|status| (status.worker, status.liveness)).collect();
    let live = claims.into_iter().filter(|(owner, _)| states.get(owner) == Some(&Liveness::Alive));
    Ok(live.map(|(_, source)| source).collect())
}

/// Whether a live process will run this job, once it is runnable and the process has room.
pub fn is_job_covered(tx: &mut Tx<'_>, job: &Job) -> Result<bool, DbError> {
    is_covered(tx, Work::Job { source: &job.name, job_kind: job.source.job_kind() }, Some(job.id))
}

/// Whether a process that is alive, or is just starting, will take the work. Workers that have refused `job` do not
/// count.
pub fn is_covered(tx: &mut Tx<'_>, work: Work<'_>, job: Option<JobId>) -> Result<bool, DbError> {
    let sql = "SELECT id, role FROM workers w WHERE expires_at >= $1 AND NOT EXISTS (
                   SELECT 1 FROM refusals WHERE worker_id = w.id AND job_id = $2 AND counts_from <= $1)";
    let roles: Vec<(WorkerId, Role)> = tx.rows(sql, &values![tx.now, job], |row| Ok((row.take()?, row.json()?)))?;
    let takers: Vec<_> = roles.iter().filter(|(_, role)| role.takes(work)).map(|(worker, _)| *worker).collect();
    if tx.database.are_present(&takers)?.contains(&true) {
        return Ok(true);
    }
    let now = tx.now;
    let is_on_its_way = |command: &PastCommand| command.is_starting && now < command.started_at + TIME_TO_JOIN;
    let commands = past_commands(tx, work.source())?;
    Ok(commands.iter().any(|command| is_on_its_way(command) && command.role.is_meant_for(work)))
}

/// Whether nothing will start the source's next job.
///
/// A schedule that `watch --once` or `worker --until-idle` has run last is taken to be cron's. No store can see cron,
/// so such a schedule is missed only when it is well overdue, or when someone has asked for a run now.
pub fn is_schedule_unattended(tx: &mut Tx<'_>, source: &str, job_kind: JobKind) -> Result<bool, DbError> {
    let registration = tx.row("SELECT synced_at, asked_at FROM sources WHERE name = $1", &values![source])?;
    let work = Work::Schedule { source, job_kind, is_registered: registration.is_some() };
    if is_covered(tx, work, None)? {
        return Ok(false);
    }
    let last = past_commands(tx, source)?.into_iter().find(|command| command.role.is_meant_for(work));
    let Some(mut registration) = registration else {
        // With no command known, an earlier release has run it, perhaps from cron.
        return Ok(last.is_some_and(|command| !command.role.is_once));
    };
    let synced_at: Timestamp = registration.take()?;
    let asked_at: Option<Timestamp> = registration.take()?;
    let is_crons = last.is_some_and(|command| command.role.is_once && command.started_at >= synced_at);
    Ok(asked_at.is_some() || !is_crons)
}

/// The commands that have run this source, and the last worker. The latest comes first.
fn past_commands(tx: &mut Tx<'_>, source: &str) -> Result<Vec<PastCommand>, DbError> {
    let sql = "SELECT kind, is_once, line, started_at, is_starting FROM commands
               WHERE source IN ($1, '') ORDER BY started_at DESC";
    tx.rows(sql, &values![source], |row| {
        let role = Role { kind: row.take()?, sources: vec![source.into()], is_once: row.take()? };
        Ok(PastCommand { role, line: row.take()?, started_at: row.take()?, is_starting: row.take()? })
    })
}

/// The values of `commands.source` for a role, in the order that their rows are locked.
fn keys(role: &Role) -> Vec<&str> {
    if role.kind == RoleKind::Worker {
        return vec![""];
    }
    let mut sources: Vec<_> = role.sources.iter().map(String::as_str).collect();
    sources.sort_unstable();
    sources
}

pub fn end_announcement(tx: &mut Tx<'_>, role: &Role) -> Result<(), DbError> {
    let sql = "UPDATE commands SET is_starting = 0 WHERE source = $1 AND kind = $2";
    tx.each(sql, keys(role).into_iter().map(|source| values![source, role.kind])).map(drop)
}

/// Stops counting on the worker for this job, until it takes the job up.
pub fn record_refusal(tx: &mut Tx<'_>, job: JobId, worker: WorkerId) -> Result<(), DbError> {
    let now = tx.now;
    insert_refusal(tx, job, worker, now)
}

/// Stops counting on a worker from which the job has been recovered, unless it soon takes the job up again.
pub fn expect_restart(tx: &mut Tx<'_>, job: JobId, worker: WorkerId) -> Result<(), DbError> {
    let deadline = tx.now + TIME_TO_RESTART;
    insert_refusal(tx, job, worker, deadline)
}

fn insert_refusal(tx: &mut Tx<'_>, job: JobId, worker: WorkerId, counts_from: Timestamp) -> Result<(), DbError> {
    let sql = "INSERT INTO refusals (worker_id, job_id, counts_from) VALUES ($1, $2, $3)
               ON CONFLICT (worker_id, job_id) DO UPDATE SET counts_from = $3";
    tx.execute(sql, &values![worker, job, counts_from]).map(drop)
}
