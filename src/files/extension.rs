//! What a file name's extension says about it.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::model::url::CanonicalUrl;

/// Extensions of documents, data, pictures, recordings and packages.
const DOCUMENTS: &str = "7z aac apk avi avif bib bin bmp bz2 csv deb dmg doc docx dwg eps epub exe flac geojson gif gpx \
                         gz heic ics iso jar jpeg jpg json jsonl kml kmz m4a m4v mkv mobi mov mp3 mp4 mpeg mpg msi odp \
                         ods odt ogg ogv opus parquet pdf png pps ppt pptx ps rar rpm rtf stl svg tar tex tgz tif tiff \
                         tsv txt wav webm webp whl wmv xls xlsb xlsm xlsx xml xz zip zst";
/// Extensions of programs on a server, which say nothing about what those send.
const SCRIPTS: &str = "action ashx asp aspx axd cfm cgi do jsf jsp php pl";
const PAGES: &str = "htm html shtml xhtml";
const TEXTS: &str = "bib css csv eps geojson ics js json jsonl md ps rtf tex tsv txt";
const MAY_BE_TEXT: &str = "bin gpx kml stl svg xml";
const MAX_BYTES: usize = 8;

const BY_MEDIA_TYPE: [(&str, &str); 32] = [
    ("application/epub+zip", "epub"),
    ("application/gzip", "gz"),
    ("application/json", "json"),
    ("application/msword", "doc"),
    ("application/pdf", "pdf"),
    ("application/rtf", "rtf"),
    ("application/vnd.ms-excel", "xls"),
    ("application/vnd.ms-powerpoint", "ppt"),
    ("application/vnd.oasis.opendocument.spreadsheet", "ods"),
    ("application/vnd.oasis.opendocument.text", "odt"),
    ("application/vnd.openxmlformats-officedocument.presentationml.presentation", "pptx"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"),
    ("application/xhtml+xml", "xhtml"),
    ("application/xml", "xml"),
    ("application/zip", "zip"),
    ("audio/mpeg", "mp3"),
    ("image/avif", "avif"),
    ("image/gif", "gif"),
    ("image/jpeg", "jpg"),
    ("image/png", "png"),
    ("image/svg+xml", "svg"),
    ("image/tiff", "tif"),
    ("image/webp", "webp"),
    ("text/calendar", "ics"),
    ("text/css", "css"),
    ("text/csv", "csv"),
    ("text/html", "html"),
    ("text/plain", "txt"),
    ("text/xml", "xml"),
    ("video/mp4", "mp4"),
    ("video/webm", "webm"),
];

/// A name's stem and its extension. The `2` of `v1.2` is no extension.
pub(super) fn split(name: &str) -> Option<(&str, &str)> {
    let (stem, extension) = name.rsplit_once('.')?;
    let is_extension = extension.len() <= MAX_BYTES
        && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && extension.bytes().any(|byte| byte.is_ascii_alphabetic());
    is_extension.then_some((stem, extension))
}

/// Whether a name says what kind of file it has.
pub(super) fn is_telling(name: &str) -> bool {
    split(name).is_some() && !is_among(name, SCRIPTS)
}

pub(super) fn of_media_type(media_type: &str) -> &'static str {
    BY_MEDIA_TYPE.iter().find(|(known, _)| *known == media_type).map_or("bin", |(_, extension)| extension)
}

/// Whether the name in a link shows that it is a file and no page, as `guide.pdf` does.
pub fn is_document(href: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| DOCUMENTS.split(' ').collect());
    let path = &href[..memchr::memchr2(b'?', b'#', href.as_bytes()).unwrap_or(href.len())];
    // A wiki's page about a file is named as in `File:Lamp.png`.
    let is_about_a_file = || path.rsplit('/').next().is_some_and(|name| name.contains(':'));
    split(path.trim_end()).is_some_and(|(_, own)| KNOWN.contains(&*own.to_ascii_lowercase())) && !is_about_a_file()
}

pub fn is_named_as_page(url: &CanonicalUrl) -> bool {
    is_among(url.path(), PAGES)
}

pub fn is_named_as_text(url: &CanonicalUrl) -> bool {
    is_among(url.path(), TEXTS)
}

/// Whether a URL's name promises a file that is neither text nor markup, such as a PDF or a picture.
pub fn is_named_as_binary(url: &CanonicalUrl) -> bool {
    is_document(url.path()) && !is_named_as_text(url) && !is_among(url.path(), MAY_BE_TEXT)
}

fn is_among(name: &str, extensions: &str) -> bool {
    split(name).is_some_and(|(_, own)| extensions.split(' ').any(|known| known.eq_ignore_ascii_case(own)))
}
