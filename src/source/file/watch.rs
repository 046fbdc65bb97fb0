//! Reads `[schedule]` and `[watch]`.

use std::path::Path;
use std::time::SystemTime;

use url::Url;

use super::keys::ValueType::{Flag, Integer, List, OneOf, Text};
use super::keys::{Key, MAX_U32, TEXTS, ValueType, key};
use super::reader::{Item, Result, Table, unknown};
use super::selectors;
use crate::model::diff::Event;
use crate::model::schedule::{Cadence, Schedule, parse_zone};
use crate::model::units::{above_zero, parse_duration};
use crate::source::definition::Source;
use crate::source::secret::expand;
use crate::source::watch::Watch;

pub(super) const SCHEDULE: &[Key] = &[
    key("every", ValueType::Duration, "The time between two runs, such as 15m."),
    key("cron", Text, "When to run, as five cron fields."),
    key("timezone", Text, "The time zone for `cron`. By default, UTC."),
    key("keep", Integer(1, MAX_U32), "How many jobs are kept in full."),
];

const EVENTS: &[&str] = &["new", "returned", "changed", "removed"];

pub(super) const WATCH: &[Key] = &[
    key("on", List(&OneOf(EVENTS)), "The events to announce."),
    key("select", TEXTS, "Selectors for the parts of a page whose text is compared, if there are no rules."),
    key("ignore", TEXTS, "Selectors for the parts of a page whose text is not compared, if there are no rules."),
    key("ignore_text", TEXTS, "Regexes for text whose changes are no news."),
    key("keep_history", ValueType::Duration, "How long events are kept."),
    key("window", Flag, "The listing shows only the latest items, so one that leaves it is not removed."),
    key("alert_after", Integer(1, MAX_U32), "How many degraded cycles in a row it takes to send a notice."),
    key("refresh_details", ValueType::Duration, "How old a detail page may be before it is read again."),
    key("health_file", Text, "A file that is rewritten after each cycle."),
    key("heartbeat_url", Text, "A URL that is fetched after each verified cycle."),
];

pub(super) fn read(top: Table<'_>, directory: &Path, source: &mut Source) -> Result<()> {
    source.schedule = top.get("schedule", schedule)?.unwrap_or_default();
    source.watch = top.get("watch", |item| watch(item, directory, source))?;
    Ok(())
}

fn schedule(item: Item<'_>) -> Result<Schedule> {
    let table = item.table()?;
    let cron = cron(table, "cron")?;
    if cron.is_some() {
        table.forbid(&["every"], "and `cron` cannot be used together")?;
    }
    let every = table.get("every", |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    Ok(Schedule { cadence: cron.or(every.map(Cadence::Every)), keep: table.get("keep", Item::integer)? })
}

fn watch(item: Item<'_>, directory: &Path, source: &Source) -> Result<Watch> {
    let table = item.table()?;
    let mut watch = Watch::default();
    table.set("on", &mut watch.on, |item| item.list(event))?;
    if !source.rules.is_empty() {
        table.forbid(
            &["select", "ignore"],
            "in [watch] is for a source without [[page]]; narrow the page in its rule",
        )?;
    }
    watch.select = table.list("select", selectors::elements)?;
    watch.ignore = table.list("ignore", selectors::elements)?;
    watch.ignore_text = table.list("ignore_text", Item::parse)?;
    watch.keep_history = table.get("keep_history", |item| item.read(|text| above_zero(parse_duration(text)?)))?;
    table.set("window", &mut watch.window, Item::flag)?;
    table.set("alert_after", &mut watch.alert_after, Item::integer::<u32>)?;
    table.set("refresh_details", &mut watch.refresh_details, |item| item.read(parse_duration))?;
    watch.health_file = table.get("health_file", |item| item.read(expand))?.map(|path| directory.join(path));
    watch.heartbeat_url = table.get("heartbeat_url", |item| item.read(web_address).and(item.string()))?;
    if watch.window && source.rules.iter().any(|rule| rule.next.is_some() && !rule.gives_records()) {
        table
            .forbid(&["window"], "needs `fields` in each rule that has `next`, to tell when a page has nothing new")?;
    }
    Ok(watch)
}

fn event(item: Item<'_>) -> Result<Event> {
    let name = item.text()?;
    name.parse().ok().filter(|_| EVENTS.contains(&name)).ok_or_else(|| item.refuse(unknown(item.key, name, EVENTS)))
}

/// Reads a cron pattern under `key`, with the table's `timezone`.
pub(super) fn cron(table: Table<'_>, key: &str) -> Result<Option<Cadence>> {
    let zone = table.get("timezone", |item| item.read(parse_zone))?.unwrap_or("UTC".into());
    let cron = table.get(key, |item| item.read(|text| Cadence::cron(text, &zone, SystemTime::now().into())))?;
    if cron.is_none() {
        table.forbid(&["timezone"], &format!("needs `{key}`"))?;
    }
    Ok(cron)
}

/// Parses the URL of a webhook or a heartbeat, after expanding its variables.
pub fn web_address(template: &str) -> std::result::Result<Url, String> {
    let url = Url::parse(expand(template).map_err(|error| error.to_string())?.trim()).ok();
    match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(url),
        Some(_) => Err("a user name or password in a URL is not sent; a webhook can have `headers` instead".into()),
        None => Err("write a URL that starts with https:// or http://".into()),
    }
}
