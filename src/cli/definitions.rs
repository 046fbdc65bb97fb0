//! Loading source files that are to be run unattended. Whatever can be refused is refused before a store is made.

use std::path::{Path, PathBuf};

use tracing::warn;

use super::exit::Error;
use crate::crawl::load_definition;
use crate::monitor::same_name;
use crate::source::{Definition, Rule};

/// Loads source files, whose names must differ. `prepare` may adjust each one, or refuse it with a message that is put
/// after the file's name.
pub fn load_all(
    paths: &[PathBuf],
    prepare: impl Fn(&mut Definition) -> Result<(), String>,
) -> Result<Vec<Definition>, Error> {
    let mut all: Vec<Definition> = Vec::new();
    for path in paths {
        let definition = load(path, &prepare).map_err(Error::Usage)?;
        if all.iter().any(|other| other.name == definition.name) {
            return Err(Error::Usage(same_name(path, &definition.name)));
        }
        warn_of_pitfalls(&definition);
        all.push(definition);
    }
    Ok(all)
}

pub fn load(path: &Path, prepare: impl Fn(&mut Definition) -> Result<(), String>) -> Result<Definition, String> {
    let mut definition = load_definition(path)?;
    prepare(&mut definition).and_then(|()| check(&definition)).map_err(|why| format!("{} {why}", path.display()))?;
    Ok(definition)
}

fn check(definition @ Definition { source, .. }: &Definition) -> Result<(), String> {
    if !definition.has_seeds() && (source.is_monitor() || source.schedule.cadence.is_some()) {
        return Err("has nothing to fetch; give it `start`, `lists` or `sitemaps`".into());
    }
    if source.is_monitor() && !source.rules.is_empty() && !source.rules.iter().any(Rule::gives_records) {
        return Err("has nothing to watch; give one of its rules `fields`".into());
    }
    Ok(())
}

pub fn warn_of_pitfalls(Definition { name, source, .. }: &Definition) {
    if !source.is_monitor() && !source.notify.is_empty() {
        warn!(
            "{name} has no [watch], so workers run it as a crawl; its [[notify]] gets alerts about stalls, but not \
               about new items"
        );
    }
    if !source.is_monitor() {
        return;
    }
    for rule in source.rules.iter().filter(|rule| rule.gives_records() && rule.is_keyed_by_content()) {
        warn!(
            "{name}: rule `{}` has no `key` and no field named `url`, so an item that changes is seen as a new one",
            rule.name
        );
    }
}
