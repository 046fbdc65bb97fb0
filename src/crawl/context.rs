//! What all of one job's visits share.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use super::seen::Seen;
use crate::fetch::{Fetcher, SetupError};
use crate::model::address::Reach;
use crate::model::scope::Roots;
use crate::model::url::CanonicalUrl;
use crate::source::{Proxy, Source};
use crate::store::Standing;

pub struct Context {
    pub source: Arc<Source>,
    pub fetcher: Fetcher,
    roots: RwLock<Roots>,
    seen: Mutex<Seen>,
    seeds_private: AtomicBool,
    /// When each host that a robots.txt has redirected to may next be asked.
    detours: Mutex<HashMap<String, Instant>>,
}

/// What this process knows about fetching that no store holds.
#[derive(Clone, Debug, Default)]
pub struct Local {
    /// As the user gave it, with its password.
    pub proxy: Option<Proxy>,
    /// A name, and the address that stands in for DNS.
    pub pinned: Option<(String, SocketAddr)>,
}

impl Context {
    pub fn new(source: Arc<Source>, local: &Local) -> Result<Self, SetupError> {
        let mut settings = source.fetch.clone();
        if let Some((stored, given)) = settings.proxy.as_mut().zip(local.proxy.as_ref()) {
            stored.recall(given);
        }
        Ok(Self {
            fetcher: Fetcher::new(&settings, local.pinned.clone())?,
            source,
            roots: RwLock::default(),
            seen: Mutex::default(),
            seeds_private: AtomicBool::new(false),
            detours: Mutex::default(),
        })
    }

    pub fn update(&self, standing: &Standing) {
        self.seeds_private.store(standing.seeds_private, Ordering::Relaxed);
        if !standing.roots.is_empty() {
            self.roots.write().unwrap_or_else(PoisonError::into_inner).extend(standing.roots.iter().cloned());
        }
    }

    pub fn roots(&self) -> RwLockReadGuard<'_, Roots> {
        self.roots.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How long to wait before following a robots.txt to a host that is not leased. Many sites may share one.
    pub fn book_detour(&self, host: &str, delay: Duration) -> Duration {
        let (mut detours, now) = (self.detours.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        detours.retain(|_, free_at| *free_at > now);
        let free_at = detours.entry(host.into()).or_insert(now);
        std::mem::replace(free_at, *free_at + delay) - now
    }

    pub fn reach_for(&self, url: &CanonicalUrl) -> Reach {
        self.source.fetch.reach_for(url, self.seeds_private.load(Ordering::Relaxed))
    }
}
