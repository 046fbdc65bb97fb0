//! Streaming the user's URLs into a job, while the job is already being crawled.

use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::fetch::zone_of;
use crate::model::JobId;
use crate::model::address::Zone;
use crate::model::request::{RequestKind, SeedStamp};
use crate::model::request_data::{NewRequest, RequestDataFields};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::verdict::BadLines;
use crate::parse::list::List;
use crate::source::{Source, UrlRange};
use crate::store::{ReconnectPolicy, Seeds, Store, StoreError};

/// The most seeds in one transaction. It is large because each one rewrites most of a large job's index.
const BATCH: usize = 20_000;
/// How long a URL waits for others, when they come slowly down a pipe.
const BATCH_TIME: Duration = Duration::from_millis(100);
const HOSTS_REMEMBERED: usize = 10_000;

/// An open list of URLs, with the name that messages call it by.
pub struct NamedList {
    pub name: String,
    /// What each kept column is called in records.
    pub kept: Vec<String>,
    pub lines: std::iter::Peekable<List>,
    /// A hash of the file and of how it is read. A pipe has none: its entries are added for good.
    pub version: Option<Fingerprint>,
}

/// A job's seeds, beyond those that its source names.
#[derive(Default)]
pub struct SeedSources {
    pub lists: Vec<NamedList>,
    /// Another job, whose list entries are taken over, and a connection to read them by.
    pub listed_in: Option<(Store, JobId)>,
}

#[derive(Debug, thiserror::Error)]
pub enum SeedError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot read the rest of {0}: {1}; fix it and run this again to carry on")]
    List(String, io::Error),
    #[error("the thread that reads the lists has crashed; run this again to carry on")]
    Crashed,
}

/// The seeds that a source names itself.
struct OwnSeeds {
    requests: Vec<NewRequest>,
    ranges: Vec<UrlRange>,
}

impl OwnSeeds {
    fn of(source: &Source) -> Self {
        Self { requests: source.seeds().collect(), ranges: source.ranges.clone() }
    }
}

enum SeedEvent {
    Seed(NewRequest, Option<SeedStamp>),
    BadLine(String),
    /// The end of the seeds, with their stamp. If the channel closes without this, the reader has crashed.
    End(Result<Option<SeedStamp>, SeedError>),
}

/// A handle on the threads that seed a job. They are never joined, since one may be blocked on a pipe.
pub struct Seeder {
    batches: watch::Receiver<()>,
    result: mpsc::Receiver<Result<(), SeedError>>,
    is_done: bool,
}

