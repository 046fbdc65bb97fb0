//! A job's records as a file, streamed.

use std::io::{self, Write};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::Response;
use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::app::Shared;
use super::lookup::find_job;
use super::mask::unmasked;
use super::params::Params;
use super::problem::{Problem, Result};
use crate::export::{ExportError, FileType, Format, Selection, export_to};
use crate::model::job::JobStatus;
use crate::store::{OpenMode, Store};

const SEND_TIMEOUT: Duration = Duration::from_mins(1);

/// Passes an export from its thread to the response body, in chunks.
///
/// `None` marks the end. A body that stops without it fails, so the client can tell that it was cut off.
struct ChunkWriter {
    chunks: mpsc::Sender<Option<Bytes>>,
    runtime: Handle,
}

impl ChunkWriter {
    fn send(&self, chunk: Option<Bytes>) -> io::Result<()> {
        self.runtime
            .block_on(self.chunks.send_timeout(chunk, SEND_TIMEOUT))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn records(State(app): Shared, Path(id): Path<String>, params: Params) -> Result<Response> {
    params.allow_only(&["format", "csv", "match", "q"])?;
    let pattern = params.pattern()?;
    let format = params.one_of("format")?.unwrap_or(Format::Jsonl);
    let file_type = FileType::from(format).with_csv_style(params.one_of("csv")?).map_err(Problem::bad)?;
    let job = app.readers.run(move |store| find_job(store, &id)).await?;
    if format == Format::Wacz && (pattern.is_some() || !job.settings.has_archive()) {
        return Err(Problem::bad("a WACZ package is the whole archive of a job that has one; use another format"));
    }
    let busy =
        |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many downloads are running; try again when one has ended");
    let permit = app.downloads.clone().try_acquire_owned().map_err(busy)?;
    let location = app.location.clone();
    let extension = format.extensions()[0];
    let matches = if pattern.is_some() { "-matches" } else { "" };
    let partial = if job.status == JobStatus::Verified { "" } else { ".partial" };
    let name = format!("job-{}{matches}{partial}.{extension}", job.id);

    let (chunks, mut receiver) = mpsc::channel(4);
    let mut writer = ChunkWriter { chunks, runtime: Handle::current() };
    let write = move || {
        let _permit = permit;
        let failed = |error| ExportError::Write("a download".into(), error);
        let mut export = || {
            export_to(
                &mut Store::open(&location, OpenMode::Read)?,
                &job,
                pattern.as_ref().map_or(Selection::Records, Selection::Matching),
                file_type,
                &mut writer,
                failed,
            )?;
            writer.send(None).map_err(failed)
        };
        match export() {
            // The client has gone away.
            Err(ExportError::Write(_, error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Err(error) => tracing::warn!("a download of job {} was cut off: {error}", job.id),
            Ok(()) => {}
        }
    };
    std::thread::Builder::new().name("download".into()).spawn(write).map_err(Problem::bug)?;
    let body = futures_util::stream::poll_fn(move |waker| {
        receiver.poll_recv(waker).map(|received| match received {
            Some(Some(chunk)) => Some(Ok(chunk)),
            Some(None) => None,
            // The thread has ended without marking the end.
            None => Some(Err(io::Error::from(io::ErrorKind::UnexpectedEof))),
        })
    });
    Ok(unmasked((
        [
            (CONTENT_TYPE, format.content_type().into()),
            (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        ],
        Body::from_stream(body),
    )))
}
