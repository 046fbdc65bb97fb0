//! What a monitor says after each cycle: on stdout, in its health file and to its heartbeat URL.

use serde::Serialize;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::warn;

use crate::compose::{DigestItem, noise_tip};
use crate::export::{Destination, ExportError};
use crate::model::JobId;
use crate::model::cycle::Cycle;
use crate::model::diff::Change;
use crate::model::mask::mask_keys;
use crate::model::time::Timestamp;
use crate::model::units::counted;
use crate::outbox::ping;
use crate::source::{Channel, Source};
use crate::store::{self, Backlog, CycleView, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Once,
    Loop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    Degraded,
    /// holdfast itself could not work.
    Error,
}

/// A monitor's state after a cycle, as `--json` and the health file give it.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub service: String,
    pub mode: Mode,
    pub status: Status,
    pub updated_at: Timestamp,
    pub consecutive_degraded: u32,
    pub cycle: Option<ReportedCycle>,
    pub next_cycle_at: Option<Timestamp>,
    pub outbox: Backlog,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReportedCycle {
    #[serde(flatten)]
    pub cycle: Cycle,
    /// The items in messages that were accepted during it.
    pub emailed: u64,
}

impl Report {
    pub fn of_error(service: &str, mode: Mode, error: &str) -> Self {
        Self {
            service: service.into(),
            mode,
            status: Status::Error,
            updated_at: std::time::SystemTime::now().into(),
            consecutive_degraded: 0,
            cycle: None,
            next_cycle_at: None,
            outbox: Backlog::default(),
            error: Some(error.into()),
        }
    }

    /// Builds the report of a cycle, prunes old cycles and writes the health file. `None` if the cycle has no verdict.
    pub fn of_finished_cycle(
        store: &mut Store,
        name: &str,
        source: &Source,
        job: JobId,
        mode: Mode,
        since: Timestamp,
    ) -> store::Result<Option<Self>> {
        let Some(CycleView { cycle, consecutive_degraded, next_at }) = store.cycle(job)? else { return Ok(None) };
        store.prune(name, source)?;
        start_feeds(store, name, source)?;
        let undelivered = store.unreported_failures(name)?;
        let error = (undelivered > 0).then(|| format!("{} could not be delivered", counted(undelivered, "message")));
        let report = Self {
            service: name.into(),
            mode,
            status: if cycle.degraded || error.is_some() { Status::Degraded } else { Status::Success },
            updated_at: store.now()?,
            consecutive_degraded,
            cycle: Some(ReportedCycle { cycle, emailed: store.items_sent(name, since)? }),
            next_cycle_at: next_at,
            outbox: store.backlog(Some(name))?,
            error,
        };
        // A health file that cannot be written must not stop the monitor. Its age will show the fault.
        if let Err(error) = report.write_health_file(source) {
            warn!("{name}: {error}");
        }
        Ok(Some(report))
    }

    /// Sends the heartbeat. It is skipped while a message has failed, so that its service raises the alarm.
    pub fn ping(&self, source: &Source, runtime: &Handle) -> Option<JoinHandle<()>> {
        if self.status != Status::Success || self.outbox.failed > 0 {
            return None;
        }
        let url = source.watch.as_ref()?.heartbeat_url.clone()?;
        let name = self.service.clone();
        let certificates = source.fetch.certificates.clone();
        let caller = std::thread::current();
        Some(runtime.spawn(async move {
            if let Err(why) = ping(&url, certificates).await {
                warn!("{name}: the heartbeat ping failed: {why}");
            }
            caller.unpark();
        }))
    }

    pub fn write_health_file(&self, source: &Source) -> Result<(), ExportError> {
        health_file(source).map_or(Ok(()), |file| self.write_to(&file))
    }

    pub fn write_to(&self, file: &Destination) -> Result<(), ExportError> {
        let json = format!("{}\n", serde_json::json!(self));
        file.write_all(mask_keys(&json).as_bytes())
    }
}

/// Writes each of a source's feeds that does not exist, so that a reader can subscribe before there is any news.
fn start_feeds(store: &mut Store, name: &str, source: &Source) -> store::Result<()> {
    for route in source.routes() {
        if let Channel::Atom(file) = &route.medium
            && !file.exists()
            && let Some(feed) = store.feed(route)?
            && let Err(error) = Destination::at(file).write_all(feed.as_bytes())
        {
            warn!("{name}: {error}");
        }
    }
    Ok(())
}

/// An event as lines for a terminal or a log, for a monitor that has no destination.
pub fn event_lines(name: &str, source: &Source, change: &Change) -> Vec<String> {
    let item = DigestItem::of(change, source);
    let mut lines = vec![format!("{}: {}", mask_keys(name), item.heading())];
    for fact in item.facts() {
        lines.push(format!("  {fact}"));
    }
    lines.push(format!("  {}", item.link));
    lines.extend(noise_tip([change], source).map(|tip| format!("  {tip}")));
    lines
}

pub fn health_file(source: &Source) -> Option<Destination> {
    Some(Destination::at(source.watch.as_ref()?.health_file.as_ref()?))
}
