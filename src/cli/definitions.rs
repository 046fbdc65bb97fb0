//! Loading source files that are to be run unattended. Whatever can be refused is refused before a store is made.

use std::path::PathBuf;

use tracing::warn;

use super::Error;
use crate::crawl::load_definition;
use crate::source::{Definition, Rule};

/// `prepare` may adjust each, or refuse it with words that continue the file's name.
pub fn load_all(
    paths: &[PathBuf],
    prepare: impl Fn(&mut Definition) -> Result<(), String>,
) -> Result<Vec<Definition>, Error> {
    let mut all: Vec<Definition> = Vec::new();
    for path in paths {
        let mut definition = load_definition(path).map_err(Error::Usage)?;
        let is_named_twice = all.iter().any(|other| other.name == definition.name);
        let checked = if is_named_twice {
            Err(format!("is named {}, as another is; give it a `name` of its own", definition.name))
        } else {
            Ok(())
        };
        checked
            .and_then(|()| prepare(&mut definition))
            .and_then(|()| check(&definition))
            .map_err(|why| Error::Usage(format!("{} {why}", path.display())))?;
        all.push(definition);
    }
    Ok(all)
}

fn check(definition @ Definition { name, source, .. }: &Definition) -> Result<(), String> {
    if !definition.has_seeds() && (source.is_monitor() || source.schedule.cadence.is_some()) {
        return Err("has nothing to fetch; give it `start`, `lists` or `sitemaps`".into());
    } else if source.is_monitor() && !source.rules.is_empty() && !source.rules.iter().any(Rule::gives_records) {
        return Err("has nothing to watch; give one of its rules `fields`".into());
    }
    if !source.is_monitor() && !source.notify.is_empty() {
        warn!("{name} has no [watch], so workers run it as a crawl, and its [[notify]] hears of stalls but of no news");
    }
    for rule in
        source.rules.iter().filter(|rule| source.is_monitor() && rule.gives_records() && rule.is_keyed_by_content())
    {
        warn!(
            "{name}: rule `{}` has no `key` and no field named `url`, so an item that changes is seen as a new one",
            rule.name
        );
    }
    Ok(())
}
