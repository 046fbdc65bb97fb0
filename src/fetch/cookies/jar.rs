//! The cookie jar of one site. It holds the site's local storage too, and its part of a login's session.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use http::HeaderMap;
use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::cookie::Cookie;
use super::syntax::name_of;
use crate::model::time::Timestamp;

/// Browsers' limit for a site. The cookies of the user's file do not count against it.
const MAX_COOKIES: usize = 180;

/// The key of the entry that says which session a jar has. No cookie's key starts with `#`.
const SESSION_KEY: &str = "#session";
const STORAGE_PREFIX: &str = "#storage ";

/// What a page's scripts keep for one origin, by name.
pub type LocalStorage = BTreeMap<String, String>;

/// A cookie, or another entry of a jar, as the store keeps it. No `value` means that it has been removed.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredCookie {
    /// A cookie's domain, path and name.
    pub key: String,
    pub value: Option<String>,
}

#[derive(Default)]
pub struct Jar(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// The cookies with their keys, oldest first.
    cookies: Vec<(String, Cookie)>,
    /// The entries that are not cookies, in their stored form.
    others: BTreeMap<String, String>,
    /// The headers of the session. They are never stored.
    session_headers: HeaderMap,
    /// The keys that have changed since the jar was last saved.
    unsaved: HashSet<String>,
}

impl Jar {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock()
    }

    pub fn count(&self) -> usize {
        self.lock().cookies.len()
    }

    pub fn has_cookies_for(&self, url: &Url) -> bool {
        self.lock().sent_to(url).next().is_some()
    }

    /// The `Cookie` header for a request, which is empty if no cookie applies.
    ///
    /// Among pairs of one name, the jar's replace those of the user's header, since the site has set them later.
    /// Those that a page's scripts have set replace both, unless the jar's is `HttpOnly`.
    pub fn header_for(&self, url: &Url, from_user: &[&[u8]], from_scripts: &[&[u8]]) -> Vec<u8> {
        let contents = self.lock();
        let mut cookies: Vec<_> = contents.sent_to(url).collect();
        cookies.sort_by_key(|cookie| Reverse(cookie.path_length()));
        let is_http_only_name =
            |pair: &[u8]| cookies.iter().any(|cookie| cookie.is_http_only && name_of(cookie.pair()) == name_of(pair));
        let from_scripts: Vec<_> = from_scripts.iter().copied().filter(|pair| !is_http_only_name(pair)).collect();
        let from_jar: Vec<_> = cookies.iter().map(|cookie| cookie.pair()).collect();

        let mut pairs = from_user.to_vec();
        for newer in [from_jar, from_scripts] {
            pairs.retain(|old| newer.iter().all(|new| name_of(new) != name_of(old)));
            pairs.extend(newer);
        }
        pairs.join(&b"; "[..])
    }

    /// The cookies that a script on the page at `url` may read, each as a `Set-Cookie` header.
    pub fn for_scripts(&self, url: &Url) -> Vec<Vec<u8>> {
        self.lock().sent_to(url).filter(|cookie| !cookie.is_http_only).map(Cookie::to_header).collect()
    }

    /// Stores a cookie from a server or from the user's file. An expired one removes the cookie with the same key.
    pub fn set(&self, cookie: Cookie) {
        self.lock().set(cookie);
    }

    /// Stores a cookie that a script has set, unless that would replace an `HttpOnly` one.
    pub fn set_from_script(&self, cookie: Cookie) {
        let mut contents = self.lock();
        if !contents.get(&cookie.key()).is_some_and(|held| held.is_http_only && !held.is_expired()) {
            contents.set(cookie);
        }
    }

    /// Loads cookies from the store, except where this jar has an unsaved change.
    pub fn load(&self, stored: Vec<StoredCookie>) {
        let mut contents = self.lock();
        for StoredCookie { key, value } in stored {
            if contents.unsaved.contains(&key) {
                continue;
            }
            match value {
                Some(value) if key.starts_with('#') => drop(contents.others.insert(key, value)),
                value => drop(contents.put(key, value.as_deref().and_then(Cookie::from_stored))),
            }
        }
    }

    pub fn storage(&self, url: &Url) -> LocalStorage {
        let prefix = storage_prefix(url);
        let contents = self.lock();
        let entries = contents.others.iter().filter_map(|(key, value)| {
            Some((serde_json::from_str(key.strip_prefix(&prefix)?).ok()?, serde_json::from_str(value).ok()?))
        });
        entries.collect()
    }

    /// Stores what a page has changed in its local storage. The rest may have been changed by another page meanwhile.
    pub fn update_storage(&self, url: &Url, before: &LocalStorage, after: &LocalStorage) {
        let mut contents = self.lock();
        for name in before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)) {
            let key = format!("{}{}", storage_prefix(url), serde_json::json!(name));
            contents.set_other(key, after.get(name).map(|value| serde_json::json!(value).to_string()));
        }
    }

    /// When the session that it has was made.
    pub fn session(&self) -> Option<Timestamp> {
        self.lock().session()
    }

    pub fn session_headers(&self) -> HeaderMap {
        self.lock().session_headers.clone()
    }

    /// Takes in a session, unless it has that one or a later one. The site may have changed its cookies since.
    pub fn adopt_session(&self, made_at: Timestamp, entries: &[(String, String)], headers: &HeaderMap) {
        let mut contents = self.lock();
        contents.session_headers.clone_from(headers);
        if contents.session() >= Some(made_at) {
            return;
        }
        for (key, value) in entries {
            if key.starts_with('#') {
                contents.set_other(key.clone(), Some(value.clone()));
            } else if let Some(cookie) = Cookie::from_stored(value) {
                contents.set(cookie);
            }
        }
        contents.set_other(SESSION_KEY.into(), Some(made_at.0.to_string()));
    }

    /// The changes since the last call, in the order in which the cookies were set and are sent.
    pub fn take_unsaved(&self) -> Vec<StoredCookie> {
        let mut contents = self.lock();
        let mut unsaved: Vec<_> = contents.unsaved.drain().collect();
        unsaved.sort_by_key(|key| contents.position(key));
        let as_stored = |key: String| {
            let cookie = contents.get(&key).map(|cookie| serde_json::json!(cookie).to_string());
            let value = cookie.or_else(|| contents.others.get(&key).cloned());
            StoredCookie { key, value }
        };
        unsaved.into_iter().map(as_stored).collect()
    }
}

