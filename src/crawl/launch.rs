//! Opening a source's job, for a process that is about to crawl it.

use super::archiving::close_unused_files;
use super::engine::EngineError;
use super::seed::{SeedSources, Seeder};
use crate::fetch::{CookieFile, SetupError};
use crate::model::failure::Reason;
use crate::model::units::counted;
use crate::source::Source;
use crate::store::{OpenOptions, OpenedJob, RequestFilter, Store};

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
        self.revive_locked_out_requests(store, &opening)?;
        close_unused_files(store, opening.job)?;
        if let Some(files) = &self.source.files {
            let missing = store.requeue_missing_files(opening.job, |name| !files.dir.join(name).is_file())?;
            if missing > 0 {
                tracing::warn!(
                    "{} no longer has {}; fetching them again",
                    files.dir.display(),
                    counted(missing, "saved file")
                );
            }
        }
        store.prune(&self.name, &self.source)?;
        let seeder = Seeder::spawn(for_seeds, opening.job, &self.source, std::mem::take(&mut self.seed_sources))?;
        Ok((opening, seeder))
    }

    /// Queues what has died as `login_required` again, if there are new cookies or another password.
    fn revive_locked_out_requests(&self, store: &mut Store, opening: &OpenedJob) -> Result<(), EngineError> {
        let has_new_cookies = store.has_new_cookies(&self.name)?;
        let is_corrected = match &self.source.login {
            Some(login) => store.is_login_corrected(&self.name, login.version().map_err(SetupError::from)?)?,
            None => false,
        };
        let is_resumed = opening.changes.is_some();
        if is_resumed && (has_new_cookies || is_corrected) {
            let filter = RequestFilter { reason: Some(Reason::LoginRequired), ..RequestFilter::default() };
            let revived = store.retry(opening.job, &filter)?;
            if revived > 0 {
                tracing::info!("the credentials have changed; trying {} again", counted(revived, "URL"));
            }
        }
        if has_new_cookies {
            store.mark_cookies_as_known(&self.name)?;
        }
        Ok(())
    }
}
