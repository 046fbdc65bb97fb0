//! Finding the selector that gives a field's known values again.

use foldhash::HashSet;
use serde_json::Value;

use super::items::{MIN_KNOWN, PageItems};
use super::json_prices;
use super::places::{self, Place};
use crate::extract::{Node, is_former_price, is_labelled_as_former, is_named_as_current, names_a_former_price};
use crate::model::request_data::Object;
use crate::model::text::clip;
use crate::model::trend::has_value;
use crate::parse::tree::NodeRef;
use crate::parse::{dom, number};
use crate::propose::lists::overlap;
use crate::propose::names;
use crate::propose::selectors::{self, Candidate};
use crate::source::{Field, Selector, Take};

/// The share of known values, in percent, that a new selector must give. The others may really have changed.
pub const MIN_AGREEMENT: usize = 90;
/// From how many items selectors are derived.
pub const SAMPLES: usize = 4;
pub const MAX_SELECTORS: usize = 250;

/// One field, and the items in which it is sought.
pub struct Search<'a> {
    pub field: &'a Field,
    pub pages: &'a [PageItems<'a>],
}

/// One item, with its page and the field's known value in it.
struct Row<'a> {
    page: &'a PageItems<'a>,
    /// What the field's selector is applied to, if the item has that.
    scope: Option<Node<'a>>,
    record: Option<&'a Object>,
    known: Option<&'a Value>,
}

/// What one selector gives.
struct Outcome {
    selector: Selector,
    values: Vec<Result<Value, String>>,
    /// The rows whose known value it does not give.
    misses: Vec<usize>,
}

/// What a field gives as it is.
pub struct FieldTrial {
    pub values: Vec<Result<Value, String>>,
    /// How many known values it does not give.
    pub misses: usize,
    /// Whether it can be read in every item.
    pub is_valid: bool,
    pub is_proven: bool,
}

impl<'a> Search<'a> {
    pub fn trial(&self) -> FieldTrial {
        let rows = self.rows();
        let outcome = self.outcome(self.field.select.clone(), &rows);
        let is_valid = self.is_valid(&outcome, &rows);
        let is_proven = self.is_proven(&outcome, &rows);
        FieldTrial { misses: outcome.misses.len(), values: outcome.values, is_valid, is_proven }
    }

    /// The field's selector, which is the old one if that still works. The error says why there is none.
    pub fn run(&self) -> Result<Selector, String> {
        let rows = self.rows();
        let old = self.outcome(self.field.select.clone(), &rows);
        let compared = rows.iter().filter(|row| row.known.is_some()).count();
        let is_old_valid = self.is_valid(&old, &rows);
        if is_old_valid && old.misses.is_empty() {
            return Ok(old.selector);
        }
        let mut outcomes = self.outcomes(&rows);
        let most_given = outcomes.iter().map(|outcome| compared - outcome.misses.len()).max().unwrap_or(0);
        outcomes.retain(|outcome| self.is_valid(outcome, &rows));
        let fewest = outcomes.iter().map(|outcome| outcome.misses.len()).min().unwrap_or(usize::MAX);
        let gives_values = old.values.iter().flatten().any(has_value);
        let may_have_changed = !self.field.is_watched || old.misses.len() * 2 <= compared;
        if is_old_valid && gives_values && may_have_changed && old.misses.len() <= fewest {
            return Ok(old.selector);
        }
        outcomes.retain(|outcome| outcome.misses.len() == fewest);
        let Some((best, others)) = outcomes.split_first().filter(|(best, _)| self.is_proven(best, &rows)) else {
            return Err(self.explain_failure(&rows, most_given));
        };
        match others.iter().find(|other| self.are_rivals(best, other, &rows)) {
            Some(rival) => Err(format!(
                "{} and {} both give its known values, and differ on other items",
                best.selector, rival.selector
            )),
            None => Ok(best.selector.clone()),
        }
    }

