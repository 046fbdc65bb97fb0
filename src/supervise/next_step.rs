//! What a person must do for work that will not go on by itself. Every command and page takes these words from here.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::health::Health;
use crate::model::job::{JobKind, JobStatus};
use crate::model::units::{counted, relative};
use crate::store::{JobView, MonitorView, Result, Store, UnattendedMessages};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NextStep {
    /// Why the work stands still, and what to do. It quotes the command.
    pub message: String,
    /// A shell command that gets the work going.
    pub command: String,
}

impl NextStep {
    /// The next step for a job. `None` if the job is over, or a live process will carry it on.
    pub fn for_job(store: &mut Store, job: &JobView) -> Result<Option<Self>> {
        if job.status == JobStatus::Paused {
            return Self::for_paused_job(store, job).map(Some);
        }
        // A stalled job's process is still there, and recovering the job comes first.
        if !job.unattended || job.health == Some(Health::Stalled) {
            return Ok(None);
        }
        let why = match (&job.refusal, job.next_attempt_at) {
            _ if job.health == Some(Health::Orphaned) => "its worker has died".into(),
            (Some(refusal), _) => format!("no live worker can run it, since {refusal}"),
            _ if !job.seeded => "nothing is running it, and its list was not read to the end".into(),
            (None, Some(due_at)) => {
                format!("nothing is running it, and its next attempt is {}", relative(due_at, job.as_of))
            }
            (None, None) => "it is unfinished and nothing is running it".into(),
        };
        let run = Self::to_run_job(store, job)?;
        let condition = if job.refusal.is_some() { "fix that, and " } else { "" };
        Ok(Some(Self { message: format!("{why}; {condition}{}", run.message), command: run.command }))
    }

    fn for_paused_job(store: &mut Store, job: &JobView) -> Result<Self> {
        let command = store.command(format_args!("jobs resume {}", job.id));
        let effect = match (job.holds_schedule, job.settings.is_monitor()) {
            (true, true) => format!(", so {} is not being checked", job.source),
            (true, false) => format!(", so no other crawl of {} starts", job.source),
            (false, _) => String::new(),
        };
        let mut message = format!("it is paused{effect}; resume it with `{command}`");
        if job.unattended {
            let run = Self::to_run_job(store, job)?;
            message = format!("{message}. Nothing is running it, so after that, {}", run.message);
        }
        Ok(Self { message, command })
    }

    /// How to run a job: by the command that last ran it if that is known, since that also writes its output.
    fn to_run_job(store: &mut Store, job: &JobView) -> Result<Self> {
        let job_kind = job.settings.job_kind();
        let registered = store.registered(&job.source)?;
        if registered.is_some_and(|registered| registered.open_job == Some(job.id)) || job.is_submitted {
            return Ok(Self::run(store.command("worker")));
        }
        if let Some(command) = store.last_command(&job.source, job_kind)? {
            return Ok(Self::run(command));
        }
        let own = match job_kind {
            JobKind::Crawl => "crawl",
            JobKind::Cycle => "watch",
            JobKind::Reextraction => "reextract",
        };
        if !job.seeded {
            // No worker can read the rest of its list.
            let message = format!("run its `{own}` command again");
            return Ok(Self { message, command: store.command(format_args!("{own} …")) });
        }
        let command = store.command("worker --until-idle");
        Ok(Self { message: format!("run `{command}`, or its own `{own}` command"), command })
    }

    /// How to get a silent or unattended monitor going.
    pub fn for_monitor(store: &mut Store, monitor: &MonitorView) -> Result<Self> {
        if store.registered(&monitor.source)?.is_some() {
            return Ok(Self::run(store.command("worker")));
        }
        let last = store.last_command(&monitor.source, JobKind::Cycle)?;
        let command = last.unwrap_or_else(|| store.command("watch SOURCE.toml"));
        Ok(Self { message: format!("run `{command}`, or stop expecting it with `watch --retire`"), command })
    }

    /// The next step for unsent messages. `None` if each has a process that will send it.
    pub fn for_messages(store: &Store, messages: UnattendedMessages) -> Option<Self> {
        let unattended = messages.due + messages.waiting;
        if unattended > 0 {
            let command = store.command("outbox send");
            let message =
                format!("nothing is running that will send {}; run `{command}`", counted(unattended, "message"));
            return Some(Self { message, command });
        }
        if messages.refused == 0 {
            return None;
        }
        let command = store.command("outbox list --status pending");
        let message =
            format!("no live process has taken {}; `{command}` says why", counted(messages.refused, "due message"));
        Some(Self { message, command })
    }

    pub fn run(command: String) -> Self {
        Self { message: format!("run `{command}`"), command }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::store::{Durability, Location, OpenMode};
    use crate::supervise::testing::healthy_job;

    /// A store that has no registered sources, and remembers no commands.
    fn empty_store(directory: &TempDir) -> Store {
        Store::open(&Location::Sqlite(directory.path().join("store")), OpenMode::Create(Durability::Normal)).unwrap()
    }

    #[test]
    fn a_job_that_stands_still_gets_the_command_that_moves_it() {
        let directory = TempDir::new().unwrap();
        let mut store = empty_store(&directory);
        let unattended = || JobView { unattended: true, health: None, ..healthy_job() };
        for (case, job, command) in [
            ("attended", healthy_job(), None),
            ("stalled", JobView { health: Some(Health::Stalled), ..unattended() }, None),
            ("unattended", unattended(), Some("worker --until-idle")),
            ("orphaned", JobView { health: Some(Health::Orphaned), ..unattended() }, Some("worker --until-idle")),
            ("submitted", JobView { is_submitted: true, ..unattended() }, Some("worker")),
            ("not seeded", JobView { seeded: false, ..unattended() }, Some("crawl …")),
            ("paused", JobView { status: JobStatus::Paused, ..healthy_job() }, Some("jobs resume 7")),
        ] {
            let step = NextStep::for_job(&mut store, &job).unwrap();
            assert_eq!(step.map(|step| step.command), command.map(|command| store.command(command)), "{case}");
        }
    }

    #[test]
    fn the_message_gives_all_that_stands_in_the_way() {
        let directory = TempDir::new().unwrap();
        let mut store = empty_store(&directory);
        let paused = || JobView { status: JobStatus::Paused, ..healthy_job() };
        for (job, facts) in [
            (
                JobView { unattended: true, refusal: Some("REFUSAL".into()), ..healthy_job() },
                ["REFUSAL", "holdfast worker"],
            ),
            (JobView { unattended: true, ..paused() }, ["holdfast jobs resume 7", "holdfast worker"]),
            (
                JobView { holds_schedule: true, source: "SOURCE".into(), ..paused() },
                ["holdfast jobs resume 7", "SOURCE"],
            ),
        ] {
            let message = NextStep::for_job(&mut store, &job).unwrap().unwrap().message;
            for fact in facts {
                assert!(message.contains(fact), "{fact:?} is not in {message:?}");
            }
        }
    }

    #[test]
    fn messages_without_a_sender_come_before_those_that_a_sender_has_refused() {
        let directory = TempDir::new().unwrap();
        let store = empty_store(&directory);
        for (due, waiting, refused, command) in [
            (0, 0, 0, None),
            (1, 0, 0, Some("outbox send")),
            (0, 1, 1, Some("outbox send")),
            (0, 0, 1, Some("outbox list --status pending")),
        ] {
            let messages = UnattendedMessages { due, waiting, refused };
            let step = NextStep::for_messages(&store, messages);
            assert_eq!(step.map(|step| step.command), command.map(|command| store.command(command)), "{messages:?}");
        }
    }
}
