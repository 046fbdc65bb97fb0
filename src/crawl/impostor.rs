//! Pages that stand in for the one that was asked for: challenges, sign-in forms, and wherever a lost URL is sent.

use super::context::Context;
use super::read::Download;
use crate::extract::Harvest;
use crate::model::failure::{Failure, Reason};
use crate::model::request::Demand;
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::wall;
use crate::source::{Kind, Rule};

/// How far a page's rule shows that it is the real one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    Against,
    None,
    /// It has what the rule requires, which a vendor's interstitial could have too.
    Fair,
    Items,
}

impl Proof {
    pub fn of((rule, harvest): (&Rule, &Harvest)) -> Self {
        let required: Vec<_> = rule.fields.iter().filter(|field| field.is_required).collect();
        let has_own_fields = required.len() > 1
            || required.iter().any(|field| matches!(field.kind, Kind::Integer | Kind::Number | Kind::Date));
        if rule.items.is_some() && !harvest.records.is_empty() {
            Self::Items
        } else if !rule.require.is_empty() || has_own_fields && !harvest.records.is_empty() {
            Self::Fair
        } else {
            Self::None
        }
    }
}

impl Download {
    /// From where, if it was.
    pub(super) fn was_redirected(&self, context: &Context) -> Option<CanonicalUrl> {
        let first = (!self.errand.chain.0.is_empty()).then(|| self.errand.first(&context.source.scope.strip_params));
        first.filter(|first| first != self.errand.url())
    }

    /// A page that is counted on must be read by a rule that is meant for it, or its row would be missing or wrong.
    pub(super) fn demand_a_rule(&self, context: &Context, rule: Option<&Rule>) -> Result<(), Failure> {
        let (request, url, source) = (&self.errand.request, self.errand.url(), &context.source);
        let (first, is_detail) = (self.was_redirected(context), request.brief.detail.is_some());
        let meant = first.as_ref().and_then(|first| source.rule_for(first));
        let has_strayed = |rule: &Rule| {
            let is_unmatched = rule.pattern.as_ref().is_some_and(|pattern| !pattern.matches(url.as_str()));
            let is_sent_home = rule.gives_records()
                && !rule.is_listing()
                && first.as_ref().is_some_and(|first| is_home_of(first, url));
            is_sent_home
                || if is_detail {
                    is_unmatched
                } else {
                    !rule.gives_records() && meant.is_some_and(Rule::gives_records)
                }
        };
        let is_counted_on = is_detail
            || request.demand == Demand::Listed && !source.rules.is_empty()
            || request.demand > Demand::Discovered && meant.is_some();
        if !is_counted_on || rule.is_some_and(|rule| !has_strayed(rule)) {
            return Ok(());
        }
        // Sitemaps lag behind their sites.
        let reason = if request.demand == Demand::Mapped { Reason::NotFound } else { Reason::NoRule };
        let why = first.map_or("no rule matches it".into(), |_| {
            format!("it redirects to {url}, which is not a page for its rule")
        });
        Err(Failure::new(reason, why))
    }

    /// A sign-in page is a wall only where it stands in for another.
    pub(super) fn wall(&self, html: &str, proof: Proof, context: &Context) -> Option<Failure> {
        let (url, first) = (self.errand.url(), self.was_redirected(context));
        let challenge = |why| Failure::new(Reason::Challenge, why);
        match proof {
            Proof::Items => return None,
            Proof::Fair if first.is_none() || !wall::looks_like_sign_in(url.as_url()) => {
                return wall::interstitial(html).map(challenge);
            }
            _ => {}
        }
        let is_unasked = !wall::looks_like_sign_in(first.as_ref().unwrap_or(url).as_url());
        let is_suspect = first.is_some() || proof == Proof::Against || context.source.fetch.has_credentials();
        if is_unasked && is_suspect && wall::is_sign_in(html, url.as_url()) {
            let place =
                first.map_or("it is".into(), |_| format!("it redirects to {}, which is", clip(url.as_str(), 200)));
            return Some(Failure::new(
                Reason::LoginRequired,
                format!("{place} a sign-in form; give the source fresh cookies or headers"),
            ));
        }
        wall::challenge(html).map(challenge)
    }
}

/// Whether `to` is the home page of the site on which `from` is some other page.
fn is_home_of(from: &CanonicalUrl, to: &CanonicalUrl) -> bool {
    let is_home = |url: &CanonicalUrl| {
        let stem = url.path().trim_matches('/').split('.').next().unwrap_or("").to_ascii_lowercase();
        ["", "index", "home", "default"].contains(&stem.as_str())
    };
    let site = |url: &'_ CanonicalUrl| url.host().trim_start_matches("www.").to_owned();
    site(from) == site(to) && is_home(to) && (!is_home(from) || !from.query().is_empty() && to.query().is_empty())
}
