//! One field of one item: which of its matches count, and the value that they come to.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::select::{Node, TreeCache, elements, flatten_arrays};
use super::value::{MatchValue, ValueReader};
use crate::parse::tree::NodeRef;
use crate::parse::visibility::{self, Visibility};
use crate::source::{Field, FieldType, Take};

/// What template languages put where a value is to go.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{.*\}\}|\$\{.*\}|<%.*%>|\{%.*%\}|\[\[.*\]\]|^\W*(\{\w+\}|%\w+%|__\w+__)$").unwrap()
});

/// What a field's matches in one item have given.
#[derive(Default)]
pub struct Matches {
    /// The values in page order. For a field that is not a list, they end at the first that is not blank.
    readings: Vec<MatchValue>,
    /// Something matched that is hidden, is not blank, and was not read.
    has_hidden: bool,
    /// The values of those, as far as they are not among the readings.
    pub hidden_values: Vec<Value>,
}

/// Reads a field's matches in an item. `hidden` is the field's setting, or else its rule's.
pub fn read(
    reader: &ValueReader<'_, '_>,
    item: &Node<'_>,
    hidden: Option<bool>,
    cache: &TreeCache,
) -> Result<Matches, String> {
    let field = reader.field;
    let item = match item {
        Node::Element(element) if field.select.finds_nodes() => element,
        _ => {
            let nodes = item.select(&field.select, true, cache).collect();
            let nodes = if field.is_list { flatten_arrays(nodes) } else { nodes };
            return Matches::of(field, nodes.iter().map(|node| reader.read(node, false)));
        }
    };
    if field.is_list {
        return read_list(reader, item, hidden, cache);
    }
    let mut matches = Matches::default();
    for element in elements(*item, &field.select, cache).filter(|element| !cache.is_hidden_within(item, element)) {
        matches.read_element(reader, &element, hidden)?;
        if matches.readings.last().is_some_and(|last| !matches!(last, MatchValue::Blank)) {
            return Ok(matches);
        }
    }
    read_first_hidden(reader, item, hidden, cache)
}

/// Reads one match that the caller has chosen.
pub fn read_match(
    reader: &ValueReader<'_, '_>,
    element: &NodeRef<'_>,
    hidden: Option<bool>,
) -> Result<Matches, String> {
    let mut matches = Matches::default();
    matches.read_element(reader, element, hidden)?;
    Ok(matches)
}

/// Reads a field that has no visible value. Its value may be in a hidden match, or hidden inside a visible one.
fn read_first_hidden(
    reader: &ValueReader<'_, '_>,
    item: &NodeRef<'_>,
    hidden: Option<bool>,
    cache: &TreeCache,
) -> Result<Matches, String> {
    let mut matches = Matches::default();
    for (element, visibility) in classified(reader.field, item, cache) {
        let mut reading = Ok(MatchValue::Blank);
        if is_read(visibility, hidden) {
            reading = reader.read_element(&element, reader.field.hidden == Some(true));
        }
        if matches!(reading, Ok(MatchValue::Blank)) {
            let with_hidden_text = reader.read_element(&element, true);
            if hidden == Some(true) { reading = with_hidden_text } else { matches.skip_hidden(with_hidden_text) }
        }
        matches.readings.push(reading?);
        if matches.readings.last().is_some_and(|last| !matches!(last, MatchValue::Blank)) {
            matches.hidden_values.clear();
            break;
        }
    }
    matches.hidden_values.truncate(1);
    Ok(matches)
}

fn read_list(
    reader: &ValueReader<'_, '_>,
    item: &NodeRef<'_>,
    hidden: Option<bool>,
    cache: &TreeCache,
) -> Result<Matches, String> {
    let mut matches = Matches::default();
    for (element, visibility) in classified(reader.field, item, cache) {
        if is_read(visibility, hidden) {
            matches.read_element(reader, &element, hidden)?;
        } else {
            matches.skip_hidden(reader.read_element(&element, true));
            // The cells after it must stay in their columns.
            if hidden.is_none() && (element.has_name("td") || element.has_name("th")) {
                matches.readings.push(MatchValue::Blank);
            }
        }
    }
    if !matches.hidden_values.is_empty() {
        let read: HashSet<_> = matches.readings.iter().filter_map(MatchValue::value).collect();
        matches.hidden_values.retain(|value| !read.contains(value));
    }
    Ok(matches)
}

