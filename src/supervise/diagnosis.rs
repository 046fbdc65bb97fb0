//! What is to blame for a slow or failing job, and what to change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::next_step::NextStep;
use super::overview::describe_problem;
use super::sample::{Group, class};
use crate::model::cost::{ContentClass, UrlFamily, extension};
use crate::model::failure::Reason;
use crate::model::health::Health;
use crate::model::job::JobStatus;
use crate::model::units::{counted, duration, roughly};
use crate::model::url::CanonicalUrl;
use crate::model::verdict::Example;
use crate::store::{Activity, JobView};

const SLOW_PAGE: Duration = Duration::from_millis(200);
/// The depth at which a family of URLs looks like a trap. Real sites have no such long chains of links.
const SUSPECT_DEPTH: u32 = 50;
const SHALLOW_DEPTH: u32 = 4;
const MIN_REQUESTS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosisCode {
    NoAnswer,
    BlockingHost,
    FailingHost,
    Trap,
    MediaFrontier,
    DownloadFrontier,
    SlowPages,
    NotRunning,
    Degraded,
    DeadRequests,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    pub code: DiagnosisCode,
    pub message: String,
    /// Lines for the source file.
    pub suggestions: Vec<String>,
}

/// Diagnoses a job, with the most serious causes first. The list is empty if nothing stands out.
pub(super) fn of(
    job: &JobView,
    all: &Group<'_>,
    examples: &BTreeMap<Reason, Example>,
    activity: &Activity,
    next_step: Option<NextStep>,
) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    found.extend(no_answer(job, activity));
    found.extend(bad_host(job, all));
    found.extend(trap(job, all, examples));
    found.extend(frontier(all));
    found.extend(failures(job, examples));
    found.extend(not_running(job, next_step));
    found.extend(slow_pages(job, all));
    found
}

impl Diagnosis {
    fn without_suggestions(code: DiagnosisCode, message: String) -> Self {
        Self { code, message, suggestions: Vec::new() }
    }
}

/// The reasons against a degraded job, or the dead requests of one that has no verdict.
fn failures(job: &JobView, examples: &BTreeMap<Reason, Example>) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    for finding in &job.reasons {
        found.push(Diagnosis::without_suggestions(
            DiagnosisCode::Degraded,
            format!("the job is degraded: {}", finding.message),
        ));
    }
    if !job.status.is_finished() {
        for (reason, &dead) in &job.stats.dead {
            let example = examples.get(reason).map(|example| format!(", such as {example}")).unwrap_or_default();
            let message = format!("{} dead as {reason}{example}", counted(dead, "request"));
            found.push(Diagnosis::without_suggestions(DiagnosisCode::DeadRequests, message));
        }
    }
    found
}

fn not_running(job: &JobView, next_step: Option<NextStep>) -> Option<Diagnosis> {
    let message = match next_step {
        Some(step) => step.message,
        None if job.status == JobStatus::Cancelled => {
            format!("the job was cancelled with {} to go", counted(job.stats.left(), "request"))
        }
        None if job.needs_attention && job.status.is_runnable() && job.health.is_none() => describe_problem(job),
        None => return None,
    };
    Some(Diagnosis::without_suggestions(DiagnosisCode::NotRunning, message))
}

/// The setting that excludes URLs which match `pattern`.
fn exclude(pattern: &str) -> String {
    let quoted = if pattern.contains('\'') { serde_json::json!(pattern).to_string() } else { format!("'{pattern}'") };
    format!("scope.exclude = [{quoted}]")
}

fn percent(part: u128, whole: u128) -> u128 {
    part * 100 / whole.max(1)
}

/// Finds a running job that makes no progress, and the request that it waits for.
fn no_answer(job: &JobView, activity: &Activity) -> Option<Diagnosis> {
    let health = job.health.filter(|health| matches!(health, Health::Slow | Health::Stalled | Health::Orphaned))?;
    let Some(oldest) = activity.in_flight.first().filter(|_| health != Health::Orphaned) else {
        return Some(Diagnosis {
            code: DiagnosisCode::NoAnswer,
            message: format!("the job is {health}, with no request in flight; see `holdfast status`"),
            suggestions: Vec::new(),
        });
    };
    let message =
        format!("the job is {health}: {} has had no answer for {}", oldest.url, roughly(job.as_of.since(oldest.since)));
    let timeout =
        format!("fetch.timeout = '{}'", duration(job.settings.fetch.timeout.min(job.settings.verify.stall_after) / 3));
    Some(Diagnosis {
        code: DiagnosisCode::NoAnswer,
        message,
        suggestions: vec![timeout, exclude(&format!("^{}$", regex::escape(&oldest.url)))],
    })
}

