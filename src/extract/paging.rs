//! Finding a listing's next page, and proving that there is none.

use std::sync::Arc;

use serde_json::Value;

use super::select::Content;
use super::{Checklist, Harvest, Subject};
use crate::model::brief::{Payload, Place, Referral, Trail};
use crate::model::request::Demand;
use crate::model::scope::Barrier;
use crate::model::url::Fingerprint;
use crate::source::{Format, Next, Rule, Slot};

/// Past its end, a site repeats its last page or starts again, so those are the keys worth remembering.
const FIRST_KEYS: usize = 100;
const LATEST_KEYS: usize = 200;
const LATEST_PAGES: usize = 60;
const COUNTERS: [&str; 8] = ["page", "p", "pg", "paged", "offset", "start", "skip", "seite"];
/// A longer number is a date.
const COUNTER_DIGITS: usize = 7;
/// A site's own link is believed through this many pages with nothing new, as when items shift.
const STALE_PAGES: u32 = 3;
/// An API that filters each page after cutting it gives many with no items.
const BARE_PAGES: u32 = 25;

pub struct Listing<'a> {
    pub rule: &'a Rule,
    pub subject: &'a Subject<'a>,
    pub content: &'a Content,
    /// The number of this page's items.
    pub count: u64,
    pub total: Option<u64>,
    pub is_total_rough: bool,
    /// The page proves that it has none.
    pub is_empty: bool,
    pub handlers_next: Option<&'a str>,
}

