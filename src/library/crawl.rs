//! What a program asks of a crawl: its source, a report of its progress, and a way to cancel it.

use std::fmt;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use crate::store::JobSnapshot;

/// A crawl for [`Program::crawl`](crate::Program::crawl) to run. A path converts into one.
///
/// ```no_run
/// # fn main() -> Result<(), holdfast::Error> {
/// use holdfast::{CancelToken, Crawl, Program};
///
/// let token = CancelToken::new();
/// let crawl = Crawl::text("shop", "start = ['https://shop.example/']\nscope.follow = true")
///     .cancel_on(&token)
///     .on_progress(|progress| {
///         if progress.records >= 1000 {
///             token.cancel();
///         }
///     });
/// let job = Program::new().crawl(crawl, "shop.db")?;
/// println!("finished: {}", job.is_finished());
/// # Ok(()) }
/// ```
#[must_use]
pub struct Crawl<'a> {
    pub(super) source: SourceInput,
    pub(super) on_progress: Box<dyn FnMut(Progress) + 'a>,
    pub(super) token: CancelToken,
}

pub(super) enum SourceInput {
    File(PathBuf),
    Text { name: String, toml: String },
}

impl<'a> Crawl<'a> {
    /// A crawl of a source file.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::of(SourceInput::File(path.as_ref().into()))
    }

    /// A crawl of a source in TOML. The same `name` resumes the same job, and a `name` in the text replaces it. Paths
    /// in the text are relative to the working directory.
    pub fn text(name: impl Into<String>, toml: impl Into<String>) -> Self {
        Self::of(SourceInput::Text { name: name.into(), toml: toml.into() })
    }

    fn of(source: SourceInput) -> Self {
        Self { source, on_progress: Box::new(|_| ()), token: CancelToken::new() }
    }

    /// Calls `report` when the job's totals change, on the thread that has called `crawl`. The crawl does not wait for
    /// it: a slow one misses some changes.
    pub fn on_progress(self, report: impl FnMut(Progress) + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Stops the crawl when `token` is cancelled.
    pub fn cancel_on(self, token: &CancelToken) -> Self {
        Self { token: token.clone(), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Crawl<'_> {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}

impl fmt::Debug for Crawl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawl").field("source", &self.source.to_string()).finish_non_exhaustive()
    }
}

/// Shows the path or the name, and never the text, which may hold a password.
impl fmt::Display for SourceInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Text { name, .. } => name.fmt(f),
        }
    }
}

/// A job's totals as they are saved, including the work of its earlier runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The requests that have an outcome.
    pub done: u64,
    /// The requests that are known so far. It grows as links are found.
    pub total: u64,
    /// The requests that have failed and will be tried again.
    pub retrying: u64,
    /// The requests that have failed for good.
    pub dead: u64,
    /// The records that are whole.
    pub records: u64,
}

impl Progress {
    pub(super) fn of(JobSnapshot { stats, .. }: &JobSnapshot) -> Self {
        Self {
            done: stats.done(),
            total: stats.total(),
            retrying: stats.failed,
            dead: stats.counts().dead,
            records: stats.records,
        }
    }
}

/// Stops crawls from any thread. Its clones share one state, and it stays cancelled.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(watch::Sender<bool>);

impl CancelToken {
    /// One that is not cancelled.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops its crawls as Ctrl-C stops the command. Requests in flight get two seconds, the work is saved, and the
    /// next crawl of the source resumes the job.
    pub fn cancel(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn cancelled(self) {
        // The wait cannot fail, since `self` keeps the channel open.
        let _ = self.0.subscribe().wait_for(|&is_cancelled| is_cancelled).await;
    }
}
