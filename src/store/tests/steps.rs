//! Edits and prunings that take several transactions, stopped after each.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::model::JobId;
use crate::model::failure::Reason;
use crate::model::job::{JobCommand, JobStatus};
use crate::model::request::{RequestKind, SeedStamp};
use crate::model::request_data::NewRequest;
use crate::model::scope::Scope;
use crate::model::time::Timestamp;
use crate::model::url::url;
use crate::model::verdict::BadLines;
use crate::protocol::ClaimRequest;
use crate::source::Source;
use crate::store::db::{BATCH_SIZE, DbError, Tx, values};
use crate::store::frontier::request_rows::queues_for;
use crate::store::job::transaction::JobTransaction;
use crate::store::ops::finish::close_job;
use crate::store::ops::revise::revise;
use crate::store::*;

const LEASE: Duration = Duration::from_hours(1);
/// So many requests take two steps.
const LARGE: usize = BATCH_SIZE + 10;

struct Fixture {
    location: Location,
    store: Store,
    _guard: Box<dyn Any>,
}

impl Fixture {
    fn new() -> Self {
        let (location, guard) = super::new_location();
        let store = Store::open(&location, OpenMode::Create(Durability::Normal)).unwrap();
        Self { location, store, _guard: guard }
    }

    fn job(&mut self, name: &str, urls: impl IntoIterator<Item = String>) -> JobId {
        let job = self.store.open_job(name, &Source::default(), OpenOptions::default()).unwrap().job;
        self.seed(job, urls, SeedStamp(2));
        job
    }

    fn seed(&mut self, job: JobId, urls: impl IntoIterator<Item = String>, stamp: SeedStamp) {
        let urls = urls.into_iter().map(|text| NewRequest::plain(url(&text), RequestKind::Listed)).collect();
        self.store.seed(job, &Seeds { urls, any_public: true, is_unnamed: false, stamp: Some(stamp) }).unwrap();
        self.store.finish_seeding(job, &BadLines::default(), Some(stamp)).unwrap();
    }

    /// Changes the job's `exclude`, as a process does that is killed after its first transaction.
    fn begin_to_exclude(&mut self, job: JobId, pattern: &str) {
        let scope = Scope { exclude: vec![pattern.parse().unwrap()], ..Scope::default() };
        let source = Source { scope, ..Source::default() };
        self.write(|tx| {
            let mut job_tx = JobTransaction::open(tx, job)?;
            revise(tx, &mut job_tx, &source)?;
            close_job(tx, job_tx)
        });
    }

