//! What makes a source a monitor, and stamps of the settings whose editing must not look like news.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Field, Rule, Source};
use crate::model::brief::{Brief, Place};
use crate::model::diff::{Event, Reading, Stamp, Terms};

const CYCLES_KEPT: u32 = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub on: Vec<Event>,
    /// The listing is newest first, and is read only as far as it has news.
    pub window: bool,
    pub alert_after: u32,
    pub health_file: Option<PathBuf>,
    /// With its variables unexpanded.
    pub heartbeat_url: Option<String>,
}

impl Default for Watch {
    fn default() -> Self {
        let (health_file, heartbeat_url) = Default::default();
        Self { on: vec![Event::New, Event::Changed], window: false, alert_after: 3, health_file, heartbeat_url }
    }
}

/// A start URL and all that its rules lead to; or else everything that descends from no start URL.
#[derive(Clone, Debug)]
pub struct Feed {
    /// As in [`Place::start`].
    pub position: u16,
    /// It outlasts a new name or position, but not a new URL.
    pub id: Stamp,
    pub name: String,
    pub is_optional: bool,
}

impl Source {
    pub fn is_monitor(&self) -> bool {
        self.watch.is_some()
    }

    pub fn is_window(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.window)
    }

    /// `None` for all.
    pub fn jobs_kept(&self) -> Option<u32> {
        self.schedule.keep.or(self.is_monitor().then_some(CYCLES_KEPT))
    }

    /// Whether a request's failure is reported, but not counted against its job.
    pub fn excuses(&self, brief: &Brief, place: Option<&Place>) -> bool {
        let start = place.and_then(|place| self.start.get(usize::from(place.start)));
        start.is_some_and(|start| start.is_optional)
            || self.is_monitor() && (brief.detail.is_some() || brief.is_requisite)
    }

    pub fn feeds(&self) -> Vec<Feed> {
        let mut feeds: Vec<Feed> = Vec::new();
        for (position, start) in (0..u16::MAX).zip(&self.start) {
            let mut name = start
                .name
                .clone()
                .unwrap_or_else(|| if position == 0 { "primary".into() } else { start.url.to_string() });
            if feeds.iter().any(|feed| feed.name == name) {
                name = format!("{name} ({})", position + 1);
            }
            feeds.push(Feed {
                position,
                id: Stamp::of(&json!([start.url, start.payload])),
                name,
                is_optional: start.is_optional,
            });
        }
        feeds.push(Feed { position: Place::NO_START, id: Stamp::default(), name: "other".into(), is_optional: false });
        feeds
    }

    /// How the records of a rule are read.
    pub fn terms(&self, rule: Option<&str>, has_detail: bool) -> Terms {
        let Some(rule) = rule.and_then(|name| self.rule(name)) else {
            return Terms { undeclared: Some(Reading::default()), ..Terms::default() };
        };
        let detail = rule.detail.as_ref().filter(|_| has_detail).and_then(|detail| self.rule(&detail.page));
        let rules = || [rule].into_iter().chain(detail);
        let reading = |name: &String| {
            let fields = || rules().flat_map(|rule| &rule.fields).filter(|field| field.name == *name);
            let place = fields().map(|field| json!([field.select, rule.ignore])).collect();
            let form = fields().map(|field| self.form(field)).collect();
            fields().all(|field| field.is_watched).then(|| Reading { place: Stamp::of(&place), form: Stamp::of(&form) })
        };
        let undeclared = rules().find(|rule| rule.fields.is_empty()).map(|rule| Stamp::of(&json!(rule.handler)));
        Terms {
            declared: rules()
                .flat_map(|rule| &rule.fields)
                .map(|field| (field.name.clone(), reading(&field.name)))
                .collect(),
            undeclared: undeclared.map(|form| Reading { form, ..Reading::default() }),
            detail: detail.map(|rule| Stamp::of(&json!([rule.fields, rule.ignore, rule.handler]))),
        }
    }

    fn form(&self, field: &Field) -> Value {
        let Field { kind, is_list, regex, null_if, decimal, formats, .. } = field;
        let stripped = (*kind == super::Kind::Url).then_some(&self.scope.strip_params);
        json!([kind, is_list, regex, null_if, decimal, formats, stripped, self.fetch.encoding])
    }

    /// Of all that decides what an item is known by.
    pub fn keying(&self) -> Stamp {
        let of_rule = |rule: &Rule| {
            let fields = rule
                .fields
                .iter()
                .filter(|field| rule.is_in_key(field))
                .map(|field| json!([field.name, field.select, self.form(field)]));
            json!([rule.key, rule.is_listing(), rule.ignore, rule.handler, fields.collect::<Value>()])
        };
        let rules: Value =
            self.rules.iter().filter(|rule| rule.gives_records() && !self.is_detail(rule)).map(of_rule).collect();
        Stamp::of(&json!([rules, self.kept, self.scope.strip_params]))
    }

    /// Whether its rules could find other pages or items than those of `old`, on the same site.
    pub fn selects_otherwise_than(&self, old: &Self) -> bool {
        let selection = |source: &Self| {
            let rules = source.rules.iter().filter(|rule| !source.is_detail(rule));
            rules
                .map(|rule| {
                    json!([
                        rule.pattern,
                        rule.format,
                        rule.items,
                        rule.ignore,
                        rule.next,
                        rule.links,
                        rule.handler,
                        source.renders(Some(rule))
                    ])
                })
                .collect::<Vec<_>>()
        };
        selection(self) != selection(old) || self.fetch.browser != old.fetch.browser
    }

    /// Whether items that `old` found could be out of its reach.
    pub fn may_read_less_than(&self, old: &Self) -> bool {
        old.scope.loosens(&self.scope)
            || old.scope.follow > self.scope.follow
            || old.sitemaps != self.sitemaps
            || self.selects_otherwise_than(old)
    }

    /// Of all that could make a server answer otherwise, or its answer be read otherwise.
    pub fn asking(&self) -> Stamp {
        Stamp::of(&json!([self.rules, self.fetch.headers, self.fetch.user_agent]))
    }

    pub fn is_detail(&self, rule: &Rule) -> bool {
        self.rules.iter().filter_map(|other| other.detail.as_ref()).any(|detail| detail.page == rule.name)
    }
}
