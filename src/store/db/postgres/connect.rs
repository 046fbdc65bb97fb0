//! Making a connection, with the TLS that `sslmode` asks for.

use std::path::Path;
use std::time::Duration;

use rustls::ClientConfig;
use tokio_postgres::config::{Host, SslMode as Negotiation};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error;
use crate::fetch::tls::{self, Check};
use crate::parse::user_text;
use crate::store::db::error::{DbError, Result};
use crate::store::db::postgres_address::{Address, SslMode};

const MAX_PEM_BYTES: u64 = 4 << 20;
/// The time allowed for logging in. `connect_timeout` ends with the TCP handshake, and a server may accept a connection
/// and say nothing.
const LOGIN_DEADLINE: Duration = Duration::from_secs(5);

/// Settings for every connection. They make the server watch it too, so that a machine which vanishes does not keep its
/// locks.
const SETTINGS: &str = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
     SET tcp_user_timeout = 30000; SET statement_timeout = 0; SET client_min_messages = error;
     SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'";

pub type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Connects to the first server that accepts. The caller must drive the connection, and then call
/// [`configure_session`].
pub async fn connect(address: &Address) -> Result<(Client, Connection), DbError> {
    let mut result = Err(DbError::Refused("it names no host".into()));
    for server in &address.servers {
        result = connect_to(server, address).await;
        if result.is_ok() {
            break;
        }
    }
    result
}

async fn connect_to(server: &Config, address: &Address) -> Result<(Client, Connection), DbError> {
    let (first, second) = match address.ssl_mode {
        _ if !matches!(server.get_hosts(), [Host::Tcp(_), ..]) => (Negotiation::Disable, None),
        SslMode::Disable => (Negotiation::Disable, None),
        SslMode::Allow => (Negotiation::Disable, Some(Negotiation::Require)),
        SslMode::Prefer => (Negotiation::Prefer, Some(Negotiation::Disable)),
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Negotiation::Require, None),
    };
    let tls = MakeRustlsConnect::new(tls_config(address).map_err(DbError::Refused)?);
    let deadline = server.get_connect_timeout().copied().unwrap_or_default() + LOGIN_DEADLINE;
    let attempt = async |negotiation| {
        let mut config = server.clone();
        let connected = tokio::time::timeout(deadline, config.ssl_mode(negotiation).connect(tls.clone())).await;
        connected.map_err(|_| DbError::Away("it did not answer".into()))?.map_err(|error| error::at_login(&error))
    };
    match (attempt(first).await, second) {
        (Err(DbError::Refused(why)), Some(second)) => {
            let connected = attempt(second).await.map_err(|_| DbError::Refused(why.clone()))?;
            if second == Negotiation::Disable {
                tracing::warn!(
                    topic = "sslmode",
                    "connected to the store without TLS ({why}); set sslmode=require to forbid that"
                );
            }
            Ok(connected)
        }
        (result, _) => result,
    }
}

pub async fn configure_session(client: &Client) -> Result<(), tokio_postgres::Error> {
    client.batch_execute(SETTINGS).await
}

fn tls_config(address: &Address) -> Result<ClientConfig, String> {
    let read = |path: &Path| {
        user_text::read(path, MAX_PEM_BYTES).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let roots = address.root_certificates.as_deref().map(read).transpose()?;
    let check = match (address.ssl_mode, &roots) {
        (SslMode::VerifyFull, None) => Check::PublicOrOwn,
        (SslMode::VerifyFull, Some(_)) => Check::Own,
        (_, Some(_)) => Check::OwnUnderAnyName,
        (_, None) => Check::Nothing,
    };
    let identity =
        address.identity.as_ref().map(|(certificate, key)| Ok::<_, String>(read(certificate)? + "\n" + &read(key)?));
    let mut config = tls::config(roots.as_deref(), check, identity.transpose()?.as_deref())
        .map_err(|error| format!("a certificate file cannot be used: {error}"))?;
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(config)
}
