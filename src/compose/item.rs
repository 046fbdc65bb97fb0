//! One change, as a person reads it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::diff::{Change, Event};
use crate::model::mask::{OwnKeys, mask_keys};
use crate::model::text::{clip, steers_terminal};
use crate::source::{Field, FieldType, Source};

const TITLE_CHARS: usize = 200;
const VALUE_CHARS: usize = 300;
const MAX_FIELDS: usize = 20;
/// How many characters of two long texts are shown before their first difference.
const CONTEXT_CHARS: usize = 40;
const LACKS_DETAIL: &str =
    "Its detail page could not be read, so what only that shows is missing or old, and no filter could check it.";

/// One change, prepared for display. Each text is one line of bounded length. The fields are template variables.
#[derive(Serialize)]
pub struct DigestItem<'a> {
    #[serde(skip)]
    pub change: &'a Change,
    pub title: String,
    /// Always http or https.
    pub link: String,
    /// The fields that are not shown otherwise.
    pub details: Vec<Detail>,
    pub changes: Vec<FieldChange>,
    pub fields: &'a crate::model::request_data::Object,
    /// Whether the change may be due to an edit of the source.
    pub after_edit: bool,
}

#[derive(Serialize)]
pub struct Detail {
    pub name: String,
    pub value: String,
}

#[derive(Serialize)]
pub struct FieldChange {
    pub name: String,
    pub old: String,
    pub new: String,
}

impl<'a> DigestItem<'a> {
    pub fn of(change: &'a Change, source: &Source) -> Self {
        let fields = &change.fields;
        let texts = || {
            fields
                .iter()
                .filter_map(|(name, value)| Some((name.as_str(), value.as_str().filter(|text| !text.is_empty())?)))
        };
        let named = |wanted: &str| texts().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let is_url =
            |name: &str| source.declared_fields().any(|field| field.name == name && field.kind == FieldType::Url);
        let address = |(name, text)| {
            Some((name, url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?))
        };
        let link = ["url", "link"]
            .into_iter()
            .filter_map(named)
            .chain(texts().filter(|(name, _)| is_url(name)))
            .find_map(address);
        let title =
            named("title").or_else(|| named("name")).or_else(|| texts().find(|&field| address(field).is_none()));
        let is_shown = |name: &str| {
            title.is_some_and(|(title, _)| title == name)
                || link.as_ref().is_some_and(|(link, _)| *link == name)
                || change.differences.iter().any(|difference| difference.field == name)
        };
        let details = fields.iter().filter(|(name, value)| !is_shown(name) && !text(value).is_empty());
        let details = details
            .map(|(name, value)| Detail { name: one_line(name, 60), value: one_line(&text(value), VALUE_CHARS) });
        let changes = change.differences.iter().map(|difference| {
            let (old, new) = show_difference(text(&difference.old), text(&difference.new));
            FieldChange { name: one_line(&difference.field, 60), old, new }
        });
        let caveat = change.lacks_detail.then(|| Detail { name: "note".into(), value: LACKS_DETAIL.into() });
        let address = link.as_ref().map_or(change.page.clone(), |(_, url)| url.to_string());
        Self {
            change,
            title: one_line(title.map_or(&address, |(_, title)| title), TITLE_CHARS),
            details: details.take(MAX_FIELDS).chain(caveat).collect(),
            changes: changes.take(MAX_FIELDS).collect(),
            link: address,
            fields,
            after_edit: change.follows_edit,
        }
    }

    /// Its event and its title, for where there are no sections.
    pub fn heading(&self) -> String {
        let doubt = if self.after_edit { ", perhaps due to the edit" } else { "" };
        format!("{}{doubt}: {}", self.change.event, self.title)
    }

    /// A line for each change and detail.
    pub fn facts(&self) -> impl Iterator<Item = String> {
        let changes = self.changes.iter().map(|FieldChange { name, old, new }| format!("{name}: {old} → {new}"));
        changes.chain(self.details.iter().map(|Detail { name, value }| format!("{name}: {value}")))
    }
}

/// Masks the secret keys in a change: those in its page's URL and those in the source's own URLs.
pub fn masked(mut change: Change, source_keys: &OwnKeys) -> Change {
    let mut page_keys = OwnKeys::default();
    page_keys.add_url(&change.page);
    let differences = change.differences.iter_mut().flat_map(|one| [&mut one.old, &mut one.new]);
    for value in change.fields.values_mut().chain(differences) {
        source_keys.mask_json(value);
        page_keys.mask_json(value);
    }
    change.page = mask_keys(&change.page).into();
    change
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Clips an old and a new value for display. A long common prefix is skipped, or both would be cut to the same text.
fn show_difference(old: String, new: String) -> (String, String) {
    let common = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let skipped = if common > VALUE_CHARS / 2 { common - CONTEXT_CHARS } else { 0 };
    let show = |text: String| match skipped {
        _ if text.is_empty() => "(none)".into(),
        0 => one_line(&text, VALUE_CHARS),
        _ => one_line(&"…".chars().chain(text.chars().skip(skipped)).collect::<String>(), VALUE_CHARS),
    };
    (show(old), show(new))
}

/// Puts text on one line of at most `limit` characters, with nothing that a terminal or a header would act on.
pub fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || steers_terminal(c)).filter(|word| !word.is_empty());
    clip(&words.collect::<Vec<_>>().join(" "), limit).into()
}

