//! Whether a finished job can be trusted.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failure::Reason;
use super::job::JobStats;
use super::omission::OmissionReason;
use super::scope::Pattern;
use super::text::clip;
use super::trend::Trend;
use super::units::{count, counted, duration};

pub use super::allowance::Allowance;
pub use super::finding::{Finding, FindingCode, Problem};

/// The fewest links for which a majority of broken ones degrades a job. With fewer, that could be chance.
const ENOUGH_LINKS_TO_JUDGE: u64 = 20;
/// How many pages in a row must fail a rule to stop the job. So many mean that the layout has changed, or the rule is
/// wrong.
const FAILURES_TO_STOP: u64 = 25;

/// What a job must meet to be verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    pub max_dead: Allowance,
    pub tolerate: Vec<Problem>,
    pub max_drop: Allowance,
    pub min_records: u64,
    pub stall_after: Duration,
}

impl Default for Verify {
    fn default() -> Self {
        Self {
            max_dead: Allowance::Count(0),
            tolerate: Vec::new(),
            max_drop: Allowance::Millionths(500_000),
            min_records: 0,
            stall_after: Duration::from_mins(10),
        }
    }
}

/// The lines of a job's lists that were not URLs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadLines {
    pub count: u64,
    pub first: Option<String>,
}

/// One request that stands for all that share its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Example {
    pub url: String,
    pub detail: String,
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", clip(&self.url, 200), self.detail)
    }
}

/// One check of one rule, and the pages that fail it.
#[derive(Clone, Debug)]
pub struct FailedCheck {
    pub reason: Reason,
    pub check: String,
    pub pages: u64,
    pub example: Example,
}

/// What a job has left out for one reason that counts against it.
#[derive(Clone, Debug)]
pub struct Omitted {
    pub loss: OmissionReason,
    pub count: u64,
    pub example: Example,
}

/// How the URLs of one range have fared.
#[derive(Clone, Debug)]
pub struct RangeResult {
    pub description: String,
    pub found: u64,
    pub missing: u64,
}

/// Why a job ends with work left.
#[derive(Clone, Debug)]
pub enum StopReason {
    Rule { name: String, streak: u64 },
    Deadline(Duration),
}

impl Verify {
    pub fn tolerates(&self, problem: impl Into<Problem>) -> bool {
        self.tolerate.contains(&problem.into())
    }

    /// The rule that should stop the job, if one has failed on so many pages in a row that the job cannot be verified.
    pub fn rule_that_stops_job(&self, stats: &JobStats) -> Option<StopReason> {
        let limit = FAILURES_TO_STOP.max(self.max_dead.of(stats.total()) + 1);
        let (name, rule) = stats.rules.iter().find(|(_, rule)| rule.streak >= limit)?;
        Some(StopReason::Rule { name: name.clone(), streak: rule.streak })
    }
}

/// All that a job is judged on.
pub struct JobResults<'a> {
    pub stats: &'a JobStats,
    pub bad_lines: &'a BadLines,
    pub examples: BTreeMap<Reason, Example>,
    pub faults: Vec<FailedCheck>,
    /// Dead requests that are reported and not counted, since their start URL is optional or they are a cycle's
    /// details.
    pub excused: BTreeMap<Reason, u64>,
    /// Rules with a `match` that no page has met.
    pub unmet_rules: Vec<(&'a str, &'a Pattern)>,
    pub records: u64,
    pub omitted: Vec<Omitted>,
    /// How many entries of its sitemaps were fetched or found missing, and how many of those were missing.
    pub sitemap_entries: (u64, u64),
    pub ranges: Vec<RangeResult>,
    pub trend: Trend,
    pub halt: Option<StopReason>,
    /// Whether its URLs were posted to it, in which case `min_records` does not apply.
    pub is_submitted: bool,
}

