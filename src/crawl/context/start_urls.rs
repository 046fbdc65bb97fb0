//! A job's start URLs, indexed so that a page costs the same however many there are.

use foldhash::HashSet;

use crate::model::scope::Sites;
use crate::model::url::CanonicalUrl;
use crate::source::Source;

pub struct StartUrls {
    pub sites: Sites,
    urls: HashSet<CanonicalUrl>,
    paths: HashSet<String>,
}

impl StartUrls {
    pub fn of(source: &Source) -> Self {
        let urls = || source.start.iter().map(|start| &start.url);
        Self {
            sites: Sites::of(urls()),
            urls: urls().cloned().collect(),
            paths: urls().map(|url| url.path().into()).collect(),
        }
    }

    pub fn contains(&self, url: &CanonicalUrl) -> bool {
        self.urls.contains(url)
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.paths.contains(path)
    }
}