/// A made-up new item for test messages, with a value for each of the source's fields.
pub fn example(source: &Source) -> Change {
    const PAGE: &str = "https://example.com/";
    let field = |field: &Field| {
        let value = match field.kind {
            FieldType::Text | FieldType::Html | FieldType::Json => json!(format!("Example {}", field.name)),
            FieldType::Integer | FieldType::Number => json!(42),
            FieldType::Url => json!(PAGE),
            FieldType::Date => json!("2026-01-31"),
            FieldType::Bool => json!(true),
        };
        (field.name.clone(), if field.is_list { json!([value]) } else { value })
    };
    let kept = source.kept.iter().map(|name| (name.clone(), json!("example")));
    Change {
        event: Event::New,
        page: PAGE.into(),
        fields: source.declared_fields().map(field).chain(kept).collect(),
        differences: Vec::new(),
        rule: None,
        follows_edit: false,
        lacks_detail: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compose::testing::{PAGE, change, source};
    use crate::model::diff::Difference;

    #[test]
    fn the_title_and_the_link_are_chosen_by_name_and_then_by_type() {
        const URL: &str = "https://shop.example/1";
        let source = source("");
        for (fields, title, link) in [
            (json!({ "colour": "red", "name": "Name", "Title": "Lamp", "url": URL }), "Lamp", URL),
            (json!({ "colour": "red", "title": "", "name": "Name", "link": URL }), "Name", URL),
            (json!({ "product": URL, "colour": "red" }), "red", URL),
            (json!({ "product": "https://shop.example/2", "url": URL }), URL, URL),
            (json!({ "title": "Lamp", "undeclared": URL }), "Lamp", PAGE),
            (json!({ "title": "Lamp", "url": "javascript:alert(1)" }), "Lamp", PAGE),
            (json!({ "price": 5 }), PAGE, PAGE),
        ] {
            let change = change(Event::New, fields.clone());
            let item = DigestItem::of(&change, &source);
            assert_eq!(item.title, title, "{fields}");
            assert_eq!(item.link, link, "{fields}");
        }
    }

    #[test]
    fn the_facts_leave_out_what_is_empty_or_shown_elsewhere() {
        let fields = json!({ "title": "Lamp", "url": PAGE, "tags": ["a", 2], "price": 4, "gone": null, "blank": "" });
        let mut change = change(Event::Changed, fields);
        change.differences.push(Difference { field: "price".into(), old: json!(5), new: json!(4) });
        let facts: Vec<_> = DigestItem::of(&change, &source("")).facts().collect();
        assert_eq!(facts, ["price: 5 → 4", "tags: a, 2"]);
    }

    #[test]
    fn a_missing_detail_page_is_noted_however_many_fields_there_are() {
        let fields = (0..2 * MAX_FIELDS).map(|number| (format!("field{number}"), number)).collect();
        let change = Change { lacks_detail: true, ..change(Event::New, fields) };
        let details = DigestItem::of(&change, &source("")).details;
        assert_eq!(details.len(), MAX_FIELDS + 1);
        assert_eq!(details[MAX_FIELDS].value, LACKS_DETAIL);
    }

    #[test]
    fn a_difference_is_shown_though_it_comes_late_in_a_long_text() {
        for (common, shown) in [
            (0, String::new()),
            (VALUE_CHARS / 2, "é".repeat(VALUE_CHARS / 2)),
            (10 * VALUE_CHARS, format!("…{}", "é".repeat(CONTEXT_CHARS))),
        ] {
            let prefix = "é".repeat(common);
            let (old, new) = show_difference(format!("{prefix}old"), format!("{prefix}new"));
            assert_eq!(old, format!("{shown}old"));
            assert_eq!(new, format!("{shown}new"));
        }
    }

    #[test]
    fn one_line_is_short_and_holds_no_control_characters() {
        for (text, limit, expected) in [
            ("  two \t words\n", 20, "two words"),
            ("Lamp\r\nBcc: someone", 20, "Lamp Bcc: someone"),
            ("a\u{1b}[2Jb", 20, "a [2Jb"),
            ("ééé", 3, "ééé"),
            ("éééé", 3, "ééé…"),
        ] {
            assert_eq!(one_line(text, limit), expected, "{text:?}");
        }
    }

    #[test]
    fn a_key_in_the_pages_url_is_masked_wherever_the_change_repeats_it() {
        const KEY: &str = "0123456789abcdef0123";
        let url = format!("{PAGE}?api_key={KEY}");
        let mut change = change(Event::Changed, json!({ "title": "Lamp", "url": url }));
        change.differences.push(Difference { field: "url".into(), old: json!(url), new: json!([url]) });
        change.page = url;
        let shown = json!(masked(change, &OwnKeys::default())).to_string();
        assert!(!shown.contains(KEY), "{shown}");
        assert!(shown.contains("Lamp"), "{shown}");
    }

    #[test]
    fn the_example_has_a_value_of_each_fields_type() {
        let fields = example(&source("fields.tags = { select = 'i', all = true }")).fields;
        assert!(fields["title"].is_string());
        assert!(fields["price"].is_number());
        assert!(url::Url::parse(fields["product"].as_str().unwrap()).is_ok());
        assert!(fields["tags"].is_array());
    }
}
