//! Whether a finished job can be trusted.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::failure::Reason;
use super::job::Tally;
use super::units::{count, counted};

/// With fewer links than this, a few broken ones could be a majority by chance.
const ENOUGH_LINKS_TO_JUDGE: u64 = 20;

/// What a job must meet to be verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    pub max_dead: Allowance,
    pub tolerate: Vec<Reason>,
    pub stall_after: Duration,
}

impl Default for Verify {
    fn default() -> Self {
        Self { max_dead: Allowance::Count(0), tolerate: Vec::new(), stall_after: Duration::from_mins(10) }
    }
}

/// A count, or a share of a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allowance {
    Count(u64),
    Millionths(u32),
}

impl Allowance {
    fn of(self, total: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::Millionths(share) => total.saturating_mul(share.into()) / 1_000_000,
        }
    }
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let share = |percent: &str| {
            let (whole, fraction) = percent.trim().split_once('.').unwrap_or((percent.trim(), ""));
            let millionths: u32 = format!("{whole}{fraction:0<4}").parse().ok()?;
            (!percent.is_empty() && fraction.len() <= 4 && millionths <= 1_000_000)
                .then_some(Self::Millionths(millionths))
        };
        text.strip_suffix('%')
            .map_or_else(|| text.parse().ok().map(Self::Count), share)
            .ok_or("write a count such as 10, or a share such as 0.5%")
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Millionths(share) => write!(f, "{}%", f64::from(*share) / 10_000.0),
        }
    }
}

/// One reason why a job is degraded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub message: String,
}

impl Finding {
    pub fn is_about(&self, reason: Reason) -> bool {
        self.code == Code::Dead(reason)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    NothingSucceeded,
    LinksMissing,
    BadListLines,
    /// Too many requests are dead, and these died for this reason.
    #[serde(untagged)]
    Dead(Reason),
}

/// The lines of a job's lists that were not URLs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadLines {
    pub count: u64,
    pub first: Option<String>,
}

/// The reasons against a finished job. With none, it is verified.
/// `example` describes one request that ended for the given reason.
pub fn judge(
    verify: &Verify,
    tally: &Tally,
    bad_lines: &BadLines,
    example: impl Fn(Reason) -> Option<String>,
) -> Vec<Finding> {
    let such_as = |example: Option<String>| example.map(|example| format!(", such as {example}")).unwrap_or_default();
    let mut findings = Vec::new();
    let mut find = |code, message| findings.push(Finding { code, message });

    let attempted = tally.total() - tally.skipped_as(Reason::PageLimit);
    let dead = || tally.dead.iter().filter(|(reason, _)| !verify.tolerate.contains(reason));
    if dead().map(|(_, count)| count).sum::<u64>() > verify.max_dead.of(attempted) {
        for (&reason, &dead) in dead() {
            find(
                Code::Dead(reason),
                format!("{} dead as {reason}{}", counted(dead, "request"), such_as(example(reason))),
            );
        }
    }
    if tally.fetched == 0 {
        find(Code::NothingSucceeded, "no page was fetched".into());
    }
    let links = tally.discovered.saturating_sub(tally.skipped_as(Reason::PageLimit));
    let missing = tally.skipped_as(Reason::NotFound);
    if links >= ENOUGH_LINKS_TO_JUDGE && missing * 2 > links {
        let example = such_as(example(Reason::NotFound));
        find(
            Code::LinksMissing,
            format!("{} of {} discovered links were missing{example}", count(missing), count(links)),
        );
    }
    if bad_lines.count > 0 {
        let bad = counted(bad_lines.count, "list line");
        find(Code::BadListLines, format!("{bad} could not be used{}", such_as(bad_lines.first.clone())));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(verify: &Verify, tally: &Tally) -> Vec<Code> {
        judge(verify, tally, &BadLines::default(), |_| None).into_iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn dead_requests_degrade_beyond_the_allowance_unless_tolerated() {
        let tally = Tally { fetched: 197, dead: [(Reason::Tls, 1), (Reason::NotFound, 2)].into(), ..Tally::default() };
        let verify = |max_dead: &str, tolerate: &[Reason]| Verify {
            max_dead: max_dead.parse().unwrap(),
            tolerate: tolerate.into(),
            ..Verify::default()
        };
        assert_eq!(codes(&verify("2", &[]), &tally), [Code::Dead(Reason::NotFound), Code::Dead(Reason::Tls)]);
        assert_eq!(codes(&verify("1.5%", &[]), &tally), []);
        assert_eq!(codes(&verify("0.4%", &[Reason::NotFound]), &tally), [Code::Dead(Reason::Tls)]);
        assert_eq!(codes(&verify("1", &[Reason::NotFound]), &tally), []);
    }

    #[test]
    fn redirects_alone_are_not_success() {
        let tally = Tally { redirected: 3, ..Tally::default() };
        assert_eq!(codes(&Verify::default(), &tally), [Code::NothingSucceeded]);
    }

    #[test]
    fn most_of_twenty_links_missing_degrades() {
        let tally = |discovered, missing| Tally {
            fetched: 1 + discovered - missing,
            discovered,
            skipped: [(Reason::NotFound, missing)].into(),
            ..Tally::default()
        };
        assert_eq!(codes(&Verify::default(), &tally(20, 11)), [Code::LinksMissing]);
        assert_eq!(codes(&Verify::default(), &tally(20, 10)), []);
        assert_eq!(codes(&Verify::default(), &tally(19, 19)), []);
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
