//! `holdfast check`: trying rules on one page.
//!
//! It settles which request to make and, by `rule_choice`, which rule reads it. An `Inspector` then fetches and reads
//! the page as a crawl would, and `report` shows the result.

mod report;
mod rule_choice;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::crawl::{FetchArgs, RuleArgs};
use super::exit::{Error, Exit};
use super::global::Global;
use super::print::print;
use super::runtime::Runtime;
use crate::crawl::{CheckReport, Inspection, Inspector, open_list};
use crate::fetch::CookieFile;
use crate::model::failure::{Failure, Reason};
use crate::model::mask::is_shown_as;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, RequestMeta};
use crate::model::text::hide_credentials;
use crate::model::url::{CanonicalUrl, route};
use crate::source::{Source, SourceFile, unknown};

/// Try rules on one page, and show each check and the records. It stores nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast check https://shop.example/offers --items article --field title=h2
  holdfast check offers.toml
  holdfast check offers.toml --file page.html --rule offer")]
pub struct Args {
    /// The source file whose rules to try, or the URL of a page to try --items and --field on
    #[arg(value_name = "SOURCE.toml|URL", required_unless_present_any = ["url", "file"])]
    target: Option<PathBuf>,
    /// The URL of the page to fetch. With --file, the URL that the file came from [default: the source's first URL]
    #[arg(long)]
    url: Option<String>,
    /// Read the page from this file instead of fetching it
    #[arg(long, value_name = "PAGE")]
    file: Option<PathBuf>,
    /// Apply this rule [default: the one that a crawl would use]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    #[command(flatten)]
    fields: RuleArgs,
    #[command(flatten)]
    fetch: FetchArgs,
}

/// The page to check, as the user has named it.
struct Target {
    url: Option<String>,
    file: Option<PathBuf>,
    rule: Option<String>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (mut file, target) = self.into_source()?;
        let mut page = target.request(&file)?;
        // A monitor skips an invalid item. Without `watch` the page fails instead, and the check names the field.
        file.source.watch.take_if(|_| !file.source.rules.is_empty());
        file.source.trust_private_hosts(Some(&page.url), crate::fetch::zone_of);
        let source = file.source;
        let mut own_keys = source.own_keys();
        own_keys.add_url(page.url.as_str());
        let cookies = file.cookies.as_deref().map(CookieFile::read).transpose().map_err(Error::Usage)?;
        let inspector = Inspector::new(source.clone(), &global.environment([&source]), cookies, &page)?;
        let runtime = Runtime::new()?;
        if page.meta.is_none() && target.url.is_some() {
            page = target.with_its_rule(page, &source, &inspector, &runtime)?;
        }

        let mut inspection = if let Some(path) = &target.file {
            inspector.read_file(page, read_page(path, source.fetch.max_body)?)
        } else {
            let url = page.url.clone();
            match runtime.wait(inspector.fetch(page)) {
                Ok(download) => inspector.read(download),
                Err(failure) => Inspection { url, rule: None, findings: CheckReport::default(), result: Err(failure) },
            }
        };
        if !source.rules.is_empty() && inspection.rule.is_none() && inspection.result.is_ok() {
            inspection.result =
                Err(Failure::new(Reason::NoRule, "no rule matches it; try another --url, or name one with --rule"));
        }
        for check in &mut inspection.findings.checks {
            check.detail = own_keys.mask_echoes(&check.detail);
        }
        print(|out| {
            if global.json {
                out.unmasked_json(&report::as_json(&inspection, &source.verify, &own_keys))
            } else {
                report::show(out, &inspection, &source.verify, &own_keys, global)
            }
        })
        .or_else(Error::unless_closed_pipe)?;
        Ok(if report::is_passed(&inspection, &source.verify) { Exit::Done } else { Exit::Degraded })
    }

    /// Reads the source file, if there is one, and lays the flags over it.
    fn into_source(self) -> Result<(SourceFile, Target), Error> {
        let Self { target, mut url, file: page_file, rule, fields, fetch } = self;
        let mut file = SourceFile::default();
        match target {
            Some(path) if !is_a_url(&path) => file = SourceFile::load(&path).map_err(Error::Usage)?,
            Some(_) if url.is_some() => return Err(Error::Usage("there are two URLs; leave out --url".into())),
            Some(text) => url = Some(text.to_string_lossy().into_owned()),
            None => {}
        }
        fields.apply(&mut file.source)?;
        fetch.apply(&mut file.source)?;
        Ok((file, Target { url, file: page_file, rule }))
    }
}

