//! The flags that describe a source. Each overrides the source file, if there is one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cli::exit::Error;
use crate::cli::parsers::{at_least, between, one_of};
use crate::model::retry::Backoff;
use crate::model::scope::{Follow, Pattern, Scope};
use crate::model::units::{above_zero, parse_duration, parse_size};
use crate::model::verdict::{Allowance, Problem};
use crate::source::{
    Field, FieldType, Files, Header, PAGE_URL, Preset, Proxy, Rule, Selector, Source, parse_encoding,
    read_certificates, unknown,
};

#[derive(clap::Args)]
pub struct SettingArgs {
    #[command(flatten)]
    rule: RuleArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    fetch: FetchArgs,
    /// Save every response as WARC files in this directory, with the images, styles and scripts of each page
    #[arg(long, value_name = "DIR", help_heading = "Fetching")]
    warc: Option<PathBuf>,
    /// With an archive, write only a short revisit record for what this source's earlier archives hold
    #[arg(long, help_heading = "Fetching")]
    dedupe: bool,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    verdict: VerdictArgs,
}

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Extraction", group(clap::ArgGroup::new("fields").multiple(true)))]
pub struct RuleArgs {
    /// Read each page as an article or a product, with no selectors. --field adds to their fields
    #[arg(long, value_name = "KIND", value_parser = one_of::<Preset>(), conflicts_with = "items", group = "fields")]
    extract: Option<Preset>,
    /// Make a record of each element that matches, instead of one for the page
    #[arg(long, value_name = "SELECTOR", value_parser = parse_elements, requires = "field")]
    items: Option<Selector>,
    /// Extract a field, such as title=h2. A type follows a colon (url:url=a@href), and ? makes the field optional
    /// ('price:number?=.price')
    #[arg(long, value_name = "NAME=SELECTOR", value_parser = parse_field, group = "fields")]
    field: Vec<Field>,
    /// The fields that identify a record. _url stands for the URL of its page [default: url]
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "fields")]
    key: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
pub struct FileArgs {
    /// Save files in this directory: those of --files-match and of file fields, and each article as Markdown. With
    /// none of those, save whatever is not a page [default: files]
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
    /// Save every URL that matches and that the crawl meets, as a link or as a picture, on any host
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    files_match: Vec<Pattern>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scope")]
struct ScopeArgs {
    /// Also follow links on the pages that a list names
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
    /// Remove this query parameter from URLs. Well-known tracking and session ids are removed already
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    strip_param: Vec<String>,
    /// Go at most this many links from a target
    #[arg(long, value_name = "N", value_parser = at_least(0_u32))]
    max_depth: Option<u32>,
    /// End the job after this many pages
    #[arg(long, value_name = "N", value_parser = at_least(1_u64))]
    max_pages: Option<u64>,
    /// Follow links even into what looks like an endless trap
    #[arg(long)]
    follow_traps: bool,
}

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Fetching")]
pub struct FetchArgs {
    /// The most requests at once, over all hosts [default: 64]
    #[arg(long, value_name = "N", value_parser = between(1_u16, 10_000))]
    concurrency: Option<u16>,
    /// The most requests at once to one host [default: 2]
    #[arg(long, value_name = "N", value_parser = between(1_u16, 10_000))]
    per_host: Option<u16>,
    /// The time between the starts of two requests to one host [default: 250ms, and none on loopback]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// The time limit for a request, including the download of its body [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| above_zero(parse_duration(text)?))]
    timeout: Option<Duration>,
    /// The size limit for a page, after decompression [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| above_zero(parse_size(text)?))]
    max_body: Option<u64>,
    /// Send 'Name: value' to the targets' origins. Write a secret as '${VARIABLE}', and it is not stored
    #[arg(short = 'H', long)]
    header: Vec<String>,
    /// The User-Agent header. Its first word is the name to look for in robots.txt [default: holdfast/VERSION]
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
    /// Do not read robots.txt. Use this only on your own sites
    #[arg(long)]
    no_robots: bool,
    /// Render pages in Chromium, which is found on the PATH or named in `HOLDFAST_CHROMIUM`
    #[arg(long)]
    browser: bool,
    /// With --browser, wait for this element before reading the page
    #[arg(long, value_name = "SELECTOR", value_parser = parse_elements)]
    wait_for: Option<Selector>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Retries and verdict")]
struct VerdictArgs {
    /// The wait before each retry, or none [default: 5s,1m,5m,15m,1h]
    #[arg(long, value_name = "DURATIONS")]
    backoff: Option<Backoff>,
    /// The longest wait for a retry. If the next one is further off, exit with code 4 [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_wait: Option<Duration>,
    /// How many requests may fail for good before the job is degraded: a count, or a share such as 1% [default: 0]
    #[arg(long, value_name = "N")]
    max_dead: Option<Allowance>,
    /// Do not degrade the job for failures or omissions with this reason. They are still reported
    #[arg(long, value_name = "REASON", value_delimiter = ',', value_parser = one_of::<Problem>(), hide_possible_values = true)]
    tolerate: Vec<Problem>,
}

impl SettingArgs {
    /// Lays over `source` those flags that decide how a URL is read.
    pub fn apply_to_urls(&self, source: &mut Source) {
        set_list(&mut source.scope.strip_params, self.scope.strip_param.clone());
        source.fetch.browser |= self.fetch.browser;
    }

