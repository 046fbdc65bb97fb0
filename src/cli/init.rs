//! `holdfast init`: proposing a source file for a page.

use std::path::PathBuf;

use serde_json::Value;
use tracing::{info, warn};

use super::check::read_page;
use super::crawl::FetchArgs;
use super::exit::{Error, Exit};
use super::global::Global;
use super::print::print_file;
use super::runtime::Runtime;
use crate::crawl::Inspector;
use crate::extract::SamplePage;
use crate::fetch::zone_of;
use crate::model::request::RequestKind;
use crate::model::request_data::NewRequest;
use crate::model::text::{clip, hide_credentials, plain};
use crate::model::units::counted;
use crate::model::url::CanonicalUrl;
use crate::parse::dom::collapse_whitespace;
use crate::propose::{Example, Proposal, propose, quoted, rule_as_toml};
use crate::source::{Format, Next, Rule, Source};

const RECORDS_SHOWN: usize = 5;
const MAX_CELL_CHARS: usize = 32;

const HEADER: &str = "\
# Try it on one page:  holdfast check FILE.toml
# Run it:              holdfast crawl FILE.toml -o records.csv
";

const TEMPLATE: &str = r#"# What a good page looks like, and what to take from it. A page that fails gives
# no records and degrades the job.
[[page]]
name = "page"
# require = ["footer"]            # the page fails without this element
# items = "article"               # one record for each match, instead of one for the page
# empty = ".no-results"           # the element that shows a listing is really empty
# next = "a[rel=next]"            # the listing's next page
# last = ".pager .last"           # the element that shows a page is the last
# total = ".result-count"         # or the number of items in the whole listing

[page.fields]
title = "title"                   # a CSS selector; the text is required
# url = { select = "a@href", type = "url" }
# price = { select = ".price", type = "number", required = false }

# [scope]
# follow = true                   # also follow every link under the start URL

# [fetch]
# delay = "1s"
# headers = { Authorization = "Bearer ${TOKEN}" }
"#;

/// Propose a source file for a page: its list, fields, paging and checks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast init https://example.com/offers > offers.toml
  holdfast init https://example.com/offers --example price=19.99 --example title=Lamp
  holdfast init https://example.com/offers --file page.html")]
pub struct Args {
    /// The page to start from. Without it, a template is printed
    url: Option<String>,
    /// Read the page from this file, and fetch nothing
    #[arg(long, value_name = "PAGE")]
    file: Option<PathBuf>,
    /// A value that the page shows, and the name of its field. Give all examples from one item
    #[arg(long, value_name = "NAME=VALUE")]
    example: Vec<Example>,
    #[command(flatten)]
    fetch: FetchArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let typed = self.url.as_deref().unwrap_or("https://example.com/");
        let mut source = Source::default();
        self.fetch.clone().apply(&mut source)?;
        let url = CanonicalUrl::typed(typed.trim(), &[])
            .map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(typed))))?;
        let url = if source.needs_browser() { url.with_route_in(typed) } else { url };
        source.start = vec![url.clone().into()];
        let proposal = match (&self.file, &self.url) {
            (Some(path), _) => {
                let page = SamplePage::new(url.clone(), &read_page(path, source.fetch.max_body)?, "", false, &source);
                self.propose(&page, &source)?
            }
            (None, Some(_)) => self.fetch_and_propose(&mut source, global)?,
            (None, None) => return print_file(&template(&url), global.json).map(|()| Exit::Done),
        };
        let text = match &proposal.rule {
            Some(rule) => source_text(rule, &proposal, &source),
            None => template(&url),
        };
        print_file(&text, global.json)?;
        log_result(&proposal, &source);
        Ok(Exit::Done)
    }

    /// A page that cannot be used is an error only if the user has given examples from it.
    fn without_a_page(&self, why: &str) -> Result<Proposal, Error> {
        if !self.example.is_empty() {
            return Err(Error::Usage(format!("cannot propose a rule for the page: {why}")));
        }
        Ok(Proposal { warnings: vec![format!("The page cannot be used: {why}.")], ..Proposal::default() })
    }

    fn propose(&self, page: &SamplePage, source: &Source) -> Result<Proposal, Error> {
        propose(page, source, &self.example).or_else(|why| self.without_a_page(&why))
    }

    fn fetch_and_propose(&self, source: &mut Source, global: &Global) -> Result<Proposal, Error> {
        source.trust_private_hosts(None, zone_of);
        // With a rule, a body of any type is downloaded.
        let fetching = Source { rules: vec![Rule::default()], ..source.clone() };
        let first = NewRequest::plain(source.start[0].url.clone(), RequestKind::Start);
        let inspector = Inspector::new(fetching, &global.environment([&*source]), None, &first)?;
        let runtime = Runtime::new()?;
        let (page, mut next) = match runtime.wait(inspector.sample(first)) {
            Ok(fetched) => fetched,
            Err(failure) => return self.without_a_page(&format!("{} ({})", failure.reason, failure.detail)),
        };
        let mut proposal = self.propose(&page, source)?;
        match &mut proposal.rule {
            Some(rule) if next.is_some() && rule.is_listing() && rule.format != Format::Html => {
                rule.next = Some(Next::Header { name: "link".into(), slot: None });
                proposal.warnings.retain(|warning| !warning.contains("`next`"));
            }
            Some(rule) if !matches!(rule.next, Some(Next::Click(_))) => {
                next = proposal.trial.next.as_ref().map(|it| it.url.clone());
            }
            _ => next = None,
        }
        if let Some(url) = next.filter(|url| url.host() == page.url.host()) {
            match runtime.wait(inspector.sample(NewRequest::plain(url.clone(), RequestKind::Start))) {
                Ok((second, _)) => proposal.try_second_page(&second, source),
                Err(failure) => {
                    proposal.warnings.push(format!("The second page, {url}, cannot be fetched: {}.", failure.detail));
                }
            }
        }
        Ok(proposal)
    }
}