fn storage_prefix(url: &Url) -> String {
    format!("{STORAGE_PREFIX}{} ", url.origin().ascii_serialization())
}

impl Contents {
    fn session(&self) -> Option<Timestamp> {
        self.others.get(SESSION_KEY)?.parse().ok().map(Timestamp)
    }

    fn set_other(&mut self, key: String, value: Option<String>) {
        match value {
            Some(value) => self.others.insert(key.clone(), value),
            None => self.others.remove(&key),
        };
        self.unsaved.insert(key);
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.cookies.iter().position(|(held, _)| held == key)
    }

    fn get(&self, key: &str) -> Option<&Cookie> {
        self.position(key).map(|index| &self.cookies[index].1)
    }

    fn sent_to(&self, url: &Url) -> impl Iterator<Item = &Cookie> {
        self.cookies.iter().map(|(_, cookie)| cookie).filter(move |cookie| cookie.is_sent_to(url))
    }

    fn set(&mut self, mut cookie: Cookie) {
        let key = cookie.key();
        cookie.is_imported |= self.get(&key).is_some_and(|held| held.is_imported);
        let live = if cookie.is_expired() { None } else { Some(cookie) };
        let changed = self.put(key, live);
        self.unsaved.extend(changed);
    }

    /// Sets or removes a cookie, and returns the keys that changed.
    fn put(&mut self, key: String, cookie: Option<Cookie>) -> Vec<String> {
        let mut changed = vec![key.clone()];
        match (self.position(&key), cookie) {
            (Some(index), Some(cookie)) if self.cookies[index].1 != cookie => self.cookies[index].1 = cookie,
            (Some(index), None) => drop(self.cookies.remove(index)),
            (None, Some(cookie)) => self.cookies.push((key, cookie)),
            _ => changed.clear(),
        }
        if let Some(evicted) = self.evict() {
            changed.push(evicted);
        }
        changed
    }

