//! Chromium's debugging protocol over a pipe: JSON messages, each ended by a NUL.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

/// The limit on one message, which is also Chromium's own.
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
/// A tab that has more events than this waiting is cut off.
const MAX_WAITING_EVENTS: usize = 4096;

pub struct Connection {
    /// The commands that are still to be written. This stays short, since each tab has only a few out at a time.
    commands: mpsc::UnboundedSender<Vec<u8>>,
    /// Where replies and events go. It is `None` once the pipe has closed.
    routes: Arc<Mutex<Option<Routes>>>,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    replies: HashMap<u64, oneshot::Sender<Result<Value, String>>>,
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
    #[error("the browser gave no answer in time")]
    Timeout,
    #[error("the browser could not read the page: {0}")]
    Threw(String),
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

impl Connection {
    pub fn new(mut pipe: ChildStdin, replies: ChildStdout) -> Self {
        let (commands, mut unsent) = mpsc::unbounded_channel::<Vec<u8>>();
        let routes = Arc::new(Mutex::new(Some(Routes::default())));
        // A failed write means that the browser has ended, which the reader reports.
        tokio::spawn(async move {
            while let Some(command) = unsent.recv().await {
                if pipe.write_all(&command).await.is_err() {
                    break;
                }
            }
        });
        tokio::spawn(dispatch(replies, routes.clone()));
        Self { commands, routes }
    }

    pub fn is_closed(&self) -> bool {
        self.routes.lock().is_none()
    }

    /// Fails every call that is waiting, and ends every session's events.
    pub fn close(&self) {
        self.routes.lock().take();
    }

    /// Sends a command at once, whether or not its reply is awaited. The caller sets the deadline.
    #[expect(clippy::needless_pass_by_value, reason = "every caller builds it on the spot")]
    pub fn call(
        &self,
        session: Option<&str>,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, CallError>> + use<> {
        let (sender, answer) = oneshot::channel();
        if let Some(routes) = &mut *self.routes.lock() {
            routes.last_id += 1;
            routes.replies.retain(|_, waiter| !waiter.is_closed());
            routes.replies.insert(routes.last_id, sender);
            let session = session.map(|session| format!(r#""sessionId":{},"#, json!(session))).unwrap_or_default();
            let _ended = self.commands.send(
                format!("{{\"id\":{},{session}\"method\":\"{method}\",\"params\":{params}}}\0", routes.last_id).into(),
            );
        }
        async move { answer.await.map_err(|_| CallError::Closed)?.map_err(|why| CallError::Refused(method, why)) }
    }

    /// Subscribes to the events of one tab's session.
    pub fn events(&self, session: &str) -> mpsc::Receiver<Event> {
        let (sender, events) = mpsc::channel(MAX_WAITING_EVENTS);
        if let Some(routes) = &mut *self.routes.lock() {
            routes.sessions.retain(|_, listener| !listener.is_closed());
            routes.sessions.insert(session.into(), sender);
        }
        events
    }
}

/// Passes each message from Chromium to the call or the session that it is for, until the pipe closes.
async fn dispatch(replies: ChildStdout, routes: Arc<Mutex<Option<Routes>>>) {
    let mut replies = BufReader::with_capacity(1 << 16, replies);
    loop {
        let mut bytes = Vec::new();
        let read = (&mut replies).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await;
        let mut guard = routes.lock();
        if read.is_err() || bytes.pop() != Some(0) {
            *guard = None;
            return;
        }
        let Some(routes) = &mut *guard else { return };
        let Some(Message { id, result, error, session_id, method, params }) = parse_message(&bytes) else { continue };
        if let Some(id) = id {
            let Some(waiter) = routes.replies.remove(&id) else { continue };
            let reply = match error {
                Some(error) => Err(error["message"].as_str().unwrap_or("").into()),
                None => Ok(result),
            };
            let _unwanted = waiter.send(reply);
        } else if let Some(tab) = routes.sessions.get(&session_id)
            && tab.try_send(Event { method, params }).is_err()
        {
            routes.sessions.remove(&session_id);
        }
    }
}

/// Reads a message. Chromium passes on a page's invalid UTF-8 and its halves of surrogate pairs, which JSON forbids.
fn parse_message(bytes: &[u8]) -> Option<Message> {
    let repaired = || serde_json::from_value(crate::parse::json::whole(&String::from_utf8_lossy(bytes))?);
    let message = serde_json::from_slice(bytes).or_else(|_| repaired());
    message.inspect_err(|error| tracing::debug!("cannot read a message from the browser: {error}")).ok()
}
