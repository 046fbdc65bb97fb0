//! Soft errors: pages that answer 200 but are not the page that was asked for.
//!
//! They are challenges, sign-in forms, error pages, and wherever a site redirects a URL that it no longer has.

use super::downloaded::{Download, ParsedBody};
use super::error_page;
use super::redirect_clue::FollowedRedirect;
use super::rules::pagination_of;
use crate::crawl::context::{JobContext, StartUrls};
use crate::extract::Extraction;
use crate::model::clue::RedirectTarget;
use crate::model::failure::{Failure, Reason};
use crate::model::request::RequestKind;
use crate::model::request_data::{Object, RequestMeta};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::page::Document;
use crate::source::{FieldType, Rule};

use crate::parse::block_page;
use crate::parse::media::Media;

const LANGUAGES: &str = "ar bg cs da de el en es et fi fr gb he hi hr hu id it ja ko lt lv nb nl no pl pt ro ru sk sl sr sv \
                         th tr uk us vi zh";
/// Language codes that may just as well name a section of a site.
const ALSO_SECTIONS: &str = "hr id it";
/// Query parameters that choose a page, so that one path serves many. Any that ends in `id` does too.
const PAGE_PARAMETERS: &str =
    "p page route title product item post article topic thread sku controller view option module";
/// The largest page that is taken for a mere redirect by meta refresh.
const MAX_REFRESH_PAGE_BYTES: usize = 2000;

/// How strongly a rule's result shows that a page is the real one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confidence {
    RuleFailed,
    None,
    /// The page has what the rule requires, which a vendor's interstitial could have too.
    RequirementsMet,
    Items,
}

impl Confidence {
    fn of(rule: &Rule, extraction: &Extraction) -> Self {
        let required: Vec<_> = rule.fields.iter().filter(|field| field.is_required).collect();
        let has_own_fields = required.len() > 1
            || required
                .iter()
                .any(|field| matches!(field.kind, FieldType::Integer | FieldType::Number | FieldType::Date));
        if rule.items.is_some() && !extraction.records.is_empty() {
            Self::Items
        } else if !rule.require.is_empty() || has_own_fields && !extraction.records.is_empty() {
            Self::RequirementsMet
        } else {
            Self::None
        }
    }
}

impl Download {
    /// Fails if the page is a soft error. That takes precedence over a failure of its rule, which it explains.
    pub(super) fn reject_soft_errors(
        &self,
        parsed: &ParsedBody<'_>,
        rule: Option<&Rule>,
        extracted: &Result<Option<Extraction>, Failure>,
        context: &JobContext,
    ) -> Result<(), Failure> {
        let ParsedBody { text, document, media, .. } = parsed;
        let extraction = extracted.as_ref().ok().and_then(Option::as_ref);
        let confidence = match (rule, extraction) {
            (Some(rule), Some(extraction)) => Confidence::of(rule, extraction),
            _ => Confidence::None,
        };
        let could_be_a_block =
            document.anchors <= block_page::MOST_LINKS || block_page::looks_like_sign_in(self.attempt.url().as_url());
        if *media != Media::Other && could_be_a_block {
            let confidence = if extracted.is_err() { Confidence::RuleFailed } else { confidence };
            if let Some(failure) = self.detect_block(text, confidence, context) {
                return Err(failure);
            }
        }
        let Some(rule) = rule else { return Ok(()) };
        if rule.gives_records()
            && let Some(failure) = self.detect_refresh_page(text, document, confidence)
        {
            return Err(failure);
        }
        if let Some(failure) = self.detect_error_page(rule, document.title.as_deref(), extraction, context) {
            return Err(failure);
        }
        Ok(())
    }

