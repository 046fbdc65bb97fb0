//! A source: all the settings of a job.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, ArchiveOrigin};
use super::fetch::{Fetch, Retry};
use super::login::Login;
use super::notify::{Channel, Notify, Route};
use super::range::UrlRange;
use super::rule::Rule;
use super::saved_files::Files;
use super::secret::{Proxy, Secret};
use super::watch::Watch;
use crate::model::address::Zone;
use crate::model::job::JobKind;
use crate::model::mask::OwnKeys;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, Payload, RequestData, RequestDataFields, RequestMeta};
use crate::model::schedule::Schedule;
use crate::model::scope::{Follow, Scope};
use crate::model::url::CanonicalUrl;
use crate::model::verdict::Verify;
use crate::parse::list::ListOptions;

/// All the settings of a job. They are stored with it, so that any worker can run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub start: Vec<StartUrl>,
    pub ranges: Vec<UrlRange>,
    pub sitemaps: Vec<CanonicalUrl>,
    /// The names, in records, of the columns that are kept from its lists.
    pub kept: Vec<String>,
    pub scope: Scope,
    pub fetch: Fetch,
    pub login: Option<Login>,
    pub retry: Retry,
    pub verify: Verify,
    pub rules: Vec<Rule>,
    pub schedule: Schedule,
    /// Set if the source is a monitor, whose jobs are cycles.
    pub watch: Option<Watch>,
    pub notify: Vec<Notify>,
    pub archive: Option<Archive>,
    pub files: Option<Files>,
    /// Set if the job is a re-extraction.
    pub origin: Option<ArchiveOrigin>,
}

// Its numbers are never NaN. With `Eq`, two `Arc`s of the same source are equal without a look at each start URL.
impl Eq for Source {}

/// A source with all that it takes to start a job of it unattended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub source: Source,
    pub inputs: Inputs,
}

/// The files that are read afresh for each job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    pub lists: Vec<(PathBuf, ListOptions)>,
    pub cookies: Option<PathBuf>,
}

impl Definition {
    /// Whether it has start URLs, sitemaps or lists. Without any, it is a queue for URLs that are posted to it.
    pub fn has_seeds(&self) -> bool {
        self.source.has_seeds() || !self.inputs.lists.is_empty()
    }
}

/// A start URL, with its options.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StartUrl {
    pub url: CanonicalUrl,
    pub name: Option<String>,
    /// Whether its failures, and those of the pages that its rules lead to, are only reported and do not degrade the
    /// job.
    pub is_optional: bool,
    pub payload: Option<Payload>,
}

impl From<CanonicalUrl> for StartUrl {
    fn from(url: CanonicalUrl) -> Self {
        Self { url, name: None, is_optional: false, payload: None }
    }
}

impl Source {
    pub fn job_kind(&self) -> JobKind {
        match (&self.origin, &self.watch) {
            (Some(_), _) => JobKind::Reextraction,
            (None, Some(_)) => JobKind::Cycle,
            (None, None) => JobKind::Crawl,
        }
    }

    /// Whether its job writes an archive, or reads one.
    pub fn has_archive(&self) -> bool {
        self.archive.is_some() || self.origin.is_some()
    }

    pub fn wants_requisites(&self) -> bool {
        self.archive.as_ref().is_some_and(|archive| archive.requisites)
    }

    /// Its start URLs and its sitemaps, and the template of each range.
    pub fn seed_urls(&self) -> impl Iterator<Item = &CanonicalUrl> {
        let starts = self.start.iter().map(|start| &start.url);
        starts.chain(self.ranges.iter().map(|range| &range.template)).chain(&self.sitemaps)
    }

    /// Whether it names anything to fetch, apart from its lists.
    pub fn has_seeds(&self) -> bool {
        self.seed_urls().next().is_some()
    }

    /// Whether its requests are meant to be signed in.
    pub fn has_credentials(&self) -> bool {
        self.login.is_some() || self.fetch.has_credentials()
    }

    /// The requests for its start URLs and its sitemaps. Those of its ranges are too many to be among them.
    pub fn seeds(&self) -> impl Iterator<Item = NewRequest> {
        let starts = self.start.iter().enumerate().map(|(index, start)| NewRequest {
            url: start.url.clone(),
            kind: RequestKind::Start,
            data: RequestDataFields { payload: start.payload.clone(), ..RequestDataFields::default() }.into(),
            meta: Some(Arc::new(RequestMeta {
                start: index.try_into().unwrap_or(RequestMeta::NO_START),
                ..RequestMeta::default()
            })),
        });
        starts.chain(self.sitemaps.iter().map(|url| NewRequest::plain(url.clone(), RequestKind::Sitemap)))
    }

