//! The cookie jar of one site.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cookie_store::{Cookie, CookieDomain};
use url::Url;

/// Browsers' limits.
const MAX_COOKIES: usize = 180;
const MAX_COOKIE_BYTES: usize = 4096;

/// A cookie as the store keeps it. No `value` means that it has been removed.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredCookie {
    /// Its domain, path and name.
    pub key: String,
    pub value: Option<String>,
}

/// The registrable domain of a URL's host: the widest group of hosts that can share a cookie.
pub fn site_of(url: &Url) -> &str {
    url.domain().and_then(psl::domain_str).or(url.host_str()).unwrap_or("")
}

#[derive(Default)]
pub struct Jar(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// Oldest first, each with its key.
    cookies: Vec<(String, Cookie<'static>)>,
    unsaved: HashSet<String>,
}

impl Jar {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The `Cookie` header for a request, which is empty if no cookie applies.
    pub fn header_for(&self, url: &Url) -> String {
        let contents = self.lock();
        let cookies = contents.cookies.iter().map(|(_, cookie)| cookie);
        let mut cookies: Vec<_> = cookies.filter(|cookie| cookie.matches(url) && !cookie.is_expired()).collect();
        cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value())).collect::<Vec<_>>().join("; ")
    }

    /// Those that a script on the page at `url` could read, each as a `Set-Cookie`.
    pub fn for_scripts(&self, url: &Url) -> Vec<String> {
        let contents = self.lock();
        let cookies = contents.cookies.iter().map(|(_, cookie)| cookie);
        let as_header = |cookie: &Cookie<'_>| {
            let domain = if let CookieDomain::Suffix(domain) = &cookie.domain {
                format!("; Domain={domain}")
            } else {
                String::new()
            };
            let secure = if cookie.secure() == Some(true) { "; Secure" } else { "" };
            format!("{}={}; Path={}{domain}{secure}", cookie.name(), cookie.value(), &*cookie.path)
        };
        cookies
            .filter(|cookie| cookie.matches(url) && !cookie.is_expired() && cookie.http_only() != Some(true))
            .map(as_header)
            .collect()
    }

    /// Takes in a `Set-Cookie` header. One that a browser would refuse is ignored, which gives `false`.
    pub fn accept(&self, header: &str, url: &Url) -> bool {
        let Some(mut cookie) = Cookie::parse(as_the_parser_needs(header), url).ok().map(Cookie::into_owned) else {
            return false;
        };
        if let CookieDomain::Suffix(domain) = &cookie.domain
            && domain.len() < site_of(url).len()
        {
            return false;
        }
        if let Some(host) = url.host_str().filter(|host| psl::suffix_str(host) == Some(host)) {
            cookie.domain = CookieDomain::HostOnly(host.into());
        }
        if header.len() <= MAX_COOKIE_BYTES {
            let key = format!("{} {} {}", String::from(&cookie.domain), &*cookie.path, cookie.name());
            let mut contents = self.lock();
            let changed = contents.put(key, Some(cookie).filter(|cookie| !cookie.is_expired()));
            contents.unsaved.extend(changed);
        }
        header.len() <= MAX_COOKIE_BYTES
    }

    /// Takes in what the store holds, except where this jar has something newer.
    pub fn load(&self, stored: Vec<StoredCookie>) {
        let mut contents = self.lock();
        for StoredCookie { key, value } in stored {
            if !contents.unsaved.contains(&key) {
                // One that no longer parses is as good as expired: the site will set it again.
                contents.put(key, value.and_then(|value| serde_json::from_str(&value).ok()));
            }
        }
    }

    /// The changes since the last call.
    pub fn take_unsaved(&self) -> Vec<StoredCookie> {
        let mut contents = self.lock();
        let unsaved = std::mem::take(&mut contents.unsaved);
        let value = |key: &str| {
            contents
                .cookies
                .iter()
                .find(|(held, _)| held == key)
                .and_then(|(_, cookie)| serde_json::to_string(cookie).ok())
        };
        // In the order that they were set, which is the order that they are sent in.
        let mut unsaved: Vec<_> = unsaved.into_iter().collect();
        unsaved.sort_by_key(|key| contents.cookies.iter().position(|(held, _)| held == key));
        unsaved.into_iter().map(|key| StoredCookie { value: value(&key), key }).collect()
    }
}

