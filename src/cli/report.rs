//! `holdfast report`.

use std::time::Duration;

use super::exit::{Error, Exit};
use super::global::{Global, JobArg};
use super::print::{Out, print};
use crate::model::units::{count, counted, roughly, size};
use crate::store::OpenMode;
use crate::supervise::report::{Line, Report};

/// Show where a job's time, bytes and failures went, and suggest settings to change
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast report 3")]
pub struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(OpenMode::Read)?;
        let job = self.job.find(&mut store, global)?;
        let report = Report::of(&mut store, &job)?;
        print(|out| if global.json { out.json(&report) } else { show(out, &report) })?;
        Ok(Exit::Done)
    }
}

fn show(
    out: &mut Out,
    Report { job, source, requests, sampled, classes, families, diagnosis }: &Report,
) -> Result<(), Error> {
    let basis = if sampled < requests { format!(", estimated from {}", count(*sampled)) } else { String::new() };
    out.line(format!("job {job} ({source}): {}{basis}", counted(*requests, "request")))?;
    for (title, lines) in [("CLASS", classes), ("FAMILY", families)] {
        out.line("")?;
        let heading = ["REQUESTS", "QUEUED", "FAILURES", "SIZE", "TIME", "MEAN", title].map(String::from);
        out.table([heading].into_iter().chain(lines.iter().map(row)))?;
    }
    out.line("")?;
    if diagnosis.is_empty() {
        out.line("no problem was found; if the site answers quickly, `delay` and `per_host` set the crawl's speed")?;
    }
    for cause in diagnosis {
        out.line(&cause.message)?;
        for suggestion in &cause.suggestions {
            out.line(format!("  try: {suggestion}"))?;
        }
    }
    Ok(())
}

fn row(line: &Line) -> [String; 7] {
    let [time, each] = [line.time_ms, line.mean_ms].map(|millis| roughly(Duration::from_millis(millis)));
    [count(line.requests), count(line.queued), count(line.failures), size(line.bytes), time, each, line.name.clone()]
}
