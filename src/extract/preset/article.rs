//! An article: its main content, and who wrote it when.

use serde_json::{Value, json};

use super::Reading;
use super::structured::{self, Structured, all};
use crate::extract::context::PageContext;
use crate::extract::value;
use crate::parse::main_content::MainContent;
use crate::parse::markdown::{Style, Writer};
use crate::parse::tree::NodeRef;
use crate::parse::{dom, feed};

const TYPES: [&str; 3] = ["Article", "Posting", "Report"];
const DATE_METAS: [&str; 7] =
    ["article:published_time", "datepublished", "date", "pubdate", "publishdate", "dc.date", "dcterms.created"];
const MAX_AUTHORS: usize = 20;
const MAX_NAME_CHARS: usize = 100;

pub fn is_declared(data: &Structured<'_>) -> bool {
    data.things(&TYPES).len() == 1 || data.meta(&["article:published_time"]).is_some()
}

pub fn read(root: NodeRef<'_>, data: &Structured<'_>, language: Option<&str>, page: &PageContext<'_>) -> Reading {
    let content = MainContent::find(root).ok_or("it has too little running text to be an article")?;
    let thing = data.things(&TYPES).first().copied().unwrap_or(&Value::Null);
    let stated_title = structured::text(&thing["headline"]).or_else(|| data.meta(&["og:title"]));
    let heading = heading(root, &content, [stated_title.as_deref(), data.title.as_deref()]);
    let title = heading.map(heading_text).or(stated_title).or_else(|| data.title.clone());

    let is_left_out = |it: NodeRef<'_>| content.leaves_out(it) || heading.is_some_and(|heading| heading.id == it.id);
    let writer = |style| Writer { style, resolve: &|_| None, is_left_out: &is_left_out };
    let resolve = |href: &str| page.absolute(href);
    let markdown = Writer { resolve: &resolve, ..writer(Style::Markdown) };
    let opening = title.as_ref().map(|title| format!("# {}\n\n", markdown.escape(title))).unwrap_or_default();
    let language = language.map(String::from).or_else(|| data.meta(&["og:locale"]));
    Ok([
        ("title", json!(title)),
        ("author", json!(author(thing, data, &content))),
        ("published", json!(published(thing, data, &content))),
        ("language", json!(language.map(|tag| tag.trim().replace('_', "-")).filter(|tag| !tag.is_empty()))),
        ("text", json!(writer(Style::Plain).write(content.element))),
        ("markdown", json!(opening + &markdown.write(content.element))),
    ]
    .into_iter()
    .map(|(name, value)| (name.into(), value))
    .collect())
}

/// The `<h1>` that is the article's title, and not the site's name.
fn heading<'a>(root: NodeRef<'a>, content: &MainContent<'a>, titles: [Option<&str>; 2]) -> Option<NodeRef<'a>> {
    let headings = |scope: NodeRef<'a>| scope.descendants().filter(|it| it.has_name("h1")).take(10);
    let is_in_a_title = |heading: &NodeRef<'_>| {
        let text = heading_text(*heading);
        titles.iter().flatten().any(|title| title.contains(&text) && text.len() * 3 > title.len())
    };
    let own = || headings(content.as_marked().unwrap_or(content.element)).find(|it| !heading_text(*it).is_empty());
    let only = || headings(root).next().filter(|_| titles == [None, None] && headings(root).count() == 1);
    own().or_else(|| headings(root).filter(is_in_a_title).max_by_key(|it| heading_text(*it).len())).or_else(only)
}

fn heading_text(heading: NodeRef<'_>) -> String {
    dom::text(&heading).trim_end_matches(['¶', '§', ' ', '\u{f0c1}']).into()
}

/// The elements of the article, with its heading and its byline.
fn surroundings<'a>(content: &MainContent<'a>) -> impl Iterator<Item = NodeRef<'a>> {
    let mut around = std::iter::once(content.element).chain(content.element.ancestors());
    around.find(|it| it.has_name("article")).or(content.as_marked()).unwrap_or(content.element).descendants()
}

fn author(thing: &Value, data: &Structured<'_>, content: &MainContent<'_>) -> Option<String> {
    let mut names: Vec<_> = all(&thing["author"]).iter().take(MAX_AUTHORS).filter_map(|it| data.name_of(it)).collect();
    names.dedup();
    if !names.is_empty() {
        return Some(names.join(", "));
    }
    let is_a_byline = |it: &NodeRef<'_>| {
        it.attr("rel") == Some("author")
            || it.attr("itemprop") == Some("author")
            || it.has_class("author")
            || it.has_class("byline")
    };
    let byline = || {
        let text = dom::text(&surroundings(content).find(is_a_byline)?);
        let name = text.strip_prefix("By ").or(text.strip_prefix("by ")).unwrap_or(&text);
        Some(name.to_owned()).filter(|name| !name.contains(|c: char| c.is_ascii_digit()))
    };
    let stated = data.meta(&["author", "article:author", "dc.creator"]).filter(|name| !name.contains("://"));
    stated.or_else(byline).filter(|name| (1..=MAX_NAME_CHARS).contains(&name.chars().count()))
}

fn published(thing: &Value, data: &Structured<'_>, content: &MainContent<'_>) -> Option<Value> {
    let is_an_update = |it: &NodeRef<'_>| {
        let names = ["class", "itemprop"].map(|name| it.attr(name).unwrap_or("").to_ascii_lowercase()).concat();
        (names.contains("updat") || names.contains("modif")) && !names.contains("publish")
    };
    let mut times = surroundings(content).filter(|it| it.has_name("time") && !is_an_update(it));
    let shown = times.find_map(|time| time.attr("datetime")).map(String::from);
    let mut texts = [structured::text(&thing["datePublished"]), data.meta(&DATE_METAS), shown].into_iter().flatten();
    texts.find_map(|text| value::date(&text, &[]).ok().or_else(|| feed::date::read(&text).map(Value::from)))
}
