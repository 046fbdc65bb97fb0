//! `holdfast watchdog`.

use std::time::Duration;

use tracing::{info, warn};

use super::exit::{Error, Exit};
use super::global::Global;
use super::parsers::{at_least, between};
use super::print::print;
use super::runtime::Runtime;
use crate::model::units::{above_zero, parse_duration};
use crate::model::watchdog::{Action, RecoveryLimits};
use crate::outbox::Sender;
use crate::store::{OpenMode, ReconnectPolicy, Store};
use crate::supervise::watchdog::{self, BlockerResult, Mode, Outcome, Pass, PassOptions, StepResult};
use crate::supervise::{NextStep, drill};

/// Recover jobs that have stalled or lost their worker
#[derive(clap::Subcommand)]
pub enum Command {
    /// Let `watchdog run --apply` act on this store
    #[command(after_help = "Example:\n  holdfast watchdog enable")]
    Enable,
    /// Stop the watchdog from acting, starting with its next pass
    #[command(after_help = "Example:\n  holdfast watchdog disable")]
    Disable,
    /// Say what needs recovering, and with --apply recover it
    #[command(after_help = "Example:\n  holdfast watchdog run --apply --every 1m")]
    Run {
        /// Recover the jobs. This needs `watchdog enable` first
        #[arg(long)]
        apply: bool,
        /// Keep running, with this long between passes
        #[arg(long, value_name = "DURATION", value_parser = |text: &str| above_zero(parse_duration(text)?))]
        every: Option<Duration>,
        /// While fewer jobs than this are running, have workers start more, beyond their --jobs
        #[arg(long, value_name = "N", default_value_t = 0, value_parser = at_least(0_usize))]
        min_running: usize,
        #[command(flatten)]
        thresholds: Thresholds,
    },
    /// Show what the watchdog would do about simulated problems, such as a stalled job. The store is not changed
    #[command(after_help = "Example:\n  holdfast watchdog drill")]
    Drill(Thresholds),
}

#[derive(clap::Args)]
pub struct Thresholds {
    /// Treat a job as stalled when work is due and no request has finished for this long [default: each job's own
    /// `stall_after`]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| above_zero(parse_duration(text)?))]
    stall_after: Option<Duration>,
    /// The most recoveries of one job in 24 hours
    #[arg(long, value_name = "N", value_parser = between(0_u32, 100))]
    #[arg(default_value_t = RecoveryLimits::default().max_recoveries)]
    max_recoveries: u32,
}

impl Command {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Enable | Self::Disable => {
                let mut store = global.open(OpenMode::Write)?;
                let is_enabled = matches!(self, Self::Enable);
                store.switch_watchdog(is_enabled)?;
                info!(
                    "the watchdog is {}",
                    if is_enabled { "enabled; it acts when `watchdog run --apply` is run" } else { "disabled" }
                );
                let view = store.watchdog()?;
                if global.json {
                    print(|out| out.json(&view))?;
                }
                Ok(Exit::Done)
            }
            Self::Run { apply, every, min_running, thresholds: Thresholds { stall_after, max_recoveries } } => run(
                PassOptions { apply, stall_after, limits: RecoveryLimits { max_recoveries, min_running } },
                every,
                global,
            ),
            Self::Drill(thresholds) => drill(&thresholds, global),
        }
    }
}

fn run(options: PassOptions, every: Option<Duration>, global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(if options.apply { OpenMode::Write } else { OpenMode::Read })?;
    let runtime = Runtime::new()?;
    let mut sender = Sender::new(runtime.handle(), Sender::LEASE, None);
    let mut last_summary = None;
    loop {
        let pass = match every {
            Some(_) => store.with_reconnect(ReconnectPolicy::Service, |store, _| watchdog::run(store, options))?,
            None => watchdog::run(&mut store, options)?,
        };
        if global.json {
            print(|out| out.json(&pass))?;
        }
        // A pass is logged only if it differs from the last one, or has done something.
        let summary = (
            pass.mode,
            pass.is_blocked(),
            pass.frozen_watchdog.clone(),
            pass.steps.iter().map(|result| (result.step.job, result.step.action, result.outcome)).collect::<Vec<_>>(),
        );
        if last_summary.as_ref() != Some(&summary) || pass.steps.iter().any(|result| result.outcome == Outcome::Done) {
            log_pass(&pass, global);
            store.with_reconnect(ReconnectPolicy::Command, |store, _| log_next_steps(store, &pass.steps))?;
        }
        last_summary = Some(summary);
        if options.apply && !pass.is_blocked() {
            store.with_reconnect(ReconnectPolicy::Command, |store, _| sender.drain(store))?;
        }
        let Some(every) = every else {
            let has_failed = pass.steps.iter().any(|result| result.outcome == Outcome::Failed)
                || pass.mode == Mode::Applied && (pass.is_blocked() || pass.frozen_watchdog.is_some());
            return Ok(if has_failed { Exit::Degraded } else { Exit::Done });
        };
        std::thread::sleep(every);
    }
}

