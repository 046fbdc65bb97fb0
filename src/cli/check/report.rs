//! Showing what checking a page has found.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cli::exit::Error;
use crate::cli::global::Global;
use crate::cli::print::Out;
use crate::crawl::Inspection;
use crate::model::mask::{OwnKeys, mask_keys_in_json};
use crate::model::omission::Omission;
use crate::model::text::clip;
use crate::model::units::counted;
use crate::model::verdict::Verify;

const RECORDS_SHOWN: usize = 20;

/// The page's records as JSON. Those of a failed page are included, though a crawl would keep none of them. So are
/// those that are carried on to their detail pages.
fn records(inspection: &Inspection) -> impl Iterator<Item = &str> {
    let records = match &inspection.result {
        Ok(page) if !page.records.is_empty() => &page.records,
        _ => &inspection.findings.records,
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

pub fn is_passed(inspection: &Inspection, verify: &Verify) -> bool {
    inspection.result.is_ok() && first_loss(inspection, verify).is_none()
}

pub fn as_json(inspection: &Inspection, verify: &Verify, own_keys: &OwnKeys) -> Value {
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

pub fn show(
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
