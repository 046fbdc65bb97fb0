//! The loop that empties the outbox. Its owner calls it now and then, on a thread that may block.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::{info, warn};

use super::transport::Transport;
use crate::model::message::{DeliveryError, ErrorScope};
use crate::model::units::roughly;
use crate::model::{MessageId, WorkerId};
use crate::source::{Channel, Route};
use crate::store::{DueDigest, DueMessage, Result, Store};

const MAX_IN_FLIGHT: usize = 16;
/// Chat services allow few requests at once, whichever sources they are from.
const MAX_TO_ONE_CHAT: usize = 2;
/// How long a stop waits for messages that are on their way.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Claims due messages, sends them and records the results.
///
/// It is registered as a worker in the store only while it has something to send. The store must be opened for full
/// durability.
pub struct Sender {
    runtime: Handle,
    lease: Duration,
    /// The only sources to send for, with their routes as the user gave them. `None` for all.
    sources: Option<HashMap<String, Vec<Route>>>,
    worker: Option<WorkerId>,
    /// When it last renewed its lease and looked for the claims of dead senders.
    renewed_at: Option<Instant>,
    in_flight: Vec<InFlightMessage>,
    /// Due messages that this process cannot send, for lack of something such as a secret.
    unsendable: BTreeSet<MessageId>,
    /// The sources that had a message due or in flight at the last tick.
    busy_sources: BTreeSet<String>,
}

struct InFlightMessage {
    due_message: DueMessage,
    worker: WorkerId,
    answer: oneshot::Receiver<Result<(), DeliveryError>>,
    /// The result of the attempt, once it has arrived. It is kept here until the store has recorded it.
    outcome: Option<Result<(), DeliveryError>>,
}

impl Sender {
    /// The longest to leave between calls of [`Sender::tick`]. The thread is unparked when there is reason to call
    /// sooner.
    pub const INTERVAL: Duration = Duration::from_millis(250);

    /// The lease to use for a command that has no `--lease`.
    pub const LEASE: Duration = Duration::from_secs(20);

    pub fn new(runtime: Handle, lease: Duration, sources: Option<HashMap<String, Vec<Route>>>) -> Self {
        Self {
            runtime,
            lease,
            sources,
            worker: None,
            renewed_at: None,
            in_flight: Vec::new(),
            unsendable: BTreeSet::new(),
            busy_sources: BTreeSet::new(),
        }
    }

    /// Replaces a source's routes, after its file has been edited.
    pub fn set_routes(&mut self, source: &str, routes: Vec<Route>) {
        if let Some(sources) = &mut self.sources {
            sources.insert(source.into(), routes);
        }
        self.unsendable.clear();
    }

    /// Whether anything of this source's was due or on its way, at the last tick.
    pub fn is_busy_for(&self, source: &str) -> bool {
        self.busy_sources.contains(source)
    }

    pub fn is_busy(&self) -> bool {
        !self.busy_sources.is_empty()
    }

    /// Records what has come back, and sends what is due. It is safe to repeat after an error.
    pub fn tick(&mut self, store: &mut Store) -> Result<()> {
        self.record_outcomes(store)?;
        let mut pickup = store.poll_outbox()?;
        if self.release_digests(store, &pickup.digests)? {
            pickup = store.poll_outbox()?;
        }
        let renew_every = (self.lease / 4).min(Duration::from_secs(1));
        if !pickup.sending.is_empty() && self.renewed_at.is_none_or(|at| at.elapsed() >= renew_every) {
            let is_member = store.renew_sender(self.worker.map(|worker| (worker, self.lease)))?;
            let now = Instant::now();
            pickup = store.poll_outbox()?;
            self.renewed_at = Some(now);
            if !is_member {
                self.worker = None;
            }
        }
        let claimed = pickup.sending.into_iter().map(|(_, source)| source);
        let own = self.in_flight.iter().map(|message| message.due_message.source.clone());
        self.busy_sources = claimed.chain(own).filter(|source| self.serves(source)).collect();
        self.unsendable.retain(|&id| pickup.due.iter().any(|due_message| due_message.id == id));
        for due_message in pickup.due {
            let DueMessage { source, route, .. } = &due_message;
            let is_for_a_shared_feed =
                matches!(route.medium, Channel::Atom(_)) && self.sender_of(source, route).is_some();
            if (self.serves(source) || is_for_a_shared_feed) && !self.unsendable.contains(&due_message.id) {
                self.start_attempt(store, due_message)?;
            }
        }
        if self.in_flight.is_empty() {
            // Leaving also gives back a claim whose commit was never confirmed.
            self.leave(store)?;
        }
        Ok(())
    }

    /// Tries all that is due, and waits for the answers.
    pub fn drain(&mut self, store: &mut Store) -> Result<()> {
        self.tick(store)?;
        while self.is_busy() {
            thread::park_timeout(Self::INTERVAL);
            self.tick(store)?;
        }
        Ok(())
    }

    /// Waits briefly for the messages in flight, and gives those that do not finish back to the outbox.
    pub fn stop(mut self, store: &mut Store) -> Result<()> {
        let deadline = Instant::now() + STOP_GRACE;
        self.record_outcomes(store)?;
        while !self.in_flight.is_empty() && Instant::now() < deadline {
            thread::park_timeout(deadline.saturating_duration_since(Instant::now()));
            self.record_outcomes(store)?;
        }
        self.leave(store)
    }

