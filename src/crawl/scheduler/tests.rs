//! The scheduler against a fake store and fake servers, on a clock that the test controls.

use std::collections::HashMap;

use proptest::prelude::*;

use super::*;
use crate::model::host::{Lease, Politeness};
use crate::model::request::{Page, Request};
use crate::model::url::url;
use crate::protocol::{HeldHost, HeldQueue};
use crate::source::Fetch;

const JOB: JobId = JobId(1);
const START: Timestamp = Timestamp(1_000_000);

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A scheduler that holds hosts 0, 1 and so on, each with one queue of the same number that never runs dry.
fn holding(hosts: i64, fetch: Fetch) -> Scheduler {
    let mut scheduler = Scheduler::new(fastrand::Rng::with_seed(1));
    scheduler.add_job(JOB, Arc::new(Source { fetch: Fetch { robots: false, ..fetch }, ..Source::default() }));
    let gained = (0..hosts)
        .map(|id| HeldHost { lease: Lease { host: HostId(id), epoch: 1 }, politeness: Politeness::default() });
    let queue = |id| {
        let origin = url(&format!("http://h{id}.example/"));
        HeldQueue { host: HostId(id), queue: QueueId(id), job: JOB, origin, due_at: Timestamp::EPOCH, outage: None }
    };
    let holdings =
        LeaseUpdate { gained: gained.collect(), queues: (0..hosts).map(queue).collect(), ..LeaseUpdate::default() };
    scheduler.hold(holdings, START);
    scheduler
}

fn refill(scheduler: &mut Scheduler, now: Timestamp) {
    for ClaimRequest { lease, queue, count, .. } in scheduler.claim_requests(now) {
        let requests = vec![Request::example(0, &format!("http://h{queue}.example/page")); count];
        let claim = Claim {
            asked_at: now,
            host: lease.host,
            queue,
            requests,
            due_at: Some(Timestamp::EPOCH),
            named: true,
            robots: None,
            cookies: Vec::new(),
        };
        scheduler.fill(claim, now);
    }
}

fn succeed(scheduler: &mut Scheduler, in_flight: InFlightRequest, now: Timestamp) {
    let page = Page::example(in_flight.attempt.url().as_str(), &[]);
    scheduler.complete(in_flight, Ok(Reply::Page(page)), now);
}

fn refuse(
    scheduler: &mut Scheduler,
    in_flight: InFlightRequest,
    status: u16,
    retry_after: Option<Duration>,
    now: Timestamp,
) {
    scheduler.complete(in_flight, Err(Failure::of_status(status, retry_after).into()), now);
}

fn start(scheduler: &mut Scheduler, now: Timestamp) -> Vec<InFlightRequest> {
    refill(scheduler, now);
    scheduler.start(now)
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn limits_and_delays_hold_whatever_the_servers_do(
        hosts in 1..6_i64, concurrency in 1..9_usize, per_host in 1..5_usize, delay in 0..30_u64, seed: u64,
    ) {
        let mut scheduler = holding(hosts, Fetch { concurrency, per_host, delay: Some(ms(delay)), ..Fetch::default() });
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut open = Vec::<InFlightRequest>::new();
        let mut not_before = HashMap::new();
        for now in (0..1000).map(|tick| START + ms(tick)) {
            for in_flight in start(&mut scheduler, now) {
                prop_assert!(not_before.insert(in_flight.queue, now + ms(delay)).is_none_or(|allowed| allowed <= now));
                prop_assert!(open.iter().filter(|other| other.queue == in_flight.queue).count() < per_host);
                open.push(in_flight);
            }
            prop_assert!(open.len() <= concurrency);
            for in_flight in open.extract_if(.., |_| rng.u8(..10) == 0).collect::<Vec<_>>() {
                match rng.u8(..40) {
                    0 => {
                        not_before.entry(in_flight.queue).and_modify(|allowed| *allowed = (now + ms(100)).max(*allowed));
                        refuse(&mut scheduler, in_flight, 429, Some(ms(100)), now);
                    }
                    1 => refuse(&mut scheduler, in_flight, 503, None, now),
                    _ => succeed(&mut scheduler, in_flight, now),
                }
            }
        }
        prop_assert_eq!(not_before.len(), usize::try_from(hosts).unwrap(), "a host never had its turn");
    }
}

fn undelayed(concurrency: usize, per_host: usize) -> Fetch {
    Fetch { concurrency, per_host, delay: Some(Duration::ZERO), ..Fetch::default() }
}

#[test]
fn requests_that_fail_together_halve_the_limit_once() {
    let mut scheduler = holding(1, undelayed(64, 16));
    for width in [16, 8, 4] {
        let started = start(&mut scheduler, START);
        assert_eq!(started.len(), width);
        for in_flight in started {
            refuse(&mut scheduler, in_flight, 503, None, START);
        }
    }
}