impl Target {
    /// The request to check: that for `--url`, or else the source's first start URL or list entry.
    fn request(&self, file: &SourceFile) -> Result<NewRequest, Error> {
        let source = &file.source;
        // A file without --url has no address to match, so a source's only rule applies to it.
        let only =
            source.rules.first().filter(|_| self.url.is_none() && self.file.is_some() && source.rules.len() == 1);
        let rule = self.rule.as_deref().or(only.map(|rule| rule.name.as_str()));
        let mut page = match (&self.url, &self.file) {
            (Some(text), _) => request_for(text, source)?,
            (None, _) if let Some(first) = first_page(file)? => first,
            (None, Some(_)) => request_for("https://page.invalid/", source)?,
            (None, None) => {
                return Err(Error::Usage(
                    "the source has no start URL or list; give a page with --url or --file".into(),
                ));
            }
        };
        if let Some(name) = rule {
            let known: Vec<_> = source.rules.iter().map(|rule| rule.name.as_str()).collect();
            if source.rule(name).is_none() {
                return Err(Error::Usage(unknown("rule", name, &known)));
            }
            page.meta = Some(for_rule(name));
        }
        Ok(page)
    }

    /// The request as a crawl would make it, which may be for a rule that has no `match`.
    fn with_its_rule(
        &self,
        page: NewRequest,
        source: &Source,
        inspector: &Inspector,
        runtime: &Runtime,
    ) -> Result<NewRequest, Error> {
        let candidates = rule_choice::candidates(source, &page.url);
        match candidates[..] {
            [only] if only.is_named_only => return Ok(NewRequest { meta: Some(for_rule(&only.name)), ..page }),
            [] | [_] => return Ok(page),
            _ => {}
        }
        let found = match self.file {
            Some(_) => None,
            None => runtime.wait(rule_choice::request_from_start_page(inspector, source, &page.url)),
        };
        found.ok_or_else(|| Error::Usage(rule_choice::explain_doubt(&page.url, &candidates)))
    }
}

fn is_a_url(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let could_be_a_file = argument.exists() || text.to_ascii_lowercase().ends_with(".toml");
    text.contains("://") || !could_be_a_file && CanonicalUrl::typed(&text, &[]).is_ok_and(|url| url.has_real_host())
}

/// The request for a URL that the user has typed. If it is a start URL, it has that one's body.
fn request_for(text: &str, source: &Source) -> Result<NewRequest, Error> {
    let url = match CanonicalUrl::typed(text, &source.scope.strip_params) {
        Ok(url) if source.needs_browser() && route(text).is_some() => Ok(url.with_route_in(text)),
        _ => source.read_seed(text),
    };
    let url = url.map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(text))))?;
    let start =
        source.seeds().find(|seed| seed.kind == RequestKind::Start && is_shown_as(seed.url.as_str(), url.as_str()));
    Ok(start.unwrap_or(NewRequest::plain(url, RequestKind::Linked)))
}

fn first_page(file: &SourceFile) -> Result<Option<NewRequest>, Error> {
    if let Some(seed) = file.source.first_seed().filter(|seed| seed.kind != RequestKind::Sitemap) {
        return Ok(Some(seed));
    }
    let Some((path, options)) = file.lists.first() else { return Ok(None) };
    let mut lines = open_list(Some(path), options, &file.source).map_err(Error::Usage)?.lines.flatten();
    Ok(lines.find_map(|line| Some(NewRequest::plain(line.url.ok()?, RequestKind::Listed))))
}

fn for_rule(name: &str) -> Arc<RequestMeta> {
    Arc::new(RequestMeta { rule: Some(name.into()), ..RequestMeta::default() })
}

pub fn read_page(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut body));
    read.map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))?;
    Ok(body)
}
