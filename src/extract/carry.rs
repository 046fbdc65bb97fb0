//! Reading the fields that a link carries to the records below it.

use foldhash::HashSet;
use serde_json::Value;

use super::checklist::Checklist;
use super::context::PageContext;
use super::field_column::PageParts;
use super::field_reader::FieldReader;
use super::parsed_page::ParsedPage;
use super::select::{Node, TreeCache};
use crate::model::failure::{Failure, Reason};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::source::{LinkRule, Rule};

/// Gives each URL with what its link carries. `owners` are the links' elements or JSON objects.
///
/// A page often links to a category twice, by its picture and by its name. A link that lacks the values is left out if
/// another one to the same URL has them. Otherwise a required value that is missing fails the page.
pub fn read(
    rule: &Rule,
    link: &LinkRule,
    urls: Vec<CanonicalUrl>,
    owners: &[Node<'_>],
    page: &ParsedPage<'_>,
    context: &PageContext<'_>,
    checks: &mut Checklist<'_>,
) -> Result<Vec<(CanonicalUrl, Object)>, Failure> {
    if link.carry.is_empty() {
        return Ok(urls.into_iter().map(|url| (url, Object::new())).collect());
    }
    let cache = TreeCache::default();
    let mut reader = FieldReader::new(&link.carry, owners, PageParts { rule, page, context, cache: &cache });
    let mut whole = Vec::new();
    let mut lacking = Vec::new();
    for (index, url) in urls.into_iter().enumerate() {
        let (values, errors) = reader.read(index)?;
        let error = errors.into_iter().next();
        if (context.admits)(&url).is_err() || error.is_none() && !values.values().all(Value::is_null) {
            whole.push((url, values));
        } else {
            lacking.push((url, values, error));
        }
    }
    let covered: HashSet<_> = whole.iter().map(|(url, _)| url.clone()).collect();
    for (url, values, error) in lacking.into_iter().filter(|(url, ..)| !covered.contains(url)) {
        if let Some((field, why)) = error {
            let detail = format!("{why}, in the link to {}", clip(url.as_str(), 200));
            checks.fail(Reason::CheckFailed, &format!("carry `{}`", field.name), &detail);
            return Ok(whole);
        }
        whole.push((url, values));
    }
    for field in &link.carry {
        checks.expect(true, || format!("carry `{}`", field.name), String::new);
        checks.set_detail(|| {
            let values = whole.iter().filter_map(|(_, values)| values.get(&field.name)).take(20);
            clip(&values.map(Value::to_string).collect::<Vec<_>>().join(", "), 100).into_owned()
        });
    }
    Ok(whole)
}
