//! The index of a job's archive: its files, their committed lengths, and the responses in them.

use std::path::PathBuf;

use super::row::Job;
use super::transaction::JobTransaction;
use crate::archive::{AppendedRecords, FileExtent, Folder};
use crate::model::JobId;
use crate::model::url::Fingerprint;
use crate::store::db::{Bulk, DbError, Result, Row, Store, Tx, values};

/// How many of a source's latest jobs are asked where a moved archive may be.
const FOLDERS_SEARCHED: usize = 20;

impl Store {
    /// The job's archive folder and the committed extent of each file. `None` if the job is not archived.
    pub fn archive_of(&mut self, job: JobId) -> Result<Option<(Folder, Vec<FileExtent>)>> {
        self.read(|tx| {
            let Some(folder) = Job::load(tx, job)?.folder() else { return Ok(None) };
            Ok(Some((folder, extents(tx, job)?)))
        })
    }

    /// Like [`Self::archive_of`], for reading. If the files are not in the job's own folder, they may have been moved
    /// together with those of a later job, which knows the new place.
    pub fn find_archive(&mut self, job: JobId) -> Result<Option<(Folder, Vec<FileExtent>)>> {
        let Some((mut folder, extents)) = self.archive_of(job)? else { return Ok(None) };
        let holds_it = |path: &PathBuf| extents.iter().any(|extent| path.join(&extent.name).exists());
        if !holds_it(&folder.path) {
            let latest = self.read(|tx| archives_before(tx, job, JobId(i64::MAX), FOLDERS_SEARCHED))?;
            folder.path = latest.into_iter().map(|(_, path)| path).find(holds_it).unwrap_or(folder.path);
        }
        Ok(Some((folder, extents)))
    }

    /// A file's committed length and the lines of its index. It locks the job, so as to wait for any commit that a dead
    /// writer has left in progress.
    pub fn archive_file(&mut self, job: JobId, name: &str) -> Result<Option<(FileExtent, Vec<String>)>> {
        self.write(|tx| {
            JobTransaction::open(tx, job)?;
            let sql = "SELECT name, length, tail FROM archive_files WHERE job_id = $1 AND name = $2";
            let Some(extent) = tx.rows(sql, &values![job, name], read_extent)?.pop() else { return Ok(None) };
            let sql = "SELECT line FROM captures
                       WHERE file_id = (SELECT id FROM archive_files WHERE job_id = $1 AND name = $2)";
            Ok(Some((extent, tx.rows(sql, &values![job, name], Row::take)?)))
        })
    }

    /// The index lines of the part of a file that `extent` covers.
    pub fn archive_lines(&mut self, job: JobId, extent: &FileExtent) -> Result<Vec<String>> {
        let sql = "SELECT line FROM captures
                   WHERE file_id = (SELECT id FROM archive_files WHERE job_id = $1 AND name = $2) AND start < $3
                   ORDER BY start";
        self.read(|tx| {
            // Fail if the job has been pruned meanwhile, or the file would just seem empty.
            Job::load(tx, job)?;
            tx.rows(sql, &values![job, extent.name.as_str(), extent.length], Row::take)
        })
    }

    /// The jobs that have archived anything.
    pub fn archived_jobs(&mut self) -> Result<Vec<JobId>> {
        let sql = "SELECT id FROM jobs j WHERE EXISTS (SELECT 1 FROM archive_files WHERE job_id = j.id) ORDER BY id";
        self.read(|tx| tx.rows(sql, &[], Row::take))
    }

    /// The latest `limit` archived jobs of the same source before this one, each with its folder. The newest is first.
    pub fn earlier_archives(&mut self, job: JobId, limit: usize) -> Result<Vec<(JobId, PathBuf)>> {
        self.read(|tx| archives_before(tx, job, job, limit))
    }

    /// For each of these jobs, the index lines of its successes for a request.
    pub fn successful_captures(&mut self, jobs: &[JobId], key: Fingerprint) -> Result<Vec<Vec<String>>> {
        let sql = "SELECT line FROM captures WHERE job_id = $1 AND key = $2 AND is_success = 1 LIMIT 4";
        self.read(|tx| {
            let found = tx.each(sql, jobs.iter().map(|&job| values![job, key]))?;
            found.into_iter().map(|found| found.read(Row::take)).collect()
        })
    }

    pub fn note_indexed(&mut self, job: JobId, name: &str) -> Result<()> {
        let sql = "UPDATE archive_files SET is_indexed = 1 WHERE job_id = $1 AND name = $2";
        self.write(|tx| tx.execute(sql, &values![job, name]).map(drop))
    }

    pub fn jobs_with_unindexed_files(&mut self) -> Result<Vec<JobId>> {
        self.read(|tx| tx.rows("SELECT DISTINCT job_id FROM archive_files WHERE is_indexed = 0", &[], Row::take))
    }

    /// The file and the offset of the latest success for a request, or else of its latest answer.
    pub fn find_capture(&mut self, job: JobId, key: Fingerprint) -> Result<Option<(String, u64)>> {
        let sql = "SELECT f.name, c.start FROM captures c CROSS JOIN archive_files f
                   WHERE c.job_id = $1 AND c.key = $2 AND f.id = c.file_id
                   ORDER BY c.is_success DESC, c.at DESC, c.start DESC LIMIT 1";
        self.read(|tx| Ok(tx.rows(sql, &values![job, key], |row| Ok((row.take()?, row.take()?)))?.pop()))
    }
}

/// The latest archived jobs of the source of `job` whose ids are below `before`, each with its folder.
fn archives_before(tx: &mut Tx<'_>, job: JobId, before: JobId, limit: usize) -> Result<Vec<(JobId, PathBuf)>, DbError> {
    let sql = "SELECT id FROM jobs j WHERE source = (SELECT source FROM jobs WHERE id = $1) AND id < $2
                 AND EXISTS (SELECT 1 FROM archive_files WHERE job_id = j.id) ORDER BY id DESC LIMIT $3";
    let mut archives = Vec::new();
    for other in tx.rows(sql, &values![job, before, limit], Row::take)? {
        archives.extend(Job::load(tx, other)?.folder().map(|folder| (other, folder.path)));
    }
    Ok(archives)
}

pub fn extents(tx: &mut Tx<'_>, job: JobId) -> Result<Vec<FileExtent>, DbError> {
    tx.rows("SELECT name, length, tail FROM archive_files WHERE job_id = $1 ORDER BY name", &values![job], read_extent)
}

fn read_extent(row: &mut Row) -> Result<FileExtent, DbError> {
    Ok(FileExtent { name: row.take()?, length: row.take()?, tail: row.take()? })
}

/// Records a file's new length and its new captures. This needs no fence, since only the holder of the file's lock can
/// write to it.
pub fn save(
    tx: &mut Tx<'_>,
    job: JobId,
    AppendedRecords { extent, captures, .. }: &AppendedRecords,
) -> Result<(), DbError> {
    let sql = "INSERT INTO archive_files (job_id, name, length, tail) VALUES ($1, $2, $3, $4)
               ON CONFLICT (job_id, name) DO UPDATE SET length = $3, tail = $4 RETURNING id";
    let file: i64 = tx.one(sql, &values![job, extent.name.as_str(), extent.length, &extent.tail[..]])?.take()?;
    let now = tx.now;
    let rows =
        captures.iter().map(|one| values![file, one.start, job, &one.key, now, one.is_success, one.line.as_str()]);
    tx.bulk(Bulk::InsertCaptures, rows).map(drop)
}
