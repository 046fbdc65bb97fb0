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
        let series = job.settings.job_kind();
        let registered = store.registered(&job.source)?;
        if registered.is_some_and(|registered| registered.open_job == Some(job.id)) || job.is_submitted {
            return Ok(Self::run(store.command("worker")));
        }
        if let Some(command) = store.last_command(&job.source, series)? {
            return Ok(Self::run(command));
        }
        let own = match series {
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
