//! A job's status and its running totals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chart::AttemptCounts;
use super::clue::Layout;
use super::failure::{Failure, Reason};
use super::omission::OmissionReason;
use super::request::{RequestKind, RequestState, RequestStatus};
use super::text::clip;
use super::time::Timestamp;
use super::url::CanonicalUrl;

/// A job's status, as users see it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStatus {
    /// No worker has taken it up yet.
    Queued,
    Running,
    /// Stopped before its end.
    Retryable,
    Paused,
    Verified,
    Degraded,
    Cancelled,
}

/// The kind of a job. A job resumes, follows and is compared with only those of its source that are of the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    Crawl,
    Cycle,
    Reextraction,
}

/// What an operator can tell a job to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobCommand {
    Pause,
    Resume,
    Cancel,
}

impl JobStatus {
    /// Whether it has a verdict.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Verified | Self::Degraded)
    }

    /// Whether it has a verdict or was cancelled.
    pub fn is_over(self) -> bool {
        self.is_finished() || self == Self::Cancelled
    }

    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Retryable)
    }

    /// The status that an order leads to, if it changes anything.
    pub fn after(self, order: JobCommand) -> Option<Self> {
        match order {
            JobCommand::Pause => self.is_runnable().then_some(Self::Paused),
            JobCommand::Resume => (self == Self::Paused).then_some(Self::Retryable),
            JobCommand::Cancel => (!self.is_over()).then_some(Self::Cancelled),
        }
    }
}

/// A job's totals. They change in the same transaction as its rows, so nothing is ever counted by a scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobStats {
    pub queued: u64,
    pub processing: u64,
    pub failed: u64,
    pub fetched: u64,
    pub redirected: u64,
    pub dead: BTreeMap<Reason, u64>,
    pub skipped: BTreeMap<Reason, u64>,
    /// How many of all the above are links that nobody asked for by name.
    pub discovered: u64,
    /// How many of those fetched are sitemaps.
    pub sitemaps: u64,
    pub requisites: Requisites,
    /// How many files it has saved.
    pub files: u64,
    pub records: u64,
    /// Records that are waiting for their detail page.
    pub partial: u64,
    /// What its pages have offered, and it has not delivered.
    pub omitted: BTreeMap<OmissionReason, u64>,
    pub retries: u64,
    /// How many responses are kept as evidence.
    pub evidence: u64,
    pub rules: BTreeMap<String, RuleStats>,
    /// `retry` has queued pages that a rule had failed, and the job has not ended since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_retrying_rules: bool,
    /// In a cycle, the requests that count towards `max_pages`.
    pub admitted: u64,
    /// In a cycle, when it first had only retries to wait for, since its last page.
    pub waiting_since: Option<Timestamp>,
    /// Two samples of how many requests were done, the older first. [`Self::rate`] is worked out from them.
    pub marks: [(Timestamp, u64); 2],
    pub pulse: AttemptCounts,
    /// When `pulse` was last sampled for the charts.
    pub read_at: Option<Timestamp>,
    /// In a job whose records a program may follow, how many positions they have been given.
    pub positions: Option<u64>,
    /// The last few failures, newest first.
    pub recent_failures: Vec<RecentFailure>,
}

/// The part of a job's totals that counts the requests for requisites and files, which are no pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requisites {
    pub fetched: u64,
    /// How many are failed or dead.
    pub troubled: u64,
    pub missing: u64,
}

impl Requisites {
    fn counter(&mut self, state: RequestState, kind: RequestKind) -> Option<&mut u64> {
        match state {
            _ if !kind.is_subresource() => None,
            RequestState::Fetched => Some(&mut self.fetched),
            RequestState::Failed(..) | RequestState::Dead(_) => Some(&mut self.troubled),
            RequestState::Skipped(Reason::NotFound) => Some(&mut self.missing),
            _ => None,
        }
    }
}

