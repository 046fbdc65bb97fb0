//! Fetching a job's files again if they are no longer in its folder.

use super::finish::close_job;
use crate::model::JobId;
use crate::model::url::Fingerprint;
use crate::store::db::{BATCH_SIZE, Result, Row, Store, let_others_write, values};
use crate::store::frontier::requeue;
use crate::store::job::transaction::JobTransaction;

struct FileRow {
    key: Fingerprint,
    request: Fingerprint,
    /// `None` if another job has found it to be missing.
    name: Option<String>,
}

impl Store {
    /// Forgets each saved file for which `is_missing` holds, given its name, and queues its request again. Returns how
    /// many there were. It takes several transactions if the job has many files.
    pub fn requeue_missing_files(&mut self, job: JobId, is_missing: impl Fn(&str) -> bool) -> Result<u64> {
        let sql = "SELECT key, request, (SELECT name FROM saved_files WHERE key = f.key) FROM job_files f
                   WHERE job_id = $1 AND key > $2 ORDER BY key LIMIT $3";
        let read = |row: &mut Row| Ok(FileRow { key: row.take()?, request: row.take()?, name: row.take()? });
        let mut after = Fingerprint([0; 16]);
        let mut total = 0;
        loop {
            let mut files = self.read(|tx| tx.rows(sql, &values![job, after, BATCH_SIZE], read))?;
            let Some(last) = files.last() else { return Ok(total) };
            after = last.key;
            files.retain(|file| file.name.as_deref().is_none_or(&is_missing));
            if !files.is_empty() {
                self.requeue_files(job, &files)?;
                total += files.len() as u64;
                let_others_write();
            }
        }
    }

    fn requeue_files(&mut self, job: JobId, files: &[FileRow]) -> Result<()> {
        self.write(|tx| {
            let mut job_tx = JobTransaction::open(tx, job)?;
            tx.send("DELETE FROM saved_files WHERE key = $1", files.iter().map(|file| values![file.key]))?;
            let sql = "DELETE FROM job_files WHERE job_id = $1 AND key = $2";
            for deleted in tx.each(sql, files.iter().map(|file| values![job, file.key]))? {
                job_tx.job.stats.files = job_tx.job.stats.files.saturating_sub(deleted.changed);
            }
            requeue::read_again(tx, &mut job_tx, &files.iter().map(|file| file.request).collect::<Vec<_>>())?;
            tx.database.notify_workers()?;
            close_job(tx, job_tx).map(drop)
        })
    }
}
