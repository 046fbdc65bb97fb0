//! The store's protocol, through its own operations.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::model::failure::{Failure, Reason};
use crate::model::host::Politeness;
use crate::model::job::{JobCommand, JobStatus};
use crate::model::request::{Outcome, Page, Request, RequestKind, RequestStatus};
use crate::model::request_data::NewRequest;
use crate::model::retry::RetryDecision;
use crate::model::scope::{Follow, Scope};
use crate::model::time::Timestamp;
use crate::model::url::url;
use crate::model::verdict::BadLines;
use crate::model::{JobId, WorkerId};
use crate::protocol::{ClaimRequest, HeldHost, HeldQueue, HostReport, LeaseUpdate, QueueReport};
use crate::source::Source;
use crate::store::db::{Row, Tx, values};
use crate::store::*;

const LEASE: Duration = Duration::from_hours(1);
const HOME: &str = "http://a.example/";

struct Fixture {
    location: Location,
    store: Store,
    job: JobId,
    _guard: Box<dyn Any>,
}

struct Worker {
    store: Store,
    id: WorkerId,
    job: JobId,
}

impl Fixture {
    fn unsealed(seeds: &[&str]) -> Self {
        let (location, guard) = super::new_location();
        let mut store = Store::open(&location, OpenMode::Create(Durability::Normal)).unwrap();
        let source = Source { scope: Scope { follow: Follow::StartUrls, ..Scope::default() }, ..Source::default() };
        let job = store.open_job("test", &source, OpenOptions::default()).unwrap().job;
        let urls = seeds.iter().map(|seed| NewRequest::plain(url(seed), RequestKind::Start)).collect();
        store.seed(job, &Seeds { urls, any_public: true, is_unnamed: false, stamp: None }).unwrap();
        Self { location, store, job, _guard: guard }
    }

    fn new(seeds: &[&str]) -> Self {
        let mut fixture = Self::unsealed(seeds);
        fixture.store.finish_seeding(fixture.job, &BadLines::default(), None).unwrap();
        fixture
    }

    fn worker(&self) -> Worker {
        let mut store = Store::open(&self.location, OpenMode::Create(Durability::Normal)).unwrap();
        Worker { id: store.join(LEASE, &Arc::default()).unwrap(), store, job: self.job }
    }

    fn expire(&mut self, worker: &Worker) {
        let sql = "UPDATE workers SET expires_at = 0 WHERE id = $1";
        self.store.write(|tx| tx.execute(sql, &values![worker.id])).unwrap();
    }

    /// The job, once its running totals are seen to agree with its rows.
    #[track_caller]
    fn view(&mut self) -> JobView {
        let view = self.store.job(self.job).unwrap();
        let rows: Vec<_> = self.store.requests(self.job, &RequestFilter::default()).map(Result::unwrap).collect();
        let counted = serde_json::to_value(view.counts).unwrap();
        for (status, count) in counted.as_object().unwrap() {
            let status: RequestStatus = status.parse().unwrap();
            assert_eq!(*count, rows.iter().filter(|row| row.status == status).count(), "{status}");
        }
        assert_eq!(view.records, self.store.records(self.job).count() as u64);
        view
    }
}

impl Worker {
    fn renew(&mut self) -> Option<LeaseUpdate> {
        self.store.renew(self.id, LEASE, &[self.job], 100, &crate::store::WorkerActivity::default()).unwrap()
    }

    /// Leases the one host that is free, and claims from it.
    fn take(&mut self) -> (ClaimRequest, Vec<Request>) {
        let holdings = self.renew().unwrap();
        let lease = holdings.gained[0].lease;
        let queue = holdings.queues[0].queue;
        let want = ClaimRequest {
            lease,
            job: self.job,
            queue,
            count: 100,
            probe: None,
            first: false,
            asked_at: Timestamp::EPOCH,
        };
        (want, self.claim(want))
    }

    fn claim(&mut self, want: ClaimRequest) -> Vec<Request> {
        self.store.claim(self.id, &[want]).unwrap().into_iter().flat_map(|claim| claim.requests).collect()
    }

    fn commit(&mut self, report: &HostReport) -> CommitReceipt {
        self.store.commit(self.id, std::slice::from_ref(report), &[]).unwrap()
    }
}

fn report(want: ClaimRequest, outcomes: impl IntoIterator<Item = (Request, Outcome)>) -> HostReport {
    let queue = QueueReport { outcomes: outcomes.into_iter().collect(), ..QueueReport::new(want.job, want.queue) };
    HostReport { lease: want.lease, politeness: Politeness::default(), queues: vec![queue], release: false }
}

