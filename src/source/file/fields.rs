//! Reads `[page.fields]`, and the fields that a link carries.

use strum::VariantNames;

use super::keys::ValueType::{Any, Flag, Map, Number, OneOf, Text, TextOrTable};
use super::keys::{Key, TEXTS, key};
use super::reader::{Item, Result, Table};
use super::selectors;
use crate::source::field::{Each, Field, FieldType, Within};
use crate::source::rule::{Format, OpenFields, Rule};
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
    key("scope", OneOf(Scope::VARIANTS), "Where the selector is applied. By default, to the item."),
    key("json_ld", Text, "The type of the JSON-LD node to read from, such as Product."),
    key("column", Text, "The heading of the table's column to read from."),
    key("each", Text, "A selector for rows. They give a list with `fields`, or a map with `key` and `value`."),
    key("fields", Map(&Any), "The fields of each row."),
    key("key", Text, "A selector for each row's key."),
    key("value", Any, "A selector for each row's value, or a table like a field's."),
];

/// The keys that say how text becomes a value.
const CONVERSION_KEYS: [&str; 8] = ["type", "all", "regex", "null_if", "decimal", "min", "max", "formats"];

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Scope {
    Item,
    Page,
}

/// What a field is read from, which decides the language of its selector and the keys that it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Html,
    TableRow,
    Json,
    /// JSON inside an HTML page.
    JsonIn,
    /// A record that a handler gives.
    Handler,
}

impl Input {
    pub(super) fn of(format: &Format) -> Self {
        match format {
            Format::Html => Self::Html,
            Format::JsonIn(_) => Self::JsonIn,
            Format::Json | Format::Feed => Self::Json,
        }
    }

    fn is_html(self) -> bool {
        matches!(self, Self::Html | Self::TableRow)
    }

    pub(super) fn selector(self, item: Item<'_>) -> Result<Selector> {
        match self {
            Self::Html | Self::TableRow => selectors::html(item),
            Self::JsonIn => item.read(Selector::json_in_page),
            Self::Json | Self::Handler => item.read(Selector::json),
        }
    }

    /// A selector for items or rows.
    pub(super) fn rows(self, item: Item<'_>) -> Result<Selector> {
        if self.is_html() { selectors::elements(item) } else { self.selector(item) }
    }
}

const FEED_FIELDS: [(&str, FieldType); 5] = [
    ("id", FieldType::Text),
    ("url", FieldType::Url),
    ("title", FieldType::Text),
    ("published", FieldType::Date),
    ("summary", FieldType::Text),
];

/// The fields of a feed's rule that names none.
pub fn feed_fields() -> Vec<Field> {
    let field = |(name, kind)| {
        Some(Field { kind, is_required: name == "id", ..Field::text(name, Selector::member(name).ok()?) })
    };
    FEED_FIELDS.into_iter().filter_map(field).collect()
}

/// Reads a rule's `fields`.
pub(super) fn read(table: Table<'_>, rule: &mut Rule) -> Result<()> {
    let input = match Input::of(&rule.format) {
        _ if rule.handler.is_some() => Input::Handler,
        _ if rule.is_table() => Input::TableRow,
        input => input,
    };
    match table.item("fields") {
        Some(item) if item.text().is_ok_and(|text| text == "*") => {
            if input.is_html() && !rule.is_table() {
                return Err(item.refuse("`fields = \"*\"` is for JSON; on an HTML page, name each field"));
            }
            if matches!(input, Input::Json | Input::JsonIn) {
                rule.open_fields = Some(OpenFields::Members);
            }
        }
        Some(item) => rule.fields = all(item, input)?,
        None => {}
    }
    if rule.format == Format::Feed && !rule.gives_records() {
        rule.fields = feed_fields();
        // The key is not the URL, since entries may share a link or have none.
        rule.key = vec!["id".into()];
    }
    Ok(())
}

/// Reads a table of fields by name.
pub(super) fn all(item: Item<'_>, input: Input) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for item in item.table()?.items() {
        if item.key.starts_with('_') || item.key.is_empty() {
            return Err(item.refuse("names that start with `_` are kept for holdfast's own fields"));
        }
        if item.is_table() && matches!(item.key, "detail" | "next") {
            let why = "is not a setting of a field; move this line above `[page.fields]`";
            item.unchecked_table()?.forbid(&["url", "page", "param", "body"], why)?;
        }
        fields.push(field(item, input)?);
    }
    Ok(fields)
}

