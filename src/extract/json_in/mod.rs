//! `json_in`: extracting from the JSON inside an HTML page, such as JSON-LD or a script's variables.
//!
//! [`read`] parses every value in the matched elements (`blocks`). A rule with `items` then takes them from all
//! documents, through [`items`]. A rule without gets the one value that fits its fields best (`choice`). A value that
//! cannot be parsed is harmless only if it cannot hold what the rule wants. A single field's `json_ld` is read by
//! [`JsonLd`].

mod blocks;
pub mod choice;
mod json_ld;
mod lookup;
pub mod schema;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::context::PageContext;
use super::select::{Node, json_items};
use crate::model::failure::{Failure, Reason};
use crate::model::omission::{Omission, OmissionReason};
use crate::parse::tree::NodeRef;
use crate::source::{Rule, Selector};
use blocks::Blocks;
pub use json_ld::JsonLd;
use lookup::{find, mentions, start_of};

/// What a rule makes of a page's documents.
#[derive(Default)]
pub struct EmbeddedJson {
    /// The value that a whole-page record is read from, unless that is the first document.
    pub record: Option<Value>,
    pub omissions: Vec<Omission>,
}

/// Reads the documents in `containers`, which are the matches of `json_in` in `page`.
pub fn read(
    rule: &Rule,
    containers: &[Node<'_>],
    page: Option<NodeRef<'_>>,
    context: &PageContext<'_>,
) -> Result<(Vec<Value>, EmbeddedJson), Failure> {
    let blocks = blocks::parse(rule, containers, context)?;
    let Blocks { documents, broken, .. } = &blocks;
    let refuse = |detail: String| Failure::new(Reason::CheckFailed, detail);
    if documents.is_empty() {
        return Err(refuse(match broken.first() {
            Some(text) => format!("its JSON cannot be read: {}", start_of(text)),
            None if containers.is_empty() => "it is missing".into(),
            None => "it holds no JSON".into(),
        }));
    }
    let mut embedded = EmbeddedJson::default();
    let mut unrelated: Vec<_> = broken.iter().collect();
    if let Some(items) = &rule.items {
        let suspects: Vec<_> = unrelated.extract_if(.., |text| may_hold_items(rule, items, text)).collect();
        if let Some(first) = suspects.first() {
            let remedy = "if it holds none, narrow `json_in` or `ignore` its element";
            let detail = format!("items may be in JSON that cannot be read: {}; {remedy}", start_of(first));
            embedded.omissions.push(Omission::new(OmissionReason::UnreadableJson, suspects.len() as u64, detail));
        }
    } else if rule.handler.is_none() && !rule.fields.is_empty() {
        embedded.record = choice::record(rule, &blocks, page, context).map_err(refuse)?;
    }
    if let Some(first) = unrelated.first() {
        embedded.omissions.push(Omission::new(OmissionReason::UnrelatedJson, unrelated.len() as u64, start_of(first)));
    }
    Ok((blocks.documents, embedded))
}

/// The items of all documents, without those that are plainly about something else.
pub fn items<'a>(rule: &Rule, items: &Selector, documents: &'a [Value]) -> Vec<Node<'a>> {
    let has_a_field = |item: &Node<'_>| matches!(item, Node::Json(item) if rule.fields.iter().any(|field| find(field, item).is_some()));
    let is_boilerplate = |item: &Node<'_>| matches!(item, Node::Json(item) if schema::is_unwanted(rule, item));
    // A path such as `$[*]` fits any document, and only the fields tell which are meant.
    let fits_anything = items.member_names().iter().all(|&name| name == "@graph");
    let mut wanted = Vec::new();
    let mut others = Vec::new();
    for document in documents {
        let mut found = json_items(items, document);
        found.retain(|item| !(fits_anything && is_boilerplate(item)));
        if schema::is_breadcrumbs(document) && schema::is_unwanted(rule, document) {
            continue;
        }
        if schema::is_breadcrumbs(document) || fits_anything && !found.iter().any(has_a_field) {
            others.extend(found);
        } else {
            wanted.extend(found);
        }
    }
    if wanted.is_empty() { others } else { wanted }
}

/// Whether a broken document may hold items. It must have the names in their path, and a field's too unless it is cut
/// short.
fn may_hold_items(rule: &Rule, items: &Selector, text: &str) -> bool {
    if !mentions(text, items) {
        return false;
    }
    let is_cut_short = !text.trim_end().ends_with(['}', ']']);
    let may_have_fields =
        is_cut_short || rule.fields.is_empty() || rule.fields.iter().any(|field| mentions(text, &field.select));
    if !may_have_fields {
        return false;
    }
    match schema::type_of_text(text) {
        Some("BreadcrumbList") => false,
        Some(kind) if schema::is_boilerplate(kind) => rule.fields.iter().all(|field| mentions(text, &field.select)),
        _ => true,
    }
}