/// Finds the host with the most failures, among those that block or fail at least a quarter of their requests.
fn bad_host(job: &JobView, all: &Group<'_>) -> Option<Diagnosis> {
    let is_refusal =
        |reason| matches!(reason, Reason::Forbidden | Reason::Challenge | Reason::LoginRequired | Reason::RateLimited);
    let is_host_fault = |reason: Reason| {
        is_refusal(reason)
            || reason.is_no_response()
            || matches!(reason, Reason::ServerError | Reason::RobotsUnavailable | Reason::Tls)
    };
    let ailing = all.by(|request| request.url.host().to_owned()).into_iter().filter_map(|(host, group)| {
        let failing = group.only(|request| request.reason.is_some_and(is_host_fault));
        let settled = group.len() - group.queued().len();
        let (reason, _) = failing.by(|request| request.reason).into_iter().max_by_key(|(_, group)| group.len())?;
        if failing.len() < MIN_REQUESTS.min(settled) || failing.len() * 4 < settled {
            return None;
        }
        Some((failing.len(), settled, host, reason?))
    });
    let (failing, settled, host, reason) = ailing.max()?;
    let share = percent(failing.into(), settled.into());
    let url = &all.0.iter().find(|request| request.url.host() == host)?.url;
    let longer_delay = (4 * job.settings.fetch.delay_for(url)).max(Duration::from_secs(1));
    let (code, verb, suggestions) = match reason {
        Reason::LoginRequired => {
            (DiagnosisCode::BlockingHost, "is blocking the crawl", vec!["fetch.cookies = 'cookies.txt'".into()])
        }
        _ if is_refusal(reason) => (
            DiagnosisCode::BlockingHost,
            "is blocking the crawl",
            vec![format!("fetch.delay = '{}'", duration(longer_delay)), "fetch.per_host = 1".into()],
        ),
        _ => (DiagnosisCode::FailingHost, "is failing", vec!["fetch.per_host = 1".into()]),
    };
    Some(Diagnosis {
        code,
        message: format!("{host} {verb}: {share}% of its requests have failed, most as {reason}"),
        suggestions,
    })
}

/// Finds a family of URLs that was cut off as a trap, or that looks like one.
fn trap(job: &JobView, all: &Group<'_>, examples: &BTreeMap<Reason, Example>) -> Option<Diagnosis> {
    let families = all.by(|request| UrlFamily::of(&request.url));
    let cut = examples
        .get(&Reason::Trap)
        .and_then(|example| Some((UrlFamily::of(&CanonicalUrl::typed(&example.url, &[]).ok()?), example)));
    let (family, message) = if let Some((family, example)) = cut {
        let message = format!(
            "{family} is a trap, so the crawl skipped {}: {}",
            counted(job.stats.skipped_as(Reason::Trap), "link"),
            example.detail
        );
        (family, message)
    } else {
        // Pagination by a rule's `next` goes as deep, and is intended.
        let is_endless = |(_, group): &(UrlFamily, Group<'_>)| {
            let has_paging = job.settings.rules.iter().any(|rule| rule.next.is_some());
            !has_paging
                && group.len() * 2 >= all.len()
                && group.queued().0.iter().any(|request| request.depth >= SUSPECT_DEPTH)
        };
        let (family, group) = families.into_iter().find(is_endless)?;
        let share = percent(group.len().into(), all.len().into());
        let depth = group.0.iter().map(|request| request.depth).max()?;
        let message = format!(
            "{family} may be a trap: it has {share}% of the requests, and still gives new links at depth {depth}"
        );
        (family, message)
    };
    // Suggest excluding the family only if few of its pages are near the start, since those are probably real.
    let members = all.only(|request| UrlFamily::of(&request.url) == family);
    let is_all_trap = members.only(|request| request.depth < SHALLOW_DEPTH).len() * 4 <= members.len();
    let suggestion = match family.regex() {
        Some(pattern) if is_all_trap => exclude(&pattern),
        _ => "scope.max_depth = 20".into(),
    };
    Some(Diagnosis { code: DiagnosisCode::Trap, message, suggestions: vec![suggestion] })
}

