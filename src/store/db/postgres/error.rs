//! From the driver's errors to our causes, by type and SQLSTATE.

use std::error::Error as _;
use std::io;

use tokio_postgres::Error;

use crate::store::db::error::DbError;
use crate::store::db::postgres_address::describe;

/// Classifies an error while logging in. Any that is not transient is a refusal, by the server or by us.
pub fn at_login(error: &Error) -> DbError {
    let tls = error
        .source()
        .and_then(|source| source.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>());
    let remedy = match tls {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "; to be verified, a certificate must be X.509 v3, with its host in subjectAltName"
        }
        _ => "",
    };
    if is_transient(error) { DbError::Away(describe(error)) } else { DbError::Refused(describe(error) + remedy) }
}

fn is_transient(error: &Error) -> bool {
    let Some(state) = error.code().map(tokio_postgres::error::SqlState::code) else {
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        // rustls reports a bad certificate as invalid data.
        return error.is_closed() || io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData);
    };
    // A broken connection, a shutdown, an idle timeout, no memory or connection to spare, or a standby after a
    // failover.
    state.starts_with("08")
        || state.starts_with("57")
        || matches!(state, "25P03" | "25P04" | "53200" | "53300" | "25006")
}

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        let detail = describe(&error);
        match error.code().map_or("", |state| state.code()) {
            _ if is_transient(&error) => Self::Away(detail),
            "40001" | "40P01" | "55P03" => Self::Contended,
            // A prepared statement is there already, or is gone.
            "42P05" | "26000" => Self::Pooled,
            "53100" => Self::Full(detail),
            "42501" => Self::Refused(detail),
            "42P01" | "42703" | "XX001" | "XX002" => Self::Damaged(detail),
            _ => Self::Other(detail),
        }
    }
}