/// A field's matches in an item, each with its visibility.
fn classified<'a>(field: &Field, item: &NodeRef<'a>, cache: &TreeCache) -> Vec<(NodeRef<'a>, Visibility)> {
    let found: Vec<_> = elements(*item, &field.select, cache).collect();
    let mut visibilities = cache.classify(item, &found);
    // Data is often kept in the attributes of hidden elements.
    if let Some(name) = field.select.attribute() {
        let mut shown = found.iter().zip(&visibilities).filter(|(_, visibility)| **visibility == Visibility::Shown);
        if name == "hidden" || shown.all(|(element, _)| Node::attribute_of(element, name).is_none()) {
            visibilities.fill(Visibility::Shown);
        }
    }
    found.into_iter().zip(visibilities).collect()
}

/// Whether something with this visibility is read, under this setting of `hidden`.
pub fn is_read(visibility: Visibility, hidden: Option<bool>) -> bool {
    match visibility {
        Visibility::Shown => true,
        Visibility::Folded => hidden != Some(false),
        Visibility::Hidden => hidden == Some(true),
    }
}

/// Whether a value has a template's blank in it, such as `{{ title }}`.
pub fn has_placeholder(value: &Value) -> bool {
    value.as_str().is_some_and(|text| PLACEHOLDER.is_match(text))
}

/// Whether a value has no words besides such blanks.
pub fn is_placeholder(value: &Value) -> bool {
    let has_words = |text| PLACEHOLDER.replace_all(text, "").contains(char::is_alphanumeric);
    has_placeholder(value) && !value.as_str().is_some_and(has_words)
}

impl Matches {
    fn of(field: &Field, readings: impl Iterator<Item = Result<MatchValue, String>>) -> Result<Self, String> {
        let mut matches = Self::default();
        for reading in readings {
            let reading = reading?;
            let is_enough = !field.is_list && !matches!(reading, MatchValue::Blank);
            matches.readings.push(reading);
            if is_enough {
                break;
            }
        }
        Ok(matches)
    }

    /// Reads a match that counts. Text that it keeps behind "Read more" is a hidden value, unless `hidden` is true.
    fn read_element(
        &mut self,
        reader: &ValueReader<'_, '_>,
        element: &NodeRef<'_>,
        hidden: Option<bool>,
    ) -> Result<(), String> {
        let field = reader.field;
        let mut reading = reader.read_element(element, field.hidden == Some(true))?;
        let is_plain_text =
            field.kind == FieldType::Text && field.select.take == Take::Match && field.hidden != Some(true);
        if is_plain_text && reading.value().is_some() && visibility::has_folded_text(element) {
            let whole = reader.read_element(element, true)?;
            if hidden == Some(true) {
                reading = whole;
            } else if whole.value() != reading.value() {
                self.skip_hidden(Ok(whole));
            }
        }
        self.readings.push(reading);
        Ok(())
    }

    /// Notes a hidden match that is not read, so that it can be reported.
    fn skip_hidden(&mut self, reading: Result<MatchValue, String>) {
        match reading {
            Ok(MatchValue::Blank | MatchValue::Null) => {}
            Ok(MatchValue::Value(value)) if is_placeholder(&value) => {}
            Ok(MatchValue::Value(value)) => {
                self.has_hidden = true;
                self.hidden_values.push(value);
            }
            Err(_) => self.has_hidden = true,
        }
    }

    /// Whether a match has given a value, or has said by `null_if` that there is none.
    fn has_value(&self) -> bool {
        self.readings.iter().any(|reading| !matches!(reading, MatchValue::Blank))
    }

    /// Whether no match has anything for the field, not even something hidden.
    pub fn is_blank(&self) -> bool {
        !self.has_value() && !self.has_hidden
    }

    /// The field's value. In a list, a match without one keeps its position as null. The error says what is wrong.
    pub fn into_value(self, field: &Field) -> Result<Value, String> {
        if field.is_required && !self.has_value() {
            let select = &field.select;
            return Err(match &field.regex {
                _ if self.has_hidden => {
                    format!("{select} matches only what is hidden; to read that, set `hidden = true`")
                }
                _ if self.readings.is_empty() => format!("nothing matches {select}"),
                Some(regex) => format!("{select} has no text that matches `{regex}`"),
                None if select.has_attribute() => format!("{select} is missing or empty"),
                None => format!("{select} is empty"),
            });
        }
        let mut values = self.readings.into_iter().map(|reading| match reading {
            MatchValue::Value(value) => value,
            MatchValue::Null | MatchValue::Blank => Value::Null,
        });
        Ok(if field.is_list { values.collect() } else { values.next_back().unwrap_or(Value::Null) })
    }
}

