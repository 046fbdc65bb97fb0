//! `holdfast status`.

use serde_json::json;

use super::global::JobArg;
use super::print::{Out, print, relative};
use super::{Error, Exit, Global, jobs};
use crate::model::health::Health;
use crate::model::time::Timestamp;
use crate::model::units::count;
use crate::store::{JobFilter, JobView, Purpose, WorkerView};

/// Show each source's latest job, and the workers. It changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast status --check || echo 'look at the crawls'")]
#[command(mut_arg("job", |job| job.help("Only this job: its id, or a source's name for its latest job")))]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Exit with 3 if a job needs attention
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
        let (workers, needs_attention) = (store.workers()?, jobs.iter().any(|job| job.needs_attention));
        let now = store.now()?;
        print(|out| {
            if global.json {
                out.json(&json!({ "needs_attention": needs_attention, "jobs": jobs, "workers": workers }))
            } else {
                overview(out, &jobs, &workers, now)
            }
        })
        .or_else(Error::unless_closed_pipe)?;
        Ok(if self.check && needs_attention { Exit::Degraded } else { Exit::Done })
    }
}

fn overview(out: &mut Out, jobs: &[JobView], workers: &[WorkerView], now: Timestamp) -> Result<(), Error> {
    jobs::table(out, jobs)?;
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
    let refusals = jobs
        .iter()
        .filter_map(|job| Some(format!("a worker has left job {} to others: {}", job.id, job.refusal.as_ref()?)));
    let alerts = jobs
        .iter()
        .filter(|job| job.needs_attention)
        .map(|job| format!("job {} needs attention: {}", job.id, trouble(job)));
    let remarks: Vec<_> = refusals.chain(alerts).collect();
    remarks.first().map(|_| String::new()).iter().chain(&remarks).try_for_each(|line| out.line(line))
}

fn trouble(job: &JobView) -> String {
    match job.health {
        _ if !job.seeded => "its list was not read to the end; run its crawl command again".into(),
        Some(Health::Orphaned) => "its worker has died; start another, or run its crawl command again".into(),
        Some(_) => "work is due and none is finishing; end its worker and run its crawl command again".into(),
        None if job.reasons.is_empty() => {
            "it is unfinished and nothing is running it; start a worker, or run its crawl command again".into()
        }
        None => job.reasons.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; "),
    }
}
