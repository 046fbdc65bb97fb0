//! SIGINT and SIGTERM. The first asks a running engine to stop; any other ends the process at once, which
//! is always safe.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::Exit;

/// The same on Linux, macOS and the BSDs.
const SIGXFSZ: i32 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
}

#[derive(Clone, Default)]
pub struct Signals {
    listener: Arc<Mutex<Option<oneshot::Sender<Signal>>>>,
}

impl Signals {
    /// Listens on a thread of its own, so that nothing else being busy can delay it.
    pub fn install() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let inside = runtime.enter();
        let (mut interrupts, mut terminations) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Once this is handled, a file-size limit is an error from `write` rather than a silent death.
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        drop(inside);

        let signals = Self::default();
        let shared = signals.clone();
        let listen = async move {
            loop {
                shared.deliver(tokio::select! {
                    _ = interrupts.recv() => Signal::Interrupt,
                    _ = terminations.recv() => Signal::Terminate,
                });
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(listen))?;
        Ok(signals)
    }

    /// Takes the next signal, for as long as the future is kept.
    pub fn next(&self) -> impl Future<Output = Signal> + use<> {
        let (sender, receiver) = oneshot::channel();
        *self.listener.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        async {
            let Ok(signal) = receiver.await else { return std::future::pending().await };
            tracing::info!("stopping; a second signal stops at once, and loses nothing either");
            signal
        }
    }

    fn deliver(&self, signal: Signal) {
        let listener = self.listener.lock().unwrap_or_else(PoisonError::into_inner).take();
        if listener.is_none_or(|listener| listener.send(signal).is_err()) {
            std::process::exit(Exit::Stopped(signal).code().into());
        }
    }
}
