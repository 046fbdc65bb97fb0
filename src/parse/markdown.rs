//! Writing part of a page as Markdown, or as plain text with the same blocks.

use std::sync::LazyLock;

use regex::Regex;

use super::tree::NodeRef;
use super::visibility::{is_outside_the_text, name_words};
use super::{address, dom};

/// Elements that are nested deeper than this are written as bare text. That bounds the recursion.
const MAX_DEPTH: usize = 120;
const MAX_COLSPAN: usize = 50;

/// What would give text a meaning in Markdown. An underscore inside a word has none.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\\*`\[\]<~]|(?-u:\b)_+|_+(?-u:\b)|&#?[0-9A-Za-z]+;").unwrap());
static BLOCK_MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:([0-9]+)([.)] )|([#>]|[-+=](?:[-= ]|$)))").unwrap());

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Markdown,
    Plain,
}

/// How a page is to be written.
pub struct Writer<'a> {
    pub style: Style,
    /// Makes a link absolute.
    pub resolve: &'a dyn Fn(&str) -> Option<url::Url>,
    pub is_left_out: &'a dyn Fn(NodeRef<'_>) -> bool,
}

/// The blocks that are finished, and the paragraph that is being written.
#[derive(Default)]
struct Blocks {
    finished: Vec<String>,
    paragraph: String,
    /// How often a paragraph has ended, even an empty one.
    breaks: usize,
}

