//! One queue of a leased host: its window of claimed requests, its robots.txt, and its unreported outcomes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::{Attempt, Target};
use super::breaker::Breaker;
use crate::model::failure::{Failure, Reason};
use crate::model::host::{Lease, Outage};
use crate::model::request::Outcome;
use crate::model::retry::RetryDecision;
use crate::model::time::{Timestamp, millis};
use crate::model::units::roughly;
use crate::model::url::CanonicalUrl;
use crate::model::{JobId, QueueId, RequestId};
use crate::parse::robots::{LIFETIME, Robots};
use crate::protocol::{Claim, ClaimRequest, HeldQueue, QueueReport};
use crate::source::Source;

/// About how much work a window holds at least, so that a fast host is not kept waiting for claims.
const WINDOW_TIME: Duration = Duration::from_millis(200);
/// How many claims' time a window must last, when the store is slow or far away. It is refilled when half empty, and
/// that claim may first have to wait for a batch that is under way.
const CLAIMS_PER_WINDOW: u32 = 4;
const LONGEST_WINDOW_TIME: Duration = Duration::from_secs(4);
const ASSUMED_RESPONSE_TIME: Duration = Duration::from_millis(250);
const LARGEST_WINDOW: usize = 2048;

/// One job's requests to one origin.
pub struct HostQueue {
    pub job: JobId,
    pub queue: QueueId,
    pub origin: CanonicalUrl,
    pub source: Arc<Source>,
    /// When the store next has a request due for this queue.
    pub due_at: Option<Timestamp>,
    pub in_flight: usize,
    pub breaker: Breaker,
    /// Whether the user named this origin. Unknown until the first claim.
    pub named: Option<bool>,
    pub rng: fastrand::Rng,
    delay: Duration,
    /// The requests that have been claimed and not yet sent.
    window: VecDeque<Attempt>,
    window_size: usize,
    /// How many requests have lately started in the time that a window should last.
    rate: usize,
    last_claim_at: Timestamp,
    started_since_claim: usize,
    robots: Option<(Robots, Timestamp)>,
    reading_robots: bool,
    /// Where in the stored queue the next probe of an outage is taken from.
    probe_position: u16,
    report: Option<QueueReport>,
    reported_outage: Option<Outage>,
}

impl HostQueue {
    pub fn new(held: HeldQueue, source: Arc<Source>, mut rng: fastrand::Rng) -> Self {
        Self {
            job: held.job,
            queue: held.queue,
            due_at: Some(held.due_at),
            in_flight: 0,
            breaker: Breaker::new(held.outage),
            named: None,
            delay: source.fetch.delay_for(&held.origin),
            window: VecDeque::new(),
            window_size: 2 * source.fetch.per_host.min(source.fetch.concurrency),
            rate: 0,
            last_claim_at: Timestamp::EPOCH,
            started_since_claim: 0,
            robots: None,
            reading_robots: false,
            probe_position: rng.u16(..),
            report: None,
            reported_outage: held.outage,
            origin: held.origin,
            rng,
            source,
        }
    }

    pub fn delay(&self) -> Duration {
        self.robots.as_ref().map_or(self.delay, |(robots, _)| self.delay.max(robots.crawl_delay))
    }

    /// When the queue has something to send, leaving aside the host's delay and limits.
    pub fn work_at(&self) -> Option<Timestamp> {
        let work_at = if self.window.is_empty() { self.due_at? } else { Timestamp::EPOCH };
        Some(self.breaker.outage.map_or(work_at, |outage| work_at.max(outage.next_probe)))
    }

    /// Whether it can send nothing until its robots.txt or its probe comes back.
    pub fn awaits_answer(&self) -> bool {
        self.reading_robots || self.breaker.outage.is_some() && self.in_flight > 0
    }

    pub fn can_send(&self) -> bool {
        !self.window.is_empty() && !self.awaits_answer()
    }

    /// Whether a chain of redirects or a comparison would have to start over if the host were given up.
    pub fn is_mid_chain(&self) -> bool {
        self.window.front().is_some_and(|attempt| attempt.led_to.is_some() || attempt.comparison.has_begun())
    }

