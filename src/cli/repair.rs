//! `holdfast repair`.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tracing::{info, warn};

use super::exit::{Error, Exit};
use super::export::destination;
use super::global::Global;
use super::print::print;
use super::runtime::Runtime;
use crate::crawl::Inspector;
use crate::fetch::{CookieFile, zone_of};
use crate::model::job::JobStatus;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, RequestMeta};
use crate::model::text::shell_word;
use crate::model::url::CanonicalUrl;
use crate::parse::user_text;
use crate::repair::{self, KnownRecord, Repair, RulePage};
use crate::source::SourceFile;
use crate::store::{JobFilter, JobView, OpenMode};

/// Find new selectors after a site has changed, and prove them by the last verified records
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast repair offers.toml\n  holdfast repair offers.toml --apply")]
pub struct Args {
    /// The source file whose last job is degraded
    #[arg(value_name = "SOURCE.toml")]
    source: PathBuf,
    /// Edit the file. Without this, the repair is only shown
    #[arg(long)]
    apply: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let file = SourceFile::load(&self.source).map_err(Error::Usage)?;
        let name = file.name.clone().unwrap_or_default();
        let mut store = global.open(OpenMode::Read)?;
        let jobs = store.jobs(&JobFilter { source: Some(name.clone()), limit: Some(2), ..JobFilter::default() })?;
        let has_failed_pages = |job: &JobView| job.stats.rules.values().any(|rule| rule.failed > 0);
        let job = jobs.iter().find(|job| job.status.is_finished() || has_failed_pages(job)).ok_or_else(|| {
            Error::Usage(format!(
                "the store has no finished job of {name}; a repair needs the records of an earlier one"
            ))
        })?;
        // A monitor's cycle is verified even if its detail pages fail.
        if job.status == JobStatus::Verified && !(job.settings.is_monitor() && has_failed_pages(job)) {
            info!("job {} is verified, so there is nothing to repair", job.id);
            return self.report(&Repair::default(), "", global).map(|()| Exit::Done);
        }
        let (mut pages, known) = store.repair_inputs(job.id)?;
        store.close()?;
        if known.is_empty() {
            return refuse("the source has no verified records to go by; `holdfast init` proposes a new rule", global);
        }
        fetch_more(&file, &known, &mut pages, global)?;
        match repair::repair(&file.source, &pages, &known) {
            Ok(repair) if !repair.edits.is_empty() => self.offer(&repair, global),
            Ok(_) if file.source.rules != job.settings.rules && !pages.is_empty() => {
                info!("the rules in the file work on the pages that failed; run the source again to carry on");
                self.report(&Repair::default(), "", global).map(|()| Exit::Done)
            }
            Ok(_) => {
                let show = global.suggest(format_args!("jobs show {}", job.id));
                refuse(&format!("no selector was found to be at fault; `{show}` says what went wrong"), global)
            }
            Err(why) => refuse(&why, global),
        }
    }

    fn offer(&self, repair: &Repair, global: &Global) -> Result<Exit, Error> {
        let shown = self.source.display().to_string();
        let cannot = |why: String| Error::Usage(format!("cannot edit {shown}: {why}"));
        let before = user_text::read(&self.source, u64::MAX >> 1).map_err(|error| cannot(error.to_string()))?;
        let after = repair::edited(&before, repair).map_err(cannot)?;
        if self.apply {
            destination(&self.source, global)?.write_all(after.as_bytes())?;
        }
        let diff = similar::TextDiff::from_lines(&before, &after)
            .unified_diff()
            .context_radius(0)
            .header(&shown, &shown)
            .to_string();
        self.report(repair, &diff, global)?;
        for note in &repair.unchecked {
            info!("{note}");
        }
        if self.apply {
            info!("{shown} is repaired; the next crawl or cycle carries on from here");
        } else {
            info!("to make this repair: {}", global.suggest(format_args!("repair {} --apply", shell_word(&shown))));
        }
        Ok(Exit::Done)
    }

    fn report(&self, repair: &Repair, diff: &str, global: &Global) -> Result<(), Error> {
        print(|out| {
            if global.json {
                let applied = self.apply && !repair.edits.is_empty();
                return out
                    .json(&json!({ "diff": diff, "proofs": repair.proofs, "applied": applied, "refusal": null }));
            }
            for line in diff.lines() {
                out.line(line)?;
            }
            for proof in &repair.proofs {
                out.line(format!("Proof: {proof}."))?;
            }
            Ok(())
        })
        .or_else(Error::unless_closed_pipe)
    }
}

fn refuse(why: &str, global: &Global) -> Result<Exit, Error> {
    warn!("nothing is changed, since there is no safe repair: {why}");
    if global.json {
        print(|out| out.json(&json!({ "diff": "", "proofs": [], "applied": false, "refusal": why })))?;
    }
    Ok(Exit::Degraded)
}

/// Fetches a few pages of the known records. A job keeps only those that fail, and never gets to the ones behind them.
fn fetch_more(
    file: &SourceFile,
    known: &[KnownRecord],
    pages: &mut Vec<RulePage>,
    global: &Global,
) -> Result<(), Error> {
    let mut source = file.source.clone();
    source.trust_private_hosts(None, zone_of);
    let mut requests = Vec::new();
    for (rule, url) in repair::pages_to_try(&source, known, pages) {
        let Ok(url) = CanonicalUrl::seed(url, &source.scope.strip_params) else { continue };
        // A start URL may have a body.
        let seed = source.seeds().find(|seed| seed.url == url).unwrap_or(NewRequest::plain(url, RequestKind::Linked));
        let meta = Some(Arc::new(RequestMeta { rule: Some(rule.into()), ..RequestMeta::default() }));
        requests.push((rule, NewRequest { meta, ..seed }));
    }
    let Some((_, first)) = requests.first() else { return Ok(()) };
    let cookies = file.cookies.as_deref().map(CookieFile::read).transpose().map_err(Error::Usage)?;
    let inspector = Inspector::new(source.clone(), &global.environment([&source]), cookies, first)?;
    let runtime = Runtime::new()?;
    for (rule, request) in requests {
        let url = request.url.clone();
        match runtime.wait(inspector.sample(request)) {
            // A page that has moved may be another item's.
            Ok((page, _)) => pages.extend((page.url == url).then(|| RulePage { rule: rule.into(), page })),
            Err(failure) if failure.reason == crate::model::failure::Reason::NotFound => {}
            Err(failure) => {
                info!("going by the pages at hand, since {url} cannot be fetched: {}", failure.detail);
                break;
            }
        }
    }
    Ok(())
}
