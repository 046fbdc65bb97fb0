//! The cookies.txt that browsers' extensions, curl and wget write.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use url::Url;

use super::{Jar, StoredCookie, site_of};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::parse::charset::{self, Hints};

const MAX_BYTES: u64 = 16 << 20;

pub struct CookieFile {
    /// Of its content. A file that has not changed must not undo what the site has set since.
    pub digest: Fingerprint,
    pub by_site: BTreeMap<String, Vec<StoredCookie>>,
}

impl CookieFile {
    /// No error quotes a line.
    pub fn read(path: &Path) -> Result<Self, String> {
        let (shown, read) = (
            path.display(),
            std::fs::File::open(path).and_then(|file| crate::parse::bounded::read_whole(file, MAX_BYTES)),
        );
        let bytes = read.map_err(|error| format!("cannot read {shown}: {error}"))?;
        let text = charset::decode(&bytes, Hints { forced: None, content_type: "", host: "" }).0;
        let (mut jars, mut found) = (BTreeMap::<String, Jar>::new(), 0);
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let line = line.trim_start().trim_start_matches("#HttpOnly_");
            if line.trim().is_empty() || line.starts_with('#') {
                continue;
            }
            let (url, header) = as_header(line).ok_or_else(|| {
                format!(
                    "{shown}, line {number}: not a cookie; export the file in Netscape format, with its seven columns"
                )
            })?;
            if !jars.entry(site_of(&url).into()).or_default().accept(&header, &url) {
                tracing::warn!(
                    "{shown}, line {number}: this cookie has no usable name or is over 4 KiB, and is left out"
                );
            }
            found += 1;
        }
        let by_site: BTreeMap<_, _> = jars.into_iter().map(|(site, jar)| (site, jar.take_unsaved())).collect();
        if found == 0 {
            return Err(format!("{shown} holds no cookies; sign in, and export it again"));
        } else if by_site.values().all(Vec::is_empty) {
            tracing::warn!("every cookie in {shown} has expired");
        }
        Ok(Self { digest: Fingerprint::of(&bytes), by_site })
    }
}

/// A line as the `Set-Cookie` that would have made it, with where that came from.
fn as_header(line: &str) -> Option<(Url, String)> {
    // Copying and pasting turns tabs into spaces.
    let columns: Vec<_> =
        if line.contains('\t') { line.split('\t').map(str::trim).collect() } else { line.split_whitespace().collect() };
    let [domain, has_subdomains, path, is_secure, expiry, name, value @ ..] = columns.as_slice() else { return None };
    let is_true =
        |flag: &str| ["false", "true"].iter().position(|word| flag.eq_ignore_ascii_case(word)).map(|index| index == 1);
    let (host, expiry) = (
        domain.trim_start_matches('.'),
        if expiry.is_empty() {
            0
        } else {
            expiry.rsplit_once('.').map_or(*expiry, |(seconds, _)| seconds).parse::<i64>().ok()?
        },
    );
    let url = Url::parse(&format!("https://{host}/")).ok()?;
    let attributes = [
        (is_true(has_subdomains)? && url.domain().is_some())
            .then(|| format!("; Domain={}", url.host_str().unwrap_or(host))),
        is_true(is_secure)?.then(|| "; Secure".into()),
        (expiry > 0).then(|| {
            format!("; Max-Age={}", (expiry - Timestamp::from(SystemTime::now()).0 / 1000).min(i32::MAX.into()))
        }),
    ];
    Some((
        url,
        format!(
            "{name}={}; Path={path}{}",
            value.join(" ").trim_end(),
            attributes.into_iter().flatten().collect::<String>()
        ),
    ))
}
