//! The cookies.txt that browsers' extensions, curl and wget write.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::net::Ipv6Addr;
use std::path::Path;

use url::Url;

use super::cookie::Cookie;
use super::date;
use super::jar::{Jar, StoredCookie};
use super::syntax::site_of;
use crate::model::url::Fingerprint;
use crate::parse::user_text;

const MAX_BYTES: u64 = 16 << 20;
/// Several times what browsers keep. A jar is searched from end to end, so it must stay small.
const MAX_COOKIES_PER_SITE: usize = 1000;
const HTTP_ONLY: &[u8] = b"#HttpOnly_";

pub struct CookieFile {
    /// Its path, for messages.
    pub name: String,
    /// The digest of its content. It shows an unchanged file, which must not undo what the site has set since.
    pub digest: Fingerprint,
    /// The cookies that have not expired.
    pub by_site: BTreeMap<String, Vec<StoredCookie>>,
    expired_keys: HashSet<String>,
}

impl CookieFile {
    /// Reads a cookie file. No error quotes a line, since a line may hold a secret.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let bytes = std::fs::File::open(path)
            .and_then(|file| crate::parse::bounded::read_whole(file, MAX_BYTES))
            .map_err(|error| format!("cannot read {name}: {error}"))?;
        Self::parse(&bytes, name)
    }

    pub fn parse(bytes: &[u8], name: String) -> Result<Self, String> {
        let mut jars = BTreeMap::<String, Jar>::new();
        let mut expired_keys = HashSet::new();
        let mut bad_lines = Vec::new();
        let text = raw_text(bytes).map_err(|error| format!("cannot read {name}: {error}"))?;
        for (number, line) in (1..).zip(lines(&text)) {
            let line = line.trim_ascii_start();
            let http_only_line = line.strip_prefix(HTTP_ONLY);
            if line.is_empty() || line.starts_with(b"#") && http_only_line.is_none() {
                continue;
            }
            let Some((url, mut cookie)) = parse_line(http_only_line.unwrap_or(line)) else {
                bad_lines.push(number);
                continue;
            };
            cookie.is_http_only = http_only_line.is_some();
            cookie.is_imported = true;
            if cookie.is_expired() {
                expired_keys.insert(cookie.key());
            } else {
                let site = site_of(&url);
                let jar = jars.entry(site.into()).or_default();
                jar.set(cookie);
                if jar.count() > MAX_COOKIES_PER_SITE {
                    return Err(format!(
                        "{name} has over {MAX_COOKIES_PER_SITE} cookies for {site}; clear those, sign in, and export it again"
                    ));
                }
            }
        }

        let remedy = "export the file in Netscape format, with its seven columns";
        if jars.is_empty() && expired_keys.is_empty() {
            return Err(match bad_lines.first() {
                Some(number) => format!("{name}, line {number}: not a cookie; {remedy}"),
                None => format!("{name} holds no cookies; sign in, and export it again"),
            });
        }
        for number in bad_lines {
            tracing::warn!(topic = "cookies", "{name}, line {number}: not a cookie, so it is left out; {remedy}");
        }
        let by_site = jars.into_iter().map(|(site, jar)| (site, jar.take_unsaved())).collect();
        Ok(Self { name, digest: Fingerprint::of(bytes), by_site, expired_keys })
    }

    /// Whether all its cookies have expired, by the dates in the file.
    pub fn has_expired(&self) -> bool {
        self.by_site.is_empty()
    }

    /// Whether this cookie from the store is one of the file's expired ones, which the site has since renewed.
    pub fn is_renewed_by(&self, stored: &str) -> bool {
        Cookie::from_stored(stored)
            .is_some_and(|cookie| !cookie.is_expired() && self.expired_keys.contains(&cookie.key()))
    }
}

/// The file's bytes without a byte-order mark. Only UTF-16 is converted, since values must go back as they came.
fn raw_text(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    user_text::decode(bytes, None).read_to_end(&mut text)?;
    Ok(text)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.flat_map(|line| line.split(|&byte| byte == b'\r'))
}

/// Gives the line's cookie, and a URL of its host.
fn parse_line(line: &[u8]) -> Option<(Url, Cookie)> {
    let by_tabs: Vec<_> = line.split(|&byte| byte == b'\t').map(<[u8]>::trim_ascii).collect();
    // Copying and pasting turns tabs into spaces.
    let by_spaces: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|column| !column.is_empty()).collect();
    parse_columns(&by_tabs).or_else(|| parse_columns(&by_spaces))
}

fn parse_columns(columns: &[&[u8]]) -> Option<(Url, Cookie)> {
    let [domain, has_subdomains, path, is_secure, expiry, name, value @ ..] = columns else { return None };
    let domain = str::from_utf8(domain).ok()?.trim_start_matches('.');
    // curl writes an IPv6 address without brackets, and wget adds a port.
    let host = if domain.parse::<Ipv6Addr>().is_ok() { format!("[{domain}]") } else { domain.into() };
    let url = Url::parse(&format!("https://{}/", host.rsplit("://").next()?)).ok()?;

    let mut cookie = Cookie::new(name, value.join(&b' ').trim_ascii_end(), &url)?;
    cookie.set_path(path, &url);
    cookie.is_secure = parse_flag(is_secure)?;
    cookie.expires = parse_expiry(expiry);
    if parse_flag(has_subdomains)? {
        cookie = cookie.shared_with(url.host_str()?, &url)?;
    }
    Some((url, cookie))
}

