//! Reads `[[page]]`.

use std::path::Path;

use strum::VariantNames;

use super::fields::{self, Input};
use super::keys::ValueType::{Flag, List, Map, MapOrStar, OneOf, Text, TextOrTable};
use super::keys::{FROM_ONE, FROM_ZERO, Key, TEXTS, ValueType, key, required};
use super::reader::{Item, Result, Table, unknown};
use super::{actions, next, selectors};
use crate::model::url::Fingerprint;
use crate::source::preset::Preset;
use crate::source::rule::CodeStamp;
use crate::source::rule::{DetailRule, Format, HandlerRef, LinkRule, Next, OpenFields, PAGE_URL, Rule};
use crate::source::secret::expand;

pub(super) const RULE: &[Key] = &[
    key("name", Text, "The rule's name in messages, in records and in other rules."),
    key("match", Text, "A regex that chooses the rule's pages by their URL."),
    key("format", OneOf(FormatName::VARIANTS), "How the page is parsed. By default, as HTML."),
    key("json_in", Text, "A selector for the elements of the page that hold JSON."),
    key("browser", Flag, "Whether to render the rule's pages in Chromium."),
    key("wait_for", Text, "A selector that a rendered page must show."),
    key("actions", List(&ValueType::Table(actions::ACTION)), "What the browser does on the page before it is read."),
    key("require", TEXTS, "Selectors that must all be present."),
    key("forbid", TEXTS, "Selectors that must not match anything visible."),
    key("ignore", TEXTS, "Selectors for elements to remove first."),
    key("extract", OneOf(Preset::VARIANTS), "Reads the page as an article or a product, with no selectors."),
    key("items", Text, "A selector. Each match gives one record."),
    key("table", Text, "A selector for a table. Each row gives one record, with a field for each column."),
    key("hidden", Flag, "Whether to read hidden items and values."),
    key("min_items", FROM_ZERO, "The fewest items that a page may have."),
    key("max_items", FROM_ONE, "The most items that a page may have."),
    key("max_invalid", ValueType::Share, "How many invalid items may be left out: a count, or a share such as 5%."),
    key("empty", Text, "A selector for the site's message that there are no results."),
    key("next", TextOrTable(next::NEXT), "The link to the next page, or a counter, a cursor, a header or a click."),
    key("last", Text, "A selector that matches only on the last page."),
    key("total", Text, "A selector for the number of items in the whole listing."),
    key("links", List(&TextOrTable(LINK)), "Selectors for further pages to fetch."),
    key("key", TEXTS, "The fields that identify a record."),
    key("detail", ValueType::Table(DETAIL), "Completes each record from its own page."),
    key("fields", MapOrStar(&TextOrTable(fields::FIELD)), "What to take from each item, by name, or * for all of it."),
    key("command", TEXTS, "A program that extracts the records, and its arguments."),
    key("handler", Text, "The name of a Rust handler that extracts the records."),
];

const LINK: &[Key] = &[
    required("select", Text, "A selector for the links."),
    key("page", Text, "The name of the rule that reads their pages."),
    key("carry", Map(&TextOrTable(fields::FIELD)), "Fields to take from each link, for every record that it leads to."),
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
            table.forbid(&["wait_for", "actions"], "needs `browser = true`")?;
            if matches!(rules[index].next, Some(Next::Click(_))) {
                table.forbid(&["next"], "with `click` needs `browser = true`")?;
            }
        }
        if gives_whole_items(&rules[index], &rules) {
            rules[index].open_fields = Some(OpenFields::Members);
        }
        let others = || rules.iter().filter(|other| other.name != *name);
        let is_detail = rules.iter().any(|other| other.detail.as_ref().is_some_and(|detail| detail.page == *name));
        if is_detail {
            check_detail_rule(*table, &rules[index], &rules)?;
        }
        let is_linked = others().flat_map(|other| &other.links).any(|link| link.page.as_deref() == Some(name));
        // With no other rule to read the start page, the first must do so even if it is named.
        let reads_start_pages =
            index == 0 && rules.iter().all(|rule| rule.pattern.is_none()) && !is_detail && !rules[0].links.is_empty();
        rules[index].is_named_only = rules[index].pattern.is_none() && (is_detail || is_linked) && !reads_start_pages;
    }
    for (index, &table) in tables.iter().enumerate() {
        if let Some(item) = table.item("key") {
            rules[index].key = item.list(|item| key_name(item, &rules[index], &rules))?;
        }
        if let Some(detail) = table.get("detail", Item::table)? {
            field_name(detail.need("url")?, &[&rules[index]], &[])?;
        }
        refuse_what_would_be_ignored(table, &rules[index])?;
    }
    refuse_unreachable_rules(&tables, &rules)?;
    Ok(rules)
}

