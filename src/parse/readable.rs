//! The readable text of a page or a file, with a line for each block.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde_json::value::RawValue;

use super::dom::{collapse_whitespace, is_block};
use super::media::essence;
use super::tree::{NOT_TEXT, NodeRef};
use super::visibility::{VisibilityCache, hides_itself};
use crate::model::text::clip;

/// JSON whose path is longer than this stays on one line.
const MAX_PATH_BYTES: usize = 100;
/// The extensions of files that servers often send without a type.
const TEXT_EXTENSIONS: [&str; 6] = ["pdf", "txt", "md", "csv", "json", "xml"];

/// Whether a file of this type and path has text, though it is not HTML.
pub fn is_a_text_file(content_type: &str, path: &str) -> bool {
    match essence(content_type) {
        Some(kind) if !kind.ends_with("/octet-stream") => {
            kind.starts_with("text/") || ["pdf", "json", "xml", "yaml"].iter().any(|end| kind.ends_with(end))
        }
        _ => {
            TEXT_EXTENSIONS.iter().any(|known| path.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case(known)))
        }
    }
}

/// Folds the white space in each line, and drops the empty ones.
pub fn tidy(text: &str) -> String {
    let lines = text.split(['\n', '\r']).map(collapse_whitespace).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

/// The text of a plain file. JSON and XML, which often come on one line, get a line for each object or element.
pub fn of_file(text: &str) -> String {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if is_nested(json) => {
            let mut lines = Vec::new();
            add_json_lines("$", json, &mut lines);
            tidy(&lines.join("\n"))
        }
        _ if text.trim_start().starts_with('<') => tidy(&text.replace("><", ">\n<")),
        _ => tidy(text),
    }
}

fn is_nested(json: &RawValue) -> bool {
    json.get().starts_with(['{', '['])
}

/// Members are sorted and numbers stay as they are written. A path has no indexes, which an insertion would shift.
fn add_json_lines(path: &str, json: &RawValue, lines: &mut Vec<String>) {
    let text = json.get();
    if path.len() > MAX_PATH_BYTES || !is_nested(json) {
        lines.push(format!("{path}: {text}"));
    } else if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
        let (nested, plain): (Vec<_>, Vec<_>) = members.into_iter().partition(|(_, value)| is_nested(value));
        let plain: Vec<_> = plain.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        if !plain.is_empty() || nested.is_empty() {
            lines.push(format!("{path}: {}", plain.join(" | ")));
        }
        for (name, value) in nested {
            add_json_lines(&format!("{path}.{}", clip(&name, 60)), value, lines);
        }
    } else {
        let elements: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
        if elements.is_empty() {
            lines.push(format!("{path}: {text}"));
        }
        for element in elements {
            add_json_lines(&format!("{path}[]"), element, lines);
        }
    }
}

/// The text that a reader can see in these elements, if need be by opening a tab or a section. A table's row is one
/// block.
pub fn of_elements(page: NodeRef<'_>, elements: &[NodeRef<'_>]) -> String {
    let mut cache = VisibilityCache::default();
    let controlled: HashSet<_> =
        page.descendants().filter_map(|node| node.attr("aria-controls")).flat_map(str::split_whitespace).collect();
    let mut can_be_seen = |node: &NodeRef<'_>| {
        !hides_itself(node)
            || node.attr("id").is_some_and(|id| controlled.contains(id))
            || cache.is_only_in_a_closed_tab(node)
    };
    let mut text = String::new();
    // Each node comes with whether this is its end, and whether its line breaks count.
    let mut pending: Vec<_> = elements.iter().rev().map(|element| (*element, false, false)).collect();
    let chosen: HashSet<_> = elements.iter().map(|element| element.id).collect();
    while let Some((node, is_end, is_preformatted)) = pending.pop() {
        if let Some(own) = node.own_text() {
            text.extend(own.chars().map(|c| if c.is_whitespace() && !is_preformatted { ' ' } else { c }));
            continue;
        }
        let name = node.name().unwrap_or("");
        if NOT_TEXT.contains(&name) || name == "head" || !can_be_seen(&node) {
            continue;
        }
        let is_cell = matches!(name, "td" | "th");
        if is_cell && !is_end && !text.trim_end_matches(' ').ends_with('\n') {
            text.push_str(" | ");
        } else if !is_cell && is_block(name) || chosen.contains(&node.id) {
            text.push('\n');
        }
        add_what_markup_shows(node, is_end, &mut text);
        if !is_end {
            pending.push((node, true, is_preformatted));
            pending.extend(node.children_reversed().map(|child| (child, false, is_preformatted || name == "pre")));
        }
    }
    tidy(&text)
}

/// Adds what a reader sees and no text node holds: a button's label, a line through some words, or raised cents.
fn add_what_markup_shows(element: NodeRef<'_>, is_end: bool, text: &mut String) {
    match element.name() {
        Some("del" | "s" | "strike") => text.push('~'),
        Some("sup") if !is_end && text.ends_with(|c: char| c.is_ascii_digit()) => text.push('^'),
        Some("input") if !is_end && matches!(element.attr("type"), Some("submit" | "button")) => {
            text.extend([" ", element.attr("value").unwrap_or(""), " "]);
        }
        _ => {}
    }
}

#[test]
fn a_page_gives_a_line_for_each_block_that_a_reader_can_see() {
    for (html, expected) in [
        ("<title>T</title><h1>A <b>b</b>\n c</h1><script>x</script><p>d<br>e<p hidden>f", "A b c\nd\ne"),
        ("<table><tr><th>A<td>1<tr><td>B<td>2</table>", "A | 1\nB | 2"),
        ("<s>$25</s> $19<sup>99</sup><input type=submit value=Buy>", "~$25~ $19^99 Buy"),
        ("<pre>a\n b</pre>", "a\nb"),
        ("<button aria-controls=x>Q</button><div id=x hidden>A</div><div role=tabpanel hidden>B</div>", "Q\nA\nB"),
    ] {
        let page = super::dom::parse(html).unwrap();
        assert_eq!(of_elements(page.root(), &[page.root()]), expected);
    }
    assert_eq!(of_file(r#"{"a":[{"y":1.10,"x":"b"}]}"#), r#"$.a[]: x: "b" | y: 1.10"#);
    assert_eq!(of_file("a  b\r\n\r\nc"), "a b\nc");
}
