//! What a page says of further pages, apart from the rule's `next`: in its markup, its JSON or its headers.

use super::listing::Listing;
use crate::model::request_data::{MorePages, PaginationState};
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;

/// All that one page says of the rest of its listing.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The strongest thing that it says about a next page.
    pub outlook: MorePages,
    /// How it says that, such as `a link to page 2`.
    pub what: String,
    /// The next page, if it names one.
    pub url: Option<CanonicalUrl>,
    /// The listing has at least so many pages.
    pub pages: Option<u64>,
    /// The listing has so many items.
    pub items: Option<u64>,
    /// The number that the page gives itself, if that is higher than its place in the listing.
    pub later_number: Option<u64>,
    /// The page gives itself the number 0.
    pub is_page_zero: bool,
}

impl Hints {
    pub(super) fn add(&mut self, outlook: MorePages, what: impl FnOnce() -> String) {
        if outlook > self.outlook {
            self.outlook = outlook;
            self.what = what();
        }
    }

    /// Adds a plain statement that there is more, or that there is not.
    pub(super) fn add_statement(&mut self, has_more: bool, what: impl FnOnce() -> String) {
        self.add(if has_more { MorePages::More } else { MorePages::End }, what);
    }

    pub(super) fn add_link(&mut self, outlook: MorePages, url: CanonicalUrl) {
        self.add(outlook, || format!("a link to {}", clip(url.as_str(), 150)));
        self.url.get_or_insert(url);
    }

    pub(super) fn add_page_count(&mut self, pages: u64, pagination: &PaginationState, what: impl FnOnce() -> String) {
        if let Some(own) = pagination.page_number() {
            self.add_statement(u64::from(own) < pages, what);
            self.pages = self.pages.max(Some(pages));
        }
    }
}

impl Listing<'_> {
    /// Gathers the hints from the page's HTML, its JSON and its headers.
    pub(super) fn hints(&self, pagination: &PaginationState) -> Hints {
        let mut hints = Hints::default();
        if let Some(root) = self.content.root() {
            self.add_html_hints(root, pagination, &mut hints);
        }
        self.add_json_hints(pagination, &mut hints);
        if self.while_holds() == Some(true) {
            hints.add_statement(true, || "what `while` asks for".into());
        }
        let Some(headers) = self.context.paging_headers else { return hints };
        let next = headers.next.as_ref().and_then(|href| self.context.resolve(href));
        if let Some(url) = next.filter(|url| !self.has_read(url, pagination)) {
            hints.add_link(MorePages::Link, url);
        }
        if let Some(pages) = headers.pages {
            hints.add_page_count(pages, pagination, || format!("a header that counts {pages} pages"));
        }
        if self.takes_every_item() {
            hints.items = headers.items.or(hints.items);
        }
        hints
    }

    /// Whether the rule takes all the items that the site counts. A JSONPath with a filter takes fewer.
    pub(super) fn takes_every_item(&self) -> bool {
        self.rule.items.as_ref().is_some_and(|items| !items.to_string().contains('?'))
    }
}