    pub fn is_starved(&self) -> bool {
        self.window.is_empty()
    }

    pub fn is_running_low(&self) -> bool {
        self.window.len() <= self.rate / 2
    }

    /// What to claim now, if the window is running low.
    pub fn claim_request(&self, lease: Lease, now: Timestamp) -> Option<ClaimRequest> {
        if self.due_at? > now {
            return None;
        }
        let count = match self.breaker.outage {
            Some(outage) => usize::from(outage.next_probe <= now && self.in_flight == 0 && self.window.is_empty()),
            None if self.window.len() * 2 <= self.window_size => self.window_size - self.window.len(),
            None => 0,
        };
        if count == 0 {
            return None;
        }
        let probe = self.breaker.outage.map(|_| self.probe_position);
        let first = self.named.is_none();
        Some(ClaimRequest { lease, job: self.job, queue: self.queue, count, probe, first, asked_at: now })
    }

    /// Adds claimed requests to the window, and resizes that.
    pub fn fill(&mut self, claim: Claim, now: Timestamp) {
        self.resize_window(now.since(claim.asked_at), now);
        self.due_at = claim.due_at;
        self.named = Some(claim.named);
        // Steps of the golden ratio leave no large part of the queue untried.
        self.probe_position = self.probe_position.wrapping_add(40_503);
        self.robots = self.robots.take().or(claim.robots);
        for request in claim.requests {
            if let Some(attempt) = self.check_robots(Attempt::new(request), now) {
                self.window.push_back(attempt);
            }
        }
    }

    /// Sizes the window for the recent rate, and for a store that takes `claim_time` to answer.
    fn resize_window(&mut self, claim_time: Duration, now: Timestamp) {
        let window_time = (CLAIMS_PER_WINDOW * claim_time).clamp(WINDOW_TIME, LONGEST_WINDOW_TIME);
        let per_window = |requests: usize, period: Duration| {
            usize::try_from(i64::try_from(requests).unwrap_or(0) * millis(window_time) / millis(period).max(1))
                .unwrap_or(0)
        };
        let claimed_at = std::mem::replace(&mut self.last_claim_at, now);
        self.rate = per_window(std::mem::take(&mut self.started_since_claim), now.since(claimed_at));

        // A host that is new, or has waited for claims, has not shown how fast it is.
        let slots = self.source.fetch.per_host.min(self.source.fetch.concurrency);
        let assumed_rate = per_window(slots, self.delay().max(ASSUMED_RESPONSE_TIME));
        let wanted = self.rate.min(4 * self.window_size).max(assumed_rate);
        self.window_size = wanted.min(LARGEST_WINDOW).max(2 * slots);
    }

    /// Takes the next request to send. It fetches robots.txt first, if that is missing or stale.
    pub fn take(&mut self, now: Timestamp) -> Option<(Target, Attempt)> {
        let attempt = self.window.pop_front()?;
        self.reading_robots = self.source.fetch.robots && self.rules(now).is_none();
        self.in_flight += 1;
        self.started_since_claim += 1;
        Some((if self.reading_robots { Target::Robots } else { Target::Page }, attempt))
    }

    pub fn complete(&mut self, target: Target) {
        self.in_flight -= 1;
        if target == Target::Robots {
            self.reading_robots = false;
        }
    }

    /// Puts an attempt back at the front of the window.
    pub fn resume(&mut self, attempt: Attempt, now: Timestamp) {
        if let Some(attempt) = self.check_robots(attempt, now) {
            self.window.push_front(attempt);
        }
    }

    /// Takes a newly read robots.txt, and fails the claimed requests that it forbids.
    pub fn set_robots(&mut self, robots: Robots, now: Timestamp) {
        if robots.crawl_delay > self.delay {
            let origin = self.origin.origin();
            let delay = roughly(robots.crawl_delay);
            tracing::info!(topic = "Crawl-delay", "{origin} asks for {delay} between requests, in its robots.txt");
        }
        self.report().robots = Some(robots.clone());
        self.robots = Some((robots, now));
        let window = std::mem::take(&mut self.window);
        self.window = window.into_iter().filter_map(|attempt| self.check_robots(attempt, now)).collect();
    }

