//! RSS, Atom and JSON Feed, as JSON objects of one shape.

use std::sync::LazyLock;

use feed_rs::model::{Entry, Text};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use url::Url;

use super::bounded::{self, MAX_NODES};
use super::dom;
use crate::model::failure::{Failure, Reason};

const MAX_ENTRIES: usize = 100_000;
static AMPERSAND: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?s)<!\[CDATA\[.*?(?:\]\]>|$)|&(?:#?[0-9A-Za-z]+;)?").ok());

/// Whether it is small enough for [`entries`], which holds all of it at once.
pub fn check_size(text: &str) -> Result<(), Failure> {
    let body = text.as_bytes();
    let count = |text: &str| memchr::memmem::find_iter(body, text).count();
    let refuse = |what| Err(Failure::new(Reason::TooComplex, format!("the feed has more than {what}")));
    if count("<item") + count("<entry") > MAX_ENTRIES {
        refuse(format!("{MAX_ENTRIES} entries"))
    } else if count("<") > MAX_NODES {
        refuse(format!("{MAX_NODES} tags"))
    } else if body.trim_ascii_start().starts_with(b"<") {
        Ok(())
    } else {
        bounded::check_json(body)
    }
}

/// Each entry as `id`, `url`, `title`, `published` and `summary`.
pub fn entries(text: &str, url: &Url) -> Result<Vec<Value>, String> {
    // Its own ids for entries that have none are random.
    let parser = feed_rs::parser::Builder::new().base_uri(Some(url)).id_generator(|_, _, _| String::new()).build();
    let feed = parser.parse(mended(text).as_bytes()).map_err(|error| error.to_string())?;
    Ok(feed.entries.iter().map(entry).collect())
}

/// Without the faults that feed readers forgive, and without the name of the encoding that it no longer has.
fn mended(text: &str) -> String {
    let text = text.trim_start();
    if text.starts_with('{')
        && let Ok(mut feed) = super::json::whole(text)
    {
        let items = feed.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
        items
            .filter_map(|item| item.get_mut("id"))
            .filter(|id| id.is_number())
            .for_each(|id| *id = id.to_string().into());
        return feed.to_string();
    }
    let xml =
        text.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, xml)| xml.trim_start());
    let escaped = |found: &Captures<'_>| if &found[0] == "&" { "&amp;".to_owned() } else { found[0].to_owned() };
    AMPERSAND.as_ref().map_or(xml.into(), |pattern| pattern.replace_all(xml, escaped).into())
}

fn entry(entry: &Entry) -> Value {
    let link = entry
        .links
        .iter()
        .find(|link| link.target.is_none() && link.rel.as_deref().is_none_or(|rel| rel == "alternate"))
        .map(|link| link.href.clone());
    let url = link.or_else(|| Some(entry.id.clone()).filter(|id| id.starts_with("http")));
    let title = entry.title.as_ref().map(plain);
    let content = || {
        let content = entry.content.as_ref()?;
        Some(as_text(content.body.as_ref()?, content.content_type.as_str()))
    };
    let summary = entry.summary.as_ref().map(plain).or_else(content);
    let id = Some(entry.id.clone())
        .filter(|id| !id.is_empty())
        .or_else(|| url.clone().or(title.clone()).or(summary.clone()));
    let published = entry.published.or(entry.updated).map(|time| time.to_rfc3339());
    json!({ "id": id, "url": url, "title": title, "published": published, "summary": summary })
}

fn plain(text: &Text) -> String {
    as_text(&text.content, text.content_type.as_str())
}

/// Markup that is too complex to be parsed is kept as it is.
fn as_text(content: &str, media_type: &str) -> String {
    let has_markup = media_type.contains("html") && content.contains(['<', '&']);
    let page = has_markup.then(|| dom::parse(content).ok()).flatten();
    page.map_or_else(|| content.into(), |page| dom::text(&page.root()))
}

#[test]
fn a_feed_is_read_despite_its_common_faults() {
    let read = |text: &str| entries(text, &"http://h.example/".parse().unwrap()).unwrap();
    let rss = read(
        "\n<?xml version='1.0' encoding='ISO-8859-1'?><rss version='2.0'><channel>\
         <item><title>Café & R&amp;D</title><link>http://h.example/?a=1&b=2</link></item>\
         <item><description><![CDATA[x & y]]></description></item></channel></rss>",
    );
    assert_eq!([&rss[0]["title"], &rss[0]["url"], &rss[1]["id"]], ["Café & R&D", "http://h.example/?a=1&b=2", "x & y"]);
    let json = read(r#"{"version":"https://jsonfeed.org/version/1.1","title":"","items":[{"id":7,"title":"a"}]}"#);
    assert_eq!(json[0]["id"], "7");
}
