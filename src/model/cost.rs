//! What a request has cost, and the kinds of content and of URL by which costs are summed.

use std::time::Duration;

use serde::Serialize;

use super::url::CanonicalUrl;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub time: Duration,
    /// For a body that was left on the server, what that announced.
    pub bytes: u64,
    pub class: Option<Class>,
}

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
pub enum Class {
    /// Pages, and the JSON and XML that stand in for them.
    Html,
    Asset,
    Document,
    Archive,
    Media,
}

const EXTENSIONS: [(Class, &str); 4] = [
    (Class::Asset, "avif bmp css eot gif ico jpeg jpg js map mjs otf png svg tif tiff ttf wasm webp woff woff2"),
    (Class::Document, "csv doc docx epub odp ods odt pdf ppt pptx ps rtf txt xls xlsx"),
    (Class::Archive, "7z apk bin bz2 deb dmg exe gz img iso jar msi rar rpm tar tgz xz zip zst"),
    (Class::Media, "aac avi flac flv m4a m4v mkv mov mp3 mp4 mpeg mpg oga ogg ogv opus wav webm wmv"),
];

impl Class {
    /// `None` for a type that says nothing.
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

    /// A guess, for a URL whose type is not known.
    pub fn of_url(url: &CanonicalUrl) -> Self {
        let found = extension(url)
            .and_then(|extension| EXTENSIONS.iter().find(|(_, all)| all.split(' ').any(|one| one == extension)));
        found.map_or(Self::Html, |&(class, _)| class)
    }
}

pub fn extension(url: &CanonicalUrl) -> Option<String> {
    let (_, extension) = url.path().rsplit('/').next()?.rsplit_once('.')?;
    (extension.len() <= 5 && extension.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then(|| extension.to_ascii_lowercase())
}

/// URLs that are likely to be made by the same code: those under one directory, or one page's with parameters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    pub host: String,
    /// At most two. `None` for one that holds a number.
    segments: Vec<Option<String>>,
    /// The first parameter's name, if the segments are its whole path.
    parameter: Option<String>,
}

impl Family {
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
        let segments = self.segments.iter().map(|segment| segment.as_deref().map_or("[^/]*".into(), regex::escape));
        let end = self.parameter.as_ref().map_or("/".into(), |name| format!(r"\?{}\b", regex::escape(name)));
        let path = segments.collect::<Vec<_>>().join("/");
        (!self.segments.is_empty()).then(|| format!("//{}/{path}{end}", regex::escape(&self.host)))
    }
}

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        self.segments.iter().try_for_each(|segment| write!(f, "/{}", segment.as_deref().unwrap_or("*")))?;
        f.write_str(&self.parameter.as_ref().map_or("/*".into(), |name| format!("?{name}=*")))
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
            let family = Family::of(&url);
            assert_eq!(family.to_string(), format!("a.example{name}"));
            assert_eq!(
                family.regex().map(|pattern| regex::Regex::new(&pattern).unwrap().is_match(url.as_str())),
                (path != "/a").then_some(true)
            );
        }
    }
}
