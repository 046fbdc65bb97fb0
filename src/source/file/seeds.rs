//! Reads `start`, `lists` and `sitemaps`.

use std::path::Path;

use serde_json::json;

use super::keys::ValueType::{Any, Flag, List, Map, Text, TextOrInteger};
use super::keys::{FROM_ZERO, Key, TEXTS, key, required};
use super::reader::{Item, Result, Table, path};
use super::settings::parse_encoding;
use super::source_file::SourceFile;
use crate::model::request_data::Payload;
use crate::model::url::CanonicalUrl;
use crate::parse::list::ListOptions;
use crate::source::definition::{Source, StartUrl};
use crate::source::range::UrlRange;
use crate::source::secret::{expand, names_in};

/// The most URLs in a range. Their requests take about 200 GB of the store.
const MAX_RANGE: u64 = 1_000_000_000;

pub(super) const START: &[Key] = &[
    required("url", Text, "The URL to start from."),
    key("name", Text, "What messages call this start URL."),
    key("optional", Flag, "Whether the job is verified even if this URL fails."),
    key("method", Text, "GET or POST. A request with a body is a POST."),
    key("json", Any, "A body to post as JSON."),
    key("form", Map(&Any), "A body to post as a form."),
    key("range", List(&FROM_ZERO), "The first and the last number to put in the place of {n} in the URL."),
];

pub(super) const LIST: &[Key] = &[
    required("path", Text, "The list's file."),
    key("column", TextOrInteger, "The name or number of the column that holds the URLs."),
    key("keep", TEXTS, "Columns to copy into each record."),
    key("sheet", Text, "The sheet of a workbook to read."),
    key("encoding", Text, "The file's encoding, such as windows-1252. By default, UTF-8."),
];

pub(super) fn read(top: Table<'_>, directory: &Path, file: &mut SourceFile) -> Result<()> {
    for item in top.list("start", Ok)? {
        if item.is_table() && item.table()?.item("range").is_some() {
            let range = range(item.table()?, &mut file.source)?;
            file.source.ranges.push(range);
        } else {
            let start = start(item, &mut file.source)?;
            file.source.start.push(start);
        }
    }
    file.source.sitemaps = top.list("sitemaps", |item| url(item, &mut file.source))?;
    file.lists = top.list("lists", |item| {
        if !item.is_table() {
            return Ok((path(item, directory)?, ListOptions::default()));
        }
        let table = item.table()?;
        let column = table.get("column", Item::parse)?;
        let options = ListOptions {
            column,
            keep: table.list("keep", Item::string)?,
            sheet: table.get("sheet", Item::string)?,
            encoding: table.get("encoding", |item| item.read(parse_encoding))?,
        };
        Ok((path(table.need("path")?, directory)?, options))
    })?;
    Ok(())
}

fn range(table: Table<'_>, source: &mut Source) -> Result<UrlRange> {
    table.forbid(&["name", "optional", "method", "json", "form"], "cannot be used with `range`")?;
    let numbers = table.need("range")?;
    let (first, last) = match numbers.list(Item::integer::<u64>)?[..] {
        [first, last] if first <= last && last - first < MAX_RANGE => (first, last),
        [first, last] if first <= last => return Err(numbers.refuse("a range can have at most a billion numbers")),
        _ => return Err(numbers.refuse("`range` is the first number and then the last, such as [1, 5000]")),
    };
    let template = url(table.need("url")?, source)?;
    if !UrlRange::has_placeholder(&template) {
        return Err(table.need("url")?.refuse("with `range`, the URL needs {n} in its path or its query"));
    }
    Ok(UrlRange { template, first, last })
}

fn start(item: Item<'_>, source: &mut Source) -> Result<StartUrl> {
    if !item.is_table() {
        return Ok(url(item, source)?.into());
    }
    let table = item.table()?;
    let mut body = |item: Item<'_>| {
        let value = item.json()?;
        note_variables(item, &value.to_string(), source)?;
        Ok(value)
    };
    let mut payload = table.get("json", &mut body)?.map(Payload::Json);
    if let Some(form) = table.item("form") {
        table.forbid(&["json"], "and `form` cannot both be the body")?;
        if let Some(nested) = form.table()?.items().find(|field| field.is_table()) {
            return Err(nested.refuse("a form's values are text, numbers or lists of those; for a table, use `json`"));
        }
        payload = Some(Payload::Form(body(form)?));
    }
    if let Some(method) = table.item("method") {
        match method.text()?.to_ascii_uppercase().as_str() {
            "POST" => payload = payload.or(Some(Payload::Form(json!({})))),
            "GET" => table.forbid(&["json", "form"], "is a body, which a GET cannot have")?,
            _ => return Err(method.refuse("`method` is GET or POST")),
        }
    }
    let name = table.get("name", Item::string)?;
    let is_optional = table.get("optional", Item::flag)? == Some(true);
    Ok(StartUrl { url: url(table.need("url")?, source)?, name, is_optional, payload })
}

fn url(item: Item<'_>, source: &mut Source) -> Result<CanonicalUrl> {
    let text = url_text(item, source)?;
    item.read(|_| source.read_seed(&text))
}

/// Reads the text of a URL. Its host has to be stored, so variables up to the path are filled in now. The rest are
/// filled in for each request.
pub(super) fn url_text(item: Item<'_>, source: &mut Source) -> Result<String> {
    let text = item.text()?.trim();
    let host_starts = text.find("://").map_or(0, |at| at + 3);
    let (origin, rest) = text.split_at(text[host_starts..].find(['/', '?']).map_or(text.len(), |at| host_starts + at));
    note_variables(item, rest, source)?;
    let origin = expand(origin).map_err(|error| item.refuse(error))?;
    Ok(origin + rest)
}

fn note_variables(item: Item<'_>, text: &str, source: &mut Source) -> Result<()> {
    expand(text).map_err(|error| item.refuse(error))?;
    source.fetch.variables.extend(names_in(text));
    Ok(())
}