    /// Turns the due news for this process's destinations into messages. Returns whether there was any.
    fn release_digests(&self, store: &mut Store, digests: &[DueDigest]) -> Result<bool> {
        let mut released: Vec<&DueDigest> = Vec::new();
        for digest in digests {
            let is_the_same =
                |other: &&DueDigest| other.schedule == digest.schedule && other.route.medium == digest.route.medium;
            if !released.iter().any(is_the_same)
                && let Some(owner) = self.sender_of(&digest.source, &digest.route)
            {
                store.release_digest(digest, owner)?;
                released.push(digest);
            }
        }
        Ok(!released.is_empty())
    }

    /// The source itself if this process serves it, or else another that has the same destination. So what sources
    /// share does not wait for one that is no longer watched.
    fn sender_of<'a>(&'a self, source: &'a str, route: &Route) -> Option<&'a str> {
        if self.serves(source) {
            return Some(source);
        }
        let has_it = |(_, routes): &(_, &Vec<Route>)| routes.iter().any(|own| own.medium == route.medium);
        self.sources.iter().flatten().find(has_it).map(|(name, _)| name.as_str())
    }

    fn serves(&self, source: &str) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains_key(source))
    }

    fn leave(&mut self, store: &mut Store) -> Result<()> {
        if let Some(worker) = self.worker {
            store.leave(worker)?;
            self.worker = None;
        }
        Ok(())
    }

    /// Returns the route that the user gave this process for a message's destination, or else the stored one.
    fn route_for<'a>(&'a self, due_message: &'a DueMessage) -> &'a Route {
        if let Some(sources) = &self.sources
            && let Some(routes) = sources.get(&due_message.source)
            && let Some(route) = routes.iter().find(|route| route.medium == due_message.route.medium)
        {
            return route;
        }
        &due_message.route
    }

    /// Claims a message and starts an attempt, unless too many are in flight already.
    fn start_attempt(&mut self, store: &mut Store, due_message: DueMessage) -> Result<()> {
        let transport = match Transport::new(self.route_for(&due_message)) {
            Ok(transport) => transport,
            Err(lack) => {
                warn!(
                    "message {} to {} cannot be sent from here: {lack}",
                    due_message.id,
                    due_message.route.destination()
                );
                self.unsendable.insert(due_message.id);
                return store.note_unsendable(due_message.id, &lack);
            }
        };
        self.busy_sources.insert(due_message.source.clone());
        let medium = &due_message.route.medium;
        let is_a_chat = matches!(medium, Channel::Webhook(hook) if hook.format.chat_service().is_some());
        let to_the_same = self.in_flight.iter().filter(|other| other.due_message.route.medium == *medium).count();
        if self.in_flight.len() == MAX_IN_FLIGHT || is_a_chat && to_the_same >= MAX_TO_ONE_CHAT {
            return Ok(());
        }
        let worker = match self.worker {
            Some(worker) => worker,
            None => *self.worker.insert(store.join(self.lease, &Arc::default())?),
        };
        let Some(mut content) = store.claim_message(worker, self.lease, due_message.id)? else { return Ok(()) };
        if let Some(feed) = store.feed(&due_message.route)? {
            content.body = feed;
        }
        let (reply, answer) = oneshot::channel();
        let owner = thread::current();
        self.runtime.spawn(async move {
            // If nobody is listening, the claim has been given back.
            let _ = reply.send(transport.deliver(&content).await);
            owner.unpark();
        });
        self.in_flight.push(InFlightMessage { due_message, worker, answer, outcome: None });
        Ok(())
    }

    /// Records the result of each attempt that has ended.
    fn record_outcomes(&mut self, store: &mut Store) -> Result<()> {
        for index in (0..self.in_flight.len()).rev() {
            let InFlightMessage { due_message, worker, answer, outcome } = &mut self.in_flight[index];
            if outcome.is_none()
                && let Some(received) = answer.now_or_never()
            {
                let crashed = |_| Err(DeliveryError::new(ErrorScope::Message, "a bug in holdfast ended the attempt"));
                *outcome = Some(received.unwrap_or_else(crashed));
            }
            let Some(outcome) = outcome else { continue };
            let next = store.settle_message(*worker, due_message, outcome.as_ref().copied())?;
            let now = store.now()?;
            log_outcome(due_message, outcome.as_ref().err(), next.map(|next| next.since(now)));
            self.in_flight.remove(index);
        }
        Ok(())
    }
}

fn log_outcome(
    DueMessage { id, source, route }: &DueMessage,
    error: Option<&DeliveryError>,
    retry_in: Option<Duration>,
) {
    let message = format!("{source}: message {id} to {}", route.destination());
    match (error, retry_in) {
        (None, _) => info!("{message} is sent"),
        (Some(error), Some(retry_in)) => {
            warn!("{message} is pending, and due again in {}: {}", roughly(retry_in), error.detail);
        }
        (Some(error), None) => {
            warn!("{message} has failed: {}; `holdfast outbox retry {id}` tries it again", error.detail);
        }
    }
}