    /// Fails if a required page has no rule that is meant for it, since its record would be missing or wrong.
    pub(super) fn require_a_rule(&self, context: &JobContext, rule: Option<&Rule>) -> Result<(), Failure> {
        let request = &self.attempt.request;
        let url = self.attempt.url();
        let source = &context.source;
        let first = self.redirected_from(context);
        let is_detail = request.data.is_for_details() && pagination_of(&self.attempt).is_none();
        let meant = first.as_ref().and_then(|first| source.rule_for(first));
        let is_sent_to_a_listing = |first: &CanonicalUrl| {
            let listings = || source.rules.iter().filter(|rule| rule.is_listing()).flat_map(|rule| &rule.pattern);
            listings().any(|pattern| pattern.matches(url.as_str()) && !pattern.matches(first.as_str()))
                || first.path() != url.path() && is_start_page(&context.start_urls, url)
        };
        let is_wrong_page = |rule: &Rule| {
            let is_unmatched = rule.pattern.as_ref().is_some_and(|pattern| !pattern.matches(url.as_str()));
            let is_sent_home = rule.gives_records()
                && (!rule.is_listing() || is_detail)
                && first.as_ref().is_some_and(|first| is_home_of(first, url));
            if is_sent_home {
                return true;
            }
            if !is_detail {
                return !rule.gives_records() && meant.is_some_and(Rule::gives_records);
            }
            let has_own_check = rule.pattern.is_some() || !rule.require.is_empty();
            is_unmatched || !has_own_check && first.as_ref().is_some_and(is_sent_to_a_listing)
        };
        let is_required = is_detail
            || request.kind == RequestKind::Listed && !source.rules.is_empty()
            || request.kind > RequestKind::Discovered && meant.is_some();
        if !is_required || rule.is_some_and(|rule| !is_wrong_page(rule)) {
            return Ok(());
        }
        // Sitemaps lag behind their sites, and ranges have gaps.
        let is_a_gap = first.is_some() && RequestMeta::is_in_a_range(request.meta.as_deref());
        let reason = if request.kind == RequestKind::Mapped || is_a_gap { Reason::NotFound } else { Reason::NoRule };
        let why = if first.is_some() {
            format!("it redirects to {url}, which is not a page for its rule")
        } else {
            "no rule matches it".into()
        };
        Err(Failure::new(reason, why))
    }

    /// Whether the page stands for one thing, and its rule leaves it to holdfast to tell that it is the right page.
    fn lacks_own_check(&self, rule: &Rule) -> bool {
        let is_a_detail_page = self.attempt.request.data.is_for_details() && pagination_of(&self.attempt).is_none();
        let is_of_one_thing = !rule.is_listing() || rule.handler.is_some() || is_a_detail_page;
        rule.gives_records() && is_of_one_thing && rule.require.is_empty()
    }

    /// Detects a page whose path or title says that there is no such page, or that the site has failed.
    fn detect_error_page(
        &self,
        rule: &Rule,
        title: Option<&str>,
        extraction: Option<&Extraction>,
        context: &JobContext,
    ) -> Option<Failure> {
        if !self.lacks_own_check(rule) {
            return None;
        }
        let url = self.attempt.url();
        let first = self.redirected_from(context);
        let heading = extraction.and_then(|extraction| heading(rule, extraction));
        let failure = |reason, why| {
            Failure::new(reason, format!("{why}; if this is the right page, give the rule a `require` that it meets"))
        };
        if let Some(first) = &first
            && error_page::is_error_path(&self.redirect(first, heading.as_deref().or(title)))
        {
            return Some(failure(Reason::NotFound, format!("it redirects to {url}, an error page")));
        }
        title.into_iter().chain(heading.as_deref()).find_map(|title| {
            let reason = error_page::reason_for_title(title, url, first.is_some())?;
            Some(failure(reason, format!("its title is \"{}\", which looks like an error page", clip(title, 100))))
        })
    }

    /// Describes the redirect that led here, so that it can be judged beside the rule's other pages when the job ends.
    pub(super) fn redirect_clue(
        &self,
        rule: &Rule,
        title: Option<&str>,
        extraction: &Extraction,
        context: &JobContext,
    ) -> Option<RedirectTarget> {
        let is_required = self.attempt.request.kind > RequestKind::Discovered;
        let first = self.redirected_from(context)?;
        if !is_required || !self.lacks_own_check(rule) {
            return None;
        }
        self.redirect(&first, heading(rule, extraction).as_deref().or(title)).clue(&rule.name, extraction.layout?)
    }

    fn redirect<'a>(&'a self, from: &'a CanonicalUrl, heading: Option<&'a str>) -> FollowedRedirect<'a> {
        let is_temporary = self.attempt.has_temporary_redirect;
        FollowedRedirect { from, to: self.attempt.url(), is_temporary, heading: heading.unwrap_or("") }
    }

    /// Detects a page that only refreshes to another, which is how a static host redirects.
    fn detect_refresh_page(&self, html: &str, document: &Document<'_>, confidence: Confidence) -> Option<Failure> {
        let request = &self.attempt.request;
        let is_required = request.data.is_for_details() || request.kind == RequestKind::Listed;
        if !is_required || confidence != Confidence::None || html.len() > MAX_REFRESH_PAGE_BYTES || document.anchors > 1
        {
            return None;
        }
        let (refresh, _) = document.links(self.attempt.target(), encoding_rs::UTF_8);
        let to = refresh.filter(|to| to.path() != self.attempt.url().path())?;
        Some(Failure::new(
            Reason::NoRule,
            format!("it only refreshes to {}; crawl that URL instead", clip(to.as_str(), 200)),
        ))
    }

    /// Detects a challenge or a sign-in form. A sign-in page counts only where another page was asked for.
    pub(super) fn detect_block(&self, html: &str, confidence: Confidence, context: &JobContext) -> Option<Failure> {
        let url = self.attempt.url();
        let first = self.redirected_from(context);
        let challenge = |why| Failure::new(Reason::Challenge, why);
        match confidence {
            Confidence::Items => return None,
            Confidence::RequirementsMet if first.is_none() || !block_page::looks_like_sign_in(url.as_url()) => {
                return block_page::interstitial(html).map(challenge);
            }
            _ => {}
        }
        let is_unasked = !block_page::looks_like_sign_in(first.as_ref().unwrap_or(url).as_url());
        let is_suspect = first.is_some() || confidence == Confidence::RuleFailed || context.source.has_credentials();
        if is_unasked && is_suspect && block_page::is_sign_in(html, url.as_url()) {
            let subject = if first.is_some() {
                format!("it redirects to {}, which is", clip(url.as_str(), 200))
            } else {
                "it is".into()
            };
            let remedy = if context.source.login.is_some() {
                ""
            } else {
                "; give the source a [login], or fresh cookies or headers"
            };
            return Some(Failure::new(Reason::LoginRequired, format!("{subject} a sign-in form{remedy}")));
        }
        block_page::challenge(html).map(challenge)
    }
}

