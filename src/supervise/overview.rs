//! How a whole store is doing, and what needs attention. `status` and the metrics are two views of this.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::next_step::NextStep;
use super::orders;
use crate::model::JobId;
use crate::model::health::{Health, Liveness};
use crate::model::history::{Event, EventKind};
use crate::model::job::RecentFailure;
use crate::model::time::Timestamp;
use crate::model::units::{counted, relative, roughly};
use crate::model::watchdog::CAP_PERIOD;
use crate::store::{
    Activity, Backlog, Disk, JobFilter, JobView, MonitorView, RegisteredSource, Result, Store, TIME_TO_TAKE,
    WatchdogView, WorkerView,
};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct Overview {
    pub needs_attention: bool,
    pub alerts: Vec<Alert>,
    /// Work that will not go on by itself, and that needs no attention yet.
    pub on_hold: Vec<Alert>,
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
#[derive(Debug, Serialize, JsonSchema)]
pub struct Alert {
    #[serde(flatten)]
    pub concern: AlertSubject,
    #[serde(rename = "message")]
    pub text: String,
    /// A shell command that gets the work going, if that is what it lacks.
    pub command: Option<String>,
}

impl Alert {
    fn new(concern: AlertSubject, text: String) -> Self {
        Self { concern, text, command: None }
    }

    /// An alert whose text is `problem` and then the step's advice.
    fn with_step(concern: AlertSubject, problem: &str, step: NextStep) -> Self {
        Self { concern, text: format!("{problem}{}", step.message), command: Some(step.command) }
    }
}

/// What an alert is about.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "about", content = "which", rename_all = "snake_case")]
pub enum AlertSubject {
    Job(JobId),
    Monitor(String),
    Source(String),
    Outbox,
    Disk,
    Watchdog,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Job")]
pub struct JobOverview {
    #[serde(flatten)]
    pub job: JobView,
    #[serde(flatten)]
    pub activity: Activity,
    pub recent_failures: Vec<RecentFailure>,
    /// How often the watchdog has recovered it in the last 24 hours.
    pub recoveries: u32,
    pub history: Vec<Event>,
    /// What to do, if it is unfinished and will not go on by itself.
    pub next_step: Option<NextStep>,
    /// It is degraded, and `retry` would reopen it.
    pub can_retry: bool,
}

impl JobOverview {
    /// Adds a job's activity, history and next step. All JSON output gives a job in this form.
    pub fn of(store: &mut Store, job: JobView) -> Result<Self> {
        let activity = if job.status.is_runnable() { store.activity(job.id)? } else { Activity::default() };
        let history = store.history(job.id)?;
        let is_counted = |event: &&Event| event.kind == EventKind::Recovered && job.as_of.since(event.at) <= CAP_PERIOD;
        let recoveries = history.iter().filter(is_counted).count().try_into().unwrap_or(u32::MAX);
        let next_step = NextStep::for_job(store, &job)?;
        let can_retry = orders::can_retry(store, &job)?;
        let recent_failures = job.stats.recent_failures.clone();
        Ok(Self { job, activity, recent_failures, recoveries, history, next_step, can_retry })
    }
}

impl Overview {
    /// Reads the overview of `only` one job and its source. Without that, it covers each source's latest job, and any
    /// other that is unfinished or needs attention.
    pub fn take(store: &mut Store, only: Option<JobId>) -> Result<Self> {
        let (cases, now) = store.watched_jobs(None)?;
        let mut jobs = match only {
            Some(job) => vec![store.job(job)?],
            None => store.jobs(&JobFilter { latest: true, ..JobFilter::default() })?,
        };
        if only.is_none() {
            for case in &cases {
                if jobs.iter().all(|job| job.id != case.job) {
                    jobs.push(store.job(case.job)?);
                }
            }
        }
        let mut seen_sources = HashSet::new();
        jobs.retain(|job| seen_sources.insert(job.source.clone()) || job.needs_attention || !job.status.is_over());
        let source = jobs.first().filter(|_| only.is_some()).map(|job| job.source.clone());
        let is_shown = |name: &String| source.as_ref().is_none_or(|source| source == name);
        let mut overview = Self {
            needs_attention: false,
            alerts: Vec::new(),
            on_hold: Vec::new(),
            jobs: jobs.into_iter().map(|job| JobOverview::of(store, job)).collect::<Result<_>>()?,
            workers: store.workers()?,
            monitors: store.monitors()?.into_iter().filter(|monitor| is_shown(&monitor.source)).collect(),
            outbox: store.backlog(source.as_deref())?,
            watchdog: store.watchdog()?,
            disk: store.disk()?,
            overdue_sources: Vec::new(),
            as_of: now,
        };
        overview.check_jobs();
        overview.check_monitors(store)?;
        overview.check_outbox(store, source.as_deref())?;
        overview.check_disk_and_watchdog();
        for registered in store.registry()?.into_iter().filter(|registered| is_shown(&registered.definition.name)) {
            overview.check_source(store, registered)?;
        }
        overview.needs_attention = !overview.alerts.is_empty();
        Ok(overview)
    }

    /// How many schedules will not run until someone acts, though none needs attention for that yet.
    pub fn schedules_on_hold(&self) -> usize {
        let paused = self.jobs.iter().filter(|one| one.job.holds_schedule && !one.job.needs_attention);
        let is_schedule = |alert: &&Alert| matches!(alert.concern, AlertSubject::Monitor(_) | AlertSubject::Source(_));
        paused.count() + self.on_hold.iter().filter(is_schedule).count()
    }

    pub fn workers_lacking_disk(&self) -> usize {
        self.workers.iter().filter(|worker| worker.lacks_disk && worker.state == Liveness::Alive).count()
    }

    fn check_jobs(&mut self) {
        for JobOverview { job, next_step, .. } in &self.jobs {
            let concern = AlertSubject::Job(job.id);
            let heading = format!("job {} needs attention: ", job.id);
            match (job.needs_attention, next_step.clone()) {
                (true, Some(step)) => self.alerts.push(Alert::with_step(concern, &heading, step)),
                (true, None) => self.alerts.push(Alert::new(concern, heading + &describe_problem(job))),
                (false, Some(step)) => self.on_hold.push(Alert::with_step(concern, &format!("job {}: ", job.id), step)),
                (false, None) => {}
            }
        }
    }

    fn check_monitors(&mut self, store: &mut Store) -> Result<()> {
        for monitor in self.monitors.iter().filter(|monitor| monitor.silent || monitor.unattended) {
            let name = &monitor.source;
            let concern = AlertSubject::Monitor(name.clone());
            let due_at = monitor.next_cycle_at.unwrap_or(self.as_of);
            let step = NextStep::for_monitor(store, monitor)?;
            if monitor.silent {
                let late = roughly(self.as_of.since(due_at));
                let problem = format!("the monitor {name} has gone silent: a cycle was due {late} ago; ");
                self.alerts.push(Alert::with_step(concern, &problem, step));
            } else {
                let due = relative(due_at, self.as_of);
                let problem = format!("nothing is running the monitor {name}, whose next cycle is {due}; ");
                self.on_hold.push(Alert::with_step(concern, &problem, step));
            }
        }
        Ok(())
    }

    fn check_outbox(&mut self, store: &mut Store, source: Option<&str>) -> Result<()> {
        if self.outbox.failed > 0 {
            let failed = counted(self.outbox.failed, "message");
            let text = format!("{failed} could not be delivered; see `holdfast outbox list`");
            self.alerts.push(Alert::new(AlertSubject::Outbox, text));
        }
        if let Some(since) = self.outbox.late_since(self.as_of) {
            let age = roughly(self.as_of.since(since));
            let text = format!("a message has been pending for {age}; see `holdfast outbox list`");
            self.alerts.push(Alert::new(AlertSubject::Outbox, text));
        }
        let unattended = store.unattended_messages(source)?;
        if let Some(step) = NextStep::for_messages(store, unattended) {
            let list = if unattended.due + unattended.refused > 0 { &mut self.alerts } else { &mut self.on_hold };
            list.push(Alert::with_step(AlertSubject::Outbox, "", step));
        }
        Ok(())
    }

    fn check_disk_and_watchdog(&mut self) {
        if self.workers_lacking_disk() > 0 {
            let text = "work is paused, since the disk is nearly full; free some space";
            self.alerts.push(Alert::new(AlertSubject::Disk, text.into()));
        }
        if let Some(frozen) = &self.watchdog.frozen {
            let text = format!("a watchdog is frozen; kill {frozen}");
            self.alerts.push(Alert::new(AlertSubject::Watchdog, text));
        }
    }

    /// Flags a registered source that no worker starts. One with an unfinished job is judged by that job instead.
    fn check_source(&mut self, store: &mut Store, registered: RegisteredSource) -> Result<()> {
        let RegisteredSource { definition, due_at, open_job: None, refusal, .. } = registered else { return Ok(()) };
        let Some(due_at) = due_at else { return Ok(()) };
        let is_unattended = store.is_source_unattended(&definition.name, definition.source.job_kind())?;
        let name = definition.name;
        let step = NextStep::run(store.command("worker"));
        if due_at > self.as_of {
            if is_unattended && !definition.source.is_monitor() {
                let problem = format!("no worker is running, and {name} is due {}; ", relative(due_at, self.as_of));
                self.on_hold.push(Alert::with_step(AlertSubject::Source(name), &problem, step));
            }
            return Ok(());
        }
        let late = self.as_of.since(due_at);
        let is_refused = refusal.is_some() && late >= TIME_TO_TAKE;
        if !is_unattended && !is_refused && late < definition.source.verify.stall_after {
            return Ok(());
        }
        self.overdue_sources.push(name.clone());
        let problem = format!("the source {name} was due {} ago", roughly(late));
        let is_reported = self.monitors.iter().any(|monitor| monitor.source == name && monitor.silent);
        let problem = match refusal {
            Some(why) => format!("{problem}, and a worker has left it to others: {why}; fix that, and "),
            None if is_reported => return Ok(()),
            None => format!("{problem}, and no worker has started it; "),
        };
        self.alerts.push(Alert::with_step(AlertSubject::Source(name), &problem, step));
        Ok(())
    }
}

/// What is wrong with a job that needs attention, and has no [`NextStep`].
pub fn describe_problem(job: &JobView) -> String {
    match job.health {
        _ if !job.reasons.is_empty() => {
            job.reasons.iter().map(|finding| finding.message.trim_end_matches('.')).collect::<Vec<_>>().join("; ")
        }
        Some(Health::Orphaned) => "its worker has died, and no other has taken it over yet".into(),
        _ if !job.seeded => "its list was not read to the end; run its command again".into(),
        Some(_) => {
            "requests are due but none is finishing; `holdfast report` shows where it is stuck, and `jobs recover` \
             frees it from its worker"
                .into()
        }
        None => "it is unfinished and nothing is running it, since every worker is at its limit of jobs; start \
                 another, or raise their --jobs"
            .into(),
    }
}
