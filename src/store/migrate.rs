//! Bringing a store's schema up to date.

use super::sql::Tx;
use super::{Cause, Purpose, Result, Store};

impl Store {
    pub(super) fn migrate(&mut self, purpose: Purpose) -> Result<()> {
        let scripts = self.database.migrations();
        self.migrate_with(scripts, purpose)
    }

    /// Runs the scripts that the store has yet to see, all in one transaction.
    pub(super) fn migrate_with(&mut self, scripts: &[&str], purpose: Purpose) -> Result<()> {
        if self.read(|tx| pending(tx, scripts, purpose))?.is_empty() {
            return Ok(());
        }
        // Another process may have got there first, so look again under the write lock.
        self.write(|tx| {
            tx.database.take_turn()?;
            pending(tx, scripts, purpose)?
                .into_iter()
                .try_for_each(|(version, script)| tx.database.apply(script, version))
        })
    }
}

fn pending<'a>(tx: &mut Tx<'_>, scripts: &[&'a str], purpose: Purpose) -> Result<Vec<(i64, &'a str)>, Cause> {
    let found = tx.database.schema_version()?;
    let numbered = || (1..).zip(scripts.iter().copied());
    let known = numbered().last().map_or(0, |(version, _)| version);
    match purpose {
        _ if found > known => Err(Cause::Newer { found, known }),
        Purpose::Read | Purpose::Write if found == 0 => Err(Cause::Missing),
        Purpose::Read if found < known => Err(Cause::Older(found)),
        _ => Ok(numbered().filter(|&(version, _)| version > found).collect()),
    }
}
