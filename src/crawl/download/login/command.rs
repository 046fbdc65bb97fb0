//! Signing in by the user's own command, which prints cookies or headers.

use std::collections::BTreeSet;

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::attempt::{LoginAttempt, failed};
use crate::crawl::context::{Credentials, SignInError};
use crate::fetch::{Cookie, CookieFile, cookie_pairs, site_of};
use crate::model::login::LoginFailureKind::{Unanswered, Unusable};
use crate::model::url::CanonicalUrl;
use crate::source::UserCommand;
use crate::subprocess::Subprocess;

/// What a command has printed.
#[derive(Debug, Default, PartialEq)]
struct Output {
    headers: HeaderMap,
    /// Cookies, each as a `Set-Cookie` header.
    cookies: Vec<Vec<u8>>,
    /// The lines that are in the format of cookies.txt.
    cookie_file: Vec<u8>,
}

pub async fn sign_in(attempt: &LoginAttempt<'_>, command: &UserCommand) -> Result<Credentials, SignInError> {
    let source = &attempt.context.source;
    let process = Subprocess::new("command", command, source.fetch.timeout).map_err(|why| failed(Unusable, why))?;
    let printed = process.output("cookies or headers").await.map_err(|why| failed(Unanswered, format!("its {why}")))?;
    let Output { headers, cookies, cookie_file } = parse(&printed).map_err(|why| failed(Unusable, why))?;

    // A cookie that names no domain is for the login's host, and for those of the start URLs on the same site.
    let origins: BTreeSet<_> = source.seed_urls().chain([&attempt.login.url]).map(CanonicalUrl::origin).collect();
    let urls = origins.into_iter().filter_map(|origin| Url::parse(origin).ok());
    for url in urls.filter(|url| site_of(url) == site_of(attempt.login.url.as_url())) {
        for cookie in cookies.iter().filter_map(|header| Cookie::parse(header, &url)) {
            attempt.traffic.jar_for(&url).set(cookie);
        }
    }
    let mut entries = attempt.traffic.jar_entries();
    if !cookie_file.is_empty() {
        let file =
            CookieFile::parse(&cookie_file, "its command's output".into()).map_err(|why| failed(Unusable, why))?;
        for (site, cookies) in file.by_site {
            entries.entry(site).or_default().extend(cookies.into_iter().filter_map(|it| Some((it.key, it.value?))));
        }
    }
    if headers.is_empty() && entries.values().all(Vec::is_empty) {
        return Err(failed(Unanswered, "its command printed no cookie or header that can be used"));
    }
    Ok(Credentials { entries, headers })
}

/// Reads a command's output. No error quotes it.
fn parse(printed: &[u8]) -> Result<Output, String> {
    let mut output = Output::default();
    let printed = printed.strip_prefix("\u{feff}".as_bytes()).unwrap_or(printed);
    for (number, line) in (1..).zip(printed.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)) {
        let name_length = line.iter().position(|byte| b":=".contains(byte)).unwrap_or(line.len());
        let (name, rest) = line.split_at(name_length);
        match (HeaderName::from_bytes(name), rest) {
            _ if line.split(|&byte| byte == b'\t').count() >= 6 => output.cookie_file.extend([line, b"\n"].concat()),
            _ if line.is_empty() || line.starts_with(b"#") => {}
            (Ok(_), [b'=', ..]) if has_attributes(line) => output.cookies.push(line.into()),
            (Ok(_), [b'=', ..]) => output.cookies.extend(cookie_pairs(line).map(Vec::from)),
            (Ok(name), [b':', value @ ..]) if name == COOKIE => {
                output.cookies.extend(cookie_pairs(value).map(Vec::from));
            }
            (Ok(name), [b':', value @ ..]) if name == SET_COOKIE => output.cookies.push(value.trim_ascii().into()),
            (Ok(name), [b':', value @ ..]) if let Ok(mut value) = HeaderValue::from_bytes(value.trim_ascii()) => {
                value.set_sensitive(true);
                output.headers.append(name, value);
            }
            _ => {
                return Err(format!(
                    "line {number} of its command's output is none of `Name: value`, `name=value` and a line of \
                     cookies.txt; print anything else to stderr"
                ));
            }
        }
    }
    Ok(output)
}

/// Whether a line is one cookie with its attributes, and not several cookies.
fn has_attributes(line: &[u8]) -> bool {
    let names = cookie_pairs(line).skip(1).filter_map(|pair| pair.split(|&byte| byte == b'=').next());
    let attributes = ["path", "domain", "expires", "max-age", "secure", "httponly", "samesite"];
    names.into_iter().any(|name| attributes.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes())))
}

#[test]
fn cookies_and_headers_are_read_in_each_spelling() {
    let printed = "# Netscape\r\nAuthorization: Bearer a=b\r\nCookie: a=1; b=2\nSet-Cookie: c=3; Path=/x\n\nd=4:5; e=5\n\
                   f=6; HttpOnly\n#HttpOnly_h.example\tFALSE\t/\tFALSE\t0\tg\t7";
    let Output { headers, cookies, cookie_file } = parse(printed.as_bytes()).unwrap();
    assert_eq!((headers.len(), headers["authorization"].as_bytes()), (1, &b"Bearer a=b"[..]));
    assert_eq!(cookies.join(&b'|'), b"a=1|b=2|c=3; Path=/x|d=4:5|e=5|f=6; HttpOnly");
    assert!(cookie_file.starts_with(b"#HttpOnly_h.example"));
    for bad in ["t0ken", "a=1\nSigned in: ok", r#"{"token": "t0ken"}"#] {
        let error = parse(bad.as_bytes()).unwrap_err();
        assert!(error.starts_with("line ") && !error.contains("t0ken"), "{error}");
    }
}
