//! Recognising items whose key has changed, because of an edit of the source or a kept cell, or a redirect.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde_json::{Value, json};

use super::found::FoundItem;
use super::item::Item;
use super::survey::CycleSurvey;
use super::version::Version;
use crate::model::diff::Stamp;
use crate::model::request::Record;
use crate::model::request_data::Object;
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::source::{FieldType, Key, PAGE_URL, Rule, Source};

/// What an unknown item and a missing one may have in common. An earlier variant is better evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum MatchBy {
    /// The key that today's rule gives to it, without the kept columns.
    Key,
    /// The page that was requested, for an item whose key is its page's URL, which a redirect may change.
    Page,
    /// The values of all the fields that both have.
    Values,
    /// One URL, which no other item has.
    Url,
    /// One text, which no other item has.
    Text,
}

#[derive(Debug, Default)]
struct Candidates {
    missing: Vec<Fingerprint>,
    unknown: Vec<Fingerprint>,
}

/// Pairs the items that a cycle has missed with those that it has met and does not know.
#[derive(Debug, Default)]
pub struct KeyMatcher {
    by_match: BTreeMap<(MatchBy, Stamp), Candidates>,
    /// The fields of the missing items.
    old_fields: BTreeSet<String>,
    /// Some item is known by its key in spite of the edit, so the edit has not changed what keys are made of.
    are_keys_intact: bool,
}

impl KeyMatcher {
    /// Adds an item that the cycle has not found. All of these must come before any call of [`Self::add_found`].
    pub fn add_missing(&mut self, survey: &CycleSurvey<'_>, key: Fingerprint, item: &Item) {
        let coverage = &survey.coverage;
        let Some(version) = item.latest() else { return };
        let page = item.pages.first().map(|(page, _)| *page);
        if let Some(page) = page
            && is_known_by_page(survey.source, version)
        {
            self.by_match.entry((MatchBy::Page, Stamp(page.0))).or_default().missing.push(key);
        }
        if item.pages.iter().any(|(page, _)| coverage.follows_edit(*page)) {
            self.old_fields.extend(version.listed.keys().cloned());
            let is_rekeyed = item.pages.iter().any(|(page, _)| coverage.is_rekeyed(*page));
            for match_by in self.matches(survey.source, version, is_rekeyed) {
                self.by_match.entry(match_by).or_default().missing.push(key);
            }
        }
    }

    pub fn add_found(&mut self, survey: &CycleSurvey<'_>, found: &FoundItem) {
        let coverage = &survey.coverage;
        let version = found.to_version(&survey.watched);
        if found.item.is_none()
            && let Some(position) = coverage.position(found.best().request)
            && is_known_by_page(survey.source, &version)
        {
            self.add_unknown((MatchBy::Page, Stamp(position.page.0)), found.key);
        }
        let mut pages = found.occurrences.iter().filter_map(|occurrence| coverage.position(occurrence.request));
        if !pages.any(|position| coverage.follows_edit(position.page)) {
            return;
        }
        if found.item.is_some() {
            self.are_keys_intact = true;
            return;
        }
        for match_by in self.matches(survey.source, &version, true) {
            self.add_unknown(match_by, found.key);
        }
    }

    /// Adds an unknown item as a candidate, if some missing item has the same `evidence`.
    fn add_unknown(&mut self, evidence: (MatchBy, Stamp), key: Fingerprint) {
        if let Some(candidates) = self.by_match.get_mut(&evidence) {
            candidates.unknown.push(key);
        }
    }

    /// Whether no missing item could be paired with anything.
    pub fn is_empty(&self) -> bool {
        self.by_match.is_empty()
    }

    /// Gives each old key with the new key of the same item.
    pub fn into_pairs(self) -> Vec<(Fingerprint, Fingerprint)> {
        let mut pairs = Vec::new();
        let mut paired = HashSet::default();
        for ((match_by, _), Candidates { mut missing, mut unknown }) in self.by_match {
            let is_unique = missing.len() == 1 && unknown.len() == 1;
            if match_by >= MatchBy::Url && (self.are_keys_intact || !is_unique) {
                continue;
            }
            missing.retain(|key| !paired.contains(key));
            unknown.retain(|key| !paired.contains(key));
            for (old, new) in missing.into_iter().zip(unknown) {
                paired.extend([old, new]);
                pairs.push((old, new));
            }
        }
        pairs
    }

