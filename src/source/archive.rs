//! The settings for writing a WARC archive, and for reading one back.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::JobId;

/// The settings of `[archive]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Archive {
    /// The directory for WARC files, as an absolute path.
    pub dir: PathBuf,
    /// The size limit for files that are not pages. `timeout` is for those too.
    pub max_body: u64,
    pub timeout: Duration,
    /// The size at which a file is closed.
    pub rotate: u64,
    pub requisites: bool,
    /// Whether a payload that the source's earlier archives hold is left out.
    pub dedupe: bool,
}

/// The limits on a download that is not a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DownloadLimits {
    pub max_body: u64,
    pub timeout: Duration,
}

impl Default for DownloadLimits {
    fn default() -> Self {
        Self { max_body: 2 << 30, timeout: Duration::from_mins(30) }
    }
}

impl Archive {
    pub fn limits(&self) -> DownloadLimits {
        DownloadLimits { max_body: self.max_body, timeout: self.timeout }
    }
}

impl Default for Archive {
    fn default() -> Self {
        let DownloadLimits { max_body, timeout } = DownloadLimits::default();
        Self { dir: PathBuf::new(), max_body, timeout, rotate: 1 << 30, requisites: true, dedupe: false }
    }
}

/// The archived job that a re-extraction reads instead of the network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchiveOrigin {
    pub job: JobId,
    pub dir: PathBuf,
    /// The archived job's own setting, as `max_pages` is.
    pub strip_params: Vec<String>,
    pub max_pages: Option<u64>,
}
