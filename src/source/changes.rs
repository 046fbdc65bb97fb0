//! Saying how a source differs from the one that a job last ran with.

use std::fmt::Display;

use super::Source;
use crate::model::units::{duration, size};

impl Source {
    /// One phrase for each setting that differs from `old`. No secret appears in any.
    pub fn changes_from(&self, old: &Self) -> Vec<String> {
        let differing = old.settings().into_iter().zip(self.settings()).filter(|(old, new)| old != new);
        let mut changes: Vec<_> =
            differing.map(|((name, old), (_, new))| format!("{name} was {old}, is now {new}")).collect();
        let (old_fetch, fetch) = (&old.fetch, &self.fetch);
        let unshown = [
            ("the start URLs", old.start != self.start),
            ("the headers", old_fetch.headers != fetch.headers),
            ("the trusted certificates", old_fetch.certificates != fetch.certificates),
        ];
        changes.extend(unshown.iter().filter(|(_, changed)| *changed).map(|(name, _)| format!("{name} have changed")));
        changes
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
            ("user_agent", fetch.user_agent.clone()),
            ("proxy", list(&fetch.proxy)),
            ("encoding", list(&fetch.encoding)),
            ("allow_private", fetch.allow_private.to_string()),
            ("backoff", retry.backoff.to_string()),
            ("max_wait", duration(retry.max_wait)),
            ("max_dead", verify.max_dead.to_string()),
            ("tolerate", list(&verify.tolerate)),
            ("stall_after", duration(verify.stall_after)),
        ]
    }
}

fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.is_empty() { "unset".into() } else { values.join(" ") }
}
