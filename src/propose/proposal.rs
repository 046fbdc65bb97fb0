//! A proposed rule, and mending it until it passes on the pages at hand.

use super::{checks, lists};
use crate::extract::{Node, Position, SamplePage, Trial};
use crate::model::failure::Reason;
use crate::model::omission::OmissionReason;
use crate::model::request_data::Object;
use crate::model::units::counted;
use crate::source::{Field, FieldType, Next, Rule, Source};

const GUESSED_PARAMETER: &str =
    "The `param` of `next` is only the usual name; check it against the API's documentation.";

/// What holdfast has to say of a page.
#[derive(Default)]
pub struct Proposal {
    /// It passes on the page.
    pub rule: Option<Rule>,
    /// What it gives there.
    pub trial: Trial,
    /// The selectors of other lists, each with a description.
    pub runners_up: Vec<(String, String)>,
    /// What the user must know, since the job would lack something otherwise.
    pub warnings: Vec<String>,
    /// What the user may like to know.
    pub tips: Vec<String>,
}

impl Proposal {
    /// Takes a rule, if it passes on the page or can be made to.
    pub(super) fn adopt(&mut self, mut rule: Rule, page: &SamplePage, source: &Source) -> bool {
        rule.name = if rule.is_listing() { "listing" } else { "page" }.into();
        if rule.is_listing() && rule.key.is_empty() {
            choose_key(&mut rule, page, source);
        }
        let mut warnings = Vec::new();
        loop {
            let trial = page.try_rule(source, &rule);
            if trial.problem().is_none() {
                self.trial = trial;
                self.rule = Some(rule);
                self.warnings.append(&mut warnings);
                return true;
            }
            let hides = |loss| matches!(loss, OmissionReason::HiddenItem | OmissionReason::HiddenValue);
            if rule.hidden.is_none() && trial.losses.iter().any(|it| hides(it.loss)) {
                rule.hidden = Some(false);
                warnings.push(
                    "The page hides some items or values. `hidden = false` leaves them out, and true reads them."
                        .into(),
                );
            } else if !loosen(&mut rule, page, source) && rule.total.take().is_none() {
                if rule.next.take().is_none() {
                    return false;
                }
                warnings.push(format!("No `next` is proposed, since {}.", trial.problem().unwrap_or("")));
            }
        }
    }

    /// Tries the rule on the listing's second page, and loosens the fields that do not hold there.
    pub fn try_second_page(&mut self, page: &SamplePage, source: &Source) {
        let Some(rule) = &mut self.rule else { return };
        // By itself, a later page cannot account for the whole listing.
        let mut alone = Rule { next: None, total: None, ..rule.clone() };
        let mut trial = page.try_rule(source, &alone);
        if trial.failure.is_some() && loosen(&mut alone, page, source) {
            trial = page.try_rule(source, &alone);
        }
        let is_new = |record: &Object| !self.trial.records.contains(record);
        let url = &page.url;
        match trial.problem() {
            Some(problem) => self.warnings.push(format!("The rule fails on the second page, {url}: {problem}.")),
            None if rule.is_listing() && !trial.records.iter().any(is_new) => {
                self.warnings
                    .push(format!("The second page, {url}, has the records of the first, so `next` needs mending."));
            }
            None => {
                for (before, after) in rule.fields.iter().zip(&alone.fields).filter(|(a, b)| a.kind != b.kind) {
                    let kind = serde_json::json!(before.kind);
                    self.warnings.push(format!(
                        "Field `{}` is text, since the second page has values that are no {kind}.",
                        after.name
                    ));
                }
                rule.key = alone.key;
                rule.fields = alone.fields;
                self.warnings.retain(|warning| warning != GUESSED_PARAMETER);
                self.tips.push(format!(
                    "It passes on the second page too, with {}.",
                    counted(trial.records.len() as u64, "record")
                ));
            }
        }
    }

    /// Adds the warnings that go with a way of paging.
    pub(super) fn warn_of_paging(&mut self, page: &SamplePage) {
        let is_later = Position::of(page.url.as_url()).is_some_and(|it| !it.is_first() && !it.is_ambiguous);
        if is_later && self.rule.as_ref().is_some_and(Rule::is_listing) {
            self.warnings
                .push("This is not the listing's first page. To get all of it, put that one in `start`.".into());
        }
        match self.rule.as_ref().and_then(|rule| rule.next.as_ref()) {
            Some(Next::Click(_)) => {
                self.tips.push("The next page is reached by a script, so the rule needs a browser.".into());
            }
            Some(Next::Cursor { .. } | Next::Counter { .. }) => self.warnings.push(GUESSED_PARAMETER.into()),
            _ => {}
        }
    }
}

fn choose_key(rule: &mut Rule, page: &SamplePage, source: &Source) {
    let by_all = Rule { key: rule.fields.iter().map(|field| field.name.clone()).collect(), ..rule.clone() };
    rule.key = checks::key(&rule.fields, &page.try_rule(source, &by_all).records).into_iter().collect();
    // A link beside the title may lead to something that items share, such as their author.
    if rule.key == ["url"] && !links_to_its_own_page(rule, page, source) {
        let is_a_name = |field: &&Field| field.kind == FieldType::Text && field.is_required && !field.is_list;
        rule.key.extend(rule.fields.iter().find(is_a_name).map(|field| field.name.clone()));
    }
    // A field called `url` would be the key by default.
    if rule.key.is_empty()
        && let Some(field) = rule.fields.iter_mut().find(|field| field.name == "url")
    {
        field.name = "link".into();
    }
}

/// Whether the first item's `url` is the link of its title, of its picture or of all of it.
fn links_to_its_own_page(rule: &Rule, page: &SamplePage, source: &Source) -> bool {
    let Some(items) = rule.items.as_ref().filter(|items| items.is_html() && !rule.is_table()) else { return true };
    let Ok(probe) = page.probe(source, rule) else { return false };
    let Some(&Node::Element(item)) = probe.items(items).first() else { return false };
    let element =
        |name: &str| probe.visible(item, &rule.fields.iter().find(|it| it.name == name)?.select).first().copied();
    let Some(link) = element("url") else { return false };
    link.id == item.id || ["title", "image"].into_iter().filter_map(element).any(|part| lists::overlap(link, part))
}

/// Makes the fields that fail on a page ask for less: optional if that is enough, and else text. Tells whether any did.
fn loosen(rule: &mut Rule, page: &SamplePage, source: &Source) -> bool {
    let mut has_changed = false;
    for index in 0..rule.fields.len() {
        let field = rule.fields[index].clone();
        let passes = |field: &Field| {
            let alone =
                Rule { fields: vec![Field { name: "x".into(), ..field.clone() }], key: Vec::new(), ..rule.clone() };
            page.try_rule(source, &alone).failure.is_none_or(|failure| failure.reason != Reason::InvalidRecord)
        };
        if passes(&field) {
            continue;
        }
        let text = Field { kind: FieldType::Text, formats: Vec::new(), null_if: None, ..field.clone() };
        let optional = |field: &Field| Field { is_required: false, ..field.clone() };
        if let Some(looser) = [optional(&field), text.clone(), optional(&text)].into_iter().find(passes) {
            rule.key.retain(|name| *name != looser.name || looser.is_required);
            rule.fields[index] = looser;
            has_changed = true;
        }
    }
    has_changed
}
