//! A folder of source files, to which the user may add at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::warn;

use super::source_file::{Loader, SourceFile, file_key};
use crate::source::{Definition, source_files_in};

/// How often a broken file is read again without an edit. What it lacks may be a list or a program.
const RETRY_INTERVAL: Duration = Duration::from_mins(1);

pub struct Folder<'a> {
    path: PathBuf,
    load: Loader<'a>,
    /// The files that are being watched.
    running: BTreeSet<PathBuf>,
    /// Those of them that the last scan did not find. An editor may remove a file for a moment as it saves it.
    missing: BTreeSet<PathBuf>,
    broken: BTreeMap<PathBuf, BrokenFile<'a>>,
    is_unreadable: bool,
}

struct BrokenFile<'a> {
    file: SourceFile<'a>,
    error: String,
    read_at: Instant,
    is_reported: bool,
}

/// What a scan has found.
#[derive(Default)]
pub struct Scan<'a> {
    pub added: Vec<(Definition, SourceFile<'a>)>,
    pub removed: Vec<PathBuf>,
}

impl<'a> Folder<'a> {
    pub fn new(path: &Path, load: Loader<'a>) -> Self {
        Self {
            path: path.into(),
            load,
            running: BTreeSet::new(),
            missing: BTreeSet::new(),
            broken: BTreeMap::new(),
            is_unreadable: false,
        }
    }

    /// Whether the file with this key was in the folder, and is gone.
    pub fn has_lost(&self, key: &str) -> bool {
        let file = Path::new(key);
        file.parent() == Some(Path::new(&file_key(&self.path))) && file.try_exists().is_ok_and(|exists| !exists)
    }

    /// Looks for files that have come or gone. `names` are those of the sources that run, and gains the new ones.
    pub fn scan(&mut self, names: &mut BTreeSet<String>) -> Scan<'a> {
        let files = source_files_in(&self.path);
        if let Err(error) = &files
            && !self.is_unreadable
        {
            warn!("cannot read {}: {error}; its monitors go on as they were", self.path.display());
        }
        self.is_unreadable = files.is_err();
        let Ok(files) = files.map(BTreeSet::from_iter) else { return Scan::default() };
        self.broken.retain(|path, _| files.contains(path));

        let missing: BTreeSet<_> = self.running.difference(&files).cloned().collect();
        let removed: Vec<_> = missing.intersection(&self.missing).cloned().collect();
        self.running.retain(|path| !removed.contains(path));
        self.missing = missing;
        let mut scan = Scan { removed, ..Scan::default() };
        // A file that has been renamed needs the name that its old self still has.
        if self.missing.is_empty() {
            for path in &files {
                scan.added.extend(self.try_to_add(path, names));
            }
        }
        scan
    }

    fn try_to_add(&mut self, path: &Path, names: &mut BTreeSet<String>) -> Option<(Definition, SourceFile<'a>)> {
        let is_as_before =
            |broken: &BrokenFile<'_>| !broken.file.is_touched() && broken.read_at.elapsed() < RETRY_INTERVAL;
        if self.running.contains(path) || self.broken.get(path).is_some_and(is_as_before) {
            return None;
        }
        let before = self.broken.remove(path);
        let mut file = SourceFile::new(path, self.load);
        let error = match file.load() {
            Ok(definition) if names.insert(definition.name.clone()) => {
                self.running.insert(path.into());
                return Some((definition, file));
            }
            Ok(definition) => same_name(path, &definition.name),
            Err(error) => error,
        };
        let is_reported = before.is_some_and(|before| before.is_reported && before.error == error);
        self.broken.insert(path.into(), BrokenFile { file, error, read_at: Instant::now(), is_reported });
        None
    }

    /// Calls `report` with each broken file and its error, until that has succeeded once. A file that may still be
    /// being written, since it was read less than `age` ago, is left for later.
    pub fn report_broken<E>(
        &mut self,
        age: Duration,
        mut report: impl FnMut(&Path, &str) -> Result<(), E>,
    ) -> Result<(), E> {
        for (path, broken) in &mut self.broken {
            if !broken.is_reported && broken.read_at.elapsed() >= age {
                report(path, &broken.error)?;
                broken.is_reported = true;
            }
        }
        Ok(())
    }

    pub fn broken_files(&self) -> usize {
        self.broken.len()
    }
}

/// The error for a file whose source has the name of another.
pub fn same_name(path: &Path, name: &str) -> String {
    format!("{} has the same name as another source, {name}; give it a `name` of its own", path.display())
}
