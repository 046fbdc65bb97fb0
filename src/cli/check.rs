//! `holdfast check`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::exit::{Error, Exit};
use super::global::Global;
use super::print::{Out, print};
use super::runtime::Runtime;
use crate::crawl::open_list;
use crate::crawl::{CheckReport, Inspection, Inspector};
use crate::fetch::CookieFile;
use crate::model::failure::{Failure, Reason};
use crate::model::mask::{OwnKeys, is_shown_as, mask_keys_in_json};
use crate::model::omission::Omission;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, RequestMeta};
use crate::model::text::{clip, hide_credentials};
use crate::model::units::counted;
use crate::model::url::CanonicalUrl;
use crate::model::verdict::Verify;
use crate::source::{SourceFile, unknown};

const RECORDS_SHOWN: usize = 20;

/// Try a source file's rules on one page, and show each check and the records. It stores nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast check offers.toml\n  holdfast check offers.toml --file page.html --rule offer"
)]
pub struct Args {
    /// The source file whose rules to try
    #[arg(value_name = "SOURCE.toml")]
    source: PathBuf,
    /// The URL of the page to fetch. With --file, the URL that the file came from [default: the source's first URL]
    #[arg(long)]
    url: Option<String>,
    /// Read the page from this file instead of fetching it
    #[arg(long, value_name = "PAGE")]
    file: Option<PathBuf>,
    /// Apply this rule [default: the first that matches the URL]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let mut file = SourceFile::load(&self.source).map_err(Error::Usage)?;
        let page = self.page(&file)?;
        let limit = file.source.fetch.max_body;
        // A monitor skips an invalid item. Without `watch` the page fails instead, and the check names the field.
        file.source.watch = None;
        let verify = file.source.verify.clone();
        let mut own_keys = file.source.own_keys();
        own_keys.add_url(page.url.as_str());
        let has_rules = !file.source.rules.is_empty();
        file.source.trust_private_hosts([&page.url].into_iter(), crate::fetch::zone_of);
        let cookies = file.cookies.as_deref().map(CookieFile::read).transpose().map_err(Error::Usage)?;
        let environment = global.environment([&file.source]);
        let inspector = Inspector::new(file.source, &environment, cookies, &page)?;

        let mut inspection = if let Some(path) = &self.file {
            let mut body = Vec::new();
            let read = std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut body));
            read.map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))?;
            inspector.read_file(page, body)
        } else {
            let url = page.url.clone();
            match Runtime::new()?.wait(inspector.fetch(page)) {
                Ok(download) => inspector.read(download),
                Err(failure) => Inspection { url, rule: None, findings: CheckReport::default(), result: Err(failure) },
            }
        };
        if has_rules && inspection.rule.is_none() && inspection.result.is_ok() {
            inspection.result =
                Err(Failure::new(Reason::NoRule, "no rule matches it; try another --url, or name one with --rule"));
        }
        for check in &mut inspection.findings.checks {
            check.detail = own_keys.mask_echoes(&check.detail);
        }
        print(|out| {
            if global.json {
                out.unmasked_json(&as_json(&inspection, &verify, &own_keys))
            } else {
                show(out, &inspection, &verify, &own_keys, global)
            }
        })
        .or_else(Error::unless_closed_pipe)?;
        Ok(if is_passed(&inspection, &verify) { Exit::Done } else { Exit::Degraded })
    }

    /// The request to check: that for `--url`, or else the source's first start URL or list entry.
    fn page(&self, file: &SourceFile) -> Result<NewRequest, Error> {
        let source = &file.source;
        let mut starts = source.seeds().filter(|seed| seed.kind == RequestKind::Start);
        let typed = |text: &str| {
            CanonicalUrl::typed(text, &source.scope.strip_params)
                .map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(text))))
        };
        let listed = || {
            let Some((path, options)) = file.lists.first() else { return Ok(None) };
            let mut lines = open_list(Some(path), options, source).map_err(Error::Usage)?.lines.flatten();
            Ok::<_, Error>(lines.find_map(|line| Some(NewRequest::plain(line.url.ok()?, RequestKind::Listed))))
        };
        let named = match self.url.as_deref().map(typed).transpose()? {
            Some(url) => {
                let start = starts.find(|start| is_shown_as(start.url.as_str(), url.as_str()));
                Some(start.unwrap_or(NewRequest::plain(url, RequestKind::Linked)))
            }
            None => match starts.next() {
                Some(start) => Some(start),
                None => listed()?,
            },
        };
        let mut page = match named {
            Some(page) => page,
            None if self.file.is_some() => NewRequest::plain(typed("https://page.invalid/")?, RequestKind::Linked),
            None => {
                return Err(Error::Usage(
                    "the source has no start URL or list; give a page with --url or --file".into(),
                ));
            }
        };
        // A file without --url has no address to match, so a source's only rule applies to it.
        let only =
            source.rules.first().filter(|_| self.url.is_none() && self.file.is_some() && source.rules.len() == 1);
        if let Some(name) = self.rule.as_ref().or(only.map(|rule| &rule.name)) {
            let known: Vec<_> = source.rules.iter().map(|rule| rule.name.as_str()).collect();
            if source.rule(name).is_none() {
                return Err(Error::Usage(unknown("rule", name, &known)));
            }
            page.meta = Some(Arc::new(RequestMeta { rule: Some(name.clone()), ..RequestMeta::default() }));
        }
        Ok(page)
    }
}

