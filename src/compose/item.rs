//! One change, as a person reads it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::diff::{Change, Difference, Event};
use crate::model::mask::{OwnKeys, mask_keys};
use crate::model::text::{clip, steers_terminal};
use crate::model::text_diff::{self, Span};
use crate::source::{Field, FieldType, Source};

const TITLE_CHARS: usize = 200;
const VALUE_CHARS: usize = 300;
/// The longest text whose change is shown as its old and new value.
const SHORT_TEXT_CHARS: usize = 120;
/// The fields of a page's summary that would only clutter a message about its text.
const TECHNICAL_FIELDS: [&str; 3] = ["status", "content_type", "length"];
const MAX_FIELDS: usize = 20;
/// How many characters of two long texts are shown before their first difference.
const CONTEXT_CHARS: usize = 40;
const LACKS_DETAIL: &str =
    "Its detail page could not be read, so what only that shows is missing or old, and no filter could check it.";

/// One change, prepared for display. Each text is one line of bounded length. The fields are template variables.
#[derive(Clone, Serialize)]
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
    /// The name of its source, in a message about several.
    pub source: Option<&'a str>,
    /// Whether it has the rest of a change that an earlier message has begun.
    pub is_continued: bool,
}

#[derive(Clone, Serialize)]
pub struct Detail {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Serialize)]
pub struct FieldChange {
    pub name: String,
    pub old: String,
    pub new: String,
    /// For a long text, each block that has changed.
    pub blocks: Vec<MarkedBlock>,
}

/// A changed block, as runs of words and as one line of plain text.
#[derive(Clone, Serialize)]
pub struct MarkedBlock {
    pub spans: Vec<Span>,
    pub text: String,
}

impl From<Vec<Span>> for MarkedBlock {
    fn from(spans: Vec<Span>) -> Self {
        Self { text: text_diff::as_plain_text(&spans), spans }
    }
}

impl FieldChange {
    pub fn of(difference: &Difference, source: &Source) -> Self {
        let [old, new] =
            [&difference.old, &difference.new].map(|value| source.without_noise(&text(value)).into_owned());
        let is_long = |text: &String| text.contains('\n') || text.chars().count() > SHORT_TEXT_CHARS;
        let mut blocks = Vec::new();
        if is_long(&old) || is_long(&new) {
            let printable = |text: &str| text.replace(|c| c != '\n' && steers_terminal(c), " ");
            blocks = text_diff::marked_blocks(&printable(&old), &printable(&new))
                .into_iter()
                .map(MarkedBlock::from)
                .collect();
        }
        let (old, new) = show_difference(old, new);
        Self { name: one_line(&difference.field, 60), old, new, blocks }
    }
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
        let is_url = |name: &str| source.declared_fields().any(|field| field.name == name && field.kind.is_url());
        let address = |(name, text)| {
            Some((name, url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?))
        };
        let link = ["url", "link"]
            .into_iter()
            .filter_map(named)
            .chain(texts().filter(|(name, _)| is_url(name)))
            .find_map(address);
        let is_clutter = |name: &str| {
            let text_field = source.text_field();
            text_field.is_some() && TECHNICAL_FIELDS.contains(&name)
                || text_field == Some(name) && change.event != Event::New
        };
        let can_be_the_title = |&field: &(&'a str, &'a str)| {
            address(field).is_none() && !is_clutter(field.0) && source.text_field() != Some(field.0)
        };
        let title = named("title").or_else(|| named("name")).or_else(|| texts().find(can_be_the_title));
        let is_shown = |name: &str| {
            is_clutter(name)
                || title.is_some_and(|(title, _)| title == name)
                || link.as_ref().is_some_and(|(link, _)| *link == name)
                || change.differences.iter().any(|difference| difference.field == name)
        };
        let details = fields.iter().filter(|(name, value)| !is_shown(name) && !text(value).is_empty());
        let details = details
            .map(|(name, value)| Detail { name: one_line(name, 60), value: one_line(&text(value), VALUE_CHARS) });
        let changes = change.differences.iter().map(|difference| FieldChange::of(difference, source));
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
            source: None,
            is_continued: false,
        }
    }

    /// Its event and its title, for where there are no sections.
    pub fn heading(&self) -> String {
        let doubt = if self.after_edit { ", perhaps due to the edit" } else { "" };
        let source = self.source.map(|name| format!("{name}: ")).unwrap_or_default();
        let continued = if self.is_continued { " (continued)" } else { "" };
        format!("{source}{}{doubt}: {}{continued}", self.change.event, self.title)
    }

    /// Its heading, its facts and its link, on a line each.
    pub fn as_text(&self) -> String {
        [self.heading()].into_iter().chain(self.facts()).chain([self.link.clone()]).collect::<Vec<_>>().join("\n")
    }

    pub fn has_blocks(&self) -> bool {
        self.changes.iter().any(|change| !change.blocks.is_empty())
    }

    /// A line for each change, changed block and detail.
    pub fn facts(&self) -> impl Iterator<Item = String> {
        let mut lines = Vec::new();
        for FieldChange { name, old, new, blocks } in &self.changes {
            lines.push(if blocks.is_empty() { format!("{name}: {old} → {new}") } else { format!("{name}:") });
            lines.extend(blocks.iter().map(|block| format!("  {}", block.text)));
        }
        lines.into_iter().chain(self.details.iter().map(|Detail { name, value }| format!("{name}: {value}")))
    }
}

/// The advice to silence the text that keeps changing in these changes, if any does.
pub fn noise_tip<'c>(changes: impl IntoIterator<Item = &'c Change>, source: &Source) -> Option<String> {
    let mut noise: Vec<_> = changes.into_iter().flat_map(|change| change.noise.clone()).collect();
    noise.sort();
    noise.dedup();
    noise.truncate(MAX_FIELDS / 4);
    noise.first()?;
    let known = source.watch.iter().flat_map(|watch| watch.ignore_text.iter().map(ToString::to_string));
    let quoted: Vec<_> = known.chain(noise).map(|pattern| format!("'{}'", pattern.replace('\'', r"\x27"))).collect();
    Some(format!(
        "Some text changes in every check. To hear no more of it, put `ignore_text = [{}]` in [watch], or give a URL's \
         watch --ignore-text.",
        quoted.join(", ")
    ))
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
            FieldType::Text | FieldType::Html | FieldType::Markdown | FieldType::Json => {
                json!(format!("Example {}", field.name))
            }
            FieldType::Integer | FieldType::Number => json!(42),
            FieldType::Url | FieldType::File => json!(PAGE),
            FieldType::Date => json!("2026-01-31"),
            FieldType::Bool => json!(true),
        };
        (field.name.clone(), if field.is_list { json!([value]) } else { value })
    };
    let kept = source.kept.iter().map(|name| (name.clone(), json!("example")));
    Change::new(Event::New, PAGE.into(), source.declared_fields().map(field).chain(kept).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compose::testing::{PAGE, change, source};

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
