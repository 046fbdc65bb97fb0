//! SIGINT and SIGTERM. The first asks a running engine to stop; any other ends the process at once, which
//! is always safe.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::exit::Exit;
use crate::os::{Signal, StopSignals};

const STOP_DEADLINE: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Signals {
    listener: Arc<Mutex<Option<oneshot::Sender<Signal>>>>,
    stop_request: Arc<Notify>,
}

impl Signals {
    /// Listens on a thread of its own, so that nothing else being busy can delay it.
    pub fn install() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut caught = runtime.block_on(async { StopSignals::catch() })?;
        let signals = Self::default();
        let shared = signals.clone();
        let listen = async move {
            let mut first = None;
            let mut has_caught = false;
            loop {
                let signal = tokio::select! {
                    Some(signal) = after_stop_deadline(first) => signal,
                    signal = caught.next() => {
                        // One Ctrl-C reaches both this process and its parent, whose request to stop may come first.
                        let repeats_request = first.is_some() && !has_caught;
                        has_caught = true;
                        if repeats_request {
                            continue;
                        }
                        signal
                    }
                    () = shared.stop_request.notified(), if first.is_none() => Signal::Terminate,
                };
                shared.deliver(signal);
                first = Some(signal);
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(listen))?;
        Ok(signals)
    }

    /// Waits for the next signal. While the future is alive, that signal goes to it and does not end the process.
    pub fn next(&self) -> impl Future<Output = Signal> + use<> {
        let (sender, receiver) = oneshot::channel();
        *self.listener.lock() = Some(sender);
        async {
            let Ok(signal) = receiver.await else { return std::future::pending().await };
            tracing::info!("stopping; press Ctrl-C again to stop at once, which is also safe");
            signal
        }
    }

    /// Acts as SIGTERM does, unless the process is already stopping.
    pub fn request_stop(&self) {
        self.stop_request.notify_one();
    }

    /// Passes a signal to whoever waits for one, or else ends the process.
    fn deliver(&self, signal: Signal) {
        let listener = self.listener.lock().take();
        if listener.is_none_or(|listener| listener.send(signal).is_err()) {
            std::process::exit(Exit::Stopped(signal).code().into());
        }
    }
}

/// Repeats a signal after [`STOP_DEADLINE`], so that a store which has stopped answering cannot hold up a stop.
async fn after_stop_deadline(signal: Option<Signal>) -> Option<Signal> {
    let signal = signal?;
    tokio::time::sleep(STOP_DEADLINE).await;
    Some(signal)
}
