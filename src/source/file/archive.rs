//! Reads `[archive]`.

use std::path::Path;

use super::keys::ValueType::{Flag, Text, TextOrInteger};
use super::keys::{Key, ValueType, key};
use super::reader::{Item, Result};
use crate::model::units::{above_zero, parse_duration, parse_size};
use crate::source::archive::Archive;
use crate::source::secret::expand;

pub(super) const ARCHIVE: &[Key] = &[
    key("dir", Text, "The folder for the WARC files. By default, warc."),
    key("max_body", TextOrInteger, "The size of the largest response to archive."),
    key("timeout", ValueType::Duration, "The time allowed for downloading one response."),
    key("rotate", TextOrInteger, "The size at which a new WARC file is started."),
    key("requisites", Flag, "Whether to archive each page's images, styles and scripts too."),
    key("dedupe", Flag, "Whether to write only a revisit record for what the source's earlier archives hold."),
];

pub(super) fn read(item: Item<'_>, directory: &Path) -> Result<Archive> {
    let table = item.table()?;
    let mut archive = Archive::default();
    let size = |item: Item<'_>| item.read(|text| above_zero(parse_size(text)?));
    let dir = table.get("dir", |item| item.read(expand))?.unwrap_or("warc".into());
    archive.dir = directory.join(dir).components().collect();
    table.set("max_body", &mut archive.max_body, size)?;
    table.set("timeout", &mut archive.timeout, |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    table.set("rotate", &mut archive.rotate, size)?;
    table.set("requisites", &mut archive.requisites, Item::flag)?;
    table.set("dedupe", &mut archive.dedupe, Item::flag)?;
    Ok(archive)
}