impl Listing<'_> {
    pub fn next(&self, harvest: &mut Harvest, checks: &mut Checklist<'_>) -> Option<Referral> {
        let Self { rule, subject, .. } = self;
        if self.is_empty && subject.place.trail.is_none() && self.cursor_or_link().is_none() {
            return None;
        }
        let trail = self.extend_trail(harvest);
        if let Some(selector) = rule.total.as_ref().filter(|_| !self.is_empty) {
            checks.expect(
                trail.total.is_some(),
                || format!("total {selector}"),
                || "it is missing, or holds no exact number".into(),
            );
            checks.remark(|| trail.total.map(|total| total.to_string()).unwrap_or_default());
        }
        if subject.brief.repeat.is_some() && trail.stale == 0 && rule.total.is_none() {
            let why =
                "the same cursor gives other items each time, so a retry would skip some; give the rule a `total`";
            checks.expect(false, || "next".into(), || why.into());
        }
        let next = match rule.next.as_ref().filter(|_| self.handlers_next.is_none()) {
            Some(Next::Counter { slot, first, step }) => {
                let is_over = self.shows_last() || self.has_met_total(&trail) || self.is_empty || trail.stale > 0;
                if let Some(total) = self.total.filter(|&total| !is_over && trail.is_far_past(total)) {
                    let found = || format!("it says {total}, and the pages still go on after {} items", trail.distinct);
                    checks.expect(false, || "total".into(), found);
                }
                (!is_over).then(|| self.count_on(slot, *first, *step))
            }
            Some(Next::Cursor { .. }) => self.cursor_or_link().map(|next| next.map(|next| self.again(next, &trail))),
            _ => self.cursor_or_link(),
        };
        // The last page often links to itself, or round to the first.
        let next = next.filter(|next| !next.as_ref().is_ok_and(|next| trail.pages.contains(&next.identity().short())));
        let is_given_up = next.is_some() && trail.stale >= self.patience(&trail);
        if is_given_up && !self.shows_last() && !trail.is_accounted_for() {
            harvest.notes.push(format!("it leads on, but paging ends after {} pages with nothing new", trail.stale));
        }
        let admitted = |next: Referral| match (subject.admits)(&next.url) {
            Ok(()) => Ok(Some(next)),
            Err(Barrier::Excluded(_)) => Ok(None),
            Err(barrier) => Err(format!("it leads to {}, but {barrier}", next.url)),
        };
        let Some(next) = next.filter(|_| !is_given_up) else {
            self.prove_the_end(&trail, checks);
            return None;
        };
        let next = next.and_then(admitted);
        checks.expect(next.is_ok(), || "next".into(), || next.as_ref().err().cloned().unwrap_or_default());
        let mut next = next.ok()??;
        checks.remark(|| next.url.to_string());
        let place = next.place.as_deref().cloned().unwrap_or_default();
        next.place = Some(Arc::new(Place {
            is_decisive: place.is_decisive || rule.total.is_some(),
            trail: Some(trail),
            ..place
        }));
        Some(next)
    }

    fn shows_last(&self) -> bool {
        self.rule.last.as_ref().is_some_and(|last| self.content.shows(last))
    }

    /// Advertisements among the items, or a total that wavers, can make up the number early.
    fn has_met_total(&self, trail: &Trail) -> bool {
        let fresh = trail.distinct - self.subject.place.trail.as_ref().map_or(0, |old| old.distinct);
        let looks_final = self.count < trail.width || fresh * 2 < self.count;
        trail.is_accounted_for() && (trail.exact_total == Some(trail.distinct) || looks_final)
    }

    /// How many pages in a row may have nothing new.
    fn patience(&self, trail: &Trail) -> u32 {
        let shows_empty = self.rule.empty.as_ref().is_some_and(|empty| self.content.shows(empty));
        let may_go_on = !self.shows_last() && !shows_empty && !trail.is_accounted_for();
        let is_api = self.rule.format == Format::Json || matches!(self.rule.next, Some(Next::Cursor { .. }));
        if is_api && self.count == 0 && may_go_on { BARE_PAGES } else { STALE_PAGES }
    }

    /// A cursor that stays the same marks the last page, or a server that keeps the position. Only asking tells which.
    fn again(&self, next: Referral, trail: &Trail) -> Referral {
        let Subject { url, brief, .. } = self.subject;
        let is_same = next.url == **url && next.brief.payload == brief.payload;
        let is_over = trail.stale > 0 || self.is_empty || self.shows_last() || trail.is_accounted_for();
        if is_same && !is_over { Referral { brief: brief.repeated(), ..next } } else { next }
    }

    fn prove_the_end(&self, trail: &Trail, checks: &mut Checklist<'_>) {
        let (rule, Trail { distinct, .. }) = (self.rule, trail);
        if let Some(last) = &rule.last {
            let otherwise = || "the page leads to no next one, yet does not show that it is the last".into();
            checks.expect(self.shows_last(), || format!("last {last}"), otherwise);
        }
        if let Some((selector, total)) = rule.total.as_ref().zip(trail.total).filter(|_| !trail.is_partial) {
            let found =
                || format!("the page leads to no next one, yet only {distinct} of {total} items have been seen");
            checks.expect(*distinct >= total, || format!("all of total {selector}"), found);
        }
    }

    fn extend_trail(&self, harvest: &Harvest) -> Trail {
        let Self { subject, count, .. } = self;
        let (records, links) =
            (harvest.records.iter().map(|record| record.key), harvest.referrals.iter().map(Referral::identity));
        let keys: Vec<_> = if harvest.records.is_empty() {
            links.map(Fingerprint::short).collect()
        } else {
            records.map(Fingerprint::short).collect()
        };
        let (itself, content) =
            (subject.brief.identify(subject.url).short(), keys.iter().fold(0, |all: u64, key| all.wrapping_add(*key)));
        let has_twins = keys.len() as u64 + harvest.invalid < *count;
        let Some(old) = &subject.place.trail else {
            return Trail {
                distinct: *count,
                total: self.total,
                exact_total: self.total.filter(|_| !has_twins),
                is_rough: self.is_total_rough,
                width: *count,
                is_partial: is_later_page(subject, self.rule),
                stale: 0,
                pages: vec![itself, content],
                keys: keys.into_iter().take(FIRST_KEYS + LATEST_KEYS).collect(),
            };
        };
        let fresh: Vec<_> =
            keys.iter().copied().filter(|key| !old.pages.contains(&content) && !old.keys.contains(key)).collect();
        // A rule that takes nothing from its pages cannot tell them apart.
        let is_stale = fresh.is_empty() && (self.rule.gives_records() || !self.rule.links.is_empty());
        Trail {
            // A page of no results in the middle of a listing is the site failing, and says nothing about the total.
            total: old.total.into_iter().chain(self.total.filter(|&total| total > 0)).min(),
            exact_total: old.exact_total.filter(|&exact| !has_twins && self.total.is_none_or(|total| total == exact)),
            is_rough: old.is_rough || self.is_total_rough,
            width: old.width.max(*count),
            is_partial: old.is_partial,
            distinct: old.distinct + count.saturating_sub((keys.len() - fresh.len()) as u64),
            stale: if is_stale { old.stale + 1 } else { 0 },
            pages: ends([&old.pages[..], &[subject.asked.short(), itself, content]].concat(), 2, LATEST_PAGES),
            keys: ends([&old.keys[..], &fresh].concat(), FIRST_KEYS, LATEST_KEYS),
        }
    }

    /// The next page, where the page itself says which that is.
    fn cursor_or_link(&self) -> Option<Result<Referral, String>> {
        let link = |href: &str| Some(Ok(self.subject.refer(self.subject.resolve(href)?, Some(&self.rule.name))));
        match (self.handlers_next, self.rule.next.as_ref()) {
            (Some(href), _) => link(href),
            (None, Some(Next::Link(selector))) => self.content.hrefs(selector, true).iter().find_map(|href| link(href)),
            (None, Some(Next::Cursor { slot, from })) => Some(self.fill(slot, &self.content.cursor(from)?)),
            (None, Some(Next::Counter { .. }) | None) => None,
        }
    }

    fn count_on(&self, slot: &Slot, first: i64, step: i64) -> Result<Referral, String> {
        let current = match slot {
            Slot::Param(name) => self
                .subject
                .url
                .as_url()
                .query_pairs()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.as_ref().into()),
            Slot::Body(pointer) => self.body()?.pointer(pointer).cloned(),
        };
        let number = match &current {
            None | Some(Value::Null) => Some(first),
            Some(value) => value.as_i64().or_else(|| value.as_str()?.parse().ok()),
        };
        let next = number.and_then(|number| number.checked_add(step)).ok_or("the request's counter is not a number")?;
        self.fill(
            slot,
            &if current.is_some_and(|current| current.is_string()) { next.to_string().into() } else { next.into() },
        )
    }

    fn body(&self) -> Result<&Value, String> {
        match &self.subject.brief.payload {
            Some(Payload::Json(body) | Payload::Form(body)) => Ok(body),
            None => Err("`body` needs a start URL with `json` or `form`".into()),
        }
    }

    /// This request again, with another value in the slot.
    fn fill(&self, slot: &Slot, value: &Value) -> Result<Referral, String> {
        let (mut url, mut payload) = (self.subject.url.clone(), self.subject.brief.payload.clone());
        match (slot, &mut payload) {
            (Slot::Param(name), _) => {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                url = (self.subject.canonical)(with_parameter(url.as_url(), name, &text)).ok_or("it makes no URL")?;
            }
            (Slot::Body(pointer), Some(Payload::Json(body) | Payload::Form(body))) => {
                put(body, pointer, value.clone())?
            }
            (Slot::Body(_), None) => drop(self.body()?),
        }
        let referral = self.subject.refer(url, Some(&self.rule.name));
        Ok(Referral { brief: self.subject.brief.with_payload(payload), demand: Demand::Linked, ..referral })
    }
}

