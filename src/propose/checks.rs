//! Proposing the checks that show a listing to be right and whole: `total`, `require` and a key.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::selectors::{self, Candidate, Generated};
use crate::extract::Probe;
use crate::model::request_data::Object;
use crate::parse::tree::{NOT_TEXT, NodeRef};
use crate::parse::visibility::name_words;
use crate::parse::{dom, number};
use crate::source::{Field, FieldType, Selector};

const MAX_TOTAL_CHARS: usize = 80;
const KEY_NAMES: [&str; 7] = ["id", "sku", "url", "uuid", "slug", "code", "key"];

static SAYS_A_TOTAL: LazyLock<Regex> = LazyLock::new(|| {
    let things = "results?|items|products|articles|jobs|offers|listings|entries|records|matches|hits|found|total|\
                  ergebnisse|treffer|artikel|produkte|résultats|produits|resultados|productos|risultati|resultaten|товаров";
    Regex::new(&format!(r"(?i)\d\s*(?:[-–]|to)\s*\d[\d,.]*\s+(?:of|von|sur|de|van|di|из)\s+\d|\d\s+(?:\pL+ )?(?:{things})\b|\b(?:total|found):? \d")).unwrap()
});
/// One number, or some that lead up to "of 45". In "24 jobs at 310 firms" the largest would be the wrong one.
static ENDS_IN_ITS_ONLY_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)^(?:\D*|.*\d.*\b(?:of|von|sur|de|van|di|из) \D*)\d[\d,. ]*\D*(?:["“].*)?$"#).unwrap()
});
static SAYS_SOMETHING_ELSE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\p{Sc}|\b(per|pages?|cart|basket|reviews?|top|show \d|\d{4}-\d\d)\b").unwrap());

/// The selector of the listing's total, and that number.
pub fn total(probe: &Probe<'_>, items: &[NodeRef<'_>], generated: Generated) -> Option<(Selector, u64)> {
    let root = probe.root()?;
    let ids: HashSet<_> = items.iter().map(|item| item.id).collect();
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        let is_elsewhere =
            |name| NOT_TEXT.contains(&name) || matches!(name, "head" | "a" | "select" | "aside" | "label" | "button");
        if ids.contains(&node.id) || node.name().is_some_and(is_elsewhere) {
            continue;
        }
        pending.extend(node.children_reversed().filter(NodeRef::is_element));
        if dom::own_text(&node).is_empty() || node.descendants().nth(20).is_some() {
            continue;
        }
        let text = dom::text(&node);
        let words = name_words(&node);
        let is_named = words.iter().any(|word| word == "total" || word.ends_with("count"))
            && !words.iter().any(|word| word == "cart" || word == "discount");
        if text.chars().count() <= MAX_TOTAL_CHARS
            && (is_named || SAYS_A_TOTAL.is_match(&text))
            && !SAYS_SOMETHING_ELSE.is_match(&text)
            && ENDS_IN_ITS_ONLY_COUNT.is_match(&text)
        {
            found
                .extend(number::largest(&text).filter(|total| *total >= items.len() as u64).map(|total| (node, total)));
        }
    }
    // Of several different numbers, none can be trusted.
    let (element, total) = *found.first().filter(|(_, first)| found.iter().all(|(_, total)| total == first))?;
    let is_right = |selector: &Selector| {
        let matches = probe.visible(root, selector);
        matches.len() <= found.len() && probe.total(selector) == Some(total)
    };
    let selector = selectors::within(root, element, generated).iter().filter_map(Candidate::parse).find(is_right)?;
    Some((selector, total))
}

/// An element that a right and whole page has: by preference its footer, which shows that it was not cut off.
pub fn landmark(probe: &Probe<'_>) -> Option<Selector> {
    let landmarks = ["footer", "[role=contentinfo]", "#footer", ".footer", "main", "h1"];
    landmarks.iter().filter_map(|css| css.parse().ok()).find(|selector| probe.has(selector))
}

/// The field that tells these records apart and is likely to stay the same, if there is one.
pub fn key(fields: &[Field], records: &[Object]) -> Option<String> {
    let is_unique = |field: &&Field| {
        let values: HashSet<_> =
            records.iter().filter_map(|record| record.get(&field.name)).filter(|it| !it.is_null()).collect();
        let distinct_records: HashSet<_> = records.iter().collect();
        field.is_required && !field.is_list && field.kind != FieldType::Number && values.len() == distinct_records.len()
    };
    KEY_NAMES
        .iter()
        .find_map(|name| fields.iter().filter(is_unique).find(|field| field.name == *name))
        .map(|field| field.name.clone())
}
