//! RSS, Atom and JSON Feed, as JSON objects of one shape.

use feed_rs::model::{Entry, Text};
use serde_json::{Value, json};
use url::Url;

use super::bounded::{self, MAX_NODES};
use super::dom;
use crate::model::failure::{Failure, Reason};

const MAX_ENTRIES: usize = 100_000;

/// Whether it is small enough for [`entries`], which holds all of it at once.
pub fn check_size(body: &[u8]) -> Result<(), Failure> {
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
pub fn entries(body: &[u8], url: &Url) -> Result<Vec<Value>, String> {
    // Its own ids for entries that have none are random.
    let parser = feed_rs::parser::Builder::new().base_uri(Some(url)).id_generator(|_, _, _| String::new()).build();
    let feed = parser.parse(body).map_err(|error| error.to_string())?;
    Ok(feed.entries.iter().map(entry).collect())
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
    let id = Some(entry.id.clone()).filter(|id| !id.is_empty()).or_else(|| url.clone().or(title.clone()));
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
