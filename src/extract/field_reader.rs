//! Reading the fields of one page's items, with what only the whole page can tell.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Duration;

use serde_json::Value;

use super::column::ColumnFacts;
use super::context::PageContext;
use super::field;
use super::number::NumberContext;
use super::select::{Node, TreeCache};
use super::value::ValueReader;
use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::parse::bounded::{CpuBudget, too_complex};
use crate::source::{Field, Rule};

/// The time allowed for one field of one item. Nested items can each have all the rest searched, which needs a limit.
/// Ordinary pages take a hundredth of this.
const TIME_PER_FIELD: Duration = Duration::from_millis(1);
const TIME_PER_PAGE_BYTE: Duration = Duration::from_micros(3);
const ITEMS_PER_TIME_CHECK: usize = 16;

/// The fields that cannot be read, each with what is wrong.
pub type FieldErrors<'a> = Vec<(&'a Field, String)>;

/// Reads a rule's fields from each item of one page, within a time limit.
pub struct FieldReader<'a> {
    rule: &'a Rule,
    context: &'a PageContext<'a>,
    cache: &'a TreeCache,
    /// One for each of the rule's fields.
    columns: Vec<Column<'a>>,
    /// The route that each detail page has been named with.
    detail_routes: HashMap<String, String>,
    allowance: CpuBudget,
    /// Time that has been granted for the page's size and its items, and not yet added to `allowance`.
    extra_time: Duration,
    items_read: usize,
}

/// What is known about one field, over all items.
struct Column<'a> {
    numbers: NumberContext<'a>,
    facts: ColumnFacts<'a>,
    /// Hashes of the values that items have shown for it, if it is optional.
    shown: foldhash::HashSet<u64>,
    /// The values that were passed over because they are hidden.
    hidden: Vec<Value>,
}

impl<'a> FieldReader<'a> {
    /// `items` are all that will be read, and `language` is the one that the page declares.
    pub fn new(
        rule: &'a Rule,
        items: &'a [Node<'a>],
        language: Option<&str>,
        context: &'a PageContext<'a>,
        cache: &'a TreeCache,
    ) -> Self {
        let column = |field| Column {
            numbers: NumberContext::new(language.map(String::from), move || field::texts(field, items, cache)),
            facts: ColumnFacts::new(field, items, context, cache),
            shown: foldhash::HashSet::default(),
            hidden: Vec::new(),
        };
        Self {
            rule,
            context,
            cache,
            columns: rule.fields.iter().map(column).collect(),
            detail_routes: HashMap::new(),
            allowance: CpuBudget::new(context.source.fetch.limits()),
            extra_time: times(TIME_PER_PAGE_BYTE, context.text.len()),
            items_read: 0,
        }
    }

    /// Reads one item. It fails only if the page takes too long.
    pub fn read(&mut self, item: &Node<'_>) -> Result<(Object, FieldErrors<'a>), Failure> {
        self.check_time()?;
        let mut fields = Object::new();
        let mut errors = Vec::new();
        for (index, field) in self.rule.fields.iter().enumerate() {
            match self.read_field(index, item) {
                Ok(value) => {
                    fields.insert(field.name.clone(), value);
                }
                Err(why) => errors.push((field, why)),
            }
        }
        Ok((fields, errors))
    }

    fn read_field(&mut self, index: usize, item: &Node<'_>) -> Result<Value, String> {
        let field = &self.rule.fields[index];
        let column = &mut self.columns[index];
        let reader = ValueReader { field, context: self.context, numbers: &column.numbers, column: &column.facts };
        let mut matches = field::read(&reader, item, field.hidden.or(self.rule.hidden), self.cache)?;
        let hidden_values = std::mem::take(&mut matches.hidden_values);
        let value = matches.into_value(field)?;
        column.hidden.extend(hidden_values);
        if !field.is_required && !field.is_list {
            column.shown.insert(column.shown.hasher().hash_one(&value));
        }
        if self.rule.detail.as_ref().is_some_and(|detail| detail.url == field.name) {
            self.check_detail_route(value.as_str().unwrap_or(""))?;
        }
        Ok(value)
    }

    /// Refuses detail URLs that differ only by fragment. A fragment is not sent to the server, so they would all give
    /// the same details.
    fn check_detail_route(&mut self, href: &str) -> Result<(), String> {
        let Some(route) = crate::model::url::fragment(href) else { return Ok(()) };
        let Some(page) = self.context.resolve(href) else { return Ok(()) };
        let is_listing = page == *self.context.url;
        let first_route = self.detail_routes.entry(page.into()).or_insert_with(|| route.into());
        if is_listing || first_route != route {
            let href = clip(href, 100);
            return Err(format!(
                "{href} differs from its page only after the #, so it cannot be fetched as a page of its own; remove \
                 `detail`"
            ));
        }
        Ok(())
    }

    fn check_time(&mut self) -> Result<(), Failure> {
        self.items_read += 1;
        self.extra_time += times(TIME_PER_FIELD, self.rule.fields.len());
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
        self.columns.iter().any(|column| column.facts.has_kept_fragments())
    }

    /// The omissions for hidden values that were not read.
    pub fn omissions(&self) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for (field, column) in self.rule.fields.iter().zip(&self.columns) {
            let is_decided = field.hidden.or(self.rule.hidden).is_some();
            let (switched_off, lost): (Vec<_>, Vec<_>) =
                column.hidden.iter().partition(|value| is_decided || column.is_switched_off(value));
            let found =
                |value: &Value| format!("field `{}` has the hidden value {}", field.name, clip(&value.to_string(), 60));
            let remedy = "give the field `hidden = true` to read it, or `hidden = false` to leave it out";
            omissions.extend(Omission::of_all(OmissionReason::SwitchedOffValue, &switched_off, |value| found(value)));
            omissions.extend(Omission::of_all(OmissionReason::HiddenValue, &lost, |value| {
                format!("{}; {remedy}", found(value))
            }));
        }
        omissions
    }
}

impl Column<'_> {
    /// Whether a hidden value is one that every item has in its markup: a badge that others show, or a zero.
    fn is_switched_off(&self, value: &Value) -> bool {
        let is_zero = |text: &str| text.contains('0') && !text.contains(|c: char| c.is_numeric() && c != '0');
        let is_zero =
            value.as_f64() == Some(0.0) || value.as_str().is_some_and(|text| text.len() <= 12 && is_zero(text));
        is_zero || self.shown.contains(&self.shown.hasher().hash_one(value))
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
