//! The inputs of a repair: the records that are known to be right, and pages as they are now.

use foldhash::HashSet;

use crate::extract::SamplePage;
use crate::model::request_data::Object;
use crate::source::{Rule, Source};

/// How many of a rule's pages a repair reads: of a listing, and of a rule that makes one record of each page.
const LISTING_PAGES: usize = 3;
const SINGLE_PAGES: usize = 12;

/// A record of the last verified job, or an item of a monitor's baseline.
pub struct KnownRecord {
    /// The page that it was on.
    pub url: String,
    pub rule: Option<String>,
    pub fields: Object,
}

/// A page, and the name of the rule that is to read it.
pub struct RulePage {
    pub rule: String,
    pub page: SamplePage,
}

/// The known records that have fields from one rule, each with the URL of the page that the rule read.
pub fn of_rule<'a>(rule: &Rule, source: &Source, known: &'a [KnownRecord]) -> Vec<(&'a str, &'a Object)> {
    let page_of = |record: &'a KnownRecord| {
        let own = source.rule(record.rule.as_deref()?)?;
        match &own.detail {
            _ if own.name == rule.name => Some(record.url.as_str()),
            Some(detail) if detail.page == rule.name => record.fields.get(&detail.url)?.as_str(),
            _ => None,
        }
    };
    known.iter().filter_map(|record| Some((page_of(record)?, &record.fields))).collect()
}

pub fn most_pages(rule: &Rule) -> usize {
    if rule.is_listing() { LISTING_PAGES } else { SINGLE_PAGES }
}

/// The pages of known records that a repair would like to see besides `at_hand`, each with its rule's name.
pub fn pages_to_try<'a>(source: &'a Source, known: &'a [KnownRecord], at_hand: &[RulePage]) -> Vec<(&'a str, &'a str)> {
    let mut wanted = Vec::new();
    for rule in source.rules.iter().filter(|rule| rule.handler.is_none()) {
        let mut seen: HashSet<_> =
            at_hand.iter().filter(|it| it.rule == rule.name).map(|it| it.page.url.as_str()).collect();
        let missing = most_pages(rule).saturating_sub(seen.len());
        let urls = of_rule(rule, source, known).into_iter().map(|(url, _)| url).filter(|url| seen.insert(url));
        wanted.extend(urls.take(missing).map(|url| (rule.name.as_str(), url)));
    }
    wanted
}