    fn write<T>(&mut self, work: impl FnMut(&mut Tx<'_>) -> Result<T, DbError>) -> T {
        self.store.write(work).unwrap()
    }

    fn count(&mut self, rows: &str) -> usize {
        self.write(|tx| tx.one(&format!("SELECT count(*) FROM {rows}"), &[])?.take())
    }

    fn drop_job(&mut self, job: JobId) {
        self.store.control_job(job, JobCommand::Cancel).unwrap();
        assert!(self.store.drop_job(job).unwrap());
    }

    fn hosts(&mut self) -> Vec<String> {
        self.write(|tx| tx.rows("SELECT name FROM hosts ORDER BY name", &[], db::Row::take))
    }
}

fn pages(numbers: impl IntoIterator<Item = usize>) -> impl Iterator<Item = String> {
    numbers.into_iter().map(|number| format!("http://a.example/{number}"))
}

#[test]
fn a_job_that_is_half_rescoped_gives_out_nothing_and_gets_no_verdict() {
    let mut fixture = Fixture::new();
    let job = fixture.job("test", pages(0..LARGE));
    fixture.begin_to_exclude(job, "example");
    assert_eq!(fixture.store.job(job).unwrap().counts.queued, 10);

    let store = &mut fixture.store;
    let worker = store.join(LEASE, &Arc::default()).unwrap();
    let held = store.renew(worker, LEASE, &[job], 1, &WorkerActivity::default()).unwrap().unwrap();
    let lease = held.gained[0].lease;
    let wanted = ClaimRequest {
        lease,
        job,
        queue: held.queues[0].queue,
        count: 100,
        probe: None,
        first: false,
        asked_at: Timestamp::EPOCH,
    };
    assert!(store.claim(worker, &[wanted]).unwrap()[0].requests.is_empty());
    store.continue_edit(job).unwrap();
    let view = store.job(job).unwrap();
    assert_eq!((view.status.is_finished(), view.skipped_by_reason[&Reason::OutOfScope]), (true, LARGE as u64));

    // The first step of this one finds nothing to fetch.
    fixture.begin_to_exclude(job, "/[0-4]?[0-9]{1,3}$");
    let snapshot = fixture.store.job_snapshot(job, 0).unwrap();
    assert_eq!((snapshot.stats.left(), snapshot.status), (0, JobStatus::Retryable));
    assert!(!snapshot.is_idle(fixture.store.now().unwrap(), Some(Duration::ZERO)));
    fixture.store.continue_edit(job).unwrap();
    assert_eq!(fixture.store.claim(worker, &[wanted]).unwrap()[0].requests.len(), 10);
    assert_eq!(fixture.store.check().unwrap(), [""; 0]);
}

#[test]
fn an_edit_waits_behind_one_that_is_unfinished() {
    let mut fixture = Fixture::new();
    let job = fixture.job("test", pages(0..LARGE));
    fixture.begin_to_exclude(job, "[02468]$");
    fixture.begin_to_exclude(job, "0$");
    assert_eq!(fixture.count("pending_edits"), 2);
    fixture.store.finish_edits(job).unwrap();
    assert_eq!(fixture.count("requests WHERE status = 'skipped' AND url LIKE '%0'"), LARGE / 10);
    assert_eq!(fixture.store.job(job).unwrap().counts.skipped, LARGE as u64 / 10);
    assert_eq!(fixture.count("pending_edits"), 0);
}

#[test]
fn a_removed_seed_takes_its_descendants_from_a_later_batch() {
    let mut fixture = Fixture::new();
    let job = fixture.job("test", pages(0..LARGE));
    for (child, parent) in [(BATCH_SIZE + 1, 0), (BATCH_SIZE + 2, BATCH_SIZE + 1), (BATCH_SIZE + 3, 1)] {
        let sql = "UPDATE requests SET seeded_by = NULL, parent_id = (SELECT id FROM requests WHERE url = $2)
                   WHERE url = $1";
        let urls: Vec<_> = pages([child, parent]).collect();
        fixture.write(|tx| tx.execute(sql, &values![urls[0].as_str(), urls[1].as_str()]));
    }
    fixture.seed(job, pages([1]), SeedStamp(3));
    let all = RequestFilter::default();
    let left = fixture.store.requests(job, &all).map(|request| request.unwrap().url);
    assert_eq!(left.collect::<Vec<_>>(), pages([1, BATCH_SIZE + 3]).collect::<Vec<_>>());
    assert_eq!((fixture.count("removals"), fixture.count("pending_edits")), (0, 0));
    assert_eq!(fixture.store.check().unwrap(), [""; 0]);
}

#[test]
fn every_retry_is_brought_forward_however_many_there_are() {
    let mut fixture = Fixture::new();
    let job = fixture.job("test", pages(0..LARGE));
    let later = fixture.store.now().unwrap() + LEASE;
    let sql = "UPDATE requests SET status = 'failed', reason = 'timeout', due_at = $1";
    fixture.write(|tx| tx.execute(sql, &values![later]));
    fixture.store.retry_now(job).unwrap();
    assert_eq!(fixture.count(&format!("requests WHERE due_at = {}", later.0)), 0);
}

#[test]
fn a_job_that_is_half_pruned_cannot_be_seen_and_the_next_pruning_finishes_it() {
    let mut fixture = Fixture::new();
    let job = fixture.job("test", pages(0..LARGE));
    fixture.drop_job(job);
    assert!((1..=10).contains(&fixture.count("requests")));
    let store = &mut fixture.store;
    assert_eq!(
        (store.find_job(&JobRef::Id(job)).unwrap(), store.jobs(&JobFilter::default()).unwrap().len()),
        (None, 0)
    );
    assert!(store.records(job).next().unwrap().is_err());
    assert!(store.requests(job, &RequestFilter::default()).next().unwrap().is_err());

    let other = fixture.job("other", ["http://b.example/".into()]);
    fixture.store.sweep(None).unwrap();
    for table in ["requests", "queues", "hosts", "job_settings"] {
        assert_eq!(fixture.count(table), 1, "{table}");
    }
    assert_eq!((fixture.count("pruned_jobs"), fixture.count("unused_hosts")), (0, 0));
    assert_eq!(fixture.store.job(other).unwrap().counts.queued, 1);
}

#[test]
fn a_host_is_pruned_once_it_has_no_queue_and_its_waits_have_passed() {
    let mut fixture = Fixture::new();
    let names = ["delayed", "free", "held", "reused", "shared", "unclean"];
    let job = fixture.job("test", names.map(|name| format!("http://{name}/")));
    fixture.job("other", ["http://shared/".into()]);
    let now = fixture.store.now().unwrap().0;
    for change in [
        format!("last_start = {now}, delay = 3600000 WHERE name = 'delayed'"),
        format!("held_until = {now} + 3600000 WHERE name = 'held'"),
        "unclean = 1, delay = 3600000 WHERE name = 'unclean'".into(),
    ] {
        fixture.write(|tx| tx.execute(&format!("UPDATE hosts SET {change}"), &[]));
    }
    fixture.drop_job(job);
    fixture.job("later", ["http://reused/".into()]);
    fixture.store.sweep(None).unwrap();
    assert_eq!(fixture.hosts(), ["delayed", "held", "reused", "shared", "unclean"]);

    fixture.write(|tx| tx.execute("UPDATE hosts SET delay = 0, held_until = 0", &[]));
    fixture.store.sweep(None).unwrap();
    assert_eq!((fixture.hosts(), fixture.count("unused_hosts")), (vec!["reused".into(), "shared".into()], 0));
}

#[test]
fn a_host_is_not_pruned_while_a_job_is_adding_a_queue_for_it() {
    let mut fixture = Fixture::new();
    // SQLite has one writer at a time.
    if fixture.location.file().is_some() {
        return;
    }
    let old = fixture.job("old", pages([0]));
    let new = fixture.job("new", ["http://b.example/".into()]);
    fixture.drop_job(old);
    let mut pruner = Store::open(&fixture.location, OpenMode::Write).unwrap();
    fixture.write(|tx| {
        queues_for(tx, new, &Source::default(), [url("http://a.example/")].iter())?;
        pruner.sweep(None).unwrap();
        Ok(())
    });
    assert_eq!(fixture.hosts(), ["a.example", "b.example"]);
}
