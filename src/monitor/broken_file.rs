//! Telling someone of a file in a folder that cannot be run.

use std::path::Path;

use super::source_file::file_key;
use crate::model::job::JobKind;
use crate::source::{Route, SourceFile, defaults_beside};
use crate::store::{Result, Store};

/// Posts a notice to the destinations that the file last had, or else to those of its folder's defaults. Gives the
/// name under which it is posted, and those destinations.
pub fn announce(store: &mut Store, path: &Path, error: &str) -> Result<Option<(String, Vec<Route>)>> {
    let defaults = defaults_beside(path).and_then(|defaults| SourceFile::load(&defaults).ok()).map(|file| file.source);
    // These come first, since they may have a password that the stored ones lack.
    let mut routes: Vec<_> = defaults.iter().flat_map(|defaults| defaults.routes().cloned()).collect();
    if let Some(name) = store.announce_broken_source(&file_key(path), error, false)? {
        if let Some(cycle) = store.latest_job(&name, JobKind::Cycle)? {
            routes.extend(store.job(cycle)?.settings.routes().cloned());
        }
        return Ok(Some((name, routes)));
    }
    let Some(defaults) = defaults else { return Ok(None) };
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    store.announce_broken_newcomer(&name, &defaults, error)?;
    Ok(Some((name, routes)))
}
