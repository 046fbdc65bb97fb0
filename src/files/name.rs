//! The path under which a URL is saved: its host, its directories and its name.
//!
//! A path is *plain* if it spells its URL exactly, in characters that mean the same on every file system. Any other gets
//! `~` and a hash of its request, and no plain name has a `~`. A file always has an extension and a directory never
//! does. So two requests cannot share a path, even where letter case is ignored.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::extension;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::parse::media::essence;

const MAX_DIRECTORIES: usize = 10;
const MAX_DIRECTORY_BYTES: usize = 64;
const MAX_STEM_BYTES: usize = 150;
/// Names that Windows keeps for devices, whatever follows a dot.
static DEVICE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)").expect("it is a valid regex"));
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?i)\bfilename(?:\*\s*=\s*[\w-]*'[\w-]*'(?<encoded>[^;\s]+)|\s*=\s*(?:"(?<quoted>[^"]*)"|(?<bare>[^;]+)))"#,
    )
    .expect("it is a valid regex")
});

/// What a response says about its name. It is used where the URL does not tell the kind of file.
#[derive(Clone, Copy)]
pub struct NameHints<'a> {
    pub content_disposition: &'a str,
    /// Where redirects have led.
    pub found_at: &'a CanonicalUrl,
    pub content_type: &'a str,
}

/// The path for what `url` has given. `request` is the identity of the request, and `beside_markdown` says that the
/// folder gets articles too.
pub fn download_name(url: &CanonicalUrl, request: Fingerprint, hints: NameHints<'_>, beside_markdown: bool) -> String {
    let own = last_segment(url);
    let is_own = extension::is_telling(&own);
    let name = if is_own { own } else { name_from(hints, &own) };
    let is_plain = is_own && !(beside_markdown && extension::split(&name).is_some_and(|(_, ending)| ending == "md"));
    path(url, request, &name, is_plain)
}

/// The path for a page's Markdown: its own name with `.md` added, or `index.md` for a directory.
pub fn markdown_name(url: &CanonicalUrl, request: Fingerprint) -> String {
    match last_segment(url).as_str() {
        "" => path(url, request, "index.md", true),
        name => path(url, request, &format!("{name}.md"), name != "index"),
    }
}

fn name_from(hints: NameHints<'_>, own: &str) -> String {
    let offered = [offered_name(hints.content_disposition), last_segment(hints.found_at)];
    if let Some(name) = offered.into_iter().find(|name| extension::is_telling(name)) {
        return name;
    }
    let stem = extension::split(own).map_or(own, |(stem, _)| stem);
    let ending = extension::of_media_type(&essence(hints.content_type).unwrap_or_default());
    format!("{}.{ending}", if stem.is_empty() { "index" } else { stem })
}

/// The name in a `Content-Disposition`, without any directories.
fn offered_name(header: &str) -> String {
    let all: Vec<_> = FILE_NAME.captures_iter(header).collect();
    let first = |group| all.iter().find_map(|found| found.name(group));
    let name = first("encoded").or(first("quoted")).or(first("bare")).map_or("", |name| name.as_str().trim());
    decode(name).rsplit(['/', '\\']).next().unwrap_or("").into()
}

