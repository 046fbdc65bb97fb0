//! Choosing the value that a whole page's record is read from.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::Value;

use super::blocks::Blocks;
use super::lookup::{find, mentions, start_of};
use super::schema;
use crate::extract::context::PageContext;
use crate::extract::select::Node;
use crate::parse::dom;
use crate::parse::tree::NodeRef;
use crate::source::Rule;

/// Properties that tell one variant of a product from another.
const VARIANT_CODES: [&str; 10] =
    ["sku", "mpn", "gtin", "gtin8", "gtin12", "gtin13", "gtin14", "isbn", "color", "size"];

/// How well a value fits a rule. Earlier members count for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
struct Fit {
    /// It has some field, and if it is boilerplate, a specific one.
    is_relevant: bool,
    /// Some value of its type has a specific field, so this is the type that the rule is for.
    is_of_wanted_type: bool,
    /// It has a type and is about this page, so it is no related product, however complete that is.
    is_subject: bool,
    /// It has a type, and a name that is much like the page's heading.
    is_like_heading: bool,
    has_required_fields: bool,
    is_not_boilerplate: bool,
    fields_found: usize,
    is_about_page: bool,
    /// It has a `@type`. This prefers a member to its whole `@graph`, in which a path such as `$..name` finds as much.
    is_typed: bool,
    is_json: bool,
}

/// The value that fits the rule best, or `None` if that is the first document. The error says why none can be trusted.
pub fn record(
    rule: &Rule,
    Blocks { documents, code, broken }: &Blocks,
    page: Option<NodeRef<'_>>,
    context: &PageContext<'_>,
) -> Result<Option<Value>, String> {
    let all = || documents.iter().flat_map(with_members);
    let candidates: Vec<_> = all().filter(|value| !schema::is_unwanted(rule, value)).collect();
    let is_lone = candidates.len() == 1 && broken.is_empty();
    let heading = page.filter(|_| !is_lone).and_then(heading);
    let code: HashSet<_> = code.iter().map(|&index| &raw const documents[index]).collect();
    let mut fits = fits(rule, &candidates, heading.as_deref(), context);
    for (&value, fit) in candidates.iter().zip(&mut fits) {
        fit.is_json = !code.contains(&std::ptr::from_ref(value));
    }
    let best = candidates.iter().zip(&fits).min_by_key(|(_, fit)| Reverse(**fit));
    let Some((&chosen, fit)) = best else {
        let kind = all().find_map(schema::type_of).unwrap_or("");
        return Err(match broken.first() {
            Some(text) => format!("its JSON cannot be read: {}", start_of(text)),
            None => format!("its JSON describes only the site ({kind}), and not what the fields ask for"),
        });
    };
    // Scripts are full of settings such as `{ name: "banner" }`, so part of the fields proves nothing there.
    let is_proven = fit.is_json || fit.is_typed || fit.is_about_page || fit.fields_found == rule.fields.len();
    if !is_proven && fit.has_required_fields && candidates.len() > 1 {
        let literal = start_of(&chosen.to_string());
        let remedy = "narrow `json_in`, or start the paths with a variable's name";
        return Err(format!("only {literal} in its code has some of the fields; if that is the record, {remedy}"));
    }
    let rivals = candidates.iter().zip(&fits).filter(|(_, other)| *other == fit).map(|(rival, _)| *rival);
    if fit.has_required_fields {
        check_rivals(rule, chosen, rivals)?;
    }
    if fit.is_typed && !fit.is_like_heading {
        // Nothing ties it to the page, so it may be a related product that is only more complete than the page's own.
        let earlier = candidates.iter().zip(&fits).take_while(|(other, _)| !std::ptr::eq(**other, chosen));
        let rivals =
            earlier.filter(|(other, fit)| fit.has_required_fields && schema::type_of(other) == schema::type_of(chosen));
        check_rivals(rule, chosen, rivals.map(|(rival, _)| *rival))?;
    }
    let record = completed(rule, chosen, &candidates);
    let used = record.as_ref().unwrap_or(chosen);
    if let Some(text) = broken.iter().find(|text| may_fit_better(rule, text, used, fit)) {
        let remedy = "if it does not, narrow `json_in` or `ignore` its element";
        return Err(format!("the record may be in JSON that cannot be read: {}; {remedy}", start_of(text)));
    }
    if record.is_some() || std::ptr::eq(chosen, &raw const documents[0]) {
        return Ok(record);
    }
    Ok(Some(chosen.clone()))
}

/// A document, and the typed things that it lists.
fn with_members(document: &Value) -> impl Iterator<Item = &Value> {
    let members = document.get("@graph").unwrap_or(document).as_array().into_iter().flatten();
    std::iter::once(document).chain(members.filter(|member| schema::type_of(member).is_some()))
}

pub fn heading(page: NodeRef<'_>) -> Option<String> {
    let headings = page.descendants().filter(|node| node.has_name("h1"));
    headings.take(5).map(|heading| dom::text(&heading).to_lowercase()).find(|text| !text.is_empty())
}