/// Without its middle.
fn ends(mut all: Vec<u64>, first: usize, last: usize) -> Vec<u64> {
    let first = first.min(all.len());
    all.drain(first..all.len().saturating_sub(last).max(first));
    all
}

/// Whether a page that no `next` has led to may have others before it.
fn is_later_page(Subject { url, demand, .. }: &Subject<'_>, rule: &Rule) -> bool {
    let is_own = |name: &str| match &rule.next {
        Some(Next::Counter { slot: Slot::Param(own), .. } | Next::Cursor { slot: Slot::Param(own), .. }) => own == name,
        _ => false,
    };
    let is_later = |name: &str, value: &str| {
        let is_count = value.len() <= COUNTER_DIGITS && value.bytes().all(|byte| byte.is_ascii_digit());
        let is_position =
            is_own(name) || name == "cursor" || is_count && COUNTERS.contains(&&*name.to_ascii_lowercase());
        is_position && !["", "0", "1", "*"].contains(&value)
    };
    let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    let has_number = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    url.as_url().query_pairs().any(|(name, value)| is_later(&name, &value))
        || matches!(segments[..], [.., "page", number] if is_later("page", number))
        // Following every link meets every page of a pager, in any order.
        || !demand.is_required() && (has_number(url.query()) || segments.last().is_some_and(|last| has_number(last)))
}

/// The other parameters keep their order and their spelling.
fn with_parameter(url: &url::Url, name: &str, value: &str) -> url::Url {
    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let is_it = |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key == name);
    let mut pairs: Vec<_> = url.query().unwrap_or("").split('&').filter(|pair| !pair.is_empty()).collect();
    let at = pairs.iter().position(is_it);
    let pair =
        format!("{}={}", at.map_or(encode(name), |at| pairs[at].split('=').next().unwrap_or("").into()), encode(value));
    match at {
        Some(at) => pairs[at] = &pair,
        None => pairs.push(&pair),
    }
    let mut url = url.clone();
    url.set_query(Some(&pairs.join("&")));
    url
}

/// Makes the objects on the way, if they are missing.
fn put(body: &mut Value, pointer: &str, value: Value) -> Result<(), String> {
    let slot = pointer.split('/').skip(1).try_fold(body, |parent, name| match parent {
        Value::Array(values) => values.get_mut(name.parse::<usize>().ok()?),
        Value::Object(_) | Value::Null => Some(&mut parent[name.replace("~1", "/").replace("~0", "~")]),
        _ => None,
    });
    *slot.ok_or_else(|| format!("the request's body has no place for {pointer}"))? = value;
    Ok(())
}
