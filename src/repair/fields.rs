//! Mending one field: its selector, the heading of its column, or its rows and their own fields.

use super::items::PageItems;
use super::rows::{self, KnownRows};
use super::search::{FieldTrial, Search};
use crate::extract::{is_heading_of, names_a_former_price};
use crate::source::{Each, Field, Selector, Within};

const MAX_HEADINGS: usize = 50;

/// The field as it must be to give its known values on these pages. The error says why it cannot be mended.
pub fn mend(field: &Field, pages: &[PageItems<'_>]) -> Result<Field, String> {
    let search = Search { field, pages };
    let unchanged = search.trial();
    if unchanged.is_valid && unchanged.misses == 0 {
        return Ok(field.clone());
    }
    let candidates = match (&field.each, &field.within) {
        (Some(each), _) => with_other_rows(field, each, pages),
        (None, Some(Within::Column(heading))) => in_other_columns(field, heading, pages),
        (None, _) => Vec::new(),
    };
    match best_proven(candidates, &unchanged, pages)? {
        Some(mended) => Ok(mended),
        None => search.run().map(|select| Field { select, ..field.clone() }),
    }
}

/// The first candidate that gives the most known values, if that beats the old field. It is an error if it has a rival.
fn best_proven(
    candidates: Vec<Field>,
    unchanged: &FieldTrial,
    pages: &[PageItems<'_>],
) -> Result<Option<Field>, String> {
    let mut proven = Vec::new();
    for field in candidates {
        let trial = Search { field: &field, pages }.trial();
        if trial.is_valid && trial.is_proven && (!unchanged.is_valid || trial.misses < unchanged.misses) {
            proven.push((field, trial));
        }
    }
    let Some((best, best_trial)) = proven.iter().min_by_key(|(_, trial)| trial.misses) else { return Ok(None) };
    let is_a_rival = |trial: &FieldTrial| trial.misses == best_trial.misses && trial.values != best_trial.values;
    if let Some((rival, _)) = proven.iter().find(|(_, trial)| is_a_rival(trial)) {
        let [best, rival] = [best, rival].map(place_of);
        return Err(format!("{best} and {rival} both give its known values, and differ on other items"));
    }
    Ok(Some(best.clone()))
}

fn place_of(field: &Field) -> String {
    match &field.within {
        Some(Within::Column(heading)) => format!("the column \"{heading}\""),
        _ => field.select.to_string(),
    }
}

/// The field under each heading that the table has now, if its own has gone.
fn in_other_columns(field: &Field, old: &str, pages: &[PageItems<'_>]) -> Vec<Field> {
    let Some((page, row)) = pages.iter().find_map(|page| Some((page, page.nodes.first()?))) else { return Vec::new() };
    let mut headings: Vec<_> = page.probe.cells(row).into_iter().map(|(heading, _)| heading).collect();
    if headings.iter().any(|heading| is_heading_of(old, heading)) {
        return Vec::new();
    }
    if !names_a_former_price(old) && !names_a_former_price(&field.name) {
        headings.retain(|heading| !names_a_former_price(heading));
    }
    let under = |heading: &str| {
        let moved = Field { within: Some(Within::Column(heading.into())), ..field.clone() };
        let select = Search { field: &moved, pages }.run().ok()?;
        Some(Field { select, ..moved })
    };
    headings.into_iter().take(MAX_HEADINGS).filter_map(under).collect()
}

/// The field with each selector that finds its known rows, and with the fields of those rows mended.
fn with_other_rows(field: &Field, each: &Each, pages: &[PageItems<'_>]) -> Vec<Field> {
    let known = KnownRows::of(field, each, pages);
    let with_rows = |(select, rows): (Selector, Vec<PageItems<'_>>)| {
        let mut each = each.clone();
        for nested in each.fields_mut() {
            // A blank is null in a row. The trial of the whole field notices if one that is required is missing.
            let mended = mend(&Field { is_required: false, ..nested.clone() }, &rows).ok()?;
            *nested = Field { is_required: nested.is_required, ..mended };
        }
        Some(Field { select, each: Some(each), ..field.clone() })
    };
    rows::candidates(&known).into_iter().filter_map(with_rows).collect()
}
