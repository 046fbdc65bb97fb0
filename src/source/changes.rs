//! Saying how a source differs from the one that a job last ran with.

use std::fmt::Display;

use super::definition::Source;
use super::rule::Rule;
use crate::model::job::JobStats;
use crate::model::units::{duration, size};

impl Source {
    /// One phrase for each setting that differs from `old`. No secret appears in any.
    pub fn changes_from(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for ((name, before), (_, after)) in old.settings().into_iter().zip(self.settings()) {
            if before != after {
                changes.push(format!("{name} was {before}, is now {after}"));
            }
        }
        let old_fetch = &old.fetch;
        let fetch = &self.fetch;
        let unshown = [
            ("the start URLs", old.start != self.start || old.ranges != self.ranges),
            ("the settings of [login]", old.login != self.login),
            ("the sitemaps", old.sitemaps != self.sitemaps),
            ("the page rules", old.rules != self.rules),
            ("the settings of [watch]", old.watch != self.watch),
            ("the destinations", old.notify != self.notify),
            ("the headers", old_fetch.headers != fetch.headers),
            ("the trusted certificates", old_fetch.certificates != fetch.certificates),
        ];
        for (name, has_changed) in unshown {
            if has_changed {
                changes.push(format!("{name} have changed"));
            }
        }
        changes
    }

    /// What has changed since `old`, if that makes new records incompatible with those that the job already has.
    pub fn breaks_records_of(&self, old: &Self, stats: &JobStats) -> Option<String> {
        if stats.records + stats.partial == 0 {
            return None;
        }
        if old.scope.strip_params != self.scope.strip_params {
            return Some("the parameters to strip have changed, and with them the keys".into());
        }
        if old.kept != self.kept {
            return Some("the columns to keep have changed".into());
        }
        if old.rules.is_empty() != self.rules.is_empty() {
            return Some("it has gained or lost its page rules".into());
        }
        let carries = |rule: &Rule| rule.carried_fields().next().is_some();
        for rule in &old.rules {
            let adds_to_records = rule.gives_records() || self.rule(&rule.name).is_some_and(carries) || carries(rule);
            let has_records = adds_to_records && stats.rules.get(&rule.name).is_some_and(|rule| rule.passed > 0);
            if has_records && self.rule(&rule.name).is_none_or(|new| new.shape() != rule.shape()) {
                return Some(format!("the key or the field names of rule `{}` have changed", rule.name));
            }
        }
        None
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let Self { scope, fetch, retry, verify, .. } = self;
        vec![
            ("follow", scope.follow.to_string()),
            ("include", list(&scope.include)),
            ("exclude", list(&scope.exclude)),
            ("strip_params", list(&scope.strip_params)),
            ("max_depth", list(scope.max_depth)),
            ("max_pages", list(scope.max_pages)),
            ("follow_traps", scope.follow_traps.to_string()),
            ("concurrency", fetch.concurrency.to_string()),
            ("per_host", fetch.per_host.to_string()),
            ("delay", list(fetch.delay.map(duration))),
            ("timeout", duration(fetch.timeout)),
            ("max_body", size(fetch.max_body)),
            ("robots", fetch.robots.to_string()),
            ("browser", fetch.browser.to_string()),
            ("wait_for", list(&fetch.wait_for)),
            ("tabs", fetch.tabs.to_string()),
            ("archive", list(self.archive.iter().map(|archive| archive.dir.display()))),
            ("archive's max_body", list(self.archive.iter().map(|archive| size(archive.max_body)))),
            ("archive's timeout", list(self.archive.iter().map(|archive| duration(archive.timeout)))),
            ("rotate", list(self.archive.iter().map(|archive| size(archive.rotate)))),
            ("requisites", self.wants_requisites().to_string()),
            ("dedupe", self.archive.as_ref().is_some_and(|archive| archive.dedupe).to_string()),
            ("files", list(self.files.iter().map(|files| files.dir.display()))),
            ("files' match", list(self.files.iter().flat_map(|files| &files.patterns))),
            ("files' max_body", list(self.files.iter().map(|files| size(files.limits.max_body)))),
            ("files' timeout", list(self.files.iter().map(|files| duration(files.limits.timeout)))),
            ("chromium", list(fetch.chromium.iter().map(|program| program.display()))),
            ("user_agent", fetch.user_agent().into()),
            ("proxy", list(&fetch.proxy)),
            ("encoding", list(&fetch.encoding)),
            ("allow_private", fetch.allow_private.to_string()),
            ("backoff", retry.backoff.to_string()),
            ("max_wait", duration(retry.max_wait)),
            ("deadline", list(retry.deadline.map(duration))),
            ("statuses", list(&retry.statuses)),
            ("max_drop", verify.max_drop.to_string()),
            ("min_records", verify.min_records.to_string()),
            ("max_dead", verify.max_dead.to_string()),
            ("tolerate", list(&verify.tolerate)),
            ("schedule", list(&self.schedule.cadence)),
            ("keep", list(self.schedule.keep)),
            ("stall_after", duration(verify.stall_after)),
        ]
    }
}

fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.is_empty() { "unset".into() } else { values.join(" ") }
}