    fn rules(&self, now: Timestamp) -> Option<&Robots> {
        let (robots, read_at) = self.robots.as_ref()?;
        // If the rules could expire within one delay, nothing but robots.txt would ever be fetched.
        let lifetime = LIFETIME.max(3 * self.delay());
        if now.since(*read_at) < lifetime { Some(robots) } else { None }
    }

    /// Returns the attempt if robots.txt allows it, and otherwise fails it.
    fn check_robots(&mut self, attempt: Attempt, now: Timestamp) -> Option<Attempt> {
        let Some(rule) = self.rules(now).and_then(|rules| rules.forbids(attempt.target())) else {
            return Some(attempt);
        };
        let failure = Failure::new(Reason::RobotsDenied, format!("robots.txt says Disallow: {rule}"));
        self.fail(attempt, failure, None, now);
        None
    }

    /// Ends an attempt as a failure. Without a `decision`, the job's retry schedule decides what happens next.
    pub fn fail(&mut self, attempt: Attempt, mut failure: Failure, decision: Option<RetryDecision>, now: Timestamp) {
        let Attempt { request, led_to, .. } = attempt;
        let retry = &self.source.retry;
        let mut decision =
            decision.unwrap_or_else(|| retry.backoff.decision(&request, &failure, &retry.statuses, now, &mut self.rng));
        let is_not_waited_for = self.source.is_monitor() && self.source.excuses(&request.data, request.meta.as_deref());
        if is_not_waited_for && decision != RetryDecision::Skipped {
            decision = RetryDecision::Dead;
        }
        if request.data.is_requisite && decision == RetryDecision::Dead {
            failure.detail.push_str("; an archived page needs it, so exclude it if it may be missing");
        }
        let url = &request.url;
        let topic = <&str>::from(failure.reason);
        match decision {
            RetryDecision::Skipped => tracing::debug!("{url}: {failure}; skipped"),
            RetryDecision::Dead => tracing::warn!(topic, "{url}: {failure}; giving up on it"),
            RetryDecision::Retry(due) | RetryDecision::Wait(due) => {
                tracing::warn!(topic, "{url}: {failure}; trying again in {}", roughly(due.since(now)));
            }
        }
        self.report().outcomes.push((request, Outcome::Failed { failure, decision, led_to }));
    }

    /// Gives back every request that has not been sent.
    pub fn return_window(&mut self) {
        let returned: Vec<_> = self.window.drain(..).map(|attempt| (attempt.request, Outcome::Returned)).collect();
        self.report().outcomes.extend(returned);
    }

    /// Notes in the log and in the job's history how its host is now treated. The text continues the host's name.
    pub fn note_adaptation(&mut self, text: &str) {
        let text = format!("{} {text}", self.origin.host());
        tracing::warn!(topic = "adaptation", "{text}");
        self.report().adaptations.push(text);
    }

    pub fn mark(&mut self, request: RequestId) {
        self.report().marks.push(request);
    }

    /// The report that the next commit takes, which is created if there is none yet.
    pub fn report(&mut self) -> &mut QueueReport {
        self.report.get_or_insert_with(|| QueueReport::new(self.job, self.queue))
    }

    pub fn has_report(&self) -> bool {
        self.report.is_some()
    }

    pub fn take_report(&mut self) -> Option<QueueReport> {
        let report = self.report.take()?;
        let outage = self.breaker.outage;
        let has_changed = std::mem::replace(&mut self.reported_outage, outage) != outage;
        Some(QueueReport { outage: has_changed.then_some(outage), ..report })
    }

    /// Returns the queue's last report, which gives every request back.
    ///
    /// Even outcomes are given back, since they were reached under rules that no longer hold.
    pub fn close(mut self) -> Option<QueueReport> {
        self.return_window();
        let outcomes = self.report?.outcomes.into_iter().map(|(request, _)| (request, Outcome::Returned)).collect();
        Some(QueueReport { outcomes, ..QueueReport::new(self.job, self.queue) })
    }
}
