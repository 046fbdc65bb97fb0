//! Proof that a worker is alive: an advisory lock, which the server releases when its connection ends.
//!
//! The lock has a connection and a thread to itself. So the worker hears at once when it is lost, and that
//! connection is free to listen for news of work.

use std::future::poll_fn;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_postgres::AsyncMessage;

use super::connect::{Connection, configure_session, connect};
use crate::model::WorkerId;
use crate::store::db::error::{DbError, Result};
use crate::store::db::notifier::WorkNotifier;
use crate::store::db::postgres_address::Address;

const DEADLINE: Duration = Duration::from_secs(10);

pub struct LivenessLock {
    pub worker: WorkerId,
    /// Dropping this ends the thread.
    _stop: oneshot::Sender<()>,
}

impl LivenessLock {
    pub fn hold(address: &Arc<Address>, worker: WorkerId, notifier: Arc<WorkNotifier>) -> Result<Self, DbError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, dropped) = oneshot::channel();
        let (report, outcome) = mpsc::channel();
        let address = address.clone();
        // Sending fails only if the caller has gone, which also ends this thread.
        let attend = async move {
            let (client, mut connection) = match connect(&address).await {
                Ok(connected) => connected,
                Err(cause) => return drop(report.send(Err(cause))),
            };
            let take = async {
                configure_session(&client).await?;
                let schema = &address.schema;
                let space = address.lock_space();
                client.batch_execute(&format!("LISTEN \"{schema}\"; SELECT pg_advisory_lock({space}, {worker})")).await
            };
            let taken = tokio::select! {
                taken = take => taken.map_err(DbError::from),
                () = listen(&mut connection, &notifier) => Err(DbError::Away("the connection was closed".into())),
                () = tokio::time::sleep(DEADLINE) => Err(DbError::Away("it did not grant a lock in time".into())),
            };
            let is_held = taken.is_ok();
            let _ = report.send(taken);
            tokio::select! {
                biased;
                _ = dropped => {
                    drop(client);
                    let _ = tokio::time::timeout(DEADLINE, connection).await;
                }
                () = listen(&mut connection, &notifier), if is_held => notifier.cut_off(),
            }
        };
        std::thread::Builder::new().name("presence".into()).spawn(move || runtime.block_on(attend))?;
        outcome.recv().map_err(|_| DbError::Other("the thread that holds its lock has crashed".into()))??;
        Ok(Self { worker, _stop: stop })
    }
}

/// Drives the connection until it ends.
async fn listen(connection: &mut Connection, notifier: &WorkNotifier) {
    while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
        if matches!(message, AsyncMessage::Notification(_)) {
            notifier.notify();
        }
    }
}