#[test]
fn a_strained_host_narrows_to_one_request_at_a_time_and_success_widens_it_again() {
    let mut scheduler = holding(1, undelayed(64, 8));
    // The rounds are far enough apart for any penalty to pass, so only the limit decides their width.
    let mut times = (0..).map(|round| START + Duration::from_secs(10 * round));
    let mut round = |is_strained| {
        let now = times.next().unwrap();
        let started = start(&mut scheduler, now);
        let width = started.len();
        for in_flight in started {
            if is_strained {
                refuse(&mut scheduler, in_flight, 503, None, now);
            } else {
                succeed(&mut scheduler, in_flight, now);
            }
        }
        scheduler.reports(now);
        width
    };
    assert_eq!([true; 4].map(&mut round), [8, 4, 2, 1]);
    let mut widths = [false; 30].map(&mut round).to_vec();
    widths.dedup();
    assert_eq!(widths, [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn a_host_that_never_answers_leaves_slots_for_the_others() {
    let mut scheduler = holding(2, undelayed(16, 16));
    let mut stuck = 0;
    for _ in 0..50 {
        let (slow, fast): (Vec<_>, Vec<_>) =
            start(&mut scheduler, START).into_iter().partition(|in_flight| in_flight.queue.0 == 0);
        stuck += slow.len();
        assert!(fast.len() >= 4);
        assert!(stuck <= 12);
        for in_flight in fast {
            succeed(&mut scheduler, in_flight, START);
        }
    }
}

#[test]
fn fetching_stops_while_the_backlog_is_full() {
    let mut scheduler = holding(1, undelayed(1, 1));
    for _ in 0..FULL_BACKLOG {
        let in_flight = start(&mut scheduler, START).remove(0);
        succeed(&mut scheduler, in_flight, START);
    }
    assert!(start(&mut scheduler, START).is_empty());
    assert!(scheduler.needs_commit(START));
    assert_eq!(scheduler.reports(START)[0].queues[0].outcomes.len(), FULL_BACKLOG);
    assert_eq!(start(&mut scheduler, START).len(), 1);
}

#[test]
fn a_long_retry_after_is_reported_at_once_and_then_the_host_is_given_up() {
    let mut scheduler = holding(1, undelayed(1, 1));
    let in_flight = start(&mut scheduler, START).remove(0);
    refuse(&mut scheduler, in_flight, 429, Some(Duration::from_hours(1)), START);
    assert!(scheduler.needs_commit(START));
    let report = scheduler.reports(START).remove(0);
    assert!(report.politeness.held_until >= START + Duration::from_hours(1));
    assert!(matches!(report.queues[0].outcomes[..], [(_, Outcome::Failed { .. }), (_, Outcome::Returned)]));
    assert!(scheduler.reports(START)[0].release);
    assert_eq!(scheduler.host_count(), 0);
}

#[test]
fn running_out_of_sockets_costs_no_attempt() {
    let mut scheduler = holding(1, undelayed(1, 1));
    let in_flight = start(&mut scheduler, START).remove(0);
    scheduler.complete(in_flight, Err(FetchError::Local("too many open files".into())), START);
    assert!(scheduler.reports(START).is_empty());
    assert!(scheduler.start(START).is_empty());
    assert_eq!(scheduler.wake_at(START), Some(START + EXHAUSTION_PAUSE));
    assert_eq!(scheduler.start(START + EXHAUSTION_PAUSE).len(), 1);
}

#[test]
fn a_host_that_is_asked_for_is_handed_back_once_its_requests_have_finished() {
    let mut scheduler = holding(1, undelayed(1, 1));
    let in_flight = start(&mut scheduler, START).remove(0);
    let later = START + Duration::from_secs(2);
    scheduler.hold(LeaseUpdate { hand_back: vec![HostId(0)], ..LeaseUpdate::default() }, later);
    assert!(scheduler.reports(later).is_empty());
    succeed(&mut scheduler, in_flight, later);
    assert!(start(&mut scheduler, later).is_empty());
    assert!(scheduler.reports(later)[0].release);
}

#[test]
fn a_request_to_a_host_that_was_lost_frees_its_slot_and_reports_nothing() {
    let mut scheduler = holding(2, undelayed(1, 1));
    let in_flight = start(&mut scheduler, START).remove(0);
    scheduler.forget(in_flight.lease.host);
    succeed(&mut scheduler, in_flight, START);
    assert!(scheduler.reports(START).is_empty());
    assert_eq!(start(&mut scheduler, START).len(), 1);
}