const RATE_PERIOD: Duration = Duration::from_secs(30);
const MAX_RECENT_FAILURES: usize = 3;

/// One of a job's latest failures, for showing its status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentFailure {
    pub at: Timestamp,
    pub url: String,
    pub reason: Reason,
    pub error: String,
}

/// How many pages have passed and failed one rule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleStats {
    pub passed: u64,
    pub failed: u64,
    /// Pages in a row that have failed it, at their first attempt.
    pub streak: u64,
    /// The layouts of its pages that were found where they were asked for. See [`super::clue::RedirectTarget`].
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub layouts: BTreeSet<Layout>,
}

impl RuleStats {
    const MAX_LAYOUTS: usize = 32;

    pub fn pass(&mut self, layout: Option<Layout>) {
        self.passed += 1;
        self.streak = 0;
        if self.layouts.len() < Self::MAX_LAYOUTS {
            self.layouts.extend(layout);
        }
    }
}

/// The number of requests in each status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Counts {
    pub queued: u64,
    pub processing: u64,
    pub failed: u64,
    pub succeeded: u64,
    pub dead: u64,
    pub skipped: u64,
}

impl Counts {
    pub fn by_status(self) -> [(RequestStatus, u64); 6] {
        [
            (RequestStatus::Queued, self.queued),
            (RequestStatus::Processing, self.processing),
            (RequestStatus::Failed, self.failed),
            (RequestStatus::Succeeded, self.succeeded),
            (RequestStatus::Dead, self.dead),
            (RequestStatus::Skipped, self.skipped),
        ]
    }
}

impl JobStats {
    /// Counts a request in this state.
    pub fn add(&mut self, state: RequestState, kind: RequestKind) {
        *self.counter(state) += 1;
        if state == RequestState::Fetched && kind == RequestKind::Sitemap {
            self.sitemaps += 1;
        }
        if matches!(kind, RequestKind::Discovered | RequestKind::Mapped) {
            self.discovered += 1;
        }
        if let Some(count) = self.requisites.counter(state, kind) {
            *count += 1;
        }
    }

    /// Undoes [`Self::add`].
    pub fn remove(&mut self, state: RequestState, kind: RequestKind) {
        self.subtract(state, 1);
        if state == RequestState::Fetched && kind == RequestKind::Sitemap {
            self.sitemaps = self.sitemaps.saturating_sub(1);
        }
        if matches!(kind, RequestKind::Discovered | RequestKind::Mapped) {
            self.discovered = self.discovered.saturating_sub(1);
        }
        if let Some(count) = self.requisites.counter(state, kind) {
            *count = count.saturating_sub(1);
        }
    }

    /// Notes that `count` requests went from one state to another.
    pub fn shift(&mut self, from: RequestState, to: RequestState, count: u64) {
        *self.counter(to) += count;
        self.subtract(from, count);
    }

    /// Notes that a request which was waiting is now being processed.
    pub fn claim(&mut self, has_failed: bool, kind: RequestKind) {
        // Neither the reason nor the time is counted.
        let waiting =
            if has_failed { RequestState::Failed(Reason::Timeout, Timestamp::EPOCH) } else { RequestState::Queued };
        self.remove(waiting, kind);
        self.add(RequestState::Processing, kind);
    }

    fn subtract(&mut self, state: RequestState, count: u64) {
        let counter = self.counter(state);
        debug_assert!(*counter >= count, "the job's stats have lost track of {state:?}");
        *counter = counter.saturating_sub(count);
        self.dead.retain(|_, count| *count > 0);
        self.skipped.retain(|_, count| *count > 0);
    }

    fn counter(&mut self, state: RequestState) -> &mut u64 {
        match state {
            RequestState::Queued => &mut self.queued,
            RequestState::Processing => &mut self.processing,
            RequestState::Failed(..) => &mut self.failed,
            RequestState::Fetched => &mut self.fetched,
            RequestState::Redirected => &mut self.redirected,
            RequestState::Dead(reason) => self.dead.entry(reason).or_default(),
            RequestState::Skipped(reason) => self.skipped.entry(reason).or_default(),
        }
    }