fn page(request: &Request, links: &[&str]) -> (Request, Outcome) {
    (request.clone(), Outcome::Page(Page::example(request.url.as_str(), links)))
}

#[test]
fn a_late_commit_is_refused_and_teaches_the_cache_nothing() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut frozen = fixture.worker();
    let mut heir = fixture.worker();
    let (old, requests) = frozen.take();
    fixture.expire(&frozen);
    let (new, again) = heir.take();
    assert_eq!((again[0].id, again[0].retries, again[0].suspect), (requests[0].id, 0, false));

    let receipt = frozen.commit(&report(old, [page(&requests[0], &["http://a.example/stale"])]));
    assert_eq!((receipt.fenced, receipt.known), (vec![old.lease.host], vec![]));
    assert!(frozen.claim(old).is_empty());
    assert!(frozen.renew().is_none());
    assert_eq!(fixture.view().stats.total(), 1);

    heir.commit(&report(new, [page(&again[0], &[])]));
    assert_eq!(fixture.view().status, JobStatus::Verified);
}

#[test]
fn an_old_epoch_is_fenced_even_for_the_same_worker() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut worker = fixture.worker();
    let (old, requests) = worker.take();
    worker.commit(&HostReport { release: true, ..report(old, []) });
    worker.take();
    assert_eq!(worker.commit(&report(old, [page(&requests[0], &[])])).fenced.len(), 1);
    assert_eq!(fixture.view().records, 0);
}

#[test]
fn a_request_that_one_more_death_would_end_waits_for_the_rest_of_its_queue() {
    let mut fixture = Fixture::new(&[HOME, "http://a.example/once", "http://a.example/never"]);
    for (url, strikes) in [(HOME, 2_u32), ("http://a.example/once", 1)] {
        let sql = "UPDATE requests SET strikes = $2 WHERE url = $1";
        fixture.store.write(|tx| tx.execute(sql, &values![url, strikes])).unwrap();
    }
    let paths = |requests: Vec<Request>| requests.iter().map(|it| it.url.path().to_owned()).collect::<Vec<_>>();
    let mut worker = fixture.worker();
    let (want, first) = worker.take();
    assert_eq!(paths(first), ["/once", "/never"]);
    assert_eq!(paths(worker.claim(want)), ["/"]);
}

#[test]
fn a_commit_can_be_repeated() {
    let mut fixture = Fixture::new(&[HOME, "http://a.example/flaky"]);
    let mut worker = fixture.worker();
    let (want, requests) = worker.take();
    let failure = Failure::new(Reason::Timeout, "slow");
    let decision = RetryDecision::Retry(Timestamp(i64::MAX / 2));
    let failed = (requests[1].clone(), Outcome::Failed { failure, decision, led_to: None });
    let report = report(want, [page(&requests[0], &["http://a.example/new"]), failed]);
    worker.commit(&report);
    let once = fixture.view().stats;
    worker.commit(&report);
    assert_eq!((fixture.view().stats, once.total(), once.retries), (once.clone(), 3, 1));
    assert_eq!(fixture.store.request(fixture.job, &requests[1].url).unwrap().unwrap().attempts.len(), 1);
}

#[test]
fn a_page_has_one_record_in_whatever_order_it_is_read_and_redirected_to() {
    // Request 0 is the page's own, and the others are redirected to it. Each inner list is one commit.
    let orders: [&[&[usize]]; 6] = [
        &[&[0], &[1], &[2]],
        &[&[1], &[0], &[2]],
        &[&[1], &[2], &[0]],
        &[&[0, 1, 2]],
        &[&[1, 0], &[2]],
        &[&[1], &[2, 0]],
    ];
    for order in orders {
        let mut fixture = Fixture::new(&[HOME, "http://a.example/old", "http://a.example/older"]);
        let mut worker = fixture.worker();
        let (want, requests) = worker.take();
        for commit in order {
            let outcomes = commit.iter().map(|&n| (requests[n].clone(), Outcome::Page(Page::example(HOME, &[]))));
            worker.commit(&report(want, outcomes));
        }
        assert_eq!((fixture.view().status, fixture.view().records), (JobStatus::Verified, 1), "{order:?}");
    }
}

#[test]
fn a_commit_that_fails_part_way_leaves_nothing() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut worker = fixture.worker();
    let (want, requests) = worker.take();
    let before = fixture.view().stats;
    let mut report = report(want, [page(&requests[0], &["http://a.example/new"])]);
    let other = fixture.store.open_job("other", &Source::default(), OpenOptions::default()).unwrap().job;
    fixture.store.write(|tx| tx.execute("UPDATE jobs SET tally = 'damaged' WHERE id = $1", &values![other])).unwrap();
    report.queues.push(QueueReport::new(other, want.queue));
    assert!(worker.store.commit(worker.id, &[report], &[]).is_err());
    assert_eq!(fixture.view().stats, before);
}