fn fits(rule: &Rule, candidates: &[&Value], heading: Option<&str>, context: &PageContext<'_>) -> Vec<Fit> {
    let has_specific_field =
        |value: &Value| rule.fields.iter().any(|field| schema::is_specific(field) && find(field, value).is_some());
    let wanted_types: HashSet<_> =
        candidates.iter().filter(|value| has_specific_field(value)).map(|value| schema::type_of(value)).collect();
    let heading_words = words(heading.unwrap_or(""));
    let fit = |value: &&Value| {
        let kind = schema::type_of(value);
        let is_boilerplate = kind.is_some_and(schema::is_boilerplate);
        let fields_found = rule.fields.iter().filter(|field| find(field, value).is_some()).count();
        let is_about_page = is_about_page(value, heading, context);
        Fit {
            is_relevant: fields_found > 0 && (!is_boilerplate || has_specific_field(value)),
            is_of_wanted_type: wanted_types.contains(&kind),
            is_subject: kind.is_some() && is_about_page && fields_found > 0,
            is_like_heading: kind.is_some()
                && fields_found > 0
                && (is_about_page || is_like_heading(value, &heading_words)),
            has_required_fields: rule.fields.iter().all(|field| !field.is_required || find(field, value).is_some()),
            is_not_boilerplate: fields_found > 0 && !is_boilerplate,
            fields_found,
            is_about_page,
            is_typed: kind.is_some(),
            is_json: true,
        }
    };
    candidates.iter().map(fit).collect()
}

/// Whether a value has the page's heading as its name, or the page's URL as its own.
pub fn is_about_page(value: &Value, heading: Option<&str>, context: &PageContext<'_>) -> bool {
    let urls = ["/url", "/offers/url"].into_iter().filter_map(|pointer| value.pointer(pointer)?.as_str());
    let is_here = |url: &str| !url.is_empty() && context.resolve(url).as_ref() == Some(context.url);
    heading.is_some() && name(value).as_deref() == heading || urls.into_iter().any(is_here)
}

/// Whether a value's name and the heading have at least half of their words in common.
pub fn is_like_heading(value: &Value, heading: &HashSet<String>) -> bool {
    let name = words(&name(value).unwrap_or_default());
    let shared = name.iter().filter(|word| heading.contains(*word)).count();
    shared > 0 && 2 * shared >= name.len() + heading.len() - shared
}

pub fn words(text: &str) -> HashSet<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn name(value: &Value) -> Option<String> {
    let name = ["name", "headline", "title"].iter().find_map(|member| value.get(member)?.as_str())?;
    Some(dom::collapse_whitespace(name).to_lowercase())
}

/// Whether two values describe one thing, as a shop's block and a review widget's do, or two variants.
pub fn is_same_thing(a: &Value, b: &Value) -> bool {
    let has_same_id = a.get("@id").is_some() && a.get("@id") == b.get("@id");
    schema::type_of(a).is_some()
        && schema::type_of(a) == schema::type_of(b)
        && (has_same_id || name(a).is_some_and(|own| name(b) == Some(own)))
}

/// Whether two values give different codes for what they describe, as two variants do.
pub fn are_different_variants(a: &Value, b: &Value) -> bool {
    let code = |value: &Value, name: &str| Node::Json(value.get(name)?).text().map(|code| code.to_lowercase());
    VARIANT_CODES.iter().any(|name| code(a, name).zip(code(b, name)).is_some_and(|(a, b)| a != b))
}

/// Fails if another value that fits as well is something else, and would give another record.
fn check_rivals<'a>(rule: &Rule, chosen: &Value, rivals: impl Iterator<Item = &'a Value>) -> Result<(), String> {
    for rival in rivals.filter(|rival| !std::ptr::eq(*rival, chosen) && !is_same_thing(chosen, rival)) {
        if let Some(field) = rule.fields.iter().find(|field| find(field, chosen) != find(field, rival)) {
            let [one, other] =
                [chosen, rival].map(|value| start_of(&find(field, value).unwrap_or(&Value::Null).to_string()));
            return Err(format!(
                "two of its values fit the fields equally well, with `{}` as {one} and as {other}; narrow `json_in`, \
                 start the paths with a variable's name, or take each with `items = \"$\"`",
                field.name
            ));
        }
    }
    Ok(())
}

/// The chosen value with the members that it lacks, if other descriptions of the same thing have fields for them.
fn completed(rule: &Rule, chosen: &Value, candidates: &[&Value]) -> Option<Value> {
    let mut record: Option<Value> = None;
    for field in rule.fields.iter().filter(|field| find(field, chosen).is_none()) {
        let so_far = record.as_ref().unwrap_or(chosen);
        let has_it = |other: &&&Value| {
            find(field, other).is_some() && is_same_thing(chosen, other) && !are_different_variants(so_far, other)
        };
        let Some(other) = candidates.iter().find(has_it).and_then(|other| other.as_object()) else { continue };
        let members = record.get_or_insert_with(|| chosen.clone()).as_object_mut()?;
        for (name, value) in other {
            members.entry(name).or_insert_with(|| value.clone());
        }
    }
    record
}

/// Whether a broken document might have been chosen if it could be read.
fn may_fit_better(rule: &Rule, text: &str, chosen: &Value, fit: &Fit) -> bool {
    let kind = schema::type_of_text(text);
    if kind.is_some_and(schema::is_boilerplate) && kind != schema::type_of(chosen) {
        return false;
    }
    if fit.is_subject && !text.contains("@type") {
        return false;
    }
    if kind.is_some() && !fit.is_relevant {
        return true;
    }
    let (found, lacking): (Vec<_>, Vec<_>) = rule.fields.iter().partition(|field| find(field, chosen).is_some());
    let has_required = rule.fields.iter().all(|field| !field.is_required || mentions(text, &field.select));
    let has_more = lacking.iter().any(|field| mentions(text, &field.select));
    // Code is full of literals such as `{ name: n }`, which were never meant as JSON.
    let has_as_much = text.contains("\":") && found.iter().all(|field| mentions(text, &field.select));
    has_required && (has_more || has_as_much && !fit.is_about_page)
}
