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
    /// The folder as the user wrote it. The paths in records start with that.
    pub shown_dir: PathBuf,
    /// A URL that matches any of these is saved.
    pub patterns: Vec<Pattern>,
    pub limits: DownloadLimits,
}

impl Files {
    pub const DEFAULT_DIR: &str = "files";

    /// The default settings for the folder `dir`, which is relative to the absolute path `base`.
    pub fn new(base: &Path, dir: &Path) -> Self {
        Self {
            dir: base.join(dir).components().collect(),
            shown_dir: dir.components().collect(),
            patterns: Vec::new(),
            limits: DownloadLimits::default(),
        }
    }

    pub fn matches(&self, url: &CanonicalUrl) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(url.as_str()))
    }

    /// What the store knows a saved file by. `request` is the identity of what was asked for.
    pub fn key(&self, request: Fingerprint) -> Fingerprint {
        Fingerprint::of(&[self.dir.to_string_lossy().as_bytes(), &request.0].concat())
    }
}
