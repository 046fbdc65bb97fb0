//! Which URLs belong to a crawl.

use std::fmt;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Position;

use super::request_kind::RequestKind;
use super::url::CanonicalUrl;

/// A regular expression that can be stored and compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Pattern(Regex);

impl Pattern {
    pub fn matches(&self, url: &str) -> bool {
        self.0.is_match(url)
    }

    /// Whether it may match a text, and yet not match a longer one that holds that text.
    pub fn may_be_anchored(&self) -> bool {
        ["^", "$", r"\A", r"\z"].iter().any(|anchor| self.0.as_str().contains(anchor))
    }

    /// Where each match is.
    pub fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        self.0.find_iter(text).map(|found| found.range())
    }

    pub fn remove_from(&self, text: &str) -> String {
        self.0.replace_all(text, "").into()
    }

    /// The first group that takes part in the first match, or else the whole match.
    pub fn capture<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.locate(text).map(|(_, group)| &text[group])
    }

    /// Where the first match is, and where the part of it that [`Self::capture`] gives is.
    pub fn locate(&self, text: &str) -> Option<(Range<usize>, Range<usize>)> {
        let groups = self.0.captures(text)?;
        let whole = groups.get(0)?;
        Some((whole.range(), groups.iter().skip(1).flatten().next().unwrap_or(whole).range()))
    }
}

impl std::str::FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The last line of the error says what is wrong; the others quote the pattern.
        let explain = |error: regex::Error| {
            format!("not a regex: {}", error.to_string().lines().last().unwrap_or("").trim_start_matches("error: "))
        };
        Regex::new(text).map(Self).map_err(explain)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A directory on a host, under either scheme: `shop.example/docs/`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root(pub String);

impl Root {
    pub fn of_host(url: &CanonicalUrl) -> Self {
        Self(format!("{}/", url.host()))
    }

    pub fn of(url: &CanonicalUrl) -> Self {
        Self(format!("{}{}", url.host(), url.directory()))
    }
}

/// The text of each root that would cover a URL.
pub fn directories_above(url: &CanonicalUrl) -> impl Iterator<Item = &str> {
    let location = &url.as_url()[Position::BeforeHost..Position::AfterPath];
    location.bytes().enumerate().filter(|&(_, byte)| byte == b'/').map(|(at, _)| &location[..=at])
}

/// The directories that a crawl stays under when no `include` says otherwise.
#[derive(Clone, Debug, Default)]
pub struct Roots(HashSet<String>);

impl Roots {
    pub fn cover(&self, url: &CanonicalUrl) -> bool {
        directories_above(url).any(|directory| self.0.contains(directory))
    }
}

impl Extend<Root> for Roots {
    fn extend<I: IntoIterator<Item = Root>>(&mut self, roots: I) {
        self.0.extend(roots.into_iter().map(|root| root.0));
    }
}

/// Some URLs, indexed so that it is quick to tell whether another is on the site of any.
#[derive(Debug, Default)]
pub struct Sites(HashMap<String, Vec<CanonicalUrl>>);

impl Sites {
    pub fn of<'a>(urls: impl IntoIterator<Item = &'a CanonicalUrl>) -> Self {
        let mut sites = Self::default();
        let mut origins = HashSet::default();
        for url in urls.into_iter().filter(|url| origins.insert(url.origin())) {
            sites.0.entry(site_name(url).into()).or_default().push(url.clone());
        }
        sites
    }

    fn contains(&self, url: &CanonicalUrl) -> bool {
        self.0.get(site_name(url)).is_some_and(|homes| homes.iter().any(|home| same_site(home, url)))
    }
}

/// Whose links are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Follow {
    #[default]
    #[strum(to_string = "no links")]
    Nothing,
    #[strum(to_string = "links under the start URLs")]
    StartUrls,
    #[strum(to_string = "links under all seeds")]
    AllSeeds,
}

/// The user's limits on a crawl.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub follow: Follow,
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub strip_params: Vec<String>,
    pub max_depth: Option<u32>,
    pub max_pages: Option<u64>,
    pub follow_traps: bool,
}

/// Why a URL is out of scope.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScopeRejection {
    #[error("it matches --exclude '{0}'")]
    Excluded(String),
    #[error("it matches no --include")]
    NotIncluded,
    #[error("it is not under a start URL's directory; start from it, or widen the scope with --include")]
    Outside,
    #[error("it is not on a start URL's host; allow it with `include`")]
    OtherHost,
    #[error("this job follows no links; add --follow")]
    NotFollowing,
    #[error("it is deeper than --max-depth {0}")]
    TooDeep(u32),
}

impl Scope {
    /// Checks a URL against `exclude`, and then against `include` or, if there is none, the roots.
    pub fn contains(&self, roots: &Roots, url: &CanonicalUrl) -> Result<(), ScopeRejection> {
        self.not_excluded(url)?;
        if self.include.is_empty() {
            return if roots.cover(url) { Ok(()) } else { Err(ScopeRejection::Outside) };
        }
        let is_included = self.include.iter().any(|pattern| pattern.matches(url.as_str()));
        if is_included { Ok(()) } else { Err(ScopeRejection::NotIncluded) }
    }

