//! Reads `[[page]]`.

use std::path::Path;

use strum::VariantNames;

use super::fields;
use super::keys::ValueType::{Flag, List, Map, OneOf, Text, TextOrTable};
use super::keys::{FROM_ONE, FROM_ZERO, Key, TEXTS, ValueType, key, required};
use super::reader::{Item, Result, Table, unknown};
use crate::source::rule::{DetailRule, Format, HandlerRef, LinkRule, Next, Rule, Slot};
use crate::source::secret::expand;
use crate::source::selector::Selector;

pub(super) const RULE: &[Key] = &[
    key("name", Text, "The rule's name in messages, in records and in other rules."),
    key("match", Text, "A regex that chooses the rule's pages by their URL."),
    key("format", OneOf(FormatName::VARIANTS), "How the page is parsed. By default, as HTML."),
    key("json_in", Text, "A selector for the elements of the page that hold JSON."),
    key("browser", Flag, "Whether to render the rule's pages in Chromium."),
    key("wait_for", Text, "A selector that a rendered page must show."),
    key("require", TEXTS, "Selectors that must all be present."),
    key("forbid", TEXTS, "Selectors that must not match anything visible."),
    key("ignore", TEXTS, "Selectors for elements to remove first."),
    key("items", Text, "A selector. Each match gives one record."),
    key("hidden", Flag, "Whether to read hidden items and values."),
    key("min_items", FROM_ZERO, "The fewest items that a page may have."),
    key("max_items", FROM_ONE, "The most items that a page may have."),
    key("max_invalid", ValueType::Share, "How many invalid items may be left out: a count, or a share such as 5%."),
    key("empty", Text, "A selector for the site's message that there are no results."),
    key("next", TextOrTable(NEXT), "The link to the next page, or a counter or cursor."),
    key("last", Text, "A selector that matches only on the last page."),
    key("total", Text, "A selector for the number of items in the whole listing."),
    key("links", List(&TextOrTable(LINK)), "Selectors for further pages to fetch."),
    key("key", TEXTS, "The fields that identify a record."),
    key("detail", ValueType::Table(DETAIL), "Completes each record from its own page."),
    key("fields", Map(&TextOrTable(fields::FIELD)), "What to take from each item, by name."),
    key("command", TEXTS, "A program that extracts the records, and its arguments."),
    key("handler", Text, "The name of a Rust handler that extracts the records."),
];

const NEXT: &[Key] = &[
    key("param", Text, "The query parameter that holds the page number or the cursor."),
    key("body", Text, "A JSON pointer to the page number or the cursor in the request's body."),
    key("from", Text, "A selector for the next cursor. Without it, `next` counts."),
    key("start", FROM_ZERO, "The counter's value on a page whose request lacks it."),
    key("step", FROM_ONE, "How much the counter grows for each page."),
];

const LINK: &[Key] = &[
    required("select", Text, "A selector for the links."),
    key("page", Text, "The name of the rule that reads their pages."),
];

const DETAIL: &[Key] = &[
    required("url", Text, "The field that holds the detail page's URL."),
    required("page", Text, "The name of the rule that reads the detail page."),
];

/// An argument with one of these extensions is a file that the command needs, also where it is missing.
const SCRIPT_EXTENSIONS: [&str; 8] = ["py", "js", "mjs", "ts", "rb", "pl", "php", "sh"];

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum FormatName {
    Html,
    Json,
    Feed,
}

