//! A job's scope roots: the directories that its seeds have brought into scope.

use crate::model::JobId;
use crate::model::scope::{Root, Roots};
use crate::model::url::Fingerprint;
use crate::store::db::{Bulk, DbError, Result, Tx, values};

pub fn roots_after(tx: &mut Tx<'_>, job: JobId, mut cursor: i64) -> Result<(Vec<Root>, i64), DbError> {
    let roots = tx.rows(
        "SELECT id, root FROM roots WHERE job_id = $1 AND id > $2 ORDER BY id",
        &values![job, cursor],
        |row| {
            cursor = row.take()?;
            Ok(Root(row.take()?))
        },
    )?;
    Ok((roots, cursor))
}

pub fn all_roots(tx: &mut Tx<'_>, job: JobId) -> Result<Roots, DbError> {
    let mut roots = Roots::default();
    roots.extend(roots_after(tx, job, 0)?.0);
    Ok(roots)
}

pub fn add_roots<'a>(tx: &mut Tx<'_>, job: JobId, roots: impl IntoIterator<Item = &'a Root>) -> Result<(), DbError> {
    let rows = roots.into_iter().map(|Root(root)| values![job, Fingerprint::of(root.as_bytes()), root.as_str()]);
    tx.send_bulk(Bulk::InsertRoots, rows)
}
