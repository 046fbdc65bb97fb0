//! Chromium's debugging protocol over a pipe: JSON messages, each ended by a NUL.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

/// Chromium itself sends none that is longer.
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
/// A tab that has more events than this waiting is cut off.
const MAX_WAITING_EVENTS: usize = 4096;

pub struct Connection {
    /// Each tab has a few commands out at a time, which is what bounds this.
    commands: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the pipe has closed.
    routes: Arc<Mutex<Option<Routes>>>,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    answers: HashMap<u64, oneshot::Sender<Result<Value, String>>>,
    sessions: HashMap<String, mpsc::Sender<Event>>,
}

pub struct Event {
    pub method: String,
    pub params: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the browser has died")]
    Closed,
    #[error("the browser has refused {0}: {1}")]
    Refused(&'static str, String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    id: Option<u64>,
    result: Value,
    error: Option<Value>,
    session_id: String,
    method: String,
    params: Value,
}

fn lock(routes: &Mutex<Option<Routes>>) -> MutexGuard<'_, Option<Routes>> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    pub fn new(mut pipe: ChildStdin, answers: ChildStdout) -> Self {
        let ((commands, mut unsent), routes) =
            (mpsc::unbounded_channel::<Vec<u8>>(), Arc::new(Mutex::new(Some(Routes::default()))));
        // A failed write means that the browser has ended, which the reader reports.
        tokio::spawn(async move {
            while let Some(command) = unsent.recv().await
                && pipe.write_all(&command).await.is_ok()
            {}
        });
        tokio::spawn(route(answers, routes.clone()));
        Self { commands, routes }
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.routes).is_none()
    }

    /// Fails every call that is waiting, and ends every session's events.
    pub fn close(&self) {
        lock(&self.routes).take();
    }

    /// The command is sent at once, whether or not its answer is awaited. The caller sets the deadline.
    #[expect(clippy::needless_pass_by_value, reason = "every caller builds it on the spot")]
    pub fn call(
        &self,
        session: Option<&str>,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, CallError>> + use<> {
        let (sender, answer) = oneshot::channel();
        if let Some(routes) = &mut *lock(&self.routes) {
            routes.last_id += 1;
            routes.answers.retain(|_, waiter| !waiter.is_closed());
            routes.answers.insert(routes.last_id, sender);
            let session = session.map(|session| format!(r#""sessionId":{},"#, json!(session))).unwrap_or_default();
            let _ended = self.commands.send(
                format!("{{\"id\":{},{session}\"method\":\"{method}\",\"params\":{params}}}\0", routes.last_id).into(),
            );
        }
        async move { answer.await.map_err(|_| CallError::Closed)?.map_err(|why| CallError::Refused(method, why)) }
    }

    pub fn events(&self, session: &str) -> mpsc::Receiver<Event> {
        let (sender, events) = mpsc::channel(MAX_WAITING_EVENTS);
        if let Some(routes) = &mut *lock(&self.routes) {
            routes.sessions.retain(|_, listener| !listener.is_closed());
            routes.sessions.insert(session.into(), sender);
        }
        events
    }
}

async fn route(answers: ChildStdout, routes: Arc<Mutex<Option<Routes>>>) {
    let mut answers = BufReader::with_capacity(1 << 16, answers);
    loop {
        let mut bytes = Vec::new();
        let read = (&mut answers).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await;
        let mut guard = lock(&routes);
        let (Ok(_), Some(0), Some(routes)) = (read, bytes.pop(), &mut *guard) else { return drop(guard.take()) };
        // Half a surrogate pair in a page's text makes one unreadable. Whoever waits for it has a deadline.
        let Ok(Message { id, result, error, session_id, method, params }) = serde_json::from_slice(&bytes) else {
            continue;
        };
        if let Some(waiter) = id.and_then(|id| routes.answers.remove(&id)) {
            let _unwanted =
                waiter.send(error.map_or(Ok(result), |error| Err(error["message"].as_str().unwrap_or("").into())));
        } else if id.is_none()
            && routes.sessions.get(&session_id).is_some_and(|tab| tab.try_send(Event { method, params }).is_err())
        {
            routes.sessions.remove(&session_id);
        }
    }
}