/// Finds a crawl that is mostly spent on media or downloads instead of pages.
fn frontier(all: &Group<'_>) -> Option<Diagnosis> {
    let files = all.only(|request| class(request) != ContentClass::Html && request.depth > 0);
    let left = all.queued();
    let of_requests = percent(files.len().into(), all.len().into());
    let of_time = percent(files.time().as_millis(), all.time().as_millis());
    let is_queue_full = left.len() >= 20 && files.queued().len() * 2 >= left.len();
    let is_dominant = of_requests >= 50 || of_time >= 50 && files.mean() >= SLOW_PAGE || is_queue_full;
    if files.len() < MIN_REQUESTS || !is_dominant {
        return None;
    }
    let (kind, _) = files.by(class).into_iter().max_by_key(|(_, group)| group.len())?;
    let (code, what) = if matches!(kind, ContentClass::Media | ContentClass::Asset) {
        (DiagnosisCode::MediaFrontier, "media")
    } else {
        (DiagnosisCode::DownloadFrontier, "downloads")
    };
    let named = files.only(|request| ContentClass::of_url(&request.url) != ContentClass::Html);
    let extensions: BTreeSet<_> = named.0.iter().filter_map(|request| extension(&request.url)).collect();
    let by_name = (named.len() * 2 >= files.len())
        .then(|| format!(r"(?i)\.({})(\?|$)", extensions.into_iter().collect::<Vec<_>>().join("|")));
    let by_family =
        || files.by(|request| UrlFamily::of(&request.url)).into_iter().max_by_key(|(_, group)| group.len())?.0.regex();
    let message = format!(
        "much of the crawl goes on {what}: files that are not pages make up {of_requests}% of its requests, \
                 and {of_time}% of its time"
    );
    Some(Diagnosis {
        code,
        message,
        suggestions: by_name.or_else(by_family).iter().map(|pattern| exclude(pattern)).collect(),
    })
}