    fn rows(&self) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for page in self.pages {
            for (scope, &record) in page.scopes(self.field).into_iter().zip(&page.known) {
                let known = record.and_then(|record| record.get(&self.field.name));
                rows.push(Row { page, scope, record, known });
            }
        }
        rows
    }

    fn outcome(&self, selector: Selector, rows: &[Row<'_>]) -> Outcome {
        let field = Field { select: selector.clone(), ..self.field.clone() };
        let values: Vec<_> = self.pages.iter().flat_map(|page| page.probe.values(&field, &page.nodes)).collect();
        let is_a_miss = |index: &usize| rows[*index].known.is_some_and(|known| values[*index].as_ref() != Ok(known));
        Outcome { selector, misses: (0..rows.len()).filter(is_a_miss).collect(), values }
    }

    fn is_valid(&self, outcome: &Outcome, rows: &[Row<'a>]) -> bool {
        outcome.values.iter().all(Result::is_ok) && !self.reads_a_former_price(outcome, rows)
    }

    /// The places in an item that give its known value, or one of those in its known list.
    fn places(&self, row: &Row<'a>) -> Vec<Place<'a>> {
        let Some(scope) = row.scope.as_ref().filter(|_| self.field.each.is_none()) else { return Vec::new() };
        let Some(known) = row.known.filter(|known| has_value(known)) else { return Vec::new() };
        let is_long = known.as_str().is_some_and(|text| text.len() > 100);
        let is_wanted = |value: &Value| value == known || known.as_array().is_some_and(|all| all.contains(value));
        places::find(row.page.probe, self.field, scope, is_long, is_wanted)
    }

    fn selectors(&self, rows: impl Iterator<Item = usize>, all: &[Row<'a>]) -> Vec<Candidate> {
        let of_row = |row: &Row<'a>| {
            let Some(scope) = &row.scope else { return Vec::new() };
            self.places(row).iter().take(8).flat_map(|place| place.selectors(scope, self.field)).collect()
        };
        let rows = rows.map(|index| &all[index]).filter(|row| row.known.is_some_and(has_value)).take(5 * SAMPLES);
        let found = rows.map(of_row).filter(|found| !found.is_empty()).take(SAMPLES);
        selectors::ranked(found.flatten().collect())
    }

    /// What each selector gives that leads to a known value, cheapest first.
    fn outcomes(&self, rows: &[Row<'a>]) -> Vec<Outcome> {
        let try_all = |candidates: &[Candidate]| -> Vec<_> {
            candidates
                .iter()
                .take(MAX_SELECTORS)
                .filter_map(Candidate::parse)
                .map(|it| self.outcome(it, rows))
                .collect()
        };
        let mut outcomes = try_all(&self.selectors(0..rows.len(), rows));
        // Some items may have the value elsewhere, as those on sale often have their price.
        let Some(best) = outcomes.iter().min_by_key(|outcome| outcome.misses.len()) else { return outcomes };
        let mut more = self.selectors(best.misses.iter().copied(), rows);
        let can_be_joined =
            |css: &str| !css.contains(['@', '$']) && !css.contains("::") && !css.starts_with('>') && css != ".";
        let joined = more.iter().filter(|it| can_be_joined(&it.css) && can_be_joined(best.selector.as_str())).take(10);
        more.extend(
            joined
                .map(|it| Candidate::new(format!("{}, {}", best.selector.as_str(), it.css), it.cost))
                .collect::<Vec<_>>(),
        );
        outcomes.extend(try_all(&more));
        outcomes
    }

    /// Whether it gives enough known values, and misses only those that have left their items.
    fn is_proven(&self, outcome: &Outcome, rows: &[Row<'a>]) -> bool {
        let filled = |index: &usize| rows[*index].known.is_some_and(has_value);
        let compared = rows.iter().filter(|row| row.known.is_some()).count();
        let with_values = (0..rows.len()).filter(filled).count();
        let missed = outcome.misses.iter().filter(|index| filled(index)).count();
        let is_still_there = |index: &usize| {
            let row = &rows[*index];
            if self.field.each.is_some() {
                return shows_a_lost_text(row, outcome.values[*index].as_ref().unwrap_or(&Value::Null));
            }
            self.places(row).iter().any(|place| !place.element.is_some_and(|it| self.is_former(it, row)))
        };
        (with_values - missed >= MIN_KNOWN || with_values > 0 && outcome.misses.is_empty())
            && missed * 100 <= with_values * (100 - MIN_AGREEMENT)
            && outcome.misses.len() * 100 <= compared * (100 - MIN_AGREEMENT)
            && !outcome.misses.iter().any(is_still_there)
            && !self.may_be_chance(outcome, rows)
    }

    /// Whether the known values are all one number or one short word, and the selector's name says nothing for it.
    fn may_be_chance(&self, outcome: &Outcome, rows: &[Row<'a>]) -> bool {
        let known: HashSet<_> = rows.iter().filter_map(|row| row.known).collect();
        let is_telling =
            |value: &&Value| value.as_str().is_some_and(|text| text.chars().filter(|c| c.is_alphabetic()).count() > 3);
        let own_words = names::words(&format!("{} {}", self.field.name, self.field.select.as_str()));
        let is_named_alike =
            names::words(outcome.selector.as_str()).iter().any(|word| word.len() > 2 && own_words.contains(word));
        known.len() == 1 && !known.iter().any(is_telling) && !is_named_alike
    }

    /// The element that gives a field's value. Matches that have nothing to give are passed over.
    fn first_match(selector: &Selector, row: &Row<'a>) -> Option<NodeRef<'a>> {
        let Some(Node::Element(scope)) = row.scope else { return None };
        let matches = row.page.probe.visible(scope, selector);
        let has_value = |it: &&NodeRef<'_>| match selector.attribute() {
            Some(name) => it.has_attr(name),
            None => !it.text().trim().is_empty(),
        };
        matches.iter().find(has_value).or(matches.first()).copied()
    }

    /// Whether an element shows a price that no longer applies, and the field is not for such prices.
    fn is_former(&self, element: NodeRef<'_>, row: &Row<'_>) -> bool {
        let Some(Node::Element(scope)) = row.scope else { return false };
        let is_for_one = names_a_former_price(&self.field.name) || names_a_former_price(self.field.select.as_str());
        let around = std::iter::once(element).chain(element.ancestors().take_while(|it| it.id != scope.id).take(3));
        // A wrapper whose only text is such a price is one too.
        let inner =
            element.descendants().take(5).filter(|it| it.is_element() && it.text().trim() == element.text().trim());
        !is_for_one
            && (around.chain(inner).any(is_former_price)
                || is_labelled_as_former(element)
                || Self::is_undercut(element, scope, row))
    }

    /// Whether a lower amount beside an element is named as the one that applies, and is no known value of the item.
    fn is_undercut(element: NodeRef<'_>, scope: NodeRef<'_>, row: &Row<'_>) -> bool {
        let amount = |it: NodeRef<'_>| {
            let text = dom::start_of_text(&it, 8, 30);
            number::read(&text, &number::Hints::default())
                .ok()
                .filter(|_| number::currency_of(&text).is_some())?
                .as_f64()
        };
        let Some(own) = amount(element) else { return false };
        let is_known = |lower: f64| row.record.iter().flat_map(|it| it.values()).any(|it| it.as_f64() == Some(lower));
        let around = element.ancestors().take_while(|it| Some(it.id) != scope.parent().map(|it| it.id)).take(3).last();
        let mut beside = around
            .into_iter()
            .flat_map(|it| it.descendants())
            .take(200)
            .filter(|it| it.is_element() && !overlap(*it, element));
        beside.any(|it| amount(it).is_some_and(|lower| lower < own && !is_known(lower)) && is_named_as_current(it))
    }

    fn reads_a_former_price(&self, outcome: &Outcome, rows: &[Row<'a>]) -> bool {
        let is_an_amount =
            |value: &Value| value.is_number() || value.as_str().is_some_and(|it| number::currency_of(it).is_some());
        let is_new_path = outcome.selector != self.field.select;
        let is_for_one = names_a_former_price(&self.field.name) || names_a_former_price(self.field.select.as_str());
        let is_former = |row: &Row<'a>, amount: &Value| match row.scope {
            Some(Node::Json(item)) => {
                is_new_path
                    && !is_for_one
                    && json_prices::is_former(item, outcome.selector.as_str(), amount, row.record)
            }
            _ => Self::first_match(&outcome.selector, row).is_some_and(|element| self.is_former(element, row)),
        };
        let has_a_former = |(row, value): (&Row<'a>, &Result<Value, String>)| {
            value.as_ref().is_ok_and(|value| is_an_amount(value) && is_former(row, value))
        };
        rows.iter().zip(&outcome.values).any(has_a_former)
    }

    /// Whether two selectors read different places of the known items, and give different values somewhere.
    fn are_rivals(&self, one: &Outcome, other: &Outcome, rows: &[Row<'a>]) -> bool {
        let values = one.values.iter().flatten().zip(other.values.iter().flatten());
        let is_elsewhere = |row: &Row<'a>| {
            let elements = Self::first_match(&one.selector, row).zip(Self::first_match(&other.selector, row));
            elements.is_some_and(|(a, b)| !overlap(a, b))
        };
        let takes_text = other.selector.take == Take::Match || self.field.select.take != Take::Match;
        values.into_iter().any(|(a, b)| a != b && has_value(a) && has_value(b))
            && (one.selector.is_json() || takes_text && rows.iter().filter(|row| row.known.is_some()).any(is_elsewhere))
    }

    fn explain_failure(&self, rows: &[Row<'a>], most_given: usize) -> String {
        let Some(row) = rows.iter().find(|row| row.known.is_some_and(has_value)) else {
            return "none of the known items that are on these pages has a value for it, so a new selector cannot be proved".into();
        };
        let compared = rows.iter().filter(|row| row.known.is_some()).count();
        let places = self.places(row);
        let example = clip(&row.known.map(Value::to_string).unwrap_or_default(), 60).into_owned();
        if self.field.each.is_some() {
            format!("no selectors give all of its known rows, such as {example}")
        } else if !places.is_empty() && places.iter().all(|it| it.element.is_some_and(|it| self.is_former(it, row))) {
            format!("its known values, such as {example}, are now shown only as former prices")
        } else if most_given == compared {
            "its known values are there, but no selector for them is certain and holds for every item".into()
        } else if most_given * 2 > compared {
            format!("the best selector gives only {most_given} of its {compared} known values")
        } else {
            format!("its known values, such as {example}, are no longer in their items")
        }
    }
}

/// Whether an item still shows some text of its known rows that is in none of the `found` ones.
fn shows_a_lost_text(row: &Row<'_>, found: &Value) -> bool {
    let shown = match &row.scope {
        Some(Node::Json(item)) => item.to_string(),
        scope => scope.as_ref().and_then(Node::text).unwrap_or_default(),
    };
    let found = texts_in(found);
    let known = row.known.map(texts_in).unwrap_or_default();
    known.iter().any(|text| !found.iter().any(|other| other.contains(text)) && shown.contains(text))
}

/// The keys and the texts in a value, without those that are so short that they may be anywhere by chance.
fn texts_in(value: &Value) -> Vec<&str> {
    let mut texts: Vec<_> = match value {
        Value::String(text) => vec![text.as_str()],
        Value::Array(values) => values.iter().flat_map(texts_in).collect(),
        Value::Object(members) => {
            members.keys().map(String::as_str).chain(members.values().flat_map(texts_in)).collect()
        }
        _ => Vec::new(),
    };
    texts.retain(|text| text.len() > 2);
    texts
}
