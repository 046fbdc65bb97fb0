//! Reads `[scope]`, `[fetch]`, `[retry]` and `[verify]`.

use std::path::Path;

use strum::VariantNames;

use super::keys::ValueType::{Flag, Integer, List, Map, OneOf, Text, TextOrInteger};
use super::keys::{FROM_ONE, FROM_ZERO, Key, MAX_U32, TEXTS, ValueType, key};
use super::reader::{Item, Result, Table, path};
use super::source_file::SourceFile;
use crate::model::retry::Backoff;
use crate::model::scope::{Follow, Scope};
use crate::model::units::{above_zero, parse_duration, parse_size};
use crate::model::verdict::{Problem, Verify};
use crate::parse::user_text;
use crate::source::fetch::Retry;
use crate::source::secret::{Header, Proxy, expand};

const MAX_CA_FILE_BYTES: u64 = 4 << 20;

pub(super) const SCOPE: &[Key] = &[
    key("follow", Flag, "Whether to follow every link that is in scope."),
    key("include", TEXTS, "Regexes for the URLs that are in scope, on any host."),
    key("exclude", TEXTS, "Regexes for the URLs to leave out."),
    key("strip_params", TEXTS, "Query parameters to remove from every URL."),
    key("max_depth", Integer(0, MAX_U32), "The most links between a start URL and a page."),
    key("max_pages", FROM_ONE, "The most pages to fetch."),
    key("follow_traps", Flag, "Whether to follow links that look like a crawler trap."),
];

pub(super) const FETCH: &[Key] = &[
    key("concurrency", Integer(1, 10_000), "The most requests in flight, over all hosts."),
    key("per_host", Integer(1, 10_000), "The most requests in flight on one host."),
    key("delay", ValueType::Duration, "The time between two requests to one host, such as 250ms."),
    key("timeout", ValueType::Duration, "The time allowed for one response, such as 30s."),
    key("max_body", TextOrInteger, "The size of the largest page to read, such as 32MiB."),
    key("robots", Flag, "Whether to obey robots.txt."),
    key("browser", Flag, "Whether to render pages in Chromium."),
    key("wait_for", Text, "A selector that a rendered page must show."),
    key("tabs", Integer(1, 64), "The most pages to render at once."),
    key("chromium", Text, "The Chromium program to use."),
    key("user_agent", Text, "The User-Agent header."),
    key("headers", Map(&TextOrInteger), "Further request headers."),
    key("proxy", Text, "The URL of a proxy."),
    key("cookies", Text, "A cookies.txt file to start with."),
    key("encoding", Text, "The charset to read pages in, whatever they declare."),
    key("ca_file", Text, "A PEM file of further certificates to trust."),
    key("allow_private", Flag, "Whether links may lead to private addresses."),
];

pub(super) const RETRY: &[Key] = &[
    key("backoff", List(&ValueType::Duration), "The wait before each retry."),
    key("max_wait", ValueType::Duration, "The longest that a command waits for a retry."),
    key("deadline", ValueType::Duration, "The time allowed for the whole job."),
    key("statuses", List(&Integer(300, 599)), "Further HTTP statuses to retry."),
];

pub(super) const VERIFY: &[Key] = &[
    key("max_dead", ValueType::Share, "How many requests may fail for good: a count, or a share such as 1%."),
    key("tolerate", List(&OneOf(Problem::VARIANTS)), "The reasons that do not degrade the job."),
    key(
        "max_drop",
        ValueType::Share,
        "How far the number of records may fall since the last job: a count, or a share. By default, 50%.",
    ),
    key("min_records", FROM_ZERO, "The fewest records that the job must give."),
    key("stall_after", ValueType::Duration, "How long without progress makes the job stalled."),
];

pub(super) fn read(top: Table<'_>, directory: &Path, file: &mut SourceFile) -> Result<()> {
    if let Some(item) = top.item("scope") {
        scope(item, &mut file.source.scope)?;
    }
    if let Some(item) = top.item("fetch") {
        fetch(item, directory, file)?;
    }
    if let Some(item) = top.item("retry") {
        retry(item, &mut file.source.retry)?;
    }
    if let Some(item) = top.item("verify") {
        verify(item, &mut file.source.verify)?;
    }
    Ok(())
}

