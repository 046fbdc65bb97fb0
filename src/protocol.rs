//! What the scheduler and the store say to each other, so that neither needs to know the other.
//!
//! A heartbeat gives a worker its leases. The worker claims requests on the hosts that it has leased, and reports what
//! came of them.

use std::time::Duration;

use crate::fetch::StoredCookie;
use crate::model::failure::Failure;
use crate::model::host::{Lease, Outage, Politeness};
use crate::model::request::{Outcome, Request};
use crate::model::time::Timestamp;
use crate::model::url::CanonicalUrl;
use crate::model::{HostId, JobId, QueueId, RequestId};
use crate::parse::robots::Robots;

/// A host is leased this long before its turn, so that the wait between heartbeats delays nothing.
pub const LEASE_AHEAD: Duration = Duration::from_secs(1);

/// What a heartbeat tells a worker about its hosts.
#[derive(Debug, Default)]
pub struct LeaseUpdate {
    pub gained: Vec<HeldHost>,
    /// Every queue with work waiting, on any of the worker's hosts, for any of its jobs.
    pub queues: Vec<HeldQueue>,
    /// Hosts that another worker has a better claim to.
    pub hand_back: Vec<HostId>,
    /// Hosts so far beyond the worker's share that they should not wait for the end of their turn.
    pub surplus: Vec<HostId>,
    /// Other workers hold part of this worker's share, and are about to release it.
    pub is_short: bool,
    /// More hosts are due than the worker has room for.
    pub crowded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct HeldHost {
    pub lease: Lease,
    pub politeness: Politeness,
}

#[derive(Clone, Debug)]
pub struct HeldQueue {
    pub host: HostId,
    pub queue: QueueId,
    pub job: JobId,
    pub origin: CanonicalUrl,
    pub due_at: Timestamp,
    pub outage: Option<Outage>,
}

/// A worker's request for more work from one queue.
#[derive(Clone, Copy, Debug)]
pub struct ClaimRequest {
    pub lease: Lease,
    pub job: JobId,
    pub queue: QueueId,
    pub count: usize,
    /// Set to ask for one request that probes an origin which is down. The value says how far along the queue to take
    /// it from, where `u16::MAX` is the end.
    pub probe: Option<u16>,
    /// The worker has yet to learn this queue's robots.txt and cookies.
    pub first: bool,
    pub asked_at: Timestamp,
}

/// The requests that were claimed from one queue, and what the worker needs to fetch them.
pub struct Claim {
    pub host: HostId,
    pub queue: QueueId,
    pub requests: Vec<Request>,
    /// When the worker asked for it, from which the worker learns how long the store takes.
    pub asked_at: Timestamp,
    /// When there will be more to claim, as far as is known now.
    pub due_at: Option<Timestamp>,
    /// The user named this origin, so it is sent the user's headers.
    pub named: bool,
    pub robots: Option<(Robots, Timestamp)>,
    pub cookies: Vec<StoredCookie>,
}

/// What a worker commits for one host.
pub struct HostReport {
    pub lease: Lease,
    pub politeness: Politeness,
    pub queues: Vec<QueueReport>,
    /// Give up the lease, and with it every request of this host that is still claimed.
    pub release: bool,
}

/// What a worker commits for one of a host's queues.
pub struct QueueReport {
    pub job: JobId,
    pub queue: QueueId,
    pub outcomes: Vec<(Request, Outcome)>,
    /// Suspects that are about to be handled alone.
    pub marks: Vec<RequestId>,
    /// The origin's robots.txt, if it has just been read.
    pub robots: Option<Robots>,
    /// A change in whether the origin is down.
    #[expect(clippy::option_option, reason = "the outer one says whether there is a change")]
    pub outage: Option<Option<Outage>>,
    /// The origin has failed its last probe, and all that waits for it is dead.
    pub abandon: Option<Failure>,
    /// A site, and its cookies that have changed.
    pub cookies: Option<(String, Vec<StoredCookie>)>,
    /// How the worker has adapted to the host, in words for the job's history.
    pub adaptations: Vec<String>,
}

impl QueueReport {
    pub fn new(job: JobId, queue: QueueId) -> Self {
        Self {
            job,
            queue,
            outcomes: Vec::new(),
            marks: Vec::new(),
            robots: None,
            outage: None,
            abandon: None,
            cookies: None,
            adaptations: Vec::new(),
        }
    }
}
