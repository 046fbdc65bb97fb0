//! Choosing a page's character encoding, in the order that browsers do.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};

use super::tokens::{Name, Token, Tokens};

/// How far to look for a `meta` charset. The standard asks for 1,024 bytes, but browsers honour one anywhere in the
/// head.
const DECLARATION_WINDOW: usize = 8192;
/// How far to look if the page is not valid UTF-8. Browsers read a page again when they meet a late declaration.
const LATE_DECLARATION_WINDOW: usize = 512 << 10;
const DETECTION_WINDOW: usize = 64 << 10;

/// What is known about a page's encoding before reading it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints<'a> {
    /// The user's own choice.
    pub forced: Option<&'static Encoding>,
    pub content_type: &'a str,
    pub host: &'a str,
}

/// Decodes by the first of: a byte-order mark, the user's choice, the header, the page's declaration, detection.
pub fn decode<'a>(body: &'a [u8], hints: Hints<'_>) -> (Cow<'a, str>, &'static Encoding) {
    let early = || declared(body, DECLARATION_WINDOW);
    let late = || if is_utf8(body) { Some(UTF_8) } else { declared(body, LATE_DECLARATION_WINDOW) };
    let named = hints.forced.or_else(|| charset_parameter(hints.content_type)).or_else(early).or_else(late);
    let (text, encoding, _) = named.unwrap_or_else(|| detected(body, hints.host)).decode(body);
    (text, encoding)
}

fn charset_parameter(value: &str) -> Option<&'static Encoding> {
    label_after(&value.to_ascii_lowercase(), "charset")
}

fn label_after(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_ascii_start().strip_prefix('=')?.trim_ascii_start();
    let label = value.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ',', ' ']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// Returns the encoding that a `meta` or an XML declaration names within the first `window` bytes.
pub(super) fn declared(body: &[u8], window: usize) -> Option<&'static Encoding> {
    // Any single-byte decoding keeps the markup, which is all that is read here.
    let (head, _) = WINDOWS_1252.decode_without_bom_handling(&body[..body.len().min(window)]);
    let in_meta = Tokens::new(&head, false).find_map(|token| match token {
        Token::Start(tag) if tag.name == Name::Meta => match tag.attribute("charset") {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes()),
            None if tag.attribute("http-equiv")?.eq_ignore_ascii_case("content-type") => {
                charset_parameter(tag.attribute("content")?)
            }
            None => None,
        },
        _ => None,
    });
    let encoding = in_meta.or_else(|| label_after(head.strip_prefix("<?xml")?.split_once('>')?.0, "encoding"))?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(if encoding == X_USER_DEFINED { WINDOWS_1252 } else { encoding.output_encoding() })
}

/// Returns a feed's encoding, if its bytes or its XML declaration show it.
///
/// Those are more reliable than a server's default header, or a `meta` inside one of its entries.
pub fn of_feed(body: &[u8]) -> Option<&'static Encoding> {
    if is_utf8(body) {
        return Some(UTF_8);
    }
    let first_tag_end = memchr::memchr(b'>', body)? + 1;
    declared(body, first_tag_end).filter(|&encoding| encoding != UTF_8)
}

fn is_utf8(body: &[u8]) -> bool {
    Encoding::utf8_valid_up_to(body) == body.len()
}

fn detected(body: &[u8], host: &str) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(body).saturating_sub(2);
    let end = body.len().min(start + DETECTION_WINDOW);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&body[start..end], end == body.len());
    let top_level = host.rsplit('.').next().filter(|label| label.bytes().all(|b| b.is_ascii_lowercase()));
    detector.guess(top_level.map(str::as_bytes), Utf8Detection::Allow)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, KOI8_R, UTF_16LE, WINDOWS_1251};

    use super::*;

    fn encoding_of(body: &[u8], content_type: &str) -> &'static Encoding {
        decode(body, Hints { content_type, ..Hints::default() }).1
    }

    #[test]
    fn each_source_outranks_the_next() {
        let meta = b"<meta http-equiv=Content-Type content='text/html; charset=koi8-r'>";
        assert_eq!(encoding_of(meta, "text/html"), KOI8_R);
        assert_eq!(encoding_of(meta, "text/html; Charset=\"GBK\""), GBK);
        let forced = Hints { forced: Some(WINDOWS_1251), content_type: "text/html;charset=gbk", host: "" };
        assert_eq!(decode(meta, forced).1, WINDOWS_1251);
        assert_eq!(decode(b"\xff\xfea\0", forced), ("a".into(), UTF_16LE));
    }

    #[test]
    fn a_feed_is_not_taken_at_the_word_of_its_entries() {
        assert_eq!(of_feed("<rss>é<![CDATA[<meta charset=koi8-r>]]>".as_bytes()), Some(UTF_8));
        assert_eq!(of_feed(b"<?xml version='1.0' encoding='gbk'?><rss>\xe9<meta charset=koi8-r>"), Some(GBK));
        assert_eq!(of_feed(b"<?xml version='1.0' encoding='utf-8'?><rss>\xe9"), None);
    }

    #[test]
    fn declarations_are_read_where_a_browser_would() {
        assert_eq!(encoding_of(b"<!-- <meta charset=gbk> --><meta charset=koi8-r>", ""), KOI8_R);
        assert_eq!(encoding_of(b"<?xml version='1.0' encoding='windows-1251'?><html>", ""), WINDOWS_1251);
        assert_eq!(encoding_of(&[&[b' '; 12_000][..], b"<meta charset=koi8-r>caf\xe9"].concat(), ""), KOI8_R);
        assert_eq!(encoding_of(b"<meta charset=utf-16>", "text/html; charset=nonsense"), UTF_8);
    }
}
