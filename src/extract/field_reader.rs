//! Reading the fields of one page's items, with what only the whole page can tell.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::context::PageContext;
use super::field_column::{FieldColumn, PageParts};
use super::open_fields;
use super::select::Node;
use crate::model::failure::Failure;
use crate::model::omission::Omission;
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::parse::bounded::{CpuBudget, too_complex};
use crate::source::Field;

/// The time allowed for one field of one item. Nested items can each have all the rest searched, which needs a limit.
/// Ordinary pages take a hundredth of this.
const TIME_PER_FIELD: Duration = Duration::from_millis(1);
const TIME_PER_PAGE_BYTE: Duration = Duration::from_micros(3);
const ITEMS_PER_TIME_CHECK: usize = 16;

/// The fields that cannot be read, each with what is wrong.
pub type FieldErrors<'a> = Vec<(&'a Field, String)>;

/// Reads some fields from each item of one page, within a time limit.
pub struct FieldReader<'a> {
    parts: PageParts<'a>,
    context: &'a PageContext<'a>,
    items: &'a [Node<'a>],
    columns: Vec<FieldColumn<'a>>,
    /// The route that each detail page has been named with.
    detail_routes: HashMap<String, String>,
    allowance: CpuBudget,
    /// Time that has been granted for the page's size and its items, and not yet added to `allowance`.
    extra_time: Duration,
    items_read: usize,
}

impl<'a> FieldReader<'a> {
    /// `items` are all that will be read.
    pub fn new(fields: &'a [Field], items: &'a [Node<'a>], parts: PageParts<'a>) -> Self {
        let context = parts.context;
        Self {
            parts,
            context,
            items,
            columns: fields.iter().map(|field| FieldColumn::new(field, items, parts)).collect(),
            detail_routes: HashMap::new(),
            allowance: CpuBudget::new(context.source.fetch.limits()),
            extra_time: times(TIME_PER_PAGE_BYTE, context.text.len()),
            items_read: 0,
        }
    }

    /// Reads the rule's record from the item at this index: its declared fields, and any that the page names.
    pub fn read_record(&mut self, index: usize) -> Result<(Object, FieldErrors<'a>), Failure> {
        let (declared, mut errors) = self.read(index)?;
        let rule = self.parts.rule;
        let fields = open_fields::complete(declared, &self.items[index], self.parts);
        if let Some(detail) = &rule.detail
            && let Some(field) = rule.fields.iter().find(|field| field.name == detail.url)
            && let Err(why) = self.check_detail_route(fields.get(&detail.url).and_then(Value::as_str).unwrap_or(""))
        {
            errors.push((field, why));
        }
        Ok((fields, errors))
    }

    /// Reads the fields of the item at this index. It fails only if the page takes too long.
    pub fn read(&mut self, index: usize) -> Result<(Object, FieldErrors<'a>), Failure> {
        self.check_time()?;
        let mut fields = Object::new();
        let mut errors = Vec::new();
        for column in &mut self.columns {
            match column.read(index) {
                Ok(value) => {
                    fields.insert(column.field.name.clone(), value);
                }
                Err(why) => errors.push((column.field, why)),
            }
        }
        Ok((fields, errors))
    }

    /// Refuses detail URLs that differ only by fragment. A fragment is not sent to the server, so they would all give
    /// the same details.
    fn check_detail_route(&mut self, href: &str) -> Result<(), String> {
        let Some(route) = crate::model::url::fragment(href) else { return Ok(()) };
        let rule = self.parts.rule.detail.as_ref().map(|detail| detail.page.as_str());
        let Some(page) = self.context.resolve_for(href, rule).filter(|page| !page.has_route()) else { return Ok(()) };
        let is_listing = page == *self.context.url;
        let first_route = self.detail_routes.entry(page.into()).or_insert_with(|| route.into());
        if is_listing || first_route != route {
            let href = clip(href, 100);
            return Err(format!(
                "{href} differs from its page only after the #, so it cannot be fetched as a page of its own; remove \
                 `detail`, or for a #/ route give its rule `browser = true`"
            ));
        }
        Ok(())
    }

    fn check_time(&mut self) -> Result<(), Failure> {
        self.items_read += 1;
        self.extra_time += times(TIME_PER_FIELD, self.columns.len().max(1));
        if self.items_read.is_multiple_of(ITEMS_PER_TIME_CHECK)
            && self.allowance.is_spent_despite(std::mem::take(&mut self.extra_time))
        {
            return Err(too_complex(
                "its items take too long to read; check that `items` does not match elements inside each other",
            ));
        }
        Ok(())
    }

    /// Whether some field's URLs are told apart by their fragments.
    pub fn keeps_fragments(&self) -> bool {
        self.columns.iter().any(FieldColumn::has_kept_fragments)
    }

    /// The omissions for hidden values that were not read.
    pub fn omissions(&self) -> Vec<Omission> {
        self.columns.iter().flat_map(FieldColumn::omissions).collect()
    }
}

fn times(time: Duration, count: usize) -> Duration {
    time.saturating_mul(count.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use crate::extract::testing::read;

    #[test]
    fn a_value_that_some_items_show_is_switched_off_where_it_is_hidden() {
        let rule = "items = 'li'\nfields = { title = 'a', badge = { select = 'b', required = false } }";
        assert_eq!(read(rule, "<li><a>A</a><b hidden>Sale</b><li><a>B</a><b>Sale</b>").losses, "1 switched_off_value");
        assert_eq!(read(rule, "<li><a>A</a><b hidden>555</b><li><a>B</a><b hidden>556</b>").losses, "2 hidden_value");
        assert_eq!(read(rule, "<li><a>A</a><b>$5</b><li><a>B</a><b hidden>$7</b>").losses, "1 hidden_value");
        assert_eq!(read(rule, "<li><a>A</a><b>$5</b><li><a>B</a><b hidden>$0.00</b>").losses, "1 switched_off_value");
    }

    #[test]
    fn a_fragment_is_kept_where_it_tells_the_items_apart() {
        let rule = "items = 'a'\nfields.url = { select = '@href', type = 'url' }";
        for (hrefs, expected) in [
            ("/app#id=7", "app#id=7"),
            ("/app#item-1 /app#item-2 /other", "app#item-1 app#item-2 other"),
            ("#lamp #desk", "list/#lamp list/#desk"),
            ("/1#reviews /2#reviews", "1 2"),
            ("/1#position=1 /2#position=2 /1#position=3", "1 2"),
        ] {
            let links: Vec<_> = hrefs.split(' ').map(|href| format!("<a href='{href}'></a>")).collect();
            let records = read(rule, &links.concat()).records;
            let urls: Vec<_> = records.as_array().unwrap().iter().filter_map(|it| it["url"].as_str()).collect();
            assert_eq!(urls.join(" ").replace("http://shop.example/", ""), expected);
        }
    }

    #[test]
    fn detail_pages_that_differ_only_in_their_routes_are_refused() {
        let rule = "items = 'a'\nfields.url = { select = '@href', type = 'url' }\ndetail = { url = 'url', page = 'item' }\n\
                    [[page]]\nname = 'item'\nfields.about = 'p'";
        for html in
            ["<a href='#/1'></a>", "<a href='/app#/1'></a><a href='/app#/2'></a>", "<a href=/a#b></a><a href=/a#c></a>"]
        {
            assert!(read(rule, html).failure.unwrap().contains("only after the #"), "{html}");
        }
        assert_eq!(read(rule, "<a href='/p/1#/red'></a><a href='/p/2#/red'></a>").failure, None);
    }
}