/// Finds slow pages that take at least half of the job's time.
fn slow_pages(job: &JobView, all: &Group<'_>) -> Option<Diagnosis> {
    let pages = all.only(|request| class(request) == ContentClass::Html && request.reason.is_none());
    let slow: BTreeMap<_, _> = pages
        .by(|request| UrlFamily::of(&request.url))
        .into_iter()
        .filter(|(_, group)| group.mean() >= SLOW_PAGE)
        .collect();
    let share = percent(slow.values().map(|group| group.time().as_millis()).sum(), all.time().as_millis());
    if share < 50 {
        return None;
    }
    let (family, group) = slow.iter().max_by_key(|(_, group)| group.time())?;
    let is_slow_minority = group.len() * 2 < pages.len() && group.time() * 2 >= all.time();
    let mut suggestions = vec![format!("fetch.per_host = {}", job.settings.fetch.per_host * 2)];
    if is_slow_minority && let Some(pattern) = family.regex() {
        suggestions.push(exclude(&pattern));
    }
    Some(Diagnosis {
        code: DiagnosisCode::SlowPages,
        message: format!("slow pages take {share}% of the time; those of {family} take {} each", roughly(group.mean())),
        suggestions,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::cost::Cost;
    use crate::model::job::JobStats;
    use crate::model::request::RequestStatus;
    use crate::model::time::Timestamp;
    use crate::model::url::url;
    use crate::store::SampledRequest;
    use crate::supervise::testing::healthy_job;

    /// Requests that were fetched quickly, one link from the start. The `*` in their path stands for a number.
    fn fetched(count: usize, path: &str) -> Vec<SampledRequest> {
        let request = |number: usize| SampledRequest {
            url: url(&format!("http://shop.example{}", path.replace('*', &number.to_string()))),
            status: RequestStatus::Succeeded,
            reason: None,
            retries: 0,
            depth: 1,
            cost: Cost { time: Duration::from_millis(10), ..Cost::default() },
        };
        (0..count).map(request).collect()
    }

    fn edited(mut requests: Vec<SampledRequest>, edit: impl Fn(&mut SampledRequest)) -> Vec<SampledRequest> {
        for request in &mut requests {
            edit(request);
        }
        requests
    }

    fn dead(count: usize, reason: Reason) -> Vec<SampledRequest> {
        edited(fetched(count, "/dead/*"), |request| {
            request.status = RequestStatus::Dead;
            request.reason = Some(reason);
        })
    }

    fn queued(count: usize, path: &str, depth: u32) -> Vec<SampledRequest> {
        edited(fetched(count, path), |request| {
            request.status = RequestStatus::Queued;
            request.depth = depth;
            request.cost = Cost::default();
        })
    }

    fn slow(count: usize, path: &str) -> Vec<SampledRequest> {
        edited(fetched(count, path), |request| request.cost.time = SLOW_PAGE)
    }

    /// Diagnoses a healthy job that has fetched twelve pages, and has these requests as well.
    fn diagnose(others: &[SampledRequest]) -> Vec<Diagnosis> {
        let pages = fetched(12, "/item/*");
        let all = Group(pages.iter().chain(others).collect());
        of(&healthy_job(), &all, &BTreeMap::new(), &Activity::default(), None)
    }

    fn causes(found: &[Diagnosis]) -> Vec<DiagnosisCode> {
        found.iter().map(|diagnosis| diagnosis.code).collect()
    }

    #[test]
    fn a_cause_is_named_once_it_has_its_share_of_the_requests() {
        for (case, requests, expected) in [
            ("nothing else", Vec::new(), None),
            ("a fifth is refused", dead(3, Reason::Forbidden), None),
            ("a quarter is refused", dead(4, Reason::Forbidden), Some(DiagnosisCode::BlockingHost)),
            ("a quarter fails", dead(4, Reason::ServerError), Some(DiagnosisCode::FailingHost)),
            ("missing pages", dead(12, Reason::NotFound), None),
            ("a shallow family", queued(12, "/day/*", SUSPECT_DEPTH - 1), None),
            ("a small, deep family", queued(11, "/day/*", SUSPECT_DEPTH), None),
            ("a large, deep family", queued(12, "/day/*", SUSPECT_DEPTH), Some(DiagnosisCode::Trap)),
            ("under half are videos", fetched(11, "/*.mp4"), None),
            ("half are videos", fetched(12, "/*.mp4"), Some(DiagnosisCode::MediaFrontier)),
            ("half are documents", fetched(12, "/*.pdf"), Some(DiagnosisCode::DownloadFrontier)),
            ("two slow downloads", slow(2, "/*.zip"), None),
            ("three slow downloads", slow(3, "/*.zip"), Some(DiagnosisCode::DownloadFrontier)),
            ("slow pages", slow(2, "/search/*"), Some(DiagnosisCode::SlowPages)),
        ] {
            assert_eq!(causes(&diagnose(&requests)), expected.as_slice(), "{case}");
        }
    }

    #[test]
    fn each_cause_suggests_the_setting_that_removes_it() {
        let mostly_shallow = [queued(11, "/day/*", 1), queued(1, "/day/99", SUSPECT_DEPTH)].concat();
        for (requests, suggestion) in [
            (dead(4, Reason::LoginRequired), "fetch.cookies = 'cookies.txt'"),
            (dead(4, Reason::RateLimited), "fetch.delay = "),
            (dead(4, Reason::ServerError), "fetch.per_host = 1"),
            (queued(12, "/day/*", SUSPECT_DEPTH), r"scope.exclude = ['//shop\.example/day/']"),
            (mostly_shallow, "scope.max_depth = "),
            ([fetched(6, "/*.mp4"), fetched(6, "/*.avi")].concat(), r"scope.exclude = ['(?i)\.(avi|mp4)(\?|$)']"),
            (slow(2, "/search/*"), r"scope.exclude = ['//shop\.example/search/']"),
        ] {
            let suggestions = diagnose(&requests).remove(0).suggestions;
            assert!(suggestions.iter().any(|line| line.starts_with(suggestion)), "{suggestion}: {suggestions:?}");
        }
    }

    #[test]
    fn a_job_that_makes_no_progress_is_traced_to_its_oldest_request() {
        let request = |path| json!({ "url": format!("http://shop.example/{path}"), "since": Timestamp::EPOCH });
        let in_flight = serde_json::from_value(json!([request("oldest"), request("newest")])).unwrap();
        let activity = Activity { in_flight, ..Activity::default() };
        for (health, names_request) in [
            (Health::Progressing, None),
            (Health::Waiting, None),
            (Health::Slow, Some(true)),
            (Health::Stalled, Some(true)),
            (Health::Orphaned, Some(false)),
        ] {
            let found = no_answer(&JobView { health: Some(health), ..healthy_job() }, &activity);
            assert_eq!(found.map(|found| found.message.contains("/oldest")), names_request, "{health}");
        }
    }

    #[test]
    fn a_job_that_is_not_over_is_diagnosed_by_its_state() {
        let stopped = |status| JobView { status, health: None, ..healthy_job() };
        let stats = JobStats { dead: [(Reason::NotFound, 2)].into(), ..JobStats::default() };
        let step = NextStep::run("holdfast worker".into());
        for (case, job, next_step, expected) in [
            (
                "dead requests",
                JobView { stats: stats.clone(), ..healthy_job() },
                None,
                Some(DiagnosisCode::DeadRequests),
            ),
            ("verified despite them", JobView { stats, ..stopped(JobStatus::Verified) }, None, None),
            ("cancelled", stopped(JobStatus::Cancelled), None, Some(DiagnosisCode::NotRunning)),
            ("unattended", stopped(JobStatus::Retryable), Some(step), Some(DiagnosisCode::NotRunning)),
            ("just queued", stopped(JobStatus::Queued), None, None),
            (
                "long queued",
                JobView { needs_attention: true, ..stopped(JobStatus::Queued) },
                None,
                Some(DiagnosisCode::NotRunning),
            ),
        ] {
            let found = of(&job, &Group::default(), &BTreeMap::new(), &Activity::default(), next_step);
            assert_eq!(causes(&found), expected.as_slice(), "{case}");
        }
    }

    #[test]
    fn a_pattern_is_quoted_as_toml() {
        for (pattern, line) in [(r"a\.b", r"scope.exclude = ['a\.b']"), (r"it's\?", r#"scope.exclude = ["it's\\?"]"#)] {
            assert_eq!(exclude(pattern), line);
        }
    }
}