    pub fn not_excluded(&self, url: &CanonicalUrl) -> Result<(), ScopeRejection> {
        match self.exclude.iter().find(|pattern| pattern.matches(url.as_str())) {
            Some(pattern) => Err(ScopeRejection::Excluded(pattern.to_string())),
            None => Ok(()),
        }
    }

    /// Whether any link is followed to this depth.
    pub fn reaches(&self, depth: u32) -> Result<(), ScopeRejection> {
        match self.max_depth {
            _ if self.follow == Follow::Nothing => Err(ScopeRejection::NotFollowing),
            Some(max) if depth > max => Err(ScopeRejection::TooDeep(max)),
            _ => Ok(()),
        }
    }

    /// Whether a request belongs in the job.
    pub fn admits(
        &self,
        roots: &Roots,
        url: &CanonicalUrl,
        kind: RequestKind,
        depth: u32,
    ) -> Result<(), ScopeRejection> {
        match kind {
            RequestKind::Start | RequestKind::Sitemap => Ok(()),
            RequestKind::Mapped if !self.include.is_empty() => self.contains(roots, url),
            RequestKind::Listed
            | RequestKind::Linked
            | RequestKind::Mapped
            | RequestKind::Requisite
            | RequestKind::File => self.not_excluded(url),
            RequestKind::Discovered => self.reaches(depth).and_then(|()| self.contains(roots, url)),
        }
    }

    /// Whether a rule may ask for a URL. `homes` are the start URLs, and `page` is the one that the rule is reading.
    pub fn admits_new_request(
        &self,
        roots: &Roots,
        homes: &Sites,
        page: Option<&CanonicalUrl>,
        url: &CanonicalUrl,
    ) -> Result<(), ScopeRejection> {
        self.not_excluded(url)?;
        let is_near =
            page.is_some_and(|page| same_site(page, url)) || homes.contains(url) || self.contains(roots, url).is_ok();
        if is_near { Ok(()) } else { Err(ScopeRejection::OtherHost) }
    }

    /// Whether a program may post a URL to a source whose seeds are `homes`. With none, `include` alone limits it.
    pub fn admits_submission(&self, homes: &Sites, url: &CanonicalUrl) -> Result<(), ScopeRejection> {
        if !self.include.is_empty() {
            self.contains(&Roots::default(), url)
        } else if homes.0.is_empty() {
            self.not_excluded(url)
        } else {
            self.admits_new_request(&Roots::default(), homes, None, url)
        }
    }

    /// Whether a redirect may be followed.
    pub fn admits_hop(
        &self,
        roots: &Roots,
        kind: RequestKind,
        from: &CanonicalUrl,
        to: &CanonicalUrl,
    ) -> Result<(), ScopeRejection> {
        match kind {
            RequestKind::Sitemap => Ok(()),
            RequestKind::Requisite | RequestKind::File => self.not_excluded(to),
            RequestKind::Start | RequestKind::Linked if same_site(from, to) => self.not_excluded(to),
            RequestKind::Listed | RequestKind::Mapped if self.include.is_empty() => self.not_excluded(to),
            _ => self.contains(roots, to),
        }
    }

    /// Whether a seed's directory is a root.
    pub fn is_rooted_at(&self, kind: RequestKind) -> bool {
        kind == RequestKind::Start || kind == RequestKind::Listed && self.follow == Follow::AllSeeds
    }

    /// The root to add when `seed` redirects to `to`: the same directory on its site's other host.
    pub fn root_for_hop(&self, kind: RequestKind, seed: &CanonicalUrl, to: &CanonicalUrl) -> Option<Root> {
        if !self.is_rooted_at(kind) || seed.host() == to.host() || !same_site(seed, to) {
            return None;
        }
        Some(Root(format!("{}{}", to.host(), seed.directory())))
    }

    /// The root to add when the page for `seed` turns out to be at `found`.
    ///
    /// # Errors
    /// A start URL that ends above its own directory has met a home or sign-in page. Adopting that
    /// would turn a crawl of one section into a crawl of the site.
    pub fn root_for_landing(
        &self,
        roots: &Roots,
        kind: RequestKind,
        seed: &CanonicalUrl,
        found: &CanonicalUrl,
    ) -> Result<Option<Root>, ScopeRejection> {
        if !self.is_rooted_at(kind) || !same_site(seed, found) || roots.cover(found) {
            return Ok(None);
        }
        // Some servers drop the slash of a directory.
        if seed.directory().strip_suffix('/') == Some(found.path()) {
            return Ok(None);
        }
        let has_moved_up = seed.directory() != found.directory() && seed.directory().starts_with(found.directory());
        if !has_moved_up {
            return Ok(Some(Root::of(found)));
        }
        if kind == RequestKind::Start && self.include.is_empty() && self.follow != Follow::Nothing {
            return Err(ScopeRejection::Outside);
        }
        Ok(None)
    }

