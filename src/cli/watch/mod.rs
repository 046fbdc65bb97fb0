//! `holdfast watch`: running monitors in the foreground.
//!
//! All source files are loaded and checked before a store is created. A [`Watcher`] then runs their cycles on this
//! thread, and [`Terminal`] prints each one's report.

mod terminal;

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use terminal::Terminal;
use tracing::{info, warn};

use super::definitions::{load, load_all};
use super::exit::{Error, Exit};
use super::global::Global;
use super::progress::ProgressDisplay;
use super::runtime::{EngineArgs, Runtime, announce};
use super::signals::Signals;
use crate::crawl::{WorkerEnvironment, check_setup};
use crate::model::job::JobKind;
use crate::model::role::Role;
use crate::model::units::counted;
use crate::monitor::{CycleExit, Listener, Mode, Monitor, Options, Report, SourceFile, Watcher, file_key, health_file};
use crate::outbox::Sender;
use crate::source::Definition;
use crate::store::{DbError, OpenMode, ReconnectPolicy, Store, StoreError};

/// Monitor listings on a schedule. Send an alert when items are new, or when pages cannot be read
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast watch offers.toml jobs.toml\n  holdfast watch offers.toml --once")]
pub struct Args {
    /// The source files to monitor
    #[arg(required = true, value_name = "SOURCE.toml")]
    sources: Vec<PathBuf>,
    /// Check each source once and exit. The exit code is 4 if a message is still pending, or else 3 if a check is
    /// degraded or a message has failed
    #[arg(long)]
    once: bool,
    /// Check now, and accept fewer items, a shorter listing or an emptied field as a real change on the site
    #[arg(long)]
    accept: bool,
    /// Retire these monitors, so that `status --check` no longer expects them to run. Give their source files or their
    /// names
    #[arg(long, conflicts_with_all = ["once", "accept"])]
    retire: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        if self.retire {
            return retire(&self.sources, global);
        }
        let prepare = |Definition { source, .. }: &mut Definition| {
            source.watch.get_or_insert_default();
            if source.schedule.cadence.is_none() && !self.once {
                return Err("has no schedule; give it a [schedule] with `every` or `cron`, or add --once".into());
            }
            Ok(())
        };
        let definitions =
            load_all(&self.sources, prepare).inspect_err(|error| notify_failed_start(&self.sources, error, global))?;
        let environment = global.environment(definitions.iter().map(|monitor| &monitor.source));
        let check = |Definition { source, .. }: &Definition| {
            check_setup(source, &environment, false)?;
            if let Some(file) = health_file(source) {
                file.check()?;
            }
            Ok::<_, Error>(())
        };
        for definition in &definitions {
            check(definition).inspect_err(|error| notify_failed_start(&self.sources, error, global))?;
        }
        let reload = |path: &Path| {
            let edited = load(path, prepare)?;
            check(&edited).map_err(|error| error.message().to_owned())?;
            Ok(edited)
        };
        let monitors = definitions.iter().zip(&self.sources).map(|(definition, path)| Monitor {
            definition: definition.clone(),
            file: Some(SourceFile::new(path, &reload)),
        });
        let mode = if self.once { Mode::Once } else { Mode::Loop };
        let watch_run = WatchRun { engine: &self.engine, mode, accept: self.accept, environment: environment.clone() };
        watch_run.run(monitors.collect(), global, signals).inspect_err(|error| {
            for Definition { name, source, .. } in &definitions {
                let report = Report::of_error(name, mode, error.message());
                if let Err(error) = report.write_health_file(source) {
                    warn!("{error}");
                }
                Terminal(global).report(&report);
            }
        })
    }
}