fn template(url: &CanonicalUrl) -> String {
    format!("{HEADER}\nstart = [{}]\n\n{TEMPLATE}", quoted(url.as_str()))
}

fn source_text(rule: &Rule, proposal: &Proposal, source: &Source) -> String {
    let mut parts = vec![HEADER.into()];
    let notes: Vec<_> = proposal
        .warnings
        .iter()
        .chain(&proposal.tips)
        .map(|note| format!("# {}\n", plain(note).replace('\n', " ")))
        .collect();
    parts.extend((!notes.is_empty()).then(|| notes.concat()));
    parts.push(format!("start = [{}]\n", quoted(source.start[0].url.as_str())));
    parts.push(rule_as_toml(rule, proposal));
    let fetch = &source.fetch;
    let has_more = !fetch.headers.is_empty() || fetch.proxy.is_some() || fetch.certificates.is_some();
    let settings = [
        fetch.browser.then(|| "browser = true\n".into()),
        fetch.wait_for.as_ref().map(|selector| format!("wait_for = {}\n", quoted(selector.as_str()))),
        fetch.encoding.as_ref().map(|name| format!("encoding = {}\n", quoted(name))),
        fetch.user_agent.as_ref().map(|name| format!("user_agent = {}\n", quoted(name))),
        (!fetch.robots).then(|| "robots = false\n".into()),
        has_more.then(|| "# Add the `headers`, `proxy` or `ca_file` that were given as flags.\n".into()),
    ];
    let settings: String = settings.into_iter().flatten().collect();
    parts.extend((!settings.is_empty()).then(|| format!("[fetch]\n{settings}")));
    parts.join("\n")
}

/// Shows some records as a table, and what else there is to say.
fn log_result(proposal: &Proposal, source: &Source) {
    let records = &proposal.trial.records;
    if proposal.rule.is_none() {
        warn!("there is nothing to propose for this page, so this is a template; --example NAME=VALUE may help");
    } else {
        info!("the proposed rule gives {} on this page:", counted(records.len() as u64, "record"));
    }
    let own_keys = source.own_keys();
    let cell = |value: &Value| {
        let text = value
            .as_str()
            .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, collapse_whitespace);
        clip(&own_keys.mask(&text), MAX_CELL_CHARS).into_owned()
    };
    let mut rows: Vec<Vec<_>> = records.first().map(|first| first.keys().cloned().collect()).into_iter().collect();
    rows.extend(records.iter().take(RECORDS_SHOWN).map(|record| record.values().map(cell).collect()));
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column).unwrap_or(0)));
        info!("  {}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
    for tip in &proposal.tips {
        info!("{tip}");
    }
    for warning in &proposal.warnings {
        warn!("{warning}");
    }
}
