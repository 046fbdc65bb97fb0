//! What the result of one attempt means for its request, its origin and its host.

use super::attempt::{Attempt, Hop, InFlightRequest, Reply, Target};
use super::breaker::{Breaker, BreakerDecision, FailureSource};
use super::host_queue::HostQueue;
use super::host_recovery::RecoveryStep;
use super::throttle::{SendConditions, Throttle};
use crate::fetch::FetchError;
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::request::{Outcome, Redirect, Request, RequestKind};
use crate::model::request_data::NewRequest;
use crate::model::retry::RetryDecision;
use crate::model::scope::Root;
use crate::model::time::Timestamp;
use crate::model::units::roughly;
use crate::source::{Rule, Source};

/// The state that a finished request updates.
pub struct Completion<'a> {
    pub host_queue: &'a mut HostQueue,
    pub throttle: &'a mut Throttle,
    pub now: Timestamp,
}

impl Completion<'_> {
    pub fn complete(&mut self, mut in_flight: InFlightRequest, result: Result<Reply, FetchError>) {
        in_flight.attempt.request.cost.time += self.now.since(in_flight.sent_at);
        self.host_queue.complete(in_flight.target);
        if in_flight.target == Target::Robots {
            // Its redirects were not seen from here, so the delay runs from its end.
            self.throttle.politeness.last_start = self.now;
        }
        match result {
            Ok(reply) => self.succeed(in_flight.attempt, reply),
            Err(FetchError::Local(_) | FetchError::Halted) => self.host_queue.resume(in_flight.attempt, self.now),
            Err(FetchError::Http2(failure)) if !in_flight.http1_only => {
                self.fail_over_http2(in_flight.attempt, &failure);
            }
            Err(FetchError::Failed(failure) | FetchError::Http2(failure)) => self.fail(in_flight, &failure),
        }
    }

    fn succeed(&mut self, mut attempt: Attempt, reply: Reply) {
        self.throttle.speed_up();
        match reply {
            // A robots.txt may be served by a cache while the site behind it is down, so it ends no outage.
            Reply::Robots(robots) => {
                self.host_queue.resume(attempt, self.now);
                self.host_queue.set_robots(robots, self.now);
            }
            Reply::Page(page) => {
                self.close_breaker();
                tracing::debug!("{}: HTTP {}", page.url, page.http_status);
                for Root(root) in &page.roots {
                    tracing::info!(topic = "move", "{} has moved, so {root} is in scope too", attempt.request.url);
                }
                self.host_queue.report().outcomes.push((attempt.request, Outcome::Page(page)));
            }
            Reply::Redirect(hop) => {
                if self.host_queue.breaker.note_redirect() {
                    self.end_outage();
                }
                self.follow(attempt, hop);
            }
            Reply::Resend => {
                let mut fresh = Attempt::new(attempt.request);
                fresh.resends_for_login = attempt.resends_for_login + 1;
                self.host_queue.resume(fresh, self.now);
            }
            Reply::Refetch(comparison) => {
                tracing::debug!(
                    "{}: the response has no Content-Length and may be truncated; fetching it again",
                    attempt.url()
                );
                attempt.comparison = comparison;
                self.host_queue.resume(attempt, self.now);
            }
        }
    }

    fn close_breaker(&mut self) {
        if self.host_queue.breaker.close() {
            self.end_outage();
        }
    }

    fn end_outage(&mut self) {
        self.host_queue.report();
        if self.throttle.politeness.held_until <= self.now {
            tracing::info!(topic = "recovery", "{} is answering again", self.host_queue.origin.origin());
        }
    }

    /// Follows a redirect within the origin. One to another origin, or to a known URL, becomes the outcome.
    fn follow(&mut self, mut attempt: Attempt, mut hop: Hop) {
        let http_status = hop.http_status;
        let is_known = hop.is_known;
        let file = hop.file.take();
        let roots = hop.root.take().into_iter().collect();
        tracing::debug!("{}: HTTP {http_status} to {}", attempt.url(), hop.to);
        if let Err(failure) = attempt.follow(hop) {
            return self.host_queue.fail(attempt, failure, None, self.now);
        }
        if attempt.url().origin() == self.host_queue.origin.origin() && !is_known {
            return self.host_queue.resume(attempt, self.now);
        }
        let url = attempt.url().clone();
        let data = attempt.data();
        let Attempt { request, chain, .. } = attempt;
        if request.kind == RequestKind::Start {
            let has_headers = self.host_queue.named == Some(true) && !self.host_queue.source.fetch.headers.is_empty();
            let caveat = if has_headers { "; your headers are sent there only if you start from there" } else { "" };
            tracing::info!(topic = "move", "{} has moved to {url}{caveat}", request.url);
        }
        let to = NewRequest { url, kind: request.kind, data, meta: request.meta.clone() };
        let file_request = file.filter(|_| to.data.file.is_none()).map(|file| to.to_save_as(file));
        let redirect = Redirect { to, file_request, chain, http_status, roots };
        self.host_queue.report().outcomes.push((request, Outcome::Moved(redirect)));
    }

    /// Sends a request again after an HTTP/2 error, and falls back to HTTP/1.1 if it is the request's second.
    ///
    /// Servers end HTTP/2 connections as a matter of routine, so one error means nothing.
    fn fail_over_http2(&mut self, mut attempt: Attempt, failure: &Failure) {
        if attempt.failed_over_http2 && self.throttle.politeness.http1_until <= self.now {
            self.host_queue.note_adaptation(&format!("keeps failing over HTTP/2 ({}); using HTTP/1.1", failure.detail));
            self.throttle.fall_back_to_http1(self.now);
        }
        attempt.failed_over_http2 = true;
        self.host_queue.resume(attempt, self.now);
    }

    fn fail(&mut self, in_flight: InFlightRequest, failure: &Failure) {
        let InFlightRequest { attempt, target, generation, is_probe, .. } = in_flight;
        let source = self.host_queue.source.clone();
        let is_retry = attempt.request.retries > 0;
        if source.origin.is_some() {
            // An archive is never overloaded, or down.
            return self.host_queue.fail(attempt, failure.clone(), None, self.now);
        }
        self.slow_down(failure, SendConditions { generation, per_host: source.fetch.per_host, is_retry });

        let failure_source = match target {
            _ if is_probe => FailureSource::Probe,
            Target::Robots => FailureSource::Robots,
            Target::Page if is_retry => FailureSource::Retry,
            Target::Page => FailureSource::FirstAttempt,
        };
        let bars_origin = target == Target::Robots && failure.reason.retry_class() == RetryClass::Never;
        let breaker_decision = if bars_origin {
            self.host_queue.breaker.close();
            BreakerDecision::GiveUp
        } else if is_block(failure, &attempt.request, &source) {
            self.host_queue.breaker.note_block()
        } else if target == Target::Robots || Breaker::concerns(failure.reason) {
            self.host_queue.breaker.fail(
                failure,
                failure_source,
                &source.retry.backoff,
                self.now,
                &mut self.host_queue.rng,
            )
        } else {
            self.throttle.speed_up();
            self.close_breaker();
            BreakerDecision::Continue
        };

        let decision = match breaker_decision {
            BreakerDecision::GiveUp => Some(RetryDecision::Dead),
            BreakerDecision::PauseUntil(until) if failure.reason == Reason::RobotsUnavailable => {
                Some(RetryDecision::Wait(until))
            }
            BreakerDecision::PauseUntil(until)
                if !is_retry && failure.reason.retry_class() == RetryClass::Scheduled && !is_probe =>
            {
                Some(RetryDecision::Retry(until))
            }
            BreakerDecision::Continue if failure.reason == Reason::RobotsUnavailable => {
                Some(RetryDecision::Wait(self.now))
            }
            _ => None,
        };
        self.host_queue.fail(attempt, failure.clone(), decision, self.now);
        self.apply(breaker_decision, failure, is_probe);
    }

    fn slow_down(&mut self, failure: &Failure, attempt: SendConditions) {
        if let Some(wait) = failure.retry_after {
            self.throttle.hold(wait, self.now);
        }
        let was_at_full_speed = self.throttle.limit() >= attempt.per_host && self.throttle.politeness.penalty.is_zero();
        if !self.throttle.slow_down_if_overloaded(failure, attempt, &self.host_queue.source.retry.backoff) {
            return;
        }
        let step = if failure.reason == Reason::Timeout { self.throttle.recovery.after_timeout() } else { None };
        match step {
            Some(step @ (RecoveryStep::FreshConnections | RecoveryStep::Http1)) => {
                self.throttle.apply(step, self.now);
                self.host_queue.note_adaptation(&format!("keeps timing out; {}", step.describe()));
            }
            _ if was_at_full_speed => {
                let limit = self.throttle.limit();
                let gap = roughly(self.host_queue.delay() + self.throttle.politeness.penalty);
                let text = format!(
                    "{} seems overloaded ({}); using fewer connections: {limit} at once, with {gap} between requests",
                    self.host_queue.origin.host(),
                    failure.reason
                );
                tracing::debug!("{text}");
                self.host_queue.report().adaptations.push(text);
            }
            _ => {}
        }
    }

    /// Pauses or abandons the queue, if the breaker has decided that.
    fn apply(&mut self, decision: BreakerDecision, failure: &Failure, after_probes: bool) {
        match decision {
            BreakerDecision::Continue => return,
            BreakerDecision::PauseUntil(until) => {
                let wait = roughly(until.since(self.now));
                self.host_queue.note_adaptation(&format!("is paused for {wait}, and its other URLs wait with it"));
            }
            BreakerDecision::GiveUp => {
                tracing::warn!(
                    topic = "outage",
                    "giving up on {} and all that is queued for it",
                    self.host_queue.origin.origin()
                );
                let cause = if after_probes {
                    "its host stayed down through every retry"
                } else {
                    "its host cannot be crawled"
                };
                let detail = format!("{cause}: {}", failure.detail);
                self.host_queue.report().abandon = Some(Failure::new(failure.reason, detail));
            }
        }
        self.host_queue.return_window();
    }
}

/// Whether a failure counts towards giving the host up. A public site may link to any number of members' pages, so a
/// sign-in form counts only where the job needs the page or is meant to be signed in.
fn is_block(failure: &Failure, request: &Request, source: &Source) -> bool {
    let is_needed = || request.kind.is_required() || source.rule_for(&request.url).is_some_and(Rule::gives_records);
    match failure.reason {
        Reason::Challenge => true,
        Reason::LoginRequired => source.has_credentials() || is_needed(),
        _ => false,
    }
}
