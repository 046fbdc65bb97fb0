//! `holdfast demo`.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::crawl::{Plan, RunArgs};
use super::exit::{Error, Exit};
use super::global::Global;
use super::runtime::{Runtime, announce};
use super::signals::Signals;
use super::watch;
use crate::crawl::{JobLaunch, SeedSources, WorkerEnvironment, seed_unattended};
use crate::demo::{self, FailureMode, OFFERS_HOST, OFFERS_SOURCE, PRICE_SOURCE, SHOP_HOST, TERMS_SOURCE};
use crate::model::diff::Change;
use crate::model::role::Role;
use crate::model::scope::{Follow, Scope};
use crate::model::url::CanonicalUrl;
use crate::monitor::{Listener, Mode, Monitor, Report, event_lines};
use crate::source::{Definition, Fetch, Inputs, Retry, Source, SourceFile};
use crate::store::{OpenOptions, ReconnectPolicy};

/// Crawl a built-in shop that misbehaves like a real one. It needs no network
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast demo -o shop.csv\n  holdfast demo --serve")]
#[cfg_attr(feature = "web", command(mut_arg("listen", |arg| arg.requires("serve"))))]
#[cfg_attr(feature = "web", command(mut_arg("allow_host", |arg| arg.requires("serve"))))]
pub struct Args {
    /// Also serve the dashboard, with a slower crawl and a monitor to look at. Ctrl-C stops it
    #[cfg_attr(feature = "web", arg(long, conflicts_with_all = ["output", "format", "csv"]))]
    #[cfg_attr(not(feature = "web"), arg(skip))]
    serve: bool,
    #[cfg(feature = "web")]
    #[command(flatten)]
    dashboard: super::serve::Args,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let failure_mode = if self.serve { FailureMode::NeedsRetry } else { FailureMode::Transient };
        let address = demo::serve(failure_mode)
            .map_err(|error| Error::Broken(format!("cannot serve the demo on loopback: {error}")))?;
        let start = CanonicalUrl::typed(&format!("http://{SHOP_HOST}/"), &[])
            .map_err(|error| Error::Broken(error.to_string()))?;
        let source = Source {
            start: vec![start.into()],
            scope: Scope { follow: Follow::StartUrls, ..Scope::default() },
            fetch: Fetch {
                per_host: 4,
                is_demo: true,
                delay: self.serve.then_some(Duration::from_millis(40)),
                ..Fetch::default()
            },
            retry: Retry { backoff: "1s,1s,1s,1s,2s,2s,2s,2s".parse().map_err(Error::Broken)?, ..Retry::default() },
            ..Source::default()
        };
        tracing::info!("This shop has failing pages, a rate limit, a broken link and an endless calendar.");
        if self.serve {
            return self.run_with_dashboard(source, address, global, signals);
        }
        tracing::info!("Kill the crawl whenever you like, even with kill -9, and run it again.");
        let environment = pinned(SHOP_HOST, address);
        let output = self.run.output.resolve(global, &[])?;
        let launch = JobLaunch { name: "demo".into(), source, seed_sources: SeedSources::default(), cookies: None };
        let exit = Plan { launch, environment, output }.run(&self.run, global, signals)?;
        if matches!(exit, Exit::Done) && !global.quiet && !global.json {
            self.show_changes(address, global, signals)?;
        }
        Ok(exit)
    }

    /// Checks a price and a page's text twice, in a store that is thrown away, and shows what has changed.
    fn show_changes(&self, address: SocketAddr, global: &Global, signals: &Signals) -> Result<(), Error> {
        let folder =
            tempfile::tempdir().map_err(|error| Error::Broken(format!("cannot make a temporary folder: {error}")))?;
        let global = &global.with_store(&folder.path().join("demo.db"));
        tracing::info!(
            "holdfast also watches pages. It now checks a price and the shop's terms twice, and shows the changes."
        );
        for _ in 0..2 {
            let monitors =
                vec![monitor("demo-price", PRICE_SOURCE, address)?, monitor("demo-terms", TERMS_SOURCE, address)?];
            self.watch_run(Mode::Once, address).run_with(
                monitors,
                Vec::new(),
                &mut ChangesOnly(global),
                global,
                signals,
            )?;
        }
        Ok(())
    }

    fn watch_run(&self, mode: Mode, address: SocketAddr) -> watch::WatchRun<'_> {
        watch::WatchRun {
            engine: &self.run.engine,
            mode,
            accept: false,
            environment: pinned(OFFERS_HOST, address),
            output: None,
        }
    }

    /// Runs the crawl and a monitor beside the dashboard. It starts no worker, which would run the store's other jobs
    /// too.
    fn run_with_dashboard(
        self,
        source: Source,
        address: SocketAddr,
        global: &Global,
        signals: &Signals,
    ) -> Result<Exit, Error> {
        let runtime = Runtime::new()?;
        let mut store = self.run.engine.open(global)?;
        #[cfg(feature = "web")]
        self.dashboard.clone().start(global, &runtime)?;
        let crawl = Definition { name: "demo-shop".into(), source, inputs: Inputs::default() };
        let role = Role::for_job(&crawl.name, crawl.source.job_kind());
        announce(&mut store, &role, global)?;
        let job = store.open_job(&crawl.name, &crawl.source, OpenOptions { again: true, accept: true })?.job;
        seed_unattended(&mut store, &crawl, job)?;
        // The engine keeps the job after it has ended, so that dead requests can be retried from the dashboard.
        let mut engine = self.run.engine.start(global, pinned(SHOP_HOST, address), ReconnectPolicy::Command, role)?;
        let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
        let crawling = runtime.handle().spawn(async move {
            engine.add_job(job);
            loop {
                tokio::select! {
                    _ = &mut stopped => return engine.stop().await,
                    progress = engine.advance() => drop(progress.inspect_err(|error| tracing::error!("{error}"))?),
                }
            }
        });

        let sources = [("demo-offers", OFFERS_SOURCE), ("demo-price", PRICE_SOURCE), ("demo-terms", TERMS_SOURCE)];
        let monitors = sources.iter().map(|(name, text)| monitor(name, text, address)).collect::<Result<_, _>>()?;
        let exit = self.watch_run(Mode::Loop, address).run(monitors, Vec::new(), global, signals)?;
        drop(stop);
        runtime.run(async {
            Ok(crawling.await.map_err(|error| Error::Broken(format!("a bug in holdfast: {error}")))??)
        })?;
        for (name, _) in sources {
            store.retire(name)?;
        }
        store.close()?;
        Ok(exit)
    }
}

/// Shows changes on stderr, since the crawl's records may be on stdout.
struct ChangesOnly<'a>(&'a Global);

impl Listener for ChangesOnly<'_> {
    fn report(&mut self, _: &Report) {}

    fn show(&mut self, Definition { name, source, .. }: &Definition, changes: &[Change]) -> bool {
        for line in changes.iter().flat_map(|change| event_lines(name, source, change)) {
            super::log::announce(self.0, &line);
        }
        true
    }
}

fn monitor(name: &str, text: &str, address: SocketAddr) -> Result<Monitor<'static>, Error> {
    let text = text.replace("ADDRESS", &address.to_string());
    let mut source = SourceFile::of_text(&text, Path::new(""), "demo").map_err(Error::Broken)?.source;
    source.fetch.is_demo = true;
    Ok(Monitor { definition: Definition { name: name.into(), source, inputs: Inputs::default() }, file: None })
}

/// An environment in which `host` resolves to `address`.
fn pinned(host: &str, address: SocketAddr) -> WorkerEnvironment {
    WorkerEnvironment { pinned: Some((host.into(), address)), ..WorkerEnvironment::default() }
}
