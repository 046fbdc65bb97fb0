//! A table's cells in their rows and columns, with `rowspan` and `colspan` resolved as browsers do.

use crate::model::failure::Failure;
use crate::parse::bounded::too_complex;
use crate::parse::dom;
use crate::parse::tree::NodeRef;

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

    /// Whether all its cells are `<th>`, apart from empty ones such as a corner.
    pub fn has_only_heading_cells(&self) -> bool {
        let mut cells = self.cells.iter().flatten();
        cells.clone().any(|cell| cell.has_name("th"))
            && cells.all(|cell| cell.has_name("th") || dom::text(cell).is_empty())
    }

    pub fn is_one_cell_across(&self, width: usize) -> bool {
        let ids = || self.cells.iter().map(|cell| cell.map(|cell| cell.id));
        width > 1 && self.cells.len() == width && ids().zip(ids().skip(1)).all(|(left, right)| left == right)
    }

    pub fn has_links_or_pictures(&self) -> bool {
        self.element.descendants().any(|node| node.has_attr("href") || node.has_attr("src"))
    }
}

/// A table's rows. `cells_left` is how many more places may be filled on this page, since spans can multiply them.
pub fn of<'a>(table: NodeRef<'a>, cells_left: &mut usize) -> Result<Vec<GridRow<'a>>, Failure> {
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
            let cells = place_cells(element, &mut spans, *cells_left);
            *cells_left =
                cells_left.checked_sub(cells.len()).ok_or_else(|| too_complex("its tables have too many cells"))?;
            grid.push(GridRow { element, section, cells });
        }
    }
    // Writers give a note a `colspan` of 100, to be sure that it covers the table.
    let starts_a_cell = |row: &GridRow<'_>, column: usize| {
        let id = |column: usize| row.cells[column].map(|cell| cell.id);
        column == 0 || id(column) != id(column - 1)
    };
    let own_width =
        |row: &GridRow<'_>| (0..row.cells.len()).rfind(|&at| starts_a_cell(row, at)).map_or(0, |last| last + 1);
    let width = grid.iter().map(own_width).max().unwrap_or(0);
    for row in &mut grid {
        row.cells.truncate(width);
    }
    Ok(grid)
}

/// Puts a row's own cells between those that reach down from above. It stops once it is wider than `limit`.
fn place_cells<'a>(row: NodeRef<'a>, spans: &mut Vec<(NodeRef<'a>, usize)>, limit: usize) -> Vec<Option<NodeRef<'a>>> {
    let mut column = 0;
    for cell in row.children().filter(|child| child.has_name("td") || child.has_name("th")) {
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