pub(super) fn read(top: Table<'_>, directory: &Path, renders_all: bool) -> Result<Vec<Rule>> {
    let tables = top.list("page", Item::table)?;
    let mut names: Vec<String> = Vec::new();
    for table in &tables {
        let name = table.get("name", Item::string)?;
        if name.as_ref().is_some_and(|name| names.contains(name)) {
            table.forbid(&["name"], "is already the name of another rule")?;
        }
        names.push(name.unwrap_or_else(|| format!("page{}", names.len() + 1)));
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut rules = Vec::new();
    for (&table, name) in tables.iter().zip(&names) {
        rules.push(rule(table, name, &names, directory)?);
    }

    for (index, (table, name)) in tables.iter().zip(&names).enumerate() {
        if !rules[index].browser.unwrap_or(renders_all) {
            table.forbid(&["wait_for"], "needs `browser = true`")?;
        }
        let others = || rules.iter().filter(|other| other.name != *name);
        let is_detail = rules.iter().any(|other| other.detail.as_ref().is_some_and(|detail| detail.page == *name));
        if is_detail {
            table.forbid(&["items", "next", "links", "detail"], "cannot be in a rule that is used for detail pages")?;
        }
        let is_linked = others().flat_map(|other| &other.links).any(|link| link.page.as_deref() == Some(name));
        // With no other rule to read the start page, the first must do so even if it is named.
        let reads_start_pages =
            index == 0 && rules.iter().all(|rule| rule.pattern.is_none()) && !is_detail && !rules[0].links.is_empty();
        rules[index].is_named_only = rules[index].pattern.is_none() && (is_detail || is_linked) && !reads_start_pages;
    }
    refuse_unreachable_rules(&tables, &rules)?;
    Ok(rules)
}

/// Refuses a rule that comes after one which matches every page, unless some rule sends pages to it by name.
fn refuse_unreachable_rules(tables: &[Table<'_>], rules: &[Rule]) -> Result<()> {
    let Some(catch_all) = rules.iter().position(|rule| rule.pattern.is_none() && !rule.is_named_only) else {
        return Ok(());
    };
    for (table, rule) in tables.iter().zip(rules).skip(catch_all + 1) {
        let names_it = |other: &Rule| {
            other.detail.as_ref().is_some_and(|detail| detail.page == rule.name)
                || other.links.iter().any(|link| link.page.as_ref() == Some(&rule.name))
        };
        if !rules.iter().any(names_it) {
            let why = format!(
                "belongs to a rule that can never apply: `{}` comes first, and has no `match`",
                rules[catch_all].name
            );
            table.forbid(&RULE.iter().map(|key| key.name).collect::<Vec<_>>(), &why)?;
        }
    }
    Ok(())
}

fn rule(table: Table<'_>, name: &str, names: &[&str], directory: &Path) -> Result<Rule> {
    let format = format(table)?;
    let page_selector = |item: Item<'_>| match format {
        Format::Html => css(item),
        Format::JsonIn(_) => item.read(Selector::css_or_json),
        Format::Json | Format::Feed => item.read(Selector::json),
    };
    let data_selector = |item: Item<'_>| match format {
        Format::Html => css(item),
        Format::JsonIn(_) => item.read(Selector::json_in_page),
        Format::Json | Format::Feed => item.read(Selector::json),
    };
    let mut rule = Rule {
        name: name.into(),
        pattern: table.get("match", Item::parse)?,
        browser: table.get("browser", Item::flag)?,
        wait_for: table.get("wait_for", elements)?,
        require: table.list("require", page_selector)?,
        forbid: table.list("forbid", page_selector)?,
        ignore: table.list("ignore", elements)?,
        items: table.get("items", |item| if format == Format::Html { elements(item) } else { data_selector(item) })?,
        hidden: table.get("hidden", Item::flag)?,
        min_items: table.get("min_items", Item::integer)?,
        max_items: table.get("max_items", Item::integer)?,
        max_invalid: table.get("max_invalid", Item::parse)?.unwrap_or_default(),
        empty: table.get("empty", page_selector)?,
        next: table.get("next", |item| next(item, page_selector))?,
        last: table.get("last", page_selector)?,
        total: table.get("total", page_selector)?,
        links: table.list("links", |item| link(item, page_selector, names))?,
        handler: handler(table, directory)?,
        ..Rule::default()
    };
    fields::read(table, &format, data_selector, &mut rule)?;
    rule.detail = table.get("detail", |item| {
        let detail = item.table()?;
        Ok(DetailRule { url: fields::name(detail.need("url")?, &rule)?, page: rule_name(detail.need("page")?, names)? })
    })?;
    rule.format = format;
    refuse_what_would_be_ignored(table, &rule)?;
    Ok(rule)
}

fn refuse_what_would_be_ignored(table: Table<'_>, rule: &Rule) -> Result<()> {
    if !rule.is_listing() {
        table.forbid(&["min_items", "max_items", "max_invalid", "total"], "needs `items`")?;
    }
    if !rule.is_listing() && rule.links.is_empty() {
        table.forbid(&["empty"], "needs `items` or `links`")?;
    }
    if rule.next.is_none() && rule.handler.is_none() {
        table.forbid(&["last"], "needs `next`")?;
    }
    if matches!(rule.format, Format::Json | Format::Feed) {
        table.forbid(&["ignore", "wait_for"], "is for HTML")?;
    }
    if rule.format != Format::Html || rule.handler.is_some() {
        table.forbid(&["hidden"], "is for items and fields that are CSS selectors")?;
    }
    if rule.format == Format::Feed || rule.handler.is_some() {
        table.forbid(&["items"], "is not needed: a feed or a handler gives its own")?;
    }
    if rule.min_items.zip(rule.max_items).is_some_and(|(min, max)| min > max) {
        table.forbid(&["min_items"], "is more than `max_items`")?;
    }
    if matches!(rule.next, Some(Next::Counter { .. })) && !rule.gives_records() && rule.links.is_empty() {
        table.forbid(
            &["next"],
            "would count for ever: it needs `fields` or `links`, to tell when a page has nothing new",
        )?;
    }
    Ok(())
}

