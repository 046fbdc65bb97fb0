//! What can go wrong with a store, and what to do about it.

use super::location::Location;
use crate::model::JobId;

/// A failure of a store, with the store's location for its message.
#[derive(Debug, thiserror::Error)]
pub struct StoreError {
    location: String,
    pub cause: DbError,
}

impl std::fmt::Display for StoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cause {
            DbError::Archive(error) => error.fmt(f),
            cause @ DbError::CookiesExpired(_) => cause.fmt(f),
            cause => write!(f, "the store {} {cause}", self.location),
        }
    }
}

impl StoreError {
    pub(in crate::store) fn new(location: &Location, cause: DbError) -> Self {
        Self { location: location.to_string(), cause }
    }
}

/// Why a store has failed. Each message continues "the store NAME".
#[derive(Debug, thiserror::Error)]
pub enum DbError {
    #[error("does not exist; start a crawl first, or name another store with --db")]
    Missing,
    #[error("was deleted or replaced while it was in use; run this again to use what is there now")]
    Replaced,
    #[error("is not a holdfast store, and was left untouched; name another with --db")]
    Foreign,
    #[error(
        "is damaged ({0}); put a backup in its place with `holdfast db restore FILE`, or move it away to start \
             with an empty store"
    )]
    Damaged(String),
    #[error(
        "is in use by process {0}, and cannot be replaced; stop every process that uses it, then run `holdfast db \
             restore FILE`"
    )]
    InUse(u32),
    #[error(
        "is not empty, and was left untouched; stop every process that uses it and rename or drop its schema, or \
             name a new one with ?schema="
    )]
    NotEmpty,
    #[error(
        "is behind a connection pooler in transaction mode, such as PgBouncer's; use `pool_mode = session` for it, or \
         connect to PostgreSQL directly"
    )]
    Pooled,
    #[error(
        "has format {found}, from a newer holdfast, and was left untouched; this one reads up to {known}, so upgrade it"
    )]
    Newer { found: i64, known: i64 },
    #[error("holds a setting that this version cannot read ({0}), and was left untouched; upgrade holdfast")]
    UnknownSetting(String),
    #[error(
        "has format {0}, and an older holdfast is still using it; stop that process, and this version will upgrade \
             the store"
    )]
    Older(i64),
    #[error("cannot be written ({0}); check for a full disk or a file-size limit, then run this again to carry on")]
    Full(String),
    #[error("cannot be opened ({0}); check that its directory exists and that you may write there")]
    Inaccessible(String),
    #[error("has been locked by another process for too long; end that process, then run this again to carry on")]
    Locked,
    #[error("cannot be reached ({0}); check that the server is up, and its address")]
    Away(String),
    #[error("cannot be used ({0}); check the URL's database, user, password and sslmode, and the user's privileges")]
    Refused(String),
    #[error("is kept locked by another transaction; find that in pg_stat_activity, then run this again to carry on")]
    Contended,
    #[error(
        "has records for job {0}, and {1}; start a new job with --again (after `holdfast jobs cancel {0}`, if it is \
         unfinished) or with another --name"
    )]
    RecordsDiffer(JobId, String),
    #[error("no longer has job {0}, which was pruned meanwhile; raise `keep` in its source's [schedule]")]
    Pruned(JobId),
    #[error("every cookie in {0} has expired; sign in, and export it again")]
    CookiesExpired(String),
    /// A job's archive does not hold what the store says it does, or cannot be repaired.
    #[error(transparent)]
    Archive(#[from] crate::archive::ArchiveError),
    #[error("failed: {0}")]
    Other(String),
}

impl DbError {
    /// Whether the failure is transient, so that it is worth waiting and trying again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Away(_) | Self::Locked | Self::Contended)
    }
}

impl From<serde_json::Error> for DbError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("unreadable JSON: {error}"))
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
