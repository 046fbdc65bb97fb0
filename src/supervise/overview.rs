//! How a whole store is doing, and what needs attention. `status` and the metrics are two views of this.

use std::collections::HashSet;

use serde::Serialize;

use crate::model::JobId;
use crate::model::health::{Health, Liveness};
use crate::model::history::{Event, EventKind};
use crate::model::job::RecentFailure;
use crate::model::time::Timestamp;
use crate::model::units::{counted, roughly};
use crate::model::watchdog::CAP_PERIOD;
use crate::store::{Activity, Backlog, Disk, JobFilter, JobView, MonitorView, Result, Store, WatchdogView, WorkerView};

#[derive(Debug, Serialize)]
pub struct Overview {
    pub needs_attention: bool,
    pub alerts: Vec<Alert>,
    pub jobs: Vec<JobOverview>,
    pub workers: Vec<WorkerView>,
    pub monitors: Vec<MonitorView>,
    pub outbox: Backlog,
    pub watchdog: WatchdogView,
    pub disk: Disk,
    /// The registered sources that no worker has started in time.
    pub overdue_sources: Vec<String>,
    pub as_of: Timestamp,
}

/// What is wrong, and what to do.
#[derive(Debug, Serialize)]
pub struct Alert {
    #[serde(flatten)]
    pub concern: Concern,
    #[serde(rename = "message")]
    pub text: String,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "about", content = "which", rename_all = "snake_case")]
pub enum Concern {
    Job(JobId),
    Monitor(String),
    Source(String),
    Outbox,
    Disk,
}

#[derive(Debug, Serialize)]
pub struct JobOverview {
    #[serde(flatten)]
    pub job: JobView,
    #[serde(flatten)]
    pub activity: Activity,
    pub recent_failures: Vec<RecentFailure>,
    /// By the watchdog, in the last 24 hours.
    pub recoveries: u32,
    pub history: Vec<Event>,
}

impl JobOverview {
    /// This is a job's shape wherever JSON has one.
    pub fn of(store: &mut Store, job: JobView) -> Result<Self> {
        let activity = if job.status.is_runnable() { store.activity(job.id)? } else { Activity::default() };
        let history = store.history(job.id)?;
        let is_counted = |event: &&Event| event.kind == EventKind::Recovered && job.as_of.since(event.at) <= CAP_PERIOD;
        let recoveries = history.iter().filter(is_counted).count().try_into().unwrap_or(u32::MAX);
        Ok(Self { activity, recent_failures: job.tally.recent_failures.clone(), recoveries, history, job })
    }
}

impl Overview {
    /// Of one job and its source, or else of each source's latest job and any other that is unfinished or needs
    /// attention.
    pub fn take(store: &mut Store, only: Option<JobId>) -> Result<Self> {
        let (cases, now) = store.cases(None)?;
        let mut jobs = match only {
            Some(job) => vec![store.job(job)?],
            None => store.jobs(&JobFilter { latest: true, ..JobFilter::default() })?,
        };
        for case in cases.iter().filter(|_| only.is_none()) {
            if jobs.iter().all(|job| job.id != case.job) {
                jobs.push(store.job(case.job)?);
            }
        }
        let mut named = HashSet::new();
        jobs.retain(|job| named.insert(job.source.clone()) || job.needs_attention || !job.status.is_over());
        let source = jobs.first().filter(|_| only.is_some()).map(|job| job.source.clone());
        let is_shown = |name: &String| source.as_ref().is_none_or(|source| source == name);
        let mut overview = Self {
            needs_attention: false,
            alerts: Vec::new(),
            jobs: jobs.into_iter().map(|job| JobOverview::of(store, job)).collect::<Result<_>>()?,
            workers: store.workers()?,
            monitors: store.monitors()?.into_iter().filter(|monitor| is_shown(&monitor.source)).collect(),
            outbox: store.backlog(source.as_deref())?,
            watchdog: store.watchdog()?,
            disk: store.disk()?,
            overdue_sources: Vec::new(),
            as_of: now,
        };
        overview.alerts = overview.find_alerts();
        for source in store
            .registry()?
            .into_iter()
            .filter(|source| is_shown(&source.definition.name) && source.open_job.is_none())
        {
            let (name, late) =
                (source.definition.name, source.due_at.map(|due_at| now.since(due_at)).unwrap_or_default());
            if late >= source.definition.source.verify.stall_after {
                let remedy = source
                    .refusal
                    .map_or("start a worker".into(), |why| format!("a worker has left it to others: {why}"));
                overview.alerts.push(Alert {
                    text: format!("the source {name} was due {} ago; {remedy}", roughly(late)),
                    concern: Concern::Source(name.clone()),
                });
                overview.overdue_sources.push(name);
            }
        }
        overview.needs_attention = !overview.alerts.is_empty();
        Ok(overview)
    }

    pub fn workers_lacking_disk(&self) -> usize {
        self.workers.iter().filter(|worker| worker.lacks_disk && worker.state == Liveness::Alive).count()
    }

    fn find_alerts(&self) -> Vec<Alert> {
        let ago = |time| roughly(self.as_of.since(time));
        let troubled = self.jobs.iter().map(|one| &one.job).filter(|job| job.needs_attention);
        let jobs =
            troubled.map(|job| (format!("job {} needs attention: {}", job.id, trouble(job)), Concern::Job(job.id)));
        let silent = self.monitors.iter().filter(|monitor| monitor.silent);
        let monitors = silent.map(|MonitorView { source, next_cycle_at, .. }| {
            let due = ago(next_cycle_at.unwrap_or(self.as_of));
            let remedy = "start its `watch` or a worker, or use `watch --retire`";
            let text = format!("the monitor {source} has gone silent: a cycle was due {due} ago; {remedy}");
            (text, Concern::Monitor(source.clone()))
        });
        let failed = (self.outbox.failed > 0).then(|| {
            format!("{} could not be delivered; see `holdfast outbox list`", counted(self.outbox.failed, "message"))
        });
        let late = self
            .outbox
            .late_since(self.as_of)
            .map(|since| format!("a message has been pending for {}; see `holdfast outbox list`", ago(since)));
        let disk = (self.workers_lacking_disk() > 0)
            .then(|| "work is paused, since the disk is nearly full; make room on it".into());
        let outbox = failed.into_iter().chain(late).map(|text| (text, Concern::Outbox));
        let all = jobs.chain(monitors).chain(outbox).chain(disk.map(|text| (text, Concern::Disk)));
        all.map(|(text, concern)| Alert { concern, text }).collect()
    }
}

pub fn trouble(job: &JobView) -> String {
    let restart = if job.settings.is_monitor() {
        "start a worker or its `watch`"
    } else if job.is_submitted {
        "start a worker"
    } else {
        "start a worker, or run its crawl command again"
    };
    match job.health {
        Some(Health::Orphaned) => format!("its worker has died; {restart}"),
        _ if !job.seeded && job.reasons.is_empty() => "its list was not read to the end; run its command again".into(),
        Some(_) => "work is due and none is finishing; `holdfast report` says where, \
                    and `jobs recover` takes it from its worker"
            .into(),
        None if job.reasons.is_empty() => format!(
            "it is unfinished and nothing is running it; {restart}. \
             If the workers are full, raise their --jobs"
        ),
        None => job.reasons.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; "),
    }
}
