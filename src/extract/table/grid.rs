//! A table's cells in their rows and columns, with `rowspan` and `colspan` resolved as browsers do.

use foldhash::HashMap;

use crate::model::failure::Failure;
use crate::parse::bounded::too_complex;
use crate::parse::dom;
use crate::parse::tree::NodeRef;
use crate::parse::visibility::hides_itself;

/// HTML's own limit.
const MAX_COLSPAN: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Head,
    Body,
    Foot,
}

/// One `<tr>`, with the cell that covers each of its columns.
pub struct GridRow<'a> {
    pub element: NodeRef<'a>,
    pub section: Section,
    pub cells: Vec<Option<NodeRef<'a>>>,
}

impl GridRow<'_> {
    pub fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.as_ref().map(dom::text).unwrap_or_default()).collect()
    }

    /// Whether all its cells are `<th>`, apart from empty ones such as a corner. One `<th>` before an empty cell is a
    /// label without a value.
    pub fn has_only_heading_cells(&self) -> bool {
        let mut cells = self.cells.iter().flatten();
        let headings = cells.clone().filter(|cell| cell.has_name("th")).count();
        let ends_in_a_heading = cells.clone().next_back().is_some_and(|cell| cell.has_name("th"));
        (headings > 1 || ends_in_a_heading) && cells.all(|cell| cell.has_name("th") || dom::text(cell).is_empty())
    }

    /// Whether it holds the controls that filter its table.
    pub fn has_filters(&self) -> bool {
        let is_text_box = |node: &NodeRef<'_>| node.has_name("input") && node.attr("type") != Some("checkbox");
        self.element.descendants().any(|node| node.has_name("select") || is_text_box(&node))
    }

    pub fn is_one_cell_across(&self, width: usize) -> bool {
        let ids = || self.cells.iter().map(|cell| cell.map(|cell| cell.id));
        width > 1 && self.cells.len() == width && ids().zip(ids().skip(1)).all(|(left, right)| left == right)
    }

    /// How many columns it needs. An empty cell at its end needs none, and nor does the rest of a last cell's span:
    /// writers give a note a `colspan` of 100, to be sure that it covers the table.
    fn own_width(&self) -> usize {
        let id = |column: usize| self.cells[column].map(|cell| cell.id);
        let is_empty = |cell: &NodeRef<'_>| {
            cell.has_name("td") && cell.first_element_child().is_none() && cell.text().trim().is_empty()
        };
        let needs_its_column = |&column: &usize| {
            column == 0 || id(column) != id(column - 1) && !self.cells[column].as_ref().is_none_or(is_empty)
        };
        (0..self.cells.len()).rfind(needs_its_column).map_or(0, |last| last + 1)
    }

    pub fn has_links_or_pictures(&self) -> bool {
        self.element.descendants().any(|node| node.has_attr("href") || node.has_attr("src"))
    }
}

/// A table's rows. `cells_left` is how many more places may be filled on this page, since spans can multiply them.
///
/// A hidden column is kept. Hidden cells that make some rows longer than others take no place, as in a browser.
pub fn of<'a>(table: NodeRef<'a>, cells_left: &mut usize) -> Result<Vec<GridRow<'a>>, Failure> {
    let mut grid = rows(table, true, cells_left)?;
    let has_hidden_cells = |row: &GridRow<'_>| row.cells.iter().flatten().any(hides_itself);
    let width = grid.iter().filter(|row| !has_hidden_cells(row)).map(GridRow::own_width).max().unwrap_or(0);
    if width > 1 && grid.iter().any(|row| has_hidden_cells(row) && row.cells.len() > width) {
        grid = rows(table, false, cells_left)?;
    }
    let width = grid.iter().map(GridRow::own_width).max().unwrap_or(0);
    for row in &mut grid {
        row.cells.truncate(width);
    }
    Ok(grid)
}

fn rows<'a>(table: NodeRef<'a>, with_hidden: bool, cells_left: &mut usize) -> Result<Vec<GridRow<'a>>, Failure> {
    let mut costs = HashMap::default();
    let mut grid = Vec::new();
    // A script can put rows straight into a table.
    let groups = std::iter::once(table).chain(table.children());
    for group in groups {
        let section = match group.name() {
            Some("thead") => Section::Head,
            Some("tfoot") => Section::Foot,
            _ => Section::Body,
        };
        // For each column, the cell that covers it and for how many more rows. No span leaves its group.
        let mut spans = Vec::new();
        for element in group.children().filter(|child| child.has_name("tr")) {
            let cells = place_cells(element, with_hidden, &mut spans, *cells_left);
            let mut cost = cells.len();
            // The text of a cell that spans is copied to each of its places.
            for cell in cells.iter().flatten().filter(|cell| cell.has_attr("rowspan") || cell.has_attr("colspan")) {
                cost +=
                    *costs.entry(cell.id).or_insert_with(|| cell.descendants().count() / 10 + cell.text().len() / 100);
            }
            *cells_left = cells_left.checked_sub(cost).ok_or_else(|| too_complex("its tables have too many cells"))?;
            grid.push(GridRow { element, section, cells });
        }
    }
    Ok(grid)
}

/// Puts a row's own cells between those that reach down from above. It stops once it is wider than `limit`.
fn place_cells<'a>(
    row: NodeRef<'a>,
    with_hidden: bool,
    spans: &mut Vec<(NodeRef<'a>, usize)>,
    limit: usize,
) -> Vec<Option<NodeRef<'a>>> {
    let mut column = 0;
    let cells = row.children().filter(|child| child.has_name("td") || child.has_name("th"));
    for cell in cells.filter(|cell| with_hidden || !hides_itself(cell)) {
        while spans.get(column).is_some_and(|(_, rows_left)| *rows_left > 0) {
            column += 1;
        }
        let rows = match span(&cell, "rowspan") {
            0 => usize::MAX,
            rows => rows,
        };
        let end = column + span(&cell, "colspan").clamp(1, MAX_COLSPAN);
        spans.resize(spans.len().max(end), (cell, 0));
        spans[column..end].fill((cell, rows));
        column = end;
        if column > limit {
            break;
        }
    }
    let cells = spans.iter().map(|&(cell, rows_left)| (rows_left > 0).then_some(cell)).collect();
    for (_, rows_left) in spans.iter_mut() {
        *rows_left = rows_left.saturating_sub(1);
    }
    while spans.pop_if(|(_, rows_left)| *rows_left == 0).is_some() {}
    cells
}

/// The number that an attribute starts with, or else 1.
fn span(cell: &NodeRef<'_>, name: &str) -> usize {
    let digits = cell.attr(name).and_then(|text| text.trim_start().split(|c: char| !c.is_ascii_digit()).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}
