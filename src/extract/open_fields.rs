//! The fields that a page names itself: a table's columns, and the members of a JSON item.

use serde_json::Value;

use super::field_column::PageParts;
use super::select::Node;
use super::table::is_heading_of;
use crate::model::request::Record;
use crate::model::request_data::Object;
use crate::source::{OpenFields, Within};

/// A record's declared fields, together with those that the page names.
pub fn complete(mut declared: Object, item: &Node<'_>, parts: PageParts<'_>) -> Object {
    let PageParts { rule, page, context, .. } = parts;
    // A name that holdfast or the user's list has taken must not hide either value.
    let free_name = |name: &str| match name.strip_prefix('_') {
        Some(rest) if Record::RESERVED_NAMES.contains(&name) => format!("item_{rest}"),
        _ if context.data.columns.contains_key(name) => format!("item_{name}"),
        _ => name.into(),
    };
    let mut fields = Object::new();
    match (rule.open_fields, item) {
        (Some(OpenFields::Members), Node::Json(Value::Object(members))) => {
            for (name, value) in members {
                let mut free = free_name(name);
                while free != *name && members.contains_key(&free) {
                    free.push('_');
                }
                fields.insert(free, value.clone());
            }
        }
        (Some(OpenFields::Columns), Node::Element(row)) => {
            for (heading, cell) in page.tables.cells(*row) {
                let readers = rule.fields.iter().filter(
                    |field| matches!(&field.within, Some(Within::Column(wanted)) if is_heading_of(wanted, heading)),
                );
                // A field that takes something else from the cell, such as its link, leaves its text a field too.
                if !readers.clone().any(|field| field.select.as_str() == ".") {
                    let text = cell.and_then(|cell| Node::Element(cell).text());
                    fields.insert(free_name(heading), text.into());
                }
                fields.extend(readers.filter_map(|field| declared.shift_remove_entry(&field.name)));
            }
        }
        _ => return declared,
    }
    fields.extend(declared);
    fields
}
