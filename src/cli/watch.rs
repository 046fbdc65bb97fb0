//! `holdfast watch`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tracing::{info, warn};

use super::crawl::open_list;
use super::exit::{Error, Exit};
use super::global::Global;
use super::print::{print, relative};
use super::progress::Display;
use super::runtime::{EngineArgs, Runtime};
use super::signals::Signals;
use crate::crawl::check_setup;
use crate::fetch::{CookieFile, zone_of};
use crate::model::units::counted;
use crate::monitor::{Ending, Files, Mode, Monitor, Options, Report, ReportedCycle, Watcher, health_file};
use crate::source::{Rule, SourceFile};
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
        let mut monitors: Vec<Monitor> = Vec::new();
        for path in &self.sources {
            let monitor = self.load(path, global)?;
            if monitors.iter().any(|other| other.name == monitor.name) {
                return Err(Error::Usage(format!(
                    "two sources are named {}; give {} a `name` of its own",
                    monitor.name,
                    path.display()
                )));
            }
            monitors.push(monitor);
        }
        if self.retire {
            return retire(&monitors, global);
        }
        let mode = if self.once { Mode::Once } else { Mode::Loop };
        self.watch(&monitors, mode, global, signals).inspect_err(|error| {
            for Monitor { name, source, .. } in &monitors {
                let report = Report::of_error(name, mode, error.message());
                report.write_health_file(source).unwrap_or_else(|error| warn!("{error}"));
                tell(&report, global);
            }
        })
    }

    /// Whatever can be refused is refused before a store is made.
    fn load(&self, path: &Path, global: &Global) -> Result<Monitor, Error> {
        let SourceFile { name, mut source, lists, cookies } = SourceFile::load(path).map_err(Error::Usage)?;
        let (name, shown, seeds) = (name.unwrap_or_default(), path.display(), source.seeds().collect::<Vec<_>>());
        if seeds.is_empty() && lists.is_empty() {
            return Err(Error::Usage(format!("{shown} has nothing to fetch; give it `start`, `lists` or `sitemaps`")));
        } else if source.schedule.cadence.is_none() && !self.once && !self.retire {
            return Err(Error::Usage(format!(
                "{shown} does not say when; give it a [schedule] with `every` or `cron`, or add --once"
            )));
        } else if !source.rules.is_empty() && !source.rules.iter().any(Rule::gives_records) {
            return Err(Error::Usage(format!("{shown} has nothing to watch; give one of its rules `fields`")));
        }
        for rule in source.rules.iter().filter(|rule| rule.gives_records() && rule.is_keyed_by_content()) {
            warn!(
                "{name}: rule `{}` has no `key` and no field named `url`, so an item that changes is seen as a new one",
                rule.name
            );
        }
        source.watch.get_or_insert_default();
        source.trust_private_hosts(seeds.iter().map(|seed| &seed.url), zone_of);
        check_setup(&source, &global.local([&source]), false)?;
        health_file(&source).map_or(Ok(()), |file| file.check())?;
        let settings = source.clone();
        let files = move || {
            let open = |(path, options): &(PathBuf, _)| {
                open_list(Some(path), options, &settings).map_err(|error| error.message().to_owned())
            };
            Ok(Files {
                lists: lists.iter().map(open).collect::<Result<_, _>>()?,
                cookies: cookies.as_deref().map(CookieFile::read).transpose()?,
            })
        };
        files().map_err(Error::Usage)?.lists.iter().for_each(|list| source.keep(&list.kept));
        Ok(Monitor { name, source, files: Box::new(files) })
    }

    fn watch(&self, monitors: &[Monitor], mode: Mode, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let (runtime, signal) = (Runtime::new()?, Arc::new(OnceLock::new()));
        let store = self.engine.open_for_outbox(global)?;
        let patience = if self.once { Patience::Command } else { Patience::Service };
        let engine =
            self.engine.start(global, global.local(monitors.iter().map(|monitor| &monitor.source)), patience)?;
        let (next, heard, watcher) = (signals.next(), signal.clone(), std::thread::current());
        runtime.handle().spawn(async move {
            let signal = next.await;
            heard.get_or_init(|| signal);
            watcher.unpark();
        });
        let (options, mut displays) =
            (Options { mode, accept: self.accept, lease: self.engine.lease }, BTreeMap::new());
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

fn retire(monitors: &[Monitor], global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(crate::store::Purpose::Write)?;
    for Monitor { name, .. } in monitors {
        if !store.retire(name)? {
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