fn scope(item: Item<'_>, scope: &mut Scope) -> Result<()> {
    let table = item.table()?;
    *scope = Scope {
        follow: if table.get("follow", Item::flag)? == Some(true) { Follow::AllSeeds } else { Follow::Nothing },
        include: table.list("include", Item::parse)?,
        exclude: table.list("exclude", Item::parse)?,
        strip_params: table.list("strip_params", Item::string)?,
        max_depth: table.get("max_depth", Item::integer)?,
        max_pages: table.get("max_pages", Item::integer)?,
        follow_traps: table.get("follow_traps", Item::flag)? == Some(true),
    };
    Ok(())
}

fn fetch(item: Item<'_>, directory: &Path, file: &mut SourceFile) -> Result<()> {
    let table = item.table()?;
    let fetch = &mut file.source.fetch;
    table.set("concurrency", &mut fetch.concurrency, Item::integer::<usize>)?;
    table.set("per_host", &mut fetch.per_host, Item::integer::<usize>)?;
    table.set("delay", &mut fetch.delay, |item| item.read(parse_duration))?;
    table.set("timeout", &mut fetch.timeout, |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    table.set("max_body", &mut fetch.max_body, |item| item.read(|text| above_zero(parse_size(text)?)))?;
    table.set("robots", &mut fetch.robots, Item::flag)?;
    table.set("browser", &mut fetch.browser, Item::flag)?;
    table.set("wait_for", &mut fetch.wait_for, super::selectors::elements)?;
    table.set("tabs", &mut fetch.tabs, Item::integer::<usize>)?;
    let program = |name: String| if name.contains('/') { directory.join(name) } else { name.into() };
    fetch.chromium = table.get("chromium", |item| item.read(expand))?.map(program);
    table.set("user_agent", &mut fetch.user_agent, |item| item.read(expand).and(item.string()).map(Some))?;
    table.set("proxy", &mut fetch.proxy, |item| item.read(Proxy::parse))?;
    table.set("encoding", &mut fetch.encoding, |item| item.read(parse_encoding))?;
    table.set("allow_private", &mut fetch.allow_private, Item::flag)?;
    table.set("ca_file", &mut fetch.certificates, |item| certificates(item, directory))?;
    fetch.headers = headers(table)?;
    file.cookies = table.get("cookies", |item| path(item, directory))?;
    fetch.has_cookie_file = file.cookies.is_some();
    Ok(())
}

pub(super) fn certificates(item: Item<'_>, directory: &Path) -> Result<String> {
    read_certificates(&path(item, directory)?).map_err(|error| item.refuse(error))
}

pub(super) fn headers(table: Table<'_>) -> Result<Vec<Header>> {
    let headers = table.get("headers", Item::table)?.into_iter().flat_map(Table::items);
    headers.map(|header| header.read(|value| Header::parse(&format!("{}: {value}", header.key)))).collect()
}

fn retry(item: Item<'_>, retry: &mut Retry) -> Result<()> {
    let table = item.table()?;
    table.set("backoff", &mut retry.backoff, backoff)?;
    table.set("max_wait", &mut retry.max_wait, |item| item.read(parse_duration))?;
    table.set("deadline", &mut retry.deadline, |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    retry.statuses = table.list("statuses", Item::integer)?;
    Ok(())
}

fn backoff(item: Item<'_>) -> Result<Backoff> {
    let advice = |why| format!("{why}; several waits are a list, such as [\"5s\", \"1m\"], and [] is for no retries");
    item.list(|step| step.read(|text| parse_duration(text).map_err(advice))).map(Backoff::new)
}

fn verify(item: Item<'_>, verify: &mut Verify) -> Result<()> {
    let table = item.table()?;
    verify.max_dead = table.get("max_dead", Item::parse)?.unwrap_or(verify.max_dead);
    verify.max_drop = table.get("max_drop", Item::parse)?.unwrap_or(verify.max_drop);
    verify.tolerate = table.list("tolerate", Item::one_of)?;
    table.set("min_records", &mut verify.min_records, Item::integer::<u64>)?;
    table.set("stall_after", &mut verify.stall_after, |item| item.read(|text| above_zero(parse_duration(text)?)))
}

/// Reads the certificates of a PEM file, and nothing else. The file may hold a private key, which must not be stored.
pub fn read_certificates(path: &Path) -> std::result::Result<String, String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bytes = user_text::read_bytes(path, MAX_CA_FILE_BYTES)
        .map_err(|error| format!("cannot read the certificates in {}: {error}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    Ok(bodies.flat_map(|body| [BEGIN, body, END, "\n"]).collect())
}

pub fn parse_encoding(label: &str) -> std::result::Result<String, &'static str> {
    let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    encoding
        .map(|encoding| encoding.name().into())
        .ok_or("write a label that browsers know, such as utf-8, gbk or windows-1251")
}
