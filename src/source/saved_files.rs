//! The settings for saving files in a folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::archive::DownloadLimits;
use crate::model::scope::Pattern;
use crate::model::url::{CanonicalUrl, Fingerprint};

/// The settings of `[files]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// The folder, as an absolute path.
    pub dir: PathBuf,
    /// A URL that matches any of these is saved.
    pub patterns: Vec<Pattern>,
    pub limits: DownloadLimits,
}

impl Files {
    pub const DEFAULT_DIR: &str = "files";

    /// The default settings for a folder, whose path is absolute.
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.components().collect(), patterns: Vec::new(), limits: DownloadLimits::default() }
    }

    /// The folder as the paths in records start with it: relative if it is in the working directory, and otherwise
    /// absolute. Either way, whoever has asked for the records can open them.
    pub fn shown_dir(&self) -> &Path {
        std::env::current_dir().ok().and_then(|here| self.dir.strip_prefix(here).ok()).unwrap_or(&self.dir)
    }

    pub fn matches(&self, url: &CanonicalUrl) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(url.as_str()))
    }

    /// What the store knows a saved file by. `request` is the identity of what was asked for.
    pub fn key(&self, request: Fingerprint) -> Fingerprint {
        Fingerprint::of(&[self.dir.to_string_lossy().as_bytes(), &request.0].concat())
    }
}