#[test]
fn writes_that_are_not_waited_for_keep_their_order_and_fail_their_transaction() {
    let mut fixture = Fixture::new(&[HOME]);
    let insert = "INSERT INTO robots (queue_id, read_at, rules) VALUES ($1, 0, '')";
    let append = "UPDATE robots SET read_at = 2 * read_at + $1";
    let read = |tx: &mut Tx<'_>| tx.rows("SELECT read_at FROM robots", &[], Row::take::<i64>);
    let bits = || (0..40).map(|bit| i64::from(bit % 3 == 0));
    let expected = vec![bits().fold(0, |number, bit| 2 * number + bit)];
    let seen = fixture.store.write(|tx| {
        tx.send(insert, [values![1_i64]])?;
        tx.send(append, bits().map(|bit| values![bit]))?;
        read(tx)
    });
    assert_eq!(seen.unwrap(), expected);

    let failed = fixture.store.write(|tx| {
        tx.send(append, [values![1_i64]])?;
        tx.send(insert, [values![1_i64]])
    });
    assert!(failed.is_err());
    assert_eq!(fixture.store.read(read).unwrap(), expected);
}

#[test]
fn a_dead_workers_host_is_free_at_once_and_owed_one_delay() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut doomed = fixture.worker();
    let mut heir = fixture.worker();
    doomed.take();
    assert!(heir.renew().unwrap().gained.is_empty());
    let died_at = fixture.store.now().unwrap();
    drop(doomed);
    let gained = testkit::eventually("the death is seen", || heir.renew().unwrap().gained.pop());
    assert!(gained.politeness.last_start >= died_at);
    assert_eq!(fixture.view().counts.queued, 1);
}

#[test]
fn a_hosts_waits_pass_on_with_its_lease() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut first = fixture.worker();
    let mut second = fixture.worker();
    let (want, _) = first.take();
    let now = fixture.store.now().unwrap();
    let politeness = Politeness {
        last_start: now,
        delay: Duration::from_millis(300),
        http1_until: now + LEASE,
        ..Politeness::default()
    };
    first.commit(&HostReport { politeness, release: true, ..report(want, []) });
    let held = second.renew().unwrap().gained[0];
    assert_eq!(held.politeness, politeness);

    let politeness = Politeness { held_until: now + LEASE, ..politeness };
    second.commit(&HostReport { lease: held.lease, politeness, queues: Vec::new(), release: true });
    assert!(first.renew().unwrap().gained.is_empty());
    assert_eq!(fixture.store.job_snapshot(fixture.job, 0).unwrap().idle_until, Some(now + LEASE));
}

#[test]
fn a_worker_takes_its_share_of_hosts_and_is_asked_for_the_rest() {
    let fixture = Fixture::new(&["http://a.example/", "http://b.example/", "http://c.example/", "http://d.example/"]);
    let mut first = fixture.worker();
    let mut second = fixture.worker();
    let gained = first.renew().unwrap().gained;
    assert_eq!((gained.len(), second.renew().unwrap().gained.len()), (4, 0));
    let holdings = first.renew().unwrap();
    let hand_back = [holdings.hand_back, holdings.surplus].concat();
    for held in gained.iter().filter(|held| hand_back.contains(&held.lease.host)) {
        first.commit(&HostReport { lease: held.lease, politeness: held.politeness, queues: Vec::new(), release: true });
    }
    assert_eq!((first.renew().unwrap().gained.len(), second.renew().unwrap().gained.len()), (0, 2));
}

#[test]
fn a_job_ends_only_when_it_is_both_seeded_and_empty() {
    let mut fixture = Fixture::unsealed(&[HOME]);
    let mut worker = fixture.worker();
    let (want, requests) = worker.take();
    worker.commit(&report(want, [page(&requests[0], &[])]));
    assert_eq!(fixture.view().status, JobStatus::Running);
    fixture.store.finish_seeding(fixture.job, &BadLines::default(), None).unwrap();
    assert_eq!(fixture.view().status, JobStatus::Verified);
}

#[test]
fn a_link_that_is_demanded_while_in_flight_is_not_left_skipped() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut worker = fixture.worker();
    let (want, requests) = worker.take();
    worker.commit(&report(want, [page(&requests[0], &["http://a.example/gone"])]));
    let link = worker.claim(want).remove(0);
    fixture
        .store
        .seed(
            fixture.job,
            &Seeds {
                urls: vec![NewRequest::plain(link.url.clone(), RequestKind::Listed)],
                any_public: true,
                is_unnamed: false,
                stamp: None,
            },
        )
        .unwrap();
    let missing =
        Outcome::Failed { failure: Failure::of_status(404, None), decision: RetryDecision::Skipped, led_to: None };
    worker.commit(&report(want, [(link, missing)]));
    assert_eq!((worker.claim(want)[0].kind, fixture.view().counts.skipped), (RequestKind::Listed, 0));
}

