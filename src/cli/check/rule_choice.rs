//! Finding the rule that a crawl would use for a URL, when rules send pages to each other by name.

use crate::crawl::Inspector;
use crate::model::request::RequestKind;
use crate::model::request_data::NewRequest;
use crate::model::url::CanonicalUrl;
use crate::source::{Rule, Source};

/// The rules that could read a URL. There is one if the URL alone decides.
pub fn candidates<'a>(source: &'a Source, url: &CanonicalUrl) -> Vec<&'a Rule> {
    let matching = source.rule_for(url);
    // A further page of a start URL's listing differs only in its query.
    let is_a_start_page = source.start.iter().any(|start| {
        start.url.origin() == url.origin() && start.url.path() == url.path() && !url.has_route() && url.path() != "/"
    });
    if matching.is_some_and(|rule| rule.pattern.is_some() || is_a_start_page) {
        return matching.into_iter().collect();
    }
    matching.into_iter().chain(source.rules.iter().filter(|rule| rule.is_named_only)).collect()
}

/// The request for `url` that the source's first start page makes, if it makes one.
pub async fn request_from_start_page(inspector: &Inspector, source: &Source, url: &CanonicalUrl) -> Option<NewRequest> {
    let start = source.seeds().find(|seed| seed.kind == RequestKind::Start)?;
    let page = inspector.read(inspector.fetch(start).await.ok()?).result.ok()?;
    let details = page.records.into_iter().filter_map(|record| record.detail);
    details.chain(page.new_requests).find(|request| request.url == *url)
}

/// Says why the rule for a URL cannot be known.
pub fn explain_doubt(url: &CanonicalUrl, candidates: &[&Rule]) -> String {
    let names: Vec<_> = candidates.iter().map(|rule| format!("`{}`", rule.name)).collect();
    format!(
        "cannot know which rule a crawl would use for {url}: that depends on the link that leads there, and it could \
         be {}; name one with --rule, or give each rule a `match`",
        names.join(" or ")
    )
}