impl Writer<'_> {
    pub fn write(&self, element: NodeRef<'_>) -> String {
        let mut blocks = Blocks::default();
        self.add_element(element, 0, &mut blocks);
        self.end_paragraph(&mut blocks);
        blocks.finished.join("\n\n")
    }

    /// Text from outside the page's tree, such as its title, in a form that stays text.
    pub fn escape(&self, text: &str) -> String {
        if self.style == Style::Plain {
            return text.into();
        }
        let escaped =
            |found: &regex::Captures<'_>| format!("\\{}", &found[0]).replace("__", "_\\_").replace("__", "_\\_");
        MARKUP.replace_all(text, escaped).into()
    }

    fn blocks_in(&self, parent: NodeRef<'_>, depth: usize) -> Vec<String> {
        let mut blocks = Blocks::default();
        self.add_children(parent, depth, &mut blocks);
        self.end_paragraph(&mut blocks);
        blocks.finished
    }

    fn line_in(&self, parent: NodeRef<'_>, depth: usize) -> String {
        dom::collapse_whitespace(&self.blocks_in(parent, depth).join(" "))
    }

    fn add_children(&self, parent: NodeRef<'_>, depth: usize, blocks: &mut Blocks) {
        for child in parent.children() {
            if let Some(text) = child.own_text() {
                blocks.paragraph.push_str(&self.escape(text).replace('\n', " "));
                // An exclamation mark before a link would make that a picture.
                let may_be_followed = child.next_sibling().is_some() || !parent.name().is_some_and(dom::is_block);
                if self.style == Style::Markdown && text.ends_with('!') && may_be_followed {
                    blocks.paragraph.insert(blocks.paragraph.len() - 1, '\\');
                }
            } else if self.is_written(child) {
                self.add_element(child, depth + 1, blocks);
            }
        }
    }

    fn is_written(&self, node: NodeRef<'_>) -> bool {
        let Some(name) = node.name() else { return false };
        let is_permalink = name == "a"
            && node.attr("href").is_some_and(|href| href.starts_with('#'))
            && !dom::start_of_text(&node, 10, 10).contains(char::is_alphanumeric);
        !is_outside_the_text(&node) && !is_permalink && !is_a_gutter(node) && !(self.is_left_out)(node)
    }

    fn add_element(&self, element: NodeRef<'_>, depth: usize, blocks: &mut Blocks) {
        let name = element.name().unwrap_or("");
        let block = match name {
            _ if depth > MAX_DEPTH => self.escape(&dom::text(&element)),
            "br" => return blocks.paragraph.push('\n'),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.heading(element, name, depth),
            "pre" => self.code_block(element),
            "ul" | "ol" => self.list(element, depth),
            "blockquote" if self.style == Style::Markdown => {
                indent(&self.blocks_in(element, depth).join("\n\n"), "> ", "> ")
            }
            "hr" if self.style == Style::Markdown => "---".into(),
            "table" if is_a_data_table(element) => self.table(element, depth),
            _ if dom::is_block(name) => {
                self.end_paragraph(blocks);
                self.add_children(element, depth, blocks);
                return self.end_paragraph(blocks);
            }
            _ => return self.add_inline(element, name, depth, blocks),
        };
        self.end_paragraph(blocks);
        if !block.trim().is_empty() {
            blocks.finished.push(block);
        }
    }

    fn add_inline(&self, element: NodeRef<'_>, name: &str, depth: usize, blocks: &mut Blocks) {
        if self.style == Style::Plain {
            return self.add_children(element, depth, blocks);
        }
        if name == "img" {
            if let Some(url) = address::source(&element).and_then(|source| self.destination(&source)) {
                let alt = self.escape(&dom::collapse_whitespace(element.attr("alt").unwrap_or("")));
                blocks.paragraph.extend(["![", &alt, "](", &url, ")"]);
            }
            return;
        }
        let has_structure = || element.descendants().any(|it| it.has_name("a") || it.has_name("pre"));
        if matches!(name, "code" | "kbd" | "samp" | "tt") && !has_structure() {
            return blocks.paragraph.push_str(&code_span(&dom::text(&element)));
        }
        let start = blocks.paragraph.len();
        let breaks = blocks.breaks;
        // The paragraph so far ends before any block inside the element.
        let first_block = blocks.finished.len() + usize::from(!blocks.paragraph.trim().is_empty());
        self.add_children(element, depth, blocks);
        let marks = match name {
            "b" | "strong" => Some(("**", "**".into())),
            "i" | "em" => Some(("*", "*".into())),
            "del" | "s" | "strike" => Some(("~~", "~~".into())),
            "a" => element.attr("href").and_then(|href| self.destination(href)).map(|url| ("[", format!("]({url})"))),
            _ => None,
        };
        let Some((open, close)) = marks else { return };
        if blocks.breaks == breaks {
            enclose(&mut blocks.paragraph, start, open, &close);
        } else if let Some(block) = blocks.finished.get_mut(first_block).filter(|it| name == "a" && !it.contains('\n'))
        {
            let heading_marks = block.len() - block.trim_start_matches('#').len();
            enclose(block, heading_marks, open, &close);
        }
    }

    /// An absolute URL for a link or a picture, unless it is a script or inline data.
    fn destination(&self, href: &str) -> Option<String> {
        let url =
            (self.resolve)(href.trim()).filter(|url| matches!(url.scheme(), "http" | "https" | "mailto" | "tel"))?;
        Some(url.as_str().replace('(', "%28").replace(')', "%29").replace(' ', "%20").replace('\\', "%5C"))
    }

    fn end_paragraph(&self, blocks: &mut Blocks) {
        blocks.breaks += 1;
        let paragraph = std::mem::take(&mut blocks.paragraph);
        let lines: Vec<_> = paragraph.split('\n').map(dom::collapse_whitespace).collect();
        // Two breaks in a row are how many pages start a paragraph.
        for lines in lines.split(String::is_empty).filter(|lines| !lines.is_empty()) {
            blocks.finished.push(match self.style {
                Style::Plain => lines.join("\n"),
                Style::Markdown => {
                    let escaped = lines.iter().map(|line| BLOCK_MARKER.replace(line, r"$1\$2$3"));
                    escaped.collect::<Vec<_>>().join("  \n")
                }
            });
        }
    }

    fn heading(&self, element: NodeRef<'_>, name: &str, depth: usize) -> String {
        let text = self.line_in(element, depth);
        if self.style == Style::Plain || text.is_empty() {
            return text;
        }
        format!("{} {text}", "#".repeat(name[1..].parse().unwrap_or(1)))
    }

    fn code_block(&self, element: NodeRef<'_>) -> String {
        let mut code = String::new();
        let mut pending = vec![(element, false)];
        while let Some((node, is_end)) = pending.pop() {
            if let Some(text) = node.own_text() {
                code.push_str(text);
            } else if node.has_name("br") || is_end && !code.ends_with('\n') {
                code.push('\n');
            } else if !is_end && self.is_written(node) {
                pending.extend(node.name().is_some_and(dom::is_block).then_some((node, true)));
                pending.extend(node.children_reversed().map(|child| (child, false)));
            }
        }
        let code = code.trim_start_matches('\n').trim_end();
        if self.style == Style::Plain || code.is_empty() {
            return code.into();
        }
        let fence = "`".repeat((longest_run_of_backticks(code) + 1).max(3));
        format!("{fence}{}\n{code}\n{fence}", language_of(element).unwrap_or(""))
    }

    fn list(&self, list: NodeRef<'_>, depth: usize) -> String {
        let first: u32 = list.attr("start").and_then(|start| start.parse().ok()).unwrap_or(1);
        let mut items: Vec<String> = Vec::new();
        let mut number = u64::from(first);
        for child in list.children() {
            let parts = match child.own_text() {
                Some(text) => vec![self.escape(&dom::collapse_whitespace(text))],
                None if !self.is_written(child) => continue,
                None if child.has_name("ul") || child.has_name("ol") => {
                    let mut inner = Blocks::default();
                    self.add_element(child, depth + 1, &mut inner);
                    items.extend(inner.finished.iter().map(|nested| indent(nested, "   ", "   ")));
                    continue;
                }
                None => self.blocks_in(child, depth + 1),
            };
            let has_paragraphs = child.children().filter(|it| it.has_name("p")).nth(1).is_some() || parts.len() > 2;
            let text = parts.join(if has_paragraphs { "\n\n" } else { "\n" });
            if text.is_empty() {
                continue;
            }
            let marker = match self.style {
                Style::Plain => String::new(),
                Style::Markdown if list.has_name("ol") => format!("{number}. "),
                Style::Markdown => "- ".into(),
            };
            items.push(indent(&text, &marker, &" ".repeat(marker.len())));
            number += 1;
        }
        items.join("\n")
    }

    fn table(&self, table: NodeRef<'_>, depth: usize) -> String {
        let mut rows = self.cells(table, depth);
        let caption = table.children().find(|it| it.has_name("caption")).map(|it| self.line_in(it, depth + 1) + "\n\n");
        let Some(width) = rows.iter().map(Vec::len).max() else { return caption.unwrap_or_default() };
        if self.style == Style::Markdown {
            // Markdown needs a row of headings, and takes the table's width from it.
            rows[0].resize(width, String::new());
            rows.insert(1, vec!["---".into(); width]);
        }
        let line = |cells: &Vec<String>| match self.style {
            Style::Plain => cells.join(" | "),
            Style::Markdown => {
                format!("| {} |", cells.iter().map(|it| it.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
            }
        };
        caption.unwrap_or_default() + &rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// The text of each row's cells. A cell that spans others leaves them empty, so that the rest keep their columns.
    fn cells(&self, table: NodeRef<'_>, depth: usize) -> Vec<Vec<String>> {
        let span =
            |cell: NodeRef<'_>, name| cell.attr(name).and_then(|span| span.parse().ok()).unwrap_or(1_usize).max(1);
        let mut rows = Vec::new();
        let mut rows_taken = [0; MAX_COLSPAN];
        for row in table.descendants().filter(|it| it.has_name("tr") && self.is_written(*it)) {
            let mut cells = Vec::new();
            for cell in row.children().filter(|it| is_a_cell(*it)) {
                while rows_taken.get(cells.len()).is_some_and(|&rows| rows > 0) {
                    cells.push(String::new());
                }
                let start = cells.len();
                cells.push(if self.is_written(cell) { self.line_in(cell, depth + 3) } else { String::new() });
                cells.resize(start + span(cell, "colspan").min(MAX_COLSPAN), String::new());
                rows_taken[start.min(MAX_COLSPAN)..cells.len().min(MAX_COLSPAN)].fill(span(cell, "rowspan"));
            }
            rows_taken = rows_taken.map(|rows| rows.saturating_sub(1));
            if cells.iter().any(|cell| !cell.is_empty()) {
                rows.push(cells);
            }
        }
        rows
    }
}

fn is_a_cell(node: NodeRef<'_>) -> bool {
    node.has_name("td") || node.has_name("th")
}

/// Whether a table holds data, and is not a layout for other blocks.
fn is_a_data_table(table: NodeRef<'_>) -> bool {
    let is_structure =
        |node: NodeRef<'_>| matches!(node.name(), Some("table" | "pre" | "h1" | "h2" | "h3" | "blockquote"));
    let has_several_cells = |row: &NodeRef<'_>| row.children().filter(|it| is_a_cell(*it)).nth(1).is_some();
    !table.descendants().any(is_structure) && table.descendants().filter(has_several_cells).nth(1).is_some()
}

/// Whether an element holds the line numbers of some code.
fn is_a_gutter(element: NodeRef<'_>) -> bool {
    let may_be_one = element.attr("class").is_some_and(|class| class.contains("lineno") || class.contains("gutter"));
    may_be_one
        && name_words(&element).iter().any(|word| matches!(&**word, "lineno" | "linenos" | "gutter"))
        && !element
            .descendants()
            .take(200)
            .any(|it| it.own_text().is_some_and(|text| text.contains(char::is_alphabetic)))
}

/// The language that a highlighter's class names, on a `<pre>`, inside it or around it.
fn language_of(pre: NodeRef<'_>) -> Option<&str> {
    let near = pre.first_element_child().into_iter().chain([pre]).chain(pre.ancestors().take(2));
    let classes = near.filter_map(|it| it.attr("class")).flat_map(str::split_whitespace);
    let mut names =
        classes.filter_map(|class| ["language-", "lang-", "highlight-"].iter().find_map(|it| class.strip_prefix(it)));
    names.find(|name| *name != "default" && name.chars().all(|c| c.is_ascii_alphanumeric() || "+#-".contains(c)))
}

fn longest_run_of_backticks(code: &str) -> usize {
    code.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn code_span(code: &str) -> String {
    if code.is_empty() {
        return String::new();
    }
    let fence = "`".repeat(longest_run_of_backticks(code) + 1);
    let padding = if code.contains('`') { " " } else { "" };
    format!("{fence}{padding}{code}{padding}{fence}")
}

/// Puts marks around the text from `start` on. They must touch its words, or Markdown would not see them.
fn enclose(text: &mut String, start: usize, open: &str, close: &str) {
    let inner = text.split_off(start);
    let words = inner.trim();
    if words.is_empty() {
        return text.push_str(&inner);
    }
    let before = &inner[..inner.len() - inner.trim_start().len()];
    text.extend([before, open, &words.replace('\n', " "), close, &inner[inner.trim_end().len()..]]);
}

fn indent(text: &str, first: &str, rest: &str) -> String {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    let line = |(prefix, line): (&str, &str)| {
        if line.is_empty() { prefix.trim_end().into() } else { format!("{prefix}{line}") }
    };
    prefixes.zip(text.lines()).map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(html: &str, style: Style) -> String {
        let base = url::Url::parse("http://a.example/docs/").unwrap();
        let writer = Writer { style, resolve: &|href| base.join(href).ok(), is_left_out: &|_| false };
        writer.write(dom::parse(html).unwrap().root())
    }

    #[test]
    fn each_structure_has_its_markdown() {
        for (html, expected) in [
            (
                "<h2>Use <code>a_b</code><a href=#x>¶</a></h2><p>One<br>two<br><br>three",
                "## Use `a_b`\n\nOne  \ntwo\n\nthree",
            ),
            ("<p>A<b> bold </b><a href='x (1)#y'>link</a>", "A **bold** [link](http://a.example/docs/x%20%281%29#y)"),
            ("<a href=javascript:go()>go</a> <img src=/a.png alt='A [b]'>", "go ![A \\[b\\]](http://a.example/a.png)"),
            ("<ol start=9><li>a<ul><li>b<li>c</ul><li>d</ol>", "9. a\n   - b\n   - c\n10. d"),
            (
                "<pre class=language-py>if a:\n  b = '```'<button>Copy</button></pre>",
                "````py\nif a:\n  b = '```'\n````",
            ),
            ("<pre><div>a</div><div>  b</div></pre>", "```\na\n  b\n```"),
            (
                "<a href=/b><h2>A</h2></a>Go!<b><a href=/c>C</a></b>",
                "## [A](http://a.example/b)\n\nGo\\!**[C](http://a.example/c)**",
            ),
            ("<blockquote><p>a<p>b</blockquote>", "> a\n>\n> b"),
            (
                "<table><tr><th>A<th>B<tr><td rowspan=2>x|y<td>1<tr><td>2</table>",
                "| A | B |\n| --- | --- |\n| x\\|y | 1 |\n|  | 2 |",
            ),
            ("<table><tr><td class=linenos>1 2<td><pre>a\nb</pre></table>", "```\na\nb\n```"),
        ] {
            assert_eq!(written(html, Style::Markdown), expected, "{html}");
        }
    }

    #[test]
    fn text_stays_text() {
        for (text, expected) in [
            ("# *a* snake_case __b__", r"\# \*a\* snake_case \_\_b\_\_"),
            ("1. &lt;script> [a](b) &amp;lt;", r"1\. \<script> \[a\](b) \&lt;"),
            ("- a", r"\- a"),
        ] {
            assert_eq!(written(&format!("<p>{text}"), Style::Markdown), expected);
        }
        assert_eq!(
            written("<h1>*A*</h1><ul><li><a href=b>b</a></ul><pre>c\n d</pre>", Style::Plain),
            "*A*\n\nb\n\nc\n d"
        );
    }

    #[test]
    fn deep_nesting_loses_no_text() {
        assert!(written(&format!("{}end", "<ul><li><b>".repeat(2000)), Style::Markdown).ends_with("end"));
    }
}
