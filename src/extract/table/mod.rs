//! Reading a `<table>` as records: one for each row, with fields that its headings name.
//!
//! `grid` puts each cell in the rows and columns that it spans. [`Tables`] then tells the rows that are headings from
//! those that are data, and finds a row's cell under a heading.

mod grid;
#[cfg(test)]
mod tests;

use foldhash::{HashMap, HashSet};

use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::text::clip;
use crate::parse::bounded::Limits;
use crate::parse::dom;
use crate::parse::tree::{NodeId, NodeRef};
use grid::{GridRow, Section};

/// The tables that a rule reads on one page.
#[derive(Default)]
pub struct Tables {
    /// The names of the columns of each table, or of each part of one that has headings of its own.
    headings: Vec<Vec<String>>,
    rows: Vec<NodeId>,
    /// For each row, the index of its table and its cell in each column.
    cells: HashMap<NodeId, (usize, Vec<Option<NodeId>>)>,
    pub omissions: Vec<Omission>,
}

impl Tables {
    /// Reads these tables. Any other element stands for the first table inside it.
    pub fn read<'a>(matches: impl Iterator<Item = NodeRef<'a>>, limits: Limits) -> Result<Self, Failure> {
        let mut tables = Self::default();
        let mut cells_left = limits.nodes();
        let mut seen = HashSet::default();
        let table_of = |it: NodeRef<'a>| std::iter::once(it).chain(it.descendants()).find(|it| it.has_name("table"));
        for table in matches.filter_map(table_of).filter(|table| seen.insert(table.id)) {
            tables.add(&grid::of(table, &mut cells_left)?);
        }
        Ok(tables)
    }

    fn add(&mut self, grid: &[GridRow<'_>]) {
        let width = grid.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let (head, body) = split_head(grid, width);
        self.headings.push(column_names(&head, width));
        let mut heading_texts: Vec<_> = head.iter().map(|row| row.texts()).collect();
        let has_plain_rows = body.iter().any(|row| !row.has_only_heading_cells());
        let mut others = Vec::new();
        for row in body {
            let texts = row.texts();
            if texts.iter().all(String::is_empty) && !row.has_links_or_pictures() {
                continue;
            }
            let is_note = row.section == Section::Foot || row.is_one_cell_across(width);
            let is_a_heading = |text: &String| !text.is_empty() && heading_texts.iter().flatten().any(|it| it == text);
            let starts_a_part = has_plain_rows && row.has_only_heading_cells() && texts.iter().any(is_a_heading);
            if is_note || heading_texts.contains(&texts) {
                others.push(dom::text(&row.element));
            } else if starts_a_part {
                others.push(dom::text(&row.element));
                self.headings.push(column_names(&[row], width));
                heading_texts = vec![texts];
            } else {
                self.rows.push(row.element.id);
                let cells = row.cells.iter().map(|cell| cell.map(|cell| cell.id)).collect();
                self.cells.insert(row.element.id, (self.headings.len() - 1, cells));
            }
        }
        self.omissions.extend(Omission::of_all(OmissionReason::TableNote, &others, |text| {
            format!("the row \"{}\" is a heading, a note or a footer of its table", clip(text, 100))
        }));
    }

    /// The rows that are data, in page order.
    pub fn rows(&self) -> &[NodeId] {
        &self.rows
    }

    /// Each heading of a row's table, with the row's cell under it.
    pub fn cells<'a>(&self, row: NodeRef<'a>) -> impl Iterator<Item = (&str, Option<NodeRef<'a>>)> {
        self.cells.get(&row.id).into_iter().flat_map(move |(table, cells)| {
            let cell = move |column: usize| Some(row.tree.node((*cells.get(column)?)?));
            self.headings[*table].iter().enumerate().map(move |(column, heading)| (heading.as_str(), cell(column)))
        })
    }

    /// A row's cell under a heading. The error says why there is none.
    pub fn cell<'a>(&self, row: NodeRef<'a>, wanted: &str) -> Result<NodeRef<'a>, String> {
        if let Some((heading, cell)) = self.cells(row).find(|(heading, _)| is_heading_of(wanted, heading)) {
            return cell.ok_or_else(|| format!("the row has no cell under \"{heading}\""));
        }
        let headings: Vec<_> = self.cells(row).map(|(heading, _)| format!("\"{heading}\"")).collect();
        Err(format!("the table has no column \"{wanted}\"; it has {}", clip(&headings.join(", "), 300)))
    }
}

/// Whether a rule's name for a column means this heading. Case does not count, since styles often change it.
pub fn is_heading_of(wanted: &str, heading: &str) -> bool {
    wanted.trim().chars().flat_map(char::to_lowercase).eq(heading.chars().flat_map(char::to_lowercase))
}

/// Splits a table's rows into those of its headings, and the rest.
fn split_head<'g, 'a>(grid: &'g [GridRow<'a>], width: usize) -> (Vec<&'g GridRow<'a>>, Vec<&'g GridRow<'a>>) {
    if grid.iter().any(|row| row.section == Section::Head) {
        return grid.iter().partition(|row| row.section == Section::Head);
    }
    let is_at_top = |row: &&GridRow<'_>| row.has_only_heading_cells() || row.is_one_cell_across(width);
    let mut top = grid.iter().take_while(is_at_top).count();
    // A title across the table is no heading, and nor is a row of data that is all `<th>`.
    top = grid[..top].iter().rposition(GridRow::has_only_heading_cells).map_or(0, |last| last + 1);
    if top == grid.len() {
        top = top.min(1);
    }
    (grid[..top].iter().collect(), grid[top..].iter().collect())
}

/// The name of each column: the headings above it, from the top down, or else its number.
fn column_names(head: &[&GridRow<'_>], width: usize) -> Vec<String> {
    let names_nothing = |row: &GridRow<'_>| head.len() > 1 && (row.is_one_cell_across(width) || row.has_filters());
    let rows: Vec<_> = head.iter().filter(|row| !names_nothing(row)).map(|row| row.texts()).collect();
    let name = |column: usize| {
        let mut words: Vec<_> = rows.iter().filter_map(|row| row.get(column)).map(String::as_str).collect();
        words.retain(|text| !text.is_empty());
        words.dedup();
        if words.is_empty() { format!("column_{}", column + 1) } else { words.join(" ") }
    };
    let mut names: Vec<_> = (0..width).map(name).collect();
    make_distinct(&mut names);
    names
}

/// Numbers each name that an earlier one has taken, as in `Price`, `Price_2`.
fn make_distinct(names: &mut [String]) {
    let mut uses: HashMap<String, usize> = HashMap::default();
    let written: HashSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
    for name in names {
        let count = uses.entry(name.to_lowercase()).or_default();
        *count += 1;
        if *count > 1 {
            while written.contains(&format!("{name}_{count}").to_lowercase()) {
                *count += 1;
            }
            *name = format!("{name}_{count}");
        }
    }
}