impl Seeder {
    pub fn spawn(mut store: Store, job: JobId, source: &Source, seed_sources: SeedSources) -> io::Result<Self> {
        let start = OwnSeeds::of(source);
        let is_online = source.origin.is_none();
        let (entries, inbox) = mpsc::sync_channel(BATCH);
        let (announce, batches) = watch::channel(());
        let (conclude, result) = mpsc::channel();
        // Sending fails only when whoever would be told has gone.
        thread::Builder::new().name("list reader".into()).spawn(move || read(start, seed_sources, &entries))?;
        thread::Builder::new().name("seeder".into()).spawn(move || {
            let _ = conclude.send(seed(&mut store, job, is_online, &inbox, || announce.send_replace(())));
        })?;
        Ok(Self { batches, result, is_done: false })
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub async fn finish(&mut self) -> Result<(), SeedError> {
        while !self.is_done {
            self.progress().await?;
        }
        Ok(())
    }

    /// Waits until more seeds are in the store, or all are. After that it waits for ever.
    pub async fn progress(&mut self) -> Result<(), SeedError> {
        if self.is_done {
            return std::future::pending().await;
        }
        if self.batches.changed().await.is_ok() {
            return Ok(());
        }
        self.is_done = true;
        self.result.try_recv().unwrap_or(Err(SeedError::Crashed))
    }
}

/// Seeds a job before anything else is done, on the caller's own connection.
pub fn seed_now(store: &mut Store, job: JobId, source: &Source, lists: Vec<NamedList>) -> Result<(), SeedError> {
    let start = OwnSeeds::of(source);
    let (entries, inbox) = mpsc::sync_channel(BATCH);
    let reader = thread::Builder::new()
        .name("list reader".into())
        .spawn(move || read(start, SeedSources { lists, listed_in: None }, &entries));
    reader.map_err(|error| SeedError::List("the seeds".into(), error))?;
    seed(store, job, true, &inbox, || ())
}

/// Sends every seed to `entries`: the source's own, the lists, and then the entries of another job.
fn read(own: OwnSeeds, SeedSources { lists, mut listed_in }: SeedSources, entries: &SyncSender<SeedEvent>) {
    let stamp = stamp(&own, &lists);
    let listed = lists.into_iter().flat_map(|NamedList { name, kept, lines, version }| {
        lines.map(move |line| match line {
            Ok(line) => match line.url {
                Ok(url) => {
                    let columns = kept.iter().cloned().zip(line.data.into_values()).collect();
                    let data = RequestDataFields { columns, ..RequestDataFields::default() }.into();
                    SeedEvent::Seed(
                        NewRequest { data, ..NewRequest::plain(url, RequestKind::Listed) },
                        version.and(stamp),
                    )
                }
                Err(problem) => SeedEvent::BadLine(format!("{name}, line {}: {problem}", line.number)),
            },
            Err(error) => SeedEvent::End(Err(SeedError::List(name.clone(), error))),
        })
    });
    let inherited = listed_in.iter_mut().flat_map(|(store, job)| store.list_entries(*job));
    let inherited = inherited.map(|seed| match seed {
        Ok(seed) => SeedEvent::Seed(seed, None),
        Err(error) => SeedEvent::End(Err(error.into())),
    });
    let in_ranges = own.ranges.into_iter().enumerate().flat_map(|(index, range)| range.requests(index));
    let start = own.requests.into_iter().chain(in_ranges).map(|seed| SeedEvent::Seed(seed, stamp));
    for entry in start.chain(listed).chain(inherited).chain([SeedEvent::End(Ok(stamp))]) {
        if entries.send(entry).is_err() {
            return;
        }
    }
}

/// A hash of all the seeds that can be read again. `None` if there are none, as when all come from stdin.
fn stamp(own: &OwnSeeds, lists: &[NamedList]) -> Option<SeedStamp> {
    let ranges = own.ranges.iter().map(|range| Fingerprint::of(range.to_string().as_bytes()));
    let versions =
        own.requests.iter().map(NewRequest::identity).chain(ranges).chain(lists.iter().filter_map(|list| list.version));
    let all: Vec<u8> = versions.flat_map(|version| version.0).collect();
    (!all.is_empty()).then(|| SeedStamp::of(&all))
}

/// Writes the seeds from `inbox` to the store in batches, and then seals the job.
fn seed(
    store: &mut Store,
    job: JobId,
    is_online: bool,
    inbox: &mpsc::Receiver<SeedEvent>,
    announce: impl Fn(),
) -> Result<(), SeedError> {
    let mut bad_lines = BadLines::default();
    let mut private_hosts = HashSet::new();
    let mut seeds = Seeds::default();
    let mut flush = |seeds: &mut Seeds| {
        if !seeds.urls.is_empty()
            && store.with_reconnect(ReconnectPolicy::Command, |store, _| store.seed(job, seeds))? > 0
        {
            announce();
        }
        seeds.urls.clear();
        Ok::<_, SeedError>(Instant::now() + BATCH_TIME)
    };
    let mut send_by = Instant::now() + BATCH_TIME;
    let end = loop {
        match inbox.recv_timeout(send_by.saturating_duration_since(Instant::now())) {
            Ok(SeedEvent::Seed(seed, stamp)) => {
                if seeds.urls.len() == BATCH || seeds.stamp != stamp {
                    send_by = flush(&mut seeds)?;
                }
                seeds.stamp = stamp;
                seeds.any_public = seeds.any_public || !is_online || is_public(&seed.url, &mut private_hosts);
                seeds.urls.push(seed);
            }
            Ok(SeedEvent::BadLine(problem)) => {
                tracing::warn!("{problem}");
                bad_lines.count += 1;
                bad_lines.first.get_or_insert(problem);
            }
            Ok(SeedEvent::End(result)) => break result,
            Err(RecvTimeoutError::Disconnected) => break Err(SeedError::Crashed),
            Err(RecvTimeoutError::Timeout) => send_by = flush(&mut seeds)?,
        }
    };
    flush(&mut seeds)?;
    let stamp = end?;
    Ok(store.with_reconnect(ReconnectPolicy::Command, |store, _| store.finish_seeding(job, &bad_lines, stamp))?)
}

fn is_public(url: &CanonicalUrl, known_private: &mut HashSet<String>) -> bool {
    if known_private.contains(url.host()) {
        return false;
    }
    if known_private.len() == HOSTS_REMEMBERED {
        known_private.clear();
    }
    known_private.insert(url.host().into());
    zone_of(url.as_url()) == Zone::Public
}
