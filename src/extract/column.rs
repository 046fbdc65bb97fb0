//! Facts about one field that depend on all the items of a page.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashSet;

use super::context::PageContext;
use super::select::{Node, TreeCache, flatten_arrays};
use crate::model::url::fragment;
use crate::source::Field;

/// The page-wide facts about one field. Each is worked out when it is first needed.
pub struct ColumnFacts<'a> {
    field: &'a Field,
    items: Rc<[Node<'a>]>,
    context: &'a PageContext<'a>,
    cache: &'a TreeCache,
    keeps_fragments: OnceCell<bool>,
    is_a_bare_flag: OnceCell<bool>,
}

impl<'a> ColumnFacts<'a> {
    pub fn new(field: &'a Field, items: Rc<[Node<'a>]>, context: &'a PageContext<'a>, cache: &'a TreeCache) -> Self {
        Self { field, items, context, cache, keeps_fragments: OnceCell::new(), is_a_bare_flag: OnceCell::new() }
    }

    /// Whether fragments are what tells its URLs apart, as in `/app#item-7`, here or earlier in the listing.
    pub fn keeps_fragments(&self) -> bool {
        let by_pagination = self.context.meta.pagination.as_ref().is_some_and(|pagination| pagination.keeps_fragments);
        *self.keeps_fragments.get_or_init(|| by_pagination || self.shares_pages())
    }

    /// Whether any value has kept its fragment for that reason.
    pub fn has_kept_fragments(&self) -> bool {
        self.keeps_fragments.get() == Some(&true)
    }

    /// Whether, on average, two or more of its URLs differ only by fragment. Otherwise a fragment is just an anchor.
    fn shares_pages(&self) -> bool {
        let hrefs = self.items.iter().flat_map(|item| {
            let matches = flatten_arrays(item.select(&self.field.select, true, self.cache).collect());
            matches.into_iter().filter_map(|node| node.href()).take(if self.field.is_list { usize::MAX } else { 1 })
        });
        let hrefs: HashSet<_> = hrefs.filter(|href| fragment(href).is_some()).collect();
        let pages: HashSet<_> = hrefs.iter().map(|href| href.split('#').next()).collect();
        !hrefs.is_empty() && hrefs.len() >= 2 * pages.len()
    }

    /// Whether the page writes the field's attribute without a value, as in `<p data-sold>`, and never as `=""`.
    pub fn is_a_bare_flag(&self) -> bool {
        *self.is_a_bare_flag.get_or_init(|| {
            let Some(name) = self.field.select.attribute() else { return false };
            let html = self.context.text.to_ascii_lowercase();
            let is_empty = |value: &str| {
                let value = value.trim_start().strip_prefix(['"', '\'']);
                value.is_some_and(|value| value.trim_start().starts_with(['"', '\'']))
            };
            !html.split(&format!("{}=", name.to_ascii_lowercase())).skip(1).any(is_empty)
        })
    }
}
