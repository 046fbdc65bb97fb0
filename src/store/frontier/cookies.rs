//! Each source's cookie jar.

use crate::fetch::{CookieFile, StoredCookie};
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, Result, Row, Store, Tx, values};

impl Store {
    /// Replaces the source's jar with the file's cookies, unless that same file was imported last time. It fails if all
    /// of them have expired and the site has renewed none, since the job would then run signed out.
    pub fn import_cookies(&mut self, source: &str, file: &CookieFile) -> Result<()> {
        self.write(|tx| {
            let sql = "INSERT INTO cookie_files (source, digest, is_new) VALUES ($1, $2, 1)
                       ON CONFLICT (source) DO UPDATE SET digest = $2, is_new = 1 WHERE cookie_files.digest <> $2";
            if tx.execute(sql, &values![source, &file.digest])? == 1 {
                tx.execute("DELETE FROM cookies WHERE source = $1", &values![source])?;
                for (site, cookies) in &file.by_site {
                    save(tx, source, site, cookies)?;
                }
            }
            if file.has_expired() {
                let sql = "SELECT cookie FROM cookies WHERE source = $1";
                let jar: Vec<String> = tx.rows(sql, &values![source], Row::take)?;
                if !jar.iter().any(|cookie| file.is_renewed_by(cookie)) {
                    return Err(DbError::CookiesExpired(file.name.clone()));
                }
            }
            Ok(())
        })
    }

    /// Whether the source's cookie file has changed since [`Self::mark_cookies_as_known`].
    pub fn has_new_cookies(&mut self, source: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM cookie_files WHERE source = $1 AND is_new = 1";
        self.read(|tx| Ok(tx.row(sql, &values![source])?.is_some()))
    }

    pub fn mark_cookies_as_known(&mut self, source: &str) -> Result<()> {
        self.write(|tx| tx.execute("UPDATE cookie_files SET is_new = 0 WHERE source = $1", &values![source]).map(drop))
    }
}

/// Stores a site's changed cookies, and deletes those that have no value.
pub fn save(tx: &mut Tx<'_>, source: &str, site: &str, cookies: &[StoredCookie]) -> Result<(), DbError> {
    let key = |cookie: &StoredCookie| Fingerprint::of(cookie.key.as_bytes());
    tx.each(
        "INSERT INTO cookies (source, site, key, name, cookie) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (source, site, key) DO UPDATE SET cookie = $5",
        cookies.iter().filter_map(|cookie| {
            Some(values![source, site, key(cookie), cookie.key.as_str(), cookie.value.as_deref()?])
        }),
    )?;
    let removed = cookies.iter().filter(|cookie| cookie.value.is_none());
    tx.each(
        "DELETE FROM cookies WHERE source = $1 AND site = $2 AND key = $3",
        removed.map(|cookie| values![source, site, key(cookie)]),
    )
    .map(drop)
}
