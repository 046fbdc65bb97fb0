//! Grouping and totalling a sample of a job's requests, for its report and its diagnosis.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::cost::ContentClass;
use crate::model::request::RequestStatus;
use crate::store::SampledRequest;

/// A subset of the sampled requests.
#[derive(Default)]
pub(super) struct Group<'a>(pub Vec<&'a SampledRequest>);

/// A request's class of content: that of its response, or else a guess from its URL.
pub(super) fn class(request: &SampledRequest) -> ContentClass {
    request.cost.class.unwrap_or_else(|| ContentClass::of_url(&request.url))
}

impl Group<'_> {
    pub fn len(&self) -> u64 {
        self.0.len() as u64
    }

    /// Splits the requests into groups by `key`.
    pub fn by<K: Ord>(&self, key: impl Fn(&SampledRequest) -> K) -> BTreeMap<K, Self> {
        let mut groups: BTreeMap<_, Self> = BTreeMap::new();
        for request in &self.0 {
            groups.entry(key(request)).or_default().0.push(request);
        }
        groups
    }

    pub fn only(&self, keep: impl Fn(&SampledRequest) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|request| keep(request)).collect())
    }

    pub fn queued(&self) -> Self {
        self.only(|request| matches!(request.status, RequestStatus::Queued | RequestStatus::Processing))
    }

    /// The requests that have been sent, as far as their costs show.
    pub fn tried(&self) -> Self {
        self.only(|request| !request.cost.time.is_zero() || request.cost.class.is_some())
    }

    pub fn time(&self) -> Duration {
        self.0.iter().map(|request| request.cost.time).sum()
    }

    /// The mean time of the requests that have been sent.
    pub fn mean(&self) -> Duration {
        self.time().checked_div(self.tried().0.len().try_into().unwrap_or(u32::MAX)).unwrap_or_default()
    }
}
