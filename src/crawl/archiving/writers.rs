//! Keeping archives in step with the store: syncing before a commit, and closing files after their last.

use std::sync::Arc;

use crate::archive::{ArchiveError, FileState, Folder, SyncedRecords, Writer};
use crate::model::JobId;
use crate::store::{DbError, Result, Store, StoreError};

pub type Writers = Vec<(JobId, Arc<Writer>)>;

/// The archive writers that the committer keeps in step with the store.
#[derive(Default)]
pub struct ArchiveWriters {
    open: Writers,
    /// The jobs whose archives have failed, and which this worker must stop.
    pub failures: Vec<(JobId, ArchiveError)>,
}

impl ArchiveWriters {
    /// Takes in any new writers, and puts on disk all that has been written.
    pub fn sync(&mut self, store: &mut Store, wanted: &Writers) -> Result<Vec<(JobId, SyncedRecords)>> {
        for (job, writer) in wanted {
            if !holds(&self.open, writer) {
                self.note(*job, close_unused_files(store, *job))?;
                self.open.push((*job, writer.clone()));
            }
        }
        let mut all = Vec::new();
        for (job, writer) in &self.open {
            match writer.sync() {
                Ok(synced) => all.push((*job, synced)),
                Err(error) => self.failures.push((*job, error)),
            }
        }
        Ok(all)
    }

    /// Closes the files that have filled, and all those of writers that are no longer wanted.
    pub fn after_commit(
        &mut self,
        store: &mut Store,
        committed: Vec<(JobId, SyncedRecords)>,
        wanted: &Writers,
    ) -> Result<()> {
        for (job, synced) in committed {
            for records in synced.appended {
                if records.is_full
                    && let Some((_, writer)) = self.open.iter().find(|(open, _)| *open == job)
                {
                    let closed = close(store, job, &writer.folder, &records.extent.name);
                    self.note(job, closed)?;
                }
            }
        }
        while let Some(index) = self.open.iter().position(|(_, writer)| !holds(wanted, writer)) {
            let (job, writer) = self.open[index].clone();
            writer.close();
            self.note(job, close_unused_files(store, job))?;
            self.open.remove(index);
        }
        Ok(())
    }

    pub fn least_free_space(&self) -> Option<u64> {
        // A folder that cannot be asked cannot be written either, and that is reported.
        self.open.iter().filter_map(|(_, writer)| crate::os::free_space(&writer.folder.path).ok()).min()
    }

    /// Records an archive's error as a failure of its own job only. Errors of the store are passed on.
    fn note(&mut self, job: JobId, result: Result<()>) -> Result<()> {
        match result {
            Err(StoreError { cause: DbError::Archive(error), .. }) => self.failures.push((job, error)),
            Err(StoreError { cause: DbError::Pruned(_), .. }) => {}
            result => result?,
        }
        Ok(())
    }
}

fn holds(writers: &Writers, wanted: &Arc<Writer>) -> bool {
    writers.iter().any(|(_, writer)| Arc::ptr_eq(writer, wanted))
}

/// Checks that a job's archive is all there, and closes each of its files that has no living writer.
pub fn close_unused_files(store: &mut Store, job: JobId) -> Result<()> {
    let Some((folder, extents)) = store.archive_of(job)? else { return Ok(()) };
    let survey = || {
        let mut open = std::collections::BTreeSet::new();
        for extent in extents {
            if folder.inspect(&extent)? == FileState::Open {
                open.insert(extent.name);
            }
        }
        folder.create()?;
        open.extend(folder.unindexed()?);
        Ok(open)
    };
    let open = survey().map_err(|error| store.error(DbError::Archive(error)))?;
    for name in &open {
        close(store, job, &folder, name)?;
    }
    Ok(())
}

/// Closes what was left open by workers that died after their job's last commit.
pub fn close_abandoned_files(store: &mut Store) -> Result<()> {
    for job in store.jobs_with_unindexed_files()? {
        match close_unused_files(store, job) {
            Err(error) if matches!(error.cause, DbError::Archive(_) | DbError::Pruned(_)) => {
                tracing::debug!("job {job}: {error}");
            }
            result => result?,
        }
    }
    Ok(())
}

fn close(store: &mut Store, job: JobId, folder: &Folder, name: &str) -> Result<()> {
    let Some(file) = folder.lock(name).map_err(|error| store.error(DbError::Archive(error)))? else { return Ok(()) };
    // The file's stored length is final only once its lock is held.
    let closed = match store.archive_file(job, name)? {
        Some((extent, lines)) => folder.inspect(&extent).and_then(|_| file.close(extent.length, lines)),
        None => file.remove(),
    };
    closed.map_err(|error| store.error(DbError::Archive(error)))?;
    store.note_indexed(job, name)
}