fn parse_flag(column: &[u8]) -> Option<bool> {
    match column.to_ascii_lowercase().as_slice() {
        b"true" | b"yes" | b"1" => Some(true),
        b"false" | b"no" | b"0" | b"" => Some(false),
        _ => None,
    }
}

/// Reads the expiry column. Zero means a session cookie, and so does anything that is not a time.
fn parse_expiry(column: &[u8]) -> Option<i64> {
    let text = str::from_utf8(column).ok()?;
    let is_fraction = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
    let seconds = text.split_once('.').filter(|(_, rest)| is_fraction(rest)).map_or(text, |(whole, _)| whole);
    match seconds.parse::<i64>() {
        Ok(seconds) => (seconds > 0).then_some(seconds),
        Err(_) => date::parse(column).map(|time| time.0 / 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jar_of(file: &[u8]) -> Jar {
        let jar = Jar::default();
        for cookies in CookieFile::parse(file, "cookies.txt".into()).unwrap().by_site.into_values() {
            jar.load(cookies);
        }
        jar
    }

    fn sent(file: &[u8], url: &str) -> Vec<u8> {
        jar_of(file).header_for(&url.parse().unwrap(), &[], &[])
    }

    #[test]
    fn a_line_is_read_as_any_tool_writes_it() {
        for (line, url, pair) in [
            (".shop.example\tTRUE\t/\tTRUE\t4102444800\ta\tb c", "https://www.shop.example/", "a=b c"),
            ("shop.example\tFALSE\t/\tFALSE\t0\ta\tb", "https://www.shop.example/", ""),
            ("shop.example  false / False 4102444800.25 a b", "http://shop.example/", "a=b"),
            ("shop.example\t\t0\t/\t0 -1\ta\tb", "http://shop.example/", "a=b"),
            ("shop.example:8080\tFALSE\t/\tFALSE\t\ta", "http://shop.example:8080/", "a="),
            ("https://shop.example\tFALSE\t\tFALSE\tSession\t\tb", "http://shop.example/a/b", "b"),
            ("::1\tTRUE\t/\tFALSE\t99999999999999999999\ta\tb", "http://[::1]/", "a=b"),
            (".bücher.example\tTRUE\t/\tFALSE\t2.000.000.000\ta\tü", "http://bücher.example/", "a=ü"),
            ("shop.example\tFALSE\t/\tFALSE\t1000000000\ta\tb", "http://shop.example/", ""),
            ("shop.example\tFALSE\t/\tFALSE\t1 Jan 1999 00:00:00\ta\tb", "http://shop.example/", ""),
        ] {
            assert_eq!(sent(line.as_bytes(), url), pair.as_bytes(), "{line}");
        }
    }

    #[test]
    fn bytes_are_kept_unless_the_file_is_utf_16() {
        let line = "h.example\tFALSE\t/\tFALSE\t0\tcity\tZürich\r\n";
        let wide: Vec<_> = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [line.as_bytes(), format!("\u{feff}{line}").as_bytes(), &wide] {
            assert_eq!(sent(file, "http://h.example/"), "city=Zürich".as_bytes());
        }
        assert_eq!(sent(&encoding_rs::WINDOWS_1252.encode(line).0, "http://h.example/"), b"city=Z\xfcrich");
    }

    #[test]
    fn an_odd_line_costs_only_itself_and_a_marked_cookie_is_hidden_from_scripts() {
        let file = b"My cookies\n#HttpOnly_h.example\tFALSE\t/\tFALSE\t0\tsid\t1\n<bad>\tTRUE\t/\tFALSE\t0\tx\t1\n\
                     h.example\tFALSE\t/\tFALSE\t0\tnul\t\0\nh.example\tFALSE\t/\tFALSE\t0\ttheme\t2\nh.exa";
        assert_eq!(sent(file, "http://h.example/"), b"sid=1; theme=2");
        assert_eq!(jar_of(file).for_scripts(&"http://h.example/".parse().unwrap()), [b"theme=2; Path=/"]);
    }

    #[test]
    fn a_site_may_have_a_thousand_cookies_and_no_more() {
        let lines: Vec<_> = (0..=1000).map(|number| format!("h.example\tFALSE\t/\tFALSE\t0\tc{number}\ta")).collect();
        let error = |lines: &[String]| CookieFile::parse(lines.join("\n").as_bytes(), "c.txt".into()).err();
        assert_eq!(error(&lines[1..]), None);
        assert!(error(&lines).unwrap().starts_with("c.txt has over 1000 cookies for h.example"));
    }

    #[test]
    fn a_file_without_any_cookie_is_refused() {
        let error = |file: &[u8]| CookieFile::parse(file, "c.txt".into()).err().unwrap();
        assert!(error(b"# Netscape\r\nsid=1").starts_with("c.txt, line 2: not a cookie"));
        assert!(error(b"# Netscape\n").starts_with("c.txt holds no cookies"));
    }
}
