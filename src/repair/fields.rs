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
    let mended = match (&field.each, &field.within) {
        (Some(each), _) => with_other_rows(field, each, &unchanged, pages)?,
        (None, Some(Within::Column(heading))) => {
            best_proven(in_other_columns(field, heading, pages), &unchanged, pages)?
        }
        (None, _) => None,
    };
    mended.map_or_else(|| search.run().map(|select| Field { select, ..field.clone() }), Ok)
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

/// The field with the selector that finds its known rows, and with the fields of those rows mended.
fn with_other_rows(
    field: &Field,
    each: &Each,
    unchanged: &FieldTrial,
    pages: &[PageItems<'_>],
) -> Result<Option<Field>, String> {
    let known = KnownRows::of(field, each, pages);
    let selectors = rows::selectors(&known);
    let with_rows = |select: &Selector, each: Each| Field { select: select.clone(), each: Some(each), ..field.clone() };
    let mut candidates = Vec::new();
    let mut outermost_failure = None;
    for (select, rows) in rows::candidates(&known, &selectors) {
        match mend_nested(each, &rows) {
            Ok(each) => candidates.push(with_rows(&select, each)),
            Err(why) => outermost_failure = Some(format!("in its rows {select}, {why}")),
        }
    }
    if let Some(mended) = best_proven(candidates, unchanged, pages)? {
        return Ok(Some(mended));
    }

    // Rows cannot be told one by one where an element holds several entries, or where some row is a heading.
    let forms = [Some(each.clone()), as_description_list(each)];
    let untouched =
        selectors.iter().flat_map(|select| forms.iter().flatten().map(|each| with_rows(select, each.clone())));
    match (best_proven(untouched.collect(), unchanged, pages)?, outermost_failure) {
        (None, Some(why)) if !unchanged.is_valid => Err(why),
        (mended, _) => Ok(mended),
    }
}

fn mend_nested(each: &Each, rows: &[PageItems<'_>]) -> Result<Each, String> {
    let mut each = each.clone();
    for nested in each.fields_mut() {
        // A blank is null in a row. The trial of the whole field notices if one that is required is missing.
        let optional = Field { is_required: false, ..nested.clone() };
        let mended = mend(&optional, rows).map_err(|why| format!("`{}`: {why}", nested.name))?;
        *nested = Field { is_required: nested.is_required, ..mended };
    }
    Ok(each)
}

/// A map's fields as they would be for a `<dl>`.
fn as_description_list(each: &Each) -> Option<Each> {
    let Each::Entry(pair) = each else { return None };
    let [key, value] = pair.as_ref().clone();
    let pair = [Field { select: "dt".parse().ok()?, ..key }, Field { select: "dd".parse().ok()?, ..value }];
    Some(Each::Entry(pair.into()))
}