/// The page's heading, if its rule takes that.
fn heading(rule: &Rule, extraction: &Extraction) -> Option<String> {
    let field = rule.fields.iter().find(|field| !rule.is_listing() && field.select.as_str().contains("h1"))?;
    let fields: Object = serde_json::from_str(&extraction.records.first()?.fields).ok()?;
    fields.get(&field.name)?.as_str().map(String::from)
}

/// Whether `to` is the home page of the site on which `from` is some other page.
pub(super) fn is_home_of(from: &CanonicalUrl, to: &CanonicalUrl) -> bool {
    let site = |url: &'_ CanonicalUrl| url.host().trim_start_matches("www.").to_owned();
    let is_section = is_among(ALSO_SECTIONS, to.path().trim_matches('/')) && !from.path().starts_with(to.path());
    site(from) == site(to)
        && is_home(to)
        && !is_section
        && (!is_home(from) || !from.query().is_empty() && to.query().is_empty())
}

/// Whether two URLs are the same page. Their queries are ignored, unless that of `other` chooses the page.
fn is_start_page(starts: &StartUrls, url: &CanonicalUrl) -> bool {
    starts.contains(url) || starts.has_path(url.path()) && !names_a_page(url)
}

fn is_home(url: &CanonicalUrl) -> bool {
    is_root(url) && !names_a_page(url)
}

fn is_root(url: &CanonicalUrl) -> bool {
    let path = url.path().to_ascii_lowercase();
    let is_language = |segment: &&str| {
        let mut parts = segment.split(['-', '_']);
        parts.next().is_some_and(|language| is_among(LANGUAGES, language)) && parts.all(|region| region.len() == 2)
    };
    let mut segments = path.split('/').filter(|segment| !segment.is_empty()).skip_while(is_language);
    segments.all(is_index)
}

fn names_a_page(url: &CanonicalUrl) -> bool {
    url.as_url().query_pairs().any(|(name, value)| {
        let name = name.to_ascii_lowercase();
        (name.ends_with("id") && !is_among("sid invalid", &name) || is_among(PAGE_PARAMETERS, &name))
            && (name != "page" || value.parse::<u32>().is_err())
            && !is_index(value.rsplit('/').next().unwrap_or(""))
    })
}

fn is_index(name: &str) -> bool {
    is_among("index home default", name.split('.').next().unwrap_or(""))
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

#[test]
fn a_home_page_may_have_a_language_and_a_script_at_the_root_other_pages() {
    let url = |path: &str| CanonicalUrl::new(format!("http://a.example{path}").parse().unwrap(), &[]).unwrap();
    let is_home = |path: &str| is_home(&url(path));
    let start = vec![url("/list").into(), url("/").into()];
    let starts = StartUrls::of(&crate::source::Source { start, ..Default::default() });
    assert!(is_start_page(&starts, &url("/list?page=1")));
    assert!(!is_start_page(&starts, &url("/?p=123")));
    assert!(is_home_of(&url("/it/lamp"), &url("/it/")));
    assert!(!is_home_of(&url("/help-desk"), &url("/it/")));
    for home in
        ["/", "/en/", "/pt-BR/index.html", "/?lang=en", "/?invalid=1", "/Home/Index", "/index.php?route=common/home"]
    {
        assert!(is_home(home), "{home}");
    }
    for page in ["/en/lamp", "/?p=123", "/index.php?route=product&product_id=5", "/index.php/Lamp", "/tv"] {
        assert!(!is_home(page), "{page}");
    }
}