    /// The evidence by which this version of an item could be paired with another.
    fn matches(&self, source: &Source, version: &Version, is_rekeyed: bool) -> BTreeSet<(MatchBy, Stamp)> {
        let mut all = BTreeSet::new();
        let Some(rule) = rule_of(source, version.rule.as_deref()) else {
            // Without rules, an item is its page.
            return [(MatchBy::Key, Stamp::of(&json!(version.page)))].into();
        };
        if let Some((_, key)) = key_parts(source, Some(&rule.name), &version.listed, &version.page) {
            all.insert((MatchBy::Key, Stamp::of(key.value())));
        }
        if !is_rekeyed {
            return all;
        }
        let mut common = own_fields(source, rule, &version.listed);
        common.retain(|name, _| self.old_fields.contains(name));
        if common.values().any(Value::is_string) {
            all.insert((MatchBy::Values, Stamp::of(&rule.watched_values(&common))));
        }
        let page = (!rule.is_listing()).then_some(version.page.as_str());
        let own = version.listed.iter().filter(|(name, _)| !source.kept.contains(name));
        for text in own.filter_map(|(_, value)| value.as_str()).chain(page) {
            let url = text.starts_with("http").then(|| canonical(text, source)).flatten();
            all.insert(match url {
                Some(url) => (MatchBy::Url, Stamp::of(&json!(url))),
                None => (MatchBy::Text, Stamp::of(&json!(text))),
            });
        }
        all
    }
}

fn is_known_by_page(source: &Source, version: &Version) -> bool {
    let is_default_key =
        |rule: &Rule| rule.key.iter().all(|name| name == PAGE_URL) && !version.listed.contains_key("url");
    rule_of(source, version.rule.as_deref()).is_none_or(|rule| !rule.is_listing() && is_default_key(rule))
}

/// The rule of this name, or else the one that has taken its place.
fn rule_of<'a>(source: &'a Source, name: Option<&str>) -> Option<&'a Rule> {
    let first = || source.rules.iter().find(|rule| rule.gives_records() && !source.is_detail(rule));
    name.and_then(|name| source.rule(name)).or_else(first)
}

fn canonical(url: &str, source: &Source) -> Option<String> {
    Some(CanonicalUrl::typed(url, &source.scope.strip_params).ok()?.with_route_of(url))
}

/// Those of these fields that the rule reads, with their URLs as the source would give them today.
fn own_fields(source: &Source, rule: &Rule, fields: &Object) -> Object {
    let mut own = Object::new();
    for (name, value) in fields.iter().filter(|(name, _)| !source.kept.contains(name)) {
        let field = rule.fields.iter().find(|field| field.name == *name);
        let url = value.as_str().filter(|_| field.is_some_and(|field| field.kind == FieldType::Url));
        let is_carried = source.carried_fields().any(|field| field.name == *name);
        if field.is_some() || rule.key.contains(name) || rule.has_open_fields() && !is_carried {
            own.insert(name.clone(), url.and_then(|url| canonical(url, source)).map_or(value.clone(), Value::from));
        }
    }
    own
}

/// The key that the source would give to this record today, if its fields are enough to tell.
pub fn record_key(source: &Source, version: &Version) -> Option<Fingerprint> {
    Some(match key_parts(source, version.rule.as_deref(), &version.listed, &version.page)? {
        (kept, Key::Values(values)) => {
            let (scope, occurrence) = version.row.unwrap_or_default();
            Record::identify_row(&kept, &values, scope, occurrence)
        }
        (kept, key) => Record::identify(&kept, key.value()),
    })
}

/// The kept columns among these fields, and what the source would know the rest by, if they are enough to tell.
pub fn key_parts(source: &Source, rule: Option<&str>, fields: &Object, page: &str) -> Option<(Object, Key)> {
    // The key of a detail page's record holds that of a listing's, which its fields do not tell.
    let rule = rule_of(source, rule).filter(|rule| !rule.leads_further() || !source.is_named_as_detail(rule))?;
    let own = own_fields(source, rule, fields);
    let is_whole = rule.fields.iter().filter(|field| rule.is_in_key(field)).all(|field| own.contains_key(&field.name));
    let key = rule.key_of(&own, || page.into()).filter(|_| is_whole)?;
    let kept = fields.clone().into_iter().filter(|(name, _)| source.kept.contains(name));
    let is_in_key = |name: &String| rule.key.is_empty() && source.carried_fields().any(|field| field.name == *name);
    let mut carried: Object = fields.clone().into_iter().filter(|(name, _)| is_in_key(name)).collect();
    carried.sort_keys();
    Some((kept.chain(carried).collect(), key))
}