    /// Removes a cookie if there are too many, and gives its key.
    ///
    /// A session's cookie is often the oldest, and losing it would sign the user out. So expired cookies go first,
    /// and `HttpOnly` ones last.
    fn evict(&mut self) -> Option<String> {
        let from_site = || self.cookies.iter().enumerate().filter(|(_, (_, cookie))| !cookie.is_imported);
        if from_site().count() <= MAX_COOKIES {
            return None;
        }
        let (index, _) = from_site().min_by_key(|(_, (_, cookie))| (!cookie.is_expired(), cookie.is_http_only))?;
        Some(self.cookies.remove(index).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: &str = "http://h.example/";

    fn cookie(header: &str) -> Cookie {
        Cookie::parse(header.as_bytes(), &SITE.parse().unwrap()).unwrap()
    }

    fn sent(jar: &Jar, url: &str) -> String {
        String::from_utf8(jar.header_for(&url.parse().unwrap(), &[], &[])).unwrap()
    }

    #[test]
    fn cookies_go_only_where_a_browser_would_send_them() {
        let jar = Jar::default();
        let origin = "https://www.shop.co.uk/a/b".parse().unwrap();
        for header in [
            "own=1",
            "wide=2; Domain=.SHOP.co.uk; Path=/",
            "evil=3; Domain=co.uk",
            "tls=4; Secure",
            "other=5; Domain=b.example",
            "swiss=6; Path=/zürich",
        ] {
            if let Some(cookie) = Cookie::parse(header.as_bytes(), &origin) {
                jar.set(cookie);
            }
        }
        assert_eq!(sent(&jar, "https://www.shop.co.uk/a/c"), "own=1; tls=4; wide=2");
        assert_eq!(sent(&jar, "http://www.shop.co.uk/a/c"), "own=1; wide=2");
        assert_eq!(sent(&jar, "http://www.shop.co.uk/zürich"), "swiss=6; wide=2");
        assert_eq!(sent(&jar, "https://api.shop.co.uk/"), "wide=2");
        assert_eq!(sent(&jar, "https://rival.co.uk/a/"), "");
    }

    #[test]
    fn changes_carry_over_to_another_jar() {
        let first = Jar::default();
        let second = Jar::default();
        first.set(cookie("a=1"));
        first.set(cookie("b=1"));
        second.load(first.take_unsaved());
        first.set(cookie("a=2; SameSite=None"));
        first.set(cookie("b=; Max-Age=0"));
        second.load(first.take_unsaved());
        assert_eq!(sent(&second, SITE), "a=2");
        first.set(cookie("a=2"));
        assert!(first.take_unsaved().is_empty());
    }

    #[test]
    fn the_oldest_cookie_makes_room_unless_it_may_be_a_session() {
        let jar = Jar::default();
        let mut imported = cookie("mine=1");
        imported.is_imported = true;
        jar.set(imported);
        jar.set(cookie("mine=2"));
        jar.set(cookie("sid=1; HttpOnly"));
        for number in 0..MAX_COOKIES {
            jar.set(cookie(&format!("c{number}=1")));
        }
        assert!(sent(&jar, SITE).starts_with("mine=2; sid=1; c1=1; "));
    }

    #[test]
    fn a_script_can_neither_read_nor_replace_an_http_only_cookie() {
        let jar = Jar::default();
        let url = SITE.parse().unwrap();
        jar.set(cookie("sid=1; HttpOnly"));
        jar.set(cookie("theme=1"));
        assert_eq!(jar.for_scripts(&url), [b"theme=1; Path=/"]);
        assert_eq!(jar.header_for(&url, &[b"own=0", b"sid=0"], &[b"sid=2", b"theme=2"]), b"own=0; sid=1; theme=2");
        jar.set_from_script(cookie("sid=2"));
        jar.set_from_script(cookie("theme=2"));
        assert_eq!(sent(&jar, SITE), "sid=1; theme=2");
    }
}