impl JobResults<'_> {
    /// The reasons against the job. With none, it is verified.
    pub fn judge(&self, verify: &Verify) -> Vec<Finding> {
        let Self { stats, bad_lines, .. } = self;
        let mut findings = self.failures(verify);
        for Omitted { loss, count, example } in self.omitted.iter().filter(|omitted| !verify.tolerates(omitted.loss)) {
            let message = format!("{}, such as on {example}", loss.describe(*count));
            findings.push(Finding { code: FindingCode::Omitted(*loss), message });
        }
        let has_failures = !findings.is_empty() || self.halt.is_some();
        let is_explained = has_failures || !self.excused.is_empty();
        let mut report = |code, message| findings.push(Finding { code, message });
        let left = counted(stats.left(), "request");
        match &self.halt {
            Some(StopReason::Rule { name, streak }) => {
                report(
                    FindingCode::StoppedEarly,
                    format!("rule `{name}` failed on {streak} pages in a row, so the job stopped with {left} to go"),
                );
            }
            Some(StopReason::Deadline(age)) => report(
                FindingCode::Deadline,
                format!("the job reached its deadline of {} with {left} to go", duration(*age)),
            ),
            None if stats.pages() == 0 => report(FindingCode::NothingSucceeded, "no page was read successfully".into()),
            None => {}
        }
        for range in self.ranges.iter().filter(|range| range.found == 0 && range.missing > 0) {
            let message = format!("no page was found for {}; check the URL and the numbers", range.description);
            report(FindingCode::LinksMissing, message);
        }
        let gaps: u64 = self.ranges.iter().map(|range| range.missing).sum();
        let links = stats.discovered.saturating_sub(stats.skipped_as(Reason::PageLimit));
        let missing = stats.skipped_as(Reason::NotFound).saturating_sub(stats.requisites.missing + gaps);
        if links >= ENOUGH_LINKS_TO_JUDGE && missing * 2 > links {
            let example = such_as(self.examples.get(&Reason::NotFound));
            report(
                FindingCode::LinksMissing,
                format!("{} of {} discovered links were missing{example}", count(missing), count(links)),
            );
        } else if let (entries, missing @ 2..) = self.sitemap_entries
            && missing * 2 > entries
            && !verify.tolerates(Reason::NotFound)
        {
            let missing = count(missing);
            let entries = count(entries);
            let example = such_as(self.examples.get(&Reason::NotFound));
            let remedy = "if the sitemap is only out of date, add --tolerate not_found";
            report(
                FindingCode::LinksMissing,
                format!("{missing} of {entries} sitemap entries were missing{example}; {remedy}"),
            );
        }
        if bad_lines.count > 0 {
            let bad = counted(bad_lines.count, "list line");
            report(FindingCode::BadListLines, format!("{bad} could not be used{}", such_as(bad_lines.first.as_ref())));
        }
        // Where pages have failed, a rule that was never reached is only their consequence.
        if !is_explained {
            for (name, pattern) in &self.unmet_rules {
                report(FindingCode::RuleUnmet, format!("rule `{name}` met no page: no URL matched `{pattern}`"));
            }
        }
        if self.records < verify.min_records && self.halt.is_none() && !self.is_submitted {
            let records = counted(self.records, "record");
            report(
                FindingCode::TooFewRecords,
                format!("the job has {records}, but min_records is {}", count(verify.min_records)),
            );
        }
        let other_kinds = self.stats.omitted_as(OmissionReason::OtherKind);
        if self.records == 0 && other_kinds > 0 {
            let pages = counted(other_kinds, "page");
            report(FindingCode::TooFewRecords, format!("it has read {pages}, and none is what `extract` asks for"));
        }
        if !has_failures {
            findings.extend(self.trend.judge(verify.max_drop));
        }
        findings
    }

    /// The findings about dead requests: one for each failing check of a rule, and one for each other reason.
    fn failures(&self, verify: &Verify) -> Vec<Finding> {
        let mut dead = BTreeMap::new();
        for (&reason, &all) in &self.stats.dead {
            let unexcused = all.saturating_sub(self.excused.get(&reason).copied().unwrap_or(0));
            if unexcused > 0 && !verify.tolerates(reason) {
                dead.insert(reason, unexcused);
            }
        }
        let attempted = self.stats.total() - self.stats.skipped_as(Reason::PageLimit);
        if dead.values().sum::<u64>() <= verify.max_dead.of(attempted) && self.halt.is_none() {
            return Vec::new();
        }

        let faults: Vec<_> =
            self.faults.iter().filter(|fault| self.halt.is_some() || dead.contains_key(&fault.reason)).collect();
        let mut findings = Vec::new();
        for FailedCheck { reason, check, pages, example } in &faults {
            let detail = match example.detail.strip_prefix(check.as_str()) {
                Some(rest) => rest.trim_start_matches(": "),
                None => &example.detail,
            };
            let example = Example { url: example.url.clone(), detail: detail.into() };
            let message =
                format!("{check} failed on {}, as {reason}{}", counted(*pages, "page"), such_as(Some(example)));
            findings.push(Finding { code: FindingCode::Dead(*reason), message });
        }
        for (reason, requests) in dead {
            let reported: u64 = faults.iter().filter(|fault| fault.reason == reason).map(|fault| fault.pages).sum();
            if requests > reported {
                let example = such_as(self.examples.get(&reason));
                let message = format!("{} dead as {reason}{example}", counted(requests, "request"));
                findings.push(Finding { code: FindingCode::Dead(reason), message });
            }
        }
        findings
    }
}

