//! `holdfast watch`: running monitors in the foreground.
//!
//! All sources are loaded and checked before a store is created. A [`Watcher`] then runs their cycles on this thread,
//! and [`Terminal`] prints each one's report.

mod terminal;
mod url;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use terminal::Terminal;
use tracing::{info, warn};

use self::url::{UrlArgs, is_a_url};
use super::crawl::{FetchArgs, RuleArgs};
use super::definitions::{load, load_all, warn_of_pitfalls};
use super::exit::{Error, Exit};
use super::export::{ExportTarget, FormatArgs, OutputArgs, destination};
use super::global::Global;
use super::progress::ProgressDisplay;
use super::runtime::{EngineArgs, Runtime, announce};
use super::signals::Signals;
use crate::crawl::{WorkerEnvironment, check_setup};
use crate::export::{Destination, Selection};
use crate::model::job::JobKind;
use crate::model::role::Role;
use crate::model::units::counted;
use crate::monitor::{
    CycleExit, Folder, Listener, Mode, Monitor, Options, Report, SourceFile, Watcher, announce_broken_file, health_file,
};
use crate::outbox::{Sender, Transport};
use crate::source::{Channel, Definition};
use crate::store::{DbError, OpenMode, ReconnectPolicy, Store, StoreError};

/// Monitor pages and listings on a schedule. Send an alert when they change, or when they cannot be read
#[derive(clap::Args)]
#[command(mut_arg("format", |arg| arg.requires("output")), mut_arg("csv", |arg| arg.requires("output")))]
#[command(
    after_help = "Examples:\n  holdfast watch https://shop.example/terms --every 1h\n  holdfast watch offers.toml --once\n  holdfast watch watches/"
)]
pub struct Args {
    /// What to monitor: URLs, source files, or folders of source files
    #[arg(required = true, value_name = "URL|FILE|DIR")]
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
    /// With --once, write the cycle's events to this file, or to stdout for -
    #[arg(short, long, value_name = "FILE", requires = "once")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    url: UrlArgs,
    #[command(flatten)]
    rule: RuleArgs,
    #[command(flatten)]
    fetch: FetchArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        if self.retire {
            return retire(&self.sources, global);
        }
        let (urls, paths): (Vec<_>, Vec<_>) = self.sources.iter().cloned().partition(|target| is_a_url(target));
        let (folders, files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
        let has_url_flags =
            self.url != UrlArgs::default() || self.rule != RuleArgs::default() || self.fetch != FetchArgs::default();
        if has_url_flags && urls.len() < self.sources.len() {
            return Err(Error::Usage("flags such as --every are for a URL; a source file has its own settings".into()));
        }
        let reload = |path: &Path| {
            let edited = load(path, |definition| self.prepare(definition))?;
            check(&edited, global).map_err(|error| format!("{}: {}", path.display(), error.message()))?;
            Ok(edited)
        };
        let mut monitors = self.load_urls(&urls, global)?;
        let definitions =
            self.load_files(&files, global).inspect_err(|error| notify_failed_start(&files, error, global))?;
        for (definition, path) in definitions.into_iter().zip(&files) {
            monitors.push(Monitor { definition, file: Some(SourceFile::new(path, &reload)) });
        }
        let mut folders: Vec<_> = folders.iter().map(|path| Folder::new(path, &reload)).collect();
        let mut names = BTreeSet::new();
        if let Some(twice) = monitors.iter().find(|monitor| !names.insert(monitor.definition.name.clone())) {
            return Err(Error::Usage(format!(
                "two monitors are named {}; run each with a --name of its own",
                twice.definition.name
            )));
        }
        for (definition, file) in folders.iter_mut().flat_map(|folder| folder.scan(&mut names).added) {
            warn_of_pitfalls(&definition);
            monitors.push(Monitor { definition, file: Some(file) });
        }
        if monitors.is_empty() && self.once && folders.iter().all(|folder| folder.broken_files() == 0) {
            return Err(Error::Usage(
                "there are no source files there; add a .toml file for each thing to watch".into(),
            ));
        }
        self.watch(monitors, folders, global, signals)
    }

    fn prepare(&self, Definition { source, .. }: &mut Definition) -> Result<(), String> {
        source.watch.get_or_insert_default();
        if source.schedule.cadence.is_none() && !self.once {
            return Err("has no schedule; give it a [schedule] with `every` or `cron`, or add --once".into());
        }
        Ok(())
    }

    fn load_files(&self, files: &[PathBuf], global: &Global) -> Result<Vec<Definition>, Error> {
        let definitions = load_all(files, |definition| self.prepare(definition))?;
        for definition in &definitions {
            check(definition, global)?;
        }
        Ok(definitions)
    }

