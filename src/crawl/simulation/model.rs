//! The fake web, which checks how it is treated and knows what a crawl of it must give.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::time::{START, ms};
use crate::crawl::scheduler::{Hop, InFlightRequest, Reply, Target};
use crate::model::JobId;
use crate::model::failure::{Failure, Reason};
use crate::model::job::JobStatus;
use crate::model::request::{Page, RequestKind, RequestStatus};
use crate::model::request_data::NewRequest;
use crate::model::time::Timestamp;
use crate::model::url::{CanonicalUrl, url};
use crate::model::verdict::BadLines;
use crate::parse::robots::Robots;
use crate::source::{Fetch, Retry, Source};
use crate::store::{OpenOptions, RequestFilter, Seeds, Store};

/// A retry schedule that outlasts a host's outage and then one page's 429s. With more, the host could be given up.
const BACKOFF: &str = "200ms,600ms,2s,200ms,200ms";

/// A promise that the crawl has broken.
#[derive(Debug, PartialEq, Eq)]
pub enum Violation {
    Lost(String),
    /// It has two records, or was fetched again after its commit.
    Doubled(String),
    /// It was charged for an attempt that its server did not fail.
    Overcharged(String),
    Impolite(String),
    Miscounted(String),
    /// A request, or the job, has ended in the wrong status.
    Misjudged(String),
    Stuck,
}

/// How a URL answers.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Behavior {
    /// It answers 503 so many times first, or 429 with a wait.
    Page {
        failures: u32,
        wait: Option<Duration>,
        links: Vec<String>,
    },
    RedirectsTo(String),
    Missing,
    Broken,
}

struct Host {
    /// It refuses connections until then.
    up_from: Timestamp,
    not_before: Timestamp,
    /// The worker of each open request, and when that is answered.
    open: Vec<(usize, Timestamp)>,
}

pub struct Model {
    rng: Rng,
    fetch: Fetch,
    hosts: BTreeMap<String, Host>,
    pages: BTreeMap<String, Behavior>,
    seeds: BTreeMap<JobId, Vec<String>>,
    failures: BTreeMap<(JobId, String), u32>,
    /// A worker has been told that these are committed.
    committed: BTreeSet<(JobId, String)>,
}

impl Model {
    /// Makes a web, and seeds a job or two on it.
    pub fn new(mut rng: Rng, store: &mut Store) -> Self {
        let host_count = rng.usize(1..=3);
        let host = |number| {
            let up_from =
                [START + ms(rng.u64(..1500)), Timestamp(i64::MAX)].get(rng.usize(..10)).copied().unwrap_or(START);
            (format!("h{number}.example"), Host { up_from, not_before: START, open: Vec::new() })
        };
        let hosts = (0..host_count).map(host).collect();
        let urls: Vec<_> =
            (0..rng.usize(3..12)).map(|page| format!("http://h{}.example/{page}", rng.usize(..host_count))).collect();
        let some = |rng: &mut Rng, most| {
            (0..rng.usize(1..=most)).map(|_| urls[rng.usize(..urls.len())].clone()).collect::<Vec<_>>()
        };
        let mut pages = BTreeMap::new();
        for page in &urls {
            let is_elsewhere = |(other, behavior): &(&String, &Behavior)| {
                matches!(behavior, Behavior::Page { .. }) && url(other).host() != url(page).host()
            };
            let asks_to_wait = |(other, behavior): (&String, &Behavior)| {
                matches!(behavior, Behavior::Page { wait: Some(_), .. }) && url(other).host() == url(page).host()
            };
            let behavior = match (rng.u8(..20), pages.iter().find(is_elsewhere)) {
                (0, _) => Behavior::Broken,
                (1, _) => Behavior::Missing,
                (2 | 3, Some((target, _))) => Behavior::RedirectsTo(target.clone()),
                (kind, _) => Behavior::Page {
                    failures: if kind < 8 { rng.u32(1..=2) } else { 0 },
                    wait: (kind == 7 && !pages.iter().any(asks_to_wait)).then(|| ms(rng.u64(100..2500))),
                    links: some(&mut rng, 4),
                },
            };
            pages.insert(page.clone(), behavior);
        }

        let delay = Some(ms([0, 20, 150][rng.usize(..3)]));
        let fetch = Fetch {
            concurrency: rng.usize(1..=4),
            per_host: rng.usize(1..=3),
            delay,
            robots: rng.bool(),
            ..Fetch::default()
        };
        let source = Source {
            fetch: fetch.clone(),
            retry: Retry { backoff: BACKOFF.parse().unwrap(), ..Retry::default() },
            ..Source::default()
        };
        let mut seeds = BTreeMap::new();
        for name in &["one", "two"][..=usize::from(rng.u8(..4) == 0)] {
            let job = store.open_job(name, &source, OpenOptions::default()).unwrap().job;
            let start = some(&mut rng, 3);
            let urls = start.iter().map(|seed| NewRequest::plain(url(seed), RequestKind::Listed)).collect();
            store.seed(job, &Seeds { urls, any_public: true, is_unnamed: false, stamp: None }).unwrap();
            store.finish_seeding(job, &BadLines::default(), None).unwrap();
            seeds.insert(job, start);
        }
        Self { rng, fetch, hosts, pages, seeds, failures: BTreeMap::new(), committed: BTreeSet::new() }
    }

    pub fn jobs(&self) -> Vec<JobId> {
        self.seeds.keys().copied().collect()
    }

    fn host(&mut self, url: &CanonicalUrl) -> &mut Host {
        self.hosts.get_mut(url.host()).unwrap()
    }

