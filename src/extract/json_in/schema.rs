//! What is known about JSON-LD, and about the schema.org types that sites put on every page.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::lookup::find;
use crate::parse::tree::NodeRef;
use crate::source::{Field, Rule};

/// Types that describe the site or the page's frame, and seldom what the page is about.
const BOILERPLATE_TYPES: &str = "BreadcrumbList CollectionPage Corporation FAQPage ImageObject ItemPage LocalBusiness \
                         NewsMediaOrganization OnlineStore Organization Person SiteNavigationElement Store VideoObject \
                         WPFooter WPHeader WebPage WebSite";
/// Properties that anything may have.
const GENERAL_PROPERTIES: &str = "@id @type alternateName description image name sameAs url";
/// Properties of products, articles, recipes, jobs and events. A rule that asks for one does not mean the boilerplate.
const SUBJECT_PROPERTIES: &str = "articleBody availability baseSalary cookTime datePosted employmentType gtin gtin8 gtin12 \
                                  gtin13 gtin14 headline hiringOrganization isbn jobLocation lowPrice mpn offers price \
                                  priceCurrency productID recipeIngredient recipeInstructions sku startDate";

static ENTITY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"&#?[0-9A-Za-z]+;").unwrap());
static END_TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</[A-Za-z][A-Za-z0-9]*>").unwrap());
static FIRST_TYPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"@type["']\s*:[\s\[]*["']([^"']+)"#).unwrap());

pub fn is_json_ld_script(element: &NodeRef<'_>) -> bool {
    element.has_name("script") && element.attr("type").is_some_and(|kind| kind.to_ascii_lowercase().contains("ld+json"))
}

/// Decodes the character references that templates leave in JSON-LD. A string that is itself HTML is left as it is.
pub fn decode_entities(value: &mut Value) {
    match value {
        Value::Array(values) => {
            for value in values {
                decode_entities(value);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                decode_entities(member);
            }
        }
        Value::String(text) if text.contains('&') && !END_TAG.is_match(text) => {
            let decode = |found: &Captures<'_>| htmlize::unescape_attribute(&found[0]).into_owned();
            *text = ENTITY.replace_all(text, decode).into_owned();
        }
        _ => {}
    }
}

/// A value's first `@type`, without its vocabulary.
pub fn type_of(value: &Value) -> Option<&str> {
    let kind = value.get("@type")?;
    kind.get(0).unwrap_or(kind).as_str().map(without_vocabulary)
}

/// Whether this is any of a value's types.
pub fn has_type(value: &Value, wanted: &str) -> bool {
    let Some(kinds) = value.get("@type") else { return false };
    let mut kinds =
        kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice).iter().filter_map(Value::as_str);
    kinds.any(|kind| without_vocabulary(kind).eq_ignore_ascii_case(without_vocabulary(wanted)))
}

/// The type that broken JSON-LD starts with, if it describes one thing.
pub fn type_of_text(text: &str) -> Option<&str> {
    let kind = FIRST_TYPE.captures(text)?.get(1)?.as_str();
    (text.starts_with('{') && !text.contains("@graph")).then(|| without_vocabulary(kind))
}

fn without_vocabulary(kind: &str) -> &str {
    kind.rsplit(['/', ':']).next().unwrap_or(kind)
}

pub fn is_boilerplate(kind: &str) -> bool {
    is_among(BOILERPLATE_TYPES, kind)
}

pub fn is_breadcrumbs(value: &Value) -> bool {
    type_of(value) == Some("BreadcrumbList")
}

/// Whether a field asks for more than what anything may have.
pub fn is_specific(field: &Field) -> bool {
    field.select.member_names().first().is_some_and(|name| !is_among(GENERAL_PROPERTIES, name))
}

/// Whether a value is boilerplate, while the rule asks for properties of something else, and it has none of those.
pub fn is_unwanted(rule: &Rule, value: &Value) -> bool {
    if !type_of(value).is_some_and(is_boilerplate) {
        return false;
    }
    let is_of_subject =
        |field: &&Field| field.select.member_names().iter().any(|name| is_among(SUBJECT_PROPERTIES, name));
    let mut asked = rule.fields.iter().filter(is_of_subject).peekable();
    asked.peek().is_some() && asked.all(|field| find(field, value).is_none())
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}
