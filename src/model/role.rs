//! Which work a process will take. Work that no live process will take is *unattended*.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::JobKind;

/// The kind of process, named after the command that starts it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoleKind {
    Worker,
    Crawl,
    Reextract,
    Watch,
    /// Any process, while it has messages on their way. It promises nothing beyond those.
    #[default]
    Sender,
}

/// What a process promises to do for as long as it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub kind: RoleKind,
    /// The sources that it is limited to. A worker has none, and takes any.
    pub sources: Vec<String>,
    /// It starts what is due when it begins and nothing later, as `watch --once` and `worker --until-idle` do.
    pub is_once: bool,
}

/// Something that needs a process.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// Running a source's unfinished job.
    Job { source: &'a str, job_kind: JobKind },
    /// Starting a source's next job.
    Schedule { source: &'a str, job_kind: JobKind, is_registered: bool },
    /// Sending a source's messages.
    Messages { source: &'a str },
}

impl Role {
    pub fn worker(until_idle: bool) -> Self {
        Self { kind: RoleKind::Worker, sources: Vec::new(), is_once: until_idle }
    }

    pub fn watch<'a>(sources: impl IntoIterator<Item = &'a String>, is_once: bool) -> Self {
        Self { kind: RoleKind::Watch, sources: sources.into_iter().cloned().collect(), is_once }
    }

    /// The role of a command that runs one job of this source.
    pub fn for_job(source: &str, job_kind: JobKind) -> Self {
        Self { kind: RoleKind::for_job_kind(job_kind), sources: vec![source.into()], is_once: true }
    }

    /// Whether a live process with this role will do the work.
    pub fn takes(&self, work: Work<'_>) -> bool {
        let is_too_late = self.is_once && matches!(work, Work::Schedule { .. });
        self.is_meant_for(work) && !is_too_late
    }

    /// Whether a process with this role would do the work, if it were started now.
    pub fn is_meant_for(&self, work: Work<'_>) -> bool {
        let is_worker = self.kind == RoleKind::Worker;
        let serves = |kind, source: &str| self.kind == kind && self.sources.iter().any(|name| name == source);
        match work {
            Work::Job { source, job_kind } => is_worker || serves(RoleKind::for_job_kind(job_kind), source),
            Work::Schedule { source, job_kind, is_registered } => {
                is_worker && is_registered || job_kind == JobKind::Cycle && serves(RoleKind::Watch, source)
            }
            Work::Messages { source } => is_worker || serves(RoleKind::Watch, source),
        }
    }
}

impl RoleKind {
    pub fn for_job_kind(job_kind: JobKind) -> Self {
        match job_kind {
            JobKind::Crawl => Self::Crawl,
            JobKind::Cycle => Self::Watch,
            JobKind::Reextraction => Self::Reextract,
        }
    }
}

impl<'a> Work<'a> {
    pub fn source(self) -> &'a str {
        match self {
            Self::Job { source, .. } | Self::Schedule { source, .. } | Self::Messages { source } => source,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_role_takes_only_its_own_work() {
        let name = String::from("a");
        let roles = [
            ("worker", Role::worker(false)),
            ("until-idle", Role::worker(true)),
            ("watch", Role::watch([&name], false)),
            ("once", Role::watch([&name], true)),
            ("crawl", Role::for_job("a", JobKind::Crawl)),
            ("reextract", Role::for_job("a", JobKind::Reextraction)),
            ("sender", Role::default()),
        ];
        let schedule = |source, job_kind, is_registered| Work::Schedule { source, job_kind, is_registered };
        let cases = [
            (Work::Job { source: "a", job_kind: JobKind::Crawl }, "worker until-idle crawl"),
            (Work::Job { source: "a", job_kind: JobKind::Cycle }, "worker until-idle watch once"),
            (Work::Job { source: "a", job_kind: JobKind::Reextraction }, "worker until-idle reextract"),
            (Work::Job { source: "b", job_kind: JobKind::Crawl }, "worker until-idle"),
            (schedule("a", JobKind::Cycle, false), "watch"),
            (schedule("a", JobKind::Cycle, true), "worker watch"),
            (schedule("a", JobKind::Crawl, true), "worker"),
            (schedule("b", JobKind::Cycle, false), ""),
            (Work::Messages { source: "a" }, "worker until-idle watch once"),
            (Work::Messages { source: "b" }, "worker until-idle"),
        ];
        for (work, expected) in cases {
            let takers: Vec<_> = roles.iter().filter(|(_, role)| role.takes(work)).map(|(name, _)| *name).collect();
            assert_eq!(takers.join(" "), expected, "{work:?}");
        }
    }
}
