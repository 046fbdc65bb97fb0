//! The HTTP clients and cookie jars of the queues that a worker holds.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::crawl::context::JobContext;
use crate::crawl::scheduler::InFlightRequest;
use crate::fetch::{Jar, OriginAccess, OriginClient, StoredCookie, site_of};
use crate::model::{JobId, QueueId};
use crate::protocol::{HeldQueue, QueueReport};

#[derive(Default)]
pub struct Connections {
    queues: HashMap<QueueId, QueueConnection>,
    /// The cookie jars, by job and site. A job's origins on one site share a jar.
    jars: HashMap<(JobId, String), Weak<Jar>>,
}

struct QueueConnection {
    site: String,
    jar: Arc<Jar>,
    /// The client, with the route and the connection epoch that it was opened for.
    client: Option<((OriginAccess, u32), Arc<OriginClient>)>,
}

impl Connections {
    pub fn hold(&mut self, held: &HeldQueue) {
        self.queues.entry(held.queue).or_insert_with(|| {
            let site = site_of(held.origin.as_url()).to_owned();
            let shared = self.jars.entry((held.job, site.clone())).or_default();
            let jar = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&jar);
            QueueConnection { site, jar, client: None }
        });
    }

    /// Closes the connections of every queue that is not to be kept.
    pub fn retain(&mut self, keep: impl Fn(QueueId) -> bool) {
        self.queues.retain(|&queue, _| keep(queue));
        self.jars.retain(|_, jar| jar.strong_count() > 0);
    }

    /// The client to send a request with. It is replaced if its access or the connection epoch has changed.
    ///
    /// If there are too few `sockets` for each queue to fill its pool, each keeps only one idle connection.
    pub fn client(
        &mut self,
        in_flight: &InFlightRequest,
        context: &JobContext,
        sockets: usize,
    ) -> Option<Arc<OriginClient>> {
        let fetch = &context.source.fetch;
        let keeps_one_connection = self.queues.len() * fetch.per_host.min(fetch.concurrency) > sockets;
        let QueueConnection { jar, client, .. } = self.queues.get_mut(&in_flight.queue)?;
        let url = &in_flight.attempt.request.url;
        let route = OriginAccess {
            reach: context.reach_for(url),
            named: in_flight.named,
            http1_only: in_flight.http1_only,
            keeps_one_connection,
        };
        client.take_if(|(old, _)| *old != (route, in_flight.connection_epoch));
        let open = || {
            (
                (route, in_flight.connection_epoch),
                Arc::new(context.fetcher.client_for(url.as_url(), route, jar.clone())),
            )
        };
        Some(client.get_or_insert_with(open).1.clone())
    }

    pub fn load_cookies(&self, queue: QueueId, cookies: Vec<StoredCookie>) {
        if let Some(connection) = self.queues.get(&queue) {
            connection.jar.load(cookies);
        }
    }

    pub fn add_cookies(&self, report: &mut QueueReport) {
        report.cookies =
            self.queues.get(&report.queue).map(|connection| (connection.site.clone(), connection.jar.take_unsaved()));
    }
}
