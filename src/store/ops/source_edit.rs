//! Which of a job's requests an edit of its source could give another outcome.

use foldhash::HashSet;

use crate::model::failure::Reason;
use crate::model::request::{RequestKind, RequestState};
use crate::model::request_data::RequestData;
use crate::model::scope::Follow;
use crate::model::url::{CanonicalUrl, MAX_URL_BYTES};
use crate::source::{Rule, Source};
use crate::store::frontier::request_rows::RequestRow;

/// A job's source before and after an edit.
pub struct SourceEdit<'a> {
    old: &'a Source,
    new: &'a Source,
    /// A rule that has been failing is taken to be under repair, so only its failed pages are fetched again.
    failing_rules: &'a [String],
    /// Whether the rules, or the rendering that they depend on, have changed.
    pub changes_rules: bool,
    /// Whether links are followed, and there is a new start URL whose directory is now in scope.
    adds_starts: bool,
    /// Whether a link that was out of scope may now be in it.
    widens_scope: bool,
}

impl<'a> SourceEdit<'a> {
    pub fn new(old: &'a Source, new: &'a Source, failing_rules: &'a [String]) -> Self {
        let old_starts: HashSet<_> = old.start.iter().collect();
        let adds_starts =
            new.scope.follow != Follow::Nothing && new.start.iter().any(|start| !old_starts.contains(start));
        Self {
            old,
            new,
            failing_rules,
            changes_rules: old.rules != new.rules
                || old.fetch.browser != new.fetch.browser
                || old.fetch.wait_for != new.fetch.wait_for,
            adds_starts,
            widens_scope: adds_starts
                || new.scope.may_exceed(&old.scope)
                || new.has_own_links() && new.scope.loosens(&old.scope),
        }
    }

    /// Whether the job's requests need to be looked at.
    pub fn affects_requests(&self) -> bool {
        self.old.scope != self.new.scope
            || self.adds_starts
            || self.changes_rules
            || self.changes_robots()
            || self.changes_credentials()
            || self.changes_limits()
            || self.wants_more_of_each_page()
    }

    pub fn changes_robots(&self) -> bool {
        self.old.fetch.robots != self.new.fetch.robots || self.old.fetch.user_agent != self.new.fetch.user_agent
    }

    /// Whether a request that is in the new scope is worth fetching again.
    pub fn could_change_outcome(&self, url: &CanonicalUrl, data: &RequestData, row: &RequestRow) -> bool {
        let Self { old, new, .. } = self;
        match row.state {
            RequestState::Fetched | RequestState::Redirected if self.wants_more_of_each_page() => true,
            RequestState::Fetched if row.kind.is_subresource() => false,
            RequestState::Fetched if row.kind == RequestKind::Sitemap => self.admits_other_urls(),
            RequestState::Fetched if self.changes_rules && self.reads_otherwise(url, data, row) => true,
            RequestState::Fetched => {
                self.widens_scope && row.has_links && new.scope.max_depth.is_none_or(|max| row.depth < max)
            }
            RequestState::Dead(reason) | RequestState::Failed(reason, _) if reason.is_rule_failure() => {
                self.changes_rules
            }
            RequestState::Redirected => new.scope.follow > old.scope.follow && row.kind.is_required(),
            RequestState::Skipped(Reason::OutOfScope) | RequestState::Dead(Reason::OutOfScope) => {
                self.widens_scope || self.admits_other_urls()
            }
            RequestState::Skipped(Reason::PageLimit) => new.scope.allows_more_pages(&old.scope),
            RequestState::Skipped(Reason::Trap) => new.scope.follow_traps && url.as_str().len() <= MAX_URL_BYTES,
            RequestState::Skipped(Reason::RobotsDenied)
            | RequestState::Dead(Reason::RobotsDenied | Reason::RobotsUnavailable) => self.changes_robots(),
            RequestState::Dead(Reason::TooLarge) => {
                let is_raised = |(new, old): (_, _)| new > old;
                new.fetch.max_body > old.fetch.max_body
                    || download_limits(new).into_iter().zip(download_limits(old)).any(is_raised)
            }
            RequestState::Dead(Reason::TooComplex) => new.fetch.max_body > old.fetch.max_body,
            RequestState::Dead(Reason::LoginRequired | Reason::Forbidden) => self.changes_credentials(),
            RequestState::Dead(Reason::Tls) => new.fetch.certificates != old.fetch.certificates,
            RequestState::Dead(Reason::PrivateAddress) => new.fetch.allow_private && !old.fetch.allow_private,
            _ => false,
        }
    }