/// The text of each of the field's matches in these items, before it is given its type.
pub fn texts(field: &Field, items: &[Node<'_>], cache: &TreeCache) -> Vec<String> {
    let nodes = items.iter().flat_map(|item| item.select(&field.select, true, cache));
    let captured = |text: String| match &field.regex {
        Some(regex) => regex.capture(&text).map(String::from),
        None => Some(text),
    };
    nodes.filter_map(|node| captured(node.text()?)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::extract::testing::read;

    /// The value of the field `x`, or the failure, and the omissions.
    fn field(options: &str, html: &str) -> (serde_json::Value, String) {
        let page = read(&format!("fields.x = {{ {options} }}"), html);
        (page.failure.map_or_else(|| page.records[0]["x"].clone(), |why| json!({ "failure": why })), page.losses)
    }

    #[test]
    fn a_list_keeps_the_position_of_an_empty_match() {
        let row = "<table><tr><td><td data-n=1>5<td>n/a<td>6</table>";
        let cases = [
            ("select = 'td'", json!([null, "5", "n/a", "6"])),
            ("select = 'td', type = 'integer', null_if = 'n/a'", json!([null, 5, null, 6])),
            ("select = 'td', regex = '\\d'", json!([null, "5", null, "6"])),
            ("select = 'td@data-n'", json!([null, "1", null, null])),
            ("select = 'td[data-n]@data-n'", json!(["1"])),
            ("select = 'th', required = false", json!([])),
        ];
        for (options, expected) in cases {
            assert_eq!(field(&format!("all = true, {options}"), row), (expected, String::new()), "{options}");
        }
        assert!(field("select = 'p', all = true", "<p><p>").0["failure"].as_str().unwrap().contains("is empty"));
        let cells = read("format = 'json'\nfields.x = { all = true }", r#"{"x":[null,"",5]}"#);
        assert_eq!(cells.records, json!([{ "x": [null, null, "5"] }]));
    }

    #[test]
    fn a_field_that_is_only_hidden_says_so_and_can_be_read() {
        for html in ["<p hidden>a</p>", "<div style='display:none'><p>a</p></div>", "<p><b hidden>a</b></p>"] {
            let (required, _) = field("select = 'p'", html);
            assert!(
                required["failure"]
                    .as_str()
                    .unwrap()
                    .contains("only what is hidden; to read that, set `hidden = true`")
            );
            assert_eq!(field("select = 'p', required = false", html), (json!(null), "1 hidden_value".into()));
            assert_eq!(field("select = 'p', hidden = true", html), (json!("a"), String::new()));
            assert_eq!(read("hidden = true\nfields.x = 'p'", html).records, json!([{ "x": "a" }]));
            let refused = field("select = 'p', required = false, hidden = false", html);
            assert_eq!(refused, (json!(null), "1 switched_off_value".into()));
        }
    }

    #[test]
    fn a_hidden_match_is_no_loss_beside_a_visible_one_or_without_a_value() {
        let cases = [
            ("select = 'p'", "<p hidden>old</p><p>a</p>", json!("a")),
            ("select = 'p', hidden = true", "<p hidden>old</p><p>a<i hidden> b</i></p>", json!("a b")),
            ("select = 'p'", "<div role=tabpanel hidden><p>a</p></div>", json!("a")),
            ("select = 'p', required = false", "<p hidden></p><p hidden>{{ name }}</p>", json!(null)),
            ("select = 'p@data-id'", "<p>a</p><p hidden data-id=7></p>", json!("7")),
            ("select = 'p', all = true", "<p>a</p><p hidden>a</p>", json!(["a"])),
            ("select = 'p', all = true", "<p>a</p><p hidden>b</p><button>Show all</button>", json!(["a", "b"])),
            ("select = 'p', all = true, hidden = true", "<p hidden>a</p><p>b</p>", json!(["a", "b"])),
        ];
        for (options, html, expected) in cases {
            assert_eq!(field(options, html), (expected, String::new()), "{options} {html}");
        }
        let gallery = field("select = 'img@alt', all = true", "<img alt=a><img alt=b hidden><img alt=c hidden>");
        assert_eq!(gallery, (json!(["a"]), "2 hidden_value".into()));
    }

    #[test]
    fn text_behind_read_more_is_a_hidden_value() {
        for (options, html, value, losses) in [
            ("", "<p>Two rooms<i hidden>, no pets</i></p><button>Read more</button>", "Two rooms", "1 hidden_value"),
            ("", "<p>Two<i hidden> rooms</i> <a>Read more</a></p>", "Two Read more", "1 hidden_value"),
            (", hidden = true", "<p>Two<i hidden> rooms</i></p><button>Read more</button>", "Two rooms", ""),
            ("", "<p>Two rooms<i hidden>id 7</i></p><button>Buy</button>", "Two rooms", ""),
            ("", "<p>Two rooms<i hidden>id 7</i></p><a href=/7>Read more</a>", "Two rooms", ""),
            ("", "<p>Two rooms</p><button>Read more</button>", "Two rooms", ""),
        ] {
            assert_eq!(field(&format!("select = 'p'{options}"), html), (json!(value), losses.into()), "{html}");
        }
    }

    #[test]
    fn a_hidden_cell_keeps_its_column() {
        let row = field("select = 'td', all = true", "<table><tr><td hidden><td>5<td>6</table>");
        assert_eq!(row, (json!([null, "5", "6"]), String::new()));
        assert_eq!(field("select = 'p', all = true", "<p hidden><p>5").0, json!(["5"]));
    }

    #[test]
    fn a_boolean_attribute_is_true_if_it_is_there() {
        let cases = [
            ("select = 'input@checked'", "<input checked>", json!(true)),
            ("select = 'input@checked', type = 'bool'", "<input checked=checked style=display:none>", json!(true)),
            ("select = 'input@checked', type = 'bool'", "<input>", json!(false)),
            ("select = 'input@checked', type = 'bool', required = false", "<p>", json!(null)),
            ("select = 'b@disabled', all = true", "<b></b><b disabled=false></b>", json!([false, true])),
            ("select = 'b@hidden', all = true", "<b></b><b hidden></b>", json!([false, true])),
            ("select = 'p@data-sold', type = 'bool'", "<p data-sold>", json!(true)),
            ("select = 'p@data-stock', type = 'bool', required = false", "<p data-stock=''>", json!(null)),
            ("select = 'p@aria-checked', type = 'bool'", "<p aria-checked=false>", json!(false)),
            ("select = 'img@alt', required = false", "<img alt>", json!(null)),
        ];
        for (options, html, expected) in cases {
            assert_eq!(field(options, html), (expected, String::new()), "{options} {html}");
        }
    }

    #[test]
    fn a_url_is_the_one_that_the_page_means_or_is_refused() {
        let url = |select: &str, html| field(&format!("type = 'url', select = {select}"), html).0;
        let cases = [
            ("'a'", "<a href='#/item/7'>", "list/#/item/7"),
            ("'a@href'", "<a href='/app?utm_id=1#!7'>", "app#!7"),
            ("'a@href'", "<a href='/p/7#reviews'>", "p/7"),
            ("'img'", "<img src=/small.jpg data-src=/a.jpg>", "a.jpg"),
            ("'img@src'", "<img src='data:image/gif;base64,R0' data-src=/a.jpg>", "a.jpg"),
            ("'p@style', regex = 'url\\((.*)\\)'", "<p style='background: url(/a.jpg)'>", "a.jpg"),
            ("'p'", "<p>http://shop.example/a", "a"),
        ];
        for (select, html, path) in cases {
            assert_eq!(url(select, html), format!("http://shop.example/{path}"), "{html}");
        }
        let refused = [
            ("'a'", "<a href='#!'>"),
            ("'img@srcset'", "<img srcset='/a.jpg 1x, /b.jpg 2x'>"),
            ("'img'", "<img src=/blank.gif data-src='/a_{width}.jpg'>"),
            ("'p'", "<p>See http://shop.example/a today"),
        ];
        for (select, html) in refused {
            assert!(url(select, html)["failure"].as_str().unwrap().contains("cannot use"), "{html}");
        }
    }

    #[test]
    fn long_ids_stay_exact_and_apart() {
        let body = r#"[{"id":100000000000000000001},{"id":100000000000000000002}]"#;
        for kind in ["json", "text"] {
            let page = read(&format!("format = 'json'\nitems = '$[*]'\nfields.id = {{ type = '{kind}' }}"), body);
            assert_eq!(page.records, json!([{ "id": "100000000000000000001" }, { "id": "100000000000000000002" }]));
        }
        let rounded = read("format = 'json'\nitems = '$[*]'\nfields.id = { type = 'number' }", body);
        assert!(rounded.failure.is_some(), "{}", rounded.records);
        let inside = field("select = 'p@data-x', type = 'json'", "<p data-x='[7,100000000000000000001]'>");
        assert_eq!(inside.0, json!([7, "100000000000000000001"]));
    }
}