/// It would store `SameSite=None` as `Secure`, and it reads a date only if that ends in `GMT`.
fn as_the_parser_needs(header: &str) -> String {
    let mut parts = header.split(';');
    let mut kept = parts.next().unwrap_or("").to_owned();
    for attribute in parts.map(str::trim) {
        let name = attribute.split('=').next().unwrap_or("").trim().to_ascii_lowercase();
        let date = ["GMT+0000", "GMT", "UTC", "+0000", "-0000"].iter().find_map(|zone| attribute.strip_suffix(zone));
        match name.as_str() {
            "samesite" => {}
            "expires" if date.is_some() => kept.extend(["; ", date.unwrap_or("").trim_end(), " GMT"]),
            _ => kept.extend(["; ", attribute]),
        }
    }
    kept
}

impl Contents {
    /// Sets or removes a cookie, and returns the keys that changed.
    fn put(&mut self, key: String, cookie: Option<Cookie<'static>>) -> Vec<String> {
        let mut changed = vec![key.clone()];
        match (self.cookies.iter().position(|(held, _)| *held == key), cookie) {
            (Some(index), Some(cookie)) if self.cookies[index].1 != cookie => self.cookies[index].1 = cookie,
            (Some(index), None) => drop(self.cookies.remove(index)),
            (None, Some(cookie)) => self.cookies.push((key, cookie)),
            _ => changed.clear(),
        }
        if self.cookies.len() > MAX_COOKIES {
            let expired = self.cookies.iter().position(|(_, cookie)| cookie.is_expired());
            changed.push(self.cookies.remove(expired.unwrap_or(0)).0);
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn a_cookie_is_the_same_after_the_store_and_any_utc_date_ends_it() {
        let (jar, reloaded, url) = (Jar::default(), Jar::default(), url("http://shop.example/"));
        jar.accept("sid=1; SameSite=None", &url);
        reloaded.load(jar.take_unsaved());
        assert_eq!(reloaded.header_for(&url), "sid=1");
        reloaded.accept("sid=deleted; Expires=Thu, 01 Jan 1970 00:00:00 UTC", &url);
        assert_eq!(reloaded.header_for(&url), "");
    }

    #[test]
    fn cookies_go_only_where_a_browser_would_send_them() {
        let jar = Jar::default();
        for header in [
            "own=1",
            "wide=2; Domain=shop.co.uk; Path=/",
            "evil=3; Domain=co.uk",
            "tls=4; Secure",
            "other=5; Domain=b.example",
        ] {
            jar.accept(header, &url("https://www.shop.co.uk/a/b"));
        }
        assert_eq!(jar.header_for(&url("https://www.shop.co.uk/a/c")), "own=1; tls=4; wide=2");
        assert_eq!(jar.header_for(&url("http://www.shop.co.uk/a/c")), "own=1; wide=2");
        assert_eq!(jar.header_for(&url("https://api.shop.co.uk/")), "wide=2");
        assert_eq!(jar.header_for(&url("https://rival.co.uk/a/")), "");
    }

    #[test]
    fn changes_carry_over_to_another_jar() {
        let (first, second, site) = (Jar::default(), Jar::default(), url("http://h.example/"));
        first.accept("a=1", &site);
        first.accept("b=1", &site);
        second.load(first.take_unsaved());
        first.accept("a=2", &site);
        first.accept("b=; Max-Age=0", &site);
        second.load(first.take_unsaved());
        assert_eq!(second.header_for(&site), "a=2");
        first.accept("a=2", &site);
        assert!(first.take_unsaved().is_empty());
    }

    #[test]
    fn the_oldest_cookie_makes_room() {
        let (jar, site) = (Jar::default(), url("http://h.example/"));
        assert!((0..=MAX_COOKIES).all(|n| jar.accept(&format!("c{n}=1"), &site)));
        assert!(jar.header_for(&site).starts_with("c1=1; "));
    }
}
