//! Telling whether a response is a page, from its content type or its first bytes.

/// How a body should be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Html,
    Xhtml,
    /// The server did not say, so the first bytes decide.
    Unknown,
    Other,
}

/// How many bytes [`Media::sniff`] wants.
pub const SNIFF_BYTES: usize = 512;

impl Media {
    pub fn of(content_type: &str) -> Self {
        match essence(content_type).as_deref() {
            Some("text/html") => Self::Html,
            Some("application/xhtml+xml") => Self::Xhtml,
            None | Some("unknown/unknown" | "application/unknown" | "*/*") => Self::Unknown,
            Some(_) => Self::Other,
        }
    }

    /// Settles [`Media::Unknown`] by the WHATWG's patterns, and leaves the rest as they are.
    pub fn sniff(self, body: &[u8]) -> Self {
        const OPENERS: &[&str] = &[
            "!doctype html",
            "html",
            "head",
            "script",
            "iframe",
            "h1",
            "div",
            "font",
            "table",
            "a",
            "style",
            "title",
            "b",
            "body",
            "br",
            "p",
            "meta",
            "!--",
        ];
        let start = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body).trim_ascii_start();
        let opens = |name: &&str| {
            let found = start.strip_prefix(b"<").and_then(|tag| tag.split_at_checked(name.len()));
            found.is_some_and(|(found, after)| {
                found.eq_ignore_ascii_case(name.as_bytes())
                    && after.first().is_some_and(|b| *b == b'>' || b.is_ascii_whitespace())
            })
        };
        match self {
            Self::Unknown if OPENERS.iter().any(opens) => Self::Html,
            Self::Unknown => Self::Other,
            known => known,
        }
    }
}

/// Whether a body's first bytes show that it is no text, whatever its content type says.
pub fn is_binary(start: &[u8]) -> bool {
    start.starts_with(b"%PDF") || !super::compression::is_text(start)
}

/// The `type/subtype` of a `Content-Type`, in lower case.
pub fn essence(content_type: &str) -> Option<String> {
    // Of several, browsers take the last. A comma inside quotes separates nothing.
    let unquoted = content_type.split('"').next()?;
    let mut essences = unquoted.rsplit(',').filter_map(|value| value.split(';').next()).map(str::trim);
    essences.find(|essence| essence.contains('/')).map(str::to_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_untyped_body_is_sniffed() {
        assert_eq!(Media::of("Text/HTML; charset=x"), Media::Html);
        assert_eq!(Media::of("text/plain, text/html; name=\"a,b/c\""), Media::Html);
        assert_eq!(Media::of("").sniff(b"\n <!DOCTYPE HTML>"), Media::Html);
        assert_eq!(Media::of("").sniff(b"<application>"), Media::Other);
        assert_eq!(Media::of("text/plain").sniff(b"<html>"), Media::Other);
    }
}
