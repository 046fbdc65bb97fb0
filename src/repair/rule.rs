//! Mending each rule that fails, and proving the result.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::checks::Checks;
use super::edit::{Edit, Repair, Setting};
use super::fields;
use super::items::{self, Identities, MIN_KNOWN, PageItems};
use super::known::{self, KnownRecord, RulePage};
use super::search::MIN_AGREEMENT;
use crate::extract::{Node, Probe, SamplePage};
use crate::model::request_data::Object;
use crate::model::trend::has_value;
use crate::model::units::counted;
use crate::propose::selectors::Generated;
use crate::propose::{json, table};
use crate::source::{Each, Field, Format, Rule, Selector, Source, Within};

/// One rule, with its pages as they are now and the records that it gave before.
struct Case<'a> {
    source: &'a Source,
    index: usize,
    pages: Vec<&'a SamplePage>,
    known: Vec<(&'a str, &'a Object)>,
}

/// A rule that has been mended.
struct Mended {
    rule: Rule,
    edits: Vec<Edit>,
    /// The values of the new items, by which two repairs are compared.
    records: Vec<Object>,
    proof: String,
}

/// The repair of a source. It has no edits if every rule works on these pages. The error says why there is none.
pub fn repair(source: &Source, pages: &[RulePage], known: &[KnownRecord]) -> Result<Repair, String> {
    let mut repair = Repair::default();
    for (index, rule) in source.rules.iter().enumerate().filter(|(_, rule)| rule.handler.is_none()) {
        let pages: Vec<_> =
            pages.iter().filter(|it| it.rule == rule.name).map(|it| &it.page).take(known::most_pages(rule)).collect();
        if pages.is_empty() {
            continue;
        }
        let case = Case { source, index, pages, known: known::of_rule(rule, source, known) };
        let mended = match case.repair_rule(rule) {
            Ok(mended) => mended,
            Err(_) if case.known.len() < MIN_KNOWN && case.problem(rule).is_none() => continue,
            Err(why) => return Err(format!("rule `{}`: {why}", rule.name)),
        };
        if let Some(problem) = case.problem(&mended.rule) {
            if mended.edits.is_empty() {
                return Err(format!("it works on the pages that have known items, and not on another: {problem}"));
            }
            repair.unchecked.push(format!("a page without known items still fails: {problem}"));
        }
        if !mended.edits.is_empty() {
            repair.edits.extend(mended.edits);
            repair.proofs.push(format!("in rule `{}`, {}", rule.name, mended.proof));
            for name in never_filled(&rule.fields, &mended.records.iter().collect::<Vec<_>>()) {
                let note =
                    format!("field `{name}` in rule `{}` has no value on these pages, so it is unchanged", rule.name);
                repair.unchecked.push(note);
            }
            let unseen = rule
                .empty
                .iter()
                .chain(&rule.forbid)
                .chain(rule.last.iter().filter(|it| mended.rule.last.as_ref() == Some(it)));
            repair.unchecked.extend(
                unseen.map(|it| {
                    format!("{it} in rule `{}` is for pages that were not seen, so it is unchanged", rule.name)
                }),
            );
        }
    }
    Ok(repair)
}