/// The page's records as JSON. Those of a failed page are included, though a crawl would keep none of them.
fn records(inspection: &Inspection) -> impl Iterator<Item = &str> {
    let records = match &inspection.result {
        Ok(page) => &page.records,
        Err(_) => &inspection.findings.records,
    };
    records.iter().map(|record| record.fields.as_str())
}

fn omissions(inspection: &Inspection) -> &[Omission] {
    inspection.result.as_ref().map_or(&[], |page| &page.omissions)
}

/// The first of the page's omissions that would degrade a job.
fn first_loss<'a>(inspection: &'a Inspection, verify: &Verify) -> Option<&'a Omission> {
    omissions(inspection).iter().find(|omission| omission.loss.degrades() && !verify.tolerates(omission.loss))
}

fn is_passed(inspection: &Inspection, verify: &Verify) -> bool {
    inspection.result.is_ok() && first_loss(inspection, verify).is_none()
}

fn as_json(inspection: &Inspection, verify: &Verify, own_keys: &OwnKeys) -> Value {
    let loss = first_loss(inspection, verify);
    let page = inspection.result.as_ref().ok();
    let failure = inspection.result.as_ref().err();
    let details = page.into_iter().flat_map(|page| &page.records).flat_map(|record| &record.detail);
    let mut report = json!({
        "url": inspection.url,
        "rule": inspection.rule,
        "passed": is_passed(inspection, verify),
        "reason": failure.map(|failure| failure.reason.to_string()).or(loss.map(|loss| loss.loss.to_string())),
        "error": failure.map(|failure| &failure.detail).or(loss.map(|loss| &loss.detail)),
        "omissions": omissions(inspection),
        "checks": inspection.findings.checks,
    });
    mask_keys_in_json(&mut report);
    let new_requests = page.into_iter().flat_map(|page| &page.new_requests).chain(details);
    report["records"] = records(inspection).filter_map(|fields| serde_json::from_str::<Value>(fields).ok()).collect();
    report["links"] = new_requests.map(|new_request| new_request.url.as_str()).collect();
    own_keys.mask_json(&mut report);
    report
}

fn show(
    out: &mut Out,
    inspection: &Inspection,
    verify: &Verify,
    own_keys: &OwnKeys,
    global: &Global,
) -> Result<(), Error> {
    let Inspection { url, rule, findings, result } = inspection;
    out.line(rule.as_ref().map_or(url.to_string(), |rule| format!("{url}, by rule `{rule}`")))?;
    let mark = |passed| if passed { "  ok" } else { "  FAILED" }.into();
    out.table(findings.checks.iter().map(|check| [mark(check.passed), check.name.clone(), check.detail.clone()]))?;
    let count = records(inspection).count();
    let shown = if global.verbose > 0 { usize::MAX } else { RECORDS_SHOWN };
    if count > 0 {
        out.line("")?;
    }
    for fields in records(inspection).take(shown) {
        out.unmasked_line(clip(&own_keys.mask(fields), if global.verbose > 0 { usize::MAX } else { 1000 }))?;
    }
    if count > shown {
        out.line(format!("and {} more; -v shows them all", count - shown))?;
    }
    out.line("")?;
    let mut by_loss = BTreeMap::new();
    for omission in omissions(inspection) {
        by_loss.entry(omission.loss).or_insert((0, &omission.detail)).0 += omission.count;
    }
    for (loss, (count, detail)) in by_loss {
        out.line(format!("{}: {detail}", loss.describe(count)))?;
    }
    out.line(match (result, first_loss(inspection, verify)) {
        (Ok(_), Some(omission)) => {
            format!(
                "failed as {}: a crawl would keep this page's records, but the job would be degraded",
                omission.loss
            )
        }
        (Ok(page), None) => {
            let further =
                page.new_requests.len() + page.records.iter().filter(|record| record.detail.is_some()).count();
            format!(
                "passed: {}, and {} to fetch",
                counted(count as u64, "record"),
                counted(further as u64, "more page")
            )
        }
        (Err(failure), _) => format!("failed as {}: {}", failure.reason, failure.detail),
    })
}