    /// The rules that may no longer ask for every page that they have asked for, or no longer carry the same to it.
    pub fn rules_that_may_drop_links(&self) -> Vec<String> {
        let may_drop = |old: &&Rule| {
            let hands_over = self.old.hands_over_records(old);
            let asks_for_pages = hands_over || !old.links.is_empty() || old.next.is_some() || old.handler.is_some();
            let is_edited = |new: &Rule| {
                !sees_the_same(old, new)
                    || old.links.iter().any(|link| !new.links.contains(link))
                    || old.next.is_some() && (old.next != new.next || old.next_while != new.next_while)
                    || hands_over && (old.items != new.items || old.fields != new.fields || old.detail != new.detail)
            };
            asks_for_pages && !self.failing_rules.contains(&old.name) && self.new.rule(&old.name).is_none_or(is_edited)
        };
        self.old.rules.iter().filter(may_drop).map(|rule| rule.name.clone()).collect()
    }

    fn changes_credentials(&self) -> bool {
        self.old.login != self.new.login || self.old.fetch.headers != self.new.fetch.headers
    }

    fn changes_limits(&self) -> bool {
        let Self { old, new, .. } = self;
        old.fetch.max_body != new.fetch.max_body
            || download_limits(old) != download_limits(new)
            || old.fetch.certificates != new.fetch.certificates
            || old.fetch.allow_private != new.fetch.allow_private
    }

    /// Whether pages must now be archived, saved, rendered or read signed in, which those fetched so far were not.
    fn wants_more_of_each_page(&self) -> bool {
        let Self { old, new, .. } = self;
        new.archive.is_some() && old.archive.is_none()
            || new.wants_requisites() && !old.wants_requisites()
            || self.saves_more()
            || new.fetch.browser && !old.fetch.browser
            || new.login.is_some() && old.login.is_none()
    }

    fn saves_more(&self) -> bool {
        let Some(new) = &self.new.files else { return false };
        let Some(old) = &self.old.files else { return true };
        new.dir != old.dir
            || new.patterns.iter().any(|pattern| !old.patterns.contains(pattern))
            || self.new.saves_all_files() && !self.old.saves_all_files()
            // The pages that have named a file are not known.
            || self.new.scope.excludes_less(&self.old.scope)
    }

    fn admits_other_urls(&self) -> bool {
        self.new.scope.excludes_less(&self.old.scope) || self.new.scope.include != self.old.scope.include
    }

    /// Whether a page now has another rule, or an edited one.
    fn reads_otherwise(&self, url: &CanonicalUrl, data: &RequestData, row: &RequestRow) -> bool {
        let rule_in = |source: &'a Source| source.rule_of(url, data, row.meta.as_deref());
        match (rule_in(self.old), rule_in(self.new)) {
            (Some(old), Some(new)) if old.name == new.name => old != new && !self.failing_rules.contains(&new.name),
            (_, new) => new.is_some(),
        }
    }
}

/// Whether two versions of a rule read the same pages, and have the same content to select from.
fn sees_the_same(old: &Rule, new: &Rule) -> bool {
    old.pattern == new.pattern
        && old.format == new.format
        && old.ignore == new.ignore
        && old.hidden == new.hidden
        && old.actions == new.actions
        && old.handler == new.handler
}

/// The sizes of the largest response that is archived, and of the largest that is saved.
fn download_limits(source: &Source) -> [Option<u64>; 2] {
    [source.archive.as_ref().map(|archive| archive.max_body), source.files.as_ref().map(|files| files.limits.max_body)]
}