    /// Samples the progress for [`Self::rate`], if a sample is due. Call it before the totals take in what has finished
    /// by `now`.
    pub fn mark(&mut self, started: Timestamp, now: Timestamp) {
        let [_, (latest, _)] = self.marks;
        if latest < started {
            self.marks = [(started, self.done()); 2];
        } else if now.since(latest) >= RATE_PERIOD {
            self.marks = [self.marks[1], (now, self.done())];
        }
    }

    /// Requests done in a second, over the last minute or so of this run.
    pub fn rate(&self, started: Timestamp, now: Timestamp) -> f64 {
        let (since, done) = self.marks[0];
        let count = u32::try_from(self.done().saturating_sub(done)).unwrap_or(u32::MAX);
        if since < started { 0.0 } else { f64::from(count) / now.since(since).as_secs_f64().max(0.1) }
    }

    /// The rules that some pages are failing, or may be.
    pub fn failing_rules(&self) -> impl Iterator<Item = &String> {
        let has_failures =
            self.failed > 0 || self.is_retrying_rules || self.dead.keys().any(|reason| reason.is_rule_failure());
        self.rules.iter().filter(move |(_, rule)| has_failures && rule.failed > 0).map(|(name, _)| name)
    }

    pub fn remove_record(&mut self, is_whole: bool) {
        let count = if is_whole { &mut self.records } else { &mut self.partial };
        *count = count.saturating_sub(1);
    }

    pub fn omit(&mut self, loss: OmissionReason, count: u64) {
        *self.omitted.entry(loss).or_default() += count;
    }

    /// Undoes [`Self::omit`].
    pub fn restore(&mut self, loss: OmissionReason, count: u64) {
        self.omitted.entry(loss).and_modify(|omitted| *omitted = omitted.saturating_sub(count));
        self.omitted.retain(|_, omitted| *omitted > 0);
    }

    pub fn omitted_as(&self, loss: OmissionReason) -> u64 {
        self.omitted.get(&loss).copied().unwrap_or(0)
    }

    pub fn next_position(&mut self) -> Option<u64> {
        self.positions = self.positions.map(|last| last + 1);
        self.positions
    }

    pub fn note_failure(&mut self, url: &CanonicalUrl, failure: &Failure, at: Timestamp) {
        let [url, error] = [url.as_str(), &failure.detail].map(|text| clip(text, 200).into());
        self.recent_failures.insert(0, RecentFailure { at, url, reason: failure.reason, error });
        self.recent_failures.truncate(MAX_RECENT_FAILURES);
    }

    pub fn counts(&self) -> Counts {
        Counts {
            queued: self.queued,
            processing: self.processing,
            failed: self.failed,
            succeeded: self.fetched + self.redirected,
            dead: self.dead.values().sum(),
            skipped: self.skipped.values().sum(),
        }
    }

    pub fn skipped_as(&self, reason: Reason) -> u64 {
        self.skipped.get(&reason).copied().unwrap_or(0)
    }

    pub fn left(&self) -> u64 {
        self.queued + self.processing + self.failed
    }

    pub fn done(&self) -> u64 {
        let counts = self.counts();
        counts.succeeded + counts.dead + counts.skipped
    }

    pub fn total(&self) -> u64 {
        self.done() + self.left()
    }

    /// How much of `max_pages` is used up. Failed and dead requests count; redirects and skipped links do not.
    pub fn pages_spent(&self) -> u64 {
        self.pages() + (self.failed + self.counts().dead).saturating_sub(self.requisites.troubled)
    }

    pub fn pages(&self) -> u64 {
        self.fetched.saturating_sub(self.sitemaps + self.requisites.fetched)
    }
}
