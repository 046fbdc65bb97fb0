//! Downloading all of a body for an archive, whatever its type.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONTENT_TYPE;

use super::response::Deadline;
use super::{FetchError, Response};
use crate::archive::{Spool, Truncation, Writer};
use crate::model::failure::{Failure, Reason};
use crate::model::units::{duration, size};
use crate::parse::compression::too_large;
use crate::parse::media::{Media, SNIFF_BYTES};
use crate::source::Archive;

/// The body of a redirect or an error is kept as far as this, and nothing depends on it.
const ASIDE_BYTES: u64 = 1 << 20;
const ASIDE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// For a page, which also keeps its request's deadline.
    pub max_body: u64,
    /// For any other file, with a flag that is up while one is coming in. `None` if it is a page whatever its type.
    pub download: Option<(&'a Archive, &'a AtomicBool)>,
}

impl Response {
    pub async fn spool(
        &mut self,
        limits: Limits<'_>,
        writer: &Arc<Writer>,
    ) -> Result<(Spool, Option<Truncation>), FetchError> {
        let (mut spool, status) = (Spool::default(), self.status());
        if !(200..300).contains(&status) || status == 206 {
            let deadline = self.deadline().min(Deadline::new(ASIDE_TIME, Duration::ZERO));
            return match self.fill(&mut spool, ASIDE_BYTES, || deadline, writer).await {
                Ok(has_ended) => Ok((spool, (!has_ended).then_some(Truncation::Length))),
                Err(FetchError::Failed(failure)) if failure.reason == Reason::Timeout => {
                    Ok((spool, Some(Truncation::Time)))
                }
                Err(FetchError::Failed(_) | FetchError::Http2(_)) => Ok((spool, Some(Truncation::Disconnect))),
                Err(error) => Err(error),
            };
        }
        let filled = self.fill_whole(&mut spool, limits, writer).await;
        filled.map(|()| (spool, None)).map_err(|error| error.map_failure(|failure| failure.with_status(status)))
    }

    async fn fill_whole(
        &mut self,
        spool: &mut Spool,
        limits: Limits<'_>,
        writer: &Arc<Writer>,
    ) -> Result<(), FetchError> {
        let (media, deadline) = (Media::of(&self.header(CONTENT_TYPE)), self.deadline());
        let is_plain = self.codings().is_ok_and(|codings| codings.is_empty());
        let declared = self.head().length.unwrap_or(0);
        if media == Media::Unknown && is_plain {
            self.fill(spool, SNIFF_BYTES as u64, || deadline, writer).await?;
        }
        let is_page = media != Media::Other && (!is_plain || media.sniff(spool.in_memory()) != Media::Other);
        let Some((archive, is_streaming)) = limits.download.filter(|_| !is_page) else {
            let fits = declared <= limits.max_body && self.fill(spool, limits.max_body, || deadline, writer).await?;
            return if fits { Ok(()) } else { Err(too_large(limits.max_body).into()) };
        };

        // It may take long, but not be silent for longer than a page could.
        let whole = Deadline::new(archive.timeout, self.spent());
        is_streaming.store(true, Ordering::Relaxed);
        let has_ended = declared <= archive.max_body
            && self.fill(spool, archive.max_body, || whole.min(deadline.renewed()), writer).await.map_err(|error| {
                error.map_failure(|failure| match failure.reason {
                    Reason::Timeout if whole.has_passed() => Failure::new(
                        Reason::Timeout,
                        format!(
                            "the download did not end within the `timeout` of [archive], {}",
                            duration(archive.timeout)
                        ),
                    ),
                    _ => failure,
                })
            })?;
        let why =
            || format!("the download is over {}; raise `max_body` in [archive] to keep it", size(archive.max_body));
        if has_ended { Ok(()) } else { Err(Failure::new(Reason::TooLarge, why()).into()) }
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
                let (mut full, writer) = (std::mem::take(spool), writer.clone());
                let spill =
                    move || full.spill(&writer.folder.path).inspect_err(|error| writer.fail(error)).map(|()| full);
                *spool =
                    tokio::task::spawn_blocking(spill).await.ok().and_then(Result::ok).ok_or(FetchError::Halted)?;
            }
        }
        Ok(false)
    }
}
