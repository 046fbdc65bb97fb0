//! The columns of an export, for the formats that are tables.

use std::collections::HashMap;

use serde_json::Value;

use super::column_type::{ColumnType, TimeKind};
use super::record::{ERROR, PROVENANCE, SEEN, as_text};
use super::selection::Selection;
use crate::extract::SUMMARY_FIELDS;
use crate::model::request_data::Object;
use crate::source::{Rule, Source};
use crate::store::{JobView, Store, StoreError};

/// The fields that holdfast adds, and that hold a time.
const TIMES: [&str; 4] = ["_at", "_fetched_at", "_first_seen", "_last_seen"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// The length of its longest value as text, in UTF-16 units.
    pub longest: usize,
}

/// What a format needs to know of its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Names,
    /// Their types and lengths too, for which all the records are read once more.
    Types,
}

impl Column {
    /// Takes account of one of its values.
    pub fn fit(&mut self, value: &Value) {
        self.kind.widen(value);
        let text = as_text(value);
        if text.len() > self.longest {
            self.longest = self.longest.max(text.encode_utf16().count());
        }
    }
}

/// Every field that any record may have, in the order declared.
pub fn columns(store: &mut Store, job: &JobView, selection: Selection, need: Need) -> Result<Vec<Column>, StoreError> {
    let mut columns = Columns::declared_by(&job.settings);
    // A handler, a table, an earlier version of a rule, and posted data can all give fields that are not declared.
    let has_open_fields = job.settings.may_carry_undeclared() || job.settings.rules.iter().any(Rule::has_open_fields);
    if need == Need::Types || has_open_fields || !selection.is_of_job() || job.stats.positions.is_some() {
        let mut found = Columns::default();
        for record in selection.read(store, job) {
            let Ok(fields) = serde_json::from_str::<Object>(&record?.fields) else { continue };
            found.add(fields.keys().map(String::as_str));
            for (name, value) in &fields {
                columns.get_or_add(name).fit(value);
            }
        }
        if job.settings.rules.iter().any(Rule::is_table) {
            // A table's columns keep their order, whether or not the rule names them.
            columns.sort_like(&found);
        }
    }
    if selection == Selection::RecordsAndDead {
        columns.add([ERROR]);
    }
    if matches!(selection, Selection::Changes(_) | Selection::ChangesAfter(_)) {
        columns.add(["_event", "_at", "_changes"]);
    }
    columns.add(PROVENANCE);
    if selection == Selection::Seen {
        columns.add(SEEN);
    }
    for column in &mut columns.in_order {
        column.kind.limit_size();
    }
    Ok(columns.in_order)
}

#[derive(Default)]
struct Columns {
    in_order: Vec<Column>,
    positions: HashMap<String, usize>,
}

impl Columns {
    fn declared_by(source: &Source) -> Self {
        let mut columns = Self::default();
        columns.add(source.kept.iter().map(String::as_str));
        if source.rules.is_empty() {
            columns.add(SUMMARY_FIELDS.into_iter().chain(source.text_field()));
        }
        // A detail page's fields come after the listing's, wherever its rule stands in the file.
        let (named, others): (Vec<_>, Vec<_>) = source.rules.iter().partition(|rule| rule.is_named_only);
        let carried = source.rules.iter().flat_map(Rule::carried_fields);
        for field in carried.chain(others.into_iter().chain(named).flat_map(|rule| &rule.fields)) {
            // If another rule declares it otherwise, the values widen it.
            if !columns.positions.contains_key(&field.name) {
                columns.get_or_add(&field.name).kind = ColumnType::of_field(field);
            }
        }
        columns
    }

    /// Puts the columns in the order that `other` has them in. Those that it lacks go last.
    fn sort_like(&mut self, other: &Self) {
        self.in_order.sort_by_key(|column| other.positions.get(&column.name).copied().unwrap_or(usize::MAX));
        self.positions = self.in_order.iter().map(|column| column.name.clone()).zip(0..).collect();
    }

    fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            self.get_or_add(name);
        }
    }

    fn get_or_add(&mut self, name: &str) -> &mut Column {
        if !self.positions.contains_key(name) {
            self.positions.insert(name.into(), self.in_order.len());
            let kind = if TIMES.contains(&name) { ColumnType::Time(TimeKind::Utc) } else { ColumnType::Unknown };
            self.in_order.push(Column { name: name.into(), kind, longest: 0 });
        }
        &mut self.in_order[self.positions[name]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::SourceFile;

    #[test]
    fn a_listing_s_columns_come_before_its_detail_s_and_have_their_types() {
        let text = r#"
            [[page]]
            name = "offer"
            fields.tags = { select = "li", all = true }
            fields.price = { select = "b", type = "number" }
            [[page]]
            items = "p"
            detail = { url = "url", page = "offer" }
            fields.url = { select = "a", type = "url" }
            fields.price = "b"
        "#;
        let source = SourceFile::of_text(text, ".".as_ref(), "").unwrap().source;
        let columns = Columns::declared_by(&source).in_order;
        let columns: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.kind.clone())).collect();
        let list = ColumnType::List(Box::default());
        assert_eq!(columns, [("url", ColumnType::Unknown), ("price", ColumnType::Unknown), ("tags", list)]);
    }
}
