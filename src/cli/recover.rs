//! `holdfast jobs recover`.

use std::time::Duration;

use tracing::info;

use super::exit::{Error, Exit};
use super::global::Global;
use super::parsers::at_least;
use super::print::print;
use super::watchdog::{log_next_steps, log_step};
use crate::model::history::EventKind;
use crate::model::mask::is_shown_as;
use crate::model::units::parse_duration;
use crate::model::watchdog::Action;
use crate::store::OpenMode;
use crate::supervise::watchdog::{Outcome, StepResult, recover};

#[derive(clap::Args)]
pub struct Args {
    /// Only jobs that were started at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Only jobs in which nothing has finished for this long. This overrides their `stall_after`
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    no_progress: Option<Duration>,
    /// Only jobs of this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Recover at most this many jobs, oldest first
    #[arg(long, value_name = "N", value_parser = at_least(0_usize))]
    limit: Option<usize>,
    /// Make the changes
    #[arg(long)]
    apply: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut store = global.open(if self.apply { OpenMode::Write } else { OpenMode::Read })?;
        let (mut cases, now) = store.watched_jobs(self.no_progress)?;
        cases.retain(|case| {
            self.source.as_ref().is_none_or(|source| is_shown_as(&case.source, source))
                && self.older_than.is_none_or(|age| now.since(case.started_at) >= age)
                && self.no_progress.is_none_or(|idle| now.since(case.job_progress.active_at) >= idle)
        });
        let steps = cases.iter().filter_map(|case| Some(case.step(Action::Recover, case.stuck_reason(now)?)));
        let mut results = Vec::new();
        for step in steps.take(self.limit.unwrap_or(usize::MAX)) {
            let outcome = if self.apply {
                recover(&mut store, step.job, self.no_progress, EventKind::RecoveredByHand)?
            } else {
                Outcome::Planned
            };
            results.push(StepResult { step, outcome });
        }
        for result in &results {
            log_step(result);
        }
        log_next_steps(&mut store, &results)?;
        store.close()?;
        if results.is_empty() {
            info!("no matching job is stalled or orphaned");
        } else if !self.apply {
            info!("this was a dry run; add --apply to recover");
        }
        if global.json {
            print(|out| out.json_lines(&results))?;
        }
        Ok(if results.iter().any(|result| result.outcome == Outcome::Failed) { Exit::Degraded } else { Exit::Done })
    }
}
