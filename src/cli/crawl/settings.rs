//! The flags that describe a source.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::value_parser;

use crate::cli::{Error, one_of};
use crate::fetch::zone_of;
use crate::model::address::Zone;
use crate::model::failure::Reason;
use crate::model::retry::Backoff;
use crate::model::scope::{Follow, Pattern, Scope};
use crate::model::units::{parse_duration, parse_size};
use crate::model::url::CanonicalUrl;
use crate::model::verdict::{Allowance, Verify};
use crate::source::{Fetch, Header, Proxy, Retry, Source};

const MAX_CA_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct SettingArgs {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    fetch: FetchArgs,
    #[command(flatten)]
    verdict: VerdictArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scope")]
struct ScopeArgs {
    /// Follow links from list entries too
    #[arg(long, overrides_with = "no_follow")]
    follow: bool,
    /// Fetch only the targets themselves
    #[arg(long)]
    no_follow: bool,
    /// Follow links that match, instead of those under the start URLs' directories
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    include: Vec<Pattern>,
    /// Leave out URLs that match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    exclude: Vec<Pattern>,
    /// Drop this query parameter, beside well-known tracking and session ids
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    strip_param: Vec<String>,
    /// Go at most this many links from a target
    #[arg(long, value_name = "N")]
    max_depth: Option<u32>,
    /// End the job after this many pages
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_pages: Option<u64>,
    /// Follow links even into what looks like an endless trap
    #[arg(long)]
    follow_traps: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fetching")]
struct FetchArgs {
    /// Requests in flight in all [default: 64]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    concurrency: Option<u16>,
    /// Requests in flight on one host [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    per_host: Option<u16>,
    /// Between request starts on one host [default: 250ms, and none on loopback]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// For a whole request, its body included [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| above_zero(parse_duration(text)?))]
    timeout: Option<Duration>,
    /// The largest page, after decompression [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| above_zero(parse_size(text)?))]
    max_body: Option<u64>,
    /// Send 'Name: value' to the targets' origins. Write a secret as '${VARIABLE}', and it is not stored
    #[arg(short = 'H', long)]
    header: Vec<String>,
    /// Its first word is the name looked for in robots.txt [default: holdfast/VERSION]
    #[arg(long, value_name = "TEXT")]
    user_agent: Option<String>,
    #[arg(
        long,
        value_name = "URL",
        help = "An http, https, socks5 or socks5h proxy [default: from http_proxy and the like]"
    )]
    proxy: Option<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Read pages in this encoding, whatever they declare
    #[arg(long, value_name = "LABEL", value_parser = parse_encoding)]
    encoding: Option<String>,
    /// Let a crawl of public hosts reach private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
    /// Do not read robots.txt. For sites that are yours
    #[arg(long)]
    no_robots: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Retries and verdict")]
struct VerdictArgs {
    /// The wait before each retry, or none [default: 5s,1m,5m,15m,1h]
    #[arg(long, value_name = "DURATIONS")]
    backoff: Option<Backoff>,
    /// Exit with 4 rather than wait longer than this for a retry [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_wait: Option<Duration>,
    /// Dead requests that a verified job may have: a count, or a share such as 1% [default: 0]
    #[arg(long, value_name = "N")]
    max_dead: Option<Allowance>,
    /// Report requests that are dead for this reason, but do not count them
    #[arg(long, value_name = "REASON", value_delimiter = ',', value_parser = one_of::<Reason>(), hide_possible_values = true)]
    tolerate: Vec<Reason>,
}

impl SettingArgs {
    pub fn strip_params(&self) -> &[String] {
        &self.scope.strip_param
    }

    pub fn into_source(self, start: Vec<CanonicalUrl>) -> Result<Source, Error> {
        let (retry, verify) = (Retry::default(), Verify::default());
        let VerdictArgs { backoff, max_wait, max_dead, tolerate } = self.verdict;
        Ok(Source {
            scope: self.scope.into_scope(&start),
            fetch: self.fetch.into_fetch(&start)?,
            retry: Retry { backoff: backoff.unwrap_or(retry.backoff), max_wait: max_wait.unwrap_or(retry.max_wait) },
            verify: Verify { max_dead: max_dead.unwrap_or(verify.max_dead), tolerate, ..verify },
            start,
        })
    }
}

impl ScopeArgs {
    fn into_scope(self, start: &[CanonicalUrl]) -> Scope {
        let Self { include, exclude, strip_param: strip_params, max_depth, max_pages, follow_traps, .. } = self;
        let follow = if self.follow {
            Follow::AllSeeds
        } else if self.no_follow || start.is_empty() {
            Follow::Nothing
        } else {
            Follow::StartUrls
        };
        if follow == Follow::Nothing && !self.no_follow && max_depth.is_some_and(|depth| depth > 0) {
            tracing::warn!("--max-depth does nothing here: links in a list's pages are followed only with --follow");
        }
        Scope { follow, include, exclude, strip_params, max_depth, max_pages, follow_traps }
    }
}

impl FetchArgs {
    /// Headers and proxies are parsed here and not by clap, whose errors would quote their secrets.
    fn into_fetch(self, start: &[CanonicalUrl]) -> Result<Fetch, Error> {
        let (default, refuse) = (Fetch::default(), |flag, error| Error::Usage(format!("cannot use {flag}: {error}")));
        let headers = self.header.iter().map(|line| Header::parse(line).map_err(|error| refuse("--header", error)));
        let private_starts = start.iter().filter(|url| zone_of(url.as_url()) != Zone::Public);
        Ok(Fetch {
            concurrency: self.concurrency.map_or(default.concurrency, usize::from),
            per_host: self.per_host.map_or(default.per_host, usize::from),
            delay: self.delay,
            timeout: self.timeout.unwrap_or(default.timeout),
            max_body: self.max_body.unwrap_or(default.max_body),
            robots: !self.no_robots,
            user_agent: self.user_agent.unwrap_or(default.user_agent),
            headers: headers.collect::<Result<_, _>>()?,
            proxy: self.proxy.as_deref().map(Proxy::parse).transpose().map_err(|error| refuse("--proxy", error))?,
            encoding: self.encoding,
            certificates: self.ca_file.as_deref().map(read_certificates).transpose()?,
            allow_private: self.allow_private,
            private_starts: private_starts.map(|url| url.host().into()).collect(),
            is_demo: false,
        })
    }
}

/// Only the certificates: the same file may hold a private key, which must not be stored.
fn read_certificates(path: &Path) -> Result<String, Error> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_CA_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| Error::Usage(format!("cannot read --ca-file {}: {error}", path.display())))?;
    let text = String::from_utf8_lossy(&bytes);
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    Ok(bodies.flat_map(|body| [BEGIN, body, END, "\n"]).collect())
}

fn above_zero<T: Default + PartialEq>(value: T) -> Result<T, String> {
    if value == T::default() { Err("it must be more than zero".into()) } else { Ok(value) }
}

fn parse_encoding(label: &str) -> Result<String, &'static str> {
    let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    encoding
        .map(|encoding| encoding.name().into())
        .ok_or("write a label that browsers know, such as utf-8, gbk or windows-1251")
}
