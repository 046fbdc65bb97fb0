//! The columns of an export, for the formats that are tables.

use std::collections::HashMap;

use super::record::{ERROR, PROVENANCE, SEEN};
use super::selection::Selection;
use crate::extract::SUMMARY_FIELDS;
use crate::model::request_data::Object;
use crate::source::{FieldType, Rule, Source};
use crate::store::{JobView, Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// The type that the source's rules declare. It is `None` if they declare none, or more than one.
    pub kind: Option<FieldType>,
}

/// Every field that any record may have, in the order declared.
pub fn columns(store: &mut Store, job: &JobView, selection: Selection) -> Result<Vec<Column>, StoreError> {
    let mut columns = Columns::declared_by(&job.settings);
    // A handler, a table, an earlier version of a rule, and posted data can all give fields that are not declared.
    let has_open_fields = job.settings.may_carry_undeclared() || job.settings.rules.iter().any(Rule::has_open_fields);
    if has_open_fields || !selection.is_of_job() || job.stats.positions.is_some() {
        let mut found = Columns::default();
        for record in selection.read(store, job) {
            let Ok(fields) = serde_json::from_str::<Object>(&record?.fields) else { continue };
            found.add_untyped(fields.keys().map(String::as_str));
        }
        columns.add_untyped(found.in_order.iter().map(|column| column.name.as_str()));
        if job.settings.rules.iter().any(Rule::is_table) {
            // A table's columns keep their order, whether or not the rule names them.
            columns.sort_like(&found);
        }
    }
    if selection == Selection::RecordsAndDead {
        columns.add_untyped([ERROR]);
    }
    if matches!(selection, Selection::Changes(_) | Selection::ChangesAfter(_)) {
        columns.add_untyped(["_event", "_at", "_changes"]);
    }
    columns.add_untyped(PROVENANCE);
    if selection == Selection::Seen {
        columns.add_untyped(SEEN);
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
        columns.add_untyped(source.kept.iter().map(String::as_str));
        if source.rules.is_empty() {
            columns.add_untyped(SUMMARY_FIELDS.into_iter().chain(source.text_field()));
        }
        // A detail page's fields come after the listing's, wherever its rule stands in the file.
        let (named, others): (Vec<_>, Vec<_>) = source.rules.iter().partition(|rule| rule.is_named_only);
        let carried = source.rules.iter().flat_map(Rule::carried_fields);
        for field in carried.chain(others.into_iter().chain(named).flat_map(|rule| &rule.fields)) {
            let kind = Some(if field.is_collection() { FieldType::Json } else { field.kind });
            let column = columns.get_or_add(&field.name, kind);
            if column.kind != kind {
                column.kind = None;
            }
        }
        columns
    }

    /// Puts the columns in the order that `other` has them in. Those that it lacks go last.
    fn sort_like(&mut self, other: &Self) {
        self.in_order.sort_by_key(|column| other.positions.get(&column.name).copied().unwrap_or(usize::MAX));
        self.positions = self.in_order.iter().map(|column| column.name.clone()).zip(0..).collect();
    }

    fn add_untyped<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            self.get_or_add(name, None);
        }
    }

    fn get_or_add(&mut self, name: &str, kind: Option<FieldType>) -> &mut Column {
        if !self.positions.contains_key(name) {
            self.positions.insert(name.into(), self.in_order.len());
            self.in_order.push(Column { name: name.into(), kind });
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
        let columns: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.kind)).collect();
        assert_eq!(columns, [("url", Some(FieldType::Url)), ("price", None), ("tags", Some(FieldType::Json))]);
    }
}
