//! Which of an HTML page's items count, when some of them are hidden.
//!
//! An item that a reader can unfold counts. Any other hidden one may be a stale copy, so unless the rule's `hidden`
//! decides, it is left out and reported. Templates and copies of visible items are left out either way.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::context::PageContext;
use super::field::{has_placeholder, is_placeholder, is_read};
use super::field_column::PageParts;
use super::field_reader::{FieldErrors, FieldReader};
use super::parsed_page::ParsedPage;
use super::select::{Node, TreeCache, elements};
use super::{records, scopes};
use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::url::Fingerprint;
use crate::parse::tree::{NodeId, NodeRef};
use crate::parse::visibility::{Visibility, name_words};
use crate::source::{FieldType, Rule, Selector};

/// A hidden item with one of these words in its class or id is a pattern for a script, unless other items have one too.
const TEMPLATE_WORDS: [&str; 4] = ["template", "prototype", "skeleton", "placeholder"];

/// The items that count, and those that do not.
pub struct Selection<'a> {
    pub items: Vec<Node<'a>>,
    pub omissions: Vec<Omission>,
}

impl<'a> From<Vec<Node<'a>>> for Selection<'a> {
    fn from(items: Vec<Node<'a>>) -> Self {
        Self { items, omissions: Vec::new() }
    }
}

/// What a hidden item is when it is read.
enum HiddenItem {
    /// It names nothing, or has blanks such as `{{ title }}`.
    Template,
    /// It names something, and is no valid record.
    Invalid,
    Record {
        key: Fingerprint,
        /// See [`Rule::watched_values`].
        values: Value,
        /// Its fields, for a message.
        shown: String,
    },
}

impl HiddenItem {
    fn key(&self) -> Option<Fingerprint> {
        if let Self::Record { key, .. } = self { Some(*key) } else { None }
    }
}

/// Finds the items of an HTML page, and decides for each hidden one whether it counts.
pub fn select<'a>(
    rule: &Rule,
    selector: &Selector,
    root: NodeRef<'a>,
    page: &ParsedPage<'_>,
    context: &PageContext<'_>,
) -> Result<Selection<'a>, Failure> {
    let cache = TreeCache::default();
    let mut found: Vec<_> = if rule.is_table() {
        page.tables.rows().iter().map(|&row| root.tree.node(row)).collect()
    } else {
        elements(root, selector, &cache).collect()
    };
    let mut visibilities = cache.classify(&root, &found);
    if !rule.is_table() && memchr::memmem::find(context.text.as_bytes(), b"<template").is_some() {
        found.extend(stored_in_templates(root, selector, &cache));
        visibilities.resize(found.len(), Visibility::Hidden);
    }
    let nodes: Vec<_> = found.iter().copied().map(Node::Element).collect();
    if visibilities.iter().all(|&visibility| visibility == Visibility::Shown) {
        return Ok(nodes.into());
    }
    if !rule.gives_records() {
        // Such items are only counted. Their links are followed whether or not they are hidden.
        let counted = nodes.into_iter().zip(visibilities).filter(|(_, visibility)| is_read(*visibility, rule.hidden));
        return Ok(counted.map(|(node, _)| node).collect::<Vec<_>>().into());
    }

    let mut reader = FieldReader::new(&rule.fields, &nodes, PageParts { rule, page, context, cache: &cache });
    let mut shown_values = HashMap::new();
    let mut hidden_items = HashMap::new();
    for (index, visibility) in visibilities.iter().enumerate() {
        let (fields, errors) = reader.read_record(index)?;
        if *visibility == Visibility::Shown {
            let values = rule.watched_values(&fields);
            if let Some(key) = records::identify(rule, fields, context) {
                shown_values.insert(key, values);
            }
        } else {
            hidden_items.insert(index, classify(rule, fields, &errors, context));
        }
    }
    // Rows that are known only by their values may be identical, unless what is hidden is the whole list over again.
    let hidden_keys: HashSet<_> = hidden_items.values().filter_map(HiddenItem::key).collect();
    let repeats_the_list = shown_values.len() > 1 && shown_values.keys().all(|key| hidden_keys.contains(key));
    let may_repeat_rows = rule.is_keyed_by_content() && !repeats_the_list;

    let marked_template = only_marked_template(&found);
    let mut selection = Selection::from(Vec::new());
    let mut reported_keys = HashSet::new();
    let mut copies = 0;
    for (index, (element, visibility)) in found.into_iter().zip(visibilities).enumerate() {
        let node = Node::Element(element);
        let Some(item) = hidden_items.remove(&index) else {
            selection.items.push(node);
            continue;
        };
        let is_copy = |key: &Fingerprint, values: &Value| match shown_values.get(key) {
            None => false,
            Some(_) if !is_read(visibility, rule.hidden) => true,
            Some(_) if may_repeat_rows && visibility == Visibility::Folded => cache.is_only_in_a_closed_tab(&element),
            Some(shown) => adds_nothing(values, shown),
        };
        match item {
            _ if marked_template == Some(element.id) => copies += 1,
            HiddenItem::Template => copies += 1,
            HiddenItem::Record { key, values, .. } if is_copy(&key, &values) => copies += 1,
            _ if is_read(visibility, rule.hidden) => selection.items.push(node),
            HiddenItem::Record { key, shown, .. } if rule.hidden.is_none() && reported_keys.insert(key) => {
                let remedy = "give the rule `hidden = true` to read such items, or `hidden = false` to leave them out";
                let omission = Omission::new(OmissionReason::HiddenItem, 1, format!("{shown} is hidden; {remedy}"));
                selection.omissions.push(Omission { unless_found: Some(key), ..omission });
            }
            HiddenItem::Record { .. } | HiddenItem::Invalid => copies += 1,
        }
    }
    if copies > 0 {
        let detail = format!("hidden matches of {selector} that are templates, copies, invalid or not wanted");
        selection.omissions.push(Omission::new(OmissionReason::HiddenCopy, copies, detail));
    }
    Ok(selection)
}

