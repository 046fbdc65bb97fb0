//! Proposing `table` for a list whose items are the rows of a plain table.

use super::selectors::{self, Generated};
use super::{names, types};
use crate::extract::{Node, Probe, SamplePage};
use crate::parse::tree::NodeRef;
use crate::source::{Field, FieldType, OpenFields, Rule, Selector, Source, Within};

/// The rule, if the table has headings and each cell holds one value. Richer cells are better taken apart by `items`.
pub fn rule(probe: &Probe<'_>, rows: &[NodeRef<'_>], source: &Source) -> Option<Rule> {
    let first = rows.first().filter(|row| row.has_name("tr"))?;
    let table = first.ancestors().find(|it| it.has_name("table"))?;
    let heading_row = table.descendants().find(|it| it.has_name("tr"))?;
    let is_plain = |cell: NodeRef<'_>| cell.descendants().filter(NodeRef::is_element).nth(1).is_none();
    let is_in_it = |row: &NodeRef<'_>| row.ancestors().any(|it| it.id == table.id);
    let has_headings = heading_row.children().filter(|it| it.has_name("th")).count() > 1;
    if !has_headings || !rows.iter().all(|row| is_in_it(row) && row.children().all(is_plain)) {
        return None;
    }
    let bare = Rule {
        items: Some(selector(probe, table, Generated::Never)?),
        open_fields: Some(OpenFields::Columns),
        ..Rule::default()
    };
    let fields = typed_columns(probe.page, &bare, rows, source)?;
    Some(Rule { fields, ..bare })
}

/// The cheapest selector that finds just this element. One with a name is preferred, since a page may gain a table.
pub fn selector(probe: &Probe<'_>, element: NodeRef<'_>, generated: Generated) -> Option<Selector> {
    let root = element.tree.root();
    let is_exact = |selector: &Selector| probe.visible(root, selector).iter().map(|it| it.id).eq([element.id]);
    let mut candidates = selectors::within(root, element, generated);
    candidates.sort_by_key(selectors::Candidate::is_bare);
    candidates.iter().filter_map(selectors::Candidate::parse).find(is_exact)
}

/// A field for each column, and one for the rows' links.
fn typed_columns(page: &SamplePage, bare: &Rule, rows: &[NodeRef<'_>], source: &Source) -> Option<Vec<Field>> {
    let headings: Vec<_> = page.try_rule(source, bare).records.first()?.keys().cloned().collect();
    let probe = page.probe(source, bare).ok()?;
    let tree = probe.root()?.tree;
    // Both parses are of the same text, so their nodes have the same ids.
    let rows: Vec<_> = rows.iter().map(|row| Node::Element(tree.node(row.id))).collect();
    let rows: Vec<_> = rows
        .into_iter()
        .filter(|row| matches!(row, Node::Element(row) if !row.parent().is_some_and(|it| it.has_name("tfoot"))))
        .collect();
    let mut fields: Vec<Field> = Vec::new();
    for heading in headings {
        let name = names::unused(&names::from_label(&heading).unwrap_or("column".into()), &fields);
        let text = Field { within: Some(Within::Column(heading)), ..Field::text(&name, Selector::itself()) };
        let link = Field { name: "url".into(), select: "a@href".parse().ok()?, kind: FieldType::Url, ..text.clone() };
        fields.push(types::infer_type(&probe, text, &rows));
        if fields.iter().all(|field| field.name != "url") && probe.values(&link, &rows).iter().all(Result::is_ok) {
            fields.push(link);
        }
    }
    Some(fields)
}
