//! The thread that does a worker's dealings with the store.

use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::clock::Clock;
use crate::model::{JobId, WorkerId};
use crate::store::{Claim, Holdings, HostReport, Receipt, Result, Standing, Store, Want};

/// What the engine has to say and to ask, in the order in which it is done.
#[derive(Default)]
pub struct Round {
    pub reports: Vec<HostReport>,
    /// Leave the store. Any later round joins it again, as a new worker.
    pub leave: bool,
    /// Renew the leases, and take up to this many more hosts.
    pub renew: Option<usize>,
    pub wants: Vec<Want>,
    /// The worker's jobs, each with the last root that it knows.
    pub jobs: Vec<(JobId, i64)>,
}

pub struct Answer {
    pub receipt: Receipt,
    pub renewal: Option<Renewal>,
    pub claims: Vec<Claim>,
    pub standings: Vec<Standing>,
}

pub enum Renewal {
    Granted {
        until: Instant,
        holdings: Holdings,
        clock: Clock,
    },
    /// The worker was taken for dead.
    Refused,
}

pub struct Committer {
    rounds: mpsc::Sender<(Round, oneshot::Sender<Result<Answer>>)>,
    closed: oneshot::Receiver<Result<()>>,
}

impl Committer {
    pub fn spawn(mut store: Store, lease: Duration) -> std::io::Result<Self> {
        let (rounds, inbox) = mpsc::channel::<(Round, oneshot::Sender<_>)>();
        let (report_close, closed) = oneshot::channel();
        std::thread::Builder::new().name("committer".into()).spawn(move || {
            let mut worker = None;
            // Sending fails only when the engine is gone, and with it anyone to tell.
            for (round, reply) in inbox {
                let _ = reply.send(play(&mut store, &mut worker, lease, &round));
            }
            let _ = report_close.send(store.close());
        })?;
        Ok(Self { rounds, closed })
    }

    /// The receiver fails if the thread has panicked.
    pub fn send(&self, round: Round) -> oneshot::Receiver<Result<Answer>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.rounds.send((round, reply));
        answer
    }

    pub fn close(self) -> oneshot::Receiver<Result<()>> {
        self.closed
    }
}

fn play(store: &mut Store, membership: &mut Option<WorkerId>, lease: Duration, round: &Round) -> Result<Answer> {
    let worker = match *membership {
        Some(worker) => worker,
        None => *membership.insert(store.join(lease)?),
    };
    let mut answer = Answer { receipt: Receipt::default(), renewal: None, claims: Vec::new(), standings: Vec::new() };
    if !round.reports.is_empty() {
        answer.receipt = store.commit(worker, &round.reports)?;
    }
    if round.leave {
        *membership = None;
        store.leave(worker)?;
        return Ok(answer);
    }
    if let Some(room) = round.renew {
        let (until, jobs) = (Instant::now() + lease, round.jobs.iter().map(|&(job, _)| job).collect::<Vec<_>>());
        answer.renewal = Some(match store.renew(worker, lease, &jobs, room)? {
            Some(holdings) => Renewal::Granted { until, holdings, clock: Clock::starting_at(store.now()?) },
            None => Renewal::Refused,
        });
    }
    if !round.wants.is_empty() {
        answer.claims = store.claim(worker, &round.wants)?;
    }
    // Last, so that the settings and roots are at least as new as the requests that were claimed.
    answer.standings = round.jobs.iter().map(|&(job, roots)| store.standing(job, roots)).collect::<Result<_>>()?;
    Ok(answer)
}