/// Whether a rule has JSON items and says nothing of their fields, and is not just a way to another rule's pages.
fn gives_whole_items(rule: &Rule, rules: &[Rule]) -> bool {
    let is_a_way_on =
        !rule.links.is_empty() && rules.iter().any(|other| other.gives_records() || is_bare_json(other, rule));
    rule.format != Format::Html && rule.items.is_some() && !rule.gives_records() && !is_a_way_on
}

/// Whether `rule` is another than `own`, and has JSON items and no links.
fn is_bare_json(rule: &Rule, own: &Rule) -> bool {
    rule.name != own.name && rule.format != Format::Html && rule.items.is_some() && rule.links.is_empty()
}

fn check_detail_rule(table: Table<'_>, rule: &Rule, rules: &[Rule]) -> Result<()> {
    table.forbid(&["links"], "cannot be in a rule that is used for detail pages")?;
    if rule.items.is_none() {
        table.forbid(&["next"], "needs `items` in a rule that is used for detail pages")?;
    }
    let detail_of =
        |rule: &&Rule| rules.iter().find(|it| rule.detail.as_ref().is_some_and(|detail| detail.page == it.name));
    if std::iter::successors(Some(rule), detail_of).nth(rules.len()).is_some() {
        table.forbid(&["detail"], "leads round in a circle, so no record would ever be whole")?;
    }
    if rule.items.is_some() && !rule.gives_records() {
        table.forbid(&["items"], "needs `fields` in a rule that is used for detail pages")?;
    }
    Ok(())
}

/// A name in a rule's `key`: one of its fields, or one that is carried to its pages.
fn key_name(item: Item<'_>, rule: &Rule, rules: &[Rule]) -> Result<String> {
    if item.text()? == PAGE_URL {
        return item.string();
    }
    let mut owners = vec![rule];
    // Each round adds the rules whose detail pages the ones so far read.
    for _ in rules {
        let is_new_parent = |other: &&Rule| {
            let names = |name: &String| owners.iter().any(|owner| owner.name == *name);
            other.detail.as_ref().is_some_and(|detail| names(&detail.page)) && !names(&other.name)
        };
        owners.extend(rules.iter().filter(is_new_parent).collect::<Vec<_>>());
    }
    if rules.iter().any(|other| other.handler.is_some() && other.name != rule.name) {
        // A handler's links can carry any field.
        return item.string();
    }
    let carried: Vec<_> = rules.iter().flat_map(Rule::carried_fields).map(|field| field.name.as_str()).collect();
    field_name(item, &owners, &carried)
}

