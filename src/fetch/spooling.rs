//! Downloading all of a body for an archive, whatever its type.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONTENT_TYPE;

use super::deadline::Deadline;
use super::error::FetchError;
use super::response::Response;
use crate::archive::{Spool, Truncation, Writer};
use crate::model::failure::{Failure, Reason};
use crate::model::units::{duration, size};
use crate::parse::compression::too_large;
use crate::parse::media::{Media, SNIFF_BYTES};
use crate::source::Archive;

/// How much is archived of the body of a redirect or an error. Nothing depends on such a body.
const ERROR_BODY_BYTES: u64 = 1 << 20;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);

/// The limits on a body that is downloaded for an archive.
#[derive(Clone, Copy)]
pub struct SpoolLimits<'a> {
    /// The size limit for a page. A page also keeps its request's deadline.
    pub max_body: u64,
    /// The limits for any other file, and a flag that is set when one starts to download. With `None`, every body is a
    /// page.
    pub download: Option<(&'a Archive, &'a AtomicBool)>,
}

impl Response {
    /// Downloads the body into a spool. Only the body of a redirect or an error may be truncated; any other is whole or
    /// fails.
    pub async fn spool(
        &mut self,
        limits: SpoolLimits<'_>,
        writer: &Arc<Writer>,
    ) -> Result<(Spool, Option<Truncation>), FetchError> {
        let mut spool = Spool::default();
        let status = self.status();
        if !(200..300).contains(&status) || status == 206 {
            let deadline = self.deadline().min(Deadline::new(ERROR_BODY_TIMEOUT, Duration::ZERO));
            return match self.fill(&mut spool, ERROR_BODY_BYTES, || deadline, writer).await {
                Ok(true) => Ok((spool, None)),
                Ok(false) => Ok((spool, Some(Truncation::Length))),
                Err(FetchError::Failed(failure)) if failure.reason == Reason::Timeout => {
                    Ok((spool, Some(Truncation::Time)))
                }
                Err(FetchError::Failed(_) | FetchError::Http2(_)) => Ok((spool, Some(Truncation::Disconnect))),
                Err(error) => Err(error),
            };
        }
        match self.fill_whole(&mut spool, limits, writer).await {
            Ok(()) => Ok((spool, None)),
            Err(error) => Err(error.map_failure(|failure| failure.with_status(status))),
        }
    }

    async fn fill_whole(
        &mut self,
        spool: &mut Spool,
        limits: SpoolLimits<'_>,
        writer: &Arc<Writer>,
    ) -> Result<(), FetchError> {
        let media = Media::of(&self.header(CONTENT_TYPE));
        let deadline = self.deadline();
        let is_plain = self.codings().is_ok_and(|codings| codings.is_empty());
        let declared = self.head().length.unwrap_or(0);
        if media == Media::Unknown && is_plain {
            self.fill(spool, SNIFF_BYTES as u64, || deadline, writer).await?;
        }
        let is_page = media != Media::Other && (!is_plain || media.sniff(spool.in_memory()) != Media::Other);
        if !is_page && let Some((archive, is_long_running)) = limits.download {
            is_long_running.store(true, Ordering::Relaxed);
            return self.fill_download(spool, archive, writer).await;
        }
        if declared > limits.max_body || !self.fill(spool, limits.max_body, || deadline, writer).await? {
            return Err(too_large(limits.max_body).into());
        }
        Ok(())
    }

    /// Reads a file that is not a page, under the archive's own limits.
    async fn fill_download(
        &mut self,
        spool: &mut Spool,
        archive: &Archive,
        writer: &Arc<Writer>,
    ) -> Result<(), FetchError> {
        let over_limit = || {
            let why =
                format!("the download is over {}; raise `max_body` in [archive] to keep it", size(archive.max_body));
            Failure::new(Reason::TooLarge, why).into()
        };
        if self.head().length.is_some_and(|length| length > archive.max_body) {
            return Err(over_limit());
        }
        // The whole download has the archive's timeout, and each chunk has a page's.
        let whole = Deadline::new(archive.timeout, self.spent());
        let page = self.deadline();
        match self.fill(spool, archive.max_body, || whole.min(page.renewed()), writer).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(over_limit()),
            Err(FetchError::Failed(failure)) if failure.reason == Reason::Timeout && whole.has_passed() => {
                let why = format!(
                    "the download did not end within the `timeout` of [archive], {}",
                    duration(archive.timeout)
                );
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
        writer: &Arc<Writer>,
    ) -> Result<bool, FetchError> {
        while spool.len() <= limit {
            let Some(chunk) = self.chunk(deadline()).await? else { return Ok(true) };
            spool.push(&chunk);
            if spool.should_spill() {
                *spool = spill(std::mem::take(spool), writer.clone()).await?;
            }
        }
        Ok(false)
    }
}

/// Moves a spool's bytes to disk, on a thread that may block. A failure stops the archive, and with it the job.
async fn spill(mut spool: Spool, writer: Arc<Writer>) -> Result<Spool, FetchError> {
    let task = tokio::task::spawn_blocking(move || {
        if let Err(error) = spool.spill(&writer.folder.path) {
            writer.fail(&error);
            return Err(FetchError::Halted);
        }
        Ok(spool)
    });
    task.await.map_err(|_| FetchError::Halted)?
}
