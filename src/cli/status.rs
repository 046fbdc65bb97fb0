//! `holdfast status`.

use serde_json::json;

use super::global::JobArg;
use super::print::{Out, print, relative};
use super::{Error, Exit, Global, jobs};
use crate::model::health::Health;
use crate::model::time::Timestamp;
use crate::model::units::{count, counted};
use crate::store::{Backlog, JobFilter, JobView, MonitorView, Purpose, WorkerView};

/// Show each source's latest job, the monitors, the outbox and the workers. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast status --check || echo 'look at the crawls'")]
#[command(mut_arg("job", |job| job.help("Only this job: its id, or a source's name for its latest job")))]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Exit with 3 if a job, a monitor or the outbox needs attention
    #[arg(long)]
    check: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(Purpose::Read)?;
        let jobs = if self.job.is_given() {
            vec![self.job.find(&mut store, global)?]
        } else {
            store.jobs(&JobFilter { latest: true, ..JobFilter::default() })?
        };
        let source = jobs.first().filter(|_| self.job.is_given()).map(|job| job.source.as_str());
        let mut monitors = store.monitors()?;
        monitors.retain(|monitor| source.is_none_or(|source| monitor.source == source));
        let (workers, outbox, now) = (store.workers()?, store.backlog(source)?, store.now()?);
        let alerts = alerts(&jobs, &monitors, outbox, now, global);
        let needs_attention = !alerts.is_empty();
        print(|out| {
            if global.json {
                return out.json(&json!({ "needs_attention": needs_attention, "jobs": jobs, "workers": workers, "monitors": monitors, "outbox": outbox, "alerts": alerts }));
            }
            jobs::table(out, &jobs)?;
            show_monitors(out, &monitors, outbox, now)?;
            show_workers(out, &workers, now)?;
            let refusals = jobs.iter().filter_map(|job| Some(format!("a worker has left job {} to others: {}", job.id, job.refusal.as_ref()?)));
            let remarks: Vec<_> = refusals.chain(alerts).collect();
            remarks.first().map(|_| String::new()).iter().chain(&remarks).try_for_each(|line| out.line(line))
        })
        .or_else(Error::unless_closed_pipe)?;
        Ok(if self.check && needs_attention { Exit::Degraded } else { Exit::Done })
    }
}

fn alerts(jobs: &[JobView], monitors: &[MonitorView], outbox: Backlog, now: Timestamp, global: &Global) -> Vec<String> {
    let jobs = jobs
        .iter()
        .filter(|job| job.needs_attention)
        .map(|job| format!("job {} needs attention: {}", job.id, trouble(job)));
    let monitors = monitors.iter().filter(|monitor| monitor.silent).map(|MonitorView { source, next_cycle_at, .. }| {
        let due = relative(next_cycle_at.unwrap_or(now), now);
        format!("the monitor {source} has gone silent: a cycle was due {due}; start `holdfast watch` again, or give it --retire")
    });
    let list = global.suggest("outbox list");
    let failed = (outbox.failed > 0)
        .then(|| format!("{} could not be delivered; see `{list} --status failed`", counted(outbox.failed, "message")));
    let late = outbox.late_since(now).map(|since| {
        format!("a message has been pending since {}; see `{list} --status pending`", relative(since, now))
    });
    jobs.chain(monitors).chain(failed).chain(late).collect()
}

fn show_monitors(out: &mut Out, monitors: &[MonitorView], outbox: Backlog, now: Timestamp) -> Result<(), Error> {
    if monitors.is_empty() {
        return Ok(());
    }
    let heading = ["MONITOR", "STATE", "LAST CYCLE", "NEXT CYCLE"].map(String::from);
    let rows = monitors.iter().map(|monitor| {
        let state = match (monitor.silent, monitor.consecutive_degraded, monitor.baseline_job) {
            (true, ..) => "silent".into(),
            (_, 0, Some(_)) => "verified".into(),
            (_, 0, None) => "no baseline yet".into(),
            (_, cycles, _) => format!("degraded, {cycles} in a row"),
        };
        let [last, next] = [monitor.last_cycle_at, monitor.next_cycle_at]
            .map(|time| time.map_or("none".into(), |time| relative(time, now)));
        [monitor.source.clone(), state, last, next]
    });
    out.line("")?;
    out.table([heading].into_iter().chain(rows))?;
    out.line(format!("outbox: {} pending, {} failed", count(outbox.pending), count(outbox.failed)))
}

fn show_workers(out: &mut Out, workers: &[WorkerView], now: Timestamp) -> Result<(), Error> {
    if !workers.is_empty() {
        let heading = ["WORKER", "STATE", "MACHINE", "PID", "VERSION", "STARTED", "HOSTS", "JOBS"].map(String::from);
        let rows = workers.iter().map(|WorkerView { id, machine, pid, version, started_at, hosts, jobs, state }| {
            let (started, jobs) =
                (relative(*started_at, now), jobs.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
            [
                id.to_string(),
                state.to_string(),
                machine.clone(),
                pid.to_string(),
                version.clone(),
                started,
                count(*hosts),
                jobs,
            ]
        });
        out.line("")?;
        out.table([heading].into_iter().chain(rows))?;
    }
    Ok(())
}

fn trouble(job: &JobView) -> String {
    match job.health {
        _ if job.settings.is_monitor() && job.reasons.is_empty() => {
            "its cycle is not going on; start `holdfast watch` again".into()
        }
        _ if !job.seeded => "its list was not read to the end; run its crawl command again".into(),
        Some(Health::Orphaned) => "its worker has died; start another, or run its crawl command again".into(),
        Some(_) => "work is due and none is finishing; end its worker and run its crawl command again".into(),
        None if job.reasons.is_empty() => {
            "it is unfinished and nothing is running it; start a worker, or run its crawl command again".into()
        }
        None => job.reasons.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; "),
    }
}