/// Sends the error to the destinations that each file last had, unless someone is at a terminal to read it.
fn notify_failed_start(paths: &[PathBuf], error: &Error, global: &Global) {
    if std::io::stderr().is_terminal() {
        return;
    }
    let notify = || {
        let mut store = match Store::open(&global.location()?, OpenMode::Write) {
            // Without a store, no monitor has run that could be missed.
            Err(StoreError { cause: DbError::Missing, .. }) => return Ok(()),
            opened => opened?,
        };
        let mut routes = HashMap::new();
        for path in paths {
            let Some(name) = store.announce_broken_source(&file_key(path), error.message(), false)? else { continue };
            let Some(cycle) = store.latest_job(&name, JobKind::Cycle)? else { continue };
            routes.insert(name, store.job(cycle)?.settings.routes().cloned().collect());
        }
        let runtime = Runtime::new()?;
        Sender::new(runtime.handle(), Sender::LEASE, Some(routes)).drain(&mut store)?;
        Ok::<_, Error>(store.close()?)
    };
    if let Err(error) = notify() {
        warn!("the alert about this error could not be sent: {}", error.message());
    }
}

/// The options for running a set of monitors, which `watch` and `demo` share.
pub struct WatchRun<'a> {
    pub engine: &'a EngineArgs,
    pub mode: Mode,
    pub accept: bool,
    pub environment: WorkerEnvironment,
}

impl WatchRun<'_> {
    pub fn run(self, monitors: Vec<Monitor<'_>>, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let runtime = Runtime::new()?;
        let signal = Arc::new(OnceLock::new());
        let mut store = self.engine.open_for_outbox(global)?;
        let role = Role::watch(monitors.iter().map(|monitor| &monitor.definition.name), self.mode == Mode::Once);
        announce(&mut store, &role, global)?;
        let reconnect = if self.mode == Mode::Once { ReconnectPolicy::Command } else { ReconnectPolicy::Service };
        let engine = self.engine.start(global, self.environment, reconnect, role)?;
        let next_signal = signals.next();
        let received = signal.clone();
        let main_thread = std::thread::current();
        runtime.handle().spawn(async move {
            let signal = next_signal.await;
            received.get_or_init(|| signal);
            main_thread.unpark();
        });
        let options = Options { mode: self.mode, accept: self.accept, lease: self.engine.lease };
        let mut displays = BTreeMap::new();
        let settings = global.clone();
        let watcher =
            Watcher::new(store, engine, runtime.handle(), monitors, options, move |job_snapshot, progress, engine| {
                let display = displays.entry(job_snapshot.job).or_insert_with(|| ProgressDisplay::in_lines(&settings));
                display.show(job_snapshot, progress.now, engine.in_flight(job_snapshot.job));
                if job_snapshot.status.is_over() {
                    displays.remove(&job_snapshot.job);
                }
            });
        let ending = watcher.run(|| signal.get().is_some(), &mut Terminal(global))?;
        match signal.get() {
            Some(&signal) => Ok(Exit::Stopped(signal)),
            None => Ok(exit_for(ending, global)),
        }
    }
}

/// The exit code of `--once`: the worst among its cycles and its messages.
fn exit_for(ending: CycleExit, global: &Global) -> Exit {
    if ending.pending_messages > 0 {
        let pending = counted(ending.pending_messages, "message");
        warn!("{pending} still to be sent; run this again, or `{}`", global.suggest("outbox send"));
        return Exit::Unfinished;
    }
    let mut exits: Vec<_> = ending.statuses.into_iter().map(Exit::for_job).collect();
    if ending.has_undelivered_news {
        exits.push(Exit::Degraded);
    }
    exits.into_iter().max_by_key(|exit| exit.code()).unwrap_or(Exit::Done)
}

/// Retires monitors. Each is given by its source file, or by its name if that file has gone.
fn retire(sources: &[PathBuf], global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(OpenMode::Write)?;
    for path in sources {
        let is_a_name = !path.is_file() && path.extension().is_none_or(|extension| extension != "toml");
        let name =
            &if is_a_name { path.display().to_string() } else { load(path, |_| Ok(())).map_err(Error::Usage)?.name };
        if store.registry()?.iter().any(|registered| registered.definition.name == *name) {
            return Err(Error::Usage(format!(
                "{name} is registered, so workers would run it again; first remove it with `sources sync --prune`"
            )));
        }
        if !store.retire(name)? {
            return Err(Error::Usage(format!("{name} has not been watched with this store")));
        }
        info!("{name} is retired; its baseline is kept, and will be used if you watch it again");
    }
    store.close()?;
    Ok(Exit::Done)
}
