//! Saving files: a response that is no page as it arrives, and what a page has given once it has passed.

use std::io::{self, Read};
use std::sync::Arc;

use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::parse_limiter::RequestResources;
use crate::archive::Spool;
use crate::crawl::blocking::run_blocking;
use crate::crawl::context::JobContext;
use crate::crawl::page::WantedFile;
use crate::extract::reported_error;
use crate::fetch::{Ending, FetchError, LongDownload, Response, SpoolLimits};
use crate::files::{Folder, NameHints, SaveError, is_named_as_binary, is_named_as_text};
use crate::model::failure::{Failure, Reason};
use crate::model::request::{Page, SavedFile};
use crate::parse::compression::{Codings, GZIP_MAGIC};
use crate::parse::media::{Media, SNIFF_BYTES, essence, is_binary};

/// A body that has been downloaded in order to be saved.
pub struct SpooledFile<'a> {
    wanted: WantedFile<'a>,
    folder: Arc<Folder>,
    download: LongDownload<'a>,
    spool: Spool,
    codings: Codings,
    /// Its first bytes, decoded.
    start: Vec<u8>,
}

impl<'a> SpooledFile<'a> {
    pub async fn download(
        wanted: WantedFile<'a>,
        folder: &Arc<Folder>,
        response: &mut Response,
        context: &JobContext,
        resources: &'a RequestResources,
    ) -> Result<Self, FetchError> {
        let is_long_running = &resources.is_long_running;
        let download = LongDownload { limits: wanted.files.limits, section: "[files]", is_long_running };
        let limits = SpoolLimits { max_body: context.source.fetch.max_body, download: Some(download) };
        let codings = response.codings()?;
        let (spool, _) = response.spool(limits, folder.clone()).await?;
        let mut start = Vec::new();
        let read_start = |start| codings.reader(spool.reader()?)?.take(SNIFF_BYTES as u64).read_to_end(start);
        read_start(&mut start).map_err(|error| undecodable(&error))?;
        Ok(Self { wanted, folder: folder.clone(), download, spool, codings, start })
    }

    pub fn doubtful_ending(&self, response: &Response) -> Option<Ending> {
        response.doubtful_length(self.spool.len(), &self.codings)
    }

    /// Whether it is a web page, which must pass a page's checks before it is saved. Many servers label any download as
    /// HTML, so the content must agree.
    pub fn is_page(&self, response: &Response) -> bool {
        let is_labelled = Media::of(&response.header(CONTENT_TYPE)).sniff(&self.start) != Media::Other;
        let is_plain_text = is_named_as_text(&self.wanted.found_at) && !self.start.trim_ascii_start().starts_with(b"<");
        is_labelled && !response.is_attachment() && self.is_text() && !is_plain_text
    }

    /// Fails if the response is a message about the file, and not the file.
    pub fn check(&self, response: &Response) -> Result<(), Failure> {
        let status = response.head().status;
        let why = if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT) {
            format!("HTTP {status} comes without the file")
        } else if !response.is_attachment() && self.is_message(response) {
            "it gives a message in place of the file; open it in a browser to see why, or `exclude` it".into()
        } else {
            return Ok(());
        };
        Err(Failure::new(Reason::CheckFailed, why))
    }

    /// Whether its content and its type show that it is not what its URL names.
    fn is_message(&self, response: &Response) -> bool {
        let url = &self.wanted.url;
        let kind = essence(&response.header(CONTENT_TYPE)).unwrap_or_default();
        let is_json = kind.ends_with("json");
        if is_named_as_binary(url) {
            let is_labelled_as_text = is_json || kind.ends_with("/xml") || kind.starts_with("text/");
            let is_html = Media::Unknown.sniff(&self.start) == Media::Html;
            return self.start.is_empty() || is_html || self.is_text() && is_labelled_as_text;
        }
        is_json && !url.path().ends_with("json") && reported_error(&self.start).is_some()
    }

    fn is_text(&self) -> bool {
        !is_binary(&self.start)
    }

    /// Gives the body back to its response, to be read as a page.
    pub fn give_back(self, response: &mut Response) -> Result<(), FetchError> {
        response.set_body(self.spool.into_body().map_err(|error| FetchError::Local(error.to_string()))?);
        Ok(())
    }

    /// Writes the file, and returns it with its size.
    pub async fn save(self, response: &Response) -> Result<(SavedFile, u64), FetchError> {
        let Self { wanted, folder, download, spool, mut codings, start } = self;
        let file = wanted.named(NameHints {
            content_disposition: &response.header(CONTENT_DISPOSITION),
            found_at: &wanted.found_at,
            content_type: &response.header(CONTENT_TYPE),
        });
        // Some servers give a gzip file's own compression as its `Content-Encoding`.
        if [".gz", ".tgz"].iter().any(|ending| file.name.ends_with(ending)) && !start.starts_with(GZIP_MAGIC) {
            codings = Codings::default();
        }
        let name = file.name.clone();
        let limit = download.limits.max_body;
        let save = move || {
            let content = spool.reader().and_then(|body| codings.reader(body)).map_err(SaveError::Content)?;
            folder.save(&name, content, limit)
        };
        match run_blocking(save).await {
            Ok(size) => Ok((file, size)),
            Err(SaveError::Content(error)) => Err(undecodable(&error).into()),
            Err(SaveError::TooLarge) => Err(download.too_large().into()),
            Err(SaveError::Folder) => Err(FetchError::Halted),
        }
    }
}

/// Whether a response's headers say that it is a web page.
pub fn is_labelled_as_page(response: &Response) -> bool {
    matches!(Media::of(&response.header(CONTENT_TYPE)), Media::Html | Media::Xhtml) && !response.is_attachment()
}

/// Writes the files that reading a page has given. It blocks.
pub fn write_files_of(page: &mut Page, context: &JobContext) -> Result<(), FetchError> {
    let Some(folder) = &context.files else { return Ok(()) };
    for file in &mut page.files {
        if let Some(content) = file.unwritten.take() {
            folder.save(&file.name, &content[..], u64::MAX).map_err(|_| FetchError::Halted)?;
        }
    }
    Ok(())
}

fn undecodable(error: &io::Error) -> Failure {
    let reason = if error.kind() == io::ErrorKind::UnexpectedEof { Reason::Truncated } else { Reason::BadEncoding };
    Failure::new(reason, format!("the body cannot be decompressed: {error}"))
}
