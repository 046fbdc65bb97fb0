//! The readable text of a page or a file, with a line for each block.

use foldhash::HashSet;

use super::dom::{collapse_whitespace, is_block};
use super::media::essence;
use super::tree::{NOT_TEXT, NodeRef};
use super::visibility::{VisibilityCache, hides_itself};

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

/// The text of a plain file. JSON and XML, which often come on one line, get a line for each value.
pub fn of_file(text: &str) -> String {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(json) if json.is_object() || json.is_array() => tidy(&format!("{json:#}")),
        _ if text.trim_start().starts_with('<') => tidy(&text.replace("><", ">\n<")),
        _ => tidy(text),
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
        if !is_end {
            pending.push((node, true, is_preformatted));
            pending.extend(node.children_reversed().map(|child| (child, false, is_preformatted || name == "pre")));
        }
    }
    tidy(&text)
}

#[test]
fn a_page_gives_a_line_for_each_block_that_a_reader_can_see() {
    for (html, expected) in [
        ("<title>T</title><h1>A <b>b</b>\n c</h1><script>x</script><p>d<br>e<p hidden>f", "A b c\nd\ne"),
        ("<table><tr><th>A<td>1<tr><td>B<td>2</table>", "A | 1\nB | 2"),
        ("<pre>a\n b</pre>", "a\nb"),
        ("<button aria-controls=x>Q</button><div id=x hidden>A</div><div role=tabpanel hidden>B</div>", "Q\nA\nB"),
    ] {
        let page = super::dom::parse(html).unwrap();
        assert_eq!(of_elements(page.root(), &[page.root()]), expected);
    }
    assert_eq!(of_file(r#"{"a":[1]}"#), "{\n\"a\": [\n1\n]\n}");
    assert_eq!(of_file("a  b\r\n\r\nc"), "a b\nc");
}
