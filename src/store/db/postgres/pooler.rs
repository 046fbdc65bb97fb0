//! Noticing a pooler that shares the server's sessions among its clients, as PgBouncer does in transaction mode.
//!
//! A store's connections keep settings, prepared statements and locks, so each needs a session to itself. This is
//! found out before anything is set, since a setting would stay in the pool and reach other programs.

use std::time::Duration;

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::connect::connect;
use crate::store::db::error::{DbError, Result};
use crate::store::db::postgres_address::Address;

/// How long to wait for a second session. A pooler in session mode may have none to spare, and then keeps a client
/// waiting.
const SECOND_SESSION_DEADLINE: Duration = Duration::from_secs(2);

/// Returns the server process that is this client's own, or fails if it has none.
pub async fn own_backend(client: &Client, address: &Address) -> Result<i64, DbError> {
    let backend = backend_of(client).await?;
    if announced_backend(client).await == Some(backend) {
        return Ok(backend);
    }
    // A pooler hands out either the session that was used last, or each of its sessions in turn.
    let second = tokio::time::timeout(SECOND_SESSION_DEADLINE, backend_of_new_client(address)).await;
    let is_shared = matches!(second, Ok(Ok(other)) if other == backend);
    for _ in 0..2 {
        if is_shared || backend_of(client).await? != backend {
            return Err(DbError::Pooled);
        }
    }
    Ok(backend)
}

async fn backend_of(client: &Client) -> Result<i64, DbError> {
    let messages = client.simple_query("SELECT pg_backend_pid()").await?;
    let pid = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
        _ => None,
    });
    pid.ok_or_else(|| DbError::Other("it did not name its process".into()))
}

async fn backend_of_new_client(address: &Address) -> Result<i64, DbError> {
    let (client, connection) = connect(address).await?;
    tokio::spawn(connection);
    backend_of(&client).await
}

/// The process that was named at login. Only PostgreSQL itself names the real one, which spares most users the probe.
///
/// The driver shows it only in a request to cancel, so one is written to memory. `None` if that would need TLS.
async fn announced_backend(client: &Client) -> Option<i64> {
    let mut request = Vec::new();
    client.cancel_token().cancel_query_raw(tokio::io::join(tokio::io::empty(), &mut request), NoTls).await.ok()?;
    Some(i32::from_be_bytes(request.get(8..12)?.try_into().ok()?).into())
}
