//! How fields pass from one rule's pages to the records of another's: by `carry`, and through detail pages.
//!
//! A detail page usually gives one set of fields, which the store joins with the listing's record. One that has items
//! or a detail page of its own cannot be joined so. Its request carries the listing's fields instead, as a link's does.

use super::definition::Source;
use super::field::Field;
use super::rule::Rule;

impl Rule {
    /// Whether, as a detail page's rule, it gives records of its own.
    pub fn leads_further(&self) -> bool {
        self.items.is_some() || self.detail.is_some()
    }
}

impl Source {
    /// Whether some rule names this one for its detail pages.
    pub fn is_named_as_detail(&self, rule: &Rule) -> bool {
        self.rules.iter().filter_map(|other| other.detail.as_ref()).any(|detail| detail.page == rule.name)
    }

    /// Whether this rule's fields are joined with the records of another.
    pub fn is_detail(&self, rule: &Rule) -> bool {
        !rule.leads_further() && self.is_named_as_detail(rule)
    }

    /// Whether this rule's records are carried to its detail pages, which give the job's records in their place.
    pub fn hands_over_records(&self, rule: &Rule) -> bool {
        rule.detail.as_ref().and_then(|detail| self.rule(&detail.page)).is_some_and(Rule::leads_further)
    }

    /// The declared fields that requests may carry.
    pub fn carried_fields(&self) -> impl Iterator<Item = &Field> {
        let handed_over = self.rules.iter().filter(|rule| self.hands_over_records(rule)).flat_map(|rule| &rule.fields);
        self.rules.iter().flat_map(Rule::carried_fields).chain(handed_over)
    }

    /// Whether a carried field is watched. It is if no link carries it.
    pub fn watches_carried(&self, name: &str) -> bool {
        self.rules.iter().flat_map(Rule::carried_fields).all(|field| field.name != name || field.is_watched)
    }

    /// Whether requests may carry fields that no rule declares.
    pub fn may_carry_undeclared(&self) -> bool {
        self.rules.iter().any(|rule| rule.handler.is_some() || rule.has_open_fields() && self.hands_over_records(rule))
    }

    pub fn may_carry(&self) -> bool {
        self.may_carry_undeclared() || self.carried_fields().next().is_some()
    }

    /// Every declared field that a record may have, with those that links carry first.
    pub fn declared_fields(&self) -> impl Iterator<Item = &Field> {
        self.rules.iter().flat_map(Rule::carried_fields).chain(self.rules.iter().flat_map(|rule| &rule.fields))
    }
}
