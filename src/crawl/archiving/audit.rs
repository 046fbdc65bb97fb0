//! Checking all the archives that a store knows of, byte for byte.

use std::collections::BTreeSet;
use std::path::Path;

use crate::archive::{self, ArchiveError, FileExtent, FileState, Folder};
use crate::model::JobId;
use crate::store::{Result, Store};

/// What [`audit_archives`] has read, and what is wrong with that.
#[derive(Default)]
pub struct ArchiveAudit {
    pub files: u64,
    pub records: u64,
    pub faults: Vec<String>,
}

/// Checks each job's files, and then the other closed files in their folders, such as those of pruned jobs.
pub fn audit_archives(store: &mut Store) -> Result<ArchiveAudit> {
    let mut audit = ArchiveAudit::default();
    let mut folders = BTreeSet::new();
    let mut checked = BTreeSet::new();
    for job in store.archived_jobs()? {
        let Some((folder, extents)) = store.find_archive(job)? else { continue };
        let is_indexed = !store.jobs_with_unindexed_files()?.contains(&job);
        for extent in &extents {
            let has_index = is_indexed || folder.inspect(extent).is_ok_and(|state| state == FileState::Closed);
            let lines = if has_index { Some(store.archive_lines(job, extent)?) } else { None };
            audit.add(Some(job), check_known_file(&folder, extent, lines, job));
            checked.insert(extent.name.clone());
        }
        folders.insert(folder.path);
    }
    // A folder that is gone has been reported, with each of its files.
    for folder in folders.iter().filter(|folder| folder.exists()) {
        match archive::closed_files(folder) {
            Err(error) => audit.faults.push(error.to_string()),
            Ok(files) => {
                for path in files {
                    if checked.insert(path.file_name().unwrap_or_default().to_string_lossy().into()) {
                        audit.add(None, check_other_file(&path));
                    }
                }
            }
        }
    }
    Ok(audit)
}

impl ArchiveAudit {
    fn add(&mut self, job: Option<JobId>, result: Result<u64, ArchiveError>) {
        self.files += 1;
        match (result, job) {
            (Ok(records), _) => self.records += records,
            (Err(error), Some(job)) => self.faults.push(format!("job {job}: {error}")),
            (Err(error), None) => self.faults.push(error.to_string()),
        }
    }
}

/// Checks a file against what the store holds of it, and its index if that should be there with these `lines`. Returns
/// how many records it has.
fn check_known_file(
    folder: &Folder,
    extent: &FileExtent,
    lines: Option<Vec<String>>,
    job: JobId,
) -> Result<u64, ArchiveError> {
    folder.inspect(extent)?;
    let path = folder.path.join(&extent.name);
    let records = archive::verify(&path, extent.length)?;
    if let Some(mut lines) = lines {
        let index = archive::index_of(&path);
        lines.sort_unstable();
        if !std::fs::read_to_string(&index).is_ok_and(|written| written.lines().eq(&lines)) {
            let how = format!("or missing; delete it, and `holdfast reextract {job}` writes it again");
            return Err(ArchiveError::Damaged(index, how));
        }
    }
    Ok(records)
}

fn check_other_file(path: &Path) -> Result<u64, ArchiveError> {
    archive::verify(path, path.metadata().map_err(ArchiveError::at(path))?.len())
}
