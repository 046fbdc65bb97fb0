//! `holdfast status`.

use serde_json::json;

use super::global::JobArg;
use super::print::{Out, print, relative};
use super::{Error, Exit, Global, jobs};
use crate::model::health::Health;
use crate::model::units::counted;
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
        print(|out| {
            if global.json {
                out.json(&json!({ "needs_attention": needs_attention, "jobs": jobs, "workers": workers }))
            } else {
                overview(out, &jobs, &workers)
            }
        })
        .or_else(Error::unless_closed_pipe)?;
        Ok(if self.check && needs_attention { Exit::Degraded } else { Exit::Done })
    }
}

fn overview(out: &mut Out, jobs: &[JobView], workers: &[WorkerView]) -> Result<(), Error> {
    jobs::table(out, jobs)?;
    let now = jobs.first().map(|job| job.as_of).unwrap_or_default();
    let workers = workers.iter().map(|WorkerView { id, pid, version, started_at, hosts, state }| {
        let (started, hosts) = (relative(*started_at, now), counted(*hosts, "host"));
        format!("worker {id} is {state}: pid {pid}, version {version}, started {started}, holding {hosts}")
    });
    let alerts = jobs
        .iter()
        .filter(|job| job.needs_attention)
        .map(|job| format!("job {} needs attention: {}", job.id, trouble(job)));
    for section in [workers.collect::<Vec<_>>(), alerts.collect()] {
        section.first().map(|_| String::new()).iter().chain(&section).try_for_each(|line| out.line(line))?;
    }
    Ok(())
}

fn trouble(job: &JobView) -> String {
    match job.health {
        Some(Health::Orphaned) => "its worker has died; run its crawl command again to resume it".into(),
        Some(_) => "work is due and none is finishing; end its worker and run its crawl command again".into(),
        None if job.reasons.is_empty() => {
            "it is unfinished and nothing is running it; run its crawl command again".into()
        }
        None => job.reasons.iter().map(|finding| finding.message.as_str()).collect::<Vec<_>>().join("; "),
    }
}
