//! What a request has cost, and the kinds of content and of URL by which costs are summed.

use std::time::Duration;

use serde::Serialize;

use super::url::CanonicalUrl;

/// The time and bytes that a request has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub time: Duration,
    /// The size of the body. If that was not downloaded, it is the size that the server announced.
    pub bytes: u64,
    pub class: Option<ContentClass>,
}

/// A broad kind of content, by which costs are summed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ContentClass {
    /// Pages, and the JSON and XML that stand in for them.
    Html,
    Asset,
    Document,
    Archive,
    Media,
}

const EXTENSIONS: [(ContentClass, &str); 4] = [
    (ContentClass::Asset, "avif bmp css eot gif ico jpeg jpg js map mjs otf png svg tif tiff ttf wasm webp woff woff2"),
    (ContentClass::Document, "csv doc docx epub odp ods odt pdf ppt pptx ps rtf txt xls xlsx"),
    (ContentClass::Archive, "7z apk bin bz2 deb dmg exe gz img iso jar msi rar rpm tar tgz xz zip zst"),
    (ContentClass::Media, "aac avi flac flv m4a m4v mkv mov mp3 mp4 mpeg mpg oga ogg ogv opus wav webm wmv"),
];

impl ContentClass {
    /// The class of a media type, or `None` for one that says nothing, such as `application/octet-stream`.
    pub fn of_type(essence: &str) -> Option<Self> {
        let has = |words: &[&str]| words.iter().any(|word| essence.contains(word));
        Some(match essence.split('/').next()? {
            "audio" | "video" => Self::Media,
            "image" | "font" => Self::Asset,
            _ if has(&["octet-stream"]) => return None,
            _ if has(&["css", "javascript", "wasm", "font"]) => Self::Asset,
            _ if has(&["document", "pdf", "msword", "ms-", "epub"]) => Self::Document,
            _ if has(&["html", "json", "xml"]) => Self::Html,
            _ if has(&["zip", "tar", "compressed", "rar", "zstd", "x-xz", "iso9660", "archive"]) => Self::Archive,
            _ => Self::Document,
        })
    }

    /// The class that a URL's extension suggests, for when its media type is not known.
    pub fn of_url(url: &CanonicalUrl) -> Self {
        let Some(extension) = extension(url) else { return Self::Html };
        for (class, extensions) in EXTENSIONS {
            if extensions.split(' ').any(|known| known == extension) {
                return class;
            }
        }
        Self::Html
    }
}

pub fn extension(url: &CanonicalUrl) -> Option<String> {
    let (_, extension) = url.path().rsplit('/').next()?.rsplit_once('.')?;
    (extension.len() <= 5 && extension.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then(|| extension.to_ascii_lowercase())
}

/// URLs that are likely to be made by the same code: those under one directory, or one page's with parameters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UrlFamily {
    pub host: String,
    /// The first segments of the path, at most two. A segment that holds a number is `None`.
    segments: Vec<Option<String>>,
    /// The first parameter's name, if the segments are its whole path.
    parameter: Option<String>,
}

impl UrlFamily {
    pub fn of(url: &CanonicalUrl) -> Self {
        let mut segments: Vec<_> = url.path().split('/').skip(1).collect();
        let parameter = url.query().split(['=', '&']).next().filter(|name| !name.is_empty() && segments.len() <= 2);
        segments.truncate((segments.len() - usize::from(parameter.is_none())).min(2));
        let literal = |segment: &str| (!segment.contains(|c: char| c.is_ascii_digit())).then(|| segment.into());
        Self {
            host: url.host().into(),
            segments: segments.into_iter().map(literal).collect(),
            parameter: parameter.map(String::from),
        }
    }

    /// A pattern for its URLs, or `None` if that would be its whole host.
    pub fn regex(&self) -> Option<String> {
        if self.segments.is_empty() {
            return None;
        }
        let segments: Vec<_> =
            self.segments.iter().map(|segment| segment.as_deref().map_or("[^/]*".into(), regex::escape)).collect();
        let end = match &self.parameter {
            Some(name) => format!(r"\?{}\b", regex::escape(name)),
            None => "/".into(),
        };
        Some(format!("//{}/{}{end}", regex::escape(&self.host), segments.join("/")))
    }
}

impl std::fmt::Display for UrlFamily {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        for segment in &self.segments {
            write!(f, "/{}", segment.as_deref().unwrap_or("*"))?;
        }
        match &self.parameter {
            Some(name) => write!(f, "?{name}=*"),
            None => f.write_str("/*"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::url::url;

    #[test]
    fn a_familys_pattern_matches_its_urls_and_never_a_whole_host() {
        let cases = [
            ("/a/b/c/d.html", "/a/b/*"),
            ("/cal?m=3&x=1", "/cal?m=*"),
            ("/2026/x.y/z?q=1", "/*/x.y/*"),
            ("/?p=2", "/?p=*"),
            ("/a", "/*"),
        ];
        for (path, name) in cases {
            let url = url(&format!("http://a.example{path}"));
            let family = UrlFamily::of(&url);
            assert_eq!(family.to_string(), format!("a.example{name}"));
            assert_eq!(
                family.regex().map(|pattern| regex::Regex::new(&pattern).unwrap().is_match(url.as_str())),
                (path != "/a").then_some(true)
            );
        }
    }
}