    /// Lays the flags over `source`. If a target is a URL, as `has_url` says, links are followed by default.
    pub fn apply(self, source: &mut Source, has_url: bool) -> Result<(), Error> {
        self.apply_to_urls(source);
        let VerdictArgs { backoff, max_wait, max_dead, tolerate } = self.verdict;
        set(&mut source.retry.backoff, backoff);
        set(&mut source.retry.max_wait, max_wait);
        set(&mut source.verify.max_dead, max_dead);
        set_list(&mut source.verify.tolerate, tolerate);
        self.rule.apply(source)?;
        let may_go_deeper = !source.rules.iter().all(|rule| rule.next.is_none() && rule.links.is_empty());
        self.scope.apply(&mut source.scope, has_url, may_go_deeper);
        if let Some(dir) = &self.warc {
            source.archive.get_or_insert_default().dir = absolute_dir(dir, "--warc")?;
        }
        if self.dedupe {
            let no_archive = || Error::Usage("--dedupe is for an archive; add --warc DIR".into());
            source.archive.as_mut().ok_or_else(no_archive)?.dedupe = true;
        }
        self.files.apply(source)?;
        self.fetch.apply(source)
    }
}

impl FileArgs {
    pub fn names_a_folder(&self) -> bool {
        self.files.is_some()
    }