/// Whether each value of a hidden item is null, or the same as that of the visible item with its key.
fn adds_nothing(hidden: &Value, shown: &Value) -> bool {
    hidden.as_object().into_iter().flatten().all(|(name, value)| value.is_null() || shown.get(name) == Some(value))
}

/// The items of each `<template>` that holds several. One that holds a single item is a pattern for a script.
fn stored_in_templates<'a>(root: NodeRef<'a>, selector: &Selector, cache: &TreeCache) -> Vec<NodeRef<'a>> {
    let mut stored = Vec::new();
    for contents in root.descendants().filter_map(|node| node.template_contents()) {
        let items: Vec<_> = elements(contents, selector, cache).collect();
        if items.len() > 1 {
            stored.extend(items);
        }
    }
    stored
}

/// The item whose class or id calls it a template, if there is exactly one among several.
fn only_marked_template(items: &[NodeRef<'_>]) -> Option<NodeId> {
    let is_marked = |item: &&NodeRef<'_>| name_words(item).iter().any(|word| TEMPLATE_WORDS.contains(&&**word));
    let mut marked = items.iter().filter(is_marked);
    let first = marked.next()?;
    (items.len() > 1 && marked.next().is_none()).then_some(first.id)
}

fn classify(rule: &Rule, fields: Object, errors: &FieldErrors<'_>, context: &PageContext<'_>) -> HiddenItem {
    let is_blank = |value: &Value| value.as_array().map_or(value.is_null(), |values| values.iter().all(Value::is_null));
    // What an item takes from its page says nothing about the item.
    let is_own = |name: &String| !rule.fields.iter().any(|field| field.name == *name && scopes::is_page_wide(field));
    let mut own_values = fields.iter().filter(|(name, _)| is_own(name)).map(|(_, value)| value);
    if own_values.all(|value| is_blank(value) || has_placeholder(value)) || fields.values().any(is_placeholder) {
        return HiddenItem::Template;
    }
    if !errors.is_empty() {
        let title =
            rule.fields.iter().find(|field| field.kind == FieldType::Text && field.is_required && is_own(&field.name));
        let is_unnamed = errors
            .iter()
            .any(|(field, _)| Some(*field) == title || rule.is_in_key(field) && !rule.is_keyed_by_content());
        return if is_unnamed { HiddenItem::Template } else { HiddenItem::Invalid };
    }
    let shown = clip(&Value::Object(fields.clone()).to_string(), 120).into_owned();
    let values = rule.watched_values(&fields);
    match records::identify(rule, fields, context) {
        Some(key) => HiddenItem::Record { key, values, shown },
        None => HiddenItem::Invalid,
    }
}

#[cfg(test)]
mod tests {
    use crate::extract::testing::read;

    const RULE: &str = "items = 'li'\nfields = { title = 'a', url = { select = 'a', type = 'url' }, \
                        price = { select = 'b', type = 'number' } }\n";

    /// In `page`, `[7]` is a visible item and `(7)` a hidden one. Gives the titles, and the omissions or the failure.
    fn titles(keys: &str, page: &str) -> (String, String) {
        let item = regex::Regex::new(r"\[(\d)\]|\((\d)\)").unwrap();
        let html = item.replace_all(page, |found: &regex::Captures<'_>| {
            let (number, hidden) = found.get(1).map_or_else(|| (&found[2], " hidden"), |shown| (shown.as_str(), ""));
            format!("<li{hidden}><a href=/{number}>{number}</a><b>5</b></li>")
        });
        let page = read(&format!("{RULE}{keys}"), &html);
        let titles = page.records.as_array().unwrap().iter().filter_map(|record| record["title"].as_str()).collect();
        (titles, page.failure.unwrap_or(page.losses))
    }

    #[test]
    fn items_that_a_reader_can_unfold_count_in_page_order() {
        let pages = [
            "[1](2)(3)<button>Show more</button>",
            "<div role=tabpanel hidden>[1]</div><div role=tabpanel>[2][3]</div>",
            "[1]<!--$?--><template id='B:0'></template><li>Loading</li><!--/$-->[3]<div hidden id='S:0'>[2]</div>",
        ];
        for page in pages {
            assert_eq!(titles("", page), ("123".into(), String::new()), "{page}");
        }
    }

    #[test]
    fn other_hidden_items_are_reported_until_the_rule_decides() {
        for page in ["[1](2)(3)", "[1]<div hidden>[2][3]</div>", "[1]<template>[2][3]</template>"] {
            assert_eq!(titles("", page), ("1".into(), "1 hidden_item, 1 hidden_item".into()), "{page}");
            assert_eq!(titles("hidden = true", page), ("123".into(), String::new()), "{page}");
            assert_eq!(titles("hidden = false", page), ("1".into(), "2 hidden_copy".into()), "{page}");
        }
        assert_eq!(titles("hidden = false", "[1](2)<button>Show more</button>").0, "1");
        assert!(titles("", "(1)(2)").1.contains("2 that are hidden; to read those, give the rule `hidden = true`"));
    }

    #[test]
    fn templates_and_twins_are_harmless_wherever_they_are() {
        let copies = [
            "(1)",
            "<li hidden><a href=''></a><b></b></li>",
            "<li hidden><a href=/p/></a><b>0</b></li>",
            "<li hidden><a href='#'>Name</a><b>0</b></li>",
            "<li hidden><a href=/p/0>{{ title }}</a><b>0</b></li>",
            "<li hidden id=rowTemplate><a href=/p/0>Name</a><b>0</b></li>",
        ];
        for copy in copies {
            for (keys, control) in [("", ""), ("", "<button>Show more</button>"), ("hidden = true", "")] {
                assert_eq!(
                    titles(keys, &format!("[1]{copy}{control}")),
                    ("1".into(), "1 hidden_copy".into()),
                    "{copy}"
                );
            }
        }
        assert_eq!(titles("", "[1]<template>[2]</template>"), ("1".into(), String::new()));
    }

    #[test]
    fn an_item_with_a_visible_key_and_different_values_is_a_copy_only_if_no_reader_can_see_it() {
        let yearly = "<a href=/1>Yearly</a><b>100</b>";
        assert!(
            titles("", &format!("[1]<div role=tabpanel hidden><li>{yearly}</div>")).1.contains("a `key` that tells")
        );
        let keyed = titles("key = ['url', 'title']", &format!("[1]<div role=tabpanel hidden><li>{yearly}</div>"));
        assert_eq!(keyed, ("1Yearly".into(), String::new()));
        assert_eq!(titles("", &format!("[1]<li hidden>{yearly}</li>")), ("1".into(), "1 hidden_copy".into()));
    }

    #[test]
    fn an_identical_row_behind_show_more_counts_unless_the_whole_list_is_repeated() {
        for (hidden, rows) in [
            ("<li hidden>a<li hidden>c", "abac"),
            ("<li hidden>a<li hidden>b<li hidden>c", "abc"),
            ("</ul><ul role=tabpanel hidden><li>a<li>c", "abc"),
        ] {
            let page =
                read("items = 'li'\nfields.x = '.'", &format!("<ul><li>a<li>b{hidden}</ul><button>Show more</button>"));
            let found: String = page.records.as_array().unwrap().iter().filter_map(|row| row["x"].as_str()).collect();
            assert_eq!(found, rows, "{hidden}");
        }
    }

    #[test]
    fn a_real_item_is_not_taken_for_a_template() {
        let item = |id, title| format!("<li hidden id={id}><a href=/{id}>{title}</a><b>5</b></li>");
        let pages =
            [item("template-2", "2") + &item("template-3", "3"), item("a", "2") + &item("b", "3 uses of {{ x }}")];
        for page in pages {
            let (titles, losses) = titles("", &format!("[1]{page}<button>Show more</button>"));
            assert_eq!((&titles[..3], &*losses), ("123", ""), "{page}");
        }
    }

    #[test]
    fn an_invalid_item_behind_show_more_fails_as_a_visible_one_does() {
        let page = "[1]<li hidden><a href=/2>2</a><b>Call us</b></li>";
        assert!(titles("", &format!("{page}<button>Show more</button>")).1.contains("field `price`"));
        assert_eq!(titles("", page), ("1".into(), "1 hidden_copy".into()));
    }

    #[test]
    fn a_hidden_item_is_reported_under_the_key_that_it_would_have() {
        let item = "<a href=/2>2</a><b>5</b>";
        let hidden = read(RULE, &format!("<li><a href=/1>1</a><b>5</b><li hidden>{item}"));
        assert_eq!(
            hidden.extraction.omissions[0].unless_found,
            Some(read(RULE, &format!("<li>{item}")).extraction.records[0].key)
        );
    }
}
