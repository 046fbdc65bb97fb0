//! Names for proposed fields.

use super::selectors;
use crate::parse::dom;
use crate::parse::tree::NodeRef;
use crate::source::Field;

/// Words of a class that say nothing of the value.
#[rustfmt::skip]
const FILLERS: [&str; 24] = [
    "item", "items", "card", "product", "listing", "result", "post", "entry", "js", "value", "wrapper", "wrap", "container",
    "inner", "box", "content", "link", "cell", "col", "el", "tile", "body", "field", "list",
];
const MAX_WORDS: usize = 3;

/// The words of a name or a label, in lower case. Those of `listPrice` are `list` and `price`.
pub fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in text.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

pub fn from_label(label: &str) -> Option<String> {
    Some(words(label).join("_")).filter(|name| !name.is_empty())
}

/// A name from an element's label, its `itemprop` or its class, or else from those of the elements around it.
pub fn from_markup(element: NodeRef<'_>, item: NodeRef<'_>) -> Option<String> {
    let of_item: Vec<_> = selectors::meaningful_classes(item).flat_map(words).collect();
    let of_one = |element: NodeRef<'_>| {
        if let Some((_, label)) = selectors::label_before(element) {
            return from_label(&label);
        }
        let stated =
            ["itemprop", "data-label", "data-field", "data-testid"].into_iter().filter_map(|name| element.attr(name));
        let modules =
            selectors::classes(element).filter(|it| selectors::is_generated(it)).filter_map(|it| it.split_once("__"));
        let modules = modules.filter_map(|(start, _)| start.rsplit('_').next());
        stated.chain(selectors::meaningful_classes(element)).chain(modules).find_map(|name| {
            let mut words = words(name.rsplit("__").next().unwrap_or(name));
            words.retain(|word| {
                word.len() > 1
                    && !FILLERS.contains(&word.as_str())
                    && !of_item.contains(word)
                    && !selectors::is_generated(word)
            });
            (1..=MAX_WORDS).contains(&words.len()).then(|| words.join("_"))
        })
    };
    let mut outwards = std::iter::once(element).chain(element.ancestors()).take_while(|it| it.id != item.id).take(3);
    outwards.find_map(|it| if it.has_name("td") { column_heading(it).or_else(|| of_one(it)) } else { of_one(it) })
}

fn column_heading(cell: NodeRef<'_>) -> Option<String> {
    let column = std::iter::successors(cell.prev_element_sibling(), NodeRef::prev_element_sibling).count();
    let first_row = cell.ancestors().find(|it| it.has_name("table"))?.descendants().find(|it| it.has_name("tr"))?;
    let heading = first_row.children().filter(NodeRef::is_element).nth(column).filter(|it| it.has_name("th"))?;
    from_label(&dom::start_of_text(&heading, 10, 40))
}

/// This name, with a number if one of the fields has it already.
pub fn unused(name: &str, fields: &[Field]) -> String {
    let numbered = (2..=fields.len() + 1).map(|number| format!("{name}_{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|it| fields.iter().all(|field| field.name != *it))
        .unwrap_or_default()
}