fn field(item: Item<'_>, input: Input) -> Result<Field> {
    let item = item.declared_as(TextOrTable(FIELD));
    if input == Input::TableRow && !item.is_table() {
        let within = Some(Within::Column(item.string()?));
        return Ok(Field { within, ..Field::text(item.key, Selector::itself()) });
    }
    if !item.is_table() {
        return Ok(Field::text(item.key, input.selector(item)?));
    }
    let table = item.table()?;
    let within = within(table, item.key, input)?;
    let input = match within {
        Some(Within::JsonLd { .. }) => Input::Json,
        _ if input == Input::TableRow => Input::Html,
        _ => input,
    };
    let mut field = if let Some(rows) = table.item("each") {
        table.forbid(&["select"], "cannot be used with `each`, which is the selector")?;
        let each = each(table, input)?;
        if let Some(Field { name, .. }) = each.fields().iter().find(|nested| !nested.is_watched) {
            return Err(rows.refuse(format_args!(
                "rows are compared whole, so `{name}` cannot have `watch = false`; make it a separate field"
            )));
        }
        Field { each: Some(each), ..Field::text(item.key, input.rows(rows)?) }
    } else {
        table.forbid(&["fields", "key", "value"], "needs `each`")?;
        let select = match table.item("select") {
            None if !input.is_html() => Selector::member(item.key).map_err(|error| item.refuse(error))?,
            None if matches!(within, Some(Within::Column(_))) => Selector::itself(),
            _ => input.selector(table.need("select")?)?,
        };
        with_conversion(Field::text(item.key, select), table)?
    };
    field.within = within;
    field.hidden = table.get("hidden", Item::flag)?;
    table.set("required", &mut field.is_required, Item::flag)?;
    table.set("watch", &mut field.is_watched, Item::flag)?;
    if !input.is_html() {
        table.forbid(&["hidden"], "is for HTML")?;
    }
    Ok(field)
}

fn within(table: Table<'_>, name: &str, input: Input) -> Result<Option<Within>> {
    if input == Input::Handler {
        table.forbid(&["scope"], "cannot be used on a handler's records")?;
    }
    if !input.is_html() {
        table.forbid(&["json_ld"], "is for a field of an HTML page, in a rule without `json_in`")?;
    }
    if input != Input::TableRow {
        table.forbid(&["column"], "needs a rule with `table`")?;
    }
    let is_page_wide = table.get("scope", Item::one_of)? == Some(Scope::Page);
    if let Some(heading) = table.get("column", Item::string)? {
        table.forbid(&["scope", "json_ld"], "cannot be used with `column`")?;
        return Ok(Some(Within::Column(heading)));
    }
    let has_selector = table.item("select").or(table.item("each")).is_some();
    Ok(match table.get("json_ld", Item::string)? {
        Some(kind) => Some(Within::JsonLd { kind, is_page_wide }),
        None if is_page_wide => Some(Within::Page),
        None if input == Input::TableRow && !has_selector => Some(Within::Column(name.into())),
        None => None,
    })
}

/// Reads what the rows of `each` give. A map's own `type` and the like apply to its values.
fn each(table: Table<'_>, input: Input) -> Result<Each> {
    if let Some(fields) = table.item("fields") {
        table.forbid(&["key", "value"], "gives a map, and cannot be used with `fields`, which gives a list")?;
        table.forbid(&CONVERSION_KEYS, "belongs to one of the `fields` of each row")?;
        return all(fields, input).map(Each::Record);
    }
    let Some((key, value)) = table.item("key").zip(table.item("value")) else {
        return Err(table.need("each")?.refuse("`each` needs `fields` for a list, or `key` and `value` for a map"));
    };
    let mut value_field = field(value, input)?;
    if value.is_table() {
        table.forbid(&CONVERSION_KEYS, "belongs in `value`")?;
    } else {
        value_field = with_conversion(value_field, table)?;
    }
    let key_field = Field { is_required: false, ..field(key, input)? };
    Ok(Each::Entry([key_field, value_field].into()))
}

fn with_conversion(mut field: Field, table: Table<'_>) -> Result<Field> {
    field.kind = table.get("type", Item::one_of)?.unwrap_or(FieldType::Text);
    field.regex = table.get("regex", Item::parse)?;
    field.null_if = table.get("null_if", Item::parse)?;
    field.min = table.get("min", Item::number)?;
    field.max = table.get("max", Item::number)?;
    field.formats = table.list("formats", |item| item.read(date_format))?;
    table.set("all", &mut field.is_list, Item::flag)?;
    field.decimal = table.get("decimal", |item| {
        item.read(|text| {
            text.parse::<char>().ok().filter(|mark| ['.', ','].contains(mark)).ok_or("it is \".\" or \",\"")
        })
    })?;
    if !matches!(field.kind, FieldType::Integer | FieldType::Number) {
        table.forbid(&["decimal", "min", "max"], "needs `type = \"number\"` or \"integer\"")?;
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
