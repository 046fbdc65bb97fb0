//! The type that a proposed field's values have in common.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{names, selectors};
use crate::extract::{Node, Probe};
use crate::parse::number;
use crate::source::{Field, FieldType};

/// A text of one of the last two forms is a date only if the page's dates rule out the other.
const DATE_FORMATS: [&str; 8] =
    ["%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y", "%d.%m.%Y", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y"];
/// Words in the names of fields whose digits are not a quantity.
const CODES: [&str; 12] =
    ["id", "sku", "code", "zip", "postcode", "phone", "isbn", "ean", "gtin", "ref", "version", "title"];

static PLAIN_NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^-?(0|[1-9][0-9]{0,14})([.,][0-9]+)*$").unwrap());

/// Whether most of these texts are amounts of money.
pub fn is_money(texts: &[String]) -> bool {
    texts.iter().filter(|text| text.chars().count() <= 30 && number::currency_of(text).is_some()).count() * 2
        > texts.len()
}

/// A field's values as text, in the items that have one.
pub fn texts(probe: &Probe<'_>, field: &Field, items: &[Node<'_>]) -> Vec<String> {
    let plain = Field { kind: FieldType::Text, is_list: false, ..field.clone() };
    probe.values(&plain, items).into_iter().flatten().filter_map(|value| value.as_str().map(String::from)).collect()
}

/// Gives a text field the first type that all its values have. It is optional if some item has none.
pub fn infer_type(probe: &Probe<'_>, mut field: Field, items: &[Node<'_>]) -> Field {
    let labelled = texts(probe, &field, items);
    if let Some(label) = common_label(&labelled) {
        field.regex = format!("^{}: (.*)", regex::escape(label)).parse().ok();
    }
    let texts = texts(probe, &field, items);
    field.is_required = texts.len() == items.len();
    let fits = |field: &Field| probe.values(field, items).iter().all(Result::is_ok);
    let typed = |kind| Field { kind, ..field.clone() };
    let is_a_code = names::words(&field.name).iter().any(|word| CODES.contains(&word.as_str()));
    let mut candidates = Vec::new();
    if is_money(&texts) || field.name.contains("price") && texts.iter().any(|text| text.contains(char::is_numeric)) {
        candidates.push(typed(FieldType::Number));
        candidates.push(Field { null_if: Some(r"^\D*$").and_then(|it| it.parse().ok()), ..typed(FieldType::Number) });
    } else if !is_a_code && texts.iter().all(|text| PLAIN_NUMBER.is_match(text)) {
        let has_a_mark = texts.iter().any(|text| text.contains('.'));
        candidates.extend((!has_a_mark).then(|| typed(FieldType::Integer)));
        candidates.push(typed(FieldType::Number));
    }
    candidates.push(typed(FieldType::Date));
    let dates = DATE_FORMATS.iter().map(|format| Field { formats: vec![(*format).into()], ..typed(FieldType::Date) });
    let dates: Vec<_> = dates.filter(fits).collect();
    if dates.windows(2).all(|pair| values(probe, &pair[0], items) == values(probe, &pair[1], items)) {
        // "May" is both a month's name and its short form.
        let formats = dates.iter().flat_map(|date| date.formats.clone()).collect();
        candidates.push(Field { formats, ..typed(FieldType::Date) });
    }
    candidates.into_iter().find(|candidate| !texts.is_empty() && fits(candidate)).unwrap_or(field)
}

pub fn values(probe: &Probe<'_>, field: &Field, items: &[Node<'_>]) -> Vec<Value> {
    probe.values(field, items).into_iter().map(Result::unwrap_or_default).collect()
}

/// The label that all these texts start with.
pub fn common_label(texts: &[String]) -> Option<&str> {
    let label = selectors::label_inside(texts.first()?)?;
    (texts.len() > 1 && texts.iter().all(|text| selectors::label_inside(text) == Some(label))).then_some(label)
}
