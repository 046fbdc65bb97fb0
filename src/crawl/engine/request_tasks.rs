//! The requests in flight, each running as a Tokio task.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

use super::freeze;
use super::freeze::FreezeDetector;
use crate::crawl::clock::Clock;
use crate::crawl::context::JobContext;
use crate::crawl::download::{Isolation, MarkRequest, ParseLimiter, fetch_robots, process_request};
use crate::crawl::scheduler::{InFlightRequest, Reply, Scheduler, Target};
use crate::fetch::{FetchError, OriginClient};
use crate::model::JobId;
use crate::model::failure::{Failure, Reason};
use crate::model::time::Timestamp;

/// How often a request is sent again for free after this process was frozen.
///
/// There is a limit so that a dead page still comes to an end on a machine that keeps stalling.
const MAX_FREEZES: u8 = 5;

type FinishedRequest = (Result<Reply, FetchError>, Option<Isolation>);

pub struct RequestTasks {
    tasks: JoinSet<FinishedRequest>,
    running: HashMap<task::Id, (InFlightRequest, TaskHandle)>,
    parse_limiter: ParseLimiter,
    marks: mpsc::Receiver<MarkRequest>,
    guards: CommitGuards,
    freezes: FreezeDetector,
}

struct TaskHandle {
    task: AbortHandle,
    is_long_running: Arc<AtomicBool>,
    freezes_at_spawn: u64,
}

pub enum TaskEvent {
    Finished(Box<Result<(task::Id, FinishedRequest), JoinError>>),
    MarkRequest(MarkRequest),
}

/// Guards that are dropped once the next batch has been committed.
///
/// That releases a suspect that waits for its mark to be stored, or the pages that wait for a suspect.
#[derive(Default)]
pub struct CommitGuards {
    waiters: Vec<oneshot::Sender<()>>,
    isolations: Vec<Isolation>,
}

impl RequestTasks {
    pub fn new() -> Self {
        let (parse_limiter, marks) = ParseLimiter::new();
        Self {
            tasks: JoinSet::new(),
            running: HashMap::new(),
            parse_limiter,
            marks,
            guards: CommitGuards::default(),
            freezes: FreezeDetector::new(),
        }
    }

    /// Notes that the process is running. Call it at each turn of the engine's loop.
    pub fn tick(&mut self) {
        self.freezes.tick();
    }

    pub fn iter(&self) -> impl Iterator<Item = &InFlightRequest> {
        self.running.values().map(|(in_flight, _)| in_flight)
    }

    /// The requests that are doing something long, under deadlines of its own.
    pub fn long_running(&self) -> impl Iterator<Item = &InFlightRequest> {
        self.running
            .values()
            .filter(|(_, handle)| handle.is_long_running.load(Ordering::Relaxed))
            .map(|(in_flight, _)| in_flight)
    }

    /// For each request: since when it has had no response, its job and its URL.
    pub fn waits(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, JobId, &str)> {
        self.running.values().map(move |(in_flight, handle)| {
            let since = if handle.is_long_running.load(Ordering::Relaxed) { now } else { in_flight.first_sent_at() };
            (since, in_flight.job, in_flight.attempt.url().as_str())
        })
    }

    pub fn spawn(
        &mut self,
        in_flight: InFlightRequest,
        context: Arc<JobContext>,
        client: Arc<OriginClient>,
        clock: Clock,
    ) {
        let attempt = in_flight.attempt.clone();
        let target = in_flight.target;
        let mut resources = self.parse_limiter.resources(attempt.request.suspect && target == Target::Page);
        let is_long_running = resources.is_long_running.clone();
        let task = self.tasks.spawn(async move {
            let result = match target {
                Target::Page => process_request(context, &client, attempt, &mut resources, clock).await,
                // Boxed, since it is rare and would make every task larger.
                Target::Robots => {
                    Box::pin(fetch_robots(&context, &client, attempt.url(), &mut resources)).await.map(Reply::Robots)
                }
            };
            (result, resources.into_isolation())
        });
        let freezes_at_spawn = self.freezes.tick();
        self.running.insert(task.id(), (in_flight, TaskHandle { task, is_long_running, freezes_at_spawn }));
    }

    /// Aborts the matching requests, and returns them. They get no outcome.
    pub fn abort(&mut self, matches: impl Fn(&InFlightRequest) -> bool) -> Vec<InFlightRequest> {
        let mut aborted = Vec::new();
        for (_, (in_flight, handle)) in self.running.extract_if(|_, (in_flight, _)| matches(in_flight)) {
            handle.task.abort();
            aborted.push(in_flight);
        }
        aborted
    }

    pub async fn next_event(&mut self) -> TaskEvent {
        tokio::select! {
            biased;
            Some(mark) = self.marks.recv() => TaskEvent::MarkRequest(mark),
            Some(finished) = self.tasks.join_next_with_id() => TaskEvent::Finished(Box::new(finished)),
        }
    }

    /// Tells the scheduler of this event, and of every other request that has finished.
    pub fn deliver(&mut self, event: TaskEvent, scheduler: &mut Scheduler, now: Timestamp) {
        match event {
            TaskEvent::Finished(finished) => self.complete(*finished, scheduler, now),
            TaskEvent::MarkRequest(MarkRequest { task, waiter }) => {
                if let Some((in_flight, _)) = self.running.get(&task) {
                    scheduler.mark(in_flight, now);
                    self.guards.waiters.push(waiter);
                }
            }
        }
        while let Some(finished) = self.tasks.try_join_next_with_id() {
            self.complete(finished, scheduler, now);
        }
    }

    fn complete(
        &mut self,
        finished: Result<(task::Id, FinishedRequest), JoinError>,
        scheduler: &mut Scheduler,
        now: Timestamp,
    ) {
        let (task, (result, isolation)) = finished.unwrap_or_else(|error| {
            let failure = Failure::new(Reason::CrashesWorker, format!("a bug in holdfast: {error}"));
            (error.id(), (Err(failure.into()), None))
        });
        let Some((mut in_flight, handle)) = self.running.remove(&task) else { return };
        if let Some(isolation) = isolation {
            self.guards.isolations.push(isolation);
        }
        let was_frozen = self.freezes.tick() > handle.freezes_at_spawn;
        if was_frozen && in_flight.attempt.freezes < MAX_FREEZES && result.as_ref().is_err_and(freeze::could_cause) {
            tracing::debug!("{}: this process was frozen; sending it again", in_flight.attempt.url());
            in_flight.attempt.freezes += 1;
            in_flight.attempt.spent = Duration::ZERO;
            scheduler.resend(vec![in_flight], now);
        } else {
            scheduler.complete(in_flight, result, now);
        }
    }

    /// Takes the guards to keep until the batch that is about to be sent is committed.
    pub fn take_guards(&mut self) -> CommitGuards {
        std::mem::take(&mut self.guards)
    }
}