fn such_as(example: Option<impl fmt::Display>) -> String {
    example.map(|example| format!(", such as {example}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(verify: &Verify, stats: &JobStats) -> Vec<FindingCode> {
        let case = JobResults {
            is_submitted: false,
            stats,
            bad_lines: &BadLines::default(),
            examples: BTreeMap::new(),
            faults: Vec::new(),
            excused: BTreeMap::new(),
            unmet_rules: Vec::new(),
            records: stats.records,
            omitted: Vec::new(),
            sitemap_entries: (0, 0),
            ranges: Vec::new(),
            trend: Trend::default(),
            halt: None,
        };
        case.judge(verify).into_iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn dead_requests_degrade_beyond_the_allowance_unless_tolerated() {
        let stats =
            JobStats { fetched: 197, dead: [(Reason::Tls, 1), (Reason::NotFound, 2)].into(), ..JobStats::default() };
        let verify = |max_dead: &str, tolerate: &[Reason]| Verify {
            max_dead: max_dead.parse().unwrap(),
            tolerate: tolerate.iter().copied().map(Problem::Dead).collect(),
            ..Verify::default()
        };
        assert_eq!(
            codes(&verify("2", &[]), &stats),
            [FindingCode::Dead(Reason::NotFound), FindingCode::Dead(Reason::Tls)]
        );
        assert_eq!(codes(&verify("1.5%", &[]), &stats), []);
        assert_eq!(codes(&verify("0.4%", &[Reason::NotFound]), &stats), [FindingCode::Dead(Reason::Tls)]);
        assert_eq!(codes(&verify("1", &[Reason::NotFound]), &stats), []);
    }

    #[test]
    fn redirects_alone_are_not_success() {
        let stats = JobStats { redirected: 3, ..JobStats::default() };
        assert_eq!(codes(&Verify::default(), &stats), [FindingCode::NothingSucceeded]);
    }

    #[test]
    fn most_of_twenty_links_missing_degrades() {
        let stats = |discovered, missing| JobStats {
            fetched: 1 + discovered - missing,
            discovered,
            skipped: [(Reason::NotFound, missing)].into(),
            ..JobStats::default()
        };
        assert_eq!(codes(&Verify::default(), &stats(20, 11)), [FindingCode::LinksMissing]);
        assert_eq!(codes(&Verify::default(), &stats(20, 10)), []);
        assert_eq!(codes(&Verify::default(), &stats(19, 19)), []);
    }

    #[test]
    fn an_allowance_is_a_count_or_a_share() {
        for text in ["0", "12", "0.5%", "100%"] {
            assert_eq!(text.parse::<Allowance>().unwrap().to_string(), text);
        }
        for text in ["", "%", "-1", "101%", "some", "0.00001%"] {
            assert!(text.parse::<Allowance>().is_err(), "{text}");
        }
    }
}
