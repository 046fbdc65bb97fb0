//! A job's stored settings. Its row holds only their key, so a transaction costs the same however large they are.

use std::sync::Arc;

use crate::model::JobId;
use crate::model::url::Fingerprint;
use crate::source::Source;
use crate::store::db::{DbError, Result, Tx, values};

/// The settings of a job whose row has this key.
pub fn load(tx: &mut Tx<'_>, job: JobId, key: Fingerprint) -> Result<Arc<Source>, DbError> {
    if let Some(source) = tx.sources.get(key) {
        return Ok(source);
    }
    // The key is read again, since a job that is not locked may have been edited meanwhile.
    let sql =
        "SELECT j.settings_key, s.settings FROM jobs j CROSS JOIN job_settings s WHERE j.id = $1 AND s.job_id = $1";
    let mut row = tx.row(sql, &values![job])?.ok_or(DbError::Pruned(job))?;
    let key = row.take()?;
    let source = Arc::new(row.settings::<Source>()?);
    tx.sources.insert(key, source.clone());
    Ok(source)
}

/// Stores a job's settings, and notes which revision of its registered source they are, if any.
pub fn save(tx: &mut Tx<'_>, job: JobId, source: &Source) -> Result<(), DbError> {
    let settings = serde_json::to_string(source)?;
    tx.execute(
        "INSERT INTO job_settings (job_id, settings) VALUES ($1, $2) ON CONFLICT (job_id) DO UPDATE SET settings = $2",
        &values![job, settings.as_str()],
    )?;
    tx.execute(
        "UPDATE jobs SET settings_key = $2, refusal = NULL,
                         revision = (SELECT revision FROM sources WHERE name = source AND settings = $3)
         WHERE id = $1",
        &values![job, Fingerprint::of(settings.as_bytes()), settings.as_str()],
    )
    .map(drop)
}