    /// Whether this scope may take in links that `old` left out.
    pub fn may_exceed(&self, old: &Self) -> bool {
        self.follow > old.follow || self.follow != Follow::Nothing && self.loosens(old)
    }

    /// Whether any of its limits on links is looser than in `old`.
    pub fn loosens(&self, old: &Self) -> bool {
        let deeper = old.max_depth.is_some_and(|old| self.max_depth.is_none_or(|new| new > old));
        let includes_more = self.include.is_empty() != old.include.is_empty()
            || self.include.iter().any(|pattern| !old.include.contains(pattern));
        deeper || includes_more || self.excludes_less(old)
    }

    pub fn allows_more_pages(&self, old: &Self) -> bool {
        old.max_pages.is_some_and(|old| self.max_pages.is_none_or(|new| new > old))
    }

    pub fn excludes_less(&self, old: &Self) -> bool {
        old.exclude.iter().any(|pattern| !self.exclude.contains(pattern))
    }
}

/// Whether a move from one URL to the other stays on a site: to or from `www.`, or between schemes.
pub fn same_site(from: &CanonicalUrl, to: &CanonicalUrl) -> bool {
    if site_name(from) != site_name(to) {
        return false;
    }
    let from = from.as_url();
    let to = to.as_url();
    let only_the_port_differs =
        from.host_str() == to.host_str() && from.scheme() == to.scheme() && from.port() != to.port();
    !only_the_port_differs
}

/// A URL's host name, without `www.`.
fn site_name(url: &CanonicalUrl) -> &str {
    let name = url.as_url().host_str().unwrap_or("");
    name.strip_prefix("www.").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::url::url;

    fn following() -> (Scope, Roots) {
        let mut roots = Roots::default();
        roots.extend([Root::of(&url("https://h.example/docs/index.html"))]);
        (Scope { follow: Follow::StartUrls, ..Scope::default() }, roots)
    }

    #[test]
    fn by_default_a_crawl_stays_under_the_start_directory() {
        let (scope, roots) = following();
        for inside in ["https://h.example/docs/", "http://h.example/docs/a/b?c"] {
            assert_eq!(scope.contains(&roots, &url(inside)), Ok(()));
        }
        for outside in ["h.example/docs2/", "h.example/", "h.example:81/docs/", "h.example.evil.example/docs/"] {
            assert_eq!(scope.contains(&roots, &url(outside)), Err(ScopeRejection::Outside), "{outside}");
        }
    }

    #[test]
    fn exclude_beats_include_and_include_replaces_the_directory() {
        let (mut scope, roots) = following();
        scope.include = vec!["/blog/".parse().unwrap()];
        scope.exclude = vec![r"\.pdf$".parse().unwrap()];
        assert_eq!(scope.contains(&roots, &url("other.example/blog/a")), Ok(()));
        assert_eq!(scope.contains(&roots, &url("h.example/docs/a")), Err(ScopeRejection::NotIncluded));
        assert!(matches!(scope.contains(&roots, &url("h.example/blog/a.pdf")), Err(ScopeRejection::Excluded(_))));
    }

    #[test]
    fn a_start_url_may_move_within_its_site_but_not_upwards() {
        let (scope, roots) = following();
        let seed = url("https://h.example/docs/");
        let landing = |found| scope.root_for_landing(&roots, RequestKind::Start, &seed, &url(found));
        assert_eq!(landing("www.h.example/docs/"), Ok(Some(Root("www.h.example/docs/".into()))));
        assert_eq!(landing("h.example/v2/start"), Ok(Some(Root("h.example/v2/".into()))));
        assert_eq!(landing("h.example/docs/en/"), Ok(None));
        assert_eq!(landing("h.example/sign-in"), Err(ScopeRejection::Outside));
        assert!(scope.admits_hop(&roots, RequestKind::Start, &seed, &url("other.example/docs/")).is_err());
        assert!(scope.admits_hop(&roots, RequestKind::Listed, &seed, &url("other.example/")).is_ok());
    }

    #[test]
    fn a_url_may_be_posted_on_the_site_of_any_seed() {
        let seeds = ["https://a.example/x", "https://a.example/y", "https://www.b.example/", "https://a.example:81/"];
        let homes = Sites::of(&seeds.map(url));
        for (posted, is_admitted) in [
            ("http://www.a.example/z", true),
            ("https://a.example:81/z", true),
            ("https://b.example/", true),
            ("https://a.example:82/", false),
            ("https://shop.a.example/", false),
        ] {
            assert_eq!(Scope::default().admits_submission(&homes, &url(posted)).is_ok(), is_admitted, "{posted}");
        }
    }

    #[test]
    fn only_a_change_that_could_add_links_counts_as_wider() {
        let (old, _) = following();
        let limited = Scope { max_depth: Some(2), exclude: vec!["x".parse().unwrap()], ..old.clone() };
        assert!(old.may_exceed(&limited));
        assert!(!limited.may_exceed(&old));
        assert!(!old.may_exceed(&old));
        assert!(old.may_exceed(&Scope::default()));
        assert!(!Scope::default().may_exceed(&limited));
    }
}
