//! Each source's [`LoginState`].

use crate::model::login::LoginState;
use crate::model::time::Timestamp;
use crate::store::db::{DbError, Result, Store, Tx, values};

impl Store {
    /// Changes a source's login state under its lock. `change` is given the store's time.
    pub fn update_login<T>(&mut self, source: &str, change: impl Fn(&mut LoginState, Timestamp) -> T) -> Result<T> {
        self.write(|tx| {
            tx.execute(
                "INSERT INTO logins (source, state) VALUES ($1, '{}') ON CONFLICT DO NOTHING",
                &values![source],
            )?;
            let mut state = lock(tx, source)?.unwrap_or_default();
            let result = change(&mut state, tx.now);
            save(tx, source, &state)?;
            Ok(result)
        })
    }

    /// Whether the source's login has failed, and this is another version of it.
    pub fn is_login_corrected(&mut self, source: &str, version: u64) -> Result<bool> {
        self.read(|tx| {
            let Some(mut row) = tx.row("SELECT state FROM logins WHERE source = $1", &values![source])? else {
                return Ok(false);
            };
            Ok(row.json::<LoginState>()?.is_corrected_by(version))
        })
    }
}

/// Lets a login that has failed be tried again.
pub fn forget_failures(tx: &mut Tx<'_>, source: &str) -> Result<(), DbError> {
    let Some(mut state) = lock(tx, source)? else { return Ok(()) };
    state.forget_failures();
    save(tx, source, &state)
}

fn lock(tx: &mut Tx<'_>, source: &str) -> Result<Option<LoginState>, DbError> {
    let row = tx.row("SELECT state FROM logins WHERE source = $1 /*! FOR UPDATE */", &values![source])?;
    row.map(|mut row| row.json()).transpose()
}

fn save(tx: &mut Tx<'_>, source: &str, state: &LoginState) -> Result<(), DbError> {
    tx.execute("UPDATE logins SET state = $2 WHERE source = $1", &values![source, serde_json::to_string(state)?])
        .map(drop)
}
