//! One page of a listing, as the other files of this folder see it.

use crate::extract::context::PageContext;
use crate::extract::parsed_page::ParsedPage;
use crate::model::request_data::{NewRequest, PagePurpose};
use crate::source::Rule;

/// A listing is followed through this many pages with nothing new, as when items shift or a cache is stale.
pub const MAX_STALE_PAGES: u32 = 3;

/// An API is followed through this many pages with no items, since some filter each page after cutting it.
pub const MAX_EMPTY_PAGES: u32 = 25;

/// One page of a listing, with what has been read from it.
pub struct Listing<'a> {
    pub rule: &'a Rule,
    pub context: &'a PageContext<'a>,
    pub content: &'a ParsedPage<'a>,
    /// The number of this page's items.
    pub count: u64,
    /// The number that the rule's `total` has found on this page.
    pub total: Option<u64>,
    pub is_total_rough: bool,
    /// The page proves that it has none.
    pub is_empty: bool,
    /// The next page that the rule's handler has named.
    pub handlers_next: Option<&'a str>,
}

/// Where the rule's `next` leads from one page.
pub enum NextStep {
    Request(NewRequest, PagePurpose),
    /// Paging cannot go on from this page, which fails for this reason.
    Broken(String),
    /// It fits something that works only in a browser, which is described here.
    Script(String),
    /// It leads to a page that has been read.
    AlreadyRead,
    /// The page says that there is none.
    End,
    /// It fits nothing.
    Missing,
}
