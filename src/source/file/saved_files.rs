//! Reads `[files]`.

use std::path::Path;

use super::keys::ValueType::{Text, TextOrInteger};
use super::keys::{Key, TEXTS, ValueType, key};
use super::reader::{Item, Result};
use crate::model::units::{above_zero, parse_duration, parse_size};
use crate::source::saved_files::Files;
use crate::source::secret::expand;

pub(super) const FILES: &[Key] = &[
    key("dir", Text, "The folder for saved files. By default, files."),
    key("match", TEXTS, "Regexes. A URL that the crawl meets is saved if it matches any."),
    key("max_body", TextOrInteger, "The size of the largest file to save."),
    key("timeout", ValueType::Duration, "The time allowed for downloading one file."),
];

pub(super) fn read(item: Item<'_>, directory: &Path) -> Result<Files> {
    let table = item.table()?;
    let dir = table.get("dir", |item| item.read(expand))?.unwrap_or(Files::DEFAULT_DIR.into());
    let mut files = Files { patterns: table.list("match", Item::parse)?, ..Files::new(&directory.join(dir)) };
    table.set("max_body", &mut files.limits.max_body, |item| item.read(|text| above_zero(parse_size(text)?)))?;
    table.set("timeout", &mut files.limits.timeout, |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    Ok(files)
}
