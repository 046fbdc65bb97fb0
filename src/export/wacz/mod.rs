//! A job's archive as one WACZ file, which a viewer such as ReplayWeb.page opens with nothing beside it.
//!
//! It holds the job's WARC files, each checked first, with an index and a list of pages. The originals of the job's
//! revisit records are copied from the earlier archives into one more WARC file.

mod package;
mod sorted_lines;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use serde_json::json;

use self::package::Package;
use self::sorted_lines::SortedLines;
use super::outcome::{ExportError, Exported};
use crate::archive::{self, ArchiveError, Archived, IndexLine, Original, REVISIT_TYPE, RecordPlace};
use crate::model::mask::mask_keys;
use crate::model::units::counted;
use crate::parse::charset::{self, Hints};
use crate::parse::compression::Codings;
use crate::parse::media::{Media, essence};
use crate::parse::page::Document;
use crate::source::Source;
use crate::store::{JobView, Store};

const SORT_MEMORY_BYTES: usize = 16 << 20;
/// How much of a page is searched for its title.
const TITLE_SEARCH_BYTES: u64 = 64 << 10;

/// Writes the package. A re-extraction stands for the job whose archive it has read.
pub fn write(
    store: &mut Store,
    job: &JobView,
    out: impl Write,
    failed: &dyn Fn(io::Error) -> ExportError,
) -> Result<Exported, ExportError> {
    let origin = job.settings.origin.as_ref();
    let id = origin.map_or(job.id, |origin| origin.job);
    let archive = store.find_archive(id)?.filter(|(_, extents)| !extents.is_empty());
    let (mut folder, extents) = archive.ok_or(ExportError::NoArchive(job.id))?;
    if let Some(origin) = origin {
        folder.path.clone_from(&origin.dir);
    }
    let mut package = Package::new(out);
    for extent in &extents {
        let path = folder.path.join(&extent.name);
        folder.inspect(extent)?;
        archive::verify(&path, extent.length)?;
        let mut file = File::open(&path).map_err(ArchiveError::at(&path))?.take(extent.length);
        package.start(&format!("archive/{}", extent.name)).map_err(failed)?;
        io::copy(&mut file, &mut package).map_err(failed)?;
    }

    let mut contents = Contents::new(package, &extents[0].name, &job.settings, failed)?;
    for extent in &extents {
        for line in store.archive_lines(id, extent)? {
            contents.add(line, &folder.path.join(&extent.name))?;
        }
    }
    let content =
        format!("{} and {}", counted(contents.page_count, "page"), counted(contents.other_count, "other response"));
    contents.finish(job).map_err(failed)?;
    Ok(Exported { content, remark: None })
}

/// The index, the list of pages and the originals, which are gathered from the job's index lines.
struct Contents<'a, W: Write> {
    package: Package<W>,
    source: &'a Source,
    failed: &'a dyn Fn(io::Error) -> ExportError,
    index: SortedLines,
    pages: BufWriter<File>,
    page_count: u64,
    other_count: u64,
    originals_name: String,
    has_originals: bool,
}

impl<'a, W: Write> Contents<'a, W> {
    fn new(
        package: Package<W>,
        first_file: &str,
        source: &'a Source,
        failed: &'a dyn Fn(io::Error) -> ExportError,
    ) -> Result<Self, ExportError> {
        Ok(Self {
            package,
            source,
            failed,
            index: SortedLines::new(SORT_MEMORY_BYTES),
            pages: BufWriter::new(tempfile::tempfile().map_err(failed)?),
            page_count: 0,
            other_count: 0,
            originals_name: format!("originals-of-{first_file}"),
            has_originals: false,
        })
    }

    /// Takes in a line of the index of the file at `path`.
    fn add(&mut self, text: String, path: &Path) -> Result<(), ExportError> {
        let damaged = |why: &dyn std::fmt::Display| ArchiveError::Damaged(path.into(), format!("at {text}: {why}"));
        let line = IndexLine::parse(&text).ok_or_else(|| damaged(&"that is no index line"))?;
        let start = line.offset.parse().map_err(|error| damaged(&error))?;
        let response = archive::read(path, start).map_err(|error| damaged(&error))?;
        let content_type = header(&response, CONTENT_TYPE);
        if line.mime == REVISIT_TYPE {
            let original = Original::at(&RecordPlace { path: path.into(), start }, &line.digest);
            let line = IndexLine { mime: essence(&content_type).unwrap_or_else(|| "text/html".into()), ..line.clone() };
            self.add_original(&original.map_err(|error| damaged(&error))?, line).map_err(self.failed)?;
        }
        if response.status == 200 && matches!(Media::of(&content_type), Media::Html | Media::Xhtml) {
            self.page_count += 1;
            let ts = format!("{:.0}", response.at);
            let title = title_of(response, self.source).unwrap_or_else(|| line.url.clone());
            let page = json!({ "id": self.page_count.to_string(), "url": line.url, "ts": ts, "title": title });
            writeln!(self.pages, "{page}").map_err(self.failed)?;
        } else {
            self.other_count += 1;
        }
        self.index.push(text).map_err(self.failed)
    }

    /// Copies a revisit's original. `line` is the revisit's own, which has the same key and digest.
    fn add_original(&mut self, original: &Original, line: IndexLine) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_originals, true) {
            self.package.start(&format!("archive/{}", self.originals_name))?;
        }
        let start = self.package.position();
        original.copy_to(&mut self.package)?;
        let line = IndexLine { time: archive::digits(original.at), url: original.url.clone(), ..line };
        self.index.push(line.at(&self.originals_name, &(start..self.package.position())).to_string())
    }

    fn finish(mut self, job: &JobView) -> io::Result<()> {
        self.package.add_index(self.index)?;
        self.package.start("pages/pages.jsonl")?;
        writeln!(self.package, "{}", json!({ "format": "json-pages-1.0", "id": "pages", "title": "All Pages" }))?;
        self.pages.rewind()?;
        io::copy(self.pages.get_mut(), &mut self.package)?;
        self.package.finish(&mask_keys(&job.source), job.as_of)
    }
}

fn header(response: &Archived, name: http::HeaderName) -> String {
    response.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into()).unwrap_or_default()
}

/// A page's title, if its start can be read and has one.
fn title_of(response: Archived, source: &Source) -> Option<String> {
    let content_type = header(&response, CONTENT_TYPE);
    let codings = Codings::parse(&header(&response, CONTENT_ENCODING)).ok()?;
    let mut start = Vec::new();
    codings.reader(response.body).ok()?.take(TITLE_SEARCH_BYTES).read_to_end(&mut start).ok()?;
    let hints = Hints { forced: source.fetch.forced_encoding(), content_type: &content_type, host: "" };
    Document::read(&charset::decode(&start, hints).0, false, source.fetch.limits()).ok()?.title
}
