//! `holdfast demo`.

use super::crawl::{Plan, RunArgs};
use super::{Error, Exit, Global, Signals};
use crate::crawl::{Feedstock, Local};
use crate::demo::{HOST, serve};
use crate::model::scope::{Follow, Scope};
use crate::model::url::CanonicalUrl;
use crate::source::{Fetch, Retry, Source};

/// Crawl a built-in shop that misbehaves like a real one. It needs no network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast demo -o shop.csv")]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, global: &Global, signals: &Signals) -> Result<Exit, Error> {
        let address = serve().map_err(|error| Error::Broken(format!("cannot serve the demo on loopback: {error}")))?;
        let start =
            CanonicalUrl::typed(&format!("http://{HOST}/"), &[]).map_err(|error| Error::Broken(error.to_string()))?;
        let source = Source {
            start: vec![start.into()],
            scope: Scope { follow: Follow::StartUrls, ..Scope::default() },
            fetch: Fetch { per_host: 4, is_demo: true, ..Fetch::default() },
            retry: Retry { backoff: "1s,1s,1s,1s,2s,2s,2s,2s".parse().map_err(Error::Broken)?, ..Retry::default() },
            ..Source::default()
        };
        tracing::info!("This shop has failing pages, a rate limit, a broken link and an endless calendar.");
        tracing::info!("Kill the crawl whenever you like, even with kill -9, and run it again.");
        let local = Local { pinned: Some((HOST.into(), address)), ..Local::default() };
        let output = self.run.output.resolve(global, &[])?;
        Plan { name: "demo".into(), source, feedstock: Feedstock::default(), cookies: None, local, output }
            .run(&self.run, global, signals)
    }
}