fn last_segment(url: &CanonicalUrl) -> String {
    decode(url.path().rsplit('/').next().unwrap_or(""))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// `name` has an extension. `may_be_plain` says that it stands for the last part of this URL and of no other.
fn path(url: &CanonicalUrl, request: Fingerprint, name: &str, may_be_plain: bool) -> String {
    let mut is_plain =
        may_be_plain && url.as_url().query().is_none() && !url.has_route() && request == url.fingerprint();
    is_plain &= !url.path().contains('%');
    let mut keep = |exact: &str, safe: String| {
        is_plain &= safe == exact && !safe.contains(|c: char| c.is_ascii_uppercase());
        safe
    };

    let host = url.as_url().host_str().unwrap_or("");
    let mut parts = vec![keep(host, made_safe(host, MAX_STEM_BYTES))];
    // A port tells `http` from `https` too.
    if let Some(port) = url.as_url().port().or((url.as_url().scheme() == "http").then_some(80)) {
        parts[0] = format!("{}+{port}", parts[0]);
    }
    let directories: Vec<_> = url.directory().split_terminator('/').skip(1).collect();
    for directory in directories.iter().take(MAX_DIRECTORIES) {
        let safe = made_safe(&decode(directory), MAX_DIRECTORY_BYTES);
        parts.push(keep(directory, if extension::split(&safe).is_some() { safe + "_" } else { safe }));
    }
    let (stem, ending) = extension::split(name).unwrap_or((name, "bin"));
    let stem = keep(stem, made_safe(stem, MAX_STEM_BYTES));
    let ending = keep(ending, ending.into());

    if is_plain && directories.len() <= MAX_DIRECTORIES {
        parts.push(format!("{stem}.{ending}"));
    } else {
        let hash = data_encoding::BASE32_NOPAD.encode(&request.0[..8]).to_ascii_lowercase();
        // The two extensions of `a.tar.gz` stay together.
        let (stem, inner) = stem.strip_suffix(".tar").map_or((&*stem, ""), |stem| (stem, ".tar"));
        parts.push(format!("{stem}~{hash}{inner}.{ending}"));
    }
    parts.join("/")
}

/// One part of a path that is visible, names nothing special, and needs no quotes in a shell.
fn made_safe(text: &str, max_bytes: usize) -> String {
    let safe: String = text.chars().map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' }).collect();
    let safe = safe[..safe.floor_char_boundary(max_bytes)].trim_matches('.');
    if safe.is_empty() || safe.starts_with('-') || DEVICE.is_match(safe) { format!("_{safe}") } else { safe.into() }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::path::{Component, Path};

    use super::*;
    use crate::model::url::url;

    fn saved(address: &CanonicalUrl, content_disposition: &str, beside_markdown: bool) -> String {
        let hints = NameHints { content_disposition, found_at: address, content_type: "application/pdf" };
        download_name(address, address.fingerprint(), hints, beside_markdown)
    }

    fn without_hash(name: &str) -> String {
        Regex::new("~[a-z2-7]{13}").unwrap().replace(name, "~#").into()
    }

    #[test]
    fn a_download_keeps_a_name_that_can_be_recognised() {
        for (address, header, expected) in [
            ("https://a.example/v1.2/guide.pdf", "filename=other.pdf", "a.example/v1.2/guide.pdf"),
            ("http://a.example/guide.pdf", "", "a.example+80/guide.pdf"),
            ("https://a.example:81/Guide.PDF", "", "a.example+81/Guide~#.PDF"),
            ("https://a.example/src.tar.gz?v=2", "", "a.example/src~#.tar.gz"),
            ("https://a.example/été 1.pdf", "", "a.example/été_1~#.pdf"),
            ("https://a.example/get.php?id=7", "", "a.example/get~#.pdf"),
            ("https://a.example/a.pdf/", "", "a.example/a.pdf_/index~#.pdf"),
            ("https://a.example/get", "attachment; filename=\"../../a b.csv\"", "a.example/a_b~#.csv"),
            ("https://a.example/get", "inline; filename=e.csv; filename*=UTF-8''%C3%A9.csv", "a.example/é~#.csv"),
            ("https://a.example/..%2f..%2f.bashrc", "", "a.example/_.._~#.bashrc"),
            ("https://a.example/NUL/con.txt", "", "a.example/_NUL/_con~#.txt"),
        ] {
            assert_eq!(without_hash(&saved(&url(address), header, false)), expected);
        }
    }

    #[test]
    fn an_article_is_named_after_its_page() {
        for (path, expected) in [
            ("", "index.md"),
            ("a", "a.md"),
            ("a/", "a/index.md"),
            ("a.html", "a.html.md"),
            ("a/index", "a/index~#.md"),
        ] {
            let page = url(&format!("https://a.example/{path}"));
            assert_eq!(without_hash(&markdown_name(&page, page.fingerprint())), format!("a.example/{expected}"));
        }
    }

    #[test]
    fn no_two_requests_share_a_path_and_none_leaves_the_folder() {
        let long = "é".repeat(300);
        let pieces =
            ["/", "/", "a", "A", ".", "_", "~", "index", ".md", ".pdf", "%2F", "%5C", "%2e", "%00", "?", " ", &long];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut owners = HashMap::new();
        for _ in 0..4000 {
            let path: String = (0..rng.usize(..6)).map(|_| rng.choice(pieces).unwrap()).collect();
            let address = url(&format!("https://a.example/{path}"));
            let article = markdown_name(&address, address.fingerprint());
            for name in [saved(&address, "", true), article] {
                let parts: Vec<_> = Path::new(&name).components().collect();
                assert!(parts.iter().all(|part| matches!(part, Component::Normal(part) if part.len() < 255)), "{name}");
                assert!(!name.contains(['\\', '\0']), "{name}");
                let directories = name.match_indices('/').map(|(end, _)| (&name[..end], None));
                for (path, owner) in directories.chain([(&*name, Some(address.clone()))]) {
                    assert_eq!(*owners.entry(path.to_lowercase()).or_insert(owner.clone()), owner, "{name}");
                }
            }
        }
    }
}
