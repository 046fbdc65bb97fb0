//! A deterministic simulation: the real scheduler, committer and store, on a fake web and a fake clock.
//!
//! A seed generates the web, the jobs, the workers and their faults: kills, freezes past the lease, lost connections
//! and lost replies to COMMIT. The [`Model`] serves each request and checks politeness, and at the end compares the
//! store with what an undisturbed crawl would give. To try other seeds, set `HOLDFAST_SEEDS=FROM..TO`.

mod fault;
mod model;
mod time;
mod worker;

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use self::fault::Fault;
use self::model::{Model, Violation};
use self::time::{START, ms};
use self::worker::Worker;
use crate::model::JobId;
use crate::store::simulated_store::{FaultInjector, SimulatedStore};
use crate::store::{Location, Store};

/// When a simulation counts as stuck. It is far more than every backoff, freeze and outage together.
const STUCK_AFTER: Duration = Duration::from_mins(3);
/// The most faults in one simulation. With one more, a page could rightly be blamed for them.
const MOST_FAULTS: usize = 4;

fn simulate(simulated_store: &SimulatedStore, seed: u64) -> Result<(), Violation> {
    let mut rng = Rng::with_seed(seed);
    let mut store = simulated_store.connect();
    let mut now = START;
    simulated_store.lock().now = now;
    simulated_store.lock().fault = None;
    let mut model = Model::new(rng.fork(), &mut store);
    let jobs = model.jobs();
    // The first worker has every job, and the others may have only one.
    let job_lists: Vec<Vec<JobId>> = (0..rng.usize(1..=3))
        .map(|index| jobs[if index == 0 { 0 } else { rng.usize(..jobs.len()) }..].to_vec())
        .collect();
    let mut workers: Vec<_> =
        job_lists.iter().map(|jobs| Worker::new(simulated_store, jobs, rng.fork(), now + ms(rng.u64(..300)))).collect();
    let mut faults: Vec<_> = (0..rng.usize(..=MOST_FAULTS))
        .map(|_| (now + ms(rng.u64(..1500)), rng.usize(..workers.len()), Fault::random(&mut rng)))
        .collect();

    let is_over =
        |store: &mut Store| jobs.iter().all(|&job| store.job_snapshot(job, i64::MAX).unwrap().status.is_finished());
    while workers.iter().any(Worker::has_jobs) {
        simulated_store.lock().now = now;
        for (_, index, fault) in faults.extract_if(.., |(at, ..)| *at <= now) {
            workers[index].inject(fault, now);
        }
        for (index, worker) in workers.iter_mut().enumerate() {
            worker.step(index, &mut model, now)?;
            if worker.is_dead {
                model.note_absence(index);
                *worker = Worker::new(simulated_store, &job_lists[index], rng.fork(), now + ms(rng.u64(1..500)));
            }
        }
        let next =
            workers.iter_mut().filter_map(|worker| worker.wake_at(now)).chain(faults.iter().map(|(at, ..)| *at)).min();
        now = next.unwrap_or(now).max(now + ms(1));
        if now > START + STUCK_AFTER {
            return Err(Violation::Stuck);
        }
    }
    if is_over(&mut store) { model.verify(&mut store) } else { Err(Violation::Stuck) }
}

/// Each seed that breaks a promise, and how.
fn violations(
    location: Location,
    sabotage: Option<FaultInjector>,
    seeds: Range<u64>,
) -> impl Iterator<Item = (u64, Violation)> {
    let simulated_store = SimulatedStore::new(location);
    simulated_store.lock().sabotage = sabotage;
    seeds.filter_map(move |seed| Some((seed, simulated_store.afresh(|| simulate(&simulated_store, seed)).err()?)))
}

fn violations_on_sqlite(sabotage: Option<FaultInjector>, seeds: Range<u64>, most: usize) -> Vec<(u64, Violation)> {
    let directory = tempfile::TempDir::new().unwrap();
    violations(Location::Sqlite(directory.path().join("store")), sabotage, seeds).take(most).collect()
}

fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("HOLDFAST_SEEDS").map_or(usual, |seeds| {
        let (from, to) = seeds.split_once("..").expect("HOLDFAST_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    })
}

#[test]
fn the_promises_hold_on_sqlite() {
    assert_eq!(violations_on_sqlite(None, seeds(0..200), 5), []);
}

#[test]
fn the_promises_hold_on_postgres() {
    let schema = testkit::Schema::default();
    assert_eq!(violations(Location::parse(schema.url().as_ref()).unwrap(), None, seeds(200..210)).next(), None);
}

#[test]
fn a_commit_without_its_fence_is_caught() {
    let caught = violations_on_sqlite(Some(FaultInjector::NoFence), 0..2000, 1).pop();
    assert!(matches!(caught, Some((_, Violation::Impolite(_) | Violation::Doubled(_)))), "{caught:?}");
}

#[test]
fn a_commit_that_is_split_in_two_is_caught() {
    let caught = violations_on_sqlite(Some(FaultInjector::SplitCommit), 0..2000, 1).pop();
    assert!(
        matches!(caught, Some((_, Violation::Lost(_) | Violation::Stuck | Violation::Miscounted(_)))),
        "{caught:?}"
    );
}
