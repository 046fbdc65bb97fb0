//! Where a job's time, bytes and failures went.

use std::cmp::Reverse;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::diagnosis::{self, Diagnosis};
use super::next_step::NextStep;
use super::sample::{Group, class};
use crate::model::JobId;
use crate::model::cost::UrlFamily;
use crate::model::request::RequestStatus;
use crate::store::{JobView, Result, Store};

const FAMILIES_SHOWN: usize = 10;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    pub job: JobId,
    pub source: String,
    pub requests: u64,
    /// How many requests were examined. If it is less than `requests`, the figures are estimates.
    pub sampled: u64,
    pub classes: Vec<Line>,
    /// The URL families that took longest, and those with the most requests.
    pub families: Vec<Line>,
    pub diagnosis: Vec<Diagnosis>,
}

/// The totals for one class of content or one family of URLs.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "ReportLine")]
pub struct Line {
    pub name: String,
    pub requests: u64,
    pub queued: u64,
    /// Failed attempts.
    pub failures: u64,
    pub bytes: u64,
    pub time_ms: u64,
    pub mean_ms: u64,
}

impl Report {
    pub fn of(store: &mut Store, job: &JobView) -> Result<Self> {
        let sample = store.sample(job.id)?;
        let requests = job.stats.total();
        let all = Group(sample.iter().collect());
        // Scales a figure of the sample up to the whole job.
        let scale = |value: u64| {
            let scaled = u128::from(value) * u128::from(requests.max(all.len())) / u128::from(all.len().max(1));
            u64::try_from(scaled).unwrap_or(u64::MAX)
        };
        let line = |name: String, group: &Group<'_>| Line::of(group, name, scale);
        let mut families: Vec<_> = all
            .by(|request| UrlFamily::of(&request.url))
            .iter()
            .map(|(family, group)| line(family.to_string(), group))
            .collect();
        // Half of the places go to the families with the most requests, and the rest to the slowest of the others.
        families.sort_by_key(|line| Reverse(line.requests));
        families.get_mut(FAMILIES_SHOWN / 2..).unwrap_or_default().sort_by_key(|line| Reverse(line.time_ms));
        families.truncate(FAMILIES_SHOWN);
        families.sort_by_key(|line| Reverse(line.time_ms));
        let next_step = NextStep::for_job(store, job)?;
        Ok(Self {
            job: job.id,
            source: job.source.clone(),
            requests,
            sampled: all.len(),
            classes: all.by(class).iter().map(|(class, group)| line(class.to_string(), group)).collect(),
            families,
            diagnosis: diagnosis::of(job, &all, &store.examples(job.id)?, &store.activity(job.id)?, next_step),
        })
    }
}

impl Line {
    fn of(group: &Group<'_>, name: String, scale: impl Fn(u64) -> u64) -> Self {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        let failures =
            group.0.iter().map(|request| u64::from(request.retries) + u64::from(request.status == RequestStatus::Dead));
        Self {
            name,
            requests: scale(group.len()),
            queued: scale(group.queued().len()),
            failures: scale(failures.sum()),
            bytes: scale(group.0.iter().fold(0, |sum, request| request.cost.bytes.saturating_add(sum))),
            time_ms: scale(millis(group.time())),
            mean_ms: millis(group.mean()),
        }
    }
}
