//! Finding a page's items, checking their number, and reading them as records.

use super::checklist::Checklist;
use super::context::PageContext;
use super::extraction::Extraction;
use super::handler::Answer;
use super::hidden_items::{self, Selection};
use super::parsed_page::ParsedPage;
use super::select::Node;
use super::{cut_off, records};
use crate::model::failure::Failure;
use crate::model::omission::OmissionReason;
use crate::model::request::Record;
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::units::counted;
use crate::source::{Rule, Source};

/// The result of reading a page's items.
pub struct Items {
    pub extraction: Extraction,
    /// How many items count, valid or not.
    pub count: u64,
    /// The page proves that it has none.
    pub is_empty: bool,
}

/// Finds a page's items and reads them. With a handler's `answer`, its records are the items. `claims_empty` says that
/// the page shows a sign of having none.
pub fn read(
    rule: &Rule,
    parsed: &ParsedPage<'_>,
    answer: Option<&Answer>,
    claims_empty: bool,
    context: &PageContext<'_>,
    checks: &mut Checklist<'_>,
) -> Result<Items, Failure> {
    let Selection { items, omissions } = match (answer, &rule.items, parsed.root()) {
        (Some(answer), ..) => answer.records.iter().map(Node::Json).collect::<Vec<_>>().into(),
        (None, Some(selector), Some(root)) if selector.is_html() => {
            hidden_items::select(rule, selector, root, parsed, context)?
        }
        (None, ..) => parsed.items(rule).into(),
    };
    cut_off::check(rule, &items, context.text)?;
    let count = items.len() as u64;
    let is_empty = claims_empty && (items.is_empty() || !rule.is_listing());
    if rule.is_listing() {
        let has_other_use = answer.is_some_and(|answer| !answer.links.is_empty() || answer.next.is_some());
        let hidden = omissions.iter().filter(|omission| omission.loss == OmissionReason::HiddenItem).count();
        count_items(rule, count, hidden, is_empty, has_other_use, checks);
    }
    let mut extraction = if rule.gives_records() {
        records::read(rule, &items, parsed, context, checks)?
    } else {
        Extraction::default()
    };
    if rule.is_table() {
        check_filtered_columns(rule, &extraction.records, context.source, checks);
    }
    extraction.omissions.extend(omissions);
    extraction.omissions.extend(parsed.omissions().cloned());
    Ok(Items { extraction, count, is_empty })
}

/// Fails a table that lacks a column on which an alert depends. Only the page can show that its name is wrong.
fn check_filtered_columns(rule: &Rule, records: &[Record], source: &Source, checks: &mut Checklist<'_>) {
    let may_come_from_elsewhere = source.rules.iter().any(|other| other.name != rule.name && other.has_open_fields());
    if may_come_from_elsewhere || records.is_empty() {
        return;
    }
    let all_fields = || records.iter().filter_map(|record| serde_json::from_str::<Object>(&record.fields).ok());
    for name in source.filtered_fields().filter(|name| source.declared_fields().all(|field| field.name != *name)) {
        let found = || {
            let names: Vec<_> = all_fields().take(1).flatten().map(|(name, _)| format!("`{name}`")).collect();
            format!(
                "its records have no such field, but {}; correct it, or if only some pages have that column, declare it \
                 with `required = false`",
                clip(&names.join(", "), 300)
            )
        };
        checks.expect(all_fields().any(|fields| fields.contains_key(name)), || format!("where `{name}`"), found);
    }
}

/// Checks the number of items against `min_items` and `max_items`. A page that `has_other_use`, by giving links, may
/// have none.
fn count_items(
    rule: &Rule,
    count: u64,
    hidden: usize,
    is_empty: bool,
    has_other_use: bool,
    checks: &mut Checklist<'_>,
) {
    let least = rule.min_items.unwrap_or((!has_other_use).into());
    let key = if rule.is_table() { "table" } else { "items" };
    let name = || rule.items.as_ref().map_or("items".into(), |items| format!("{key} {items}"));
    let found = || match (count, &rule.empty) {
        _ if count < least && hidden > 0 => {
            format!("there are {count}, and {hidden} that are hidden; to read those, give the rule `hidden = true`")
        }
        (0, Some(empty)) => format!("there are none, and the page has no {empty} to show that it is really empty"),
        (0, None) if rule.handler.is_some() => {
            "the handler gave none; for an empty page it must answer `empty`, or in Python yield page.empty()".into()
        }
        (0, None) => {
            "there are none; check the selector, or if the listing can be empty, give the rule an `empty` selector"
                .into()
        }
        _ if count < least => format!("there are {count}, and min_items is {least}"),
        _ => format!("there are {count}, and max_items is {}", rule.max_items.unwrap_or(0)),
    };
    let is_right = (count >= least || is_empty) && rule.max_items.is_none_or(|most| count <= most);
    checks.expect(is_right, name, found);
    checks.set_detail(|| counted(count, "item"));
}