    /// The request for its first start URL, or else for the first number of a range, or else for its first sitemap.
    pub fn first_seed(&self) -> Option<NewRequest> {
        let of_range = self.ranges.first().filter(|_| self.start.is_empty());
        of_range.and_then(|range| range.clone().requests(0).next()).or_else(|| self.seeds().next())
    }

    /// Lets it reach the hosts that the user has named and that are private now: those in it, and that of `page`.
    pub fn trust_private_hosts(&mut self, page: Option<&CanonicalUrl>, zone_of: impl Fn(&url::Url) -> Zone) {
        let urls = self.seed_urls().chain(self.login.iter().map(|login| &login.url)).chain(page);
        let hosts: std::collections::BTreeMap<_, _> = urls.map(|url| (url.host(), url.as_url())).collect();
        let private = hosts.into_iter().filter(|(_, url)| zone_of(url) != Zone::Public);
        self.fetch.private_starts = private.map(|(host, _)| host.into()).collect();
    }

    /// Adds to the list columns that are kept in records.
    pub fn keep(&mut self, columns: &[String]) {
        for name in columns {
            if !self.kept.contains(name) {
                self.kept.push(name.clone());
            }
        }
    }

    /// Whether it has a password that only a process which has read its file can know.
    pub fn has_unstored_secret(&self) -> bool {
        let mut secrets = self.routes().flat_map(|route| match &route.medium {
            Channel::Mail(mail) => std::slice::from_ref(&mail.server),
            Channel::Webhook(hook) => hook.secret.as_slice(),
            Channel::Command(command) => &command.arguments,
            Channel::Atom(_) => &[],
        });
        secrets.any(Secret::is_unstored) || self.has_unstored_fetch_secret()
    }

    /// Whether it has such a password for its proxy or its login.
    pub fn has_unstored_fetch_secret(&self) -> bool {
        self.login.as_ref().is_some_and(Login::has_unstored_password)
            || self.fetch.proxy.as_ref().is_some_and(Proxy::has_unstored_password)
    }

    /// The API keys that are written out in its start URLs and sitemaps.
    pub fn own_keys(&self) -> OwnKeys {
        let mut keys = OwnKeys::default();
        for url in self.seed_urls() {
            keys.add_url(url.as_str());
        }
        keys
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.notify.iter().flat_map(|notify| &notify.routes)
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    /// Whether its rules ask for further pages, other than details.
    pub fn has_own_links(&self) -> bool {
        self.rules.iter().any(|rule| self.asks_for_pages(rule))
    }

    /// Whether a rule asks for further pages, other than details that are joined.
    pub fn asks_for_pages(&self, rule: &Rule) -> bool {
        rule.next.is_some() || !rule.links.is_empty() || rule.handler.is_some() || self.hands_over_records(rule)
    }

    /// Whether a request of this kind, read by this rule, can lead to others, other than details that are joined.
    pub fn leads_on_from(&self, kind: RequestKind, rule: Option<&Rule>) -> bool {
        kind == RequestKind::Sitemap
            || self.scope.follow != Follow::Nothing
            || rule.is_some_and(|rule| self.asks_for_pages(rule))
            || self.wants_requisites()
            || self.files.is_some()
    }

    /// The rule that reads a request's page: the one that the request names, or else the one that matches its URL.
    pub fn rule_of(&self, url: &CanonicalUrl, data: &RequestData, meta: Option<&RequestMeta>) -> Option<&Rule> {
        let named = data.detail.as_ref().map(|detail| &detail.rule).or(meta.and_then(|meta| meta.rule.as_ref()));
        named.map_or_else(|| self.rule_for(url), |name| self.rule(name))
    }

    /// The fields that some destination's `where` has a condition on.
    pub fn filtered_fields(&self) -> impl Iterator<Item = &str> {
        let conditions = self.notify.iter().flat_map(|notify| notify.filter.iter().chain(notify.any.iter().flatten()));
        conditions.map(|condition| condition.field.as_str())
    }

    /// The first rule that matches a URL.
    pub fn rule_for(&self, url: &CanonicalUrl) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matches(url))
    }
}
