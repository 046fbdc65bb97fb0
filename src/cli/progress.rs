//! Showing a running job: a bar on a terminal, and a line now and then anywhere else.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tracing::Level;

use super::global::{Global, LogFormat};
use super::log;
use crate::model::JobId;
use crate::model::failure::Reason;
use crate::model::job::{JobStats, JobStatus};
use crate::model::time::Timestamp;
use crate::model::units::{count, rate, roughly};
use crate::model::url::CanonicalUrl;
use crate::store::JobSnapshot;

const LINE_EVERY: Duration = Duration::from_secs(10);
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// How many samples the rate is taken from. They span ten seconds or more.
const SAMPLES: usize = 100;

/// Shows the progress of one job.
pub struct ProgressDisplay {
    format: LogFormat,
    bar: Option<ProgressBar>,
    next_line: Instant,
    /// Whether each sample is logged, for the Python package to show.
    is_for_python: bool,
    /// Each sample's time, and how many requests were done by then.
    samples: VecDeque<(Instant, u64)>,
}

impl ProgressDisplay {
    /// A display that logs a line every ten seconds.
    pub fn in_lines(global: &Global) -> Self {
        Self {
            format: global.log_format,
            bar: None,
            next_line: Instant::now() + LINE_EVERY,
            is_for_python: global.from_python,
            samples: VecDeque::new(),
        }
    }

    /// A display with a bar, or one that logs lines where a bar cannot be shown.
    pub fn with_bar(global: &Global) -> Self {
        let is_capable = io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let bar = (is_capable && !global.quiet && global.log_format == LogFormat::Text).then(|| {
            let style = ProgressStyle::with_template("{bar:20.cyan/dim} {wide_msg}");
            ProgressBar::new(1).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─"))
        });
        log::set_bar(bar.clone());
        let mut display = Self::in_lines(global);
        display.bar = bar;
        display
    }

    pub fn show<'a>(
        &mut self,
        job_snapshot: &JobSnapshot,
        now: Timestamp,
        in_flight: impl Iterator<Item = &'a CanonicalUrl>,
    ) {
        let JobSnapshot { job, stats, source, .. } = job_snapshot;
        if self.samples.back().is_some_and(|(at, _)| at.elapsed() < SAMPLE_EVERY) {
            return;
        }
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((Instant::now(), stats.done()));

        if let Some(bar) = &self.bar {
            bar.set_length(stats.total().max(1));
            bar.set_position(stats.done());
            bar.set_message(self.describe(job_snapshot, now));
        } else if self.is_for_python {
            log::write_json(
                Level::INFO,
                "progress",
                &format!("job {job}: {}", self.describe(job_snapshot, now)),
                &json!({}),
            );
        } else if self.next_line <= Instant::now() {
            self.next_line = Instant::now() + LINE_EVERY;
            match self.format {
                LogFormat::Text => tracing::info!("job {job}: {}", self.describe(job_snapshot, now)),
                LogFormat::Json => log_status(*job, stats, source.scope.max_pages, &in_flight.collect::<Vec<_>>()),
            }
        }
    }

    fn describe(&self, job_snapshot: &JobSnapshot, now: Timestamp) -> String {
        let JobSnapshot { stats, source, .. } = job_snapshot;
        let mut parts = vec![format!("{} of {} done", count(stats.done()), count(stats.total()))];
        let allowed = source.scope.max_pages.map_or(u64::MAX, |max| max.saturating_sub(stats.pages_spent()));
        match (job_snapshot.idle_until.filter(|&until| until > now), self.time_per_request()) {
            _ if job_snapshot.status == JobStatus::Paused => {
                parts.push(format!("paused until `holdfast jobs resume {}`", job_snapshot.job));
            }
            (Some(until), _) => parts.push(format!("waiting {} to retry", whole_seconds(until.since(now)))),
            (None, Some(each)) => {
                let left = u32::try_from(stats.left().min(allowed)).unwrap_or(u32::MAX);
                parts.extend([
                    rate(each.as_secs_f64().recip()),
                    format!("ETA {}", whole_seconds(each.saturating_mul(left))),
                ]);
            }
            (None, None) => {}
        }
        for (number, what) in [(stats.failed, "to retry"), (stats.counts().dead, "dead")] {
            if number > 0 {
                parts.push(format!("{} {what}", count(number)));
            }
        }
        parts.join(", ")
    }

    /// The time that each request has lately taken.
    fn time_per_request(&self) -> Option<Duration> {
        let (from, first) = self.samples.front()?;
        let (to, last) = self.samples.back()?;
        (*to - *from).checked_div(last.checked_sub(*first)?.try_into().ok()?)
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        log::set_bar(None);
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

fn whole_seconds(span: Duration) -> String {
    roughly(span.max(Duration::from_secs(1)))
}

/// Logs a job's progress as JSON, in the form that tools for Browsertrix Crawler read.
pub fn log_status(job: JobId, stats: &JobStats, max_pages: Option<u64>, in_flight: &[&CanonicalUrl]) {
    let details = json!({
        "job": job,
        "crawled": stats.counts().succeeded,
        "total": stats.total(),
        "pending": in_flight.len(),
        "failed": stats.counts().dead,
        "limit": { "max": max_pages.unwrap_or(0), "hit": stats.skipped_as(Reason::PageLimit) > 0 },
        "pendingPages": in_flight,
    });
    log::write_json(Level::INFO, "crawlStatus", "Crawl statistics", &details);
}