    /// Takes a request, and gives its answer and when that comes.
    pub fn serve(
        &mut self,
        worker: usize,
        in_flight: &InFlightRequest,
        now: Timestamp,
    ) -> Result<(Timestamp, Result<Reply, Failure>), Violation> {
        let asked = in_flight.attempt.url();
        let answered_at = now + ms(self.rng.u64(1..250));
        let key = (in_flight.job, asked.to_string());
        let per_host = self.fetch.per_host;
        let delay = self.fetch.delay.unwrap();
        let host = self.host(asked);
        host.open.retain(|&(_, until)| until > now);
        if now < host.not_before || host.open.len() >= per_host || host.open.iter().any(|&(other, _)| other != worker) {
            return Err(Violation::Impolite(format!(
                "{asked} at {now}, not before {}, beside {:?}",
                host.not_before, host.open
            )));
        }
        host.not_before = now + delay;
        host.open.push((worker, answered_at));
        let is_down = now < host.up_from;
        if self.committed.contains(&key) {
            return Err(Violation::Doubled(key.1));
        }

        let failures = self.failures.entry(key).or_default();
        let answer = match &self.pages[asked.as_str()] {
            _ if is_down => Err(Failure::new(Reason::Connect, "refused")),
            _ if in_flight.target == Target::Robots => Ok(Reply::Robots(Robots::parse(b"", "holdfast"))),
            Behavior::Missing => Err(Failure::of_status(404, None)),
            Behavior::Broken => Err(Failure::of_status(500, None)),
            Behavior::Page { failures: due, wait, .. } if *failures < *due => {
                Err(Failure::of_status(wait.map_or(503, |_| 429), *wait))
            }
            Behavior::Page { links, .. } => {
                Ok(Reply::Page(Page::example(asked.as_str(), &links.iter().map(String::as_str).collect::<Vec<_>>())))
            }
            Behavior::RedirectsTo(to) => Ok(Reply::Redirect(Hop {
                to: url(to),
                exact: to.parse().unwrap(),
                http_status: 302,
                spent: Duration::ZERO,
                root: None,
                is_known: false,
                file: None,
            })),
        };
        *failures += u32::from(answer.is_err());
        Ok((answered_at, answer))
    }

    /// Forgets the open requests of a worker that is dead, frozen or cut off, since it can do nothing about them.
    pub fn note_absence(&mut self, worker: usize) {
        for host in self.hosts.values_mut() {
            host.open.retain(|&(other, _)| other != worker);
        }
    }

    pub fn note_committed(&mut self, job: JobId, page: &CanonicalUrl) {
        self.committed.insert((job, page.to_string()));
    }

    /// Notes a `Retry-After` that has reached the store. From then on every worker must obey it.
    pub fn note_wait(&mut self, page: &CanonicalUrl, until: Timestamp) {
        let host = self.host(page);
        host.not_before = host.not_before.max(until);
    }

    /// What one crawler that nothing disturbs would meet from these seeds, and whether each gives a record.
    fn reach(&self, seeds: &[String]) -> BTreeMap<String, bool> {
        let mut met = BTreeMap::new();
        let mut queue = seeds.to_vec();
        while let Some(page) = queue.pop() {
            let is_served = self.hosts[url(&page).host()].up_from < Timestamp(i64::MAX);
            let behavior = if is_served { Some(&self.pages[&page]) } else { None };
            match (met.insert(page, matches!(behavior, Some(Behavior::Page { .. }))), behavior) {
                (None, Some(Behavior::Page { links, .. })) => queue.extend_from_slice(links),
                (None, Some(Behavior::RedirectsTo(to))) => queue.push(to.clone()),
                _ => {}
            }
        }
        met
    }

    pub fn verify(&self, store: &mut Store) -> Result<(), Violation> {
        for (&job, seeds) in &self.seeds {
            let records: Vec<_> = store.records(job).map(|record| record.unwrap().url).collect();
            let requests: Vec<_> = store.requests(job, &RequestFilter::default()).map(Result::unwrap).collect();
            let mut has_lost_any = records.is_empty();
            for (page, gives_record) in self.reach(seeds) {
                // One that is missing is often the child of one that should not have died.
                let request = requests.iter().find(|request| request.url == page).ok_or_else(|| {
                    let states = requests
                        .iter()
                        .map(|one| (&one.url, one.status, one.retry_count, &one.last_error, &self.pages[&one.url]));
                    Violation::Lost(format!("{page}, after {:?}", states.collect::<Vec<_>>()))
                })?;
                let is_settled =
                    matches!(request.status, RequestStatus::Succeeded | RequestStatus::Dead | RequestStatus::Skipped);
                let must_die = self.hosts[url(&page).host()].up_from == Timestamp(i64::MAX)
                    || self.pages[&page] == Behavior::Broken
                    || self.pages[&page] == Behavior::Missing && seeds.contains(&page);
                has_lost_any |= must_die;
                let count = records.iter().filter(|&record| *record == page).count();
                if count > usize::from(gives_record) {
                    return Err(Violation::Doubled(page));
                } else if count < usize::from(gives_record) || !is_settled {
                    return Err(Violation::Lost(format!("{page}: {} {:?}", request.status, request.last_error)));
                } else if request.retry_count > self.failures.get(&(job, page.clone())).copied().unwrap_or(0) {
                    return Err(Violation::Overcharged(page));
                } else if must_die != (request.status == RequestStatus::Dead) {
                    return Err(Violation::Misjudged(format!("{page}: {}", request.status)));
                }
            }
            let verdict = store.job(job).unwrap().status;
            if verdict != if has_lost_any { JobStatus::Degraded } else { JobStatus::Verified } {
                return Err(Violation::Misjudged(verdict.to_string()));
            }
        }
        match store.check().unwrap().pop() {
            Some(fault) => Err(Violation::Miscounted(fault)),
            None => Ok(()),
        }
    }
}
