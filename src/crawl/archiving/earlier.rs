//! Looking up what a source's earlier archives hold, for a job that deduplicates.

use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use crate::archive::{EarlierCaptures, IndexLine, RecordPlace};
use crate::model::JobId;
use crate::model::url::Fingerprint;
use crate::store::{Location, OpenMode, Pool, StoreError};

/// How many of the source's latest archives are searched. Their revisit records lead on to any older one.
const ARCHIVES: usize = 10;

pub struct EarlierArchives {
    job: JobId,
    store: Pool,
    folders: OnceCell<Vec<(JobId, PathBuf)>>,
}

/// An index line, with the folder that its file was written in.
pub type EarlierLine = (PathBuf, IndexLine);

impl EarlierArchives {
    pub fn new(job: JobId, location: &Location) -> std::io::Result<Self> {
        Ok(Self { job, store: Pool::new(location, OpenMode::Read, 2)?, folders: OnceCell::new() })
    }

    /// A request's successes in earlier archives, newest first. If the store fails there are none, which costs only
    /// space.
    pub async fn lines(&self, key: Fingerprint) -> Vec<EarlierLine> {
        let warn = |error: &StoreError| tracing::warn!(topic = "dedupe", "cannot look in earlier archives: {error}");
        self.look_up(key).await.inspect_err(warn).unwrap_or_default()
    }

    async fn look_up(&self, key: Fingerprint) -> Result<Vec<EarlierLine>, StoreError> {
        let job = self.job;
        let load = || self.store.run(move |store| store.earlier_archives(job, ARCHIVES));
        let folders = self.folders.get_or_try_init(load).await?;
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let jobs: Vec<_> = folders.iter().map(|(job, _)| *job).collect();
        let by_job = self.store.run(move |store| store.successful_captures(&jobs, key)).await?;
        let mut found = Vec::new();
        for ((_, folder), lines) in folders.iter().zip(by_job) {
            found.extend(lines.iter().filter_map(|line| Some((folder.clone(), IndexLine::parse(line)?))));
        }
        Ok(found)
    }
}

/// Finds the files of these lines, for a record that is to be written in `folder`. It blocks.
pub fn locate(lines: Vec<EarlierLine>, folder: &Path) -> EarlierCaptures<'_> {
    let place = |(then, line): EarlierLine| {
        Some((RecordPlace::find(line.filename.as_ref(), line.offset.parse().ok()?, &then, folder), line))
    };
    EarlierCaptures { folder, captures: lines.into_iter().filter_map(place).collect() }
}
