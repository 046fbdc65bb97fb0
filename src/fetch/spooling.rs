//! Downloading all of a body for an archive or a file, whatever its type.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONTENT_TYPE;

use super::deadline::Deadline;
use super::error::FetchError;
use super::response::Response;
use crate::archive::{Spool, SpoolPlace, Truncation};
use crate::model::failure::{Failure, Reason};
use crate::model::units::{duration, size};
use crate::parse::compression::too_large;
use crate::parse::media::{Media, SNIFF_BYTES, is_binary};
use crate::source::DownloadLimits;

/// How much is archived of the body of a redirect or an error. Nothing depends on such a body.
const ERROR_BODY_BYTES: u64 = 1 << 20;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);

/// The limits on a body that is downloaded into a spool.
#[derive(Clone, Copy)]
pub struct SpoolLimits<'a> {
    /// The size limit for a page. A page also keeps its request's deadline.
    pub max_body: u64,
    /// The limits for any other body. With `None`, every body is a page.
    pub download: Option<LongDownload<'a>>,
}

/// How a body that is not a page is downloaded.
#[derive(Clone, Copy)]
pub struct LongDownload<'a> {
    pub limits: DownloadLimits,
    /// The section of the source file that sets those.
    pub section: &'static str,
    /// It is set when the download starts.
    pub is_long_running: &'a AtomicBool,
}

impl LongDownload<'_> {
    pub fn too_large(self) -> Failure {
        let limit = size(self.limits.max_body);
        Failure::new(
            Reason::TooLarge,
            format!("the download is over {limit}; raise `max_body` in {} to keep it", self.section),
        )
    }
}

impl Response {
    /// Downloads the body into a spool. Only the body of a redirect or an error may be truncated; any other is whole or
    /// fails.
    pub async fn spool(
        &mut self,
        limits: SpoolLimits<'_>,
        place: Arc<dyn SpoolPlace>,
    ) -> Result<(Spool, Option<Truncation>), FetchError> {
        let place = &place;
        let mut spool = Spool::expecting(self.head().length.unwrap_or(0));
        let status = self.status();
        if !(200..300).contains(&status) || status == 206 {
            let deadline = self.deadline().min(Deadline::new(ERROR_BODY_TIMEOUT, Duration::ZERO));
            return match self.fill(&mut spool, ERROR_BODY_BYTES, || deadline, place).await {
                Ok(true) => Ok((spool, None)),
                Ok(false) => Ok((spool, Some(Truncation::Length))),
                Err(FetchError::Failed(failure)) if failure.reason == Reason::Timeout => {
                    Ok((spool, Some(Truncation::Time)))
                }
                Err(FetchError::Failed(_) | FetchError::Http2(_)) => Ok((spool, Some(Truncation::Disconnect))),
                Err(error) => Err(error),
            };
        }
        match self.fill_whole(&mut spool, limits, place).await {
            Ok(()) => Ok((spool, None)),
            Err(error) => Err(error.map_failure(|failure| failure.with_status(status))),
        }
    }

    async fn fill_whole(
        &mut self,
        spool: &mut Spool,
        limits: SpoolLimits<'_>,
        place: &Arc<dyn SpoolPlace>,
    ) -> Result<(), FetchError> {
        let media = Media::of(&self.header(CONTENT_TYPE));
        let deadline = self.deadline();
        let is_plain = self.codings().is_ok_and(|codings| codings.is_empty());
        let declared = self.head().length.unwrap_or(0);
        if media != Media::Other && is_plain {
            self.fill(spool, SNIFF_BYTES as u64, || deadline, place).await?;
        }
        let start = spool.in_memory().get(..SNIFF_BYTES).unwrap_or(spool.in_memory());
        let is_page = media != Media::Other
            && !self.is_attachment()
            && (!is_plain || media.sniff(start) != Media::Other && !is_binary(start));
        if !is_page && let Some(download) = limits.download {
            return self.fill_download(spool, download, place).await;
        }
        if declared > limits.max_body || !self.fill(spool, limits.max_body, || deadline, place).await? {
            return Err(too_large(limits.max_body).into());
        }
        Ok(())
    }

    /// Reads a body that is not a page, under its own limits.
    async fn fill_download(
        &mut self,
        spool: &mut Spool,
        download: LongDownload<'_>,
        place: &Arc<dyn SpoolPlace>,
    ) -> Result<(), FetchError> {
        let LongDownload { limits, section, is_long_running } = download;
        is_long_running.store(true, Ordering::Relaxed);
        if self.head().length.is_some_and(|length| length > limits.max_body) {
            return Err(download.too_large().into());
        }
        // The whole download has its own timeout, and each chunk has a page's.
        let whole = Deadline::new(limits.timeout, self.spent());
        let page = self.deadline();
        match self.fill(spool, limits.max_body, || whole.min(page.renewed()), place).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(download.too_large().into()),
            Err(FetchError::Failed(failure)) if failure.reason == Reason::Timeout && whole.has_passed() => {
                let why =
                    format!("the download did not end within the `timeout` of {section}, {}", duration(limits.timeout));
                Err(Failure::new(Reason::Timeout, why).into())
            }
            Err(error) => Err(error),
        }
    }

    /// Reads until the body ends, which gives `true`, or until the spool holds more than `limit`.
    async fn fill(
        &mut self,
        spool: &mut Spool,
        limit: u64,
        deadline: impl Fn() -> Deadline,
        place: &Arc<dyn SpoolPlace>,
    ) -> Result<bool, FetchError> {
        while spool.len() <= limit {
            let Some(chunk) = self.chunk(deadline()).await? else { return Ok(true) };
            spool.push(&chunk);
            if spool.should_spill() {
                *spool = spill(std::mem::take(spool), place.clone()).await?;
            }
        }
        Ok(false)
    }
}

/// Moves a spool's bytes to disk, on a thread that may block. A failure stops the job.
async fn spill(mut spool: Spool, place: Arc<dyn SpoolPlace>) -> Result<Spool, FetchError> {
    let task = tokio::task::spawn_blocking(move || {
        if let Err(error) = spool.spill(place.directory()) {
            place.fail(&error);
            return Err(FetchError::Halted);
        }
        Ok(spool)
    });
    task.await.map_err(|_| FetchError::Halted)?
}
