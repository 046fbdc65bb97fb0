//! What a source's rules and `[files]` together ask to be saved.

use serde_json::Value;

use super::definition::Source;
use super::field::{Each, Field, FieldType};
use super::preset::Preset;
use crate::model::request_data::Object;
use crate::model::url::CanonicalUrl;

impl Source {
    pub fn has_file_fields(&self) -> bool {
        self.declared_fields().flat_map(Field::with_nested).any(|field| field.kind == FieldType::File)
    }

    /// Whether each article is saved as a Markdown file.
    pub fn saves_markdown(&self) -> bool {
        self.files.is_some() && self.rules.iter().any(|rule| rule.extract == Some(Preset::Article))
    }

    /// Whether it saves whatever is not a page, because it has a folder and does not say what else that is for.
    pub fn saves_all_files(&self) -> bool {
        self.files.as_ref().is_some_and(|files| files.patterns.is_empty())
            && !self.has_file_fields()
            && !self.saves_markdown()
    }

    /// The values of `type = "file"` in a record of this rule, each with the URL that it holds.
    pub fn file_values<'v>(&self, rule: Option<&str>, record: &'v mut Object) -> Vec<(CanonicalUrl, &'v mut Value)> {
        let rule = rule.and_then(|name| self.rule(name));
        let detail = rule.and_then(|rule| self.rule(&rule.detail.as_ref()?.page));
        let own = detail.into_iter().chain(rule).flat_map(|rule| &rule.fields);
        let fields: Vec<_> = own.chain(self.carried_fields()).collect();
        let mut found = Vec::new();
        add_members(&fields, record, &mut found);
        found
    }
}

fn add_members<'v>(fields: &[&Field], object: &'v mut Object, found: &mut Vec<(CanonicalUrl, &'v mut Value)>) {
    for (name, value) in object {
        if let Some(field) = fields.iter().find(|field| field.name == *name) {
            add_value(field, value, found);
        }
    }
}

fn add_value<'v>(field: &Field, value: &'v mut Value, found: &mut Vec<(CanonicalUrl, &'v mut Value)>) {
    if field.kind == FieldType::File
        && let Some(url) = value.as_str().and_then(|url| CanonicalUrl::new(url.parse().ok()?, &[]).ok())
    {
        return found.push((url, value));
    }
    match (value, &field.each) {
        (Value::Array(values), _) => {
            for value in values {
                add_value(field, value, found);
            }
        }
        (Value::Object(row), Some(Each::Record(fields))) => add_members(&Vec::from_iter(fields), row, found),
        (Value::Object(entries), Some(Each::Entry(pair))) => {
            for value in entries.values_mut() {
                add_value(&pair[1], value, found);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::source::SourceFile;

    #[test]
    fn files_are_found_in_lists_rows_and_maps() {
        let text = "[[page]]
            fields.page = { select = 'a', type = 'url' }
            fields.none = { select = 'a', type = 'file' }
            fields.list = { select = 'a', type = 'file', all = true }
            fields.rows = { each = 'li', fields = { name = 'b', doc = { select = 'a', type = 'file' } } }
            fields.map = { each = 'tr', key = 'th', value = 'a', type = 'file' }";
        let source = SourceFile::of_text(text, "/home".as_ref(), "").unwrap().source;
        let url = |name| format!("https://a.example/{name}");
        let mut record = json!({
            "page": url("page"),
            "none": null,
            "list": [url("1"), url("2#page=3")],
            "rows": [{ "name": url("name"), "doc": url("3") }],
            "map": { "k": url("4") },
        });
        let found = source.file_values(Some("page1"), record.as_object_mut().unwrap());
        assert_eq!(found.iter().map(|(url, _)| url.to_string()).collect::<Vec<_>>(), ["1", "2", "3", "4"].map(url));
        assert_eq!(source.files.unwrap().dir, std::path::Path::new("/home/files"));
    }
}
