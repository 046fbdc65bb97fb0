//! The memory and processor time that pages are given, and the isolation of suspects.
//!
//! A kill looks just like a page that exhausts memory. So a request that was held through several deaths is
//! read alone, after a mark on it has been committed. A death then is evidence against that page only.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task;

use crate::fetch::{Budget, BudgetShare, Meter};

/// How much a suspect may download before it is isolated, since a longer download may itself be what kills.
///
/// Until then it is not marked, so that an ordinary kill is not held against it and other pages are not held up.
const HARMLESS_BYTES: usize = 64 << 20;

/// Limits the bytes held in bodies, and the number of pages that are parsed at once.
#[derive(Clone)]
pub struct ParseLimiter {
    budget: Budget,
    permits: Arc<Semaphore>,
    permit_count: u32,
    marks: mpsc::Sender<MarkRequest>,
}

/// A suspect's request to be marked in the store before it is read.
pub struct MarkRequest {
    pub task: task::Id,
    /// Dropped once the mark is in the store.
    pub waiter: oneshot::Sender<()>,
}

/// Keeps every other page from being read, until it is dropped.
pub struct Isolation {
    _permits: Option<OwnedSemaphorePermit>,
}

/// One request's share of the [`ParseLimiter`].
pub struct RequestResources {
    parse_limiter: ParseLimiter,
    share: BudgetShare,
    /// For a suspect, how much it has downloaded.
    suspect: Option<usize>,
    isolation: Option<Isolation>,
    /// Set while the request does something long that has deadlines of its own: it streams a file into an archive,
    /// takes steps in the browser, or waits for a login.
    pub is_long_running: Arc<AtomicBool>,
}

impl ParseLimiter {
    pub fn new() -> (Self, mpsc::Receiver<MarkRequest>) {
        // With one permit, a heavy page would hold up all the light ones.
        let permits = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 256);
        let (marks, mark_requests) = mpsc::channel(1);
        let permit_count = permits.try_into().unwrap_or(u32::MAX);
        (
            Self { budget: Budget::default(), permits: Arc::new(Semaphore::new(permits)), permit_count, marks },
            mark_requests,
        )
    }

    pub fn resources(&self, suspect: bool) -> RequestResources {
        RequestResources {
            parse_limiter: self.clone(),
            share: self.budget.share(),
            suspect: suspect.then_some(0),
            isolation: None,
            is_long_running: Arc::default(),
        }
    }
}

impl RequestResources {
    /// Acquires a permit to parse a page. Dropping it releases the permit. A suspect is isolated instead.
    pub async fn acquire_permit(&mut self) -> Option<OwnedSemaphorePermit> {
        if self.suspect.is_some() {
            self.isolate().await;
            return None;
        }
        self.parse_limiter.permits.clone().acquire_owned().await.ok()
    }

    /// A suspect's isolation. Keep it until the request's outcome is committed, which lifts the mark.
    pub fn into_isolation(self) -> Option<Isolation> {
        self.isolation
    }

    async fn isolate(&mut self) {
        if self.isolation.is_some() {
            return;
        }
        let ParseLimiter { permits, permit_count, marks, .. } = &self.parse_limiter;
        self.isolation = Some(Isolation { _permits: permits.clone().acquire_many_owned(*permit_count).await.ok() });
        let (waiter, marked) = oneshot::channel();
        if marks.send(MarkRequest { task: task::id(), waiter }).await.is_ok() {
            let _dropped = marked.await;
        }
    }
}

impl Meter for RequestResources {
    async fn grow(&mut self, bytes: usize) {
        if let Some(downloaded) = &mut self.suspect {
            *downloaded += bytes;
            if *downloaded > HARMLESS_BYTES {
                // It must not wait for the budget now: that is held by pages which are waiting for it.
                return self.isolate().await;
            }
        }
        self.share.grow(bytes).await;
    }
}