impl Case<'_> {
    /// The first problem of a rule on any of the pages. Each is read alone, so its paging is left out.
    fn problem(&self, rule: &Rule) -> Option<String> {
        let alone = without_paging(rule);
        self.pages.iter().find_map(|page| page.try_rule(self.source, &alone).problem().map(String::from))
    }

    fn edit_of(&self, key: &'static str, old: &Selector, new: &Selector) -> Option<Edit> {
        Edit::of(self.index, Setting::Key(key), old.as_str(), new.as_str())
    }

    fn repair_rule(&self, rule: &Rule) -> Result<Mended, String> {
        if self.known.len() < MIN_KNOWN {
            return Err(format!(
                "a repair needs {MIN_KNOWN} verified records of it, and there are {}",
                self.known.len()
            ));
        }
        let first = self.repair_items(rule, &[]);
        if first.is_ok() {
            return first;
        }
        // The script or the table that holds the items may have moved.
        let html = Rule::default();
        let probe = self.pages[0].probe(self.source, &html).map_err(|failure| failure.detail)?;
        let Some(root) = probe.root() else { return first };
        let (key, old, holders) = match (&rule.format, &rule.items) {
            (Format::JsonIn(old), _) => ("json_in", old, json::scripts(root)),
            (_, Some(old)) if rule.is_table() => {
                let tables = root.descendants().filter(|it| it.has_name("table")).take(20);
                (
                    "table",
                    old,
                    tables.filter_map(|it| table::selector(&probe, it, Generated::BeforePositions)).collect(),
                )
            }
            _ => return first,
        };
        let mend_in = |new: Selector| {
            let mut moved = rule.clone();
            if rule.is_table() {
                moved.items = Some(new.clone());
            } else {
                moved.format = Format::JsonIn(new.clone());
            }
            self.repair_items(&moved, self.edit_of(key, old, &new).as_slice()).ok()
        };
        only_one(holders.into_iter().filter_map(mend_in).collect()).unwrap_or(first)
    }

    /// Mends a rule whose format is right, given the edits that it has had so far.
    fn repair_items(&self, rule: &Rule, edits: &[Edit]) -> Result<Mended, String> {
        let probes: Vec<_> = self.pages.iter().filter_map(|page| page.probe(self.source, rule).ok()).collect();
        if probes.is_empty() {
            return Err(self.problem(rule).unwrap_or_default());
        }
        let Some(old) = rule.items.as_ref().filter(|_| !rule.is_table()) else {
            return self.repair_fields_and_checks(rule.clone(), edits.to_vec(), &self.fixed_items(rule, &probes));
        };
        let known: Vec<_> = self.known.iter().map(|(_, record)| *record).collect();
        if rule.fields.is_empty() {
            return self.repair_whole_items(rule, old, edits, &probes);
        }
        let mut failures = Vec::new();
        for identities in Identities::all(rule, &known) {
            let mut mended = Vec::new();
            for alike in items::candidates(&probes, old, &identities) {
                let attempts = alike.into_iter().map(|listing| {
                    let mut edits = edits.to_vec();
                    edits.extend(self.edit_of("items", old, &listing.selector));
                    let size = listing.item_size();
                    let items = Some(listing.selector.clone());
                    self.repair_fields_and_checks(Rule { items, ..rule.clone() }, edits, &listing.into_sample())
                        .map_err(|why| (size, why))
                });
                for attempt in attempts {
                    match attempt {
                        Ok(attempt) => {
                            mended.push(attempt);
                            break;
                        }
                        Err(failure) => failures.push(failure),
                    }
                }
            }
            if let Some(result) = only_one(mended) {
                return result;
            }
        }
        // An element inside the items lacks some fields only for being too small.
        let failure = failures.into_iter().rev().max_by_key(|(size, _)| *size).map(|(_, why)| why);
        Err(failure.unwrap_or(format!("fewer than {MIN_KNOWN} of its known items are on these pages")))
    }

    /// Mends the `items` of a rule that takes JSON items whole, and so has no fields to mend.
    fn repair_whole_items(
        &self,
        rule: &Rule,
        old: &Selector,
        edits: &[Edit],
        probes: &[Probe<'_>],
    ) -> Result<Mended, String> {
        let paths = json::arrays(probes[0].documents()).into_iter().filter_map(|(path, _)| path.parse().ok());
        let with_items = |new: Selector| {
            let pages: Vec<_> = probes.iter().map(|probe| unidentified(probe, probe.items(&new))).collect();
            let mut edits = edits.to_vec();
            edits.extend(self.edit_of("items", old, &new));
            self.repair_fields_and_checks(Rule { items: Some(new), ..rule.clone() }, edits, &pages)
        };
        let unchanged = with_items(old.clone());
        if unchanged.is_ok() { unchanged } else { only_one(paths.flat_map(with_items).collect()).unwrap_or(unchanged) }
    }

    /// The items of a rule that has no selector for them. A whole page is known by its URL.
    fn fixed_items<'a>(&'a self, rule: &Rule, probes: &'a [Probe<'a>]) -> Vec<PageItems<'a>> {
        if rule.is_table() {
            let known: Vec<_> = self.known.iter().map(|(_, record)| *record).collect();
            return probes.iter().map(|probe| PageItems::of_table(probe, rule, &known)).collect();
        }
        if rule.is_listing() {
            return probes.iter().map(|probe| unidentified(probe, Vec::new())).collect();
        }
        let by_url: HashMap<_, _> = self.known.iter().copied().collect();
        let page_items = |probe: &'a Probe<'a>| {
            let nodes = probe.whole();
            PageItems { probe, known: vec![by_url.get(probe.page.url.as_str()).copied(); nodes.len()], nodes }
        };
        probes.iter().map(page_items).collect()
    }

    /// Mends the fields and the checks, once the items are found.
    fn repair_fields_and_checks(
        &self,
        mut rule: Rule,
        mut edits: Vec<Edit>,
        pages: &[PageItems<'_>],
    ) -> Result<Mended, String> {
        let replaced = self.replaced_by_detail(&rule);
        for field in rule.fields.iter_mut().filter(|field| field.within != Some(Within::Preset)) {
            let works = || pages.iter().all(|page| page.probe.values(field, &page.nodes).iter().all(Result::is_ok));
            if pages.iter().all(|page| page.nodes.is_empty()) || replaced.contains(&field.name) && works() {
                continue;
            }
            let new = fields::mend(field, pages).map_err(|why| format!("field `{}`: {why}", field.name))?;
            edits.extend(Edit::of_field(self.index, &[], field, &new));
            *field = new;
        }
        let mut edit = |setting, old: &mut Selector, new: Selector| {
            edits.extend(Edit::of(self.index, setting, old.as_str(), new.as_str()));
            *old = new;
        };
        let known_pages = self.known.iter().map(|(url, _)| *url).collect();
        Checks { source: self.source, pages, known_pages }.mend(&mut rule, &mut edit)?;
        self.prove(rule, edits, pages)
    }

    /// The fields whose known values may be from the detail page, and not from the listing.
    fn replaced_by_detail(&self, rule: &Rule) -> Vec<String> {
        let detail = rule.detail.as_ref().and_then(|detail| self.source.rule(&detail.page));
        detail.iter().flat_map(|detail| &detail.fields).map(|field| field.name.clone()).collect()
    }

    /// Applies the mended rule as a crawl would, and sets its records against the known ones.
    fn prove(&self, rule: Rule, edits: Vec<Edit>, pages: &[PageItems<'_>]) -> Result<Mended, String> {
        let replaced = self.replaced_by_detail(&rule);
        let alone = without_paging(&rule);
        let mut records = Vec::new();
        let mut pairs = Vec::new();
        let mut by_key = None;
        for page in pages {
            let trial = page.probe.page.try_rule(self.source, &alone);
            if let Some(problem) = trial.problem() {
                return Err(format!(
                    "with the best selectors that were found, {} still fails: {problem}",
                    page.probe.page.url
                ));
            }
            for record in trial.records {
                let known = if rule.is_listing() {
                    let by_key = by_key.get_or_insert_with(|| self.known_by_key(&rule, &record));
                    key_of(&rule, &record).and_then(|key| by_key.get(&key).copied())
                } else {
                    page.known.first().copied().flatten()
                };
                pairs.extend(known.map(|known| (known, record.clone())));
                records.push(record);
            }
        }
        let found: HashSet<_> = pairs.iter().map(|(known, _)| std::ptr::from_ref(*known)).collect();
        if found.len() < MIN_KNOWN && !edits.is_empty() || found.is_empty() {
            return Err(format!("fewer than {MIN_KNOWN} of its known items are on these pages"));
        }
        let differs = |known: &Object, (name, value): (&String, &Value)| {
            !replaced.contains(name) && known.get(name).is_some_and(|known| known != value)
        };
        let changed: usize =
            pairs.iter().map(|(known, record)| record.iter().filter(|field| differs(known, *field)).count()).sum();
        // Declared fields have been proved one by one, and those that the page names have not.
        if let Some(name) = self.lost_field(&pairs).filter(|_| rule.has_open_fields() && !edits.is_empty()) {
            return Err(format!("its known items are found, but they no longer have `{name}`"));
        }
        if rule.has_open_fields() && !edits.is_empty() && changed * 100 > pairs.len() * (100 - MIN_AGREEMENT) {
            return Err(format!(
                "{} of its known items are found, but {} differ",
                found.len(),
                counted(changed as u64, "value")
            ));
        }
        let is_here = |url: &str| pages.iter().any(|page| page.probe.page.url.as_str() == url);
        let expected =
            self.known.iter().filter(|(url, known)| is_here(url) || found.contains(&std::ptr::from_ref(*known)));
        let values = match changed {
            0 => "all their values are the same".into(),
            _ => format!("all but {} of theirs are the same", counted(changed as u64, "value")),
        };
        let proof = format!("{} of {} known items found, and {values}", found.len(), expected.count());
        Ok(Mended { rule, edits, records, proof })
    }

    /// A field that the page named in the known records, and that more of the new ones lack than can be chance.
    fn lost_field<'k>(&self, pairs: &[(&'k Object, Object)]) -> Option<&'k String> {
        let is_named_by_page = |name: &&String| {
            !self.source.kept.contains(name) && self.source.declared_fields().all(|field| field.name != **name)
        };
        let is_lost = |name: &&String| {
            let lacking = pairs.iter().filter(|(known, new)| known.contains_key(*name) && !new.contains_key(*name));
            lacking.count() * 100 > pairs.len() * (100 - MIN_AGREEMENT)
        };
        pairs.first()?.0.keys().filter(is_named_by_page).find(is_lost)
    }

    /// The known records by the key that a listing's rule gives them. Fields that `like` lacks are left out of it.
    fn known_by_key(&self, rule: &Rule, like: &Object) -> HashMap<Value, &Object> {
        let own_fields = |known: &Object| {
            known
                .iter()
                .filter(|(name, _)| like.contains_key(*name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        self.known.iter().filter_map(|(_, known)| Some((key_of(rule, &own_fields(known))?, *known))).collect()
    }
}

/// The names of the fields, nested ones included, that have no value in any of these records.
fn never_filled<'f>(fields: &'f [Field], records: &[&Object]) -> Vec<&'f str> {
    let mut names = Vec::new();
    for field in fields {
        let values: Vec<_> = records.iter().filter_map(|it| it.get(&field.name)).filter(|it| has_value(it)).collect();
        if values.is_empty() {
            names.push(field.name.as_str());
        } else if let Some(Each::Record(nested)) = &field.each {
            let rows = values.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_object);
            names.extend(never_filled(nested, &rows.collect::<Vec<_>>()));
        }
    }
    names
}

fn key_of(rule: &Rule, record: &Object) -> Option<Value> {
    rule.key_of(record, || Value::Null).map(|key| key.value().clone())
}

fn without_paging(rule: &Rule) -> Rule {
    Rule { next: None, next_while: None, total: None, last: None, ..rule.clone() }
}

fn unidentified<'a>(probe: &'a Probe<'a>, nodes: Vec<Node<'a>>) -> PageItems<'a> {
    PageItems { probe, known: vec![None; nodes.len()], nodes }
}

/// The first of some repairs, unless another gives different records. It is `None` if there are none.
fn only_one(mended: Vec<Mended>) -> Option<Result<Mended, String>> {
    let mut mended = mended.into_iter();
    let first = mended.next()?;
    Some(match mended.find(|other| other.records != first.records) {
        None => Ok(first),
        Some(rival) => {
            let [one, other] =
                [first, rival].map(|it| it.rule.items.map(|items| items.to_string()).unwrap_or_default());
            Err(format!("two lists hold its known items equally well, {one} and {other}"))
        }
    })
}
