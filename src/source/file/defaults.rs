//! A folder of source files, and the `defaults.toml` that they share.

use std::io;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::reader::{Problem, Result};

const FILE_NAME: &str = "defaults.toml";
/// The keys that make a source what it is, and so cannot be shared.
const OWN_KEYS: [&str; 4] = ["name", "start", "lists", "sitemaps"];
/// For a table, a key and the shared keys that it rules out.
const REPLACEMENTS: [(&str, &str, &[&str]); 4] = [
    ("schedule", "every", &["cron", "timezone"]),
    ("schedule", "cron", &["every"]),
    ("login", "form", &["command", "form"]),
    ("login", "command", &["form", "browser"]),
];

/// The path of the defaults for a source file, whether or not there are any. The defaults themselves have none.
pub fn defaults_beside(file: &Path) -> Option<PathBuf> {
    Some(file.with_file_name(FILE_NAME)).filter(|defaults| defaults != file)
}

/// The source files in a folder, sorted.
pub fn source_files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_toml = entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        if is_toml && !name.starts_with('.') && name != FILE_NAME {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Gives a source what it lacks of the defaults. Tables are merged key by key, and a list is replaced whole.
pub(super) fn apply<'a>(source: &mut DeTable<'a>, defaults: DeTable<'a>) -> Result<()> {
    if let Some(key) = defaults.keys().find(|key| OWN_KEYS.contains(&key.get_ref().as_ref())) {
        let message = format!("`{}` belongs in each source's own file, and not in {FILE_NAME}", key.get_ref());
        return Err(Problem { span: key.span(), message });
    }
    merge("", source, defaults);
    Ok(())
}

fn merge<'a>(name: &str, own: &mut DeTable<'a>, shared: DeTable<'a>) {
    let replacements = REPLACEMENTS.iter().filter(|(table, key, _)| *table == name && own.contains_key(*key));
    let ruled_out: Vec<_> = replacements.flat_map(|(.., keys)| keys.iter().copied()).collect();
    for (key, value) in shared {
        let name: &str = key.get_ref();
        if ruled_out.contains(&name) {
            continue;
        }
        // These are lists, even where one is written as a single table.
        let is_a_list = matches!(name, "page" | "notify");
        match own.get_mut(name).map(toml::Spanned::get_mut) {
            None => drop(own.insert(key, value)),
            Some(DeValue::Table(own)) if !is_a_list && let DeValue::Table(shared) = value.into_inner() => {
                merge(name, own, shared);
            }
            Some(_) => {}
        }
    }
}
