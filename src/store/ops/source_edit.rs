//! Which of a job's requests an edit of its source could give another outcome.

use foldhash::HashSet;

use crate::model::failure::Reason;
use crate::model::request::{RequestKind, RequestState};
use crate::model::request_data::{RequestData, RequestMeta};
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

    /// Whether the job may hold pages that only the old rules ask for.
    pub fn may_drop_requests(&self) -> bool {
        self.changes_rules && self.old.rules.iter().any(|rule| self.old.asks_for_pages(rule) || rule.detail.is_some())
    }

    /// The rule that has read a page, and the one that is to read it now.
    pub fn rules_of(
        &self,
        url: &CanonicalUrl,
        data: &RequestData,
        meta: Option<&RequestMeta>,
    ) -> [Option<&'a Rule>; 2] {
        [self.old, self.new].map(|source| source.rule_of(url, data, meta))
    }

    /// Whether a page may no longer lead to all that its `links`, `next` and handed-over records did, with the same data.
    pub fn may_drop_links(&self, before: &Rule, after: &Rule) -> bool {
        // Other values would give each record a second time.
        if !before.carried_fields().all(|field| after.carried_fields().any(|other| other == field)) {
            return true;
        }
        if self.changes_hand_over(before, after) {
            return true;
        }
        if self.failing_rules.contains(&before.name) {
            return false;
        }
        let paging = |rule: &Rule| (rule.next.clone(), rule.next_while.clone(), rule.last.clone(), rule.empty.clone());
        !reads_same_content(before, after)
            || before.links.iter().any(|link| !after.links.contains(link))
            || before.next.is_some() && paging(before) != paging(after)
            || self.old.hands_over_records(before) && !gives_same_records(before, after)
    }

    /// Whether the records of a rule were joined with their detail pages and are now handed over to them, or the reverse.
    pub fn changes_hand_over(&self, before: &Rule, after: &Rule) -> bool {
        self.old.hands_over_records(before) != self.new.hands_over_records(after)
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
        match self.rules_of(url, data, row.meta.as_deref()) {
            [Some(old), Some(new)] if old.name == new.name => {
                old != new && !self.failing_rules.contains(&new.name) || self.changes_hand_over(old, new)
            }
            [_, new] => new.is_some(),
        }
    }
}

/// Whether two rules have the same content of a page to select from.
fn reads_same_content(before: &Rule, after: &Rule) -> bool {
    before.format == after.format
        && before.browser == after.browser
        && before.wait_for == after.wait_for
        && before.actions == after.actions
        && before.ignore == after.ignore
        && before.hidden == after.hidden
        && before.handler == after.handler
}

/// Whether two rules take the same records from a page, and so ask for the same detail pages.
pub fn gives_same_records(before: &Rule, after: &Rule) -> bool {
    reads_same_content(before, after)
        && before.items == after.items
        && before.fields == after.fields
        && before.detail == after.detail
}

/// The sizes of the largest response that is archived, and of the largest that is saved.
fn download_limits(source: &Source) -> [Option<u64>; 2] {
    [source.archive.as_ref().map(|archive| archive.max_body), source.files.as_ref().map(|files| files.limits.max_body)]
}