fn log_pass(Pass { mode, blocker, frozen_watchdog, steps, enabled }: &Pass, global: &Global) {
    if let Some(frozen) = frozen_watchdog {
        let effect = if *mode == Mode::Applied { ", so this one has acted in its place" } else { "" };
        warn!("another watchdog is frozen{effect}; kill {frozen}");
    }
    match blocker {
        Some(BlockerResult { pid, outcome: Outcome::Done, .. }) => {
            warn!("ended process {pid}, which had frozen while it held the store's write lock");
        }
        Some(BlockerResult { pid, reason: None, .. }) => {
            warn!("would end process {pid}, which has frozen while it holds the store's write lock");
        }
        Some(BlockerResult { pid, reason: Some(why), .. }) => {
            warn!("process {pid} holds the store's write lock, and is left alone: {why}");
        }
        None if steps.is_empty() => info!("no job needs recovering or starting"),
        None => {}
    }
    for step in steps {
        log_step(step);
    }
    match mode {
        Mode::DryRun if *enabled => info!("this was a dry run; add --apply to act"),
        Mode::DryRun => {
            info!("this was a dry run; to act, run `{}` and add --apply", global.suggest("watchdog enable"));
        }
        Mode::Disabled => warn!(
            "the watchdog is disabled, so it has recovered nothing; enable it with `{}`",
            global.suggest("watchdog enable")
        ),
        Mode::Busy => warn!("another watchdog is acting on this store, so this one has recovered nothing"),
        Mode::Applied => {}
    }
}

/// Says what to run for each job that has been recovered or put ahead, and that no live process will take.
pub fn log_next_steps(store: &mut Store, steps: &[StepResult]) -> crate::store::Result<()> {
    for result in steps.iter().filter(|result| matches!(result.outcome, Outcome::Done | Outcome::Failed)) {
        let job = store.job(result.step.job)?;
        if let Some(next_step) = NextStep::for_job(store, &job)? {
            warn!("job {}: {}", job.id, next_step.message);
        }
    }
    Ok(())
}

pub fn log_step(StepResult { step, outcome }: &StepResult) {
    let job = format!("job {} ({})", step.job, step.source);
    let reason = &step.reason;
    match (step.action, outcome) {
        (Action::Start, Outcome::Done) => info!("started {job}: {reason}"),
        (Action::Start, Outcome::Failed) => warn!("{job} was given priority, but no worker has taken it"),
        (Action::Start, _) => info!("would start {job}: {reason}"),
        (_, Outcome::Planned) => warn!("would recover {job}: {reason}"),
        (_, Outcome::Done) => warn!("recovered {job}: {reason}"),
        (_, Outcome::Needless) => info!("{job} no longer needs recovering"),
        (_, Outcome::HeldBack) => warn!("not recovering {job}: {reason}"),
        (_, Outcome::Failed) => warn!("{job} is stuck again after its recovery: {reason}"),
    }
}

fn drill(Thresholds { stall_after, max_recoveries }: &Thresholds, global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(OpenMode::Read)?;
    let results = drill::run(
        &mut store,
        RecoveryLimits { max_recoveries: *max_recoveries, ..RecoveryLimits::default() },
        *stall_after,
    )?;
    print(|out| {
        if global.json {
            return out.json_lines(&results);
        }
        out.table(results.iter().map(|result| {
            let plan = match (result.planned, &result.reason) {
                (Some(action), Some(reason)) => format!("{action}: {reason}"),
                _ => "left alone".into(),
            };
            [if result.passed { "ok" } else { "FAILED" }.into(), result.scenario.into(), plan]
        }))
    })?;
    info!("nothing was written; the watchdog is {}", if store.watchdog()?.enabled { "enabled" } else { "disabled" });
    Ok(if results.iter().all(|result| result.passed) { Exit::Done } else { Exit::Degraded })
}