    /// Call it once the source has its rules, since a file field needs a folder.
    pub fn apply(self, source: &mut Source) -> Result<(), Error> {
        let needs_folder = source.files.is_none() && (!self.files_match.is_empty() || source.has_file_fields());
        if let Some(dir) = self.files.or(needs_folder.then(|| Files::DEFAULT_DIR.into())) {
            let dir = absolute_dir(&dir, "--files")?;
            let files = source.files.get_or_insert_with(|| Files::new(&dir));
            files.dir = dir;
        }
        if let Some(files) = &mut source.files {
            set_list(&mut files.patterns, self.files_match);
        }
        Ok(())
    }
}

impl RuleArgs {
    pub fn apply(self, source: &mut Source) -> Result<(), Error> {
        let RuleArgs { extract, items, field: mut fields, key } = self;
        if let Some(preset) = extract {
            fields = preset.fields_with(fields);
        }
        let is_known = |name: &&String| *name == PAGE_URL || fields.iter().any(|field| field.name == **name);
        if let Some(twice) =
            fields.iter().find(|field| fields.iter().filter(|other| other.name == field.name).count() > 1)
        {
            return Err(Error::Usage(format!("--field {} is given twice; give each field its own name", twice.name)));
        }
        if let Some(unknown) = key.iter().find(|name| !is_known(name)) {
            return Err(Error::Usage(format!(
                "--key {unknown} does not name a --field; use the name of a field, or {PAGE_URL}"
            )));
        }
        if !fields.is_empty() {
            source.rules = vec![Rule { name: "page1".into(), extract, items, key, fields, ..Rule::default() }];
        }
        Ok(())
    }
}

/// The folder that `flag` names, as it is stored.
pub fn absolute_dir(given: &Path, flag: &str) -> Result<PathBuf, Error> {
    let dir = std::path::absolute(given).map_err(|error| Error::Usage(format!("cannot use {flag}: {error}")))?;
    if dir.to_str().is_none() {
        return Err(Error::Usage(format!("cannot use {flag}: its path is not UTF-8; choose another")));
    }
    Ok(dir.components().collect())
}

/// Overrides a setting if its flag was given.
fn set<T>(setting: &mut T, flag: Option<impl Into<T>>) {
    if let Some(value) = flag {
        *setting = value.into();
    }
}

fn set_list<T>(setting: &mut Vec<T>, flags: Vec<T>) {
    if !flags.is_empty() {
        *setting = flags;
    }
}

impl ScopeArgs {
    fn apply(self, scope: &mut Scope, has_url: bool, has_own_links: bool) {
        scope.follow = match (self.follow, self.no_follow) {
            (true, _) => Follow::AllSeeds,
            (_, true) => Follow::Nothing,
            _ if has_url => Follow::StartUrls,
            _ => scope.follow,
        };
        if scope.follow == Follow::Nothing
            && !self.no_follow
            && !has_own_links
            && self.max_depth.is_some_and(|depth| depth > 0)
        {
            tracing::warn!("--max-depth does nothing here: links in these pages are followed only with --follow");
        }
        set_list(&mut scope.include, self.include);
        set_list(&mut scope.exclude, self.exclude);
        set(&mut scope.max_depth, self.max_depth);
        set(&mut scope.max_pages, self.max_pages);
        scope.follow_traps |= self.follow_traps;
    }
}

impl FetchArgs {
    /// Headers and proxies are parsed here and not by clap, whose errors would quote their secrets.
    pub fn apply(self, source: &mut Source) -> Result<(), Error> {
        let fetch = &mut source.fetch;
        let refuse = |flag, error| Error::Usage(format!("cannot use {flag}: {error}"));
        let headers = self.header.iter().map(|line| Header::parse(line).map_err(|error| refuse("--header", error)));
        let headers = headers.collect::<Result<Vec<_>, _>>()?;
        fetch.headers.retain(|old| !headers.iter().any(|new| new.has_name_of(old)));
        fetch.headers.extend(headers);
        set(&mut fetch.concurrency, self.concurrency);
        set(&mut fetch.per_host, self.per_host);
        set(&mut fetch.delay, self.delay);
        set(&mut fetch.timeout, self.timeout);
        set(&mut fetch.max_body, self.max_body);
        set(&mut fetch.user_agent, self.user_agent);
        set(&mut fetch.encoding, self.encoding);
        if let Some(proxy) = &self.proxy {
            fetch.proxy = Some(Proxy::parse(proxy).map_err(|error| refuse("--proxy", error))?);
        }
        let certificates = self.ca_file.as_deref().map(read_certificates).transpose().map_err(Error::Usage)?;
        set(&mut fetch.certificates, certificates);
        set(&mut fetch.wait_for, self.wait_for);
        fetch.robots &= !self.no_robots;
        fetch.browser |= self.browser;
        fetch.allow_private |= self.allow_private;
        if source.fetch.wait_for.is_some() && !source.needs_browser() {
            return Err(Error::Usage("--wait-for is for rendered pages; add --browser".into()));
        }
        Ok(())
    }
}

fn parse_elements(text: &str) -> Result<Selector, String> {
    let selector = parse_selector(text)?;
    if !selector.takes_elements() {
        return Err("it must select elements, not attributes or text".into());
    }
    Ok(selector)
}

fn parse_selector(text: &str) -> Result<Selector, String> {
    let selector: Selector = text.parse()?;
    if selector.is_json() {
        return Err("a flag cannot select from JSON; write a rule in a source file instead".into());
    }
    Ok(selector)
}

fn parse_field(text: &str) -> Result<Field, String> {
    let is_name = |name: &str| !name.is_empty() && !name.starts_with('_') && !name.contains('[');
    let (name, selector) =
        text.split_once('=').filter(|(name, _)| is_name(name)).ok_or("write NAME=SELECTOR, such as title=h2")?;
    let (name, is_required) = name.strip_suffix('?').map_or((name, true), |name| (name, false));
    let (name, kind) = name.split_once(':').unwrap_or((name, "text"));
    let kind = kind.parse().map_err(|_| unknown("type", kind, <FieldType as strum::VariantNames>::VARIANTS))?;
    Ok(Field { kind, is_required, ..Field::text(name.trim(), parse_selector(selector)?) })
}