fn format(table: Table<'_>) -> Result<Format> {
    Ok(match (table.get("format", Item::one_of)?, table.get("json_in", css)?) {
        (Some(FormatName::Feed), Some(_)) => {
            table.forbid(&["json_in"], "is not for feeds")?;
            Format::Feed
        }
        (_, Some(selector)) => Format::JsonIn(selector),
        (None | Some(FormatName::Html), None) => Format::Html,
        (Some(FormatName::Json), None) => Format::Json,
        (Some(FormatName::Feed), None) => Format::Feed,
    })
}

fn css(item: Item<'_>) -> Result<Selector> {
    let selector: Selector = item.parse()?;
    if selector.is_json() {
        Err(item.refuse("this is JSONPath, which needs `format = \"json\"` or `json_in`"))
    } else {
        Ok(selector)
    }
}

pub(super) fn elements(item: Item<'_>) -> Result<Selector> {
    let selector = css(item)?;
    if selector.has_attribute() {
        Err(item.refuse(format_args!("`{}` selects elements, not attributes", item.key)))
    } else {
        Ok(selector)
    }
}

fn next(item: Item<'_>, selector: impl Fn(Item<'_>) -> Result<Selector>) -> Result<Next> {
    if !item.is_table() {
        return selector(item).map(Next::Link);
    }
    let table = item.table()?;
    let slot = match (table.item("param"), table.item("body")) {
        (Some(param), None) => Slot::Param(param.string()?),
        (None, Some(body)) if body.text()?.starts_with('/') => Slot::Body(body.string()?),
        (None, Some(body)) => return Err(body.refuse("`body` is a JSON pointer, such as \"/cursor\"")),
        _ => return Err(item.refuse("`next` needs one of `param` and `body`")),
    };
    if let Some(from) = table.get("from", selector)? {
        table.forbid(&["start", "step"], "applies to a page counter, and cannot be used with `from`")?;
        return Ok(Next::Cursor { slot, from });
    }
    let step = table.get("step", Item::integer)?.unwrap_or(1);
    // Page numbers count from 1, and offsets from 0.
    let default_first = i64::from(step == 1);
    let first = table.get("start", Item::integer)?.unwrap_or(default_first);
    Ok(Next::Counter { slot, first, step })
}

fn link(item: Item<'_>, selector: impl Fn(Item<'_>) -> Result<Selector>, names: &[&str]) -> Result<LinkRule> {
    if !item.is_table() {
        return Ok(LinkRule { select: selector(item)?, page: None });
    }
    let table = item.table()?;
    Ok(LinkRule { select: selector(table.need("select")?)?, page: table.get("page", |item| rule_name(item, names))? })
}

fn rule_name(item: Item<'_>, names: &[&str]) -> Result<String> {
    let name = item.text()?;
    if names.contains(&name) { Ok(name.into()) } else { Err(item.refuse(unknown("rule", name, names))) }
}

fn handler(table: Table<'_>, directory: &Path) -> Result<Option<HandlerRef>> {
    let Some(command) = table.item("command") else {
        return Ok(table.get("handler", Item::string)?.map(HandlerRef::Named));
    };
    table.forbid(&["handler"], "and `command` cannot both read the page")?;
    let arguments = command.list(|argument| argument.read(expand).and(argument.string()))?;
    if arguments.is_empty()
        || arguments.len() == 1 && arguments[0].contains(' ') && !directory.join(&arguments[0]).exists()
    {
        return Err(
            command.refuse("`command` is a list of a program and its arguments, such as [\"python3\", \"parse.py\"]")
        );
    }
    let is_script = |argument: &str| {
        argument
            .rsplit_once('.')
            .is_some_and(|(stem, extension)| !stem.contains([' ', '$', '=']) && SCRIPT_EXTENSIONS.contains(&extension))
    };
    let files = arguments
        .iter()
        .filter(|argument| directory.join(argument).is_file() || is_script(argument))
        .cloned()
        .collect();
    Ok(Some(HandlerRef::Command { arguments, directory: directory.into(), files }))
}
