//! The requests of one try at a login: their cookies, on whichever sites they reach, and the guard on the password.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use url::Url;

use crate::fetch::browser::Subrequest;
use crate::fetch::{Jar, StoredCookie, site_of};
use crate::model::login::JarEntries;
use crate::model::redact::Redactor;
use crate::model::url::CanonicalUrl;

pub struct LoginTraffic {
    origin: url::Origin,
    pub passwords: Redactor,
    jars: Mutex<BTreeMap<String, Arc<Jar>>>,
    refused_origin: Mutex<Option<String>>,
}

impl LoginTraffic {
    pub fn new(login: &CanonicalUrl) -> Self {
        Self {
            origin: login.as_url().origin(),
            passwords: Redactor::default(),
            jars: Mutex::default(),
            refused_origin: Mutex::default(),
        }
    }

    pub fn jar_for(&self, url: &Url) -> Arc<Jar> {
        self.jars.lock().entry(site_of(url).into()).or_default().clone()
    }

    /// Takes what the jars hold, except anything in which a page has put the password, since it will be stored.
    pub fn jar_entries(&self) -> JarEntries {
        let entry = |StoredCookie { key, value }| {
            Some((key, value.filter(|value| !self.passwords.finds_secret_in(value.as_bytes()))?))
        };
        let jars = self.jars.lock();
        jars.iter()
            .map(|(site, jar)| (site.clone(), jar.take_unsaved().into_iter().filter_map(entry).collect()))
            .collect()
    }

    /// Whether the browser may send a request. It may not if that would take the password to another origin.
    pub fn allows(&self, request: &Subrequest) -> bool {
        let headers = request.headers.values().map(http::HeaderValue::as_bytes);
        let mut parts = headers.chain([request.url.as_str().as_bytes()]).chain(request.body.as_deref());
        if request.url.origin() == self.origin || !parts.any(|part| self.passwords.finds_secret_in(part)) {
            return true;
        }
        *self.refused_origin.lock() = Some(request.url.origin().ascii_serialization());
        false
    }

    /// An origin that [`Self::allows`] has kept the password from.
    pub fn refused_origin(&self) -> Option<String> {
        self.refused_origin.lock().take()
    }
}
