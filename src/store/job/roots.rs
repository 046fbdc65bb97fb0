//! A job's scope roots: the directories that its seeds have brought into scope.

use foldhash::HashSet;

use crate::model::JobId;
use crate::model::scope::{Root, Roots, directories_above};
use crate::model::url::{CanonicalUrl, Fingerprint};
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

/// Those of the job's roots that cover any of these URLs. A job may have as many roots as seeds.
pub fn roots_above<'a>(
    tx: &mut Tx<'_>,
    job: JobId,
    urls: impl Iterator<Item = &'a CanonicalUrl>,
) -> Result<Roots, DbError> {
    let directories: HashSet<_> = urls.flat_map(directories_above).collect();
    let keys = directories.into_iter().map(|directory| values![job, Fingerprint::of(directory.as_bytes())]);
    let mut roots = Roots::default();
    for found in tx.each("SELECT root FROM roots WHERE job_id = $1 AND key = $2", keys)? {
        roots.extend(found.value()?.map(Root));
    }
    Ok(roots)
}

pub fn add_roots<'a>(tx: &mut Tx<'_>, job: JobId, roots: impl IntoIterator<Item = &'a Root>) -> Result<(), DbError> {
    let rows = roots.into_iter().map(|Root(root)| values![job, Fingerprint::of(root.as_bytes()), root.as_str()]);
    tx.send_bulk(Bulk::InsertRoots, rows)
}
