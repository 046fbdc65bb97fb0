//! Finding the rows of a field with `each` in changed items, and which known row each of them is.

use std::cmp::Reverse;

use serde_json::Value;

use super::items::PageItems;
use super::places;
use super::search::{MAX_SELECTORS, MIN_AGREEMENT, SAMPLES};
use crate::extract::{Node, Probe};
use crate::model::request_data::Object;
use crate::model::trend::has_value;
use crate::propose::json;
use crate::propose::selectors::{self, Candidate, Generated, cost};
use crate::source::{Each, Field, Selector};

const MAX_CANDIDATES: usize = 10;

/// What a field with `each` has given in each item of some pages.
pub struct KnownRows<'a> {
    field: &'a Field,
    each: &'a Each,
    pages: Vec<(&'a Probe<'a>, Vec<ItemRows<'a>>)>,
}

/// The part of one item in which its rows are, and the rows that it had. A new item had none.
struct ItemRows<'a> {
    scope: Node<'a>,
    known: Vec<Object>,
}

impl<'a> KnownRows<'a> {
    pub fn of(field: &'a Field, each: &'a Each, pages: &'a [PageItems<'a>]) -> Self {
        let item_rows = |(scope, record): (Option<Node<'a>>, Option<&Object>)| {
            let value = record.and_then(|record| record.get(&field.name));
            Some(ItemRows { scope: scope?, known: value.map(|value| as_rows(value, each)).unwrap_or_default() })
        };
        let of_page = |page: &'a PageItems<'a>| {
            (page.probe, page.scopes(field).into_iter().zip(page.known.iter().copied()).filter_map(item_rows).collect())
        };
        Self { field, each, pages: pages.iter().map(of_page).collect() }
    }

    fn items(&self) -> impl Iterator<Item = (&'a Probe<'a>, &ItemRows<'a>)> {
        self.pages.iter().flat_map(|(probe, items)| items.iter().map(|item| (*probe, item)))
    }

    /// Selectors for whatever could be the first row of an item: each list in JSON, and each element around a value.
    fn selectors_in(&self, probe: &Probe<'_>, item: &ItemRows<'_>) -> Vec<Candidate> {
        let scope = match &item.scope {
            Node::Element(scope) => *scope,
            Node::Json(value) => {
                let arrays = json::arrays(std::slice::from_ref(*value));
                return arrays.into_iter().map(|(path, _)| Candidate::new(path, cost::CLASS)).collect();
            }
            _ => return Vec::new(),
        };
        let mut found = Vec::new();
        for nested in self.each.fields().iter().filter(|nested| !nested.is_collection()) {
            let Some(known) = item.known[0].get(&nested.name).filter(|known| has_value(known)) else { continue };
            let places = places::find(probe, nested, &item.scope, false, |value| value == known);
            for element in places.into_iter().filter_map(|place| place.element).take(SAMPLES) {
                for row in std::iter::once(element).chain(element.ancestors()).take_while(|it| it.id != scope.id) {
                    found.extend(selectors::within(scope, row, Generated::BeforePositions));
                }
            }
        }
        found
    }

    /// The rows that a selector finds on each page, each with its known row if it has one.
    fn find(&self, select: &Selector) -> Vec<PageItems<'_>> {
        let mut pages = Vec::new();
        for (probe, items) in &self.pages {
            let mut page = PageItems { probe, nodes: Vec::new(), known: Vec::new() };
            for item in items {
                let rows = probe.items_in(&item.scope, select);
                for (index, row) in rows.iter().enumerate() {
                    let by_position = || item.known.get(index).filter(|_| rows.len() == item.known.len());
                    page.known.push(self.by_key(row, item).or_else(by_position));
                }
                page.nodes.extend(rows);
            }
            pages.push(page);
        }
        pages
    }

    /// The known entry of a map with whose key a row's text starts.
    fn by_key<'k>(&self, row: &Node<'_>, item: &'k ItemRows<'_>) -> Option<&'k Object> {
        let Each::Entry(pair) = self.each else { return None };
        let text = row.text()?;
        let keyed = item.known.iter().filter_map(|entry| Some((entry.get(&pair[0].name)?.as_str()?, entry)));
        keyed.filter(|(key, _)| text.starts_with(key)).max_by_key(|(key, _)| key.len()).map(|(_, entry)| entry)
    }
}

/// Selectors that may find the rows, from the old one on. One with a name comes before one that has only tags.
pub fn selectors(known: &KnownRows<'_>) -> Vec<Selector> {
    let samples = known.items().filter(|(_, item)| !item.known.is_empty()).take(SAMPLES);
    let mut new = selectors::ranked(samples.flat_map(|(probe, item)| known.selectors_in(probe, item)).collect());
    new.truncate(MAX_SELECTORS);
    new.sort_by_key(Candidate::is_bare);
    std::iter::once(known.field.select.clone()).chain(new.iter().filter_map(Candidate::parse)).collect()
}

/// Those of these selectors that find the known rows, each with what it finds.
///
/// The innermost come first. Where each item has had one row, the element around the rows would do as well.
pub fn candidates<'a>(known: &'a KnownRows<'a>, selectors: &[Selector]) -> Vec<(Selector, Vec<PageItems<'a>>)> {
    let expected: usize = known.items().map(|(_, item)| item.known.len()).sum();
    let mut candidates: Vec<(Selector, Vec<PageItems<'a>>)> = Vec::new();
    for select in selectors.iter().cloned() {
        let pages = known.find(&select);
        let found = pages.iter().flat_map(|page| &page.known).flatten().count();
        let is_repeated = candidates.iter().any(|(_, other)| are_the_same_rows(other, &pages));
        if found * 100 >= expected * MIN_AGREEMENT && !is_repeated {
            candidates.push((select, pages));
        }
    }
    candidates.sort_by_cached_key(|(select, pages)| {
        let depth = match pages.iter().find_map(|page| page.nodes.first()) {
            Some(Node::Element(row)) => row.ancestors().count(),
            _ => 0,
        };
        (*select != known.field.select, Reverse(depth))
    });
    candidates.truncate(MAX_CANDIDATES);
    candidates
}

fn are_the_same_rows(one: &[PageItems<'_>], other: &[PageItems<'_>]) -> bool {
    let is_same = |pair: (&Node<'_>, &Node<'_>)| match pair {
        (Node::Element(one), Node::Element(other)) => one.id == other.id,
        (Node::Json(one), Node::Json(other)) => std::ptr::eq(*one, *other),
        _ => false,
    };
    one.iter()
        .zip(other)
        .all(|(one, other)| one.nodes.len() == other.nodes.len() && one.nodes.iter().zip(&other.nodes).all(is_same))
}

/// A field's value as the records that its rows gave. An entry of a map is a record of its key and its value.
fn as_rows(value: &Value, each: &Each) -> Vec<Object> {
    match (value, each) {
        (Value::Array(rows), Each::Record(_)) => rows.iter().filter_map(Value::as_object).cloned().collect(),
        (Value::Object(entries), Each::Entry(pair)) => {
            let as_row = |(key, value): (&String, &Value)| {
                Object::from_iter([(pair[0].name.clone(), key.as_str().into()), (pair[1].name.clone(), value.clone())])
            };
            entries.iter().map(as_row).collect()
        }
        _ => Vec::new(),
    }
}
