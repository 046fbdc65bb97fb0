//! A sender on a thread of its own, for a process whose main work is something else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;

use super::Sender;
use crate::store::{Patience, Result, Store};

/// Messages that others post are seen this late.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Service {
    thread: JoinHandle<Result<u64>>,
    is_ending: Arc<AtomicBool>,
    is_hurried: Arc<AtomicBool>,
}

impl Service {
    /// The receiver is woken when the thread has ended, which without [`Service::end`] means that it has failed.
    pub fn spawn(mut store: Store, mut sender: Sender) -> std::io::Result<(Self, oneshot::Receiver<()>)> {
        let (is_ending, is_hurried, (alive, ended)) =
            (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default(), oneshot::channel::<()>());
        let flags = (is_ending.clone(), is_hurried.clone());
        let thread = thread::Builder::new().name("outbox".into()).spawn(move || {
            let _alive = alive;
            store.patiently(Patience::Service, |store, _| store.hurry_messages(None))?;
            while !flags.1.load(Ordering::SeqCst) {
                let is_last = flags.0.load(Ordering::SeqCst);
                store.patiently(Patience::Service, |store, _| sender.tick(store))?;
                if is_last && !sender.is_busy() {
                    break;
                }
                thread::park_timeout(if sender.is_busy() { Sender::INTERVAL } else { IDLE_INTERVAL });
            }
            sender.stop(&mut store)?;
            let pending = store.backlog(None)?.pending;
            store.close().map(|()| pending)
        })?;
        Ok((Self { thread, is_ending, is_hurried }, ended))
    }

    /// Tries all that is due first, unless it `is_hurried`. Gives the number of messages that are left pending.
    pub fn end(self, is_hurried: bool) -> thread::Result<Result<u64>> {
        self.is_ending.store(true, Ordering::SeqCst);
        self.is_hurried.store(is_hurried, Ordering::SeqCst);
        self.thread.thread().unpark();
        self.thread.join()
    }
}
