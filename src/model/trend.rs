//! Comparing a job with its source's last verified job, to notice a drop in records, pages or filled fields.

use serde_json::Value;

use super::allowance::Allowance;
use super::finding::{Finding, FindingCode};
use super::text::clip;
use super::units::{count, counted};

const ENOUGH_RECORDS_TO_COMPARE: u64 = 10;
const ENOUGH_USUAL_VALUES: u64 = 3;

/// A listing that had more pages in the last verified job, and now stops on a full one.
#[derive(Clone, Debug)]
pub struct ShortListing {
    /// Its last page.
    pub url: String,
    pub pages: u32,
    pub earlier_pages: u32,
}

/// An optional field that is null in every record, and how the last verified job filled it.
#[derive(Clone, Debug)]
pub struct EmptyField {
    pub name: String,
    pub records: u64,
    pub earlier_filled: u64,
    pub earlier_records: u64,
}

impl EmptyField {
    /// Whether the field is too empty for chance. At the earlier rate ten records would have a value, or three if most
    /// records had one.
    pub fn is_dropped(&self) -> bool {
        let expected = self.earlier_filled.saturating_mul(self.records) / self.earlier_records.max(1);
        let was_usual = self.earlier_filled * 2 > self.earlier_records;
        let enough = if was_usual { ENOUGH_USUAL_VALUES } else { ENOUGH_RECORDS_TO_COMPARE };
        expected.min(self.earlier_filled) >= enough
    }
}

/// Whether a field is filled: it is not null, nor a list of nulls.
pub fn has_value(value: &Value) -> bool {
    value.as_array().map_or(!value.is_null(), |values| values.iter().any(has_value))
}

/// Whether a count has fallen further than `max_drop` allows.
pub fn has_dropped(previous: u64, current: u64, max_drop: Allowance) -> bool {
    previous >= ENOUGH_RECORDS_TO_COMPARE && previous.saturating_sub(current) > max_drop.of(previous)
}

/// How this job compares with the source's last verified one.
#[derive(Clone, Debug, Default)]
pub struct Trend {
    /// The records of that job, and those of this one that can be compared with them.
    pub records: Option<(u64, u64)>,
    pub short_listing: Option<ShortListing>,
    pub empty_fields: Vec<EmptyField>,
}

impl Trend {
    /// One finding for each drop that is too large.
    pub fn judge(&self, max_drop: Allowance) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut report = |code, what: String| {
            findings.push(Finding { code, message: format!("{what}; if the site really has changed, add --accept") });
        };
        if let Some((previous, current)) = self.records
            && has_dropped(previous, current, max_drop)
        {
            let records = counted(current, "record");
            let previous = count(previous);
            report(
                FindingCode::RecordsDropped,
                format!("{records}, down from {previous}, which is a larger drop than max_drop of {max_drop} allows"),
            );
        } else if let Some(ShortListing { url, pages, earlier_pages }) = &self.short_listing {
            let url = clip(url, 200);
            let pages = counted((*pages).into(), "page");
            let what = format!(
                "a listing had {earlier_pages} pages, but now ends after {pages} at {url}, which is full, so \
                         its `next` may no longer match"
            );
            report(FindingCode::PagesDropped, what);
        }
        for field in self.empty_fields.iter().filter(|field| field.is_dropped()) {
            let what = format!(
                "field `{}` is null in all {}, and the last verified job filled {} of {}, so its selector may no \
                 longer match",
                field.name,
                counted(field.records, "record"),
                count(field.earlier_filled),
                count(field.earlier_records)
            );
            report(FindingCode::FieldDropped, what);
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_field_is_dropped_unless_chance_explains_it() {
        for (earlier_filled, earlier_records, records, is_dropped) in [
            (50, 50, 50, true),
            (10, 500, 500, true),
            (4, 5, 5, true),
            (2, 50, 50, false),
            (1, 1, 1, false),
            (40, 100, 3, false),
        ] {
            let field = EmptyField { name: String::new(), records, earlier_filled, earlier_records };
            assert_eq!(field.is_dropped(), is_dropped, "{field:?}");
        }
    }
}