    fn load_urls(&self, urls: &[PathBuf], global: &Global) -> Result<Vec<Monitor<'static>>, Error> {
        let mut monitors = Vec::new();
        for url in urls {
            let definition = self.url.definition(url, &self.rule, &self.fetch)?;
            if definition.source.schedule.cadence.is_none() && !self.once {
                return Err(Error::Usage("say how often to check, as in --every 1h, or add --once".into()));
            }
            check(&definition, global)?;
            warn_of_pitfalls(&definition);
            monitors.push(Monitor { definition, file: None });
        }
        Ok(monitors)
    }

    fn watch<'m>(
        &'m self,
        monitors: Vec<Monitor<'m>>,
        folders: Vec<Folder<'m>>,
        global: &Global,
        signals: &Signals,
    ) -> Result<Exit, Error> {
        let output = OutputArgs::to(self.output.clone(), self.format).resolve(global, &self.sources)?;
        if let Some(output) = &output {
            output.require_records()?;
        }
        if output.is_some() && monitors.len() != 1 {
            return Err(Error::Usage(
                "-o takes the events of one source; for several, use `export NAME --changes`".into(),
            ));
        }
        let mode = if self.once { Mode::Once } else { Mode::Loop };
        let health_files: Vec<_> =
            monitors.iter().map(|it| (it.definition.name.clone(), health_file(&it.definition.source))).collect();
        let watch_run =
            WatchRun { engine: &self.engine, mode, accept: self.accept, environment: global.environment([]), output };
        watch_run.run(monitors, folders, global, signals).inspect_err(|error| {
            for (name, file) in &health_files {
                let report = Report::of_error(name, mode, error.message());
                if let Some(Err(error)) = file.as_ref().map(|file| report.write_to(file)) {
                    warn!("{error}");
                }
                Terminal { global, is_stdout_taken: false }.report(&report);
            }
        })
    }
}

/// Fails if this process could not run a source, or could not write its files.
fn check(Definition { source, .. }: &Definition, global: &Global) -> Result<(), Error> {
    check_setup(source, &global.environment([source]), false)?;
    if let Some(file) = health_file(source) {
        file.check()?;
    }
    for route in source.routes().filter(|route| matches!(route.medium, Channel::Command(_) | Channel::Atom(_))) {
        Transport::new(route).map_err(Error::Usage)?;
        if let Channel::Atom(file) = &route.medium {
            destination(file, global)?.check()?;
        }
    }
    Ok(())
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
            routes.extend(announce_broken_file(&mut store, path, error.message())?);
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
    /// Where the events of the only monitor's only cycle go.
    pub output: Option<ExportTarget>,
}

impl<'a> WatchRun<'a> {
    pub fn run(
        self,
        monitors: Vec<Monitor<'a>>,
        folders: Vec<Folder<'a>>,
        global: &Global,
        signals: &Signals,
    ) -> Result<Exit, Error> {
        let is_stdout_taken = self.output.as_ref().is_some_and(|output| output.to == Destination::Stdout);
        self.run_with(monitors, folders, &mut Terminal { global, is_stdout_taken }, global, signals)
    }

    pub fn run_with(
        self,
        monitors: Vec<Monitor<'a>>,
        folders: Vec<Folder<'a>>,
        listener: &mut impl Listener,
        global: &Global,
        signals: &Signals,
    ) -> Result<Exit, Error> {
        let runtime = Runtime::new()?;
        let signal = Arc::new(OnceLock::new());
        let mut store = self.engine.open_for_outbox(global)?;
        let role = Role::watch(monitors.iter().map(|monitor| &monitor.definition.name), self.mode == Mode::Once);
        announce(&mut store, &role, global)?;
        let mut export = None;
        if let Some((output, name)) = self.output.zip(role.sources.first()) {
            export = Some((
                ExportTarget { selection: Selection::ChangesAfter(store.begin_export(name)?), ..output },
                name.clone(),
            ));
        }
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
        let watcher = Watcher::new(
            store,
            engine,
            runtime.handle(),
            monitors,
            folders,
            options,
            move |job_snapshot, progress, engine| {
                let display = displays.entry(job_snapshot.job).or_insert_with(|| ProgressDisplay::in_lines(&settings));
                display.show(job_snapshot, progress.now, engine.in_flight(job_snapshot.job));
                if job_snapshot.status.is_over() {
                    displays.remove(&job_snapshot.job);
                }
            },
        );
        let ending = watcher.run(|| signal.get().is_some(), listener)?;
        if let Some(&signal) = signal.get() {
            return Ok(Exit::Stopped(signal));
        }
        if let Some((output, name)) = export {
            write_events(&output, &name, global)?;
        }
        Ok(exit_for(ending, global))
    }
}

fn write_events(output: &ExportTarget, name: &str, global: &Global) -> Result<(), Error> {
    let mut store = global.open(OpenMode::Write)?;
    if let Some(cycle) = store.latest_job(name, JobKind::Cycle)? {
        let cycle = store.job(cycle)?;
        output.write_selection(&mut store, &cycle, output.selection)?;
    }
    store.end_export(name)?;
    Ok(store.close()?)
}

/// The exit code of `--once`: the worst among its cycles and its messages.
fn exit_for(ending: CycleExit, global: &Global) -> Exit {
    if ending.pending_messages > 0 {
        let pending = counted(ending.pending_messages, "message");
        warn!("{pending} still to be sent; run this again, or `{}`", global.suggest("outbox send"));
        return Exit::Unfinished;
    }
    let mut exits: Vec<_> = ending.statuses.into_iter().map(Exit::for_job).collect();
    if ending.broken_files > 0 {
        warn!("{} could not be run", counted(ending.broken_files as u64, "source file"));
    }
    if ending.has_undelivered_news || ending.broken_files > 0 {
        exits.push(Exit::Degraded);
    }
    exits.into_iter().max_by_key(|exit| exit.code()).unwrap_or(Exit::Done)
}

/// Retires monitors. Each is given by its source file, or by its name if that file has gone.
fn retire(sources: &[PathBuf], global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(OpenMode::Write)?;
    for path in sources {
        let is_a_name =
            is_a_url(path) || !path.is_file() && path.extension().is_none_or(|extension| extension != "toml");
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
