//! Opening a source's job, for a process that is about to crawl it.

use super::archiving::close_unused_files;
use super::engine::EngineError;
use super::seed::{SeedSources, Seeder};
use crate::fetch::CookieFile;
use crate::source::Source;
use crate::store::{OpenOptions, OpenedJob, Store};

/// Everything that is needed to start or resume a job.
pub struct JobLaunch {
    pub name: String,
    pub source: Source,
    pub seed_sources: SeedSources,
    pub cookies: Option<CookieFile>,
}

impl JobLaunch {
    /// Starts the job or resumes it, and starts seeding it through the second connection.
    pub fn begin(
        &mut self,
        store: &mut Store,
        for_seeds: Store,
        options: OpenOptions,
    ) -> Result<(OpenedJob, Seeder), EngineError> {
        if let Some(file) = &self.cookies {
            store.import_cookies(&self.name, file)?;
        }
        let opening = store.open_job(&self.name, &self.source, options)?;
        self.source.archive.clone_from(&store.job(opening.job)?.settings.archive);
        close_unused_files(store, opening.job)?;
        store.prune(&self.name, &self.source)?;
        let seeder = Seeder::spawn(for_seeds, opening.job, &self.source, std::mem::take(&mut self.seed_sources))?;
        Ok((opening, seeder))
    }
}