#[test]
fn migrations_run_once_and_together_or_not_at_all() {
    let mut fixture = Fixture::new(&[HOME]);
    let store = &mut fixture.store;
    let scripts = |more: &[&'static str]| [store.database.migrations(), more].concat();
    let good = scripts(&["CREATE TABLE later (id INTEGER)"]);
    let bad = scripts(&["CREATE TABLE later (id INTEGER)", "NONSENSE"]);
    assert!(matches!(store.migrate_with(&good, OpenMode::Read).unwrap_err().cause, DbError::Older(_)));
    assert!(store.migrate_with(&bad, OpenMode::Write).is_err());
    for _ in 0..2 {
        store.migrate_with(&good, OpenMode::Write).unwrap();
    }
    assert!(matches!(store.migrate(OpenMode::Write).unwrap_err().cause, DbError::Newer { .. }));
    assert_eq!(fixture.view().counts.queued, 1);
}

#[test]
fn a_pause_takes_back_what_is_claimed_and_refuses_its_outcomes() {
    let mut fixture = Fixture::new(&[HOME]);
    let mut worker = fixture.worker();
    let (want, requests) = worker.take();
    assert_eq!(
        fixture.store.control_job(fixture.job, JobCommand::Pause).unwrap(),
        (JobStatus::Running, JobStatus::Paused)
    );
    worker.commit(&report(want, [page(&requests[0], &[])]));
    assert!(worker.claim(want).is_empty());
    assert!(fixture.store.runnable_jobs().unwrap().is_empty());
    assert_eq!(fixture.view().counts.queued, 1);

    fixture.store.control_job(fixture.job, JobCommand::Resume).unwrap();
    assert_eq!(worker.claim(want).len(), 1);
}

#[test]
fn workers_that_race_for_two_jobs_on_the_same_hosts_keep_every_total_true() {
    let seeds: Vec<_> = (0..8).map(|host| format!("http://h{host}.example/0")).collect();
    let mut fixture = Fixture::new(&seeds.iter().map(String::as_str).collect::<Vec<_>>());
    let jobs = [fixture.job, fixture.store.open_job("other", &Source::default(), OpenOptions::default()).unwrap().job];
    let urls = seeds.iter().map(|seed| NewRequest::plain(url(seed), RequestKind::Start)).collect();
    fixture.store.seed(jobs[1], &Seeds { urls, any_public: true, is_unnamed: false, stamp: None }).unwrap();
    fixture.store.finish_seeding(jobs[1], &BadLines::default(), None).unwrap();

    // Page n of each host links to page n + 1 of every host.
    let visit = |request: &Request| {
        let next = request.url.path()[1..].parse::<u32>().unwrap() + 1;
        let links: Vec<_> = (0..8).filter(|_| next < 20).map(|host| format!("http://h{host}.example/{next}")).collect();
        page(request, &links.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let race = |mut worker: Worker, jobs: &[JobId]| {
        while jobs.iter().any(|&job| worker.store.job(job).unwrap().status.is_runnable()) {
            let LeaseUpdate { gained, queues, .. } = worker
                .store
                .renew(worker.id, LEASE, jobs, 3, &crate::store::WorkerActivity::default())
                .unwrap()
                .unwrap();
            for HeldHost { lease, politeness } in gained {
                let mut reports = Vec::new();
                for &HeldQueue { job, queue, .. } in queues.iter().filter(|queue| queue.host == lease.host) {
                    let want = ClaimRequest {
                        lease,
                        job,
                        queue,
                        count: 3,
                        probe: None,
                        first: true,
                        asked_at: Timestamp::EPOCH,
                    };
                    // The last of several is left claimed, for the release to put back.
                    reports.extend(report(want, worker.claim(want).iter().take(2).map(visit)).queues);
                }
                assert!(
                    worker.commit(&HostReport { lease, politeness, queues: reports, release: true }).fenced.is_empty()
                );
            }
        }
    };
    std::thread::scope(|scope| {
        for jobs in [&jobs[..], &jobs[..], &jobs[..1], &jobs[1..]] {
            let worker = fixture.worker();
            scope.spawn(move || race(worker, jobs));
        }
    });
    for job in jobs {
        fixture.job = job;
        assert_eq!((fixture.view().status, fixture.view().records), (JobStatus::Verified, 160));
    }
}
