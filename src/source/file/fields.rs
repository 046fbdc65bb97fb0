//! Reads `[page.fields]` and `key`.

use strum::VariantNames;

use super::keys::ValueType::{Flag, Number, OneOf, Text};
use super::keys::{Key, TEXTS, key};
use super::reader::{Item, Result, Table, unknown};
use crate::source::rule::{Field, FieldType, Format, PAGE_URL, Rule};
use crate::source::selector::Selector;

pub(super) const FIELD: &[Key] = &[
    key("select", Text, "The selector. In JSON, the default is the member of the field's name."),
    key("type", OneOf(FieldType::VARIANTS), "What the value is read as. By default, text."),
    key("required", Flag, "Whether a record without a value is invalid. By default it is."),
    key("all", Flag, "Whether to take every match, as a list."),
    key("regex", Text, "Takes the regex's first group from the text."),
    key("null_if", Text, "A regex. Text that matches gives null."),
    key("decimal", OneOf(&[".", ","]), "The decimal mark of a number."),
    key("min", Number, "The least that a number may be."),
    key("max", Number, "The most that a number may be."),
    key("formats", TEXTS, "The formats of a date, in strftime notation."),
    key("watch", Flag, "Whether a monitor reports changes to the field."),
    key("hidden", Flag, "Whether to read hidden values."),
];

const FEED_FIELDS: [(&str, FieldType); 5] = [
    ("id", FieldType::Text),
    ("url", FieldType::Url),
    ("title", FieldType::Text),
    ("published", FieldType::Date),
    ("summary", FieldType::Text),
];

pub(super) fn read(
    table: Table<'_>,
    format: &Format,
    selector: impl Fn(Item<'_>) -> Result<Selector>,
    rule: &mut Rule,
) -> Result<()> {
    // A handler's records are JSON, whatever the page is.
    let has_handler = rule.handler.is_some();
    let selector = |item: Item<'_>| if has_handler { item.read(Selector::json) } else { selector(item) };
    for item in table.get("fields", Item::table)?.into_iter().flat_map(Table::items) {
        rule.fields.push(field(item, selector, has_handler || *format != Format::Html)?);
    }
    if *format == Format::Feed && rule.fields.is_empty() && !has_handler {
        let field = |(name, kind)| {
            Some(Field { kind, is_required: name == "id", ..Field::text(name, Selector::member(name).ok()?) })
        };
        rule.fields = FEED_FIELDS.into_iter().filter_map(field).collect();
        // The key is not the URL, since entries may share a link or have none.
        rule.key = vec!["id".into()];
    }
    let key_name = |item: Item<'_>| if item.text()? == PAGE_URL { item.string() } else { name(item, rule) };
    if let Some(item) = table.item("key") {
        rule.key = item.list(key_name)?;
    }
    Ok(())
}

/// The name of one of the rule's fields.
pub(super) fn name(item: Item<'_>, rule: &Rule) -> Result<String> {
    let name = item.text()?;
    let known = rule.fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>();
    let is_undeclared = rule.handler.is_some() && known.is_empty();
    if is_undeclared || known.contains(&name) {
        Ok(name.into())
    } else {
        Err(item.refuse(unknown("field", name, &known)))
    }
}

fn field(item: Item<'_>, selector: impl Fn(Item<'_>) -> Result<Selector>, is_json: bool) -> Result<Field> {
    if item.key.starts_with('_') || item.key.is_empty() {
        return Err(item.refuse("names that start with `_` are kept for holdfast's own fields"));
    }
    if !item.is_table() {
        return Ok(Field::text(item.key, selector(item)?));
    }
    if matches!(item.key, "detail" | "next") {
        item.unchecked_table()?.forbid(
            &["url", "page", "param", "body"],
            "is not a setting of a field; move this line above `[page.fields]`",
        )?;
    }
    let table = item.table()?;
    let select = match table.item("select") {
        None if is_json => Selector::member(item.key).map_err(|error| item.refuse(error))?,
        _ => selector(table.need("select")?)?,
    };
    let mut field = Field::text(item.key, select);
    field.kind = table.get("type", Item::one_of)?.unwrap_or(FieldType::Text);
    field.regex = table.get("regex", Item::parse)?;
    field.null_if = table.get("null_if", Item::parse)?;
    field.min = table.get("min", Item::number)?;
    field.max = table.get("max", Item::number)?;
    field.formats = table.list("formats", |item| item.read(date_format))?;
    field.hidden = table.get("hidden", Item::flag)?;
    table.set("required", &mut field.is_required, Item::flag)?;
    table.set("all", &mut field.is_list, Item::flag)?;
    table.set("watch", &mut field.is_watched, Item::flag)?;
    field.decimal = table.get("decimal", |item| {
        item.read(|text| {
            text.parse::<char>().ok().filter(|mark| ['.', ','].contains(mark)).ok_or("it is \".\" or \",\"")
        })
    })?;
    if !matches!(field.kind, FieldType::Integer | FieldType::Number) {
        table.forbid(&["decimal", "min", "max"], "needs `type = \"number\"` or \"integer\"")?;
    }
    if is_json {
        table.forbid(&["hidden"], "is for HTML")?;
    }
    if field.kind != FieldType::Date {
        table.forbid(&["formats"], "needs `type = \"date\"`")?;
    }
    Ok(field)
}

fn date_format(format: &str) -> std::result::Result<String, String> {
    let example = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    match jiff::fmt::strtime::format(format, &example) {
        Ok(_) if format.contains('%') => Ok(format.into()),
        _ => Err("write it as strftime does, such as \"%d.%m.%Y\" or \"%B %d, %Y\"".into()),
    }
}
