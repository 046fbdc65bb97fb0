//! `holdfast watch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tracing::{info, warn};

use super::definitions::load_all;
use super::exit::{Error, Exit};
use super::global::Global;
use super::print::print;
use super::progress::Display;
use super::runtime::{EngineArgs, Runtime};
use super::signals::Signals;
use crate::crawl::{Local, check_setup};
use crate::model::units::{counted, relative};
use crate::monitor::{Ending, Mode, Options, Report, ReportedCycle, Watcher, health_file};
use crate::source::Definition;
use crate::store::Patience;

/// Check listings on their schedules, and announce what is new. A check that fails announces nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast watch offers.toml jobs.toml\n  holdfast watch offers.toml --once")]
pub struct Args {
    #[arg(required = true, value_name = "SOURCE.toml")]
    sources: Vec<PathBuf>,
    /// Run one cycle of each now, and exit: with 4 if a message is still pending, else with 3 if one is degraded
    #[arg(long)]
    once: bool,
    /// Run a cycle now, and let it have far fewer items than the last
    #[arg(long)]
    accept: bool,
    /// Run nothing, and stop `status --check` from expecting these monitors' cycles
    #[arg(long, conflicts_with_all = ["once", "accept"])]
    retire: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let monitors = load_all(&self.sources, |Definition { source, .. }| {
            source.watch.get_or_insert_default();
            if source.schedule.cadence.is_none() && !self.once && !self.retire {
                return Err("does not say when; give it a [schedule] with `every` or `cron`, or add --once".into());
            }
            Ok(())
        })?;
        for Definition { source, .. } in &monitors {
            check_setup(source, &global.local([source]), false)?;
            health_file(source).map_or(Ok(()), |file| file.check())?;
        }
        if self.retire {
            return retire(&monitors, global);
        }
        let mode = if self.once { Mode::Once } else { Mode::Loop };
        let local = global.local(monitors.iter().map(|monitor| &monitor.source));
        Watching { engine: &self.engine, mode, accept: self.accept, local }.run(&monitors, global, signals).inspect_err(
            |error| {
                for Definition { name, source, .. } in &monitors {
                    let report = Report::of_error(name, mode, error.message());
                    report.write_health_file(source).unwrap_or_else(|error| warn!("{error}"));
                    tell(&report, global);
                }
            },
        )
    }
}

pub struct Watching<'a> {
    pub engine: &'a EngineArgs,
    pub mode: Mode,
    pub accept: bool,
    pub local: Local,
}

impl Watching<'_> {
    pub fn run(self, monitors: &[Definition], global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let (runtime, signal) = (Runtime::new()?, Arc::new(OnceLock::new()));
        let store = self.engine.open_for_outbox(global)?;
        let patience = if self.mode == Mode::Once { Patience::Command } else { Patience::Service };
        let engine = self.engine.start(global, self.local, patience)?;
        let (next, heard, watcher) = (signals.next(), signal.clone(), std::thread::current());
        runtime.handle().spawn(async move {
            let signal = next.await;
            heard.get_or_init(|| signal);
            watcher.unpark();
        });
        let (options, mut displays) =
            (Options { mode: self.mode, accept: self.accept, lease: self.engine.lease }, BTreeMap::new());
        let settings = global.clone();
        let watcher =
            Watcher::new(store, engine, runtime.handle(), monitors, options, move |standing, progress, engine| {
                let display = displays.entry(standing.job).or_insert_with(|| Display::in_lines(&settings));
                display.show(standing, progress.now, engine.in_flight(standing.job));
                displays.retain(|&job, _| job != standing.job || !standing.status.is_over());
            });
        let ending = watcher.run(|| signal.get().is_some(), |report| tell(report, global));
        Ok(match (ending?, signal.get()) {
            (_, Some(&signal)) => Exit::Stopped(signal),
            (Ending { pending_messages: 0, statuses }, _) => {
                statuses.into_iter().map(Exit::for_job).max_by_key(|exit| exit.code()).unwrap_or(Exit::Done)
            }
            (Ending { pending_messages, .. }, _) => {
                warn!(
                    "{} still to be sent; run this again, or `{}`",
                    counted(pending_messages, "message"),
                    global.suggest("outbox send")
                );
                Exit::Unfinished
            }
        })
    }
}

fn retire(monitors: &[Definition], global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(crate::store::Purpose::Write)?;
    for Definition { name, .. } in monitors {
        if store.registry()?.iter().any(|registered| registered.definition.name == *name) {
            return Err(Error::Usage(format!(
                "{name} is registered, so workers would run it again; first remove it with `sources sync --prune`"
            )));
        } else if !store.retire(name)? {
            return Err(Error::Usage(format!("{name} has not been watched with this store")));
        }
        info!("{name} is retired, and keeps its baseline; watching it again takes it up from there");
    }
    Ok(store.close().map(|()| Exit::Done)?)
}

fn tell(report: &Report, global: &Global) {
    // A monitor must outlive whoever was reading its output.
    if global.json
        && let Err(Error::Broken(why)) = print(|out| out.json(report))
    {
        warn!("{why}");
    }
    let (Some(ReportedCycle { cycle, .. }), name) = (&report.cycle, &report.service) else { return };
    let next = report.next_cycle_at.filter(|_| report.mode == Mode::Loop);
    let next = next.map(|at| format!("; the next is {}", relative(at, report.updated_at))).unwrap_or_default();
    let (job, items) = (cycle.job, counted(cycle.discovered, "item"));
    let counts =
        [(cycle.new, "new"), (cycle.changed, "changed"), (cycle.removed, "removed"), (cycle.held, "held back")];
    let news: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    match (cycle.degraded, cycle.baseline) {
        (true, _) => warn!(
            "{name}: cycle {job} is degraded ({} in a row), so the baseline stays{next}",
            report.consecutive_degraded
        ),
        (false, true) => info!("{name}: cycle {job} is the baseline, with {items}, and announces nothing{next}"),
        (false, false) if news.is_empty() => info!("{name}: cycle {job} is verified: {items}, nothing new{next}"),
        (false, false) => info!("{name}: cycle {job} is verified: {items}, {}{next}", news.join(", ")),
    }
    for remark in cycle.reasons.iter().map(|finding| &finding.message).chain(&cycle.notes) {
        warn!("{name}: {remark}");
    }
    if report.outbox.failed > 0 {
        warn!(
            "{name}: {} could not be delivered; see `{}`",
            counted(report.outbox.failed, "message"),
            global.suggest("outbox list --status failed")
        );
    }
}