/// The name of a field of one of these rules, or one of `others`.
fn field_name(item: Item<'_>, rules: &[&Rule], others: &[&str]) -> Result<String> {
    let name = item.text()?;
    let declared = rules.iter().flat_map(|rule| &rule.fields).map(|field| field.name.as_str());
    let known: Vec<_> = declared.chain(others.iter().copied()).collect();
    if known.contains(&name) || rules.iter().any(|rule| rule.has_open_fields()) {
        return Ok(name.into());
    }
    Err(item.refuse(unknown("field", name, &known)))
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
    let on_page = |item: Item<'_>| selectors::on_page(item, &format);
    let mut rule = Rule {
        name: name.into(),
        pattern: table.get("match", Item::parse)?,
        format: format.clone(),
        browser: table.get("browser", Item::flag)?,
        wait_for: table.get("wait_for", selectors::elements)?,
        actions: table.list("actions", actions::read)?,
        require: table.list("require", on_page)?,
        forbid: table.list("forbid", on_page)?,
        ignore: table.list("ignore", selectors::elements)?,
        items: table.get("items", |item| Input::of(&format).rows(item))?,
        extract: table.get("extract", Item::one_of)?,
        hidden: table.get("hidden", Item::flag)?,
        min_items: table.get("min_items", Item::integer)?,
        max_items: table.get("max_items", Item::integer)?,
        max_invalid: table.get("max_invalid", Item::parse)?.unwrap_or_default(),
        empty: table.get("empty", on_page)?,
        last: table.get("last", on_page)?,
        total: table.get("total", on_page)?,
        links: table.list("links", |item| link(item, &format, names))?,
        handler: handler(table, directory)?,
        ..Rule::default()
    };
    if let Some(tables) = table.get("table", selectors::elements)? {
        table.forbid(&["items"], "cannot be used with `table`, whose rows are the items")?;
        rule.items = Some(tables);
        rule.open_fields = Some(OpenFields::Columns);
    }
    if let Some(item) = table.item("next") {
        next::read(item, &mut rule)?;
    }
    fields::read(table, &mut rule)?;
    if let Some(preset) = rule.extract {
        let others = ["items", "table", "json_in", "command", "handler"];
        table.forbid(&others, "cannot be used with `extract`, which makes one record of a whole page")?;
        if rule.format != Format::Html {
            table.forbid(&["extract"], "is for HTML")?;
        }
        rule.fields = preset.fields_with(rule.fields);
    }
    rule.detail = table.get("detail", |item| {
        let detail = item.table()?;
        Ok(DetailRule { url: detail.need("url")?.string()?, page: rule_name(detail.need("page")?, names)? })
    })?;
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
        table.forbid(&["ignore", "wait_for", "actions"], "is for HTML")?;
        if matches!(rule.next, Some(Next::Click(_))) {
            table.forbid(&["next"], "with `click` is for HTML")?;
        }
    }
    if rule.format != Format::Html || rule.handler.is_some() {
        table.forbid(&["table"], "is for HTML, in a rule without `json_in` or a handler")?;
    }
    if rule.format != Format::Html || rule.handler.is_some() {
        table.forbid(&["hidden"], "is for items and fields that are read from HTML")?;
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
    Ok(match (table.get("format", Item::one_of)?, table.get("json_in", selectors::html)?) {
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

fn link(item: Item<'_>, format: &Format, names: &[&str]) -> Result<LinkRule> {
    if !item.is_table() {
        return Ok(LinkRule { select: selectors::on_page(item, format)?, page: None, carry: Vec::new() });
    }
    let table = item.table()?;
    let select = selectors::on_page(table.need("select")?, format)?;
    if select.is_html() && !select.finds_nodes() {
        table.forbid(&["carry"], "needs a selector for the links' elements, such as `//nav//a/@href`")?;
    }
    let input = if select.is_json() { Input::Json } else { Input::Html };
    let carry = table.get("carry", |item| fields::all(item, input))?.unwrap_or_default();
    Ok(LinkRule { select, page: table.get("page", |item| rule_name(item, names))?, carry })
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
    // A script that is missing is reported when it is to be run.
    let scripts = arguments.iter().filter(|argument| is_script(argument));
    let text: Vec<u8> = scripts.filter_map(|script| std::fs::read(directory.join(script)).ok()).flatten().collect();
    let code = CodeStamp((!text.is_empty()).then(|| Fingerprint::of(&text).short()));
    Ok(Some(HandlerRef::Command { arguments, directory: directory.into(), files, code }))
}
